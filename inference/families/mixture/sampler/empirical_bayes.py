"""Fit the prior that a mixture's components share to the rows (empirical Bayes).

The prior's scale matrix, degrees of freedom and shrinkage approximately maximize the evidence, by
stochastic EM: each round updates the partition by MCMC and refits the prior to its clusters. EM has
local optima, so it is run from several initial partitions, from coarse to fine.
"""

from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.data.columns import ColumnTypes
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.families.mixture.components import (
    ComponentDistribution,
    build_component_prior,
    compute_statistics,
)
from bayeszoo.inference.families.mixture.sampler.initialization import generate_initial_labels
from bayeszoo.inference.families.mixture.sampler.partition_chain import PartitionChain
from bayeszoo.inference.families.mixture.weight_priors import WeightPrior
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.inference.utils.arguments import create_rng

MAX_ROWS = 1000
"""The prior is fitted to a subsample of this many rows, which bounds the time."""
INITIAL_CLUSTER_COUNTS = (1, 3, 6, 12, 24)
DEFAULT_CLUSTER_COUNT = 5
"""Reported when there is no continuous column, so that EM is not run."""
ROUND_COUNT = 30
AVERAGED_ROUND_COUNT = 10
"""The last rounds, whose clusters and log evidences are pooled."""
EM_STEPS_PER_ROUND = 3
STRENGTH_GRID = np.array([4, 6, 9, 13, 20, 30, 45, 70, 100])
"""Candidate degrees of freedom of one column's variance."""
MAX_SHRINKAGE = 0.003
"""In rows. The evidence favours larger values, which penalize a cluster so little that a skewed
group of rows, or a covariance fitted to few rows, is split into several."""


class PriorFit(NamedTuple):
    """A fitted prior, its approximate log evidence, and the number of clusters it was fitted to."""

    log_evidence: float
    prior: ComponentDistribution
    cluster_count: int


def learn_prior(
    data: Points, weight_prior: WeightPrior, correlated: bool, shrinkage: float | None
) -> dict[str, Any]:
    """Fit the component prior to `data`. `shrinkage` is fitted too if it is None.

    Returns JSON values: the column encoding, the prior's parameters, and under "clusters" the
    number of clusters that a truncation should allow for.
    """
    columns = ColumnTypes.from_points(data)
    is_outlier = columns.find_outliers(data)
    points = columns.encode_rows(data, data.points[~is_outlier])
    fit = _fit_prior(points, np.array(columns.rounding), weight_prior, correlated, shrinkage)
    prior = fit.prior
    strength = float(prior.degrees_of_freedom - prior.bartlett_offsets.max(initial=0))
    subsampling_factor = max(1, len(points) / MAX_ROWS) ** 0.5
    return columns._asdict() | {
        "centre": prior.centre.tolist(),
        "covariance": (prior.scale / strength).tolist(),
        "strength": strength,
        "shrinkage": float(prior.shrinkage),
        "clusters": round(fit.cluster_count * subsampling_factor + is_outlier.sum() ** 0.5),
    }


def _fit_prior(
    points: np.ndarray,
    rounding: np.ndarray,
    weight_prior: WeightPrior,
    correlated: bool,
    shrinkage: float | None,
) -> PriorFit:
    """The best result of stochastic EM over the initial partitions of `points`."""
    # Sorting makes the result independent of the order of the rows.
    points = points[np.lexsort(points.T)][subsample_rows(len(points), MAX_ROWS)]
    point_count, column_count = points.shape
    dimension = len(rounding)
    rng = create_rng(0)
    continuous = points[:, :dimension]
    variance = np.where(np.ptp(continuous, axis=0) > 0, continuous.var(axis=0), 1)
    initial_prior = build_component_prior(
        continuous.mean(axis=0),
        np.diag(variance),
        STRENGTH_GRID[0],
        shrinkage or MAX_SHRINKAGE,
        column_count - dimension,
        correlated,
    )
    # A small variance for each point keeps the fitted scale matrix positive definite.
    jitter = compute_statistics(np.zeros(column_count), variance * dimension / point_count**2)
    jitter[0] = 0
    statistics = compute_statistics(points, rounding)
    fits = [PriorFit(-np.inf, initial_prior, DEFAULT_CLUSTER_COUNT)]
    for labels in generate_initial_labels(
        continuous, INITIAL_CLUSTER_COUNTS, weight_prior.component_count, rng
    ):
        chain = PartitionChain(statistics, rounding, initial_prior, weight_prior, labels)
        fits.append(_run_stochastic_em(chain, jitter, shrinkage is None, rng))
    return max(fits, key=attrgetter("log_evidence"))


