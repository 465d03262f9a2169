"""PyMC's truncated Beta and Bernoulli, made accurate for extreme priors and fast for long data."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.inference.data.tosses import Tosses
from bayeszoo.inference.numerics.beta import compute_log_mass
from bayeszoo.inference.pymc_compat.bernoulli_rewrite import (
    build_count_log_density,
    build_sequence_log_density,
)

MAX_OBSERVED_TOSSES = 10**6  # above it the graph stores only the counts, to bound its memory


def add_truncated_beta(name: str, alpha: float, beta: float, low: float, high: float) -> Any:
    """Add `pm.Truncated(name, pm.Beta.dist(alpha, beta), low, high)` to the model in context.

    The normalizing constant is computed in log space, since PyMC's can underflow.
    """
    log_normalizer = float(compute_log_mass(alpha, beta, low, high))

    def build_log_density(value: Any) -> Any:
        in_support = (low <= value) & (value <= high)
        log_density = pm.logp(pm.Beta.dist(alpha, beta), value) - log_normalizer
        return pt.switch(in_support, log_density, -np.inf)

    return pm.CustomDist(
        name,
        dist=lambda size: pm.Truncated.dist(pm.Beta.dist(alpha, beta), low, high, size=size),
        logp=build_log_density,
        support_point=lambda rv, size: pt.zeros_like(rv) + (low + high) / 2,
        default_transform=pm.distributions.transforms.Interval(low, high),
    )


def add_bernoulli_sequence(name: str, probability: Any, tosses: Tosses) -> Any:
    """Add `pm.Bernoulli(name, probability, observed=tosses)` to the model in context.

    Above `MAX_OBSERVED_TOSSES` the observed value is the number of heads. The density is still
    that of the sequence, with no binomial coefficient.
    """
    if tosses.n <= MAX_OBSERVED_TOSSES:
        pm.modelcontext(None).add_coord("row", np.arange(tosses.n))
        return pm.CustomDist(
            name,
            probability,
            dist=_build_bernoulli,
            logp=build_sequence_log_density,
            observed=tosses.get_observed(),
            dims="row",
        )
    return pm.CustomDist(
        name,
        probability,
        dist=lambda p, size: pm.Binomial.dist(tosses.n, p, size=size),
        logp=lambda heads, p: build_count_log_density(heads, tosses.n - heads, p),
        observed=tosses.heads,
    )


def _build_bernoulli(probability: Any, size: Any) -> Any:
    return pm.Bernoulli.dist(probability, size=size)
