"""Properties that the regressions and the probit classifiers share, beyond the model contract."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference.families.linear.sampler import LinearSampler
from bayeszoo.models.examples import simulate_curve

REGRESSIONS = ["LinearRegression", "GPRegression", "NetworkRegression"]
MODELS_WITH_EXACT = [*REGRESSIONS, "GPClassifier"]
ALL_MODELS = [*MODELS_WITH_EXACT, "NetworkClassifier"]
MODELS_WITH_ROW_LIMIT = ["GPRegression", "NetworkRegression", "GPClassifier", "NetworkClassifier"]


class ScoredDraws(NamedTuple):
    """Draws, and the joint log density that a sampler's quantities imply for each."""

    draws: dict
    log_densities: np.ndarray


def build_example(name):
    return getattr(bz, name).example()


def compute_graph_log_densities(model, draws, count):
    """Return the PyMC graph's log density, without Jacobians, at the first `count` `draws`."""
    graph = model.pymc
    compute_log_density = graph.compile_logp(jacobian=False, mode="FAST_COMPILE")
    log_densities = []
    for index in range(count):
        point = {}
        for variable in graph.free_RVs:
            value_name = graph.rvs_to_values[variable].name
            value = draws[variable.name][index]
            point[value_name] = value if value_name == variable.name else np.log(value)
        log_densities.append(compute_log_density(point))
    return log_densities


def compute_standard_normal_logpdf(values):
    return stats.norm.logpdf(values).sum(axis=-1)


def compute_scale_log_prior(model, draws):
    return sum(
        stats.lognorm(scale.log_sd, scale=scale.median).logpdf(draws[name])
        for name, scale in model.prior.scales.items()
    )


def compute_weight_log_posterior(basis, targets, noise, weights):
    """Return the log posterior of `weights` in a regression with a standard normal prior."""
    covariance = np.linalg.inv(np.eye(len(weights)) + basis.T @ basis / noise**2)
    mean = covariance @ basis.T @ targets / noise**2
    return stats.multivariate_normal(mean, covariance).logpdf(weights)


def compute_weight_log_jacobian(layer):
    """Return the log Jacobian of scaling standard normal weights by their prior sds."""
    return layer.width * np.log(layer.input_sds).sum() + np.log(layer.output_sds).sum()


def score_linear_regression_draws(model, rng):
    exact = model.exact()
    prior = exact.prior
    design = exact.basis.design
    sampler = LinearSampler(exact.svd, model.n, prior)
    draws = model.add_derived_variables(exact.draw(3, rng), rng)
    log_posteriors = []
    for scale, variance, weights in zip(
        draws["weight_scale"], draws["variance"], draws["weights"], strict=True
    ):
        g = np.array([scale**2])
        conditional = sampler._compute_conditional(g)
        prior_precision = np.diag(1 / prior.compute_relative_variances(scale**2, 4))
        covariance = np.linalg.inv(design.T @ design + prior_precision)
        np.testing.assert_allclose(
            np.sort(1 / conditional.precision[0]), np.linalg.eigvalsh(covariance)
        )
        scale_term = exact._compute_conditional(g).log_evidence[0] - exact.log_evidence
        scale_term += prior.compute_log_density(np.log(scale**2)) + np.log(2 / scale)
        variance_posterior = stats.invgamma(exact.posterior_shape, scale=conditional.rate[0])
        weight_posterior = stats.multivariate_normal(
            covariance @ design.T @ model.data.targets, variance * covariance
        )
        log_posteriors.append(
            scale_term + variance_posterior.logpdf(variance) + weight_posterior.logpdf(weights)
        )
    return ScoredDraws(draws, exact.log_evidence + np.array(log_posteriors))


def score_gp_regression_draws(model, rng):
    problem = model.problem
    points = rng.standard_normal((3, 3))
    draws = problem.sample_conditional(points, rng)
    declared_draws = {name: draws[name] for name in model.layout.shapes}
    whitened_draws = model.add_derived_variables(declared_draws, rng)["f_rotated_"]
    log_densities = []
    for point, whitened in zip(points, whitened_draws, strict=True):
        conditioned = problem.condition_process(point)
        correlation = problem.process.compute_correlation(conditioned.lengthscale)
        basis = conditioned.amplitude * np.linalg.cholesky(correlation)
        latent_term = compute_weight_log_posterior(
            basis, model.data.targets, conditioned.noise, whitened
        )
        log_densities.append(conditioned.log_likelihood + latent_term)
    log_prior = compute_scale_log_prior(model, draws)
    return ScoredDraws(draws, log_densities + log_prior + model.data.log_jacobian)


