"""Reader for CSV and other delimited text. Arrow parses the regular rows, and `csv` the rest."""

import csv
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayeszoo.inference.errors import InputError
from bayeszoo.io.cells import find_blank_cells, is_text_cell, normalize_text
from bayeszoo.io.dialect import (
    BLOCK_BYTES,
    compute_modal_width,
    normalize_dialect,
    parse_records,
    read_first_lines,
    repair_quotes,
)
from bayeszoo.io.header import HeaderHints, find_header
from bayeszoo.io.layout import build_table
from bayeszoo.io.table import Table, quote_text, validate_table_size

# Starts a row that is appended to the file. Arrow reads an unclosed quote to the end of the file
# without an error, which is detected by the absence of this row.
SENTINEL_CELL = "\x03"
UNCLOSED_QUOTE_MESSAGE = (
    'a quote (") is never closed, so the file is truncated or has an unmatched quote'
)


class _ParsedBody(NamedTuple):
    """The rows of the expected width as `columns`, and the `irregular_rows` by their index."""

    columns: list[pa.ChunkedArray]
    irregular_rows: dict[int, list[str]]

    @property
    def regular_row_count(self) -> int:
        return len(self.columns[0])


def read_delimited(source: str, text: bytes, decimal: str | None, hints: HeaderHints) -> Table:
    """Read the UTF-8 `text` of the file `source` as columns of strings.

    The delimiter and the header are detected, with the help of the `decimal` mark and `hints`.
    """
    text, delimiter = normalize_dialect(text, decimal)
    first_lines = read_first_lines(text)
    head = parse_records(first_lines, delimiter)
    line_count = max(text.count(b"\n"), text.count(b"\r")) + 1
    validate_table_size(line_count, compute_modal_width(head))
    header = find_header(head, hints)
    first_row_number = header.data_start + 1

    header_line_count = _count_record_lines(first_lines, delimiter, header.data_start)
    header_byte_count = len("".join(first_lines[:header_line_count]).encode())
    body = memoryview(text)[header_byte_count:]
    sample_records = head[header.data_start :]
    width = max(compute_modal_width(sample_records), len(header.names))
    parsed = _parse_body(body, delimiter, width)
    has_irregular_rows = len(parsed.irregular_rows) > 1  # besides the sentinel
    has_joined_lines = parsed.regular_row_count < line_count - header_line_count
    if b'"' in text and (has_irregular_rows or has_joined_lines):
        body = repair_quotes(body, delimiter, width, sample_records)
        parsed = _parse_body(body, delimiter, width)
    last_index = parsed.regular_row_count + len(parsed.irregular_rows) - 1
    if parsed.irregular_rows.pop(last_index, [])[:1] != [SENTINEL_CELL]:
        raise InputError(UNCLOSED_QUOTE_MESSAGE)
    irregular_row_numbers = [
        index + first_row_number
        for index, row in parsed.irregular_rows.items()
        if any(map(normalize_text, row[1:]))
    ]
    columns = _merge_irregular_rows(parsed, first_row_number)

    name_count = len(header.names)
    if 0 < name_count < width and not find_blank_cells(columns[-1]).all():
        if name_count + 1 < width or not _has_row_names(sample_records, first_lines, delimiter):
            index = int(np.argmin(find_blank_cells(columns[-1])))
            extra_cell = str(columns[-1][index])
            raise _create_long_row_error(index + first_row_number, name_count, extra_cell)
        note = "The header is one name short, so the first column was read as row names."
        header = header._replace(names=["", *header.names], notes=[*header.notes, note])

    table = build_table(source, header, columns)
    short_rows = table.row_numbers[np.isin(table.row_numbers, irregular_row_numbers)].tolist()
    if short_rows and delimiter == " ":
        raise InputError(
            f"row {short_rows[0]} lacks a cell, and spaces do not show which; write NA"
        )
    last_row = table.row_numbers[-1]
    if short_rows == [last_row] and not text.endswith((b"\n", b"\r")):
        raise InputError(f"it stops in the middle of row {last_row}, so it is truncated")
    return replace(table, delimiter=delimiter)


def _count_record_lines(lines: list[str], delimiter: str, record_count: int) -> int:
    """Return how many of `lines` the first `record_count` records span."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    list(islice(reader, record_count))
    return reader.line_num


def _has_row_names(records: list[list[str]], lines: list[str], delimiter: str) -> bool:
    """Return whether the first column has row names, which R's write.table leaves unnamed.

    They must be unique, and quoted unless the delimiter is whitespace: with any other delimiter,
    an extra cell is more often an error.
    """
    names = [record[0] for record in records if len(record) > 1]
    is_quoted = sum(line.startswith('"') for line in lines) >= len(names)
    is_uniform = all(map(str.isdecimal, names)) or all(map(is_text_cell, names))
    return (is_quoted or (delimiter in " \t" and is_uniform)) and len(set(names)) == len(names)


def _parse_body(body: memoryview, delimiter: str, width: int) -> _ParsedBody:
    """Parse `body` into `width` string columns. The sentinel row is appended, and is irregular."""
    irregular_lines: dict[int, str] = {}

    def record_irregular_row(row: pyarrow.csv.InvalidRow) -> str:
        irregular_lines[row.number - 1] = row.text
        return "skip"

    names = [str(position) for position in range(width)]
    sentinel_row = f"\n{SENTINEL_CELL}{delimiter * width}\n".encode()
    try:
        arrow_table = pyarrow.csv.read_csv(
            pa.BufferReader(b"".join([body, sentinel_row])),
            # Arrow reports the numbers of invalid rows only when it reads on one thread.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=record_irregular_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        raise InputError(
            f"a row is over {BLOCK_BYTES:,} bytes long, or {UNCLOSED_QUOTE_MESSAGE}"
        ) from None
    irregular_rows = {
        index: parse_records([line], delimiter)[0] for index, line in irregular_lines.items()
    }
    return _ParsedBody(arrow_table.columns, irregular_rows)


def _merge_irregular_rows(parsed: _ParsedBody, first_row_number: int) -> list[pa.ChunkedArray]:
    """Insert the irregular rows into the columns of `parsed`, in place, and return the columns.

    Short rows are padded. A long row raises InputError unless its extra cells are empty.
    """
    columns = parsed.columns
    irregular_rows = parsed.irregular_rows
    if not irregular_rows:
        return columns
    width = len(columns)
    for index, record in irregular_rows.items():
        if record and record[0].lstrip().startswith("#"):
            record[:] = ["#"]
        if extra_cell := next(filter(normalize_text, record[width:]), None):
            raise _create_long_row_error(index + first_row_number, width, extra_cell)
        record.extend([""] * (width - len(record)))
    regular_count = parsed.regular_row_count
    offsets = np.arange(len(irregular_rows))
    insertion_points = np.array(list(irregular_rows)) - offsets
    order = np.insert(np.arange(regular_count), insertion_points, regular_count + offsets)
    for position in range(width):
        cells = [record[position] for record in irregular_rows.values()]
        columns[position] = pa.chunked_array([*columns[position].chunks, cells]).take(order)
    return columns


def _create_long_row_error(row_number: int, width: int, extra_cell: str) -> InputError:
    """Return the error for a row that has `extra_cell` beyond the table's `width` columns."""
    noun = "columns" if width > 1 else "column"
    return InputError(
        f"row {row_number} has {quote_text(extra_cell)} beyond the table's {width} {noun}; "
        f"name every column, quote cells that contain the delimiter, or pass --decimal , "
        f"for one column of decimal commas"
    )
