"""Predictive graphs of observed variables: conditional means or draws, optionally on new data."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.exceptions import UndefinedMomentException
from pytensor.graph import Variable, ancestors, clone_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.pymc_compat import private_api
from bayeszoo.inference.pymc_compat.families import get_family
from bayeszoo.inference.pymc_compat.graphs import freeze_graph
from bayeszoo.inference.pymc_compat.snapshot import Snapshot


def remove_size(rv: Variable) -> Variable:
    """Return `rv` without its `size` argument, so that its parameters determine its shape."""
    node = rv.owner
    if not isinstance(node.op, RandomVariable):
        return rv
    rng = node.inputs[0]
    _next_rng, draw = node.op.make_node(rng, None, *node.op.dist_params(node)).outputs
    return draw


def build_conditional_mean(rv: Variable, name: str) -> Variable:
    """Return the mean of `rv` given its parameters, or `rv` itself if PyMC has no formula.

    A Categorical gives its class probabilities, and a Cauchy its location. Raises InputError,
    with `name` in the message, for any other distribution whose mean is undefined.
    """
    family = get_family(rv.owner.op)
    if family in ("Categorical", "Cauchy"):
        return pt.broadcast_arrays(*rv.owner.op.dist_params(rv.owner))[0]
    try:
        if family == "HalfCauchy":  # PyMC 6.5.2 registers this case for a different class
            raise UndefinedMomentException
        return private_api.mean(rv)
    except UndefinedMomentException:
        raise InputError(f"'{name}' has no mean to predict") from None
    except NotImplementedError:
        return rv


def resize_rv(rv: Variable, shape: tuple[int, ...], new_lengths: Mapping[int, int]) -> Variable:
    """Resize a symbolic `rv` of `shape`. `new_lengths` maps old batch lengths to new ones."""
    batch_shape = list(shape[: len(shape) - getattr(rv.owner.op, "ndim_supp", 0)])
    for old_length, new_length in new_lengths.items():
        if old_length in batch_shape:
            batch_shape[batch_shape.index(old_length)] = new_length
    is_changed = tuple(batch_shape) != shape[: len(batch_shape)]
    if is_changed and not isinstance(rv.owner.op, RandomVariable):
        with suppress(NotImplementedError):
            return private_api.change_dist_size(rv, batch_shape)
    return rv


def read_new_data(snapshot: Snapshot, X: Any) -> dict[Variable, np.ndarray]:
    """Validate `X`, a dict of arrays by `pm.Data` name, and key it by variable.

    Each array is cast to the dtype of its variable, or to float if an integer cast would be lossy.
    """
    if not (isinstance(X, Mapping) and set(X) <= set(snapshot.data)):
        raise InputError(
            f"X must be a dict of new values for the pm.Data among {list(snapshot.data)}"
        )
    new_data = {}
    for name, values in X.items():
        variable = snapshot.data[name]
        array = np.asarray(values)
        if array.dtype.kind not in "biuf" or array.ndim != variable.ndim:
            raise InputError(
                f"'{name}' needs numbers in an array of {variable.ndim} dimensions, "
                f"got dtype {array.dtype} and shape {array.shape}"
            )
        with np.errstate(invalid="ignore"):
            cast_array = array.astype(variable.dtype)
        can_cast = cast_array.dtype.kind == "f" or np.array_equal(cast_array, array)
        new_data[variable] = cast_array if can_cast else array.astype(float)
    return new_data


def substitute_float_data(
    graphs: list[Variable], variable: Variable, array: np.ndarray
) -> list[Variable]:
    """Replace the integer `pm.Data` `variable` in `graphs` with the float `array`.

    Raises InputError if the graphs require integers there, as for an index or a count.
    """
    constant = pt.constant(array)
    with suppress(TypeError, ValueError, IndexError):
        graphs = clone_replace(graphs, {variable: constant}, rebuild_strict=False)
        dependents = {constant}
        for node in toposort(graphs):
            is_dependent = not dependents.isdisjoint(node.inputs)
            if is_dependent and not isinstance(node.op, Shape | private_api.MeasurableOp):
                dependents.update(output for output in node.outputs if output.dtype != "bool")
        if all(dependent.dtype.startswith("float") for dependent in dependents):
            return graphs
    raise InputError(
        f"the model takes '{variable.name}' as whole numbers, and its new values are not"
    )


def build_predictions(
    snapshot: Snapshot,
    observed_values: Mapping[Variable, np.ndarray],
    new_data: Mapping[Variable, np.ndarray],
    use_mean: bool,
) -> list[Variable]:
    """Return a predictive graph for each variable in `observed_values`, evaluated on `new_data`.

    The graphs take the snapshot's placeholders. Each is the conditional mean if `use_mean`, and
    otherwise a random draw.
    """
    free_names = {rv.name for rv in snapshot.free_rvs}
    graphs = []
    for rv, observed in observed_values.items():
        name = rv.name.removesuffix("_observed")
        if new_data and f"{name}_unobserved" in free_names:
            raise InputError(
                f"'{name}' has missing entries, which tie it to its present rows; "
                "to predict new rows, leave the incomplete ones out of the model"
            )
        new_lengths = {
            len(snapshot.shared_values[data]): len(new_data[data])
            for data in ancestors([rv])
            if data in new_data and data.ndim
        }
        draw = remove_size(resize_rv(rv, observed.shape, new_lengths))
        graphs.append(build_conditional_mean(draw, rv.name) if use_mean else draw)
    graphs = snapshot.substitute_placeholders(graphs)
    for variable, array in new_data.items():
        if array.dtype != variable.dtype:
            graphs = substitute_float_data(graphs, variable, array)
    return freeze_graph(graphs, {**snapshot.shared_values, **new_data})
