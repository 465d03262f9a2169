"""Logistic regression with a learned scale. Run this file to fit it to overlapping classes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayeszoo.inference.core.draws import SamplerRun
from bayeszoo.inference.core.results import Estimator, Evidence
from bayeszoo.inference.data.classes import ClassPoints
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.logistic.coordinates import Coordinates
from bayeszoo.inference.families.logistic.evidence import estimate_evidence
from bayeszoo.inference.families.logistic.problem import (
    INTERCEPT_SD,
    LOG_SCALE_MEAN,
    LOG_SCALE_SD,
    NOISE_MEAN,
    NOISE_SD,
    LogisticProblem,
)
from bayeszoo.inference.families.logistic.sampler import sample_logistic_chains
from bayeszoo.inference.utils.arguments import validate_real
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import overlapping_points
from bayeszoo.models.likelihoods.logistic import LogisticLikelihood
from bayeszoo.models.priors.logistic import LogisticPrior

if TYPE_CHECKING:
    from bayeszoo.inference.families.logistic.exact import ExactLogistic

MAX_PARAMETER_COUNT = 1500
MAX_NEWTON_STEP_COST = 5e11
"""In rows × parameters², the cost of one Hessian."""
MAX_CHAIN_COST = 1e11
"""The cost of the longest default chain, in the units of `Coordinates.cost`: about a minute."""


class LogisticClassifier(TableModel[ClassPoints, "ExactLogistic"]):
    """Logistic regression for two or more classes, which learns how large its weights are.

    The log odds of any two classes are linear in the features, with weights ~ Normal(0, scale²),
    an intercept ~ Normal(0, 3² + scale²), and log scale ~ Normal(log ½, 2²). So classes may
    overlap with no label being wrong. Quadrature gives the exact posterior for most tables up to
    6 parameters and 6,000 rows.

    Args:
        X: The features, one row a point.
        y: Labels of up to 50 classes.
        epsilon: The probability that a label is replaced by another at random, or None to learn it.
        standardize: Whether the prior applies to features with mean 0 and sd 1.
        positive: Of two classes, the one whose probability `predict` gives; by default the
            greater. With more, `predict` gives one column for each of `model.classes`.
        ranks: Whether to replace each feature by the normal scores of its ranks, for skewed ones.

    >>> model = bz.LogisticClassifier([1, 2, 3, 4, 5, 6], list("aabbcc"))
    >>> model.classes[bz.fit(model).predict([6]).argmax()]
    'c'
    """

    title = "Logistic regression"
    zoo_name = "LogisticClassifier"
    likelihood: LogisticLikelihood

    def __init__(
        self,
        X: Any,
        y: Any,
        epsilon: float | None = 0,
        standardize: bool = True,
        *,
        positive: Any = None,
        ranks: bool = False,
    ) -> None:
        data = ClassPoints.from_data(X, y, standardize, positive)
        self.epsilon = None if epsilon is None else validate_real("epsilon", epsilon)
        self.ranks = bool(ranks)
        regression_data = data.to_ranked() if ranks and len(data.raw) else data
        self.problem = LogisticProblem(regression_data, self.epsilon)
        _validate_problem(self.problem, epsilon)
        prior = LogisticPrior(data, self.problem, self.epsilon, self.ranks)
        likelihood = LogisticLikelihood(data, self.problem, self.epsilon, self.ranks)
        super().__init__(data, prior, likelihood, standardize)
        cost_per_draw = 10 * (self.n + 1000) * (self.problem.parameter_count + 50)
        self.longest_chain = MAX_CHAIN_COST / cost_per_draw

    def build(self) -> None:
        import pymc as pm

        x = self.problem.data.points
        class_count = len(self.classes)
        max_epsilon = self.problem.max_epsilon

        scale = pm.LogNormal("scale", LOG_SCALE_MEAN, LOG_SCALE_SD)
        intercept_sd = pm.math.sqrt(INTERCEPT_SD**2 + scale**2)
        if class_count == 2:
            weights = pm.Normal("weights", 0, scale, dims="feature")
            intercept = pm.Normal("intercept", 0, intercept_sd)
            probabilities = pm.math.sigmoid(x @ weights + intercept)
        else:  # each of two classes contributes half the variance of their log odds
            weights = pm.ZeroSumNormal("weights", scale / 2**0.5, dims=("feature", "class"))
            intercept = pm.ZeroSumNormal("intercept", intercept_sd / 2**0.5, dims="class")
            probabilities = pm.math.softmax(x @ weights + intercept, axis=-1)

        epsilon = self.epsilon
        if epsilon is None:
            noise_odds = pm.Normal("noise_odds", NOISE_MEAN, NOISE_SD)
            epsilon = pm.Deterministic("epsilon", max_epsilon * pm.math.sigmoid(noise_odds))
        if self.epsilon != 0:
            signal = (1 - epsilon / max_epsilon) * probabilities
            probabilities = epsilon / (class_count - 1) + signal

        distribution = pm.Bernoulli if class_count == 2 else pm.Categorical
        distribution("y", probabilities, observed=self.observed(), dims="row")

    @classmethod
    def example(cls) -> Self:
        return cls(*overlapping_points())

    @cached_property
    def coordinates(self) -> Coordinates:
        """The reparameterization in which the posterior is close to a standard normal."""
        return Coordinates(self.problem)

    def solve(self) -> ExactLogistic:
        from bayeszoo.inference.families.logistic.exact import ExactLogistic

        return ExactLogistic(self, self.coordinates)

    def sample_chains(
        self, lengths: Iterable[int], chains: int, rng: np.random.Generator, tune: int, cores: int
    ) -> Iterator[SamplerRun]:
        if self.graph_changed:  # this samples the graph with PyMC
            return super().sample_chains(lengths, chains, rng, tune, cores)
        return sample_logistic_chains(self, self.coordinates, lengths, chains, rng, tune)

    def estimators(self) -> dict[str, Estimator | None]:
        return {"importance": self._estimate_evidence, "bridge": None}

    def _estimate_evidence(self, seed: int, target_error: float | None) -> Evidence:
        return estimate_evidence(self, self.coordinates, seed, target_error)

    @property
    def positive(self) -> Any:
        """The label whose probability `predict` returns, if there are two classes."""
        return self.data.positive

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of their integer codes."""
        return self.likelihood.classes

    @property
    def options(self) -> dict[str, Any]:
        return {"epsilon": self.epsilon, "standardize": self.standardize, "ranks": self.ranks}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            ClassPoints.from_state(state),
            None,
            epsilon=state["epsilon"],
            standardize=state["standardize"],
            ranks=state.get("ranks", False),
        )


def _validate_problem(problem: LogisticProblem, epsilon: float | None) -> None:
    """Raise InputError if `epsilon` is out of range, or if `problem` is too large."""
    if not 0 <= (problem.epsilon or 0) < problem.max_epsilon:
        raise InputError(
            f"epsilon must be at least 0 and below {problem.max_epsilon:.3g}, not {epsilon}"
        )
    row_count = len(problem.data.raw)
    if (
        problem.parameter_count > MAX_PARAMETER_COUNT
        or row_count * problem.parameter_count**2 > MAX_NEWTON_STEP_COST
    ):
        raise InputError(
            f"{row_count:,} rows and {problem.parameter_count:,} parameters are past the limits of "
            f"{MAX_PARAMETER_COUNT:,} parameters, and {MAX_NEWTON_STEP_COST:g} for "
            f"rows × parameters²"
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(LogisticClassifier.example(), "logistic_classifier")
