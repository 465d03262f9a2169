"""The record that a differentiable function returns for a batch of points."""

from typing import NamedTuple

import numpy as np


class ValueAndGradient(NamedTuple):
    """A function's value at each point, and its gradient there."""

    values: np.ndarray
    gradients: np.ndarray
