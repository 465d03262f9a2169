"""Initial partitions. Fine ones matter, since MCMC merges clusters faster than it splits them."""

from collections.abc import Iterator, Sequence

import numpy as np


def generate_initial_labels(
    points: np.ndarray, cluster_counts: Sequence[int], max_clusters: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield labels for each of `cluster_counts`, from standardized and from whitened `points`.

    A count is limited to `max_clusters`, and to a third of the number of points.
    """
    variance = np.where(np.ptp(points, axis=0) > 0, points.var(axis=0), 1)
    standardized = (points - points.mean(axis=0)) / variance**0.5
    whitened = np.linalg.svd(standardized, full_matrices=False).U
    if not points.size:
        return
    for requested_count in cluster_counts:
        cluster_count = min(requested_count, max_clusters, -(-len(points) // 3))
        yield _assign_to_seeds(standardized, cluster_count, rng)
        if requested_count > 1:
            yield _assign_to_seeds(whitened, cluster_count, rng)


def _assign_to_seeds(points: np.ndarray, seed_count: int, rng: np.random.Generator) -> np.ndarray:
    """Label each point by the nearest of at most `seed_count` k-means++ seeds."""
    squared_distances = [np.sum((points - rng.choice(points)) ** 2, axis=1)]
    while len(squared_distances) < seed_count:
        weights = np.min(squared_distances, axis=0)
        if not weights.any():
            break
        seed_point = rng.choice(points, p=weights / weights.sum())
        squared_distances.append(np.sum((points - seed_point) ** 2, axis=1))
    return np.argmin(squared_distances, axis=0)
