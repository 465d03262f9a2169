"""Funnel regions that no chain enters, and the Laplace whitening that removes them."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm
import pytest
from funnels import FUNNELS, measurement_error
from scipy import special, stats

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.bridge import funnel_search, integrate, nuts
from bayeszoo.inference.general.bridge.funnels import FunnelAnalysis, FunnelRegion
from bayeszoo.inference.general.bridge.pilot_run import run_pilot
from bayeszoo.inference.general.estimator import GraphEstimator
from bayeszoo.inference.general.protocol import IntegrationSettings

MEASUREMENT_ERROR = measurement_error(3, one_by_one=True)


@pytest.fixture(scope="module")
def estimator():
    return GraphEstimator(MEASUREMENT_ERROR.build(), only_bridge=True)


def build_settings(estimator):
    return IntegrationSettings(estimator.likelihood_mask, None, np.random.default_rng(0))


def get_compiled_target(estimator):
    return estimator.compiled.target


def test_evidence_and_draws_include_a_funnel_in_the_likelihood(estimator, assert_right):
    def compute_truncated_likelihood(error):
        return np.where(error > 0.2, MEASUREMENT_ERROR.compute_collapsed_likelihood(error), -np.inf)

    truth = MEASUREMENT_ERROR.truth()
    naive = MEASUREMENT_ERROR._replace(
        compute_collapsed_likelihood=compute_truncated_likelihood
    ).truth()
    result = estimator.estimate_evidence()
    assert_right(result, truth, naive)
    posterior = result.draws()["posterior"]
    inside = posterior["error"].to_numpy() < 0.2
    expected_fraction = 1 - np.exp(naive - truth)
    assert abs(inside.mean() - expected_fraction) < 4 * np.sqrt(2 * expected_fraction / inside.size)
    # The draws are unwhitened, so they concentrate at the observation when the error is small.
    assert posterior["true0"].to_numpy()[inside].std() < 0.2 < posterior["true0"].std()


@pytest.mark.slow
def test_supplied_draws_are_accepted_under_whitening(estimator):
    result = estimator.estimate_evidence(estimator.estimate_evidence().draws(), seed=1)
    assert abs(result.log_evidence - MEASUREMENT_ERROR.truth()) < 4 * result.error
    assert not result.notes


@pytest.mark.slow
def test_result_pickles_with_its_draws(estimator):
    result = estimator.estimate_evidence()
    copy = pickle.loads(pickle.dumps(result))
    assert copy == result
    assert copy.draws().equals(result.draws())


@pytest.mark.slow
def test_beta_binomial_evidence_is_correct_despite_log_gamma_cancellation(assert_right):
    funnel = FUNNELS["beta_binomial8"]
    estimator = GraphEstimator(funnel.build(), only_bridge=True)
    truncated = funnel._replace(
        compute_collapsed_likelihood=lambda mean, size: np.where(
            size < 1e4, funnel.compute_collapsed_likelihood(mean, size), -np.inf
        )
    )
    assert_right(estimator.estimate_evidence(), funnel.truth(), naive=truncated.truth())
    target = get_compiled_target(estimator)
    values = {"mean": np.full(2, 0.3), "size": np.array([1e9, 1e20]), "rates": np.full((2, 8), 0.3)}
    assert list(np.isfinite(target.evaluate_log_density(target.encode_values(values)))) == [
        True,
        False,
    ]


@pytest.mark.calibration
def test_error_covers_mass_lost_to_log_gamma_overflow():
    y = np.random.default_rng(1).binomial(20, 0.3, 8)
    funnel = FUNNELS["beta_binomial8"]
    with pm.Model() as model:
        size = pm.LogNormal("spread", 0, 5) ** -2
        pm.BetaBinomial("y", n=20, alpha=0.3 * size, beta=0.7 * size, observed=y)
    vague = funnel._replace(
        priors=[stats.lognorm(10)],
        compute_collapsed_likelihood=partial(funnel.compute_collapsed_likelihood, 0.3),
    )
    result = GraphEstimator(model, only_bridge=True).estimate_evidence()
    assert 0.003 < vague.truth() - result.log_evidence < 2 * result.error


def test_funnel_beyond_the_bandwidth_limit_raises(estimator, monkeypatch):
    monkeypatch.setattr(funnel_search, "MAX_BANDWIDTH", -1)
    monkeypatch.setattr(funnel_search, "MAX_UNWHITENED_FRACTION", 1e-3)
    with pytest.raises(EvidenceError, match=r"'true2' narrows into a funnel.*non-centred"):
        estimator.estimate_evidence()


def test_fallback_whitening_is_used_after_a_failure(estimator, monkeypatch):
    def raise_unless_whitened(search, *arguments):
        if not search.target.laplace:
            raise EvidenceError("too curved")
        return run_rounds(search, *arguments)

    run_rounds = integrate.run_rounds
    monkeypatch.setattr(integrate, "run_rounds", raise_unless_whitened)
    monkeypatch.setattr(
        "bayeszoo.inference.general.bridge.modes.ModeSearch.search_from_prior", lambda *_: None
    )
    pilot = run_pilot(
        get_compiled_target(estimator),
        estimator.compiled.point_sampler,
        [],
        np.random.default_rng(0),
    )
    with pytest.raises(EvidenceError, match="too curved"):
        integrate.run_bridge_sampling(
            replace(pilot, funnels=FunnelAnalysis(None, None, [])), build_settings(estimator)
        )
    pilot_with_fallback = replace(
        pilot, funnels=FunnelAnalysis(None, pilot.funnels.required_whitening, [])
    )
    result = integrate.run_bridge_sampling(pilot_with_fallback, build_settings(estimator))
    assert abs(result.log_mass - MEASUREMENT_ERROR.truth()) < 4 * result.error


def test_nuts_restarts_a_stuck_chain(estimator, monkeypatch):
    moving = np.random.default_rng(0).standard_normal((50, 4))
    runs = iter([np.zeros((50, 4)), moving])
    monkeypatch.setattr(nuts, "run_nuts_chain", lambda *_: next(runs))
    assert nuts.run_nuts(get_compiled_target(estimator), moving[0], 50, None) is moving


def test_funnel_is_detected_when_the_pilot_is_in_a_minor_mode(estimator, monkeypatch):
    def add_main_mode(search, _):
        if not search.target.laplace:
            search.append_region(pilot.region)

    monkeypatch.setattr(
        "bayeszoo.inference.general.bridge.modes.ModeSearch.search_from_prior", add_main_mode
    )
    pilot = run_pilot(
        get_compiled_target(estimator),
        estimator.compiled.point_sampler,
        [],
        np.random.default_rng(0),
    )
    minor_region = replace(pilot.region, log_mass=pilot.region.log_mass - 10)
    pilot_in_minor_mode = replace(
        pilot, region=minor_region, funnels=FunnelAnalysis(None, None, [])
    )
    result = integrate.run_bridge_sampling(pilot_in_minor_mode, build_settings(estimator))
    assert result.target.laplace
    assert abs(result.log_mass - MEASUREMENT_ERROR.truth()) < 4 * result.error


def test_missed_fraction_counts_funnel_mass_outside_the_draws(estimator):
    target = get_compiled_target(estimator)
    rng = np.random.default_rng(0)
    points = np.array([[-1.0, 0, 0, 0], [-9.0, 0, 0, 0]])
    analysis = FunnelAnalysis(
        None, None, [FunnelRegion("'x'", np.array([0]), points, np.array([0.1, 0.02]))]
    )
    draws = rng.standard_normal((2000, 4))
    assert analysis.estimate_missed_fraction(target, draws, rng) == pytest.approx(2 * 0.02)
    assert analysis.estimate_missed_fraction(target, 5 * draws, rng) == 0


@pytest.fixture(scope="module")
def chain_of_counts():
    """Skewed latents, each tied to its neighbours, with a location and a scale as parents."""
    with pm.Model() as model:
        mean = pm.Normal("mean")
        scale = pm.HalfNormal("scale")
        x = pm.Normal("x", 0, 3, shape=7)
        pm.Normal("steps", x[1:] - x[:-1] - mean, scale, observed=np.zeros(6))
        pm.Poisson("y", np.exp(x), observed=[0, 2, 1, 4, 3, 9, 5])
    return get_compiled_target(GraphEstimator(model, only_bridge=True))


@pytest.mark.parametrize("band", [1, 2, 6])
def test_whitened_density_has_correct_jacobian_and_gradient(chain_of_counts, band):
    unwhitened = chain_of_counts
    rng = np.random.default_rng(band)
    points = rng.standard_normal((20, unwhitened.size))
    laplace = funnel_search.PilotSample(unwhitened, points, points).build_whitening(
        [unwhitened.blocks[-1]]
    )
    assert laplace.problem.band == 1
    laplace = replace(laplace, problem=laplace.problem._replace(band=band))
    target = replace(unwhitened, laplace=laplace)
    steps = 1e-2 * np.eye(unwhitened.size)
    log_densities, gradients, _ = target.evaluate_points(points)
    np.testing.assert_allclose(
        target.encode_values(target.decode_points(points)), points, atol=1e-8
    )
    for point, log_density, gradient in zip(points, log_densities, gradients, strict=True):
        jacobian = (
            target.unwhiten_points(point + steps) - target.unwhiten_points(point - steps)
        ) / 2e-2
        expected = (
            unwhitened.evaluate_log_density(target.unwhiten_points(point[None]))[0]
            + np.linalg.slogdet(jacobian)[1]
        )
        assert log_density == pytest.approx(expected, abs=1e-8)
        derivatives = (
            target.evaluate_log_density(point + steps) - target.evaluate_log_density(point - steps)
        ) / 2e-2
        np.testing.assert_allclose(gradient, derivatives, atol=0.03, rtol=0.01)


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("family", "standard", "link"),
    [
        (lambda s: pm.LogitNormal("x", 0, s, shape=4), stats.norm(), special.expit),
        (lambda s: pm.Gumbel("x", 0, s, shape=4), stats.gumbel_r(), np.positive),
        (lambda s: pm.SkewNormal("x", sigma=s, alpha=3, shape=4), stats.skewnorm(3), np.positive),
        (
            lambda s: pm.AsymmetricLaplace("x", mu=0, b=1 / s, kappa=2, shape=4),
            stats.laplace_asymmetric(2),
            np.positive,
        ),
    ],
    ids=["logit-normal", "Gumbel", "skew-normal", "asymmetric Laplace"],
)
def test_evidence_is_correct_for_skewed_effects_with_unknown_scale(
    family, standard, link, assert_right
):
    y = np.array([0.2, 1.1, -0.4, 0.6])
    levels = (np.arange(2000) + 0.5) / 2000
    with pm.Model() as model:
        pm.Normal("y", family(pm.HalfNormal("scale")), 1, observed=y)
    effects = link(np.outer(stats.halfnorm.ppf(levels), standard.ppf(levels)))
    conditional_evidence = np.prod(
        [stats.norm.pdf(observation, effects).mean(axis=1) for observation in y], axis=0
    )
    truncated = conditional_evidence * (levels > 0.1)
    assert_right(
        GraphEstimator(model, only_bridge=True).estimate_evidence(),
        *np.log([conditional_evidence.mean(), truncated.mean()]),
    )


@pytest.mark.calibration
def test_error_covers_mass_lost_to_rounding():
    funnel = measurement_error(8, vague=True)
    result = GraphEstimator(funnel.build(), only_bridge=True).estimate_evidence()
    assert 0.005 < funnel.truth() - result.log_evidence < 2 * result.error


@pytest.mark.calibration
@pytest.mark.parametrize("name", FUNNELS)
def test_funnel_standard_errors_are_calibrated(name):
    funnel = FUNNELS[name]
    # An independent reference value: Sobol points from the parents' priors.
    levels = stats.qmc.Sobol(len(funnel.priors), rng=0).random_base2(17).T
    parents = (prior.ppf(level) for prior, level in zip(funnel.priors, levels, strict=True))
    reference = special.logsumexp(funnel.compute_collapsed_likelihood(*parents)) - 17 * np.log(2)
    assert funnel.truth() == pytest.approx(reference, abs=3e-4)

    estimator = GraphEstimator(funnel.build(), only_bridge=True)
    runs = [estimator.estimate_evidence(seed=seed) for seed in range(100, 104)]
    scores = np.array([(run.log_evidence - reference) / run.error for run in runs])
    print(scores.round(1))
    assert stats.chi2.sf(scores @ scores, len(runs)) > 1e-3
    assert max(run.error for run in runs) < 0.005
