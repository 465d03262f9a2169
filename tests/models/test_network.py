"""One-unit networks against quadrature, and wide networks against their Gaussian process limit."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import erf, log_ndtr, ndtr

import bayeszoo as bz
from bayeszoo.inference.core.expectations import Expectation
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.gaussian_process.orthant import Orthant
from bayeszoo.inference.families.network.kernels import compute_activations
from bayeszoo.inference.sampling.importance import MIN_EFFECTIVE_SAMPLE_SIZE
from bayeszoo.inference.workflow.check import _compare_expectation
from bayeszoo.models.examples import simulate_curve, simulate_ring

# A non-monotone function, which one unit cannot fit.
X = np.tile([-1.5, -0.5, 0.5, 1.5], 3)
Y = np.tile([-1.0, 1.0, 1.0, -1.0], 3)
NOISE = 0.8


class LimitPosterior(NamedTuple):
    """The limiting Gaussian process's log evidence, and its posterior mean of f at the rows."""

    log_evidence: float
    mean: np.ndarray


def build_regression(width):
    return bz.NetworkRegression(X, Y, width, noise=NOISE, standardize=False)


def build_classifier(width):
    return bz.NetworkClassifier(X, Y, width, standardize=False)


def compute_limit_posterior(model):
    prior_covariance = model.limit_covariance(X)
    if isinstance(model, bz.NetworkRegression):
        covariance = prior_covariance + NOISE**2 * np.eye(len(X))
        log_evidence = stats.multivariate_normal.logpdf(Y, cov=covariance)
        return LimitPosterior(log_evidence, prior_covariance @ np.linalg.solve(covariance, Y))
    covariance = prior_covariance + np.eye(len(X))
    orthant = Orthant(covariance * np.outer(Y, Y))
    mean_utilities = Y * (orthant.weights @ orthant.points)
    mean = prior_covariance @ np.linalg.solve(covariance, mean_utilities)
    return LimitPosterior(orthant.log_mass, mean)


@pytest.mark.parametrize(
    "model_type", [bz.NetworkRegression, bz.NetworkClassifier, bz.GPClassifier]
)
def test_likelihood_gradient_matches_finite_differences(model_type):
    likelihood = model_type(*simulate_ring(8), 3).target
    point = np.random.default_rng(0).standard_normal(len(likelihood.curvature))
    expected = approx_fprime(point, lambda vector: likelihood(vector[None]).values[0], 1e-7)
    np.testing.assert_allclose(likelihood(point[None]).gradients[0], expected, rtol=1e-4, atol=1e-4)


def test_activations_and_derivatives_match_scipy_erf():
    inputs = np.append(np.linspace(-7, 7, 100_001), [-np.inf, 1e300])
    activations = compute_activations(inputs[None], np.ones((1, 1, 1)), 1.0)
    np.testing.assert_allclose(activations.basis[0, 0], erf(inputs), rtol=0, atol=1e-14)
    expected = 2 / np.sqrt(np.pi) * np.exp(-(inputs.clip(-30, 30) ** 2))
    np.testing.assert_allclose(activations.derivatives[0, 0], expected, rtol=0, atol=1e-10)


def test_likelihood_of_batch_equals_likelihood_of_single_points():
    likelihood = bz.NetworkClassifier(*simulate_ring(300), 16).target
    points = np.random.default_rng(0).standard_normal((20, len(likelihood.curvature)))
    single_results = zip(*(likelihood(point[None]) for point in points), strict=True)
    for batched, singles in zip(likelihood(points), single_results, strict=True):
        np.testing.assert_allclose(batched, np.concatenate(singles), rtol=1e-10)


@pytest.mark.parametrize("width", [1, 20])
def test_prior_covariance_equals_limit_covariance_at_any_width(width):
    model = bz.NetworkClassifier(*simulate_ring(4), width)
    f = model.prior.compute_latent(
        model.sample_prior(20_000, np.random.default_rng(0)), np.arange(4)
    )
    products = f[:, None] * f[..., None]
    differences = products.mean(axis=0) - model.limit_covariance(model.data.raw)
    assert np.all(np.abs(differences) < 4 * stats.sem(products))


