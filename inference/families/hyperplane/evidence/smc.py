"""Sequential Monte Carlo from a linear classifier's prior to its posterior.

The tempered targets are prior × exp(−inverse temperature × error count). A pilot run adapts the
temperature schedule and the reference draws of the moves. Independent waste-free SMC runs (Dau &
Chopin 2022) then follow that fixed schedule. Each gives an unbiased estimate of the prior mass with
k errors, and so of the evidence under any noise prior. Their variance gives the standard error.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax, stdtrit

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.families.hyperplane.sampler.chain import HyperplaneSampler
from bayeszoo.inference.families.hyperplane.sampler.moves import run_tempered_chains
from bayeszoo.inference.sampling.weights import compute_effective_sample_size, resample_systematic
from bayeszoo.inference.utils.progress import track_progress

CHAIN_COUNT = 16  # in each run
PILOT_CHAIN_COUNT = 64
INITIAL_CHAIN_LENGTH = 24
INITIAL_RUN_COUNT = 16
REFERENCE_DRAW_COUNT = 400  # at each level
MAX_LEVELS = 2000  # a schedule this long is not converging
MAX_INVERSE_TEMPERATURE = 1000  # nats for each error; exp(−1000) has already underflowed
MIN_INCREMENT = 1e-7  # of the inverse temperature, so that the schedule always advances
MIN_ESS_FRACTION = 0.6  # of the particles, after reweighting to the next level
MAX_LOG_EVIDENCE_SD = 0.6  # nats between runs; above it they are too skewed for a standard error
MAX_DRIFT = 0.2  # nats beyond four standard errors; more indicates a mode found too late
MAX_LOG_WEIGHT_DEFICIT = 30  # nats; less probable error counts are left out of the means
DEFAULT_BUDGET = 2e11  # multiplications, without a `target_error`: about 20 s on one core
MAX_BUDGET = 4e12  # multiplications: about 400 s on one core


class TemperatureLevel(NamedTuple):
    """One level of the schedule, with the pilot run's log normalizing constant and draws."""

    inverse_temperature: float
    log_normalizer: float
    reference_draws: np.ndarray


class RunResult(NamedTuple):
    """One run's log evidence, with its posterior means of log likelihood and error count.

    `drift` is the increase in log evidence that the moves found and the reweighting did not.
    """

    log_evidence: float
    accuracy: float
    mean_error_count: float
    drift: float


class PooledEstimate(NamedTuple):
    log_evidence: float
    error: float


def pool_runs(runs: list[RunResult]) -> PooledEstimate:
    """Average the evidence of `runs`. Student's t scales the error so that ±2 errors cover 95%."""
    run_count = len(runs)
    log_evidences = np.array([run.log_evidence for run in runs])
    relative_sd = (softmax(log_evidences) * run_count).std(ddof=1)
    error = relative_sd / math.sqrt(run_count) * stdtrit(run_count - 1, 0.975) / 1.96
    return PooledEstimate(float(logsumexp(log_evidences) - math.log(run_count)), float(error))


def _are_runs_consistent(runs: list[RunResult]) -> bool:
    """Return whether `runs` have a small variance and no significant drift."""
    with np.errstate(invalid="ignore"):  # a run's log evidence may be −inf
        log_evidence_sd = np.std([run.log_evidence for run in runs])
    drifts = np.array([run.drift for run in runs])
    excess_drift = abs(drifts.mean()) - 4 * drifts.std() / math.sqrt(len(runs))
    return bool(log_evidence_sd < MAX_LOG_EVIDENCE_SD and excess_drift < MAX_DRIFT)


