"""Find hyperplanes that classify a set of rows correctly, even at very small margins.

Column i of `columns` is a unit vector, and a plane classifies row i correctly if plane·column > 0.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog, nnls
from scipy.special import gammaln

from bayeszoo.inference.errors import InputError, NotSeparableError
from bayeszoo.inference.families.hyperplane.problem import BoundaryProblem

WORKING_SET_INCREMENT = 500  # rows added in each round of constraint generation
MAX_RESCALING_FACTOR = 1e4  # in one round of `_solve_max_margin`
MAX_RESCALING_ROUNDS = 4  # together they span double precision
RESTART_COUNT = 16  # random initial directions in `_minimize_offset`
LINEARIZATION_COUNT = 4  # successive linear programs from each direction
MAX_CORRECTED_ROWS = 6  # misclassified rows that `find_narrow_mode` tries, at one solve each
MAX_MODE_SEARCH_WORK = 1e7  # rows × (features + 1)²; larger problems skip that search
NOISE_HINT = "allow for wrong labels with bz.NoisyClassifier, or --noise learn"


class NarrowMode(NamedTuple):
    """A plane, its error count, and an approximate lower bound on its cell's log prior mass."""

    plane: np.ndarray
    error_count: int
    log_prior_mass: float


def find_separator(problem: BoundaryProblem) -> np.ndarray:
    """Find a plane in the support of the hard model's posterior, or raise InputError."""
    columns = _normalize_columns(problem)
    signs = problem.data.signs
    if (signs == signs[:1]).all():  # at most one class
        plane = np.zeros(len(columns))
        plane[0] = 1
        plane[-1] = problem.data.points[:, 0].min(initial=0) / problem.radius - 0.5
        plane *= signs[0] if len(signs) else 1
    else:
        plane = _maximize_margin(columns, problem.resolution / 8)
    if abs(plane[-1]) < 1:
        return plane
    nearest = _minimize_offset(columns, plane)
    normal_length = np.linalg.norm(nearest[:-1])
    if normal_length <= 1 + 1e-6:
        raise InputError(
            f"the classes are separable only beyond the radius: the nearest boundary found lies "
            f"{problem.radius / normal_length:.4g} from the origin, and the radius is "
            f"{problem.radius:g}. Raise the radius, standardise the features, or {NOISE_HINT}"
        )
    # The nearest plane has a margin of 0, so interpolate towards the maximum margin plane.
    weight = (normal_length - 1) / (normal_length + 1) / 2
    return _normalize_plane((1 - weight) * nearest + weight * plane / abs(plane[-1]))


def find_narrow_mode(
    problem: BoundaryProblem, plane: np.ndarray, rng: np.random.Generator
) -> NarrowMode:
    """Search for a plane that is correct wherever `plane` is, and on at least one more row.

    With many tied rows it can have far fewer errors, in a cell too small for MCMC to find. If there
    is none, returns `plane` with a log prior mass of −inf.
    """
    size, row_count = problem.design.shape
    is_correct = plane @ problem.design > 0
    best = NarrowMode(plane, row_count - int(is_correct.sum()), -np.inf)
    if row_count * size**2 > MAX_MODE_SEARCH_WORK:
        return best
    columns = _normalize_columns(problem)
    for row in rng.permutation(np.flatnonzero(~is_correct))[:MAX_CORRECTED_ROWS]:
        is_required = is_correct | (np.arange(row_count) == row)
        try:
            candidate = _maximize_margin(columns[:, is_required], problem.resolution)
        except NotSeparableError:
            continue
        error_count = int(np.sum(candidate @ columns <= 0))
        if abs(candidate[-1]) < 1 and error_count < best.error_count:
            best = NarrowMode(candidate, error_count, bound_log_prior_mass(problem, candidate))
    return best


def bound_log_prior_mass(problem: BoundaryProblem, plane: np.ndarray) -> float:
    """Bound from below the log prior mass of the planes that are correct wherever `plane` is.

    The bound is the volume of a ball whose radius is the smallest positive margin, divided by the
    volume of sphere × (−1, 1).
    """
    d = len(plane) - 1
    margins = plane @ _normalize_columns(problem)
    ball_radius = margins[margins > 0].min(initial=1 - abs(plane[-1]))
    return float(d * np.log(ball_radius) + gammaln(d / 2) - gammaln(d / 2 + 1) - np.log(4))


