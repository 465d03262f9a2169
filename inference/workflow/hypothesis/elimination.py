"""Variable elimination: a change of variables under which the constraints are always satisfied.

Each constraint is solved for one entry in which it is linear. An equality fixes that entry, and an
inequality bounds it. The remaining integrand is smooth, even for a region far in a tail.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.shape import Shape

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.general.marginalization.structure import is_linear
from bayeszoo.inference.pymc_compat.families import POINT_MASS_OPS
from bayeszoo.inference.pymc_compat.graphs import build_interpreter, get_scalar_op
from bayeszoo.inference.pymc_compat.private_api import Shape_i, ViewOp
from bayeszoo.inference.workflow.hypothesis.parser import Constraint
from bayeszoo.inference.workflow.hypothesis.variables import (
    Bound,
    HypothesisVariable,
    replace_variables,
    substitute_entries,
    transform_to_bounds,
)

# A slope below this magnitude is treated as rounding error.
MIN_SLOPE = 1e-12
# The absolute tolerance on the residual of an equality.
EQUALITY_TOLERANCE = 1e-9
# Scalar Ops that are constant on an interval, so that their output can have a point mass.
LOCALLY_CONSTANT_OPS = (*POINT_MASS_OPS["clip"], *POINT_MASS_OPS["round"], type(pt.sign.scalar_op))


class DrawSummary(NamedTuple):
    """The distribution of a variable's entries in the full model. It affects only efficiency."""

    probes: np.ndarray
    """A few draws at which slopes are evaluated, shape (probe_count, size)."""
    centre: np.ndarray
    sd: np.ndarray
    search_scale: np.ndarray
    """The distance from `centre` over which to search for modes."""


type Summaries = dict[HypothesisVariable, DrawSummary]


class Pivot(NamedTuple):
    """The entry of a variable that a constraint is solved for."""

    variable: HypothesisVariable
    entry_index: int


class LinearSolution(NamedTuple):
    """The value of a pivot at which a residual is 0, and the residual's slope in the pivot."""

    zero: Variable
    slope: Variable


