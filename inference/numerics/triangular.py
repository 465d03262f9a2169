"""Dense Cholesky factorization and triangular solves, without SciPy's finiteness checks."""

import numpy as np
from scipy import linalg


def factorize_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of the symmetric `matrix`, which is overwritten."""
    # The transpose is Fortran-ordered, so LAPACK needs no copy.
    return linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def solve_lower(factor: np.ndarray, values: np.ndarray, transposed: bool = False) -> np.ndarray:
    """Solve L·x = `values`, or Lᵀ·x = `values` if `transposed`, for the lower triangular L."""
    return linalg.solve_triangular(
        factor, values, trans=int(transposed), lower=True, check_finite=False
    )


def solve_cholesky(factor: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Solve L·Lᵀ·x = `values`, where L is the lower Cholesky `factor`."""
    return linalg.cho_solve((factor, True), values, check_finite=False)
