"""The leapfrog integrator for the transforms and masses that `hmc_update` describes.

Gradients are computed in single precision. Any function of the position keeps the trajectory
reversible, and the Metropolis test uses the exact density.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.numerics.jit import jit, jit_inline, jit_leaf

BATCH_SIZE = 512
"""Points in a batch, so that their responsibilities fit in the L1 cache."""
MAX_SQUARED_MOMENTUM = 1e4
"""A trajectory has diverged if the squared norm of one transform's momentum reaches this."""


class HmcPrior(NamedTuple):
    """The priors, in the form that the gradients need. Matrices have the shape of a transform."""

    statistic_indices: np.ndarray
    """The index in the statistics of each entry of (1, x)(1, x)ᵀ."""
    moment_matrix: np.ndarray
    """The prior sufficient statistics, arranged as that matrix."""
    free_entries: np.ndarray
    """1 where an entry of a transform is a parameter, and 0 elsewhere."""
    diagonal_exponents: np.ndarray
    """The exponent of each diagonal entry in the prior density with respect to Haar measure."""
    pseudo_counts: np.ndarray
    """The prior's effective number of points, for each column of a transform."""
    component_concentration: float
    min_mass: float


@jit
def integrate_leapfrog(
    prior: HmcPrior,
    batches: np.ndarray,
    transforms: np.ndarray,
    masses: np.ndarray,
    binary_coefficients: np.ndarray,
    transform_momenta: np.ndarray,
    mass_momenta: np.ndarray,
    step_size: float,
    step_count: int,
) -> bool:
    """Take `step_count` leapfrog steps in place. Returns False if the trajectory diverged.

    `batches` has the points' statistics, in shape (batches, statistics, BATCH_SIZE) and padded with
    zeros. `binary_coefficients` has each component's coefficients for the binary columns.
    """
    size = len(prior.free_entries)
    coefficients = np.empty(binary_coefficients.shape, np.float32)
    scratch = np.empty((size, size))
    for step in range(step_count + 1):
        for k in range(len(transforms)):
            if step:
                _update_mass(masses, mass_momenta, k, step_size / 2, prior.min_mass)
                _update_transform(
                    prior, transforms[k], masses[k], transform_momenta[k], step_size, scratch
                )
                _update_mass(masses, mass_momenta, k, step_size / 2, prior.min_mass)
            _fill_coefficients(
                prior, transforms[k], masses[k], binary_coefficients[k], coefficients[k]
            )
        statistics = _compute_expected_statistics(coefficients, batches)
        time_step = step_size if 0 < step < step_count else step_size / 2
        for k in range(len(transforms)):
            scaled_gradient = statistics[k, 0] + prior.component_concentration - 0.5 - masses[k]
            mass_momenta[k] += time_step * scaled_gradient / np.sqrt(masses[k])
            squared_momentum = _update_transform_momentum(
                prior,
                transforms[k],
                masses[k],
                transform_momenta[k],
                statistics[k],
                time_step,
                scratch,
            )
            if not squared_momentum < MAX_SQUARED_MOMENTUM:
                return False
    return True


@jit_leaf
def _update_mass(
    masses: np.ndarray, momenta: np.ndarray, index: int, time_step: float, min_mass: float
) -> None:
    """Advance 2√`masses[index]` by `time_step`, reflecting at `min_mass`."""
    excess = np.sqrt(masses[index]) - np.sqrt(min_mass) + momenta[index] * time_step / 2
    if excess < 0:
        momenta[index] = -momenta[index]
    masses[index] = (np.sqrt(min_mass) + abs(excess)) ** 2


@jit_leaf
def _compute_step_scale(prior: HmcPrior, mass: float, i: int, j: int) -> float:
    """The inverse square root of the curvature in entry (`i`, `j`), if the labels were known."""
    return prior.free_entries[i, j] / np.sqrt((mass + prior.pseudo_counts[j]) * (1 + (i == j)))


@jit_leaf
def _update_transform(
    prior: HmcPrior,
    transform: np.ndarray,
    mass: float,
    momentum: np.ndarray,
    time_step: float,
    scratch: np.ndarray,
) -> None:
    """Multiply `transform` by the Cayley transform (I − H)⁻¹(I + H), by forward substitution.

    H is the scaled `momentum` times half of `time_step`, so negating it inverts the step exactly.
    """
    for j in range(len(transform)):
        scratch[0, j] = 2 * transform[0, j]
    for i in range(1, len(transform)):
        for j in range(len(transform)):
            scratch[i, j] = 2 * transform[i, j]
        for m in range(i + 1):
            half_step = time_step / 2 * momentum[i, m] * _compute_step_scale(prior, mass, i, m)
            for j in range(m + 1):
                if m < i:
                    scratch[i, j] += half_step * scratch[m, j]
                else:
                    scratch[i, j] /= 1 - half_step
        for j in range(i + 1):
            transform[i, j] = scratch[i, j] - transform[i, j]


