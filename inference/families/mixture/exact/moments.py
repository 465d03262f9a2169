"""Exact posterior moments of a sum over a mixture's components, Σ weight^r · g(component).

Given a partition, the weights are independent Gamma masses divided by their total, and are
independent of that total. So the sum with masses for weights has independent terms, its moment
generating series is the product of theirs, and dividing by the total's moments gives the result.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import factorial, poch

from bayeszoo.inference.core.expectations import Moments
from bayeszoo.inference.families.mixture.exact.partitions import compute_mean_series_products
from bayeszoo.inference.families.mixture.weight_priors import WeightPrior

MOMENT_ORDERS = np.arange(5)


class Functional(NamedTuple):
    """Σ weight^`weight_exponent` · g(component).

    `component_moments[p, S]` is E[g^p] given the subset S of the points, for p = 0, ..., 4.
    """

    weight_exponent: int
    component_moments: np.ndarray


def compute_functional_moments(
    weight_prior: WeightPrior,
    sizes: np.ndarray,
    log_scores: np.ndarray,
    log_sums: np.ndarray,
    count_probabilities: np.ndarray,
    functionals: list[Functional],
) -> list[Moments]:
    """The posterior moments of each of `functionals`.

    `sizes`, of shape (subsets, 1), and `log_scores` describe each subset as a cluster. `log_sums`
    is from `compute_log_partition_sums`, and `count_probabilities[k]` is P(k clusters | data).
    """
    factorials = factorial(MOMENT_ORDERS)
    shapes = sizes + weight_prior.component_concentration
    series = [
        poch(shapes, exponent * MOMENT_ORDERS) * component_moments.T / factorials
        for exponent, component_moments in functionals
    ]
    stacked_series = np.ascontiguousarray(np.stack(series, axis=-1))
    occupied_series = compute_mean_series_products(log_scores, log_sums, stacked_series)
    moments = []
    for index, (exponent, component_moments) in enumerate(functionals):
        cohesions = np.exp(weight_prior.compute_log_cohesion(exponent * MOMENT_ORDERS[1:]))
        prior_series = np.append(0, cohesions * component_moments[1:, 0] / factorials[1:])
        total_series = sum(
            probability
            * _multiply_series(
                occupied_series[count, :, index],
                _compute_empty_series(weight_prior, count, prior_series),
            )
            for count, probability in enumerate(count_probabilities)
        )
        total_shape = weight_prior.total_concentration + sizes.max()
        raw_moments = total_series * factorials / poch(total_shape, exponent * MOMENT_ORDERS)
        moments.append(Moments.from_raw_moments(0.0, raw_moments[1:]))
    return moments


def _compute_empty_series(
    weight_prior: WeightPrior, cluster_count: int, prior_series: np.ndarray
) -> np.ndarray:
    """The joint series of all empty components, from `prior_series`, that of one.

    The sum is over the number of empty components that contribute to a coefficient.
    """
    term = (MOMENT_ORDERS == 0).astype(float)
    total = term
    for empty_count in MOMENT_ORDERS[:-1]:
        weight = weight_prior.compute_new_cluster_weight(cluster_count + empty_count)
        term = _multiply_series(term, prior_series) * weight / (empty_count + 1)
        total = total + term
    return total


def _multiply_series(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The product of two power series, truncated to `MOMENT_ORDERS`."""
    return np.convolve(first, second)[: len(MOMENT_ORDERS)]
