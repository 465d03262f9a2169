"""Graph analysis of how a log density depends on a set of variables, the latent effects.

The required form is a weighted sum of summands, each an elementwise function of one predictor,
which is an array that is linear in the effects. A summand is either the predictor's square (a
Gaussian term) or any other function of it (a site, as in expectation propagation).
"""

from collections.abc import Sequence
from typing import NamedTuple

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Constant, Variable, ancestors, clone_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import ExtractDiag, Split
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor

from bayeszoo.inference.general.protocol import NotApplicableError
from bayeszoo.inference.pymc_compat.graphs import get_scalar_op, rebuild_graph
from bayeszoo.inference.pymc_compat.private_api import CheckParameterValue, SolveTriangular
from bayeszoo.inference.pymc_compat.tails import get_rearranged_inputs
from bayeszoo.inference.pymc_compat.terms import infer_static_shape
from bayeszoo.inference.pymc_compat.vectorized import is_two


class Decomposition(NamedTuple):
    """The summands of a log density, each mapped to its predictor."""

    squares: dict[Variable, Variable]
    sites: dict[Variable, Variable]


class Dependence(NamedTuple):
    """How the variables of a graph depend on the effects.

    Attributes:
        dependent_inputs: For each variable that depends on the effects, its inputs that do.
        linear: The variables that are linear in the effects.
        quadratic: The variables that are linear in squares of `linear` ones.
        elementwise_sources: For each elementwise function of one linear array, that array.
    """

    dependent_inputs: dict[Variable, list[Variable]]
    linear: set[Variable]
    quadratic: set[Variable]
    elementwise_sources: dict[Variable, Variable]


def remove_parameter_checks(terms: Sequence[Variable]) -> list[Variable]:
    """Strip `CheckParameterValue`, which couples all entries. The full density still applies it."""

    def unwrap_check(variable: Variable) -> Variable | None:
        node = variable.owner
        return node.inputs[0] if isinstance(node.op, CheckParameterValue) else None

    return rebuild_graph(terms, unwrap_check)


def is_linear(variable: Variable, dependent_inputs: list[Variable]) -> bool:
    """Whether the Op that computes `variable` is jointly linear in `dependent_inputs`."""
    node = variable.owner
    scalar = get_scalar_op(variable)
    op = getattr(node.op, "core_op", node.op)
    if isinstance(scalar, ps.Add | ps.Sub | ps.Neg | ps.Identity | ps.Cast):
        linear_inputs = node.inputs
    elif isinstance(scalar, ps.Mul) or isinstance(op, Dot):
        linear_inputs = node.inputs if len(dependent_inputs) == 1 else []
    elif isinstance(scalar, ps.Switch | ps.Second) or isinstance(op, SolveTriangular):
        linear_inputs = node.inputs[1:]
    elif isinstance(scalar, ps.TrueDiv) or isinstance(op, Sum | Split | Repeat | ExtractDiag):
        linear_inputs = node.inputs[:1]
    elif isinstance(op, IncSubtensor | AdvancedIncSubtensor):
        linear_inputs = node.inputs[:2]
    elif isinstance(op, CumOp) and op.mode == "add":
        linear_inputs = node.inputs
    else:
        linear_inputs = get_rearranged_inputs(variable)
    linear_count = sum(argument in dependent_inputs for argument in linear_inputs)
    return variable.dtype == "float64" and linear_count == len(dependent_inputs)


def is_square(variable: Variable) -> bool:
    """Whether `variable` is `sqr(x)` or `x ** 2`."""
    op = get_scalar_op(variable)
    exponent = variable.owner.inputs[-1]
    return isinstance(op, ps.Sqr) or (
        isinstance(op, ps.Pow) and isinstance(exponent, Constant) and is_two(exponent.data)
    )


def analyze_dependence(terms: Sequence[Variable], effects: Sequence[Variable]) -> Dependence:
    """Classify every variable between `effects` and `terms`, in topological order."""
    dependent_inputs: dict[Variable, list[Variable]] = {effect: [] for effect in effects}
    linear = set(effects)
    quadratic: set[Variable] = set()
    elementwise_sources = {effect: effect for effect in effects}
    for node in toposort(terms):
        inputs = [variable for variable in node.inputs if variable in dependent_inputs]
        if not inputs or isinstance(node.op, Shape | Shape_i):
            continue
        for output in node.outputs:
            dependent_inputs[output] = inputs
            sources = {elementwise_sources.get(variable) for variable in inputs}
            if linear.issuperset(inputs) and is_linear(output, inputs):
                linear.add(output)
                elementwise_sources[output] = output
            elif (linear.issuperset(inputs) and is_square(output)) or (
                quadratic.issuperset(inputs) and is_linear(output, inputs)
            ):
                quadratic.add(output)
            if get_scalar_op(output) and len(sources) == 1 and None not in sources:
                elementwise_sources[output] = sources.pop()
    return Dependence(dependent_inputs, linear, quadratic, elementwise_sources)


def decompose_log_density(
    terms: Sequence[Variable], effects: Sequence[Variable]
) -> Decomposition | None:
    """Split the sum of `terms` into squares and sites, or return None if it lacks that form."""
    dependence = analyze_dependence(terms, effects)

    def find_predictor(site: Variable) -> Variable:
        """Return the last linear array through which alone `site` depends on the effects.

        This is usually a parameter of the distribution, which is dimensionless.
        """
        return next(
            candidate
            for candidate in ancestors([site])
            if candidate in dependence.linear
            and set(effects) & set(ancestors([site], blockers=[candidate])) <= {candidate}
        )

    decomposition = Decomposition({}, {})
    queue = [term for term in terms if term in dependence.dependent_inputs]
    for summand in queue:
        is_quadratic = summand in dependence.quadratic
        if is_quadratic and is_square(summand):
            decomposition.squares[summand] = summand.owner.inputs[0]
        elif summand in dependence.elementwise_sources and not is_quadratic:
            decomposition.sites[summand] = find_predictor(summand)
        elif is_linear(summand, dependence.dependent_inputs[summand]):
            queue += dependence.dependent_inputs[summand]
        else:
            return None
    return decomposition


def build_summand_weights(
    terms: Sequence[Variable], summands: Sequence[Variable]
) -> list[Variable]:
    """Return graphs of the coefficient of each entry of `summands` in the sum of `terms`."""
    placeholders = [summand.type() for summand in summands]
    zeros = {}
    for placeholder, summand in zip(placeholders, summands, strict=True):
        if (shape := infer_static_shape(summand)) is None:
            raise NotApplicableError("A term that depends on the effects has no fixed shape.")
        zeros[placeholder] = pt.zeros(shape, "float64")
    total = clone_replace(pt.add(*terms), dict(zip(summands, placeholders, strict=True)))
    try:
        weights = pt.grad(total, placeholders, disconnected_inputs="ignore")
    except (NullTypeGradError, NotImplementedError) as error:
        raise NotApplicableError(f"An Op has no derivative ({error}).") from error
    return clone_replace(weights, zeros)
