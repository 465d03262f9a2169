"""Local Gaussian components along a narrow, curved ridge, as for a product of two variables.

A fit to draws cannot cover a segment that the chains rarely enter. So each component takes its
covariance from the local Hessian, and probes along its axes locate the next component.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayeszoo.inference.general.bridge.chains import ChainState
from bayeszoo.inference.general.bridge.local_maxima import LocalGaussian
from bayeszoo.inference.general.bridge.modes import MAX_COVERED_DEFICIT, ModeSearch
from bayeszoo.inference.general.proposals.proposal import (
    Component,
    Region,
    compute_total_log_mass,
    logsumexp_rows,
)
from bayeszoo.inference.general.space.density import Target

# Over all rounds. Each component adds to the cost of every evaluation of the proposal.
MAX_RIDGE_COMPONENTS = 300
# Mutually distant draws from which the ridge is extended.
EXTREME_POINT_COUNT = 24
# In standard deviations along each axis of a component.
PROBE_OFFSETS = (-4.5, -3, -1.5, 1.5, 3, 4.5)
NEWTON_STEPS = 2
# In nats at 1.5 standard deviations, where a Gaussian drops by 1.1. Longer axes are halved.
MAX_LOG_DENSITY_DROP = 2.5
MAX_HALVINGS = 12
# A smaller uncovered fraction of the mass does not justify another component.
MIN_UNCOVERED_FRACTION = 2e-5
# In nats. Where log(target / regions) is larger, the chains may never have sampled.
MAX_SAMPLED_DEFICIT = 4.0


class RidgeCover(NamedTuple):
    """New components, if any were needed, and the mass fraction in them that the chains missed."""

    region: Region | None
    missed_fraction: float


class CandidatePoints(NamedTuple):
    """Possible centres, with log(target / current cover) and their approximate mass fractions."""

    points: np.ndarray
    deficits: np.ndarray
    mass_fractions: np.ndarray


def cover_ridges(search: ModeSearch, draws: np.ndarray) -> RidgeCover:
    """Add local Gaussians outwards from the uncovered `draws`, until little mass is uncovered.

    `missed_fraction` is infinite if `MAX_RIDGE_COMPONENTS` do not suffice.
    """
    target = search.target
    existing_count = sum(
        len(region.components) for region in search.regions if region.follows_ridge
    )
    total_log_mass = compute_total_log_mass(search.regions)
    scales = draws[:, : target.continuous_dimension].std(axis=0) + 1e-100
    gaussians: list[LocalGaussian] = []

    def fit_gaussian(point: np.ndarray) -> LocalGaussian:
        preconditioner = search.main_region.main_component
        return _fit_ridge_gaussian(target, point, preconditioner, scales, search.rng)

    def generate_candidates(gaussian: LocalGaussian) -> CandidatePoints:
        probes = _generate_probes(target, gaussian)
        log_densities = target.evaluate_log_density(probes)
        deficits = search.compute_coverage(probes).deficits
        return CandidatePoints(
            probes,
            _update_deficits(deficits, log_densities, probes, gaussians),
            np.exp(log_densities + gaussian.component.log_normalizer - total_log_mass),
        )

    draw_fractions = np.full(len(draws), 1 / len(draws))
    batches = [CandidatePoints(draws, search.compute_coverage(draws).deficits, draw_fractions)]
    # A ridge can continue from an extreme draw that is itself covered.
    extreme_draws = draws[_select_farthest_points(draws[:, : target.continuous_dimension] / scales)]
    batches += [generate_candidates(fit_gaussian(draw)) for draw in extreme_draws]
    while True:
        candidates = CandidatePoints(*map(np.concatenate, zip(*batches, strict=True)))
        is_uncovered = candidates.deficits > MAX_COVERED_DEFICIT
        points, deficits, fractions = (array[is_uncovered] for array in candidates)
        if fractions.sum() < MIN_UNCOVERED_FRACTION:
            break
        if existing_count + len(gaussians) == MAX_RIDGE_COMPONENTS:
            return RidgeCover(None, np.inf)
        index = int(np.argmax(fractions * deficits))
        gaussian = fit_gaussian(points[index])
        gaussians.append(gaussian)
        deficits[index] = -np.inf  # never selected again, even if `gaussian` does not cover it
        deficits = _update_deficits(
            deficits, target.evaluate_log_density(points), points, [gaussian]
        )
        batches = [CandidatePoints(points, deficits, fractions), generate_candidates(gaussian)]
    if not gaussians:
        return RidgeCover(None, 0.0)

    log_masses = np.array([gaussian.log_mass for gaussian in gaussians])
    components = [
        replace(gaussian.component, weight=weight)
        for gaussian, weight in zip(gaussians, softmax(log_masses).clip(1e-300), strict=True)
    ]
    centres = np.array([gaussian.probes[gaussian.log_densities.argmax()] for gaussian in gaussians])
    is_missed = search.compute_coverage(centres).deficits > MAX_SAMPLED_DEFICIT
    region = Region(components, float(logsumexp_rows(log_masses)), centres, follows_ridge=True)
    return RidgeCover(region, float(np.exp(log_masses[is_missed] - total_log_mass).sum()))


def _select_farthest_points(points: np.ndarray) -> list[int]:
    """Return row indices of `points` by farthest-point traversal, starting from their mean."""
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    rows = []
    for _ in range(EXTREME_POINT_COUNT):
        rows.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[rows[-1]], axis=1))
    return rows


def _fit_ridge_gaussian(
    target: Target,
    point: np.ndarray,
    preconditioner: Component,
    scales: np.ndarray,
    rng: np.random.Generator,
) -> LocalGaussian:
    """Fit a Laplace approximation near `point`, halving any principal axis that is too long."""
    factor = LocalGaussian.from_hessian(target, point, preconditioner, rng).component.factor
    axes = np.linalg.svd(factor / scales[:, None]).Vh @ factor.T
    (centre,) = _take_newton_steps(
        target, point[None], axes, np.ones((1, target.continuous_dimension))
    )
    min_log_density = target.evaluate_log_density(centre[None])[0] - MAX_LOG_DENSITY_DROP
    for _ in range(MAX_HALVINGS):
        endpoints = _offset_along_axes(centre, axes, (-1.5, 1.5))
        is_valid_axis = (
            target.evaluate_log_density(endpoints).reshape(2, -1).max(axis=0) > min_log_density
        )
        if is_valid_axis.all():
            break
        axes[~is_valid_axis] /= 2
    return LocalGaussian.from_factor(target, centre, axes.T, rng)


def _offset_along_axes(
    centre: np.ndarray, axes: np.ndarray, offsets: tuple[float, ...]
) -> np.ndarray:
    """Return `centre` + offset · axis, for each of `offsets` and then each row of `axes`."""
    points = np.tile(centre, (len(offsets) * len(axes), 1))
    points[:, : len(axes)] += np.concatenate([offset * axes for offset in offsets])
    return points


def _take_newton_steps(
    target: Target, points: np.ndarray, axes: np.ndarray, axis_mask: np.ndarray
) -> np.ndarray:
    """Step along the `axes` in `axis_mask` (point, axis), where this increases the density."""
    points = points.copy()
    for _ in range(NEWTON_STEPS):
        state = ChainState.from_points(target, points)
        trial_points = points.copy()
        trial_points[:, : len(axes)] += np.nan_to_num(state.gradients @ axes.T) * axis_mask @ axes
        improved = target.evaluate_log_density(trial_points) > state.log_density
        points[improved] = trial_points[improved]
    return points


def _generate_probes(target: Target, gaussian: LocalGaussian) -> np.ndarray:
    """Return points at `PROBE_OFFSETS` on each axis of `gaussian`, maximized over the others."""
    component = gaussian.component
    axes = component.factor.T
    centre = np.append(component.mean, component.integer_table.minima)
    points = _offset_along_axes(centre, axes, PROBE_OFFSETS)
    other_axes = np.tile(1 - np.eye(len(axes)), (len(PROBE_OFFSETS), 1))
    return _take_newton_steps(target, points, axes, other_axes)


def _update_deficits(
    deficits: np.ndarray,
    log_densities: np.ndarray,
    points: np.ndarray,
    gaussians: list[LocalGaussian],
) -> np.ndarray:
    """Return `deficits`, log(target / cover) at `points`, with `gaussians` added to the cover."""
    log_ratios = [
        gaussian.log_mass + gaussian.component.compute_log_density(points) - log_densities
        for gaussian in gaussians
    ]
    return -logsumexp_rows(np.array([-deficits, *log_ratios]))
