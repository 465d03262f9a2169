"""Treatment coding of categorical columns: one 0/1 feature for each level but the first."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.source_paths import LIBRARY_PREFIXES

MAX_LEVELS = 50  # per column; a column with more is free text or an identifier

type Coding = dict[str, list[str] | None]
"""For each input column of a model, its levels in order, or None if it is numeric."""


class EncodedTable(NamedTuple):
    """A numeric table, of shape (rows, features), and the names of its features."""

    values: np.ndarray
    names: list[str]


def is_free_text(level_count: int, row_count: int) -> bool:
    """Return whether a column has too many levels to be categorical, as identifiers do."""
    return level_count > min(MAX_LEVELS, max(row_count / 2, 2))


def infer_coding(columns: Mapping[str, Any]) -> Coding:
    """Find the levels of the categorical `columns`. Free text is omitted, with a warning."""
    coding: Coding = {}
    for name, values in columns.items():
        if not _is_categorical(name, np.asarray(values)):
            coding[name] = None
            continue
        levels = _find_levels(name, values)
        if is_free_text(len(levels), len(values)):
            warnings.warn(
                f"{name!r} is left out: with {len(levels):,} different values in {len(values):,} "
                f"rows it is free text or an identifier",
                skip_file_prefixes=LIBRARY_PREFIXES,
            )
        elif len(levels) == 1:
            raise InputError(f"feature {name!r} is constant, always {levels[0]!r}; leave it out")
        else:
            coding[name] = levels
    return coding


def encode_columns(columns: Mapping[str, Any], coding: Coding) -> EncodedTable:
    """Select the `columns` in `coding`, and expand each categorical one into indicator features."""
    import pandas as pd

    frames = [pd.DataFrame()]
    for name, levels in coding.items():
        if levels is None:
            frames.append(pd.DataFrame({name: np.asarray(columns[name])}))
            continue
        strings = _convert_to_strings(name, columns[name])
        if unseen_levels := sorted(set(strings) - set(levels)):
            raise InputError(
                f"{name!r} has the unseen {format_values(unseen_levels)}; "
                f"the training levels are {format_values(levels)}"
            )
        categorical = pd.Categorical(strings, levels)
        frames.append(pd.get_dummies(categorical, name, "=", drop_first=True, dtype=float))
    table = pd.concat(frames, axis=1)
    return EncodedTable(table.to_numpy(), list(table.columns))


def _is_categorical(name: str, values: np.ndarray) -> bool:
    """Return whether `values` contains non-numeric strings.

    Raises InputError if they are a minority among numbers, which suggests data entry errors.
    """
    if values.dtype.kind not in "OUT":
        return False
    import pandas as pd

    strings = pd.Series(values[[isinstance(value, str) for value in values]])
    non_numeric = strings[pd.to_numeric(strings, errors="coerce").isna()]
    is_minority = 0 < len(non_numeric) < len(values) / 2
    if is_minority and len(non_numeric) + pd.isna(values).sum() < len(values):
        raise InputError(
            f"{name!r} contains numbers, but also {format_values(non_numeric.unique())}"
        )
    return len(non_numeric) > 0


def _find_levels(name: str, values: Any) -> list[str]:
    """Return the levels that occur in `values`: sorted, or in a pandas Categorical's order."""
    observed_levels = set(_convert_to_strings(name, values))
    ordered_levels = map(str, getattr(values, "categories", sorted(observed_levels)))
    return [level for level in dict.fromkeys(ordered_levels) if level in observed_levels]


def _convert_to_strings(name: str, values: Any) -> list[str]:
    """Convert the `values` of column `name` to strings. Raises InputError if any is missing."""
    import pandas as pd

    missing_indices = np.flatnonzero(pd.isna(values))
    if len(missing_indices):
        raise InputError(f"{name!r} is missing at index {format_values(missing_indices)}")
    return [str(value) for value in values]
