"""Models with a Python Op: exceptions, SIGINT, and Laplace whitening."""

import os
import signal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import special, stats

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.estimator import GraphEstimator


@pytest.fixture(scope="module", params=[False, True], ids=["automatic", "bridge"])
def estimator(request):
    """An estimator whose Op calls `estimator.hook` on each evaluation."""

    @wrap_py([pt.dscalar], [pt.dscalar])
    def simulate_observations(rate):
        simulate_observations.estimator.hook(rate)
        return np.asarray(2 * rate)

    with pm.Model() as model:
        pm.Normal("y", simulate_observations(pm.Normal("rate")), 1, observed=1.0)
    simulate_observations.estimator = GraphEstimator(model, only_bridge=request.param)
    return simulate_observations.estimator


def create_failing_hook(limit):
    def raise_above_limit(rate):
        if rate > limit:
            raise RuntimeError("the solver diverged")

    return raise_above_limit


@pytest.mark.calibration
def test_python_op_exception_near_posterior_is_reported(estimator):
    estimator.hook = create_failing_hook(1.5)
    with pytest.raises(EvidenceError, match=r"'y' raises RuntimeError \(the solver diverged\)"):
        estimator.estimate_evidence()


def test_python_op_exception_far_from_posterior_leaves_evidence_correct(estimator, assert_right):
    estimator.hook = create_failing_hook(4)
    assert_right(
        estimator.estimate_evidence(), stats.norm.logpdf(1, 0, 5**0.5), naive=stats.norm.logpdf(1)
    )


@pytest.mark.parametrize("interrupt_call", [5, 300, 1000])
def test_sigint_in_python_op_stops_estimate_and_restores_handler(estimator, interrupt_call):
    calls = []
    handler = signal.getsignal(signal.SIGINT)

    def count_and_interrupt(_):
        calls.append(None)
        if len(calls) == interrupt_call:
            os.kill(os.getpid(), signal.SIGINT)

    estimator.hook = count_and_interrupt
    with pytest.raises(KeyboardInterrupt):
        estimator.estimate_evidence()
    assert len(calls) < interrupt_call + 1000
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.calibration
def test_whitened_funnel_with_python_op_is_correct_and_interruptible(assert_right):
    counts = np.array([3, 4, 3, 2])
    countdown = [np.inf]

    @wrap_py([], [pt.dscalar])
    def return_zero():
        countdown[0] -= 1
        if countdown[0] == 0:
            os.kill(os.getpid(), signal.SIGINT)
        return np.asarray(0.0)

    return_zero.do_constant_folding = lambda *_: False
    with pm.Model() as model:
        shape = pm.LogNormal("shape", 2, 3)
        pm.Poisson(
            "y", pm.Gamma("rates", shape, shape / 3, shape=4) + return_zero(), observed=counts
        )
    grid, step = np.linspace(-15, 20, 3501, retstep=True)
    log_joint = stats.nbinom.logpmf(counts[:, None], np.exp(grid), 1 / (1 + 3 * np.exp(-grid)))
    log_joint = log_joint.sum(axis=0) + stats.norm.logpdf(grid, 2, 3)
    expected, without_funnel = (
        special.logsumexp(log_joint[grid < end], b=step) for end in (np.inf, 6)
    )
    estimator = GraphEstimator(model, only_bridge=True)
    initial_count = 10**12
    countdown[0] = initial_count
    assert_right(estimator.estimate_evidence(), expected, naive=without_funnel)
    assert "callback" in vars(estimator.compiled.density.row_evaluator)
    for calls in (initial_count - countdown[0]) // np.array([2, 5, 20]):
        countdown[0] = calls
        with pytest.raises(KeyboardInterrupt):
            estimator.estimate_evidence()
