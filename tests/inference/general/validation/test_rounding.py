"""A posterior truncated by rounding error raises, and one truncated by its support does not."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.estimator import estimate_evidence


@pytest.mark.parametrize(
    "log_probability",
    [
        lambda x: pt.log(1 - (1 - pt.exp(-36 - x)) ** 1.5),
        pytest.param(
            lambda x: pt.log(pt.prod(pt.exp(-np.full(4, 186) - x / 4))), marks=pytest.mark.slow
        ),
        pytest.param(
            lambda x: pt.log(1 - (1 - pt.exp(-33 - x / 99)) ** 1.5), marks=pytest.mark.slow
        ),
    ],
    ids=["cancellation", "underflow", "noise without truncation"],
)
def test_evidence_raises_when_rounding_affects_log_probability(log_probability):
    with pm.Model() as model:
        pm.Potential("late", log_probability(pm.Normal("x")))
    with pytest.raises(EvidenceError, match="'late' is lost to rounding"):
        estimate_evidence(model, potentials="likelihood")


def test_evidence_with_support_bounds_and_named_potentials_matches_closed_form(assert_right):
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("positive", pt.log((x > 0).astype("float64")))
        pm.Potential("data", pm.logp(pm.Uniform.dist(x - 1, x + 1), 0.0))
    result = estimate_evidence(model, potentials={"positive": "prior", "data": "likelihood"})
    expected = np.log(stats.norm.cdf(1) - 0.5)
    assert_right(result, expected, naive=expected - np.log(2))


@pytest.mark.slow
def test_evidence_with_far_outliers_in_censored_ordinal_and_probit_matches_quadrature(assert_right):
    with pm.Model() as model:
        b = pm.Normal("b", 2, 0.05)
        pm.Censored("time", pm.Gamma.dist(2, b), None, 60, observed=60.0)
        pm.OrderedLogistic("grade", -30 * b, np.array([-1.0, 1]), observed=2)
        pm.Bernoulli("hit", pm.math.invprobit(5 * b), observed=0)
    b, step = np.linspace(1, 3, 2001, retstep=True)
    log_prior = stats.norm.logpdf(b, 2, 0.05)
    log_likelihoods = [
        np.log1p(60 * b) - 60 * b,
        special.log_expit(-30 * b - 1),
        special.log_ndtr(-5 * b),
    ]
    expected, clipped = (
        special.logsumexp(log_prior + np.maximum(log_likelihoods, floor).sum(axis=0), b=step)
        for floor in (-np.inf, np.log(np.finfo(float).eps))
    )
    assert_right(estimate_evidence(model), expected, naive=clipped)
