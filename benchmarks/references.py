"""Reference values for the linear classifiers by quadrature, independent of polygons and MCMC."""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy import integrate, special, stats

import bayeszoo as bz

MIN_INTERVAL_LENGTH = 1e-13  # of offsets or angles; shorter intervals are rounding error


class Reference(NamedTuple):
    """The log evidence, the posterior mean of ε, and P(positive label) at a test point."""

    log_evidence: float
    epsilon_mean: float
    prediction: float


class SphericalRule(NamedTuple):
    """A quadrature rule for the uniform distribution of the unit normal."""

    normals: np.ndarray
    weights: np.ndarray


def integrate_noise(error_count: int, correct_count: int, epsilon: float | None) -> float:
    """Compute the likelihood at `epsilon`, or for None its mean over ε ~ Uniform(0, ½)."""

    def compute_likelihood(rate: float) -> float:
        return rate**error_count * (1 - rate) ** correct_count

    if epsilon is not None:
        return compute_likelihood(epsilon)
    integral, _ = integrate.quad(compute_likelihood, 0, 0.5, epsabs=0, epsrel=1e-12)
    return 2 * integral


def integrate_over_normals(
    points: np.ndarray,
    signs: np.ndarray,
    rule: SphericalRule,
    test_point: np.ndarray,
    epsilon: float | None,
    radius: float = 3,
    naive: bool = False,
) -> Reference:
    """Integrate over the normal by `rule`, and exactly over the offset by sorting projections."""
    n, dimension = points.shape
    projections = rule.normals @ np.vstack([points, test_point]).T
    order = np.argsort(projections, axis=1)
    edges = np.clip(np.take_along_axis(projections, order, axis=1) / radius, -1, 1)
    edges = np.pad(edges, ((0, 0), (1, 1)), constant_values=(-1, 1))
    widths = np.diff(np.sign(edges) * np.abs(edges) ** (dimension if naive else 1)) / 2
    masses = rule.weights[:, None] * np.where(widths > MIN_INTERVAL_LENGTH, widths, 0)
    cumulative_signs = np.pad(np.cumsum(np.append(signs, 0)[order], axis=1), ((0, 0), (1, 0)))
    error_counts = (cumulative_signs + np.sum(signs < 0)).astype(int)
    is_positive = np.pad(np.cumsum(order == n, axis=1), ((0, 0), (1, 0))) == 0
    # The joint likelihood of the data and of a test label that is, or is not, flipped.
    flipped = np.array([integrate_noise(k + 1, n - k, epsilon) for k in range(n + 1)])[error_counts]
    correct = np.array([integrate_noise(k, n - k + 1, epsilon) for k in range(n + 1)])[error_counts]
    evidence = np.sum(masses * (flipped + correct))
    if evidence == 0:
        return Reference(-np.inf, np.nan, np.nan)
    positive_mass = np.sum(masses * np.where(is_positive, correct, flipped))
    epsilon_mean = np.sum(masses * flipped) / evidence
    return Reference(np.log(evidence), epsilon_mean, positive_mass / evidence)


def build_circle_rule(points: np.ndarray, radius: float = 3) -> SphericalRule:
    """Build Gauss-Legendre panels between the angles at which projections of `points` reorder."""
    breakpoints = list(np.linspace(0, np.pi, 9))
    for first, second in combinations(np.vstack([points, [0, 0]]), 2):
        dx, dy = first - second
        breakpoints.append(np.arctan2(dy, dx) + np.pi / 2)
    for x, y in points[np.hypot(*points.T) > radius]:
        tangent_angle = np.arccos(radius / np.hypot(x, y))
        breakpoints += list(np.arctan2(y, x) + tangent_angle * np.array([-1, 1]))
    breakpoints = np.unique(np.append(np.mod(breakpoints, np.pi), np.pi))
    nodes, node_weights = np.polynomial.legendre.leggauss(8)
    arcs = [(a, b) for a, b in pairwise(breakpoints) if b - a > MIN_INTERVAL_LENGTH]
    angles = np.concatenate([a + (b - a) * (nodes + 1) / 2 for a, b in arcs])
    weights = np.concatenate([(b - a) * node_weights / (4 * np.pi) for a, b in arcs])
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    return SphericalRule(np.vstack([normals, -normals]), np.tile(weights, 2))


def build_sphere_rule(count: int = 60_000) -> SphericalRule:
    """Build a Fibonacci lattice of `count` normals in three dimensions."""
    z = 1 - (2 * np.arange(count) + 1) / count
    azimuth = np.arange(count) * np.pi * (1 + 5**0.5)
    planar_radius = np.sqrt(1 - z**2)
    normals = np.column_stack([planar_radius * np.cos(azimuth), planar_radius * np.sin(azimuth), z])
    return SphericalRule(normals, np.full(count, 1 / count))


def compute_embedded_reference(
    points: np.ndarray, labels: np.ndarray, dimension: int, test_point: np.ndarray
) -> tuple[np.ndarray, Reference]:
    """Return a random basis of shape (2, `dimension`), and the reference for the embedded `points`.

    ε is learned. A normal's projection on the plane has length ρ, with ρ² ~ Beta(1, (d − 2)/2),
    and is equivalent to a two-dimensional normal under the radius 3/ρ.
    """
    basis = stats.ortho_group.rvs(dimension, random_state=dimension)[:2]
    nodes, weights = np.polynomial.legendre.leggauss(40)
    lengths = (nodes + 1) / 2
    weights = weights * lengths * stats.beta.pdf(lengths**2, 1, (dimension - 2) / 2)
    posteriors = [
        bz.NoisyClassifier(points, labels, radius=3 / rho, standardize=False).exact()
        for rho in lengths
    ]
    log_terms = np.log(weights) + [exact.log_evidence for exact in posteriors]
    conditional_means = [(exact.epsilon.mean, exact.predict(test_point)[0]) for exact in posteriors]
    epsilon_mean, prediction = special.softmax(log_terms) @ conditional_means
    return basis, Reference(special.logsumexp(log_terms), epsilon_mean, prediction)
