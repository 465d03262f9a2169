"""Gaussian process regression: a closed form at each node of a grid over the hyperparameters.

One eigendecomposition for each lengthscale serves every amplitude and noise.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.latent_posterior import GridExact, NormalComponents
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.families.gaussian_process.problem import NoisyProcess
from bayeszoo.inference.numerics.batches import apply_in_batches
from bayeszoo.inference.numerics.blas import limit_blas_threads


class Eigenbasis(NamedTuple):
    """The eigendecomposition of the correlation matrix, with the targets projected onto it."""

    lengthscale: float
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    projected_targets: np.ndarray


class GridSlice(NamedTuple):
    """The nodes that share a lengthscale, which `node_mask` selects.

    `mean` and `variance` are those of f along each eigenvector, with shape (nodes, rows).
    """

    basis: Eigenbasis
    node_mask: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class ExactProcess(GridExact):
    """The posterior of f and of the learned hyperparameters, by quadrature over the latter."""

    def __init__(self, model: Model, data: ResponsePoints, problem: NoisyProcess) -> None:
        self.problem = problem
        self.process = problem.process
        self._eigenbases: dict[float, Eigenbasis] = {}
        super().__init__(model, data, problem.scales, leading_axis_count=0)

    def _get_eigenbasis(self, lengthscale: float) -> Eigenbasis:
        """Return the cached eigendecomposition at `lengthscale`, computing it if necessary."""
        if lengthscale not in self._eigenbases:
            correlation = self.process.compute_correlation(lengthscale)
            eigenvalues, eigenvectors = np.linalg.eigh(correlation)
            self._eigenbases[lengthscale] = Eigenbasis(
                lengthscale, eigenvalues, eigenvectors, self.data.targets @ eigenvectors
            )
        return self._eigenbases[lengthscale]

    def _compute_grid_log_likelihood(self, axes: list[np.ndarray]) -> np.ndarray:
        lengthscales, amplitudes, noises = self._transform_scale_axes(axes)
        # Evict the decompositions of earlier grids, to bound the memory.
        self._eigenbases = {
            lengthscale: basis
            for lengthscale, basis in self._eigenbases.items()
            if lengthscale in lengthscales
        }
        log_likelihoods = []
        for basis in map(self._get_eigenbasis, lengthscales):
            variances = amplitudes[:, None, None] ** 2 * basis.eigenvalues + noises[:, None] ** 2
            deviances = basis.projected_targets**2 / variances + np.log(2 * np.pi * variances)
            log_likelihoods.append(-deviances.sum(axis=-1) / 2)
        return np.array(log_likelihoods)

    def _iterate_slices(self) -> Iterator[GridSlice]:
        """Yield a slice for each lengthscale in increasing order, which is the nodes' order."""
        lengthscales, amplitudes, noises = self.scales.get_values(
            self.scale_nodes, self.weights.shape
        )
        for lengthscale in np.unique(lengthscales):
            node_mask = lengthscales == lengthscale
            basis = self._get_eigenbasis(lengthscale)
            signal_variance = amplitudes[node_mask, None] ** 2 * basis.eigenvalues
            noise_variance = noises[node_mask, None] ** 2
            gain = signal_variance / (signal_variance + noise_variance)
            yield GridSlice(basis, node_mask, gain * basis.projected_targets, gain * noise_variance)

    def _compute_linear_marginals(
        self, compute_loadings: Callable[[Eigenbasis], np.ndarray]
    ) -> list[NormalComponents]:
        """Return the distributions of linear functions of f.

        `compute_loadings` gives their coefficients in an eigenbasis, with shape (functions, rows).
        """
        means = []
        variances = []
        for grid_slice in self._iterate_slices():
            loadings = compute_loadings(grid_slice.basis)
            means.append(loadings @ grid_slice.mean.T)
            variances.append(loadings**2 @ grid_slice.variance.T)
        return list(map(NormalComponents, np.hstack(means), np.hstack(variances), strict=True))

    def _compute_row_marginals(self, rows: np.ndarray) -> list[NormalComponents]:
        return self._compute_linear_marginals(lambda basis: basis.eigenvectors[rows])

    def _compute_point_marginals(self, points: np.ndarray) -> list[NormalComponents]:
        def compute_loadings(basis: Eigenbasis) -> np.ndarray:
            correlation = self.process.compute_cross_correlation(basis.lengthscale, points)
            return correlation.T @ basis.eigenvectors / basis.eigenvalues

        return self._compute_linear_marginals(compute_loadings)

    def _compute_latent_mean(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        lengthscales, _, _ = self.scales.get_values(draws, draws["f"].shape[:-1])
        return self.process.compute_conditional_mean(draws["f"], lengthscales, points)

    def _compute_squared_errors(self) -> np.ndarray:
        squared_errors = []
        for grid_slice in self._iterate_slices():
            residuals = grid_slice.basis.projected_targets - grid_slice.mean
            squared_errors.append(np.sum(residuals**2 + grid_slice.variance, axis=1))
        return np.concatenate(squared_errors)

    def predict(self, X: Any = None) -> np.ndarray:
        dual_weights = {}
        for grid_slice in self._iterate_slices():
            basis = grid_slice.basis
            mean = self.weights[grid_slice.node_mask] @ grid_slice.mean
            dual_weights[basis.lengthscale] = basis.eigenvectors @ (mean / basis.eigenvalues)

        def compute_mean(points: np.ndarray) -> np.ndarray:
            contributions = [
                weights @ self.process.compute_cross_correlation(lengthscale, points)
                for lengthscale, weights in dual_weights.items()
            ]
            return np.sum(contributions, axis=0)

        points = self.data.scale_prediction_rows(X)
        return self.data.unscale_response(apply_in_batches(compute_mean, points, self.model.n))

    @limit_blas_threads()
    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        def compute_log_likelihood(points: np.ndarray) -> np.ndarray:
            return np.array(
                [self.problem.condition_process(point).log_likelihood for point in points.T]
            )

        points = self.grid.sample_points(count, compute_log_likelihood, rng)
        draws = self.problem.sample_conditional(points.T, rng)
        return {name: draws[name] for name in self.model.layout.shapes}
