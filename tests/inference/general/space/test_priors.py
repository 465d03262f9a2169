"""Unnormalized priors are renormalized, and models with no valid evidence raise an error."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import integrate, stats

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.estimator import GraphEstimator, estimate_evidence
from bayeszoo.inference.pymc_compat.corrections import CORRECTED_OP_TYPES
from bayeszoo.inference.pymc_compat.families import NORMALIZED_FAMILIES, find_components
from bayeszoo.inference.pymc_compat.private_api import CARRV

RING_ADJACENCY = np.roll(np.eye(4), 1, axis=0) + np.roll(np.eye(4), -1, axis=0)


def compute_log_integral(function, lower, upper):
    return np.log(integrate.quad(function, lower, upper, epsabs=0, epsrel=1e-10)[0])


def register_rv(variable, observed=None):
    return pm.modelcontext(None).register_rv(variable, "x", observed=observed)


def compute_log_order_probability(means, variance):
    return stats.norm.logcdf(means[1] - means[0], scale=np.sqrt(2 * variance))


@pytest.mark.slow
def test_evidence_renormalizes_exchangeable_and_non_exchangeable_ordered_priors(assert_right):
    y = np.array([0.4, -0.1])
    expected = 0
    log_prior_mass = 0
    with pm.Model() as model:
        for name, mean in {"same": 0.0, "apart": np.array([1.0, -0.5])}.items():
            mu = pm.Normal(name, mean, 1, shape=2, transform=transforms.ordered, initval=[-1, 1])
            pm.Normal(f"y_{name}", mu, 1, observed=y)
            log_prior_mass += compute_log_order_probability(mean + np.zeros(2), 1)
            expected += stats.norm.logpdf(y, mean, np.sqrt(2)).sum()
            expected += compute_log_order_probability((mean + y) / 2, 0.5)
    result = estimate_evidence(model)
    assert_right(result, expected - log_prior_mass, naive=expected)
    assert "'same'" in result.notes[0]
    assert "'apart'" in result.notes[1]


@pytest.mark.slow
def test_evidence_renormalizes_truncating_transforms_and_custom_density(assert_right):
    with pm.Model() as model:
        a = pm.Normal("a", 1, 1, transform=transforms.log)
        b = pm.Normal("b", 0, 1, transform=transforms.Interval(1, 2))
        c = pm.CustomDist("c", logp=lambda value: -(value**2) / 2)
        pm.Normal("y", pt.stack([a, b, c]), 1, observed=np.zeros(3))
    normal = stats.norm.pdf
    naive = compute_log_integral(lambda a: normal(a, 1) * normal(a), 0, 20)
    naive += compute_log_integral(lambda b: normal(b) ** 2, 1, 2) - np.log(2) / 2
    masses = stats.norm.cdf(1) * (stats.norm.cdf(2) - stats.norm.cdf(1)) * np.sqrt(2 * np.pi)
    assert_right(estimate_evidence(model), naive - np.log(masses), naive)


@pytest.mark.slow
def test_evidence_renormalizes_prior_whose_mass_is_independent_of_parent(assert_right):
    with pm.Model() as model:
        pm.Normal("x", 0, pm.LogNormal("scale"), transform=transforms.log)
    assert_right(estimate_evidence(model), 0, naive=np.log(0.5))


@pytest.mark.slow
def test_evidence_raises_when_prior_mass_depends_on_parent():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("centre", 1, 0.2), 1, transform=transforms.log)
    with pytest.raises(EvidenceError, match=r"'x' changes with 'centre'.*pm.Truncated"):
        estimate_evidence(model)


@pytest.mark.slow
def test_evidence_restores_car_constant_for_free_and_observed_variables(assert_right):
    y = np.array([0.5, -1.0, 0.3, 1.2])
    with pm.Model() as model:
        pm.CAR(
            "y",
            pm.CAR("field", np.zeros(4), RING_ADJACENCY, 0.6, 2.0),
            RING_ADJACENCY,
            0.3,
            1.0,
            observed=y,
        )
    covariance = np.linalg.inv(4 * np.eye(4) - 1.2 * RING_ADJACENCY) + np.linalg.inv(
        2 * np.eye(4) - 0.3 * RING_ADJACENCY
    )
    expected = stats.multivariate_normal(cov=covariance).logpdf(y)
    assert_right(estimate_evidence(model), expected, naive=expected + 4 * np.log(np.pi))


@pytest.mark.slow
def test_evidence_renormalizes_lkj_cholesky_cov_with_signed_sd_dist(assert_right):
    with pm.Model() as model:
        pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.Normal.dist(1, 1), compute_corr=False)
    assert_right(estimate_evidence(model), 0, naive=2 * stats.norm.logcdf(1))


def test_evidence_of_circular_posterior_spanning_pi_matches_quadrature(assert_right):
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("angle", 3, 1), 20, observed=-3.1)

    def evaluate_joint_density(angle):
        return stats.vonmises.pdf(angle, 1, 3) * stats.vonmises.pdf(-3.1, 20, angle)

    expected = compute_log_integral(evaluate_joint_density, -np.pi, np.pi)
    one_side = compute_log_integral(evaluate_joint_density, -np.pi, 0)
    assert_right(estimate_evidence(model), expected, naive=one_side)


def test_evidence_with_random_bound_and_missing_value_matches_quadrature(assert_right):
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):  # noqa: PT031
        x = pm.Uniform("x", 0, pm.Gamma("top", 2, 1))
        pm.Normal("y", x, 1, observed=[1.5, np.nan])
    # A uniform fraction of a Gamma(2) is exponential.
    expected = compute_log_integral(lambda x: np.exp(-x) * stats.norm.pdf(1.5, x), 0, 30)
    result = estimate_evidence(model)
    assert_right(result, expected, naive=expected + stats.norm.logpdf(0))
    posterior = result.draws()["posterior"]
    assert (posterior["x"] < posterior["top"]).all()


@pytest.mark.slow
def test_evidence_ignores_spurious_modes_from_tail_rounding(assert_right):
    with pm.Model() as model:
        scale = pm.Exponential("spread", 1)
        pm.TruncatedNormal("above", 0, 1, lower=scale)
        pm.Normal("levels", pm.Normal("centre"), scale, shape=3, transform=transforms.ordered)
    assert_right(estimate_evidence(model), 0, naive=-np.log(6))


def test_potential_role_determines_evidence_and_accuracy(assert_right):
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("tilt", -(x**2))
        pm.Normal("y", x, 1, observed=1.0)
    with pytest.raises(EvidenceError, match=r"'tilt'.*potentials="):
        estimate_evidence(model)
    as_prior = stats.norm.logpdf(1, 0, np.sqrt(4 / 3))
    as_likelihood = as_prior - np.log(3) / 2
    # For both roles, the posterior is N(1/4, 1/4).
    prior_role_accuracy = stats.norm.logpdf(0.75) - 1 / 8
    for role, expected, naive, accuracy in [
        ("prior", as_prior, as_likelihood, prior_role_accuracy),
        ("likelihood", as_likelihood, as_prior, prior_role_accuracy - 5 / 16),
    ]:
        result = estimate_evidence(model, potentials=role)
        assert_right(result, expected, naive)
        assert abs(result.accuracy - accuracy) < 4 * result.accuracy_error < 0.05


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: pm.Flat("x"), "improper"),
        (lambda: pm.HalfFlat("x"), "improper"),
        (lambda: pm.ICAR("x", W=RING_ADJACENCY.astype(int)), "improper"),
        (lambda: pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), steps=3), "improper"),
        (lambda: pm.Censored("x", pm.Normal.dist(), lower=0, upper=None), "point mass"),
        (lambda: pm.DiracDelta("x", 0.5), "point mass"),
        (lambda: register_rv(pt.maximum(pm.Normal.dist(), -5)), "point mass"),
        (lambda: pm.CustomDist("x", dist=lambda size: pt.ceil(pm.Normal.dist(size=size))), "whole"),
        (lambda: pm.Truncated("x", pm.Geometric.dist(0.3), upper=9), "whole values"),
        (lambda: pm.CustomDist("x", dist=lambda size: 2 * pm.Flat.dist(size=size)), "improper"),
        (lambda: register_rv(pt.sin(pm.Normal.dist())), "cannot be sampled"),
        (lambda: register_rv(2 * pm.Censored.dist(pm.Normal.dist(), None, 3), 6.0), "rescales"),
        (lambda: register_rv(pt.round(10 * pm.Normal.dist()) / 10, 0.5), "rescales"),
        (lambda: pm.Poisson("x", 3, observed=pm.Data("rates", [1, 2.5])), "not whole"),
        (lambda: pm.Multinomial("x", 5, [0.5, 0.5]), "Binomial"),
        (lambda: pm.Normal("x", observed=[1.0], total_size=9), "full data"),
        (lambda: pm.Normal("x", 0, pm.Normal("scale", 1)), r"condition \(sigma > 0\)"),
        (lambda: pm.Bernoulli("x", pm.Normal("p", 0.5, 0.5)), "Restrict"),
        (lambda: pm.Poisson("x", pm.Exponential("rate"), observed=-1), "support"),
        (lambda: pm.CustomDist("x", logp=lambda x: 0 * x), "proper"),
        pytest.param(
            lambda: pm.CustomDist("x", logp=lambda x: -pt.log1p(x**2) / 2),
            "proper",
            marks=pytest.mark.calibration,
        ),
    ],
)
def test_evidence_error_for_invalid_model_names_variable_and_reason(build, reason):
    with pm.Model() as model:
        build()
    with pytest.raises(EvidenceError, match=f"'x'.*{reason}"):
        estimate_evidence(model)


IDENTITY = np.eye(2)
MODEL_BUILDERS = {
    "positive": lambda: [
        pm.Exponential("a", 2), pm.Gamma("b", 2, 3), pm.HalfCauchy("c", 2), pm.HalfNormal("d", 2),
        pm.HalfStudentT("e", 3, 2), pm.InverseGamma("f", 2, 3), pm.LogNormal("g", 1, 2),
        pm.Pareto("h", 2, 3), pm.Wald("i", 2, 3), pm.Weibull("j", 2, 3),
    ],
    "bounded": lambda: [
        pm.Beta("a", 2, 3), pm.Kumaraswamy("b", 2, 3), pm.LogitNormal("c", 1, 2),
        pm.Triangular("d", 1, 4, 2), pm.Uniform("e", 1, 4), pm.VonMises("f", 1, 2),
        pm.TruncatedNormal("g", 0, 1, lower=1), pm.Truncated("h", pm.Logistic.dist(), upper=-1),
    ],
    "real": lambda: [
        pm.AsymmetricLaplace("a", kappa=2, mu=1, b=3), pm.Cauchy("b", 1, 2), pm.Gumbel("c", 1, 2),
        pm.Laplace("d", 1, 2), pm.Logistic("e", 1, 2), pm.SkewNormal("f", alpha=2),
        pm.StudentT("g", 3), pm.NormalMixture("h", [0.3, 0.7], [0, 1]),
    ],
    "integer": lambda: [
        pm.Bernoulli("a", 0.3), pm.BetaBinomial("b", 2, 3, 7), pm.Binomial("c", 7, 0.3),
        pm.Categorical("d", [0.2, 0.3, 0.5]), pm.DiscreteUniform("e", -2, 3),
        pm.Geometric("f", 0.3), pm.NegativeBinomial("g", 3, 2), pm.Poisson("h", 3),
    ],
    "vector": lambda: [
        pm.Dirichlet("a", [1, 2, 3]), pm.MvNormal("b", [0, 1], tau=IDENTITY + 1),
        pm.MvStudentT("c", nu=5, mu=[0, 1], scale=IDENTITY + 1), pm.ZeroSumNormal("d", 2, shape=3),
        pm.GaussianRandomWalk("e", init_dist=pm.Normal.dist(), steps=2),
        pm.AR("f", [0.5], init_dist=pm.Normal.dist(), steps=2),
        pm.CAR("g", np.zeros(4), RING_ADJACENCY, 0.5, 2),
    ],
    "matrix": lambda: [
        pm.Wishart("a", nu=4, V=IDENTITY + 1), pm.LKJCorr("b", n=4, eta=1, size=2),
        pm.LKJCholeskyCov("c", n=3, eta=1.5, sd_dist=pm.Exponential.dist(1), compute_corr=False),
    ],
    "covariance": lambda: pm.LKJCholeskyCov(
        "c", n=2, eta=1.5, sd_dist=pm.Exponential.dist(1), compute_corr=False
    ),
}  # fmt: skip


@pytest.mark.calibration
@pytest.mark.parametrize("kind", MODEL_BUILDERS)
def test_normalized_families_integrate_to_one(kind):
    with pm.Model() as model:
        MODEL_BUILDERS[kind]()
    estimator = GraphEstimator(model)
    assert {block.log_mass for block in estimator.space.blocks} == {0}
    result = estimator.estimate_evidence()
    assert abs(result.log_evidence) < 4 * result.error < 0.04


@pytest.mark.calibration
def test_car_without_correction_does_not_integrate_to_one(assert_right, monkeypatch):
    monkeypatch.delitem(CORRECTED_OP_TYPES, CARRV)
    with pm.Model() as model:
        pm.CAR("field", np.zeros(4), RING_ADJACENCY, 0.5, 2)
    assert_right(estimate_evidence(model), 2 * np.log(np.pi), naive=0)


def test_model_builders_cover_every_normalized_family():
    with pm.Model() as model:
        for kind, build in MODEL_BUILDERS.items():
            with pm.Model(kind):
                build()
    covered_families = set().union(*(find_components(rv, model) for rv in model.free_RVs))
    # The imputed part of an observed vector has no density term.
    assert NORMALIZED_FAMILIES - covered_families == {"PartialObserved"}
