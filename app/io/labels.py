"""Parsing of a label column into classes, merging the spelling variants of each class."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bayeszoo.inference.data.classes import MAX_CLASSES
from bayeszoo.inference.data.labels import format_values, read_binary_labels
from bayeszoo.io.cells import (
    LABEL_PAIRS,
    MISSING_MARKERS,
    TOSS_LABEL_PAIRS,
    normalize_text,
    parse_cell,
    trim_cells,
)
from bayeszoo.io.numbers import parse_numbers
from bayeszoo.io.table import Table, quote_text

MAX_DISTINCT_CELLS = 1000  # in a label or categorical column, before variants are merged
MIN_CLASS_ROWS = 3  # with more than two classes, a rarer label is probably a typing error
MAX_LISTED_CLASSES = 6  # in an error message

type Key = Any
"""A cell's value from `parse_cell`, which is equal for all spellings of one class."""


class LabelColumn(NamedTuple):
    """A parsed label column.

    Attributes:
        classes: The distinct labels, each in its most frequent spelling.
        codes: The index in `classes` of each row's label, or −1 if it is missing.
        positive: The positive label, or None if there are more than two classes.
        notes: Messages for the user.
    """

    classes: list[Any]
    codes: np.ndarray
    positive: Any
    notes: list[str]

    def get_labels(self, row_mask: np.ndarray) -> np.ndarray:
        """Return the labels of the rows selected by `row_mask`."""
        has_strings = any(isinstance(label, str) for label in self.classes)
        return np.array(self.classes, dtype=object if has_strings else None)[self.codes[row_mask]]


class _DistinctCells(NamedTuple):
    """The distinct cells of a column.

    Attributes:
        table: The first row in which each one occurs.
        codes: For each row of the full column, the index of its cell in `table`.
        counts: The number of occurrences of each one.
    """

    table: Table
    codes: np.ndarray
    counts: np.ndarray


def read_label_column(
    table: Table, name: str, positive: str | None, drop_missing: bool, is_coin: bool = False
) -> LabelColumn:
    """Parse column `name` as class labels, ignoring letter case and the format of numbers.

    `positive` and `drop_missing` are the command's options. With `is_coin`, there may be at most
    two classes, and heads is positive by default.
    """
    label_pairs = TOSS_LABEL_PAIRS if is_coin else LABEL_PAIRS
    distinct = _find_distinct_cells(table, name)
    cells = trim_cells(distinct.table.columns[name]).to_pylist()
    numbers = parse_numbers(distinct.table, name).values.tolist()
    keys: list[Key] = list(map(parse_cell, cells, numbers, strict=True))
    positive_key = None if positive is None else parse_cell(str(positive))
    class_keys = list(dict.fromkeys(key for key in keys if key not in MISSING_MARKERS))
    notes = []

    # If there is only one other class, a marker such as "None" or "NA" may be the second class.
    markers = {key for key in keys if key in MISSING_MARKERS} - {""}
    if len(class_keys) == len(markers) == 1:
        (marker,) = markers
        (only_key,) = class_keys
        cell = distinct.table.describe_cell(name, keys.index(marker))
        is_ambiguous = isinstance(only_key, str) and not _find_opposites(only_key, label_pairs)
        if marker == positive_key or label_pairs.get(marker) == only_key:
            class_keys.append(marker)
        elif is_ambiguous and positive_key is not None and (marker == "none" or not drop_missing):
            class_keys.append(marker)
            notes.append(f"{cell.replace('row', 'Row', 1)}, which was read as a class.")
        elif is_ambiguous and not drop_missing:
            raise table.create_error(
                f"{cell}, which may be a class or a missing value; "
                f"pass --positive to keep it as a class, or --drop-missing to drop its rows"
            )

    cell_codes = np.array(
        [class_keys.index(key) if key in class_keys else -1 for key in keys], np.int16
    )
    classes = []
    for code, key in enumerate(class_keys):
        modal_index = int(np.argmax(distinct.counts * (cell_codes == code)))
        classes.append(normalize_text(cells[modal_index]) if isinstance(key, str) else key)
    is_present = cell_codes >= 0
    class_sizes = np.bincount(cell_codes[is_present], distinct.counts[is_present]).astype(int)
    if problem := _diagnose_classes(class_keys, class_sizes, is_coin):
        first_rows = [distinct.table.row_numbers[keys.index(key)] for key in class_keys]
        examples = _format_rarest_classes(classes, class_sizes, first_rows)
        raise table.create_error(f"column {name!r} {problem}: {examples}")
    if not classes:
        raise table.create_error(f"column {name!r} has no labels")

    codes = cell_codes[distinct.codes]
    if len(classes) > 2:
        if positive is not None:
            raise table.create_error(
                f"--positive needs two labels, and {name!r} has {format_values(classes)}"
            )
        sizes = ", ".join(
            f"{quote_text(str(label))} ({size:,})"
            for label, size in zip(classes, class_sizes, strict=True)
        )
        notes.append(f"Column {name!r} has {len(classes)} classes, with these rows: {sizes}.")
        return LabelColumn(classes, codes, None, notes)
    label_by_key = dict(zip(class_keys, classes, strict=True))
    positive_label = _choose_positive_label(label_by_key, positive_key, label_pairs)
    if positive_label is None:
        raise table.create_error(
            f"--positive {positive!r} is not a label of {name!r}: {format_values(classes)}"
        )
    return LabelColumn(classes, codes, positive_label, notes)


