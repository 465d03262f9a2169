"""Integrals and draws over the posterior of a boundary in two features.

A boundary is a row (normal, offset), with points and offsets in units of the radius. `density[k]`
is the ratio of posterior to prior density of a boundary with k errors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayeszoo.inference.families.hyperplane.exact.arrangement import Arrangement
from bayeszoo.inference.families.hyperplane.exact.cell_integrals import (
    integrate_below_offsets,
    integrate_half_spaces,
    integrate_moments,
    sample_lines,
)
from bayeszoo.inference.families.hyperplane.exact.cells import Cells
from bayeszoo.inference.utils.progress import track_progress

MIN_CELL_PROBABILITY = 1e-20  # even 10⁹ cells below it do not affect an integral


class WeightedCells(NamedTuple):
    """The non-negligible `cells` of one oriented region, and the density ratio in each."""

    polygon: np.ndarray
    cells: Cells
    densities: np.ndarray


class Lines(Arrangement):
    """An arrangement with the integrals that the exact posterior needs."""

    def integrate_labels(
        self, density: np.ndarray, points: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """Integrate `density` over the boundaries that assign signs[i] to points[i], for each i."""
        constraints = np.column_stack([points * signs[:, None], -signs])
        integrals = np.zeros(len(points))
        for polygon, cells, densities in self.iterate_cells(density):
            integrals += integrate_half_spaces(polygon, cells, densities, constraints, self.naive)
        return integrals

    def compute_cdfs(self, density: np.ndarray, levels: list[np.ndarray]) -> list[np.ndarray]:
        """Compute the marginal cdf of component j of the boundary at levels[j], for each j."""
        levels = [np.clip(values, -1, 1) for values in levels]
        cdfs = [np.zeros(len(values)) for values in levels]
        for polygon, cells, densities in self.iterate_cells(density):
            for axis in (0, 1):
                # Within an octant a bound on one component of the normal is a bound on its angle.
                bounds = np.zeros((len(levels[axis]), 3))
                bounds[:, axis] = -np.sqrt((1 - levels[axis]) * (1 + levels[axis]))
                bounds[:, 1 - axis] = levels[axis] * np.sign(polygon[:, 1 - axis].sum())
                cdfs[axis] += integrate_half_spaces(polygon, cells, densities, bounds, self.naive)
            cdfs[-1] += integrate_below_offsets(cells, densities, levels[-1], self.naive)
        return cdfs

    def compute_raw_moments(self, density: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Compute E[(component j − centre[j])^p] for p = 1..4, as entry [j, p − 1]."""
        moments = [
            integrate_moments(region.cells, region.densities, centre, self.naive)
            for region in self.iterate_cells(density)
        ]
        return np.sum(moments, axis=0)

    def sample_boundaries(
        self, density: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample `count` independent boundaries, and return them with their error counts."""
        draw_counts = rng.multinomial(count, softmax(self.region_log_evidences))
        boundaries = []
        error_counts = []
        region_indices = np.flatnonzero(draw_counts)
        for index in track_progress(region_indices, "Exact draws", len(region_indices)):
            cells = self.build_cells(self.regions[index])
            oriented_errors = np.concatenate(
                [cells.error_counts, self.row_count - cells.error_counts]
            )
            weights = density[oriented_errors] * np.tile(cells.mass, 2)
            selected = rng.choice(len(weights), draw_counts[index], p=weights / weights.sum())
            is_reversed, cell_indices = np.divmod(selected, len(cells.mass))
            lines = sample_lines(cells, cell_indices, rng.random((len(selected), 2)), self.naive)
            boundaries.append(lines * (1 - 2 * is_reversed[:, None]))
            error_counts.append(oriented_errors[selected])
        order = rng.permutation(count)
        return np.concatenate(boundaries)[order], np.concatenate(error_counts)[order]

    def find_central_boundary(self, error_mask: np.ndarray) -> np.ndarray:
        """Return the median line of the largest cell whose error count `error_mask` selects."""
        max_mass = 0.0
        line = np.empty(3)
        for region in self.iterate_cells(error_mask / MIN_CELL_PROBABILITY**2):
            masses = region.cells.mass
            if masses.max() > max_mass:
                max_mass = masses.max()
                cell_index = masses.argmax(keepdims=True)
                line = sample_lines(region.cells, cell_index, np.full((1, 2), 0.5), self.naive)[0]
        return line

    def iterate_cells(self, density: np.ndarray) -> Iterator[WeightedCells]:
        """Yield the cells that are non-negligible under `density`, by region and orientation."""
        for region in track_progress(self.regions, "Exact sums", len(self.regions)):
            cells = self.build_cells(region)
            reversed_counts = self.row_count - cells.error_counts
            for sign, error_counts in ((1.0, cells.error_counts), (-1.0, reversed_counts)):
                indices = np.flatnonzero(density[error_counts] * cells.mass > MIN_CELL_PROBABILITY)
                if len(indices):
                    selected = Cells(
                        sign * cells.vertices[: cells.stop[-1]],
                        cells.start[indices],
                        cells.stop[indices],
                        error_counts[indices],
                        cells.mass[indices],
                    )
                    densities = density[selected.error_counts]
                    yield WeightedCells(sign * region.polygon, selected, densities)
