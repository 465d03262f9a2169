"""Hit-and-run updates of a hyperplane along a straight line through the space of hyperplanes.

Scale (normal, offset / radius) by a length s with density ∝ s^d on (0, 1), and Neal's corrected
prior becomes the uniform distribution on the body {(w, b): |b| < |w| < 1}. On any chord of that
body each point changes side at most once, so the conditional is piecewise constant, and one sort
of the crossings gives it exactly. A direction may be anything that does not depend on the state.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.families.hyperplane.sampler.crossings import (
    MAX_SHRINKAGE_STEPS,
    OUTSIDE_PRIOR,
    Workspace,
    sample_exact_step,
    sample_slice_step,
    sort_crossings,
)
from bayeszoo.inference.numerics.jit import jit_helper


class Bracket(NamedTuple):
    """The steps from `low` to `high`, with normal·direction and |direction[:d]|²."""

    low: float
    high: float
    inner_product: float
    squared_norm: float


@jit_helper
def compute_margins(vector: np.ndarray, design: np.ndarray, out: np.ndarray) -> None:
    """Write vector·design to `out`, summing in a fixed order so that duplicates tie exactly."""
    size, row_count = design.shape
    for i in range(row_count):
        out[i] = vector[0] * design[0, i] + vector[1] * design[1, i]
    for j in range(2, size - 1, 2):
        first = vector[j]
        second = vector[j + 1]
        for i in range(row_count):
            out[i] += first * design[j, i] + second * design[j + 1, i]
    if size % 2:
        last = vector[size - 1]
        for i in range(row_count):
            out[i] += last * design[size - 1, i]


@jit_helper
def recount_errors(plane: np.ndarray, design: np.ndarray, workspace: Workspace) -> int:
    """Recompute `workspace.margins` from `plane`, and return its error count."""
    margins = workspace.margins
    compute_margins(plane, design, margins)
    error_count = 0
    for i in range(len(margins)):
        error_count += margins[i] <= 0
    return error_count


@jit_helper
def update_by_gibbs(
    plane: np.ndarray,
    direction: np.ndarray,
    width: float,
    max_sorted: int,
    inverse_temperature: float,
    naive: bool,
    design: np.ndarray,
    workspace: Workspace,
    rng: np.random.Generator,
) -> None:
    """Resample `plane` in place along `direction`, from prior × exp(−inverse_temperature × errors).

    The step is restricted to a bracket of `width`. With more than `max_sorted` crossings in it,
    slice sampling replaces the exact draw. That count is the same from any point of the bracket,
    so the choice preserves reversibility.
    """
    d = len(plane) - 1
    low, high, inner_product, squared_norm = _sample_bracket(plane, direction, width, rng)
    if not low < high:
        return
    margins = workspace.margins
    slopes = workspace.slopes
    steps = workspace.steps
    jumps = workspace.jumps
    compute_margins(direction, design, slopes)
    count = 0
    for i in range(len(margins)):  # `jumps` first collects the indices of the rows that cross
        jumps[count] = i
        count += (margins[i] + low * slopes[i] > 0) != (margins[i] + high * slopes[i] > 0)
    for crossing in range(count):
        i = jumps[crossing]
        steps[crossing] = min(max(-margins[i] / slopes[i], low), high)
        jumps[crossing] = -1 if slopes[i] > 0 else 1

    # The prior bounds |offset| above by 1. The naive prior's factor |offset|^(d−1) adds a random
    # lower bound, which is an auxiliary slice variable.
    for bound_index in range(2 if naive and d > 1 else 1):
        is_lower_bound = bound_index == 1
        bound = abs(plane[d]) * rng.random() ** (1 / (d - 1)) if is_lower_bound else 1.0
        quadratic = bound * bound * squared_norm - direction[d] * direction[d]
        half_linear = bound * bound * inner_product - plane[d] * direction[d]
        for step in _solve_quadratic(quadratic, half_linear, bound * bound - plane[d] * plane[d]):
            if low < step < high:
                leaves_support = (quadratic * step + half_linear < 0) != is_lower_bound
                steps[count] = step
                jumps[count] = OUTSIDE_PRIOR if leaves_support else -OUTSIDE_PRIOR
                count += 1

    if count > max_sorted:
        step = sample_slice_step(count, low, high, inverse_temperature, steps, jumps, rng)
    else:
        sort_crossings(count, low, high, workspace)
        step = sample_exact_step(
            count, low, high, inverse_temperature, workspace, rng.random(), rng.random()
        )
    _apply_step(plane, direction, step, workspace)


@jit_helper
def update_by_slice(
    plane: np.ndarray,
    error_count: int,
    direction: np.ndarray,
    width: float,
    inverse_temperature: float,
    naive: bool,
    design: np.ndarray,
    workspace: Workspace,
    rng: np.random.Generator,
) -> int:
    """Slice sample `plane` in place along `direction`, and return its updated `error_count`.

    The target is that of `update_by_gibbs`, with a finite `inverse_temperature`. No crossings are
    listed, which is faster at high temperatures, where most rows cross the bracket.
    """
    d = len(plane) - 1
    margins = workspace.margins
    slopes = workspace.slopes
    low, high, inner_product, squared_norm = _sample_bracket(plane, direction, width, rng)
    compute_margins(direction, design, slopes)
    max_energy_increase = rng.standard_exponential()
    for _ in range(MAX_SHRINKAGE_STEPS):
        step = low + rng.random() * (high - low)
        normal_length = math.sqrt(1 + step * (2 * inner_product + step * squared_norm))
        offset = abs(plane[d] + step * direction[d]) / normal_length
        if offset < 1:
            proposed_errors = 0
            for i in range(len(margins)):
                proposed_errors += margins[i] + step * slopes[i] <= 0
            energy_increase = inverse_temperature * (proposed_errors - error_count)
            if naive:
                energy_increase += (d - 1) * np.log(abs(plane[d]) / offset)
            if energy_increase < max_energy_increase:
                _apply_step(plane, direction, step, workspace)
                return proposed_errors
        if step < 0:
            low = step
        else:
            high = step
    return error_count


@jit_helper
def _sample_bracket(
    plane: np.ndarray, direction: np.ndarray, width: float, rng: np.random.Generator
) -> Bracket:
    """Sample the scale s and a bracket of `width` around `plane`, clipped to the unit ball.

    Positioning it uniformly about the current plane keeps the move reversible (Neal 2003).
    """
    d = len(plane) - 1
    inner_product = 0.0
    squared_norm = 0.0
    for j in range(d):
        inner_product += plane[j] * direction[j]
        squared_norm += direction[j] * direction[j]
    if squared_norm == 0 and direction[d] == 0:
        return Bracket(0.0, 0.0, inner_product, squared_norm)
    # Scaling the body by 1/s is equivalent to scaling the plane by s.
    body_radius = math.exp(rng.standard_exponential() / (d + 1))
    low = -rng.random() * width * body_radius
    high = low + width * body_radius
    if squared_norm > 0:
        min_step, max_step = _solve_quadratic(
            squared_norm, inner_product, 1 - body_radius * body_radius
        )
        low = max(low, min_step)
        high = min(high, max_step)
    return Bracket(low, high, inner_product, squared_norm)


@jit_helper
def _apply_step(
    plane: np.ndarray, direction: np.ndarray, step: float, workspace: Workspace
) -> None:
    """Add `step` × `direction` to `plane`, renormalize it, and update `workspace.margins`."""
    d = len(plane) - 1
    margins = workspace.margins
    slopes = workspace.slopes
    squared_length = 0.0
    for j in range(d):
        squared_length += (plane[j] + step * direction[j]) ** 2
    scale = 1 / math.sqrt(squared_length)
    if not abs(plane[d] + step * direction[d]) * scale < 1:  # possible only through rounding
        return
    for j in range(d + 1):
        plane[j] = (plane[j] + step * direction[j]) * scale
    for i in range(len(margins)):
        margins[i] = (margins[i] + step * slopes[i]) * scale


@jit_helper
def _solve_quadratic(quadratic: float, half_linear: float, constant: float) -> tuple[float, float]:
    """Return the two distinct real roots in increasing order, or NaNs if there are not two."""
    discriminant = half_linear * half_linear - quadratic * constant
    if discriminant <= 0:
        return np.nan, np.nan
    q = -(half_linear + math.copysign(math.sqrt(discriminant), half_linear))
    return min(q / quadratic, constant / q), max(q / quadratic, constant / q)
