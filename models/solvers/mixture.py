"""MCMC for the finite and infinite mixtures."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from bayeszoo.inference.core.draws import Draws, SamplerRun
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.mixture.problem import Mixture
from bayeszoo.inference.families.mixture.sampler.partition_chain import (
    estimate_seconds_per_draw,
    iterate_partition_blocks,
)
from bayeszoo.inference.sampling.chains import sample_independent_chains
from bayeszoo.models.priors.mixture import MixturePrior

MAX_CHAIN_SECONDS = 60
ASSUMED_CLUSTER_COUNT = 20
"""For the cost estimate, when empirical Bayes has not counted the clusters."""
THINNING_INTERVALS = (4, 16)
DRAWS_PER_OVERFLOW = 1000
"""At most one draw in this many may have more clusters than the truncation."""
NO_MODES_MESSAGE = (
    "a mixture has no point estimates: its labels can be swapped, and its likelihood "
    "grows without limit as a component shrinks onto one row"
)


def estimate_max_chain_length(prior: MixturePrior) -> float:
    """Estimate the number of draws that takes MAX_CHAIN_SECONDS."""
    learned = prior.settings.learned
    cluster_count = learned["clusters"] if learned else ASSUMED_CLUSTER_COUNT
    cluster_count = min(prior.weights.component_count, cluster_count)
    row_count, statistic_count = prior.mixture.statistics.shape
    return MAX_CHAIN_SECONDS / estimate_seconds_per_draw(row_count, cluster_count, statistic_count)


def sample_mixture_chains(
    model: Model,
    mixture: Mixture,
    lengths: Iterable[int],
    chains: int,
    rng: np.random.Generator,
    tune: int,
    cores: int,
) -> Iterator[SamplerRun]:
    """Yield a run for each of `lengths`, and then thinned runs of the last length.

    Draws of many columns reach the memory limit before the time limit, so longer runs are thinned.
    """
    lengths = list(lengths)
    iterate_chain = partial(_iterate_chain, mixture, 1)
    yield from sample_independent_chains(model, iterate_chain, lengths, chains, rng, tune, cores)
    if model.graph_changed:
        return
    for thinning in THINNING_INTERVALS:
        if thinning * lengths[-1] <= model.longest_chain:
            iterate_chain = partial(_iterate_chain, mixture, thinning)
            yield from sample_independent_chains(
                model, iterate_chain, lengths[-1:], chains, rng, tune, cores
            )


def _iterate_chain(
    mixture: Mixture, thinning: int, rng: np.random.Generator, tune: int
) -> Iterator[Draws]:
    """Yield parameters given one in every `thinning` partitions of the collapsed sampler."""
    draw_count = 0
    overflow_count = 0
    for statistics in iterate_partition_blocks(mixture, rng, thinning):
        draws, overflows = mixture.sample_parameters(statistics, rng)
        warmup_count = max(tune - draw_count, 0)
        overflow_count += overflows[warmup_count:].sum()
        draw_count += len(overflows)
        if overflow_count > 1 + draw_count / DRAWS_PER_OVERFLOW:
            raise InputError(
                f"the data need more than the {mixture.weight_prior.component_count} components "
                f"of the truncation; pass a larger truncation, or fix the number of components"
            )
        yield draws
