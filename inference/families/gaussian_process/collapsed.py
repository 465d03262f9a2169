"""MCMC, evidence and prediction for Gaussian process regression, with f marginalized."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice, repeat

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.hyperparameters import Scales
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.families.gaussian_process.problem import (
    ConditionedProcess,
    NoisyProcess,
    Process,
)
from bayeszoo.inference.families.gaussian_process.regression_sampler import IndependenceSampler
from bayeszoo.inference.numerics.batches import apply_in_batches
from bayeszoo.inference.numerics.blas import limit_blas_threads
from bayeszoo.inference.sampling.importance import WeightedSample, estimate_importance_evidence
from bayeszoo.inference.utils.arguments import create_rng
from bayeszoo.inference.utils.progress import FEWER_ROWS_HINT, check_cost, track_progress

# Sample sizes are reduced above each of these row counts, since a factorization costs rows³.
MAX_SMALL_ROW_COUNT = 80
MAX_MEDIUM_ROW_COUNT = 600

INITIAL_POINTS = {
    "lengthscale": [-3, -1.5, 0, 1.5],
    "amplitude": [0, 0, 0, 0],
    "noise": [-1, -1, 0, 0.5],
}
"""For the mode search, in prior sds: from a rough f with low noise to a smooth f with high."""

STATES_PER_BLOCK = 20
DRAWS_PER_FIXED_STATE = 26

MIN_PREDICTION_DRAWS = 50
MAX_PREDICTION_OPERATIONS = 2e10
"""Draws are thinned to about this many floating-point operations per prediction."""
OPERATIONS_PER_POINT = 1e3
"""The fixed overhead of predicting one point from one draw."""
SECONDS_PER_OPERATION = 3e-11


class CollapsedRegression:
    """Inference over the hyperparameters `scales`, given which f is Gaussian."""

    def __init__(self, data: ResponsePoints, process: Process, scales: Scales) -> None:
        self.data = data
        self.process = process
        self.scales = scales
        self.row_count = len(data.raw)
        self.problem = NoisyProcess(process, data.targets, scales)

    @cached_property
    @limit_blas_threads()
    def sampler(self) -> IndependenceSampler[ConditionedProcess]:
        """The independence sampler of the learned hyperparameters."""
        initial_points = np.transpose([INITIAL_POINTS[name] for name in self.scales.learned])
        pilot_size = 1000 if self.row_count <= MAX_MEDIUM_ROW_COUNT else 120
        return IndependenceSampler(
            self.problem.condition_process, np.unique(initial_points, axis=0), pilot_size
        )

    def iterate_chain(self, rng: np.random.Generator) -> Iterator[Draws]:
        """Return an infinite chain of the hyperparameters and f, in blocks.

        This is not a generator, so that `sampler` is created once, before the threads start.
        """
        if not self.scales.learned:
            no_coordinates = np.empty(0)
            fixed_states = repeat((no_coordinates, self.problem.condition_process(no_coordinates)))
            return self._iterate_blocks(fixed_states, DRAWS_PER_FIXED_STATE, rng)
        # A transition costs rows³ and a draw of f only rows², so their ratio depends on the size.
        thinning = 4 if self.row_count <= MAX_SMALL_ROW_COUNT else 1
        draws_per_state = 1 if self.row_count <= MAX_MEDIUM_ROW_COUNT else 3
        states = islice(self.sampler.iterate_chain(rng), 0, None, thinning)
        return self._iterate_blocks(states, draws_per_state, rng)

    def _iterate_blocks(
        self,
        states: Iterator[tuple[np.ndarray, ConditionedProcess]],
        draws_per_state: int,
        rng: np.random.Generator,
    ) -> Iterator[Draws]:
        """Yield blocks with `draws_per_state` draws of f for each state of the hyperparameters."""
        while True:
            parts = []
            for point, conditional in islice(states, STATES_PER_BLOCK):
                hyperparameters = self.scales.transform_coordinates(
                    np.repeat(point[:, None], draws_per_state, 1)
                )
                parts.append(hyperparameters | conditional.sample_latent(draws_per_state, rng))
            yield {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def estimate_evidence(self, model: Model, seed: int, target_error: float | None) -> Evidence:
        """Estimate the evidence of `model` by importance sampling from the sampler's proposal."""
        rng = create_rng(seed)
        is_large = self.row_count > MAX_MEDIUM_ROW_COUNT
        batch_size = 250 if is_large else 2000
        max_batch_count = 4 if is_large else 20

        def sample_batch() -> WeightedSample:
            points, log_weights = self.sampler.sample_weighted_points(batch_size, rng)
            return WeightedSample(points, log_weights + self.data.log_jacobian)

        return estimate_importance_evidence(
            model,
            "importance sampling",
            sample_batch,
            max_batch_count,
            self.problem.sample_conditional,
            rng,
            target_error,
        )

    @limit_blas_threads()
    def compute_latent_moments(self, draws: Draws, points: np.ndarray) -> np.ndarray:
        """Compute the mean and variance of f over `draws` at scaled `points`: shape (2, points).

        The conditional moments of each distinct draw are pooled by Welford's weighted update.
        """
        scale_values, counts = self._thin_hyperparameters(draws, len(points))
        seconds = SECONDS_PER_OPERATION * self.row_count**2 * len(points) * len(counts)
        check_cost("predicting", seconds, FEWER_ROWS_HINT)
        mean = np.zeros(len(points))
        sum_of_squares = np.zeros(len(points))
        total_count = 0
        distinct_draws = zip(scale_values, counts, strict=True)
        for values, count in track_progress(distinct_draws, "Predicting", len(counts)):
            conditional = ConditionedProcess(self.process, self.data.targets, *values)
            draw_mean, draw_variance = apply_in_batches(
                conditional.predict_moments, points, self.row_count
            )
            difference = draw_mean - mean
            total_count += count
            mean += difference * count / total_count
            sum_of_squares += count * (draw_variance + difference * (draw_mean - mean))
        return np.array([mean, sum_of_squares / total_count])

    def _thin_hyperparameters(
        self, draws: Draws, point_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct rows of the thinned hyperparameters, and the count of each."""
        values = np.column_stack(self.scales.get_values(draws, draws["f"].shape[:-1]))
        operations_per_draw = (
            self.row_count**2 * (self.row_count / 3 + point_count)
            + OPERATIONS_PER_POINT * point_count
        )
        max_count = max(MIN_PREDICTION_DRAWS, int(MAX_PREDICTION_OPERATIONS / operations_per_draw))
        thinning = -(-len(values) // max_count)
        return np.unique(values[::thinning], axis=0, return_counts=True)
