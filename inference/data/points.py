"""Validated and standardised feature matrices, without labels or with binary labels."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayeszoo.inference.data.arrays import (
    align_rows,
    get_column_names,
    get_label_name,
    split_columns,
    validate_features,
)
from bayeszoo.inference.data.categorical import Coding, encode_columns, infer_coding
from bayeszoo.inference.data.labels import format_values, read_binary_labels
from bayeszoo.inference.errors import InputError

PROBE_COUNT = 5  # training rows at which a latent function is compared with the exact posterior
CONSTANT_TOLERANCE = 1e-14  # a range below this fraction of the magnitude is rounding error


@dataclass(frozen=True, eq=False)
class Points:
    """A feature matrix and its standardisation: `points` = (`raw` − `centre`) / `scale`.

    Attributes:
        raw: The features in the user's units, of shape (rows, dimension).
        centre, scale: The offset and divisor of each feature, of shape (dimension,).
        features: The name of each feature, after categorical encoding.
        has_names: Whether the names came from the user, and are not the defaults x1, x2, …
        coding: The levels of each input column. Empty if no column is categorical.
    """

    raw: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    features: list[str]
    has_names: bool
    coding: Coding = field(default_factory=dict, kw_only=True)

    @staticmethod
    def from_table(X: Any, standardize: bool, allow_categorical: bool = False) -> Points:
        """Validate the array or data frame `X`. A Points instance is returned unchanged."""
        if isinstance(X, Points):
            return X
        names = get_column_names(X)
        _validate_unique_names(names)
        coding: Coding = {}
        if allow_categorical:
            columns = split_columns(X, names)
            coding = infer_coding(columns)
            if any(coding.values()) or len(coding) < len(names):
                X, names = encode_columns(columns, coding)
        raw = validate_features(X, names).copy()
        if raw.ndim == 1:  # an empty list stands for no points in the plane
            raw = raw.reshape(-1, 1 if len(raw) or names else 2)
        row_count, dimension = raw.shape
        if dimension == 0:
            raise InputError("there are no features")
        features = names or [f"x{index + 1}" for index in range(dimension)]
        _validate_unique_names(features)
        if standardize and row_count:
            scaling = _compute_standardisation(raw, features)
        else:
            scaling = _Scaling(np.zeros(dimension), np.ones(dimension))
        if not any(coding.values()):
            coding = {}
        return Points(raw, scaling.centre, scaling.scale, features, bool(names), coding=coding)

    def get_state(self) -> dict[str, Any]:
        """Return the saved form: arrays at the top level, and JSON values under "names".

        The keys are part of the file format of saved fits, and must not change.
        """
        return {
            "raw": self.raw,
            "centre": self.centre,
            "scale": self.scale,
            "names": {"features": self.features, "named": self.has_names, "coding": self.coding},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Restore the result of `get_state`, with its saved scaling, and pop its keys from `state`.

        Any other keys remain in `state`, at the top level.
        """
        state |= state.pop("names", {})
        return cls(**cls._pop_fields(state))

    @classmethod
    def _pop_fields(cls, state: dict[str, Any]) -> dict[str, Any]:
        """Pop this class's saved keys from the flattened `state`, as constructor arguments."""
        return {
            "raw": state.pop("raw"),
            "centre": state.pop("centre"),
            "scale": state.pop("scale"),
            "features": state.pop("features"),
            "has_names": state.pop("named"),
            "coding": state.pop("coding", {}),  # absent from older files
        }

    @cached_property
    def points(self) -> np.ndarray:
        """The scaled features, of shape (rows, dimension)."""
        points = self.raw - self.centre
        points /= self.scale
        return points

    @property
    def dimension(self) -> int:
        return len(self.features)

    @property
    def input_columns(self) -> list[str]:
        """The names of the columns that a table of new rows must have."""
        return list(self.coding) or self.features

    @property
    def observed(self) -> np.ndarray:
        """The observed variable: here `raw`, without the feature axis if `dimension` is 1."""
        return self.raw[:, 0] if self.dimension == 1 else self.raw

    def with_observed(self, y: np.ndarray) -> Self:
        """Return a copy with the observed variable replaced by `y`, and the same scaling."""
        raw = Points.from_table(y, standardize=False).raw
        if raw.shape[1] != self.dimension:
            raise InputError(f"y has {raw.shape[1]} features, not {self.dimension}")
        return replace(self, raw=raw)

    def _validate_row_values(self, y: np.ndarray) -> np.ndarray:
        """Return a float copy of `y`, which must have shape (rows,)."""
        row_count = len(self.raw)
        if np.shape(y) != (row_count,):
            raise InputError(f"y needs one value for each of {row_count:,} rows, not {np.shape(y)}")
        return np.array(y, dtype=float)

    @cached_property
    def probes(self) -> dict[str, int]:
        """The rows at which a latent function f is checked, by name.

        They lie at evenly spaced quantiles of the first feature.
        """
        order = np.argsort(self.points[:, 0], kind="stable")
        rows = order[np.linspace(0, len(order) - 1, PROBE_COUNT).round().astype(int)]
        return {f"f[{row}]": row for row in rows.tolist()}

    @property
    def probe_rows(self) -> np.ndarray:
        """The row indices of `probes`, as an array."""
        return np.array(list(self.probes.values()))

    @property
    def new_points(self) -> np.ndarray:
        """Scaled points at which predictions are checked: near the probes, but off the data."""
        return 0.8 * self.points[self.probe_rows[::2]] + 0.1

    def scale_features(self, X: Any) -> np.ndarray:
        """Encode and scale the new rows `X` like the training data, to shape (rows, dimension).

        Columns are matched by name if both tables have names, and otherwise by position.
        """
        if X is None:
            raise InputError("this model needs X, the rows to predict")
        if hasattr(X, "to_frame"):
            index_names = set(map(str, getattr(X, "index", ())))
            if set(self.input_columns) <= index_names:  # a series that is one row of a data frame
                X = X.to_frame().T
        names = get_column_names(X)
        if self.has_names and names:
            if unmatched := [name for name in self.input_columns if names.count(name) != 1]:
                raise InputError(
                    f"X needs one column each of {format_values(unmatched)}; "
                    f"it has {format_values(names)}"
                )
            coding = self.coding or dict.fromkeys(self.features)
            X, names = encode_columns(split_columns(X, names), coding)
        raw = validate_features(X, names)
        if raw.ndim == 1:
            raw = raw[:, None] if self.dimension == 1 else raw[None]
        if raw.shape[1] != self.dimension:
            raise InputError(f"X has {raw.shape[1]} features, but the model has {self.dimension}")
        return (raw - self.centre) / self.scale


