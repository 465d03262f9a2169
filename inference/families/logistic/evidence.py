"""The evidence of logistic regression, by importance sampling or else by annealing."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.families.logistic.coordinates import Coordinates
from bayeszoo.inference.families.logistic.problem import LogisticProblem
from bayeszoo.inference.families.logistic.sampler import iterate_hmc_blocks
from bayeszoo.inference.numerics.batches import apply_in_batches
from bayeszoo.inference.sampling.ais import estimate_ais_evidence
from bayeszoo.inference.sampling.importance import (
    MIN_EFFECTIVE_FRACTION,
    WeightedSample,
    estimate_importance_evidence,
)
from bayeszoo.inference.utils.arguments import create_rng

DEFAULT_TARGET_ERROR = 0.03  # nats

# Points per batch and proposal component. A small sample misses the tail of the weights and
# understates its error, so a batch grows to BATCH_COST when the likelihood is cheap.
MIN_BATCH_SIZE = 512
MAX_BATCH_SIZE = 16 * MIN_BATCH_SIZE
BATCH_COST = 3e7  # in the units of `Coordinates.cost`
MAX_BATCH_COUNT = 32

# The HMC run on which the annealing's initial distribution is centred.
PILOT_CHAIN_COUNT = 16
PILOT_TUNE = 50
PILOT_BLOCK_COUNT = 2

SHARPNESS_DRAW_COUNT = 256
"""The pilot draws from which the fraction of sharp boundaries is estimated."""
MAX_UNSEEN_ERROR = 0.25
"""In nats. Above this allowance for sharp boundaries, no estimate is returned."""


def estimate_evidence(
    model: Model, coordinates: Coordinates, seed: int, target_error: float | None
) -> Evidence:
    """Importance sample from the Gaussian approximation, and anneal if its weights degenerate."""
    rng = create_rng(seed)
    with suppress(EvidenceError):
        return estimate_by_importance_sampling(model, coordinates, rng, target_error)
    return estimate_by_annealing(model, coordinates, rng, seed, target_error)


def estimate_by_importance_sampling(
    model: Model, coordinates: Coordinates, rng: np.random.Generator, target_error: float | None
) -> Evidence:
    """Estimate the evidence, or raise EvidenceError if the effective sample size is too small."""
    component_count = (
        coordinates.component_count
    )  # one component of the proposal may have all the weight
    component_size = int(np.clip(BATCH_COST / coordinates.cost, MIN_BATCH_SIZE, MAX_BATCH_SIZE))
    batch_shape = (component_count * component_size, coordinates.problem.parameter_count + 2)

    def sample_batch() -> WeightedSample:
        return coordinates.propose_points(rng.random(batch_shape))

    return estimate_importance_evidence(
        model,
        "importance sampling",
        sample_batch,
        MAX_BATCH_COUNT // component_count,
        lambda points, _: coordinates.convert_to_draws(points),
        rng,
        target_error or DEFAULT_TARGET_ERROR,
        MIN_EFFECTIVE_FRACTION / component_count,
    )


def estimate_by_annealing(
    model: Model,
    coordinates: Coordinates,
    rng: np.random.Generator,
    seed: int,
    target_error: float | None,
) -> Evidence:
    """Run annealed importance sampling, from a distribution that is fitted to a pilot HMC run.

    With label noise, annealing underestimates the mass of nearly hard boundaries. The error then
    includes an allowance for it, and EvidenceError is raised if that exceeds MAX_UNSEEN_ERROR.
    `rng` drives the pilot run, and `seed` the annealing.
    """
    pilot_blocks = iterate_hmc_blocks(coordinates, PILOT_CHAIN_COUNT, rng, PILOT_TUNE)
    *_, last_block = islice(pilot_blocks, PILOT_BLOCK_COUNT)
    pilot_points = rng.permutation(np.concatenate(last_block))
    centred = coordinates.recentre_log_scale(pilot_points)

    def convert_to_draws(points: np.ndarray, _: np.random.Generator) -> Draws:
        return centred.convert_to_draws(points)

    def run_annealing(error: float | None) -> Evidence:
        return estimate_ais_evidence(
            model, centred, convert_to_draws, seed, error, centred.rescale_logits
        )

    if coordinates.problem.epsilon == 0:
        return run_annealing(target_error)
    pilot_draws = coordinates.convert_to_draws(pilot_points[:SHARPNESS_DRAW_COUNT])
    sharp_fraction = _estimate_sharp_fraction(coordinates.problem, pilot_draws)
    unseen_error = -np.log1p(-sharp_fraction) / 2  # two errors cover missing all of that mass
    if unseen_error <= MAX_UNSEEN_ERROR:
        evidence = run_annealing(target_error or DEFAULT_TARGET_ERROR)
        total_error = float(np.hypot(evidence.error, unseen_error))
        return replace(evidence, error=total_error, unseen_error=unseen_error)
    try:
        approximate_log_evidence: float | None = run_annealing(None).log_evidence
    except EvidenceError as error:
        approximate_log_evidence = error.estimate
    raise EvidenceError(
        "the classes separate but for flipped labels, and annealing undercounts such sharp "
        "boundaries; for two classes use Neal's line, bz.NoisyClassifier",
        approximate_log_evidence,
    )


def _estimate_sharp_fraction(problem: LogisticProblem, draws: Draws) -> float:
    """Estimate the fraction of `draws` with fewer uncertain rows than linear parameters.

    A row whose label has probability p counts as 4p(1 − p) uncertain rows.
    """

    def count_uncertain_rows(rows: np.ndarray) -> np.ndarray:
        probabilities = np.exp(problem.compute_noiseless_log_likelihood(draws, rows))
        return 4 * (probabilities * (1 - probabilities)).sum(axis=1, keepdims=True)

    rows = np.arange(len(problem.data.raw))
    values_per_row = draws["scale"].size * problem.class_count
    uncertain_counts = apply_in_batches(count_uncertain_rows, rows, values_per_row).sum(axis=1)
    return float((uncertain_counts < problem.coefficient_count).sum() / (len(uncertain_counts) + 1))
