"""Rewriting of PyTensor graphs, and evaluation of small graphs without compilation."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Variable, ancestors, clone_replace, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.scalar import Cast, ScalarOp
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.type import RandomType

from bayeszoo.inference.pymc_compat.private_api import MeasurableOp, create_interpreter_mode


def get_scalar_op(variable: Variable) -> ScalarOp | None:
    """Return the scalar Op that computes `variable`, or None if its Op is not elementwise."""
    node = variable.owner
    return node.op.scalar_op if node and isinstance(node.op, Elemwise) else None


def is_random(variable: Variable) -> bool:
    """Return whether `variable` depends on a random number generator."""
    return any(isinstance(ancestor.type, RandomType) for ancestor in ancestors([variable]))


def rebuild_graph(
    outputs: Sequence[Variable], rewrite: Callable[[Variable], Variable | None]
) -> list[Variable]:
    """Copy the graph of `outputs`, calling `rewrite` on every variable in topological order.

    `rewrite` returns a replacement, or None to keep the variable. Unchanged nodes are not copied.
    """
    replacements: dict[Variable, Variable] = {}
    for node in toposort(outputs):
        inputs = [replacements.get(variable, variable) for variable in node.inputs]
        new_node = node if inputs == node.inputs else node.clone_with_new_inputs(inputs)
        for old, new in zip(node.outputs, new_node.outputs, strict=True):
            rewritten = rewrite(new)
            replacements[old] = new if rewritten is None else old.type.filter_variable(rewritten)
    return [replacements.get(output, output) for output in outputs]


def get_shared_values(outputs: Sequence[Variable]) -> dict[Variable, np.ndarray]:
    """Return the current value of each shared tensor (`pm.Data` or dim length) in `outputs`."""
    return {
        variable: variable.get_value()
        for variable in ancestors(outputs)
        if isinstance(variable, SharedVariable) and isinstance(variable.type, pt.TensorType)
    }


def freeze_graph(
    outputs: Sequence[Variable], shared_values: Mapping[Variable, np.ndarray] | None = None
) -> list[Variable]:
    """Copy `outputs` in double precision, with constants replacing the shared tensors.

    A shared tensor takes its value from `shared_values` if present, and else its current value.
    """
    overrides = shared_values or {}
    constants = {
        variable: pt.constant(overrides.get(variable, value), dtype=variable.dtype)
        for variable, value in get_shared_values(outputs).items()
    }
    return upcast_graph(clone_replace(list(outputs), constants))


def is_float32(variable: Variable) -> bool:
    return isinstance(variable.type, pt.TensorType) and variable.dtype == "float32"


def upcast_graph(outputs: Sequence[Variable]) -> list[Variable]:
    """Copy `outputs` with float64 for float32, whose rounding exceeds the Monte Carlo errors."""
    replacements: dict[Variable, Variable] = {}

    def upcast_variable(variable: Variable) -> Variable:
        variable = replacements.get(variable, variable)
        return variable.astype("float64") if is_float32(variable) else variable

    for node in toposort(outputs):
        # Float32 inputs alone need no rewrite: PyTensor uses them for exact small constants.
        has_new_input = any(variable in replacements for variable in node.inputs)
        if has_new_input or any(map(is_float32, node.outputs)):
            inputs = [upcast_variable(variable) for variable in node.inputs]
            replacements.update(zip(node.outputs, _upcast_node(node, inputs), strict=True))
    return [upcast_variable(output) for output in outputs]


def _upcast_node(node: Apply, inputs: list[Variable]) -> list[Variable]:
    """Apply the Op of `node` to the float64 `inputs`, and return its outputs."""
    op = node.op
    if is_float32(node.outputs[0]) and isinstance(get_scalar_op(node.outputs[0]), Cast):
        return [inputs[0].astype("float64")]
    if not isinstance(op, MeasurableOp):
        with suppress(TypeError, ValueError, AttributeError):
            if getattr(op, "dtype", None) == "float32":
                create_op = op.clone if isinstance(op, CAReduce) else type(op)
                op = create_op(dtype="float64")
            return op.make_node(*inputs).outputs
    # An Op with fixed input types, such as a scan or a Python Op, stays in float32.
    downcast_inputs = [
        new.astype(old.dtype) if is_float32(old) else new
        for old, new in zip(node.inputs, inputs, strict=True)
    ]
    return node.clone_with_new_inputs(downcast_inputs).outputs


def build_interpreter(
    inputs: Sequence[Variable], outputs: Sequence[Variable], strict: bool = False
) -> Callable[..., list]:
    """Return a function that evaluates `outputs` from `inputs` without compilation.

    Random outputs use the function's `rng=` argument, and never advance the model's generators.
    Invalid distribution parameters raise if `strict`, and otherwise give a log density of −inf.
    """
    generators = {
        variable: variable.type()
        for variable in ancestors(outputs)
        if isinstance(variable, SharedVariable) and isinstance(variable.type, RandomType)
    }
    # Composite Ops compile their inner functions lazily, in the default mode.
    disable_compilation = pytensor.config.change_flags(mode="FAST_COMPILE", cxx="")
    with disable_compilation:
        function = pytensor.function(
            [*inputs, *generators.values()],
            clone_replace(list(outputs), generators),
            mode=create_interpreter_mode(strict),
            on_unused_input="ignore",
            accept_inplace=True,
        )

    @disable_compilation
    def evaluate_outputs(*arguments: Any, rng: np.random.Generator | None = None) -> list:
        child_rngs = rng.spawn(len(generators)) if rng else ()
        return function(*arguments, *child_rngs)

    return evaluate_outputs


def build_batch_interpreter(
    inputs: Sequence[Variable], outputs: Sequence[Variable], shared: Sequence[Variable] = ()
) -> Callable[..., list]:
    """Like `build_interpreter`, with a leading batch axis on `inputs` and `outputs`.

    The function takes values of `inputs` and then of `shared`, which have no batch axis.
    """
    batch_inputs = [
        pt.tensor(dtype=variable.dtype, shape=(None, *variable.type.shape)) for variable in inputs
    ]
    batch_outputs = vectorize_graph(list(outputs), dict(zip(inputs, batch_inputs, strict=True)))
    function = build_interpreter([*batch_inputs, *shared], batch_outputs)

    def evaluate_batch(*arguments: np.ndarray) -> list:
        batch_size = len(arguments[0])
        return [
            np.broadcast_to(result, (batch_size, *result.shape[result.ndim - output.ndim :]))
            for result, output in zip(function(*arguments), outputs, strict=True)
        ]

    return evaluate_batch
