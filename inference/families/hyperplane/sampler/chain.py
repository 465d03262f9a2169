"""A Markov chain over hyperplanes in any number of features: initialization, tuning, sampling."""

from collections.abc import Generator
from functools import cached_property

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.families.hyperplane.problem import BoundaryProblem
from bayeszoo.inference.families.hyperplane.sampler.hull import find_hull_rows
from bayeszoo.inference.families.hyperplane.sampler.moves import (
    Particles,
    WhitenedDesign,
    run_simulated_annealing,
)
from bayeszoo.inference.families.hyperplane.sampler.noise import NoisePrior
from bayeszoo.inference.families.hyperplane.sampler.transition import run_transitions
from bayeszoo.inference.numerics.beta import PointMass

ANNEALING_RUN_COUNT = 24
FINAL_ANNEALING_BETA = 3.0  # nats for each error, which is a noise rate near 5%
MAX_ANNEALED_DEFICIT = 20.0  # nats of log likelihood below the best; worse planes are discarded
REPLICA_COUNT = 4
MAX_REPLICA_BETA = 6.0  # nats for each error; colder replicas would not cross between modes
MAX_WHITENING_ROWS = 5000  # enough to estimate the second moments
MAX_BLOCK_OPERATIONS = 2e8  # a fraction of a second, so that Ctrl-C is handled promptly
MAX_BLOCK_SIZE = 250  # draws


