"""The Gaussian approximation of the latent effects, conditional on the other variables."""

from typing import NamedTuple

import numpy as np

from bayeszoo.inference.general.marginalization import kernels
from bayeszoo.inference.general.marginalization.predictor import LinearPredictor, LinearSystem

# An unconverged fit only adds variance, so reaching this limit is not an error.
MAX_NEWTON_STEPS = 50
# In nats: the tolerance on a Newton step's squared length, and on a decrease in log density.
NEWTON_TOLERANCE = 1e-3
# Bounds on the finite-difference step for a site's derivatives, in units of the predictor.
MIN_DIFFERENCE_STEP = 1e-3
MAX_DIFFERENCE_STEP = 1.5


class SiteQuadratics(NamedTuple):
    """Second-order expansions of the sites' log densities. Each array has shape (point, site)."""

    centres: np.ndarray
    gradients: np.ndarray
    curvatures: np.ndarray


class SiteExpansion(NamedTuple):
    """The effects' log density up to a constant, and the sites' quadratics at the same effects."""

    log_density: np.ndarray
    sites: SiteQuadratics


class GaussianApproximation(NamedTuple):
    """Means (point, effect), Cholesky factors of the precisions, and the sites that define them."""

    means: np.ndarray
    factors: np.ndarray
    sites: SiteQuadratics


class GaussianApproximator:
    """Fits the effects of `predictor` by Newton's method, starting from `initial_sites`."""

    def __init__(self, predictor: LinearPredictor) -> None:
        self.predictor = predictor
        self.diagonal_indices = predictor.layout.row_offsets + np.arange(predictor.effect_count)
        self.initial_sites = SiteQuadratics(np.zeros(1), np.zeros(1), np.ones(1))

    def multiply_matrix(
        self, system: LinearSystem, vectors: np.ndarray, row_count: int
    ) -> np.ndarray:
        """Multiply the first `row_count` rows of A by `vectors` (point, trial, effect)."""
        products = np.empty((*vectors.shape[:2], row_count))
        vectors = np.ascontiguousarray(vectors)
        kernels.multiply_matrix(self.predictor.layout, system.values, vectors, products)
        return products

    def fit_at_mode(self, points: np.ndarray, system: LinearSystem) -> GaussianApproximation:
        """Return the Laplace approximation at each of `points`, by damped Newton iteration."""
        site_count = self.predictor.site_count
        shape = (len(points), site_count)
        sites = SiteQuadratics(*(np.broadcast_to(array, shape) for array in self.initial_sites))
        fit = self._solve_gaussian(system, sites)
        if not site_count:
            return fit

        fit = fit._replace(sites=SiteQuadratics(*map(np.array, sites)))
        best_means = fit.means.copy()
        best_log_density = np.full(len(points), -np.inf)
        trial_means = fit.means.copy()
        active = np.arange(len(points))
        for _ in range(MAX_NEWTON_STEPS):
            expansion = self._expand_sites(
                points[active], system, trial_means[active], MIN_DIFFERENCE_STEP
            )
            update = self._solve_gaussian(system, expansion.sites)
            improved = expansion.log_density > best_log_density[active] - NEWTON_TOLERANCE
            improved_rows = active[improved]
            best_means[improved_rows] = trial_means[improved_rows]
            best_log_density[improved_rows] = expansion.log_density[improved]
            fit.means[improved_rows] = update.means[improved]
            fit.factors[improved_rows] = update.factors[improved]
            for array, updated_array in zip(fit.sites, update.sites, strict=True):
                array[improved_rows] = updated_array[improved]

            backtracked_means = (3 * best_means + trial_means)[active] / 4
            trial_means[active] = np.where(improved[:, None], update.means, backtracked_means)
            steps = (trial_means - best_means)[active, None]
            site_steps = self.multiply_matrix(system, steps, site_count)[:, 0]
            squared_steps = (fit.sites.curvatures[active] + 1) * site_steps**2
            unconverged = squared_steps.max(axis=1) > NEWTON_TOLERANCE
            if not unconverged.any():
                break
            if not unconverged.all():
                active = active[unconverged]
                system = LinearSystem(*(array[unconverged] for array in system))
        return fit

    def shift_towards_mean(
        self, points: np.ndarray, system: LinearSystem, fit: GaussianApproximation
    ) -> GaussianApproximation:
        """Take one Newton step from `fit`, with the sites' derivatives averaged under it."""
        variances = np.zeros((len(points), self.predictor.site_count))
        kernels.compute_row_variances(self.predictor.layout, system.values, fit.factors, variances)
        # Differences over √3 standard deviations are the 3-point Gauss-Hermite averages.
        steps = np.sqrt(3 * variances).clip(MIN_DIFFERENCE_STEP, MAX_DIFFERENCE_STEP)
        averaged = self._expand_sites(points, system, fit.means, steps).sites
        is_finite = np.isfinite(averaged.gradients + averaged.curvatures)
        sites = SiteQuadratics(*np.where(is_finite, averaged, fit.sites))
        return self._solve_gaussian(system, sites)

    def _solve_gaussian(self, system: LinearSystem, sites: SiteQuadratics) -> GaussianApproximation:
        """Return the exact Gaussian of `system` with each site replaced by its quadratic."""
        predictor = self.predictor
        point_count = len(system.values)
        weights = np.hstack([sites.curvatures, system.precisions])
        right_hand_sides = -weights * system.offsets
        right_hand_sides[:, : predictor.site_count] += (
            sites.gradients + sites.curvatures * sites.centres
        )
        factors = np.zeros((point_count, self.diagonal_indices[-1] + 1))
        means = np.zeros((point_count, predictor.effect_count))
        kernels.factorize_normal_equations(
            predictor.layout, system.values, weights, right_hand_sides, factors, means
        )
        kernels.solve_transposed_factor(predictor.layout, factors, means[:, None])
        return GaussianApproximation(means, factors, sites)

    def _expand_sites(
        self,
        points: np.ndarray,
        system: LinearSystem,
        effects: np.ndarray,
        steps: np.ndarray | float,
    ) -> SiteExpansion:
        """Expand the sites at `effects` (point, effect), by central differences over `steps`."""
        row_count = system.offsets.shape[1]
        rows = self.multiply_matrix(system, effects[:, None], row_count)[:, 0] + system.offsets
        centres, residuals = np.split(rows, [self.predictor.site_count], axis=1)
        stencil = np.stack([centres - steps, centres, centres + steps], axis=1)
        backward, central, forward = self.predictor.evaluate_sites(points, stencil).swapaxes(0, 1)
        log_density = central.sum(axis=1) - (system.precisions * residuals**2).sum(axis=1) / 2
        gradients = (forward - backward) / (2 * steps)
        curvatures = np.maximum((2 * central - backward - forward) / steps**2, 0)
        return SiteExpansion(log_density, SiteQuadratics(centres, gradients, curvatures))
