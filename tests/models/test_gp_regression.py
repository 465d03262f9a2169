"""Gaussian process quadrature against PyMC's marginal process, importance sampling and MCMC."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayeszoo as bz
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.gaussian_process.problem import NUGGET
from bayeszoo.models.examples import simulate_curve

EDGE_CASES = {
    "pure noise": simulate_curve(np.zeros_like, 60, 1.0),
    "no noise": simulate_curve(np.sin, 40, 0.0),
    "high frequency": simulate_curve(lambda x: np.sin(20 * x), 200, 0.2),
    "two scales": simulate_curve(lambda x: x + 0.4 * np.sin(8 * x), 30, 0.1),
    "two rows": ([0, 1], [0, 1]),
    "duplicate inputs": ([0, 0, 0, 1, 1, 1], [1, 2, 3, 4, 5, 6]),
}


def compute_covariance(x, lengthscale, amplitude, noise):
    """Return the prior covariance of the observations at `x`."""
    correlation = np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * lengthscale**2))
    return amplitude**2 * correlation + (amplitude**2 * NUGGET + noise**2) * np.eye(len(x))


def test_exact_posterior_with_fixed_hyperparameters_matches_pymc_marginal():
    x, y = simulate_curve(np.sin, 300, 0.3)
    model = bz.GPRegression(x, y, 0.8, 1.5, 0.4, standardize=False)
    new_points = np.array([[0.3], [4.0]])
    with pm.Model() as graph:
        kernel = pm.gp.cov.ExpQuad(1, 0.8) + pm.gp.cov.WhiteNoise(NUGGET**0.5)
        process = pm.gp.Marginal(cov_func=1.5**2 * kernel)
        process.marginal_likelihood("y", x[:, None], y, np.float64(0.4), jitter=0.0)
        mean_variable, _ = process._predict_at(new_points, diag=True, jitter=0.0)
        expected_mean = mean_variable.eval(mode="FAST_COMPILE")
    expected_log_evidence = graph.compile_logp(mode="FAST_COMPILE")({})
    assert model.exact().log_evidence == pytest.approx(expected_log_evidence, abs=1e-7)
    np.testing.assert_allclose(model.exact().predict(new_points), expected_mean, atol=1e-8)
    assert bz.fit(model).check.passed


def test_exact_posterior_with_learned_lengthscale_matches_adaptive_quadrature():
    x, y = simulate_curve(np.sin, 12, 0.3)
    model = bz.GPRegression(x, y, amplitude=1, noise=0.3, standardize=False)
    exact = model.exact()
    prior = stats.norm(np.log(0.5**0.5), 1)  # the median is √(features / 2)

    def compute_posterior_density(log_lengthscale):
        covariance = compute_covariance(x, np.exp(log_lengthscale), 1, 0.3)
        log_likelihood = stats.multivariate_normal.logpdf(y, cov=covariance)
        return np.exp(log_likelihood - exact.log_evidence) * prior.pdf(log_lengthscale)

    mass_below, _ = integrate.quad(compute_posterior_density, -10, 0)
    mass_above, _ = integrate.quad(compute_posterior_density, 0, 10)
    assert abs(mass_below + mass_above - 1) < exact.error + 1e-8
    probability = exact.cdf({"log lengthscale": np.zeros(1)})["log lengthscale"]
    assert abs(probability - mass_below) < exact.relative_error + 1e-8


def test_importance_evidence_matches_grid_quadrature():
    model = bz.GPRegression.example()
    estimate = bz.evidence(model, method="importance", target_error=0.008)
    exact = model.exact()
    assert abs(estimate.log_evidence - exact.log_evidence) < 4 * estimate.error <= 0.032
    assert abs(estimate.accuracy - exact.accuracy) < 4 * estimate.accuracy_error
    assert estimate.draws()["posterior"]["f_rotated_"].shape[-1] == model.n


def test_exact_raises_above_row_limit():
    with pytest.raises(NoExactAnswerError, match="250 rows"):
        bz.GPRegression(*simulate_curve(np.sin, 251, 0.3)).exact()


@pytest.mark.calibration
@pytest.mark.parametrize("case", EDGE_CASES)
def test_fit_and_evidence_match_exact_posterior_on_edge_cases(case):
    model = bz.GPRegression(*EDGE_CASES[case])
    check = bz.fit(model).check
    estimate = bz.evidence(model, method="importance")
    assert check.passed, check
    assert abs(estimate.log_evidence - model.exact().log_evidence) < 4 * estimate.error


@pytest.mark.calibration
def test_fit_on_two_thousand_rows_recovers_noise_sd():
    model = bz.GPRegression(*simulate_curve(lambda x: np.sin(2 * x), 2000, 0.3))
    fit = bz.fit(model)
    assert fit.check.passed, fit.check
    _, metrics = fit.answer()
    assert abs(metrics["noise_mean"] - 0.3) < 4 * metrics["noise_sd"]
