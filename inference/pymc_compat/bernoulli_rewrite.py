"""A pointwise Bernoulli log density, and the PyTensor rewrite that sums it from its counts.

A sequence keeps its pointwise density, for LOO. Wherever PyMC sums that over constant data, the
rewrite substitutes a function of the two counts. Importing this module registers the rewrite
globally. It matches only `SequenceLogDensity`, so other models are unaffected.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, node_rewriter
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize


class SequenceLogDensity(OpFromGraph):
    """Pointwise Bernoulli log density of (values, scalar probability)."""


def build_count_log_density(ones: Any, zeros: Any, probability: Any) -> Any:
    """Build ones·log(probability) + zeros·log(1 − probability), with 0·log 0 = 0."""
    ones_term = pt.switch(ones, ones * pt.log(probability), 0)
    zeros_term = pt.switch(zeros, zeros * pt.log(1 - probability), 0)
    return ones_term + zeros_term


def build_sequence_log_density(values: Any, probability: Any) -> Any:
    """Build the pointwise log density of `values` as one `SequenceLogDensity` node."""
    probability = probability.squeeze()
    inner_values = values.type()
    inner_probability = probability.type()
    pointwise = build_count_log_density(inner_values, 1 - inner_values, inner_probability)
    return SequenceLogDensity([inner_values, inner_probability], [pointwise])(values, probability)


@register_canonicalize
@node_rewriter([Sum])
def rewrite_sum_as_counts(graph: Any, node: Any) -> list[Any] | None:
    """Replace the full sum of a `SequenceLogDensity` over constant values by its O(1) form."""
    source = node.inputs[0].owner
    if source is None or not isinstance(source.op, SequenceLogDensity) or node.outputs[0].ndim:
        return None
    values, probability = source.inputs
    if not isinstance(values, Constant):
        return None
    ones = np.count_nonzero(values.data)
    zeros = values.data.size - ones
    return [build_count_log_density(np.float64(ones), np.float64(zeros), probability)]
