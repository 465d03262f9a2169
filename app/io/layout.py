"""Assembly of a table from the cells below its header, without empty, comment or footer rows."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.inference.errors import InputError
from bayeszoo.io.cells import (
    COMMENT_PATTERN,
    UNSIGNED_NUMBER_PATTERN,
    find_blank_cells,
    is_number_cell,
    is_string_column,
    is_text_cell,
    match_cells,
    to_mask,
    trim_cells,
)
from bayeszoo.io.header import Header, describe_skipped_row
from bayeszoo.io.table import Table, format_row_numbers

MAX_FOOTER_ROWS = 10  # trailing rows that are tested for footer text


def build_table(source: str, header: Header, columns: list[pa.ChunkedArray]) -> Table:
    """Build the table of the file `source` from its data rows, with a note for each skipped row.

    `columns` has all cells from `header.data_start` on, and is modified in place.
    """
    is_empty = _find_empty_rows(columns)
    is_comment = _find_comment_rows(columns)
    is_header = _find_repeated_headers(header.names, columns, ~is_empty)
    indices = np.flatnonzero(~is_empty & ~is_comment & ~is_header)
    if not len(indices):
        raise InputError("it has no rows of data")

    notes = list(header.notes)
    footer_start = _find_footer_start(columns, indices)
    for index in indices[footer_start:]:
        row = _get_row(columns, index)
        notes.append(describe_skipped_row(index + header.data_start, row, "a footer"))
    indices = indices[:footer_start]

    first_row_number = header.data_start + 1
    is_empty[: indices[0]] = False  # leading and trailing empty rows need no note
    is_empty[indices[-1] :] = False
    skipped_masks = {"empty": is_empty, "comments": is_comment, "the header again": is_header}
    for kind, mask in skipped_masks.items():
        if mask.any():
            row_list = format_row_numbers(np.flatnonzero(mask) + first_row_number)
            notes.append(f"Skipped as {kind}: {row_list}.")
    if is_string_column(columns[0]):
        hash_indices = indices[match_cells(columns[0], r"^\s*#")[indices]]
        if 0 < 2 * len(hash_indices) < len(indices):
            row_list = format_row_numbers(hash_indices + first_row_number)
            notes.append(f"Read as data, as no space follows the #: {row_list}.")

    is_contiguous = indices[-1] - indices[0] < len(indices)
    # In place, so that only one column at a time is duplicated in memory.
    for position, column in enumerate(columns):
        if is_contiguous:
            columns[position] = column.slice(indices[0], len(indices))
        else:
            columns[position] = column.take(indices)
    return Table(
        source,
        name_columns(header.names, columns),
        indices + first_row_number,
        tuple(notes),
        index_columns=("column1",) if header.names[:1] == [""] else (),
    )


def name_columns(names: list[str], columns: list[pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
    """Map unique names to `columns`, dropping those that are both unnamed and blank.

    A missing or duplicated name gains the column's 1-based position, as in "y column2".
    """
    name_counts = Counter(filter(None, names))
    padded_names = names + [""] * (len(columns) - len(names))
    return {
        name if name_counts[name] == 1 else f"{name} column{position}".lstrip(): column
        for position, (name, column) in enumerate(zip(padded_names, columns, strict=False), 1)
        if name or not find_blank_cells(column).all()
    }


def _find_empty_rows(columns: list[pa.ChunkedArray]) -> np.ndarray:
    """Return a mask of the rows that are blank in all `columns`."""
    is_empty = np.ones(len(columns[0]) if columns else 0, bool)
    for column in columns:
        if is_empty.any():
            is_empty[is_empty] = find_blank_cells(column.filter(is_empty))
    return is_empty


def _find_comment_rows(columns: list[pa.ChunkedArray]) -> np.ndarray:
    """Return a mask of the comment rows. First-column values such as #1 or #fff are data."""
    if not columns or not is_string_column(columns[0]):
        return np.zeros(len(columns[0]) if columns else 0, bool)
    first_cells = trim_cells(columns[0])
    starts_with_hash = np.array(pc.starts_with(first_cells, "#"))
    if not starts_with_hash.any() or (starts_with_hash | find_blank_cells(first_cells)).all():
        return np.zeros_like(starts_with_hash)
    pattern = COMMENT_PATTERN
    number_count = match_cells(first_cells, f"^-?{UNSIGNED_NUMBER_PATTERN}$").sum()
    if 2 * number_count > (~starts_with_hash).sum():
        pattern += "|#-?[0-9.]"  # a commented-out row of a numeric column
    if len(columns) > 1:
        is_free_text = _find_empty_rows(columns[1:])
    else:
        is_free_text = match_cells(first_cells, r"\s")
    return starts_with_hash & (is_free_text | match_cells(first_cells, f"^({pattern})"))


def _find_repeated_headers(
    names: list[str], columns: list[pa.ChunkedArray], is_nonempty: np.ndarray
) -> np.ndarray:
    """Return a mask of the rows that equal `names`, as in concatenated files.

    With fewer than two distinct text names such a row may be data, so none is marked.
    """
    is_header = is_nonempty & (len(set(filter(is_text_cell, names))) > 1)
    for name, column in zip(names, columns, strict=False):
        if is_header.any():
            is_header[is_header] = to_mask(pc.equal(trim_cells(column.filter(is_header)), name))
    return is_header


def _get_row(columns: list[pa.ChunkedArray], index: int) -> list[str]:
    """Return the trimmed cells of the row at `index`, as strings."""
    return [trim_cells(column.slice(index, 1))[0].as_py() for column in columns]


def _find_footer_start(columns: list[pa.ChunkedArray], indices: np.ndarray) -> int:
    """Return the position in the row `indices` at which the footer starts, or their length.

    A footer row has one cell of unique prose. To be distinguishable from an incomplete data row,
    the first one must follow a skipped row, close a code fence, or lie in a numeric column.
    """
    footer_start = len(indices)
    last_position = len(indices) - 1
    for position in range(last_position, max(last_position - MAX_FOOTER_ROWS, 0), -1):
        cells = _get_row(columns, indices[position])
        text = max(cells)
        if sum(map(bool, cells)) > 1 or not is_text_cell(text) or not re.search("[ :`]", text):
            break
        column = columns[cells.index(text)]
        if pc.sum(pc.equal(column, column[int(indices[position])])).as_py() > 1:
            break
        is_separated = indices[position] > indices[position - 1] + 1 or text == "```"
        (first_cell,) = _get_row([column], indices[0])
        if is_separated or is_number_cell(first_cell):
            footer_start = position
    return footer_start
