import numpy as np
import pymc as pm
import pytest

import bayeszoo as bz


def test_coin_estimates_match_closed_form():
    estimates = bz.point_estimates(bz.Coin("1011001", 2, 2))
    assert estimates.predict() == pytest.approx(
        {"full": 6 / 11, "bayes": 6 / 11, "map": 5 / 9, "ml": 4 / 7}
    )
    assert estimates.map.note == estimates.ml.note == ""


@pytest.mark.parametrize(
    ("coin", "value", "note"),
    [
        (bz.Coin("111"), 1, "on the boundary"),
        (bz.Coin("0", 0.5, 0.5), 0, "unbounded"),
        (bz.Coin(""), 0.5, "plateau"),
        (bz.Coin("1110", between=(0, 0.5)), 0.5, "on the boundary"),
    ],
)
def test_boundaries_and_plateaus_are_named(coin, value, note):
    estimates = bz.point_estimates(coin)
    assert estimates.map.values["mu"] == value
    assert note in estimates.map.note


@pytest.mark.parametrize("dimension", [1, 2])
def test_a_classifiers_mode_is_a_plateau_with_the_fewest_errors(table, dimension):
    X, y = table("iris")
    model = bz.NoisyClassifier(X.iloc[:, :dimension], y)
    estimates = bz.point_estimates(model)
    errors = model.problem.find_misclassified(estimates.ml.values, np.arange(100)).sum()
    assert (
        errors
        == model.problem.find_misclassified(estimates.fit.draws, np.arange(100)).sum(axis=-1).min()
    )
    assert estimates.ml.values["epsilon"] == pytest.approx(errors / 100)
    assert "plateau" in estimates.ml.note


def test_point_estimates_of_model_with_derived_scalars_use_the_exact_mean():
    model = bz.LinearRegression.example()
    exact_mean = model.exact().moments["weights[x1]"].mean
    assert bz.point_estimates(model).bayes.values["weights"][1] == exact_mean


@pytest.mark.slow
def test_pymc_regression_modes_match_ridge_and_least_squares():
    x = np.linspace(-1, 1, 20)
    y = 1 + 2 * x + np.sin(40 * x)
    with pm.Model() as graph:
        weights = pm.Normal("weights", shape=2)
        pm.Normal("y", weights[0] + weights[1] * pm.Data("x", x), observed=y)
    fit, design = bz.fit(graph), np.column_stack([np.ones(20), x])
    estimates = bz.point_estimates(fit)
    ridge = np.linalg.solve(design.T @ design + np.eye(2), design.T @ y)
    assert estimates.map.values["weights"] == pytest.approx(ridge, abs=1e-6)
    assert estimates.ml.values["weights"] == pytest.approx(np.linalg.lstsq(design, y)[0], abs=1e-6)
    assert estimates.predict({"x": [0, 3]})["map"] == pytest.approx(
        ridge[0] + ridge[1] * np.array([0, 3])
    )
    assert estimates.map.note == estimates.ml.note == ""
    assert "no exact answer" in fit.check.headline


@pytest.mark.slow
def test_pymc_boundary_and_plateau_are_reported():
    with pm.Model() as graph:
        pm.Bernoulli("y", pm.Beta("mu", 2, 2), observed=[1, 1, 1])
    estimates = bz.point_estimates(graph)
    assert (estimates.map.values["mu"], estimates.ml.values["mu"]) == pytest.approx((0.8, 1))
    assert "boundary" in estimates.ml.note
    with pm.Model() as graph:
        pm.Normal("y", pm.Normal("a") + pm.Normal("b"), observed=[1, 2])
    assert bz.point_estimates(graph).ml.note == "a plateau in a, b"
