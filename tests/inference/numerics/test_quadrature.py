"""The adaptive grid against Gaussian integrals that are hard to locate or to resolve."""

import numpy as np
import pytest
from scipy import stats

from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.numerics.quadrature import Grid


def build_log_likelihood(direction, value, noise):
    """Return the log likelihood of one noisy observation `value` of `direction`·point."""

    def compute_log_likelihood(points):
        return stats.norm.logpdf(value, direction[0] * points[0] + direction[1] * points[1], noise)

    return compute_log_likelihood


def build_grid(compute_log_likelihood):
    return Grid(lambda axes: compute_log_likelihood(np.ix_(*axes)), dimension=2)


@pytest.mark.parametrize(
    ("direction", "value", "noise"),
    [((1, 0), 14, 0.01), ((1, 1), 1, 0.1), ((1, -2), 0, 0.2)],
    ids=["distant and narrow", "diagonal ridge", "steep ridge"],
)
def test_grid_integral_cdf_and_draws_match_gaussian_closed_form(direction, value, noise):
    compute_log_likelihood = build_log_likelihood(direction, value, noise)
    grid = build_grid(compute_log_likelihood)
    variance = np.dot(direction, direction) + noise**2
    assert grid.log_integral == pytest.approx(stats.norm.logpdf(value, 0, variance**0.5), abs=1e-9)

    marginal = stats.norm(value / variance, (1 - 1 / variance) ** 0.5)
    probabilities = [0.01, 0.4, 0.9]
    actual_probabilities = grid.cdf(0, marginal.ppf(probabilities))
    np.testing.assert_allclose(actual_probabilities, probabilities, atol=grid.error + 1e-9)

    points = grid.sample_points(20_000, compute_log_likelihood, np.random.default_rng(0))
    gain = 1 - noise**2 / variance
    projected_posterior = stats.norm(gain * value, gain**0.5 * noise)
    assert stats.kstest(np.dot(direction, points), projected_posterior.cdf).pvalue > 1e-3


def test_grid_raises_when_ridge_is_too_thin_to_resolve():
    with pytest.raises(NoExactAnswerError, match="does not resolve"):
        build_grid(build_log_likelihood((1, 1), 1, 1e-3))
