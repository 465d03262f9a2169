"""The density of logistic regression, for two or more classes, with its derivatives.

K classes have K − 1 linear functions of the features, which orthonormal contrasts map to K logits
that sum to 0, so that the model is symmetric in the classes. With two classes the function is the
log odds. A parameter vector contains each function's weights and intercept and then, if the label
noise ε is learned, its standard normal coordinate. `parameters` has one such vector in each row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.classes import ClassPoints
from bayeszoo.inference.numerics.gradients import ValueAndGradient

LOG_SCALE_MEAN = np.log(0.5)
LOG_SCALE_SD = 2.0
# At scale 0. It grows with the scale, so that a sharp boundary can lie away from the data's mean.
INTERCEPT_SD = 3.0
# The normal prior of logit(ε / max_epsilon). With two classes, ε has median 6%.
NOISE_MEAN = -2.0
NOISE_SD = 1.5
MAX_BLOCK_VALUES = 2**16  # per temporary array, so that it fits the CPU cache
MIN_BLOCK_ROWS = 256  # amortizes NumPy's call overhead
VECTORS_PER_BLOCK = 128
MAX_EXPONENT = 700  # exp overflows beyond 709
GRADIENT_TOLERANCE = 0.01  # of the maximum likelihood search


class PriorSds(NamedTuple):
    """Each parameter's prior sd (the last axis), and d log sd / d log scale."""

    sds: np.ndarray
    log_derivatives: np.ndarray


class ScaledParameters(NamedTuple):
    """Log scales, and the parameter vector that goes with each."""

    log_scale: np.ndarray
    parameters: np.ndarray


class PriorVarianceTerms(NamedTuple):
    """Each parameter's prior variance is `constant` + `scale_coefficient`·scale²."""

    constant: np.ndarray
    scale_coefficient: np.ndarray


class RowTerms(NamedTuple):
    """Each row's contribution to the log likelihood, with axes (vector, [function,] row).

    Attributes:
        function_gradients: The derivatives of the noiseless log likelihood by each function.
        responsibility: The fraction of the likelihood that its noiseless term contributes.
        noise_gradient: The derivative of the log likelihood by the noise's coordinate.
    """

    log_likelihood: np.ndarray
    function_gradients: np.ndarray
    responsibility: np.ndarray
    noise_gradient: np.ndarray