def score_gp_classifier_draws(model, rng):
    likelihood = model.target
    points = rng.standard_normal((3, model.n))
    origin = likelihood.compute_prior_coordinates(np.zeros((1, model.n)))
    jacobian = likelihood.compute_prior_coordinates(np.eye(model.n)) - origin
    log_densities = (
        likelihood(points).values
        + compute_standard_normal_logpdf(points)
        - np.linalg.slogdet(jacobian).logabsdet
    )
    return ScoredDraws(model.convert_to_draws(points, rng), log_densities)


def score_network_classifier_draws(model, rng):
    likelihood = model.target
    points = rng.standard_normal((3, len(likelihood.curvature)))
    log_densities = (
        likelihood(points).values
        + compute_standard_normal_logpdf(points)
        - compute_weight_log_jacobian(likelihood.layer)
    )
    return ScoredDraws(model.convert_to_draws(points, rng), log_densities)


def score_network_regression_draws(model, rng):
    likelihood = model.target
    layer = likelihood.layer
    points = rng.standard_normal((3, 3))
    draws = model.convert_to_draws(points, rng)
    unit_output_draws = draws | {"output_weights": np.ones((3, 1)), "output_bias": np.zeros(3)}
    activations = layer.compute_latent(unit_output_draws, model.data.points)
    outputs = np.column_stack([draws["output_weights"], draws["output_bias"]]) / layer.output_sds
    output_terms = []
    for activation, noise, weights in zip(activations, draws["noise"], outputs, strict=True):
        basis = np.column_stack([activation, np.ones(model.n)]) * layer.output_sds
        output_terms.append(compute_weight_log_posterior(basis, model.data.targets, noise, weights))
    log_densities = (
        likelihood(points).values
        + output_terms
        + compute_standard_normal_logpdf(points[:, :2])
        + compute_scale_log_prior(model, draws)
        - compute_weight_log_jacobian(layer)
    )
    return ScoredDraws(draws, log_densities)


SCORING_FUNCTIONS = {
    "LinearRegression": score_linear_regression_draws,
    "GPRegression": score_gp_regression_draws,
    "NetworkRegression": score_network_regression_draws,
    "GPClassifier": score_gp_classifier_draws,
    "NetworkClassifier": score_network_classifier_draws,
}


@pytest.mark.parametrize("name", ALL_MODELS)
def test_sampler_density_equals_graph_density(name):
    """The sampler's marginal and conditional densities are combined by Bayes' rule."""
    model = build_example(name)
    scored = SCORING_FUNCTIONS[name](model, np.random.default_rng(0))
    graph_densities = compute_graph_log_densities(model, scored.draws, len(scored.log_densities))
    np.testing.assert_allclose(graph_densities, scored.log_densities, rtol=1e-6)


@pytest.mark.parametrize("name", MODELS_WITH_EXACT)
def test_exact_posterior_matches_likelihood_weighted_prior_draws(name):
    """This estimator shares only the model's definition with the exact posterior."""
    example = build_example(name)
    rows = np.array([1, 8, 12, 18])
    model = type(example)(example.data.raw[rows], example.observed(rows), **example.options)
    if name == "LinearRegression":
        model = bz.LinearRegression(model.data, None, weight_scale=1, variance_prior=(3, 1))
    if name == "GPRegression":  # with a fixed lengthscale, all draws share one factorization
        model = bz.GPRegression(model.data, None, lengthscale=1, noise=0.5)
    if name == "NetworkRegression":  # four rows do not bound a learned noise away from 0
        model = bz.NetworkRegression(model.data, None, width=1, noise=0.5)
    draws = model.sample_prior(400_000, np.random.default_rng(0))
    exact = model.exact()
    log_likelihoods = model.compute_log_likelihood(draws, np.arange(model.n)).sum(axis=1)
    weights = np.exp(log_likelihoods - exact.log_evidence)
    assert weights.std() / len(weights) ** 0.5 < 0.05  # so that an error of 0.2 nats is detected
    deviations = [log_likelihoods - exact.accuracy] + [
        expectation.function(expectation.source(draws)) - expectation.mean
        for expectation in exact.expectations
    ]
    for terms in (weights - 1, *(weights * deviation for deviation in deviations)):
        assert abs(terms.mean()) < 4 * terms.std() / len(terms) ** 0.5


