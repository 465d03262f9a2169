"""Gaussian process classification. Run this file to fit a circular boundary."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scale, Scales
from bayeszoo.inference.core.results import Estimator
from bayeszoo.inference.data.points import LabelledPoints
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.gaussian_process.classification_sampler import ProbitLikelihood
from bayeszoo.inference.families.gaussian_process.exact_classification import ExactProbit
from bayeszoo.inference.families.gaussian_process.problem import NUGGET, ProbitProcess
from bayeszoo.inference.sampling.ais import estimate_ais_evidence
from bayeszoo.inference.sampling.hmc import iterate_hmc_chain
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import simulate_ring
from bayeszoo.models.likelihoods.probit import (
    Predictor,
    ProbitLabelLikelihood,
    build_probit_log_odds,
)
from bayeszoo.models.priors.gaussian_process import (
    MAX_ROWS,
    GaussianProcessPrior,
    compute_default_lengthscale,
)
from bayeszoo.models.validation import validate_scale, validate_supervised_data

MAX_EXACT_ROWS = 25
"""The exact posterior needs orthant probabilities with one dimension per row."""
MAX_AMPLITUDE = 100


class GPClassifier(TableModel[LabelledPoints, ExactProbit]):
    """A label is positive with probability Φ(f(x)), where f is a Gaussian process.

    The posterior is a Gaussian softly truncated to an orthant, so it is skewed.

    Args:
        lengthscale, amplitude: The kernel's, in scaled units; by default √(features / 2), and 2.
            They are fixed, so compare several by their evidence.
        X, y, standardize, positive: As in `bz.HardClassifier`.

    >>> bz.GPClassifier([0, 1, 2, 3, 4], [0, 1, 1, 1, 0]).exact().predict([2]) > 0.5
    array([ True])
    """

    title = "Gaussian process classifier"
    zoo_name = "GPClassifier"
    tune = 100
    prior: GaussianProcessPrior

    def __init__(
        self,
        X: Any,
        y: Any,
        lengthscale: float | None = None,
        amplitude: float = 2,
        *,
        standardize: bool = True,
        positive: Any = None,
    ) -> None:
        data = LabelledPoints.from_data(X, y, standardize, positive)
        validate_supervised_data(self.title, data, MAX_ROWS)
        if lengthscale is None:
            lengthscale = compute_default_lengthscale(data.dimension)
        self.lengthscale = validate_scale("lengthscale", lengthscale)
        self.amplitude = validate_scale("amplitude", amplitude, MAX_AMPLITUDE)
        scales = Scales(lengthscale=Scale(self.lengthscale), amplitude=Scale(self.amplitude))
        prior = GaussianProcessPrior(data, scales)
        likelihood = ProbitLabelLikelihood(data, prior, self._build_predictor)
        super().__init__(data, prior, likelihood, standardize)

    def build(self) -> None:
        import pymc as pm

        # ExpQuad expands |x − x′|², which loses precision far from the origin.
        x = self.data.points - self.data.points.mean(axis=0)

        correlation = pm.gp.cov.ExpQuad(self.data.dimension, ls=np.float64(self.lengthscale))
        nugget = pm.gp.cov.WhiteNoise(np.sqrt(NUGGET))
        kernel = np.float64(self.amplitude) ** 2 * (correlation + nugget)
        f = pm.gp.Latent(cov_func=kernel).prior("f", x, jitter=0.0, dims="row")
        log_odds = build_probit_log_odds(f)
        pm.Bernoulli("y", logit_p=log_odds, observed=self.observed(), dims="row")

    @classmethod
    def example(cls) -> Self:
        return cls(*simulate_ring(20))

    def solve(self) -> ExactProbit:
        if self.n > MAX_EXACT_ROWS:
            raise NoExactAnswerError(f"orthant probabilities stop at {MAX_EXACT_ROWS} rows")
        return ExactProbit(self, self.data, self.probit)

    @cached_property
    def probit(self) -> ProbitProcess:
        """The process with its kernel matrix factorized."""
        return ProbitProcess(self.prior.process, self.lengthscale, self.amplitude)

    @cached_property
    def target(self) -> ProbitLikelihood:
        """The log likelihood in the coordinates that HMC and annealing use."""
        return ProbitLikelihood(self.probit.factor, self.data.signs)

    def convert_to_draws(self, points: np.ndarray, rng: np.random.Generator) -> Draws:
        """Convert `points` in the coordinates of `target` to the graph's variables."""
        whitened = self.target.compute_prior_coordinates(points)
        return {"f": whitened @ self.probit.factor.T, "f_rotated_": whitened}

    def iterate_chain(self, rng: np.random.Generator, tune: int) -> Iterator[Draws]:
        blocks = iterate_hmc_chain(self.target, rng, tune)
        return (self.convert_to_draws(block, rng) for block in blocks)

    def estimators(self) -> dict[str, Estimator]:
        return {
            "annealing": partial(estimate_ais_evidence, self, self.target, self.convert_to_draws)
        }

    def _build_predictor(self, draws: Draws) -> Predictor:
        return self.probit.build_predictor(draws)

    @property
    def positive(self) -> Any:
        """The label whose probability `predict` returns, if there are two classes."""
        return self.data.positive

    @property
    def options(self) -> dict[str, Any]:
        return {
            "lengthscale": self.lengthscale,
            "amplitude": self.amplitude,
            "standardize": self.standardize,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            LabelledPoints.from_state(state),
            None,
            lengthscale=state["lengthscale"],
            amplitude=state["amplitude"],
            standardize=state["standardize"],
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(GPClassifier.example(), "gp_classifier")
