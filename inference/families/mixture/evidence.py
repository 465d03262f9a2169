"""A mixture's evidence, from the posterior probability of one partition (Chib 1995).

Evidence = P(partition) · p(rows | partition) / P(partition | rows), where only the denominator is
unknown. It is estimated by sequential conditioning. Each run has its own chain and partition, so
the standard deviation over runs gives the error, and detects chains in different modes.
"""

from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax, stdtrit

from bayeszoo.inference.core.model import Model, to_datatree
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.families.mixture.problem import Mixture
from bayeszoo.inference.families.mixture.sampler.partition_chain import PartitionChain
from bayeszoo.inference.families.mixture.sampler.sequential_conditioning import (
    ConditioningRun,
    run_sequential_conditioning,
)
from bayeszoo.inference.utils.arguments import create_rng
from bayeszoo.inference.utils.progress import track_progress

RUN_COUNT = 10
INITIAL_PARTICLE_COUNT = 50
PARTICLE_GROWTH_FACTOR = 4
DEFAULT_TARGET_ERROR = 0.05
"""The standard error of the log evidence, in nats."""
MAX_RUN_SD = 1.0
"""In nats. Above this sd over runs, rare runs dominate the mean and its error is understated."""
MAX_ROWS = 2000
"""With more rows, the particles that a reliable estimate needs exceed `MAX_COST`."""
DEFAULT_COST = 4 * 10**6
"""The budget of one run, in particles × points × clusters × (10 + statistics)."""
MAX_COST = 10**8
"""The budget when a target error is requested or the runs disagree, in the same unit."""
HINT = "compare models by cross-validation, or on a sample of the rows"


def estimate_particle_evidence(
    model: Model, mixture: Mixture, seed: int, target_error: float | None
) -> Evidence:
    """Estimate the log evidence, adding particles until `target_error` or the budget is reached."""
    if model.n > MAX_ROWS and mixture.weight_prior.component_count > 1:
        raise EvidenceError(
            f"a mixture's evidence is estimated for at most {MAX_ROWS:,} rows, and there are "
            f"{model.n:,}; {HINT}"
        )
    rng = create_rng(seed)
    particle_count = INITIAL_PARTICLE_COUNT
    chains = [PartitionChain.from_warmup(mixture, model.tune, rng) for _ in range(RUN_COUNT)]
    while True:
        runs = [
            run_sequential_conditioning(chain, particle_count, rng)
            for chain in track_progress(chains, "Evidence", RUN_COUNT)
        ]
        log_evidences = np.array([run.log_evidence for run in runs]) - model.n * mixture.log_volume
        # A run is unbiased for the partition's probability, hence for 1 / evidence.
        estimate = float(np.log(RUN_COUNT) - logsumexp(-log_evidences))
        run_sd = float(log_evidences.std(ddof=1))
        # Student's t quantile widens the error, so that ±1.96 errors is a 95% interval.
        t_quantile = stdtrit(RUN_COUNT - 1, 0.975)
        error = softmax(-log_evidences).std(ddof=1) * RUN_COUNT**0.5 * t_quantile / 1.96
        runs_agree = run_sd <= MAX_RUN_SD
        particle_count *= PARTICLE_GROWTH_FACTOR
        cluster_count = np.mean([chain.cluster_count + 1 for chain in chains])
        next_cost = particle_count * model.n * cluster_count * (10 + mixture.statistics.shape[1])
        budget = MAX_COST if target_error or not runs_agree else DEFAULT_COST
        if next_cost > budget or error <= (target_error or DEFAULT_TARGET_ERROR):
            break
    if not runs_agree:
        raise EvidenceError(
            f"independent runs over the rows disagree by {run_sd:.2g} nats; {HINT}", estimate
        )
    return _build_evidence(model, mixture, runs, estimate, float(error), rng)


def _build_evidence(
    model: Model,
    mixture: Mixture,
    runs: list[ConditioningRun],
    log_evidence: float,
    error: float,
    rng: np.random.Generator,
) -> Evidence:
    """Add posterior draws and the accuracy, from the partitions that `runs` stored."""
    accuracies = []
    run_draws = []
    for run in runs:
        draws, exceeds_truncation = mixture.sample_parameters(run.statistics, rng)
        if exceeds_truncation.any():
            raise EvidenceError(
                f"the clusters exceed truncation={mixture.weight_prior.component_count}; "
                f"pass a larger truncation",
                log_evidence,
            )
        log_likelihoods = model.compute_log_likelihood(draws, np.arange(model.n))
        accuracies.append(log_likelihoods.sum(axis=1).mean())
        run_draws.append(draws)
    stacked = {name: np.stack([draws[name] for draws in run_draws]) for name in run_draws[0]}
    return Evidence(
        log_evidence,
        error,
        "particles",
        accuracy=float(np.mean(accuracies)),
        accuracy_error=float(np.std(accuracies, ddof=1) / RUN_COUNT**0.5),
        draws=partial(to_datatree, model, stacked, rng),
    )
