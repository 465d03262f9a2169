"""Gaussian process regression. Run this file to fit a sine wave and learn its lengthscale."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scale, Scales
from bayeszoo.inference.core.results import Estimator
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.gaussian_process.collapsed import CollapsedRegression
from bayeszoo.inference.families.gaussian_process.exact_regression import ExactProcess
from bayeszoo.inference.families.gaussian_process.problem import NUGGET
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import simulate_curve
from bayeszoo.models.likelihoods.gaussian import GaussianLikelihood
from bayeszoo.models.priors.base import NOISE_PRIOR
from bayeszoo.models.priors.gaussian_process import (
    MAX_ROWS,
    GaussianProcessPrior,
    compute_default_lengthscale,
)
from bayeszoo.models.validation import resolve_scale, validate_supervised_data

MAX_EXACT_ROWS = 250
"""Quadrature factorizes the kernel matrix at every lengthscale of its grid."""


class GPRegression(TableModel[ResponsePoints, ExactProcess]):
    """y = f(x) + noise, where f is a Gaussian process with a squared-exponential kernel.

    A rough f with low noise competes with a smooth f with high noise, and f forms a funnel.

    Args:
        lengthscale, amplitude, noise: Each is fixed at a number, in scaled units, or with None is
            learned under a log-normal prior.
        X, y, standardize: As in `bz.LinearRegression`.

    >>> x = np.linspace(0, 3, 10)
    >>> bz.GPRegression(x, np.sin(x), 1, 1, noise=0.01).exact().predict([np.pi / 2]).round(1)
    array([1.])
    """

    title = "Gaussian process regression"
    zoo_name = "GPRegression"
    tune = 40
    prior: GaussianProcessPrior
    likelihood: GaussianLikelihood

    def __init__(
        self,
        X: Any,
        y: Any,
        lengthscale: float | None = None,
        amplitude: float | None = None,
        noise: float | None = None,
        *,
        standardize: bool = True,
    ) -> None:
        data = ResponsePoints.from_data(X, y, standardize)
        validate_supervised_data(self.title, data, MAX_ROWS)
        self.lengthscale = lengthscale
        self.amplitude = amplitude
        self.noise = noise
        lengthscale_prior = Scale(compute_default_lengthscale(data.dimension), 1.0)
        scales = Scales(
            lengthscale=resolve_scale("lengthscale", lengthscale, lengthscale_prior),
            amplitude=resolve_scale("amplitude", amplitude, Scale(1.0, 1.0)),
            noise=resolve_scale("noise", noise, NOISE_PRIOR),
        )
        prior = GaussianProcessPrior(data, scales)
        self.solver = CollapsedRegression(data, prior.process, scales)
        self.problem = self.solver.problem
        likelihood = GaussianLikelihood(data, prior, self.solver.compute_latent_moments)
        super().__init__(data, prior, likelihood, standardize)

    def build(self) -> None:
        import pymc as pm

        data = self.data
        scales = self.prior.scales  # each is log-normal, or a constant
        # ExpQuad expands |x − x′|², which loses precision far from the origin.
        x = data.points - data.points.mean(axis=0)

        lengthscale = scales["lengthscale"].create_variable("lengthscale")
        amplitude = scales["amplitude"].create_variable("amplitude")
        correlation = pm.gp.cov.ExpQuad(data.dimension, ls=lengthscale)
        kernel = amplitude**2 * (correlation + pm.gp.cov.WhiteNoise(np.sqrt(NUGGET)))
        f = pm.gp.Latent(cov_func=kernel).prior("f", x, jitter=0.0, dims="row")
        noise = scales["noise"].create_variable("noise")
        pm.Normal("y", data.unscale_response(f), data.y_scale * noise, observed=data.y, dims="row")

    @classmethod
    def example(cls) -> Self:
        return cls(*simulate_curve(lambda x: np.sin(1.5 * x), 20, 0.35))

    def solve(self) -> ExactProcess:
        if self.prior.scales.learned and self.n > MAX_EXACT_ROWS:
            raise NoExactAnswerError(
                f"quadrature over the hyperparameters stops at {MAX_EXACT_ROWS} rows"
            )
        return ExactProcess(self, self.data, self.problem)

    def iterate_chain(self, rng: np.random.Generator, tune: int) -> Iterator[Draws]:
        return self.solver.iterate_chain(rng)

    def estimators(self) -> dict[str, Estimator]:
        if not self.prior.scales.learned:
            return {}
        return {"importance": partial(self.solver.estimate_evidence, self)}

    @property
    def options(self) -> dict[str, Any]:
        return {
            "lengthscale": self.lengthscale,
            "amplitude": self.amplitude,
            "noise": self.noise,
            "standardize": self.standardize,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            ResponsePoints.from_state(state),
            None,
            lengthscale=state["lengthscale"],
            amplitude=state["amplitude"],
            noise=state["noise"],
            standardize=state["standardize"],
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(GPRegression.example(), "gp_regression")
