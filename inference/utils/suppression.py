"""Thread-local suppression of expected warnings, and the lock around calls into PyMC."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock, local

import numpy as np

_lock = RLock()
_thread_state = local()


class _MatchWhileSuppressing(type):
    def __subclasscheck__(cls, _: type) -> bool:
        return getattr(_thread_state, "is_suppressing", False)


class ThreadLocalWarning(Warning, metaclass=_MatchWhileSuppressing):
    """A category that matches every warning raised by a thread inside `suppress_warnings`."""


@contextmanager
def pymc_lock() -> Iterator[None]:
    """Serialize calls into PyMC, which saves and restores process-wide filters and flags.

    Overlapping threads would restore each other's values, and so leave them changed.
    """
    with _lock:
        yield


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Ignore Python warnings and NumPy floating-point errors in the current thread only."""
    with pymc_lock(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", ThreadLocalWarning)
        was_suppressing = getattr(_thread_state, "is_suppressing", False)
        _thread_state.is_suppressing = True
        try:
            yield
        finally:
            _thread_state.is_suppressing = was_suppressing
