"""Coordinates for the LKJ distributions that are independent and light-tailed under the prior.

In PyMC's coordinates, each row of the Cholesky factor is a funnel with Cauchy-like tails.
"""

from math import isqrt

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeszoo.inference.pymc_compat.private_api import Transform


class SphericalRows(Transform):
    """Maps each row of a packed Cholesky factor to its log norm and artanh partial correlations."""

    name = "spherical-rows"
    ndim_supp = 1

    def __init__(self, packed_size: int) -> None:
        size = isqrt(2 * packed_size)
        self.rows, self.columns = np.tril_indices(size)
        self.diagonal = np.flatnonzero(self.rows == self.columns)
        self.packed_indices = np.zeros((size, size), dtype=int)
        self.packed_indices[self.rows, self.columns] = range(packed_size)
        self.lower_mask = np.tri(size, k=-1)

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        squares = value[self.packed_indices] ** 2 * np.tri(len(self.lower_mask))
        trailing_squares = (squares @ self.lower_mask)[self.rows, self.columns]
        log_norms = pt.log(squares.sum(axis=1))[self.rows] / 2
        return pt.where(
            self.rows == self.columns, log_norms, pt.arcsinh(value / pt.sqrt(trailing_squares))
        )

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        log_sech_sums = (build_log_sech(value)[self.packed_indices] @ self.lower_mask.T)[
            self.rows, self.columns
        ]
        trailing_norms = pt.exp(value[self.diagonal[self.rows]] + log_sech_sums)
        return trailing_norms * pt.where(self.rows == self.columns, 1, pt.tanh(value))

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        exponents = (self.rows + 1) * (self.rows == self.columns)
        return pt.sum(exponents * value + (self.rows - self.columns) * build_log_sech(value))


class CorrelationRows(Transform):
    """Maps the Cholesky factor of a correlation matrix to its artanh partial correlations."""

    name = "correlation-rows"
    ndim_supp = 1

    def __init__(self, size: int) -> None:
        self.rows, self.columns = np.tril_indices(size, k=-1)
        self.packed_indices = np.zeros((size, size), dtype=int)
        self.packed_indices[self.rows, self.columns] = range(len(self.rows))
        self.lower_mask = np.tri(size, k=-1)

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        trailing_squares = (value**2 @ self.lower_mask)[..., self.rows, self.columns]
        return pt.arcsinh(value[..., self.rows, self.columns] / pt.sqrt(trailing_squares))

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        matrix = value[..., self.packed_indices] * self.lower_mask
        trailing_norms = pt.exp(build_log_sech(matrix) @ self.lower_mask.T)
        return trailing_norms * (pt.tanh(matrix) + np.eye(len(self.lower_mask)))

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.sum((self.rows - self.columns + 1) * build_log_sech(value), axis=-1)


def build_log_sech(value: TensorVariable) -> TensorVariable:
    """Return log(sech(`value`)), without overflow."""
    return np.log(2) - value - pt.softplus(-2 * value)
