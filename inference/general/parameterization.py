"""A model's density in one coordinate system, and the numerical settings to evaluate it under."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pytensor

from bayeszoo.inference.general.space.density import Density, Target
from bayeszoo.inference.general.space.initial_points import InitialPointSampler
from bayeszoo.inference.utils.suppression import suppress_warnings


@contextmanager
def use_estimator_settings() -> Iterator[None]:
    """Use float64 and suppress warnings: overflow in the tails is expected, and is checked for."""
    with suppress_warnings(), pytensor.config.change_flags(floatX="float64"):
        yield


class Parameterization:
    """`density` as a centred `target` with every term, and a sampler of initial points."""

    def __init__(self, density: Density) -> None:
        self.density = density
        self.point_sampler = InitialPointSampler(density.space)
        zeros = np.zeros(density.space.size)
        term_weights = np.ones(len(density.sources))
        self.target = Target(density, term_weights, density.space.blocks, zeros, zeros)
