"""Selection of a model's inputs from a table, with a note for every omitted row or column."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.inference.data.categorical import Coding
from bayeszoo.io.features import is_constant, read_features, read_features_with_coding
from bayeszoo.io.labels import LabelColumn, read_label_column
from bayeszoo.io.numbers import read_numbers
from bayeszoo.io.table import Table, format_row_numbers

MAX_LISTED_COLUMNS = 6  # in the message about missing values


@dataclass(frozen=True, eq=False)
class Selection:
    """The complete rows of the columns that a command uses.

    Attributes:
        X: The features.
        y: The labels or the response, if there are any.
        positive: The positive label, if `y` has at most two classes.
        row_numbers: The number of each row in the file.
        notes: Messages for the user about the rows and columns that were omitted, and why.
    """

    X: pd.DataFrame
    y: np.ndarray | None
    positive: Any
    row_numbers: np.ndarray
    notes: tuple[str, ...]


class CompleteRows(NamedTuple):
    """A `mask` of the rows with no missing value, and `notes` that report the other rows."""

    mask: np.ndarray
    notes: list[str]


def select_labelled_rows(
    table: Table,
    label: str,
    features: list[str] | None = None,
    *,
    positive: str | None = None,
    drop_missing: bool = False,
) -> Selection:
    """Select the class column `label` and `features`, by default all other usable columns."""
    label = table.resolve_name(label)
    label_column = read_label_column(table, label, positive, drop_missing)
    return _build_selection(table, features, label, label_column, drop_missing)


def select_features(
    table: Table,
    features: list[str] | None,
    *,
    response: str | None = None,
    drop_missing: bool = False,
) -> Selection:
    """Select numeric `features` or, given a numeric `response` column, categorical ones too."""
    if response is None:
        return _build_selection(table, features, None, None, drop_missing)
    response = table.resolve_name(response)
    return _build_selection(table, features, response, read_numbers(table, response), drop_missing)


def select_new_rows(table: Table, coding: Coding, *, drop_missing: bool = False) -> Selection:
    """Select rows to predict, with column names and levels spelt as in the model's `coding`."""
    columns = read_features_with_coding(table, coding)
    missing_masks = {name: pd.isna(values) for name, values in columns.items()}
    complete = find_complete_rows(table, missing_masks, drop_missing)
    X = pd.DataFrame(
        {name: values[complete.mask] for name, values in zip(coding, columns.values(), strict=True)}
    )
    notes = (*table.notes, *complete.notes)
    return Selection(X, None, None, table.row_numbers[complete.mask], notes)


def find_complete_rows(
    table: Table, missing_masks: dict[str, np.ndarray], drop_missing: bool
) -> CompleteRows:
    """Find the rows that no column's mask in `missing_masks` marks.

    Raises InputError if no row is complete, or if any is incomplete and `drop_missing` is False.
    """
    missing_masks = {name: mask for name, mask in missing_masks.items() if mask.any()}
    if not missing_masks:
        return CompleteRows(np.ones(len(table), bool), [])
    is_complete = ~np.logical_or.reduce(list(missing_masks.values()))
    locations = "; ".join(
        f"{name!r} in {format_row_numbers(table.row_numbers[missing_masks[name]])}"
        for name in list(missing_masks)[:MAX_LISTED_COLUMNS]
    )
    if len(missing_masks) > MAX_LISTED_COLUMNS:
        locations += f"; and {len(missing_masks) - MAX_LISTED_COLUMNS} more columns"
    count_text = f"{(~is_complete).sum():,} of {len(is_complete):,} rows"
    if not is_complete.any():
        raise table.create_error(f"every row has a missing value ({locations})")
    if not drop_missing:
        raise table.create_error(
            f"values are missing from {count_text} ({locations}); "
            f"fill them in, or pass --drop-missing"
        )
    return CompleteRows(is_complete, [f"Dropped {count_text} for missing values ({locations})."])


def _build_selection(
    table: Table,
    feature_names: list[str] | None,
    target: str | None,
    y: LabelColumn | np.ndarray | None,
    drop_missing: bool,
) -> Selection:
    """Parse the features, and keep the rows complete in them and in `y`, the column `target`."""
    features = read_features(table, feature_names, target, drop_missing)
    columns = features.columns
    missing_masks = {name: pd.isna(values) for name, values in columns.items()}
    if target is not None and y is not None:
        missing_masks[target] = y.codes < 0 if isinstance(y, LabelColumn) else np.isnan(y)
    complete = find_complete_rows(table, missing_masks, drop_missing)
    row_numbers = table.row_numbers[complete.mask]
    for name in columns:  # in place, so that only one column at a time is duplicated in memory
        values = columns[name][complete.mask]
        columns[name] = values
        if target is not None and is_constant(getattr(values, "codes", values)):
            raise table.create_error(
                f"column {name!r} is constant in the rows used; leave it out with --exclude"
            )
    X = pd.DataFrame(columns, copy=False)
    if isinstance(y, LabelColumn):
        notes = (*table.notes, *y.notes, *features.notes, *complete.notes)
        return Selection(X, y.get_labels(complete.mask), y.positive, row_numbers, notes)
    notes = (*table.notes, *features.notes, *complete.notes)
    return Selection(X, None if y is None else y[complete.mask], None, row_numbers, notes)
