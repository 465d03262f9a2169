"""A record of a PyMC model that later `pm.set_data` calls and new variables do not affect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace

from bayeszoo.inference.pymc_compat.graphs import freeze_graph, get_shared_values
from bayeszoo.inference.pymc_compat.private_api import replace_rvs_by_values
from bayeszoo.inference.pymc_compat.tails import stabilize_logarithms
from bayeszoo.inference.pymc_compat.terms import (
    build_log_densities,
    create_bindings,
    create_placeholder,
    infer_static_shape,
)


class UnconstrainedDensity(NamedTuple):
    """Graphs of `point`, the concatenation of PyMC's unconstrained variables in model order."""

    point: Variable
    sizes: list[int]
    """The number of entries of `point` for each free variable."""
    values: list[Variable]
    """The constrained value of each free variable."""
    log_prior: Variable
    log_likelihood: Variable
    log_jacobian_and_potentials: Variable


class Snapshot:
    """The variables, transforms and shared values of a model at the time of construction."""

    def __init__(self, model: pm.Model) -> None:
        self.free_rvs = list(model.free_RVs)
        self.potentials = list(model.potentials)
        self.observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self.transforms = dict(model.rvs_to_transforms)
        self.data = {variable.name: variable for variable in model.data_vars}
        self.shared_values = get_shared_values(
            [*model.basic_RVs, *self.potentials, *self.observed.values(), *model.data_vars]
        )

    @property
    def data_changed(self) -> bool:
        """Whether any shared tensor differs from its recorded value."""
        return not all(
            np.array_equal(variable.get_value(borrow=True), value, equal_nan=True)
            for variable, value in self.shared_values.items()
        )

    @contextmanager
    def restore_data(self) -> Iterator[None]:
        """Set the model's shared tensors to their recorded values until the context exits."""
        current_values = {variable: variable.get_value() for variable in self.shared_values}
        try:
            for variable, value in self.shared_values.items():
                variable.set_value(value)
            yield
        finally:
            for variable, value in current_values.items():
                variable.set_value(value)

    @cached_property
    def placeholders(self) -> dict[Variable, Variable]:
        """An input tensor for each free variable."""
        frozen_rvs = freeze_graph(self.free_rvs, self.shared_values)
        return {
            rv: create_placeholder(frozen_rv)
            for rv, frozen_rv in zip(self.free_rvs, frozen_rvs, strict=True)
        }

    @cached_property
    def log_densities(self) -> dict[Variable, Variable]:
        """The elementwise log density of each free and observed variable."""
        bindings = create_bindings(self.observed, self.placeholders)
        return build_log_densities(bindings, self.shared_values)

    def substitute_placeholders(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Copy `graphs` with the placeholders replacing the free variables."""
        return replace_rvs_by_values(graphs, rvs_to_values=create_bindings({}, self.placeholders))

    def bind_free_variables(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Copy `graphs` with placeholders and frozen data. Observed variables remain random."""
        return freeze_graph(self.substitute_placeholders(graphs), self.shared_values)

    def bind_all_variables(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Like `bind_free_variables`, and also replace the observed variables with their data."""
        # Use one replacement: it copies the graph, so a second would not match the variables.
        bindings = create_bindings(self.observed, self.placeholders)
        bound_graphs = replace_rvs_by_values(graphs, rvs_to_values=bindings)
        return freeze_graph(bound_graphs, self.shared_values)

    def build_unconstrained_value(self, rv: Variable) -> Variable:
        """Return the unconstrained value of the free `rv` as a graph of the placeholders."""
        value = self.placeholders[rv]
        if transform := self.transforms[rv]:
            (value,) = self.bind_all_variables([transform.forward(value, *rv.owner.inputs)])
        return value

    def build_unconstrained_density(self) -> UnconstrainedDensity:
        """Return the terms of the joint log density as graphs of one unconstrained vector."""
        shapes = [
            infer_static_shape(self.build_unconstrained_value(rv)) or () for rv in self.free_rvs
        ]
        sizes = list(map(prod, shapes))
        point = pt.tensor(dtype="float64", shape=(sum(sizes),))
        extra_terms = stabilize_logarithms(self.bind_all_variables(self.potentials))
        values = {}
        ends = np.cumsum(sizes)
        for rv, shape, end, size in zip(self.free_rvs, shapes, ends, sizes, strict=True):
            value = point[end - size : end].reshape(shape)
            if transform := self.transforms[rv]:
                backward = transform.backward(value, *rv.owner.inputs)
                log_jacobian = transform.log_jac_det(value, *rv.owner.inputs)
                value, log_jacobian = self.bind_all_variables([backward, log_jacobian])
                extra_terms.append(log_jacobian)
            placeholder = self.placeholders[rv]
            values[placeholder] = placeholder.type.filter_variable(value)
        graphs = [
            *values,
            _sum_terms([self.log_densities[rv] for rv in self.free_rvs]),
            _sum_terms([self.log_densities[rv] for rv in self.observed]),
            _sum_terms(extra_terms),
        ]
        # Substitute in reverse order: a transform's bound may depend on an earlier variable.
        for placeholder, value in reversed(values.items()):
            graphs = clone_replace(graphs, {placeholder: value})
        *value_graphs, log_prior, log_likelihood, log_extra = graphs
        return UnconstrainedDensity(
            point, sizes, value_graphs, log_prior, log_likelihood, log_extra
        )


def _sum_terms(terms: Sequence[Variable]) -> Variable:
    """Return the scalar sum of all entries of `terms`."""
    return sum((term.sum() for term in terms), pt.zeros(()))
