"""Multi-start Newton search for every mode with non-negligible mass."""

from dataclasses import dataclass

import numpy as np

from bayeszoo.inference.general.bridge.modes import NEGLIGIBLE_LOG_MASS_RATIO
from bayeszoo.inference.general.importance.integrand import Integrand
from bayeszoo.inference.general.importance.newton import (
    LaplaceApproximation,
    build_stencil,
    find_modes,
)
from bayeszoo.inference.general.protocol import NotApplicableError
from bayeszoo.inference.general.space.initial_points import draw_dispersed_points
from bayeszoo.inference.utils.deadline import check_deadline

# Array entries for one Newton step of all the starts: a cheaper density gets more starts.
STEP_COST_BUDGET = 1e7
# Bounds on the number of starts in a batch, whatever the budget allows.
MIN_STARTS = 16
MAX_STARTS = 256
CANDIDATES_PER_START = 8
# If every mode has this many hits, an undiscovered mode with as large a basin is unlikely.
MIN_HITS_PER_MODE = 5
# In nats. Modes further below the largest mass are left out of the proposal.
MAX_LOG_MASS_DEFICIT = NEGLIGIBLE_LOG_MASS_RATIO / 2


@dataclass(frozen=True)
class ModeSearchResult:
    """The outcome of `search_modes`.

    Attributes:
        modes: The modes with non-negligible mass.
        mode_count: The number of modes found, negligible ones included.
        has_unconverged_start: Whether a start failed at a high density, as on a ridge or funnel.
    """

    modes: list[LaplaceApproximation]
    mode_count: int
    has_unconverged_start: bool

    @property
    def is_complete(self) -> bool:
        """Whether `modes` probably contains every mode with non-negligible mass."""
        # Among many negligible modes, an undiscovered narrow one may have most of the mass.
        has_many_minor_modes = self.mode_count > 4 * (len(self.modes) + 1)
        if self.has_unconverged_start or has_many_minor_modes:
            return False
        return min((mode.hit_count for mode in self.modes), default=0) >= MIN_HITS_PER_MODE


def search_modes(
    integrand: Integrand,
    prior_draws: np.ndarray,
    initial_points: np.ndarray,
    rng: np.random.Generator,
) -> ModeSearchResult:
    """Maximize `integrand` from `initial_points` and up to two batches of dispersed starts.

    Both arrays have shape (point, column). Raise `NotApplicableError` if no mode is found.
    """
    check_deadline("looking for the posterior's modes")
    dimension = integrand.target.size
    if not dimension:
        mode = LaplaceApproximation(np.empty(0), 0.0, np.empty((0, 0)), MIN_HITS_PER_MODE)
        integrand.validate_reference_point(mode.point)
        return ModeSearchResult([mode], 1, has_unconverged_start=False)

    upper_quartile, lower_quartile = np.quantile(prior_draws, [0.75, 0.25], axis=0)
    scales = np.minimum(upper_quartile - lower_quartile + 1e-12, 1)
    step_cost = integrand.cost * (len(build_stencil(dimension)) + 4)
    start_count = int(np.clip(STEP_COST_BUDGET / step_cost, MIN_STARTS, MAX_STARTS))
    log_density = integrand.approximate_log_density
    modes: list[LaplaceApproximation] = []
    best_unconverged = -np.inf
    for batch_size in (start_count, max(start_count, 3 * MIN_STARTS)):
        starts = select_starts(integrand, prior_draws, initial_points, scales, batch_size, rng)
        if not modes:
            # Once one mode is known, the other starts stop as soon as they approach it.
            integrand.set_reference_point(starts[0])
            best_unconverged = find_modes(log_density, starts[:1], scales, modes)
            starts = starts[1:]
            if modes:
                integrand.validate_reference_point(modes[0].point)
        best_unconverged = max(best_unconverged, find_modes(log_density, starts, scales, modes))
        if not modes:
            raise NotApplicableError("Newton's method did not converge from any start.")
        main_mode = max(modes, key=lambda mode: mode.log_mass)
        min_log_mass = main_mode.log_mass - MAX_LOG_MASS_DEFICIT
        result = ModeSearchResult(
            modes=[mode for mode in modes if mode.log_mass > min_log_mass],
            mode_count=len(modes),
            has_unconverged_start=best_unconverged > main_mode.log_density - MAX_LOG_MASS_DEFICIT,
        )
        if result.has_unconverged_start or (result.is_complete and len(modes) == 1):
            break
    integrand.validate_reference_point(main_mode.point)
    return result


def select_starts(
    integrand: Integrand,
    prior_draws: np.ndarray,
    initial_points: np.ndarray,
    scales: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return `count` random starts, half chosen for high density, followed by `initial_points`."""
    candidates = draw_dispersed_points(
        integrand.target, prior_draws, CANDIDATES_PER_START * count, rng
    )
    # Every draw of a vague prior may be extreme, so a quarter are jittered as in `pm.sample`.
    centre = initial_points[:1].sum(axis=0)
    candidates[::4] = centre + scales * rng.uniform(-2, 2, candidates[::4].shape)
    log_densities = integrand.approximate_log_density(candidates)
    is_finite = np.isfinite(log_densities)
    if is_finite.sum() < count:
        raise NotApplicableError(
            f"The log density is finite at only {is_finite.sum()} of {len(candidates)} starts."
        )
    candidates = candidates[is_finite]
    best_indices = np.argsort(-log_densities[is_finite])[: count // 2]
    unselected = np.delete(candidates, best_indices, 0)
    return np.vstack([candidates[best_indices], unselected[: count // 2], initial_points])
