"""A classification network. Run this file to fit a circular boundary."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scales
from bayeszoo.inference.core.model import Exact
from bayeszoo.inference.core.results import Estimator
from bayeszoo.inference.data.points import LabelledPoints
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.network.sampler import LabelLikelihood
from bayeszoo.inference.sampling.ais import estimate_ais_evidence
from bayeszoo.inference.sampling.hmc import iterate_hmc_chain
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import simulate_ring
from bayeszoo.models.likelihoods.probit import (
    Predictor,
    ProbitLabelLikelihood,
    build_probit_log_odds,
)
from bayeszoo.models.priors.network import MAX_ROWS, NetworkPrior
from bayeszoo.models.validation import validate_supervised_data


class NetworkClassifier(TableModel[LabelledPoints, Exact]):
    """A label is positive with probability Φ(f(x)), where f is NetworkRegression's network.

    It has no exact posterior at finite width, but tends to a Gaussian process classifier.

    Args:
        width, steepness, amplitude: As in `bz.NetworkRegression`.
        X, y, standardize, positive: As in `bz.HardClassifier`.

    >>> bz.fit(bz.NetworkClassifier(range(6), [0, 0, 0, 1, 1, 1], width=2), 100).predict([5]) > 0.5
    array([ True])
    """

    title = "Neural network classifier"
    zoo_name = "NetworkClassifier"
    tune = 300
    prior: NetworkPrior

    def __init__(
        self,
        X: Any,
        y: Any,
        width: int = 16,
        *,
        steepness: float = 1.5,
        amplitude: float = 3,
        standardize: bool = True,
        positive: Any = None,
    ) -> None:
        data = LabelledPoints.from_data(X, y, standardize, positive)
        validate_supervised_data(self.title, data, MAX_ROWS)
        prior = NetworkPrior(data, width, steepness, amplitude, Scales())
        likelihood = ProbitLabelLikelihood(data, prior, self._build_predictor)
        super().__init__(data, prior, likelihood, standardize)
        self.width = prior.width
        self.steepness = prior.steepness
        self.amplitude = prior.amplitude
        self.target = LabelLikelihood(prior.layer, data.points, data.signs)

    def build(self) -> None:
        import pymc as pm

        data = self.data
        hidden_sd = self.steepness / data.dimension**0.5
        output_sd = self.amplitude / self.width**0.5

        hidden_weights = pm.Normal("hidden_weights", 0, hidden_sd, dims=("feature", "unit"))
        hidden_biases = pm.Normal("hidden_biases", 0, self.steepness, dims="unit")
        output_weights = pm.Normal("output_weights", 0, output_sd, dims="unit")
        output_bias = pm.Normal("output_bias", 0, 1)
        activations = pm.math.erf(pm.math.dot(data.points, hidden_weights) + hidden_biases)
        f = output_bias + pm.math.dot(activations, output_weights)
        log_odds = build_probit_log_odds(f)
        pm.Bernoulli("y", logit_p=log_odds, observed=self.observed(), dims="row")

    @classmethod
    def example(cls) -> Self:
        return cls(*simulate_ring(30), width=8)

    def solve(self) -> Exact:
        raise NoExactAnswerError("a network's posterior is known only in the limit of its width")

    def convert_to_draws(self, points: np.ndarray, rng: np.random.Generator) -> Draws:
        """Convert `points` in the coordinates of `target` to the graph's variables."""
        hidden = self.target.get_hidden_weights(points)
        outputs = self.target.sample_output_weights(points, rng)
        return self.prior.layer.convert_to_draws(hidden, outputs)

    def iterate_chain(self, rng: np.random.Generator, tune: int) -> Iterator[Draws]:
        # Tempering the warm-up from near the prior avoids poor local modes.
        blocks = iterate_hmc_chain(self.target, rng, tune, initial_inverse_temperature=1 / self.n)
        return (self.convert_to_draws(block, rng) for block in blocks)

    def estimators(self) -> dict[str, Estimator]:
        return {
            "annealing": partial(estimate_ais_evidence, self, self.target, self.convert_to_draws)
        }

    def limit_covariance(self, X: Any) -> np.ndarray:
        """Compute the prior covariance of f at `X`, which is that of the infinite-width process."""
        return self.prior.layer.compute_limit_covariance(self.data.scale_features(X))

    def _build_predictor(self, draws: Draws) -> Predictor:
        return lambda points: ndtr(self.prior.layer.compute_latent(draws, points))

    @property
    def positive(self) -> Any:
        """The label whose probability `predict` returns, if there are two classes."""
        return self.data.positive

    @property
    def options(self) -> dict[str, Any]:
        return {
            "width": self.width,
            "steepness": self.steepness,
            "amplitude": self.amplitude,
            "standardize": self.standardize,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            LabelledPoints.from_state(state),
            None,
            width=state["width"],
            steepness=state["steepness"],
            amplitude=state["amplitude"],
            standardize=state["standardize"],
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(NetworkClassifier.example(), "network_classifier")
