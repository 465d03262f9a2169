import numpy as np
import pytest
from scipy import stats

import bayeszoo as bz


@pytest.mark.parametrize(
    ("q", "p"),
    [
        (stats.beta(5, 4), stats.beta(b=2, a=0.5)),
        (stats.norm(1, 0.5), stats.norm(-1, 2)),
        (stats.binom(10, 0.3), stats.poisson(4)),
        (stats.poisson(2), stats.geom(0.2, loc=-1)),
    ],
)
def test_kl_divergence_matches_numerical_integral(q, p):
    name = "logpmf" if hasattr(q.dist, "pmf") else "logpdf"
    integral = q.expect(lambda x: getattr(q, name)(x) - getattr(p, name)(x))
    assert bz.kl_divergence(q, p) == pytest.approx(integral, abs=1e-7)
    assert bz.kl_divergence(q, q) == pytest.approx(0, abs=1e-12)
    assert bz.kl_divergence(p, q) != pytest.approx(integral, abs=1e-2)


def test_kl_divergence_of_rotated_gaussians_sums_over_axes():
    rotation = stats.ortho_group.rvs(2, random_state=0)
    q = stats.multivariate_normal(rotation @ [1, 0], rotation @ np.diag([4, 1]) @ rotation.T)
    p = stats.multivariate_normal([0, 0], 9 * np.eye(2))
    parts = [
        bz.kl_divergence(stats.norm(*parameters), stats.norm(0, 3))
        for parameters in ((1, 2), (0, 1))
    ]
    assert bz.kl_divergence(q, p) == pytest.approx(sum(parts))


def test_kl_divergence_outside_support_is_infinite():
    assert bz.kl_divergence([1, 0], [0.5, 0.5]) == pytest.approx(np.log(2))
    assert bz.kl_divergence([0.5, 0.5], [1, 0]) == np.inf
    assert bz.kl_divergence(stats.poisson(1), stats.binom(500, 0.002)) == np.inf


@pytest.mark.parametrize(
    ("q", "p"),
    [
        ([0.5, 0.6], [0.5, 0.5]),
        ([1], [0.5, 0.5]),
        (stats.norm(), stats.beta(1, 1)),
        (stats.norm(0, -1), stats.norm()),
    ],
)
def test_invalid_input_raises(q, p):
    with pytest.raises(bz.InputError):
        bz.kl_divergence(q, p)
