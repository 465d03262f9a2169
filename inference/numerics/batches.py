"""Finite differences, row subsampling and batched evaluation."""

from collections.abc import Callable

import numpy as np

from bayeszoo.inference.utils.progress import FEWER_ROWS_HINT, track_progress

MAX_SCORED_ROWS = 1000  # bounds the cost of pointwise diagnostics
MAX_BATCH_VALUES = 4 * 10**6  # 32 MB of float64 per batch


def estimate_hessian(
    gradient: Callable[[np.ndarray], np.ndarray], point: np.ndarray, steps: np.ndarray | float
) -> np.ndarray:
    """Return the Hessian at `point`, by central differences of `gradient` with sizes `steps`."""
    shifts = np.eye(len(point)) * steps
    rows = np.array([gradient(point + shift) - gradient(point - shift) for shift in shifts])
    matrix = rows.reshape(shifts.shape) / (2 * np.diag(shifts)[:, None])
    return (matrix + matrix.T) / 2


def subsample_rows(row_count: int, max_count: int = MAX_SCORED_ROWS) -> np.ndarray:
    """Return at most `max_count` sorted row indices, identical for every model of the data."""
    sample_size = min(row_count, max_count)
    return np.sort(np.random.default_rng(0).choice(row_count, sample_size, replace=False))


def apply_in_batches(
    function: Callable[[np.ndarray], np.ndarray], points: np.ndarray, values_per_point: int
) -> np.ndarray:
    """Apply `function` to `points` in batches, and concatenate the results on the last axis.

    `values_per_point` is the number of floats that `function` allocates for one point.
    """
    size = max(1, MAX_BATCH_VALUES // values_per_point)
    starts = range(0, len(points) or 1, size)
    tracked = track_progress(starts, "Evaluating the model", len(starts), FEWER_ROWS_HINT)
    return np.concatenate([function(points[i : i + size]) for i in tracked], axis=-1)
