"""Gaussian approximations to a smooth posterior, in PyMC's unconstrained variables."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import clone_replace
from scipy import optimize, stats

from bayeszoo.inference.core.draws import Approximation, SamplerRun
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.general.space.priors import get_known_log_mass
from bayeszoo.inference.numerics.batches import estimate_hessian
from bayeszoo.inference.utils.suppression import pymc_lock

ADVI_STEPS = 20_000
LEARNING_RATES = (0.03, 0.0003)
LAPLACE_STARTS = 8


class _Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


@pymc_lock()
def fit_approximation(
    model: Model, method: str, shape: tuple[int, int], rng: np.random.Generator
) -> SamplerRun:
    """Fit a Gaussian by `method`, and return its ELBO and draws of `shape` (chain, draw)."""
    if model.no_gradient:
        raise InputError(f"{method} cannot fit this model: {model.no_gradient}. Use MCMC")
    graph = model.pymc
    if graph.discrete_value_vars or not graph.free_RVs:
        raise InputError(f"{method} needs free variables, all of them continuous. Use MCMC")
    start = graph.initial_point(int(rng.integers(2**30)))
    snapshot = model.graph.snapshot
    joint = snapshot.build_unconstrained_density()
    inputs = snapshot.placeholders
    flat = joint.point
    log_joint = joint.log_prior + joint.log_likelihood + joint.log_jacobian_and_potentials
    log_joint -= sum(
        get_known_log_mass(rv, graph, value.type.shape) or 0 for rv, value in inputs.items()
    )
    constrained = clone_replace(
        snapshot.bind_all_variables([graph[name] for name in model.layout.shapes]),
        dict(zip(inputs.values(), joint.values, strict=True)),
    )
    if method == "laplace":
        initial_point = np.concatenate(
            [start[variable.name].ravel() for variable in graph.value_vars]
        )
        mean, covariance = _fit_laplace(
            pm.compile([flat], [-log_joint, -pt.grad(log_joint, flat)]), initial_point, rng
        )
    else:
        mean, covariance = _fit_advi(graph, method, rng)
    gaussian = stats.multivariate_normal(
        mean, stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
    )
    points = gaussian.rvs(shape[0] * shape[1], rng).reshape(-1, len(mean))
    evaluate = pm.compile([flat], [log_joint, *constrained])
    log_densities, *values = map(np.array, zip(*map(evaluate, points), strict=True))
    log_weights = log_densities - gaussian.logpdf(points)
    draws = {
        name: array.reshape(*shape, *array.shape[1:])
        for name, array in zip(model.layout.shapes, values, strict=True)
    }
    return SamplerRun(
        draws,
        approximation=Approximation(
            method, float(log_weights.mean()), float(stats.sem(log_weights))
        ),
    )


def _fit_advi(graph: pm.Model, method: str, rng: np.random.Generator) -> _Gaussian:
    """Run PyMC's ADVI, with a decaying learning rate that averages out the gradient noise."""
    rates = np.geomspace(*LEARNING_RATES, ADVI_STEPS + 1)
    rate = pytensor.shared(rates[0])
    try:
        fitted = pm.fit(
            ADVI_STEPS,
            method,
            model=graph,
            random_seed=int(rng.integers(2**30)),
            obj_optimizer=pm.adam(learning_rate=rate),
            callbacks=[lambda _, __, step: rate.set_value(rates[step])],
            progressbar=False,
        )
    except FloatingPointError:
        raise InputError(f"{method} diverged on this model. Use MCMC") from None
    if len(fitted.hist) < ADVI_STEPS:  # PyMC swallows Ctrl-C
        raise KeyboardInterrupt
    indices = np.arange(fitted.ddim)
    order = np.concatenate(
        [indices[fitted.groups[0].ordering[value.name][1]] for value in graph.value_vars]
    )
    return _Gaussian(fitted.mean.eval()[order], fitted.cov.eval()[np.ix_(order, order)])


def _fit_laplace(
    loss: Callable[[np.ndarray], list[np.ndarray]],
    initial_point: np.ndarray,
    rng: np.random.Generator,
) -> _Gaussian:
    """Return the Laplace approximation at the best of LAPLACE_STARTS minimizations of `loss`.

    `loss` returns the negative log density and its gradient. The starts are jittered, since a
    symmetric model's `initial_point` is often a saddle.
    """
    starts = initial_point + rng.normal(0, 0.5, (LAPLACE_STARTS, len(initial_point)))
    results = (optimize.minimize(loss, start, jac=True, method="BFGS") for start in starts)
    best = min(results, key=lambda result: np.nan_to_num(result.fun, nan=np.inf))
    steps = 1e-6 * np.sqrt(np.abs(np.diag(best.hess_inv)))
    hessian = estimate_hessian(lambda x: loss(x)[1], best.x, steps)
    if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian).min() > 0):
        raise InputError("the Hessian at the posterior's mode is not negative definite. Use MCMC")
    return _Gaussian(best.x, np.linalg.inv(hessian))
