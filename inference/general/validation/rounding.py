"""Detection of rounding error that changes the log density or truncates the posterior.

The argument of a logarithm has an error from cancellation among its operands, and from underflow.
Perturbing it by that error barely changes a stable formula. The change is large near a −inf caused
by rounding, and zero near one caused by the support, such as a bound or a constraint.
"""

from functools import cache

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.math import Sum
from pytensor.tensor.special import LogAddExp, LogSumExp

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.space.density import Density
from bayeszoo.inference.pymc_compat.graphs import build_interpreter, get_scalar_op, rebuild_graph
from bayeszoo.inference.pymc_compat.tails import apply_rearrangement, get_rearranged_inputs

MACHINE_EPSILON = np.finfo(float).eps
# The absolute error from underflow, slightly above the smallest normal float64.
UNDERFLOW_ERROR = 1e-300
# A few draws detect any sensitivity to rounding, and only then do many draws quantify it.
SCREENING_DRAW_COUNT = 8
MEASUREMENT_DRAW_COUNT = 1024
# In nats. A smaller change in a log density term is ignored.
MIN_SIGNIFICANT_CHANGE = 1e-8


def perturb_log_arguments(term: Variable) -> Variable:
    """Copy `term` with the argument of every logarithm increased by its rounding error bound."""

    @cache
    def build_magnitude(x: Variable) -> Variable:
        """Return the magnitude that `x` would have without cancellation among its operands."""
        op = get_scalar_op(x)
        inputs = x.owner.inputs if x.owner else []
        if not inputs or x.dtype != "float64":
            return abs(x.astype("float64"))
        if isinstance(op, ps.Add | ps.Sub | ps.Neg):
            return pt.add(*map(build_magnitude, inputs))
        if isinstance(op, ps.Mul):
            return pt.mul(*map(build_magnitude, inputs))
        if isinstance(op, ps.TrueDiv):
            numerator, denominator = inputs
            return build_magnitude(numerator) / abs(denominator)
        if isinstance(op, ps.Sqrt | ps.Pow):
            base = inputs[0]
            return abs(x) * build_magnitude(base) / pt.maximum(abs(base), UNDERFLOW_ERROR)
        if isinstance(op, ps.Switch):
            condition, *branches = inputs
            return pt.switch(condition, *map(build_magnitude, branches))
        if isinstance(op, ps.Clip | ps.Maximum | ps.Minimum):
            return pt.add(
                *(pt.switch(pt.eq(x, operand), build_magnitude(operand), 0) for operand in inputs)
            )
        if isinstance(op, ps.Log) or isinstance(x.owner.op, LogSumExp | LogAddExp):
            return abs(x) + 1
        if isinstance(x.owner.op, Sum):
            return x.owner.op(build_magnitude(inputs[0]))
        if operands := get_rearranged_inputs(x):
            return apply_rearrangement(x, [build_magnitude(operand) for operand in operands])
        return abs(x) + UNDERFLOW_ERROR / MACHINE_EPSILON

    def perturb_log(x: Variable) -> Variable | None:
        op = get_scalar_op(x)
        if not isinstance(op, ps.Log | ps.Log1p | ps.Log1mexp | ps.GammaLn) or x.dtype != "float64":
            return None
        (argument,) = x.owner.inputs
        magnitude = build_magnitude(argument)
        error = pt.switch(pt.isinf(magnitude), 0, MACHINE_EPSILON * magnitude) + UNDERFLOW_ERROR
        perturbed = argument - error if isinstance(op, ps.Log1mexp) else argument + error
        return x.owner.op(pt.minimum(perturbed, 1 / UNDERFLOW_ERROR))

    (perturbed_term,) = rebuild_graph([term], perturb_log)
    return perturbed_term


def validate_rounding_error(
    density: Density, draws: np.ndarray, noncentring: np.ndarray, error: float
) -> None:
    """Raise EvidenceError if the mean rounding error of `density` at `draws` exceeds `error`.

    `draws` are posterior points, and `error` is the standard error of the log evidence.
    """
    perturbed_terms = [perturb_log_arguments(term) for term in density.graphs]
    differences = [
        pt.zeros(()) if perturbed is term else abs(perturbed - term)
        for perturbed, term in zip(perturbed_terms, density.graphs, strict=True)
    ]
    evaluate_changes = build_interpreter(density.inputs, differences)
    for draw_count in (SCREENING_DRAW_COUNT, MEASUREMENT_DRAW_COUNT):
        points = draws[:: max(1, len(draws) // draw_count)]
        changes = np.nan_to_num(
            [evaluate_changes(point, noncentring) for point in points], posinf=1
        )
        if changes.max() < MIN_SIGNIFICANT_CHANGE:
            return
    mean_changes = changes.mean(axis=0)
    if mean_changes.sum() > max(error, 100 * MIN_SIGNIFICANT_CHANGE):
        raise EvidenceError(
            f"The log density of '{density.sources[mean_changes.argmax()].name}' is lost "
            "to rounding where the posterior lies: it takes the log of a probability that is too "
            "near 0 or 1 for its formula. Write that formula in logs, or give far outliers a "
            "distribution with heavier tails."
        )
