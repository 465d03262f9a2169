"""The likelihood of a balanced design from its ANOVA sums of squares, with no factorization.

The covariance of y is I + Σₜ gₜ XₜXₜᵀ. Where the terms' matrices commute they share their
eigenspaces, which are the strata of a classical ANOVA, and each eigenvalue is linear in g.
"""

from typing import NamedTuple

import numpy as np

ZERO_TOLERANCE = 1e-10  # relative to the Gram matrix's largest eigenvalue


class Strata(NamedTuple):
    """The common eigenspaces of the terms' covariance matrices.

    Attributes:
        eigenvalues: Each term's eigenvalue in each stratum, of shape (strata, terms).
        dimensions: The dimension of each stratum.
        squares: Each stratum's fraction of the response's sum of squares.
    """

    eigenvalues: np.ndarray
    dimensions: np.ndarray
    squares: np.ndarray

    @classmethod
    def from_gram(
        cls, gram: np.ndarray, response_products: np.ndarray, ratio_indices: np.ndarray
    ) -> Strata | None:
        """Diagonalize all terms simultaneously, or return None if the design is unbalanced.

        Args:
            gram: XᵀX of the centred columns X.
            response_products: Xᵀy.
            ratio_indices: The index of each column's variance ratio g.
        """
        gram_eigenvalues, eigenvectors = np.linalg.eigh(gram)
        tolerance = ZERO_TOLERANCE * gram_eigenvalues[-1]
        is_nonzero = gram_eigenvalues > tolerance
        singular_values = np.sqrt(gram_eigenvalues[is_nonzero])
        basis = eigenvectors[:, is_nonzero].T
        gram_sqrt = singular_values[:, None] * basis

        # A generic linear combination of commuting matrices has only their common eigenspaces.
        combination = (gram_sqrt * np.log(np.pi + ratio_indices)) @ gram_sqrt.T
        rotation = np.linalg.eigh(combination).eigenvectors.T
        gram_sqrt = rotation @ gram_sqrt
        term_masks = [ratio_indices == term for term in range(ratio_indices.max() + 1)]
        covariances = np.array([gram_sqrt[:, mask] @ gram_sqrt[:, mask].T for mask in term_masks])
        covariances[np.abs(covariances) < tolerance] = 0
        eigenvalues = covariances.diagonal(axis1=1, axis2=2).T
        if np.count_nonzero(covariances) > np.count_nonzero(eigenvalues):
            return None

        _, first_indices, stratum_indices, dimensions = np.unique(
            eigenvalues.round(9), return_index=True, return_inverse=True, return_counts=True, axis=0
        )
        projections = rotation @ (basis @ response_products / singular_values)
        squares = np.bincount(stratum_indices, projections**2)
        return cls(eigenvalues[first_indices], dimensions, squares)

    def compute_likelihood_terms(self, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return log |Σ| and yᵀΣ⁻¹y for each row of `g`, where Σ is y's covariance over σ²."""
        variances = 1 + g @ self.eigenvalues.T
        error_squares = max(1 - self.squares.sum(), 0)
        log_determinant = np.log(variances) @ self.dimensions
        return log_determinant, error_squares + (1 / variances) @ self.squares
