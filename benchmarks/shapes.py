"""Synthetic two-feature data sets with a linear boundary.

Each generator takes the `row_count`, the `noise` rate at which labels are flipped, and a `seed`.
"""

import numpy as np

type LabelledData = tuple[np.ndarray, np.ndarray]


def _label_points(
    points: np.ndarray, offset: float, noise: float, rng: np.random.Generator
) -> LabelledData:
    """Label `points` ±1 by a line at `offset` with a random angle, flipping at the rate `noise`."""
    angle = rng.uniform(0, 2 * np.pi)
    is_positive = points @ [np.cos(angle), np.sin(angle)] > offset
    is_flipped = rng.random(len(points)) < noise
    return points, np.where(is_positive != is_flipped, 1, -1)


def generate_square(row_count: int, noise: float, seed: int) -> LabelledData:
    """Generate points that are uniform on a square."""
    rng = np.random.default_rng(seed)
    return _label_points(rng.uniform(-3, 3, (row_count, 2)), 0.7, noise, rng)


def generate_imbalanced(row_count: int, noise: float, seed: int) -> LabelledData:
    """Generate Gaussian points, of which about 5% are on the positive side."""
    rng = np.random.default_rng(seed)
    return _label_points(rng.normal(size=(row_count, 2)), 1.65, noise, rng)


def generate_clusters(row_count: int, noise: float, seed: int) -> LabelledData:
    """Generate twelve tight clusters."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 1.2, (12, 2))
    points = centres[rng.integers(12, size=row_count)] + rng.normal(0, 0.02, (row_count, 2))
    return _label_points(points, 0.2, noise, rng)


def generate_ties(row_count: int, noise: float, seed: int) -> LabelledData:
    """Generate points on a 9 × 9 lattice, with many duplicates."""
    rng = np.random.default_rng(seed)
    return _label_points(rng.integers(-4, 5, (row_count, 2)) * 0.6, 0.4, noise, rng)


def generate_edge(row_count: int, noise: float, seed: int) -> LabelledData:
    """Generate points whose boundary lies just inside the prior's radius of 3."""
    rng = np.random.default_rng(seed)
    return _label_points(rng.uniform(-5, 5, (row_count, 2)), 2.98, noise, rng)


SHAPES = {
    "square": generate_square,
    "imbalanced": generate_imbalanced,
    "clusters": generate_clusters,
    "ties": generate_ties,
    "edge": generate_edge,
}
