"""Detection of the header among a file's first rows, below any title and above any units."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile, zip_longest
from statistics import multimode
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.errors import InputError
from bayeszoo.io.cells import (
    COMMENT_PATTERN,
    TOSS_LABEL_PAIRS,
    casefold_text,
    is_number_cell,
    is_text_cell,
    normalize_text,
    parse_cell,
)
from bayeszoo.io.table import quote_text

# Limits on the sample that is inspected, which bound the time of the detection.
MAX_HEAD_ROWS = 1000  # leading rows of the file
MAX_SAMPLE_ROWS = 200  # rows below a candidate header
MAX_SAMPLE_COLUMNS = 100
MAX_CANDIDATE_ROWS = 20  # rows below the first candidate that may be the header instead

MAX_LISTED_TITLE_ROWS = 3  # in the notes
YEARS = range(1800, 2200)

type RowsByIndex = dict[int, list[str]]


class HeaderHints(NamedTuple):
    """What the command's options specify about the header.

    Attributes:
        row_number: The header's 1-based row number, 0 for no header, or None to detect it.
        names: Column names that the header should contain.
    """

    row_number: int | None
    names: Sequence[str]


class Header(NamedTuple):
    """A detected header.

    Attributes:
        names: The column names. Empty if the file has no header.
        data_start: The index of the first data row.
        notes: Messages for the user about the skipped rows.
    """

    names: list[str]
    data_start: int
    notes: list[str]


class _FirstRow(NamedTuple):
    """The index of the table's first row, and whether that row is a header or data."""

    row_index: int
    is_header: bool


class _ColumnSample(NamedTuple):
    """One `cell` of a row, with the `value_counts` of the case-folded cells below it."""

    cell: str
    value_counts: Counter[str]
    is_numeric: bool


def find_header(head: list[list[str]], hints: HeaderHints) -> Header:
    """Find the column names and the first data row in `head`, the file's leading rows."""
    all_rows = {index: [normalize_text(cell) for cell in row] for index, row in enumerate(head)}
    nonempty_rows = {index: row for index, row in all_rows.items() if any(row)}
    if not nonempty_rows:
        raise InputError(f"its first {MAX_HEAD_ROWS:,} rows are empty" if head else "it is empty")
    if hints.row_number and hints.row_number - 1 not in nonempty_rows:
        raise InputError(
            f"--header {hints.row_number} is not a non-empty row among the first {MAX_HEAD_ROWS:,}"
        )
    rows = {index: row for index, row in nonempty_rows.items() if not _is_comment_row(row)}
    rows = rows or nonempty_rows
    if hints.row_number is None:
        first_row = _locate_first_row(nonempty_rows, rows, hints.names)
    elif hints.row_number:
        first_row = _FirstRow(hints.row_number - 1, hints.row_number > 0)
    else:
        first_row = _FirstRow(_skip_title_rows(rows), is_header=False)

    title_indices = [index for index in nonempty_rows if index < first_row.row_index]
    notes = [
        describe_skipped_row(index, nonempty_rows[index], "a title or comment")
        for index in title_indices[:MAX_LISTED_TITLE_ROWS]
    ]
    unlisted_count = len(title_indices) - MAX_LISTED_TITLE_ROWS
    if unlisted_count > 0:
        notes.append(f"So were {unlisted_count} more rows above the table.")
    if not first_row.is_header:
        notes.append(f"Row {first_row.row_index + 1} was read as data; see --header.")
        return Header([], first_row.row_index, notes)

    names = _strip_comment_marker(nonempty_rows[first_row.row_index], hints.names)
    data_start = first_row.row_index + 1
    while data_start in nonempty_rows:
        row = nonempty_rows[data_start]
        if not _is_units_row(row, _get_rows_below(rows, data_start)):
            break
        notes.append(describe_skipped_row(data_start, row, "units"))
        data_start += 1
    return Header(names, data_start, notes)


def describe_skipped_row(index: int, row: list[str], kind: str) -> str:
    """Return the note that the `row` at the 0-based `index` was skipped as `kind`."""
    content = quote_text(" ".join(filter(None, row)))
    return f"Row {index + 1} ({content}) was skipped as {kind}."


def _is_comment_row(row: list[str]) -> bool:
    """Return whether `row` is a comment or Excel's "sep=" line. "#1" before numbers is data."""
    if row[0].startswith("#") and not any(map(is_number_cell, row[1:])):
        return True
    return re.match(f"{COMMENT_PATTERN}|sep=.?$", row[0]) is not None


def _get_rows_below(rows: RowsByIndex, start: int) -> list[list[str]]:
    """Return up to `MAX_SAMPLE_ROWS` rows whose index exceeds `start`."""
    return [row for index, row in rows.items() if index > start][:MAX_SAMPLE_ROWS]


def _get_candidate_indices(rows: RowsByIndex, start: int) -> list[int]:
    """Return up to `MAX_CANDIDATE_ROWS` row indices that exceed `start`."""
    return [index for index in rows if index > start][:MAX_CANDIDATE_ROWS]


def _strip_comment_marker(row: list[str], expected_names: Sequence[str]) -> list[str]:
    """Remove the "#" that NumPy writes before a header, unless an expected name includes it."""
    if row[0] in expected_names:
        return row
    return [re.sub(r"^#\s*(?=.)", "", row[0]), *row[1:]]


