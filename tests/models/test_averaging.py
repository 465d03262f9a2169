"""The default classifier: overlap and flipped labels, averaged by their evidence."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp, softmax

import bayeszoo as bz
from bayeszoo.inference.families.hyperplane.evidence.bounds import compute_evidence_bounds
from bayeszoo.models.averaging.weights import CandidateEvidence, ModelWeights
from bayeszoo.models.examples import noisy_points, overlapping_points
from references import compute_embedded_reference


@pytest.fixture(scope="module")
def two_member_fit():
    fit = bz.fit(bz.AveragedClassifier(*noisy_points(30)))
    assert min(fit.model.probabilities.values()) > 0
    return fit


def find_flagged_rows(posterior):
    """Return the rows whose labels are more likely flipped than not."""
    return set(bz.suspects(posterior).query("p_flipped > 0.5").index)


def test_exact_posterior_equals_the_weighted_average_of_separate_models(two_member_fit):
    X, y = noisy_points(30)
    line = bz.NoisyClassifier(X, y, epsilon_prior=(2, 18), radius=None).exact()
    logistic = bz.LogisticClassifier(X, y).exact()
    exact = two_member_fit.model.exact()
    log_joints = np.add(np.log([0.9, 0.1]), [logistic.log_evidence, line.log_evidence])
    weights = softmax(log_joints)
    assert list(exact.model.probabilities.values()) == pytest.approx(weights)
    assert exact.log_evidence == pytest.approx(logsumexp(log_joints))
    assert exact.predict(X) == pytest.approx(weights @ [logistic.predict(X), line.predict(X)])
    average_flips = bz.suspects(exact).p_flipped.sort_index().to_numpy()
    line_flips = bz.suspects(line).p_flipped.sort_index().to_numpy()
    _, line_weight = weights
    tolerance = 4 * line_weight * 0.5 / 2000**0.5
    assert average_flips == pytest.approx(line_weight * line_flips, abs=tolerance)


@pytest.mark.parametrize("name", ["logistic::intercept", "line::epsilon"])
def test_check_fails_when_either_member_is_biased(two_member_fit, name):
    assert two_member_fit.check.passed, two_member_fit.check
    idata = two_member_fit.idata.copy(deep=True)
    values = idata["posterior"][name].values
    values += 0.3 * values.std()
    assert not bz.check(two_member_fit.model, idata).passed


def test_loaded_fit_keeps_its_probabilities_without_estimating_evidence(
    two_member_fit, tmp_path, monkeypatch
):
    two_member_fit.save(tmp_path / "fit.nc")
    monkeypatch.delattr("bayeszoo.models.averaging.average.estimate_model_weights")
    loaded = bz.load(tmp_path / "fit.nc")
    X = two_member_fit.model.data.raw
    assert loaded.model.probabilities == two_member_fit.model.probabilities
    assert np.array_equal(loaded.predict(X), two_member_fit.predict(X))
    pd.testing.assert_frame_equal(bz.suspects(loaded), bz.suspects(two_member_fit))


def test_flipped_labels_favour_the_line_and_are_flagged():
    X, y = noisy_points(300)
    _, true_labels = noisy_points(300, epsilon=0)
    exact = bz.AveragedClassifier(X, y).exact()
    assert exact.answer().sentence.startswith("The data favour flipped labels (Neal's line)")
    assert len(find_flagged_rows(exact) ^ set(np.flatnonzero(y != true_labels))) <= 2


def test_overlapping_classes_favour_logistic_regression_and_flag_no_rows():
    X, y = overlapping_points(300)
    exact = bz.AveragedClassifier(X, y).exact()
    assert exact.answer().sentence.startswith("The data favour classes that overlap")
    assert not find_flagged_rows(exact)
    assert len(find_flagged_rows(bz.NoisyClassifier(X, y).exact())) > 30


def test_unpredictable_minority_class_flags_no_rows():
    rng = np.random.default_rng(0)
    exact = bz.AveragedClassifier(rng.normal(size=200), rng.random(200) < 0.08).exact()
    assert not find_flagged_rows(exact)
    assert "finds no boundary" in exact.answer().sentence


def test_overlap_on_a_skewed_feature_selects_the_ranked_model():
    rng = np.random.default_rng(0)
    z = rng.normal(size=300)
    model = bz.AveragedClassifier(np.exp(3 * z), rng.random(300) < expit(2 * z))
    assert model.probabilities == {"ranked_logistic": 1, "line": 0}


def test_overlap_with_flips_selects_noisy_logistic_and_halves_false_positives():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    flips = rng.random(1000) < 0.1
    y = (rng.random(1000) < expit(10 * x)) != flips
    model = bz.AveragedClassifier(x, y)
    assert model.probabilities == {"logistic": 0, "noisy_logistic": 1}
    flipped_rows = set(np.flatnonzero(flips))
    false_positives = find_flagged_rows(model.exact()) - flipped_rows
    line_false_positives = find_flagged_rows(model.rivals["line"].exact()) - flipped_rows
    assert len(false_positives) < len(line_false_positives) / 2


def test_default_radius_covers_a_boundary_far_from_the_mean():
    x = np.r_[np.linspace(0, 1, 190), np.linspace(10, 50, 10)]
    assert not find_flagged_rows(bz.AveragedClassifier(x, x > 30).exact())
    assert not find_flagged_rows(bz.NoisyClassifier(x, x > 30, radius=None).exact())
    assert find_flagged_rows(bz.NoisyClassifier(x, x > 30).exact())


@pytest.mark.slow
def test_flipped_labels_among_three_classes_are_flagged_by_noisy_logistic():
    y = np.repeat([0, 1, 2], 25)
    x = 5 * y + np.random.default_rng(0).normal(size=75)
    y[[3, 10, 60]] = 2, 2, 0
    model = bz.AveragedClassifier(x, y)
    assert model.favoured == "noisy_logistic"
    assert find_flagged_rows(bz.fit(model, 100)) == {3, 10, 60}
    with pytest.raises(bz.InputError, match="past two classes"):
        bz.AveragedClassifier(x, y, radius=3)


def test_evidence_bounds_enclose_the_exact_evidence_of_the_line():
    X, y = noisy_points(40)
    basis, exact = compute_embedded_reference(X, y, 5, np.zeros(2))
    line = bz.NoisyClassifier(X @ basis, y, standardize=False)
    initial_coefficients = np.random.default_rng(0).normal(size=6)
    low, high = compute_evidence_bounds(
        line.sampler, initial_coefficients, np.random.default_rng(0)
    )
    assert -np.inf < low < exact.log_evidence < high


def test_evidence_bound_sets_probabilities_but_is_not_reported_as_evidence():
    logistic = CandidateEvidence("estimate", -100, 0.01, -95, 0.1)
    line_bounded_above = ModelWeights(
        {"logistic": logistic, "line": CandidateEvidence("at most", -120)}
    )
    assert line_bounded_above.probabilities == {"logistic": 1, "line": 0}
    assert line_bounded_above.combine_evidences().log_evidence == pytest.approx(-100 + np.log(0.9))
    line_bounded_below = ModelWeights(
        {"logistic": logistic, "line": CandidateEvidence("at least", -80)}
    )
    assert line_bounded_below.favoured == "line"
    with pytest.raises(bz.EvidenceError, match="only as a bound"):
        line_bounded_below.combine_evidences()
    both_bounded = ModelWeights(
        {"logistic": CandidateEvidence("at most", -100), "line": CandidateEvidence("at least", -80)}
    )
    with pytest.raises(bz.EvidenceError, match="that of Neal's line"):
        both_bounded.combine_evidences()
