"""Logistic regression beyond the model contract, which tests only its two-class example."""

from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression

import bayeszoo as bz
from bayeszoo.models.examples import overlapping_points

X = np.array([-1.5, -1.0, -0.6, -0.1, 0.2, 0.7, 1.1, 2.4])
TWO_CLASSES = [0, 0, 1, 0, 1, 1, 0, 1]
THREE_CLASSES = list("aababccc")
LABELS_AND_EPSILON = {
    "two classes": (TWO_CLASSES, 0),
    "separable": (X > 0, 0),
    "known noise": (TWO_CLASSES, 0.1),
    "learned noise": (TWO_CLASSES, None),
    "three classes": (THREE_CLASSES, 0),
    "three classes, learned noise": (THREE_CLASSES, None),
}
FAST_CASES = ["known noise", "three classes"]


@cache
def build_model(case):
    return bz.LogisticClassifier(X, *LABELS_AND_EPSILON[case])


@pytest.fixture(
    params=[
        pytest.param(case, marks=[] if case in FAST_CASES else pytest.mark.slow)
        for case in LABELS_AND_EPSILON
    ]
)
def model(request):
    return build_model(request.param)


def test_exact_posterior_matches_likelihood_weighted_prior_draws(model):
    """This estimator shares neither the quadrature's coordinates nor its likelihood.

    It cannot test the weights' sds, which depend on the far tail of the log-normal scale.
    """
    draws = model.sample_prior(100_000, np.random.default_rng(0))
    exact = model.exact()
    log_likelihoods = model.compute_log_likelihood(draws, np.arange(model.n)).sum(axis=1)
    weights = np.exp(log_likelihoods - exact.log_evidence)
    assert weights.std() / len(weights) ** 0.5 < 0.05  # so that an error of 0.2 nats is detected
    deviations = [log_likelihoods - exact.accuracy] + [
        expectation.function(expectation.source(draws)) - expectation.mean
        for expectation in exact.expectations
        if expectation.statistic != "sd" or expectation.quantity == "log scale"
    ]
    for terms in (weights - 1, *(weights * deviation for deviation in deviations)):
        assert abs(terms.mean()) < 4 * terms.std() / len(terms) ** 0.5


def test_exact_evidence_and_prediction_match_grid_over_documented_prior():
    model = bz.LogisticClassifier(X, TWO_CLASSES, standardize=False)
    z = np.linspace(-6, 6, 121)
    log_masses = stats.norm.logpdf(z) + np.log(z[1] - z[0])
    scale = np.exp(np.log(0.5) + 2 * z)[:, None, None]
    weight = scale * z[:, None]
    intercept = np.sqrt(9 + scale**2) * z
    log_joint = log_masses[:, None, None] + log_masses[:, None] + log_masses
    for x, y in zip(X, TWO_CLASSES, strict=True):
        log_joint = log_joint - np.logaddexp(0, (1 - 2 * y) * (weight * x + intercept))
    exact = model.exact()
    assert exact.log_evidence == pytest.approx(logsumexp(log_joint), abs=4 * exact.error)
    posterior_masses = np.exp(log_joint - logsumexp(log_joint))
    expected = np.sum(posterior_masses * expit(2 * weight + intercept))
    assert exact.predict([2.0])[0] == pytest.approx(expected, abs=2 * exact.relative_error)


def test_check_passes_for_fitted_labels_and_fails_for_other_labels(model):
    fit = bz.fit(model)
    assert fit.check.passed, fit.check
    assert not fit.check.no_exact
    relabelled = model.with_observed(np.r_[model.observed()[:-1], 0])
    assert not bz.check(relabelled, fit.idata).passed


