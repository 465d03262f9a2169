"""Sample a step along a chord, on which the error count is piecewise constant.

The current plane is at step 0. A *crossing* is a step at which the error count jumps. The target
density is proportional to exp(−inverse_temperature × error count).
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.numerics.jit import jit, jit_helper

MAX_SHRINKAGE_STEPS = 60  # of a slice sampler; the bracket is then near rounding error
OUTSIDE_PRIOR = 1 << 32  # the error count that stands for a prior density of 0
MAX_LOG_LIKELIHOOD_DEFICIT = 80.0  # nats below the best interval; worse intervals get no weight
MIN_RELATIVE_INTERVAL = 1e-14  # fraction of the bracket; shorter intervals are rounding error
MAX_BUCKET_SIZE = 48  # crossings; in a larger bucket insertion sort alone is too slow


class Workspace(NamedTuple):
    """Preallocated arrays for the moves.

    `margins` is plane·design, and every move keeps it up to date. `slopes` is direction·design.
    At `steps[i]` the error count changes by `jumps[i]`.
    """

    margins: np.ndarray
    slopes: np.ndarray
    steps: np.ndarray
    jumps: np.ndarray
    sorted_steps: np.ndarray
    sorted_jumps: np.ndarray
    buckets: np.ndarray


@jit
def allocate_workspace(row_count: int) -> Workspace:
    capacity = row_count + 8  # with room for the crossings of the prior's boundary, and sentinels
    return Workspace(
        np.empty(row_count),
        np.empty(row_count),
        np.empty(capacity),
        np.empty(capacity, np.int64),
        np.empty(capacity),
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int64),
    )


@jit_helper
def sort_crossings(count: int, low: float, high: float, workspace: Workspace) -> None:
    """Sort the first `count` crossings, in [low, high], into `sorted_steps` and `sorted_jumps`.

    Bucket sort takes linear time on evenly distributed steps. Shellsort handles large buckets.
    """
    steps = workspace.steps
    buckets = workspace.buckets
    sorted_steps = workspace.sorted_steps
    sorted_jumps = workspace.sorted_jumps
    jumps = workspace.jumps
    scale = count / (high - low)
    for bucket in range(count + 2):
        buckets[bucket] = 0
    for index in range(count):
        buckets[int((steps[index] - low) * scale) + 1] += 1
    largest_size = 0
    for bucket in range(count + 1):
        largest_size = max(largest_size, buckets[bucket + 1])
        buckets[bucket + 1] += buckets[bucket]
    for index in range(count):
        bucket = int((steps[index] - low) * scale)
        sorted_steps[buckets[bucket]] = steps[index]
        sorted_jumps[buckets[bucket]] = jumps[index]
        buckets[bucket] += 1
    if largest_size > MAX_BUCKET_SIZE:
        start = 0
        for bucket in range(count + 1):
            stop = buckets[bucket]
            increment = (stop - start) // 3 if stop - start > MAX_BUCKET_SIZE else 1
            while increment > 1:
                _sort_by_insertion(start, stop, increment, sorted_steps, sorted_jumps)
                increment = increment * 2 // 7 | 1
            start = stop
    _sort_by_insertion(0, count, 1, sorted_steps, sorted_jumps)


@jit_helper
def _sort_by_insertion(
    start: int, stop: int, increment: int, steps: np.ndarray, jumps: np.ndarray
) -> None:
    """Run one Shellsort pass with `increment` over steps[start:stop], permuting `jumps` too."""
    for index in range(start + increment, stop):
        step = steps[index]
        jump = jumps[index]
        position = index
        while position >= start + increment and steps[position - increment] > step:
            steps[position] = steps[position - increment]
            jumps[position] = jumps[position - increment]
            position -= increment
        steps[position] = step
        jumps[position] = jump


@jit_helper
def sample_exact_step(
    count: int,
    low: float,
    high: float,
    inverse_temperature: float,
    workspace: Workspace,
    interval_uniform: float,
    position_uniform: float,
) -> float:
    """Sample a step in (low, high) exactly, from the `count` sorted crossings in `workspace`.

    `interval_uniform` selects an interval with probability ∝ length × likelihood, and
    `position_uniform` a point within it. Overwrites the unsorted `steps` and `jumps`.
    """
    ends = workspace.sorted_steps
    jumps = workspace.sorted_jumps
    cumulative_weights = workspace.steps
    interval_errors = workspace.jumps
    ends[count] = high
    jumps[count] = 0
    relative_errors = 0  # relative to the current plane
    for index in range(count):
        if ends[index] >= 0:
            break
        relative_errors -= jumps[index]
    start = low
    min_errors = OUTSIDE_PRIOR
    for interval in range(count + 1):
        end = ends[interval]
        # Points that coincide up to rounding must not create an interval between them.
        is_resolved = end - start > MIN_RELATIVE_INTERVAL * (high - low) or start < 0 <= end
        interval_errors[interval] = relative_errors if is_resolved else OUTSIDE_PRIOR
        min_errors = min(min_errors, interval_errors[interval])
        relative_errors += jumps[interval]
        start = end
    max_excess = min(MAX_LOG_LIKELIHOOD_DEFICIT / inverse_temperature, OUTSIDE_PRIOR / 4)
    start = low
    total_weight = 0.0
    for interval in range(count + 1):
        excess = interval_errors[interval] - min_errors
        if excess <= max_excess:
            likelihood = math.exp(-inverse_temperature * excess) if excess else 1.0
            total_weight += (ends[interval] - start) * likelihood
        cumulative_weights[interval] = total_weight
        start = ends[interval]
    selected = 0
    while selected < count and cumulative_weights[selected] <= interval_uniform * total_weight:
        selected += 1
    start = ends[selected - 1] if selected else low
    return start + position_uniform * (ends[selected] - start)


@jit_helper
def sample_slice_step(
    count: int,
    low: float,
    high: float,
    inverse_temperature: float,
    steps: np.ndarray,
    jumps: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Slice sample a step in (low, high) by shrinkage (Neal 2003), from unsorted crossings."""
    max_increase = min(rng.standard_exponential() / inverse_temperature, OUTSIDE_PRIOR / 4)
    for _ in range(MAX_SHRINKAGE_STEPS):
        step = low + rng.random() * (high - low)
        left = min(step, 0.0)
        right = max(step, 0.0)
        total_jump = 0
        for index in range(count):
            total_jump += jumps[index] * ((left <= steps[index]) & (steps[index] < right))
        if (total_jump if step > 0 else -total_jump) <= max_increase:
            return step
        if step < 0:
            low = step
        else:
            high = step
    return 0.0
