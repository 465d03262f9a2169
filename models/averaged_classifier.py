"""The default classifier: models of class overlap and of flipped labels, averaged by evidence."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from bayeszoo.inference.core.draws import SamplerRun
from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.core.model_average import ExactAverage, select_submodel
from bayeszoo.inference.core.results import Estimator, Evidence
from bayeszoo.inference.data.classes import ClassPoints
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import validate_integer
from bayeszoo.inference.workflow.fit import Fit, fit
from bayeszoo.models.averaging.average import (
    AveragedLikelihood,
    AveragedPrior,
    Candidate,
    ModelAverage,
)
from bayeszoo.models.averaging.weights import CandidateEvidence, ModelWeights
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import noisy_points
from bayeszoo.models.logistic_classifier import LogisticClassifier
from bayeszoo.models.noisy_classifier import NoisyClassifier
from bayeszoo.models.priors.hyperplane import PriorName

DEFAULT_EPSILON_PRIOR = (2, 18)
"""A Beta prior with mean 10%. An error rate near 40% indicates overlap, not flipped labels."""


class AveragedClassifier(TableModel[ClassPoints, ExactAverage]):
    """Do the classes overlap, or are some labels flipped? The evidence compares the two.

    Overlap is logistic regression, in which no label is wrong; if flips are favoured, it is also
    tried on the features' ranks. Flipped labels are Neal's noisy line. Logistic regression with
    learned label noise replaces the line for more than two classes, or if the line is favoured but
    the classes also overlap. `rivals` contains all these models.

    Predictions and suspects are averaged by `probabilities`. A model below 1% is dropped.

    Args:
        epsilon_prior: The line's Beta prior on the fraction of flipped labels; by default (2, 18).
        radius: The line's greatest distance from the origin. By default it covers the data.
        seed: For the estimates of the evidence.
        X, y, prior, standardize, positive: As in `bz.NoisyClassifier`.

    >>> bz.AveragedClassifier.example().favoured
    'line'
    """

    title = "Averaged classifier"
    zoo_name = "AveragedClassifier"
    no_gradient = "this is an average of models; approximate one of `model.rivals`"
    likelihood: AveragedLikelihood

    def __init__(
        self,
        X: Any,
        y: Any,
        epsilon_prior: tuple[float, float] | None = None,
        radius: float | None = None,
        prior: PriorName = "corrected",
        standardize: bool = True,
        *,
        positive: Any = None,
        seed: int = 0,
    ) -> None:
        data = ClassPoints.from_data(X, y, standardize, positive)
        self.epsilon_prior = epsilon_prior
        self.radius = radius
        self.prior_name = prior
        self.seed = validate_integer("seed", seed)
        self.rivals: dict[str, Candidate] = {
            "logistic": LogisticClassifier(data, None, 0, standardize),
            "ranked_logistic": LogisticClassifier(data, None, 0, standardize, ranks=True),
            "noisy_logistic": LogisticClassifier(data, None, None, standardize),
        }
        if len(data.classes) == 2:
            self.rivals["line"] = NoisyClassifier(
                data,
                None,
                epsilon_prior=DEFAULT_EPSILON_PRIOR if epsilon_prior is None else epsilon_prior,
                radius=radius,
                prior=prior,
                standardize=standardize,
            )
        else:
            validate_no_line_options(epsilon_prior, radius, prior)
        self.average = ModelAverage(self.rivals, self.seed)
        likelihood = AveragedLikelihood(data, self.average)
        super().__init__(data, AveragedPrior(self.average), likelihood, standardize)

    def build(self) -> None:
        raise InputError("an average has no one PyMC graph; each of `model.rivals` has its own")

    @classmethod
    def example(cls) -> Self:
        return cls(*noisy_points())

    @property
    def probabilities(self) -> dict[str, float]:
        """The posterior probability of the model of overlap, and of that of flipped labels."""
        return self.average.weights.probabilities

    @property
    def favoured(self) -> str:
        """The name of the most probable model."""
        return self.average.weights.favoured

    @property
    def members(self) -> dict[str, Candidate]:
        """The `rivals` with nonzero posterior probability."""
        return self.average.members

    @property
    def positive(self) -> Any:
        """The label whose probability `predict` returns, if there are two classes."""
        return self.data.positive

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of their integer codes."""
        return self.likelihood.classes

    @property
    def tune(self) -> int:  # type: ignore[override]
        return max(model.tune for model in self.members.values())

    @property
    def longest_chain(self) -> float:  # type: ignore[override]
        return min(model.longest_chain for model in self.members.values())

    def sample_chains(
        self, lengths: Iterable[int], chains: int, rng: np.random.Generator, tune: int, cores: int
    ) -> Iterator[SamplerRun]:
        """Sample every member's posterior separately, and join their draws."""
        lengths = list(lengths)
        member_rngs = rng.spawn(len(self.members))
        samplers = [
            model.sample_chains(lengths, chains, member_rng, tune, cores)
            for model, member_rng in zip(self.members.values(), member_rngs, strict=True)
        ]
        for length, *runs in zip(lengths, *samplers, strict=True):
            member_draws = {name: run.draws for name, run in zip(self.members, runs, strict=True)}
            yield SamplerRun(self.average.join_draws(member_draws, (chains, length), rng))

    def solve(self) -> ExactAverage:
        posteriors = {name: model.exact() for name, model in self.members.items()}
        evidence = self._build_evidence(seed=0, target_error=None)
        return ExactAverage(self, posteriors, self.probabilities, self.average.join_draws, evidence)

    def estimators(self) -> dict[str, Estimator]:
        return {"average": self._build_evidence}

    def _build_evidence(self, seed: int, target_error: float | None) -> Evidence:
        """Combine the evidences behind `probabilities`. `seed` affects only the lazy draws."""
        total = self.average.weights.combine_evidences()
        return Evidence(
            total.log_evidence,
            total.error,
            "average",
            total.accuracy,
            total.accuracy_error,
            lambda: fit(self, seed=seed).idata,
        )

    def select_posterior(self, posterior: Posterior, name: str) -> Posterior:
        """Extract the posterior of the member `name` from the average's `posterior`."""
        if isinstance(posterior, ExactAverage):
            return posterior.submodels[name]
        run = SamplerRun(select_submodel(posterior.draws, name))
        return Fit(self.members[name], run, None, self.tune)

    @property
    def options(self) -> dict[str, Any]:
        return {
            "epsilon_prior": self.epsilon_prior,
            "radius": self.radius,
            "prior": self.prior_name,
            "standardize": self.standardize,
            "seed": self.seed,
        }

    def get_state(self) -> dict[str, Any]:
        """Include the evidences, so that loading does not estimate them again."""
        weights = self.average.weights
        saved_weights = {"weighing": weights.evidences, "no_boundary": weights.no_boundary}
        return super().get_state() | saved_weights

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(
            ClassPoints.from_state(state),
            None,
            epsilon_prior=state["epsilon_prior"],
            radius=state["radius"],
            prior=state["prior"],
            standardize=state["standardize"],
            seed=state["seed"],
        )
        if saved_evidences := state.get("weighing"):
            evidences = {
                name: CandidateEvidence(*fields) for name, fields in saved_evidences.items()
            }
            model.average.weights = ModelWeights(evidences, state.get("no_boundary", False))
        return model


def validate_no_line_options(epsilon_prior: Any, radius: float | None, prior: PriorName) -> None:
    """Raise InputError if an argument that only Neal's line uses differs from its default."""
    if epsilon_prior is not None or radius is not None or prior != "corrected":
        raise InputError(
            "radius, prior and epsilon_prior belong to Neal's line, which has no part in logistic "
            "regression, or past two classes"
        )