@pytest.mark.parametrize("name", REGRESSIONS)
def test_changing_units_shifts_evidence_by_log_jacobian_only(name):
    model = build_example(name)
    x = model.data.raw
    y = model.observed()
    rescaled = type(model)(1e-6 * x + 1e-5, 1e9 * y - 3e9, **model.options)
    shift = rescaled.exact().log_evidence - model.exact().log_evidence
    assert shift == pytest.approx(-model.n * np.log(1e9), abs=1e-6)
    prediction = (rescaled.exact().predict([1.1e-5]) + 3e9) / 1e9
    assert prediction == pytest.approx(model.exact().predict([1.0]), abs=1e-6)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_with_observed_preserves_response_scaling(name):
    model = build_example(name)
    updated = model.with_observed(3 * model.observed() + 1)
    assert updated.data.y_centre == model.data.y_centre
    assert updated.data.y_scale == model.data.y_scale


@pytest.mark.parametrize("name", REGRESSIONS)
def test_predictive_sd_matches_simulated_observations(name):
    model = build_example(name)
    rows = np.array([0, 9])
    draws = model.exact().thin_draws(2000)
    simulated = model.simulate_observations(draws, rows, np.random.default_rng(0))
    columns = model.build_prediction_columns(draws, model.data.raw[rows], simulated.mean(axis=0))
    squared_residuals = (simulated - columns["prediction"]) ** 2
    error = squared_residuals.std(axis=0) / len(squared_residuals) ** 0.5
    assert np.all(np.abs(squared_residuals.mean(axis=0) - columns["sd"] ** 2) < 4 * error)


@pytest.mark.parametrize("name", REGRESSIONS)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2, np.nan, 4], "y must be finite"),
        (list("abcd"), "real numbers"),
        ([1, 2, 3], "each of the 4 rows"),
        (np.eye(4), "each of the 4 rows"),
        ([2, 2, 2, 2], "y is constant"),
        (None, "y must have"),
    ],
)
def test_constructor_raises_for_invalid_response(name, y, message):
    with pytest.raises(bz.InputError, match=message):
        getattr(bz, name)([1, 2, 3, 5], y)


@pytest.mark.parametrize("name", ALL_MODELS)
def test_constructor_raises_for_empty_data(name):
    with pytest.raises(bz.InputError, match="rows"):
        getattr(bz, name)(np.empty((0, 1)), [])


@pytest.mark.parametrize("name", MODELS_WITH_ROW_LIMIT)
def test_constructor_raises_above_row_limit(name):
    with pytest.raises(bz.InputError, match="not 3,000"):
        getattr(bz, name)(np.arange(3000), np.arange(3000) % 2)


def test_compare_prefers_gaussian_process_to_line_on_sine_data():
    x, y = simulate_curve(lambda x: np.sin(2 * x), 25, 0.2)
    comparison = bz.compare({"line": bz.LinearRegression(x, y), "gp": bz.GPRegression(x, y)})
    assert comparison.probabilities["gp"] > 0.99


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("GPRegression", "importance"),
        ("GPClassifier", "annealing"),
        ("NetworkRegression", "annealing"),
    ],
)
def test_evidence_error_is_calibrated_over_seeds(name, method):
    model = build_example(name)
    seed_count = 30
    estimates = [bz.evidence(model, seed=seed, method=method) for seed in range(seed_count)]
    expected = model.exact().log_evidence
    z = np.array([(estimate.log_evidence - expected) / estimate.error for estimate in estimates])
    print(f"{name}: z has mean {z.mean():.2f} and sd {z.std():.2f}")
    assert stats.chi2.ppf(1e-3, seed_count) < z @ z < stats.chi2.isf(1e-3, seed_count)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS_WITH_EXACT)
def test_long_chains_and_exact_draws_pass_check(name):
    model = build_example(name)
    assert bz.fit(model, 20_000).check.passed
    assert bz.check(model, model.exact().sample(80_000)).passed
