"""The hyperplane sampler, against exact posteriors and quadrature references."""

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from sklearn.datasets import load_breast_cancer

import bayeszoo as bz
from bayeszoo.inference.families.hyperplane.sampler import crossings
from bayeszoo.inference.families.hyperplane.sampler.noise import sample_beta_below_half
from bayeszoo.models.examples import noisy_points
from references import build_sphere_rule, compute_embedded_reference, integrate_over_normals
from shapes import generate_clusters


def compute_z_score(values, expected):
    return (values.mean() - expected) / array_stats.mcse(values.astype(float))


@pytest.mark.parametrize("prior", ["corrected", "naive"])
@pytest.mark.parametrize(
    ("name", "epsilon"),
    [("separable", 0), ("separable", None), ("noisy", 0.1), ("lattice", None), ("xor", None)],
)
def test_fit_matches_exact_posterior(table, name, epsilon, prior):
    fit = bz.fit(bz.NoisyClassifier(*table(name), epsilon, prior=prior, standardize=False))
    assert fit.check.passed, fit.check


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["corrected", "naive"])
def test_sampler_and_evidence_match_importance_sampling_of_pymc_density(prior):
    """Four features have no closed form, so the reference is importance sampling."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 4))
    y = rng.integers(2, size=8)
    model = bz.NoisyClassifier(X, y, epsilon_prior=(2, 5), radius=2, prior=prior)
    count = 60_000
    proposed = {
        "direction": rng.normal(size=(count, 4)),
        "offset": rng.uniform(-2.2, 2.2, count),
        "epsilon": rng.uniform(0, 0.55, count),
    }
    log_density = model.pymc.compile_logp()
    log_densities = np.array(
        [log_density({k: v[i] for k, v in proposed.items()}) for i in range(count)]
    )
    weights = np.exp(log_densities - stats.norm.logpdf(proposed["direction"]).sum(axis=1))
    normalized_weights = weights / weights.sum()
    draws = bz.fit(model, 4000).draws
    for name in proposed:
        for power in (1, 2):
            mcmc_values = draws[name].reshape(4, 4000, -1)[..., 0] ** power
            proposed_values = proposed[name].reshape(count, -1)[:, 0] ** power
            mean = normalized_weights @ proposed_values
            error = np.hypot(
                array_stats.mcse(mcmc_values),
                np.linalg.norm(normalized_weights * (proposed_values - mean)),
            )
            assert abs(mcmc_values.mean() - mean) < 4 * error
    # The graph's density is normalized, so the mean weight estimates the evidence.
    estimate = bz.evidence(model)
    error = np.hypot(estimate.error, np.linalg.norm(normalized_weights))
    assert np.log(weights.mean() * 4.4 * 0.55) == pytest.approx(
        estimate.log_evidence, abs=4 * error
    )
    # Negative control: the other prior must fail the same comparison.
    other_prior = "naive" if prior == "corrected" else "corrected"
    control = bz.fit(bz.NoisyClassifier(X, y, radius=2, prior=other_prior), 1000)
    assert (
        abs(
            compute_z_score(
                control.draws["offset"] ** 2, normalized_weights @ proposed["offset"] ** 2
            )
        )
        > 10
    )


def test_mode_frequencies_on_xor_match_exact_probabilities(table):
    model = bz.NoisyClassifier(*table("xor"), standardize=False)

    def find_quadrant(normal):
        return 2 * (normal[..., 0] > 0) + (normal[..., 1] > 0)

    exact = find_quadrant(model.exact().sample(100_000)["posterior"]["normal"].values)
    mcmc_quadrants = find_quadrant(bz.fit(model, 10_000).draws["normal"])
    for mode in range(4):
        probability = np.mean(exact == mode)
        error = np.hypot(
            array_stats.mcse((mcmc_quadrants == mode) * 1.0), np.sqrt(probability / exact.size)
        )
        assert probability < 0.005 or (mcmc_quadrants == mode).any(axis=1).all()
        assert np.mean(mcmc_quadrants == mode) == pytest.approx(probability, abs=4 * error)


@pytest.mark.parametrize("margin", [1e-4, 1e-10])
@pytest.mark.parametrize("shape", ["channel", "wedge"])
def test_fit_with_very_small_margin_matches_exact_posterior(margin, shape):
    rows = [[-1, 0], [1, 0], [0, margin]] if shape == "wedge" else [[0, 0], [0.5, -2], [0, margin]]
    rotated = np.array(rows) @ [[0.8, 0.6], [-0.6, 0.8]] + [0.3, 0.7]
    model = bz.HardClassifier(rotated, [0, 0, 1], standardize=False)
    fit = bz.fit(model)
    assert (model.compute_log_likelihood(fit.draws, np.arange(3)) == 0).all()
    assert fit.check.passed, fit.check


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([], []),
        ([[1.0, 2.0]], ["a"]),
        ([[1, 1], [2, 0], [0, 3]], [0, 0, 0]),
        (np.arange(9.0) - 4, [0, 0, 0, 1, 1, 1, 1, 0, 0]),
        (np.arange(40.0)[:, None] * [0.1, 0.2], np.arange(40) > 11),
        (np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (300, 1)), np.tile([0, 0, 0, 1], 300)),
        (noisy_points(60)[0] + [5, 0], noisy_points(60)[1]),
        noisy_points(300, epsilon=0.5),
        generate_clusters(1500, 0.2, seed=0),
    ],
    ids=[
        "empty",
        "one row",
        "one class",
        "one feature",
        "collinear",
        "ties",
        "edge",
        "pure noise",
        "clusters",
    ],
)
def test_fit_on_degenerate_data_matches_exact_posterior(X, y):
    fit = bz.fit(bz.NoisyClassifier(X, y, standardize=False))
    assert fit.check.passed, fit.check


def test_fit_finds_narrow_mode_in_three_features():
    X = np.repeat([[-1, 0, 0], [1, 0, 0], [0, 1e-5, 0], [0, -1, 1]], 60, axis=0)
    model = bz.NoisyClassifier(X, np.repeat([0, 0, 1, 0], 60), 0.1, standardize=False)
    assert not model.problem.find_misclassified(bz.fit(model).draws, np.arange(240)).any()


def test_fit_converges_on_multimodal_posterior():
    X, y = load_breast_cancer(return_X_y=True)
    fit = bz.fit(bz.NoisyClassifier(X[:, :4], y))
    assert fit.check.passed
    assert fit.shape[1] <= 8000


def test_fit_in_three_features_matches_spherical_quadrature():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(30, 3))
    test_point = np.array([0.4, -0.2, 0.1])
    y = np.sign(X @ [1, 1, -1] + rng.normal(size=30))
    for prior in ("corrected", "naive"):
        expected = integrate_over_normals(
            X, y, build_sphere_rule(), test_point, None, naive=prior == "naive"
        )
        assert_matches_reference(
            bz.NoisyClassifier(X, y, prior=prior, standardize=False), test_point, expected
        )


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [10, 30])
def test_fit_on_embedded_planar_data_matches_reference(dimension):
    X, y = noisy_points(60)
    test_point = np.array([0.3, 0.4])
    basis, expected = compute_embedded_reference(X, y, dimension, test_point)
    assert_matches_reference(
        bz.NoisyClassifier(X @ basis, y, standardize=False), test_point @ basis, expected
    )


def assert_matches_reference(model, test_point, expected):
    fit = bz.fit(model)
    estimate = bz.evidence(model)
    assert fit.check.passed
    assert "no closed form beyond two features" in fit.check.headline
    assert abs(compute_z_score(fit.draws["epsilon"], expected.epsilon_mean)) < 4
    predictions = model.problem.compute_positive_probability(fit.draws, test_point[None])[..., 0]
    assert abs(compute_z_score(predictions, expected.prediction)) < 4
    assert estimate.error < 0.05
    assert estimate.log_evidence == pytest.approx(expected.log_evidence, abs=4 * estimate.error)


@pytest.mark.slow
def test_seeded_draws_are_identical_across_core_counts_and_pm_sample():
    model = bz.NoisyClassifier.example()
    serial_draws = bz.fit(model, 300, chains=2, seed=7, cores=1).draws
    parallel_runs = [bz.fit(model, 300, chains=2, seed=7, cores=2).draws]
    for options in ({"cores": 1}, {"cores": 2, "mp_ctx": "spawn"}):
        idata = pm.sample(300, chains=2, random_seed=7, model=model.pymc, quiet=True, **options)
        parallel_runs.append(idata["posterior"])
    for other in parallel_runs:
        for name in ("offset", "epsilon", "direction"):
            assert np.array_equal(other[name], serial_draws[name])
    assert not np.array_equal(
        bz.fit(model, 300, chains=2, seed=8).draws["offset"], serial_draws["offset"]
    )


def test_fit_succeeds_without_exact_solver(monkeypatch):
    monkeypatch.delattr("bayeszoo.inference.families.hyperplane.exact.posterior.ExactClassifier")
    for model in (bz.HardClassifier.example(), bz.NoisyClassifier.example()):
        assert bz.fit(model).shape == (4, 1000)
        with pytest.raises(ImportError):
            model.exact()


@pytest.mark.parametrize(("a", "b"), [(3, 20), (10, 10), (30, 20), (600, 400), (0.3, 0.1)])
def test_noise_rate_draws_follow_truncated_beta(a, b):
    rng = np.random.default_rng(0)
    draws = [sample_beta_below_half(float(a), float(b), rng) for _ in range(3000)]

    def compute_p_value(distribution):
        return stats.kstest(draws, lambda x: distribution.cdf(x) / distribution.cdf(0.5)).pvalue

    assert compute_p_value(stats.beta(a, b)) > 1e-3
    assert compute_p_value(stats.beta(1.5 * a, b)) < 1e-3


def test_sort_crossings_orders_clustered_steps():
    rng = np.random.default_rng(0)
    workspace = crossings.allocate_workspace(500)
    steps = rng.permutation(np.append(rng.normal(0.3, 1e-9, 400), rng.uniform(-1, 1, 100)))
    workspace.steps[:500] = steps
    workspace.jumps[:500] = np.arange(500)
    crossings.sort_crossings(500, -1.0, 1.0, workspace)
    assert np.array_equal(workspace.sorted_steps[:500], np.sort(steps))
    assert np.array_equal(steps[workspace.sorted_jumps[:500]], np.sort(steps))
