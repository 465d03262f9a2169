"""Selection of coin tosses from a table of outcomes, or of outcomes with their counts."""

import math

import numpy as np
import pandas as pd

from bayeszoo.inference.data.labels import format_values
from bayeszoo.io.cells import casefold_text
from bayeszoo.io.labels import LabelColumn, read_label_column
from bayeszoo.io.numbers import is_row_counter, parse_numbers, read_numbers
from bayeszoo.io.selection import Selection, find_complete_rows
from bayeszoo.io.table import MAX_LISTED_NAMES, Table

COUNT_COLUMN_NAMES = ("count", "freq", "n")
MAX_NUMERIC_OUTCOME = 2  # in magnitude: outcomes are coded as 0/1, ±1 or 1/2


def select_tosses(
    table: Table,
    column: str | None,
    *,
    positive: str | None = None,
    drop_missing: bool = False,
    counts: str | None = None,
) -> Selection:
    """Select the binary outcomes in `column`, with the number of tosses per row from `counts`.

    Both columns are inferred if they are None. In the result, `y` has the outcomes and `X` has
    the one column "count". The positive label is heads by default.
    """
    name = _infer_outcome_column(table) if column is None else table.resolve_name(column)
    outcomes = read_label_column(table, name, positive, drop_missing, is_coin=True)
    label_keys = [casefold_text(str(label)) for label in outcomes.classes]
    if casefold_text(name) in label_keys and len(table.names) == 1:
        raise table.create_error(
            f"its first row, {name!r}, may be a name or a toss; pass --header none, or rename it"
        )
    notes = [*table.notes, *outcomes.notes]
    toss_counts = np.ones(len(table))
    count_name = (
        table.resolve_name(counts) if counts else _infer_count_column(table, name, outcomes)
    )
    if count_name:
        toss_counts = _read_counts(table, count_name)
        notes.append(f"Column {count_name!r} was read as the number of tosses in each row.")
    elif column is None and len(outcomes.classes) == 1:
        notes.append(f"The tosses are those of the column named {name!r}.")
    missing_masks = {count_name or "": np.isnan(toss_counts), name: outcomes.codes < 0}
    complete = find_complete_rows(table, missing_masks, drop_missing)
    return Selection(
        X=pd.DataFrame({"count": toss_counts[complete.mask]}),
        y=outcomes.get_labels(complete.mask),
        positive=outcomes.positive,
        row_numbers=table.row_numbers[complete.mask],
        notes=(*notes, *complete.notes),
    )


def _read_counts(table: Table, name: str) -> np.ndarray:
    """Parse column `name` as non-negative integers, with NaN for missing cells."""
    counts = read_numbers(table, name)
    is_invalid = (counts < 0) | (counts % 1 > 0)
    if is_invalid.any():
        cell = table.describe_cell(name, is_invalid.argmax())
        raise table.create_error(f"{cell}, which is not a count")
    return counts


def _infer_outcome_column(table: Table) -> str:
    """Return the only data column, or the text column of a 2×2 table of outcomes and counts."""
    names = [name for name in table.names if name not in table.index_columns] or table.names
    if len(names) > 1 and (len(table), len(names)) != (2, 2):
        raise table.create_error(
            f"choose one of the columns {format_values(table.names, MAX_LISTED_NAMES)} "
            f"with --column"
        )
    return max(names, key=lambda name: parse_numbers(table, name).is_text)


def _infer_count_column(table: Table, outcome_name: str, outcomes: LabelColumn) -> str | None:
    """Return the count column of a frequency table, or None if each row is one toss.

    A frequency table lists each outcome once, or once per combination of grouping columns. Only
    the first form is certain, so the second raises InputError and asks for --counts.
    """
    has_one_row_per_outcome = len(table) == len(outcomes.classes)
    if has_one_row_per_outcome and any(
        not isinstance(label, str) and abs(label) > MAX_NUMERIC_OUTCOME
        for label in outcomes.classes
    ):
        raise table.create_error(
            f"column {outcome_name!r} contains counts, not tosses; type them, as in 70/100"
        )
    other_names = [
        name for name in table.names if name != outcome_name and name not in table.index_columns
    ]
    level_counts = {name: len(table.columns[name].unique()) for name in other_names}
    combination_count = len(outcomes.classes) * math.prod(level_counts.values())

    def is_crossed_without(count_name: str) -> bool:
        """Return whether the other columns form unique keys that cover most combinations."""
        if not len(table) <= combination_count // level_counts[count_name] < 2 * len(table):
            return False
        keys = {name: table.columns[name].to_pandas() for name in other_names if name != count_name}
        return not pd.DataFrame(keys | {outcome_name: outcomes.codes}).duplicated().any()

    candidates = []
    for name in other_names:
        has_count_name = casefold_text(name) in COUNT_COLUMN_NAMES
        if has_one_row_per_outcome or has_count_name or is_crossed_without(name):
            numbers = parse_numbers(table, name)
            if not (numbers.is_text or is_row_counter(numbers)):
                candidates.append(name)
    if not candidates:
        return None
    count_name = candidates[0]
    if not has_one_row_per_outcome or len(candidates) > 1:
        raise table.create_error(
            f"column {count_name!r} may say how often each row occurred; "
            f"pass --counts {count_name!r} if so, or --exclude {count_name!r} if each row is one "
            f"toss"
        )
    return count_name
