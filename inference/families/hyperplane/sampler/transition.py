"""The classifiers' transition kernel: parallel tempering, chord moves, mode jumps and the noise.

Throughout, `beta` is the inverse temperature: the log likelihood lost for each error.
"""

import math

import numpy as np

from bayeszoo.inference.families.hyperplane.sampler.chord import recount_errors
from bayeszoo.inference.families.hyperplane.sampler.crossings import allocate_workspace
from bayeszoo.inference.families.hyperplane.sampler.mode_jump import attempt_mode_jump
from bayeszoo.inference.families.hyperplane.sampler.moves import (
    FULL_CHORD_WIDTH,
    WhitenedDesign,
    apply_differential_move,
    apply_random_move,
    compute_local_width,
    run_slice_sweep,
)
from bayeszoo.inference.families.hyperplane.sampler.noise import NoisePrior, sample_noise_rate
from bayeszoo.inference.numerics.jit import jit, jit_helper, jit_inline

MODE_JUMPS_PER_DRAW = 12  # most are rejected by a distance test, at negligible cost
HISTORY_ANCHOR_PROBABILITY = 0.3  # the other endpoints of mode jumps are annealed planes


@jit
def run_transitions(
    planes: np.ndarray,
    start: int,
    stop: int,
    reference_draws: np.ndarray,
    annealed: np.ndarray,
    replica_betas: np.ndarray | None,
    design: WhitenedDesign,
    noise_prior: NoisePrior,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fill planes[:, start:stop], each draw from the previous, and return each draw's noise rate.

    `planes` and `reference_draws` have shape (levels, draws, d + 1). Level 0 is the chain, and the
    others are parallel tempering replicas at `replica_betas`. Empty `reference_draws` mean tuning,
    in which each level uses the second half of its history. The `annealed` planes locate the modes.
    """
    level_count = len(planes)
    dimension = planes.shape[2] - 1
    matrix = design.matrix
    naive = design.naive
    row_count = matrix.shape[1]
    workspace = allocate_workspace(row_count)
    direction = np.empty(dimension + 1)
    epsilons = np.empty(stop - start)
    level_errors = np.empty(level_count, np.int64)
    is_tuning = reference_draws.shape[1] == 0
    local_width = compute_local_width(dimension)
    min_width = min(1.0, 2 / (row_count + 1))
    # A global move sorts every row, so it is rarer on large data.
    global_move_probability = min(max(200 / (row_count + 1), 0.05), 1.0)
    error_count = recount_errors(planes[0, start - 1], matrix, workspace)
    epsilon = sample_noise_rate(error_count, row_count, noise_prior, rng)
    for draw in range(start, stop):
        beta = math.log1p(-epsilon) - np.log(epsilon)
        for level in range(level_count):
            for j in range(dimension + 1):
                planes[level, draw, j] = planes[level, draw - 1, j]

        if replica_betas is not None:  # numba does not compile this branch for None
            for level in range(level_count):
                plane = planes[level, draw]
                errors = recount_errors(plane, matrix, workspace)
                if level:
                    history = (
                        planes[level, draw // 2 : draw] if is_tuning else reference_draws[level]
                    )
                    level_beta = replica_betas[level - 1]
                    if is_tuning:
                        apply_random_move(
                            plane, level_beta, min_width, 1.0, design, direction, workspace, rng
                        )
                        errors = recount_errors(plane, matrix, workspace)
                    errors = run_slice_sweep(
                        plane, errors, level_beta, history, design, direction, workspace, rng
                    )
                level_errors[level] = errors
            _swap_replicas(planes, draw, level_errors, beta, replica_betas, rng)
            error_count = recount_errors(planes[0, draw], matrix, workspace)

        plane = planes[0, draw]
        history = planes[0, draw // 2 : draw] if is_tuning else reference_draws[0]
        for _ in range(dimension if level_count > 1 else 2 * dimension):
            apply_differential_move(
                plane, beta, local_width, history, history, design, direction, workspace, rng
            )
        for _ in range(dimension if is_tuning else 0):
            apply_random_move(plane, beta, min_width, 1.0, design, direction, workspace, rng)
        if rng.random() < global_move_probability:
            if rng.random() < 0.5:
                apply_random_move(plane, beta, 1.0, 1.0, design, direction, workspace, rng)
            else:
                width = FULL_CHORD_WIDTH
                apply_differential_move(
                    plane, beta, width, history, annealed, design, direction, workspace, rng
                )
        previous_error_count = error_count
        error_count = recount_errors(plane, matrix, workspace)
        if error_count > previous_error_count and noise_prior.epsilon == 0:
            # Rounding moved the plane out of a very thin support, so restore the previous draw.
            for j in range(dimension + 1):
                plane[j] = planes[0, draw - 1, j]
            error_count = recount_errors(plane, matrix, workspace)

        for _ in range(MODE_JUMPS_PER_DRAW):
            source = _sample_anchor(history, annealed, rng)
            target = _sample_anchor(history, annealed, rng)
            error_count = attempt_mode_jump(
                plane, error_count, source, target, beta, naive, matrix, direction, workspace, rng
            )

        epsilon = sample_noise_rate(error_count, row_count, noise_prior, rng)
        epsilons[draw - start] = epsilon
    return epsilons


@jit_helper
def _swap_replicas(
    planes: np.ndarray,
    draw: int,
    error_counts: np.ndarray,
    beta: float,
    replica_betas: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Propose swaps of adjacent levels at `draw`, alternating even and odd pairs.

    This is non-reversible parallel tempering, in which a state crosses the levels in linear time.
    """
    for level in range(draw % 2, len(planes) - 1, 2):
        level_beta = replica_betas[level - 1] if level else beta
        error_increase = error_counts[level + 1] - error_counts[level]
        energy_increase = (level_beta - replica_betas[level]) * error_increase
        if rng.standard_exponential() > energy_increase:
            for j in range(planes.shape[2]):
                value = planes[level, draw, j]
                planes[level, draw, j] = planes[level + 1, draw, j]
                planes[level + 1, draw, j] = value


@jit_inline
def _sample_anchor(
    history: np.ndarray, annealed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Select a random plane of `history` or of `annealed`, as an endpoint of a mode jump."""
    candidates = history if rng.random() < HISTORY_ANCHOR_PROBABILITY else annealed
    return candidates[int(rng.random() * len(candidates))]
