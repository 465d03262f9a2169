"""The diagnostics of bridge sampling accept valid runs and reject corrupted ones."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.bridge.chains import ChainState
from bayeszoo.inference.general.bridge.diagnostics import (
    find_failed_diagnostic,
    validate_tail_decay,
)
from bayeszoo.inference.general.bridge.meng_wong import BridgeEstimate
from bayeszoo.inference.general.estimator import GraphEstimator, estimate_evidence
from bayeszoo.inference.general.proposals.proposal import Component, Proposal, Region
from bayeszoo.inference.general.proposals.sinh_arcsinh import SinhArcsinhTransform
from bayeszoo.inference.general.space.density import Target

STANDARD_NORMAL = Component(1.0, np.zeros(2), np.eye(2))
DRAWS = np.random.default_rng(0).standard_normal((128, 16, 2))


@pytest.fixture(scope="module")
def target():
    with pm.Model() as model:
        pm.Normal("x", shape=2)
    density = GraphEstimator(model).compiled.density
    return Target(density, np.ones(1), density.space.blocks, np.zeros(2), np.zeros(2))


def build_bridge(target, draws, component):
    state = ChainState.from_points(target, np.concatenate(draws))
    run = ChainState(
        *(array.reshape(*draws.shape[:2], *array.shape[1:]) for array in vars(state).values())
    )
    proposal = Proposal([Region([component], 0.0, state.points)])
    return run, BridgeEstimate(target, proposal, run, 2**15, np.zeros(1), np.random.default_rng(1))


@pytest.mark.parametrize(
    "component",
    [
        replace(STANDARD_NORMAL, mean=np.array([0.3, 0]), factor=np.array([[0.8, 0], [0.4, 1.2]])),
        replace(
            STANDARD_NORMAL,
            transform=SinhArcsinhTransform(
                *np.array([[0.1, 0], [1, 0.8], [0.3, -0.2], [0.8, 1.2]])
            ),
        ),
    ],
    ids=["shifted", "transformed"],
)
def test_exact_draws_pass_diagnostics_with_a_poor_proposal(target, component):
    run, bridge = build_bridge(target, DRAWS, component)
    assert find_failed_diagnostic(target, run, bridge) is None
    assert abs(bridge.log_mass) < 4 * bridge.error < 0.02


@pytest.mark.parametrize(
    ("draws", "component", "expected_message"),
    [
        (DRAWS[:, :1] + 0 * DRAWS, STANDARD_NORMAL, "do not mix in 'x'"),
        (DRAWS * np.linspace(1.3, 0.7, 16)[:, None], STANDARD_NORMAL, "drifting"),
        (DRAWS * 0.85, STANDARD_NORMAL, "disagree"),
        (DRAWS, replace(STANDARD_NORMAL, mean=np.full(2, 30.0)), "too far"),
    ],
    ids=["stuck", "drifting", "too narrow", "no overlap"],
)
def test_corrupted_run_fails_the_matching_diagnostic(target, draws, component, expected_message):
    assert expected_message in find_failed_diagnostic(
        target, *build_bridge(target, draws, component)
    )


def test_tail_validation_raises_only_for_improper_density(target):
    validate_tail_decay(target, np.concatenate(DRAWS))
    with pm.Model() as model:
        pm.CustomDist("x", logp=lambda value: -pt.log1p(value**2) / 2, shape=2)
    density = GraphEstimator(model).compiled.density
    improper = replace(target, density=density, blocks=density.space.blocks)
    with pytest.raises(EvidenceError, match="tail of 'x' is too heavy"):
        validate_tail_decay(improper, np.concatenate(DRAWS))


def test_nan_density_near_the_posterior_raises():
    with pm.Model() as model:
        pm.Potential("root", pt.sqrt(pm.Normal("x")))
    with pytest.raises(EvidenceError, match="'root' is NaN"):
        estimate_evidence(model, potentials="likelihood")


def test_mass_that_rounds_to_a_bound_raises():
    def logp(value):
        # The maximum hides the logarithm from PyTensor's stabilising rewrites.
        return pt.switch(value < 1, -0.95 * pt.log(pt.maximum(1 - value, 1e-300)), -np.inf)

    with pm.Model() as model:
        pm.CustomDist("x", logp=logp, transform=pm.distributions.transforms.logodds, initval=0.5)
    with pytest.raises(EvidenceError, match="'x' has mass so near its bound"):
        estimate_evidence(model)
