"""The vertices of each class's convex hull, which determine whether a plane separates the data."""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

MIN_HULL_ROWS = 50  # with fewer rows in a class, the hull saves no time
MAX_HULL_FEATURES = 4  # with more, most rows are vertices and the hull is slow to compute


def find_hull_rows(points: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return sorted row indices that include every hull vertex of both classes in `signs`."""
    classes = (np.flatnonzero(signs > 0), np.flatnonzero(signs < 0))
    return np.sort(np.concatenate([rows[_find_vertices(points[rows])] for rows in classes]))


def _find_vertices(points: np.ndarray) -> np.ndarray:
    """Return the indices of the hull vertices of `points`, or all indices if that saves no time."""
    row_count, dimension = points.shape
    if row_count < MIN_HULL_ROWS or dimension > MAX_HULL_FEATURES:
        return np.arange(row_count)
    if dimension == 1:
        return np.unique([points.argmin(), points.argmax()])
    try:
        return ConvexHull(points).vertices
    except QhullError:  # the points lie in a lower-dimensional subspace
        return np.arange(row_count)
