"""Read the table columns that a formula names, as covariates or as factor codes."""

from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.data.formula import Formula
from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.data.points import CONSTANT_TOLERANCE
from bayeszoo.inference.errors import InputError

MAX_MAGNITUDE = 1e150  # so that a value's square does not overflow
MIN_ROWS = 3  # for an intercept, one effect and one residual degree of freedom
MAX_NUMERIC_TEXT_LEVELS = 5  # more, and over a quarter of the row count, suggests a covariate


class Column(NamedTuple):
    """A covariate's values, or for a factor each row's index into `levels`."""

    values: np.ndarray
    levels: tuple[str, ...] | None = None


def get_column_names(table: Any) -> list[Any]:
    """Return the column names of `table`, which is a data frame or a dict of columns."""
    if not hasattr(table, "columns") and not hasattr(table, "keys"):
        raise InputError(
            f"expected a data frame or a dict of columns, not {type(table).__name__}; "
            f"read a file with pandas first"
        )
    return list(table.columns if hasattr(table, "columns") else table)


def read_columns(formula: Formula, table: Any) -> dict[str, Column]:
    """Read and validate the response and the predictors of `formula` from `table`.

    Text, boolean and categorical columns are factors.
    """
    response = validate_numeric_column(formula.response, read_series(table, formula.response))
    columns = {formula.response: Column(response)}
    for name in formula.predictors:
        columns[name] = _encode_predictor(name, read_series(table, name), name in formula.factors)

    lengths = {len(column.values) for column in columns.values()}
    if len(lengths) > 1:
        raise InputError(f"the columns have different lengths: {sorted(lengths)}")
    row_count = lengths.pop()
    if row_count < MIN_ROWS:
        raise InputError(f"a test of effects needs at least {MIN_ROWS} rows, not {row_count}")
    for name, column in columns.items():
        if is_constant(column.values):
            raise InputError(f"column {name!r} has the same value in every row")
        if column.levels and len(column.levels) == row_count:
            raise InputError(f"factor {name!r} has a different level in every row; leave it out")
    return columns


def read_series(table: Any, name: str) -> Any:
    """Return column `name` of `table` as a pandas Series, or raise if it has missing values."""
    import pandas as pd

    names = get_column_names(table)
    if names.count(name) != 1:
        raise InputError(
            f"the table has {names.count(name) or 'no'} columns named {name!r}; "
            f"its columns are {format_values(names, 50)}"
        )
    values = table[name]
    if np.ndim(values) != 1:
        raise InputError(
            f"column {name!r} must hold one value a row, but has {np.ndim(values)} dimensions"
        )
    if type(values).__module__.startswith("polars"):
        values = values.to_list()  # pandas infers the wrong dtype from a Polars series
    series = pd.Series(values)
    missing_rows = np.flatnonzero(series.isna())
    if len(missing_rows):
        raise InputError(
            f"column {name!r} has missing values, in rows {format_values(missing_rows)} "
            f"counting from 0; drop those rows, so that every model sees the same data"
        )
    return series


def validate_numeric_column(name: str, values: Any) -> np.ndarray:
    """Return a copy of `values` as a finite float vector. Errors refer to it as `name`."""
    try:
        if np.asarray(values).dtype.kind in "cmM":
            raise TypeError("it holds dates, durations or complex numbers")
        numbers = np.ma.filled(np.ma.array(values, dtype=float, copy=True), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if numbers.ndim != 1:
        raise InputError(f"{name} must be one column of numbers, not of shape {numbers.shape}")
    invalid_rows = np.flatnonzero(~(np.abs(numbers) < MAX_MAGNITUDE))
    if len(invalid_rows):
        raise InputError(
            f"{name} is missing, infinite or past {MAX_MAGNITUDE:g} in rows "
            f"{format_values(invalid_rows)}, counting from 0"
        )
    return np.asarray(numbers)


def is_constant(values: np.ndarray) -> bool:
    """Return whether the range of `values` is within rounding error of zero."""
    return bool(np.ptp(values) <= max(CONSTANT_TOLERANCE * np.abs(values).max(), 1 / MAX_MAGNITUDE))


def format_levels(values: Any) -> list[str]:
    """Convert `values` to level names. Integral floats lose the ".0", so 1.0 and 1 are equal."""
    return [
        str(int(value) if isinstance(value, float) and value.is_integer() else value)
        for value in values
    ]


def _encode_predictor(name: str, series: Any, as_factor: bool) -> Column:
    """Encode `series` as a covariate, or as a factor if it is not numeric or `as_factor` is set."""
    import pandas as pd

    series = series.infer_objects()
    if series.dtype.kind in "iufcmM" and not as_factor:
        return Column(validate_numeric_column(name, series))
    codes, unique_values = pd.factorize(series)
    levels, level_indices = np.unique(format_levels(unique_values), return_inverse=True)
    if not as_factor and series.dtype != "category":
        _validate_text_levels(name, levels, len(series))
    return Column(level_indices[codes], tuple(levels.tolist()))


def _validate_text_levels(name: str, levels: np.ndarray, row_count: int) -> None:
    """Raise InputError if so many `levels` parse as numbers that `name` is probably a covariate."""
    import pandas as pd

    is_numeric = pd.to_numeric(pd.Series(levels).str.replace(",", "."), errors="coerce").notna()
    if is_numeric.sum() > max(row_count / 4, MAX_NUMERIC_TEXT_LEVELS):
        non_numeric = "" if is_numeric.all() else f", and {format_values(levels[~is_numeric])}"
        raise InputError(
            f"column {name!r} holds many numbers as text{non_numeric}; convert it to numbers, or "
            f"write C({name}) if it is a factor"
        )