@dataclass(frozen=True, eq=False)
class LabelledPoints(Points):
    """A feature matrix with binary labels.

    Attributes:
        signs: +1 for each row of the positive class and −1 for the others, of shape (rows,).
        positive, negative: The two labels. `negative` is None if the data has no such row.
        label: The name of the label column, if it has one.
    """

    signs: np.ndarray
    positive: Any
    negative: Any
    label: str | None = field(default=None, kw_only=True)

    @classmethod
    def from_data(cls, X: Any, y: Any, standardize: bool, positive: Any = None) -> LabelledPoints:
        """Validate features `X` and labels `y`. A LabelledPoints `X` is returned unchanged."""
        if isinstance(X, LabelledPoints):
            return X
        data = Points.from_table(X, standardize, allow_categorical=True)
        labels = read_binary_labels(align_rows(X, y), positive)
        if len(labels.is_positive) != len(data.raw):
            raise InputError(
                f"there are {len(data.raw):,} rows but {len(labels.is_positive):,} labels"
            )
        return cls(
            **vars(data),
            signs=np.where(labels.is_positive, 1.0, -1.0),
            positive=labels.positive,
            negative=labels.negative,
            label=get_label_name(y),
        )

    def get_state(self) -> dict[str, Any]:
        state = super().get_state()
        state["signs"] = self.signs
        state["names"] |= {
            "positive": self.positive,
            "negative": self.negative,
            "label": self.label,
        }
        return state

    @classmethod
    def _pop_fields(cls, state: dict[str, Any]) -> dict[str, Any]:
        return super()._pop_fields(state) | {
            "signs": state.pop("signs"),
            "positive": state.pop("positive"),
            "negative": state.pop("negative"),
            "label": state.pop("label", None),  # absent from older files
        }

    @cached_property
    def observed(self) -> np.ndarray:
        """The labels as 1 for the positive class and 0 for the negative."""
        return (self.signs > 0).astype(np.int64)

    def with_observed(self, y: np.ndarray) -> Self:
        return replace(self, signs=np.where(self._validate_row_values(y), 1.0, -1.0))

    @property
    def class_names(self) -> tuple[str, str]:
        """The positive label and then the negative label, as strings."""
        negative = f"not {self.positive}" if self.negative is None else self.negative
        return str(self.positive), str(negative)


class _Scaling(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray


def _validate_unique_names(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"two features share a name: {format_values(names)}")


def _compute_standardisation(raw: np.ndarray, features: list[str]) -> _Scaling:
    """Compute the mean and standard deviation of each column of `raw`; none may be constant."""
    if len(raw) == 1:
        return _Scaling(raw[0], np.ones(len(features)))
    centre = np.empty(len(features))
    scale = np.empty(len(features))
    for index, name in enumerate(features):
        minimum = raw[:, index].min()
        maximum = raw[:, index].max()
        magnitude = max(-minimum, maximum)
        if maximum - minimum <= CONSTANT_TOLERANCE * magnitude:
            raise InputError(
                f"feature {name!r} is constant, so it cannot be standardised; "
                f"leave it out (with --features, in a command), or pass standardize=False"
            )
        # Dividing by a power of two is exact, and keeps the squares from overflowing.
        unit = 2.0 ** (np.frexp(magnitude)[1] - 1)
        column = raw[:, index] / unit
        centre[index] = column.mean() * unit
        scale[index] = column.std() * unit
    return _Scaling(centre, scale)