@pytest.mark.parametrize("build_model", [build_regression, build_classifier])
def test_evidence_converges_to_gaussian_process_limit_with_width(build_model):
    """The difference should decay as 1 / width. A factor of 2 allows for higher-order terms."""
    limit = compute_limit_posterior(build_model(1))
    estimates = {width: bz.evidence(build_model(width), method="annealing") for width in (1, 4, 64)}
    differences = {
        width: abs(estimate.log_evidence - limit.log_evidence)
        for width, estimate in estimates.items()
    }
    assert differences[1] - differences[4] > 4 * np.hypot(estimates[1].error, estimates[4].error)
    assert differences[64] < 2 * differences[4] * 4 / 64 + 4 * estimates[64].error


def compute_max_z_against_limit(model):
    """Return the largest |z| of the sampled mean of f against the limit's, over four rows."""
    f = model.prior.compute_latent(bz.fit(model, 1000).draws, np.arange(4))
    limit = compute_limit_posterior(model)
    z_scores = []
    for row in range(4):
        expectation = Expectation("f", "mean", np.asarray, limit.mean[row], 0.0)
        z_scores.append(abs(_compare_expectation(expectation, f[..., row], 0.0).z))
    return max(z_scores)


@pytest.mark.calibration
@pytest.mark.parametrize("build_model", [build_regression, build_classifier])
def test_posterior_mean_converges_to_gaussian_process_limit_with_width(build_model):
    narrow_z = compute_max_z_against_limit(build_model(1))
    wide_z = compute_max_z_against_limit(build_model(128))
    assert wide_z < 4 < narrow_z


def test_annealed_evidence_of_one_unit_matches_quadrature():
    model = bz.NetworkRegression.example()
    estimate = bz.evidence(model, method="annealing")
    exact = model.exact()
    assert abs(estimate.log_evidence - exact.log_evidence) < 4 * estimate.error < 0.5
    assert abs(estimate.accuracy - exact.accuracy) < 4 * estimate.accuracy_error


def test_annealed_evidence_and_draws_match_likelihood_weighted_prior_draws():
    model = bz.NetworkClassifier(X[:4], Y[:4], 3)
    estimate = bz.evidence(model)
    prior_f = model.prior.compute_latent(
        model.sample_prior(200_000, np.random.default_rng(0)), np.arange(4)
    )
    weights = np.exp(log_ndtr(Y[:4] * prior_f).sum(axis=1) - estimate.log_evidence)
    assert abs(np.log(weights.mean())) < 4 * np.hypot(estimate.error, stats.sem(weights)) < 0.5

    draws = {name: values.to_numpy() for name, values in estimate.draws()["posterior"].items()}
    probabilities = ndtr(model.prior.compute_latent(draws, [0]))
    difference = probabilities.mean() - np.average(ndtr(prior_f[:, 0]), weights=weights)
    assert abs(difference) < 4 * probabilities.std() / MIN_EFFECTIVE_SAMPLE_SIZE**0.5


def test_checked_scalars_are_invariant_to_order_and_sign_of_units():
    model = build_classifier(3)
    draws = model.sample_prior(5, np.random.default_rng(0))
    names = "hidden_weights", "hidden_biases", "output_weights"
    permuted = draws | {name: draws[name][..., ::-1] * [1, -1, -1] for name in names}
    for name, values in model.compute_scalars(permuted).items():
        np.testing.assert_allclose(values, model.compute_scalars(draws)[name])


def test_exact_raises_for_two_hidden_units():
    with pytest.raises(NoExactAnswerError, match="one hidden unit"):
        build_regression(2).exact()


def test_annealing_raises_when_pilot_run_exceeds_operation_budget(monkeypatch):
    monkeypatch.setattr("bayeszoo.inference.sampling.ais.MAX_OPERATIONS", 1e9)
    with pytest.raises(bz.EvidenceError, match="many minutes"):
        bz.evidence(bz.NetworkRegression(*simulate_curve(np.sin, 50, 0.1)))


@pytest.mark.parametrize("width", [0, 1.5, 257, None])
def test_constructor_raises_for_invalid_width(width):
    with pytest.raises(bz.InputError, match="width"):
        build_regression(width)
