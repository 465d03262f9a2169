"""The `Table` of unparsed columns that every reader returns, and its size limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.errors import InputError
from bayeszoo.io.cells import casefold_text, normalize_text

# Limits on an input file, which is read into memory in full.
MAX_BYTES = 5 * 10**9  # after decompression
MAX_ROWS = 5 * 10**7
MAX_COLUMNS = 5_000
MAX_CELLS = 3 * 10**8

MAX_LISTED_NAMES = 50  # column, sheet or level names in a message
MAX_QUOTED_LENGTH = 40  # characters of a cell in a message


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, as Arrow strings or, where the file stores numbers, floats.

    Attributes:
        source: The file's name, for error messages.
        columns: The data cells of each column.
        row_numbers: The 1-based number of each data row in the file, as a spreadsheet shows it.
        notes: Messages for the user about how the file was interpreted.
        decimal: The decimal mark that the user specified, if any.
        delimiter: The detected delimiter of a text file.
        index_columns: The columns that the file itself marks as row names.
    """

    source: str
    columns: dict[str, pa.ChunkedArray]
    row_numbers: np.ndarray
    notes: tuple[str, ...] = ()
    decimal: str | None = None
    delimiter: str | None = None
    index_columns: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """The column names, in file order."""
        return list(self.columns)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def resolve_name(self, name: str) -> str:
        """Return the column that equals `name`, or else the only case-insensitive match."""
        normalized = normalize_text(name)
        if normalized in self.columns:
            return normalized
        matches = [column for column in self.names if casefold_text(column) == casefold_text(name)]
        if len(matches) != 1:
            available = format_values(self.names, MAX_LISTED_NAMES)
            message = f"there is no column {name!r}; the columns are {available}"
            notes = (note.rstrip(".") for note in self.notes)
            raise self.create_error(". ".join([message, *notes]))
        return matches[0]

    def drop_columns(self, names: Sequence[str], required_names: Sequence[str]) -> Table:
        """Return a copy without the columns `names`, none of which may be in `required_names`."""
        required = set(map(casefold_text, required_names))
        if conflicts := [name for name in names if casefold_text(name) in required]:
            raise self.create_error(
                f"--exclude names {format_values(conflicts)}, which the command is told to use"
            )
        dropped = set(map(self.resolve_name, names))
        columns = {name: column for name, column in self.columns.items() if name not in dropped}
        return replace(self, columns=columns)

    def create_error(self, message: str) -> InputError:
        """Return an InputError whose `message` is prefixed with the file's name."""
        return InputError(f"{self.source}: {message}")

    def describe_cell(self, name: str, index: int | np.integer) -> str:
        """Describe the position and value of the cell at `index` of column `name`."""
        value = self.columns[name][int(index)].as_py()
        return f"row {self.row_numbers[index]} of column {name!r} is {quote_text(str(value))}"


def quote_text(text: str) -> str:
    """Quote `text` for a message, truncated to `MAX_QUOTED_LENGTH` characters."""
    return repr(text if len(text) <= MAX_QUOTED_LENGTH else text[:MAX_QUOTED_LENGTH] + "…")


def format_row_numbers(row_numbers: np.ndarray) -> str:
    """Format `row_numbers` as "row 3" or "rows 3, 5"."""
    noun = "rows" if len(row_numbers) > 1 else "row"
    return f"{noun} {format_values(row_numbers)}"


def validate_table_size(row_count: int, column_count: int, max_cells: int = MAX_CELLS) -> None:
    """Raise InputError if a table exceeds `MAX_ROWS`, `MAX_COLUMNS` or `max_cells`."""
    if row_count > MAX_ROWS or column_count > MAX_COLUMNS or row_count * column_count > max_cells:
        raise InputError(
            f"{row_count:,} rows of {column_count:,} columns exceeds the limit of {MAX_ROWS:,} "
            f"rows, {MAX_COLUMNS:,} columns and {max_cells:,} cells"
        )
