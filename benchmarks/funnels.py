"""Centred hierarchies and curved ridges whose evidence is known: `evidence.py accuracy funnels.py`.

In each, the latent variables can be integrated out by hand, which leaves one or two parents.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

HALF_NORMAL = stats.halfnorm()


class Funnel(NamedTuple):
    """A hierarchical model, with the log likelihood of its hyperparameters and their `priors`."""

    add_variables: Callable[[], object]
    priors: Sequence[Any]
    compute_collapsed_likelihood: Callable[..., np.ndarray]

    def build(self) -> pm.Model:
        with pm.Model() as model:
            self.add_variables()
        return model

    def truth(self) -> float:
        """The trapezoid rule in the logits of the priors' quantiles."""
        logits = np.linspace(-18, 18, 241 if len(self.priors) > 1 else 721)
        log_weights = stats.logistic.logpdf(logits) + np.log(logits[1] - logits[0])
        parents = np.meshgrid(*(prior.ppf(special.expit(logits)) for prior in self.priors))
        log_weight = sum(np.meshgrid(*[log_weights] * len(self.priors)))
        return float(special.logsumexp(self.compute_collapsed_likelihood(*parents) + log_weight))


def noise(size: int) -> np.ndarray:
    return np.random.default_rng(3).normal(size=size)


def build_gaussian_likelihood(
    y: np.ndarray, shape: np.ndarray, base: np.ndarray
) -> Callable[..., np.ndarray]:
    """The log density of y ~ N(0, scale² shape + floor² base), by diagonalising both at once."""
    root = np.linalg.cholesky(base)
    values, vectors = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, shape).T))
    turned = vectors.T @ np.linalg.solve(root, y)

    def log_density(scale: Any, floor: Any = 1.0) -> np.ndarray:
        variances = np.multiply.outer(scale**2, values.clip(0)) + np.asarray(floor)[..., None] ** 2
        log_terms = stats.norm.logpdf(turned, 0, np.sqrt(variances))
        return log_terms.sum(axis=-1) - np.log(root.diagonal()).sum()

    return log_density


def log_rising(start: np.ndarray, count: int) -> np.ndarray:
    """Log Γ(start + count) − log Γ(start), without their cancellation."""
    return np.log(np.add.outer(start, np.arange(count))).sum(axis=-1)


def beta_binomial(groups: int, trials: int) -> Funnel:
    y = np.random.default_rng(1).binomial(trials, 0.3, groups)

    def add_variables() -> None:
        mean, size = pm.Beta("mean", 2, 4), pm.Pareto("size", 0.5, 1)
        rates = pm.Beta("rates", mean * size, (1 - mean) * size, shape=groups)
        pm.Binomial("y", trials, rates, observed=y)

    def compute_collapsed_likelihood(mean: np.ndarray, size: np.ndarray) -> np.ndarray:
        a, b = mean * size, (1 - mean) * size
        log_terms = sum(log_rising(a, k) + log_rising(b, trials - k) for k in y)
        return log_terms - groups * log_rising(size, trials) + np.log(special.comb(trials, y)).sum()

    return Funnel(
        add_variables, [stats.beta(2, 4), stats.pareto(0.5)], compute_collapsed_likelihood
    )


