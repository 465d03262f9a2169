"""The prior and likelihood shared by the exact solver, the sampler and the evidence estimators.

A *plane* is a row (normal, offset / radius) of length d + 1, with a unit normal.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlog1py, xlogy

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.points import LabelledPoints
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.numerics.beta import BetaOrPointMass, PointMass

MAX_RELATIVE_ROUNDING_ERROR = 1e-6  # as a fraction of the median distance from the data's centre
MAX_VALIDATED_ROWS = 1000  # enough to estimate that median
MAX_BATCH_VALUES = 2**21  # entries of a planes × rows product: 16 MB


@dataclass(frozen=True, eq=False)
class BoundaryProblem:
    """Labels are sign(normal·x − offset), each flipped with a probability ε drawn from `noise`.

    The normal is uniform on the sphere and |offset| < `radius`: uniform too, or, if `naive`, with
    density ∝ |offset|^(d−1).
    """

    data: LabelledPoints
    radius: float
    naive: bool
    noise: BetaOrPointMass

    def __post_init__(self) -> None:
        """Raise InputError if rounding error is not negligible against the scale of the data."""
        subsample = self.data.points[:: 1 + len(self.data.points) // MAX_VALIDATED_ROWS]
        if len(subsample) < 2:
            return
        centre = np.median(subsample, axis=0)
        distances = np.abs(subsample - centre).max(axis=1)
        distances = distances[distances > self.resolution * np.abs(centre).max()]
        rounding_error = self.resolution * max(self.radius, np.abs(centre).max())
        if len(distances) and rounding_error > MAX_RELATIVE_ROUNDING_ERROR * np.median(distances):
            raise InputError(
                f"the points are too close together to be distinguished in double precision "
                f"(median distance {np.median(distances):.3g}, radius {self.radius:g}); centre and "
                f"rescale the features (standardize=True does), check for an extreme outlier, or "
                f"use a smaller radius"
            )

    @cached_property
    def resolution(self) -> float:
        """The distance, in units of the radius, below which differences are rounding error."""
        data = self.data
        cancellation = np.max(np.abs(data.centre) / data.scale) if len(data.raw) > 1 else 0
        return float(np.finfo(float).eps * (64 + 8 * cancellation / self.radius))

    @property
    def fixed_epsilon(self) -> float | None:
        """The noise rate, or None if it is learned."""
        return self.noise.value if isinstance(self.noise, PointMass) else None

    @cached_property
    def design(self) -> np.ndarray:
        """Shape (d + 1, n). Column i is y_i·(x_i / radius, −1), so plane·column is its margin."""
        signs = self.data.signs
        design = np.empty((self.data.dimension + 1, len(signs)))
        np.multiply(self.data.points.T, signs / self.radius, out=design[:-1])
        design[-1] = -signs
        return design

    def sample_prior_planes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample planes from the prior, with shape (`count`, d + 1)."""
        normal = rng.standard_normal((count, self.data.dimension))
        normal /= np.linalg.norm(normal, axis=1, keepdims=True)
        offset = rng.uniform(-1, 1, count)
        if self.naive:
            offset = np.sign(offset) * np.abs(offset) ** (1 / self.data.dimension)
        return np.column_stack([normal, offset])

    def compute_collapsed_log_likelihood(self, error_counts: np.ndarray) -> np.ndarray:
        """Compute the log likelihood of planes with `error_counts`, with ε integrated out."""
        return self.noise.compute_log_marginal(error_counts, len(self.data.signs) - error_counts)

    def condition_noise(self, error_counts: np.ndarray | int) -> BetaOrPointMass:
        """Return the distribution of ε conditional on each of `error_counts`."""
        return self.noise.condition_on_counts(error_counts, len(self.data.signs) - error_counts)

    def extract_planes(self, draws: Draws) -> np.ndarray:
        """Convert `draws`, which have one sample axis, to planes."""
        return np.column_stack([draws["normal"], draws["offset"] / self.radius])

    def count_errors(self, planes: np.ndarray) -> np.ndarray:
        """Count the rows that each of `planes` misclassifies, in bounded memory."""
        batch_size = 1 + MAX_BATCH_VALUES // max(self.design.shape[1], 1)
        counts = [
            np.count_nonzero(planes[start : start + batch_size] @ self.design <= 0, axis=1)
            for start in range(0, len(planes), batch_size)
        ]
        return np.concatenate(counts)

    def build_draws(self, planes: np.ndarray, epsilon: np.ndarray | None) -> Draws:
        """Convert `planes` to named draws, which include `epsilon` only if it is learned."""
        draws = {"normal": planes[..., :-1], "offset": planes[..., -1] * self.radius}
        if self.fixed_epsilon is None and epsilon is not None:
            draws["epsilon"] = epsilon
        return draws

    def compute_positive_probability(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        """Compute P(positive label) for each of `draws` and `points`, with shape (..., points)."""
        epsilon = self._get_epsilon(draws)
        return np.where(self._is_on_positive_side(draws, points), 1 - epsilon, epsilon)

    def find_misclassified(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        """Return a mask of shape (..., rows): True where a draw's boundary contradicts a label."""
        predicted = self._is_on_positive_side(draws, self.data.points[rows])
        return predicted != (self.data.signs[rows] > 0)

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        """Compute the pointwise log likelihood of `rows` under `draws`, with shape (..., rows)."""
        epsilon = self._get_epsilon(draws)
        misclassified = self.find_misclassified(draws, rows)
        return np.where(misclassified, xlogy(1, epsilon), xlog1py(1, -epsilon))

    def predict(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        """Average P(positive label) at `points` over one axis of `draws`, in bounded memory."""
        epsilon = self._get_epsilon(draws)[:, 0]
        weights = (1 - 2 * epsilon) / len(epsilon)
        batch_size = 1 + MAX_BATCH_VALUES // 16 // len(epsilon)
        probabilities = np.full(len(points), epsilon.mean())
        for start in range(0, len(points), batch_size):
            batch = slice(start, start + batch_size)
            probabilities[batch] += weights @ self._is_on_positive_side(draws, points[batch])
        return np.clip(probabilities, 0, 1)

    def _get_epsilon(self, draws: Draws) -> np.ndarray:
        """Return each draw's noise rate, with a trailing axis that broadcasts over rows."""
        epsilon = draws["epsilon"] if self.fixed_epsilon is None else self.fixed_epsilon
        return np.broadcast_to(epsilon, draws["offset"].shape)[..., None]

    @staticmethod
    def _is_on_positive_side(draws: Draws, points: np.ndarray) -> np.ndarray:
        return draws["normal"] @ points.T > draws["offset"][..., None]