@pytest.mark.parametrize("case", ["known noise", "three classes, learned noise"])
def test_sampler_density_equals_graph_density_times_jacobian(case):
    """The comparison includes the normalizing constant."""
    model = build_model(case)
    rng = np.random.default_rng(0)
    graph = model.pymc
    dimension = model.problem.parameter_count + 1
    compute_graph_density = graph.compile_logp(mode="FAST_COMPILE")

    def convert_to_graph_point(point):
        draws = model.add_derived_variables(model.coordinates.convert_to_draws(point[None]), rng)
        graph_point = {}
        for variable in graph.free_RVs:
            value = draws[variable.name][0]
            name = graph.rvs_to_values[variable].name
            if name.endswith("zerosum__"):  # PyMC's isometry from the plane where the sum is 0
                value = value[..., :-1] - value[..., -1:] / (1 + 3**0.5)
            graph_point[name] = np.log(value) if name.endswith("log__") else value
        return graph_point

    def convert_to_graph_vector(point):
        return np.concatenate([np.ravel(value) for value in convert_to_graph_point(point).values()])

    points = 0.7 * rng.standard_normal((4, dimension))
    log_densities = model.coordinates(points).values + stats.norm.logpdf(points).sum(axis=1)
    for point, log_density in zip(points, log_densities, strict=True):
        jacobian = [
            (convert_to_graph_vector(point + step) - convert_to_graph_vector(point - step)) / 2e-6
            for step in 1e-6 * np.eye(dimension)
        ]
        log_jacobian = np.linalg.slogdet(jacobian).logabsdet
        expected = compute_graph_density(convert_to_graph_point(point)) + log_jacobian
        assert log_density == pytest.approx(expected, abs=1e-5)


def test_coordinates_gradient_matches_finite_differences(model):
    coordinates = model.coordinates
    dimension = model.problem.parameter_count + 1
    point = np.random.default_rng(0).normal(size=(1, dimension))
    steps = 1e-6 * np.eye(dimension)
    expected = (coordinates(point + steps).values - coordinates(point - steps).values) / 2e-6
    np.testing.assert_allclose(coordinates(point).gradients[0], expected, atol=1e-5)


def test_rescale_logits_is_invertible_and_jacobian_matches_finite_differences(model):
    rescale_logits = model.coordinates.rescale_logits
    dimension = model.problem.parameter_count + 1
    point = np.random.default_rng(0).normal(size=(1, dimension))
    rescaled = rescale_logits(point, np.array([0.4]))
    np.testing.assert_allclose(rescale_logits(rescaled.points, np.array([-0.4])).points, point)

    steps = 1e-6 * np.eye(dimension)
    forward = rescale_logits(point + steps, np.full(dimension, 0.4)).points
    backward = rescale_logits(point - steps, np.full(dimension, 0.4)).points
    expected = np.linalg.slogdet((forward - backward) / 2e-6).logabsdet
    assert rescaled.log_jacobian[0] == pytest.approx(expected, abs=1e-5)


def test_importance_evidence_matches_exact_evidence(model):
    estimate = bz.evidence(model, method="importance")
    exact = model.exact()
    error = np.hypot(estimate.error, exact.error)
    assert abs(estimate.log_evidence - exact.log_evidence) < 4 * error
    assert estimate.error < 0.05


def test_importance_evidence_with_label_noise_includes_mass_of_sharp_boundaries():
    """A purely Gaussian proposal was 0.12 nats too low here, and reported an error of 0.03."""
    model = build_model("learned noise")
    draws = model.sample_prior(100_000, np.random.default_rng(0))
    log_likelihoods = model.compute_log_likelihood(draws, np.arange(8)).sum(axis=1)
    estimate = bz.evidence(model, method="importance", target_error=0.015)
    weights = np.exp(log_likelihoods - estimate.log_evidence)
    error = np.hypot(estimate.error, weights.std() / len(weights) ** 0.5)
    assert abs(weights.mean() - 1) < 4 * error


def test_posterior_weights_for_many_rows_match_maximum_likelihood():
    points, y = overlapping_points(1500)
    reference = LogisticRegression().fit(points, y)
    table = bz.weights(bz.LogisticClassifier(points * [100, 0.01] + [1000, 0], y).exact())
    slopes = reference.coef_[0] / [100, 0.01]
    differences = table.weight - [*slopes, reference.intercept_[0] - 1000 * slopes[0]]
    assert (differences.abs() < (table.high - table.low) / 20).all()  # a fifth of a posterior sd


