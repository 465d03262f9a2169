"""Row-wise evaluation of a compiled graph, in which an exception affects only its own row."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from threading import current_thread, main_thread
from types import FrameType
from typing import NamedTuple

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.types import CompileResultWAP

from bayeszoo.inference.numerics.jit import jit

# In nats. A larger term can only come from catastrophic cancellation far in a tail.
MAX_LOG_DENSITY = 1e10
VECTOR = numba.float64[::1]
MATRIX = numba.float64[:, ::1]
SIGNATURE = numba.none(MATRIX, VECTOR, VECTOR, MATRIX, VECTOR, MATRIX)


class DensityEvaluation(NamedTuple):
    """The log density of n points."""

    log_density: np.ndarray
    """The sum of the selected terms, shape (n,). It is −inf where undefined."""
    gradient: np.ndarray
    """Its gradient in the continuous columns, shape (n, continuous_dimension)."""
    terms: np.ndarray
    """Every term of the model, shape (n, term_count)."""


@jit
def store_row(
    result: np.ndarray,
    row: int,
    weights: np.ndarray,
    terms: np.ndarray,
    log_density: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Write `result`, the terms followed by the gradient, to `row` of the three output arrays.

    The log density sums the terms with nonzero `weights`. A NaN or +inf sum, or a non-finite
    derivative, is not written.
    """
    total = 0.0
    for index in range(len(weights)):
        terms[row, index] = result[index]
        if weights[index] != 0:
            total += result[index] if result[index] < MAX_LOG_DENSITY else np.nan
    if total < np.inf:
        log_density[row] = total
    for index in range(gradient.shape[1]):
        derivative = result[len(weights) + index]
        if abs(derivative) < np.inf:
            gradient[row, index] = derivative


class RowEvaluator:
    """A compiled loop that applies `function` to each point, and skips points at which it raises.

    `evaluate_rows(points, noncentring, weights, terms, log_density, gradient)` writes to its last
    three arguments.
    """

    def __init__(self, function: Dispatcher) -> None:
        @numba.njit(SIGNATURE)
        def evaluate_rows(points, noncentring, weights, terms, log_density, gradient):  # type: ignore[no-untyped-def]
            for row in range(len(points)):
                try:
                    result = function(points[row], noncentring, weights)[0]
                except Exception:
                    continue
                store_row(result, row, weights, terms, log_density, gradient)

        self.evaluate_rows: Callable[..., None] = evaluate_rows
        self._kernel = evaluate_rows

    @cached_property
    def callback(self) -> CompileResultWAP:
        """`evaluate_rows` as a function pointer, so that callers compile once for all models."""
        return CompileResultWAP(self._kernel.overloads[SIGNATURE.args])

    @contextmanager
    def propagate_interrupts(self) -> Iterator[None]:
        """Do nothing: `callback` runs no Python code, so it cannot lose a KeyboardInterrupt."""
        yield


class PythonRowEvaluator(RowEvaluator):
    """A Python loop for graphs with a Python Op, whose exceptions crash a numba `try` block."""

    def __init__(self, function: Dispatcher) -> None:
        function.compile((VECTOR, VECTOR, VECTOR))
        self._function = function
        self._interrupted = False
        self.evaluate_rows = self._evaluate_rows

    def _evaluate_rows(
        self, points: np.ndarray, noncentring: np.ndarray, weights: np.ndarray, *outputs: np.ndarray
    ) -> None:
        if self._interrupted:
            raise KeyboardInterrupt
        with self._record_interrupt():
            for row, point in enumerate(points):
                with suppress(Exception):
                    (result,) = self._function(point, noncentring, weights)
                    store_row(result, row, weights, *outputs)

    @cached_property
    def _kernel(self) -> Dispatcher:
        def evaluate_without_raising(*arrays: np.ndarray) -> None:
            with suppress(KeyboardInterrupt):
                self._evaluate_rows(*arrays)

        @numba.njit(SIGNATURE)
        def evaluate_rows(points, noncentring, weights, terms, log_density, gradient):  # type: ignore[no-untyped-def]
            with numba.objmode():
                evaluate_without_raising(points, noncentring, weights, terms, log_density, gradient)

        return evaluate_rows

    @contextmanager
    def _record_interrupt(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._interrupted = True
            raise

    @contextmanager
    def propagate_interrupts(self) -> Iterator[None]:
        """Re-raise on exit a KeyboardInterrupt from inside `callback`, which cannot raise."""
        previous_handler = signal.getsignal(signal.SIGINT)
        can_install = callable(previous_handler) and current_thread() is main_thread()

        def handle_sigint(signal_number: int, frame: FrameType | None) -> None:
            with self._record_interrupt():
                previous_handler(signal_number, frame)  # type: ignore[misc, operator]

        if can_install:
            signal.signal(signal.SIGINT, handle_sigint)
        try:
            yield
        finally:
            if can_install:
                signal.signal(signal.SIGINT, previous_handler)
            if self._interrupted:
                self._interrupted = False
                raise KeyboardInterrupt
