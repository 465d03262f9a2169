"""A Markov chain on the partitions of a conjugate mixture's points."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayeszoo.inference.families.mixture.components import ComponentDistribution
from bayeszoo.inference.families.mixture.problem import Mixture
from bayeszoo.inference.families.mixture.sampler.cluster_table import CollapsedPrior, build_table
from bayeszoo.inference.families.mixture.sampler.gibbs import UNCONSTRAINED, run_gibbs_sweep
from bayeszoo.inference.families.mixture.sampler.hmc_update import HmcUpdate
from bayeszoo.inference.families.mixture.sampler.initialization import generate_initial_labels
from bayeszoo.inference.families.mixture.sampler.split_merge import (
    run_merge_then_split,
    run_split_merge,
)
from bayeszoo.inference.families.mixture.weight_priors import WeightPrior

DRAWS_PER_BLOCK = 50
INITIAL_CLUSTER_COUNTS = (4, 8, 16)
PILOT_DRAW_COUNT = 24
MIN_LABEL_UPDATES = 1000
"""Label updates in one draw. A small data set is swept repeatedly, at negligible cost."""
MAX_SWEEPS_PER_DRAW = 5
"""The limit on that repetition."""
SPLIT_MERGE_ATTEMPTS = 2
TRAJECTORY_COUNT = 2
MIN_HMC_ENTROPY = 100
"""In nats. Where the labels have less conditional entropy, Gibbs sweeps mix well without HMC."""


class PartitionChain:
    """The state of one chain, and its transitions.

    `points` has the sufficient statistics of each point. A label of −1 marks a point that the first
    sweep will assign.
    """

    def __init__(
        self,
        points: np.ndarray,
        rounding: np.ndarray,
        prior: ComponentDistribution,
        weight_prior: WeightPrior,
        labels: np.ndarray,
    ) -> None:
        self.points = points
        self.rounding = rounding
        self.weight_prior = weight_prior
        self.labels = labels
        self.mean_entropy = 0.0
        self.draw_count = 0
        self.set_prior(prior)

    @classmethod
    def from_warmup(cls, mixture: Mixture, tune: int, rng: np.random.Generator) -> PartitionChain:
        """Select the best of several pilot runs, and advance it by `tune` draws.

        A chain can take thousands of draws to leave a mode of negligible probability.
        """
        points = np.ascontiguousarray(rng.permutation(mixture.statistics))
        continuous = points[:, 1 : 1 + mixture.prior.dimension]
        round_count = PILOT_DRAW_COUNT * count_sweeps_per_draw(len(points))
        initial_labels = [
            np.full(len(points), -1),
            *generate_initial_labels(
                continuous, INITIAL_CLUSTER_COUNTS, mixture.weight_prior.component_count, rng
            ),
        ]
        scores = {}
        for labels in initial_labels:
            pilot = cls(points, mixture.rounding, mixture.prior, mixture.weight_prior, labels)
            pilot.run_gibbs_sweep(rng)
            log_evidences = [pilot.estimate_local_log_evidence(rng) for _ in range(round_count)]
            scores[pilot] = np.mean(log_evidences[-round_count // 3 :])
        chain = max(scores, key=lambda pilot: scores[pilot])
        for _ in range(tune):
            chain.run_transition(rng)
        return chain

    def set_prior(self, prior: ComponentDistribution) -> None:
        """Replace the component prior, and rebuild the cluster table."""
        self.prior = prior
        self.collapsed_prior = CollapsedPrior.from_priors(
            prior, self.rounding, self.weight_prior, len(self.points)
        )
        self.rebuild_table()

    @cached_property
    def hmc_update(self) -> HmcUpdate:
        return HmcUpdate(
            self.points,
            self.prior,
            self.weight_prior.component_concentration,
            self.collapsed_prior.log_new_cluster_weights,
        )

    def rebuild_table(self) -> None:
        """Recompute `cluster_count` and `table` from `labels`."""
        self.cluster_count = int(self.labels.max()) + 1
        row_count = self.weight_prior.component_count + 1
        self.table = build_table(row_count, self.labels, self.points, self.collapsed_prior)

    @property
    def statistics(self) -> np.ndarray:
        """The summed statistics, of shape (clusters, statistics)."""
        return self.table[: self.cluster_count, : self.points.shape[1]]

    @property
    def log_joint(self) -> float:
        """The log joint density of the partition and the scaled points."""
        point_count, width = self.points.shape
        log_factors = self.weight_prior.compute_log_count_factors(point_count, self.cluster_count)
        return float(log_factors[-1] + self.table[: self.cluster_count, width].sum())

    def run_gibbs_sweep(self, rng: np.random.Generator) -> float:
        """Resample every label, and return the log probability of the sampled labels."""
        result = run_gibbs_sweep(
            self.table,
            self.cluster_count,
            self.labels,
            self.points,
            self.collapsed_prior,
            rng.random(len(self.labels)),
            0,
            UNCONSTRAINED,
        )
        self.cluster_count = result.cluster_count
        return float(result.log_probability)

    def run_split_merge(self, rng: np.random.Generator) -> None:
        """Attempt splits and merges, and a combined move if no component is empty."""
        component_count = self.weight_prior.component_count
        if min(len(self.labels), component_count) <= 1:
            return
        arguments = (self.labels, self.points, self.collapsed_prior, rng)
        self.cluster_count = run_split_merge(
            self.table, self.cluster_count, *arguments, SPLIT_MERGE_ATTEMPTS
        )
        # The combined move preserves the cluster count, so it may be conditioned on that count.
        if self.cluster_count == component_count:
            run_merge_then_split(self.table, self.cluster_count, *arguments)

    def estimate_local_log_evidence(self, rng: np.random.Generator) -> float:
        """Update the partition, and approximate the log evidence of its mode.

        The estimate is the log joint density plus the entropy of one Gibbs sweep.
        """
        self.run_split_merge(rng)
        entropy = -self.run_gibbs_sweep(rng)
        return self.log_joint + entropy

    def run_transition(self, rng: np.random.Generator) -> None:
        """Advance by one draw: Gibbs sweeps, split-merge moves and, if clusters overlap, HMC."""
        for _ in range(count_sweeps_per_draw(len(self.labels))):
            entropy = -self.run_gibbs_sweep(rng)
            self.run_split_merge(rng)
        self.draw_count += 1
        # A running mean, so that the adaptation diminishes.
        self.mean_entropy += (entropy - self.mean_entropy) / self.draw_count
        if self.mean_entropy > MIN_HMC_ENTROPY:
            step_count = _count_leapfrog_steps(self.mean_entropy)
            self.hmc_update.update_labels(
                self.statistics, self.labels, TRAJECTORY_COUNT, step_count, rng
            )
        self.rebuild_table()  # also discards accumulated rounding error


def count_sweeps_per_draw(point_count: int) -> int:
    """The number of Gibbs sweeps in one transition, for `point_count` points."""
    return min(max(MIN_LABEL_UPDATES // point_count, 1), MAX_SWEEPS_PER_DRAW)


def _count_leapfrog_steps(entropy: float) -> int:
    """The trajectory length. The posterior's width, in steps, grows as √`entropy`."""
    return int(0.6 * entropy**0.5)


