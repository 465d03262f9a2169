"""The schedule of sample sizes for the rounds of bridge sampling, and their stopping rule."""

from dataclasses import dataclass

import numpy as np

from bayeszoo.inference.general.integral import DEFAULT_TARGET_ERROR, MAX_REPORTED_ERROR

# Limits on the sample size, as multiples of the first round's: with no `target_error`, after a
# failed diagnostic, and with a `target_error`.
MAX_DEFAULT_MULTIPLIER = 4
MAX_RETRY_MULTIPLIER = 16
MAX_MULTIPLIER = 256
# In nats. A short run can have a small error because it missed a tail, so its limit is stricter.
MAX_SHORT_RUN_ERROR = 0.003


@dataclass
class SamplingBudget:
    """The sample size of the next round, for the caller's `target_error`.

    `is_exhausted` is true once a round has run at the maximum sample size.
    """

    target_error: float | None
    sample_size_multiplier: int = 1
    is_exhausted: bool = False

    @property
    def preferred_error(self) -> float:
        """The error at which sampling stops."""
        return self.target_error or DEFAULT_TARGET_ERROR

    @property
    def max_error(self) -> float:
        """The error that is accepted when no more sampling is allowed."""
        return self.target_error or MAX_REPORTED_ERROR

    def accepts_error(self, error: float, is_last_round: bool) -> bool:
        """Whether an estimate with this standard `error` is precise enough to return."""
        if self.is_exhausted or is_last_round:
            return error <= self.max_error
        if self.sample_size_multiplier == 1:
            return error <= min(self.preferred_error, MAX_SHORT_RUN_ERROR)
        return error <= self.preferred_error

    def exceeds_budget(self, error: float) -> bool:
        """Whether reducing `error` to `max_error` would need far more than `MAX_MULTIPLIER`."""
        return self.sample_size_multiplier * (error / self.max_error) ** 2 > 16 * MAX_MULTIPLIER

    @property
    def is_at_maximum(self) -> bool:
        return self.sample_size_multiplier == MAX_MULTIPLIER

    def increase_sample_size(self, error: float, diagnostics_passed: bool) -> None:
        """Scale the sample size to reach `preferred_error`, or double it after a failure."""
        multiplier = self.sample_size_multiplier
        limit = MAX_MULTIPLIER if self.target_error else MAX_DEFAULT_MULTIPLIER
        self.is_exhausted = multiplier >= limit
        if diagnostics_passed:
            required_growth = 2 ** np.ceil(np.log2(1.2 * (error / self.preferred_error) ** 2))
            growth = np.clip(required_growth, 4 if multiplier == 1 else 2, 16)
            next_multiplier = int(min(multiplier * growth, limit))
        else:
            next_multiplier = min(2 * multiplier, MAX_RETRY_MULTIPLIER)
        self.sample_size_multiplier = max(multiplier, next_multiplier)