class HyperplaneSampler:
    """The MCMC sampler of `problem`, with the preprocessing that its chains share."""

    def __init__(self, problem: BoundaryProblem) -> None:
        self.problem = problem
        prior = problem.noise
        if isinstance(prior, PointMass):
            self.noise_prior = NoisePrior(prior.value, 0.0, 0.0)
        else:
            self.noise_prior = NoisePrior(-1.0, float(prior.a), float(prior.b))

    @cached_property
    def design(self) -> WhitenedDesign:
        """The design of all rows."""
        return self._whiten_design(self.problem.design)

    @cached_property
    def _chain_design(self) -> WhitenedDesign:
        """The design of the rows that affect the posterior: without noise, the hull vertices."""
        if self.noise_prior.epsilon != 0:
            return self.design
        rows = find_hull_rows(self.problem.data.points, self.problem.data.signs)
        return self._whiten_design(self.problem.design.take(rows, axis=1))

    def _whiten_design(self, matrix: np.ndarray) -> WhitenedDesign:
        """Pair `matrix` with the inverse square root of its columns' second moment matrix."""
        subsample = matrix[:, :: 1 + matrix.shape[1] // MAX_WHITENING_ROWS]
        subsample = subsample / np.abs(subsample).max(axis=0, initial=1.0)
        # The ridge term stands for the prior, and keeps collinear features well conditioned.
        variances, axes = np.linalg.eigh(subsample @ subsample.T + 1e-2 * np.eye(len(matrix)))
        whitener = np.ascontiguousarray((axes / np.sqrt(variances)).T)
        return WhitenedDesign(matrix, whitener, self.problem.naive)

    @cached_property
    def separator(self) -> np.ndarray:
        """A plane within the radius that has no errors. Raises InputError if there is none."""
        from bayeszoo.inference.families.hyperplane.sampler.separation import find_separator

        return find_separator(self.problem)

    def iterate_chain(
        self, rng: np.random.Generator, tune: int, start: np.ndarray | None = None
    ) -> Generator[Draws, np.ndarray | None]:
        """Yield blocks of draws indefinitely, of which the first `tune` draws are for tuning.

        The chain begins at the plane `start`, or by default at the best annealed plane. A plane
        that is sent to the generator replaces the chain's current state.
        """
        design = self._chain_design
        size, row_count = design.matrix.shape
        annealed = self.anneal_prior_planes(design, rng)
        if start is None:
            start = self._select_initial_plane(annealed, rng)
        replica_betas = self._compute_replica_betas(int(annealed.error_counts.min()))
        operations_per_draw = (row_count + 100) * size * (size + 10)
        block_size = int(np.clip(MAX_BLOCK_OPERATIONS / operations_per_draw, 1, MAX_BLOCK_SIZE))

        def sample_block(
            planes: np.ndarray, first: int, stop: int, reference_draws: np.ndarray
        ) -> Draws:
            epsilon = run_transitions(
                planes,
                first,
                stop,
                reference_draws,
                annealed.planes,
                replica_betas,
                design,
                self.noise_prior,
                rng,
            )
            return self.problem.build_draws(planes[0, first:stop], epsilon)

        level_count = 1 if replica_betas is None else 1 + REPLICA_COUNT
        planes = np.tile(start, (level_count, tune + 1, 1))
        for first in range(1, tune + 1, block_size):
            stop = min(first + block_size, tune + 1)
            replacement = yield sample_block(planes, first, stop, planes[:, :0].copy())
            if replacement is not None:
                planes[0, stop - 1] = replacement
        reference_draws = planes[:, tune // 3 :].copy()
        while True:
            planes = planes[:, -1:].repeat(block_size + 1, axis=1)
            replacement = yield sample_block(planes, 1, block_size + 1, reference_draws)
            if replacement is not None:
                planes[0, -1] = replacement

    def _compute_replica_betas(self, error_count: int) -> np.ndarray | None:
        """Return the inverse temperatures for parallel tempering, or None if it is unnecessary.

        A noisy posterior in more than two features has too many local modes for a single chain.
        The sd of the error count is about √d / beta, which determines the spacing of the levels.
        """
        dimension = self.problem.data.dimension
        if dimension <= 2 or self.noise_prior.epsilon == 0:
            return None
        epsilon = float(self.problem.condition_noise(error_count).mean())
        beta = min(np.log((1 - epsilon) / epsilon), MAX_REPLICA_BETA)
        return beta * np.exp(-np.arange(1, REPLICA_COUNT + 1) / np.sqrt(dimension))

    def _select_initial_plane(self, annealed: Particles, rng: np.random.Generator) -> np.ndarray:
        """Return the best `annealed` plane, unless a narrow mode has provably more mass.

        The annealed plane's mode has at most its likelihood times the total prior mass of 1.
        """
        plane = annealed.planes[annealed.error_counts.argmin()]
        error_count = int(annealed.error_counts.min())
        if error_count and self.noise_prior.epsilon == 0:
            return self.separator
        # Up to two features, the check against the exact posterior detects a missed mode.
        if not error_count or self.problem.data.dimension <= 2:
            return plane
        from bayeszoo.inference.families.hyperplane.sampler.separation import find_narrow_mode

        mode = find_narrow_mode(self.problem, plane, rng)
        mode_log_likelihood, annealed_log_likelihood = (
            self.problem.compute_collapsed_log_likelihood(np.array([mode.error_count, error_count]))
        )
        if mode.log_prior_mass + mode_log_likelihood > annealed_log_likelihood:
            return mode.plane
        return plane

    def anneal_prior_planes(self, design: WhitenedDesign, rng: np.random.Generator) -> Particles:
        """Locate modes by simulated annealing from prior draws, and return the plausible planes.

        Each chain anneals independently, so that R-hat can reveal a mode that one of them missed.
        """
        size, row_count = design.matrix.shape
        step_count = int(size * (1 + np.log1p(row_count) / 4))
        schedule = np.geomspace(min(30 / (row_count + 1), 1), FINAL_ANNEALING_BETA, step_count)
        planes = self.problem.sample_prior_planes(ANNEALING_RUN_COUNT, rng)
        error_counts = run_simulated_annealing(planes, schedule, 2 * step_count, design, rng)
        log_likelihoods = self.problem.compute_collapsed_log_likelihood(error_counts)
        is_plausible = log_likelihoods >= log_likelihoods.max() - MAX_ANNEALED_DEFICIT
        is_plausible |= error_counts == error_counts.min()
        return Particles(planes[is_plausible], error_counts[is_plausible])
