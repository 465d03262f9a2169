"""An average of classifiers, and the prior and the likelihood that it implies."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.core.draws import Draws, Layout
from bayeszoo.inference.core.model_average import join_submodels, select_submodel
from bayeszoo.inference.data.classes import ClassPoints
from bayeszoo.inference.errors import InputError
from bayeszoo.models.averaging.selection import estimate_model_weights
from bayeszoo.models.averaging.weights import MODEL_TITLES, ModelWeights
from bayeszoo.models.likelihoods.base import LinearLabelLikelihood
from bayeszoo.models.logistic_classifier import LogisticClassifier
from bayeszoo.models.noisy_classifier import NoisyClassifier
from bayeszoo.models.priors.base import Prior

type Candidate = LogisticClassifier | NoisyClassifier


class MemberDraws(NamedTuple):
    """One member of the average: its posterior probability, its likelihood and its draws."""

    probability: float
    likelihood: LinearLabelLikelihood
    draws: Draws


class ModelAverage:
    """The `candidates` by name, whose weights are estimated from `seed` on first use."""

    def __init__(self, candidates: Mapping[str, Candidate], seed: int) -> None:
        self.candidates = candidates
        self.seed = seed

    @cached_property
    def weights(self) -> ModelWeights:
        return estimate_model_weights(self.candidates, self.seed)

    @cached_property
    def members(self) -> dict[str, Candidate]:
        """The candidates with nonzero posterior probability."""
        probabilities = self.weights.probabilities
        return {name: self.candidates[name] for name in probabilities if probabilities[name]}

    def select_member_draws(self, draws: Draws, name: str) -> MemberDraws:
        """Extract the member `name` from the joint `draws`."""
        probability = self.weights.probabilities[name]
        return MemberDraws(probability, self.members[name].likelihood, select_submodel(draws, name))

    def split_draws(self, draws: Draws) -> Iterator[MemberDraws]:
        """Extract every member from the joint `draws`."""
        return (self.select_member_draws(draws, name) for name in self.members)

    def join_draws(
        self, member_draws: dict[str, Draws], shape: Any, rng: np.random.Generator
    ) -> Draws:
        """Join the members' draws, with leading axes `shape`, and sample the indicator `model`."""
        probabilities = [self.weights.probabilities[name] for name in self.members]
        indicator = rng.choice(len(probabilities), shape, p=probabilities).astype(float)
        return join_submodels(member_draws) | {"model": indicator}


class AveragedPrior(Prior):
    """The variables of every member, and the index `model` of the member that a draw selects."""

    def __init__(self, average: ModelAverage) -> None:
        self.average = average

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        return self.average.candidates["logistic"].coords

    @cached_property
    def layout(self) -> Layout:  # type: ignore[override]
        layouts = {name: model.layout for name, model in self.average.members.items()}
        shapes = join_submodels({name: layout.shapes for name, layout in layouts.items()})
        dims = join_submodels({name: layout.dims for name, layout in layouts.items()})
        return Layout(shapes | {"model": ()}, dims | {"y": ["row"]}, self.coords)

    def sample_parameters(self, count: int, rng: np.random.Generator) -> Draws:
        raise InputError("an average has no one prior; each of `model.rivals` has its own")

    def compute_scalars(self, draws: Draws) -> Draws:
        member_scalars = {
            name: model.compute_scalars(select_submodel(draws, name))
            for name, model in self.average.members.items()
        }
        return join_submodels(member_scalars)

    def describe_settings(self, standardized: bool) -> dict[str, str]:
        line = self.average.candidates.get("line")
        flip_title = MODEL_TITLES["line" if line else "noisy_logistic"]
        settings = {"models": f"{MODEL_TITLES['logistic']} and {flip_title}"}
        if line:
            settings |= line.prior.describe_settings(standardized)
        return settings


class AveragedLikelihood(LinearLabelLikelihood):
    """The likelihood of the member that each draw selects.

    Predictions are averaged by the members' probabilities. The linear functions are those of the
    most probable member, because log odds and distances cannot be averaged.
    """

    def __init__(self, data: ClassPoints, average: ModelAverage) -> None:
        self.data = data
        self.average = average

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        log_likelihoods = [
            member.likelihood.compute_log_likelihood(member.draws, rows)
            for member in self.average.split_draws(draws)
        ]
        return _select_by_indicator(draws, log_likelihoods)

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        labels = [
            member.likelihood.simulate_observations(member.draws, rows, rng)
            for member in self.average.split_draws(draws)
        ]
        return _select_by_indicator(draws, labels)

    def predict(self, draws: Draws, X: Any) -> np.ndarray:
        weighted_predictions = [
            member.probability * member.likelihood.predict(member.draws, X)
            for member in self.average.split_draws(draws)
        ]
        return np.sum(weighted_predictions, axis=0)

    def compute_flip_probabilities(self, draws: Draws) -> np.ndarray:
        weighted_probabilities = [
            member.probability * member.likelihood.compute_flip_probabilities(member.draws)
            for member in self.average.split_draws(draws)
        ]
        return np.sum(weighted_probabilities, axis=0)

    @property
    def margin_name(self) -> str:
        return self.average.members[self.average.weights.favoured].likelihood.margin_name

    def compute_coefficients(self, draws: Draws) -> np.ndarray:
        member = self.average.select_member_draws(draws, self.average.weights.favoured)
        return member.likelihood.compute_coefficients(member.draws)

    def compute_mean_functions(self, draws: Draws) -> np.ndarray:
        member = self.average.select_member_draws(draws, self.average.weights.favoured)
        return member.likelihood.compute_mean_functions(member.draws)


def _select_by_indicator(draws: Draws, member_values: list[np.ndarray]) -> np.ndarray:
    """For each draw, select the values of the member that its `model` indexes."""
    return np.choose(draws["model"].astype(int)[..., None], member_values)
