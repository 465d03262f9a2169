"""Hamiltonian Monte Carlo for logistic regression, vectorized over the chains.

With few rows the scale has a heavy upper tail. There the likelihood is nearly piecewise constant,
its gradient is useless, and the posterior is much wider than the Gaussians of `Coordinates`. So HMC
is interwoven (Yu & Meng 2011) with gradient-free updates in the non-centred coordinates.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from bayeszoo.inference.core.draws import Draws, SamplerRun
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.families.logistic.coordinates import Coordinates
from bayeszoo.inference.sampling.chains import sample_vectorized_chains
from bayeszoo.inference.sampling.elliptical_slice import update_by_elliptical_slice
from bayeszoo.inference.sampling.hmc import iterate_hmc_chains

MAX_INTERWEAVING_COST = 1e5
"""In the units of `Coordinates.cost`: about 400 rows of 10 features. With more rows the posterior
is so much narrower than the prior that a non-centred update hardly moves."""
NONCENTRED_BLOCKS = (slice(1, None), slice(0, 1))  # the parameters, then the log scale


def update_noncentred(
    coordinates: Coordinates, points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Apply an elliptical slice update to each of the `NONCENTRED_BLOCKS` of `points`."""
    problem = coordinates.problem

    def compute_log_likelihood(noncentred: np.ndarray) -> np.ndarray:
        parameters = problem.scale_noncentred(noncentred).parameters
        return problem.compute_log_likelihood(parameters).values

    noncentred = coordinates.convert_to_noncentred(points)
    for columns in NONCENTRED_BLOCKS:
        noncentred = update_by_elliptical_slice(compute_log_likelihood, noncentred, columns, rng)
    return coordinates.convert_from_noncentred(noncentred)


def iterate_hmc_blocks(
    coordinates: Coordinates, chains: int, rng: np.random.Generator, tune: int
) -> Iterator[np.ndarray]:
    """Yield blocks of points in `coordinates`, with shape (draws, chains, dimension)."""
    is_small = coordinates.cost <= MAX_INTERWEAVING_COST
    return iterate_hmc_chains(
        coordinates,
        chains,
        rng,
        tune,
        flow=coordinates.rescale_logits,
        interweave=partial(update_noncentred, coordinates) if is_small else None,
    )


def sample_logistic_chains(
    model: Model,
    coordinates: Coordinates,
    lengths: Iterable[int],
    chains: int,
    rng: np.random.Generator,
    tune: int,
) -> Iterator[SamplerRun]:
    """Yield the draws of the variables of `model` after warm-up, for each of `lengths`."""

    def convert_block(block: np.ndarray) -> Draws:
        flat_draws = model.add_derived_variables(
            coordinates.convert_to_draws(np.concatenate(block)), rng
        )
        return {
            name: values.reshape(*block.shape[:2], *values.shape[1:])
            for name, values in flat_draws.items()
        }

    blocks = iterate_hmc_blocks(coordinates, chains, rng, tune)
    return sample_vectorized_chains(map(convert_block, blocks), lengths, tune)
