"""Initial points that are independent of any MCMC chain: PyMC's default, and prior draws."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from pymc.distributions.transforms import Ordered
from pymc.exceptions import TruncationError

from bayeszoo.inference.general.space.coordinates import Block, Space, Values
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.general.space.priors import flatten_transform
from bayeszoo.inference.pymc_compat.graphs import build_interpreter
from bayeszoo.inference.pymc_compat.private_api import build_initial_point

PRIOR_DRAW_COUNT = 128
# The standard deviation of the jitter, in interquartile ranges of the prior.
JITTER_SCALE = 0.2
# Factors below 1 find modes near the median of a vague prior, and above 1 outside a narrow prior.
DISPERSION_FACTORS = (0.1, 0.3, 1, 1, 2, 4)


class InitialPointSampler:
    """Draws initial points in `space`.

    Only their dispersion matters, so a uniform draw replaces any prior draw that fails.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self._samplers = {block.name: space.build_sampler(block.rv) for block in space.blocks}

    @cached_property
    def _initial_point_function(self) -> Callable[..., list]:
        return build_interpreter([], build_initial_point(self.space.model))

    def draw_initial_values(self, rng: np.random.Generator) -> Values | None:
        """Return the initial point of `pm.sample` as one draw, or None if evaluating it raises."""
        try:
            values = self._initial_point_function(rng=rng)
        except Exception:  # PyMC may have no support point, and a user-defined Op may raise
            return None
        pairs = zip(self.space.model.free_RVs, values, strict=True)
        return {rv.name: np.asarray(value)[None] for rv, value in pairs}

    def draw_prior_points(self, target: Target, rng: np.random.Generator) -> np.ndarray:
        """Draw points of `target` by ancestral sampling, with shape (PRIOR_DRAW_COUNT, size)."""
        points = np.tile(target.base_point, (PRIOR_DRAW_COUNT, 1))
        values: Values = {}
        for block in self.space.blocks:
            if block in target.blocks:
                values[block.name] = self._draw_block(block, values, rng)
                coordinates = block.encode_values(values, target.noncentring)
                fallback = rng.uniform(-2, 2, coordinates.shape)
                points[:, block.columns] = np.where(np.isfinite(coordinates), coordinates, fallback)
            values[block.name] = block.decode_points(points, values, target.noncentring)
        return points[:, target.columns]

    def _draw_block(self, block: Block, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Draw `block` given its parents' `values`. Failed draws are NaN, or 0 or 1 if discrete."""
        shape = (PRIOR_DRAW_COUNT, *block.value.type.shape)
        draws = (
            rng.integers(0, 2, shape).astype(float) if block.discrete else np.full(shape, np.nan)
        )
        for index in range(PRIOR_DRAW_COUNT):
            parent_values = [values[parent.name][index] for parent in block.parents]
            try:
                (draws[index],) = self._samplers[block.name](*parent_values, rng=rng)
            except NotImplementedError, TruncationError:
                break
            except Exception:  # overflow under a vague prior raises several exception types
                continue
        for transform in flatten_transform(block.transform):
            if isinstance(transform, Ordered):
                draws = np.sort(draws)[..., :: 1 if transform.ascending else -1]
        return draws


def draw_dispersed_points(
    target: Target, prior_points: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw `count` points of `target` by resampling each column of `prior_points` independently.

    The continuous columns are then jittered, and rescaled about their median by a random factor.
    """
    dimension = target.continuous_dimension
    indices = rng.integers(len(prior_points), size=(count, target.size))
    points = np.take_along_axis(prior_points, indices, axis=0)
    lower, median, upper = np.quantile(prior_points[:, :dimension], [0.25, 0.5, 0.75], axis=0)
    offsets = points[:, :dimension] - median
    offsets += JITTER_SCALE * (upper - lower) * rng.standard_normal(offsets.shape)
    factors = rng.choice(DISPERSION_FACTORS, size=(count, 1))
    points[:, :dimension] = median + factors * offsets
    return points
