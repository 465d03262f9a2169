"""Orthant probabilities against SciPy's, and annealed importance sampling against them."""

import numpy as np
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.gaussian_process.orthant import Orthant
from bayeszoo.models.examples import simulate_ring


@pytest.mark.parametrize("dimension", [1, 3, 20])
def test_orthant_mass_with_correlation_one_half_matches_closed_form(dimension):
    orthant = Orthant(np.eye(dimension) + 1)
    assert abs(orthant.log_mass + np.log(dimension + 1)) < 4 * orthant.error + 1e-12
    assert orthant.error < 1e-3


def estimate_evidences_with_scipy(model):
    """Return 12 independent estimates of the orthant probability that is the evidence."""
    signs = model.data.signs
    factor = model.exact().process.factor
    covariance = (factor @ factor.T + np.eye(model.n)) * np.outer(signs, signs)
    options = {"cov": covariance, "maxpts": 20_000, "abseps": 0}
    return np.array(
        [stats.multivariate_normal.cdf(0 * signs, **options, rng=seed) for seed in range(12)]
    )


def test_exact_evidence_matches_scipy_orthant_probability():
    model = bz.GPClassifier.example()
    ratios = estimate_evidences_with_scipy(model) / np.exp(model.exact().log_evidence)
    error = np.hypot(stats.sem(ratios), model.exact().error)
    assert abs(ratios.mean() - 1) < 4 * error < 0.02


def test_exact_prediction_equals_ratio_of_evidences():
    X, y = simulate_ring(9)
    with_row = bz.GPClassifier(X, y, 2, standardize=False).exact()
    without_row = bz.GPClassifier(X[:8], y[:8], 2, standardize=False).exact()
    probability = without_row.predict(X[8])[0]
    log_predictive = np.log(probability if y[8] else 1 - probability)
    difference = log_predictive - (with_row.log_evidence - without_row.log_evidence)
    assert abs(difference) < 4 * np.hypot(with_row.error, 2 * without_row.error)


def test_annealed_evidence_matches_orthant_probability():
    model = bz.GPClassifier.example()
    estimate = bz.evidence(model, method="annealing", target_error=0.02)
    exact = model.exact()
    assert abs(estimate.log_evidence - exact.log_evidence) < 4 * estimate.error <= 0.08
    assert abs(estimate.accuracy - exact.accuracy) < 4 * estimate.accuracy_error


def test_evidence_raises_when_target_error_is_unreachable():
    with pytest.raises(bz.EvidenceError, match="target_error"):
        bz.evidence(bz.GPClassifier.example(), method="annealing", target_error=1e-5)


def test_check_fails_for_draws_with_different_amplitude():
    model = bz.GPClassifier.example()
    other_model = bz.GPClassifier(model.data, None, amplitude=2.4)
    assert not bz.check(model, other_model.exact().sample(4000)).passed


def test_exact_raises_above_row_limit():
    with pytest.raises(NoExactAnswerError, match="25 rows"):
        bz.GPClassifier(*simulate_ring(26)).exact()


@pytest.mark.calibration
def test_fit_on_two_thousand_rows_classifies_held_out_rows():
    fit = bz.fit(bz.GPClassifier(*simulate_ring(2000)))
    assert fit.check.passed, fit.check
    X, y = simulate_ring(500, seed=1)
    assert np.mean((fit.predict(X) > 0.5) == y) > 0.95