def _run_stochastic_em(
    chain: PartitionChain, jitter: np.ndarray, learn_shrinkage: bool, rng: np.random.Generator
) -> PriorFit:
    """Alternately refit the prior of `chain` and update its partition, for `ROUND_COUNT` rounds.

    `jitter` is added to a cluster's statistics once for each of its points.
    """
    prior = chain.prior
    log_evidences = []
    pooled_statistics: list[np.ndarray] = []
    for index in range(ROUND_COUNT):
        if index < ROUND_COUNT - AVERAGED_ROUND_COUNT:
            pooled_statistics.clear()
        pooled_statistics.append(chain.statistics + chain.statistics[:, :1] * jitter)
        step_count = 3 * EM_STEPS_PER_ROUND if index == 0 else EM_STEPS_PER_ROUND
        prior = _refit_prior(
            prior, np.vstack(pooled_statistics), len(chain.labels), learn_shrinkage, step_count
        )
        chain.set_prior(prior)
        chain.run_gibbs_sweep(rng)
        log_evidences.append(chain.estimate_local_log_evidence(rng))
    log_evidence = float(np.mean(log_evidences[-AVERAGED_ROUND_COUNT:]))
    return PriorFit(log_evidence, prior, chain.cluster_count)


def _shrink_correlations(scale: np.ndarray, point_count: int) -> np.ndarray:
    """Shrink `scale` towards its diagonal, with the intensity of Schäfer and Strimmer (2005)."""
    variance = scale.diagonal()
    lower_indices = np.tril_indices_from(scale, -1)
    squared_correlations = (scale**2 / np.outer(variance, variance))[lower_indices]
    sampling_variance = np.sum((1 - squared_correlations) ** 2) / point_count
    intensity = sampling_variance / max(squared_correlations.sum(), sampling_variance, 1e-300)
    return (1 - intensity) * (scale + scale.T) / 2 + intensity * np.diag(variance)


def _refit_prior(
    prior: ComponentDistribution,
    statistics: np.ndarray,
    point_count: int,
    learn_shrinkage: bool,
    step_count: int,
) -> ComponentDistribution:
    """Take `step_count` EM steps on the scale and the shrinkage, given clusters' `statistics`.

    The degrees of freedom then move by at most one step of `STRENGTH_GRID`.
    """
    for _ in range(step_count):
        posterior = prior.compute_posterior(statistics)
        inverse_scales = posterior.whitening_matrix.mT @ posterior.whitening_matrix
        precisions = posterior.degrees_of_freedom[:, None, None] * inverse_scales
        shrinkage = prior.shrinkage
        if learn_shrinkage:
            residuals = posterior.centre - prior.centre
            squared_distances = np.einsum("ki,kij,kj->k", residuals, precisions, residuals)
            variances = squared_distances / prior.dimension + 1 / posterior.shrinkage
            shrinkage = np.minimum(1 / np.mean(variances), MAX_SHRINKAGE)
        scale = prior.degrees_of_freedom * np.linalg.inv(precisions.mean(axis=0))
        prior = replace(prior, scale=_shrink_correlations(scale, point_count), shrinkage=shrinkage)
    strengths = STRENGTH_GRID[: max(1, np.sum(point_count / 2 >= STRENGTH_GRID))]
    offset = prior.bartlett_offsets.max()
    index = np.searchsorted(strengths, prior.degrees_of_freedom - offset)
    candidates = [
        replace(
            prior,
            degrees_of_freedom=np.array(float(degrees_of_freedom)),
            scale=prior.scale * degrees_of_freedom / prior.degrees_of_freedom,
        )
        for degrees_of_freedom in strengths[max(index - 1, 0) : index + 2] + offset
    ]
    return max(candidates, key=lambda candidate: candidate.compute_log_marginal(statistics).sum())
