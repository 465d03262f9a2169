"""The integral over a linear model's variance ratios g, as weighted nodes in log g.

One g uses the trapezoid rule. Several use adaptive importance sampling on randomized Sobol points.
The proposal is a mixture, with a component at each mode and at points of excessive weight.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.anova.exact.proposal import (
    MAX_LOG_G,
    ProductProposal,
    compute_min_log_g,
    evaluate_posterior,
    find_modes,
)
from bayeszoo.inference.families.anova.normal_equations import JITTER
from bayeszoo.inference.families.anova.problem import Submodel
from bayeszoo.inference.families.anova.reference_priors import MIN_RESIDUAL_FRACTION
from bayeszoo.inference.sampling.qmc import SobolNet

TARGET_ERROR = 5e-4  # of a log evidence, so that a Bayes factor is within 0.1%
MIN_REPORTED_JITTER_ERROR = 1e-6  # nats; a smaller error is reported as 0

MAX_GRID_STEP = 0.3  # in log g
MAX_NODE_LOG_DEFICIT = 30  # nats below the maximum; lower grid nodes are dropped

SOBOL_BITS = 30
REPLICATE_COUNT = 16  # independent digital shifts, whose variance gives the standard error
INITIAL_POINTS = 64  # per replicate
MAX_POINTS = 2**16  # per replicate, which bounds the run time
CONVERGENCE_RATE = 0.75  # the error is assumed to scale as the point count to minus this exponent
MAX_COMPONENTS = 24  # each one is evaluated at every point
MAX_RELATIVE_WEIGHT = 2  # times the mean weight, per dimension; a larger weight adds a component
MODE_TEMPERING = 0.3
TAIL_TEMPERING = 0.7


class RatioNodes(NamedTuple):
    """A discrete approximation of the posterior of log g.

    Attributes:
        log_bayes_factor: Against the model with no effects.
        error: The standard error of `log_bayes_factor`.
        log_g: The nodes, of shape (nodes, ratios).
        weights: Their probabilities.
        log_squares: The log of the residual fraction of y's sum of squares, at each node.
    """

    log_bayes_factor: float
    error: float
    log_g: np.ndarray
    weights: np.ndarray
    log_squares: np.ndarray


class ImportanceSample(NamedTuple):
    """Points ordered by replicate. `responsibilities` has the shape (components, points)."""

    points: np.ndarray
    log_weights: np.ndarray
    log_squares: np.ndarray
    responsibilities: np.ndarray


def integrate_ratios(submodel: Submodel, seed: list[int], refinement: int = 1) -> RatioNodes:
    """Integrate over the g of `submodel`. `refinement` multiplies the minimum node count."""
    if not len(submodel.sizes):
        return RatioNodes(0.0, 0.0, np.empty((1, 0)), np.ones(1), np.zeros(1))
    if len(submodel.sizes) == 1:
        nodes = _integrate_by_trapezoid(submodel, refinement)
    else:
        nodes = _integrate_by_importance_sampling(submodel, seed, refinement)

    residual_fraction = np.exp(nodes.log_squares[nodes.weights.argmax()])
    if residual_fraction < MIN_RESIDUAL_FRACTION:
        raise InputError(
            f"{' + '.join(submodel.slopes + submodel.factors)} fits "
            f"{submodel.design.formula.response!r} exactly, which leaves no noise to test it "
            f"against"
        )
    jitter_error = submodel.degrees_of_freedom * JITTER / residual_fraction
    if jitter_error <= MIN_REPORTED_JITTER_ERROR:
        return nodes
    return nodes._replace(error=float(np.hypot(nodes.error, jitter_error)))


def _integrate_by_trapezoid(submodel: Submodel, refinement: int) -> RatioNodes:
    """Integrate over a single log g, with a step below its posterior standard deviation."""
    step = min(MAX_GRID_STEP, 1 / np.sqrt(submodel.sizes[0] + 1)) / refinement
    log_g = np.arange(compute_min_log_g(submodel)[0], MAX_LOG_G, step)[:, None]
    log_densities, log_squares = evaluate_posterior(submodel, log_g)
    max_log_density = log_densities.max()
    mask = log_densities > max_log_density - MAX_NODE_LOG_DEFICIT
    weights = np.exp(log_densities[mask] - max_log_density)
    log_integral = float(max_log_density + np.log(step * weights.sum()))
    return RatioNodes(log_integral, 0.0, log_g[mask], weights / weights.sum(), log_squares[mask])


@cache
def _get_sobol_net(dimension: int, count: int) -> SobolNet:
    """Return the net of `count` points that all submodels of this `dimension` share."""
    return SobolNet(dimension, count, rng=0, bits=SOBOL_BITS)


def _draw_importance_sample(
    submodel: Submodel,
    components: list[ProductProposal],
    counts: np.ndarray,
    rng: np.random.Generator,
) -> ImportanceSample:
    """Draw `counts` points per replicate from `components`, weighted by the mixture density."""
    dimension = len(submodel.sizes)
    component_points = []
    for component, count in zip(components, counts.tolist(), strict=True):
        net = _get_sobol_net(dimension, count)
        uniforms = net.apply_shifts(net.draw_shifts(REPLICATE_COUNT, rng))
        replicates = component.transform_uniforms(uniforms)
        component_points.append(replicates.reshape(REPLICATE_COUNT, count, dimension))
    points = np.concatenate(component_points, axis=1).reshape(-1, dimension)

    log_densities = np.array([component.compute_log_density(points) for component in components])
    log_densities += np.log(counts / counts.sum())[:, None]
    max_log_density = log_densities.max(axis=0)
    densities = np.exp(log_densities - max_log_density)
    mixture_density = densities.sum(axis=0)
    posterior = evaluate_posterior(submodel, points)
    log_weights = posterior.log_density - max_log_density - np.log(mixture_density)
    return ImportanceSample(points, log_weights, posterior.log_squares, densities / mixture_density)


def _integrate_by_importance_sampling(
    submodel: Submodel, seed: list[int], refinement: int
) -> RatioNodes:
    """Adapt the proposal and enlarge the sample until `TARGET_ERROR` or `MAX_POINTS` is reached."""
    rng = np.random.default_rng(seed)
    components = [ProductProposal(submodel, mode, MODE_TEMPERING) for mode in find_modes(submodel)]
    mixture_weights = np.full(len(components), 1 / len(components))
    point_budget = float(INITIAL_POINTS * refinement)
    max_relative_weight = MAX_RELATIVE_WEIGHT * len(submodel.sizes)
    previous_error_constant = np.inf
    while True:
        counts = 2 ** np.maximum(np.log2(point_budget * mixture_weights).round(), 2).astype(int)
        sample = _draw_importance_sample(submodel, components, counts, rng)
        max_log_weight = sample.log_weights.max()
        weights = np.exp(sample.log_weights - max_log_weight)
        replicate_means = weights.reshape(REPLICATE_COUNT, -1).mean(axis=1)
        error = float(replicate_means.std(ddof=1) / replicate_means.mean() / REPLICATE_COUNT**0.5)
        weights /= weights.sum()

        # A round that misses the largest weights underestimates its error, so the previous
        # round's error, extrapolated to this sample size, is a lower bound.
        error_reduction = len(weights) ** CONVERGENCE_RATE
        reported_error = max(error, previous_error_constant / error_reduction)
        previous_error_constant = error * error_reduction
        if reported_error <= TARGET_ERROR or point_budget >= MAX_POINTS:
            log_integral = float(max_log_weight + np.log(replicate_means.mean()))
            return RatioNodes(
                log_integral, reported_error, sample.points, weights, sample.log_squares
            )

        mixture_weights = sample.responsibilities @ weights
        if len(weights) * weights.max() > max_relative_weight and len(components) < MAX_COMPONENTS:
            centre = sample.points[weights.argmax()]
            components.append(ProductProposal(submodel, centre, TAIL_TEMPERING))
            mixture_weights = np.append(mixture_weights, 0.5 / len(components))
            point_budget *= 1.5
        else:
            doubling_count = np.clip(np.ceil(1.25 * np.log2(error / TARGET_ERROR)), 1, 3)
            point_budget *= 2**doubling_count
        mixture_weights = mixture_weights / mixture_weights.sum()
        point_budget = min(point_budget, MAX_POINTS)
