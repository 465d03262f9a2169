"""The "tempering" evidence estimator of a linear classifier: SMC, validated by a mode search."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from bayeszoo.inference.core.draws import Draws, flatten_draws
from bayeszoo.inference.core.model import Model, Posterior, to_datatree
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import EvidenceError, NotSeparableError
from bayeszoo.inference.families.hyperplane.evidence.smc import (
    DEFAULT_BUDGET,
    MAX_BUDGET,
    HyperplaneSMC,
    pool_runs,
)
from bayeszoo.inference.families.hyperplane.problem import BoundaryProblem
from bayeszoo.inference.families.hyperplane.sampler.chain import HyperplaneSampler
from bayeszoo.inference.families.hyperplane.sampler.separation import find_narrow_mode
from bayeszoo.inference.utils.arguments import create_rng

if TYPE_CHECKING:
    from xarray import DataTree

LOW_DIMENSION_TARGET_ERROR = 0.02  # nats; the default for one or two features
HIGH_DIMENSION_TARGET_ERROR = 0.04  # nats; the default for more
VALIDATION_DRAW_COUNT = 400  # in each MCMC chain that searches for a missed mode
NARROW_MODE_MARGIN = 7.0  # nats added to a narrow mode's prior mass, which is only a lower bound


def estimate_evidence_by_tempering(
    model: Model,
    sampler: HyperplaneSampler,
    fit: Callable[..., Posterior],
    seed: int,
    target_error: float | None,
) -> Evidence:
    """Estimate the log evidence of `model` by SMC. `fit` is `bz.fit` bound to `model`.

    Raises EvidenceError if MCMC or a direct search finds a mode that SMC missed.
    """

    def sample_posterior() -> DataTree:
        return to_datatree(model, fit(seed=seed).draws)

    try:
        if model.rules_out_data:
            sampler.separator  # noqa: B018
    except NotSeparableError:
        return Evidence(-np.inf, 0.0, "no boundary fits", np.nan, 0.0, sample_posterior)
    rng = create_rng(seed)
    budget = MAX_BUDGET if target_error else DEFAULT_BUDGET
    if not target_error:
        is_planar = sampler.problem.data.dimension <= 2
        target_error = LOW_DIMENSION_TARGET_ERROR if is_planar else HIGH_DIMENSION_TARGET_ERROR
    runs = HyperplaneSMC(sampler, rng).run_until_converged(target_error, budget, rng)
    log_evidence, error = pool_runs(runs)
    weights = softmax([run.log_evidence for run in runs])
    run_means = np.array([(run.accuracy, run.mean_error_count) for run in runs])
    means = weights @ run_means
    accuracy, mean_error_count = means
    accuracy_error, error_count_mcse = np.sqrt(weights**2 @ (run_means - means) ** 2)
    chains = fit(VALIDATION_DRAW_COUNT, seed=int(rng.integers(2**31))).draws
    min_mean_errors = mean_error_count - 5 * error_count_mcse
    missed_counts = _find_missed_modes(sampler.problem, chains, min_mean_errors, log_evidence, rng)
    if missed_counts:
        raise EvidenceError(
            f"some boundaries have {missed_counts[0]} errors, where tempering found "
            f"{mean_error_count:.0f}: 'normal' has a mode too narrow for SMC to find. Use fewer "
            f"features, or the exact answer",
            log_evidence,
        )
    return Evidence(
        log_evidence, error, "tempering", float(accuracy), float(accuracy_error), sample_posterior
    )


def _find_missed_modes(
    problem: BoundaryProblem,
    chains: Draws,
    min_mean_errors: float,
    log_evidence: float,
    rng: np.random.Generator,
) -> list[int]:
    """Return the error counts of the modes that contradict the SMC result.

    Those are MCMC `chains` well below `min_mean_errors`, SMC's lower confidence limit for the mean
    error count, and a narrow mode whose mass is comparable to `log_evidence`.
    """
    planes = problem.extract_planes(flatten_draws(chains))
    error_counts = problem.count_errors(planes).reshape(chains["offset"].shape)
    missed_counts = [
        int(chain.min())
        for chain in error_counts
        if chain.mean() + chain.std() + 0.5 < min_mean_errors
    ]
    mode = find_narrow_mode(problem, planes[error_counts.argmin()], rng)
    log_likelihood = problem.compute_collapsed_log_likelihood(np.array(mode.error_count))
    is_significant = mode.log_prior_mass + log_likelihood + NARROW_MODE_MARGIN > log_evidence
    if mode.error_count < error_counts.min() - 2 and is_significant:
        missed_counts.append(mode.error_count)
    return missed_counts
