"""Detection of latent effects in the graph, and their unbiased marginalization."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from funnels import FUNNELS
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.inference.general.estimator import GraphEstimator
from bayeszoo.inference.general.marginalization import approximation
from bayeszoo.inference.general.marginalization.marginal import MarginalIntegrand
from bayeszoo.inference.general.marginalization.predictor import LinearPredictor, select_effects
from bayeszoo.inference.general.protocol import NotApplicableError

RNG = np.random.default_rng(0)
GROUP, ITEM = np.divmod(np.arange(24), 4)
Y = RNG.normal(1, 0.5, 6)[GROUP] + RNG.normal(size=24)
COUNTS = np.array([0, 0, 1, 0, 4, 1, 0, 5])
LEVELS = (np.arange(400) + 0.5) / 400
SCALES = stats.halfnorm.ppf(LEVELS)


def get_effect_names(model):
    return {block.rv.name for block in select_effects(GraphEstimator(model).interpreted.density)}


@pytest.mark.parametrize(
    ("likelihood", "expected"),
    [
        (lambda a, b: pm.Normal("y", a[GROUP] + b, 1, observed=Y), {"a", "b"}),
        (lambda a, b: pm.Poisson("y", pt.exp(a.cumsum() + b), observed=COUNTS[:6]), {"a", "b"}),
        (lambda a, b: pm.Normal("y", a[GROUP] * b, 1, observed=Y), {"a"}),
        (lambda a, b: pm.Normal("y", a[GROUP], pt.exp(b), observed=Y), {"a"}),
        (lambda a, b: pm.Normal("y", b, pt.exp(a).sum(), observed=Y), {"b"}),
    ],
    ids=["linear", "one predictor a row", "product", "scale", "nonlinear"],
)
def test_select_effects_returns_variables_that_enter_linearly(likelihood, expected):
    with pm.Model() as model:
        likelihood(pm.Normal("a", 0, pm.HalfNormal("tau"), shape=6), pm.Normal("b"))
    assert get_effect_names(model) == expected


@pytest.mark.parametrize("centred", [True, False])
def test_crossed_gaussian_effects_give_correct_evidence_and_draws(centred, assert_right):
    with pm.Model() as model:
        tau = pm.HalfNormal("tau")
        a = pm.Normal("a", 0, tau, shape=6) if centred else tau * pm.Normal("a", shape=6)
        mean = pm.Normal("mu", 0, 3) + a[GROUP] + pm.Normal("b", 0, 0.5, shape=4)[ITEM]
        pm.Normal("y", pm.Deterministic("mean", mean), 1, observed=Y)
    base_covariance = 9 + 0.25 * (ITEM[:, None] == ITEM) + np.eye(24)
    log_likelihoods = [
        stats.multivariate_normal(
            cov=base_covariance + scale**2 * (GROUP[:, None] == GROUP)
        ).logpdf(Y)
        for scale in SCALES
    ]
    result = bz.evidence(model, target_error=0.003)
    assert result.method == "importance sampling"
    assert_right(
        result,
        special.logsumexp(log_likelihoods, b=1 / len(log_likelihoods)),
        naive=max(log_likelihoods),
    )
    posterior = result.draws()["posterior"]
    assert posterior["mean"].shape[2:] == Y.shape
    probability = special.softmax(log_likelihoods)[SCALES < 0.2].sum()
    below = (posterior["tau"] < 0.2).to_numpy()
    assert abs(below.mean() - probability) < 4 * np.sqrt(3 * probability / below.size)


def build_binomial_model(shared):
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("mu") if shared else 0, pm.HalfNormal("tau", 2), shape=8)
        pm.Binomial("y", 5, logit_p=u, observed=COUNTS)
    return model


def compute_conditional_evidence(scale, shared):
    """Return log p(COUNTS | scale), by Gauss-Hermite quadrature over the effects and mean."""
    nodes, weights = special.roots_hermitenorm(120)
    weights = weights / weights.sum()
    probabilities = special.expit(shared * nodes[:, None] + scale * nodes)
    return np.log(
        np.prod([stats.binom.pmf(y, 5, probabilities) @ weights for y in COUNTS], 0) @ weights
    )


@pytest.mark.parametrize(("shared", "max_steps"), [(False, 50), (True, 50), (True, 1)])
def test_marginal_estimate_is_unbiased_where_laplace_is_biased(shared, max_steps, monkeypatch):
    monkeypatch.setattr(approximation, "MAX_NEWTON_STEPS", max_steps)
    target = GraphEstimator(build_binomial_model(shared)).interpreted.target
    rng = np.random.default_rng(1)
    predictor = LinearPredictor(target.density, select_effects(target.density))
    point = np.log([[2.5]])
    predictor.compute_sparsity(point, rng)
    integrand = MarginalIntegrand(target, predictor)
    truth = compute_conditional_evidence(2.5, shared) + np.log(
        2.5 * stats.halfnorm.pdf(2.5, scale=2)
    )
    ratios = np.exp(
        integrand.estimate_log_density(point.repeat(20_000, axis=0), rng).log_density - truth
    )
    error = stats.sem(ratios)
    assert abs(ratios.mean() - 1) < 4 * error
    assert abs(np.exp(integrand.approximate_log_density(point)[0] - truth) - 1) > 10 * error


def test_marginalization_is_not_applicable_to_bimodal_effects():
    with pm.Model() as model:
        u = pm.Normal("u", 0.1, pm.HalfNormal("tau"), shape=3)
        pm.Normal("y", u**2, 0.1, observed=np.ones(3))
    target = GraphEstimator(model).interpreted.target
    point = np.zeros((1, 1))
    predictor = LinearPredictor(target.density, select_effects(target.density))
    predictor.compute_sparsity(point, np.random.default_rng(0))
    with pytest.raises(NotApplicableError, match="not log-concave"):
        MarginalIntegrand(target, predictor).validate_reference_point(point[0])


@pytest.mark.parametrize("name", ["random_walk200", "gamma_poisson", "measurement_error30"])
def test_funnel_models_are_integrated_by_importance_sampling(name):
    result = bz.evidence(FUNNELS[name].build())
    assert result.method == "importance sampling"
    assert abs(result.log_evidence - FUNNELS[name].truth()) < 4 * result.error <= 0.04


@pytest.mark.calibration
def test_binomial_group_standard_errors_are_calibrated():
    estimator = GraphEstimator(build_binomial_model(True))
    truth = special.logsumexp(
        [compute_conditional_evidence(2 * scale, True) for scale in SCALES], b=1 / len(SCALES)
    )
    runs = [estimator.estimate_evidence(seed=seed) for seed in range(60)]
    low, high = stats.chi2.ppf([1e-4, 1 - 1e-4], len(runs))
    assert low < sum(((run.log_evidence - truth) / run.error) ** 2 for run in runs) < high
