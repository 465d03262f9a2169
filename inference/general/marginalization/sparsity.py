"""Sparsity detection for the design matrix, and an ordering that keeps its Cholesky sparse."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bayeszoo.inference.general.protocol import NotApplicableError

# Each colour costs one evaluation of the predictor. With more, marginalization saves no time.
MAX_COLOURS = 400
# An ordering with more independent groups is preferred, up to this multiple of the minimum cost.
MAX_COST_RATIO = 4


class SparseLayout(NamedTuple):
    """The CSR structure of a design matrix A, and the envelope of the Cholesky factor of AᵀA.

    Row r of A has the columns `indices[indptr[r] : indptr[r + 1]]`, ascending. Entry (i, j) of the
    factor is stored at `row_offsets[i] + j`, for j from `first_columns[i]` to i.
    """

    indptr: np.ndarray
    indices: np.ndarray
    first_columns: np.ndarray
    row_offsets: np.ndarray


class Ordering(NamedTuple):
    """A permutation `order` of the effects, with the envelope `first_columns` that it gives.

    `groups` labels the sets of effects that are independent given the shared ones, labelled −1.
    """

    order: np.ndarray
    first_columns: np.ndarray
    groups: np.ndarray

    @property
    def cost(self) -> float:
        """The approximate number of multiplications in one Cholesky factorization."""
        size = len(self.first_columns)
        column_counts = np.bincount(self.first_columns, minlength=size).cumsum() - np.arange(size)
        return float((column_counts**2.0).sum() / 2)


def colour_columns(pattern: sparse.csr_array) -> np.ndarray:
    """Greedily colour the columns of `pattern`, so that columns with a common row differ."""
    graph = (pattern.T @ pattern).tocsr()
    colours = np.full(pattern.shape[1], -1)
    for column in np.argsort(-np.diff(graph.indptr), kind="stable"):
        neighbours = graph.indices[graph.indptr[column] : graph.indptr[column + 1]]
        used_colours = set(colours[neighbours])
        colours[column] = min(set(range(len(used_colours) + 1)) - used_colours)
    return colours


def detect_pattern(
    find_affected_rows: Callable[[np.ndarray], np.ndarray], row_count: int, column_count: int
) -> sparse.csr_array:
    """Detect a matrix's non-zero pattern by recursive bisection of its columns.

    `find_affected_rows` maps masks (probe, column) to masks (probe, row) of the rows that depend
    on those columns. Column ranges with no common row are probed together.
    """
    pattern = sparse.csr_array(np.ones((row_count, 1), dtype=bool))
    for level in reversed(range((column_count - 1).bit_length() or 1)):
        colours = colour_columns(pattern)
        if colours.max() >= MAX_COLOURS / 2:
            raise NotApplicableError(
                f"The linear predictor is too dense: it needs over {MAX_COLOURS} evaluations."
            )
        range_indices = np.arange(column_count) >> level
        probe_indices = 2 * colours[range_indices // 2] + range_indices % 2
        affected = find_affected_rows(probe_indices == np.arange(2 * colours.max() + 2)[:, None])
        # Each non-zero entry of the coarser pattern is a candidate for both of its halves.
        rows, parent_ranges = (np.repeat(indices, 2) for indices in pattern.nonzero())
        halves = np.arange(len(rows)) % 2
        is_nonzero = affected[2 * colours[parent_ranges] + halves, rows]
        coordinates = (rows[is_nonzero], (2 * parent_ranges + halves)[is_nonzero])
        pattern = sparse.csr_array(
            (np.ones(is_nonzero.sum(), dtype=bool), coordinates),
            shape=(row_count, range_indices[-1] + 1),
        )
    return pattern


def choose_ordering(pattern: sparse.csr_array) -> Ordering:
    """Order the columns of `pattern` by reverse Cuthill-McKee, with those of high degree last.

    Several thresholds on the degree are compared by cost and by the number of independent groups.
    """
    graph = (pattern.T @ pattern + sparse.eye_array(pattern.shape[1], dtype=bool)).tocsr()
    degrees = np.diff(graph.indptr)
    degree_bins = np.ceil(4 * np.log(degrees))
    candidates = []
    for threshold in np.unique(degree_bins[degree_bins >= np.median(degree_bins)])[::-1]:
        local = np.flatnonzero(degree_bins <= threshold)
        shared = np.flatnonzero(degree_bins > threshold)
        local = local[csgraph.reverse_cuthill_mckee(graph[local][:, local], symmetric_mode=True)]
        group_count, groups = csgraph.connected_components(graph[local][:, local], directed=False)
        groups = np.r_[groups, np.full(len(shared), -1 if group_count > 1 else 0)]
        order = np.r_[local, shared[np.argsort(degrees[shared], kind="stable")]]
        permuted = graph[order][:, order]
        first_columns = np.minimum.reduceat(permuted.indices, permuted.indptr[:-1])
        candidates.append(Ordering(order, first_columns, groups))
    max_cost = MAX_COST_RATIO * min(ordering.cost for ordering in candidates)
    affordable = [ordering for ordering in candidates if ordering.cost <= max_cost]
    return max(affordable, key=lambda ordering: ordering.groups.max())


def build_layout(pattern: sparse.csr_array, first_columns: np.ndarray) -> SparseLayout:
    """Return the layout of the permuted `pattern`, whose indices are sorted in place."""
    pattern.sort_indices()
    diagonal = np.arange(len(first_columns))
    row_ends = (diagonal - first_columns + 1).cumsum()
    arrays = (pattern.indptr, pattern.indices, first_columns, row_ends - 1 - diagonal)
    return SparseLayout(*(array.astype(np.int64) for array in arrays))
