"""The sparse linear algebra, compared with dense NumPy, on random patterns."""

import numpy as np
import pytest
from scipy import sparse

from bayeszoo.inference.general.marginalization import kernels
from bayeszoo.inference.general.marginalization.sparsity import (
    build_layout,
    choose_ordering,
    colour_columns,
    detect_pattern,
)


def generate_pattern(rng):
    size = rng.integers(1, 30)
    return np.vstack([rng.random((40, size)) < rng.uniform(0.01, 0.3), np.eye(size, dtype=bool)])


@pytest.mark.parametrize("seed", range(8))
def test_detected_pattern_is_exact_and_colours_differ_within_rows(seed):
    pattern = generate_pattern(np.random.default_rng(seed))
    detected = detect_pattern(lambda masks: masks @ pattern.T, *pattern.shape)
    assert (detected.toarray() == pattern).all()
    colours = colour_columns(detected)
    assert all(len(set(colours[row])) == row.sum() for row in pattern)


@pytest.mark.parametrize("seed", range(8))
def test_least_squares_kernels_match_dense_algebra(seed):
    rng = np.random.default_rng(seed)
    pattern = generate_pattern(rng)
    ordering = choose_ordering(sparse.csr_array(pattern))
    pattern = pattern[:, ordering.order]
    (count, size) = pattern.shape
    layout = build_layout(sparse.csr_array(pattern), ordering.first_columns)
    matrix = pattern * rng.normal(size=pattern.shape)
    values = matrix[pattern][None]
    (weights, right_hand_sides) = rng.uniform(0.5, 2, (2, 1, count))
    covariance = np.linalg.inv(matrix.T * weights @ matrix)

    factors = np.zeros((1, layout.row_offsets[-1] + size))
    means = np.zeros((1, size))
    kernels.factorize_normal_equations(layout, values, weights, right_hand_sides, factors, means)
    kernels.solve_transposed_factor(layout, factors, means[:, None])
    np.testing.assert_allclose(means[0], covariance @ matrix.T @ right_hand_sides[0])
    inverse_factor = np.eye(size)[None]
    rows = np.empty((1, size, count))
    variances = np.zeros((1, count))
    kernels.solve_transposed_factor(layout, factors, inverse_factor)
    np.testing.assert_allclose(inverse_factor[0].T @ inverse_factor[0], covariance, atol=1e-10)
    kernels.multiply_matrix(layout, values, inverse_factor, rows)
    np.testing.assert_allclose(rows[0], inverse_factor[0] @ matrix.T, atol=1e-10)
    kernels.compute_row_variances(layout, values, factors, variances)
    np.testing.assert_allclose(variances[0], np.diag(matrix @ covariance @ matrix.T), atol=1e-10)


def test_factorization_cost_is_linear_in_group_count():
    def measure_cost(group_count):
        group_columns = sparse.kron(sparse.eye_array(group_count), np.ones((5, 2)))
        pattern = sparse.csr_array(
            sparse.hstack([np.ones((5 * group_count, 3)), group_columns]), dtype=bool
        )
        probe_counts = []

        def find_affected_rows(masks):
            probe_counts.append(len(masks))
            return (pattern @ masks.T).T

        return choose_ordering(detect_pattern(find_affected_rows, *pattern.shape)).cost, sum(
            probe_counts
        )

    (cost, probe_counts) = measure_cost(100)
    (large_cost, large_probe_count) = measure_cost(1000)
    assert large_cost < 11 * cost
    assert large_probe_count < 2 * probe_counts