@pytest.mark.slow
def test_exact_posterior_is_invariant_to_permuting_classes():
    original = build_model("three classes").exact()
    permuted = bz.LogisticClassifier(X, list("zzxzxyyy")).exact()
    error = np.hypot(original.error, permuted.error)
    assert original.log_evidence == pytest.approx(permuted.log_evidence, abs=4 * error)
    np.testing.assert_allclose(original.predict(X).sum(axis=1), 1)
    np.testing.assert_allclose(
        original.predict(X)[:, [1, 2, 0]], permuted.predict(X), atol=2 * original.relative_error
    )


def test_ranks_option_is_invariant_to_monotone_feature_transform():
    untransformed = bz.LogisticClassifier(X, TWO_CLASSES, ranks=True)
    skewed = bz.LogisticClassifier(np.exp(3 * X), TWO_CLASSES, ranks=True)
    np.testing.assert_allclose(untransformed.problem.design, skewed.problem.design)
    assert np.ptp(skewed.exact().predict([np.exp(3 * X[-1]), 1e5])) == 0


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (TWO_CLASSES, {"epsilon": 0.5}, "below 0.5"),
        (THREE_CLASSES, {"epsilon": 0.7}, "below 0.667"),
        (THREE_CLASSES, {"positive": "a"}, "two, if one is to be positive"),
        (TWO_CLASSES[1:], {}, "8"),
    ],
)
def test_constructor_raises_for_invalid_labels_or_options(y, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.LogisticClassifier(X, y, **options)


def test_constructor_and_exact_raise_above_size_limits():
    with pytest.raises(bz.InputError, match="51 classes"):
        bz.LogisticClassifier(range(51), range(51))
    features = np.random.default_rng(0).normal(size=(8, 400))
    with pytest.raises(bz.InputError, match="2,807 parameters"):
        bz.LogisticClassifier(features, range(8))
    with pytest.raises(bz.NoExactAnswerError, match="7 parameters"):
        bz.LogisticClassifier(features[:, :6], TWO_CLASSES).exact()


@pytest.mark.calibration
def test_fit_with_many_draws_passes_check(model):
    assert bz.fit(model, 10_000).check.passed


@pytest.mark.calibration
@pytest.mark.parametrize("case", LABELS_AND_EPSILON)
def test_importance_evidence_error_is_calibrated_over_seeds(case):
    model = build_model(case)
    expected = model.exact().log_evidence
    estimates = [bz.evidence(model, seed=seed, method="importance") for seed in range(30)]
    z = np.array([(estimate.log_evidence - expected) / estimate.error for estimate in estimates])
    assert stats.chi2.ppf(1e-3, len(z)) < z @ z < stats.chi2.isf(1e-3, len(z))


def build_model_with_flipped_labels(row_count, feature_count):
    """Return a model of linearly separable classes in which 5% of the labels are flipped."""
    X = np.random.default_rng(1).normal(size=(row_count, feature_count))
    is_flipped = np.arange(row_count) < row_count // 20
    return bz.LogisticClassifier(X, (X.sum(axis=1) > 0) ^ is_flipped, None)


def test_annealing_with_sharp_boundaries_widens_error_or_raises(monkeypatch):
    small_model = build_model_with_flipped_labels(60, 3)
    large_model = build_model_with_flipped_labels(200, 10)
    small_reference = bz.evidence(small_model, method="importance")
    large_reference = bz.evidence(large_model, method="importance")

    # An unattainable effective sample size forces the fallback to annealing.
    monkeypatch.setattr("bayeszoo.inference.families.logistic.evidence.MIN_EFFECTIVE_FRACTION", 100)
    annealed = bz.evidence(small_model, method="importance")
    assert annealed.method != small_reference.method
    assert annealed.unseen_error > annealed.sampling_error
    assert abs(annealed.log_evidence - small_reference.log_evidence) < 2 * annealed.error
    with pytest.raises(bz.EvidenceError, match="sharp boundaries") as raised:
        bz.evidence(large_model, method="importance")
    assert raised.value.estimate == pytest.approx(large_reference.log_evidence, abs=1)
