"""`bz.sensitivity`, against closed-form Bayes factors."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.inference.workflow.compare import BayesFactor
from bayeszoo.inference.workflow.sensitivity.reweighting import REWEIGHTING_METHOD

Y = np.array([0.2, 1.4, 0.3, 0.3, -0.6, 0.0, 0.8, -0.2, 3.6, 0.4])
SCALES = np.geomspace(0.3, 30, 5)


def build_normal_model(scale):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, scale) if scale else 0, 1, observed=Y)
    return model


def compute_exact_log_factor(scale):
    """Return the log Bayes factor of a normal prior with sd `scale` over a mean of 0."""
    effect = stats.multivariate_normal(cov=np.eye(10) + scale**2)
    null = stats.multivariate_normal(cov=np.eye(10))
    return effect.logpdf(Y) - null.logpdf(Y)


def compute_z_scores(result, expected):
    log_factors, errors = np.array(result.factors["effect"]).T
    return (log_factors - expected) / (errors + 1e-6)


def test_sensitivity_reweights_interior_values_when_scale_is_shared_data():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, pm.Data("scale", 1.0)), 1, observed=Y)
    null = build_normal_model(0)

    def build_models(scale):
        pm.set_data({"scale": scale}, model)
        return {"effect": model, "null": null}

    result = bz.sensitivity(build_models, SCALES)
    assert abs(compute_z_scores(result, list(map(compute_exact_log_factor, SCALES)))).max() < 4
    assert (
        abs(compute_z_scores(result, list(map(compute_exact_log_factor, 1.05 * SCALES)))).max() > 4
    )
    assert [comparison.evidences["effect"].method for comparison in result.comparisons[1:-1]] == [
        REWEIGHTING_METHOD
    ] * 3
    assert "Neither is favoured" in result.headline
    sd = result.comparisons[1].draws("effect")["mu"].std()
    assert sd == pytest.approx((10 + SCALES[1] ** -2) ** -0.5, rel=4 / 8000**0.5)


def build_coins(a):
    return {
        "effect": bz.Coin("1" * 70 + "0" * 30, a, a),
        "null": bz.Coin("1" * 70 + "0" * 30, bias=0.5),
    }


def test_sensitivity_accepts_exact_models_comparisons_and_factors(tmp_path):
    values = np.array([1, 10, 100])
    expected = special.betaln(70 + values, 30 + values) - special.betaln(values, values)
    expected += 100 * np.log(2)
    for build in (build_coins, lambda a: bz.compare(build_coins(a))):
        result = bz.sensitivity(build, values[::-1], label="<b>weight")
        assert result.to_pandas()["log_BF10"].to_numpy() == pytest.approx(expected)
    assert "favour “effect” at every value" in result.headline
    page = bz.report(result, tmp_path / "page.html").read_text("utf-8")
    assert "&lt;b&gt;weight" in page
    assert "<b>weight" not in page
    factors_only = bz.sensitivity(lambda value: BayesFactor(-value, 0), [1, 2000])
    assert bz.report(factors_only, tmp_path / "bare.html").exists()


@pytest.mark.parametrize(
    ("build", "values", "message"),
    [
        (build_coins, [1, 1], "different values"),
        (build_coins, [1, np.nan], "each value"),
        (build_coins(1), [1, 2], "a function"),
        (lambda a: bz.Coin("10"), [1, 2], "dict of models"),
        (lambda a: build_coins(a) | {f"{a}": build_coins(a)["null"]}, [1, 2], "other models"),
    ],
)
def test_sensitivity_raises_descriptive_error_on_invalid_input(build, values, message):
    with pytest.raises(bz.InputError, match=message):
        bz.sensitivity(build, values)


@pytest.mark.calibration
def test_reweighting_errors_are_calibrated():
    scales = np.geomspace(0.01, 100, 9)
    z_scores = []
    for seed in range(20):
        result = bz.sensitivity(
            lambda scale: {"effect": build_normal_model(scale), "null": build_normal_model(0)},
            scales,
            seed,
        )
        reweighted = [
            comparison.evidences["effect"].method == REWEIGHTING_METHOD
            for comparison in result.comparisons
        ]
        z_scores += list(
            compute_z_scores(result, list(map(compute_exact_log_factor, scales)))[reweighted]
        )
    print(f"{len(z_scores)} factors: mean {np.mean(z_scores):.2f}, sd {np.std(z_scores):.2f}")
    assert abs(np.mean(z_scores)) < 4 / 20**0.5
    assert np.std(z_scores) < 1 + 4 / 40**0.5
