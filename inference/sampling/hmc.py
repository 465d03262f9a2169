"""Hamiltonian Monte Carlo (HMC) on a batch of points (Neal 2011).

`integrate_leapfrog` accepts any density. The other functions sample a standard normal prior times
a tempered likelihood, so that annealed importance sampling can use the same transitions.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from bayeszoo.inference.numerics.gradients import ValueAndGradient

TARGET_ACCEPTANCE = 0.8
INTEGRATION_TIME = np.pi / 2  # a quarter period, which decorrelates a standard normal exactly
MAX_LEAPFROG_STEPS = 100  # per trajectory; bounds the cost when the step size is small
INITIAL_STEP_SIZE = 0.1
MIN_STEP_SIZE = 1e-6  # keeps adaptation from collapsing to 0
MAX_STEP_SIZE = 1.5  # leapfrog is unstable beyond 2 on a standard normal
LEAPFROG_STEPS_PER_FLOW_MOVE = 3
FAST_ADAPTATION_FRACTION = 0.6  # of the warm-up draws
FAST_ADAPTATION_RATE = 0.5
SLOW_ADAPTATION_RATE = 0.1
DRAWS_PER_BLOCK = 50


class FlowResult(NamedTuple):
    """Transformed points, and the log Jacobian determinant of the transform at each."""

    points: np.ndarray
    log_jacobian: np.ndarray


type Flow = Callable[[np.ndarray, np.ndarray], FlowResult]
"""A one-parameter group of transforms: `flow(points, -amounts)` inverts `flow(points, amounts)`."""


class LogLikelihood(Protocol):
    """A differentiable log likelihood of coordinates whose prior is standard normal."""

    curvature: np.ndarray
    """An estimate of the precision that the likelihood adds to each coordinate."""
    cost: float
    """The approximate number of floating-point operations to evaluate one point."""

    def __call__(self, points: np.ndarray) -> ValueAndGradient:
        """Evaluate the log likelihood and its gradient at `points`, of shape (count, dimension)."""


class Particles(NamedTuple):
    """Points of shape (count, dimension), with the log likelihood and its gradient at each."""

    points: np.ndarray
    log_likelihoods: np.ndarray
    gradients: np.ndarray

    @classmethod
    def from_points(cls, likelihood: LogLikelihood, points: np.ndarray) -> Particles:
        evaluation = likelihood(points)
        return cls(points, evaluation.values, evaluation.gradients)

    @classmethod
    def from_prior(
        cls, likelihood: LogLikelihood, count: int, rng: np.random.Generator
    ) -> Particles:
        return cls.from_points(likelihood, rng.standard_normal((count, len(likelihood.curvature))))


class Transition(NamedTuple):
    """The particles after a Metropolis update, and their mean acceptance probability."""

    particles: Particles
    mean_acceptance: float


class TrajectoryEnd[State](NamedTuple):
    """The final state of a leapfrog trajectory, and each point's increase in kinetic energy."""

    state: State
    kinetic_energy_change: np.ndarray


def count_leapfrog_steps(step_size: float, max_steps: int = MAX_LEAPFROG_STEPS) -> int:
    """Return the number of steps of `step_size` in `INTEGRATION_TIME`, at most `max_steps`."""
    return int(min(np.ceil(INTEGRATION_TIME / step_size), max_steps))


def adapt_step_size(step_size: float, acceptance: float, rate: float) -> float:
    """Apply one Robbins-Monro update to log `step_size`, towards `TARGET_ACCEPTANCE`."""
    updated = step_size * np.exp(rate * (acceptance - TARGET_ACCEPTANCE))
    return float(np.clip(updated, MIN_STEP_SIZE, MAX_STEP_SIZE))


def integrate_leapfrog[State](
    initial_state: State,
    compute_gradient: Callable[[State], np.ndarray],
    displace_state: Callable[[State, np.ndarray], State],
    step_sizes: np.ndarray,
    step_count: int,
    rng: np.random.Generator,
) -> TrajectoryEnd[State]:
    """Take `step_count` leapfrog steps from `initial_state`, with standard normal momenta.

    Args:
        compute_gradient: The gradient of the log density at a state, of shape (count, dimension).
        displace_state: The state whose position is moved by a displacement of that shape.
        step_sizes: Broadcasts against that shape.
    """
    state = initial_state
    gradient = compute_gradient(state)
    initial_momenta = rng.standard_normal(gradient.shape)
    momenta = initial_momenta
    for step_index in range(step_count):
        momenta = momenta + step_sizes * gradient * (1 if step_index else 0.5)
        state = displace_state(state, step_sizes * momenta)
        gradient = compute_gradient(state)
    final_momenta = momenta + step_sizes * gradient / 2
    return TrajectoryEnd(state, np.sum(final_momenta**2 - initial_momenta**2, axis=1) / 2)


