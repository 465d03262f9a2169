"""The order of the estimators, and the reasons that are reported when none applies."""

import numpy as np
import pymc as pm
import pytest

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general import strategies
from bayeszoo.inference.general.estimator import estimate_evidence
from bayeszoo.inference.general.protocol import NotApplicableError


def test_error_lists_every_reason_when_no_estimator_applies(monkeypatch):
    def raise_not_applicable(self, settings):
        raise NotApplicableError("The chains do not mix.", estimate=-1.5)

    monkeypatch.setattr(strategies.BridgeEstimator, "estimate_integral", raise_not_applicable)
    with pm.Model() as model:
        pm.Normal("y", pm.Poisson("k", 3), observed=2.0)
    with pytest.raises(EvidenceError, match=r"^The chains do not mix\.") as raised:
        estimate_evidence(model)
    assert "Marginalization did not apply: 'k' is discrete." in str(raised.value)
    assert "Importance sampling did not apply: 'k' is discrete." in str(raised.value)
    assert raised.value.estimate == -1.5


def test_unexpected_exception_in_marginalization_propagates(monkeypatch):
    def raise_key_error(density):
        raise KeyError("a defect in the graph analysis")

    monkeypatch.setattr(strategies, "select_effects", raise_key_error)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=np.ones(3))
    with pytest.raises(KeyError, match="graph analysis"):
        estimate_evidence(model)


def test_empty_gaussian_variable_falls_back_to_the_joint_density():
    with pm.Model() as model:
        pm.Normal("unused", shape=0)
        pm.Bernoulli("y", pm.Uniform("p"), observed=[1, 0])
    result = estimate_evidence(model)
    assert abs(result.log_evidence - np.log(1 / 6)) < 4 * result.error
