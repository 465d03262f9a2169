"""The goodness-of-fit test of a log density against its random draws."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.compile.builders import OpFromGraph
from scipy import stats

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.space.coordinates import Space
from bayeszoo.inference.general.validation.agreement import (
    find_disagreement,
    needs_check,
    validate_density_agreement,
)
from bayeszoo.inference.general.validation.model_structure import validate_model_structure
from bayeszoo.inference.pymc_compat.private_api import MeasurableOp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DRAWS = np.random.default_rng(0).normal(size=(2048, 2))


@given(
    st.sampled_from([stats.gamma, stats.t, stats.lognorm, stats.pareto, stats.poisson]),
    st.floats(-2, 1).map(lambda exponent: 10**exponent),
    st.sampled_from([4, 100, 2048]),
    st.booleans(),
)
def test_find_disagreement_accepts_correct_density(family, shape, count, is_prior):
    frozen = family(shape**4 if family is stats.poisson else shape)
    draws = frozen.rvs((count, 3), random_state=np.random.default_rng(count))
    density = frozen.logpmf if family is stats.poisson else frozen.logpdf
    assert find_disagreement(draws, density, is_prior) is None


@pytest.mark.parametrize(
    ("draws", "density", "is_prior", "message"),
    [
        (DRAWS, lambda x: stats.norm.logpdf(x) + 0.03, False, "is 1.0"),
        (DRAWS, lambda x: stats.norm.logpdf(x) - 0.03, False, "is 0.9"),
        (DRAWS, lambda x: stats.norm.logpdf(x, 0.3) + 5, True, "where its density puts"),
        (DRAWS.clip(-2), stats.norm.logpdf, True, "point mass at -2"),
        (DRAWS.clip(0), stats.norm.logpdf, False, "not 1"),
        (np.floor(1e6 * DRAWS), stats.norm(0, 1e6).logpdf, True, "point mass"),
    ],
)
def test_find_disagreement_describes_incorrect_density(draws, density, is_prior, message):
    assert message in find_disagreement(draws, density, is_prior)


def validate_model(build):
    with pm.Model() as model:
        build()
    space = Space(model)
    validate_density_agreement(space, np.zeros(space.size), np.zeros(space.size), 0)


def test_custom_likelihood_that_disagrees_with_random_method_raises():
    def add_likelihood(logp):
        def draw_values(mu, rng=None, size=None):
            return rng.normal(mu, 1, size)

        pm.CustomDist("y", pm.Normal("mu", 3), logp=logp, random=draw_values, observed=[0.3, 1.0])

    validate_model(lambda: add_likelihood(lambda x, mu: pm.logp(pm.Normal.dist(mu), x)))
    with pytest.raises(EvidenceError, match=r"'y' has a density whose total.* 2\.[45]"):
        validate_model(lambda: add_likelihood(lambda x, mu: -((x - mu) ** 2) / 2))


def test_custom_prior_with_point_mass_only_in_random_method_raises():
    def draw_values(rng=None, size=None):
        return rng.normal(size=size) * (rng.random(size) < 0.5)

    with pytest.raises(EvidenceError, match="'x' has a point mass at 0"):
        validate_model(lambda: pm.CustomDist("x", logp=lambda x: -(x**2) / 2, random=draw_values))


def test_joint_density_variables_are_valid_only_when_all_observed():
    """`pymc_extras.marginalize` creates such pairs, and assigns the joint density to the first."""

    class JointPair(MeasurableOp, OpFromGraph):
        pass

    def add_joint_pair(observed_a):
        mu = pt.dscalar()
        model = pm.modelcontext(None)
        a, b = JointPair([mu], [mu + 1, mu + 2])(pm.Normal("mu"))
        model.register_rv(a, "a", observed=observed_a)
        model.register_rv(b, "b", observed=np.array(0.0))
        return model

    with pm.Model():
        observed_model = add_joint_pair(np.array(0.0))
    validate_model_structure(observed_model)
    assert not any(needs_check(Space(observed_model), rv) for rv in observed_model.observed_RVs)
    with pm.Model(), pytest.raises(EvidenceError, match="'a' and 'b' have only a joint density"):
        validate_model_structure(add_joint_pair(None))


def test_variable_with_dependent_entries_passes_validation():
    def build_random_walk(size):
        return pt.cumsum(pm.Normal.dist(size=size))

    validate_model(lambda: pm.CustomDist("y", dist=build_random_walk, observed=np.zeros(5)))
