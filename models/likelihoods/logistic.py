"""The likelihood of logistic regression with label noise."""

from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.classes import ClassPoints
from bayeszoo.inference.families.logistic.problem import LogisticProblem
from bayeszoo.inference.numerics.batches import apply_in_batches
from bayeszoo.models.likelihoods.base import LinearLabelLikelihood


class LogisticLikelihood(LinearLabelLikelihood):
    """A class is drawn from a softmax, and is then replaced by another with probability ε.

    Args:
        problem: The regression, whose features are rank-transformed if `ranks` is true.
        epsilon: The fixed value of ε, or None if it is learned.
    """

    margin_name = "log odds"

    def __init__(
        self, data: ClassPoints, problem: LogisticProblem, epsilon: float | None, ranks: bool
    ) -> None:
        self.data = data
        self.problem = problem
        self.epsilon = epsilon
        self.ranks = ranks

    def _count_values_per_row(self, draws: Draws) -> int:
        """Count the class probabilities that one row needs, which sets the batch size."""
        return draws["scale"].size * len(self.classes)

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        problem = self.problem

        def evaluate_batch(batch_rows: np.ndarray) -> np.ndarray:
            noiseless_log_likelihood = problem.compute_noiseless_log_likelihood(draws, batch_rows)
            if self.epsilon == 0:
                return noiseless_log_likelihood
            epsilon = problem.get_epsilon(draws)
            return np.log(problem.apply_label_noise(np.exp(noiseless_log_likelihood), epsilon))

        return apply_in_batches(evaluate_batch, rows, self._count_values_per_row(draws))

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        def simulate_batch(points: np.ndarray) -> np.ndarray:
            probabilities = self.problem.compute_label_probabilities(draws, points)
            if len(self.classes) == 2:
                return (rng.random(probabilities.shape) < probabilities).astype(int)
            cumulative = probabilities.cumsum(axis=-1)[..., :-1]
            return np.sum(cumulative <= rng.random((*cumulative.shape[:-1], 1)), axis=-1)

        points = self.problem.data.points[rows]
        return apply_in_batches(simulate_batch, points, self._count_values_per_row(draws))

    def predict(self, draws: Draws, X: Any) -> np.ndarray:
        def predict_batch(points: np.ndarray) -> np.ndarray:
            return self.problem.compute_label_probabilities(draws, points).mean(axis=0).T

        points = self.problem.data.scale_features(X)
        return apply_in_batches(predict_batch, points, self._count_values_per_row(draws)).T

    def compute_flip_probabilities(self, draws: Draws) -> np.ndarray:
        problem = self.problem
        row_count = len(self.data.raw)
        if self.epsilon == 0:
            return np.zeros(row_count)

        def evaluate_batch(rows: np.ndarray) -> np.ndarray:
            noiseless_likelihood = np.exp(problem.compute_noiseless_log_likelihood(draws, rows))
            epsilon = problem.get_epsilon(draws)
            likelihood = problem.apply_label_noise(noiseless_likelihood, epsilon)
            return 1 - np.mean((1 - epsilon) * noiseless_likelihood / likelihood, axis=0)

        rows = np.arange(row_count)
        return apply_in_batches(evaluate_batch, rows, self._count_values_per_row(draws))

    def compute_coefficients(self, draws: Draws) -> np.ndarray:
        """With `ranks`, project the functions onto the untransformed features by least squares."""
        coefficients = np.atleast_3d(np.hstack([draws["weights"], draws["intercept"][:, None]]))
        if not self.ranks:
            return coefficients
        untransformed_design = np.column_stack([self.data.points, np.ones(len(self.data.raw))])
        projection, *_ = np.linalg.lstsq(untransformed_design, self.problem.design.T)
        return projection @ coefficients

    def compute_mean_functions(self, draws: Draws) -> np.ndarray:
        weights = draws["weights"].mean(axis=0)
        intercept = draws["intercept"].mean(axis=0)
        return (self.problem.data.points @ weights + intercept).reshape(len(self.data.raw), -1)
