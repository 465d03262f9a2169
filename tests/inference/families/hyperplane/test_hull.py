"""The reduction of noise-free data to the vertices of each class's convex hull."""

import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.inference.families.hyperplane.sampler.hull import find_hull_rows
from shapes import SHAPES


@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_hull_rows_attain_maximum_projection_of_their_class(dimension):
    rng = np.random.default_rng(dimension)
    points = rng.normal(size=(2000, dimension))
    signs = rng.choice([-1, 1], 2000)
    rows = find_hull_rows(points, signs)
    directions = rng.normal(size=(dimension, 500))
    assert len(rows) < 400
    for sign in (-1, 1):
        vertices = points[rows[signs[rows] == sign]]
        class_points = points[signs == sign]
        np.testing.assert_allclose(
            (vertices @ directions).max(0), (class_points @ directions).max(0)
        )


def test_hull_rows_of_collinear_class_are_all_rows():
    points = np.outer(np.arange(100.0), [1, 2])
    np.testing.assert_array_equal(find_hull_rows(points, np.ones(100)), np.arange(100))


@pytest.mark.parametrize("shape", SHAPES)
def test_draws_from_hull_rows_classify_all_rows_correctly(shape):
    model = bz.HardClassifier(*SHAPES[shape](5000, 0, 1), standardize=False)
    fit = bz.fit(model)
    assert fit.check.passed, fit.check
    assert not model.problem.find_misclassified(fit.draws, np.arange(model.n)).any()
