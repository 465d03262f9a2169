"""Conversion of array-likes and data frames to validated NumPy arrays, with their names."""

from typing import Any

import numpy as np

from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.errors import InputError

# Limits on a feature matrix, which bound the memory and time of a fit.
MAX_ROWS = 5 * 10**6
MAX_FEATURES = 500
MAX_VALUES = 25 * 10**7  # 2 GB of float64


def get_column_names(X: Any) -> list[str]:
    """Return the names of a data frame or series, or [] if `X` has none or only 0, 1, 2, …"""
    if not hasattr(X, "columns"):
        name = getattr(X, "name", None)
        return [name] if isinstance(name, str) and name else []
    columns = list(X.columns)
    return [] if columns == list(range(len(columns))) else [str(name) for name in columns]


def get_label_name(y: Any) -> str | None:
    """Return the name of the series or one-column data frame `y`, if it has one."""
    return next(iter(get_column_names(y)), None)


def split_columns(X: Any, names: list[str]) -> dict[str, Any]:
    """Map `names` to the columns of `X`, as NumPy arrays or pandas Categoricals."""
    columns = (X[key] for key in X.columns) if hasattr(X, "columns") else [X]
    return {
        name: column.array if str(column.dtype) == "category" else np.asarray(column)
        for name, column in zip(names, columns, strict=False)
    }


def align_rows(X: Any, y: Any) -> Any:
    """Return `y` in the row order of `X`, if both have a pandas index; otherwise `y` unchanged."""
    if not (hasattr(X, "loc") and hasattr(y, "loc")) or X.index.equals(y.index) or len(X) != len(y):
        return y
    if X.index.is_unique and y.index.is_unique and X.index.isin(y.index).all():
        return y.loc[X.index]
    raise InputError(
        "X and y have different indexes, so their rows cannot be paired; to pair them by "
        "position, pass y.to_numpy()"
    )


def validate_features(X: Any, names: list[str]) -> np.ndarray:
    """Return `X` as a finite float array of one or two dimensions, within the size limits.

    `names` are the column names for error messages, and may be empty.
    """
    try:
        values = np.ma.filled(X.astype(float), np.nan) if np.ma.isMA(X) else np.asarray(X)
        if values.dtype.kind in "cmM":  # complex, timedelta, datetime
            raise TypeError(f"they are of type {values.dtype}")
        values = values.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"the features must be a table of real numbers: {error}") from None
    if values.ndim not in (1, 2):
        raise InputError(f"X must have one row a point, not shape {values.shape}")
    feature_count = values.shape[1] if values.ndim == 2 else 1
    if len(values) > MAX_ROWS or feature_count > MAX_FEATURES or values.size > MAX_VALUES:
        raise InputError(
            f"{len(values):,} rows of {feature_count:,} features is past the limit of "
            f"{MAX_ROWS:,} rows, {MAX_FEATURES} features and {MAX_VALUES:,} values"
        )
    if not np.isfinite(values).all():
        rows, columns = np.nonzero(~np.isfinite(values.reshape(len(values), -1)))
        features = [names[column] if names else f"x{column + 1}" for column in np.unique(columns)]
        raise InputError(
            f"features must be finite, but {format_values(features)} is NaN or infinite "
            f"at index {format_values(np.unique(rows))}"
        )
    return values
