"""The public exception classes."""

from collections.abc import Mapping
from typing import Any


class InputError(ValueError):
    """Bad data or arguments. The message names the cause."""

    finished: Mapping[str, Any] = {}


class NoExactAnswerError(InputError):
    """The model is valid, but its exact answer is unknown or too costly at this size."""


class NotSeparableError(InputError):
    """No boundary labels every row correctly, so a hard classifier's evidence is 0."""


class EvidenceError(RuntimeError):
    """An evidence that cannot be trusted. The message names the cause and gives a hint.

    `estimate` is the untrusted log evidence, where the estimator got far enough to have one. From
    `bz.compare`, `finished` holds the evidences of the models that succeeded.
    """

    finished: Mapping[str, Any] = {}

    def __init__(self, message: str, estimate: float | None = None) -> None:
        super().__init__(message)
        self.estimate = estimate
