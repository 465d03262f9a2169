"""Column types for mixture models: binary or continuous, with each one's rounding variance."""

from typing import NamedTuple

import numpy as np

from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.errors import InputError

# Distances from a column's median, in units of the 10–90% range of its distinct values.
MAX_INLIER_DISTANCE = 5  # rows beyond it are ignored when the prior is estimated
MAX_DISTANCE = 10**6  # rows beyond it are rejected as input errors
BINARY_TOLERANCE = 1e-6  # as a fraction of the difference between a column's two values


class ColumnTypes(NamedTuple):
    """The type and precision of each column of a data set.

    Attributes:
        levels: For each column, its two values if it is binary, or [] if it is continuous.
        rounding: For each continuous column, the variance of its rounding error in scaled units.
    """

    levels: list[list[float]]
    rounding: list[float]

    @classmethod
    def from_dimension(cls, dimension: int) -> ColumnTypes:
        """Return the types of `dimension` continuous columns with no rounding error."""
        return cls([[]] * dimension, [0.0] * dimension)

    @classmethod
    def from_points(cls, data: Points) -> ColumnTypes:
        """Infer the binary columns of `data`, and the rounding variance step² / 12 of the rest."""
        distinct_values = [np.unique(values) for values in data.raw.T]
        levels: list[list[float]] = [
            values.tolist() if len(values) == 2 < len(data.raw) else []
            for values in distinct_values
        ]
        types = cls(levels, [])
        inliers = data.points[~types.find_outliers(data)][:, types.continuous]
        rounding = np.array([_estimate_rounding_step(values) ** 2 / 12 for values in inliers.T])
        row_count, column_count = inliers.shape
        scales = inliers.std(axis=0)
        # Like tied values, collinear columns would bias the posterior towards larger clusters.
        if row_count > column_count > 0:
            min_relative_variance = column_count / row_count**2
            covariance = np.cov(inliers.T, ddof=0) + np.diag(rounding) + np.diag(scales == 0)
            scales = np.where(scales > 0, scales, 1)
            min_eigenvalue = np.linalg.eigvalsh(covariance / np.outer(scales, scales))[0]
            if min_eigenvalue < min_relative_variance / row_count:
                rounding += min_relative_variance * scales**2
        return cls(levels, rounding.tolist())

    @property
    def continuous(self) -> list[int]:
        """The indices of the continuous columns."""
        return [column for column, levels in enumerate(self.levels) if not levels]

    @property
    def binary(self) -> list[int]:
        """The indices of the binary columns."""
        return [column for column, levels in enumerate(self.levels) if levels]

    def find_outliers(self, data: Points) -> np.ndarray:
        """Return a mask of the rows beyond `MAX_INLIER_DISTANCE` in any continuous column.

        If that would be every row, the mask is all False.
        """
        is_outlier = np.zeros(len(data.raw), bool)
        for column in self.continuous:
            values = data.points[:, column]
            width = np.ptp(np.quantile(np.unique(values), [0.1, 0.9], method="nearest"))
            distance = np.abs(values - np.median(values)) / (width or 1)
            if distance.max() > MAX_DISTANCE:
                raise InputError(
                    f"feature {data.features[column]!r} has the value "
                    f"{data.raw[distance.argmax(), column]:g}, over a million times as far out as "
                    f"most; drop that row, or take logs"
                )
            is_outlier |= distance > MAX_INLIER_DISTANCE
        return is_outlier & ~is_outlier.all()

    def encode_rows(self, data: Points, scaled_rows: np.ndarray) -> np.ndarray:
        """Return the continuous columns of `scaled_rows`, followed by the binary ones as 0 or 1."""
        bits = np.empty((len(scaled_rows), len(self.binary)))
        for bit, column in zip(bits.T, self.binary, strict=True):
            low, high = (np.array(self.levels[column]) - data.centre[column]) / data.scale[column]
            bit[:] = (scaled_rows[:, column] - low) / (high - low)
            is_unseen = np.minimum(abs(bit), abs(bit - 1)) > BINARY_TOLERANCE
            if is_unseen.any():
                raise InputError(
                    f"feature {data.features[column]!r} was fitted with only the values "
                    f"{format_values(self.levels[column])}, and has another at index "
                    f"{format_values(np.flatnonzero(is_unseen))}"
                )
        return np.hstack([scaled_rows[:, self.continuous], bits.round()])


def _estimate_rounding_step(values: np.ndarray) -> float:
    """Return the median difference between consecutive distinct `values`, or 0 if none are tied."""
    differences = np.diff(np.unique(values))
    if not 0 < len(differences) < len(values) - 1:
        return 0
    return float(np.quantile(differences, 0.5, method="lower"))
