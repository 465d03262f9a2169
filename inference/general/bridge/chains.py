"""Many short, independent Markov chains, with mode-jumping moves and moves of integer columns.

NUTS has neither move. The variance between the chains gives a standard error that needs no
estimate of the autocorrelation.
"""

from dataclasses import dataclass

import numpy as np

from bayeszoo.inference.general.proposals.proposal import (
    Proposal,
    logsumexp_rows,
    sample_categorical,
)
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.sampling.hmc import integrate_leapfrog

# Bounds the cost of one HMC update when the step size is small.
MAX_LEAPFROG_STEPS = 24
# Both in whitened units, in which a quarter period of a Gaussian's orbit is π/2.
TRAJECTORY_LENGTH = 1.6
MAX_STEP_SIZE = 1.2
TARGET_ACCEPTANCE_RATE = 0.75
# Candidates for each chain in the initial importance resampling, which bounds its cost.
MAX_RESAMPLING_CANDIDATES = 256


@dataclass
class ChainState:
    """Points with their evaluations. The leading axes are (chain,), or (chain, draw) for a run."""

    points: np.ndarray
    log_density: np.ndarray
    gradients: np.ndarray
    terms: np.ndarray

    @classmethod
    def from_points(
        cls, target: Target, points: np.ndarray, differentiate: bool = True
    ) -> ChainState:
        """Evaluate `target` at `points`, which are stored without a copy."""
        return cls(points, *target.evaluate_points(points, differentiate))

    def apply_metropolis(
        self, proposed: ChainState, log_acceptance_ratio: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Copy in the rows of `proposed` that pass the Metropolis test, and return their mask."""
        log_uniforms = -rng.exponential(size=len(log_acceptance_ratio))
        accepted = (log_acceptance_ratio > log_uniforms) & (proposed.log_density > -np.inf)
        self.copy_rows(proposed, accepted)
        return accepted

    def copy_rows(self, source: ChainState, row_mask: np.ndarray) -> None:
        """Overwrite the rows in `row_mask` with those of `source`."""
        for name, array in vars(self).items():
            array[row_mask] = getattr(source, name)[row_mask]


def update_integers(
    target: Target, state: ChainState, max_steps: np.ndarray, rng: np.random.Generator
) -> None:
    """Apply a Metropolis update to each integer column, with a log-uniform step to `max_steps`."""
    chain_count = len(state.points)
    for index, (lower, upper) in enumerate(target.bounds.T):
        points = state.points.copy()
        step_sizes = np.floor((max_steps[index] + 1) ** rng.random(chain_count))
        values = points[:, target.continuous_dimension + index]
        # Without the zero steps, the chain of a Bernoulli(0.5) variable would be periodic.
        values += step_sizes * rng.choice([-1, 0, 1], chain_count, p=[0.45, 0.1, 0.45])
        if np.isfinite(upper - lower):
            values[:] = lower + (values - lower) % (upper - lower + 1)
        proposed = ChainState.from_points(target, points)
        state.apply_metropolis(proposed, proposed.log_density - state.log_density, rng)


def compute_log_responsibilities(component_log_densities: np.ndarray) -> np.ndarray:
    """Return log P(component | point), which is uniform where every density underflows."""
    clipped = np.maximum(component_log_densities, -1e6)
    return clipped - logsumexp_rows(clipped)


class ChainEnsemble:
    """Chains that start at `points` (chain, column). State and step size persist between runs."""

    def __init__(self, target: Target, points: np.ndarray, rng: np.random.Generator) -> None:
        self.target = target
        self.rng = rng
        self.state = ChainState.from_points(target, points.copy())
        self.step_size = max(target.continuous_dimension, 1) ** -0.25

    def sample_draws(self, proposal: Proposal, warmup_count: int, draw_count: int) -> ChainState:
        """Alternate independence, HMC and integer updates. Return the draws after the warm-up."""
        table_widths = np.max(
            [
                (component.integer_table.probabilities > 0).sum(axis=1)
                for component in proposal.components
            ],
            axis=0,
        )
        self._resample_states(proposal, min(2 * draw_count, MAX_RESAMPLING_CANDIDATES))
        component_log_densities = proposal.evaluate_components(self.state.points)
        history = []
        for iteration in range(warmup_count + draw_count):
            self._apply_independence_update(proposal, component_log_densities)
            if self.target.continuous_dimension:
                acceptance_rate = self._apply_hmc_update(proposal, component_log_densities)
                if iteration < warmup_count:
                    growth = np.exp(1.5 * (acceptance_rate - TARGET_ACCEPTANCE_RATE))
                    self.step_size = min(self.step_size * growth, MAX_STEP_SIZE)
            if table_widths.size:
                update_integers(self.target, self.state, table_widths - 1, self.rng)
                component_log_densities = proposal.evaluate_components(self.state.points)
            if iteration >= warmup_count:
                history.append([array.copy() for array in vars(self.state).values()])
        return ChainState(*(np.stack(arrays, axis=1) for arrays in zip(*history, strict=True)))

    def _resample_states(self, proposal: Proposal, candidate_count: int) -> None:
        """Importance resample each chain from its point and `candidate_count` proposed points."""
        chain_count = len(self.state.points)
        proposed_points = proposal.sample_points(candidate_count * chain_count, self.rng)
        candidates = np.vstack([self.state.points, proposed_points])
        log_density = self.target.evaluate_log_density(candidates)
        log_weights = np.where(
            log_density > -np.inf, log_density - proposal.compute_log_density(candidates), -np.inf
        )
        selected = sample_categorical(log_weights.reshape(-1, chain_count), self.rng)
        rows = selected * chain_count + np.arange(chain_count)
        self.state = ChainState.from_points(self.target, candidates[rows])

    def _apply_independence_update(
        self, proposal: Proposal, component_log_densities: np.ndarray
    ) -> None:
        """Apply independence Metropolis, which moves between modes in the correct proportions.

        `component_log_densities` (component, chain) is updated in place to match the new state.
        """
        points = proposal.sample_points(len(self.state.points), self.rng)
        proposed = ChainState.from_points(self.target, points)
        proposed_log_densities = proposal.evaluate_components(points)
        log_acceptance_ratio = (
            proposed.log_density
            - logsumexp_rows(proposed_log_densities)
            - self.state.log_density
            + logsumexp_rows(component_log_densities)
        )
        accepted = self.state.apply_metropolis(proposed, log_acceptance_ratio, self.rng)
        component_log_densities[:, accepted] = proposed_log_densities[:, accepted]

    def _apply_hmc_update(self, proposal: Proposal, component_log_densities: np.ndarray) -> float:
        """Apply HMC, preconditioned by a component drawn by responsibility for each chain.

        Update `component_log_densities` in place, and return the mean acceptance probability.
        """
        chain_count = len(self.state.points)
        log_responsibilities = compute_log_responsibilities(component_log_densities)
        labels = sample_categorical(log_responsibilities, self.rng)
        groups = [
            (labels == label, proposal.components[label].factor) for label in np.unique(labels)
        ]

        def multiply_by_factors(vectors: np.ndarray, transpose: bool) -> np.ndarray:
            products = np.empty(vectors.shape)
            for rows, factor in groups:
                products[rows] = vectors[rows] @ (factor.T if transpose else factor)
            return products

        def whiten_gradients(state: ChainState) -> np.ndarray:
            return multiply_by_factors(state.gradients, transpose=False)

        def move_points(state: ChainState, whitened_steps: np.ndarray) -> ChainState:
            points = state.points.copy()
            points[:, : self.target.continuous_dimension] += multiply_by_factors(
                whitened_steps, transpose=True
            )
            return ChainState.from_points(self.target, points)

        # The jitter gives some chains much smaller steps, with which they can enter a funnel.
        jitter = np.minimum(1.6 * self.rng.random((chain_count, 1)) ** 0.5, 1.2)
        step_count = min(int(np.ceil(TRAJECTORY_LENGTH / self.step_size)), MAX_LEAPFROG_STEPS)
        proposed, kinetic_energy_change = integrate_leapfrog(
            self.state, whiten_gradients, move_points, self.step_size * jitter, step_count, self.rng
        )
        proposed_log_densities = proposal.evaluate_components(proposed.points)
        log_acceptance_ratio = proposed.log_density - self.state.log_density - kinetic_energy_change
        acceptance_rate = np.nan_to_num(np.exp(np.minimum(log_acceptance_ratio, 0))).mean()
        # Reversibility requires the probability of selecting the same component in reverse.
        log_selection_ratios = (
            compute_log_responsibilities(proposed_log_densities) - log_responsibilities
        )
        log_acceptance_ratio += log_selection_ratios[labels, np.arange(chain_count)]
        accepted = self.state.apply_metropolis(proposed, log_acceptance_ratio, self.rng)
        component_log_densities[:, accepted] = proposed_log_densities[:, accepted]
        return float(acceptance_rate)
