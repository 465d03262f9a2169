"""Feature matrices with labels of two or more classes, and their rank transform."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from bayeszoo.inference.data.arrays import align_rows, get_label_name
from bayeszoo.inference.data.labels import format_values, read_labels
from bayeszoo.inference.data.points import LabelledPoints
from bayeszoo.inference.errors import InputError

MAX_CLASSES = 50  # labels with more distinct values are measurements or free text


@dataclass(frozen=True, eq=False)
class ClassPoints(LabelledPoints):
    """A feature matrix with multiclass labels.

    Attributes:
        codes: The index in `classes` of each row's label, of shape (rows,).
        classes: The distinct labels. The last one is the positive class.
    """

    codes: np.ndarray
    classes: list[Any]

    @classmethod
    def from_data(cls, X: Any, y: Any, standardize: bool, positive: Any = None) -> ClassPoints:
        """Validate features `X` and labels `y`. A ClassPoints `X` is returned unchanged."""
        if isinstance(X, ClassPoints):
            return X
        y = align_rows(X, y)
        values, classes = read_labels(y)
        if len(classes) <= 2:
            binary = LabelledPoints.from_data(X, y, standardize, positive)
            _, negative_name = binary.class_names
            negative = negative_name if binary.negative is None else binary.negative
            codes = (binary.signs > 0).astype(np.int64)
            return cls(**vars(binary), codes=codes, classes=[negative, binary.positive])
        if len(classes) > MAX_CLASSES or positive is not None:
            limit = "two, if one is to be positive" if positive is not None else MAX_CLASSES
            raise InputError(
                f"the labels have {len(classes):,} classes, and the limit is {limit}: "
                f"{format_values(classes)}"
            )
        code_by_label = {label: code for code, label in enumerate(classes)}
        codes = np.array([code_by_label[label] for label in values.tolist()])
        last_against_rest = LabelledPoints.from_data(X, codes == len(classes) - 1, standardize)
        names = {"positive": classes[-1], "negative": None, "label": get_label_name(y)}
        return cls(**vars(last_against_rest) | names, codes=codes, classes=classes)

    def get_state(self) -> dict[str, Any]:
        state = super().get_state()
        state["codes"] = self.codes
        state["names"]["classes"] = self.classes
        return state

    @classmethod
    def _pop_fields(cls, state: dict[str, Any]) -> dict[str, Any]:
        return super()._pop_fields(state) | {
            "codes": state.pop("codes"),
            "classes": state.pop("classes"),
        }

    def to_ranked(self) -> RankedPoints:
        """Return the same data with each feature replaced by the normal scores of its ranks."""
        return RankedPoints(**{field.name: getattr(self, field.name) for field in fields(self)})

    @cached_property
    def observed(self) -> np.ndarray:
        """The class index of each row."""
        return self.codes

    def with_observed(self, y: np.ndarray) -> Self:
        codes = self._validate_row_values(y).astype(np.int64)
        last_code = len(self.classes) - 1
        if not np.isin(y, range(last_code + 1)).all():
            raise InputError(f"y must contain class indices, from 0 to {last_code}")
        return replace(self, codes=codes, signs=np.where(codes == last_code, 1.0, -1.0))


class _RankTransform(NamedTuple):
    """The sorted distinct `values` of one feature, and their standardised normal `scores`."""

    values: np.ndarray
    scores: np.ndarray


class RankedPoints(ClassPoints):
    """Features transformed to the standardised normal scores of their ranks, which removes skew.

    New values are interpolated linearly between the training values, and clamped to their range.
    """

    @cached_property
    def _transforms(self) -> list[_RankTransform]:
        """The rank transform of each feature. Tied values share their mid-rank."""
        transforms = []
        for column in super().scale_features(self.raw).T:
            values, counts = np.unique(column, return_counts=True)
            scores = ndtri((counts.cumsum() - counts / 2) / len(column))
            scores -= np.average(scores, weights=counts)
            standard_deviation = np.average(scores**2, weights=counts) ** 0.5
            transforms.append(_RankTransform(values, scores / (standard_deviation or 1)))
        return transforms

    @cached_property
    def points(self) -> np.ndarray:
        return self.scale_features(self.raw)

    def scale_features(self, X: Any) -> np.ndarray:
        columns = super().scale_features(X).T
        return np.column_stack(
            [
                np.interp(column, transform.values, transform.scores)
                for column, transform in zip(columns, self._transforms, strict=True)
            ]
        )
