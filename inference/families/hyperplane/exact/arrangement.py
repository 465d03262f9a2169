"""The prior mass of the lines with k errors, by branch and bound over the line arrangement.

A region of lines is split on one undecided point after another, in order of the lower bound on its
error count, until the remaining regions are negligible. Only angles in (0, π) are searched: the
same line with the opposite orientation has n − k errors.
"""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.hyperplane.exact.cells import (
    Cells,
    enumerate_cells,
    restrict_polygon,
)
from bayeszoo.inference.utils.progress import track_progress

MAX_PRUNED_FRACTION = 5e-11  # of the evidence
MAX_CELLS = 2e9  # bounds the run time
MAX_STORED_POINTS = 1.5e8  # int32 indices in the queue, which must stay below 1 GB
MIN_CELLS_FOR_FORECAST = 2e7  # cells enumerated before the total is first extrapolated
MIN_LEAF_SIZE = 16  # undecided points; smaller leaves are dominated by Python overhead
MAX_LEAF_SIZE = 512  # undecided points; a leaf's memory is quadratic in them


class Region(NamedTuple):
    """A polygon of lines, the indices of its undecided points, and its errors on all the others."""

    polygon: np.ndarray
    undecided: np.ndarray
    error_count: int


class Arrangement:
    """`masses[k]` is the prior mass of the lines with k errors, for every k up to `max_errors`.

    `points` are in units of the radius. `log_likelihood` maps error counts to log likelihoods, and
    must be non-increasing. Cells thinner than `tolerance` are rounding error and are discarded.
    """

    def __init__(
        self,
        points: np.ndarray,
        signs: np.ndarray,
        naive: bool,
        tolerance: float,
        log_likelihood: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.row_count = len(points)
        self.naive = naive
        self.tolerance = tolerance
        constraints = np.column_stack([points, np.full(self.row_count, -1.0)])
        norms = np.maximum(np.abs(points[:, 0]) + np.abs(points[:, 1]), 1)
        constraints *= (signs / norms)[:, None]
        # A random splitting order keeps the tree shallow for any order of the input rows.
        order = np.random.default_rng(0).permutation(self.row_count)
        self.constraints = constraints.take(order, axis=0)
        self.masses = np.zeros(self.row_count + 1)
        self.regions: list[Region] = []
        self.region_log_evidences: list[float] = []
        self.max_errors = self.row_count
        self._log_likelihood = log_likelihood
        self._search_regions()

    def build_cells(self, region: Region) -> Cells:
        """Enumerate the cells of `region`. They are not cached: pure noise gives over 10⁸."""
        return enumerate_cells(
            region.polygon,
            self.constraints[region.undecided],
            region.error_count,
            self.row_count,
            self.max_errors,
            self.tolerance,
            self.naive,
        )

    def _search_regions(self) -> None:
        """Fill `masses` and `regions` by best-first search, lowering `max_errors` on the way."""
        queue = _RegionQueue(self.row_count)
        for region in self._iterate_octants():
            queue.push_region(region)
        self._update_max_errors(-np.inf)
        leaf_size = min(max(self.row_count // 16, MIN_LEAF_SIZE), MAX_LEAF_SIZE)
        log_evidence = -np.inf
        log_evidence_at_update = -np.inf
        cell_count = 0
        completed_work = 0
        next_forecast = MIN_CELLS_FOR_FORECAST
        for region in track_progress(queue.pop_regions(lambda: self.max_errors), "Exact answer"):
            if len(region.undecided) > leaf_size:
                for child in self._split_region(region):
                    queue.push_region(child)
                if queue.stored_point_count > MAX_STORED_POINTS:
                    raise self._create_budget_error()
                continue
            cells = self.build_cells(region)
            log_evidence = np.logaddexp(log_evidence, self._record_cells(region, cells))
            if log_evidence > log_evidence_at_update + 1:
                self._update_max_errors(log_evidence)
                log_evidence_at_update = log_evidence
            cell_count += len(cells.mass)
            completed_work += len(region.undecided) ** 2
            if cell_count > next_forecast:
                next_forecast *= 2
                if queue.estimate_work(self.max_errors) * cell_count / completed_work > MAX_CELLS:
                    raise self._create_budget_error()

    def _iterate_octants(self) -> Iterator[Region]:
        """Yield the four initial regions, which each span an angle of π/4."""
        all_points = np.arange(self.row_count, dtype=np.int32)
        cosine = np.sqrt(0.5)
        normals = [(1.0, 0.0), (cosine, cosine), (0.0, 1.0), (-cosine, cosine), (-1.0, 0.0)]
        for first, second in pairwise(normals):
            polygon = np.array([(*first, -1), (*second, -1), (*second, 1), (*first, 1)])
            yield Region(
                *restrict_polygon(
                    polygon, np.zeros(3), self.constraints, all_points, self.tolerance
                )
            )

    def _split_region(self, region: Region) -> Iterator[Region]:
        """Split `region` on its first undecided point, and yield the parts within the radius."""
        for sign in (1, -1):
            constraint = sign * self.constraints[region.undecided[0]]
            polygon, undecided, new_errors = restrict_polygon(
                region.polygon, constraint, self.constraints, region.undecided[1:], self.tolerance
            )
            offsets = polygon[:, 2]
            if offsets.min() < 1 and offsets.max() > -1:
                yield Region(polygon, undecided, region.error_count + new_errors + (sign < 0))

    def _record_cells(self, region: Region, cells: Cells) -> float:
        """Add `cells` to `masses` in both orientations; return their term of the log evidence."""
        masses = np.bincount(cells.error_counts - region.error_count, cells.mass)
        extra_errors = np.flatnonzero(masses)
        masses = masses[extra_errors]
        forward_counts = region.error_count + extra_errors
        log_evidence = -np.inf
        for error_counts in (forward_counts, self.row_count - forward_counts):
            in_range = error_counts <= self.max_errors
            self.masses[error_counts[in_range]] += masses[in_range]
            log_terms = np.log(masses[in_range]) + self._log_likelihood(error_counts[in_range])
            log_evidence = np.logaddexp.reduce(log_terms, initial=log_evidence)
        if log_evidence > -np.inf:
            self.regions.append(region)
            self.region_log_evidences.append(log_evidence)
        return log_evidence

    def _update_max_errors(self, log_evidence: float) -> None:
        """Prune the error counts whose likelihood is negligible against `log_evidence`.

        The total prior mass is 1, so that likelihood also bounds their total contribution.
        """
        threshold = log_evidence + np.log(MAX_PRUNED_FRACTION)
        first_pruned = bisect_left(
            range(self.max_errors + 1),
            True,
            key=lambda error_count: self._log_likelihood(np.array([error_count]))[0] <= threshold,
        )
        self.max_errors = first_pruned - 1

    def _create_budget_error(self) -> NoExactAnswerError:
        return NoExactAnswerError(
            f"the labels of these {self.row_count:,} rows are so close to pure noise that the "
            f"exact posterior needs over {MAX_CELLS:.0e} cells or 1 GB; use MCMC, or fewer rows"
        )


class _QueueEntry(NamedTuple):
    min_errors: int
    insertion_index: int
    region: Region


class _RegionQueue:
    """A priority queue of regions, ordered by the lower bound on their error count."""

    def __init__(self, row_count: int) -> None:
        self.row_count = row_count
        self.stored_point_count = 0
        self._heap: list[_QueueEntry] = []
        self._counter = count()

    def push_region(self, region: Region) -> None:
        min_reversed_errors = self.row_count - region.error_count - len(region.undecided)
        min_errors = min(region.error_count, min_reversed_errors)
        heapq.heappush(self._heap, _QueueEntry(min_errors, next(self._counter), region))
        self.stored_point_count += len(region.undecided)

    def pop_regions(self, get_max_errors: Callable[[], int]) -> Iterator[Region]:
        """Yield regions in order, until their lower bound exceeds `get_max_errors()`."""
        while self._heap and self._heap[0].min_errors <= get_max_errors():
            region = heapq.heappop(self._heap).region
            self.stored_point_count -= len(region.undecided)
            yield region

    def estimate_work(self, max_errors: int) -> int:
        """Sum the squared undecided counts within `max_errors`, which scale as the cell count."""
        return sum(
            len(entry.region.undecided) ** 2
            for entry in self._heap
            if entry.min_errors <= max_errors
        )
