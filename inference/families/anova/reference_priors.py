"""The priors on the intercept and the noise scale σ, which all models of a default test share.

Jeffreys' priors are flat in the intercept and in log σ. These are proper, but flat wherever the
likelihood is not negligible, so the Bayes factors equal Jeffreys' to about 10⁻⁶ and the prior can
still be sampled.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

# In multiples of the data's standard deviation.
INTERCEPT_RELATIVE_SD = 1e5
SIGMA_RELATIVE_RANGE = (1e-6, 1e3)

MIN_RESIDUAL_FRACTION = 1e-10
"""Of the total sum of squares. A closer fit is rejected, as σ would approach its lower bound."""
REFERENCE_PRIOR_DESCRIPTION = "flat over a range far wider than the data's"


class ReferencePrior(NamedTuple):
    """A wide normal prior on the intercept, and a wide uniform prior on log σ.

    Attributes:
        centre: The data's mean, or None for a model with no intercept.
        scale: The data's standard deviation.
    """

    centre: float | None
    scale: float

    @property
    def log_sigma_range(self) -> tuple[float, float]:
        """The bounds of the uniform prior on log σ."""
        low, high = np.log(SIGMA_RELATIVE_RANGE) + np.log(self.scale)
        return float(low), float(high)

    @property
    def intercept_sd(self) -> float:
        """The standard deviation of the normal prior on the intercept."""
        return INTERCEPT_RELATIVE_SD * self.scale

    @property
    def names(self) -> list[str]:
        """The names of the free variables."""
        return ["log_sigma"] if self.centre is None else ["intercept", "log_sigma"]

    @property
    def log_density(self) -> float:
        """The log density in the flat region: an arbitrary constant in every log evidence."""
        low, high = self.log_sigma_range
        intercept_width = 1 if self.centre is None else self.intercept_sd * np.sqrt(2 * np.pi)
        return float(-np.log((high - low) * intercept_width))

    def build_variables(self) -> tuple[Any, Any]:
        """Add the intercept and σ to the PyMC model in context, and return them."""
        import pymc as pm

        intercept = 0.0
        if self.centre is not None:
            sd = np.float64(self.intercept_sd)
            intercept = pm.Normal("intercept", np.float64(self.centre), sd)
        log_sigma = pm.Uniform("log_sigma", *np.array(self.log_sigma_range))
        return intercept, pm.Deterministic("sigma", pm.math.exp(log_sigma))

    def sample_variables(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return `count` prior draws of each free variable."""
        draws = {"log_sigma": rng.uniform(*self.log_sigma_range, count)}
        if self.centre is not None:
            draws["intercept"] = rng.normal(self.centre, self.intercept_sd, count)
        return draws

    def compute_null_log_evidence(self, row_count: int, sum_of_squares: float) -> float:
        """Return the log evidence of the model with no effects.

        `sum_of_squares` is taken about the mean, or about 0 if there is no intercept.
        """
        intercept_count = 0 if self.centre is None else 1
        half_dof = (row_count - intercept_count) / 2
        log_integral = (
            gammaln(half_dof)
            - half_dof * np.log(np.pi * sum_of_squares)
            - intercept_count * np.log(row_count) / 2
        )
        return float(log_integral - np.log(2) + self.log_density)
