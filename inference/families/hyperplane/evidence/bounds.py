"""Bounds on a linear classifier's log evidence from a mode search, at 0.1% of the cost of SMC."""

from typing import NamedTuple

import numpy as np

from bayeszoo.inference.families.hyperplane.sampler.chain import (
    FINAL_ANNEALING_BETA,
    HyperplaneSampler,
)
from bayeszoo.inference.families.hyperplane.sampler.moves import run_simulated_annealing
from bayeszoo.inference.families.hyperplane.sampler.separation import (
    bound_log_prior_mass,
    find_narrow_mode,
)

REFINEMENT_MOVES_PER_COORDINATE = 100


class LogEvidenceBounds(NamedTuple):
    lower: float
    upper: float


def compute_evidence_bounds(
    sampler: HyperplaneSampler, coefficients: np.ndarray, rng: np.random.Generator
) -> LogEvidenceBounds:
    """Bound the log evidence. `coefficients` are the weights and intercept of a good boundary.

    The evidence is the prior mean of the likelihood. It is therefore below the maximum likelihood,
    and above that times the prior mass around the maximizer. The upper bound assumes, as the
    sampler does, that the search finds the maximum; the Occam factor is its safety margin.
    """
    problem = sampler.problem
    weights = coefficients[:-1]
    initial_plane = np.append(weights, -coefficients[-1] / problem.radius) / np.linalg.norm(weights)
    initial_plane[-1] = np.clip(initial_plane[-1], -0.99, 0.99)  # inside the prior's support
    planes = np.vstack([initial_plane, sampler.anneal_prior_planes(sampler.design, rng).planes])
    schedule = np.array([FINAL_ANNEALING_BETA])
    move_count = REFINEMENT_MOVES_PER_COORDINATE * len(initial_plane)
    for index in (0, int(problem.count_errors(planes).argmin())):
        refined = planes[[index]]
        run_simulated_annealing(refined, schedule, move_count, sampler.design, rng)
        planes = np.vstack([planes, refined])
    best = planes[problem.count_errors(planes).argmin()]
    modes = np.vstack([best, find_narrow_mode(problem, best, rng).plane])
    log_likelihoods = problem.compute_collapsed_log_likelihood(problem.count_errors(modes))
    log_masses = [
        -np.inf if problem.naive else bound_log_prior_mass(problem, plane) for plane in modes
    ]
    lower = np.max(log_likelihoods + log_masses)
    return LogEvidenceBounds(float(lower), float(log_likelihoods.max()))
