"""Writer for CSV files that a spreadsheet can open safely and in the right encoding."""

import os

import pandas as pd

from bayeszoo.inference.utils.escaping import escape_spreadsheet
from bayeszoo.inference.utils.files import write_file


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame` to `path` atomically, escaping text that could start a formula."""
    escaped = frame.set_axis(range(len(frame.columns)), axis="columns")  # names may be duplicated
    for position, column in escaped.items():
        if column.dtype.kind not in "biuf":
            cells = column.astype(str)
            escaped[position] = cells.map(
                {cell: escape_spreadsheet(cell) for cell in cells.dropna().unique()}
            )
    header = [escape_spreadsheet(str(name)) for name in frame.columns]
    text = escaped.to_csv(header=header, index=False, lineterminator="\r\n")
    # Excel reads UTF-8 as a Windows code page unless it starts with a byte-order mark.
    write_file(path, "table", text.encode("utf-8-sig"))
