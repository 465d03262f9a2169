"""The likelihood of the Gaussian process and network classifiers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.points import LabelledPoints
from bayeszoo.inference.numerics.batches import apply_in_batches
from bayeszoo.models.likelihoods.base import LabelLikelihood
from bayeszoo.models.priors.base import FunctionPrior

type Predictor = Callable[[np.ndarray], np.ndarray]
"""From scaled points to the probability of the positive label, with shape (draws, points)."""


class ProbitLabelLikelihood(LabelLikelihood):
    """A label is positive with probability Φ(f).

    Args:
        prior: Evaluates f at the rows of `data`.
        build_predictor: Builds the predictor for new points from a set of draws.
    """

    def __init__(
        self,
        data: LabelledPoints,
        prior: FunctionPrior,
        build_predictor: Callable[[Draws], Predictor],
    ) -> None:
        self.data = data
        self.prior = prior
        self.build_predictor = build_predictor

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        return log_ndtr(self.data.signs[rows] * self.prior.compute_latent(draws, rows))

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.binomial(1, ndtr(self.prior.compute_latent(draws, rows)))

    def predict(self, draws: Draws, X: Any) -> np.ndarray:
        points = self.data.scale_features(X)
        predictor = self.build_predictor(draws)
        draw_count = len(next(iter(draws.values())))
        values_per_point = max(draw_count, len(self.data.raw))
        return apply_in_batches(
            lambda batch: predictor(batch).mean(axis=0), points, values_per_point
        )


def build_probit_log_odds(f: Any) -> Any:
    """Build the PyTensor graph of logit Φ(f). Φ(f) itself rounds to 1 and loses its gradient."""
    import pymc as pm

    return pm.logcdf(pm.Normal.dist(), f) - pm.logcdf(pm.Normal.dist(), -f)
