"""Modes that the supplied chains missed, and discrete latent variables."""

from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats
from xarray import Dataset, DataTree

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.estimator import GraphEstimator, estimate_evidence


def build_unimodal_idata(name, centre, scale):
    draws = np.random.default_rng(0).normal(centre, scale, (2, 500, len(centre)))
    return DataTree.from_dict({"posterior": Dataset({name: (("chain", "draw", "entry"), draws)})})


@pytest.mark.parametrize(
    "count", [3, *(pytest.param(k, marks=pytest.mark.calibration) for k in (4, 5))]
)
def test_evidence_includes_label_permutations_missed_by_supplied_chains(
    count, assert_right, mixture_truth
):
    centres = 10.0 * (np.arange(count) - count // 2)
    y = np.concatenate([centres, centres[:3] + 0.5])
    weights = np.ones(count) / count
    with pm.Model() as model:
        pm.NormalMixture("y", weights, pm.Normal("mu", 0, 15, shape=count), 1, observed=y)
    result = estimate_evidence(model, build_unimodal_idata("mu", centres, 0.7))
    truth = mixture_truth(y, weights, np.zeros(count), 15)
    assert_right(result, truth, naive=truth - special.gammaln(count + 1))
    assert "'mu' do not follow" in " ".join(result.notes)
    orders = result.draws()["posterior"]["mu"].to_numpy().reshape(-1, count).argsort()
    assert len(np.unique(orders, axis=0)) == special.factorial(count)


def test_unequal_modes_have_correct_weights_in_evidence_accuracy_and_draws(assert_right):
    with pm.Model() as model:
        x = pm.Normal("x", 0.4, 1, shape=1, initval=[-1.4])
        pm.Normal("y", x**2 + 0.2 * x**3 * (x > 0), 0.1, observed=[2.0])
    grid, step = np.linspace(-3, 3, 60001, retstep=True)
    log_likelihoods = stats.norm.logpdf(2, grid**2 + 0.2 * grid**3 * (grid > 0), 0.1)
    log_masses = log_likelihoods + stats.norm.logpdf(grid, 0.4) + np.log(step)
    weights = special.softmax(log_masses)
    result = estimate_evidence(model, build_unimodal_idata("x", [-np.sqrt(2)], 0.03))
    assert_right(
        result, special.logsumexp(log_masses), naive=special.logsumexp(log_masses[grid < 0])
    )
    assert abs(result.accuracy - weights @ log_likelihoods) < 4 * result.accuracy_error < 0.05
    positive = result.draws()["posterior"]["x"].to_numpy() > 0
    expected_fraction = weights[grid > 0].sum()
    assert abs(positive.mean() - expected_fraction) < 4 * np.sqrt(
        expected_fraction * (1 - expected_fraction) / (positive.size / 2)
    )


def test_evidence_includes_mode_in_the_tail_of_the_prior(assert_right):
    with pm.Model() as model:
        x = pm.Normal("x", shape=3)
        near, far = (-((x - centre) ** 2).sum() / 0.2 for centre in (0, 6))
        pm.Potential("y", pm.math.logaddexp(near - 47, far))
    masses = np.array([-47, -3 * 36 / 2.2]) - 1.5 * np.log(11)
    result = estimate_evidence(model, potentials="likelihood")
    assert_right(result, special.logsumexp(masses), naive=masses[0])


@pytest.mark.calibration
def test_overfitted_mixture_standard_errors_are_calibrated(mixture_truth):
    y = [-3.2, -3.5, -2.4, -3.3, 3.1, 3, 2.5, 3.4]
    weights = [0.2, 0.3, 0.5]
    means = [-1, 0, 2]
    with pm.Model() as model:
        pm.NormalMixture("y", weights, pm.Normal("mu", means, 6), 1, observed=y)
    estimator = GraphEstimator(model)
    truth = mixture_truth(y, weights, means, 6)
    results = [estimator.estimate_evidence(seed=seed) for seed in range(30)]
    low, high = stats.chi2.ppf([1e-4, 1 - 1e-4], len(results))
    assert (
        low < sum(((result.log_evidence - truth) / result.error) ** 2 for result in results) < high
    )


@pytest.mark.calibration
def test_smc_integrates_more_modes_than_bridge_sampling_allows(assert_right):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=10) ** 2, 0.05, observed=np.ones(10))
    with pytest.raises(EvidenceError, match=r"'x' has .*modes"):
        GraphEstimator(model, only_bridge=True).estimate_evidence()
    single_mode_mass = integrate.quad(
        lambda x: stats.norm.pdf(x) * stats.norm.pdf(1, x**2, 0.05), 0.5, 1.5
    )[0]
    assert_right(
        estimate_evidence(model),
        10 * np.log(2 * single_mode_mass),
        naive=10 * np.log(single_mode_mass),
    )


@pytest.mark.slow
def test_evidence_includes_permutations_of_discrete_labels(assert_right, mixture_truth):
    y = np.array([-4.2, -3.5, -0.4, 0.3, 4.0, 3.4])
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5, shape=2)
        pm.Normal("y", mu[pm.Categorical("label", [0.5, 0.5], shape=len(y))], 1, observed=y)
    result = estimate_evidence(model)
    truth = mixture_truth(y, [0.5, 0.5], [0, 0], 5)
    assert_right(result, truth, naive=truth - np.log(2))
    assert set(np.unique(result.draws()["posterior"]["label"])) == {0, 1}


@pytest.mark.slow
def test_evidence_is_correct_with_40_binary_indicators(assert_right):
    y = np.random.default_rng(0).normal(np.arange(40) % 2 * 2)
    with pm.Model() as model:
        pm.Normal("y", 2 * pm.Bernoulli("z", pm.Beta("p", 2, 2), shape=len(y)), 1, observed=y)

    def compute_likelihood(p):
        return np.prod(p * stats.norm.pdf(y, 2) + (1 - p) * stats.norm.pdf(y))

    mass = integrate.quad(lambda p: 6 * p * (1 - p) * compute_likelihood(p), 0, 1, epsabs=0)[0]
    assert_right(estimate_evidence(model), np.log(mass), naive=np.log(compute_likelihood(0.5)))


def test_evidence_is_correct_with_one_unbounded_integer(assert_right):
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", 300), 0.3, observed=80)
    truth = stats.poisson.logpmf(80, 90)
    naive = stats.binom.logpmf(80, 300, 0.3)
    assert_right(estimate_evidence(model), truth, naive)


@pytest.mark.calibration
def test_evidence_is_correct_with_variable_selection_indicators(assert_right):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 6))
    y = x[:, 0] - 0.4 * x[:, 1] + rng.normal(size=40)
    with pm.Model() as model:
        effects = pm.Bernoulli("z", 0.5, shape=6) * pm.Normal("beta", shape=6)
        pm.Normal("y", x @ effects, 1, observed=y)
    log_masses = [
        stats.multivariate_normal(cov=np.eye(40) + x * z @ x.T).logpdf(y) - 6 * np.log(2)
        for z in product([0, 1], repeat=6)
    ]
    assert_right(estimate_evidence(model), special.logsumexp(log_masses), naive=max(log_masses))
