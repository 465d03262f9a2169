"""Posteriors along thin, curved ridges, whose ends the chains alone do not reach."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.estimator import GraphEstimator


def build_product_estimator(noise, terms=1):
    with pm.Model() as model:
        # In one variable, neither factor can be whitened given the other.
        factors = pm.Normal("factors", 0, 3, shape=2 * terms)
        a = factors[:terms]
        b = factors[terms:]
        pm.Normal("y", (a * b).sum(), noise, observed=2.0)
    return GraphEstimator(model, only_bridge=True)


def compute_product_evidence(noise):
    """Return the log evidence with b marginalized, checked by the normal product density."""

    def compute_factor_integrand(a):
        return stats.norm.pdf(a, 0, 3) * stats.norm.pdf(2, 0, np.hypot(3 * a, noise))

    def compute_product_integrand(value):
        return special.k0(value / 9) / (9 * np.pi) * stats.norm.pdf(2, value, noise)

    truth = np.log(2 * integrate.quad(compute_factor_integrand, 0, 40)[0])
    assert np.log(integrate.quad(compute_product_integrand, 0, 4, points=[2])[0]) == pytest.approx(
        truth
    )
    return truth


@pytest.mark.slow
def test_product_evidence_includes_the_ends_of_its_ridges(assert_right):
    def compute_factor_integrand(a):
        return stats.norm.pdf(a, 0, 3) * stats.norm.pdf(2, 0, np.hypot(3 * a, 0.1))

    naive = np.log(2 * integrate.quad(compute_factor_integrand, 2 / 6, 6)[0])
    assert_right(
        build_product_estimator(0.1).estimate_evidence(), compute_product_evidence(0.1), naive
    )


@pytest.mark.calibration
def test_product_evidence_is_biased_without_ridge_detection(monkeypatch):
    monkeypatch.setattr(
        "bayeszoo.inference.general.bridge.meng_wong.BridgeEstimate._estimate_trapped_fraction",
        lambda self: 0.0,
    )
    estimator = build_product_estimator(0.03)
    truth = compute_product_evidence(0.03)
    runs = [estimator.estimate_evidence(seed=seed) for seed in range(3)]
    assert sum((truth - run.log_evidence) / run.error for run in runs) > 4 * np.sqrt(len(runs))


@pytest.mark.slow
def test_ridge_beyond_the_component_limit_raises(monkeypatch):
    monkeypatch.setattr("bayeszoo.inference.general.bridge.ridges.MAX_RIDGE_COMPONENTS", 3)
    with pytest.raises(EvidenceError, match=r"'factors' lies along a thin, curved ridge"):
        build_product_estimator(0.1).estimate_evidence()


@pytest.mark.calibration
def test_curved_three_dimensional_ridge_raises():
    with pytest.raises(EvidenceError, match="Reparametrise"):
        build_product_estimator(0.1, terms=2).estimate_evidence()


@pytest.mark.calibration
@pytest.mark.parametrize("noise", [0.3, 0.03])
def test_ridge_standard_errors_are_calibrated(noise):
    estimator = build_product_estimator(noise)
    truth = compute_product_evidence(noise)
    runs = [estimator.estimate_evidence(seed=seed) for seed in range(100, 112)]
    scores = np.array([(run.log_evidence - truth) / run.error for run in runs])
    print(scores.round(1))
    assert stats.chi2.sf(scores @ scores, len(runs)) > 1e-3
