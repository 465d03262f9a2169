"""The exact posterior of a regression network with one hidden unit and one feature.

The two output weights are marginalized analytically, which leaves a grid over the unit's weight,
its bias and the noise. Here `weight` and `bias` are standard normal coordinates.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erf

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scales
from bayeszoo.inference.core.latent_posterior import GridExact, NormalComponents
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.families.network.problem import Layer
from bayeszoo.inference.numerics.batches import apply_in_batches


class OutputPosterior(NamedTuple):
    """The conditional posterior of f = intercept + slope × (activation − `centre`).

    `centre` makes the intercept and the slope independent. `squared_errors` is the expected sum
    of squared residuals.
    """

    centre: np.ndarray
    intercept: NormalComponents
    slope: NormalComponents
    log_likelihood: np.ndarray
    squared_errors: np.ndarray


class DistinctUnits(NamedTuple):
    """The distinct (weight, bias) pairs among the grid's nodes, and each node's index into them."""

    weights: np.ndarray
    biases: np.ndarray
    node_indices: np.ndarray


class ExactUnit(GridExact):
    """The posterior by quadrature over the hidden weight, the hidden bias and a learned noise."""

    def __init__(self, model: Model, data: ResponsePoints, layer: Layer, scales: Scales) -> None:
        self.layer = layer
        super().__init__(model, data, scales, leading_axis_count=2)

    def _compute_activations(
        self, weight: np.ndarray, bias: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        """Return amplitude × the unit's output, with the scaled `points` on a new last axis."""
        preactivations = self.layer.steepness * (weight[..., None] * points[:, 0] + bias[..., None])
        return self.layer.amplitude * erf(preactivations)

    def _compute_statistics(self, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """Return the activations' sufficient statistics over the rows, on a new first axis.

        They are the mean, the centred sum of squares, and the centred product with the targets.
        """
        activations = self._compute_activations(weight, bias, self.data.points)
        mean = activations.mean(axis=-1)
        activations -= mean[..., None]
        return np.array([mean, np.sum(activations**2, axis=-1), activations @ self.data.targets])

    def _regress_outputs(self, statistics: np.ndarray, noise: np.ndarray) -> OutputPosterior:
        """Return the conjugate posterior of the output weights, given `statistics` and `noise`."""
        mean, sum_of_squares, cross_product = statistics
        variance = noise**2
        targets = self.data.targets
        row_count = self.model.n
        target_mean = targets.mean()
        shrinkage = row_count / (row_count + variance)

        precision = 1 + sum_of_squares / variance + shrinkage * mean**2
        slope_mean = (cross_product / variance + shrinkage * mean * target_mean) / precision
        slope = NormalComponents(slope_mean, 1 / precision)
        intercept = NormalComponents(shrinkage * target_mean, variance / (row_count + variance))

        centred_errors = (
            row_count * targets.var()
            - 2 * slope.mean * cross_product
            + slope.mean**2 * sum_of_squares
        )
        mean_residual = target_mean - slope.mean * mean
        quadratic_form = centred_errors / variance + shrinkage * mean_residual**2 + slope.mean**2
        log_precision_ratio = np.log(precision / intercept.variance)
        log_determinant = row_count * np.log(2 * np.pi * variance) + log_precision_ratio
        log_likelihood = -(quadratic_form + log_determinant) / 2

        squared_errors = (
            centred_errors + slope.variance * sum_of_squares + row_count * intercept.variance
        )
        squared_errors += (
            row_count * (1 - shrinkage) ** 2 * (mean_residual**2 + slope.variance * mean**2)
        )
        return OutputPosterior(shrinkage * mean, intercept, slope, log_likelihood, squared_errors)

    def _compute_grid_log_likelihood(self, axes: list[np.ndarray]) -> np.ndarray:
        weight_axis, bias_axis, *_ = axes
        (noises,) = self._transform_scale_axes(axes)
        log_likelihoods = []
        for weight in weight_axis:
            statistics = self._compute_statistics(weight, bias_axis)[..., None]
            log_likelihoods.append(self._regress_outputs(statistics, noises).log_likelihood)
        return np.array(log_likelihoods)

    @cached_property
    def _distinct_units(self) -> DistinctUnits:
        # Encoding each pair as a complex number avoids the slower `np.unique(axis=...)`.
        distinct, node_indices = np.unique([1, 1j] @ self.grid.nodes[:2], return_inverse=True)
        return DistinctUnits(distinct.real, distinct.imag, node_indices)

    @cached_property
    def _node_outputs(self) -> OutputPosterior:
        units = self._distinct_units
        statistics = apply_in_batches(
            lambda pairs: self._compute_statistics(*pairs.T),
            np.column_stack([units.weights, units.biases]),
            self.model.n,
        )
        return self._regress_outputs(statistics[:, units.node_indices], self.noise_nodes)

    def _compute_point_marginals(self, points: np.ndarray) -> list[NormalComponents]:
        units = self._distinct_units
        outputs = self._node_outputs
        activations = self._compute_activations(units.weights, units.biases, points)
        centred = activations.T[:, units.node_indices] - outputs.centre
        means = outputs.intercept.mean + outputs.slope.mean * centred
        variances = outputs.intercept.variance + outputs.slope.variance * centred**2
        return list(map(NormalComponents, means, variances, strict=True))

    def _compute_latent_mean(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        return self.layer.compute_latent(draws, points)

    def _compute_row_marginals(self, rows: np.ndarray) -> list[NormalComponents]:
        return self._compute_point_marginals(self.data.points[rows])

    def _compute_squared_errors(self) -> np.ndarray:
        return self._node_outputs.squared_errors

    def predict(self, X: Any = None) -> np.ndarray:
        units = self._distinct_units
        outputs = self._node_outputs
        unit_slopes = np.bincount(units.node_indices, self.weights * outputs.slope.mean)

        def sum_activations(points: np.ndarray) -> np.ndarray:
            return unit_slopes @ self._compute_activations(units.weights, units.biases, points)

        mean_bias = self.weights @ (outputs.intercept.mean - outputs.slope.mean * outputs.centre)
        unit_terms = apply_in_batches(
            sum_activations, self.data.scale_prediction_rows(X), len(unit_slopes)
        )
        return self.data.unscale_response(mean_bias + unit_terms)

    def _compute_output_posterior(self, coordinates: np.ndarray) -> OutputPosterior:
        """Return the output weights' posterior at `coordinates`, of shape (grid axes, count)."""
        weight, bias, *scale_coordinates = coordinates
        scales = self.scales.transform_coordinates(scale_coordinates)
        (noise,) = self.scales.get_values(scales, weight.shape)
        return self._regress_outputs(self._compute_statistics(weight, bias), noise)

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        coordinates = self.grid.sample_points(
            count, lambda proposals: self._compute_output_posterior(proposals).log_likelihood, rng
        )
        outputs = self._compute_output_posterior(coordinates)
        intercept = rng.normal(outputs.intercept.mean, np.sqrt(outputs.intercept.variance))
        slope = rng.normal(outputs.slope.mean, np.sqrt(outputs.slope.variance))
        hidden_weights = coordinates[:2].T[..., None]
        output_weights = np.column_stack([slope, intercept - slope * outputs.centre])
        weight_draws = self.layer.convert_to_draws(hidden_weights, output_weights)
        return weight_draws | self.scales.transform_coordinates(coordinates[2:])
