"""The inverses and Jacobians of the transforms for Cholesky factors."""

import numpy as np
import pytensor.tensor as pt
import pytest

from bayeszoo.inference.general.space.cholesky import CorrelationRows, SphericalRows
from bayeszoo.inference.pymc_compat.graphs import build_interpreter


@pytest.mark.parametrize("size", [2, 3, 5])
def test_spherical_rows_round_trips_and_matches_numerical_jacobian(size):
    coordinate_count = size * (size + 1) // 2
    transform = SphericalRows(coordinate_count)
    coordinates = pt.vector(shape=(coordinate_count,))
    packed = transform.backward(coordinates)
    evaluate_maps = build_interpreter(
        [coordinates], [packed, transform.forward(packed), transform.log_jac_det(coordinates)]
    )
    point = np.random.default_rng(size).standard_normal(coordinate_count)
    entries, round_trip, log_jacobian = evaluate_maps(point)
    np.testing.assert_allclose(round_trip, point)

    factor = np.zeros((size, size))
    factor[np.tril_indices(size)] = entries
    np.testing.assert_allclose(np.linalg.norm(factor, axis=1), np.exp(point[transform.diagonal]))
    derivatives = [
        (evaluate_maps(point + step)[0] - evaluate_maps(point - step)[0]) / 2e-6
        for step in 1e-6 * np.eye(coordinate_count)
    ]
    assert log_jacobian == pytest.approx(np.linalg.slogdet(derivatives).logabsdet, abs=1e-6)


@pytest.mark.parametrize("size", [2, 4])
def test_correlation_rows_round_trips_and_matches_numerical_jacobian(size):
    coordinate_count = size * (size - 1) // 2
    transform = CorrelationRows(size)
    coordinates = pt.vector(shape=(coordinate_count,))
    factor = transform.backward(coordinates)
    evaluate_maps = build_interpreter(
        [coordinates], [factor, transform.forward(factor), transform.log_jac_det(coordinates)]
    )
    point = np.random.default_rng(size).standard_normal(coordinate_count)
    entries, round_trip, log_jacobian = evaluate_maps(point)
    np.testing.assert_allclose(round_trip, point)
    np.testing.assert_allclose(np.linalg.norm(np.tril(entries), axis=1), 1)
    derivatives = [
        (evaluate_maps(point + step)[0] - evaluate_maps(point - step)[0])[np.tril_indices(size, -1)]
        / 2e-6
        for step in 1e-6 * np.eye(coordinate_count)
    ]
    assert log_jacobian == pytest.approx(np.linalg.slogdet(derivatives).logabsdet, abs=1e-6)
