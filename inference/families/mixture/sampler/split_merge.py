"""Metropolis-Hastings moves that split or merge clusters.

A split allocates the cluster's points sequentially between two anchors, as in Dahl (2003).
"""

from typing import NamedTuple

import numpy as np

from bayeszoo.inference.families.mixture.sampler.cluster_table import (
    ADD,
    CollapsedPrior,
    compute_log_score_ratio,
    copy_row,
    delete_cluster,
    refresh_row,
    update_statistics,
)
from bayeszoo.inference.numerics.jit import jit

REFRESH_GROWTH = 0.2
"""The proposal for each half of a split is refreshed when that half has grown by this fraction."""

# Rows of the scratch table. Rows 0 and 1 are the two halves at their last refresh.
FIRST_HALF = 2
SECOND_HALF = 3
UNION = 4


class MoveResult(NamedTuple):
    cluster_count: int
    log_acceptance_ratio: float


@jit
def run_split_merge(
    table: np.ndarray,
    cluster_count: int,
    labels: np.ndarray,
    points: np.ndarray,
    prior: CollapsedPrior,
    rng: np.random.Generator,
    attempt_count: int,
) -> int:
    """Attempt `attempt_count` moves on `table` and `labels`. Returns the new cluster count."""
    for _ in range(attempt_count):
        anchors = _sample_anchors(len(points), rng)
        log_threshold = np.log(rng.random())
        result = _attempt_move(
            table, cluster_count, labels, points, prior, anchors, rng, log_threshold
        )
        cluster_count = result.cluster_count
    return cluster_count


def run_merge_then_split(
    table: np.ndarray,
    cluster_count: int,
    labels: np.ndarray,
    points: np.ndarray,
    prior: CollapsedPrior,
    rng: np.random.Generator,
) -> None:
    """Propose a merge and a split as one move, which needs no empty component."""
    merge_anchors = _sample_anchors(len(points), rng)
    split_anchors = _sample_anchors(len(points), rng)
    merge_labels = {labels[point] for point in merge_anchors}
    split_labels = {labels[point] for point in split_anchors}
    if len(merge_labels) != 2 or (len(split_labels) != 1 and split_labels != merge_labels):
        return
    proposed_table = table.copy()
    proposed_labels = labels.copy()
    log_acceptance_ratio = 0.0
    for anchors in (merge_anchors, split_anchors):
        result = _attempt_move(
            proposed_table, cluster_count, proposed_labels, points, prior, anchors, rng, -np.inf
        )
        cluster_count = result.cluster_count
        log_acceptance_ratio += result.log_acceptance_ratio
    if -rng.exponential() < log_acceptance_ratio:
        table[:] = proposed_table
        labels[:] = proposed_labels


@jit
def _sample_anchors(point_count: int, rng: np.random.Generator) -> tuple[int, int]:
    """Two distinct uniform indices below `point_count`."""
    first = int(rng.random() * point_count)
    second = (first + 1 + int(rng.random() * (point_count - 1))) % point_count
    return first, second


@jit
def _attempt_move(
    table: np.ndarray,
    cluster_count: int,
    labels: np.ndarray,
    points: np.ndarray,
    prior: CollapsedPrior,
    anchors: tuple[int, int],
    rng: np.random.Generator,
    log_threshold: float,
) -> MoveResult:
    """Split the cluster of the two `anchors`, or merge their clusters if these differ.

    The move is applied to `table` and `labels` if its log acceptance ratio exceeds `log_threshold`.
    """
    point_count, width = points.shape
    first_anchor, second_anchor = anchors
    first_label = labels[first_anchor]
    second_label = labels[second_anchor]
    is_split = first_label == second_label
    log_new_weight = prior.log_new_cluster_weights[cluster_count if is_split else cluster_count - 1]
    scratch = np.zeros((UNION + 1, table.shape[1]))
    if is_split:
        log_ratio = log_new_weight - table[first_label, width]
    else:
        for row in (first_label, second_label):
            for j in range(width):
                scratch[UNION, j] += table[row, j]
        refresh_row(scratch, UNION, width, prior)
        log_ratio = (
            scratch[UNION, width]
            - table[first_label, width]
            - table[second_label, width]
            - log_new_weight
        )
    if log_ratio == -np.inf or (not is_split and log_ratio <= log_threshold):
        return MoveResult(cluster_count, log_ratio)

    # The anchors, followed by the other members in a random order (inside-out Fisher-Yates).
    members = np.empty(point_count, np.int64)
    members[0] = first_anchor
    members[1] = second_anchor
    member_count = 2
    for point in range(point_count):
        is_member = labels[point] == first_label or labels[point] == second_label
        if is_member and point != first_anchor and point != second_anchor:
            index = 2 + int(rng.random() * (member_count - 1))
            members[member_count] = members[index]
            members[index] = point
            member_count += 1

    # Sample the allocation for a split, or evaluate its probability for a merge.
    halves = np.empty(point_count, np.int64)
    for index in range(member_count):
        point = members[index]
        half = index
        if index > 1:
            log_odds = 0.0
            for row in range(2):
                log_score_ratio = compute_log_score_ratio(scratch, row, points, point, ADD, prior)
                log_odds += (2 * row - 1) * log_score_ratio
            log_second_probability = min(log_odds, 0) - np.log1p(np.exp(-abs(log_odds)))
            if is_split:
                half = int(rng.random() < np.exp(log_second_probability))
            else:
                half = int(labels[point] == second_label)
            log_probability = log_second_probability if half else log_second_probability - log_odds
            log_ratio += -log_probability if is_split else log_probability
            if not is_split and log_ratio <= log_threshold:  # later terms are all negative
                return MoveResult(cluster_count, log_ratio)
        halves[index] = half
        update_statistics(scratch, FIRST_HALF + half, points, point, ADD)
        if scratch[FIRST_HALF + half, 0] >= (1 + REFRESH_GROWTH) * scratch[half, 0]:
            copy_row(scratch, FIRST_HALF + half, scratch, half)
            refresh_row(scratch, half, width, prior)
    if is_split:
        for row in range(FIRST_HALF, SECOND_HALF + 1):
            refresh_row(scratch, row, width, prior)
            log_ratio += scratch[row, width]
    if not log_threshold < log_ratio:
        return MoveResult(cluster_count, log_ratio)

    for index in range(member_count):
        labels[members[index]] = cluster_count if is_split and halves[index] else first_label
    copy_row(scratch, FIRST_HALF if is_split else UNION, table, first_label)
    if is_split:
        copy_row(scratch, SECOND_HALF, table, cluster_count)
        return MoveResult(cluster_count + 1, log_ratio)
    return MoveResult(delete_cluster(table, cluster_count, labels, second_label), log_ratio)
