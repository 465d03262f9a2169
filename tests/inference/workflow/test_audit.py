import os
import time

import joblib
import numpy as np
import pytest
from arviz_base import from_dict
from distributed import Client

import bayeszoo as bz


def build_conjugate_sampler(pseudo_heads):
    """A sampler for the coin's graph, right only without pseudo-heads."""

    def sampler(graph, seed):
        y = graph.rvs_to_values[graph["y"]].data
        draws = np.random.default_rng(seed).beta(
            1 + y.sum() + pseudo_heads, 1 + len(y) - y.sum(), (4, 1000)
        )
        return from_dict({"posterior": {"mu": draws}})

    return sampler


def test_audit_scores_correct_biased_and_crashing_samplers(tmp_path):
    samplers = {
        "ours": None,
        "right": build_conjugate_sampler(0),
        "biased": build_conjugate_sampler(0.5),
        "raises": lambda graph: 1 / 0,
        "dies": lambda graph: os._exit(3),
    }
    card = bz.audit(samplers, ["Coin"], jobs=2)
    assert [row.outcome for row in card.rows] == ["pass", "pass", "fail", "crash", "crash"]
    assert card.rows[2].worst_z > 5 > card.rows[1].worst_z
    assert "ZeroDivisionError" in card.rows[3].detail
    assert "status 3" in bz.report(card, tmp_path / "audit.html").read_text("utf-8")
    assert not card.passed


def test_audit_without_exact_answer_is_unverified():
    def sample_prior(graph, seed):
        draws = bz.NetworkClassifier.example().sample_prior(2000, np.random.default_rng(seed))
        return from_dict({"posterior": {name: values[None] for name, values in draws.items()}})

    assert bz.audit(sample_prior, ["NetworkClassifier"]).rows[0].outcome == "unverified"


def test_audit_records_hanging_sampler_as_timeout():
    assert bz.audit(lambda graph: time.sleep(600), ["Coin"], timeout=1).rows[0].outcome == "timeout"


@pytest.mark.calibration
def test_audit_of_default_samplers_passes_every_model():
    card = bz.audit(timeout=300)
    assert card.passed, card


@pytest.mark.slow
def test_calibration_passes_default_sampler_without_exact_answer(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 3))
    result = bz.calibrate(bz.NoisyClassifier(X, X[:, 0] > 0, prior="naive"), simulations=100)
    assert result.passed, result
    assert "Calibration passed" in bz.report(result, tmp_path / "ranks.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["bias", "the prior", "too narrow"])
def test_calibration_fails_a_wrong_sampler(fault):
    def sampler(graph, seed):
        idata = build_conjugate_sampler(3 * (fault == "bias"))(graph, seed)
        mu = idata["posterior"]["mu"].values
        if fault == "the prior":
            mu[:] = np.random.default_rng(seed).random(mu.shape)
        elif fault == "too narrow":
            mu[:] = (mu + mu.mean()) / 2
        return idata

    assert not bz.calibrate(bz.Coin("1011001"), sampler, simulations=100).passed


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results():
    def run_audit_and_calibration(jobs):
        card = bz.audit(None, ["Coin"], seed=3, jobs=jobs)
        return card.rows[0].worst_z, bz.calibrate(bz.Coin("10110"), None, 20, 3, jobs).ranks["mu"]

    cluster = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **cluster) as client, joblib.parallel_config(backend="dask"):
        remote = run_audit_and_calibration(jobs=-1)
        assert client.cluster.scheduler.n_tasks > 0
    np.testing.assert_equal(remote, run_audit_and_calibration(jobs=1))
