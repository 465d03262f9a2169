"""The density that importance sampling and SMC integrate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.general.space.coordinates import Block
from bayeszoo.inference.general.space.density import Target


class DensityEstimate(NamedTuple):
    """The integrand at a batch of points.

    Attributes:
        log_density: Shape (point,). Log of an unbiased estimate, or NaN where it is undefined.
        full_points: The points with every column of the model, marginalized ones included.
        terms: Shape (point, term). The terms of the model's log density at `full_points`.
    """

    log_density: np.ndarray
    full_points: np.ndarray
    terms: np.ndarray


class Integrand:
    """The density of `full_target`, as a function of the columns of `blocks`.

    Attributes:
        is_stochastic: Whether `estimate_log_density` has Monte Carlo noise.
        cost: The number of array entries computed for one point.
    """

    is_stochastic = False

    def __init__(self, full_target: Target, blocks: list[Block]) -> None:
        self.full_target = full_target
        self.target = replace(full_target, blocks=blocks)
        self.cost: float = full_target.density.cost

    def approximate_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return a smooth approximation at `points`, which is exact unless `is_stochastic`."""
        return self.estimate_log_density(points, None).log_density

    def estimate_log_density(
        self, points: np.ndarray, rng: np.random.Generator | None
    ) -> DensityEstimate:
        """Evaluate the density at `points` (point, column). Only subclasses use `rng`."""
        log_density, _, terms = self.full_target.evaluate_points(points)
        is_undefined = ~(terms < np.inf).all(axis=1) & ~(terms == -np.inf).any(axis=1)
        return DensityEstimate(np.where(is_undefined, np.nan, log_density), points, terms)

    def set_reference_point(self, point: np.ndarray) -> None:
        """Warm-start any inner optimization of later evaluations from its solution at `point`."""

    def validate_reference_point(self, point: np.ndarray) -> None:
        """Set the reference `point`. Raise `NotApplicableError` if estimates there are unsafe."""
