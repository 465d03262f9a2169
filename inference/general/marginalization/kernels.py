"""Compiled weighted least squares on a batch of sparse matrices A with one `SparseLayout`.

`values` (batch, entry) contains the non-zero entries of A. `factors` (batch, entry) contains the
lower Cholesky factor L of AᵀWA. Indices are cast to unsigned to skip numba's negative-index check.
"""

import numpy as np

from bayeszoo.inference.general.marginalization.sparsity import SparseLayout
from bayeszoo.inference.numerics.jit import jit


@jit
def factorize_normal_equations(
    layout: SparseLayout,
    values: np.ndarray,
    weights: np.ndarray,
    right_hand_sides: np.ndarray,
    factors: np.ndarray,
    solutions: np.ndarray,
) -> None:
    """Fill the zeroed `factors` with L, and the zeroed `solutions` with L⁻¹ Aᵀ `right_hand_sides`.

    `weights`, the diagonal of W, and `right_hand_sides` have shape (batch, row).
    """
    indptr, indices, first_columns, row_offsets = layout
    for batch in range(len(values)):
        matrix = values[batch]
        factor = factors[batch]
        solution = solutions[batch]
        for row in range(len(indptr) - 1):
            for entry in range(indptr[row], indptr[row + 1]):
                solution[indices[entry]] += matrix[entry] * right_hand_sides[batch, row]
                weighted = matrix[entry] * weights[batch, row]
                offset = row_offsets[indices[entry]]
                for other_entry in range(np.uint64(indptr[row]), np.uint64(entry + 1)):
                    factor[np.uint64(offset + indices[other_entry])] += (
                        weighted * matrix[other_entry]
                    )
        # Cholesky factorization by rows, interleaved with the forward substitution.
        for i in range(len(first_columns)):
            for j in range(first_columns[i], i + 1):
                value = factor[row_offsets[i] + j]
                for k in range(max(first_columns[i], first_columns[j]), j):
                    index_ik = np.uint64(row_offsets[i] + k)
                    index_jk = np.uint64(row_offsets[j] + k)
                    value -= factor[index_ik] * factor[index_jk]
                if j < i:
                    value /= factor[row_offsets[j] + j]
                    solution[i] -= value * solution[j]
                else:
                    value = np.sqrt(value)
                    solution[i] /= value
                factor[row_offsets[i] + j] = value


@jit
def solve_transposed_factor(layout: SparseLayout, factors: np.ndarray, vectors: np.ndarray) -> None:
    """Multiply `vectors` (batch, draw, effect) in place by L⁻ᵀ, by back substitution."""
    first_columns = layout.first_columns
    row_offsets = layout.row_offsets
    for batch in range(len(vectors)):
        for draw in range(vectors.shape[1]):
            vector = vectors[batch, draw]
            for i in range(len(first_columns) - 1, -1, -1):
                vector[i] /= factors[batch, row_offsets[i] + i]
                for j in range(first_columns[i], i):
                    vector[j] -= factors[batch, row_offsets[i] + j] * vector[i]


@jit
def multiply_matrix(
    layout: SparseLayout, values: np.ndarray, vectors: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (batch, draw, row) with the leading rows of A times `vectors`."""
    indptr = layout.indptr
    indices = layout.indices
    for batch in range(len(out)):
        matrix = values[batch]
        for draw in range(out.shape[1]):
            vector = vectors[batch, draw]
            for row in range(out.shape[2]):
                total = 0.0
                for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                    total += matrix[entry] * vector[np.uint64(indices[entry])]
                out[batch, draw, row] = total


@jit
def compute_row_variances(
    layout: SparseLayout, values: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """Fill the zeroed `out` (batch, row) with the leading diagonal entries of A (LLᵀ)⁻¹ Aᵀ.

    The covariance (LLᵀ)⁻¹ is the gradient of the log determinant, so reverse-mode differentiation
    of the factorization gives it within the envelope, with the off-diagonal entries doubled.
    """
    indptr, indices, first_columns, row_offsets = layout
    for batch in range(len(out)):
        matrix = values[batch]
        factor = factors[batch]
        adjoint = np.zeros(factors.shape[1])
        for i in range(len(first_columns) - 1, -1, -1):
            adjoint[row_offsets[i] + i] += 2 / factor[row_offsets[i] + i]
            for j in range(i, first_columns[i] - 1, -1):
                index_ij = row_offsets[i] + j
                index_jj = row_offsets[j] + j
                value = adjoint[index_ij] / (factor[index_jj] * (2 if i == j else 1))
                adjoint[index_ij] = value
                if j < i:
                    adjoint[index_jj] -= value * factor[index_ij]
                for k in range(max(first_columns[i], first_columns[j]), j):
                    index_ik = np.uint64(row_offsets[i] + k)
                    index_jk = np.uint64(row_offsets[j] + k)
                    adjoint[index_ik] -= value * factor[index_jk]
                    adjoint[index_jk] -= value * factor[index_ik]
        for row in range(out.shape[1]):
            for entry in range(indptr[row], indptr[row + 1]):
                total = 0.0
                offset = row_offsets[indices[entry]]
                for other_entry in range(np.uint64(indptr[row]), np.uint64(entry + 1)):
                    total += adjoint[np.uint64(offset + indices[other_entry])] * matrix[other_entry]
                out[batch, row] += total * matrix[entry]