def estimate_seconds_per_draw(point_count: int, cluster_count: int, statistic_count: int) -> float:
    """An empirical model of the time of one transition on one core, for overlapping clusters."""
    sweep_nanoseconds = count_sweeps_per_draw(point_count) * (40 + 1.3 * statistic_count)
    leapfrog_nanoseconds = _count_leapfrog_steps(point_count / 3) * (0.4 + 0.04 * statistic_count)
    hmc_nanoseconds = TRAJECTORY_COUNT * (20 + statistic_count / 3 + leapfrog_nanoseconds)
    overhead_seconds = 1e-3 * min(point_count / 300, 2)
    nanoseconds = sweep_nanoseconds + hmc_nanoseconds
    return 1e-9 * point_count * (cluster_count + 1) * nanoseconds + overhead_seconds


def iterate_partition_blocks(
    mixture: Mixture, rng: np.random.Generator, thinning: int
) -> Iterator[np.ndarray]:
    """Yield the clusters' statistics indefinitely, in shape (draws, components, statistics).

    Successive draws are `thinning` transitions apart.
    """
    chain = PartitionChain.from_warmup(mixture, 0, rng)
    shape = (DRAWS_PER_BLOCK, mixture.weight_prior.component_count, chain.points.shape[1])
    while True:
        block = np.zeros(shape)
        for draw in block:
            for _ in range(thinning):
                chain.run_transition(rng)
            draw[: chain.cluster_count] = chain.statistics
        yield block
