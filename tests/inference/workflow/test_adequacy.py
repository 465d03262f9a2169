"""False positive and false negative rates of the goodness-of-fit test."""

import numpy as np
import pytest
from scipy.special import expit

import bayeszoo as bz
from bayeszoo.inference.workflow.adequacy import assess_model_fit

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(400, 3)), RNG.normal(size=400)


@pytest.mark.parametrize(
    ("y", "misfit"),
    [
        (X[:, 0] + NOISE, None),
        (X[:, 1] ** 2 + NOISE, "miss a pattern along “x2”"),
        (X[:, 0] + np.exp(X[:, 2] / 2) * NOISE, "spread is wrong along “x3”"),
        (X[:, 0] + np.exp(NOISE), "do not scatter"),
    ],
)
def test_regression_misfit_is_detected_and_named(y, misfit):
    fit = bz.fit(bz.LinearRegression(X, y))
    assert fit.check.passed
    assert fit.model_fit.passed is (misfit is None)
    assert (misfit or "suits") in fit.model_fit.headline


def test_miscalibrated_label_probabilities_fail():
    flipped = (X[:, 0] > 0) != (RNG.random(400) < 0.1)
    overlapping = RNG.random(400) < expit(2 * X[:, 0])
    assert assess_model_fit(bz.NoisyClassifier(X[:, :2], flipped).exact()).passed
    assert (
        "miscalibrated"
        in assess_model_fit(bz.NoisyClassifier(X[:, :2], overlapping).exact()).headline
    )
    assert assess_model_fit(bz.Coin.from_counts(70, 100).exact()).passed
    assert (
        "too high or too low"
        in assess_model_fit(bz.Coin.from_counts(70, 100, bias=0.5).exact()).headline
    )


def test_untestable_model_has_passed_none():
    x = np.linspace(0, 30, 20)
    for model in (bz.HardClassifier.example(), bz.GPRegression(x, np.sin(x), 0.05, 1, 0.01)):
        assert assess_model_fit(model.exact()).passed is None


def count_false_alarms(model, runs, fit):
    results = []
    for rng in np.random.default_rng(1).spawn(runs):
        y = model.simulate_observations(model.sample_prior(1, rng), np.arange(model.n), rng)[0]
        results.append(assess_model_fit(fit(model.with_observed(y))).passed)
    return results.count(False), results.count(None)


def test_data_simulated_from_the_model_rarely_fail():
    alarms, untested_count = count_false_alarms(
        bz.LinearRegression(X[:60], NOISE[:60]), 100, bz.Model.exact
    )
    assert alarms + untested_count < 5


@pytest.mark.calibration
def test_false_alarm_rate_is_below_five_percent():
    models = {
        "coin": (bz.Coin("01" * 50), bz.Model.exact),
        "noisy line": (bz.NoisyClassifier(X[:200, :2], NOISE[:200] > 0), bz.Model.exact),
        "regression": (bz.LinearRegression(X, NOISE), bz.Model.exact),
        "wide regression": (
            bz.LinearRegression(RNG.normal(size=(40, 20)), NOISE[:40]),
            bz.Model.exact,
        ),
        "GP classifier": (bz.GPClassifier(X[:60, :2], NOISE[:60] > 0), lambda m: bz.fit(m, 250)),
        "mixture": (bz.FiniteMixture(X[:100, :2], 3), lambda m: bz.fit(m, 250)),
    }
    for name, (model, fit) in models.items():
        alarms, untested_count = count_false_alarms(model, 200, fit)
        print(f"{name}: {alarms} false alarms and {untested_count} untested in 200")
        assert alarms < 0.05 * (200 - untested_count)
