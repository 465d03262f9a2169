"""Progress and `max_seconds`, on a clock that advances one second per reading."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference.utils import deadline

EXPECTED_LOG_EVIDENCE = stats.multivariate_t(shape=np.eye(2), df=4).logpdf([0.3, 1.5])


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    with pm.Model() as graph:
        pm.Normal("y", 0, tau=pm.Gamma("tau", 2, 2), observed=[0.3, 1.5])
    return graph


def test_evidence_at_deadline_raises_until_an_estimate_is_available(model):
    errors = []
    for seconds in range(1, 500, 3):
        try:
            result = bz.evidence(model, target_error=1e-7, max_seconds=seconds)
            break
        except bz.EvidenceError as error:
            errors.append(error)
    assert "max_seconds" in str(errors[0])
    assert errors[0].estimate is None
    assert abs(result.log_evidence - EXPECTED_LOG_EVIDENCE) < 4 * result.error < 0.1
    assert f"stopped after {seconds} seconds" in result.headline
    assert np.hypot(result.sampling_error, result.unseen_error) == pytest.approx(result.error)


@pytest.mark.parametrize("terminal", [True, False])
def test_stage_is_displayed_only_on_a_terminal(model, capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with deadline.enforce_deadline(None):
        for _ in range(10):
            deadline.check_deadline("searching for modes")
    assert ("s: searching for modes" in capsys.readouterr().err) == terminal


@pytest.mark.parametrize("seconds", [0, -1, "soon", np.nan])
def test_invalid_max_seconds_raises(model, seconds):
    with pytest.raises(bz.InputError, match="max_seconds"):
        bz.evidence(model, max_seconds=seconds)