@jit_leaf
def _fill_coefficients(
    prior: HmcPrior,
    transform: np.ndarray,
    mass: float,
    binary_coefficients: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Write the coefficients of a point's statistics in log(mass × density) to `coefficients`."""
    for index in range(len(coefficients)):
        coefficients[index] = binary_coefficients[index]
    normalizer = mass
    for i in range(len(transform)):
        normalizer *= abs(transform[i, i])
        for j in range(i + 1):
            inner_product = 0.0
            for m in range(max(i, 1), len(transform)):
                inner_product += transform[m, i] * transform[m, j]
            coefficients[prior.statistic_indices[i, j]] -= inner_product / (1 + (i == j))
    coefficients[0] += np.log(normalizer)


@jit_leaf
def _update_transform_momentum(
    prior: HmcPrior,
    transform: np.ndarray,
    mass: float,
    momentum: np.ndarray,
    statistics: np.ndarray,
    time_step: float,
    scratch: np.ndarray,
) -> float:
    """Add `time_step` times the scaled gradient to `momentum`, and return its squared norm.

    The gradient is zero where `transform` whitens the expected `statistics` plus the prior's.
    """
    squared_norm = 0.0
    for i in range(1, len(transform)):
        for j in range(i + 1):
            scratch[i, j] = 0.0
            for m in range(i + 1):
                moment = statistics[prior.statistic_indices[m, j]] + prior.moment_matrix[m, j]
                scratch[i, j] += transform[i, m] * moment
        for j in range(i + 1):
            gradient = (statistics[0] + prior.diagonal_exponents[i]) * (i == j)
            for m in range(j + 1):
                gradient -= scratch[i, m] * transform[j, m]
            momentum[i, j] += time_step * gradient * _compute_step_scale(prior, mass, i, j)
            squared_norm += momentum[i, j] ** 2
    return squared_norm


@partial(jit, fastmath={"contract", "reassoc", "nnan", "nsz", "arcp"})
def _compute_expected_statistics(coefficients: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """The responsibility-weighted sum of the statistics, in the shape of `coefficients`.

    The loops are explicit because BLAS is slower at these shapes.
    """
    component_count, width = coefficients.shape
    statistics = np.zeros((component_count, width))
    weights = np.empty((component_count, BATCH_SIZE), np.float32)
    max_log_weights = np.empty(BATCH_SIZE, np.float32)
    normalizers = np.empty(BATCH_SIZE, np.float32)
    for batch in range(len(batches)):
        for point in range(BATCH_SIZE):
            max_log_weights[point] = -1e30
            normalizers[point] = 0
        for k in range(component_count):  # log weights
            for point in range(BATCH_SIZE):
                weights[k, point] = 0
            for index in range(width):
                coefficient = coefficients[k, index]
                for point in range(BATCH_SIZE):
                    weights[k, point] += coefficient * batches[batch, index, point]
            for point in range(BATCH_SIZE):
                max_log_weights[point] = max(max_log_weights[point], weights[k, point])
        for k in range(component_count):  # unnormalized weights
            for point in range(BATCH_SIZE):
                weight = _approximate_exp(weights[k, point] - max_log_weights[point])
                weights[k, point] = weight
                normalizers[point] += weight
        for point in range(BATCH_SIZE):
            normalizers[point] = np.float32(1) / normalizers[point]
        for k in range(component_count):  # responsibilities
            for point in range(BATCH_SIZE):
                weights[k, point] *= normalizers[point]
            for index in range(width):
                batch_sum = np.float32(0)
                for point in range(BATCH_SIZE):
                    batch_sum += weights[k, point] * batches[batch, index, point]
                statistics[k, index] += batch_sum
    return statistics


@jit_inline
def _approximate_exp(x: np.float32) -> np.float32:
    """exp(`x`) within 10⁻⁵ for `x` ≤ 0, by scaling and squaring. Unlike `np.exp`, it vectorizes."""
    one = np.float32(1)
    y = max(x, np.float32(-40)) * np.float32(1 / 32)
    y = one + y * (one + y * (np.float32(1 / 2) + y * (np.float32(1 / 6) + y * np.float32(1 / 24))))
    for _ in range(5):
        y *= y
    return y
