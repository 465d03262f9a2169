"""The evidence by annealed importance sampling (AIS; Neal 2001), with HMC transitions.

A pilot run fixes the temperature schedule and the step sizes, so the weights of the main run are
unbiased. Particles start from the prior, so symmetric modes need not be counted.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.sampling.hmc import (
    Flow,
    LogLikelihood,
    Particles,
    adapt_step_size,
    count_leapfrog_steps,
    update_particles,
)
from bayeszoo.inference.sampling.importance import WeightedSample, estimate_importance_evidence
from bayeszoo.inference.utils.arguments import create_rng

PILOT_PARTICLE_COUNT = 24
PILOT_LOG_WEIGHT_SD = 0.6  # nats per level, which sets the pilot run's temperature increments
PILOT_UPDATES_PER_LEVEL = 2
PILOT_INITIAL_STEP_SIZE = 0.5
PILOT_ADAPTATION_RATE = 1.0
PARTICLES_PER_BATCH = 128
MAX_BATCHES = 16  # bounds the run when `target_error` is out of reach
MAX_LEAPFROG_STEPS = 12  # per level; many short trajectories anneal better than a few long ones
TARGET_LOG_WEIGHT_VARIANCE = 0.3  # nats², if each transition mixed perfectly
MIN_LEVELS = 20  # added to the number that the target variance requires
MAX_OPERATIONS = 3e12  # in the units of `LogLikelihood.cost`: about two minutes


class TemperatureSchedule(NamedTuple):
    """The inverse temperature and step size of each level, and the operations in one batch."""

    inverse_temperatures: np.ndarray
    step_sizes: np.ndarray
    operations_per_batch: float


def estimate_ais_evidence(
    model: Model,
    likelihood: LogLikelihood,
    convert_to_draws: Callable[[np.ndarray, np.random.Generator], Draws],
    seed: int,
    target_error: float | None,
    flow: Flow | None = None,
) -> Evidence:
    """Estimate the log evidence of `model` by annealed importance sampling.

    Args:
        likelihood: Its expectation under the standard normal must be the model's evidence.
        convert_to_draws: Maps points of shape (count, dimension) to the model's variables.
        target_error: The standard error in nats at which to stop, or None for no requirement.
        flow: An optional transform for Metropolis moves between the HMC updates.
    """
    rng = create_rng(seed)
    schedule = _tune_schedule(likelihood, rng, flow)

    def sample_batch() -> WeightedSample:
        particles = Particles.from_prior(likelihood, PARTICLES_PER_BATCH, rng)
        log_weights = np.zeros(PARTICLES_PER_BATCH)
        for inverse_temperature, increment, step_size in zip(
            schedule.inverse_temperatures[1:],
            np.diff(schedule.inverse_temperatures),
            schedule.step_sizes[1:],
            strict=True,
        ):
            log_weights += increment * particles.log_likelihoods
            step_count = count_leapfrog_steps(step_size, MAX_LEAPFROG_STEPS)
            particles = update_particles(
                likelihood, particles, inverse_temperature, step_size, step_count, rng, flow
            ).particles
        return WeightedSample(particles.points, log_weights)

    def rejuvenate_and_convert(points: np.ndarray, rng: np.random.Generator) -> Draws:
        """Apply one more HMC update, which separates the duplicates made by resampling."""
        step_size = schedule.step_sizes[-1]
        step_count = count_leapfrog_steps(step_size)
        updated_points = []
        for batch in np.array_split(points, math.ceil(len(points) / PARTICLES_PER_BATCH)):
            particles = Particles.from_points(likelihood, batch)
            transition = update_particles(likelihood, particles, 1.0, step_size, step_count, rng)
            updated_points.append(transition.particles.points)
        return convert_to_draws(np.concatenate(updated_points), rng)

    max_batches = min(int(MAX_OPERATIONS / schedule.operations_per_batch), MAX_BATCHES)
    method = "annealed importance sampling"
    return estimate_importance_evidence(
        model, method, sample_batch, max_batches, rejuvenate_and_convert, rng, target_error
    )


def _tune_schedule(
    likelihood: LogLikelihood, rng: np.random.Generator, flow: Flow | None
) -> TemperatureSchedule:
    """Choose levels that each add the same variance to the log weights, from a pilot SMC run.

    Those levels are equally spaced in thermodynamic length: the integral over the inverse
    temperature of the log likelihood's standard deviation.
    """
    particles = Particles.from_prior(likelihood, PILOT_PARTICLE_COUNT, rng)
    inverse_temperatures = [0.0]
    step_sizes = [PILOT_INITIAL_STEP_SIZE]
    path_lengths = [0.0]
    while inverse_temperatures[-1] < 1:
        log_likelihood_sd = particles.log_likelihoods.std() + 1e-12
        inverse_temperature = min(
            inverse_temperatures[-1] + PILOT_LOG_WEIGHT_SD / log_likelihood_sd, 1.0
        )
        increment = inverse_temperature - inverse_temperatures[-1]
        weights = softmax(increment * particles.log_likelihoods)
        ancestors = rng.choice(PILOT_PARTICLE_COUNT, PILOT_PARTICLE_COUNT, p=weights)
        particles = Particles(*(values[ancestors] for values in particles))
        step_size = step_sizes[-1]
        for _ in range(PILOT_UPDATES_PER_LEVEL):
            step_count = count_leapfrog_steps(step_size, MAX_LEAPFROG_STEPS)
            particles, acceptance = update_particles(
                likelihood, particles, inverse_temperature, step_size, step_count, rng, flow
            )
            step_size = adapt_step_size(step_size, acceptance, PILOT_ADAPTATION_RATE)
        inverse_temperatures.append(inverse_temperature)
        step_sizes.append(step_size)
        path_lengths.append(path_lengths[-1] + increment * log_likelihood_sd)

        level_count = MIN_LEVELS + int(path_lengths[-1] ** 2 / TARGET_LOG_WEIGHT_VARIANCE)
        step_counts = [count_leapfrog_steps(size, MAX_LEAPFROG_STEPS) for size in step_sizes]
        operations = PARTICLES_PER_BATCH * level_count * np.mean(step_counts) * likelihood.cost
        if operations > MAX_OPERATIONS:
            raise EvidenceError(
                f"annealing would take many minutes at this size (at least {level_count:,} "
                "temperature levels); use fewer rows or a smaller model, or compare the models "
                "by LOO"
            )
    level_positions = np.linspace(0, path_lengths[-1], level_count + 1)
    return TemperatureSchedule(
        np.interp(level_positions, path_lengths, inverse_temperatures),
        np.interp(level_positions, path_lengths, step_sizes),
        float(operations),
    )
