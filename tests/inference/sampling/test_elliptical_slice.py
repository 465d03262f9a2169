"""Elliptical slice updates against a conjugate normal posterior."""

import numpy as np
import pytest
from scipy import stats

from bayeszoo.inference.sampling.elliptical_slice import update_by_elliptical_slice


@pytest.mark.parametrize("precision", [3, 1e6])  # at 1e6 many chains reject every proposal
def test_update_preserves_posterior_and_leaves_other_columns_unchanged(precision):
    rng = np.random.default_rng(0)
    posterior = stats.norm(precision / (1 + precision), (1 + precision) ** -0.5)
    initial = np.column_stack([posterior.rvs(4000, rng), rng.standard_normal(4000)])

    def run_updates(likelihood_precision):
        points = initial
        for _ in range(10):
            points = update_by_elliptical_slice(
                lambda x: -likelihood_precision * (x[:, 0] - 1) ** 2 / 2, points, slice(0, 1), rng
            )
        return points

    updated = run_updates(precision)
    np.testing.assert_array_equal(updated[:, 1], initial[:, 1])
    assert np.mean(updated[:, 0] != initial[:, 0]) > 0.5
    assert stats.kstest(updated[:, 0], posterior.cdf).pvalue > 1e-3
    assert stats.kstest(run_updates(precision / 3)[:, 0], posterior.cdf).pvalue < 1e-3
