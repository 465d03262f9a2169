"""Integrals and draws over the posterior of a boundary in one feature.

Both priors are uniform in one feature, and one sort gives the intervals of constant error count.
"""

import numpy as np


class Thresholds:
    """The one-feature counterpart of `Lines`, with the same methods and units.

    Interval i has the normal `normal[i]`, which is ±1, and offsets from `low[i]` to `high[i]`.
    Intervals shorter than `tolerance` are rounding error and are discarded.
    """

    def __init__(self, points: np.ndarray, signs: np.ndarray, tolerance: float) -> None:
        row_count = len(points)
        order = np.argsort(points[:, 0])
        edges = np.concatenate([[-1], np.clip(points[order, 0], -1, 1), [1]])
        error_counts = np.count_nonzero(signs < 0) + np.concatenate([[0], np.cumsum(signs[order])])
        is_resolved = np.diff(edges) > tolerance
        low = edges[:-1][is_resolved]
        high = edges[1:][is_resolved]
        error_counts = error_counts[is_resolved].astype(np.int64)
        self.max_errors = row_count
        self.normal = np.repeat([1.0, -1.0], len(low))
        self.low = np.concatenate([low, -high])
        self.high = np.concatenate([high, -low])
        self.error_counts = np.concatenate([error_counts, row_count - error_counts])
        self.interval_mass = (self.high - self.low) / 4
        self.masses = np.bincount(self.error_counts, self.interval_mass, minlength=row_count + 1)

    def integrate_labels(
        self, density: np.ndarray, points: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """Integrate `density` over the boundaries that assign signs[i] to points[i], for each i."""

        def integrate_positive(density: np.ndarray) -> np.ndarray:
            forward_mass = self._compute_offset_cdf(density, 1, points[:, 0])
            return forward_mass + self._compute_offset_cdf(density, -1, -points[:, 0])

        # Reversing every boundary swaps the signs, and k errors for n − k.
        return np.where(signs > 0, integrate_positive(density), integrate_positive(density[::-1]))

    def compute_cdfs(self, density: np.ndarray, levels: list[np.ndarray]) -> list[np.ndarray]:
        """Compute the marginal cdfs of the normal at levels[0] and of the offset at levels[1]."""
        normal_levels, offset_levels = levels
        weights = density[self.error_counts] * self.interval_mass
        return [
            np.array([weights[self.normal <= level].sum() for level in normal_levels]),
            self._compute_offset_cdf(density, 1, offset_levels)
            + self._compute_offset_cdf(density, -1, offset_levels),
        ]

    def compute_raw_moments(self, density: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Compute E[(component j − centre[j])^p] for p = 1..4, as entry [j, p − 1]."""
        weights = density[self.error_counts] * self.interval_mass
        nodes, node_weights = np.polynomial.legendre.leggauss(3)  # exact up to degree 5
        offsets = self.low[:, None] + (self.high - self.low)[:, None] * (nodes + 1) / 2
        powers = range(1, 5)
        return np.array(
            [
                [weights @ (self.normal - centre[0]) ** power for power in powers],
                [weights @ (offsets - centre[1]) ** power @ node_weights / 2 for power in powers],
            ]
        )

    def sample_boundaries(
        self, density: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample `count` independent boundaries, and return them with their error counts."""
        weights = density[self.error_counts] * self.interval_mass
        indices = rng.choice(len(weights), count, p=weights / weights.sum())
        offset = rng.uniform(self.low[indices], self.high[indices])
        return np.column_stack([self.normal[indices], offset]), self.error_counts[indices]

    def find_central_boundary(self, error_mask: np.ndarray) -> np.ndarray:
        """Return the midpoint of the longest interval whose error count `error_mask` selects."""
        index = np.argmax(error_mask[self.error_counts] * self.interval_mass)
        return np.array([self.normal[index], (self.low[index] + self.high[index]) / 2])

    def _compute_offset_cdf(
        self, density: np.ndarray, normal: int, levels: np.ndarray
    ) -> np.ndarray:
        """Integrate `density` over the boundaries with this `normal` and offsets below `levels`."""
        indices = np.flatnonzero(self.normal == normal)[::normal]  # in increasing order of offset
        cumulative = np.cumsum(density[self.error_counts[indices]] * self.interval_mass[indices])
        return np.interp(levels, np.append(-1, self.high[indices]), np.append(0, cumulative))
