"""A text description of a PyMC model's distributions, with their parameters and constants."""

import inspect

import numpy as np
import pymc as pm
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorType

from bayeszoo.inference.pymc_compat.families import get_family
from bayeszoo.inference.pymc_compat.graphs import build_interpreter, freeze_graph, is_random
from bayeszoo.inference.pymc_compat.private_api import get_truncated_base
from bayeszoo.inference.pymc_compat.snapshot import Snapshot

MAX_LISTED_VALUES = 6  # a longer constant is summarized by its range


def describe_distributions(model: pm.Model, snapshot: Snapshot) -> list[str]:
    """Return a statement such as "mu ~ Normal(mu=0, sigma=1)" for each variable and potential."""
    named = [*snapshot.free_rvs, *snapshot.observed, *model.deterministics]

    def describe_value(graph: Variable) -> str:
        if not is_random(graph):
            (constant,) = build_interpreter([], freeze_graph([graph], snapshot.shared_values))()
            return _format_constant(constant)
        while graph not in named and type(graph.owner.op).__name__ == "DimShuffle":
            graph = graph.owner.inputs[0]
        if graph in named:
            return graph.name
        if hasattr(graph.owner.op, "ndim_supp"):
            return describe_distribution(graph)
        dependencies = set(ancestors([graph], blockers=named))
        return f"f({', '.join(variable.name for variable in named if variable in dependencies)})"

    def describe_distribution(rv: Variable) -> str:
        op = rv.owner.op
        distribution_class = _find_distribution_class(rv)
        if base := get_truncated_base(op):
            *inputs, lower, upper = rv.owner.inputs
            inner = describe_distribution(base.make_node(*inputs).default_output())
            return (
                f"Truncated({inner}, lower={describe_value(lower)}, upper={describe_value(upper)})"
            )
        if getattr(op, "extended_signature", hasattr(op, "dist_params")):
            parts = list(map(describe_value, op.dist_params(rv.owner)))
        else:
            parts = [describe_value(x) for x in rv.owner.inputs if isinstance(x.type, TensorType)]
        # PyMC stores a Gamma's scale where users write its rate, so bare numbers would mislead.
        labels = (
            list(inspect.signature(distribution_class.logp).parameters)[1:]
            if hasattr(distribution_class, "logp")
            else []
        )
        if len(labels) == len(parts):
            parts = [f"{label}={part}" for label, part in zip(labels, parts, strict=True)]
        name = get_family(op) if distribution_class is object else distribution_class.__name__
        return f"{name.lstrip('_')}({', '.join(parts)})"

    statements = [
        f"{rv.name} ~ {describe_distribution(rv)}"
        for rv in [*snapshot.free_rvs, *snapshot.observed]
    ]
    return statements + [f"the potential {potential.name}" for potential in snapshot.potentials]


def _find_distribution_class(rv: Variable) -> type:
    classes = (getattr(pm, name) for name in pm.distributions.__all__)
    return next(
        (
            distribution_class
            for distribution_class in classes
            if getattr(distribution_class, "rv_type", None) is type(rv.owner.op)
        ),
        object,
    )


def _format_constant(values: np.ndarray) -> str:
    flat = np.ravel(values)
    if len(np.unique(flat)) == 1:
        return f"{flat[0]:.6g}"
    if len(flat) > MAX_LISTED_VALUES:
        return f"{len(flat):,} values from {flat.min():.6g} to {flat.max():.6g}"
    return f"[{', '.join(f'{value:.6g}' for value in flat)}]"
