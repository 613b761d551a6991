"""Functions of small symmetric matrices that may be singular, by their eigenvalues in float64."""

from collections.abc import Callable

import numpy as np

_NULL_EIGENVALUE = 1e-11  # of a Gram's size: below it a direction is only the rounding of float64 sums


def with_eigenvalues(matrix: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The matrix with the same eigenvectors, and its eigenvalues changed."""
    if len(matrix) == 1:
        return change(matrix)
    values, vectors = np.linalg.eigh(matrix)
    return vectors * change(values) @ vectors.T


def root(matrix: np.ndarray) -> np.ndarray:
    """R with `R Rᵀ` the matrix, less any negative eigenvalues that rounding has left."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0.0))


def inverse_root(matrix: np.ndarray, size: float = 0.0, tolerance: float = _NULL_EIGENVALUE) -> np.ndarray:
    """S with `S Sᵀ` the pseudo-inverse.

    It has a column for each eigenvalue above `tolerance` times the largest, or times the `size` that the matrix had
    before anything was subtracted from it.
    """
    values, vectors = np.linalg.eigh(matrix)
    is_kept = values > tolerance * values.max(initial=size)
    return vectors[:, is_kept] / np.sqrt(values[is_kept])