def _find_distinct_cells(table: Table, name: str) -> _DistinctCells:
    """Dictionary-encode column `name`, which may have at most `MAX_DISTINCT_CELLS` values."""
    encoded = table.columns[name].dictionary_encode(null_encoding="encode").combine_chunks()
    dictionary = encoded.dictionary
    if len(dictionary) > MAX_DISTINCT_CELLS:
        raise table.create_error(
            f"column {name!r} must contain a few labels, but it has {len(dictionary):,} "
            f"different values, such as {format_values(dictionary[:3].to_pylist())}"
        )
    codes = encoded.indices.to_numpy()
    # Arrow assigns codes in order of first appearance.
    first_indices = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(dictionary)))
    first_rows = replace(
        table,
        columns={name: pa.chunked_array([dictionary])},
        row_numbers=table.row_numbers[first_indices],
    )
    return _DistinctCells(first_rows, codes, np.bincount(codes))


def _diagnose_classes(class_keys: list[Key], class_sizes: np.ndarray, is_coin: bool) -> str | None:
    """Return the reason why `class_keys` are not a valid set of classes, or None if they are."""
    if len(class_keys) > 2:
        prefix = f"has {len(class_keys)} labels"
        string_keys = {key for key in class_keys if isinstance(key, str)}
        if is_coin:
            return f"{prefix}, not two"
        if len(class_keys) > MAX_CLASSES or any(isinstance(key, float) for key in class_keys):
            return f"{prefix}, and looks like a measurement (for bayeszoo regress) or free text"
        if class_sizes.min() < MIN_CLASS_ROWS:
            return (
                f"{prefix}, and with more than two each needs {MIN_CLASS_ROWS} rows; "
                f"correct or merge the rare ones"
            )
        negatives = string_keys & set(LABEL_PAIRS)
        positives = string_keys & set(LABEL_PAIRS.values())
        if len(negatives) > 1 or len(positives) > 1:
            return f"{prefix}, and some mean the same; spell each class one way"
    if len({isinstance(key, str) for key in class_keys}) > 1:
        return "mixes text and numbers"
    return None


def _format_rarest_classes(
    classes: list[Any], class_sizes: np.ndarray, first_rows: list[int]
) -> str:
    """List the `MAX_LISTED_CLASSES` rarest classes, each with the number of its first row."""
    rarest_codes = np.sort(np.argsort(class_sizes, kind="stable")[:MAX_LISTED_CLASSES])
    entries = [
        f"{quote_text(str(classes[code]))} (first in row {first_rows[code]})"
        for code in rarest_codes
    ]
    if len(classes) > MAX_LISTED_CLASSES:
        entries.append("…")
    return ", ".join(entries)


def _find_opposites(key: Key, label_pairs: dict[Key, Key]) -> list[Key]:
    """Return the other member of every pair in `label_pairs` that contains `key`."""
    return [
        positive if key == negative else negative
        for negative, positive in label_pairs.items()
        if key in (negative, positive)
    ]


def _choose_positive_label(
    label_by_key: dict[Key, Any], positive_key: Key | None, label_pairs: dict[Key, Key]
) -> Any:
    """Return the label for `positive_key`, or the default positive label if that is None.

    With one class in the data, the result may be its conventional opposite, in the same letter
    case. The result is None if `positive_key` is neither a label nor such an opposite.
    """
    if positive_key is None:
        candidates = [label_pairs[key] for key in label_by_key if key in label_pairs]
        candidates = [key for key in candidates if len(label_by_key) == 1 or key in label_by_key]
        if not candidates:
            return read_binary_labels(list(label_by_key.values())).positive
        positive_key = candidates[0]
    if positive_key in label_by_key:
        return label_by_key[positive_key]
    (key, label), *other_classes = label_by_key.items()
    if other_classes or positive_key not in _find_opposites(key, label_pairs):
        return None
    if isinstance(label, str) and not label.islower():
        return positive_key.upper() if label.isupper() else positive_key.title()
    return positive_key
