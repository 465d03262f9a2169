"""Progress reports for long computations, and the limit on their estimated CPU time."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from bayeszoo.inference.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

MIN_TIMING_SECONDS = 1.0  # a shorter measurement extrapolates badly, and needs no progress bar
LOG_INTERVAL_SECONDS = 30.0
MAX_CPU_SECONDS = 6 * 3600  # more than any interactive analysis
FEWER_ROWS_HINT = "give it fewer rows at a time"


class ProgressBar:
    """A transient `rich` progress bar on standard error, displayed from its first update."""

    def __init__(self, total: int | None = None) -> None:
        self._total = total
        self._display: Progress | None = None

    def update(self, description: str, completed: int = 0) -> None:
        """Show `description`, with `completed` of the total steps done."""
        if self._display is None:
            from rich.console import Console  # deferred: most computations finish without it
            from rich.progress import Progress

            self._display = Progress(
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._display.add_task(description, total=self._total)
            self._display.start()
        self._display.update(self._task, description=description, completed=completed)

    def close(self) -> None:
        """Erase the bar."""
        if self._display is not None:
            self._display.stop()


def is_terminal() -> bool:
    """Whether standard error is attached to a terminal."""
    return sys.stderr is not None and sys.stderr.isatty()


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit of which there are at least two."""
    for unit, unit_seconds in {"days": 86_400, "hours": 3600, "minutes": 60}.items():
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def check_cost(task: str, cpu_seconds: float, hint: str) -> None:
    """Raise InputError, ending in `hint`, if `cpu_seconds` exceeds MAX_CPU_SECONDS."""
    if cpu_seconds > MAX_CPU_SECONDS:
        raise InputError(
            f"{task} would take about {format_duration(cpu_seconds)} of CPU time, and the limit is "
            f"{format_duration(MAX_CPU_SECONDS)}; {hint}"
        )


def track_progress[T](
    items: Iterable[T], description: str, total: int | None = None, hint: str | None = None
) -> Iterator[T]:
    """Yield `items`, with a progress bar on a terminal and periodic log lines elsewhere.

    With a `hint`, raise InputError if the `total` items would exceed MAX_CPU_SECONDS.
    """
    show_bar = is_terminal()
    if total:
        items = _estimate_remaining_time(items, description, total, hint, not show_bar)
    start_time = time.monotonic()
    with closing(ProgressBar(total)) as bar:
        for completed, item in enumerate(items, start=1):
            yield item
            if show_bar and time.monotonic() - start_time > MIN_TIMING_SECONDS:
                bar.update(description, completed)


def _estimate_remaining_time[T](
    items: Iterable[T], description: str, total: int, hint: str | None, write_log: bool
) -> Iterator[T]:
    """Yield `items`, extrapolating the time per item to the cost limit and to log lines."""
    for completed, item in enumerate(items, start=1):
        yield item
        wall_time = time.monotonic()
        cpu_time = time.thread_time()
        if completed == 1:  # the first item may include compilation, so timing starts after it
            start_wall_time = last_log_time = wall_time
            start_cpu_time = cpu_time
            continue
        remaining_ratio = (total - completed) / (completed - 1)
        cpu_seconds = cpu_time - start_cpu_time
        if hint and cpu_seconds > MIN_TIMING_SECONDS:
            check_cost(description.lower(), cpu_seconds * remaining_ratio, hint)
        if write_log and remaining_ratio and wall_time - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time = wall_time
            remaining = format_duration((wall_time - start_wall_time) * remaining_ratio)
            line = f"{description}: {completed / total:.0%}, about {remaining} left"
            print(line, file=sys.stderr)
