"""Choice and parsing of a table's feature columns."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.inference.data.arrays import MAX_FEATURES, MAX_ROWS, MAX_VALUES
from bayeszoo.inference.data.categorical import Coding
from bayeszoo.inference.data.labels import format_values
from bayeszoo.io.categorical import (
    diagnose_categorical,
    read_categorical,
    read_categorical_with_levels,
)
from bayeszoo.io.numbers import (
    ParsedNumbers,
    is_row_counter,
    parse_numbers,
    read_numbers,
    validate_numbers,
)
from bayeszoo.io.table import MAX_LISTED_NAMES, Table

IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?id|index|row|rownames|unnamed: \d+)|.*[a-z]I[Dd]")
COUNTER_NAME = re.compile(r"(?i)#|(row|case|obs)?[\W_]?(no|nr|num|number)?\.?")

type Columns = dict[str, np.ndarray | pd.Categorical]


class Features(NamedTuple):
    """The parsed feature `columns`, with NaN for missing values, and `notes` for the user."""

    columns: Columns
    notes: list[str]


def read_features(
    table: Table, names: list[str] | None, target: str | None, drop_missing: bool
) -> Features:
    """Parse the columns `names` or, if that is None, every usable column other than `target`.

    Text columns are categorical features only if there is a `target` (a label or response).
    """
    is_requested = names is not None
    candidates = _resolve_feature_names(table, names, target)
    _validate_feature_count(table, len(candidates) if is_requested else 1)
    columns: Columns = {}
    notes = []
    for name in candidates:
        numbers = parse_numbers(table, name)
        is_categorical = numbers.is_text and target is not None
        if not is_requested:
            problem = _diagnose_feature(table, name, numbers, is_categorical, drop_missing)
            if problem:
                notes.append(f"Column {name!r} was left out: it {problem}.")
                continue
        if is_categorical:
            if is_requested:
                problem = diagnose_categorical(table, name, drop_missing, is_requested=True)
                if problem:
                    raise table.create_error(f"column {name!r} cannot be a feature: it {problem}")
            categorical = read_categorical(table, name, drop_missing)
            columns[name] = categorical.values
            notes.append(categorical.note)
            continue
        columns[name] = validate_numbers(table, name, numbers)
        _validate_feature_count(table, len(columns))
        if not is_requested and is_row_counter(numbers):
            notes.append(f"Column {name!r} counts 1, 2, 3, …; --exclude it if it is no feature.")
    if not columns:
        message = "no column is a feature; name some with --features."
        raise table.create_error(" ".join([message, *notes]))
    return Features(columns, notes)


def read_features_with_coding(table: Table, coding: Coding) -> Columns:
    """Parse the columns in a trained model's `coding`, keyed by their names in `table`."""
    _validate_feature_count(table, len(coding))
    columns: Columns = {}
    for training_name, levels in coding.items():
        name = table.resolve_name(training_name)
        if levels:
            columns[name] = read_categorical_with_levels(table, name, levels)
        else:
            columns[name] = read_numbers(table, name)
    return columns


def is_constant(values: np.ndarray) -> bool:
    """Return whether there are at least two `values`, and all but the NaNs are equal."""
    return len(values) > 1 and bool(np.nanmin(values) == np.nanmax(values))


def _resolve_feature_names(table: Table, names: list[str] | None, target: str | None) -> list[str]:
    """Return the table's spelling of `names`, which defaults to all columns but `target`."""
    if names is None:
        return [name for name in table.names if name != target]
    resolved = [table.resolve_name(name) for name in names]
    if target in resolved:
        raise table.create_error(
            f"column {target!r} cannot be both a feature and what is predicted"
        )
    if len(set(resolved)) < len(resolved):
        raise table.create_error(
            f"--features names a column twice: {format_values(names, MAX_LISTED_NAMES)}"
        )
    return resolved


def _diagnose_feature(
    table: Table, name: str, numbers: ParsedNumbers, is_categorical: bool, drop_missing: bool
) -> str | None:
    """Return the reason to omit column `name` from the default features, or None to include it."""
    is_index = name in table.index_columns
    has_identifier_name = IDENTIFIER_NAME.fullmatch(name)
    if is_categorical and not (is_index or has_identifier_name):
        return diagnose_categorical(table, name, drop_missing, is_requested=False)
    if numbers.is_text:
        return "identifies the rows" if is_categorical else "holds text"
    values = numbers.values[~np.isnan(numbers.values)]
    is_integer = bool((values == np.floor(values)).all())
    is_counter = is_integer and COUNTER_NAME.fullmatch(name) and (np.diff(values) > 0).all()
    is_identifier = has_identifier_name and (is_integer or numbers.ambiguity_error)
    if is_index or is_counter or is_identifier:
        return "numbers or identifies the rows (name it in --features to use it)"
    if numbers.is_invalid.any():
        return None  # validation reports the invalid cell
    if not len(values):
        return "is empty"
    return "is constant" if is_constant(values) else None


def _validate_feature_count(table: Table, feature_count: int) -> None:
    """Raise InputError if `feature_count` columns of `table` exceed the limits of a model."""
    row_count = len(table)
    if (
        row_count > MAX_ROWS
        or feature_count > MAX_FEATURES
        or row_count * feature_count > MAX_VALUES
    ):
        raise table.create_error(
            f"its {row_count:,} rows and their features exceed the limit of {MAX_ROWS:,} rows, "
            f"{MAX_FEATURES} features and {MAX_VALUES:,} values; use fewer rows or --features"
        )
