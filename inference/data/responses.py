"""Feature matrices with a numeric response, and the detection of extrapolation."""

import re
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayeszoo.inference.data.arrays import align_rows
from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.data.points import CONSTANT_TOLERANCE, Points
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.source_paths import LIBRARY_PREFIXES

MAX_SCALED_MAGNITUDE = 1e8  # beyond it, rounding in sums of squares exceeds the prior's terms
MAX_DISTANCE_RATIO = 2  # of a new row's distance to the greatest in the training data


class ExtrapolationWarning(UserWarning):
    """New rows lie far outside the training data. The one argument is their indices."""

    def __str__(self) -> str:
        rows = self.args[0]
        row_list = format_values(rows)
        subject = f"rows {row_list} lie" if len(rows) > 1 else f"row {row_list} lies"
        return (
            f"New {subject} far outside the training data, where a prediction rests on the "
            f"model's form alone."
        )


class _Ellipsoid(NamedTuple):
    """The points x for which ‖(x − `centre`) @ `whitening`‖ ≤ `radius`."""

    centre: np.ndarray
    whitening: np.ndarray
    radius: float


@dataclass(frozen=True, eq=False)
class ResponsePoints(Points):
    """A feature matrix with a numeric response: `targets` = (`y` − `y_centre`) / `y_scale`.

    Attributes:
        y: The response in the user's units, of shape (rows,).
        y_centre, y_scale: The offset and divisor that standardise it.
        response: The name of the response.
    """

    y: np.ndarray
    y_centre: float
    y_scale: float
    response: str

    def __post_init__(self) -> None:
        self.targets  # noqa: B018  (validates y at construction)

    @classmethod
    def from_data(cls, X: Any, y: Any, standardize: bool) -> ResponsePoints:
        """Validate features `X` and response `y`. A ResponsePoints `X` is returned unchanged."""
        if isinstance(X, ResponsePoints):
            return X
        data = Points.from_table(X, standardize, allow_categorical=True)
        y = align_rows(X, y)
        try:
            column = Points.from_table(y, standardize=False)
        except InputError as error:
            message = re.sub(r"^X|(the )?features", "y", str(error), count=1)
            raise InputError(message.replace("'x1'", "it")) from None
        if column.raw.shape != (len(data.raw), 1):
            raise InputError(
                f"y needs one number for each of the {len(data.raw):,} rows, "
                f"not shape {np.shape(y)}"
            )
        if standardize and np.ptp(column.raw) <= CONSTANT_TOLERANCE * np.abs(column.raw).max():
            raise InputError("y is constant, so it cannot be standardised; pass standardize=False")
        column = Points.from_table(y, standardize)
        return cls(
            **vars(data),
            y=column.raw[:, 0],
            y_centre=float(column.centre[0]),
            y_scale=float(column.scale[0]),
            response=column.features[0] if column.has_names else "y",
        )

    def get_state(self) -> dict[str, Any]:
        state = super().get_state()
        state["y"] = self.y
        state["names"] |= {
            "y_centre": self.y_centre,
            "y_scale": self.y_scale,
            "response": self.response,
        }
        return state

    @classmethod
    def _pop_fields(cls, state: dict[str, Any]) -> dict[str, Any]:
        return super()._pop_fields(state) | {
            "y": state.pop("y"),
            "y_centre": state.pop("y_centre"),
            "y_scale": state.pop("y_scale"),
            "response": state.pop("response"),
        }

    @property
    def observed(self) -> np.ndarray:
        """The response, in the user's units."""
        return self.y

    def with_observed(self, y: np.ndarray) -> Self:
        return replace(self, y=self._validate_row_values(y))

    @cached_property
    def targets(self) -> np.ndarray:
        """The scaled response, of shape (rows,)."""
        targets = (self.y - self.y_centre) / self.y_scale
        if not np.abs(targets).max(initial=0) <= MAX_SCALED_MAGNITUDE:
            raise InputError(
                f"y must be finite, and within {MAX_SCALED_MAGNITUDE:g} of 0 once scaled"
            )
        return targets

    @property
    def log_jacobian(self) -> float:
        """The term to add to a log density of `targets` to obtain the log density of `y`."""
        return -len(self.y) * float(np.log(self.y_scale))

    def unscale_response(self, values: Any) -> Any:
        """Convert `values` from the scale of `targets` to the units of `y`."""
        return self.y_centre + self.y_scale * values

    def scale_prediction_rows(self, X: Any) -> np.ndarray:
        """Scale the new rows `X`, with an ExtrapolationWarning for any far from the training data.

        A row is far if its Mahalanobis distance, or its distance along any one feature, exceeds
        `MAX_DISTANCE_RATIO` times the greatest in the training data.
        """
        points = self.scale_features(X)
        ellipsoid = self._bounding_ellipsoid
        offsets = points - ellipsoid.centre
        distances = np.linalg.norm(offsets @ ellipsoid.whitening, axis=1)
        max_offsets = np.abs(self.points - ellipsoid.centre).max(axis=0)
        is_far = distances > MAX_DISTANCE_RATIO * ellipsoid.radius
        is_far |= (np.abs(offsets) > MAX_DISTANCE_RATIO * max_offsets).any(axis=1)
        if is_far.any():
            warnings.warn(
                ExtrapolationWarning(np.flatnonzero(is_far)), skip_file_prefixes=LIBRARY_PREFIXES
            )
        return points

    @cached_property
    def _bounding_ellipsoid(self) -> _Ellipsoid:
        """The smallest Mahalanobis ellipsoid that contains the training points.

        A ridge term regularises the correlation matrix, which is singular if there are few rows.
        """
        row_count, dimension = self.points.shape
        centre = self.points.mean(axis=0)
        scales = self.points.std(axis=0)
        scales = np.where(scales > 0, scales, 1.0)
        standardised = (self.points - centre) / scales
        ridge = (dimension / row_count) ** 2 * np.eye(dimension)
        variances, axes = np.linalg.eigh(standardised.T @ standardised / row_count + ridge)
        axes /= np.sqrt(variances)
        radius = float(np.linalg.norm(standardised @ axes, axis=1).max())
        return _Ellipsoid(centre, axes / scales[:, None], radius)
