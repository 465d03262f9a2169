"""The evidence from batches of importance weights, with a test of their effective sample size."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.model import Model, to_datatree
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.sampling.weights import compute_effective_sample_size

MIN_EFFECTIVE_SAMPLE_SIZE = 50  # draws; with fewer, the standard error is itself unreliable
MIN_EFFECTIVE_FRACTION = 0.1  # of all draws; a smaller one suggests heavy-tailed weights
ACCURACY_DRAW_COUNT = 100  # resampled to estimate the posterior mean of the log likelihood
RETURNED_CHAIN_COUNT = 4
RETURNED_DRAWS_PER_CHAIN = 250


class WeightedSample(NamedTuple):
    """Points of shape (count, dimension), and the log importance weight of each."""

    points: np.ndarray
    log_weights: np.ndarray


def concatenate_samples(samples: Sequence[tuple[np.ndarray, np.ndarray]]) -> WeightedSample:
    """Join weighted samples along their first axis."""
    return WeightedSample(*map(np.concatenate, zip(*samples, strict=True)))


def estimate_importance_evidence(
    model: Model,
    method: str,
    sample_batch: Callable[[], tuple[np.ndarray, np.ndarray]],
    max_batches: int,
    convert_to_draws: Callable[[np.ndarray, np.random.Generator], Draws],
    rng: np.random.Generator,
    target_error: float | None,
    min_effective_fraction: float = MIN_EFFECTIVE_FRACTION,
) -> Evidence:
    """Estimate the log evidence of `model` as the log of the mean importance weight.

    Batches are added until the effective sample size is sufficient and the standard error is at
    most `target_error`, or until there are `max_batches`.

    Args:
        method: The estimator's name, for the result and for error messages.
        sample_batch: Returns a new `WeightedSample`, whose mean weight estimates the evidence.
        convert_to_draws: Maps resampled points to the model's variables.

    Raises:
        EvidenceError: If the effective sample size is below `MIN_EFFECTIVE_SAMPLE_SIZE`, or below
            `min_effective_fraction` of the draws.
    """
    batches = []
    for _ in range(max_batches):
        batches.append(sample_batch())
        points, log_weights = concatenate_samples(batches)
        weights = softmax(log_weights)
        draw_count = len(log_weights)
        effective_size = compute_effective_sample_size(weights)
        required_size = max(MIN_EFFECTIVE_SAMPLE_SIZE, min_effective_fraction * draw_count)
        is_sufficient = effective_size >= required_size
        error = float(np.sqrt(draw_count) * weights.std(ddof=1))
        if is_sufficient and error <= (target_error or np.inf):
            break
    log_evidence = float(logsumexp(log_weights) - np.log(draw_count))
    if not is_sufficient:
        raise EvidenceError(
            f"{method} left {effective_size:.0f} effective draws of {draw_count:,}, below the "
            f"required {required_size:,.0f}; use fewer rows, or compare the models by LOO",
            log_evidence,
        )
    resampling_seed = rng.integers(2**63)

    def resample_draws(count: int) -> Draws:
        resampling_rng = np.random.default_rng(resampling_seed)
        indices = resampling_rng.choice(draw_count, count, p=weights)
        return convert_to_draws(points[indices], resampling_rng)

    def build_datatree() -> Any:
        draws = resample_draws(RETURNED_CHAIN_COUNT * RETURNED_DRAWS_PER_CHAIN)
        chains = {
            name: values.reshape(RETURNED_CHAIN_COUNT, -1, *values.shape[1:])
            for name, values in draws.items()
        }
        return to_datatree(model, chains, np.random.default_rng(resampling_seed))

    accuracy_draws = resample_draws(ACCURACY_DRAW_COUNT)
    log_likelihoods = model.compute_log_likelihood(accuracy_draws, np.arange(model.n)).sum(axis=-1)
    accuracy = float(log_likelihoods.mean())
    accuracy_error = float(
        log_likelihoods.std(ddof=1) * np.sqrt(1 / len(log_likelihoods) + 1 / effective_size)
    )
    return Evidence(log_evidence, error, method, accuracy, accuracy_error, build_datatree)
