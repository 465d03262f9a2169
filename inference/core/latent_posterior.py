"""Exact posteriors in which the latent function f is a weighted mixture of Gaussians."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation, Moments
from bayeszoo.inference.core.hyperparameters import Scales
from bayeszoo.inference.core.model import Exact, Model
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.numerics.blas import limit_blas_threads
from bayeszoo.inference.numerics.quadrature import Grid

# Dropping grid nodes changes a mean, in sds, by about 4.4 times the relative change of the mass.
EXPECTATION_ERROR_FACTOR = 5


class NormalComponents(NamedTuple):
    """A scalar's mean and variance in each component of a Gaussian mixture."""

    mean: np.ndarray
    variance: Any

    def compute_moments(self, weights: np.ndarray) -> Moments:
        """Return the moments of the mixture whose components have these `weights`."""
        mixture_mean = weights @ self.mean
        deviation = self.mean - mixture_mean
        squared_deviation = deviation * deviation
        second = squared_deviation + self.variance
        third = deviation * (squared_deviation + 3 * self.variance)
        fourth = squared_deviation * (squared_deviation + 6 * self.variance) + 3 * self.variance**2
        return Moments.from_raw_moments(
            mixture_mean, [weights @ moment for moment in (deviation, second, third, fourth)]
        )

    def cdf(self, weights: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the CDF at `points` of the mixture whose components have these `weights`."""
        sd = np.sqrt(self.variance)
        return np.array([weights @ ndtr((point - self.mean) / sd) for point in points])


class NoiseEstimate(NamedTuple):
    """The posterior mean and sd of the noise's standard deviation, in scaled units."""

    mean: float
    sd: float


class ExactRegression(Exact):
    """The exact posterior of a regression with Gaussian noise."""

    noise: NoiseEstimate


class LatentExact(Exact):
    """A posterior in which f at the rows of `data` is a Gaussian mixture with `weights`."""

    data: Points
    weights: np.ndarray

    @abstractmethod
    def _compute_row_marginals(self, rows: np.ndarray) -> list[NormalComponents]:
        """Return the marginal distribution of f at each of the `rows`."""

    @cached_property
    def _probe_marginals(self) -> dict[str, NormalComponents]:
        marginals = self._compute_row_marginals(self.data.probe_rows)
        return dict(zip(self.data.probes, marginals, strict=True))

    @cached_property
    def moments(self) -> dict[str, Moments]:
        return self._compute_moments()

    def _compute_moments(self) -> dict[str, Moments]:
        return {
            name: marginal.compute_moments(self.weights)
            for name, marginal in self._probe_marginals.items()
        }

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        marginals = self._probe_marginals
        return {
            name: marginals[name].cdf(self.weights, points[name])
            for name in points
            if name in marginals
        }


class GridExact(LatentExact, ExactRegression):
    """A regression posterior by quadrature, in which f is Gaussian at each node of a grid.

    The grid has `leading_axis_count` axes that the subclass defines, and then one for each
    learned entry of `scales`. The last entry of `scales` is the noise's sd.
    """

    data: ResponsePoints

    @limit_blas_threads()
    def __init__(
        self, model: Model, data: ResponsePoints, scales: Scales, leading_axis_count: int
    ) -> None:
        self.model = model
        self.data = data
        self.scales = scales
        self._leading_axis_count = leading_axis_count
        dimension = leading_axis_count + len(scales.learned)
        self.grid = Grid(self._compute_grid_log_likelihood, dimension)
        self.weights = self.grid.weights
        self.error = self.grid.error
        self.relative_error = EXPECTATION_ERROR_FACTOR * self.grid.error
        self.log_evidence = self.grid.log_integral + data.log_jacobian
        self.scale_nodes = scales.transform_coordinates(self.grid.nodes[leading_axis_count:])
        self.noise_nodes = scales.get_values(self.scale_nodes, self.weights.shape)[-1]
        noise_moments = NormalComponents(self.noise_nodes, 0.0).compute_moments(self.weights)
        self.noise = NoiseEstimate(noise_moments.mean, noise_moments.sd)

    @abstractmethod
    def _compute_grid_log_likelihood(self, axes: list[np.ndarray]) -> np.ndarray:
        """Return the log likelihood, with f marginalized, on the Cartesian product of `axes`."""

    @abstractmethod
    def _compute_squared_errors(self) -> np.ndarray:
        """Return the expected sum of squared residuals at each node."""

    @abstractmethod
    def _compute_point_marginals(self, points: np.ndarray) -> list[NormalComponents]:
        """Return the distribution of `_compute_latent_mean` at each of the scaled `points`."""

    @abstractmethod
    def _compute_latent_mean(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        """Return the conditional mean of f at the scaled `points`, for each of the `draws`."""

    def _transform_scale_axes(self, axes: list[np.ndarray]) -> list[np.ndarray]:
        """Return the values of every scale along the grid's `axes`. A fixed scale has one."""
        learned_values = self.scales.transform_coordinates(axes[self._leading_axis_count :])
        return self.scales.get_values(learned_values, (1,))

    @cached_property
    def accuracy(self) -> float:
        log_normalizer = self.model.n * np.log(np.sqrt(2 * np.pi) * self.noise_nodes)
        quadratic_term = self._compute_squared_errors() / (2 * self.noise_nodes**2)
        return float(self.data.log_jacobian - self.weights @ (log_normalizer + quadratic_term))

    def _compute_moments(self) -> dict[str, Moments]:
        scale_moments = {
            name: NormalComponents(values, 0.0).compute_moments(self.weights)
            for name, values in self.scales.compute_log_scalars(self.scale_nodes).items()
        }
        return scale_moments | super()._compute_moments()

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        probabilities = super().cdf(points)
        for axis_index, name in enumerate(self.scales.learned, self._leading_axis_count):
            scalar_name = f"log {name}"
            if scalar_name in points:
                scale = self.scales[name]
                coordinates = (points[scalar_name] - np.log(scale.median)) / scale.log_sd
                probabilities[scalar_name] = self.grid.cdf(axis_index, coordinates)
        return probabilities

    def build_predictive_expectations(self) -> list[Expectation]:
        points = self.data.new_points
        marginals = self._compute_point_marginals(points)
        moments = [marginal.compute_moments(self.weights) for marginal in marginals]
        return build_point_expectations(
            "f", moments, lambda draws: self._compute_latent_mean(draws, points)
        )


def build_point_expectations(
    name: str, moments: Sequence[Moments], compute_values: Callable[[Draws], np.ndarray]
) -> list[Expectation]:
    """Build the expectation of the quantity `name` at each new point, from its `moments` there.

    `compute_values` maps draws to that quantity, with the points on the last axis.
    """
    return [
        Expectation(
            f"{name} at new point {index + 1}",
            "prediction",
            itemgetter((..., index)),
            point_moments.mean,
            point_moments.sd,
            compute_values,
        )
        for index, point_moments in enumerate(moments)
    ]
