"""The free variables that occur in a hypothesis, each as a vector with elementwise bounds."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable, ancestors, graph_replace

from bayeszoo.inference.general.space.coordinates import Block, Space
from bayeszoo.inference.pymc_compat.graphs import build_interpreter

ELEMENTWISE_TRANSFORMS = ("LogTransform", "LogOddsTransform", "IntervalTransform", "Interval")
# exp(±800) overflows or underflows in float64, so a transform maps it to its exact bound.
SATURATING_COORDINATE = 800.0


class Bound(NamedTuple):
    """A bound at `value`, and whether it is active from below or above. Fields may be graphs."""

    value: Any
    is_lower: Any
    is_upper: Any


class BoundedValue(NamedTuple):
    value: Variable
    log_jacobian: Variable


class HypothesisVariable:
    """The free variable of `block`, parameterized by a vector of `entries`.

    The entries are the variable's values if it has constant elementwise bounds or no transform, and
    otherwise its unconstrained coordinates.

    Attributes:
        is_bounded: Whether it has constant elementwise bounds, `lower` and `upper`.
        value, log_jacobian: The variable's value and its log Jacobian, as graphs of `entries`.
        inverse: The entries, as a graph of the blocks' placeholders.
    """

    def __init__(self, block: Block) -> None:
        self.block = block
        self.entries = pt.tensor(dtype="float64", shape=(block.size,))
        reshaped_entries = pt.specify_shape(self.entries.reshape(block.shape), block.shape)
        self.lower = np.full(block.size, -np.inf)
        self.upper = np.full(block.size, np.inf)
        is_elementwise = type(block.transform).__name__ in ELEMENTWISE_TRANSFORMS
        self.is_bounded = is_elementwise and not find_blocks([block.backward], block.space)
        if self.is_bounded:
            evaluate_backward = build_interpreter([block.coordinate], [block.backward.ravel()])
            limits = [
                evaluate_backward(np.full(block.shape, coordinate))[0]
                for coordinate in (-SATURATING_COORDINATE, SATURATING_COORDINATE)
            ]
            self.lower, self.upper = np.sort(limits, axis=0)
        if self.is_bounded or not block.transform:
            self.value = reshaped_entries.astype(block.value.dtype)
            self.log_jacobian = pt.zeros(())
            inverse = block.value.ravel().astype("float64")
        else:
            self.value, self.log_jacobian = replace_variables(
                [block.backward, block.log_jacobian], {block.coordinate: reshaped_entries}
            )
            inverse = block.forward.ravel()
        self.inverse = pt.specify_shape(inverse, block.size)

    def get_bounds(self, index: Any) -> list[Bound]:
        """Return the support's bounds for the entries at `index`, or [] unless `is_bounded`."""
        if not self.is_bounded:
            return []
        lower = self.lower[index]
        upper = self.upper[index]
        return [
            Bound(np.nan_to_num(lower, neginf=0), is_lower=np.isfinite(lower), is_upper=np.False_),
            Bound(np.nan_to_num(upper, posinf=0), is_lower=np.False_, is_upper=np.isfinite(upper)),
        ]


def transform_to_bounds(
    bounds: list[Bound], coordinate: Variable, centre: Any, scale: Any
) -> BoundedValue:
    """Map the unconstrained `coordinate` into the intersection of the active `bounds`.

    The map is logistic between two bounds, `scale` times an exponential from one bound, and
    `centre + scale * coordinate` with none. An empty interval has a log Jacobian of −inf.
    """
    if not bounds:
        return BoundedValue(centre + scale * coordinate, pt.constant(np.log(scale).sum()))
    false = pt.constant(np.False_)
    has_lower = reduce(pt.or_, [bound.is_lower for bound in bounds], false)
    has_upper = reduce(pt.or_, [bound.is_upper for bound in bounds], false)
    lower_values = [pt.switch(bound.is_lower, bound.value, -np.inf) for bound in bounds]
    upper_values = [pt.switch(bound.is_upper, bound.value, np.inf) for bound in bounds]
    # Replace infinite bounds with 0, since they would make the gradient NaN.
    lower = pt.switch(has_lower, reduce(pt.maximum, lower_values), 0)
    upper = pt.switch(has_upper, reduce(pt.minimum, upper_values), 0)
    has_both = has_lower & has_upper
    has_either = has_lower | has_upper
    width = pt.switch(has_both, upper - lower, scale)
    offset = width * pt.switch(has_both, pt.sigmoid(coordinate), pt.exp(coordinate))
    value = pt.switch(
        has_lower, lower + offset, pt.switch(has_upper, upper - offset, centre + scale * coordinate)
    )
    log_derivative = pt.switch(
        has_both, -pt.softplus(coordinate) - pt.softplus(-coordinate), has_either * coordinate
    )
    log_width = pt.switch(width > 0, pt.log(abs(width)), -np.inf)
    return BoundedValue(value, (log_width + log_derivative).sum())


def replace_variables(
    graphs: Sequence[Variable], replacements: dict[Variable, Variable]
) -> list[Variable]:
    """Apply `replacements` to `graphs`, preserving the identity of every unaffected variable."""
    variables = set(ancestors(graphs))
    applicable = {
        old: old.type.filter_variable(new) for old, new in replacements.items() if old in variables
    }
    return graph_replace(list(graphs), applicable, strict=False) if applicable else list(graphs)


def find_blocks(graphs: Sequence[Variable], space: Space) -> list[Block]:
    """Return the blocks of `space` whose placeholders occur in `graphs`."""
    variables = set(ancestors(graphs))
    return [block for block in space.blocks if block.value in variables]


def find_hypothesis_variables(graphs: Sequence[Variable], space: Space) -> list[HypothesisVariable]:
    """Return the free variables in `graphs` and those that bound them, in topological order."""
    variables: list[HypothesisVariable] = []
    for block in reversed(space.blocks):
        if block in find_blocks([*graphs, *(variable.value for variable in variables)], space):
            variables.insert(0, HypothesisVariable(block))
    return variables


def substitute_entries(
    graphs: Sequence[Variable], variables: list[HypothesisVariable]
) -> list[Variable]:
    """Rewrite `graphs` of the placeholders as graphs of the `entries` of `variables`."""
    for variable in reversed(variables):
        graphs = replace_variables(graphs, {variable.block.value: variable.value})
    return list(graphs)