def gamma_poisson() -> Funnel:
    y = np.random.default_rng(3).poisson(5, 12)

    def add_variables() -> None:
        mean, sd = pm.LogNormal("mean", 1.5, 0.3), pm.HalfNormal("sd", 2)
        pm.Poisson("y", pm.Gamma("rates", mu=mean, sigma=sd, shape=len(y)), observed=y)

    def compute_collapsed_likelihood(mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        a, b = (mean / sd) ** 2, mean / sd**2
        log_terms = sum(log_rising(a, k) - a * np.log1p(1 / b) - k * np.log1p(b) for k in y)
        return log_terms - special.gammaln(y + 1).sum()

    return Funnel(
        add_variables,
        [stats.lognorm(0.3, scale=np.exp(1.5)), stats.halfnorm(0, 2)],
        compute_collapsed_likelihood,
    )


def walk_from_zero(scale: Any, size: int) -> Any:
    start = pm.Normal.dist(0, scale)
    return pm.GaussianRandomWalk("walk", 0, scale, init_dist=start, steps=size - 1)


def random_walk(size: int) -> Funnel:
    y, steps = noise(size), np.tri(size)

    def add_variables() -> None:
        pm.Normal("y", walk_from_zero(pm.HalfNormal("scale"), size), 1, observed=y)

    return Funnel(
        add_variables, [HALF_NORMAL], build_gaussian_likelihood(y, steps @ steps.T, np.eye(size))
    )


def local_level(size: int = 40) -> Funnel:
    """Two necks: a walk that stands still, and one that passes through every point."""
    y, steps = 0.5 * noise(size).cumsum() + 0.4 * noise(2 * size)[size:], np.tri(size)

    def add_variables() -> None:
        scale, error = pm.HalfNormal("scale"), pm.HalfNormal("error")
        pm.Normal("y", walk_from_zero(scale, size), error, observed=y)

    return Funnel(
        add_variables,
        [HALF_NORMAL] * 2,
        build_gaussian_likelihood(y, steps @ steps.T, np.eye(size)),
    )


def build_autoregression(size: int = 15) -> Funnel:
    y, lags = noise(size), np.tril(0.7 ** abs(np.subtract.outer(range(size), range(size))))

    def add_variables() -> None:
        scale = pm.HalfNormal("scale")
        path = pm.AR("path", [0.7], scale, init_dist=pm.Normal.dist(0, scale), steps=size - 1)
        pm.Normal("y", path, 1, observed=y)

    return Funnel(
        add_variables, [HALF_NORMAL], build_gaussian_likelihood(y, lags @ lags.T, np.eye(size))
    )


def spatial_field(size: int = 10) -> Funnel:
    y, identity = 0.8 * noise(size), np.eye(size)
    ring = np.roll(identity, 1, axis=0) + np.roll(identity, -1, axis=0)

    def add_variables() -> None:
        field = pm.CAR("field", np.zeros(size), ring, 0.8, pm.HalfNormal("scale") ** -2)
        pm.Normal("y", field, 1, observed=y)

    shape = np.linalg.inv(2 * identity - 0.8 * ring)
    return Funnel(add_variables, [HALF_NORMAL], build_gaussian_likelihood(y, shape, identity))


def measurement_error(size: int, one_by_one: bool = False, vague: bool = False) -> Funnel:
    """The neck comes from the likelihood, so no non-centring of a prior removes it."""
    y = noise(size)

    def add_variables() -> None:
        error = pm.LogNormal("error", 0, 10) if vague else pm.HalfNormal("error")
        if one_by_one:
            true = pt.stack([pm.Normal(f"true{index}") for index in range(size)])
        else:
            true = pm.Normal("true", shape=size)
        pm.Normal("y", true, error, observed=y)

    prior = stats.lognorm(10) if vague else HALF_NORMAL
    return Funnel(add_variables, [prior], build_gaussian_likelihood(y, np.eye(size), np.eye(size)))


def build_product(terms: int, sd: float) -> Funnel:
    """A thin, curved ridge, or a sheet if there are several terms."""

    def add_variables() -> None:
        a, b = (pm.Normal(name, 0, 3, shape=terms) for name in "ab")
        pm.Normal("y", (a * b).sum(), sd, observed=2.0)

    def compute_collapsed_likelihood(length: np.ndarray) -> np.ndarray:
        return stats.norm.logpdf(2, 0, np.hypot(3 * length, sd))

    return Funnel(add_variables, [stats.chi(terms, scale=3)], compute_collapsed_likelihood)


def latent_process(size: int = 10) -> Funnel:
    x = np.linspace(0, 1, size)
    y, gaps = x + 0.5 * noise(size), np.subtract.outer(x, x) ** 2 / 2

    def add_variables() -> None:
        covariance = pt.exp(-gaps / pm.LogNormal("length", -1) ** 2) + 1e-6 * np.eye(size)
        pm.Normal("y", pm.MvNormal("f", np.zeros(size), covariance), 0.5, observed=y)

    @np.vectorize
    def compute_collapsed_likelihood(length: float) -> float:
        covariance = np.exp(-gaps / length**2) + (0.25 + 1e-6) * np.eye(size)
        return stats.multivariate_normal.logpdf(y, cov=covariance)

    return Funnel(add_variables, [stats.lognorm(1, scale=np.exp(-1))], compute_collapsed_likelihood)


FUNNELS = {
    "beta_binomial8": beta_binomial(8, 20),
    "beta_binomial40": beta_binomial(40, 14),
    "gamma_poisson": gamma_poisson(),
    "random_walk20": random_walk(20),
    "random_walk200": random_walk(200),
    "local_level": local_level(),
    "autoregression": build_autoregression(),
    "spatial_field": spatial_field(),
    "measurement_error30": measurement_error(30),
    "scalars4": measurement_error(4, one_by_one=True),
    "product": build_product(1, 0.003),
    "sheet": build_product(2, 0.1),
    "latent_process": latent_process(),
}
CASES = {name: (funnel.build, funnel.truth(), "quadrature") for name, funnel in FUNNELS.items()}
