"""A randomized quasi-Monte Carlo importance sample, and the diagnostics of its weights."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import spatial, special

from bayeszoo.inference.general.importance.adaptation import PooledSample
from bayeszoo.inference.general.importance.integrand import Integrand
from bayeszoo.inference.general.proposals.proposal import Proposal
from bayeszoo.inference.sampling.qmc import SobolNet
from bayeszoo.inference.sampling.weights import compute_effective_sample_size

# Independent randomizations of the Sobol points. Their variance gives the standard error.
REPLICATE_COUNT = 32
CHAIN_COUNT = 4
# Points that are stored with every column of the model, to be returned as posterior draws.
MAX_POSTERIOR_DRAWS = 4096
# A sample with more points is evaluated one replicate at a time, to bound memory.
MAX_BATCH_POINTS = 4096
# Keeps the extrapolated tail mass finite: a Pareto tail has no mean at k >= 1.
MAX_EXTRAPOLATED_PARETO_K = 0.9


@dataclass(frozen=True)
class WeightedSample:
    """An importance sample. Every array has the leading axes (replicate, point).

    Attributes:
        log_ratios: log(integrand / proposal), or NaN where the integrand is undefined.
        full_points: Every column of the model, for the first points of each replicate only.
    """

    points: np.ndarray
    log_densities: np.ndarray
    log_ratios: np.ndarray
    log_likelihoods: np.ndarray
    full_points: np.ndarray

    @property
    def log_weights(self) -> np.ndarray:
        """`log_ratios`, with zero weight where the integrand is undefined."""
        return np.where(np.isnan(self.log_ratios), -np.inf, self.log_ratios)

    @property
    def weights(self) -> np.ndarray:
        """The weights, normalized over all replicates."""
        return special.softmax(self.log_weights)

    @property
    def efficiency(self) -> float:
        """Effective sample size divided by the number of points."""
        return float(compute_effective_sample_size(self.weights) / self.weights.size)

    @property
    def pareto_k(self) -> float:
        """Hill's estimate of the Pareto k of the weights. Their variance is finite below 0.5."""
        tail_count = int(2 * np.sqrt(self.log_ratios.size))
        tail = np.sort(self.log_weights.ravel())[-tail_count:]
        return float((tail - tail[0]).mean())

    @property
    def unsampled_tail_fraction(self) -> float:
        """Fraction of the mass beyond the largest weight, extrapolated from the Pareto tail."""
        pareto_k = min(self.pareto_k, MAX_EXTRAPOLATED_PARETO_K)
        return float(self.weights.max() * pareto_k / (1 - pareto_k))

    @cached_property
    def undefined_fraction(self) -> float:
        """Fraction of the mass where the density is NaN, imputed from the nearest neighbours."""
        is_undefined = np.isnan(self.log_ratios)
        if not is_undefined.any():
            return 0.0
        upper_quartile, lower_quartile = np.quantile(self.points, [0.75, 0.25], axis=(0, 1))
        scaled = self.points / (upper_quartile - lower_quartile)
        # A constant column keeps the k-d tree valid if the points have no columns.
        scaled = np.dstack([scaled, np.zeros(is_undefined.shape)])
        _, neighbours = spatial.KDTree(scaled[~is_undefined]).query(scaled[is_undefined])
        return float(self.weights[~is_undefined][neighbours].sum())

    def build_chains(self, rng: np.random.Generator) -> np.ndarray:
        """Run independence Metropolis over `full_points`. Return shape (chain, draw, column).

        Unlike in a resample, repeated points are adjacent, so ArviZ's ESS accounts for them.
        """
        points = np.concatenate(self.full_points)
        log_weights = self.log_weights[:, : self.full_points.shape[1]].ravel()
        current = rng.choice(len(log_weights), CHAIN_COUNT, p=special.softmax(log_weights))
        states = []
        for proposed in rng.permutation(len(log_weights)).reshape(-1, CHAIN_COUNT):
            log_acceptance_ratio = log_weights[proposed] - log_weights[current]
            accepted = log_acceptance_ratio > -rng.exponential(size=CHAIN_COUNT)
            current = np.where(accepted, proposed, current)
            states.append(current)
        return points[np.transpose(states)]


def draw_weighted_sample(
    integrand: Integrand,
    proposal: Proposal,
    count: int,
    likelihood_mask: np.ndarray,
    rng: np.random.Generator,
) -> WeightedSample:
    """Draw `count` points from `proposal`, as random digital shifts of one Sobol net."""
    cube_dimension = proposal.dimension + 1
    replicate_size = count // REPLICATE_COUNT
    net = SobolNet(cube_dimension, replicate_size, rng)
    digital_shifts = net.draw_shifts(REPLICATE_COUNT, rng)
    batch_count = REPLICATE_COUNT if count > MAX_BATCH_POINTS else 1

    def split_replicates(array: np.ndarray) -> np.ndarray:
        return array.reshape(REPLICATE_COUNT // batch_count, replicate_size, *array.shape[1:])

    batches = []
    for batch_shifts in np.split(digital_shifts, batch_count):
        points = proposal.transform_uniforms(net.apply_shifts(batch_shifts))
        estimate = integrand.estimate_log_density(points, rng)
        log_ratios = estimate.log_density - proposal.compute_log_density(points)
        log_likelihoods = estimate.terms[:, likelihood_mask > 0].sum(axis=1)
        full_points = split_replicates(estimate.full_points)
        batches.append(
            WeightedSample(
                points=split_replicates(points),
                log_densities=split_replicates(estimate.log_density),
                log_ratios=split_replicates(log_ratios),
                log_likelihoods=split_replicates(log_likelihoods),
                full_points=full_points[:, : MAX_POSTERIOR_DRAWS // REPLICATE_COUNT].copy(),
            )
        )
    arrays = {
        field.name: np.concatenate([getattr(batch, field.name) for batch in batches])
        for field in fields(WeightedSample)
    }
    return WeightedSample(**arrays)


def pool_samples(samples: list[WeightedSample]) -> PooledSample:
    """Concatenate `samples`, each weighted in proportion to its effective sample size."""
    scaled_weights = []
    for sample in samples:
        # Truncated, since a few very large weights would dominate the fit of the proposal.
        truncated = sample.weights.ravel().clip(max=0.5 / np.sqrt(sample.weights.size))
        effective_size = compute_effective_sample_size(truncated)
        scaled_weights.append(truncated / truncated.sum() * effective_size)
    weights = np.concatenate(scaled_weights)
    points = np.concatenate([np.concatenate(sample.points) for sample in samples])
    log_densities = np.concatenate([sample.log_densities.ravel() for sample in samples])
    is_positive = weights > 0
    return PooledSample(points[is_positive], log_densities[is_positive], weights[is_positive])
