"""The subset recursion against independent computations."""

from itertools import product

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import betaln, logsumexp

import bayeszoo as bz
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.mixture.weight_priors import StickBreaking

X = np.array([[10.0, -0.3], [14, -0.2], [31, 0.4], [35, 0.1], [22, 0.5], [11, -0.4]])
TIED = np.array([[1.0, 0, 3], [1, 1, 2], [2, 1, 5], [7, 0, 4], [9, 0, 3], [8, 1, 9]])
MODEL_BUILDERS = {
    "finite": lambda X: bz.FiniteMixture(X, 3, 0.7, spread=0.3),
    "infinite": lambda X: bz.InfiniteMixture(X, 1.7, shrinkage=0.1),
}


@pytest.fixture(params=MODEL_BUILDERS, scope="module")
def model(request):
    return MODEL_BUILDERS[request.param](X)


def compute_cluster_log_marginal(model, rows):
    """Prior × likelihood / posterior at one parameter value, from SciPy's densities."""
    prior = model.mixture.prior
    columns = model.mixture.columns
    n = len(rows)
    one_counts = [np.sum(rows[:, j] == columns.levels[j][1]) for j in columns.binary]
    log_marginal = sum(betaln(1 + count, 1 + n - count) for count in one_counts)
    scaled = ((rows - model.data.centre) / model.data.scale)[:, columns.continuous]
    indices = list(range(prior.dimension))
    degrees_of_freedom = float(prior.degrees_of_freedom)
    for block in [indices] if prior.correlated else [[j] for j in indices]:
        x = scaled[:, block]
        centre = prior.centre[block]
        scale = prior.scale[np.ix_(block, block)]
        rounding = np.diag(columns.rounding)[np.ix_(block, block)]
        identity = np.eye(len(block))
        weight = prior.shrinkage + n
        residual = x.mean(axis=0) - centre
        scatter = n * (np.cov(x.T, ddof=0) + rounding) if n > 1 else rounding
        posterior_scale = (
            scale + scatter + prior.shrinkage * n / weight * np.outer(residual, residual)
        )
        posterior_centre = centre + n * residual / weight
        log_marginal += stats.invwishart.logpdf(identity, degrees_of_freedom, scale)
        log_marginal += stats.norm.logpdf(centre, centre, prior.shrinkage**-0.5).sum()
        log_marginal += stats.norm.logpdf(x, centre).sum() - n * np.trace(rounding) / 2
        log_marginal -= stats.invwishart.logpdf(identity, degrees_of_freedom + n, posterior_scale)
        log_marginal -= stats.norm.logpdf(centre, posterior_centre, weight**-0.5).sum()
    return log_marginal - n * np.log(model.data.scale[columns.continuous]).sum()


def enumerate_labellings(model, rows):
    """Every labelling of `rows` and its log joint density, with the prior from Pólya's urn."""
    is_finite = isinstance(model, bz.FiniteMixture)
    alpha = model.concentration
    log_joints = {}
    log_marginals = {}
    label_ranges = [range(model.components if is_finite else i + 1) for i in range(len(rows))]
    for labels in product(*label_ranges):
        skips_label = any(z > max(labels[:i], default=-1) + 1 for i, z in enumerate(labels))
        if not is_finite and skips_label:
            continue
        log_joint = 0.0
        for i, z in enumerate(labels):
            size = labels[:i].count(z)
            if is_finite:
                log_joint += np.log((size + alpha) / (i + 3 * alpha))
            else:
                log_joint += np.log((size or alpha) / (i + alpha))
        for z in set(labels):
            members = tuple(i for i, label in enumerate(labels) if label == z)
            if members not in log_marginals:
                log_marginals[members] = compute_cluster_log_marginal(model, rows[list(members)])
            log_joint += log_marginals[members]
        log_joints[labels] = log_joint
    return np.array(list(log_joints)), np.array(list(log_joints.values()))


def compute_log_evidence(model, rows):
    _, log_joints = enumerate_labellings(model, rows)
    return logsumexp(log_joints)


@pytest.mark.parametrize(
    "build_model",
    [
        lambda: MODEL_BUILDERS["finite"](X),
        lambda: MODEL_BUILDERS["infinite"](X),
        lambda: bz.InfiniteMixture(TIED),
        lambda: bz.FiniteMixture(TIED, 3, covariance="diagonal"),
    ],
    ids=["fixed prior", "learned prior", "ties and a binary column", "diagonal"],
)
def test_subset_recursion_matches_enumeration_of_all_labellings(build_model):
    model = build_model()
    exact = model.exact()
    labels, log_joints = enumerate_labellings(model, model.data.raw)
    probabilities = np.exp(log_joints - logsumexp(log_joints))
    assert exact.log_evidence == pytest.approx(logsumexp(log_joints), abs=1e-11)
    counts = np.bincount([len(set(row)) for row in labels], probabilities)
    np.testing.assert_allclose(exact.cluster_count, counts, atol=1e-12)
    co_clustering = np.tensordot(probabilities, labels[:, :, None] == labels[:, None], 1)
    np.testing.assert_allclose(exact.co_clustering, co_clustering, atol=1e-12)


