"""A Gaussian process with a squared-exponential kernel, under Gaussian noise or probit labels."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import ndtr

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scales
from bayeszoo.inference.numerics.triangular import factorize_cholesky, solve_cholesky, solve_lower

NUGGET = 1e-6  # independent variance at each row, as a fraction of amplitude²; part of the model
MIN_EXPONENT = -60.0  # correlations below e⁻⁶⁰ are negligible, and subnormal numbers are slow


def _evaluate_kernel(squared_distances: np.ndarray, lengthscale: float) -> np.ndarray:
    """Return exp(−`squared_distances` / (2·`lengthscale`²))."""
    exponents = squared_distances * (-0.5 / lengthscale**2)
    return np.exp(np.maximum(exponents, MIN_EXPONENT, out=exponents), out=exponents)


class Process:
    """A Gaussian process of unit amplitude at fixed `points`, of shape (rows, features).

    Where a method takes draws, the rows are on their last axis, and `lengthscales` has the shape
    of their other axes.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = points

    @cached_property
    def _squared_distances(self) -> np.ndarray:
        return pdist(self.points, "sqeuclidean")

    def compute_correlation(self, lengthscale: float) -> np.ndarray:
        """Return the correlation matrix of the rows, with `NUGGET` added to its diagonal."""
        matrix = squareform(_evaluate_kernel(self._squared_distances, lengthscale), checks=False)
        np.fill_diagonal(matrix, 1 + NUGGET)
        return matrix

    def compute_cross_correlation(self, lengthscale: float, new_points: np.ndarray) -> np.ndarray:
        """Return the correlations with `new_points`, of shape (rows, new points)."""
        return _evaluate_kernel(cdist(self.points, new_points, "sqeuclidean"), lengthscale)

    def unwhiten_draws(self, normals: np.ndarray, lengthscales: np.ndarray) -> np.ndarray:
        """Map standard `normals` to draws of the process."""
        return self._apply_by_lengthscale(
            normals, lengthscales, lambda _, factor, columns: factor @ columns
        )

    def whiten_draws(self, f: np.ndarray, lengthscales: np.ndarray) -> np.ndarray:
        """Map draws `f` of the process to standard normals."""
        return self._apply_by_lengthscale(
            f, lengthscales, lambda _, factor, columns: solve_lower(factor, columns)
        )

    def compute_conditional_mean(
        self, f: np.ndarray, lengthscales: np.ndarray, new_points: np.ndarray
    ) -> np.ndarray:
        """Return the mean of the process at `new_points`, given each draw `f` at the rows."""

        def compute_mean(lengthscale: float, factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
            dual_weights = solve_cholesky(factor, columns)
            return self.compute_cross_correlation(lengthscale, new_points).T @ dual_weights

        return self._apply_by_lengthscale(f, lengthscales, compute_mean)

    def _apply_by_lengthscale(
        self,
        draws: np.ndarray,
        lengthscales: np.ndarray,
        function: Callable[[float, np.ndarray, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Apply `function(lengthscale, Cholesky factor, draws as columns)` to `draws`.

        The draws are grouped, so that each distinct lengthscale needs one factorization.
        """
        flat_draws = draws.reshape(-1, len(self.points))
        order = np.argsort(lengthscales, axis=None)
        distinct, starts = np.unique(lengthscales.ravel()[order], return_index=True)
        results = []
        for lengthscale, indices in zip(distinct, np.split(order, starts[1:]), strict=True):
            factor = factorize_cholesky(self.compute_correlation(lengthscale))
            results.append(function(lengthscale, factor, flat_draws[indices].T).T)
        return np.concatenate(results)[np.argsort(order)].reshape(*lengthscales.shape, -1)


class ProbitProcess:
    """A process with fixed hyperparameters, under which a label is positive with probability Φ(f).

    Attributes:
        variance: The prior variance of f at any point.
        factor: The lower Cholesky factor of the prior covariance of f at the rows.
    """

    def __init__(self, process: Process, lengthscale: float, amplitude: float) -> None:
        self.process = process
        self.lengthscale = lengthscale
        self.amplitude = amplitude
        self.variance = amplitude**2 * (1 + NUGGET)
        self.factor = amplitude * factorize_cholesky(process.compute_correlation(lengthscale))

    def compute_cross_covariance(self, new_points: np.ndarray) -> np.ndarray:
        """Return the prior covariances with `new_points`, of shape (rows, new points)."""
        correlation = self.process.compute_cross_correlation(self.lengthscale, new_points)
        return self.amplitude**2 * correlation

    def build_predictor(self, draws: Draws) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from scaled points to P(positive label), for each of the `draws`."""
        f = draws["f"]
        whitened = solve_lower(self.factor, f.reshape(-1, f.shape[-1]).T).T.reshape(f.shape)

        def compute_probabilities(points: np.ndarray) -> np.ndarray:
            loadings = solve_lower(self.factor, self.compute_cross_covariance(points))
            predictive_sd = np.sqrt(1 + self.variance - np.sum(loadings**2, axis=0))
            return ndtr(whitened @ loadings / predictive_sd)

        return compute_probabilities


class ConditionedProcess:
    """The process given noisy `targets`, at one value of each hyperparameter.

    Attributes:
        log_likelihood: The marginal log likelihood of the hyperparameters.
    """

    def __init__(
        self,
        process: Process,
        targets: np.ndarray,
        lengthscale: float,
        amplitude: float,
        noise: float,
    ) -> None:
        self.process = process
        self.targets = targets
        self.lengthscale = float(lengthscale)
        self.amplitude = float(amplitude)
        self.noise = float(noise)
        self._correlation = process.compute_correlation(self.lengthscale)
        covariance = self.amplitude**2 * self._correlation
        covariance.flat[:: len(targets) + 1] += self.noise**2
        self._factor = factorize_cholesky(covariance)
        self._whitened_targets = solve_lower(self._factor, targets)
        log_normalizer = np.log(np.sqrt(2 * np.pi) * np.diag(self._factor)).sum()
        squared_norm = self._whitened_targets @ self._whitened_targets
        self.log_likelihood = float(-squared_norm / 2 - log_normalizer)

    @cached_property
    def _correlation_factor(self) -> np.ndarray:
        return factorize_cholesky(self._correlation)

    def sample_latent(self, count: int, rng: np.random.Generator) -> Draws:
        """Draw f `count` times by Matheron's rule, which corrects a draw from the prior."""
        whitened, standard_noise = rng.standard_normal((2, count, len(self.targets)))
        prior_factor = self._correlation_factor
        prior_f = self.amplitude * whitened @ prior_factor.T
        residuals = self.targets - prior_f - self.noise * standard_noise
        dual_weights = solve_cholesky(self._factor, residuals.T).T
        whitened += self.amplitude * dual_weights @ prior_factor
        return {"f": self.amplitude * whitened @ prior_factor.T, "f_rotated_": whitened}

    def predict_moments(self, new_points: np.ndarray) -> np.ndarray:
        """Return the mean and the variance of f at `new_points`, with shape (2, new points)."""
        correlation = self.process.compute_cross_correlation(self.lengthscale, new_points)
        loadings = solve_lower(self._factor, self.amplitude**2 * correlation)
        variance = self.amplitude**2 * (1 + NUGGET) - np.sum(loadings**2, axis=0)
        return np.array([self._whitened_targets @ loadings, variance])


class NoisyProcess(NamedTuple):
    """Noisy observations of a process, whose `scales` are its lengthscale, amplitude and noise."""

    process: Process
    targets: np.ndarray
    scales: Scales

    def condition_process(self, point: np.ndarray) -> ConditionedProcess:
        """Condition on the targets, at one `point` of the learned scales' coordinates."""
        values = self.scales.get_values(self.scales.transform_coordinates(point))
        return ConditionedProcess(self.process, self.targets, *map(float, values))

    def sample_conditional(self, points: np.ndarray, rng: np.random.Generator) -> Draws:
        """Return the scales at `points`, of shape (count, learned), with one draw of f for each."""
        distinct_points, group_indices = np.unique(points, axis=0, return_inverse=True)
        group_sizes = np.bincount(group_indices).tolist()
        groups = [
            self.condition_process(point).sample_latent(count, rng)
            for point, count in zip(distinct_points, group_sizes, strict=True)
        ]
        original_order = np.argsort(np.argsort(group_indices))
        latent_draws = {
            name: np.vstack([group[name] for group in groups])[original_order] for name in groups[0]
        }
        return self.scales.transform_coordinates(points.T) | latent_draws
