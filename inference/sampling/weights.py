"""Effective sample size and systematic resampling of non-negative importance weights."""

from typing import Any

import numpy as np


def compute_effective_sample_size(
    weights: np.ndarray, axis: int | None = None, multiplicities: np.ndarray | int = 1
) -> Any:
    """Return Kish's (Σw)² / Σw² along `axis`, or over all of `weights` for None.

    The weights need not be normalized. `multiplicities` counts the points that share each weight.
    """
    total = np.sum(multiplicities * weights, axis=axis)
    return total**2 / np.sum(multiplicities * weights**2, axis=axis)


def resample_systematic(weights: np.ndarray, count: int, offset: float) -> np.ndarray:
    """Return `count` sorted indices by systematic resampling of unnormalized `weights`.

    `offset` is in [0, 1). The resample is unbiased if it is a uniform draw.
    """
    cumulative = np.cumsum(weights)
    positions = (offset + np.arange(count)) / count * cumulative[-1]
    return np.searchsorted(cumulative[:-1], positions, "right")
