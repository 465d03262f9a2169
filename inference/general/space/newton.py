"""Numba kernels for the Laplace approximation of latent columns, conditional on the others.

The precision is banded. `factor[i, k]` is the entry (i, i − k) of its lower Cholesky factor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.numerics.jit import jit

# Newton iterations per point, and backtracking steps per iteration, before the search fails.
MAX_NEWTON_STEPS = 60
MAX_BACKTRACKING_STEPS = 10
# The first and the largest Levenberg-Marquardt damping, relative to the Hessian's diagonal.
MIN_DAMPING = 0.02
MAX_DAMPING = 1e4
# The finite-difference step for the Hessian, in posterior standard deviations.
HESSIAN_STEP = 1e-3
# The finite-difference step for the mode's derivative, in conditional standard deviations.
MODE_STEP = 0.03
# The Newton decrement at convergence, in conditional standard deviations.
CONVERGED_DECREMENT = 1e-4
# The decrement that is accepted when rounding error prevents further progress.
STALLED_DECREMENT = 3e-2
# Above this |mode| / standard deviation, points round to the mode, which creates a spurious one.
MAX_RELATIVE_PRECISION = 1e11


class LaplaceProblem(NamedTuple):
    """The arguments of the log density, and the latent columns to maximize it over.

    Attributes:
        noncentring, weights: As in `Density.__call__`.
        continuous_dimension: The number of continuous columns of the model.
        latents: The indices of the latent columns.
        band: The number of subdiagonals of their precision matrix.
        start: Their initial values for the mode search.
        scales: The posterior scale of every column.
    """

    noncentring: np.ndarray
    weights: np.ndarray
    continuous_dimension: int
    latents: np.ndarray
    band: int
    start: np.ndarray
    scales: np.ndarray


class Mode(NamedTuple):
    """A mode as a (1, size) `point`, with gradients. `log_volume` is NaN if the search failed."""

    point: np.ndarray
    log_volume: float
    derivatives: np.ndarray
    probe_derivatives: np.ndarray


@jit
def _evaluate_points(
    evaluate_rows: Callable, problem: LaplaceProblem, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log density, its gradient and the terms at `points`."""
    terms = np.full((len(points), len(problem.weights)), np.nan)
    log_density = np.full(len(points), -np.inf)
    gradients = np.zeros((len(points), problem.continuous_dimension))
    evaluate_rows(points, problem.noncentring, problem.weights, terms, log_density, gradients)
    return log_density, gradients, terms


