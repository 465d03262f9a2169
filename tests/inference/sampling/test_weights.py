import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeszoo.inference.sampling.weights import compute_effective_sample_size, resample_systematic

WEIGHTS = st.lists(st.integers(0, 1000), min_size=1, max_size=20).filter(any).map(np.array)


@given(WEIGHTS)
def test_effective_sample_size_matches_coefficient_of_variation_formula(weights):
    expected = len(weights) / (1 + weights.var() / weights.mean() ** 2)
    assert compute_effective_sample_size(weights) == pytest.approx(expected)


def test_effective_sample_size_with_multiplicities_matches_repeated_weights():
    weights = np.array([[1.0, 2, 5], [1, 1, 1]])
    result = compute_effective_sample_size(weights, axis=1, multiplicities=np.array([3, 1, 2]))
    assert result == pytest.approx([15**2 / 57, 6])


@given(WEIGHTS, st.integers(1, 50), st.floats(0, 0.999))
def test_systematic_resample_counts_are_within_one_of_expected(weights, count, offset):
    counts = np.bincount(resample_systematic(weights, count, offset), minlength=len(weights))
    assert np.all(np.abs(counts - count * weights / weights.sum()) <= 1)
    assert not counts[weights == 0].any()
