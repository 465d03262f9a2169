"""Reader for one sheet of a spreadsheet workbook, through calamine."""

import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.errors import InputError
from bayeszoo.io.cells import casefold_text
from bayeszoo.io.header import MAX_HEAD_ROWS, HeaderHints, find_header
from bayeszoo.io.layout import build_table
from bayeszoo.io.table import MAX_LISTED_NAMES, Table, validate_table_size

# A sheet is loaded in full, and takes many times the memory of the same table in CSV or Parquet.
MAX_WORKBOOK_BYTES = 3 * 10**8
MAX_SHEET_CELLS = 3 * 10**7
MAX_SEARCHED_ROWS = 30  # leading rows of each sheet that are searched for the column names


def read_workbook(source: str, content: bytes, sheet_name: str | None, hints: HeaderHints) -> Table:
    """Read the sheet `sheet_name`, or else the only matching one, of the workbook `content`."""
    if len(content) > MAX_WORKBOOK_BYTES:
        raise InputError(f"a workbook may have {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _choose_sheet(workbook, sheet_name, hints.names)
    except CalamineError:
        raise InputError("it is damaged, truncated, encrypted or not a workbook") from None
    validate_table_size(sheet.total_height + 1, sheet.total_width + 1, MAX_SHEET_CELLS)
    rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    head = [[_format_cell(cell) for cell in row] for row in rows[:MAX_HEAD_ROWS]]
    header = find_header(head, hints)
    columns = [_build_column(cells) for cells in zip(*rows[header.data_start :], strict=True)]
    return build_table(source, header, columns)


def _choose_sheet(
    workbook: CalamineWorkbook, sheet_name: str | None, column_names: Sequence[str]
) -> CalamineSheet:
    """Load the sheet `sheet_name`, or else the only visible, non-empty one with `column_names`."""
    load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if sheet_name is not None:
        for name in workbook.sheet_names:
            if casefold_text(name) == casefold_text(sheet_name):
                return load_sheet(name)
        available = format_values(workbook.sheet_names, MAX_LISTED_NAMES)
        raise InputError(f"there is no sheet {sheet_name!r}; there are {available}")
    visible_names = [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.visible == SheetVisibleEnum.Visible
    ]
    sheets = [sheet for sheet in map(load_sheet, visible_names) if sheet.height]
    if len(sheets) > 1 and column_names:
        sheets = [sheet for sheet in sheets if _contains_names(sheet, column_names)] or sheets
    if len(sheets) > 1:
        candidates = format_values([sheet.name for sheet in sheets], MAX_LISTED_NAMES)
        raise InputError(f"it has the sheets {candidates}; choose one with --sheet")
    if not sheets:
        raise InputError("it is empty")
    return sheets[0]


def _contains_names(sheet: CalamineSheet, column_names: Sequence[str]) -> bool:
    """Return whether all `column_names` occur in the first `MAX_SEARCHED_ROWS` of `sheet`."""
    rows = sheet.to_python(nrows=MAX_SEARCHED_ROWS)
    cells = {casefold_text(_format_cell(cell)) for row in rows for cell in row}
    return cells >= set(map(casefold_text, column_names))


def _build_column(cells: Sequence[Any]) -> pa.ChunkedArray:
    """Convert `cells` to float64 if all are numbers or empty, and otherwise to strings."""
    if set(map(type, cells)) <= {float, int, type(None)}:
        return pa.chunked_array([pa.array(cells, pa.float64())])
    # The exponent prevents the point in a stored 1.234 from being read as a thousands separator.
    return pa.chunked_array([[_format_cell(cell, exponent="e0") for cell in cells]], pa.string())


def _format_cell(cell: Any, exponent: str = "") -> str:
    """Convert `cell` to a string, appending `exponent` to a float that has a fraction and none."""
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    text = repr(cell).removesuffix(".0")
    return text + exponent if "." in text and "e" not in text else text
