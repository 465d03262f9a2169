"""The interface that the estimators of a model's integral share.

An estimator returns an `Integral` that passed its diagnostics, or raises `NotApplicableError`, in
which case the next estimator runs. Any other `EvidenceError` is a defect of the model, such as an
improper prior, and ends the computation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.integral import Integral


class NotApplicableError(EvidenceError):
    """One estimator cannot integrate this density. The message is the reason."""


@dataclass(frozen=True)
class IntegrationSettings:
    """The arguments of one integration, which are the same for every estimator.

    Attributes:
        likelihood_mask: Shape (term,). 1 for the terms of the log likelihood, otherwise 0.
        target_error: The requested standard error in nats, or None for the estimator's default.
        record_estimate: Called with every intermediate estimate, for use if a deadline passes.
    """

    likelihood_mask: np.ndarray
    target_error: float | None
    rng: np.random.Generator
    record_estimate: Callable[[Integral], None] = lambda estimate: None


class IntegralEstimator(Protocol):
    """An algorithm that estimates the log integral of the density it was constructed with."""

    @property
    def name(self) -> str:
        """The algorithm's name in error messages."""

    def estimate_integral(self, settings: IntegrationSettings) -> Integral:
        """Return an estimate that passed its diagnostics, or raise `NotApplicableError`."""
