"""Construction of a PyMC model that is restricted to the region where a hypothesis is true."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayeszoo.inference.general.space.coordinates import Space
from bayeszoo.inference.pymc_compat.private_api import register_rv_copy
from bayeszoo.inference.pymc_compat.terms import build_log_densities
from bayeszoo.inference.workflow.hypothesis.elimination import (
    EQUALITY_TOLERANCE,
    Substitution,
    Summaries,
    eliminate_constraints,
)
from bayeszoo.inference.workflow.hypothesis.parser import Constraint
from bayeszoo.inference.workflow.hypothesis.variables import (
    HypothesisVariable,
    replace_variables,
    substitute_entries,
    transform_to_bounds,
)

INDICATORS = {
    "=": lambda residual: abs(residual) < EQUALITY_TOLERANCE,
    ">": lambda residual: residual > 0,
    ">=": lambda residual: residual >= 0,
}


class RestrictedModel(NamedTuple):
    model: pm.Model
    flat_names: tuple[str, ...]
    """The names of the `pm.Flat` coordinates that replace the reparameterized variables."""


class Reparameterization(NamedTuple):
    values: list[Variable]
    log_jacobian: Variable


def build_restricted_model(
    space: Space,
    constraints: list[Constraint],
    summaries: Summaries,
    rvs: Sequence[Variable],
    potentials: Sequence[Variable],
) -> RestrictedModel:
    """Build a model whose evidence is the integral of `rvs` and `potentials` under `constraints`.

    Flat coordinates replace each reparameterized variable, and a potential replaces its prior. The
    other variables are copied unchanged, so that the estimator can still use their structure.
    """
    substitutions, unsolved_constraints = eliminate_constraints(constraints, summaries)
    variables = _select_reparameterized(space, list(summaries), substitutions)
    with pm.Model(model=None) as model:
        values, log_jacobian = _reparameterize_variables(variables, substitutions, summaries)
    flat_names = tuple(rv.name for rv in model.free_RVs)
    original_rvs = {block.value: block.rv.astype(block.value.dtype) for block in space.blocks}
    *values, log_jacobian = replace_variables([*values, log_jacobian], original_rvs)
    log_densities = build_log_densities(space.bindings)
    terms = [log_densities[variable.block.rv].sum() for variable in variables]
    terms += [
        pt.switch(INDICATORS[relation](residual), 0.0, -np.inf)
        for residual, relation in unsolved_constraints
    ]

    rv_values = {
        variable.block.rv: _mask_out_of_bounds(variable, value, summaries[variable].centre)
        for variable, value in zip(variables, values, strict=True)
    }
    copied_rvs = [rv for rv in rvs if rv not in rv_values]
    originals = [*copied_rvs, *potentials]
    copies = dict(zip(originals, replace_variables(originals, rv_values), strict=True))
    for rv in copied_rvs:
        register_rv_copy(model, copies[rv], rv, space.model)
    placeholder_values = {
        block.value: copies[block.rv].astype(block.value.dtype)
        for block in space.blocks
        if block.rv in copies
    }
    for variable, value in zip(variables, values, strict=True):
        placeholder_values[variable.block.value] = value
    with model:
        log_density = sum(replace_variables(terms, placeholder_values), log_jacobian)
        log_density = sum((copies[potential].sum() for potential in potentials), log_density)
        pm.Potential("the hypothesis", log_density)
    return RestrictedModel(model, flat_names)


def _mask_out_of_bounds(
    variable: HypothesisVariable, value: Variable, fallback: np.ndarray
) -> Variable:
    """Cast `value` to the dtype of `variable`, with `fallback` for entries outside its support.

    The prior density is zero there, and the children must not receive invalid parameters.
    """
    shape = variable.block.shape
    if variable.is_bounded:
        lower = variable.lower.reshape(shape)
        upper = variable.upper.reshape(shape)
        value = pt.switch((lower <= value) & (value <= upper), value, fallback.reshape(shape))
    return value.astype(variable.block.rv.dtype)


def _select_reparameterized(
    space: Space, variables: list[HypothesisVariable], substitutions: list[Substitution]
) -> list[HypothesisVariable]:
    """Return the continuous `variables` that must be replaced by flat coordinates.

    These are the pivots of `substitutions`; any with an unnormalized prior, so that its constant
    cancels for every choice of pivot; and their descendants, which would otherwise form a cycle.
    """
    selected: list[HypothesisVariable] = []
    for variable in variables:
        block = variable.block
        ancestor_rvs = space.find_ancestors([block.rv])
        is_descendant = any(other.block.rv in ancestor_rvs for other in selected)
        is_pivot = any(substitution.pivot.variable is variable for substitution in substitutions)
        if not block.discrete and (is_pivot or is_descendant or block.log_mass != 0):
            selected.append(variable)
    return selected


def _reparameterize_variables(
    variables: list[HypothesisVariable], substitutions: list[Substitution], summaries: Summaries
) -> Reparameterization:
    """Add flat coordinates for `variables` to the current model, and return their value graphs."""
    log_jacobian = sum((variable.log_jacobian for variable in variables), pt.zeros(()))
    *values, log_jacobian = substitute_entries(
        [*(variable.value for variable in variables), log_jacobian], list(summaries)
    )
    replacements = {other.entries: other.inverse for other in summaries if other not in variables}
    for substitution in substitutions:
        *values, log_jacobian = substitution.rewrite_graphs([*values, log_jacobian])
        log_jacobian += substitution.log_jacobian
        if substitution.coordinate is not None:
            variable, index = substitution.pivot
            replacements[substitution.coordinate] = pm.Flat(f"{variable.block.name}, entry {index}")
    pivots = [substitution.pivot for substitution in substitutions]
    for variable in variables:
        pivot_indices = [pivot.entry_index for pivot in pivots if pivot.variable is variable]
        free_indices = np.delete(np.arange(variable.block.size), pivot_indices)
        entries = pt.zeros(variable.block.size)
        if len(free_indices):
            summary = summaries[variable]
            bounded = transform_to_bounds(
                variable.get_bounds(free_indices),
                pm.Flat(variable.block.name, shape=len(free_indices)),
                summary.centre[free_indices],
                summary.search_scale[free_indices],
            )
            entries = entries[free_indices].set(bounded.value)
            log_jacobian += bounded.log_jacobian
        replacements[variable.entries] = entries
    *values, log_jacobian = replace_variables([*values, log_jacobian], replacements)
    return Reparameterization(values, log_jacobian)
