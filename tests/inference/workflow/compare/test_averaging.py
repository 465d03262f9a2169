"""Model-averaged draws and intervals, against closed-form mixture distributions."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference.data.responses import ExtrapolationWarning
from bayeszoo.inference.workflow.compare.averaging import select_probable_models

X = np.linspace(-1, 1, 8)
Y = np.array([-0.9, 0.3, -1.2, 0.4, -0.1, 1.3, 0.2, 0.9])
PRECISION = 1 + X @ X
SLOPE_POSTERIOR = stats.norm(X @ Y / PRECISION, PRECISION**-0.5)
SLOPE_PROBABILITY = 1 / (1 + SLOPE_POSTERIOR.pdf(0) / stats.norm.pdf(0))


def build_line_model(has_slope):
    with pm.Model() as model:
        x = pm.Data("x", X)
        pm.Normal("y", (pm.Normal("slope") if has_slope else 0) * x, 1, observed=Y)
    return model


@pytest.fixture(scope="module")
def line_comparison():
    return bz.compare({"line": build_line_model(True), "flat": build_line_model(False)})


def matches_quantiles(cdf, row, effective_size, level=0.95):
    """Return whether `cdf` at the interval in `row` is within 4 standard errors of nominal."""
    probabilities = np.array([1 - level, 1 + level]) / 2
    errors = np.sqrt(probabilities * (1 - probabilities) / effective_size)
    return all(abs(cdf(row[["low", "high"]].to_numpy(float)) - probabilities) < 4 * errors)


def test_intervals_match_conditional_and_marginal_posteriors(line_comparison):
    def compute_spike_and_slab_cdf(x):
        return SLOPE_PROBABILITY * SLOPE_POSTERIOR.cdf(x) + (1 - SLOPE_PROBABILITY) * (x >= 0)

    conditional = line_comparison.intervals().loc["slope"]
    marginal = line_comparison.intervals(absent=0).loc["slope"]
    assert (
        conditional["included"]
        == marginal["included"]
        == pytest.approx(SLOPE_PROBABILITY, abs=1e-4)
    )
    assert matches_quantiles(SLOPE_POSTERIOR.cdf, conditional, 2000)
    assert matches_quantiles(compute_spike_and_slab_cdf, marginal, 2000)
    assert (
        abs(marginal["mean"] - SLOPE_PROBABILITY * SLOPE_POSTERIOR.mean())
        < 4 * SLOPE_POSTERIOR.std() / 2000**0.5
    )
    assert (
        abs(conditional["mean"] - SLOPE_PROBABILITY * SLOPE_POSTERIOR.mean())
        > 4 * SLOPE_POSTERIOR.std() / 2000**0.5
    )


def test_averaged_draws_follow_model_probabilities_and_fill_absent_variables(line_comparison):
    idata = line_comparison.averaged_draws(1000)
    slopes = idata["posterior"]["slope"]
    models = idata["sample_stats"]["model"]
    assert slopes.shape == (1, 1000)
    assert (slopes.isnull() == (models == "flat")).all()
    assert abs((models == "line").sum() - 1000 * SLOPE_PROBABILITY) < 1.1
    filled = line_comparison.averaged_draws(1000, absent={"slope": 0})["posterior"]["slope"]
    assert filled.equals(slopes.fillna(0))


@pytest.mark.calibration
def test_predict_intervals_of_pymc_models_match_mixture_distribution(line_comparison):
    def build_mixture_cdf(noise):
        predictive = stats.norm(
            5 * SLOPE_POSTERIOR.mean(), np.hypot(5 * SLOPE_POSTERIOR.std(), noise)
        )
        return lambda y: (
            SLOPE_PROBABILITY * predictive.cdf(y)
            + (1 - SLOPE_PROBABILITY) * stats.norm.cdf(y, 0, noise + 1e-9)
        )

    for of, noise in {"observation": 1, "mean": 0}.items():
        assert matches_quantiles(
            build_mixture_cdf(noise),
            line_comparison.predict_intervals({"x": [0, 5]}, of=of).loc[1],
            2000,
        )
    assert not matches_quantiles(
        build_mixture_cdf(1), line_comparison.predict_intervals({"x": [0]}).loc[0], 2000
    )
    assert len(line_comparison.predict_intervals()) == len(X)


def test_intervals_of_free_and_fixed_coins_match_mixture_distribution():
    result = bz.compare({"any": bz.Coin("1011001"), "fair": bz.Coin("1011001", bias=0.5)})
    probability = result.probabilities["any"]

    def compute_cdf(x):
        return probability * stats.beta.cdf(x, 5, 4) + (1 - probability) * (x >= 0.5)

    for row in (result.intervals().loc["mu"], result.predict_intervals(of="mean").loc[0]):
        assert matches_quantiles(compute_cdf, row, 4000)
        assert not matches_quantiles(stats.beta(5, 4).cdf, row, 4000)
    assert list(result.predict_intervals().loc[0]) == [1, 0, 1]


def test_averaged_regressions_align_by_term_and_predict_student_t_mixture():
    options = {"weight_scale": 1, "variance_prior": (2, 1), "standardize": False}
    result = bz.compare(
        {f"{degree}": bz.LinearRegression(X, Y, degree, **options) for degree in (0, 1)}
    )
    included = result.intervals(var_names=["weights"])["included"]
    assert sorted(included) == pytest.approx([result.probabilities["1"], 1])
    weights = result.averaged_draws(var_names=["weights"])["posterior"]["weights"]
    assert sorted(weights.notnull().mean(["chain", "draw"])) == pytest.approx(
        sorted(included), 1e-3
    )

    def compute_cdf(y, degree):
        design = np.vander(X, degree + 1)
        new_row = np.vander([3], degree + 1)[0]
        covariance = np.linalg.inv(np.eye(degree + 1) + design.T @ design)
        mean = covariance @ design.T @ Y
        scale = (2 + Y @ (Y - design @ mean)) / 12 * (1 + new_row @ covariance @ new_row)
        return stats.t.cdf(y, 12, new_row @ mean, scale**0.5)

    with pytest.warns(ExtrapolationWarning):
        row = result.predict_intervals([3]).loc[0]
    assert matches_quantiles(
        lambda y: sum(
            result.probabilities[f"{degree}"] * compute_cdf(y, degree) for degree in (0, 1)
        ),
        row,
        4000,
    )
    assert not matches_quantiles(lambda y: compute_cdf(y, 0), row, 4000)


def test_select_probable_models_omits_only_negligible_probability():
    probabilities = 0.95 ** np.arange(1000) / 20
    selected = select_probable_models(dict(enumerate(probabilities)))
    assert 0.9e-4 < 1 - sum(selected.values()) <= 1e-4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.intervals(95), "between 0 and 1"),
        (lambda result: result.intervals(absent={"slop": 0}), "slop"),
        (lambda result: result.averaged_draws(var_names=["b"]), "'b'"),
        (lambda result: result.predict_intervals(of="median"), "of must be"),
    ],
)
def test_averaging_methods_raise_descriptive_error_on_invalid_input(line_comparison, call, message):
    with pytest.raises(bz.InputError, match=message):
        call(line_comparison)
