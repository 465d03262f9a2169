"""Simulated data for the demonstrations. Neal's text does not list his points.

The functions named `*_points` are imported in the user documentation.
"""

from collections.abc import Callable

import numpy as np

LECTURE_TOSSES = "1011001"

HALF_WIDTH = 3
"""Features are uniform on (−3, 3), as in Neal's figures."""
TRUE_NORMAL = np.array([0.6, 0.8])
TRUE_OFFSET = 0.5
RING_RADIUS = 2.4
"""The circle covers about half of the square, so the classes are balanced."""
CLUSTER_MEANS = np.array([[-4.0, 0.0], [0.0, 3.0], [4.0, -1.0]])
CLUSTER_SDS = np.array([0.6, 0.5, 0.9])


def noisy_points(
    n: int = 100, epsilon: float = 0.1, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate `n` points, and labels ±1 from a line, each flipped with probability `epsilon`."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(-HALF_WIDTH, HALF_WIDTH, (n, 2))
    is_positive = (points @ TRUE_NORMAL > TRUE_OFFSET) != (rng.random(n) < epsilon)
    return points, np.where(is_positive, 1, -1)


def overlapping_points(n: int = 100, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Simulate `n` points, and labels 0 or 1 whose log odds are the distance from the line."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(-HALF_WIDTH, HALF_WIDTH, (n, 2))
    return points, (points @ TRUE_NORMAL + rng.logistic(size=n) > TRUE_OFFSET).astype(int)


def separable_points(n: int = 12, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Simulate `n` points, and labels ±1 that the line separates."""
    return noisy_points(n, 0.0, seed)


def simulate_tosses(toss_count: int = 500, bias: float = 0.4, seed: int = 0) -> np.ndarray:
    """Simulate tosses that are 1 with probability `bias`, and otherwise 0."""
    return (np.random.default_rng(seed).random(toss_count) < bias).astype(int)


def simulate_curve(
    curve: Callable[[np.ndarray], np.ndarray], row_count: int, noise_sd: float, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate sorted x, and y = curve(x) plus Gaussian noise."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(-HALF_WIDTH, HALF_WIDTH, row_count))
    return x, curve(x) + noise_sd * rng.standard_normal(row_count)


def simulate_ring(row_count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Simulate points, and labels that are 1 inside a circle and 0 outside it."""
    points = np.random.default_rng(seed).uniform(-HALF_WIDTH, HALF_WIDTH, (row_count, 2))
    return points, (np.hypot(*points.T) < RING_RADIUS).astype(int)


def simulate_clusters(
    row_count: int = 12, dimension: int = 1, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate points in 1 or 2 dimensions from three Gaussians, and return their assignments."""
    assignments = np.arange(row_count) % len(CLUSTER_MEANS)
    rng = np.random.default_rng(seed)
    points = rng.normal(CLUSTER_MEANS[assignments, :dimension], CLUSTER_SDS[assignments, None])
    return points, assignments


def simulate_factorial_table(person_count: int = 16, seed: int = 0) -> dict[str, np.ndarray]:
    """Simulate search times in a 2 × 2 within-person design, where only size has an effect."""
    rng = np.random.default_rng(seed)
    person, is_large, is_red = np.indices((person_count, 2, 2)).reshape(3, -1)
    person_effects = rng.normal(0, 40, person_count)
    time = 620 - 25 * is_large + person_effects[person] + rng.normal(0, 25, len(person))
    return {
        "person": np.char.add("p", (person + 1).astype(str)),
        "size": np.where(is_large, "large", "small"),
        "colour": np.where(is_red, "red", "green"),
        "time": time.round(),
    }
