"""Corrected formulas for distributions whose PyMC density disagrees with their random draws.

A graph rewrite substitutes them, so they also apply inside mixtures and custom distributions.
"""

from collections.abc import Callable
from copy import copy
from functools import reduce

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.scalar import Clip

from bayeszoo.inference.pymc_compat import private_api
from bayeszoo.inference.pymc_compat.families import get_family, is_discrete, is_integer_valued
from bayeszoo.inference.pymc_compat.graphs import get_scalar_op
from bayeszoo.inference.pymc_compat.private_api import build_original_logcdf, build_original_logp
from bayeszoo.inference.pymc_compat.tails import build_normal_tails


def round_bound(function_name: str, bound: Variable) -> Variable:
    """Apply `function_name` ("ceil" or "floor") to `bound`."""
    # PyMC recognizes an infinite bound only if it is a constant.
    if isinstance(bound, Constant):
        return pt.constant(getattr(np, function_name)(bound.data))
    return getattr(pt, function_name)(bound)


def round_truncation_bounds(op: Op, inputs: tuple[Variable, ...]) -> list[Variable]:
    """Return the `inputs` of a truncated `op`, with integer bounds if its base is discrete."""
    *parameters, lower, upper = inputs
    base = private_api.get_truncated_base(op)
    if base and is_discrete(base.make_node(*parameters).default_output()):
        lower = round_bound("ceil", lower)
        upper = round_bound("floor", upper)
    return [*parameters, lower, upper]


