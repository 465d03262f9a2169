"""The exact posterior of an average of models that each have one."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation, Moments
from bayeszoo.inference.core.model import Exact, Model
from bayeszoo.inference.core.results import Evidence


def join_submodels[T](submodels: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    """Merge `submodels` into one mapping, keyed "submodel::name" as in nested PyMC models."""
    return {
        f"{submodel}::{name}": value
        for submodel, values in submodels.items()
        for name, value in values.items()
    }


def select_submodel[T](prefixed_values: Mapping[str, T], submodel: str) -> dict[str, T]:
    """Return the entries of `submodel`, without their prefix."""
    prefix = f"{submodel}::"
    return {
        name.removeprefix(prefix): value
        for name, value in prefixed_values.items()
        if name.startswith(prefix)
    }


class ExactAverage(Exact):
    """Each model's variables follow its own posterior. `join_draws` joins the models' draws."""

    def __init__(
        self,
        model: Model,
        submodels: Mapping[str, Exact],
        probabilities: Mapping[str, float],
        join_draws: Callable[[dict[str, Draws], int, np.random.Generator], Draws],
        evidence: Evidence,
    ) -> None:
        self.model = model
        self.submodels = submodels
        self._join_draws = join_draws
        self._probabilities = probabilities
        self._evidence = evidence
        self.log_evidence = evidence.log_evidence
        self.error = evidence.error
        self.relative_error = max(submodel.relative_error for submodel in submodels.values())

    @property
    def accuracy(self) -> float:
        return self._evidence.accuracy

    @property
    def accuracy_error(self) -> float:
        return self._evidence.accuracy_error

    @cached_property
    def moments(self) -> dict[str, Moments]:
        return join_submodels({name: submodel.moments for name, submodel in self.submodels.items()})

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return join_submodels(
            {
                name: submodel.cdf(select_submodel(points, name))
                for name, submodel in self.submodels.items()
            }
        )

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        submodels = {name: submodel.draw(count, rng) for name, submodel in self.submodels.items()}
        return self._join_draws(submodels, count, rng)

    def predict(self, X: Any = None) -> Any:
        return sum(
            self._probabilities[name] * submodel.predict(X)
            for name, submodel in self.submodels.items()
        )

    def build_predictive_expectations(self) -> list[Expectation]:
        return [
            expectation._replace(
                quantity=f"{name}::{expectation.quantity}",
                source=partial(select_submodel, submodel=name),
            )
            for name, submodel in self.submodels.items()
            for expectation in submodel.build_predictive_expectations()
        ]
