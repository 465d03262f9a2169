"""The table of collapsed clusters that the Gibbs and split-merge kernels update.

`points` has the sufficient statistics of each point, in shape (points, width). Clusters occupy the
first rows of the table, and a row contains, in order:

- the cluster's summed statistics, of which the first is its size;
- its log score (log marginal likelihood plus log cohesion), at index `width`;
- its posterior mean;
- for `ADD` and then `REMOVE`, a log constant and a packed lower triangular whitening matrix, from
  which the change in log score for one point is computed.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayeszoo.inference.families.mixture.components import ComponentDistribution
from bayeszoo.inference.families.mixture.weight_priors import WeightPrior
from bayeszoo.inference.numerics.jit import jit, jit_leaf

# A `sign` argument is the change in the cluster's size.
ADD = 1
REMOVE = -1
_END_OF_ROW = -3
"""The `sign` for which `_get_block_offset` returns the length of a row."""


class CollapsedPrior(NamedTuple):
    """The component prior and the weight prior, in a form that numba kernels accept.

    `log_size_factors[s]` has the terms of a cluster's log score that depend only on its size s.
    `log_new_cluster_weights[k]` is the log prior weight of a new cluster beside k others.
    """

    dimension: int
    correlated: bool
    degrees_of_freedom: float
    statistics: np.ndarray
    rounding: np.ndarray
    log_size_factors: np.ndarray
    log_new_cluster_weights: np.ndarray

    @classmethod
    def from_priors(
        cls,
        prior: ComponentDistribution,
        rounding: np.ndarray,
        weight_prior: WeightPrior,
        point_count: int,
    ) -> CollapsedPrior:
        """Tabulate the priors for clusters of up to `point_count` + 1 points."""
        sizes = np.arange(point_count + 2)
        binary_terms = len(prior.one_counts) * gammaln(sizes + 2)
        log_size_factors = prior.compute_log_normalizer(sizes) - binary_terms
        log_size_factors[1:] += weight_prior.compute_log_cohesion(sizes[1:])
        cluster_counts = np.arange(weight_prior.component_count)
        log_weights = weight_prior.compute_log_new_cluster_weight(cluster_counts)
        return cls(
            dimension=prior.dimension,
            correlated=prior.correlated,
            degrees_of_freedom=float(prior.degrees_of_freedom),
            statistics=prior.statistics,
            rounding=rounding,
            log_size_factors=log_size_factors,
            log_new_cluster_weights=np.append(log_weights, -np.inf),
        )


@jit
def build_table(
    row_count: int, labels: np.ndarray, points: np.ndarray, prior: CollapsedPrior
) -> np.ndarray:
    """The table of the partition `labels`, with `row_count` rows. Negative labels are skipped."""
    width = points.shape[1]
    table = np.zeros((row_count, _get_block_offset(width, prior.dimension, _END_OF_ROW)))
    for point in range(len(labels)):
        if labels[point] >= 0:
            update_statistics(table, labels[point], points, point, ADD)
    for row in range(row_count):
        if row and table[row, 0] == table[row - 1, 0] == 0:
            copy_row(table, row - 1, table, row)
        else:
            refresh_row(table, row, width, prior)
    return table


@jit_leaf
def _get_block_offset(width: int, dimension: int, sign: int) -> int:
    """The index in a row of the log constant for `sign`, which the whitening matrix follows."""
    block_length = 1 + dimension * (dimension + 1) // 2
    return width + 1 + dimension + (1 - sign) // 2 * block_length


@jit_leaf
def update_statistics(
    table: np.ndarray, row: int, points: np.ndarray, point: int, sign: int
) -> None:
    """Add or remove `point`. The derived values in `row` are stale until `refresh_row`."""
    for j in range(points.shape[1]):
        table[row, j] += sign * points[point, j]


@jit_leaf
def refresh_row(table: np.ndarray, row: int, width: int, prior: CollapsedPrior) -> None:
    """Recompute the derived values in `row` from its first `width` entries, the statistics."""
    size = int(table[row, 0])
    has_rounding = False
    for j in range(prior.dimension):
        total = table[row, 1 + j] + prior.statistics[1 + j]
        table[row, width + 1 + j] = total / (size + prior.statistics[0])
        has_rounding |= prior.rounding[j] > 0
    log_score = 0.0
    log_determinant = 0.0
    for sign in (0, ADD, REMOVE):
        offset = _get_block_offset(width, prior.dimension, sign or ADD)
        if sign == 0 or (has_rounding and size + sign > 0):
            log_determinant = _factorize_scale(table, row, width, offset + 1, sign, prior)
        elif sign == REMOVE:  # reuse the whitening matrix of the ADD block
            for j in range(offset + 1, table.shape[1]):
                table[row, j] = table[row, j + offset - table.shape[1]]
        scale_term = (prior.degrees_of_freedom + size + sign) * log_determinant / 2
        updated_log_score = prior.log_size_factors[size + sign] - scale_term
        if sign == 0:
            log_score = updated_log_score
        table[row, offset] = sign * (updated_log_score - log_score)
    for j in range(len(prior.statistics), width):  # binary columns
        log_score += math.lgamma(1 + table[row, j]) + math.lgamma(1 + size - table[row, j])
    table[row, width] = log_score


@jit_leaf
def _factorize_scale(
    table: np.ndarray, row: int, width: int, offset: int, sign: int, prior: CollapsedPrior
) -> float:
    """Store the inverse Cholesky factor of the posterior scale matrix, packed, from `offset`.

    `sign` times the rounding variance is first added to the diagonal. Returns the log determinant.
    """
    diagonal_product = 1.0
    for j in range(prior.dimension):
        packed_start = j * (j + 1) // 2
        start = offset + packed_start
        total = table[row, 1 + j] + prior.statistics[1 + j]
        for i in range(j + 1):
            index = 1 + prior.dimension + packed_start + i
            second_moment = table[row, index] + prior.statistics[index]
            table[row, start + i] = second_moment - total * table[row, width + 1 + i]
        pivot = table[row, start + j] + sign * prior.rounding[j]
        off_diagonal_count = j if prior.correlated else 0
        for k in range(off_diagonal_count - 1, -1, -1):  # row j of the Cholesky factor, in place
            entry = 0.0
            for i in range(k + 1):
                entry += table[row, offset + k * (k + 1) // 2 + i] * table[row, start + i]
            table[row, start + k] = entry
            pivot -= entry * entry
        inverse_diagonal = 1 / math.sqrt(pivot)
        for i in range(off_diagonal_count):  # row j of its inverse, in place
            entry = 0.0
            for k in range(i, j):
                entry -= table[row, start + k] * table[row, offset + k * (k + 1) // 2 + i]
            table[row, start + i] = entry * inverse_diagonal
        table[row, start + j] = inverse_diagonal
        diagonal_product *= inverse_diagonal
    return -2 * np.log(diagonal_product)


@jit_leaf
def compute_log_score_ratio(
    table: np.ndarray, row: int, points: np.ndarray, point: int, sign: int, prior: CollapsedPrior
) -> float:
    """The log ratio of the scores of cluster `row` with and without `point`, by a rank-one update.

    `sign` is `REMOVE` if the cluster contains the point, and otherwise `ADD`.
    """
    width = points.shape[1]
    size = table[row, 0]
    offset = _get_block_offset(width, prior.dimension, sign)
    shrinkage = prior.statistics[0] + size
    update_weight = sign * shrinkage / (shrinkage + sign)
    determinant_ratio = 1.0
    start = offset + 1
    for j in range(prior.dimension):
        residual = 0.0
        for i in range(0 if prior.correlated else j, j + 1):
            residual += table[row, start + i] * (points[point, 1 + i] - table[row, width + 1 + i])
        multiplier = 1.0 if prior.correlated else determinant_ratio
        determinant_ratio += update_weight * residual * residual * multiplier
        start += j + 1
    exponent = sign * (prior.degrees_of_freedom + size + sign)
    log_ratio = table[row, offset] - exponent * np.log(max(determinant_ratio, 1e-300)) / 2
    if width > len(prior.statistics):
        binary_factor = 1.0
        for j in range(len(prior.statistics), width):
            match_count = table[row, j] if points[point, j] else size - table[row, j]
            binary_factor *= match_count + (sign == ADD)
        log_ratio += np.log(binary_factor)
    return log_ratio


@jit_leaf
def copy_row(source: np.ndarray, source_row: int, target: np.ndarray, target_row: int) -> None:
    """Copy one row with a loop, since a slice assignment would allocate."""
    for j in range(source.shape[1]):
        target[target_row, j] = source[source_row, j]


@jit_leaf
def delete_cluster(table: np.ndarray, cluster_count: int, labels: np.ndarray, row: int) -> int:
    """Delete the cluster in `row` by moving the last one there. Returns the new cluster count."""
    last_row = cluster_count - 1
    copy_row(table, last_row, table, row)
    copy_row(table, cluster_count, table, last_row)
    for point in range(len(labels)):
        if labels[point] == last_row:
            labels[point] = row
    return last_row
