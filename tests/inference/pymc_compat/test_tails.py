"""Stabilized log probabilities, compared with arbitrary-precision arithmetic."""

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeszoo.inference.pymc_compat.graphs import build_interpreter, upcast_graph
from bayeszoo.inference.pymc_compat.tails import stabilize_logarithms

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
x = pt.dscalar()
CUTPOINTS = np.array([-1.0, 1.0])


def build_ordinal_logp(cdf):
    cumulative = cdf(CUTPOINTS - x)
    return pt.log(
        pt.concatenate([cumulative[:1], cumulative[1:] - cumulative[:-1], 1 - cumulative[-1:]])[1]
    )


# The log probability graph, the probability in mpmath, and a point where the graph is inaccurate.
CASES = {
    "probit": (pt.log(1 - pm.math.invprobit(x)), lambda x: mp.ncdf(-x), 60),
    "probit by erf": (pt.log(0.5 + 0.5 * pt.erf(x / np.sqrt(2))), mp.ncdf, -60),
    "logit from exp": (pt.log(1 - 1 / (1 + pt.exp(-x))), lambda x: 1 / (1 + mp.exp(x)), 50),
    "odds": (
        pt.log(1 - pt.exp(2 * x) / (pt.exp(2 * x) + 3)),
        lambda x: 3 / (3 + mp.exp(2 * x)),
        30,
    ),
    "tanh": (pt.log1p(pt.tanh(x)), lambda x: 2 / (1 + mp.exp(-2 * x)), -50),
    "cloglog": (pt.log(1 - (1 - pt.exp(-pt.exp(x)))), lambda x: mp.exp(-mp.exp(x)), 5),
    "ordinal logit": (
        build_ordinal_logp(pt.sigmoid),
        lambda x: 1 / (1 + mp.exp(x - 1)) - 1 / (1 + mp.exp(x + 1)),
        -60,
    ),
    "ordinal probit": (
        build_ordinal_logp(pm.math.invprobit),
        lambda x: mp.ncdf(1 - x) - mp.ncdf(-1 - x),
        -20,
    ),
    "gamma survival": (
        pt.log1mexp(pm.logcdf(pm.Gamma.dist(2, 1), x**2 + 1)),
        lambda x: mp.gammainc(2, x**2 + 1),
        20,
    ),
    "weibull survival": (
        pt.log1mexp(pm.logcdf(pm.Weibull.dist(2, 1), x**2 + 1)),
        lambda x: mp.exp(-((x**2 + 1) ** 2)),
        20,
    ),
    "two decays": (
        pt.log((pt.exp(x) - pt.exp(x - 2)) * 3),
        lambda x: 3 * (mp.exp(x) - mp.exp(x - 2)),
        -900,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_stabilized_log_matches_mpmath_in_bulk_and_where_naive_formula_fails(name):
    expression, probability, tail_point = CASES[name]
    function = build_interpreter([x], [expression, *stabilize_logarithms([expression])])

    def compute_expected(point):
        with mp.workdps(200):
            return pytest.approx(float(mp.log(probability(mp.mpf(point)))), rel=1e-9, abs=1e-12)

    @given(st.floats(-8, 8))
    def check_bulk_point(point):
        _, stable = function(point)
        assert stable == compute_expected(point)

    check_bulk_point()
    naive, stable = function(tail_point)
    assert stable == compute_expected(tail_point) != naive


@pytest.mark.parametrize("name", ["probit", "ordinal logit", "ordinal probit", "gamma survival"])
def test_stabilized_gradient_matches_finite_difference(name):
    expression, _, tail_point = CASES[name]
    (stable,) = stabilize_logarithms([expression])
    function = build_interpreter([x], [stable, pt.grad(stable, x)])
    for point in (tail_point, 0.0, 0.7):
        slope = (function(point + 1e-5)[0] - function(point - 1e-5)[0]) / 2e-5
        _, gradient = function(point)
        assert gradient == pytest.approx(slope, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize("ratio", [(1 - pt.exp(x)) / -x, pt.exp(2 * x) / (1 + pt.exp(x))])
def test_stabilize_leaves_non_probability_ratio_unchanged(ratio):
    expression = pt.log(ratio)
    assert stabilize_logarithms([expression]) == [expression]


def test_upcast_graph_recovers_digits_lost_in_float32():
    values = pt.stack([x, 2 * x]).astype("float32")
    total = (values + np.float32(1)).sum() - np.float32(2)
    single, double = build_interpreter([x], [total, *upcast_graph([total])])(1e-9)
    assert single == 0
    assert double == pytest.approx(3e-9)
