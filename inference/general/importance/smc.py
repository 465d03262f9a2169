"""Sequential Monte Carlo with adaptive tempering, for more modes than a search can enumerate."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from bayeszoo.inference.general.importance.integrand import Integrand
from bayeszoo.inference.general.importance.weighted_sample import CHAIN_COUNT, MAX_POSTERIOR_DRAWS
from bayeszoo.inference.general.integral import Integral
from bayeszoo.inference.general.proposals.proposal import MIN_LOG_VALUE, Component
from bayeszoo.inference.general.protocol import NotApplicableError
from bayeszoo.inference.sampling.weights import compute_effective_sample_size, resample_systematic
from bayeszoo.inference.utils.deadline import check_deadline

# Populations are resampled separately, and the variance between them gives the standard error.
POPULATION_COUNT = 32
# Particles in each population in the first round. Each later round has 4 times more.
INITIAL_POPULATION_SIZE = 256
MAX_ROUNDS = 4
# Effective sample size for each particle that one step in temperature preserves.
TARGET_EFFICIENCY = 0.7
SWEEPS_PER_LEVEL = 3
# A schedule with more temperature levels is taken not to converge.
MAX_TEMPERATURE_LEVELS = 500
# Random-walk steps range from the width of the population down to this fraction, for narrow modes.
MIN_RELATIVE_STEP = 1e-3
# In array entries. A round that is predicted to cost more is not started.
MAX_ROUND_COST = 3e11


class Particles(NamedTuple):
    """Points (particle, column), with log reference density and log(integrand / reference)."""

    points: np.ndarray
    log_reference: np.ndarray
    log_ratios: np.ndarray


class SMCRun(NamedTuple):
    """Each population's estimate of the log integral, and the final points of all populations."""

    log_masses: np.ndarray
    points: np.ndarray
    evaluation_count: int


def choose_temperature_step(log_ratios: np.ndarray, max_step: float) -> float:
    """Return the increase in inverse temperature, up to `max_step`, with `TARGET_EFFICIENCY`."""
    log_ratios = log_ratios[log_ratios > -np.inf]

    def compute_excess_sample_size(log_step: float) -> float:
        weights = special.softmax(np.exp(log_step) * log_ratios)
        return compute_effective_sample_size(weights) - TARGET_EFFICIENCY * log_ratios.size

    if compute_excess_sample_size(np.log(max_step)) > 0:
        return max_step
    log_step = optimize.brentq(compute_excess_sample_size, -700, np.log(max_step), xtol=0.01)
    return float(np.exp(log_step))


