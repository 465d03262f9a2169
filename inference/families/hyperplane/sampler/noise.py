"""The Gibbs update of the noise rate ε, from a Beta distribution truncated to (0, ½)."""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.numerics.jit import jit, jit_helper


class NoisePrior(NamedTuple):
    """A fixed `epsilon`, or, if that is negative, Beta(a, b) truncated to (0, ½)."""

    epsilon: float
    a: float
    b: float


@jit
def sample_beta_below_half(a: float, b: float, rng: np.random.Generator) -> float:
    """Sample Beta(a, b) truncated to (0, ½), by rejection.

    The proposal is the untruncated Beta if it has enough mass below ½, and otherwise an
    exponential distribution in logit ε.
    """
    rate = (a - b) / 2
    if rate < 0.2 * min(math.sqrt(a + b), a + b):
        while True:
            value = rng.beta(a, b)
            if value < 0.5:
                return value
    # In s = logit ε the density is exp(rate·s) / cosh(s/2)^(a+b), which exp(rate·s) bounds.
    while True:
        logit = -rng.standard_exponential() / rate
        log_envelope_ratio = (a + b) * (math.log1p(math.exp(logit)) - logit / 2 - math.log(2))
        if rng.standard_exponential() > log_envelope_ratio:
            return 1 / (1 + math.exp(-logit))


@jit_helper
def sample_noise_rate(
    error_count: int, row_count: int, prior: NoisePrior, rng: np.random.Generator
) -> float:
    """Sample ε conditional on `error_count` errors in `row_count` rows."""
    if prior.epsilon >= 0:
        return prior.epsilon
    return sample_beta_below_half(prior.a + error_count, prior.b + row_count - error_count, rng)
