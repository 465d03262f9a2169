"""The adapter from a user's `pm.Model` to the `Model` interface."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn, Self

from bayeszoo.inference.core.model import AnyModel, Model
from bayeszoo.inference.errors import InputError


class UserModel(Model):
    """A `pm.Model` that is built already."""

    packages: tuple[str, ...] = ()
    """The libraries that built the graph, besides PyMC."""
    notes: tuple[str, ...] = ()
    """Sentences that are appended to its evidence's notes."""
    improper: tuple[str, ...] = ()
    """The variables whose priors are known to cancel in a ratio of evidences."""

    def __init__(self, model: Any) -> None:
        from bayeszoo.inference.core.graph import Graph

        self.graph = Graph(model)
        self.title = model.name or "PyMC model"

    def build(self) -> None:
        raise NotImplementedError

    @property
    def specification(self) -> str:
        """The priors and the likelihood, for a methods section."""
        from bayeszoo.inference.workflow.graph_description import describe_distributions

        return "; ".join(describe_distributions(self.pymc, self.graph.snapshot))

    def get_quantities(self) -> dict[str, Any]:
        """Return the graph of each variable and deterministic, in the user's parameterization."""
        return {variable.name: variable for variable in self.pymc.unobserved_RVs}

    def to_graph_variables(self, idata: Any) -> Any:
        """Convert `idata` from the user's parameterization to the graph's."""
        return idata

    def wrap_draws(self, draws: Callable[[], Any]) -> Callable[[], Any]:
        """Wrap the function `draws`, so that its result is in the user's parameterization."""
        return draws

    def get_state(self) -> NoReturn:
        raise InputError(
            "a pm.Model cannot be saved or rebuilt; use fit.idata.to_netcdf, or subclass bz.Model"
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate


def as_model(model: Any) -> AnyModel:
    """Return a `Model` unchanged, and wrap a `pm.Model` in that interface."""
    if isinstance(model, Model):
        return model
    # A caller with a pm.Model has imported PyMC already, and other callers avoid the import.
    if "pymc" in sys.modules and isinstance(model, sys.modules["pymc"].Model):
        mark = next((rv.tag.bayeszoo for rv in model.free_RVs if hasattr(rv.tag, "bayeszoo")), None)
        # A graph that needs its model's own step needs its estimator too.
        return mark.owner if mark and mark.matches_model(model) else UserModel(model)
    raise InputError(f"expected a model of the zoo or a pm.Model, not {type(model).__name__}")