class Substitution(NamedTuple):
    """A pivot's `value`, as a graph of later pivots and, for an inequality, a new `coordinate`."""

    pivot: Pivot
    value: Variable
    log_jacobian: Variable
    coordinate: Variable | None = None

    def rewrite_graphs(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Copy `graphs` with `value` replacing the pivot entry."""
        entries = self.pivot.variable.entries
        return replace_variables(graphs, {entries: entries[self.pivot.entry_index].set(self.value)})


class Elimination(NamedTuple):
    substitutions: list[Substitution]
    """To be applied in order."""
    unsolved_constraints: list[Constraint]
    """To be imposed as indicator functions."""


def find_dependents(graph: Variable, inputs: Sequence[Variable]) -> dict[Variable, list[Variable]]:
    """Map each variable in `graph` that depends on `inputs` to its operands that do."""
    dependents: dict[Variable, list[Variable]] = {variable: [] for variable in inputs}
    for node in toposort([graph]):
        operands = [operand for operand in node.inputs if operand in dependents]
        if operands and not isinstance(node.op, Shape | Shape_i):
            dependents |= dict.fromkeys(node.outputs, operands)
    return {variable: operands for variable, operands in dependents.items() if operands}


def is_linear_in(graph: Variable, inputs: Sequence[Variable]) -> bool:
    """Return whether `graph` is jointly affine in `inputs`."""
    return all(
        isinstance(variable.owner.op, ViewOp) or is_linear(variable, operands)
        for variable, operands in find_dependents(graph, inputs).items()
    )


class Residual:
    """The residual `graph` of `constraint`, with its values and slopes at the probe draws."""

    def __init__(self, graph: Variable, summaries: Summaries, constraint: Constraint) -> None:
        self.constraint = constraint
        inputs = [variable.entries for variable in summaries]
        self.linear_variables = [
            variable for variable in summaries if is_linear_in(graph, [variable.entries])
        ]
        gradients = pt.grad(graph, inputs, disconnected_inputs="ignore", null_gradients="return")
        evaluate_graph = build_interpreter(inputs, [graph, *gradients])
        probes = zip(*(summary.probes for summary in summaries.values()), strict=True)
        results = [evaluate_graph(*probe) for probe in probes]
        self.values, *slopes = map(np.array, zip(*results, strict=True))
        self.slopes = dict(zip(summaries, slopes, strict=True))
        self.is_affine = is_linear_in(graph, inputs)
        if self.is_affine:
            # Use explicit coefficients, so that repeated substitution does not grow the graph.
            intercept, *_ = evaluate_graph(*(np.zeros(entries.type.shape) for entries in inputs))
            terms = [
                (slope[0] * entries).sum()
                for slope, entries in zip(slopes, inputs, strict=True)
                if slope.any()
            ]
            graph = sum(terms, pt.constant(intercept))
        self.graph = graph

    def depends_on(self, pivot: Pivot) -> bool:
        return bool(self.slopes[pivot.variable][:, pivot.entry_index].any())

    def solve_for(self, pivot: Pivot) -> LinearSolution:
        """Solve `graph` = 0 for `pivot`, in which it must be linear."""
        variable, index = pivot
        entries = variable.entries
        slope = pt.constant(self.slopes[variable][0, index])
        if not self.is_affine:
            (slope,) = replace_variables(
                [pt.grad(self.graph, entries)[index]], {entries: pt.zeros(entries.type.shape)}
            )
        (intercept,) = replace_variables([self.graph], {entries: entries[index].set(0)})
        return LinearSolution(-intercept / slope, slope)


def eliminate_constraints(constraints: list[Constraint], summaries: Summaries) -> Elimination:
    """Solve the scalar `constraints` for entries of the variables in `summaries`."""
    variables = list(summaries)
    residuals = []
    unsolved = []
    for constraint in constraints:
        (graph,) = substitute_entries([constraint.residual], variables)
        dependents = find_dependents(graph, [variable.entries for variable in variables])
        if all(map(_is_continuous, dependents)):
            residuals.append(Residual(graph, summaries, constraint))
        elif constraint.relation != "=" or _has_only_discrete_inputs(graph, variables):
            unsolved.append(constraint)
        else:
            raise InputError("an equality is tested on a quantity that may have a point mass")

    substitutions = []
    while equality := next((item for item in residuals if item.constraint.relation == "="), None):
        residuals.remove(equality)
        if (substitution := _solve_equality(equality, summaries)) is None:
            continue
        substitutions.append(substitution)
        for index, residual in enumerate(residuals):
            if residual.depends_on(substitution.pivot):
                (graph,) = substitution.rewrite_graphs([residual.graph])
                residuals[index] = Residual(graph, summaries, residual.constraint)

    while pivot := _choose_pivot(residuals, summaries):
        active = [residual for residual in residuals if residual.depends_on(pivot)]
        residuals = [residual for residual in residuals if residual not in active]
        linear = [residual for residual in active if pivot.variable in residual.linear_variables]
        unsolved += [residual.constraint for residual in active if residual not in linear]
        substitutions.append(_solve_inequalities(linear, pivot, summaries[pivot.variable]))
    return Elimination(substitutions, unsolved + [residual.constraint for residual in residuals])


def _solve_equality(equality: Residual, summaries: Summaries) -> Substitution | None:
    """Return the substitution that makes `equality` 0, or None if it is identically 0."""
    if not any((abs(slopes) > MIN_SLOPE).any() for slopes in equality.slopes.values()):
        if not np.allclose(equality.values, 0, atol=EQUALITY_TOLERANCE):
            raise InputError("the hypothesis contradicts itself, or the model")
        return None
    if not (pivot := _choose_pivot([equality], summaries)):
        raise InputError(
            "an equality must be linear in some variable, which is neither ordered nor a "
            "simplex; state it on the variables themselves, or test a narrow interval"
        )
    solution = equality.solve_for(pivot)
    return Substitution(pivot, solution.zero, -pt.log(abs(solution.slope)))


def _solve_inequalities(
    inequalities: list[Residual], pivot: Pivot, summary: DrawSummary
) -> Substitution:
    """Return the substitution that confines `pivot` to its support and to `inequalities`."""
    variable, index = pivot
    coordinate = pt.scalar(dtype="float64")
    solutions = [inequality.solve_for(pivot) for inequality in inequalities]
    bounds = [Bound(zero, is_lower=slope > 0, is_upper=slope < 0) for zero, slope in solutions]
    bounds += variable.get_bounds(index)
    value, log_jacobian = transform_to_bounds(
        bounds, coordinate, summary.centre[index], summary.search_scale[index]
    )
    return Substitution(pivot, value, log_jacobian, coordinate)


def _is_continuous(variable: Variable) -> bool:
    """Return whether `variable` is a float64 whose Op cannot create a point mass."""
    is_locally_constant = isinstance(get_scalar_op(variable), LOCALLY_CONSTANT_OPS)
    return variable.dtype == "float64" and not is_locally_constant


def _has_only_discrete_inputs(graph: Variable, variables: list[HypothesisVariable]) -> bool:
    return not any(
        find_dependents(graph, [variable.entries])
        for variable in variables
        if not variable.block.discrete
    )


def _choose_pivot(residuals: list[Residual], summaries: Summaries) -> Pivot | None:
    """Return the entry to solve for, or None if no residual is linear in any entry.

    Prefers an unbounded entry, then one in the fewest `residuals`, then the one with the largest
    slope times standard deviation, whose elimination leaves the best-conditioned integrand.
    """
    if not residuals:
        return None
    priorities = {}
    for variable, summary in summaries.items():
        slopes = np.array([np.median(abs(item.slopes[variable]), axis=0) for item in residuals])
        linear_slopes = slopes[[variable in residual.linear_variables for residual in residuals]]
        for index in np.flatnonzero((linear_slopes > MIN_SLOPE).any(axis=0)):
            residual_count = np.count_nonzero(slopes[:, index])
            sensitivity = linear_slopes[:, index].max() * summary.sd[index]
            pivot = Pivot(variable, int(index))
            priorities[pivot] = (variable.is_bounded, residual_count, -sensitivity)
    return min(priorities, key=priorities.__getitem__, default=None)
