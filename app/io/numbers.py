"""Parsing of numeric columns with either decimal mark. An ambiguous "1.234" is an error."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.inference.errors import InputError
from bayeszoo.io.cells import (
    MISSING_MARKERS,
    NUMBER_LIKE_PATTERN,
    is_string_column,
    match_cells,
    to_mask,
    trim_cells,
)
from bayeszoo.io.table import Table

OTHER_MARK = {".": ",", ",": "."}
# Numbers whose value does not depend on the decimal mark. With an exponent, any mark is decimal.
UNAMBIGUOUS_PATTERN = r"^[-+]?(\d+|(\d+[.,]?\d*|[.,]\d+)e[-+]?\d+|inf|infinity)$"
# By decimal mark: numbers with a fraction, and numbers with the other mark between thousands.
DECIMAL_PATTERNS = {mark: rf"^[-+]?(\d+[{mark}]\d*|[{mark}]\d+)$" for mark in OTHER_MARK}
GROUPED_PATTERNS = {
    mark: rf"^[-+]?[1-9]\d{{0,2}}([{separator}]\d{{3}})+([{mark}]\d*)?$"
    for mark, separator in OTHER_MARK.items()
}
SPACE_GROUPED_PATTERN = r"^[-+]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d*)?$"
SAMPLE_ROW_COUNT = 1000  # leading rows from which the decimal mark is inferred


class ParsedNumbers(NamedTuple):
    """The result of parsing one column.

    Attributes:
        values: The numbers, with NaN for missing and invalid cells.
        is_invalid: A mask of the cells that are neither numbers nor missing.
        is_text: Whether most non-missing cells do not resemble numbers.
        ambiguity_error: The error to raise if the column is used, given an ambiguous decimal mark.
    """

    values: np.ndarray
    is_invalid: np.ndarray
    is_text: bool = False
    ambiguity_error: InputError | None = None


class _EncodedColumn(NamedTuple):
    """A dictionary-encoded column, whose cells are `dictionary[codes]`."""

    dictionary: pa.ChunkedArray
    codes: np.ndarray


def parse_numbers(table: Table, name: str) -> ParsedNumbers:
    """Parse column `name` as floats. Invalid cells are recorded in the result, and do not raise."""
    column = table.columns[name]
    if not is_string_column(column):
        return ParsedNumbers(column.to_numpy(), np.zeros(len(column), bool))
    values = _cast_to_floats(table, column)
    if values is not None:
        return ParsedNumbers(values, np.zeros(len(column), bool))

    dictionary, codes = _encode_chunks(column)
    dictionary = _normalize_cells(dictionary)
    is_present = ~to_mask(pc.is_in(dictionary, pa.array(MISSING_MARKERS)))[codes]
    is_valid = match_cells(dictionary, UNAMBIGUOUS_PATTERN)[codes]
    is_number_like = is_valid | match_cells(dictionary, NUMBER_LIKE_PATTERN)[codes]
    if 2 * is_number_like.sum() < is_present.sum():
        return ParsedNumbers(np.full(len(codes), np.nan), is_present, is_text=True)

    cells = dictionary.take(codes)
    ambiguity_error = None
    try:
        mark = table.decimal or _infer_decimal_mark(table, name, cells)
    except InputError as error:
        mark = "."
        ambiguity_error = error
    is_grouped = match_cells(cells, GROUPED_PATTERNS[mark])
    is_valid |= is_grouped | match_cells(cells, DECIMAL_PATTERNS[mark])
    cells = pc.if_else(is_grouped, pc.replace_substring(cells, OTHER_MARK[mark], ""), cells)
    cells = pc.if_else(is_valid, pc.replace_substring(cells, ",", "."), None)
    values = cells.cast(pa.float64()).to_numpy()
    return ParsedNumbers(values, is_present & ~is_valid, ambiguity_error=ambiguity_error)


def validate_numbers(table: Table, name: str, numbers: ParsedNumbers) -> np.ndarray:
    """Return `numbers.values`, or raise unless every cell of column `name` is finite or missing."""
    if numbers.ambiguity_error:
        raise numbers.ambiguity_error
    is_invalid = numbers.is_invalid | np.isinf(numbers.values)
    if numbers.is_text:
        cell = table.describe_cell(name, is_invalid.argmax())
        raise table.create_error(f"column {name!r} contains text, not numbers: {cell}")
    if is_invalid.any():
        cell = table.describe_cell(name, is_invalid.argmax())
        mark_clause = f" with the decimal mark {table.decimal!r}" if table.decimal else ""
        other_count = is_invalid.sum() - 1
        count_clause = f" (nor are {other_count:,} more)" if other_count else ""
        raise table.create_error(
            f"{cell}, which is not a finite number{mark_clause}{count_clause}; "
            f"correct it, or leave the column out with --exclude"
        )
    return numbers.values


def read_numbers(table: Table, name: str) -> np.ndarray:
    """Parse and validate the numeric column `name`. Missing cells become NaN."""
    return validate_numbers(table, name, parse_numbers(table, name))


def is_row_counter(numbers: ParsedNumbers) -> bool:
    """Return whether the values are exactly 1, 2, 3, …"""
    return np.array_equal(numbers.values, np.arange(1, len(numbers.values) + 1))


def _encode_chunks(column: pa.ChunkedArray) -> _EncodedColumn:
    """Dictionary-encode each chunk separately, since one Arrow array is limited to 2 GB."""
    chunks = [chunk.dictionary_encode(null_encoding="encode") for chunk in column.chunks]
    offsets = np.cumsum([0, *(len(chunk.dictionary) for chunk in chunks)])
    codes = [
        chunk.indices.to_numpy() + offset for chunk, offset in zip(chunks, offsets, strict=False)
    ]
    dictionary = pa.chunked_array([chunk.dictionary for chunk in chunks], column.type)
    no_codes = offsets[:0]  # sets the dtype of a column with no chunks
    return _EncodedColumn(dictionary, np.concatenate([no_codes, *codes]))


def _cast_to_floats(table: Table, column: pa.ChunkedArray) -> np.ndarray | None:
    """Cast `column` directly, as a fast path. Return None if a cell or the mark is in question."""
    marks = _find_proven_marks(column[:SAMPLE_ROW_COUNT])
    if not marks and table.delimiter == ",":
        marks = {"."}
    for mark in table.decimal or marks:
        with suppress(pa.ArrowInvalid):
            if mark == ".":
                return column.cast(pa.float64()).to_numpy()
            if not pc.any(pc.match_substring(column, ".")).as_py():
                return pc.replace_substring(column, ",", ".").cast(pa.float64()).to_numpy()
    return None


def _normalize_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove quotes, trailing comments and grouping spaces; use lower case and ASCII signs."""
    cells = pc.ascii_lower(pc.utf8_trim(trim_cells(column), "\"'"))
    cells = pc.replace_substring_regex(cells, r"\s+#\s.*", "")
    cells = pc.replace_substring_regex(cells, "[−–]", "-")
    cells = pc.replace_substring_regex(cells, "[\u00a0\u2009\u202f]", " ")
    is_grouped = match_cells(cells, SPACE_GROUPED_PATTERN)
    if is_grouped.any():
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, "[ '’]", ""), cells)
    return cells


