"""Mixture tests beyond the model contract: several columns, priors, edge cases and large data."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.models.examples import simulate_clusters

X = simulate_clusters(8, 2)[0] * [100, 0.01]
MIXED = np.c_[np.arange(8) % 2 * 3 + 1, (X / [100, 0.01]).round()]
parametrize_models = pytest.mark.parametrize(
    "model",
    [bz.FiniteMixture(X, 3, 0.5, spread=0.3), bz.InfiniteMixture(X, 2), bz.FiniteMixture(MIXED, 2)],
    ids=["fixed prior", "learned prior", "ties and a binary column"],
)


@pytest.mark.slow
@parametrize_models
def test_multivariate_fit_passes_check_reloads_and_matches_graph_likelihood(model, tmp_path):
    fit = bz.fit(model, 500)
    X = model.data.raw
    assert fit.check.passed, fit.check
    assert not bz.check(model.with_observed(X * np.r_[1, 0.8, 0.8][: X.shape[1]]), fit.idata).passed
    fit.save(tmp_path / "fit.nc")
    assert np.array_equal(bz.load(tmp_path / "fit.nc").predict(X), fit.predict(X))
    draw = {name: values[0, 0] for name, values in fit.draws.items()}
    graph = model.pymc
    log_likelihoods = pm.logp(graph["y"], X).eval(
        {graph[name]: draw[name] for name in model.layout.shapes},
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )
    np.testing.assert_allclose(
        log_likelihoods, model.compute_log_likelihood(draw, np.arange(len(X)))
    )


@pytest.mark.slow
@parametrize_models
def test_prior_draws_and_simulated_rows_match_graph_distribution(model):
    """Given equal likelihoods, equal priors make the sampler's target the graph's posterior."""
    rng = np.random.default_rng(0)
    count = 1500
    graph = model.pymc
    model_draws = model.add_derived_variables(model.sample_prior(count, rng), rng)
    model_draws["y"] = model.simulate_observations(model_draws, np.arange(model.n), rng)
    graph_draws = pm.draw(
        [graph[name] for name in model_draws], count, random_seed=0, mode="FAST_COMPILE"
    )
    for name, graph_values in zip(model_draws, graph_draws, strict=True):
        for index in (0, 1, -1):
            pair = [
                values.reshape(count, -1)[:, index] for values in (model_draws[name], graph_values)
            ]
            assert stats.ks_2samp(*pair).pvalue > 1e-4, name
    graph_values = graph_draws[list(model_draws).index("variance")]
    assert (
        stats.ks_2samp(model_draws["variance"][:, 0, 0] * 1.3, graph_values[:, 0, 0]).pvalue < 1e-4
    )


def test_with_observed_preserves_scaling_and_priors():
    model = bz.InfiniteMixture(X, 2)
    shifted = model.with_observed(X + 1)
    assert np.array_equal(shifted.data.centre, model.data.centre)
    assert (shifted.learned, shifted.describe_settings()) == (
        model.learned,
        model.describe_settings(),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        bz.FiniteMixture(X, 1),
        bz.FiniteMixture([1, 2], 5, 0.01),
        bz.InfiniteMixture([3.0]),
        bz.InfiniteMixture([1, 1, 1, 2], 0.01),
        bz.InfiniteMixture(np.random.default_rng(0).normal(size=(10, 20))),
    ],
    ids=["one component", "more components than rows", "one row", "duplicates", "only singletons"],
)
def test_fit_passes_check_for_degenerate_data(model):
    check = bz.fit(model, 300).check
    assert check.passed, check


@pytest.mark.parametrize(
    ("build_invalid", "message"),
    [
        (lambda: bz.FiniteMixture(X, 0), "components"),
        (lambda: bz.FiniteMixture(X, 101), "components"),
        (lambda: bz.FiniteMixture([], 2), "1 to 50,000 rows"),
        (lambda: bz.FiniteMixture(np.eye(21), 2), "at most 20 features"),
        (lambda: bz.FiniteMixture([1, np.nan], 2), "finite"),
        (lambda: bz.InfiniteMixture(X, 0), "concentration"),
        (lambda: bz.InfiniteMixture(X, spread=0), "spread"),
        (lambda: bz.InfiniteMixture(X, covariance="tied"), "'full' or 'diagonal'"),
        (lambda: bz.InfiniteMixture([*range(20), 1e9]), "drop that row"),
        (lambda: bz.FiniteMixture(MIXED, 2).exact().predict([[2, 0, 0]]), "only the values"),
        (lambda: bz.clusters(bz.Coin("10").exact()), "of a mixture"),
        (lambda: bz.InfiniteMixture(X, truncation=5), "truncation"),
        (lambda: bz.InfiniteMixture([0, 1e6], standardize=False), "rescale"),
        (lambda: bz.InfiniteMixture(X).with_observed(X[:, 0]), "features"),
    ],
)
def test_invalid_argument_raises_input_error(build_invalid, message):
    with pytest.raises(bz.InputError, match=message):
        build_invalid()


def test_fit_raises_when_clusters_exceed_truncation():
    separated_points = 100 * np.random.default_rng(0).normal(size=(60, 10)).repeat(2, axis=0)
    model = bz.InfiniteMixture(separated_points, spread=0.01, shrinkage=1e-4, truncation=40)
    with pytest.raises(bz.InputError, match="larger truncation"):
        bz.fit(model, 100, 1)


@pytest.mark.calibration
@pytest.mark.parametrize("components", [3, None])
def test_fit_of_ten_thousand_rows_passes_check_and_recovers_clusters(components):
    X, true_labels = simulate_clusters(10_000, 2)
    fit = bz.fit(bz.FiniteMixture(X, components) if components else bz.InfiniteMixture(X))
    assert fit.check.passed, fit.check
    contingency_table = np.histogram2d(
        true_labels, bz.clusters(fit)["cluster"], [3, np.arange(0.5, 4)]
    )[0]
    assert contingency_table.max(axis=1).sum() > 9900


@pytest.mark.calibration
@pytest.mark.parametrize("kind", [bz.FiniteMixture, bz.InfiniteMixture])
def test_nuts_on_graph_matches_exact_posterior(kind):
    model = kind(X[:5, 0], 2, shrinkage=1)
    options = {"cores": 1, "chains": 4, "target_accept": 0.95, "quiet": True, "random_seed": 0}
    check = bz.check(model, pm.sample(2000, model=model.pymc, **options))
    print(check.headline)
    assert check.worst_z < check.z_limit
