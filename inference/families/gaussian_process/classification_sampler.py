"""The probit likelihood of a Gaussian process, whitened by the Laplace approximation for HMC."""

import numpy as np

from bayeszoo.inference.numerics.gradients import ValueAndGradient
from bayeszoo.inference.numerics.probit import evaluate_log_probit
from bayeszoo.inference.numerics.triangular import factorize_cholesky, solve_lower

MAX_NEWTON_STEPS = 30  # an unconverged mode only costs efficiency
NEWTON_TOLERANCE = 1e-3  # nats; of the squared Newton decrement


class ProbitLikelihood:
    """A `LogLikelihood` in coordinates where the Laplace approximation is standard normal.

    The quality of that approximation affects only the efficiency of a sampler.

    Args:
        factor: The prior's Cholesky factor, so that f = `factor` @ (standard normals).
        signs: Each row's label, as ±1.
    """

    def __init__(self, factor: np.ndarray, signs: np.ndarray) -> None:
        row_count = len(signs)
        self.curvature = np.zeros(row_count)
        self.cost = 8.0 * row_count**2 + 2000.0 * row_count
        signed_factor = signs[:, None] * factor
        self._mode = np.zeros(row_count)
        for _ in range(MAX_NEWTON_STEPS):
            margins = signed_factor @ self._mode
            gradients = evaluate_log_probit(margins).gradients
            self._margin_curvatures = gradients * (gradients + margins)
            weighted_factor = np.sqrt(self._margin_curvatures)[:, None] * signed_factor
            precision = np.eye(row_count) + weighted_factor.T @ weighted_factor
            self._precision_factor = factorize_cholesky(precision)
            posterior_gradient = gradients @ signed_factor - self._mode
            whitened_step = solve_lower(self._precision_factor, posterior_gradient)
            self._mode += self._unwhiten_points(whitened_step)
            if whitened_step @ whitened_step < NEWTON_TOLERANCE:
                break
        self._mode_margins = signed_factor @ self._mode
        self._margin_loadings = solve_lower(self._precision_factor, signed_factor.T)
        self._linear_term = solve_lower(self._precision_factor, self._mode)
        log_determinant = np.log(np.diag(self._precision_factor)).sum()
        self._constant_term = -self._mode @ self._mode / 2 - log_determinant

    def _unwhiten_points(self, points: np.ndarray) -> np.ndarray:
        """Map `points` to displacements from the mode, in the prior's coordinates."""
        return solve_lower(self._precision_factor, points.T, transposed=True).T

    def __call__(self, points: np.ndarray) -> ValueAndGradient:
        """Return log(joint density / standard normal density) at `points`, and its gradient."""
        # The approximation's precision is the prior's plus the curvatures of the margins, so the
        # ratio of the two normal densities needs no other matrix product.
        shifts = points @ self._margin_loadings
        probit = evaluate_log_probit(self._mode_margins + shifts)
        row_terms = probit.values + self._margin_curvatures * shifts**2 / 2
        log_ratio = np.sum(row_terms, axis=1) - points @ self._linear_term + self._constant_term
        shift_gradients = probit.gradients + self._margin_curvatures * shifts
        gradients = shift_gradients @ self._margin_loadings.T - self._linear_term
        return ValueAndGradient(log_ratio, gradients)

    def compute_prior_coordinates(self, points: np.ndarray) -> np.ndarray:
        """Map `points` to the coordinates in which the prior is standard normal (`f_rotated_`)."""
        return self._mode + self._unwhiten_points(points)