def resample_populations(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return flat indices by systematic resampling in each row of `log_weights`."""
    population_size = log_weights.shape[1]
    indices = [
        population * population_size + resample_systematic(weights, population_size, rng.random())
        for population, weights in enumerate(special.softmax(log_weights, axis=1))
    ]
    return np.concatenate(indices)


def run_smc(
    integrand: Integrand, reference: Component, population_size: int, rng: np.random.Generator
) -> SMCRun:
    """Temper from `reference` to `integrand`, with single-column random-walk Metropolis moves."""
    count = POPULATION_COUNT * population_size
    dimension = len(reference.mean)

    def evaluate_particles(points: np.ndarray) -> Particles:
        log_reference = reference.compute_log_density(points)
        estimate = integrand.estimate_log_density(points, rng if integrand.is_stochastic else None)
        log_ratios = estimate.log_density - log_reference
        log_ratios = np.where(estimate.log_density < np.inf, log_ratios, -np.inf)
        return Particles(points, log_reference, log_ratios)

    current = evaluate_particles(
        reference.transform_uniforms(rng.random(count), rng.random((count, dimension)))
    )
    log_masses = np.zeros(POPULATION_COUNT)
    inverse_temperature = 0.0
    level_count = 0
    while inverse_temperature < 1:
        if level_count > MAX_TEMPERATURE_LEVELS or current.log_ratios.max() == -np.inf:
            raise NotApplicableError(
                f"SMC did not reach the posterior after {level_count} temperature levels "
                f"(inverse temperature {inverse_temperature:.2g})."
            )
        remaining = 1 - inverse_temperature
        step = choose_temperature_step(current.log_ratios, remaining)
        inverse_temperature = 1.0 if step == remaining else inverse_temperature + step
        level_count += 1
        check_deadline(
            f"tempering {count:,} particles, at inverse temperature {inverse_temperature:.2g}"
        )
        log_weights = (step * current.log_ratios).reshape(POPULATION_COUNT, population_size)
        log_weights = log_weights.clip(MIN_LOG_VALUE)
        log_masses += special.logsumexp(log_weights, axis=1, b=1 / population_size)
        indices = resample_populations(log_weights, rng)
        current = Particles(*(array[indices] for array in current))

        upper_quartile, lower_quartile = np.quantile(current.points, [0.75, 0.25], axis=0)
        widths = 2 * (upper_quartile - lower_quartile)
        for column in SWEEPS_PER_LEVEL * list(range(dimension)):
            step_sizes = widths[column] * MIN_RELATIVE_STEP ** rng.random(count) ** 2
            proposed_points = current.points.copy()
            proposed_points[:, column] += step_sizes * rng.standard_normal(count)
            proposed = evaluate_particles(proposed_points)
            log_acceptance_ratio = (
                proposed.log_reference
                - current.log_reference
                + inverse_temperature * (proposed.log_ratios - current.log_ratios)
            )
            accepted = log_acceptance_ratio > -rng.exponential(size=count)
            for current_array, proposed_array in zip(current, proposed, strict=True):
                current_array[accepted] = proposed_array[accepted]
    return SMCRun(log_masses, current.points, count * level_count * SWEEPS_PER_LEVEL * dimension)


def iterate_smc_estimates(
    integrand: Integrand,
    prior_draws: np.ndarray,
    min_log_mass: float,
    likelihood_mask: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[Integral]:
    """Yield SMC estimates of the log integral of `integrand`, from growing populations.

    The reference distribution is fitted to the quantiles of `prior_draws`. An estimate below
    `min_log_mass` fails the diagnostics.
    """
    lower, median, upper = np.quantile(prior_draws, [0.16, 0.5, 0.84], axis=0)
    reference = Component(1.0, median, np.diag(upper - lower) / 2)
    draws_per_population = MAX_POSTERIOR_DRAWS // POPULATION_COUNT
    for round_index in range(MAX_ROUNDS):
        population_size = INITIAL_POPULATION_SIZE * 4**round_index
        run = run_smc(integrand, reference, population_size, rng)
        if run.log_masses.max() < MIN_LOG_VALUE / 10:
            raise NotApplicableError("Every SMC population lost all of its weight.")

        population_weights = special.softmax(run.log_masses)
        first_rows = population_size * np.arange(POPULATION_COUNT)[:, None]
        rows = first_rows + rng.permutation(population_size)[:draws_per_population]
        draws = integrand.estimate_log_density(run.points[rows.ravel()], rng)
        draw_weights = np.repeat(population_weights, draws_per_population) / draws_per_population
        resampled = np.sort(rng.choice(rows.size, rows.size, p=draw_weights))
        estimate = Integral.from_replicates(
            "tempering",
            log_weights=np.tile(run.log_masses[:, None], draws_per_population),
            log_likelihoods=draws.terms[:, likelihood_mask > 0].sum(axis=1).reshape(rows.shape),
            # The mass of a mode that few populations find is underestimated.
            unseen_error=population_weights.max() - population_weights.mean(),
            target=integrand.full_target,
            points=draws.full_points[resampled].reshape(
                CHAIN_COUNT, -1, draws.full_points.shape[1]
            ),
        )
        effective_population_count = compute_effective_sample_size(population_weights)
        diagnostics_passed = (
            effective_population_count > POPULATION_COUNT / 2 and estimate.log_mass > min_log_mass
        )
        yield replace(estimate, diagnostics_passed=diagnostics_passed, multimodal=True)
        if 4 * run.evaluation_count * integrand.cost > MAX_ROUND_COST:
            return
