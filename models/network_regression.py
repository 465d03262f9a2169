"""A regression network. Run this file to fit one hidden unit, whose exact posterior is known."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scales
from bayeszoo.inference.core.results import Estimator
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.network.exact import ExactUnit
from bayeszoo.inference.families.network.sampler import ResponseLikelihood
from bayeszoo.inference.sampling.ais import estimate_ais_evidence
from bayeszoo.inference.sampling.hmc import iterate_hmc_chain
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import simulate_curve
from bayeszoo.models.likelihoods.gaussian import GaussianLikelihood
from bayeszoo.models.priors.base import NOISE_PRIOR
from bayeszoo.models.priors.network import MAX_ROWS, NetworkPrior
from bayeszoo.models.validation import resolve_scale, validate_supervised_data

MAX_EXACT_ROWS = 250
"""Quadrature evaluates every row at every node of its grid."""


class NetworkRegression(TableModel[ResponsePoints, ExactUnit]):
    """y = f(x) + noise, where f is a network with one hidden layer of `width` units (Neal 1996).

    Reordering the units or flipping their signs gives the same f, so every mode has many copies.

    Args:
        steepness, amplitude: Hidden weights have sd steepness / √features, and output weights
            amplitude / √width, so f tends to a Gaussian process as the width grows.
        noise: The noise's sd in scaled units, or None to learn it.
        X, y, standardize: As in `bz.LinearRegression`.

    >>> bz.NetworkRegression.example().limit_covariance([0.0, 1.0]).shape
    (2, 2)
    """

    title = "Neural network regression"
    zoo_name = "NetworkRegression"
    tune = 300
    prior: NetworkPrior
    likelihood: GaussianLikelihood

    def __init__(
        self,
        X: Any,
        y: Any,
        width: int = 16,
        *,
        steepness: float = 1.5,
        amplitude: float = 2,
        noise: float | None = None,
        standardize: bool = True,
    ) -> None:
        data = ResponsePoints.from_data(X, y, standardize)
        validate_supervised_data(self.title, data, MAX_ROWS)
        scales = Scales(noise=resolve_scale("noise", noise, NOISE_PRIOR))
        prior = NetworkPrior(data, width, steepness, amplitude, scales)
        likelihood = GaussianLikelihood(data, prior, prior.compute_latent_moments)
        super().__init__(data, prior, likelihood, standardize)
        self.width = prior.width
        self.steepness = prior.steepness
        self.amplitude = prior.amplitude
        self.noise = noise
        self.target = ResponseLikelihood(prior.layer, data, scales["noise"])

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
        noise = self.prior.scales["noise"].create_variable("noise")  # log-normal, or a constant
        pm.Normal("y", data.unscale_response(f), data.y_scale * noise, observed=data.y, dims="row")

    @classmethod
    def example(cls) -> Self:
        return cls(*simulate_curve(lambda x: np.tanh(x - 0.5), 20, 0.3), width=1)

    def solve(self) -> ExactUnit:
        if self.width > 1 or self.data.dimension > 1 or self.n > MAX_EXACT_ROWS:
            raise NoExactAnswerError(
                f"quadrature covers one hidden unit, one feature and {MAX_EXACT_ROWS} rows"
            )
        return ExactUnit(self, self.data, self.prior.layer, self.prior.scales)

    def convert_to_draws(self, points: np.ndarray, rng: np.random.Generator) -> Draws:
        """Convert `points` in the coordinates of `target` to the graph's variables."""
        hidden = self.target.get_hidden_weights(points)
        outputs = self.target.sample_output_weights(points, rng)
        scales = self.prior.scales.transform_coordinates(points.T[self.target.hidden_size :])
        return self.prior.layer.convert_to_draws(hidden, outputs) | scales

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

    @property
    def options(self) -> dict[str, Any]:
        return {
            "width": self.width,
            "steepness": self.steepness,
            "amplitude": self.amplitude,
            "noise": self.noise,
            "standardize": self.standardize,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            ResponsePoints.from_state(state),
            None,
            width=state["width"],
            steepness=state["steepness"],
            amplitude=state["amplitude"],
            noise=state["noise"],
            standardize=state["standardize"],
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(NetworkRegression.example(), "network_regression")
