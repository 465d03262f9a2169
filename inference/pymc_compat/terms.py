"""Elementwise log density graphs of a PyMC model's variables, corrected and stabilized."""

import re
from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.pymc_compat import private_api
from bayeszoo.inference.pymc_compat.corrections import correct_densities
from bayeszoo.inference.pymc_compat.graphs import freeze_graph
from bayeszoo.inference.pymc_compat.tails import stabilize_logarithms

type Bindings = Mapping[Variable, Variable]


class NoDensityError(InputError):
    """PyMC cannot derive the density of a variable."""


def infer_static_shape(variable: Variable) -> tuple[int, ...] | None:
    """Return the shape of `variable` under the current shared values, or None if it is random."""
    if None not in variable.type.shape:
        return variable.type.shape
    (shape,) = private_api.constant_fold(freeze_graph([variable.shape]), raise_not_constant=False)
    return None if isinstance(shape, Variable) else tuple(int(length) for length in shape)


def create_placeholder(rv: Variable) -> Variable:
    """Create an input tensor for a value of `rv`, in double precision if it is a float."""
    dtype = "float64" if rv.dtype.startswith("float") else rv.dtype
    return pt.tensor(dtype=dtype, shape=infer_static_shape(rv) or rv.type.shape)


def create_bindings(observed: Bindings, free: Bindings) -> dict[Variable, Variable]:
    """Map the `observed` variables to their data, and the `free` ones to their placeholders."""
    return {**observed, **{rv: value.astype(rv.dtype) for rv, value in free.items()}}


def build_log_densities(
    values: Bindings, shared_values: Mapping[Variable, np.ndarray] | None = None
) -> dict[Variable, Variable]:
    """Return the elementwise conditional log density of each variable in `values`, at its value.

    `shared_values` is as in `freeze_graph`. Raises NoDensityError if PyMC cannot derive a density.
    """
    # PyMC keys its result by value, and two variables may have the same data tensor.
    distinct_values = {rv: value.copy() for rv, value in values.items()}
    try:
        logps = private_api.conditional_logp(
            distinct_values, warn_rvs=False, extra_rewrites=correct_densities
        )
    except Exception as error:  # PyMC raises several exception types here
        failed_rv = next((rv for rv in values if not _has_density(rv, values)), None)
        name = f"'{failed_rv.name}'" if failed_rv is not None else "the model"
        cause = re.split(r"\n|: \{", str(error).strip())[0]  # omit PyMC's list of the inputs
        raise NoDensityError(
            f"PyMC cannot derive the density of {name}, so it cannot be sampled either: "
            f"{type(error).__name__}: {cause}"
        ) from error
    stable_logps = stabilize_logarithms(freeze_graph(list(logps.values()), shared_values))
    return dict(zip(values, stable_logps, strict=True))


def _has_density(rv: Variable, values: Bindings) -> bool:
    """Return whether PyMC derives the density of `rv` with the other variables at `values`."""
    other_values = {other: value for other, value in values.items() if other.owner is not rv.owner}
    try:
        (conditional_rv,) = private_api.replace_rvs_by_values([rv], rvs_to_values=other_values)
        private_api.conditional_logp({conditional_rv: values[rv]}, warn_rvs=False)
    except Exception:
        return False
    return True
