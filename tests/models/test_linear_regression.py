"""Linear regression against SciPy's densities and least squares, and on edge-case input."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayeszoo as bz
from bayeszoo.models.examples import simulate_curve
from bayeszoo.reports.figures.linear_regression import compute_degree_scores

FIXED_PRIOR = {"weight_scale": 10, "variance_prior": (1, 0.005)}


def compute_reference_log_evidence(model, rows):
    """Return the log evidence of `rows`. Given the weight scale, y is multivariate t."""
    design = model.prior.basis.design[rows]
    data = model.data

    def compute_conditional_evidence(weight_scale):
        shape, rate = model.variance_prior or (1, 1 / (1 + weight_scale**2))
        variances = np.full(design.shape[1], float(weight_scale**2))
        variances[0] += model.weight_scale is None
        scale_matrix = rate / shape * (np.eye(len(design)) + design * variances @ design.T)
        # Whitened here, since SciPy would reject `scale_matrix` as singular.
        factor = data.y_scale * np.linalg.cholesky(scale_matrix)
        whitened = np.linalg.solve(factor, data.y[rows] - data.y_centre)
        density = stats.multivariate_t(0 * whitened, df=2 * shape).pdf(whitened)
        return density / factor.diagonal().prod()

    if model.weight_scale:
        return np.log(compute_conditional_evidence(model.weight_scale))
    # A half-Cauchy variable is the tangent of a uniform angle.
    integrand = np.vectorize(lambda angle: compute_conditional_evidence(np.tan(angle)))
    integral, _ = integrate.fixed_quad(integrand, 0, np.pi / 2, n=150)
    return np.log(integral * 2 / np.pi)


@pytest.mark.parametrize(
    "options", [FIXED_PRIOR, {}, {"weight_scale": 3}, {"variance_prior": (2, 1)}]
)
@pytest.mark.parametrize(("row_count", "degree"), [(3, 0), (5, 3), (40, 2)])
def test_exact_evidence_and_loo_match_multivariate_t(row_count, degree, options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 2))
    y = 50 + 7 * rng.normal(size=row_count)
    model = bz.LinearRegression(X, y, degree, **options)
    log_evidence = compute_reference_log_evidence(model, slice(None))
    assert model.exact().log_evidence == pytest.approx(log_evidence, abs=1e-8)
    loo_log_evidences = np.array(
        [compute_reference_log_evidence(model, np.arange(row_count) != row) for row in range(3)]
    )
    np.testing.assert_allclose(
        model.exact().compute_log_loo(np.arange(3)), log_evidence - loo_log_evidences, atol=1e-7
    )


def test_learned_prior_on_precise_data_selects_true_degree_and_least_squares_intervals():
    x = np.linspace(100, 110, 30)
    y = 2 + 5 * x + 0.004 * x**2 + np.random.default_rng(3).normal(0, 0.001, 30)
    for options, expected_degree in (({}, "2"), (FIXED_PRIOR, "1")):
        models = {str(degree): bz.LinearRegression(x, y, degree, **options) for degree in (1, 2, 3)}
        assert bz.compare(models).best == expected_degree
    ols_coefficients, covariance = np.polyfit(x, y, 2, cov=True)
    half_widths = stats.t(27).ppf(0.975) * np.sqrt(np.diag(covariance))
    coefficients = bz.LinearRegression(x, y, 2).exact().coefficient_table().values()
    for coefficient, mean, half_width in zip(
        coefficients, ols_coefficients[::-1], half_widths[::-1], strict=True
    ):
        expected = (mean - half_width, mean + half_width)
        assert (coefficient.low, coefficient.high) == pytest.approx(expected, abs=0.05 * half_width)


def test_learned_prior_recovers_slope_of_collinear_features():
    rng = np.random.default_rng(4)
    baseline = rng.normal(70, 12, 60)
    change = rng.normal(0, 0.25, 60)
    X = np.c_[baseline, baseline + change]
    y = 5 * change + rng.normal(0, 0.1, 60)
    learned = bz.LinearRegression(X, y).exact().coefficient_table()["x2"]
    fixed = bz.LinearRegression(X, y, **FIXED_PRIOR).exact().coefficient_table()["x2"]
    assert abs(learned.mean - 5) < 3 * learned.sd < 0.2
    assert abs(fixed.mean - 5) > 5 * fixed.sd


@pytest.mark.filterwarnings("ignore:New rows? .* far outside")
def test_learned_prior_has_nominal_coverage_with_as_many_features_as_rows():
    def measure_coverage(seed, options):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(240, 38))
        y = 0.3 * X[:, 0] + rng.normal(size=240)
        exact = bz.LinearRegression(X[:40], y[:40], **options).exact()
        columns = exact.model.build_prediction_columns(
            exact.thin_draws(), X[40:], exact.predict(X[40:])
        )
        return np.mean(np.abs(y[40:] - columns["prediction"]) < 2 * columns["sd"])

    learned = [measure_coverage(seed, {}) for seed in range(20)]
    fixed = [measure_coverage(seed, FIXED_PRIOR) for seed in range(20)]
    assert abs(np.mean(learned) - 0.954) < 4 * stats.sem(learned)
    assert abs(np.mean(fixed) - 0.954) > 4 * stats.sem(fixed)


@pytest.mark.parametrize(("curve", "degree"), [(np.sin, 15), (lambda x: 2 + 5 * x, 1)])
def test_fit_interpolates_noiseless_data_up_to_maximum_degree(curve, degree):
    x = np.linspace(0, 10, 40)
    fit = bz.fit(bz.LinearRegression(x, curve(x), degree))
    assert fit.check.passed
    np.testing.assert_allclose(fit.predict(x[1:] - 0.1), curve(x[1:] - 0.1), atol=1e-4)


def test_constructor_raises_for_feature_constant_up_to_rounding():
    x = np.arange(30.0)
    with pytest.raises(bz.InputError, match="'x2' is constant"):
        bz.LinearRegression(np.c_[x, (x + 0.3) - x], np.sin(x))


def test_predict_warns_with_indices_of_extrapolated_rows():
    x = np.arange(30.0)
    exact = bz.LinearRegression(np.c_[x, 1 + 1e-9 * (x == 4)], np.sin(x)).exact()
    with pytest.warns(UserWarning, match=r"rows 1, 3 lie far outside") as caught:
        exact.predict([[5, 1], [5, 1.1], [35, 1], [100, 1]])
    assert caught[0].filename == __file__


def test_evidence_selects_degree_three_for_cubic_example():
    log_evidences, accuracies = compute_degree_scores(bz.LinearRegression.example())
    assert log_evidences.argmax() == 3
    assert accuracies[:3].max() < accuracies[3]


def test_posterior_for_many_rows_matches_least_squares_and_passes_check():
    x, y = simulate_curve(lambda x: 3 * x + 40, 20_000, 0.5)
    model = bz.LinearRegression(1000 * x + 5, y)
    (slope, _), covariance = np.polyfit(1000 * x + 5, y, 1, cov=True)
    means, sds = model.exact().coefficients()
    assert abs(means[1] - slope) < 0.01 * sds[1]
    assert sds[1] == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-3)
    assert bz.fit(model).check.passed


def test_term_names_stay_unique_when_feature_is_named_intercept():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=["intercept", "b"])
    assert len(bz.LinearRegression(X, np.arange(9)).exact().moments) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degree": -1}, "degree"),
        ({"degree": 10**9}, "at most 15"),
        ({"degree": 12}, "455 terms"),
        ({"weight_scale": 0}, "weight_scale"),
        ({"variance_prior": 1}, "pair"),
    ],
)
def test_constructor_raises_for_invalid_options(options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.LinearRegression(np.eye(3), [1, 2, 4], **options)
