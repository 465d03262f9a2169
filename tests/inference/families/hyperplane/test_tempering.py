"""The SMC evidence estimator of the linear classifiers, against the exact evidence."""

import numpy as np
import pytest

import bayeszoo as bz

CASES = [("separable", 0), ("noisy", 0.1), ("lattice", None), ("xor", None), ("iris", None)]


@pytest.mark.parametrize(("name", "epsilon"), CASES)
def test_tempering_matches_exact_evidence(table, name, epsilon):
    model = bz.NoisyClassifier(*table(name), epsilon)
    estimate = bz.evidence(model, method="tempering")
    exact = bz.evidence(model)
    assert (estimate.method, exact.method, exact.error) == ("tempering", "exact", 0)
    assert 0 < estimate.error <= 0.02
    assert estimate.log_evidence == pytest.approx(exact.log_evidence, abs=4 * estimate.error)
    assert estimate.accuracy == pytest.approx(
        exact.accuracy, abs=4 * estimate.accuracy_error + 1e-12
    )


def test_tempering_distinguishes_naive_from_corrected_prior(table):
    naive, corrected = (
        bz.HardClassifier(*table("separable"), 3, prior, False) for prior in ("naive", "corrected")
    )
    estimate = bz.evidence(naive, method="tempering", target_error=0.01)
    assert estimate.error <= 0.01
    assert estimate.log_evidence == pytest.approx(
        naive.exact().log_evidence, abs=4 * estimate.error
    )
    assert abs(estimate.log_evidence - corrected.exact().log_evidence) > 20 * estimate.error


def test_hard_classifier_on_inseparable_data_has_zero_evidence():
    X = np.random.default_rng(0).normal(size=(60, 3))
    assert bz.evidence(bz.HardClassifier(X, X[:, 0] * X[:, 1] > 0)).log_evidence == -np.inf


def create_wedge_model(margin, epsilon):
    """Create a model whose evidence lies in a triangle of lines with area of order `margin`²."""
    X = np.repeat([[-1, 0], [1, 0], [0, margin]], 40, axis=0)
    return bz.NoisyClassifier(X, np.repeat([0, 0, 1], 40), epsilon, standardize=False)


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_tempering_on_wide_wedge_matches_exact_evidence(epsilon):
    model = create_wedge_model(0.5, epsilon)
    estimate = bz.evidence(model, method="tempering")
    assert 0 < estimate.error <= 0.02
    expected = model.exact().log_evidence
    assert estimate.log_evidence == pytest.approx(expected, abs=4 * estimate.error)


@pytest.mark.parametrize("margin", [1e-2, 1e-4, 1e-6])
def test_tempering_raises_when_mode_search_finds_mode_that_smc_missed(margin):
    model = create_wedge_model(margin, epsilon=0.1)
    with pytest.raises(bz.EvidenceError, match="have 0 errors, where tempering found 40") as raised:
        bz.evidence(model, method="tempering")
    # The rejected estimate is indeed wrong, so the error is not a false alarm.
    assert raised.value.estimate < model.exact().log_evidence - 50


@pytest.mark.parametrize("margin", [1e-4, 1e-6])
def test_tempering_raises_when_schedule_cannot_reach_hard_posterior(margin):
    with pytest.raises(bz.EvidenceError, match="did not reach the posterior") as raised:
        bz.evidence(create_wedge_model(margin, epsilon=0), method="tempering")
    assert raised.value.estimate is None


@pytest.mark.slow
def test_tempering_raises_when_runs_disagree_on_rarely_found_mode():
    with pytest.raises(bz.EvidenceError, match="runs of 'normal' disagree"):
        bz.evidence(create_wedge_model(1e-2, epsilon=0), method="tempering")


def test_evidence_rejects_unavailable_method_and_unreachable_target_error(table):
    model = bz.NoisyClassifier(*table("iris"))
    with pytest.raises(bz.InputError, match="tempering"):
        bz.evidence(model, method="bridge")
    with pytest.raises(bz.InputError, match="target_error"):
        bz.evidence(model, target_error=0)
    with pytest.raises(bz.EvidenceError, match="budget"):
        bz.evidence(model, method="tempering", target_error=1e-6)
