"""The result record of every estimator of the integral of a model's density."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayeszoo.inference.general.space.density import Target

# Standard error of the log evidence, in nats, when the caller passes no `target_error`.
DEFAULT_TARGET_ERROR = 0.01
# In nats. A larger standard error is itself too uncertain to report.
MAX_REPORTED_ERROR = 0.1


@dataclass(frozen=True)
class Integral:
    """An estimate of the log integral of `target`, with the posterior draws that it produced.

    Attributes:
        unseen_error: Allowance, in nats, for mass that the sample may have missed.
        accuracy: Posterior mean of the log likelihood.
        points: Draws of shape (chain, draw, column), in the coordinates of `target`.
        generate_chains: Returns longer chains than `points`, if the estimator can extend them.
    """

    method: str
    log_mass: float
    sampling_error: float
    unseen_error: float
    accuracy: float
    accuracy_error: float
    target: Target
    points: np.ndarray
    multimodal: bool = False
    diagnostics_passed: bool = True
    generate_chains: Callable[[], np.ndarray] | None = None

    @property
    def error(self) -> float:
        """Total standard error of `log_mass`."""
        return float(np.hypot(self.sampling_error, self.unseen_error))

    @classmethod
    def from_replicates(
        cls,
        method: str,
        log_weights: np.ndarray,
        log_likelihoods: np.ndarray,
        unseen_error: float,
        target: Target,
        points: np.ndarray,
    ) -> Integral:
        """Estimate from independent replicates of an importance sample.

        `log_weights` and `log_likelihoods` have shape (replicate, point). The standard errors
        come from the variance between replicates.
        """
        weights = special.softmax(log_weights)
        sqrt_replicate_count = np.sqrt(len(log_weights))
        log_mass = float(special.logsumexp(log_weights, b=1 / weights.size))
        rounding_error = 1e-6 + 1e-12 * abs(log_mass)
        sampling_error = sqrt_replicate_count * weights.sum(axis=1).std(ddof=1) + rounding_error

        log_likelihoods = np.where(weights > 0, log_likelihoods, 0)
        accuracy = float((weights * log_likelihoods).sum())
        accuracy_residuals = (weights * (log_likelihoods - accuracy)).sum(axis=1)
        return cls(
            method=method,
            log_mass=log_mass,
            sampling_error=float(sampling_error),
            unseen_error=float(unseen_error),
            accuracy=accuracy,
            accuracy_error=float(sqrt_replicate_count * accuracy_residuals.std(ddof=1)),
            target=target,
            points=points,
        )
