"""The exact posterior of a Gaussian process with probit labels.

A label is the sign of a utility: f plus standard normal noise. The labels therefore restrict the
signed utilities to an orthant, whose mass is the evidence, and f given the utilities is Gaussian.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation
from bayeszoo.inference.core.latent_posterior import (
    LatentExact,
    NormalComponents,
    build_point_expectations,
)
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.data.points import LabelledPoints
from bayeszoo.inference.families.gaussian_process.orthant import Orthant
from bayeszoo.inference.families.gaussian_process.problem import ProbitProcess
from bayeszoo.inference.numerics.batches import apply_in_batches

HERMITE_NODE_COUNT = 12  # for the expected log likelihood given the utilities


class ExactProbit(LatentExact):
    """The posterior of f as a Gaussian mixture over quasi-Monte Carlo nodes of the utilities."""

    def __init__(self, model: Model, data: LabelledPoints, process: ProbitProcess) -> None:
        self.model = model
        self.data = data
        self.process = process
        self.signs = data.signs
        prior_covariance = process.factor @ process.factor.T
        utility_covariance = prior_covariance + np.eye(model.n)
        self.orthant = Orthant(utility_covariance * np.outer(self.signs, self.signs))
        self.log_evidence = self.orthant.log_mass
        self.error = self.orthant.error
        self.weights = self.orthant.weights
        self._utilities = self.orthant.points * self.signs
        self._utility_precision = np.linalg.inv(utility_covariance)
        # With unit noise, the Kalman gain is also the covariance of f given the utilities.
        self._gain = self._utility_precision @ prior_covariance
        self.relative_error = max(map(self._estimate_relative_error, self._iterate_integrands()))

    def _iterate_integrands(self) -> Iterator[np.ndarray]:
        """Yield the node values behind the mean, variance and CDF of f at each probe row."""
        for marginal in self._probe_marginals.values():
            deviations = marginal.mean - self.weights @ marginal.mean
            yield deviations
            yield deviations**2
            yield ndtr(deviations / np.sqrt(marginal.variance))

    def _estimate_relative_error(self, values: np.ndarray) -> float:
        """Return the standard error of the weighted mean of `values`, in units of their sd."""
        deviations = values - self.weights @ values
        sd = np.sqrt(self.weights @ deviations**2)
        return self.orthant.estimate_standard_error(deviations) / sd

    def _compute_row_marginals(self, rows: np.ndarray) -> list[NormalComponents]:
        means = self._gain[rows] @ self._utilities.T
        variances = np.diag(self._gain)[rows]
        return list(map(NormalComponents, means, variances, strict=True))

    @cached_property
    def accuracy(self) -> float:
        hermite_nodes, hermite_weights = np.polynomial.hermite_e.hermegauss(HERMITE_NODE_COUNT)
        marginals = self._compute_row_marginals(np.arange(self.model.n))
        total = 0.0
        for sign, marginal in zip(self.signs, marginals, strict=True):
            margins = sign * marginal.mean[:, None] + np.sqrt(marginal.variance) * hermite_nodes
            total += self.weights @ log_ndtr(margins) @ hermite_weights / hermite_weights.sum()
        return float(total)

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        utilities = self.orthant.sample_points(count, rng) * self.signs
        factor = np.linalg.cholesky((self._gain + self._gain.T) / 2)
        return {"f": utilities @ self._gain + rng.standard_normal(utilities.shape) @ factor.T}

    def _compute_node_probabilities(self, points: np.ndarray) -> np.ndarray:
        """Return P(positive label) given the utilities, with shape (nodes, scaled `points`)."""
        cross_covariance = self.process.compute_cross_covariance(points)
        loadings = self._utility_precision @ cross_covariance
        means = self._utilities @ loadings
        variances = self.process.variance - np.sum(cross_covariance * loadings, axis=0)
        return ndtr(means / np.sqrt(1 + variances))

    def predict(self, X: Any = None) -> np.ndarray:
        def average_probabilities(points: np.ndarray) -> np.ndarray:
            return self.weights @ self._compute_node_probabilities(points)

        return apply_in_batches(
            average_probabilities, self.data.scale_features(X), len(self.weights)
        )

    def build_predictive_expectations(self) -> list[Expectation]:
        """Each sd is that of the probability given the utilities, a lower bound on that given f."""
        points = self.data.new_points
        moments = [
            NormalComponents(probabilities, 0.0).compute_moments(self.weights)
            for probabilities in self._compute_node_probabilities(points).T
        ]
        return build_point_expectations(
            "P(positive)", moments, lambda draws: self.process.build_predictor(draws)(points)
        )
