"""Batch evaluation of a PyTensor graph with NumPy, which avoids compilation."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Variable, ancestors, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.sparse import SparseTensorType
from pytensor.tensor.blockwise import Blockwise

from bayeszoo.inference.pymc_compat import private_api
from bayeszoo.inference.pymc_compat.graphs import get_scalar_op, rebuild_graph
from bayeszoo.inference.utils.deadline import check_deadline

# Array entries per chunk, so that the intermediate arrays fit in the CPU cache.
MAX_CHUNK_ENTRIES = 2**17
# The assumed cost of a user-defined Op, in array entries.
UNKNOWN_OP_COST = 2**15

type BatchFunction = Callable[..., list[np.ndarray]]
type StorageMap = dict[Variable, list[Any]]

# Scalar Ops whose NumPy equivalent is missing from PyTensor's `nfunc_spec`, or is slow.
NUMPY_FUNCTIONS: dict[type, Callable[..., np.ndarray]] = {
    ps.Add: lambda *terms: reduce(np.add, terms),
    ps.Mul: lambda *terms: reduce(np.multiply, terms),
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
    ps.Log1mexp: lambda x: np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.Second: lambda template, value: np.broadcast_arrays(template, value)[1],
    ps.Pow: lambda x, exponent: x * x if is_two(exponent) and x.ndim else x**exponent,
    ps.Clip: np.clip,
    ps.Cast: np.asarray,
    ps.Identity: np.asarray,
}


def is_two(array: np.ndarray) -> bool:
    """Return whether `array` has a single entry, equal to 2."""
    return array.size == 1 and array.item() == 2


def estimate_array_sizes(outputs: Sequence[Variable]) -> list[int]:
    """Return the size of each intermediate array of `outputs`, as a measure of evaluation cost."""
    return [_estimate_size(variable) for variable in ancestors(outputs) if variable.owner] or [1]


def _estimate_size(variable: Variable) -> int:
    """Return the static size of `variable`, or `UNKNOWN_OP_COST` if its Op is not built in."""
    op = variable.owner.op
    is_builtin = type(op).__module__.startswith(("pytensor.tensor", "pytensor.raise_op"))
    if is_builtin or isinstance(op, private_api.CheckParameterValue):
        return prod(length or 1 for length in getattr(variable.type, "shape", ()))
    return UNKNOWN_OP_COST


def evaluate_in_chunks(
    function: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    output_size: int,
    max_array_size: int,
) -> np.ndarray:
    """Apply `function` to chunks of the rows of `points`, giving shape (len(points), output_size).

    `max_array_size` is the size of the largest intermediate array for one row. A chunk that raises
    is retried row by row, and a row that raises gives NaN.
    """
    results = np.full((len(points), output_size), np.nan)
    chunk_size = max(1, MAX_CHUNK_ENTRIES // max_array_size)
    all_rows = range(len(points))
    queue = [all_rows[start : start + chunk_size] for start in all_rows[::chunk_size]]
    for rows in queue:
        check_deadline()
        try:
            results[rows.start : rows.stop] = function(points[rows.start : rows.stop])
        except Exception:  # a user-defined Op may raise any exception
            if len(rows) > 1:
                queue += [range(row, row + 1) for row in rows]
    return results


def build_batch_function(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    batch_shapes: Sequence[tuple[int | None, ...]] | None = None,
) -> BatchFunction:
    """Return a function from `inputs` to `outputs`, with leading batch axes that broadcast.

    `batch_shapes` has the batch shape of each input, with None for a variable length. The default
    is one axis of variable length.
    """
    batch_shapes = batch_shapes or [(None,)] * len(inputs)
    batch_ndim = len(batch_shapes[0])
    inlined_outputs = rebuild_graph(outputs, _inline_op)
    if any(map(_requires_loop, toposort(inlined_outputs))):
        return _build_loop_function(inputs, outputs, batch_ndim)
    batch_inputs = [
        pt.tensor(dtype=variable.dtype, shape=(*batch_shape, *variable.type.shape))
        for variable, batch_shape in zip(inputs, batch_shapes, strict=True)
    ]
    batch_outputs = vectorize_graph(inlined_outputs, dict(zip(inputs, batch_inputs, strict=True)))
    padded_outputs = [
        pt.atleast_Nd(batch_output, n=output.ndim + batch_ndim)
        for batch_output, output in zip(batch_outputs, outputs, strict=True)
    ]
    return _build_numpy_function(batch_inputs, padded_outputs)


def _requires_loop(node: Apply) -> bool:
    """Return whether `node` is a scan (too slow in Python) or has a sparse input (always 2-D)."""
    is_sparse = any(isinstance(variable.type, SparseTensorType) for variable in node.inputs)
    return is_sparse or isinstance(node.op, Scan)


def _inline_op(variable: Variable) -> Variable | None:
    """Rewrite a parameter check as a switch to −inf, and an `OpFromGraph` as its inner graph."""
    node = variable.owner
    if isinstance(node.op, private_api.CheckParameterValue):
        checked_value, *conditions = node.inputs
        is_valid = reduce(pt.and_, map(_unwrap_scalar, conditions))
        if node.op.can_be_replaced_by_ninf:
            return pt.switch(is_valid, checked_value, -np.inf)
    elif isinstance(node.op, OpFromGraph):
        return rebuild_graph(private_api.get_inner_outputs(variable), _inline_op)[variable.index]
    return None


def _unwrap_scalar(variable: Variable) -> Variable:
    """Return the tensor input of a `ScalarFromTensor` output, and any other `variable` as is."""
    if variable.owner and isinstance(variable.owner.op, pt.basic.ScalarFromTensor):
        return variable.owner.inputs[0]
    return variable


def _build_loop_function(
    inputs: Sequence[Variable], outputs: Sequence[Variable], batch_ndim: int
) -> BatchFunction:
    """Compile `outputs` with numba, and loop over the first `batch_ndim` axes of `inputs`."""
    function = private_api.compile_to_numba(inputs, list(outputs))

    def evaluate_batch(*arguments: np.ndarray) -> list[np.ndarray]:
        batch_shape = np.broadcast_shapes(*(array.shape[:batch_ndim] for array in arguments))
        arrays = [
            np.array(np.broadcast_to(array, batch_shape + array.shape[batch_ndim:]), order="C")
            for array in arguments
        ]
        results = [
            function(*(array[*index, ...] for array in arrays)) for index in np.ndindex(batch_shape)
        ]
        return [
            np.reshape(values, batch_shape + np.shape(values[0]))
            for values in zip(*results, strict=True)
        ]

    return evaluate_batch


def _build_numpy_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> BatchFunction:
    """Return a function that evaluates `outputs` from `inputs` with one NumPy call per node.

    PyTensor's interpreter is slower, since it loops in Python over the entries of many Ops.
    """
    nodes = list(toposort(outputs))
    storage: StorageMap = {variable: [None] for variable in [*inputs, *ancestors(outputs)]}
    storage |= {output: [None] for node in nodes for output in node.outputs}
    storage |= {variable: [variable.data] for variable in storage if isinstance(variable, Constant)}
    thunks = [_create_thunk(node, storage) for node in nodes]

    def evaluate_batch(*arguments: np.ndarray) -> list[np.ndarray]:
        for variable, argument in zip(inputs, arguments, strict=True):
            storage[variable][0] = argument
        for thunk in thunks:
            thunk()
        return [storage[output][0] for output in outputs]

    return evaluate_batch


def _find_numpy_function(node: Apply) -> Callable[..., np.ndarray] | None:
    """Return a vectorized NumPy implementation of `node`, or None if there is none."""
    op = get_scalar_op(node.outputs[0])
    if type(op) in NUMPY_FUNCTIONS:
        return NUMPY_FUNCTIONS[type(op)]
    if spec := getattr(op, "nfunc_spec", None):
        function_name, *_ = spec
        return private_api.import_func_from_string(function_name)
    if isinstance(node.op, Blockwise) and isinstance(node.op.core_op, private_api.SolveTriangular):
        return partial(_solve_triangular, node.op.core_op)
    return None


def _create_thunk(node: Apply, storage: StorageMap) -> Callable[[], None]:
    """Return a function that evaluates `node`, reading and writing the cells of `storage`."""
    function = _find_numpy_function(node)
    if function is None:
        compute_map = {variable: [True] for variable in storage}
        with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
            return node.op.make_thunk(node, storage, compute_map, [], impl="py")
    input_cells = [storage[variable] for variable in node.inputs]
    output_cell = storage[node.outputs[0]]
    dtype = np.dtype(node.outputs[0].dtype)
    # Cast the inputs first: NumPy computes the log of an int8 in float16.
    input_dtypes = [
        dtype if dtype.kind == "f" and variable.dtype != "bool" else None
        for variable in node.inputs
    ]

    def evaluate_node() -> None:
        arguments = map(np.asarray, (cell[0] for cell in input_cells), input_dtypes, strict=True)
        output_cell[0] = np.asarray(function(*arguments), dtype)

    return evaluate_node


def _solve_triangular(op: Any, matrices: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Solve triangular `matrices` (..., n, n) for `rhs` by substitution, with the options of `op`.

    This loops over the n rows, whereas SciPy loops over the batch.
    """
    if op.b_ndim == 1:
        rhs = rhs[..., None]
    batch_shape = np.broadcast_shapes(matrices.shape[:-2], rhs.shape[:-2])
    solution = np.array(np.broadcast_to(rhs, batch_shape + rhs.shape[-2:]))
    size = rhs.shape[-2]
    for row in range(size) if op.lower else reversed(range(size)):
        solved_rows = slice(row) if op.lower else slice(row + 1, size)
        solution[..., row, :] -= np.einsum(
            "...k,...kj->...j", matrices[..., row, solved_rows], solution[..., solved_rows, :]
        )
        if not op.unit_diagonal:
            solution[..., row, :] /= matrices[..., row, row, None]
    return solution[..., 0] if op.b_ndim == 1 else solution
