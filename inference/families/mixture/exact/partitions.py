"""Sums over every partition of n points, by dynamic programming in O(3^n) steps.

A subset of the points is a bit mask. The score of a partition is the product of its blocks' scores,
and `log_scores` has the log score of every subset. Each partition is enumerated once, by removing
the block that contains the lowest point.
"""

import numpy as np

from bayeszoo.inference.numerics.jit import jit, jit_inline


@jit_inline
def _get_next_block(block: int, subset: int) -> int:
    """The next smaller submask of `subset` that contains its lowest point, or 0 after the last."""
    lowest_bit = subset & -subset
    if block == lowest_bit:
        return 0
    return ((block ^ lowest_bit) - 1) & subset & ~lowest_bit | lowest_bit


@jit
def compute_log_partition_sums(log_scores: np.ndarray, max_blocks: int) -> np.ndarray:
    """Entry [k, S] is the log total score of the partitions of S into k ≤ `max_blocks` blocks."""
    log_sums = np.full((max_blocks + 1, len(log_scores)), -np.inf)
    log_sums[0, 0] = 0.0
    for block_count in range(1, max_blocks + 1):
        for subset in range(1, len(log_scores)):
            block = subset
            max_log_term = -np.inf
            scaled_sum = 0.0
            while block:  # a streaming logsumexp
                log_term = log_scores[block] + log_sums[block_count - 1, subset ^ block]
                if log_term > max_log_term:
                    scaled_sum = scaled_sum * np.exp(max_log_term - log_term) + 1
                    max_log_term = log_term
                elif log_term > -np.inf:
                    scaled_sum += np.exp(log_term - max_log_term)
                block = _get_next_block(block, subset)
            log_sums[block_count, subset] = max_log_term + np.log(scaled_sum)
    return log_sums


@jit
def compute_mean_series_products(
    log_scores: np.ndarray, log_sums: np.ndarray, series: np.ndarray
) -> np.ndarray:
    """For each number of blocks, the mean over partitions of the product of the blocks' series.

    `series` has power series coefficients, in shape (subsets, orders, independent series). The
    result has shape (block counts, orders, independent series).
    """
    subset_count, order_count, series_count = series.shape
    products = np.zeros((len(log_sums), order_count, series_count))
    previous_means = np.zeros(series.shape)
    for index in range(series_count):
        previous_means[0, 0, index] = 1.0
    for block_count in range(1, len(log_sums)):
        means = np.zeros(series.shape)
        for subset in range(1, subset_count):
            # Point 0 is removed with the first block, so no proper subset with it is needed.
            block = subset if subset % 2 == 0 or subset == subset_count - 1 else 0
            while block:
                remainder = subset ^ block
                if log_sums[block_count - 1, remainder] > -np.inf:
                    log_term = log_scores[block] + log_sums[block_count - 1, remainder]
                    probability = np.exp(log_term - log_sums[block_count, subset])
                    for order in range(order_count):
                        for block_order in range(order + 1):
                            for index in range(series_count):
                                term = (
                                    series[block, block_order, index]
                                    * previous_means[remainder, order - block_order, index]
                                )
                                means[subset, order, index] += probability * term
                block = _get_next_block(block, subset)
        for order, index in np.ndindex(order_count, series_count):
            products[block_count, order, index] = means[-1, order, index]
        previous_means = means
    return products


@jit
def sample_partitions(
    log_scores: np.ndarray, log_sums: np.ndarray, block_counts: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """Draw a partition for each of `block_counts`, block by block, by inverse cdf.

    `uniforms` has shape (draws, maximum blocks), as has the result: bit masks padded with zeros.
    """
    partitions = np.zeros(uniforms.shape, np.int64)
    for draw in range(len(block_counts)):
        subset = len(log_scores) - 1
        for remaining_count in range(block_counts[draw] - 1, -1, -1):
            block = subset
            uniform = uniforms[draw, remaining_count]
            while block and uniform >= 0:
                log_term = log_scores[block] + log_sums[remaining_count, subset ^ block]
                probability = np.exp(log_term - log_sums[remaining_count + 1, subset])
                if probability > 0:
                    partitions[draw, remaining_count] = block
                    uniform -= probability
                block = _get_next_block(block, subset)
            subset ^= partitions[draw, remaining_count]
    return partitions
