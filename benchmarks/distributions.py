"""Every univariate PyMC distribution, paired with a reference that has SciPy's interface."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats


class ScalarCase(NamedTuple):
    """Functions of a parameter t in [1, 3]: PyMC's keyword arguments, and the reference."""

    get_arguments: Callable
    create_reference: Callable


def create_mixture(weight, first, second):
    """Mix `first`, with `weight`, and `second`. If `first` is None, it is a point mass at zero."""

    def mix_method(method, point_mass_function):
        def evaluate_mixture(x):
            first_value = point_mass_function(x) if first is None else getattr(first, method)(x)
            return weight * first_value + (1 - weight) * getattr(second, method)(x)

        return evaluate_mixture

    def evaluate_pdf(x):
        return np.where(x == 0, weight, mix_method("pdf", np.zeros_like)(x))

    cdf = mix_method("cdf", lambda x: x >= 0)
    sf = mix_method("sf", lambda x: x < 0)
    if hasattr(second, "pmf"):
        return SimpleNamespace(cdf=cdf, sf=sf, pmf=mix_method("pmf", lambda x: x == 0))
    return SimpleNamespace(cdf=cdf, sf=sf, pdf=evaluate_pdf)


def create_discrete_from_sf(sf):
    """Return the distribution on the integers that has the survival function `sf`."""
    return SimpleNamespace(sf=sf, cdf=lambda k: 1 - sf(k), pmf=lambda k: sf(k - 1) - sf(k))


def create_zero_truncated(base):
    """Return the count distribution `base`, conditioned on being positive."""
    return create_discrete_from_sf(lambda k: base.sf(np.maximum(k, 0)) / base.sf(0))


def create_ordinal(link, eta):
    """Return the ordinal distribution with latent noise `link` and linear predictor `eta`."""
    cutpoints = np.array([-np.inf, -1, 1, 2, np.inf])
    return create_discrete_from_sf(
        lambda k: link.sf(cutpoints[np.floor(k).clip(-1, 3).astype(int) + 1] - eta)
    )


def create_kumaraswamy(a, b):
    def evaluate_sf(x):
        return (1 - np.clip(x, 0, 1) ** a) ** b

    def evaluate_pdf(x):
        return a * b * x ** (a - 1) * (1 - x**a) ** (b - 1)

    return SimpleNamespace(sf=evaluate_sf, cdf=lambda x: 1 - evaluate_sf(x), pdf=evaluate_pdf)


def create_folded(base):
    """Return the distribution of |x|, for a `base` that is symmetric about zero."""

    def evaluate_sf(x):
        return 2 * base.sf(x)

    return SimpleNamespace(
        sf=evaluate_sf, cdf=lambda x: 1 - evaluate_sf(x), pdf=lambda x: 2 * base.pdf(x)
    )


def to_probability(odds):
    return odds / (1 + odds)


def to_probability_pair(odds):
    """Return [1 − p, p] on the last axis, for `odds` as a tensor or an array."""
    stack = pt.stack if isinstance(odds, pt.TensorVariable) else np.stack
    return stack([1 / (1 + odds), to_probability(odds)], axis=-1)


