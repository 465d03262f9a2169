"""The exact posterior of the linear classifiers, against independent references."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.inference.families.hyperplane.exact import arrangement
from bayeszoo.models.examples import noisy_points
from references import SphericalRule, build_circle_rule, integrate_over_normals

EXPECTED = pd.read_csv(Path(__file__).parents[3] / "data" / "expected.csv")


def create_model(X, y, epsilon=None, **options):
    return bz.NoisyClassifier(X, y, epsilon, standardize=False, positive=1, **options)


@pytest.mark.parametrize(
    "row", list(EXPECTED.itertuples()), ids=lambda row: f"{row.file}-{row.prior}-{row.epsilon}"
)
def test_exact_posterior_matches_stored_reference_values(row, table):
    X, y = table(row.file.removesuffix(".csv"))
    options = {"prior": row.prior, "standardize": row.standardize}
    if row.epsilon == "0":
        exact = bz.HardClassifier(X, y, **options).exact()
    else:
        epsilon = None if row.epsilon == "learned" else 0.1
        exact = bz.NoisyClassifier(X, y, epsilon, **options).exact()
    assert exact.log_evidence == pytest.approx(row.log_evidence, abs=1e-7)
    assert exact.dropped < 1e-10
    if row.log_evidence > -np.inf:
        assert exact.predict([[row.at_x1, row.at_x2]]) == pytest.approx(row.p_positive, abs=1e-7)
    if row.epsilon == "learned":
        assert exact.moments["epsilon"].mean == pytest.approx(row.mean_epsilon, abs=1e-7)


# A coarse lattice is full of duplicates, conflicts, collinear points and points beyond the radius.
LATTICE_ROWS = st.lists(
    st.tuples(st.integers(-4, 4), st.integers(-4, 4), st.sampled_from([-1, 1])),
    min_size=1,
    max_size=22,
)


@given(
    LATTICE_ROWS,
    st.sampled_from([0.0, 0.1, None]),
    st.sampled_from(["corrected", "naive"]),
    st.sampled_from([1, 0.3]),
    st.sampled_from([1, 2]),
)
def test_exact_posterior_on_degenerate_data_matches_quadrature(
    rows, epsilon, prior, spacing, dimension
):
    rows = np.array(rows, dtype=float)
    points = rows[:, :dimension] * spacing
    signs = rows[:, 2]
    test_point = np.array([0.37, -0.81])[:dimension]
    if dimension == 2:
        rule = build_circle_rule(np.vstack([points, test_point]))
    else:
        rule = SphericalRule(np.array([[1.0], [-1.0]]), np.full(2, 0.5))
    expected = integrate_over_normals(
        points, signs, rule, test_point, epsilon, naive=prior == "naive"
    )
    exact = create_model(points, signs, epsilon, prior=prior).exact()
    assert exact.log_evidence == pytest.approx(expected.log_evidence, abs=1e-8)
    if expected.log_evidence > -np.inf:
        assert exact.predict([test_point]) == pytest.approx(expected.prediction, abs=1e-8)
        assert exact.epsilon.mean == pytest.approx(expected.epsilon_mean, abs=1e-8)
    elif dimension == 2:
        with pytest.raises(bz.InputError, match="separable"):
            exact.predict([test_point])


@pytest.mark.parametrize("distance", [2.0, 1e-3, 1e-6])
def test_evidence_of_two_opposite_labels_is_proportional_to_their_distance(distance):
    exact = bz.HardClassifier([[1, 0.5], [1 - distance, 0.5]], [1, 0], standardize=False).exact()
    assert exact.log_evidence == pytest.approx(
        np.log(distance / (2 * np.pi * 3)), abs=1e-14 / distance
    )


def test_rounding_error_does_not_separate_collinear_points():
    """Rounding makes these points non-collinear, and 400 copies would make that cell dominant."""
    decimal_points = np.repeat([[0.1, 0.7], [0.2, 0.8], [0.3, 0.9]], 400, axis=0)
    labels = np.repeat([1, 0, 1], 400)
    assert bz.HardClassifier(decimal_points, labels).exact().log_evidence == -np.inf
    integer_posterior = create_model((10 * decimal_points).round(), labels, radius=30).exact()
    assert create_model(decimal_points, labels).exact().log_evidence == pytest.approx(
        integer_posterior.log_evidence, abs=1e-8
    )


@pytest.mark.parametrize("prior", ["corrected", "naive"])
def test_posterior_without_data_equals_prior(prior):
    exact = bz.NoisyClassifier([], [], prior=prior).exact()
    assert exact.log_evidence == pytest.approx(0, abs=1e-12)
    assert exact.predict([[1, 2]]) == pytest.approx(0.5)
    offset = exact.moments["offset"]
    normal = exact.moments["normal[x1]"]
    variance, fourth_moment = (9 / 3, 81 / 5) if prior == "corrected" else (9 / 2, 81 / 3)
    assert (offset.mean, offset.sd**2, offset.fourth) == pytest.approx(
        (0, variance, fourth_moment), abs=1e-10
    )
    assert (normal.mean, normal.sd**2, normal.fourth) == pytest.approx((0, 1 / 2, 3 / 8), abs=1e-10)
    cdfs = exact.cdf(
        {"offset": np.array([1.5]), "normal[x2]": np.array([0.5]), "epsilon": np.array([0.1])}
    )
    assert np.ravel(list(cdfs.values())) == pytest.approx(
        [3 / 4 if prior == "corrected" else 5 / 8, 2 / 3, 0.2]
    )


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("prior", ["corrected", "naive"])
def test_exact_moments_and_quantiles_match_rejection_sampling(table, prior, dimension):
    X, y = table("separable")
    classifier = create_model(X.iloc[:7, :dimension], y[:7], prior=prior)
    sample = classifier.rejection_sample(600_000, seed=1)
    assert sample.log_evidence == pytest.approx(
        classifier.exact().log_evidence, abs=4 * sample.error
    )
    for expectation in classifier.exact().expectations:
        values = expectation.function(expectation.source(sample.draws))
        assert values.mean() == pytest.approx(
            expectation.mean, abs=4.5 * expectation.sd / len(values) ** 0.5 + 1e-12
        )
        assert values.std() == pytest.approx(expectation.sd, rel=0.1, abs=1e-6)


def test_prediction_on_large_data_equals_evidence_ratio():
    X, y = noisy_points(200_000, seed=4)
    exact = create_model(X, y).exact()
    test_point = exact.draws["normal"][0, 0] * exact.draws["offset"][0, 0]
    extended = create_model(np.vstack([X, test_point]), np.append(y, 1)).exact()
    assert exact.log_evidence < -60_000
    assert 0 < exact.dropped < 1e-10
    assert 0.11 < exact.predict(test_point)[0] < 0.89
    assert np.log(exact.predict(test_point)) == pytest.approx(
        extended.log_evidence - exact.log_evidence, abs=1e-7
    )


def test_pruning_error_is_within_reported_bound(monkeypatch):
    X, y = noisy_points(400, seed=2)
    pruned = create_model(X, y).exact()
    monkeypatch.setattr(arrangement, "MAX_PRUNED_FRACTION", 1e-300)
    full = create_model(X, y).exact()
    assert full.geometry.masses.sum() == pytest.approx(1, abs=1e-12)
    assert pruned.geometry.masses.sum() < 0.05
    assert abs(full.log_evidence - pruned.log_evidence) < pruned.dropped + 1e-13 < 1e-10


def test_evidences_of_all_labellings_sum_to_one():
    X, _ = noisy_points(6, seed=3)
    labellings = (np.arange(64)[:, None] >> np.arange(6)) & 1
    for epsilon in (0.0, None):
        log_evidences = [create_model(X, y, epsilon).exact().log_evidence for y in labellings]
        assert logsumexp(log_evidences) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("epsilon", [0.0, None])
def test_leave_one_out_matches_refitting(epsilon, dimension):
    points, _ = noisy_points(20, seed=5)
    X = points[:, :dimension]
    y = np.sign(X.sum(axis=1))
    exact = create_model(X, y, epsilon).exact()
    refit_log_evidences = [
        create_model(np.delete(X, i, 0), np.delete(y, i), epsilon).exact().log_evidence
        for i in range(20)
    ]
    np.testing.assert_allclose(
        exact.compute_log_loo(np.arange(20)),
        exact.log_evidence - np.array(refit_log_evidences),
        atol=1e-8,
    )


def test_exceeding_max_cells_raises_no_exact_answer_error(monkeypatch):
    monkeypatch.setattr(arrangement, "MAX_CELLS", 1e5)
    monkeypatch.setattr(arrangement, "MIN_CELLS_FOR_FORECAST", 1e4)
    with pytest.raises(bz.NoExactAnswerError, match="pure noise"):
        create_model(*noisy_points(2000, epsilon=0.5)).exact()