class HyperplaneSMC:
    """Waste-free SMC on the problem of `sampler`. Construction performs the pilot run."""

    def __init__(self, sampler: HyperplaneSampler, rng: np.random.Generator) -> None:
        self.problem = sampler.problem
        self.design = sampler.design
        size, self.row_count = self.design.matrix.shape
        self.work_per_particle = (size + 1) * (self.row_count * (size + 25) + 3000)
        # The posterior's volume is about n^−d of the prior's, and shrinks by a known rate a level.
        expected_levels = 1 + math.sqrt(size) * math.log1p(self.row_count)
        particle_count = expected_levels * INITIAL_RUN_COUNT * CHAIN_COUNT * INITIAL_CHAIN_LENGTH
        if particle_count * self.work_per_particle > MAX_BUDGET / 4:
            raise EvidenceError(
                f"tempering {self.row_count:,} rows of {size - 1} features exceeds the budget of "
                f"{MAX_BUDGET / 4:.0e} multiplications; use fewer rows or features"
            )
        self.levels = self._adapt_schedule(rng)

    def _adapt_schedule(self, rng: np.random.Generator) -> list[TemperatureLevel]:
        """Run adaptive SMC from the prior, and return its levels."""
        planes = self.problem.sample_prior_planes(PILOT_CHAIN_COUNT * INITIAL_CHAIN_LENGTH, rng)
        error_counts = self.problem.count_errors(planes)
        levels = [TemperatureLevel(0.0, 0.0, planes[:0])]
        while (beta := self._select_next_beta(levels, error_counts)) is not None:
            previous = levels[-1]
            log_weights = (previous.inverse_temperature - beta) * error_counts
            weights = softmax(log_weights)
            reference_draws = planes[
                resample_systematic(weights, REFERENCE_DRAW_COUNT, rng.random())
            ]
            initial_planes = planes[resample_systematic(weights, PILOT_CHAIN_COUNT, rng.random())]
            planes, error_counts = run_tempered_chains(
                initial_planes, INITIAL_CHAIN_LENGTH, beta, reference_draws, self.design, rng
            )
            log_normalizer = (
                previous.log_normalizer + logsumexp(log_weights) - math.log(len(log_weights))
            )
            subset = rng.permutation(len(planes))[:REFERENCE_DRAW_COUNT]
            levels.append(TemperatureLevel(beta, log_normalizer, planes[subset]))
        return levels

    def _select_next_beta(
        self, levels: list[TemperatureLevel], error_counts: np.ndarray
    ) -> float | None:
        """Return the largest next inverse temperature that retains `MIN_ESS_FRACTION`.

        Returns None once the last of `levels` reaches the slope of the true log likelihood at the
        minimum of `error_counts`.
        """
        beta = levels[-1].inverse_temperature
        min_errors = int(error_counts.min())
        if self.row_count == 0 or np.mean(error_counts == 0) > MIN_ESS_FRACTION:
            return None
        adjacent_counts = max(min_errors - 1, 0) + np.arange(2)
        log_higher, log_lower = self.problem.compute_collapsed_log_likelihood(adjacent_counts)
        final_beta = log_higher - log_lower if log_higher > -np.inf else np.inf
        if beta >= final_beta:
            return None
        if len(levels) > MAX_LEVELS or beta > MAX_INVERSE_TEMPERATURE:
            raise EvidenceError(
                f"SMC did not reach the posterior after {len(levels):,} temperature levels "
                f"(inverse temperature {beta:.3g}): the boundaries that fit have too little prior "
                f"mass. Allow for label noise with bz.NoisyClassifier"
            )
        increments = np.geomspace(MIN_INCREMENT, 5, 200)
        excess_errors, multiplicities = np.unique(error_counts - min_errors, return_counts=True)
        weights = np.exp(-increments[:, None] * excess_errors)
        ess = compute_effective_sample_size(weights, axis=1, multiplicities=multiplicities)
        is_feasible = ess / len(error_counts) >= MIN_ESS_FRACTION
        increment = increments[is_feasible].max(initial=MIN_INCREMENT)
        return float(min(beta + increment, final_beta * 1.01))

    def run_until_converged(
        self, target_error: float, budget: float, rng: np.random.Generator
    ) -> list[RunResult]:
        """Add runs until `target_error` is reached, or `budget` multiplications are used.

        Inconsistent runs are discarded and repeated with longer chains. Raises EvidenceError if
        they remain inconsistent.
        """
        chain_length = INITIAL_CHAIN_LENGTH
        batch_size = INITIAL_RUN_COUNT
        runs: list[RunResult] = []
        while True:
            work_per_run = len(self.levels) * CHAIN_COUNT * chain_length * self.work_per_particle
            runs += self._run_batch(batch_size, chain_length, rng)
            budget -= batch_size * work_per_run
            with np.errstate(invalid="ignore"):  # a run's log evidence may be −inf
                estimate = pool_runs(runs)
            if not _are_runs_consistent(runs):
                exceeds_budget = budget + MAX_BUDGET / 4 < 3 * INITIAL_RUN_COUNT * work_per_run
                if exceeds_budget or chain_length > 10 * INITIAL_CHAIN_LENGTH:
                    raise EvidenceError(
                        f"the tempered runs of 'normal' disagree at a chain length of "
                        f"{chain_length}, so the posterior has a narrow mode that they rarely "
                        f"find; use fewer features, or the exact answer",
                        estimate.log_evidence,
                    )
                chain_length *= 3
                batch_size = INITIAL_RUN_COUNT
                runs = []
                continue
            missing_runs = math.ceil(len(runs) * (1.1 * (estimate.error / target_error) ** 2 - 1))
            if budget > DEFAULT_BUDGET and missing_runs * work_per_run > 2 * budget:
                return runs  # `target_error` is unreachable, which the caller reports
            batch_size = int(min(missing_runs, 3 * len(runs), budget // work_per_run))
            if estimate.error <= target_error or batch_size < 1:
                return runs

    def _run_batch(
        self, run_count: int, chain_length: int, rng: np.random.Generator
    ) -> list[RunResult]:
        """Perform `run_count` independent runs in a thread pool."""
        executor = ThreadPoolExecutor(os.cpu_count())
        try:
            results = executor.map(partial(self._run_smc, chain_length), rng.spawn(run_count))
            return list(track_progress(results, "Evidence", run_count))
        finally:  # Ctrl-C must not wait for the queued runs
            executor.shutdown(wait=False, cancel_futures=True)

    def _run_smc(self, chain_length: int, rng: np.random.Generator) -> RunResult:
        """Perform one run on the fixed schedule, with chains of `chain_length` at each level."""
        planes = self.problem.sample_prior_planes(CHAIN_COUNT * chain_length, rng)
        error_counts = self.problem.count_errors(planes)
        counts_by_level = [error_counts]
        log_normalizers = [0.0]
        drift = 0.0
        for previous, level in pairwise(self.levels):
            beta = level.inverse_temperature
            log_weights = (previous.inverse_temperature - beta) * error_counts
            weights = softmax(log_weights)
            reweighted_mean = weights @ error_counts
            log_normalizers.append(
                log_normalizers[-1] + np.logaddexp.reduce(log_weights) - math.log(len(log_weights))
            )
            initial_planes = planes[resample_systematic(weights, CHAIN_COUNT, rng.random())]
            planes, error_counts = run_tempered_chains(
                initial_planes, chain_length, beta, level.reference_draws, self.design, rng
            )
            drift += (beta - previous.inverse_temperature) * (reweighted_mean - error_counts.mean())
            counts_by_level.append(error_counts)

        counts, log_masses = self._estimate_prior_masses(counts_by_level, log_normalizers)
        log_joint = log_masses + self.problem.compute_collapsed_log_likelihood(counts)
        if not np.isfinite(log_joint.max()):
            return RunResult(-np.inf, np.nan, np.nan, drift)
        is_retained = log_joint > log_joint.max() - MAX_LOG_WEIGHT_DEFICIT
        counts = counts[is_retained]
        probabilities = softmax(log_joint[is_retained])
        noise = self.problem.condition_noise(counts)
        log_likelihoods = noise.compute_expected_log_likelihood(counts, self.row_count - counts)
        accuracy = probabilities @ log_likelihoods
        return RunResult(logsumexp(log_joint), accuracy, probabilities @ counts, drift)

    def _estimate_prior_masses(
        self, counts_by_level: list[np.ndarray], log_normalizers: list[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct error counts of one run, and their estimated log prior masses.

        All levels contribute to each count, by multiple importance sampling with the balance
        heuristic (Veach & Guibas 1995). The pilot's normalizers fix the weights, to avoid bias.
        """
        particle_count = len(counts_by_level[0])
        betas = np.array([level.inverse_temperature for level in self.levels])
        pilot_log_normalizers = np.array([level.log_normalizer for level in self.levels])
        counts, index = np.unique(counts_by_level, return_inverse=True)
        log_weights = np.array(log_normalizers) - pilot_log_normalizers - math.log(particle_count)
        log_masses = np.full(len(counts), -np.inf)
        np.logaddexp.at(log_masses, index.ravel(), log_weights.repeat(particle_count))
        log_masses -= logsumexp(-betas * counts[:, None] - pilot_log_normalizers, axis=1)
        return counts, log_masses