# ruff: noqa: C408
SCALAR_CASES = {
    "AsymmetricLaplace": ScalarCase(
        lambda t: dict(kappa=2, mu=1, b=t), lambda t: stats.laplace_asymmetric(2, 1, 1 / t)
    ),
    "Beta": ScalarCase(lambda t: dict(alpha=t, beta=3), lambda t: stats.beta(t, 3)),
    "Cauchy": ScalarCase(lambda t: dict(alpha=1, beta=t), lambda t: stats.cauchy(1, t)),
    "ChiSquared": ScalarCase(lambda t: dict(nu=2 * t), lambda t: stats.chi2(2 * t)),
    "ExGaussian": ScalarCase(
        lambda t: dict(mu=1, sigma=2, nu=t**4 / 50), lambda t: stats.exponnorm(t**4 / 100, 1, 2)
    ),
    "Exponential": ScalarCase(lambda t: dict(lam=t), lambda t: stats.expon(0, 1 / t)),
    "Gamma": ScalarCase(lambda t: dict(alpha=t, beta=2), lambda t: stats.gamma(t, 0, 0.5)),
    "Gumbel": ScalarCase(lambda t: dict(mu=1, beta=t), lambda t: stats.gumbel_r(1, t)),
    "HalfCauchy": ScalarCase(lambda t: dict(beta=t), lambda t: stats.halfcauchy(0, t)),
    "HalfNormal": ScalarCase(lambda t: dict(sigma=t), lambda t: stats.halfnorm(0, t)),
    "HalfStudentT": ScalarCase(
        lambda t: dict(nu=3, sigma=t), lambda t: create_folded(stats.t(3, 0, t))
    ),
    "InverseGamma": ScalarCase(lambda t: dict(alpha=3, beta=t), lambda t: stats.invgamma(3, 0, t)),
    "Kumaraswamy": ScalarCase(lambda t: dict(a=t, b=3), lambda t: create_kumaraswamy(t, 3)),
    "Laplace": ScalarCase(lambda t: dict(mu=1, b=t), lambda t: stats.laplace(1, t)),
    "LogNormal": ScalarCase(lambda t: dict(mu=1, sigma=t), lambda t: stats.lognorm(t, 0, np.e)),
    "Logistic": ScalarCase(lambda t: dict(mu=1, s=t), lambda t: stats.logistic(1, t)),
    "LogitNormal": ScalarCase(
        lambda t: dict(mu=t - 2, sigma=1), lambda t: stats.johnsonsb(2 - t, 1)
    ),
    "Moyal": ScalarCase(lambda t: dict(mu=1, sigma=t), lambda t: stats.moyal(1, t)),
    "Normal": ScalarCase(lambda t: dict(mu=1, sigma=t), lambda t: stats.norm(1, t)),
    "Pareto": ScalarCase(lambda t: dict(alpha=t, m=2), lambda t: stats.pareto(t, 0, 2)),
    "Rice": ScalarCase(lambda t: dict(b=t, sigma=2), lambda t: stats.rice(t, 0, 2)),
    "SkewNormal": ScalarCase(
        lambda t: dict(mu=1, sigma=2, alpha=t), lambda t: stats.skewnorm(t, 1, 2)
    ),
    "SkewStudentT": ScalarCase(
        lambda t: dict(a=2, b=3, mu=1, sigma=t), lambda t: stats.jf_skew_t(2, 3, 1, t)
    ),
    "StudentT": ScalarCase(lambda t: dict(nu=4, mu=1, sigma=t), lambda t: stats.t(4, 1, t)),
    "Triangular": ScalarCase(
        lambda t: dict(lower=0, c=t, upper=4), lambda t: stats.triang(t / 4, 0, 4)
    ),
    "TruncatedNormal": ScalarCase(
        lambda t: dict(mu=0, sigma=t, lower=1), lambda t: stats.truncnorm(1 / t, np.inf, 0, t)
    ),
    "Uniform": ScalarCase(
        lambda t: dict(lower=-2, upper=30 + t / 99), lambda t: stats.uniform(-2, 32 + t / 99)
    ),
    "VonMises": ScalarCase(lambda t: dict(mu=0, kappa=t), lambda t: stats.vonmises(t)),
    "Wald": ScalarCase(lambda t: dict(mu=2, lam=t, alpha=1), lambda t: stats.invgauss(2 / t, 1, t)),
    "Weibull": ScalarCase(lambda t: dict(alpha=t, beta=2), lambda t: stats.weibull_min(t, 0, 2)),
    "Interpolated": ScalarCase(
        lambda t: dict(x_points=np.array([0.0, 1, 4]), pdf_points=np.array([0.0, 1, 0])),
        lambda t: stats.triang(0.25 + 0 * t, 0, 4),
    ),
    "Bernoulli": ScalarCase(
        lambda t: dict(p=to_probability(t)), lambda t: stats.bernoulli(to_probability(t))
    ),
    "BetaBinomial": ScalarCase(
        lambda t: dict(alpha=t, beta=2, n=9), lambda t: stats.betabinom(9, t, 2)
    ),
    "Binomial": ScalarCase(lambda t: dict(n=40, p=t / 10), lambda t: stats.binom(40, t / 10)),
    "Categorical": ScalarCase(
        lambda t: dict(p=to_probability_pair(t)), lambda t: stats.bernoulli(to_probability(t))
    ),
    "DiscreteUniform": ScalarCase(
        lambda t: dict(lower=-2, upper=7), lambda t: stats.randint(-2, 8 + 0 * t)
    ),
    "DiscreteWeibull": ScalarCase(
        lambda t: dict(q=to_probability(t), beta=0.8),
        lambda t: create_discrete_from_sf(
            lambda k: to_probability(t) ** np.maximum(np.floor(k) + 1, 0) ** 0.8
        ),
    ),
    "Geometric": ScalarCase(lambda t: dict(p=t / 8), lambda t: stats.geom(t / 8)),
    "HyperGeometric": ScalarCase(
        lambda t: dict(N=30, k=12, n=10), lambda t: stats.hypergeom(30, 12, 10 + 0 * t)
    ),
    "NegativeBinomial": ScalarCase(
        lambda t: dict(mu=t, alpha=3), lambda t: stats.nbinom(3, 3 / (3 + t))
    ),
    "OrderedLogistic": ScalarCase(
        lambda t: dict(eta=t - 1, cutpoints=[-1.0, 1, 2]),
        lambda t: create_ordinal(stats.logistic, t - 1),
    ),
    "OrderedProbit": ScalarCase(
        lambda t: dict(eta=t - 1, cutpoints=[-1.0, 1, 2]),
        lambda t: create_ordinal(stats.norm, t - 1),
    ),
    "Poisson": ScalarCase(lambda t: dict(mu=2 * t), lambda t: stats.poisson(2 * t)),
    "Mixture": ScalarCase(
        lambda t: dict(
            w=[0.25, 0.75], comp_dists=[pm.DiracDelta.dist(0.0), pm.Exponential.dist(t)]
        ),
        lambda t: create_mixture(0.25, None, stats.expon(0, 1 / t)),
    ),
    "NormalMixture": ScalarCase(
        lambda t: dict(w=to_probability_pair(t), mu=[-1, 2], sigma=1),
        lambda t: create_mixture(1 / (1 + t), stats.norm(-1), stats.norm(2)),
    ),
    "ZeroInflatedBinomial": ScalarCase(
        lambda t: dict(psi=0.75, n=20, p=t / 10),
        lambda t: create_mixture(0.25, None, stats.binom(20, t / 10)),
    ),
    "ZeroInflatedNegativeBinomial": ScalarCase(
        lambda t: dict(psi=0.75, mu=t, alpha=3),
        lambda t: create_mixture(0.25, None, stats.nbinom(3, 3 / (3 + t))),
    ),
    "ZeroInflatedPoisson": ScalarCase(
        lambda t: dict(psi=to_probability(t), mu=3),
        lambda t: create_mixture(1 - to_probability(t), None, stats.poisson(3)),
    ),
    "HurdleGamma": ScalarCase(
        lambda t: dict(psi=0.75, alpha=2, beta=t),
        lambda t: create_mixture(0.25, None, stats.gamma(2, 0, 1 / t)),
    ),
    "HurdleLogNormal": ScalarCase(
        lambda t: dict(psi=to_probability(t), mu=0, sigma=1),
        lambda t: create_mixture(1 - to_probability(t), None, stats.lognorm(1)),
    ),
    "HurdleNegativeBinomial": ScalarCase(
        lambda t: dict(psi=0.75, mu=t, alpha=3),
        lambda t: create_mixture(0.25, None, create_zero_truncated(stats.nbinom(3, 3 / (3 + t)))),
    ),
    "HurdlePoisson": ScalarCase(
        lambda t: dict(psi=0.75, mu=t),
        lambda t: create_mixture(0.25, None, create_zero_truncated(stats.poisson(t))),
    ),
}
