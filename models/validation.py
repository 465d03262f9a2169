"""Validation of the data and the scale arguments of the regressions and the probit classifiers."""

from typing import Any

import numpy as np

from bayeszoo.inference.core.hyperparameters import Scale
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.data.responses import MAX_SCALED_MAGNITUDE
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import validate_range

# The range of a scale argument in scaled units, where the data are near 1.
MIN_SCALE = 1e-4
MAX_SCALE = 1e4


def validate_supervised_data(title: str, data: Points, max_rows: int, min_rows: int = 1) -> None:
    """Raise InputError if the model `title` cannot take the row count or the values of `data`."""
    row_count = len(data.raw)
    if not min_rows <= row_count <= max_rows:
        raise InputError(f"{title} takes from {min_rows} to {max_rows:,} rows, not {row_count:,}")
    if np.abs(data.points).max() > MAX_SCALED_MAGNITUDE:
        raise InputError(f"a feature is past {MAX_SCALED_MAGNITUDE:g}; pass standardize=True")


def validate_scale(name: str, value: Any, maximum: float = MAX_SCALE) -> float:
    """Return the argument `name` as a float, or raise unless MIN_SCALE ≤ value ≤ maximum."""
    return validate_range(name, value, MIN_SCALE, maximum)


def resolve_scale(name: str, value: float | None, prior: Scale) -> Scale:
    """Return a scale that is fixed at the argument `value`, or `prior` if `value` is None."""
    return prior if value is None else Scale(validate_scale(name, value))
