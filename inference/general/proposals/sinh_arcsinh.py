"""A sinh-arcsinh transform of each continuous column, which removes skew and heavy tails."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

# The grid of shape parameters that a fit searches: every pair of a skew and a tail exponent.
SKEW_GRID, EXPONENT_GRID = np.array(
    list(product(np.linspace(-1, 1, 41), np.geomspace(0.5, 2**0.5, 19)))
).T
# The standard normal quantiles at which a fit matches the draws.
NORMAL_QUANTILES = np.linspace(-2.5, 2.5, 25)


class TransformedPoints(NamedTuple):
    points: np.ndarray
    log_jacobian: np.ndarray


@dataclass(frozen=True, eq=False)
class SinhArcsinhTransform:
    """z = output_scale · sinh(exponent · arcsinh((x − location) / scale) − skew).

    Each field has one entry for each continuous column. The slope at the median is 1, so a
    covariance keeps approximately its scale under the transform.
    """

    location: np.ndarray
    scale: np.ndarray
    skew: np.ndarray
    exponent: np.ndarray

    @classmethod
    def from_draws(cls, draws: np.ndarray) -> SinhArcsinhTransform:
        """Fit each column of `draws` by weighted least squares on quantiles, over the grid."""
        quantiles = np.quantile(draws, special.ndtr(NORMAL_QUANTILES), axis=0)
        grid_quantiles = np.sinh(
            (np.arcsinh(NORMAL_QUANTILES) + SKEW_GRID[:, None]) / EXPONENT_GRID[:, None]
        )
        # Quantiles in the tails have the largest variance, so they get the smallest weights.
        weights = special.softmax(-(NORMAL_QUANTILES**2) / 3)
        deviations = grid_quantiles - (grid_quantiles @ weights)[:, None]
        variances = deviations**2 @ weights
        covariances = deviations * weights @ quantiles
        best_index = (covariances / np.sqrt(variances)[:, None]).argmax(axis=0)
        scale = covariances[best_index, range(len(best_index))] / variances[best_index] + 1e-100
        location = weights @ quantiles - scale * (grid_quantiles[best_index] @ weights)
        return cls(location, scale, SKEW_GRID[best_index], EXPONENT_GRID[best_index])

    def embed_columns(self, column_mask: np.ndarray) -> SinhArcsinhTransform:
        """Return this transform on the columns in `column_mask`, and the identity on the others."""
        parameters = np.tile([[0.0], [1.0], [0.0], [1.0]], len(column_mask))
        parameters[:, column_mask] = [self.location, self.scale, self.skew, self.exponent]
        return SinhArcsinhTransform(*parameters)

    @property
    def output_scale(self) -> np.ndarray:
        """The factor that makes the slope 1 at the median."""
        return self.scale * np.cosh(self.skew / self.exponent) / self.exponent

    def forward(self, points: np.ndarray) -> TransformedPoints:
        """Transform the continuous columns of `points` (point, column). Integers are unchanged."""
        dimension = len(self.scale)
        standardized = (points[:, :dimension] - self.location) / self.scale
        normal = np.sinh(self.exponent * np.arcsinh(standardized) - self.skew)
        transformed = points.copy()
        transformed[:, :dimension] = self.output_scale * normal
        log_slopes = np.log((1 + normal**2) / (1 + standardized**2)).sum(axis=1) / 2
        log_constant = np.log(self.output_scale * self.exponent / self.scale).sum()
        return TransformedPoints(transformed, log_slopes + log_constant)

    def backward(self, transformed: np.ndarray) -> np.ndarray:
        """Invert `forward`. `transformed` has only the continuous columns."""
        angles = (np.arcsinh(transformed / self.output_scale) + self.skew) / self.exponent
        return self.location + self.scale * np.sinh(angles)
