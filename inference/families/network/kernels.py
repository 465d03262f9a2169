"""Compiled kernels for a layer of erf units and its gradient, over a batch of weights.

erf and its derivative dominate a network's run time, so both come from one short Taylor series
about the nearest node of a table. The error of erf is then below 1e-14.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import erf

from bayeszoo.inference.numerics.gradients import ValueAndGradient
from bayeszoo.inference.numerics.jit import jit

TABLE_RESOLUTION = 256  # nodes per unit of the argument
MAX_ARGUMENT = 6  # beyond it, erf is ±1 in double precision
_NODES = np.linspace(-MAX_ARGUMENT, MAX_ARGUMENT, 2 * MAX_ARGUMENT * TABLE_RESOLUTION + 1)
_ERF_AND_DERIVATIVE = np.column_stack([erf(_NODES), 2 / np.sqrt(np.pi) * np.exp(-(_NODES**2))])


class Activations(NamedTuple):
    """The hidden layer's outputs.

    Attributes:
        basis: Shape (batch, width + 1, rows). The last unit is the constant 1, for the bias.
        derivatives: By the preactivations, with shape (batch, width, rows).
    """

    basis: np.ndarray
    derivatives: np.ndarray


class RidgeSolution(NamedTuple):
    """The output weights' posterior mean, and L with covariance = noise variance × Lᵀ·L."""

    mean: np.ndarray
    inverse_factor: np.ndarray


@jit
def compute_activations(
    inputs: np.ndarray, hidden_weights: np.ndarray, output_sd: float
) -> Activations:
    """Compute `output_sd`·erf(`hidden_weights`ᵀ·`inputs`) and its derivative.

    `inputs` has shape (features, rows), and `hidden_weights` has shape (batch, features, width).
    """
    batch_size, feature_count, width = hidden_weights.shape
    row_count = inputs.shape[1]
    basis = np.empty((batch_size, width + 1, row_count))
    derivatives = np.empty((batch_size, width, row_count))
    for point in range(batch_size):
        for unit in range(width):
            unit_values = basis[point, unit]
            unit_derivatives = derivatives[point, unit]
            unit_values[:] = 0
            for feature in range(feature_count):
                weight = hidden_weights[point, feature, unit]
                for row in range(row_count):
                    unit_values[row] += weight * inputs[feature, row]
            for row in range(row_count):
                x = unit_values[row]
                # This form of clipping also maps NaN to a valid index.
                x = min(x, MAX_ARGUMENT) if x > -MAX_ARGUMENT else -MAX_ARGUMENT
                node_index = np.uint64((x + MAX_ARGUMENT) * TABLE_RESOLUTION + 0.5)
                node = np.int64(node_index) * (1 / TABLE_RESOLUTION) - MAX_ARGUMENT
                offset = x - node
                node_value = output_sd * _ERF_AND_DERIVATIVE[node_index, 0]
                slope = output_sd * _ERF_AND_DERIVATIVE[node_index, 1]
                first_order = -node * offset
                second_order = (2 * node * node - 1) * offset * offset
                third_order = first_order * (second_order - 2 * offset * offset) * (2 / 3)
                series = 1 + first_order + second_order * (1 / 3) + third_order * (1 / 4)
                unit_values[row] = node_value + slope * offset * series
                unit_derivatives[row] = slope * (1 + 2 * first_order + second_order + third_order)
        basis[point, width] = 1
    return Activations(basis, derivatives)


@jit
def solve_ridge(basis: np.ndarray, targets: np.ndarray, noise_variance: float) -> RidgeSolution:
    """Regress `targets` on `basis`, of shape (units, rows), with standard normal weights."""
    gram = basis @ basis.T
    for unit in range(len(gram)):
        gram[unit, unit] += noise_variance
    inverse_factor = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(gram)))
    return RidgeSolution(inverse_factor.T @ (inverse_factor @ (basis @ targets)), inverse_factor)


@jit
def compute_marginal_log_likelihood(
    inputs: np.ndarray,
    hidden_weights: np.ndarray,
    output_sd: float,
    targets: np.ndarray,
    noise_variances: np.ndarray,
) -> ValueAndGradient:
    """Compute the Gaussian log likelihood with the output weights marginalized, omitting its 2π.

    `noise_variances` has shape (batch,), and the first three arguments are as in
    `compute_activations`. The gradient is by each hidden weight, and then by the log noise sd.
    """
    batch_size, feature_count, width = hidden_weights.shape
    row_count = len(targets)
    residual_degrees_of_freedom = row_count - width - 1
    log_likelihoods = np.empty(batch_size)
    gradients = np.empty((batch_size, feature_count * width + 1))
    for point in range(batch_size):
        activations = compute_activations(inputs, hidden_weights[point : point + 1], output_sd)
        basis = activations.basis[0]
        derivatives = activations.derivatives[0]
        variance = noise_variances[point]
        mean, inverse_factor = solve_ridge(basis, targets, variance)
        inverse_gram = inverse_factor.T @ inverse_factor

        residuals = mean @ basis  # the fitted values, overwritten in place
        chi_square = 0.0
        for row in range(row_count):
            residuals[row] = targets[row] - residuals[row]
            chi_square += residuals[row] ** 2 / variance
        log_likelihood = -(chi_square + residual_degrees_of_freedom * np.log(variance)) / 2
        noise_gradient = chi_square - residual_degrees_of_freedom
        for unit in range(width + 1):
            log_likelihood += np.log(inverse_factor[unit, unit]) - mean[unit] ** 2 / 2
            noise_gradient -= variance * inverse_gram[unit, unit]

        # This starts as the log determinant's term, and is overwritten in place.
        preactivation_gradients = inverse_gram[:width] @ basis
        for unit in range(width):
            scaled_weight = mean[unit] / variance
            for row in range(row_count):
                basis_gradient = scaled_weight * residuals[row] - preactivation_gradients[unit, row]
                preactivation_gradients[unit, row] = basis_gradient * derivatives[unit, row]
        for index, gradient in enumerate((inputs @ preactivation_gradients.T).ravel()):
            gradients[point, index] = gradient
        gradients[point, -1] = noise_gradient
        log_likelihoods[point] = log_likelihood
    return ValueAndGradient(log_likelihoods, gradients)