def _locate_first_row(
    nonempty_rows: RowsByIndex, rows: RowsByIndex, expected_names: Sequence[str]
) -> _FirstRow:
    """Locate the header or, if there is none, the first data row.

    `rows` are the `nonempty_rows` without comments. A row that contains all `expected_names` is
    preferred. Raises InputError if a numeric first row could be either names or data.
    """
    start = _skip_title_rows(rows)
    rows_below = _get_rows_below(rows, start)
    previous_row = nonempty_rows.get(start - 1, [""])
    follows_comment = previous_row[0].startswith("#") and len(previous_row) == len(rows[start])

    if expected := set(map(casefold_text, expected_names)):
        candidates = [start, start - 1] if follows_comment else [start]
        candidates += takewhile(
            lambda index: not any(map(is_number_cell, rows[index])),
            _get_candidate_indices(rows, start),
        )
        for index in candidates:
            names = _strip_comment_marker(nonempty_rows[index], expected_names)
            is_repeated = (
                index > start
                and sum(expected <= set(map(casefold_text, row)) for row in rows_below) > 1
            )
            if expected <= set(map(casefold_text, names)) and not is_repeated:
                return _FirstRow(index, is_header=True)

    if not _is_data_row(rows[start], rows_below):
        return _FirstRow(start, is_header=True)
    if follows_comment and not _is_data_row(previous_row, [rows[start], *rows_below]):
        return _FirstRow(start - 1, is_header=True)
    if _may_be_numeric_header(rows[start], rows_below):
        raise InputError(
            f"the numbers in row {start + 1} may be column names or data; "
            f"pass --header {start + 1} or --header none"
        )
    return _FirstRow(start, is_header=False)


def _skip_title_rows(rows: RowsByIndex) -> int:
    """Return the index of the first row after any title.

    A title has fewer non-empty cells than the table, or is separated from it by an empty row.
    """
    widths = {index: sum(map(bool, row)) for index, row in rows.items()}
    modal_width = max(multimode(widths.values()))
    start = next(index for index in rows if 2 * widths[index] > modal_width)
    for index in _get_candidate_indices(rows, start):
        rows_below = _get_rows_below(rows, index)
        if _is_data_row(rows[index], rows_below):
            if widths[index] >= modal_width:
                break
            continue
        starts_block = index - 1 not in rows and index + 1 in rows
        is_wider = widths[start] < min(widths[index], modal_width)
        is_all_text = all(is_text_cell(cell) for cell in rows[index] if cell)
        may_be_header = widths[index] >= widths[start] and is_all_text and rows_below
        if may_be_header and (starts_block or is_wider):
            return index
    return start


def _sample_columns(row: list[str], rows_below: list[list[str]]) -> list[_ColumnSample]:
    """Pair each cell of `row` with its column in `rows_below`, classified by majority type."""
    samples = []
    columns = zip_longest(*rows_below, fillvalue="")
    for cell, column in zip(row[:MAX_SAMPLE_COLUMNS], columns, strict=False):
        value_counts = Counter(casefold_text(value) for value in column if value)
        number_count = sum(count for value, count in value_counts.items() if is_number_cell(value))
        samples.append(_ColumnSample(cell, value_counts, 2 * number_count > value_counts.total()))
    return samples


def _is_data_row(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether some cell of `row` resembles its column, and none looks like a column name."""
    label_pairs = [set(pair) for pair in TOSS_LABEL_PAIRS.items()]
    cells_below = (cell for other_row in rows_below for cell in other_row)
    if not any(map(is_number_cell, row)) and any(map(is_number_cell, cells_below)):
        # Concatenated files repeat their header.
        rows_below = [other_row for other_row in rows_below if other_row != row]
    resembles_data = False
    for column in _sample_columns(row, rows_below):
        if is_number_cell(column.cell):
            resembles_data |= column.is_numeric
        elif is_text_cell(column.cell):
            key = casefold_text(column.cell)
            values = column.value_counts
            if key in values or any({key, value} in label_pairs for value in values):
                resembles_data = True
            elif column.is_numeric or len(values) < values.total():
                return False
    return resembles_data


def _is_units_row(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether `row` has text or dashes, and no numbers, above the numeric columns."""
    columns = _sample_columns(row, [other_row for other_row in rows_below if other_row != row])
    for column in columns:
        is_known_level = casefold_text(column.cell) in column.value_counts
        if is_known_level and is_text_cell(column.cell) and not column.is_numeric:
            return False  # a data row with an invalid number
    # "1" is the unit of a dimensionless quantity.
    units = [column.cell for column in columns if column.is_numeric and column.cell != "1"]
    is_all_dashes = set(filter(None, row)) == {"-"} and len(units) > 1
    is_text = any(map(is_text_cell, units)) and not any(map(is_number_cell, units))
    return len(rows_below) > 1 and (is_all_dashes or is_text)


def _may_be_numeric_header(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether the numbers in `row` follow a monotonic pattern that no row below follows."""
    if not rows_below:
        return False
    patterns = _find_monotonic_patterns(row)
    return bool(patterns.difference(*map(_find_monotonic_patterns, rows_below)))


def _find_monotonic_patterns(row: list[str]) -> set[str]:
    """Return which header-like patterns the numbers in `row` follow, if strictly monotonic."""
    values = map(parse_cell, row[:MAX_SAMPLE_COLUMNS])
    numbers = np.array([value for value in values if not isinstance(value, str)], float)
    steps = np.diff(numbers)
    if not (len(steps) and ((steps > 0).all() or (steps < 0).all())):
        return set()
    patterns = {
        "years": np.isin(numbers, YEARS).all(),
        "evenly spaced": len(steps) > 1 and np.allclose(steps, steps[0]),
        "long": len(steps) > 4,
    }
    return {name for name, is_followed in patterns.items() if is_followed}
