"""Newton's method with finite differences, for the modes of a density from a batch of starts.

Each start takes its differences along axes that its last Hessian has whitened, so badly scaled and
strongly correlated variables need no special treatment.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Iteration limits, after which a start counts as unconverged and a line search as failed.
MAX_NEWTON_STEPS = 60
MAX_BACKTRACKING_STEPS = 6
# In standard deviations.
FINITE_DIFFERENCE_STEP = 0.1
# The multiples of the Newton step that the line search evaluates in one batch.
STEP_MULTIPLIERS = np.array([1 / 16, 1 / 4, 1, 3])
# Bounds on the eigenvalues of the whitened curvature, which limit one step's change of scale.
MIN_EIGENVALUE = 0.04
MAX_EIGENVALUE = 1e6
# The eigenvalue assumed if the stencil leaves the support, which shrinks the axes about 30 times.
OUT_OF_SUPPORT_EIGENVALUE = 1e3
# Convergence threshold on the squared Newton decrement, in nats.
MAX_SQUARED_DECREMENT = 0.05

type LogDensity = Callable[[np.ndarray], np.ndarray]


@dataclass
class LaplaceApproximation:
    """A Gaussian at a mode, with covariance `axes @ axes.T`. `hit_count` starts converged to it."""

    point: np.ndarray
    log_density: float
    axes: np.ndarray
    hit_count: int = 0

    @property
    def log_mass(self) -> float:
        return self.log_density + np.linalg.slogdet(np.sqrt(2 * np.pi) * self.axes).logabsdet

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Test whether each of `points` has a squared Mahalanobis distance <= dimension + 3."""
        whitened = np.linalg.solve(self.axes, (points - self.point).T)
        return (whitened**2).sum(axis=0) <= len(whitened) + 3


class Derivatives(NamedTuple):
    """Gradients (start, axis), and lower triangles of the negative Hessians (start, axis, axis)."""

    gradients: np.ndarray
    curvatures: np.ndarray


def build_stencil(dimension: int) -> np.ndarray:
    """Return the finite-difference offsets: forward and backward on each axis, then each pair."""
    identity = np.eye(dimension)
    rows, columns = np.tril_indices(dimension, -1)
    pairs = identity[rows] + identity[columns]
    return FINITE_DIFFERENCE_STEP * np.vstack([identity, -identity, pairs])


def estimate_derivatives(differences: np.ndarray, dimension: int) -> Derivatives:
    """Convert log density `differences` (start, offset) on `build_stencil` to derivatives."""
    forward, backward, mixed = np.split(differences, [dimension, 2 * dimension], axis=1)
    rows, columns = np.tril_indices(dimension, -1)
    curvatures = -(forward + backward)[:, None] * np.eye(dimension)
    curvatures[:, rows, columns] = forward[:, rows] + forward[:, columns] - mixed
    return Derivatives(
        (forward - backward) / (2 * FINITE_DIFFERENCE_STEP), curvatures / FINITE_DIFFERENCE_STEP**2
    )


def find_modes(
    log_density: LogDensity,
    initial_points: np.ndarray,
    initial_scales: np.ndarray,
    modes: list[LaplaceApproximation],
) -> float:
    """Maximize `log_density` from each of `initial_points` (start, column).

    New modes are appended to `modes`, and the hit counts of known ones are incremented. Return the
    highest log density among the starts that did not converge, or −inf if there is none.
    """

    def evaluate_batch(points: np.ndarray) -> np.ndarray:
        values = log_density(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
        return np.where(values < np.inf, values, -np.inf)

    start_count, dimension = initial_points.shape
    points = initial_points.copy()
    values = evaluate_batch(initial_points)
    axes = np.tile(np.diag(initial_scales), (start_count, 1, 1))
    converged = np.zeros(start_count, bool)
    for _ in range(MAX_NEWTON_STEPS):
        active = _assign_to_modes(points, values, axes, converged, modes)
        points = points[active]
        values = values[active]
        axes = axes[active]
        if not len(points):
            break

        stencil_points = points[:, None] + build_stencil(dimension) @ axes.mT
        differences = evaluate_batch(stencil_points) - values[:, None]
        in_support = (abs(differences) < 1e100).all(axis=1, keepdims=True)
        derivatives = estimate_derivatives(np.where(in_support, differences, 0), dimension)
        eigenvalues, eigenvectors = np.linalg.eigh(derivatives.curvatures)
        gradients = np.vecmat(derivatives.gradients, eigenvectors)
        curvatures = np.where(in_support, abs(eigenvalues), OUT_OF_SUPPORT_EIGENVALUE)
        curvatures = curvatures.clip(MIN_EIGENVALUE)
        # The Hessian is accurate only if the axes that it was measured along already whiten it.
        converged = ((eigenvalues > 0.5) & (eigenvalues < 2)).all(axis=1)
        converged &= (gradients**2 / curvatures).sum(axis=1) < MAX_SQUARED_DECREMENT
        steps = np.matvec(axes @ eigenvectors, gradients / curvatures)
        axes = axes @ eigenvectors / np.sqrt(curvatures.clip(max=MAX_EIGENVALUE))[:, None]
        rows = np.flatnonzero(in_support[:, 0] & ~converged)
        _run_line_search(evaluate_batch, points, values, steps, rows)
    return values.max(initial=-np.inf)


def _assign_to_modes(
    points: np.ndarray,
    values: np.ndarray,
    axes: np.ndarray,
    converged: np.ndarray,
    modes: list[LaplaceApproximation],
) -> np.ndarray:
    """Count the `points` that reached one of `modes`, and append the `converged` ones that are new.

    Return the mask of the points that are still active. `values` are their log densities.
    """
    active = values > -np.inf
    for mode in modes:
        at_mode = active & mode.contains_points(points) & (values < mode.log_density + 1)
        mode.hit_count += at_mode.sum()
        active &= ~at_mode
    while (active & converged).any():
        index = np.argmax(active & converged)
        mode = LaplaceApproximation(points[index], values[index], axes[index])
        at_mode = active & mode.contains_points(points)
        mode.hit_count = at_mode.sum()
        active &= ~at_mode
        modes.append(mode)
    return active


def _run_line_search(
    log_density: LogDensity,
    points: np.ndarray,
    values: np.ndarray,
    steps: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Backtrack along `steps`, updating `rows` of `points` and their log densities `values`."""
    for _ in range(MAX_BACKTRACKING_STEPS):
        if not rows.size:
            return
        trial_points = points[rows, None] + STEP_MULTIPLIERS[:, None] * steps[rows, None]
        trial_values = log_density(trial_points)
        improved = trial_values.max(axis=1) > values[rows]
        points[rows[improved]] = trial_points[improved, trial_values[improved].argmax(axis=1)]
        values[rows[improved]] = trial_values[improved].max(axis=1)
        rows = rows[~improved]
        steps[rows] *= STEP_MULTIPLIERS[0] ** 2
