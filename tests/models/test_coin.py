"""The coin model, against its closed form."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.graph import Constant, ancestors
from scipy import stats

import bayeszoo as bz


@pytest.mark.parametrize(
    "tosses",
    [
        "1011001",
        "{1, 0, 1, 1, 0, 0, 1}",
        "HthhTTH",
        list("HTHHTTH"),
        [1, 0, 1, 1, 0, 0, 1],
        np.array([1, 0, 1, 1, 0, 0, 1], bool),
    ],
)
def test_lecture_example_has_known_posterior_in_every_input_format(tosses):
    exact = bz.Coin(tosses).exact()
    assert exact.predict() == pytest.approx(5 / 9)
    assert exact.log_evidence == pytest.approx(np.log(1 / 280))


SHAPE_PARAMETERS = st.floats(0.05, 500)


@given(
    st.text("01", max_size=30),
    SHAPE_PARAMETERS,
    SHAPE_PARAMETERS,
    st.sampled_from([(0, 1), (0.5, 1), (0.1, 0.2)]),
)
def test_evidence_equals_product_of_sequential_predictions(tosses, alpha, beta, between):
    coin = bz.Coin("", alpha, beta, between=between)
    log_evidence = 0.0
    for toss in tosses:
        probability = coin.exact().predict()
        log_evidence += np.log(probability if toss == "1" else 1 - probability)
        coin = coin.update(toss)
    coin_from_counts = bz.Coin.from_counts(
        tosses.count("1"), len(tosses), alpha, beta, between=between
    )
    assert coin.exact().log_evidence == pytest.approx(log_evidence, abs=1e-8)
    assert coin_from_counts.exact().log_evidence == coin.exact().log_evidence


@given(st.text("01", max_size=30), SHAPE_PARAMETERS, SHAPE_PARAMETERS)
def test_gain_complexity_and_predict_heads_match_closed_forms(tosses, alpha, beta):
    coin = bz.Coin(tosses, alpha, beta)
    exact = coin.exact()
    a = alpha + coin.heads
    b = beta + coin.n - coin.heads
    assert exact.gain().prediction == pytest.approx(a / (a + b))
    divergence = bz.kl_divergence(stats.beta(a, b), stats.beta(alpha, beta))
    assert bz.evidence(coin).complexity == pytest.approx(divergence, abs=1e-8)
    np.testing.assert_allclose(
        exact.predict_heads(6), stats.betabinom(6, a, b).pmf(range(7)), rtol=1e-8
    )


@pytest.mark.parametrize(
    "coin",
    [
        bz.Coin(""),
        bz.Coin("", 0.01, 0.01),
        bz.Coin("110", bias=0.5),
        bz.Coin.from_counts(0, 10**6, 0.5, 0.5),
        bz.Coin.from_counts(6 * 10**11, 10**12),
        bz.Coin.from_counts(900_000, 10**6, between=(0.1, 0.2)),
        bz.Coin("101", 1e6, 1e6, between=(0.9, 1)),
    ],
    ids=repr,
)
def test_fit_with_extreme_prior_or_data_matches_exact_posterior(coin):
    assert bz.fit(coin).check.passed


def test_added_potential_changes_fit_and_makes_evidence_raise():
    coin = bz.Coin("1011001")
    with coin.pymc as graph:
        pm.Potential("tilt", 2 * pm.math.log(graph["mu"]))
    fit = bz.fit(coin)
    assert not fit.check.passed
    assert bz.check(bz.Coin("1011001", alpha=3), fit.idata).passed
    with pytest.raises(bz.EvidenceError, match="tilt"):
        bz.evidence(coin)


@pytest.mark.parametrize("tosses", [10**6, 10**6 + 1])
def test_graph_density_matches_closed_form_for_sequence_and_counts(tosses):
    coin = bz.Coin.from_counts(400_000, tosses, 2, 3, between=(0.3, 1))
    mu = 0.65  # the midpoint of `between`, where the transformed value is 0
    expected = np.log(coin.prior.pdf(mu)) + 400_000 * np.log(mu)
    expected += (tosses - 400_000) * np.log1p(-mu)
    assert coin.pymc.compile_logp(jacobian=False)({"mu_interval__": 0.0}) == pytest.approx(expected)


def test_compiled_density_omits_sequence_and_pm_sample_matches_exact_posterior():
    coin = bz.Coin.from_counts(4000, 10_000)
    compiled = coin.pymc.logp_dlogp_function(ravel_inputs=True)._pytensor_function.maker.fgraph
    assert all(v.data.size < 10 for v in ancestors(compiled.outputs) if isinstance(v, Constant))
    assert coin.pymc["y"].eval().shape == (10_000,)
    assert bz.check(coin, pm.sample(model=coin.pymc, chains=4, random_seed=0, quiet=True)).passed


@pytest.mark.parametrize("options", [{}, {"between": (0.6, 0.9)}, {"bias": 0.5}])
def test_bridge_sampling_matches_exact_evidence(options):
    coin = bz.Coin("1011001", **options)
    estimate = bz.evidence(coin, method="bridge")
    assert estimate.log_evidence == pytest.approx(
        coin.exact().log_evidence, abs=4 * estimate.error + 1e-12
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bz.Coin("1021"), "'2' at character 3"),
        (lambda: bz.Coin(1011001), "the number"),
        (lambda: bz.Coin([0, np.nan]), "nan at index 1"),
        (lambda: bz.Coin([[0, 1]]), "shape"),
        (lambda: bz.Coin(None), "tosses must be"),
        (lambda: bz.Coin("1", alpha=0), "alpha must be positive"),
        (lambda: bz.Coin("1", beta=np.inf), "beta must be a finite"),
        (lambda: bz.Coin("1", between=(0.6, 0.4)), "between"),
        (lambda: bz.Coin("1", bias=1), "bias"),
        (lambda: bz.Coin("1", 2, bias=0.5), "no prior"),
        (lambda: bz.Coin.from_counts(8, 7), "heads ≤ tosses"),
        (lambda: bz.Coin.from_counts(1.5, 7), "whole number"),
        (lambda: bz.Coin("1").exact().predict([1]), "no X"),
        (lambda: bz.fit(bz.Coin("1"), draws=0), "draws"),
        (lambda: bz.fit(bz.Coin("1"), draws=10**12), "GB"),
        (lambda: bz.fit("1011"), "expected a model"),
    ],
)
def test_invalid_argument_raises_input_error(call, message):
    with pytest.raises(bz.InputError, match=message):
        call()
