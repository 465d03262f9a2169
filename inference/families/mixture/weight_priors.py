"""Priors on a mixture's weights, and the prior on partitions that each implies.

Under both, a point joins a cluster of s points with weight s + δ, or starts a new cluster beside
k others with weight α − kδ. K components have α = Kδ, and a Dirichlet process has δ = 0.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

MIN_WEIGHT = 1e-300
"""A weight that underflowed to 0 would be outside the support of the PyMC graph."""


class WeightDraws(NamedTuple):
    """Draws of the weights, of shape (draws, components), conditional on partitions.

    `cluster_indices` gives each component's cluster, and is at least `component_count` for a new
    empty one. `exceeds_truncation` says whether a draw had a cluster beyond the truncation.
    """

    weights: np.ndarray
    cluster_indices: np.ndarray
    exceeds_truncation: np.ndarray


class WeightPrior(ABC):
    """An exchangeable prior on partitions, with the conditional distribution of the weights."""

    total_concentration: float
    """α."""
    component_concentration: float
    """δ."""
    component_count: int
    """The number of components in a draw."""

    @abstractmethod
    def compute_new_cluster_weight(self, cluster_count: np.ndarray) -> np.ndarray:
        """α − kδ, for k = `cluster_count`."""

    @abstractmethod
    def sample_weights(self, sizes: np.ndarray, rng: np.random.Generator) -> WeightDraws:
        """Draw weights given cluster `sizes`, of shape (draws, components), padded with zeros."""

    def compute_log_new_cluster_weight(self, cluster_count: np.ndarray) -> np.ndarray:
        """log(α − kδ), which is −∞ when `cluster_count` leaves no empty component."""
        with np.errstate(divide="ignore"):
            return np.log(self.compute_new_cluster_weight(cluster_count))

    def compute_log_cohesion(self, sizes: np.ndarray) -> np.ndarray:
        """The log factor that a cluster of each of `sizes` contributes to a partition's prior."""
        concentration = self.component_concentration
        return gammaln(sizes + concentration) - gammaln(1 + concentration)

    def compute_log_count_factors(self, point_count: int, max_clusters: int) -> np.ndarray:
        """The log factor of a partition's prior for 0, 1, ..., `max_clusters` clusters."""
        log_weights = self.compute_log_new_cluster_weight(np.arange(max_clusters))
        log_products = np.append(0, np.cumsum(log_weights))
        concentration = self.total_concentration
        return log_products + gammaln(concentration) - gammaln(concentration + point_count)


class Dirichlet(WeightPrior):
    """A symmetric Dirichlet prior on `component_count` weights."""

    def __init__(self, component_count: int, concentration: float) -> None:
        self.component_count = component_count
        self.component_concentration = concentration
        self.total_concentration = component_count * concentration

    def compute_new_cluster_weight(self, cluster_count: np.ndarray) -> np.ndarray:
        return self.component_concentration * np.maximum(self.component_count - cluster_count, 0)

    def sample_weights(self, sizes: np.ndarray, rng: np.random.Generator) -> WeightDraws:
        permutation = rng.random(sizes.shape).argsort(axis=1)  # labellings are equally probable
        shapes = np.take_along_axis(sizes, permutation, axis=1) + self.component_concentration
        weights = np.maximum(softmax(_sample_log_gamma(shapes, rng), axis=1), MIN_WEIGHT)
        return WeightDraws(weights, permutation, np.zeros(len(sizes), bool))


class StickBreaking(WeightPrior):
    """A truncated Dirichlet process. The last component has the weight of all later ones too."""

    component_concentration = 0.0

    def __init__(self, concentration: float, truncation: int) -> None:
        self.total_concentration = concentration
        self.component_count = truncation

    def compute_new_cluster_weight(self, cluster_count: np.ndarray) -> np.ndarray:
        return np.full(np.shape(cluster_count), self.total_concentration)

    def sample_weights(self, sizes: np.ndarray, rng: np.random.Generator) -> WeightDraws:
        """Draw the weights in size-biased order, by sorting exponential arrival times.

        The arrival rates are the masses: Gamma(size) for each cluster, and Gamma(α) for all the
        empty components together.
        """
        concentration = self.total_concentration
        with np.errstate(divide="ignore"):
            log_cluster_masses = np.log(rng.gamma(sizes))
        log_stick_complements = -rng.exponential(size=sizes.shape) / concentration
        log_total_empty_mass = _sample_log_gamma(np.full((len(sizes), 1), concentration), rng)
        log_remaining_masses = (
            log_total_empty_mass + log_stick_complements.cumsum(axis=1) - log_stick_complements
        )
        log_empty_masses = log_remaining_masses + np.log(-np.expm1(log_stick_complements))
        log_empty_masses[:, -1] = log_remaining_masses[:, -1]

        log_cluster_waits, log_empty_waits = np.log(rng.exponential(size=(2, *sizes.shape)))
        log_cluster_times = log_cluster_waits - log_cluster_masses
        log_empty_times = np.logaddexp.accumulate(log_empty_waits - log_remaining_masses, axis=1)
        order = np.hstack([log_cluster_times, log_empty_times]).argsort(axis=1, kind="stable")

        weights = softmax(np.hstack([log_cluster_masses, log_empty_masses]), axis=1)
        weights = np.take_along_axis(weights, order, axis=1)
        last = self.component_count - 1
        weights[:, last] = weights[:, last:].sum(axis=1)
        occupied = np.take_along_axis(np.hstack([sizes, 0 * sizes]), order, axis=1) > 0
        return WeightDraws(
            weights=np.maximum(weights[:, : self.component_count], MIN_WEIGHT),
            cluster_indices=order[:, : self.component_count],
            exceeds_truncation=occupied[:, last:].any(axis=1),
        )

    @property
    def _decay_ratio(self) -> float:
        """α / (1 + α), the ratio of the prior means of successive weights."""
        return self.total_concentration / (1 + self.total_concentration)

    def compute_prior_bound(self, point_count: int) -> float:
        """Bound the prior probability that any of `point_count` points has the last component."""
        return point_count * self._decay_ratio ** (self.component_count - 1)

    def compute_posterior_bound(self, count_probabilities: np.ndarray) -> float:
        """Bound the posterior probability that any point has the last component.

        `count_probabilities[k]` is the posterior probability of k clusters. One of k clusters is
        last only if `component_count` − k empty components precede it, and their number is
        stochastically at most geometric with ratio α / (1 + α).
        """
        counts = np.arange(len(count_probabilities))
        bounds = counts * self._decay_ratio ** (self.component_count - counts)
        return float(count_probabilities @ np.minimum(bounds, 1))


def _sample_log_gamma(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Logarithms of Gamma(`shape`) draws, computed so that a small `shape` does not underflow."""
    return np.log(rng.gamma(shape + 1)) - rng.exponential(size=shape.shape) / shape
