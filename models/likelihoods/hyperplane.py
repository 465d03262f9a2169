"""The likelihood of Neal's classifiers."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.families.hyperplane.problem import BoundaryProblem
from bayeszoo.inference.numerics.beta import PointMass
from bayeszoo.models.likelihoods.base import LinearLabelLikelihood


class HyperplaneLikelihood(LinearLabelLikelihood):
    """A label is positive where normal·x > offset, and is then flipped with probability ε."""

    margin_name = "signed distance from the boundary"

    def __init__(self, problem: BoundaryProblem) -> None:
        self.problem = problem
        self.data = problem.data

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        return self.problem.compute_log_likelihood(draws, rows)

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.binomial(
            1, self.problem.compute_positive_probability(draws, self.data.points[rows])
        )

    def predict(self, draws: Draws, X: Any) -> np.ndarray:
        return self.problem.predict(draws, self.data.scale_features(X))

    def compute_flip_probabilities(self, draws: Draws) -> np.ndarray:
        noiseless_problem = replace(self.problem, noise=PointMass(0.0))
        positive_probability = noiseless_problem.predict(draws, self.data.points)
        return np.where(self.data.signs > 0, 1 - positive_probability, positive_probability)

    def compute_coefficients(self, draws: Draws) -> np.ndarray:
        return np.column_stack([draws["normal"], -draws["offset"]])[..., None]
