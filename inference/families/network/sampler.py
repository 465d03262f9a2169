"""A network's likelihoods as functions of standard normal weights, for HMC and annealing."""

import numpy as np

from bayeszoo.inference.core.hyperparameters import Scale
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.network.kernels import (
    compute_activations,
    compute_marginal_log_likelihood,
    solve_ridge,
)
from bayeszoo.inference.families.network.problem import Layer
from bayeszoo.inference.numerics.gradients import ValueAndGradient
from bayeszoo.inference.numerics.probit import evaluate_log_probit

ERF_COST = 250.0  # equivalent floating-point operations for one unit at one row
MAX_BATCH_VALUES = 2**15  # activations at a time, so that they fit the CPU cache
MIN_RELATIVE_VARIANCE = 1e-13  # of the Gram matrix's trace; less noise is lost to rounding


class LayerLikelihood:
    """The base of both likelihoods, for a `layer` at the scaled `feature_rows`.

    A point starts with `hidden_size` hidden weights: a flattened (features + 1, width) matrix.
    """

    def __init__(self, layer: Layer, feature_rows: np.ndarray) -> None:
        self.layer = layer
        self.hidden_size = (layer.dimension + 1) * layer.width
        self.cost = len(feature_rows) * (layer.width + 1) * (ERF_COST + 8 * layer.dimension)
        self._inputs = np.ascontiguousarray(layer.build_inputs(feature_rows).T)
        self._output_sd = float(layer.output_sds[0])

    def get_hidden_weights(self, points: np.ndarray) -> np.ndarray:
        """Copy the hidden weights from `points`, with shape (count, features + 1, width)."""
        return points[:, : self.hidden_size].copy().reshape(len(points), -1, self.layer.width)


class LabelLikelihood(LayerLikelihood):
    """The probit likelihood of the labels `signs` (±1). A point ends with the output weights."""

    def __init__(self, layer: Layer, feature_rows: np.ndarray, signs: np.ndarray) -> None:
        super().__init__(layer, feature_rows)
        self.curvature = np.zeros(self.hidden_size + layer.width + 1)
        self._signs = signs
        self._batch_size = 1 + MAX_BATCH_VALUES // (len(feature_rows) * (layer.width + 1))

    def __call__(self, points: np.ndarray) -> ValueAndGradient:
        """Return the log likelihood at `points`, and its gradient by backpropagation."""
        if len(points) > self._batch_size:
            starts = range(0, len(points), self._batch_size)
            batches = [self(points[start : start + self._batch_size]) for start in starts]
            return ValueAndGradient(*map(np.concatenate, zip(*batches, strict=True)))
        hidden_weights = self.get_hidden_weights(points)
        output_weights = points[:, None, self.hidden_size :]
        basis, derivatives = compute_activations(self._inputs, hidden_weights, self._output_sd)
        log_likelihoods, f_gradients = evaluate_log_probit(self._signs * (output_weights @ basis))
        f_gradients *= self._signs
        hidden_gradients = (self._inputs * f_gradients) @ derivatives.mT * output_weights[..., :-1]
        output_gradients = (f_gradients @ basis.mT)[:, 0]
        gradients = np.hstack([hidden_gradients.reshape(len(points), -1), output_gradients])
        return ValueAndGradient(log_likelihoods.sum(axis=(1, 2)), gradients)

    def sample_output_weights(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the standard normal output weights, which here are part of `points`."""
        return points[:, self.hidden_size :]


class ResponseLikelihood(LayerLikelihood):
    """The Gaussian likelihood of `data`. If `noise` is learned, a point ends with its coordinate.

    The output weights are marginalized, which removes the directions of highest curvature.
    """

    def __init__(self, layer: Layer, data: ResponsePoints, noise: Scale) -> None:
        super().__init__(layer, data.points)
        row_count = len(data.targets)
        self._targets = np.array(data.targets, float)
        self._noise = noise
        self._constant_term = data.log_jacobian - row_count / 2 * np.log(2 * np.pi)
        self._min_variance = MIN_RELATIVE_VARIANCE * row_count * (1 + layer.amplitude**2)
        if noise.median**2 < self._min_variance:
            raise InputError(
                f"noise must be at least {self._min_variance**0.5:.2g} for {row_count:,} rows "
                f"and amplitude {layer.amplitude:g}, not {noise.median:g}"
            )
        self.curvature = np.zeros(self.hidden_size)
        if noise.log_sd:
            self.curvature = np.append(self.curvature, 2 * row_count * noise.log_sd**2)
        self.cost += 8.0 * (layer.width + 1) ** 2 * (row_count + 2 * layer.width + 100)

    def _compute_noise_variances(self, points: np.ndarray) -> np.ndarray:
        # `fmax` also replaces the NaN of a divergent trajectory.
        return np.fmax(self._noise.transform_coordinate(points[:, -1]) ** 2, self._min_variance)

    def __call__(self, points: np.ndarray) -> ValueAndGradient:
        """Return the marginal log likelihood at `points`, and its gradient."""
        log_likelihoods, gradients = compute_marginal_log_likelihood(
            self._inputs,
            self.get_hidden_weights(points),
            self._output_sd,
            self._targets,
            self._compute_noise_variances(points),
        )
        gradients[:, -1] *= self._noise.log_sd
        return ValueAndGradient(
            self._constant_term + log_likelihoods, gradients[:, : len(self.curvature)]
        )

    def sample_output_weights(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw standardized output weights from their Gaussian posterior given each of `points`."""
        hidden_weights = self.get_hidden_weights(points)
        bases = compute_activations(self._inputs, hidden_weights, self._output_sd).basis
        output_weights = []
        for basis, variance in zip(bases, self._compute_noise_variances(points), strict=True):
            ridge = solve_ridge(basis, self._targets, variance)
            normals = rng.standard_normal(len(ridge.mean))
            output_weights.append(ridge.mean + np.sqrt(variance) * normals @ ridge.inverse_factor)
        return np.array(output_weights)