def test_exact_predictions_and_loo_equal_ratios_of_enumerated_evidences(model):
    exact = model.exact()
    new_rows = np.array([[18.0, 0.2]])
    expected_log_density = (
        compute_log_evidence(model, np.vstack([X, new_rows])) - exact.log_evidence
    )
    assert np.log(exact.predict(new_rows)) == pytest.approx(expected_log_density, abs=1e-11)
    expected_log_loo = exact.log_evidence - compute_log_evidence(model, np.delete(X, 2, axis=0))
    assert exact.compute_log_loo(np.array([2])) == pytest.approx(expected_log_loo, abs=1e-11)
    path = exact.compute_log_evidence_path(np.array([0, 3]))
    assert path == pytest.approx([0, compute_log_evidence(model, X[:3])], abs=1e-11)


@pytest.mark.parametrize("kind", MODEL_BUILDERS)
def test_exact_density_moments_equal_evidences_with_a_repeated_point(kind):
    model = MODEL_BUILDERS[kind](X[:3, :1])
    (centre,) = model.data.centre
    (scale,) = model.data.scale
    augmented_data = [np.vstack([X[:3, :1], np.full((p, 1), centre + scale)]) for p in range(5)]
    log_evidences = np.array([compute_log_evidence(model, rows) for rows in augmented_data])
    raw_moments = np.exp(log_evidences - log_evidences[0]) * scale ** np.arange(5)
    fourth = (
        raw_moments[4]
        - 4 * raw_moments[1] * raw_moments[3]
        + 6 * raw_moments[1] ** 2 * raw_moments[2]
        - 3 * raw_moments[1] ** 4
    )
    moments = model.exact().moments["density of scaled x1 at 1"]
    expected = raw_moments[1], (raw_moments[2] - raw_moments[1] ** 2) ** 0.5, fourth
    assert (moments.mean, moments.sd, moments.fourth) == pytest.approx(expected, rel=1e-10)
    total = integrate.quad(lambda x: model.exact().predict([x])[0], -np.inf, np.inf)[0]
    assert total == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("kind", ["finite", pytest.param("infinite", marks=pytest.mark.slow)])
def test_importance_sampling_from_prior_matches_exact_expectations(kind):
    column_count = 2 if kind == "infinite" else 1
    model = MODEL_BUILDERS[kind](X[:3, :column_count])
    count = 60_000
    exact = model.exact()
    draws = model.sample_prior(count, np.random.default_rng(0))
    log_likelihoods = model.compute_log_likelihood(draws, np.arange(model.n)).sum(axis=1)
    weights = np.exp(log_likelihoods - exact.log_evidence)

    def compute_z_score(residuals, error=0.0):
        return residuals.mean() / np.hypot(residuals.std() / count**0.5, error)

    assert abs(compute_z_score(weights - 1)) < 4
    assert (
        abs(compute_z_score(weights * (log_likelihoods - exact.accuracy), exact.accuracy_error)) < 4
    )
    sources = {source: source(draws) for source in {target.source for target in exact.expectations}}
    deviations = [
        target.function(sources[target.source]) - target.mean for target in exact.expectations
    ]
    assert max(abs(compute_z_score(weights * deviation)) for deviation in deviations) < 4
    assert max(abs(compute_z_score(deviation)) for deviation in deviations) > 20
    co_clustering_moments = exact.moments[model.mixture.co_clustering_name]
    residuals = (
        model.mixture.compute_scalar(model.mixture.co_clustering_name, draws)
        - co_clustering_moments.mean
    )
    assert abs(compute_z_score(weights * (residuals**4 - co_clustering_moments.fourth))) < 4


def test_rescaling_data_shifts_log_evidence_by_log_jacobian(model):
    rescaled = type(model)(X * [1e9, 1e-3] + [5, 7], **model.options | {"learned": None})
    shift = model.exact().log_evidence - rescaled.exact().log_evidence
    assert shift == pytest.approx(len(X) * np.log(1e6), abs=1e-8)


def test_truncation_bound_exceeds_simulated_probability_by_less_than_tenfold():
    weight_prior = StickBreaking(1.5, 12)
    count = 40_000
    sizes = np.tile(np.pad([1.0, 1, 4], (0, 9)), (count, 1))
    overflow_probability = weight_prior.sample_weights(
        sizes, np.random.default_rng(0)
    ).exceeds_truncation.mean()
    bound = weight_prior.compute_posterior_bound(np.eye(4)[3])
    assert bound / 10 < overflow_probability < bound
    assert bz.InfiniteMixture.example().truncation_bound < 1e-6


def test_exact_raises_for_more_than_fifteen_rows():
    with pytest.raises(NoExactAnswerError, match="at most 15 rows"):
        bz.InfiniteMixture(np.arange(16)).exact()
