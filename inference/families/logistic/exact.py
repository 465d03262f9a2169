"""The posterior of a small logistic regression, by randomized quasi-Monte Carlo quadrature."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax, stdtrit
from scipy.stats import qmc

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation, Moments
from bayeszoo.inference.core.model import Exact, Model
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.logistic.coordinates import Coordinates
from bayeszoo.inference.numerics.batches import apply_in_batches
from bayeszoo.inference.numerics.blas import limit_blas_threads
from bayeszoo.inference.sampling.importance import WeightedSample, concatenate_samples

REPLICATE_COUNT = 8  # independently scrambled Sobol sequences, whose variance gives the error
MIN_NODES = 2**11  # per replicate; the count doubles from here
MAX_NODES = 2**15  # per replicate; bounds the memory
TARGET_ERROR = 1e-3  # nats; the error of the log evidence at which doubling stops
MAX_ERROR = 5e-3  # nats; the error that is still accepted at the node limit
MAX_PARAMETERS = 6  # quasi-Monte Carlo converges too slowly in more dimensions
MAX_LIKELIHOOD_TERMS = 10**8  # nodes × rows × linear functions; bounds the time
MIN_NODE_MASS = 1e-13  # lighter nodes are dropped from expectations


class QuadratureRule(NamedTuple):
    """The nodes and log weights of all replicates, and the standard error of the log evidence."""

    sample: WeightedSample
    error: float


class ExactLogistic(Exact):
    """The posterior as weighted nodes: scrambled Sobol points mapped through `coordinates`."""

    @limit_blas_threads()
    def __init__(self, model: Model, coordinates: Coordinates) -> None:
        self.model = model
        self.problem = coordinates.problem
        self._coordinates = coordinates
        (points, log_weights), self.error = _build_quadrature_rule(coordinates, model.n)
        self.log_evidence = float(logsumexp(log_weights) - np.log(len(log_weights)))
        weights = softmax(log_weights)
        is_significant = weights > MIN_NODE_MASS
        self._points = points[is_significant]
        self._weights = weights[is_significant]
        self._weights /= self._weights.sum()
        self._nodes = coordinates.convert_to_draws(self._points)
        # The error for independent points with these weights, which is conservative for QMC.
        self.relative_error = float(np.linalg.norm(self._weights))

    @cached_property
    def _log_likelihood_moments(self) -> Moments:
        parameters = self._coordinates.compute_parameters(self._points)
        return self._compute_moments(self.problem.compute_log_likelihood(parameters).values)

    @property
    def accuracy(self) -> float:
        return self._log_likelihood_moments.mean

    @property
    def accuracy_error(self) -> float:
        return self._log_likelihood_moments.sd * self.relative_error

    def _compute_moments(self, values: np.ndarray) -> Moments:
        """Return the posterior moments of a scalar, from its `values` at the nodes."""
        mean = self._weights @ values
        deviation_powers = np.vander(values - mean, 5, increasing=True)[:, 1:]
        return Moments.from_raw_moments(mean, self._weights @ deviation_powers)

    @cached_property
    def moments(self) -> dict[str, Moments]:
        scalars = self.model.compute_scalars(self._nodes)
        return {name: self._compute_moments(values) for name, values in scalars.items()}

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        scalars = self.model.compute_scalars(self._nodes)
        return {name: self._weights @ (scalars[name][:, None] <= points[name]) for name in points}

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        indices = rng.choice(len(self._weights), count, p=self._weights)
        return {name: values[indices] for name, values in self._nodes.items()}

    def predict(self, X: Any = None) -> np.ndarray:
        def average_probabilities(points: np.ndarray) -> np.ndarray:
            probabilities = self.problem.compute_label_probabilities(self._nodes, points)
            return np.tensordot(self._weights, probabilities, 1).T

        points = self.problem.data.scale_features(X)
        values_per_point = len(self._weights) * self.problem.class_count
        return apply_in_batches(average_probabilities, points, values_per_point).T

    def build_predictive_expectations(self) -> list[Expectation]:
        if not self.model.n:
            return []
        data = self.problem.data
        expectations = []
        for row in data.new_points * data.scale + data.centre:
            (point,) = data.scale_features(row[None])
            compute_probability: Callable[[Draws], np.ndarray] = partial(
                self._compute_positive_probability, point
            )
            moments = self._compute_moments(compute_probability(self._nodes))
            location = ", ".join(f"{value:.4g}" for value in row)
            name = f"P({data.positive} at {location})"
            expectations.append(
                Expectation(name, "prediction", compute_probability, moments.mean, moments.sd)
            )
        return expectations

    def _compute_positive_probability(self, point: np.ndarray, draws: Draws) -> np.ndarray:
        """Return the probability of the positive (or last) label at `point`, for each draw."""
        probabilities = self.problem.compute_label_probabilities(draws, point[None])
        if self.problem.class_count == 2:
            return probabilities[..., 0]
        return probabilities[..., 0, -1]


def _build_quadrature_rule(coordinates: Coordinates, row_count: int) -> QuadratureRule:
    """Double the nodes of each replicate until the log evidence has `TARGET_ERROR`.

    Raises:
        NoExactAnswerError: If the problem is too large, or the error stays above `MAX_ERROR`.
    """
    problem = coordinates.problem
    terms_per_node = REPLICATE_COUNT * max(row_count, 1) * (problem.class_count - 1)
    max_nodes = min(MAX_NODES, MAX_LIKELIHOOD_TERMS // terms_per_node)
    if problem.parameter_count > MAX_PARAMETERS or max_nodes < MIN_NODES:
        raise NoExactAnswerError(
            f"quadrature over {problem.parameter_count:,} parameters and {row_count:,} rows is "
            "too costly"
        )
    sequences = [
        qmc.Sobol(problem.parameter_count + 2, bits=52, rng=seed) for seed in range(REPLICATE_COUNT)
    ]
    samples: list[WeightedSample] = []
    node_count = 0
    error = np.inf
    while error > TARGET_ERROR and 2 * node_count <= max_nodes:
        added_count = node_count or MIN_NODES
        samples += [coordinates.propose_points(sobol.random(added_count)) for sobol in sequences]
        node_count += added_count
        log_sums = [logsumexp(sample.log_weights) for sample in samples]
        replicate_log_sums = logsumexp(np.reshape(log_sums, (-1, REPLICATE_COUNT)), axis=0)
        relative_sd = np.std(softmax(replicate_log_sums) * REPLICATE_COUNT, ddof=1)
        # Widened so that ±1.96 errors is Student's 95% interval.
        student_quantile = stdtrit(REPLICATE_COUNT - 1, 0.975)
        error = float(relative_sd / REPLICATE_COUNT**0.5 * student_quantile / 1.96)
    if not error <= MAX_ERROR:
        raise NoExactAnswerError(
            f"quadrature on {REPLICATE_COUNT * node_count:,} nodes has an error of {error:.2g} "
            f"nats, above the limit of {MAX_ERROR:g}"
        )
    return QuadratureRule(concatenate_samples(samples), error)
