"""A Metropolis mode-jumping move between two modes, each represented by a stored plane."""

import math

import numpy as np

from bayeszoo.inference.families.hyperplane.sampler.chord import compute_margins
from bayeszoo.inference.families.hyperplane.sampler.crossings import Workspace
from bayeszoo.inference.numerics.jit import jit_helper

MIN_SQUARED_DISTANCE_RATIO = 9  # the target must be 3 times as far from the source as the plane is


@jit_helper
def attempt_mode_jump(
    plane: np.ndarray,
    error_count: int,
    source: np.ndarray,
    target: np.ndarray,
    inverse_temperature: float,
    naive: bool,
    design: np.ndarray,
    proposal: np.ndarray,
    workspace: Workspace,
    rng: np.random.Generator,
) -> int:
    """Propose the isometry that maps `source` to `target`; return the updated `error_count`.

    The map reflects the normal and shifts the offset, so it preserves the uniform measure, and
    swapping `source` and `target` inverts it. They must therefore have the same distribution.
    `plane` is updated in place, and `proposal` is a buffer.
    """
    d = len(plane) - 1
    plane_distance = 0.0  # both distances are squared, and measured from the source's normal
    target_distance = 0.0
    projection = 0.0
    for j in range(d):
        plane_distance += (plane[j] - source[j]) ** 2
        target_distance += (target[j] - source[j]) ** 2
        projection += (target[j] - source[j]) * plane[j]
    # Only a plane near the source maps near the target. The reverse move applies the same test.
    if (
        MIN_SQUARED_DISTANCE_RATIO * (plane_distance + (plane[d] - source[d]) ** 2)
        >= target_distance + (target[d] - source[d]) ** 2
    ):
        return error_count
    reflection = 2 * projection / target_distance if target_distance > 0 else 0.0
    for j in range(d):
        proposal[j] = plane[j] - reflection * (target[j] - source[j])
    proposal[d] = target[d] + math.copysign(plane[d] - source[d], rng.random() - 0.5)
    if abs(proposal[d]) >= 1:
        return error_count
    proposed_margins = workspace.slopes
    compute_margins(proposal, design, proposed_margins)
    proposed_errors = 0
    for i in range(len(proposed_margins)):
        proposed_errors += proposed_margins[i] <= 0
    energy_increase = 0.0
    if proposed_errors != error_count:  # avoids inf × 0 in the hard model
        energy_increase = inverse_temperature * (proposed_errors - error_count)
    if naive:
        energy_increase += (d - 1) * np.log(abs(plane[d] / proposal[d]))
    if not rng.standard_exponential() > energy_increase:
        return error_count
    for j in range(d + 1):
        plane[j] = proposal[j]
    for i in range(len(proposed_margins)):
        workspace.margins[i] = proposed_margins[i]
    return proposed_errors
