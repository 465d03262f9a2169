"""The truncated Beta distribution, against high-precision quadrature and closed forms."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayeszoo.inference.numerics.beta import TruncatedBeta, compute_log_rising_factorial

mpmath.mp.dps = 40

SHAPE_PARAMETERS = st.floats(-3, 8).map(lambda exponent: 10**exponent)


def compute_log_beta_integral(a, b, low, high):
    """Integrate x^(a−1) (1−x)^(b−1) at 40 digits, with panels refined towards `low` and `high`."""
    distances = [(high - low) * mpmath.mpf(2) ** -k for k in range(30)]
    edges = sorted({*(low + step for step in distances), *(high - step for step in distances)})
    log_max = max((a - 1) * mpmath.log(x) + (b - 1) * mpmath.log(1 - x) for x in edges[1:-1])
    scaled = mpmath.quad(lambda x: x ** (a - 1) * (1 - x) ** (b - 1) / mpmath.exp(log_max), edges)
    return log_max + mpmath.log(scaled)


@pytest.mark.parametrize(
    ("heads", "tails", "low", "high"),
    [(4, 3, 0.5, 1), (900, 100, 0, 0.2), (100, 9000, 0.6, 0.7), (900_000, 100_000, 0.1, 0.5)],
)
def test_truncated_beta_in_far_tail_matches_high_precision_quadrature(heads, tails, low, high):
    prior = TruncatedBeta(2.0, 3.0, float(low), float(high))
    interval = mpmath.mpf(low), mpmath.mpf(high)
    log_normalizer, log_first_moment, log_second_moment = (
        compute_log_beta_integral(2 + heads + order, 3 + tails, *interval) for order in range(3)
    )
    log_marginal = float(log_normalizer - compute_log_beta_integral(2, 3, *interval))
    mean = mpmath.exp(log_first_moment - log_normalizer)
    variance = float(mpmath.exp(log_second_moment - log_normalizer) - mean**2)

    assert prior.compute_log_marginal(heads, tails) == pytest.approx(log_marginal, abs=1e-8)
    posterior = prior.condition_on_counts(heads, tails)
    assert posterior.mean() == pytest.approx(float(mean), rel=1e-12)
    assert posterior.compute_raw_moments(float(mean))[1] == pytest.approx(variance, rel=1e-7, abs=0)
    levels = np.array([0.01, 0.5, 0.99])
    np.testing.assert_allclose(posterior.cdf(posterior.ppf(levels)), levels, atol=1e-7)


@given(SHAPE_PARAMETERS, SHAPE_PARAMETERS)
def test_untruncated_quadrature_moments_match_closed_form(a, b):
    mean, variance = stats.beta(a, b).stats()
    first_moment, second_moment, *_ = TruncatedBeta(a, b).compute_raw_moments(float(mean))
    assert abs(first_moment) < 1e-7 * variance**0.5 + 1e-15
    assert second_moment == pytest.approx(variance, rel=1e-6, abs=1e-25)


@given(st.floats(-3, 12).map(lambda exponent: 10**exponent), st.integers(0, 50))
def test_log_rising_factorial_equals_sum_of_log_factors(start, steps):
    expected = np.log(start + np.arange(steps)).sum()
    assert compute_log_rising_factorial(start, steps) == pytest.approx(expected, abs=1e-11)
