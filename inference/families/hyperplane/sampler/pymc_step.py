"""The hyperplane sampler as a PyMC step method, which `pm.sample` assigns automatically."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph import ancestors

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.graph import list_density_terms
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.families.hyperplane.sampler.chain import HyperplaneSampler
from bayeszoo.inference.pymc_compat.step_registration import (
    BlockedStep,
    Competence,
    StepMethodState,
    register_step_method,
)


class ClassifierTag(NamedTuple):
    """Stored on a classifier's free variables, with the density `terms` of the original graph."""

    owner: Model
    sampler: HyperplaneSampler
    terms: list[tuple[Any, ...]]
    initial_plane: np.ndarray

    def matches_model(self, model: pm.Model) -> bool:
        """Return whether the density of `model` is unchanged since it was tagged."""
        return list_density_terms(model) == self.terms

    def is_full_conditional(self, value_variables: list[Any], model: pm.Model) -> bool:
        """Return whether the sampler targets the full conditional of `value_variables`."""
        current_terms = list_density_terms(model)
        tagged_values = {rv: value for rv, value, _ in self.terms if rv in model.free_RVs}
        added_variables = [term[0] for term in current_terms if term not in self.terms]
        return (
            all(term in current_terms for term in self.terms)
            and set(value_variables) == set(tagged_values.values())
            and {*tagged_values, *value_variables}.isdisjoint(ancestors(added_variables))
        )


def tag_free_variables(owner: Model, sampler: HyperplaneSampler, initial_plane: np.ndarray) -> None:
    """Tag the free variables of the model in context, so that they get a `HyperplaneStep`."""
    model = pm.modelcontext(None)
    for variable in model.free_RVs:
        terms = list_density_terms(model)
        variable.tag.bayeszoo = ClassifierTag(owner, sampler, terms, initial_plane)


def _evaluate_without_nan(log_density: Callable[[np.ndarray], float], point: np.ndarray) -> float:
    """Evaluate `log_density` at `point`, replacing NaN by −inf."""
    return np.fmax(log_density(point), -np.inf)


@register_step_method
class HyperplaneStep(BlockedStep):
    """A blocked update of a linear classifier's boundary and noise rate.

    A chain that starts at the graph's default point is first initialized by simulated annealing.
    If the graph has gained a term that involves these variables, `pm.Slice` is returned instead.
    """

    name = "hyperplane"
    _state_class = StepMethodState

    def __new__(cls, vars: Any, *, model: pm.Model, **options: Any) -> Any:
        if model.values_to_rvs[vars[0]].tag.bayeszoo.is_full_conditional(vars, model):
            return super().__new__(cls, vars, model=model, **options)
        fallback = pm.Slice(vars, model=model, **options | {"blocked": True})
        # Outside the prior's support a user's term may be NaN, which Slice would accept.
        fallback.logp = partial(_evaluate_without_nan, fallback.logp)
        return fallback

    def __init__(self, vars: Any, *, model: pm.Model, **_: Any) -> None:
        self.vars = vars
        self.var_names = [variable.name for variable in vars]
        self.tag: ClassifierTag = model.values_to_rvs[vars[0]].tag.bayeszoo
        self.default_tune_steps = self.tag.owner.tune
        self.setup_chain(np.random.default_rng(), 0, 0)
        if self.tag.owner.rules_out_data:
            self.tag.sampler.separator  # noqa: B018  (raises InputError for inseparable data)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._tune = tune
        self._chain: Generator[Draws, np.ndarray | None] | None = None

    def step(self, point: Draws) -> tuple[Draws, list[dict[str, Any]]]:
        """Return the next buffered draw. The buffer is discarded if `point` is not the last one."""
        if self._chain is None:
            chain_rng, self._derived_rng = self.rng.spawn(2)
            plane = self._extract_plane(point)
            is_default = np.allclose(plane, self.tag.initial_plane, rtol=1e-12, atol=1e-12)
            start = None if is_default else plane
            self._chain = self.tag.sampler.iterate_chain(chain_rng, self._tune, start)
            self._buffer = self._iterate_draws(next(self._chain))
        elif point["offset"] != self._last_draw["offset"] or not np.array_equal(
            point["direction"], self._last_draw["direction"]
        ):
            self._buffer = self._iterate_draws(self._chain.send(self._extract_plane(point)))
        while not (draw := next(self._buffer, None)):
            self._buffer = self._iterate_draws(next(self._chain))
        self._last_draw: Draws = draw
        return point | draw, [{}]

    def _extract_plane(self, point: Draws) -> np.ndarray:
        """Convert the PyMC `point` to (normal, offset / radius)."""
        normal = point["direction"] / np.linalg.norm(point["direction"])
        return np.append(normal, point["offset"] / self.tag.sampler.problem.radius)

    def _iterate_draws(self, block: Draws) -> Iterator[Draws]:
        """Split `block` into single draws of the step's value variables."""
        block = self.tag.owner.add_derived_variables(block, self._derived_rng)
        rows = zip(*(block[name] for name in self.var_names), strict=True)
        return (dict(zip(self.var_names, map(np.asarray, row), strict=True)) for row in rows)

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        return Competence.IDEAL if hasattr(var.tag, "bayeszoo") else Competence.INCOMPATIBLE
