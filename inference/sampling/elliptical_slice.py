"""Elliptical slice sampling (Murray, Adams & MacKay 2010), vectorized over chains and proposals."""

from collections.abc import Callable

import numpy as np

PROPOSAL_COUNT = 10  # per update; the bracket of angles shrinks by about half with each one


def update_by_elliptical_slice(
    compute_log_likelihood: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    columns: slice,
    rng: np.random.Generator,
) -> np.ndarray:
    """Update `columns` of `points`, of shape (chain, dimension), whose prior is standard normal.

    The angles that follow a rejection do not depend on the likelihood, so `PROPOSAL_COUNT` of them
    are evaluated in one call. A chain that rejects them all keeps its point, which preserves
    reversibility.
    """
    chain_count = len(points)
    angles = _sample_shrinking_angles(chain_count, rng)[..., None]
    auxiliary = rng.standard_normal(points[:, columns].shape)
    candidates = np.tile(points, (len(angles), 1, 1))
    candidates[..., columns] = points[:, columns] * np.cos(angles) + auxiliary * np.sin(angles)
    log_likelihoods = compute_log_likelihood(np.concatenate(candidates)).reshape(-1, chain_count)
    is_on_slice = log_likelihoods >= log_likelihoods[-1] - rng.exponential(size=chain_count)
    return candidates[is_on_slice.argmax(axis=0), np.arange(chain_count)]


def _sample_shrinking_angles(chain_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the angles that successive rejections visit, and lastly 0; axes (proposal, chain)."""
    uniforms = rng.random((PROPOSAL_COUNT, chain_count))
    angles = np.zeros((PROPOSAL_COUNT + 1, chain_count))
    high = angles[0] = 2 * np.pi * uniforms[0]
    low = high - 2 * np.pi
    for index in range(1, PROPOSAL_COUNT):
        angle = angles[index] = low + (high - low) * uniforms[index]
        low = np.where(angle < 0, angle, low)
        high = np.where(angle < 0, high, angle)
    return angles
