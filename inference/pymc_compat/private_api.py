"""Imports of, and wrappers around, the private APIs of PyMC and PyTensor.

pyproject.toml bounds their versions, and test_private_api.py tests our assumptions about each API.
"""

from collections.abc import Callable, Sequence
from types import new_class
from typing import Any

import pymc as pm
import pytensor
from numba.core.dispatcher import Dispatcher
from pymc.backends.arviz import (
    coords_and_dims_for_inferencedata,
    find_constants,
    find_observations,
)
from pymc.distributions.continuous import ExGaussianRV, TruncatedNormalRV
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.mixture import _BaseMixtureRV as AnyMixtureRV
from pymc.distributions.mixture import _HurdleRV as HurdleRV
from pymc.distributions.moments.means import mean
from pymc.distributions.multivariate import CARRV, WishartRV, ZeroSumNormalRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.distributions.truncated import TruncatedRV
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.abstract import MeasurableOp, _logccdf, _logcdf, _logprob
from pymc.logprob.basic import conditional_logp
from pymc.logprob.censoring import MeasurableClip
from pymc.logprob.transforms import CircularTransform, Transform
from pymc.logprob.utils import (
    CheckParameterValue,
    ParameterValueError,
    local_check_parameter_to_ninf_switch,
    replace_rvs_by_values,
)
from pymc.pytensorf import constant_fold, reseed_rngs, rewrite_pregrad
from pytensor.compile import Mode, get_mode
from pytensor.compile.ops import ViewOp
from pytensor.graph import Op, Variable
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.shape import Shape_i
from pytensor.tensor.utils import import_func_from_string

__all__ = [
    "CARRV",
    "AnyMixtureRV",
    "CheckParameterValue",
    "CircularTransform",
    "DiracDeltaRV",
    "ExGaussianRV",
    "HurdleRV",
    "MeasurableClip",
    "MeasurableOp",
    "MixtureRV",
    "ParameterValueError",
    "Shape_i",
    "SolveTriangular",
    "Transform",
    "TruncatedNormalRV",
    "TruncatedRV",
    "ViewOp",
    "WishartRV",
    "ZeroSumNormalRV",
    "change_dist_size",
    "check_parameters",
    "conditional_logp",
    "constant_fold",
    "coords_and_dims_for_inferencedata",
    "find_constants",
    "find_observations",
    "import_func_from_string",
    "mean",
    "replace_rvs_by_values",
    "reseed_rngs",
    "rewrite_pregrad",
]


def create_interpreter_mode(strict: bool) -> Mode:
    """Return a PyTensor mode that evaluates a graph in Python, without optimization.

    Invalid distribution parameters raise if `strict`, and otherwise give a log density of −inf.
    """
    mode = Mode(linker="py", optimizer=RewriteDatabaseQuery(include=[]))
    if strict:
        return mode
    return mode.register((in2out(local_check_parameter_to_ninf_switch), 0))


def compile_to_numba(inputs: Sequence[Variable], output: Variable | list[Variable]) -> Dispatcher:
    """Compile `output` to a numba function of `inputs`.

    Invalid distribution parameters give −inf, regardless of the model's `check_bounds`.
    """
    mode = get_mode("NUMBA").including("local_check_parameter_to_ninf_switch")
    return pytensor.function(inputs, output, mode=mode, on_unused_input="ignore").vm.jit_fn


def calls_python(function: Dispatcher) -> bool:
    """Return whether a `function` from `compile_to_numba` may contain a Python Op."""
    # PyTensor disables the disk cache for every graph that contains one.
    return function.stats.cache_path is None


def get_default_transform(rv: Variable) -> Transform | None:
    """Return PyMC's default unconstraining transform for the distribution of `rv`."""
    return _default_transform(rv.owner.op, rv)


def is_same_transform(first: Transform, second: Transform) -> bool:
    """Return whether two transforms have the same type and, if intervals, the same bounds rule."""
    if type(first) is not type(second):
        return False
    return not hasattr(first, "args_fn") or first.args_fn.__code__ is second.args_fn.__code__


def build_initial_point(model: pm.Model, jitter: bool = False) -> list[Variable]:
    """Return graphs of the initial values that `pm.sample` uses for the free variables of `model`.

    With `jitter`, the continuous values are unconstrained and have uniform noise added.
    """
    return make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms if jitter else {},
        initval_strategies=model.rvs_to_initial_values,
        jitter_rvs={rv for rv in model.free_RVs if jitter and rv.dtype.startswith("float")},
    )


def register_rv_copy(model: pm.Model, copy: Variable, rv: Variable, source: pm.Model) -> None:
    """Add `copy` to `model`, with the name, transform, data and `initval` of `rv` in `source`."""
    is_observed = rv in source.observed_RVs
    copy.name = rv.name
    (model.observed_RVs if is_observed else model.free_RVs).append(copy)
    model.create_value_var(
        copy,
        transform=source.rvs_to_transforms[rv],
        default_transform=None,
        value_var=source.rvs_to_values[rv] if is_observed else None,
    )
    model.add_named_variable(copy)
    if not is_observed:
        model.set_initval(copy, source.rvs_to_initial_values.get(rv))


def get_inner_outputs(rv: Variable) -> list[Variable]:
    """Return the outputs of the inner graph of the symbolic `rv`, bound to its outer inputs."""
    return rv.owner.op.fgraph.bind(rv.owner.inputs)


def has_derived_density(op: Op) -> bool:
    """Return whether PyMC derives the density of the symbolic `op` from its inner graph."""
    return getattr(op, "inline_logprob", False)


def get_truncated_base(op: Op) -> Op | None:
    """Return the Op of the untruncated distribution, or None if `op` is not a `pm.Truncated`."""
    return op.base_rv_op if isinstance(op, TruncatedRV) else None


def create_op_subclass(
    op_type: type[Op],
    logp: Callable | None = None,
    logcdf: Callable | None = None,
    logccdf: Callable | None = None,
) -> type[Op]:
    """Create a subclass of `op_type`, and register `logp`, `logcdf` and `logccdf` for it.

    Each is called as `(op, value, *inputs)`. The registrations of `op_type` are unchanged, so other
    users of PyMC in the same process are unaffected.
    """
    subclass = new_class(op_type.__name__, (op_type,))
    if logp:

        @_logprob.register(subclass)
        def build_logp(op: Op, values: Sequence[Variable], *inputs: Variable, **_: Any) -> Variable:
            return logp(op, *values, *inputs)

    if logcdf:
        _logcdf.register(subclass)(logcdf)
    if logccdf:
        _logccdf.register(subclass)(logccdf)
    return subclass


def build_original_logp(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return PyMC's log density at `value`, for an `op` whose type `create_op_subclass` made."""
    return _logprob.dispatch(type(op).__base__)(op, [value], *inputs)


def build_original_logcdf(op: Op, value: Variable, *inputs: Variable) -> Variable:
    """Return PyMC's log CDF at `value`, for an `op` whose type `create_op_subclass` made."""
    return _logcdf.dispatch(type(op).__base__)(op, value, *inputs)
