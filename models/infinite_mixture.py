"""A Dirichlet process mixture. Run this file to infer the number of clusters in a dozen points."""

import math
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
from bayeszoo.inference.families.mixture.weight_priors import StickBreaking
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

MAX_TRUNCATION_PROBABILITY = 1e-6
"""The prior probability that any row is assigned to the last component."""
MAX_EXACT_CLUSTER_COUNT = 15
"""The truncation exceeds this, so that the exact sum over partitions omits none."""
MAX_SPARE_COMPONENT_COUNT = 100
"""Components added to the minimum, for data with more clusters than the prior expects."""
MAX_COMPONENT_COUNT = 1000


class InfiniteMixture(TableModel[Points, ExactMixture]):
    """Infinitely many Gaussians, each with a Beta(1, α) fraction of the remaining weight.

    The number of clusters is unknown, and the order of the sticks gives the posterior many modes.

    Args:
        concentration: α. A larger one expects more clusters.
        truncation: The components that the graph and the draws keep. The last takes all remaining
            weight, at a cost within `truncation_bound`. The exact posterior is not truncated.
        X, spread, shrinkage, covariance, standardize, learned: As in `bz.FiniteMixture`.

    >>> bz.InfiniteMixture([1.0, 1.1, 0.9, 5.0, 5.1, 4.9]).exact().cluster_count.argmax().item()
    2
    """

    title = "Infinite Gaussian mixture"
    zoo_name = "InfiniteMixture"
    prior: MixturePrior

    def __init__(
        self,
        X: Any,
        concentration: float = 1,
        *,
        spread: float | None = None,
        shrinkage: float | None = None,
        covariance: Covariance = None,
        standardize: bool = True,
        truncation: int | None = None,
        learned: dict[str, Any] | None = None,
    ) -> None:
        self.concentration = validate_range("concentration", concentration, 0.01, 20)
        data = Points.from_table(X, standardize)
        validate_mixture_data(data)
        # The truncation depends on the learned prior, so empirical Bayes uses a generous one.
        pilot_weights = StickBreaking(self.concentration, MAX_SPARE_COMPONENT_COUNT)
        settings = resolve_component_settings(
            data, pilot_weights, spread, shrinkage, covariance, learned
        )
        self.truncation = _resolve_truncation(
            truncation, data, self.concentration, settings.learned
        )
        self.stick_breaking = StickBreaking(self.concentration, self.truncation)
        prior = MixturePrior(data, self.stick_breaking, settings)
        super().__init__(data, prior, MixtureLikelihood(prior.mixture), standardize)
        self.mixture = prior.mixture
        self.spread = settings.spread
        self.shrinkage = settings.shrinkage
        self.covariance = settings.covariance
        self.learned = settings.learned
        self.longest_chain = estimate_max_chain_length(prior)

    def build(self) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        from bayeszoo.models.mixture_graph import add_components, add_observations

        sticks = pm.Beta("sticks", 1, self.concentration, dims="stick")
        remaining_weight = pt.exp(pt.concatenate([pt.zeros(1), pt.cumsum(pt.log1p(-sticks))]))
        fractions = pt.concatenate([sticks, pt.ones(1)])
        weights = pm.Deterministic("weights", fractions * remaining_weight, dims="component")
        components = add_components(self.mixture, self.layout.dims)
        add_observations(self.mixture, weights, components, self.layout.dims)

    @classmethod
    def example(cls) -> Self:
        points, _ = simulate_clusters()
        return cls(points)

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

    @property
    def truncation_bound(self) -> float:
        """An upper bound on the probability that any row is assigned to the last component.

        The truncation has no other effect on the data. The probability is under the posterior if
        that is known exactly, and otherwise under the prior.
        """
        if exact := self.find_exact():
            return self.stick_breaking.compute_posterior_bound(exact.cluster_count)
        return self.stick_breaking.compute_prior_bound(self.n)

    def describe_settings(self) -> dict[str, str]:
        return super().describe_settings() | {
            "concentration": f"{self.concentration:g}",
            "truncation": f"{self.truncation} components",
        }

    @property
    def options(self) -> dict[str, Any]:
        return {
            "concentration": self.concentration,
            "spread": self.spread,
            "shrinkage": self.shrinkage,
            "covariance": self.covariance,
            "standardize": self.standardize,
            "truncation": self.truncation,
            "learned": self.learned,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            Points.from_state(state),
            concentration=state["concentration"],
            spread=state["spread"],
            shrinkage=state["shrinkage"],
            covariance=state.get("covariance"),  # not in format 1
            standardize=state["standardize"],
            truncation=state["truncation"],
            learned=state.get("learned"),  # not in format 1
        )


def _resolve_truncation(
    truncation: int | None, data: Points, concentration: float, learned: dict[str, Any] | None
) -> int:
    """Validate `truncation`, or if it is None choose one from `data` and the `learned` prior."""
    row_count = len(data.raw)
    log_decay_per_component = math.log1p(1 / concentration)
    log_required_decay = math.log(row_count / MAX_TRUNCATION_PROBABILITY)
    min_truncation = max(
        1 + math.ceil(log_required_decay / log_decay_per_component),
        min(row_count, MAX_EXACT_CLUSTER_COUNT) + 2,
    )
    if truncation is None:
        spare_count = 2 * learned["clusters"] if learned else math.isqrt(row_count) * data.dimension
        truncation = min_truncation + min(spare_count, row_count, MAX_SPARE_COMPONENT_COUNT)
    truncation = validate_integer("truncation", truncation, min_truncation)
    validate_range("truncation", truncation, min_truncation, MAX_COMPONENT_COUNT)
    return truncation


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(InfiniteMixture.example(), "infinite_mixture")
