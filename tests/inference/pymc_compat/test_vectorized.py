"""Batch evaluation with NumPy, compared with pointwise evaluation by PyTensor."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayeszoo.inference.pymc_compat.vectorized import build_batch_function, evaluate_in_chunks

LOWER = np.tril(np.arange(1.0, 10).reshape(3, 3))
GRAPHS = {
    "stable forms": lambda x: pt.softplus(400 * x) + pt.log1mexp(-abs(x)) + x**2 * abs(x) ** 1.5,
    "small integers": lambda x: x * pt.log(np.int8(3)) + pt.gammaln(np.int16(7)),
    "indices": lambda x: pt.set_subtensor(x[[0, 0, 2]][1:], x.cumsum()[:2]),
    "constant": lambda x: pt.as_tensor(np.arange(2.0)) * 3,
    "lower": lambda x: pt.linalg.solve_triangular(LOWER * x, x, lower=True),
    "upper": lambda x: pt.linalg.solve_triangular(LOWER.T, pt.outer(x, x), unit_diagonal=True),
    "cholesky": lambda x: pt.linalg.cholesky(pt.outer(x, x) + np.eye(3)),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_batch_function_matches_pointwise_pytensor(name):
    x = pt.tensor(shape=(3,))
    points = np.random.default_rng(0).normal(size=(5, 3))
    graph = GRAPHS[name](x)
    evaluate_point = pytensor.function([x], graph, mode="FAST_COMPILE", on_unused_input="ignore")
    expected = np.array([evaluate_point(point) for point in points])
    with np.errstate(all="ignore"):
        (actual,) = build_batch_function([x], [graph])(points)
    np.testing.assert_allclose(np.broadcast_to(actual, expected.shape), expected, rtol=1e-7)


def test_evaluate_in_chunks_gives_nan_only_for_row_that_raises():
    def compute_cholesky(points):
        return np.linalg.cholesky(points[..., None])[..., 0]

    actual = evaluate_in_chunks(
        compute_cholesky, np.array([[4.0], [-1], [9]]), output_size=1, max_array_size=1
    )
    np.testing.assert_equal(actual[:, 0], [2, np.nan, 3])