def _find_cells_requiring_mark(cells: pa.ChunkedArray, mark: str) -> np.ndarray:
    """Return a mask of the `cells` that are valid numbers only if `mark` is the decimal mark."""
    other = OTHER_MARK[mark]
    is_valid = match_cells(cells, f"{DECIMAL_PATTERNS[mark]}|{GROUPED_PATTERNS[mark]}")
    is_valid_otherwise = match_cells(cells, f"{DECIMAL_PATTERNS[other]}|{GROUPED_PATTERNS[other]}")
    return is_valid & ~is_valid_otherwise


def _find_proven_marks(cells: pa.ChunkedArray) -> set[str]:
    """Return the decimal marks that at least one of `cells` requires."""
    cells = cells.fill_null("")
    return {mark for mark in OTHER_MARK if _find_cells_requiring_mark(cells, mark).any()}


def _infer_decimal_mark(table: Table, name: str, cells: pa.ChunkedArray) -> str:
    """Infer the decimal mark of column `name`, or raise InputError if it is ambiguous.

    A mark is read as a thousands separator only if a cell of the same column requires that.
    """
    requires = {mark: _find_cells_requiring_mark(cells, mark) for mark in OTHER_MARK}
    if requires["."].any() and requires[","].any():
        point_cell = table.describe_cell(name, requires["."].argmax())
        comma_cell = table.describe_cell(name, requires[","].argmax())
        raise table.create_error(f"{point_cell} but {comma_cell}; use one decimal mark")
    column_marks = {mark for mark in OTHER_MARK if requires[mark].any()}
    for mark, other in OTHER_MARK.items():
        is_grouped_by_mark = match_cells(cells, GROUPED_PATTERNS[other])
        is_ambiguous = is_grouped_by_mark & ~requires[other]
        if not is_ambiguous.any() or mark in column_marks:
            continue
        if other in column_marks and (is_grouped_by_mark & requires[other]).any():
            continue
        if column_marks or _infer_table_marks(table) != {mark}:
            raise table.create_error(
                f"{table.describe_cell(name, is_ambiguous.argmax())}, where {mark!r} may mark "
                f"decimals or thousands; pass --decimal {mark} for decimals or --decimal {other} "
                f"for thousands"
            )
        column_marks = {mark}
    return column_marks.pop() if column_marks else "."


def _infer_table_marks(table: Table) -> set[str]:
    """Return the decimal marks that the delimiter and the first rows of all columns imply.

    If they imply none, the default is ".", except that a semicolon delimiter has no default.
    """
    marks = {"."} if table.delimiter == "," else set()
    for column in filter(is_string_column, table.columns.values()):
        marks |= _find_proven_marks(_normalize_cells(column[:SAMPLE_ROW_COUNT]))
    return marks or (set() if table.delimiter == ";" else {"."})
