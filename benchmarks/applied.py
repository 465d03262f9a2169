"""Applied models on simulated data, for `evidence.py speed`. They have no known evidence."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.random import Generator
from pytensor.compile.ops import wrap_py
from scipy import integrate
from scipy.special import expit

CASES = {}


def register_case(body: Callable[[Generator], None], name: str | None = None) -> Callable:
    def build() -> pm.Model:
        with pm.Model() as model:
            body(np.random.default_rng(0))
        return model

    CASES[name or body.__name__.removeprefix("add_")] = build, None, ""
    return body


@register_case
def add_intercepts(rng: Generator, rows: int = 12_000, groups: int = 400) -> None:
    group, x = rng.integers(groups, size=rows), rng.integers(2, size=rows)
    y = rng.normal(1, 0.4, groups)[group] - 0.6 * x + rng.normal(0, 0.8, rows)
    a = pm.Normal("a", pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 1), shape=groups)
    pm.Normal("y", a[group] + pm.Normal("b", 0, 10) * x, pm.HalfNormal("sigma", 1), observed=y)


register_case(partial(add_intercepts, rows=120_000, groups=4000), "intercepts_tenfold")


@register_case
def add_slopes(rng: Generator) -> None:
    group, x = np.repeat(np.arange(18), 10), np.tile(np.arange(10.0), 18)
    y = rng.normal(250, 25, 18)[group] + rng.normal(10, 6, 18)[group] * x + rng.normal(0, 25, 180)
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(0.05))
    effects = pm.Normal("mu", [250, 0], 50) + pm.Normal("z", shape=(18, 2)) @ chol.T
    mean = effects[group, 0] + effects[group, 1] * x
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 25), observed=y)


@register_case
def add_anova(rng: Generator) -> None:
    row, column = rng.integers(4, size=120), rng.integers(9, size=120)
    y = rng.normal(0, 0.5, 4)[row] + rng.normal(0, 0.1, 9)[column] + rng.normal(3, 1, 120)
    a = pm.ZeroSumNormal("a", pm.HalfNormal("tau_a"), shape=4)
    b = pm.ZeroSumNormal("b", pm.HalfNormal("tau_b"), shape=9)
    pm.Normal("y", pm.Normal("mu", 0, 5) + a[row] + b[column], pm.HalfNormal("s", 2), observed=y)


@register_case
def add_robust(rng: Generator) -> None:
    group, x = rng.integers(15, size=200), rng.normal(size=200)
    y = rng.normal(0, 0.7, 15)[group] + x + 0.5 * rng.standard_t(3, 200)
    a = pm.Normal("a", pm.Normal("mu", 0, 5), pm.HalfNormal("tau"), shape=15)
    mean, scale = a[group] + pm.Normal("b", 0, 5) * x, pm.HalfNormal("sigma")
    pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=scale, observed=y)


@register_case
def add_overdispersed(rng: Generator) -> None:
    group, x = np.repeat(np.arange(60), 4), rng.normal(size=(240, 3))
    rate = np.exp(1.5 + x @ [0.3, -0.2, 0] + rng.normal(0, 0.5, 60)[group])
    y = rng.negative_binomial(6, 6 / (6 + rate))
    u = pm.Normal("u", pm.Normal("mu", 0, 5), pm.HalfNormal("tau"), shape=60)
    mean = pt.exp(u[group] + x @ pm.Normal("b", shape=3))
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Gamma("alpha", 2, 0.2), observed=y)


@register_case
def add_binary_slopes(rng: Generator) -> None:
    group, x = np.repeat(np.arange(40), 20), rng.normal(size=800)
    y = rng.binomial(1, expit(rng.normal(0.3, 0.8, 40)[group] + rng.normal(1, 0.5, 40)[group] * x))
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1))
    effects = pm.Normal("mu", 0, 2, shape=2) + pm.Normal("z", shape=(40, 2)) @ chol.T
    pm.Bernoulli("y", logit_p=effects[group, 0] + effects[group, 1] * x, observed=y)


@register_case
def add_crossed_binary(rng: Generator) -> None:
    person, item = np.divmod(np.arange(40 * 24), 24)
    x = rng.choice([-0.5, 0.5], person.size)
    y = rng.binomial(1, expit(rng.normal(0.5, 0.8, 40)[person] + rng.normal(0, 0.5, 24)[item] + x))
    u = pm.HalfNormal("tau_u") * pm.Normal("u", shape=40)
    v = pm.HalfNormal("tau_v") * pm.Normal("v", shape=24)
    fixed = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x
    pm.Bernoulli("y", logit_p=fixed + u[person] + v[item], observed=y)


@register_case
def add_item_response(rng: Generator) -> None:
    logits = rng.normal(size=(300, 1)) * rng.lognormal(0, 0.3, 6) - rng.normal(size=6)
    ability, slope = pm.Normal("ability", shape=(300, 1)), pm.LogNormal("slope", 0, 0.5, shape=6)
    logit_p = ability * slope - pm.Normal("difficulty", 0, 2, shape=6)
    pm.Bernoulli("y", logit_p=logit_p, observed=rng.binomial(1, expit(logits)))


@register_case
def add_ordinal(rng: Generator) -> None:
    x = rng.normal(size=(400, 3))
    y = np.digitize(x @ [1, -0.5, 0] + rng.logistic(size=400), [-1, 0.2, 1.5])
    cuts = pm.Normal(
        "cuts", 0, 3, shape=3, transform=pm.distributions.transforms.ordered, initval=[-1, 0, 1]
    )
    pm.OrderedLogistic("y", x @ pm.Normal("b", 0, 2, shape=3), cuts, compute_p=False, observed=y)


@register_case
def add_wide_logistic(rng: Generator) -> None:
    x = rng.normal(size=(600, 50))
    y = rng.binomial(1, expit(x @ rng.normal(0, 0.3, 50)))
    pm.Bernoulli("y", logit_p=x @ pm.Normal("b", 0, pm.HalfNormal("tau"), shape=50), observed=y)


@register_case
def add_count_series(rng: Generator) -> None:
    y = rng.poisson(np.exp(1.5 + rng.normal(0, 0.1, 120).cumsum()))
    steps = pm.HalfNormal("tau", 0.5) * pm.Normal("z", shape=120)
    pm.Poisson("y", pt.exp(pm.Normal("start", 0, 3) + steps.cumsum()), observed=y)


@register_case
def add_state_space(rng: Generator) -> None:
    y = rng.normal(0, 0.3, 500).cumsum() + rng.normal(size=500)
    start = pm.Normal.dist(0, 5)
    level = pm.GaussianRandomWalk("level", sigma=pm.HalfNormal("tau"), init_dist=start, shape=500)
    pm.Normal("y", level, pm.HalfNormal("sigma", 2), observed=y)


@register_case
def add_volatility(rng: Generator) -> None:
    y = rng.normal(0, np.exp(rng.normal(0, 0.1, 300).cumsum()))
    start, step = pm.Normal.dist(0, 2), pm.Exponential("step", 10)
    level = pm.GaussianRandomWalk("level", sigma=step, init_dist=start, shape=300)
    pm.Normal("y", 0, pt.exp(level), observed=y)


@register_case
def add_moving_average(rng: Generator) -> None:
    y = np.convolve(rng.normal(size=201), [1, 0.5], "valid") + 1
    errors = pytensor.scan(
        lambda value, last, mu, theta: value - mu - theta * last,
        sequences=[pt.as_tensor(y)],
        outputs_info=[np.float64(0)],
        non_sequences=[pm.Normal("mu", 0, 5), pm.Uniform("theta", -1, 1)],
        return_updates=False,
    )
    pm.Normal("y", y - errors, pm.HalfNormal("sigma", 2), observed=y)


@register_case
def add_gp_marginal(rng: Generator) -> None:
    x = np.sort(rng.uniform(0, 10, (60, 1)), axis=0)
    kernel = pm.HalfNormal("amp", 2) ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("ell", 3, 1))
    y, noise = np.sin(x[:, 0]) + rng.normal(0, 0.3, 60), pm.HalfNormal("sigma")
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, noise)


@register_case
def add_gp_binary(rng: Generator) -> None:
    x = np.linspace(0, 10, 50)[:, None]
    kernel = pm.HalfNormal("amp", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("ell", 4, 2))
    f = pm.gp.Latent(cov_func=kernel).prior("f", x)
    pm.Bernoulli("y", logit_p=f, observed=rng.binomial(1, expit(2 * np.sin(x[:, 0]))))


@register_case
def add_three_components(rng: Generator) -> None:
    y = rng.normal(rng.choice([-4, 0, 5], 150, p=[0.3, 0.5, 0.2]))
    weights, means = pm.Dirichlet("w", np.ones(3)), pm.Normal("mu", 0, 5, shape=3)
    pm.NormalMixture("y", weights, means, pm.HalfNormal("sigma", 2), observed=y)


@register_case
def add_epidemic(rng: Generator) -> None:
    """An ODE that SciPy solves, so the model has no gradient."""

    def simulate_infections(rates: np.ndarray) -> np.ndarray:
        def compute_derivatives(state: np.ndarray, _: float) -> list[float]:
            new = rates[0] * state[0] * state[1]
            return [-new, new - rates[1] * state[1]]

        return integrate.odeint(compute_derivatives, [0.99, 0.01], np.arange(15.0))[1:, 1]

    y = rng.poisson(700 * simulate_infections(np.array([1.6, 0.5])))
    curve = wrap_py([pt.dvector], [pt.dvector])(simulate_infections)(
        pm.LogNormal("rates", 0, 0.7, shape=2)
    )
    pm.Poisson("y", 700 * pt.specify_shape(curve, 14), observed=y)
