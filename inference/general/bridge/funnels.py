"""Funnel regions, and the fraction of the mass in them that the chains have not reached."""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.general.space.laplace import LaplaceWhitening

# Chains may miss a region by random variation alone if it has fewer expected draws than this.
MIN_EXPECTED_DRAWS = 10
# Draws that are perturbed to test for an undefined density, which bounds the cost of the test.
MAX_PERTURBED_DRAWS = 4096


class FunnelRegion(NamedTuple):
    """`points` at which some variables are far narrower than usual, with approximate masses."""

    variable_names: str
    parent_columns: np.ndarray
    points: np.ndarray
    mass_fractions: np.ndarray

    def compute_fraction_outside(self, draws: np.ndarray) -> float:
        """Return the mass fraction at parent values outside the range of `draws`."""
        sampled = draws[:, self.parent_columns]
        points = self.points[:, self.parent_columns]
        is_outside = (points < sampled.min(axis=0)) | (points > sampled.max(axis=0))
        return float(self.mass_fractions[is_outside.any(axis=1)].sum())


class FunnelAnalysis(NamedTuple):
    """The whitening to integrate under, a slower one to try if that fails, and the funnels."""

    required_whitening: LaplaceWhitening | None
    fallback_whitening: LaplaceWhitening | None
    regions: list[FunnelRegion]

    def estimate_missed_fraction(
        self, target: Target, draws: np.ndarray, rng: np.random.Generator
    ) -> float:
        """Return twice the approximate mass fraction that `draws` (draw, column) do not reach."""
        points = target.unwhiten_points(draws)
        fraction = sum(region.compute_fraction_outside(points) for region in self.regions)
        if fraction * len(draws) < MIN_EXPECTED_DRAWS:
            fraction = 0
        # Chains cannot enter where rounding makes the density undefined, so perturb their draws.
        points = points[:: math.ceil(len(points) / MAX_PERTURBED_DRAWS)]
        if laplace := target.laplace:
            steps = rng.permutation(points[:, laplace.parents]) - points[:, laplace.parents]
            points[:, laplace.parents] += rng.permutation(steps) / 2
            log_densities = target.density(points, target.noncentring, target.weights).log_density
            whitening_failed = np.isnan(laplace.find_conditional_modes(points).log_volumes)
            fraction += ((log_densities > -np.inf) & whitening_failed).mean()
        else:
            fraction += estimate_undefined_fraction(target, points[:, target.columns])
        return 2 * float(fraction)


def estimate_undefined_fraction(target: Target, draws: np.ndarray) -> float:
    """Return the fraction of `draws` with a NaN term after adding half the difference of two."""
    lag = len(draws) // 3
    steps = np.roll(draws, lag, axis=0) - np.roll(draws, 2 * lag, axis=0)
    perturbed = draws.copy()
    perturbed[:, : target.continuous_dimension] += steps[:, : target.continuous_dimension] / 2
    terms = target.evaluate_points(perturbed).terms
    return float(np.isnan(terms[:, target.weights > 0]).any(axis=1).mean())


def format_funnel_message(variable_names: str) -> str:
    """Return the error message for a funnel in `variable_names` that cannot be integrated."""
    return (
        f"The posterior of {variable_names} narrows into a funnel that cannot be followed to its "
        "end. Write the hierarchy non-centred, integrate it out (as pm.gp.Marginal does), or give "
        "its scale a prior that avoids zero."
    )
