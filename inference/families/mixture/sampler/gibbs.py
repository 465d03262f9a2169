"""Collapsed Gibbs sweeps over a partition: algorithm 3 of Neal (2000)."""

from typing import NamedTuple

import numpy as np

from bayeszoo.inference.families.mixture.sampler.cluster_table import (
    ADD,
    REMOVE,
    CollapsedPrior,
    compute_log_score_ratio,
    delete_cluster,
    refresh_row,
    update_statistics,
)
from bayeszoo.inference.numerics.jit import jit, jit_leaf

UNCONSTRAINED = np.zeros(0, np.int64)
"""The `representatives` of an ordinary sweep."""
MAX_LOG_WEIGHT_RANGE = 37
"""A weight this many nats below the largest is below double precision's rounding error."""


class SweepResult(NamedTuple):
    cluster_count: int
    log_probability: float


@jit
def run_gibbs_sweep(
    table: np.ndarray,
    cluster_count: int,
    labels: np.ndarray,
    points: np.ndarray,
    prior: CollapsedPrior,
    uniforms: np.ndarray,
    start: int,
    representatives: np.ndarray,
) -> SweepResult:
    """Resample one label for each of `uniforms`, from index `start`, in `labels` and `table`.

    If `representatives` is `UNCONSTRAINED`, the log probability is that of the sampled labels.
    Otherwise point i must join the cluster of the earlier point `representatives[i]`, or, if that
    is −1, a cluster with no earlier point. The log probability is then that of these constraints.
    """
    log_weights = np.empty(len(table))
    cumulative_weights = np.empty(len(table))
    log_probability = 0.0
    for point in range(start, start + len(uniforms)):
        old_label = labels[point]
        uniform = uniforms[point - start]
        if old_label >= 0 and table[old_label, 0] == 1:
            cluster_count = delete_cluster(table, cluster_count, labels, old_label)
            old_label = -1
        for row in range(cluster_count + 1):
            sign = REMOVE if row == old_label else ADD
            log_weights[row] = compute_log_score_ratio(table, row, points, point, sign, prior)
        log_weights[cluster_count] += prior.log_new_cluster_weights[cluster_count]
        new_label, log_total = _sample_label(
            log_weights, cumulative_weights, cluster_count + 1, uniform
        )
        if not len(representatives):
            log_probability += log_weights[new_label] - log_total
        elif representatives[point] >= 0:
            new_label = labels[representatives[point]]
            log_probability += log_weights[new_label] - log_total
        else:
            for earlier_point in range(point):
                log_weights[labels[earlier_point]] = -np.inf
            new_label, log_allowed_total = _sample_label(
                log_weights, cumulative_weights, cluster_count + 1, uniform
            )
            log_probability += log_allowed_total - log_total
        if new_label != old_label:
            for row, sign in ((old_label, REMOVE), (new_label, ADD)):
                if row >= 0:
                    update_statistics(table, row, points, point, sign)
                    refresh_row(table, row, points.shape[1], prior)
        labels[point] = new_label
        cluster_count = max(cluster_count, new_label + 1)
    return SweepResult(cluster_count, log_probability)


@jit_leaf
def _sample_label(
    log_weights: np.ndarray, cumulative_weights: np.ndarray, label_count: int, uniform: float
) -> tuple[int, float]:
    """Sample one of the first `label_count` labels by inverse cdf, and return the log total weight.

    `cumulative_weights` is scratch space.
    """
    max_log_weight = -np.inf
    for label in range(label_count):
        max_log_weight = max(max_log_weight, log_weights[label])
    total = 0.0
    for label in range(label_count):
        if log_weights[label] > max_log_weight - MAX_LOG_WEIGHT_RANGE:
            total += np.exp(log_weights[label] - max_log_weight)
        cumulative_weights[label] = total
    label = 0
    while cumulative_weights[label] <= uniform * total and cumulative_weights[label] < total:
        label += 1
    return label, max_log_weight + np.log(total)
