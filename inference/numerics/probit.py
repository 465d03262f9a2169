"""The log of the standard normal distribution function Φ, with its derivative."""

import numpy as np
from scipy.special import log_ndtr

from bayeszoo.inference.numerics.gradients import ValueAndGradient


def evaluate_log_probit(margins: np.ndarray) -> ValueAndGradient:
    """Return log Φ(`margins`) and its elementwise derivative, the inverse Mills ratio φ / Φ."""
    log_cdf = log_ndtr(margins)
    return ValueAndGradient(log_cdf, np.exp(-(margins**2) / 2 - log_cdf) / np.sqrt(2 * np.pi))
