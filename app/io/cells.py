"""Normalisation and classification of cells: number, text or missing value."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.inference.data.labels import POSITIVE_BY_NEGATIVE_LABEL

WHITESPACE = " \t\r\n\x1a\u00a0\u2009\u200b\u202f\u3000\ufeff"
MISSING_MARKERS = [
    *("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "\\n"),
    *("?", ".", "-", "--", "–", "—"),
]
UNSIGNED_NUMBER_PATTERN = (
    r"(\d+(([.,'’ \xa0]\d{2,3})*[.,'’ \xa0]\d{3})?([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?"
)
# Permissive: amounts such as "$5" or "12 %" are never parsed, but they do identify data rows.
NUMBER_LIKE_PATTERN = rf"^[-+−–(]?[$€£¥]? ?-?{UNSIGNED_NUMBER_PATTERN} ?[%$€£)-]?(\s+#\s.*)?$"
COMMENT_PATTERN = r"#+(\s|$)"
# Conventional label pairs, as {negative: positive}.
LABEL_PAIRS = {**POSITIVE_BY_NEGATIVE_LABEL, "-": "+"}
TOSS_LABEL_PAIRS = LABEL_PAIRS | {"t": "h", "tail": "head", "tails": "heads"}
MAX_EXACT_INTEGER = 2**53  # of a float64


def normalize_text(text: str) -> str:
    """Apply Unicode NFC, collapse whitespace, and strip enclosing quotes.

    The CSV parser leaves the quotes on a cell if a space precedes them.
    """
    text = " ".join(unicodedata.normalize("NFC", text).strip(WHITESPACE).split())
    return text[1:-1].strip() if re.fullmatch('".*"', text) else text


def casefold_text(text: str) -> str:
    """Normalise `text` for case-insensitive comparison, with an ASCII minus sign."""
    return normalize_text(text).casefold().replace("−", "-")


def parse_cell(text: str, number: float | None = None) -> str | float:
    """Return `text` as an int or float if it is numeric, and otherwise case-folded.

    `number` is the cell's value if it has been parsed already, with NaN for a non-numeric cell.
    """
    if number is None:
        try:
            number = float(casefold_text(text).replace(",", "."))
        except ValueError:
            number = np.nan
    if np.isnan(number):
        return casefold_text(text)
    return int(number) if number.is_integer() and abs(number) < MAX_EXACT_INTEGER else number


def is_number_cell(text: str) -> bool:
    """Return whether `text` resembles a number, possibly with a currency or percent sign."""
    return re.match(NUMBER_LIKE_PATTERN, normalize_text(text)) is not None


def is_text_cell(text: str) -> bool:
    """Return whether `text` is neither a number nor a missing-value marker."""
    return casefold_text(text) not in MISSING_MARKERS and not is_number_cell(text)


def is_string_column(column: pa.ChunkedArray) -> bool:
    """Return whether `column` is stored as strings, and not as floats."""
    return pa.types.is_string(column.type)


def trim_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast `column` to strings and strip their whitespace. Nulls become empty strings."""
    return pc.utf8_trim(column.cast(pa.string()).fill_null(""), WHITESPACE)


def to_mask(flags: pa.ChunkedArray) -> np.ndarray:
    """Copy the Arrow booleans `flags` to a writable NumPy array."""
    return np.array(flags, dtype=bool)


def match_cells(column: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Return a mask of the cells of `column` that contain a match of the RE2 `pattern`."""
    return to_mask(pc.match_substring_regex(column, pattern))


def find_blank_cells(column: pa.ChunkedArray) -> np.ndarray:
    """Return a mask of the cells of `column` that are null, empty or only whitespace."""
    if is_string_column(column):
        return to_mask(pc.equal(trim_cells(column), ""))
    return to_mask(column.is_null())
