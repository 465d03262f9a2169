"""The posterior probability of one partition, by sequential conditioning (Chib 1995).

Draws of a chain become particles. Each stage conditions more of their points on the target
partition and weights the particles by the exact conditional probability. Between stages the
particles are resampled, and their unconditioned points are updated by a Gibbs sweep.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bayeszoo.inference.families.mixture.sampler.cluster_table import CollapsedPrior, build_table
from bayeszoo.inference.families.mixture.sampler.gibbs import UNCONSTRAINED, run_gibbs_sweep
from bayeszoo.inference.families.mixture.sampler.partition_chain import PartitionChain
from bayeszoo.inference.sampling.weights import resample_systematic

TARGET_CANDIDATE_COUNT = 20
"""Draws among which the most probable is taken as the target partition."""
MAX_STORED_DRAWS = 100
"""Partitions that a run stores for posterior draws, which bounds the memory."""
STAGE_GROWTH_RATE = 1 / 8
"""A stage adds this fraction to the conditioned points, so stages are about equally informative."""


class ConditioningRun(NamedTuple):
    """The log evidence of the scaled points, and the cluster statistics of some draws."""

    log_evidence: float
    statistics: np.ndarray


def run_sequential_conditioning(
    chain: PartitionChain, particle_count: int, rng: np.random.Generator
) -> ConditioningRun:
    """Estimate the log evidence from `particle_count` draws of `chain`, which is advanced."""
    point_count, width = chain.points.shape
    component_count = chain.weight_prior.component_count
    target_log_joint = -np.inf
    target_labels = chain.labels
    for _ in range(TARGET_CANDIDATE_COUNT):
        chain.run_transition(rng)
        if chain.log_joint > target_log_joint:
            target_log_joint = chain.log_joint
            target_labels = chain.labels.copy()
    _, first_members = np.unique(target_labels, return_index=True)
    representatives = first_members[target_labels]
    representatives[representatives == np.arange(point_count)] = -1
    for _ in range(TARGET_CANDIDATE_COUNT):  # decorrelate the particles from the target
        chain.run_transition(rng)

    particles = np.empty((particle_count, point_count), np.int64)
    statistics = np.zeros((min(particle_count, MAX_STORED_DRAWS), component_count, width))
    for index in range(particle_count):
        chain.run_transition(rng)
        particles[index] = chain.labels
        stored_index = index * len(statistics) // particle_count
        statistics[stored_index] = chain.table[:component_count, :width]

    start = 1
    log_probability = 0.0
    while start < point_count and component_count > 1:
        stop = min(point_count, start + 1 + int(start * STAGE_GROWTH_RATE))
        log_weights = [
            _condition_particle(
                labels, chain.points, chain.collapsed_prior, representatives, start, stop, rng
            )
            for labels in particles
        ]
        log_probability += logsumexp(log_weights) - np.log(particle_count)
        ancestors = resample_systematic(softmax(log_weights), particle_count, rng.random())
        particles = particles[ancestors]
        start = stop
    return ConditioningRun(target_log_joint - log_probability, statistics)


def _condition_particle(
    labels: np.ndarray,
    points: np.ndarray,
    prior: CollapsedPrior,
    representatives: np.ndarray,
    start: int,
    stop: int,
    rng: np.random.Generator,
) -> float:
    """Resample `labels[start:]`, then condition `labels[start:stop]`. Returns the log weight."""
    table = build_table(len(prior.log_new_cluster_weights), labels, points, prior)
    cluster_count = int(labels.max()) + 1
    uniforms = rng.random(len(labels) - start)
    unconstrained = run_gibbs_sweep(
        table, cluster_count, labels, points, prior, uniforms, start, UNCONSTRAINED
    )
    uniforms = rng.random(stop - start)
    constrained = run_gibbs_sweep(
        table, unconstrained.cluster_count, labels, points, prior, uniforms, start, representatives
    )
    return float(constrained.log_probability)