def build_truncated_logp(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return the log density of `pm.Truncated`. PyMC assumes integer bounds for a discrete base."""
    return build_original_logp(op, value, *round_truncation_bounds(op, inputs))


def build_truncated_logcdf(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return the log CDF of `pm.Truncated`. PyMC assumes integer bounds for a discrete base."""
    return build_original_logcdf(op, value, *round_truncation_bounds(op, inputs))


def build_truncated_normal_logccdf(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return the log survival function by reflection, since PyMC's 1 − CDF cancels in the tail."""
    rng, size, mu, sigma, lower, upper = inputs
    return build_original_logcdf(op, -value, rng, size, -mu, sigma, -upper, -lower)


def build_censored_logp(
    op: Op, value: Variable, base: Variable, lower: Variable, upper: Variable
) -> Variable:
    """Return the log density of `base` clipped to [`lower`, `upper`].

    Corrects non-integer bounds of an integer `base`: the mass at `upper` = 2.5 is P(base ≥ 3).
    """
    if not is_integer_valued(base) or (is_discrete(base) and is_discrete(value)):
        return build_original_logp(op, value, base, lower, upper)
    logp = pt.switch(pt.eq(value % 1, 0), pm.logp(base, pt.floor(value)), -np.inf)
    if upper is not base:
        log_upper_mass = pm.logccdf(base, pt.ceil(value) - 1)
        logp = pt.switch(value < upper, logp, pt.switch(value > upper, -np.inf, log_upper_mass))
    if lower is not base:
        log_lower_mass = pm.logcdf(base, pt.floor(value))
        logp = pt.switch(value > lower, logp, pt.switch(value < lower, -np.inf, log_lower_mass))
    return logp


def build_point_mass_conditions(rv: Variable, value: Variable) -> list[Variable]:
    """Return boolean graphs whose disjunction is true where the float `rv` has mass at `value`."""
    op = rv.owner.op
    inputs = rv.owner.inputs
    if isinstance(op, private_api.DiracDeltaRV):
        return [pt.eq(value, inputs[-1])]
    if is_integer_valued(rv):
        return [pt.eq(value % 1, 0)]
    if isinstance(get_scalar_op(rv), Clip):
        base, *bounds = inputs
        at_bounds = [pt.eq(value, bound) for bound in bounds if bound is not base]
        return at_bounds + build_point_mass_conditions(base, value)
    if isinstance(op, private_api.AnyMixtureRV):
        _rng, _weights, *components = inputs
        if len(components) > 1:
            return [
                condition
                for component in components
                for condition in build_point_mass_conditions(component, value)
            ]
    if get_family(op) == "Censored":
        return build_point_mass_conditions(private_api.get_inner_outputs(rv)[0], value)
    return []


def build_mixture_logp(
    op: Op, value: Variable, rng: Variable, weights: Variable, *components: Variable
) -> Variable:
    """Return the log density of a mixture whose `components` may have point masses.

    PyMC adds densities to probabilities. Here, only point masses contribute at a `value` with one.
    """
    logp = build_original_logp(op, value, rng, weights, *components)
    conditions = [build_point_mass_conditions(component, value) for component in components]
    if is_discrete(components[0]) or len(components) == 1 or not any(conditions):
        return logp
    mass_masks = [
        reduce(pt.or_, component_conditions, pt.zeros_like(logp, dtype="bool"))
        for component_conditions in conditions
    ]
    has_any_mass = reduce(pt.or_, mass_masks)
    component_logps = [
        pt.switch(has_any_mass & ~has_mass, -np.inf, pm.logp(component, value, warn_rvs=False))
        for component, has_mass in zip(components, mass_masks, strict=True)
    ]
    corrected_logp = pt.logsumexp(pt.log(weights) + pt.stack(component_logps, axis=-1), axis=-1)
    return copy_parameter_checks(logp, corrected_logp)


def build_mixture_logccdf(
    op: Op, value: Variable, rng: Variable, weights: Variable, *components: Variable
) -> Variable:
    """Return the log survival function from the `components`, since PyMC's 1 − CDF cancels."""
    if len(components) == 1:
        logccdfs = pm.logccdf(components[0], value[..., None], warn_rvs=False)
    else:
        logccdfs = pt.stack(
            [pm.logccdf(component, value, warn_rvs=False) for component in components], axis=-1
        )
    logcdf = build_original_logcdf(op, value, rng, weights, *components)
    return copy_parameter_checks(logcdf, pt.logsumexp(pt.log(weights) + logccdfs, axis=-1))


def copy_parameter_checks(source: Variable, expression: Variable) -> Variable:
    """Wrap `expression` in the parameter check that is the outermost Op of `source`."""
    _checked_value, *conditions = source.owner.inputs
    return source.owner.op(expression, *conditions)


def build_wishart_logp(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return the Wishart log density. PyMC's constant is wrong for batched degrees of freedom."""
    _rng, _size, *parameters = inputs
    return pt.vectorize(pm.Wishart.logp, "(p,p),(),(p,p)->()")(value, *parameters)


def build_car_logp(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return the CAR log density, with the normalizing constant that PyMC omits."""
    rng, size, mu, adjacency, alpha, tau, is_valid = inputs
    # PyMC sums over an axis of tau, which NumPy does not allow for a scalar.
    tau = pt.atleast_1d(tau)
    logp = build_original_logp(op, value, rng, size, mu, adjacency, alpha, tau, is_valid)
    degrees = adjacency.sum(axis=adjacency.ndim - 1)  # a sparse matrix rejects a negative axis
    return logp + pt.log(degrees / (2 * np.pi)).sum() / 2


def build_zero_sum_logp(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return the ZeroSumNormal log density, with a relative tolerance on the mean of `value`.

    Rounding error alone exceeds PyMC's absolute tolerance of 1e-9 when the entries are large.
    """
    scaled_value = value / pt.maximum(abs(value).max(), 1)
    unchecked_logp = build_original_logp(op, value, *inputs).owner.inputs[0]
    return copy_parameter_checks(build_original_logp(op, scaled_value, *inputs), unchecked_logp)


def _build_ex_gaussian_log_kernel(
    value: Variable, mu: Variable, sigma: Variable, nu: Variable
) -> Variable:
    """Return log(`nu` · ExGaussian density), in a form that is stable as `nu` tends to 0."""
    z = (value - mu) / sigma
    ratio = sigma / nu
    left_branch = pt.log(pt.erfcx(pt.maximum(ratio - z, 0) / np.sqrt(2)) / 2) - z**2 / 2
    right_branch = ratio * (ratio / 2 - z) + build_normal_tails(z - ratio).log_p
    log_kernel = pt.switch(z < ratio, left_branch, right_branch)
    return private_api.check_parameters(log_kernel, sigma > 0, nu > 0, msg="nu, sigma > 0")


def build_ex_gaussian_logcdf(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return the ExGaussian log CDF: the normal CDF minus `nu` times the density."""
    _rng, _size, mu, sigma, nu = inputs
    normal_logcdf = build_normal_tails((value - mu) / sigma).log_p
    return pm.math.logdiffexp(normal_logcdf, _build_ex_gaussian_log_kernel(value, mu, sigma, nu))


def build_ex_gaussian_logp(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return the ExGaussian log density. PyMC substitutes a Normal when `nu` < `sigma` / 20."""
    _rng, _size, mu, sigma, nu = inputs
    return _build_ex_gaussian_log_kernel(value, mu, sigma, nu) - pt.log(abs(nu))


CORRECTIONS: dict[type[Op], dict[str, Callable]] = {
    private_api.CARRV: {"logp": build_car_logp},
    private_api.ExGaussianRV: {"logp": build_ex_gaussian_logp, "logcdf": build_ex_gaussian_logcdf},
    private_api.HurdleRV: {"logccdf": build_mixture_logccdf},
    private_api.MeasurableClip: {"logp": build_censored_logp},
    private_api.MixtureRV: {"logp": build_mixture_logp, "logccdf": build_mixture_logccdf},
    private_api.TruncatedNormalRV: {"logccdf": build_truncated_normal_logccdf},
    private_api.TruncatedRV: {"logp": build_truncated_logp, "logcdf": build_truncated_logcdf},
    private_api.WishartRV: {"logp": build_wishart_logp},
    private_api.ZeroSumNormalRV: {"logp": build_zero_sum_logp},
}
CORRECTED_OP_TYPES = {
    op_type: private_api.create_op_subclass(op_type, **formulas)
    for op_type, formulas in CORRECTIONS.items()
}


def correct_op(op: Op) -> Op:
    """Return a copy of `op` that dispatches to the corrected formulas, or `op` if it has none."""
    if type(op) not in CORRECTED_OP_TYPES:
        return op
    corrected_op = copy(op)
    corrected_op.__class__ = CORRECTED_OP_TYPES[type(op)]
    if base := private_api.get_truncated_base(op):
        corrected_op.base_rv_op = correct_op(base)
    return corrected_op


@in2out
@node_rewriter(None)
def correct_densities(_: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Rewrite `node` to use the corrected subclass of its Op, if there is one."""
    if type(node.op) not in CORRECTED_OP_TYPES:
        return None
    outputs = [output.type() for output in node.outputs]
    return Apply(correct_op(node.op), node.inputs, outputs).outputs
