"""Graph rewrites that keep log probabilities accurate in both tails.

PyMC often takes the log of 1 − CDF, or of a difference of CDFs, which rounds to zero below about
exp(−36). The rewrites match arithmetic patterns, not distributions, so they also apply to
potentials, custom densities and user-written ordinal models.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.exceptions import NotScalarConstantError
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.special import Softmax, log_softmax
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayeszoo.inference.pymc_compat.graphs import get_scalar_op, rebuild_graph

# Ops that only select, repeat or rearrange the entries of their first input.
REARRANGING_OPS = (
    AdvancedSubtensor | Alloc | CheckAndRaise | DimShuffle | Reshape | SpecifyShape | Subtensor
)


class LogTails(NamedTuple):
    """The quantity `low + (high − low) p`, stored as log p and log q, where q = 1 − p."""

    log_p: Variable
    log_q: Variable
    low: float = 0.0
    high: float = 1.0

    def swap_tails(self) -> LogTails:
        """Return the same quantity, parameterized by q instead of p."""
        return LogTails(self.log_q, self.log_p, self.high, self.low)


def get_rearranged_inputs(variable: Variable) -> list[Variable]:
    """Return the inputs whose entries `variable` only selects, repeats or rearranges, if any."""
    node = variable.owner
    if node and isinstance(node.op, Join | MakeVector):
        return [array for array in node.inputs if array.ndim or isinstance(node.op, MakeVector)]
    return node.inputs[:1] if node and isinstance(node.op, REARRANGING_OPS) else []


def apply_rearrangement(variable: Variable, arrays: Sequence[Variable]) -> Variable:
    """Apply the Op of `variable` with `arrays` replacing `get_rearranged_inputs(variable)`."""
    replacements = dict(zip(get_rearranged_inputs(variable), arrays, strict=True))
    return variable.owner.op(*(replacements.get(array, array) for array in variable.owner.inputs))


def build_normal_tails(z: Variable, low: float = 0.0, high: float = 1.0) -> LogTails:
    """Return the tails of p = Φ(`z`), computed with the scaled complementary error function."""
    is_negative = z < 0
    log_smaller = pt.log(pt.erfcx(pt.switch(is_negative, -z, z) / np.sqrt(2)) / 2) - z**2 / 2
    log_larger = pt.log1p(-pt.exp(log_smaller))
    log_p = pt.switch(is_negative, log_smaller, log_larger)
    log_q = pt.switch(is_negative, log_larger, log_smaller)
    return LogTails(log_p, log_q, low, high)


def build_logistic_tails(z: Variable, low: float = 0.0, high: float = 1.0) -> LogTails:
    """Return the tails of p = sigmoid(`z`)."""
    return LogTails(-pt.softplus(-z), -pt.softplus(z), low, high)


def _build_complementary_tails(p: Variable, q: Variable) -> LogTails:
    """Return the tails of separately computed `p` and `q` = 1 − p, using the smaller of the two."""

    def build_log(probability: Variable, complement: Variable) -> Variable:
        # The inner switches keep the gradient of the unused branch finite.
        is_small = probability < 0.5
        return pt.switch(
            is_small,
            pt.log(pt.switch(is_small, probability, 1)),
            pt.log1p(-pt.switch(is_small, 0, complement)),
        )

    return LogTails(build_log(p, q), build_log(q, p))


TAIL_BUILDERS: dict[type, Callable[..., LogTails]] = {
    ps.Sigmoid: build_logistic_tails,
    ps.Tanh: lambda z: build_logistic_tails(2 * z, low=-1, high=1),
    ps.Erf: lambda z: build_normal_tails(np.sqrt(2) * z, low=-1, high=1),
    ps.Erfc: lambda z: build_normal_tails(np.sqrt(2) * z, low=2, high=0),
    ps.Exp: lambda z: LogTails(z, pt.log1mexp(z)),
    ps.Expm1: lambda z: LogTails(z, pt.log1mexp(z), low=-1, high=0),
    ps.GammaInc: lambda a, x: _build_complementary_tails(pt.gammainc(a, x), pt.gammaincc(a, x)),
    ps.GammaIncC: lambda a, x: _build_complementary_tails(pt.gammaincc(a, x), pt.gammainc(a, x)),
    ps.BetaInc: lambda a, b, x: _build_complementary_tails(
        pt.betainc(a, b, x), pt.betainc(b, a, 1 - x)
    ),
}


def _get_constant_value(variable: Variable) -> float | None:
    """Return the value of `variable` if all its entries are one constant, and otherwise None."""
    try:
        return float(pt.get_underlying_scalar_constant_value(variable))
    except NotScalarConstantError:
        return None


def _get_exponent(variable: Variable) -> Variable | float | None:
    """Return log(`variable`) for an exponential or a positive constant, and otherwise None."""
    if isinstance(get_scalar_op(variable), ps.Exp):
        return variable.owner.inputs[0].astype("float64")
    value = _get_constant_value(variable)
    return np.log(value) if value and value > 0 else None


def _match_logistic(x: Variable) -> LogTails | None:
    """Return the tails of `x` if it has the form 1 / (1 + exp(−z)) or exp(z) / (1 + exp(z))."""
    op = get_scalar_op(x)
    if not isinstance(op, ps.TrueDiv | ps.Reciprocal):
        return None
    denominator = x.owner.inputs[-1]
    if not isinstance(get_scalar_op(denominator), ps.Add):
        return None
    log_numerator = _get_exponent(x.owner.inputs[0]) if isinstance(op, ps.TrueDiv) else 0.0
    terms = denominator.owner.inputs
    log_terms = [exponent for exponent in map(_get_exponent, terms) if exponent is not None]
    if log_numerator is None or not len(log_terms) == len(terms) == 2:
        return None
    for log_term, log_other_term in (log_terms, log_terms[::-1]):
        if equal_computations(
            [pt.as_tensor(log_numerator)], [pt.as_tensor(log_term)], strict_dtype=False
        ):
            z = pt.as_tensor(log_term - log_other_term)
            return build_logistic_tails(z) if z.broadcastable == x.broadcastable else None
    return None


def _build_log_difference(first: LogTails, second: LogTails) -> Variable:
    """Return log(first.p − second.p), computed as log(second.q − first.q) in the upper tail."""
    in_upper_tail = (second.log_q < first.log_p) & (first.log_q <= 0)
    return pm.math.logdiffexp(
        pt.switch(in_upper_tail, second.log_q, first.log_p),
        pt.switch(in_upper_tail, first.log_q, second.log_p),
    )


def _to_unit_interval(x: Variable, tails: LogTails | None) -> LogTails:
    """Return tails with p = `x`, reusing its matched `tails` if their range is (0, 1)."""
    if tails and {tails.low, tails.high} == {0, 1}:
        return tails.swap_tails() if tails.low else tails
    return LogTails(pt.log(x.astype("float64")), pt.log1p(-x.astype("float64")))


class _LogStabilizer:
    """A `rebuild_graph` rewrite that replaces the log of a probability with a stable expression."""

    def __init__(self) -> None:
        self.match_tails = cache(self._match_tails)
        # Maps log p to log(1 − p), for the logs that have been rewritten.
        self.log_complements: dict[Variable, Variable] = {}

    def __call__(self, variable: Variable) -> Variable | None:
        op = get_scalar_op(variable)
        if isinstance(op, ps.Log1mexp):
            return self._find_log_complement(variable.owner.inputs[0])
        if not isinstance(op, ps.Log | ps.Log1p):
            return None
        (argument,) = variable.owner.inputs
        tails = self.match_tails(1 + argument if isinstance(op, ps.Log1p) else argument)
        if tails is None:
            return None
        if tails.low != 0:
            tails = tails.swap_tails()
        if not tails.low == 0 < tails.high:
            return None
        if tails.high != 1:
            return tails.log_p + np.log(tails.high)
        self.log_complements[tails.log_p] = tails.log_q
        return tails.log_p

    def _find_log_complement(self, log_p: Variable) -> Variable | None:
        """Return log(1 − exp(`log_p`)) if it is available without subtraction, and else None."""
        if log_p in self.log_complements:
            return self.log_complements[log_p]
        op = get_scalar_op(log_p)
        if isinstance(op, ps.Log1mexp):
            return log_p.owner.inputs[0]
        is_switch = isinstance(op, ps.Switch)
        operands = log_p.owner.inputs[1:] if is_switch else get_rearranged_inputs(log_p)
        matches = [self._find_log_complement(operand) for operand in operands]
        if all(match is None for match in matches):
            return None
        log_qs = [
            pt.log1mexp(operand) if match is None else match
            for operand, match in zip(operands, matches, strict=True)
        ]
        if is_switch:
            return pt.switch(log_p.owner.inputs[0], *log_qs)
        return apply_rearrangement(log_p, log_qs)

    def _match_tails(self, x: Variable) -> LogTails | None:
        """Return the tails of `x` if it is an affine function of a recognized probability."""
        op = get_scalar_op(x)
        if x.owner is None or x.dtype != "float64":
            return None
        if type(op) in TAIL_BUILDERS:
            arguments = [argument.astype("float64") for argument in x.owner.inputs]
            return TAIL_BUILDERS[type(op)](*arguments)
        if isinstance(x.owner.op, Softmax):
            return LogTails(log_softmax(x.owner.inputs[0], axis=x.owner.op.axis), pt.log1p(-x))
        if logistic_tails := _match_logistic(x):
            return logistic_tails
        if isinstance(op, ps.Add | ps.Sub | ps.Neg | ps.Mul | ps.TrueDiv | ps.Identity):
            return self._match_affine(x)
        operands = get_rearranged_inputs(x)
        matches = [self.match_tails(operand) for operand in operands]
        if not any(matches):
            return None
        if len(operands) > 1:  # concatenated operands need a common range
            matches = list(map(_to_unit_interval, operands, matches, strict=True))
        log_ps, log_qs, lows, highs = zip(*matches, strict=True)
        log_p = apply_rearrangement(x, log_ps)
        log_q = apply_rearrangement(x, log_qs)
        return LogTails(log_p, log_q, lows[0], highs[0])

    def _match_affine(self, x: Variable) -> LogTails | None:
        """Return the tails of `x` if it is a shifted or scaled probability, or a difference."""
        op = x.owner.op.scalar_op
        constants = [_get_constant_value(operand) for operand in x.owner.inputs]
        variables = [
            operand
            for operand, constant in zip(x.owner.inputs, constants, strict=True)
            if constant is None
        ]
        max_variables = 2 if isinstance(op, ps.Add | ps.Sub) else 1
        if not 0 < len(variables) <= max_variables:
            return None
        if isinstance(op, ps.TrueDiv) and not constants[1]:
            return None
        matches = [tails for tails in map(self.match_tails, variables) if tails]
        if len(matches) < len(variables):
            return None

        def evaluate_op(*variable_values: float) -> float:
            remaining = iter(variable_values)
            arguments = [next(remaining) if value is None else value for value in constants]
            return float(op.impl(*arguments))

        if len(matches) == 1:
            log_p, log_q, low, high = matches[0]
            if log_p.broadcastable != x.broadcastable:
                log_p = pt.second(x, log_p)
                log_q = pt.second(x, log_q)
            return LogTails(log_p, log_q, evaluate_op(low), evaluate_op(high))
        # x = scale · (first.p − second.p) only if it is zero at both ends of the common range.
        first, second = matches
        scale = evaluate_op(first.high, second.low)
        if evaluate_op(first.low, second.low) or evaluate_op(first.high, second.high) or not scale:
            return None
        if scale > 0:
            log_p = _build_log_difference(first, second)
        else:
            log_p = _build_log_difference(second, first)
        return LogTails(log_p, pt.log1p(-x / abs(scale)), 0, abs(scale))


def stabilize_logarithms(outputs: Sequence[Variable]) -> list[Variable]:
    """Copy `outputs`, computing the log of each recognized probability directly in log space."""
    return rebuild_graph(outputs, _LogStabilizer())
