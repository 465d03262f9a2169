"""The unconstrained density graphs of a model snapshot."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

from bayeszoo.inference.pymc_compat.graphs import build_interpreter, is_random
from bayeszoo.inference.pymc_compat.snapshot import Snapshot


def test_unconstrained_density_binds_potentials_and_bounds_to_the_point():
    with pm.Model() as model:
        centre = pm.Normal("centre")
        x = pm.Uniform("x", centre - 1, centre + 1)
        y = pm.Normal("y", x, observed=0.5)
        pm.Potential("tilt", centre * y)
    joint = Snapshot(model).build_unconstrained_density()
    graphs = [*joint.values, joint.log_likelihood, joint.log_jacobian_and_potentials]
    assert not any(map(is_random, graphs))
    _, value, likelihood, log_extra = build_interpreter([joint.point], graphs)(np.array([3.0, 1.0]))
    fraction = special.expit(1.0)
    assert value == pytest.approx(2 + 2 * fraction)
    assert likelihood == pytest.approx(stats.norm.logpdf(0.5, value))
    assert log_extra == pytest.approx(1.5 + np.log(2 * fraction * (1 - fraction)))