@jit
def _whiten_derivatives(
    problem: LaplaceProblem, factor: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """Solve `factor` · x = the latent entries of `gradient`, by forward substitution."""
    whitened = np.empty(len(factor))
    for i in range(len(factor)):
        residual = gradient[problem.latents[i]]
        for k in range(1, min(i, problem.band) + 1):
            residual -= factor[i, k] * whitened[i - k]
        whitened[i] = residual / factor[i, 0]
    return whitened


@jit
def _move_latents(
    problem: LaplaceProblem,
    factor: np.ndarray,
    point: np.ndarray,
    whitened: np.ndarray,
    step_size: float,
) -> np.ndarray:
    """Copy the (1, size) `point`, adding `step_size` · `factor`⁻ᵀ `whitened` to its latents."""
    new_point = point.copy()
    offsets = np.empty(len(whitened))
    for i in range(len(whitened) - 1, -1, -1):
        residual = step_size * whitened[i]
        for k in range(1, min(len(whitened) - 1 - i, problem.band) + 1):
            residual -= factor[i + k, k] * offsets[i + k]
        offsets[i] = residual / factor[i, 0]
        new_point[0, problem.latents[i]] += offsets[i]
    return new_point


@jit
def _factorize_precision(
    problem: LaplaceProblem,
    derivatives: np.ndarray,
    probe_derivatives: np.ndarray,
    damping: float,
    factor: np.ndarray,
) -> bool:
    """Write the Cholesky factor of the damped negative finite-difference Hessian to `factor`.

    Returns whether that matrix is positive definite.
    """
    for i, column in enumerate(problem.latents):
        band_start = max(0, i - problem.band)
        for j in range(band_start, i + 1):
            scale = problem.scales[problem.latents[j]]
            residual = (
                derivatives[column] - probe_derivatives[j % len(probe_derivatives), column]
            ) / (HESSIAN_STEP * scale)
            if i == j:
                residual += damping * (abs(residual) + scale**-2)
            for k in range(band_start, j):
                residual -= factor[i, i - k] * factor[j, j - k]
            factor[i, i - j] = residual / factor[j, 0] if j < i else np.sqrt(residual)
        if not 0 < factor[i, 0] < np.inf:
            return False
    return True


@jit
def _create_probes(problem: LaplaceProblem, point: np.ndarray) -> np.ndarray:
    """Return copies of `point` with finite-difference steps, one for each latent.

    Latents more than 2 · band apart have disjoint Hessian columns, so they use the same copy.
    """
    probes = np.empty((min(len(problem.latents), 2 * problem.band + 1), point.shape[1]))
    for row in range(len(probes)):
        for column in range(point.shape[1]):
            probes[row, column] = point[0, column]
    for i, column in enumerate(problem.latents):
        probes[i % len(probes), column] += HESSIAN_STEP * problem.scales[column]
    return probes


@jit
def _compute_norm(vector: np.ndarray) -> float:
    squares = 0.0
    for entry in vector:
        squares += entry**2
    return np.sqrt(squares)


@jit
def _compute_log_volume(problem: LaplaceProblem, factor: np.ndarray, mode: np.ndarray) -> float:
    """Return −log det `factor`, or NaN if its scale is below the resolution of `mode`."""
    total = 0.0
    for i, column in enumerate(problem.latents):
        if factor[i, 0] * (abs(mode[0, column]) + problem.scales[column]) > MAX_RELATIVE_PRECISION:
            return np.nan
        total -= np.log(factor[i, 0])
    return total


@jit
def _find_mode(
    evaluate_rows: Callable, problem: LaplaceProblem, point: np.ndarray, factor: np.ndarray
) -> Mode:
    """Maximize over the latents of `point` by damped Newton steps, writing `factor`.

    With `band` > 1 the Hessian is expensive, so it is reused while each step halves the decrement.
    """
    logp, derivatives, _ = _evaluate_points(evaluate_rows, problem, point)
    probe_derivatives = derivatives
    last_decrement = np.inf
    for _ in range(MAX_NEWTON_STEPS if logp[0] > -np.inf else 0):
        whitened = _whiten_derivatives(problem, factor, derivatives[0])
        is_converging = CONVERGED_DECREMENT < _compute_norm(whitened) < last_decrement / 2 < np.inf
        if not (problem.band > 1 and is_converging):
            _, probe_derivatives, _ = _evaluate_points(
                evaluate_rows, problem, _create_probes(problem, point)
            )
            damping = 0.0
            while not _factorize_precision(
                problem, derivatives[0], probe_derivatives, damping, factor
            ):
                damping = max(8 * damping, MIN_DAMPING)
                if damping > MAX_DAMPING:
                    return Mode(point, np.nan, derivatives, probe_derivatives)
            whitened = _whiten_derivatives(problem, factor, derivatives[0])
            decrement = _compute_norm(whitened)
            is_stalled = last_decrement / 2 < decrement < STALLED_DECREMENT
            if not damping and (decrement < CONVERGED_DECREMENT or is_stalled):
                return Mode(
                    point,
                    _compute_log_volume(problem, factor, point),
                    derivatives,
                    probe_derivatives,
                )
        last_decrement = _compute_norm(whitened)
        for backtrack_count in range(MAX_BACKTRACKING_STEPS):
            new_point = _move_latents(problem, factor, point, whitened, 3.0**-backtrack_count)
            new_logp, new_derivatives, _ = _evaluate_points(evaluate_rows, problem, new_point)
            # Close to the mode, the increase can be less than the rounding error.
            if new_logp[0] > (logp[0] if last_decrement > STALLED_DECREMENT else -np.inf):
                break
        else:
            break
        point = new_point
        logp = new_logp
        derivatives = new_derivatives
    return Mode(point, np.nan, derivatives, probe_derivatives)


@jit
def _compute_precision_adjoint(
    problem: LaplaceProblem,
    factor: np.ndarray,
    offsets: np.ndarray,
    whitened_derivatives: np.ndarray,
) -> np.ndarray:
    """Return the derivative of the whitened log density in each entry of the precision.

    Reverse-mode differentiation of `_move_latents` and `_factorize_precision`. `offsets` is the
    point minus the mode.
    """
    adjoint = np.zeros(factor.shape)
    for i, column in enumerate(problem.latents):
        for k in range(min(i, problem.band) + 1):
            adjoint[i, k] = -offsets[column] * whitened_derivatives[i - k]
        adjoint[i, 0] -= 1 / factor[i, 0]
    for i in range(len(factor) - 1, -1, -1):
        band_start = max(0, i - problem.band)
        for j in range(i, band_start - 1, -1):
            residual = adjoint[i, i - j] / (factor[j, 0] * (2 if i == j else 1))
            adjoint[i, i - j] = residual
            if j < i:
                adjoint[j, 0] -= residual * factor[i, i - j]
            for k in range(band_start, j):
                adjoint[i, i - k] -= residual * factor[j, j - k]
                adjoint[j, j - k] -= residual * factor[i, i - k]
    return adjoint


@jit
def _add_precision_derivatives(
    evaluate_rows: Callable,
    problem: LaplaceProblem,
    mode: Mode,
    adjoint: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add to `gradient` the finite-difference gradient of the precision, weighted by `adjoint`."""
    probes = _create_probes(problem, mode.point)
    scales = problem.scales
    directions = np.zeros(probes.shape)
    for i, column in enumerate(problem.latents):
        for j in range(max(0, i - problem.band), i + 1):
            weight = adjoint[i, i - j] / (HESSIAN_STEP * scales[problem.latents[j]])
            directions[j % len(probes), column] = weight
    for row in range(len(probes)):
        max_step = 1e-300
        for column in problem.latents:
            max_step = max(max_step, abs(directions[row, column]) / (HESSIAN_STEP * scales[column]))
        pair = np.empty((2, probes.shape[1]))
        for column in range(probes.shape[1]):
            pair[0, column] = probes[row, column] + directions[row, column] / max_step
            pair[1, column] = mode.point[0, column] + directions[row, column] / max_step
        _, derivatives, _ = _evaluate_points(evaluate_rows, problem, pair)
        for column in range(problem.continuous_dimension):
            base_difference = mode.probe_derivatives[row, column] - mode.derivatives[0, column]
            gradient[column] -= (
                derivatives[0, column] - derivatives[1, column] - base_difference
            ) * max_step


@jit
def _add_mode_derivatives(
    evaluate_rows: Callable,
    problem: LaplaceProblem,
    mode: Mode,
    factor: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add to `gradient` the chain-rule term for the dependence of `mode` on the other columns."""
    whitened = _whiten_derivatives(problem, factor, gradient)
    step = MODE_STEP / (_compute_norm(whitened) + 1e-100)
    for step_size in (step, -step):
        new_point = _move_latents(problem, factor, mode.point, whitened, step_size)
        _, derivatives, _ = _evaluate_points(evaluate_rows, problem, new_point)
        for column in range(problem.continuous_dimension):
            gradient[column] += derivatives[0, column] / (2 * step_size)


@jit
def find_modes(
    evaluate_rows: Callable,
    problem: LaplaceProblem,
    points: np.ndarray,
    initial_latents: np.ndarray,
    factors: np.ndarray,
    log_volumes: np.ndarray,
) -> None:
    """Overwrite the latents of `points` with their modes, and fill `factors` and `log_volumes`."""
    for row in range(len(points)):
        point = points[row : row + 1]
        for i, column in enumerate(problem.latents):
            point[0, column] = initial_latents[row, i]
        mode = _find_mode(evaluate_rows, problem, point, factors[row])
        log_volumes[row] = mode.log_volume
        for column in problem.latents:
            point[0, column] = mode.point[0, column]


@jit
def evaluate_whitened(
    evaluate_rows: Callable,
    problem: LaplaceProblem,
    points: np.ndarray,
    terms: np.ndarray,
    log_density: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """Fill `terms`, `log_density` and `gradients` for `points` with whitened latents.

    `points` is unwhitened in place. If `gradients` has no rows, the gradient is not computed.
    """
    whitened = np.empty(len(problem.start))
    factor = np.empty((len(problem.start), problem.band + 1))
    offsets = np.empty(problem.continuous_dimension)
    for row in range(len(points)):
        point = points[row : row + 1]
        for i, column in enumerate(problem.latents):
            whitened[i] = point[0, column]
            point[0, column] = problem.start[i]
        mode = _find_mode(evaluate_rows, problem, point, factor)
        if np.isnan(mode.log_volume):
            continue
        unwhitened = _move_latents(problem, factor, mode.point, whitened, 1.0)
        logp, derivatives, point_terms = _evaluate_points(evaluate_rows, problem, unwhitened)
        log_density[row] = logp[0] + mode.log_volume
        for column in problem.latents:
            point[0, column] = unwhitened[0, column]
            offsets[column] = unwhitened[0, column] - mode.point[0, column]
        for index in range(terms.shape[1]):
            terms[row, index] = point_terms[0, index]
        if not len(gradients) or log_density[row] == -np.inf:
            continue
        gradient = derivatives[0]
        whitened_derivatives = _whiten_derivatives(problem, factor, gradient)
        adjoint = _compute_precision_adjoint(problem, factor, offsets, whitened_derivatives)
        _add_precision_derivatives(evaluate_rows, problem, mode, adjoint, gradient)
        _add_mode_derivatives(evaluate_rows, problem, mode, factor, gradient)
        for i, column in enumerate(problem.latents):
            gradient[column] = whitened_derivatives[i]
        for column in range(problem.continuous_dimension):
            if abs(gradient[column]) < np.inf:
                gradients[row, column] = gradient[column]
