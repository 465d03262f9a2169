"""The sufficient statistics of a t-test, as a single contrast (Rouder et al. 2009).

y = intercept + (mu + σδ)·code + σε. With one sample the code is 1 and there is no intercept. With
two it is centred and differs by 1 between the samples, so the intercept is independent of δ.
"""

import numpy as np

from bayeszoo.inference.data.points import CONSTANT_TOLERANCE
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.anova.reference_priors import MIN_RESIDUAL_FRACTION, ReferencePrior

EFFECT_SIZE_BOUNDS = {
    "two-sided": (-np.inf, np.inf),
    "greater": (0.0, np.inf),
    "less": (-np.inf, 0.0),
}
"""The support of δ under each alternative."""


class Contrast:
    """One or two samples, reduced to the contrast that a t-test examines.

    Args:
        samples: One or two vectors of observations.
        mu: The mean, or the difference of means, under the null.
        max_magnitude: The largest absolute value that `samples` were computed from, which sets
            their rounding error.

    Attributes:
        code: Each row's contrast coefficient, of shape (n,).
        effective_size: The sum of squares of `code`: n, or n₁n₂/(n₁ + n₂).
        estimate: The mean, or the difference of means, minus `mu`.
        residual_squares: The sum of squares within the samples.
        total_squares: The sum of squares under the null.
        degrees_of_freedom: Those of `total_squares`.
    """

    def __init__(self, samples: list[np.ndarray], mu: float, max_magnitude: float) -> None:
        self.y = np.concatenate(samples)
        self.mu = mu
        self.n = len(self.y)
        self.is_two_sample = len(samples) == 2
        if self.is_two_sample:
            first, second = samples
            self.degrees_of_freedom = self.n - 1
            self.mean = float(self.y.mean())
            self.code = (np.arange(self.n) < len(first)) - len(first) / self.n
            self.estimate = float(first.mean() - second.mean() - mu)
        else:
            self.degrees_of_freedom = self.n
            self.mean = 0.0
            self.code = np.ones(self.n)
            self.estimate = float(samples[0].mean() - mu)
        self.effective_size = float(self.code @ self.code)
        self.residual_squares = float(sum(len(sample) * sample.var() for sample in samples))
        self.total_squares = self.residual_squares + self.effective_size * self.estimate**2

        rounding_error = self.n * (CONSTANT_TOLERANCE * max_magnitude) ** 2
        if self.residual_squares <= max(MIN_RESIDUAL_FRACTION * self.total_squares, rounding_error):
            raise InputError("the values do not vary, which leaves no noise to test them against")
        self.reference_prior = ReferencePrior(
            centre=self.mean if self.is_two_sample else None,
            scale=(self.total_squares / self.n) ** 0.5,
        )

    @property
    def t_statistic(self) -> float:
        """Student's t, with `degrees_of_freedom` − 1 degrees of freedom."""
        precision = self.effective_size * (self.degrees_of_freedom - 1) / self.residual_squares
        return self.estimate * precision**0.5

    def compute_intercept_draws(
        self, sigma: np.ndarray, standard_normals: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Map `standard_normals` to the intercept's posterior given `sigma`.

        The result is empty for one sample, which has no intercept.
        """
        if not self.is_two_sample:
            return {}
        return {"intercept": self.mean + sigma * standard_normals / self.n**0.5}