def _normalize_columns(problem: BoundaryProblem) -> np.ndarray:
    return problem.design / np.linalg.norm(problem.design, axis=0)


def _normalize_plane(plane: np.ndarray) -> np.ndarray:
    return plane / np.linalg.norm(plane[:-1])


def _solve_with_working_set(
    solve: Callable[[np.ndarray], np.ndarray], columns: np.ndarray, min_margin: float
) -> np.ndarray:
    """Apply `solve` to a growing subset of `columns`, until all others exceed `min_margin`."""
    row_count = columns.shape[1]
    working_set = np.arange(0, row_count, 1 + row_count // WORKING_SET_INCREMENT)
    while True:
        plane = solve(columns[:, working_set])
        margins = plane @ columns
        violated = np.setdiff1d(np.flatnonzero(margins <= min_margin), working_set)
        if not len(violated):
            return plane
        worst_rows = violated[np.argsort(margins[violated])[:WORKING_SET_INCREMENT]]
        working_set = np.append(working_set, worst_rows)


def _maximize_margin(columns: np.ndarray, min_margin: float) -> np.ndarray:
    """Find the maximum margin plane, or raise NotSeparableError if none exceeds `min_margin`."""
    solve = partial(_solve_max_margin, min_margin=min_margin)
    return _normalize_plane(_solve_with_working_set(solve, columns, min_margin))


def _solve_max_margin(columns: np.ndarray, min_margin: float) -> np.ndarray:
    """Find the minimum norm point of the hull of `columns`, by NNLS (Lawson & Hanson, ch. 23).

    Its direction maximizes the margin. That resolves margins down to the square root of rounding
    error. For smaller ones, space is rescaled across the active columns and solved again.
    """
    size = len(columns)
    basis = np.eye(size)
    target = np.append(np.zeros(size), 1)
    for _ in range(MAX_RESCALING_ROUNDS):
        rescaled = basis @ columns
        rescaled /= np.linalg.norm(rescaled, axis=0)
        system = np.vstack([rescaled, np.ones(columns.shape[1])])
        weights, _ = nnls(system, target, maxiter=100 * system.shape[1])
        active = rescaled[:, weights > 0]
        solution, *_ = np.linalg.lstsq(active.T, np.ones(active.shape[1]))
        plane = solution @ basis
        if (plane @ columns > np.linalg.norm(plane) * min_margin).all():
            if plane[0] == 0:  # the normal must be nonzero
                plane[0] = min_margin * np.linalg.norm(plane) / 2
            return plane / np.linalg.norm(plane)
        svd = np.linalg.svd(active)
        singular_values = np.pad(svd.S, (0, size - len(svd.S)))
        basis = (svd.U / np.maximum(singular_values, 1 / MAX_RESCALING_FACTOR)).T @ basis
    raise NotSeparableError(
        f"the classes are not separable: every boundary mislabels some row, so the hard "
        f"classifier has evidence 0 and no posterior. Instead, {NOISE_HINT}"
    )


def _minimize_offset(columns: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Search for a separating plane near the origin, returned with its offset scaled to ±1.

    That maximizes the length of the normal, which is not a convex problem. Successive linear
    programs start from the normal of the separating `plane`, and from random directions.
    """
    dimension = len(plane) - 1
    offset = np.sign(plane[-1])
    best = plane / abs(plane[-1])

    def maximize_projection(direction: np.ndarray, subset: np.ndarray) -> np.ndarray:
        result = linprog(-direction, -subset[:-1].T, offset * subset[-1], bounds=(-2, 2))
        return np.append(result.x, offset) if result.success else best

    random_directions = np.random.default_rng(0).normal(size=(RESTART_COUNT, dimension))
    for direction in [plane[:-1], *random_directions]:
        for _ in range(LINEARIZATION_COUNT):
            solve = partial(maximize_projection, direction)
            candidate = _solve_with_working_set(solve, columns, min_margin=-1e-9)
            direction = candidate[:-1]
        if np.linalg.norm(candidate[:-1]) > np.linalg.norm(best[:-1]):
            best = candidate
        if np.linalg.norm(best[:-1]) > 1.001:  # safely within the radius
            break
    return best
