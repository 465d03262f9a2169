"""Detection of a text table's delimiter, and repair of aligned columns and literal quotes."""

import csv
import io
import re
from itertools import islice
from statistics import multimode
from typing import NamedTuple

import pandas as pd

from bayeszoo.io.cells import is_number_cell, normalize_text
from bayeszoo.io.header import MAX_HEAD_ROWS

# In order of preference, since commas and spaces also occur inside the cells of other formats.
DELIMITERS = "\t;|, "
NO_DELIMITER = "\x1f"  # for a single column: the unit separator, which text does not contain
BLOCK_BYTES = 2**24  # the CSV parser's block size, and so the greatest length of a row

# Limits on the samples that are inspected, which bound the time of the detection.
MAX_DELIMITER_SAMPLE_LINES = 200
MAX_NUMBER_SAMPLE_RECORDS = 20
MAX_QUOTED_LINES = 200  # lines that one quoted cell may span
MAX_QUOTED_SAMPLE_LINES = 9


class DelimitedText(NamedTuple):
    """UTF-8 `text`, and the `delimiter` between its cells."""

    text: bytes
    delimiter: str


def normalize_dialect(text: bytes, decimal: str | None) -> DelimitedText:
    """Detect the delimiter of `text`, and convert R's escapes and aligned columns to CSV.

    `decimal` is the decimal mark that the user specified, if any.
    """
    # A quote in a leading comment would open a cell.
    text = re.sub(rb"\A(# .*\n)+", lambda match: match.group().replace(b'"', b""), text, count=1)
    if re.match(rb'"[^"\n]*"[ \t]"', text):  # R's write.table, which escapes with a backslash
        text = text.replace(b'\\"', b'""')
    delimiter = _detect_delimiter(read_first_lines(text), decimal)
    if delimiter == " ":
        return _convert_aligned_columns(text)
    return DelimitedText(text, delimiter)


def read_first_lines(text: bytes) -> list[str]:
    """Decode enough leading lines of `text` to find the header, with their line endings."""
    matches = re.finditer(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", memoryview(text)[:BLOCK_BYTES])
    return [match.group().decode(errors="replace") for match in islice(matches, 2 * MAX_HEAD_ROWS)]


def parse_records(lines: list[str], delimiter: str) -> list[list[str]]:
    """Split `lines` into at most `MAX_HEAD_ROWS` records, with the csv module."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return list(islice(reader, MAX_HEAD_ROWS))


def compute_modal_width(records: list[list[str]]) -> int:
    """Return the most frequent cell count of `records`, ignoring empty ones and comments."""
    nonempty = [record for record in records if any(map(normalize_text, record))]
    uncommented = [record for record in nonempty if not record[0].startswith("#")]
    return max(multimode(map(len, uncommented or nonempty)), default=1)


def repair_quotes(
    body: memoryview, delimiter: str, width: int, sample_records: list[list[str]]
) -> memoryview:
    """Replace with ″ the quotes in `body` that are ditto marks or inch signs.

    A quote is literal if most of the lines that it would join are complete records: they have
    `width` cells, with numbers in the columns that are numeric in `sample_records`.
    """
    lines = io.StringIO(str(body, "utf-8"), newline="").readlines()
    sample_columns = zip(*(row for row in sample_records if len(row) == width), strict=True)
    numeric_positions = [
        position
        for position, cells in enumerate(sample_columns)
        if 2 * sum(map(is_number_cell, cells)) > len(cells)
    ]

    def has_expected_cells(cells: list[str]) -> bool:
        if len(cells) != width:
            return False
        number_count = sum(is_number_cell(cells[position]) for position in numeric_positions)
        return 2 * number_count >= len(numeric_positions)

    def is_complete_record(line: str) -> bool:
        unquoted_cells = line.replace('"', "").split(delimiter)
        parsed_cells = parse_records([line], delimiter)[0]
        return has_expected_cells(unquoted_cells) or has_expected_cells(parsed_cells)

    record_end = 0
    for start, line in enumerate(lines):
        if start < record_end or '"' not in line:
            continue
        reader = csv.reader(lines[start : start + MAX_QUOTED_LINES], delimiter=delimiter)
        cells = next(reader)
        record_lines = lines[start : start + reader.line_num]
        is_irregular = len(record_lines) > 1 or len(cells) != width
        sample = record_lines[:MAX_QUOTED_SAMPLE_LINES]
        if is_irregular and (
            line.startswith("#") or 2 * sum(map(is_complete_record, sample)) > len(sample)
        ):
            lines[start] = line.replace('"', "″")
        else:
            record_end = start + len(record_lines)
    return memoryview("".join(lines).encode())


def _detect_delimiter(lines: list[str], decimal: str | None) -> str:
    """Return the delimiter that splits the most `lines` into an equal number of cells."""
    uncommented = [line for line in lines if not line.startswith("# ")]
    sample = (uncommented or lines)[:MAX_DELIMITER_SAMPLE_LINES]
    best_delimiter = NO_DELIMITER
    best_record_count = 0
    best_number_count = 0
    for delimiter in DELIMITERS:
        if delimiter == " ":
            records = parse_records([" ".join(line.split()) for line in sample], delimiter)
        else:
            records = parse_records(sample, delimiter)
        width = compute_modal_width(records)
        if width == 1 or (delimiter in (decimal, " ") and _is_one_numeric_column(records, sample)):
            continue
        regular_records = [record for record in records if len(record) == width]
        last_records = regular_records[-MAX_NUMBER_SAMPLE_RECORDS:]
        number_count = sum(
            is_number_cell(cell) and not cell.endswith(",")
            for record in last_records
            for cell in record
        )
        is_better = len(regular_records) > best_record_count
        if delimiter == " ":  # spaces occur in any text, so they must also separate numbers
            has_enough_numbers = number_count >= max(best_number_count, len(last_records) / 2, 1)
            is_better = has_enough_numbers and (is_better or not best_number_count)
        if is_better:
            best_delimiter = delimiter
            best_record_count = len(regular_records)
            best_number_count = number_count
    return best_delimiter


def _is_one_numeric_column(records: list[list[str]], lines: list[str]) -> bool:
    """Return whether the first record is one cell, and each later non-empty line is one number."""
    return len(records[0]) == 1 and all(map(is_number_cell, filter(normalize_text, lines[1:])))


def _convert_aligned_columns(text: bytes) -> DelimitedText:
    """Collapse each run of spaces in `text` to one delimiter.

    If that gives rows of unequal width, as empty cells or cells with spaces do, parse `text` as
    fixed-width columns and return it tab-separated.
    """
    text = re.sub(rb"\r\n?", b"\n", text).replace("\xa0".encode(), b" ")
    collapsed = re.sub(rb"(?m) $|^ ", b"", re.sub(rb"[ \t]+", b" ", text))
    collapsed = re.sub(rb"\A((#.*\n)*#) ", rb"\1", collapsed)  # the last comment may be the header
    records = parse_records(read_first_lines(collapsed), " ")
    widths = {len(record) for record in records if record and not record[0].startswith("#")}
    if len(widths) > 1 and b'"' not in text:
        cells = pd.read_fwf(
            io.BytesIO(re.sub(rb"(?m)^# .*", b"", text)),
            infer_nrows=len(text),
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
        )
        has_merged_columns = cells.stack().str.contains(r"\d\s-?[\d.]|\s\s").any()
        if len(cells.columns) > 1 and not has_merged_columns:
            return DelimitedText(cells.to_csv(sep="\t", header=False, index=False).encode(), "\t")
    return DelimitedText(collapsed, " ")