def update_particles(
    likelihood: LogLikelihood,
    current: Particles,
    inverse_temperature: float,
    step_size: float,
    step_count: int,
    rng: np.random.Generator,
    flow: Flow | None = None,
) -> Transition:
    """Apply one HMC update of `step_count` leapfrog steps to each of the `current` particles.

    The target is prior × likelihood^`inverse_temperature`. If there is a `flow`, the update is
    preceded by Metropolis moves along it, in proportion to `step_count`.
    """
    particle_count = len(current.points)
    if flow:
        for _ in range(step_count // LEAPFROG_STEPS_PER_FLOW_MOVE):
            moved = flow(current.points, rng.standard_normal(particle_count))
            proposal = Particles.from_points(likelihood, moved.points)
            current = _apply_metropolis_test(
                current, proposal, inverse_temperature, moved.log_jacobian, rng
            ).particles
    # An occasional short step enters and leaves regions too stiff for the adapted step size.
    jitter = 1.3 * rng.random((particle_count, 1)) ** 0.4
    step_sizes = step_size * jitter / np.sqrt(1 + inverse_temperature * likelihood.curvature)

    def compute_gradient(particles: Particles) -> np.ndarray:
        return inverse_temperature * particles.gradients - particles.points

    def displace_particles(particles: Particles, displacement: np.ndarray) -> Particles:
        return Particles.from_points(likelihood, particles.points + displacement)

    with np.errstate(all="ignore"):  # a divergent trajectory is rejected
        end = integrate_leapfrog(
            current, compute_gradient, displace_particles, step_sizes, step_count, rng
        )
        return _apply_metropolis_test(
            current, end.state, inverse_temperature, -end.kinetic_energy_change, rng
        )


def _apply_metropolis_test(
    current: Particles,
    proposal: Particles,
    inverse_temperature: float,
    log_correction: np.ndarray,
    rng: np.random.Generator,
) -> Transition:
    """Accept or reject each proposed particle. `log_correction` adds to the log density ratio."""
    log_density_ratio = (
        inverse_temperature * (proposal.log_likelihoods - current.log_likelihoods)
        - np.sum(proposal.points**2 - current.points**2, axis=1) / 2
    )
    acceptance = np.nan_to_num(np.exp(np.minimum(log_density_ratio + log_correction, 0)))
    accepted = rng.random(len(acceptance)) < acceptance
    fields = (
        np.where(accepted, proposed.T, previous.T).T
        for proposed, previous in zip(proposal, current, strict=True)
    )
    return Transition(Particles(*fields), float(acceptance.mean()))


def iterate_hmc_chain(
    likelihood: LogLikelihood,
    rng: np.random.Generator,
    tune: int,
    initial_inverse_temperature: float = 1.0,
) -> Iterator[np.ndarray]:
    """Yield blocks of one chain, with axes (draw, coordinate). See `iterate_hmc_chains`."""
    blocks = iterate_hmc_chains(likelihood, 1, rng, tune, initial_inverse_temperature)
    return (block[:, 0] for block in blocks)


def iterate_hmc_chains(
    likelihood: LogLikelihood,
    chains: int,
    rng: np.random.Generator,
    tune: int,
    initial_inverse_temperature: float = 1.0,
    flow: Flow | None = None,
    interweave: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None,
) -> Iterator[np.ndarray]:
    """Yield blocks with axes (draw, chain, coordinate), from chains that share only a step size.

    The step size adapts during the first `tune` draws. In the first half of those, the inverse
    temperature increases geometrically from `initial_inverse_temperature` to 1. `interweave` is
    another transition of the points that preserves the posterior, applied before each HMC update.
    """
    particles = Particles.from_prior(likelihood, chains, rng)
    step_size = INITIAL_STEP_SIZE
    iteration = 0
    while True:
        block = np.empty((DRAWS_PER_BLOCK, *particles.points.shape))
        for index in range(DRAWS_PER_BLOCK):
            inverse_temperature = 1.0
            if tune:
                remaining_fraction = max(1 - 2 * iteration / tune, 0)
                inverse_temperature = initial_inverse_temperature**remaining_fraction
            if interweave:
                particles = Particles.from_points(likelihood, interweave(particles.points, rng))
            step_count = count_leapfrog_steps(step_size)
            particles, acceptance = update_particles(
                likelihood, particles, inverse_temperature, step_size, step_count, rng, flow
            )
            if iteration < tune:
                is_early = iteration < FAST_ADAPTATION_FRACTION * tune
                rate = FAST_ADAPTATION_RATE if is_early else SLOW_ADAPTATION_RATE
                step_size = adapt_step_size(step_size, acceptance, rate)
            block[index] = particles.points
            iteration += 1
        yield block
