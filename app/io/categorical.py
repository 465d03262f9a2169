"""Parsing of a text column into a pandas Categorical, merging each level's spelling variants."""

import unicodedata
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.inference.data.categorical import is_free_text
from bayeszoo.inference.data.labels import format_values
from bayeszoo.io.cells import (
    MISSING_MARKERS,
    casefold_text,
    match_cells,
    normalize_text,
    trim_cells,
)
from bayeszoo.io.labels import MAX_DISTINCT_CELLS
from bayeszoo.io.table import MAX_LISTED_NAMES, Table

EMPTY_LEVEL = "(empty)"
DITTO_MARKS = ["″", '"']
MISSING_LEVELS = {*MISSING_MARKERS, EMPTY_LEVEL} - {"none"}  # "None" is often a real level
DATE_OR_TIME_PATTERN = r"\d[-./ ]+(\d+|\pL{3,9})[-./, ]+\d|\d:\d\d|^\d{4}-\d\d$|^\pL+ \d\d?, \d{4}"
DATE_SAMPLE_SIZE = 1000  # leading cells that are tested for dates


class CategoricalColumn(NamedTuple):
    """The parsed `values` of a column, and a `note` for the user that lists its levels."""

    values: pd.Categorical
    note: str


def diagnose_categorical(
    table: Table, name: str, drop_missing: bool, is_requested: bool
) -> str | None:
    """Return the reason why text column `name` cannot be a feature, or None if it can.

    Dates and mostly empty columns are accepted only if `is_requested`, by --features.
    """
    column = trim_cells(table.columns[name])
    is_missing = pc.is_in(pc.ascii_lower(column), pa.array(MISSING_LEVELS))
    present_cells = column.filter(pc.invert(is_missing))
    if not is_requested:
        sample = present_cells[:DATE_SAMPLE_SIZE]
        if 2 * match_cells(sample, DATE_OR_TIME_PATTERN).sum() > len(sample):
            return "holds dates or times"
        if 2 * len(present_cells) <= len(column):
            return "is mostly empty"
    level_count = len(column.unique())
    if level_count <= MAX_DISTINCT_CELLS:
        level_count = len(read_categorical(table, name, drop_missing).values.categories)
    if is_free_text(level_count, len(column)):
        return f"is free text or an identifier, with {level_count:,} values in {len(column):,} rows"
    return "is constant" if level_count == 1 else None


def read_categorical(table: Table, name: str, drop_missing: bool) -> CategoricalColumn:
    """Parse column `name`, with each level in its most frequent spelling.

    Missing-value markers become NaN if `drop_missing`, and are otherwise the last levels.
    """
    cells = _read_cells(table, name)
    spellings = cells.value_counts().index  # most frequent first
    get_key = _choose_key_function(list(spellings))
    level_by_key = {get_key(spelling): spelling for spelling in reversed(spellings)}
    level_by_spelling = {spelling: level_by_key[get_key(spelling)] for spelling in spellings}
    missing_levels = set(filter(_is_missing_level, level_by_key.values()))
    levels = sorted(set(level_by_key.values()) - missing_levels)
    if not drop_missing:
        levels += sorted(missing_levels)
    note = (
        f"Column {name!r} was read as groups, each measured against the first: "
        f"{format_values(levels)}."
    )
    if variants := [spelling for spelling in spellings if level_by_spelling[spelling] != spelling]:
        note += f" Read as other spellings of these: {format_values(variants)}."
    return CategoricalColumn(_build_categorical(cells, level_by_spelling, levels), note)


def read_categorical_with_levels(table: Table, name: str, levels: list[str]) -> pd.Categorical:
    """Parse column `name` with the training `levels`. Raises InputError for an unseen level."""
    cells = _read_cells(table, name)
    get_key = _choose_key_function(levels)
    level_by_key = {get_key(level): level for level in levels}
    level_by_spelling = {cell: level_by_key.get(get_key(cell)) for cell in cells.unique()}
    unseen = [
        spelling
        for spelling, level in level_by_spelling.items()
        if level is None and not _is_missing_level(spelling)
    ]
    if unseen:
        cell = table.describe_cell(name, int(cells.isin(unseen).argmax()))
        raise table.create_error(
            f"{cell}, which is in no training row; "
            f"the training levels are {format_values(levels, MAX_LISTED_NAMES)}"
        )
    return _build_categorical(cells, level_by_spelling, levels)


def _read_cells(table: Table, name: str) -> pd.Series:
    """Return the normalised cells of column `name`, with each ditto mark forward-filled."""
    cells = trim_cells(table.columns[name]).to_pandas()
    cells = cells.map({cell: normalize_text(cell) or EMPTY_LEVEL for cell in cells.unique()})
    return cells.mask(cells.isin(DITTO_MARKS) & (cells.index > 0)).ffill()


def _is_missing_level(spelling: str) -> bool:
    return casefold_text(spelling) in MISSING_LEVELS


def _choose_key_function(spellings: list[str]) -> Callable[[str], str]:
    """Return the function that maps all spellings of a level to one key.

    It is case-sensitive only if `spellings` differ in nothing else, like the genotypes AA and Aa.
    """
    keys = {_canonicalize_level(text) for text in spellings if not _is_missing_level(text)}
    return normalize_text if len(keys) == 1 else _canonicalize_level


def _canonicalize_level(spelling: str) -> str:
    """Fold letter case and full-width characters, and remove a trailing full stop."""
    return casefold_text(unicodedata.normalize("NFKC", spelling)).removesuffix(".")


def _build_categorical(
    cells: pd.Series, level_by_spelling: Mapping[str, str | None], levels: list[str]
) -> pd.Categorical:
    """Map `cells` to `levels`. A cell whose level is not among them becomes NaN."""
    code_by_level: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
    codes = cells.map(
        {spelling: code_by_level.get(level, -1) for spelling, level in level_by_spelling.items()}
    )
    return pd.Categorical.from_codes(codes.to_numpy(np.int32), levels)
