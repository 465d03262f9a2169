"""Randomized quasi-Monte Carlo replicates, as digital shifts of one scrambled Sobol net."""

import numpy as np

DEFAULT_BITS = 40  # binary digits of each coordinate


class SobolNet:
    """`point_count` scrambled Sobol points in the unit cube of `dimension` dimensions."""

    def __init__(
        self,
        dimension: int,
        point_count: int,
        rng: np.random.Generator | int,
        bits: int = DEFAULT_BITS,
    ) -> None:
        from scipy.stats import qmc  # slow to import

        points = qmc.Sobol(dimension, bits=bits, rng=rng).random(point_count)
        self._resolution = 2**bits
        self._digits = (points * self._resolution).astype(np.int64)

    def draw_shifts(self, replicate_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return one random digital shift for each replicate, along the first axis."""
        dimension = self._digits.shape[1]
        return rng.integers(self._resolution, size=(replicate_count, 1, dimension))

    def apply_shifts(self, shifts: np.ndarray) -> np.ndarray:
        """Return the replicates of `shifts`, concatenated to shape (point, dimension).

        The points are the centres of their cells, so that none is 0 or 1.
        """
        return (np.concatenate(self._digits ^ shifts) + 0.5) / self._resolution