class MaximumLikelihood(NamedTuple):
    """A parameter vector that maximizes the likelihood, and the log likelihood there."""

    parameters: np.ndarray
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class LogisticProblem:
    """`epsilon` is the probability that a label is replaced by another, or None to learn it."""

    data: ClassPoints
    epsilon: float | None

    @property
    def class_count(self) -> int:
        return len(self.data.classes)

    @property
    def max_epsilon(self) -> float:
        """The label noise at which a label is independent of the true class."""
        return 1 - 1 / self.class_count

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Shape (K, K − 1). Rows are a unit apart, so all pairwise log odds have the same prior."""
        return -helmert(self.class_count).T / np.sqrt(2)

    @cached_property
    def design(self) -> np.ndarray:
        """The transposed design matrix, of shape (features + 1, rows), with the intercept last."""
        return np.vstack([self.data.points.T, np.ones(len(self.data.raw))])

    @property
    def coefficient_count(self) -> int:
        """The number of weights and intercepts."""
        return (self.class_count - 1) * (self.data.dimension + 1)

    @property
    def parameter_count(self) -> int:
        return self.coefficient_count + (self.epsilon is None)

    def compute_prior_sds(self, log_scale: np.ndarray) -> PriorSds:
        """Return the prior sd of each parameter given `log_scale`, on a new last axis."""
        terms = self._prior_variance_terms
        scaled_variance = terms.scale_coefficient * np.exp(2 * log_scale)[..., None]
        variance = terms.constant + scaled_variance
        return PriorSds(np.sqrt(variance), scaled_variance / variance)

    def scale_noncentred(self, noncentred: np.ndarray) -> ScaledParameters:
        """Map standard normal rows, of length 1 + `parameter_count`, to the prior."""
        log_scale = LOG_SCALE_MEAN + LOG_SCALE_SD * noncentred[:, 0]
        prior_sds = self.compute_prior_sds(log_scale).sds
        return ScaledParameters(log_scale, noncentred[:, 1:] * prior_sds)

    @cached_property
    def _prior_variance_terms(self) -> PriorVarianceTerms:
        term_count = self.data.dimension + 1
        constant = np.zeros(self.parameter_count)
        constant[term_count - 1 : self.coefficient_count : term_count] = INTERCEPT_SD**2
        constant[self.coefficient_count :] = 1
        scale_coefficient = np.zeros(self.parameter_count)
        scale_coefficient[: self.coefficient_count] = 1
        return PriorVarianceTerms(constant, scale_coefficient)

    def _get_coefficients(self, parameters: np.ndarray) -> np.ndarray:
        """Return the weights and intercepts, with axes (vector, function, term)."""
        shape = (len(parameters), self.class_count - 1, self.data.dimension + 1)
        return parameters[:, : self.coefficient_count].reshape(shape)

    def _compute_epsilon(self, parameters: np.ndarray) -> np.ndarray:
        if self.epsilon is not None:
            return np.full(len(parameters), self.epsilon)
        return self.max_epsilon * expit(NOISE_MEAN + NOISE_SD * parameters[:, -1])

    def convert_to_draws(self, log_scale: np.ndarray, parameters: np.ndarray) -> Draws:
        """Map log scales and parameter vectors to the model's named variables."""
        terms = self._get_coefficients(parameters).swapaxes(1, 2)
        terms = terms[..., 0] if self.class_count == 2 else terms @ self.contrasts.T
        draws = {"scale": np.exp(log_scale), "weights": terms[:, :-1], "intercept": terms[:, -1]}
        if self.epsilon is None:
            draws["epsilon"] = self._compute_epsilon(parameters)
        return draws

    def compute_logits(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        """Return the logits at the scaled `points`, with last axes (point, class)."""
        if self.class_count == 2:
            return _compute_log_odds(draws, points)[..., None] * self.contrasts[:, 0]
        return points @ draws["weights"] + draws["intercept"][..., None, :]

    def compute_noiseless_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        """Return the log probability that the true class of each of the `rows` is its label."""
        points = self.data.points[rows]
        if self.class_count == 2:
            return _compute_log_expit(self.data.signs[rows] * _compute_log_odds(draws, points))
        log_probabilities = log_softmax(self.compute_logits(draws, points), axis=-1)
        return log_probabilities[..., np.arange(len(rows)), self.data.codes[rows]]

    def apply_label_noise(self, class_probability: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        """Return the probability of observing a label, from that of its being the true class."""
        noiseless_weight = 1 - epsilon / self.max_epsilon
        return epsilon / (self.class_count - 1) + noiseless_weight * class_probability

    def get_epsilon(self, draws: Draws) -> np.ndarray:
        """Return the learned or fixed label noise, with a last axis to broadcast over rows."""
        return np.asarray(draws.get("epsilon", self.epsilon))[..., None]

    def compute_label_probabilities(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        """Return P(positive label) at `points` or, for K > 2, P(label) on a new last axis."""
        epsilon = self.get_epsilon(draws)
        if self.class_count == 2:
            return self.apply_label_noise(expit(_compute_log_odds(draws, points)), epsilon)
        class_probabilities = softmax(self.compute_logits(draws, points), axis=-1)
        return self.apply_label_noise(class_probabilities, epsilon[..., None])

    def _compute_row_terms(self, parameters: np.ndarray, rows: slice) -> RowTerms:
        function_values = self._get_coefficients(parameters) @ self.design[:, rows]
        if self.class_count == 2:  # four times as fast as the general case
            signs = self.data.signs[rows]
            margins = signs * function_values[:, 0]
            if self.epsilon != 0:  # noise bounds the likelihood away from 0, so it cannot underflow
                class_probability = 1 / (1 + np.exp(np.minimum(-margins, MAX_EXPONENT)))
                gradients = (signs * (1 - class_probability))[:, None]
                return self._compute_noisy_row_terms(parameters, class_probability, gradients)
            log_likelihood = _compute_log_expit(margins)
            gradients = (signs * np.exp(log_likelihood - margins))[:, None]
        else:
            codes = self.data.codes[rows]
            logits = self.contrasts @ function_values
            logits -= logits.max(axis=1, keepdims=True)
            odds = np.exp(logits)
            normalizer = odds.sum(axis=1)
            log_likelihood = logits[:, codes, np.arange(len(codes))] - np.log(normalizer)
            gradients = self.contrasts[codes].T - self.contrasts.T @ odds / normalizer[:, None]
        if self.epsilon == 0:
            return RowTerms(log_likelihood, gradients, np.ones((1, 1)), np.zeros((1, 1)))
        return self._compute_noisy_row_terms(parameters, np.exp(log_likelihood), gradients)

    def _compute_noisy_row_terms(
        self, parameters: np.ndarray, class_probability: np.ndarray, function_gradients: np.ndarray
    ) -> RowTerms:
        epsilon = self._compute_epsilon(parameters)[:, None]
        noiseless_weight = 1 - epsilon / self.max_epsilon
        likelihood = self.apply_label_noise(class_probability, epsilon)
        responsibility = noiseless_weight * class_probability / likelihood
        noise_gradient = NOISE_SD * (noiseless_weight - responsibility)
        return RowTerms(np.log(likelihood), function_gradients, responsibility, noise_gradient)

    def _split_rows(self, values_per_row: int) -> list[slice]:
        """Split the rows into blocks of about `MAX_BLOCK_VALUES` values."""
        block_size = max(MAX_BLOCK_VALUES // values_per_row, MIN_BLOCK_ROWS)
        starts = range(0, len(self.data.raw), block_size)
        return [slice(start, start + block_size) for start in starts]

    def compute_log_likelihood(self, parameters: np.ndarray) -> ValueAndGradient:
        """Return the log likelihood of each row of `parameters`, and its gradient."""
        log_likelihood = np.zeros(len(parameters))
        gradient = np.zeros(parameters.shape)
        coefficient_count = self.coefficient_count
        for start in range(0, len(parameters), VECTORS_PER_BLOCK):
            block = slice(start, start + VECTORS_PER_BLOCK)
            vector_count = len(parameters[block])
            for rows in self._split_rows(vector_count * (self.class_count - 1)):
                terms = self._compute_row_terms(parameters[block], rows)
                log_likelihood[block] += terms.log_likelihood.sum(axis=1)
                function_gradients = terms.function_gradients
                if self.epsilon != 0:
                    function_gradients = function_gradients * terms.responsibility[:, None]
                by_coefficient = function_gradients @ self.design[:, rows].T
                by_noise = terms.noise_gradient.sum(axis=1, keepdims=True)
                gradient[block, :coefficient_count] += by_coefficient.reshape(vector_count, -1)
                gradient[block, coefficient_count:] += by_noise
        return ValueAndGradient(log_likelihood, gradient)

    def compute_information(self, parameters: np.ndarray) -> np.ndarray:
        """Return the negative Hessian of the log likelihood, averaged over `parameters`.

        The row and column of the noise's coordinate use the empirical Fisher information.
        """
        vector_count = len(parameters)
        coefficient_count = self.coefficient_count
        information = np.zeros((self.parameter_count, self.parameter_count))
        function_blocks = np.split(  # views into `information`
            information[:coefficient_count, :coefficient_count], self.class_count - 1
        )
        for rows in self._split_rows(vector_count * self.class_count):
            design = self.design[:, rows]
            terms = self._compute_row_terms(parameters, rows)
            curvature = self._compute_function_curvature(parameters, design, terms)
            for function_index, block in enumerate(function_blocks):
                weighted_design = curvature[:, function_index, :, None] * design.T[:, None]
                block += design @ weighted_design.reshape(-1, coefficient_count)
            if self.epsilon is None:
                row_weights = (terms.responsibility * terms.noise_gradient)[:, None]
                cross_terms = (terms.function_gradients * row_weights).sum(0) @ design.T
                information[-1, :-1] += cross_terms.ravel()
                information[-1, -1] += np.sum(terms.noise_gradient**2)
        noise_row = information[coefficient_count:, :coefficient_count]
        information[:coefficient_count, coefficient_count:] = noise_row.T
        return information / vector_count

    def _compute_function_curvature(
        self, parameters: np.ndarray, design: np.ndarray, terms: RowTerms
    ) -> np.ndarray:
        """Return each row's negative Hessian by the function values, summed over `parameters`.

        The result has axes (row, function, function).
        """
        contrasts = self.contrasts
        responsibility = terms.responsibility[:, None]
        gradients = terms.function_gradients
        probabilities = softmax(contrasts @ (self._get_coefficients(parameters) @ design), axis=1)
        mean_contrasts = contrasts.T @ probabilities
        class_weights = (probabilities * responsibility).sum(axis=0)
        curvature = (contrasts.T * class_weights.T[:, None]) @ contrasts
        curvature -= mean_contrasts.T @ (mean_contrasts * responsibility).transpose(2, 0, 1)
        responsibility_variance = responsibility - responsibility**2
        curvature -= gradients.T @ (gradients * responsibility_variance).transpose(2, 0, 1)
        return curvature

    @cached_property
    def maximum_likelihood(self) -> MaximumLikelihood:
        """The result of a trust-region search, which is the global maximum if `epsilon` is 0."""

        def compute_loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
            evaluation = self.compute_log_likelihood(vector[None])
            return -evaluation.values[0], -evaluation.gradients[0]

        def compute_hessian(vector: np.ndarray) -> np.ndarray:
            return self.compute_information(vector[None])

        result = minimize(
            compute_loss,
            np.zeros(self.parameter_count),
            method="trust-exact",
            jac=True,
            hess=compute_hessian,
            options={"gtol": GRADIENT_TOLERANCE},
        )
        return MaximumLikelihood(result.x, -float(result.fun))


def _compute_log_odds(draws: Draws, points: np.ndarray) -> np.ndarray:
    """Return the log odds of the positive class of two, with `points` on the last axis."""
    return draws["weights"] @ points.T + draws["intercept"][..., None]


def _compute_log_expit(x: np.ndarray) -> np.ndarray:
    """Return log(1 / (1 + exp(−x))) with NumPy's SIMD loops, which SciPy's `log_expit` lacks."""
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))
