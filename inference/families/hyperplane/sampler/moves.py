"""The choice of direction and bracket width for chord updates, and loops of such moves.

Throughout, `beta` is the inverse temperature: the target is prior × exp(−beta × error count).
Moves update `plane` in place, and use `direction` as a buffer.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.families.hyperplane.sampler.chord import (
    recount_errors,
    update_by_gibbs,
    update_by_slice,
)
from bayeszoo.inference.families.hyperplane.sampler.crossings import Workspace, allocate_workspace
from bayeszoo.inference.numerics.jit import jit, jit_helper, jit_inline

FULL_CHORD_WIDTH = 1e6  # a bracket width that covers any chord
MAX_LOCAL_SORT_SIZE = 150  # crossings; above it, slice sampling is faster for a local move
WHITENING_PROBABILITY = 0.75  # the other random directions are isotropic


class WhitenedDesign(NamedTuple):
    """The design `matrix`, a `whitener` that scales random directions to it, and the prior type."""

    matrix: np.ndarray
    whitener: np.ndarray
    naive: bool


class Particles(NamedTuple):
    planes: np.ndarray
    error_counts: np.ndarray


@jit_inline
def apply_random_move(
    plane: np.ndarray,
    beta: float,
    min_width: float,
    max_width: float,
    design: WhitenedDesign,
    direction: np.ndarray,
    workspace: Workspace,
    rng: np.random.Generator,
) -> None:
    """Apply a Gibbs update in a random direction.

    The bracket is log-uniform between the fractions `min_width` and `max_width` of the full chord.
    """
    length = _sample_random_direction(design.whitener, direction, rng)
    width = 8 * max_width * (min_width / max_width) ** rng.random() / length
    max_sorted = len(workspace.steps)
    update_by_gibbs(
        plane, direction, width, max_sorted, beta, design.naive, design.matrix, workspace, rng
    )


@jit_helper
def _sample_random_direction(
    whitener: np.ndarray, out: np.ndarray, rng: np.random.Generator
) -> float:
    """Write a whitened or an isotropic Gaussian vector to `out`, and return its length."""
    size = len(out)
    for j in range(size):
        out[j] = 0
    use_whitener = rng.random() < WHITENING_PROBABILITY
    for j in range(size):
        noise = rng.standard_normal()
        if use_whitener:
            for i in range(size):
                out[i] += noise * whitener[j, i]
        else:
            out[j] = noise
    squared_length = 0.0
    for j in range(size):
        squared_length += out[j] * out[j]
    return math.sqrt(squared_length)


@jit_inline
def apply_differential_move(
    plane: np.ndarray,
    beta: float,
    width: float,
    sources: np.ndarray,
    targets: np.ndarray,
    design: WhitenedDesign,
    direction: np.ndarray,
    workspace: Workspace,
    rng: np.random.Generator,
) -> None:
    """Apply a Gibbs update along the difference of two stored planes (ter Braak & Vrugt 2008).

    One is drawn from `sources` and one from `targets`. Within a mode the difference follows the
    posterior covariance, and between two modes it connects them.
    """
    _sample_difference(sources, targets, direction, rng)
    max_sorted = MAX_LOCAL_SORT_SIZE if width < FULL_CHORD_WIDTH else len(workspace.steps)
    update_by_gibbs(
        plane, direction, width, max_sorted, beta, design.naive, design.matrix, workspace, rng
    )


@jit_helper
def _sample_difference(
    sources: np.ndarray, targets: np.ndarray, out: np.ndarray, rng: np.random.Generator
) -> None:
    """Write a random row of `targets` minus a random row of `sources` to `out`."""
    source_index = int(rng.random() * len(sources))
    target_index = int(rng.random() * len(targets))
    for j in range(len(out)):
        out[j] = targets[target_index, j] - sources[source_index, j]


@jit_helper
def compute_local_width(dimension: int) -> float:
    """Return about ten conditional sds, in units of the difference of two posterior draws."""
    return 10 / math.sqrt(dimension)


@jit
def run_simulated_annealing(
    planes: np.ndarray,
    schedule: np.ndarray,
    refinement_count: int,
    design: WhitenedDesign,
    rng: np.random.Generator,
) -> np.ndarray:
    """Anneal each of `planes` in place, and return their error counts.

    One random move at each inverse temperature of `schedule` is followed by `refinement_count`
    shorter moves at the last.
    """
    row_count = design.matrix.shape[1]
    workspace = allocate_workspace(row_count)
    direction = np.empty(planes.shape[1])
    error_counts = np.empty(len(planes), np.int64)
    for index in range(len(planes)):
        plane = planes[index]
        recount_errors(plane, design.matrix, workspace)
        for step in range(len(schedule) + refinement_count):
            beta = schedule[min(step, len(schedule) - 1)]
            min_width = min(1.0, 10 / (beta * row_count))
            max_width = 1.0 if step < len(schedule) else min_width**0.5
            apply_random_move(plane, beta, min_width, max_width, design, direction, workspace, rng)
        error_counts[index] = recount_errors(plane, design.matrix, workspace)
    return error_counts


@jit_helper
def run_slice_sweep(
    plane: np.ndarray,
    error_count: int,
    beta: float,
    reference_draws: np.ndarray,
    design: WhitenedDesign,
    direction: np.ndarray,
    workspace: Workspace,
    rng: np.random.Generator,
) -> int:
    """Apply one slice update per feature, along differences of `reference_draws`.

    Returns the updated `error_count` of `plane`.
    """
    dimension = len(plane) - 1
    width = compute_local_width(dimension) / 2
    for _ in range(max(dimension, 2)):
        _sample_difference(reference_draws, reference_draws, direction, rng)
        error_count = update_by_slice(
            plane, error_count, direction, width, beta, design.naive, design.matrix, workspace, rng
        )
    return error_count


@jit
def run_tempered_chains(
    initial_planes: np.ndarray,
    chain_length: int,
    beta: float,
    reference_draws: np.ndarray,
    design: WhitenedDesign,
    rng: np.random.Generator,
) -> Particles:
    """Run a chain at `beta` from each of `initial_planes`, and return all of their states.

    `chain_length` counts the initial plane. This is the move step of waste-free SMC.
    """
    dimension = initial_planes.shape[1] - 1
    row_count = design.matrix.shape[1]
    workspace = allocate_workspace(row_count)
    direction = np.empty(dimension + 1)
    planes = np.empty((len(initial_planes) * chain_length, dimension + 1))
    error_counts = np.empty(len(planes), np.int64)
    min_width = min(1.0, 10 / (beta * row_count))
    # Random moves reach the modes that `reference_draws` lack.
    random_move_probability = min(dimension * 10 / (row_count + 1), 0.25)
    for chain in range(len(initial_planes)):
        plane = initial_planes[chain].copy()
        error_count = recount_errors(plane, design.matrix, workspace)
        for draw in range(chain * chain_length, (chain + 1) * chain_length):
            if draw > chain * chain_length:
                if rng.random() < random_move_probability:
                    apply_random_move(
                        plane, beta, min_width, 1.0, design, direction, workspace, rng
                    )
                    error_count = recount_errors(plane, design.matrix, workspace)
                error_count = run_slice_sweep(
                    plane, error_count, beta, reference_draws, design, direction, workspace, rng
                )
            error_counts[draw] = error_count
            for j in range(dimension + 1):
                planes[draw, j] = plane[j]
    return Particles(planes, error_counts)
