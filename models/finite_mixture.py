"""A mixture of a fixed number of Gaussians. Run this file to fit three to a dozen points."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws, SamplerRun
from bayeszoo.inference.core.results import Estimator, PointEstimate
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.mixture.evidence import estimate_particle_evidence
from bayeszoo.inference.families.mixture.exact.posterior import ExactMixture
from bayeszoo.inference.families.mixture.weight_priors import Dirichlet
from bayeszoo.inference.utils.arguments import validate_integer, validate_range
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import simulate_clusters
from bayeszoo.models.likelihoods.mixture import MixtureLikelihood
from bayeszoo.models.priors.mixture import (
    Covariance,
    MixturePrior,
    resolve_component_settings,
    validate_mixture_data,
)
from bayeszoo.models.solvers.mixture import (
    NO_MODES_MESSAGE,
    estimate_max_chain_length,
    sample_mixture_chains,
)

MAX_COMPONENT_COUNT = 100


class FiniteMixture(TableModel[Points, ExactMixture]):
    """Each row comes from one of K Gaussians, whose weights have a Dirichlet prior.

    Each mode of the posterior has K! relabelled copies, and components may be empty.

    Args:
        X: The rows, as an array or a data frame.
        components: K.
        concentration: The Dirichlet's parameter for each component.
        spread: A component's sd is near this, in scaled units, and every column is Gaussian. By
            default the components' size and shape are learned, and binary columns are Bernoulli.
        shrinkage: The number of rows that the prior on a component's mean is worth. By default
            it is learned, or with `spread` 0.1.
        covariance: "full", or "diagonal" for columns that are independent within a component.
            By default full, or with `spread` diagonal.
        standardize: Whether to centre each column and divide it by its sd.
        learned: An earlier model's `learned` prior, in scaled units, to use as it is.

    >>> bz.FiniteMixture([1.0, 1.1, 0.9, 5.0, 5.1, 4.9], 2).exact().cluster_count.argmax().item()
    2
    """

    title = "Finite Gaussian mixture"
    zoo_name = "FiniteMixture"
    prior: MixturePrior

    def __init__(
        self,
        X: Any,
        components: int,
        concentration: float = 1,
        *,
        spread: float | None = None,
        shrinkage: float | None = None,
        covariance: Covariance = None,
        standardize: bool = True,
        learned: dict[str, Any] | None = None,
    ) -> None:
        self.components = validate_integer("components", components, minimum=1)
        validate_range("components", components, 1, MAX_COMPONENT_COUNT)
        self.concentration = validate_range("concentration", concentration, 0.01, 100)
        data = Points.from_table(X, standardize)
        validate_mixture_data(data)
        weights = Dirichlet(self.components, self.concentration)
        settings = resolve_component_settings(data, weights, spread, shrinkage, covariance, learned)
        prior = MixturePrior(data, weights, settings)
        super().__init__(data, prior, MixtureLikelihood(prior.mixture), standardize)
        self.mixture = prior.mixture
        self.spread = settings.spread
        self.shrinkage = settings.shrinkage
        self.covariance = settings.covariance
        self.learned = settings.learned
        self.longest_chain = estimate_max_chain_length(prior)

    def build(self) -> None:
        import pymc as pm

        from bayeszoo.models.mixture_graph import add_components, add_observations

        if self.components == 1:
            weights = pm.Deterministic("weights", pm.math.ones(1), dims="component")
        else:
            concentrations = np.full(self.components, self.concentration)
            weights = pm.Dirichlet("weights", concentrations, dims="component")
        components = add_components(self.mixture, self.layout.dims)
        add_observations(self.mixture, weights, components, self.layout.dims)

    @classmethod
    def example(cls) -> Self:
        points, _ = simulate_clusters()
        return cls(points, 3)

    def solve(self) -> ExactMixture:
        return ExactMixture(self, self.mixture)

    def sample_chains(
        self, lengths: Iterable[int], chains: int, rng: np.random.Generator, tune: int, cores: int
    ) -> Iterator[SamplerRun]:
        return sample_mixture_chains(self, self.mixture, lengths, chains, rng, tune, cores)

    def estimators(self) -> dict[str, Estimator]:
        return {"particles": partial(estimate_particle_evidence, self, self.mixture)}

    def find_modes(self, draws: Draws) -> tuple[PointEstimate, PointEstimate]:
        raise InputError(NO_MODES_MESSAGE)

    def describe_settings(self) -> dict[str, str]:
        components = f"{self.components}, with Dirichlet({self.concentration:g}) weights"
        return super().describe_settings() | {"components": components}

    @property
    def options(self) -> dict[str, Any]:
        return {
            "components": self.components,
            "concentration": self.concentration,
            "spread": self.spread,
            "shrinkage": self.shrinkage,
            "covariance": self.covariance,
            "standardize": self.standardize,
            "learned": self.learned,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            Points.from_state(state),
            components=state["components"],
            concentration=state["concentration"],
            spread=state["spread"],
            shrinkage=state["shrinkage"],
            covariance=state.get("covariance"),  # not in format 1
            standardize=state["standardize"],
            learned=state.get("learned"),  # not in format 1
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(FiniteMixture.example(), "finite_mixture")
