"""A wall-clock limit that a long computation polls, with a display of its current stage."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from bayeszoo.inference.utils.progress import ProgressBar, is_terminal

DISPLAY_DELAY_SECONDS = 3.0  # shorter computations show no progress
TARGET_SLICE_SECONDS = 0.1  # how long compiled code may delay Ctrl-C and the deadline
INITIAL_SLICE_ROWS = 128
MAX_SLICE_GROWTH = 8  # factor between the sizes of consecutive slices


class DeadlineExceeded(BaseException):  # like Ctrl-C, it must bypass `except Exception`
    """The `max_seconds` of the enclosing `enforce_deadline` have elapsed."""


@dataclass
class Deadline:
    """A time limit of `max_seconds` from `start_time`, a `time.monotonic` reading."""

    max_seconds: float
    start_time: float
    progress_bar: ProgressBar | None
    stage: str = ""


_active_deadline: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


@contextmanager
def enforce_deadline(max_seconds: float | None) -> Iterator[Deadline]:
    """Make `check_deadline` raise after `max_seconds`, and show progress if interactive."""
    is_interactive = is_terminal() or "ipykernel" in sys.modules
    with closing(ProgressBar()) as bar:
        visible_bar = bar if is_interactive else None
        deadline = Deadline(max_seconds or math.inf, time.monotonic(), visible_bar)
        token = _active_deadline.set(deadline)
        try:
            yield deadline
        finally:
            _active_deadline.reset(token)


def check_deadline(stage: str | None = None) -> None:
    """Raise DeadlineExceeded if the active deadline has passed. `stage` updates the display."""
    deadline = _active_deadline.get()
    if deadline is None:
        return
    elapsed_seconds = time.monotonic() - deadline.start_time
    deadline.stage = stage or deadline.stage
    if elapsed_seconds > deadline.max_seconds:
        raise DeadlineExceeded
    if deadline.progress_bar and elapsed_seconds > DISPLAY_DELAY_SECONDS:
        deadline.progress_bar.update(f"{elapsed_seconds:.0f} s: {deadline.stage}")


def iterate_timed_slices(row_count: int) -> Iterator[slice]:
    """Split `row_count` rows into slices of about TARGET_SLICE_SECONDS of the caller's work.

    Compiled code handles neither Ctrl-C nor the deadline, so both are checked between slices.
    """
    start = 0
    size = INITIAL_SLICE_ROWS
    while start < row_count:
        check_deadline()
        start_time = time.monotonic()
        yield slice(start, start + size)
        start += size
        elapsed_seconds = time.monotonic() - start_time + 1e-9
        size = max(1, int(size * min(MAX_SLICE_GROWTH, TARGET_SLICE_SECONDS / elapsed_seconds)))
