"""The posterior of log g: its density, its modes, and importance proposals that follow it."""

from typing import NamedTuple

import numpy as np

from bayeszoo.inference.families.anova.problem import Submodel

MAX_LOG_G = 50.0  # the upper limit of integration

FINITE_DIFFERENCE_STEP = 1e-3  # in log g
MAX_MODE_ITERATIONS = 40
INITIAL_LOG_G_OFFSET = 12  # above log r², for a term that starts with almost no shrinkage
MAX_MODE_LOG_DEFICIT = 15  # nats below the highest mode; lower modes are dropped
# Distances in log g times √size, which is about the number of posterior standard deviations.
MODE_CONVERGENCE_TOLERANCE = 0.05
MIN_MODE_SEPARATION = 0.5

KNOT_COUNT = 48  # per axis
MIN_RELATIVE_LOG_DENSITY = -200  # nats, so that no interval's mass underflows
MIN_LOG_INCREMENT = 1e-9  # nats, to avoid 0/0 on a flat interval


class PosteriorValues(NamedTuple):
    """The log of prior times likelihood ratio to the null, and log yᵀΣ⁻¹y, at each point."""

    log_density: np.ndarray
    log_squares: np.ndarray


def evaluate_posterior(submodel: Submodel, log_g: np.ndarray) -> PosteriorValues:
    """Evaluate the unnormalized posterior at `log_g`, of shape (count, ratios)."""
    log_determinant, log_squares = submodel.compute_likelihood_terms(log_g)
    log_likelihood = -(log_determinant + submodel.degrees_of_freedom * log_squares) / 2
    return PosteriorValues(submodel.compute_log_prior(log_g) + log_likelihood, log_squares)


def compute_min_log_g(submodel: Submodel) -> np.ndarray:
    """Return lower limits of integration, below which the prior's decay dominates."""
    return np.log(submodel.prior_scales**2 / (submodel.sizes + 1)) - 4


def find_modes(submodel: Submodel) -> list[np.ndarray]:
    """Find the posterior modes of log g by MacKay's fixed-point iteration.

    Several terms may explain the same effect, so there is a start with each g large, and one with
    all large.
    """
    ratio_count = len(submodel.sizes)
    identity = np.eye(ratio_count)
    prior_mode = 2 * np.log(submodel.prior_scales)
    points = np.vstack(
        [prior_mode + INITIAL_LOG_G_OFFSET * identity, prior_mode + INITIAL_LOG_G_OFFSET]
    )
    offsets = FINITE_DIFFERENCE_STEP * np.vstack([np.zeros(ratio_count), identity])
    dof = submodel.degrees_of_freedom
    for _ in range(MAX_MODE_ITERATIONS):
        stencil = (points[:, None] + offsets).reshape(-1, ratio_count)
        terms = np.reshape(submodel.compute_likelihood_terms(stencil), (2, len(points), -1))
        gradients = (terms[..., 1:] - terms[..., :1]) / FINITE_DIFFERENCE_STEP
        determinant_gradient, squares_gradient = gradients
        # Solve r²/g − 1 − determinant_gradient − dof · squares_gradient = 0 for g.
        g = np.exp(points)
        numerator = submodel.prior_scales**2 - g * dof * np.minimum(squares_gradient, 0)
        denominator = 1 + np.maximum(determinant_gradient, 0)
        updated_points = np.minimum(np.log(numerator / denominator), MAX_LOG_G)
        step_sizes = np.abs(updated_points - points) * np.sqrt(submodel.sizes)
        points = _deduplicate_points(submodel, updated_points)
        if step_sizes.max() < MODE_CONVERGENCE_TOLERANCE:
            break
    log_densities = evaluate_posterior(submodel, points).log_density
    return list(points[log_densities > log_densities.max() - MAX_MODE_LOG_DEFICIT])


def _deduplicate_points(submodel: Submodel, points: np.ndarray) -> np.ndarray:
    """Drop each row of `points` that is within `MIN_MODE_SEPARATION` of an earlier row."""
    distances = (np.abs(points[:, None] - points) * np.sqrt(submodel.sizes)).max(axis=-1)
    return points[~np.tril(distances < MIN_MODE_SEPARATION, -1).any(axis=1)]


class ProductProposal:
    """A product of piecewise log-linear densities, fitted to the posterior's full conditionals.

    Args:
        submodel: The model whose posterior is approximated.
        centre: The value of log g at which the other coordinates are fixed.
        tempering: Each conditional has the inverse temperature 1 − tempering/√dimension, since a
            conditional is narrower than the marginal.
    """

    def __init__(self, submodel: Submodel, centre: np.ndarray, tempering: float) -> None:
        dimension = len(centre)
        self.knots = _build_knots(submodel, centre)
        axis_masks = np.eye(dimension, dtype=bool)[:, None]
        points = np.where(axis_masks, self.knots[..., None], centre).reshape(-1, dimension)
        log_densities = evaluate_posterior(submodel, points).log_density.reshape(self.knots.shape)
        inverse_temperature = 1 - tempering / dimension**0.5
        log_densities = np.maximum(
            inverse_temperature * (log_densities - log_densities.max(axis=1, keepdims=True)),
            MIN_RELATIVE_LOG_DENSITY,
        )

        self.widths = np.diff(self.knots)
        increments = np.diff(log_densities)
        increments[np.abs(increments) < MIN_LOG_INCREMENT] = MIN_LOG_INCREMENT
        self.log_increments = increments
        masses = np.exp(log_densities[:, :-1]) * self.widths * np.expm1(increments) / increments
        total_masses = masses.sum(axis=1, keepdims=True)
        self.log_densities = log_densities - np.log(total_masses)
        self.masses = masses / total_masses
        self.knot_cdf = np.cumsum(self.masses, axis=1) - self.masses

    def transform_uniforms(self, uniforms: np.ndarray) -> np.ndarray:
        """Map `uniforms`, of shape (count, dimension), to log g by inverting each axis's CDF."""
        points = np.empty_like(uniforms)
        for axis, probabilities in enumerate(uniforms.T):
            index = np.searchsorted(self.knot_cdf[axis], probabilities, "right") - 1
            mass_fraction = (probabilities - self.knot_cdf[axis, index]) / self.masses[axis, index]
            mass_fraction = np.minimum(mass_fraction, 1 - 1e-12)
            increments = self.log_increments[axis]
            position = np.log1p(mass_fraction * np.expm1(increments)[index]) / increments[index]
            points[:, axis] = self.knots[axis, index] + self.widths[axis, index] * position
        return points

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density at `points`, of shape (count, dimension)."""
        by_axis = map(np.interp, points.T, self.knots, self.log_densities, strict=True)
        return np.sum(list(by_axis), axis=0)


def _build_knots(submodel: Submodel, centre: np.ndarray) -> np.ndarray:
    """Return sinh-spaced knots about `centre`, of shape (dimension, KNOT_COUNT).

    Their spacing at `centre` resolves the narrowest possible posterior.
    """
    origin = centre[:, None]
    min_sd = np.sqrt(2 / (submodel.sizes[:, None] + 1))
    low = np.arcsinh((compute_min_log_g(submodel)[:, None] - origin) / min_sd)
    high = np.arcsinh((MAX_LOG_G + 1 - origin) / min_sd)
    return origin + min_sd * np.sinh(low + (high - low) * np.linspace(0, 1, KNOT_COUNT))
