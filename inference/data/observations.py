"""A model's observed values, in the form used to verify that compared models share their data."""

from typing import NamedTuple

import numpy as np


class ValueCounts(NamedTuple):
    """Distinct `values`, and the number of occurrences of each in `counts`."""

    values: np.ndarray
    counts: np.ndarray


class Observations(NamedTuple):
    """The values whose marginal likelihood is a model's evidence.

    Attributes:
        values: The observed values, flattened.
        discrete_count: How many of them have a probability mass and not a density.
        ordered: Whether the order of `values` is meaningful.
        repeats: For unordered values, optionally the multiplicity of each.
        discrete_values: The sorted discrete values, if only some of `values` are discrete.
    """

    values: np.ndarray
    discrete_count: int
    ordered: bool = True
    repeats: np.ndarray | None = None
    discrete_values: np.ndarray | tuple[()] = ()

    @property
    def size(self) -> int:
        """The number of observations, including repeats."""
        return len(self.values) if self.repeats is None else int(self.repeats.sum())

    def count_distinct_values(self) -> ValueCounts:
        """Return the distinct values that occur, with their multiplicities."""
        if self.repeats is None:
            return ValueCounts(*np.unique(self.values, return_counts=True))
        occurs = self.repeats > 0
        return ValueCounts(self.values[occurs], self.repeats[occurs])
