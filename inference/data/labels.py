"""Validation of class labels, and the choice of the positive class among two."""

from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.errors import InputError

# If the only class in the data is one of these keys, it is still read as the negative class.
POSITIVE_BY_NEGATIVE_LABEL = {0: 1, -1: 1, "no": "yes", "false": "true", "n": "y"}


class BinaryLabels(NamedTuple):
    """Labels of at most two classes. `negative` is None if only the positive class occurs."""

    is_positive: np.ndarray
    positive: Any
    negative: Any


class Labels(NamedTuple):
    """The label of each row in `values`, of shape (rows,), and the sorted distinct `classes`."""

    values: np.ndarray
    classes: list[Any]


def format_values(values: Any, max_count: int = 6) -> str:
    """Format the first `max_count` of `values` for a message, and count the remainder."""
    first_values = np.asarray(values[:max_count], dtype=object).tolist()
    text = ", ".join(repr(value) for value in first_values)
    if len(values) > max_count:
        text += f" and {len(values) - max_count:,} more"
    return text


def read_binary_labels(y: Any, positive: Any = None) -> BinaryLabels:
    """Validate that `y` has at most two classes, and mark the rows of the class `positive`.

    By default the positive class is the greater one: 1, True, or the later string.
    """
    values, classes = read_labels(y)
    if len(classes) > 2:
        raise InputError(
            f"the labels must have two classes, not {len(classes):,}: {format_values(classes)}"
        )
    if positive is None:
        positive = _get_default_positive(classes)
    elif positive not in classes:
        _validate_absent_positive(positive, classes)
    negatives = [label for label in classes if label != positive]
    if not negatives:
        return BinaryLabels(np.ones(len(values), bool), positive, None)
    return BinaryLabels(values != negatives[0], positive, negatives[0])


def read_labels(y: Any) -> Labels:
    """Validate that `y` has one non-missing label for each row, and sort its classes."""
    # Without dtype=object, NumPy would convert a NaN in a list of strings to the string "nan".
    values = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"the labels must be one value a row, not of shape {values.shape}")
    is_masked = np.ma.getmask(y if np.ma.isMA(y) else False).ravel()
    missing_indices = np.flatnonzero(_is_missing(values) | is_masked)
    if len(missing_indices):
        raise InputError(f"labels are missing at index {format_values(missing_indices)}")
    return Labels(values, _sort_classes(values))


def _get_default_positive(classes: list[Any]) -> Any:
    """Return the greatest class or, if the only class is a conventional negative, its opposite."""
    if not classes:
        return 1
    label = classes[-1]
    if len(classes) > 1:
        return label
    if label is False:
        return True
    key = label.casefold() if isinstance(label, str) else label
    return POSITIVE_BY_NEGATIVE_LABEL.get(key, label)


def _validate_absent_positive(positive: Any, classes: list[Any]) -> None:
    """Allow a `positive` outside `classes` only if it can be a second class with no rows."""
    if len(classes) == 2:
        raise InputError(f"the positive label {positive!r} is not one of {format_values(classes)}")
    if str(positive).casefold() in (str(label).casefold() for label in classes):
        raise InputError(
            f"the positive label {positive!r} differs only in spelling from "
            f"{format_values(classes)}"
        )


def _is_missing(values: np.ndarray) -> np.ndarray:
    """Return a mask of the NaN, NaT and None entries, importing pandas only for object arrays."""
    if values.dtype.kind != "O":
        return values != values
    import pandas as pd

    return pd.isna(values)


def _sort_classes(values: np.ndarray) -> list[Any]:
    """Return the distinct `values` as Python scalars, with strings sorted case-insensitively."""
    distinct = set(values.tolist()) if values.dtype.kind == "O" else np.unique(values).tolist()
    try:
        return sorted(
            (label.item() if isinstance(label, np.generic) else label for label in distinct),
            key=lambda label: (label.casefold(), label) if isinstance(label, str) else label,
        )
    except TypeError:
        raise InputError(
            f"the labels mix types: {format_values(sorted(distinct, key=str))}"
        ) from None
