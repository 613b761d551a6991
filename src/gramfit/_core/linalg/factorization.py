"""`Factorization`: what any factor of a positive semidefinite matrix can do. `factorize` chooses among them."""

import enum
from typing import Protocol

import numpy as np

from ..data.double_double import DoubleDouble
from .cholesky import pivoted_cholesky
from .float_cholesky import FLOAT64_SIZE, LAPACK_SIZE, checked_float_cholesky
from .refined import refined_cholesky


class Factorization(Protocol):
    """`A = Rᵀ R`, where R has `rank` rows. The columns `order[rank:]` depend on the columns `order[:rank]`."""

    @property
    def order(self) -> np.ndarray: ...

    @property
    def rank(self) -> int: ...

    def solve(self, values: DoubleDouble, n_rough: int = 0) -> DoubleDouble:
        """The x with `A x = values` that is 0 in the dependent rows. Its last `n_rough` columns need only 4 digits."""

    def half_solve(self, values: DoubleDouble) -> DoubleDouble:
        """The z with `Rᵀ z = values` in the independent rows, so that `zᵀ z = valuesᵀ A⁻¹ values`."""

    def null_space(self) -> DoubleDouble:
        """A basis of the null space: for each dependent column, the combination with a 1 there that cancels."""

    def logdet(self) -> float:
        """The log-determinant of the independent rows and columns."""

    def root(self) -> DoubleDouble:
        """R, with its columns in the order of A's."""

    def inverse_root(self) -> DoubleDouble:
        """S with `S Sᵀ` the inverse of the independent rows and columns, and 0 elsewhere."""


class Digits(enum.Enum):
    """How much of a double-double matrix's precision a factorisation must keep."""

    ALL = enum.auto()
    SOLVES = enum.auto()  # all in `solve` and `null_space`, and nine digits in the other methods
    FLOAT64 = enum.auto()  # the matrix has no more than float64 holds


def with_diagonal(matrix: DoubleDouble, diagonal: DoubleDouble) -> DoubleDouble:
    """A copy of a square matrix, or of its leading rows, with another diagonal."""
    parts = matrix.parts.copy()
    parts.reshape(2, -1)[:, :: parts.shape[2] + 1] = diagonal.parts[:, : parts.shape[1]]
    return DoubleDouble(parts)


def factorize(
    matrix: DoubleDouble,
    floor: np.ndarray,
    digits: Digits = Digits.ALL,
    diagonal: DoubleDouble | None = None,
    diagonal_block: slice | None = None,
) -> Factorization:
    """The cheapest factorisation of the leading `floor.shape[1]` rows and columns that keeps these digits.

    A combination v of columns counts as zero if its norm is at most `|v| @ floor[0] + hypot(v * floor[1])`: the first
    row bounds errors that may add up, and the second those that are independent. `diagonal` replaces the matrix's own,
    without a copy where possible. `diagonal_block` names rows that may have no products with each other.
    """
    size = floor.shape[1]
    if size >= FLOAT64_SIZE and digits is Digits.FLOAT64:
        entries = None if diagonal is None else diagonal.rounded
        if rounded := checked_float_cholesky(matrix.rounded, entries, floor):
            return rounded
    if diagonal is not None:
        matrix = with_diagonal(matrix, diagonal)
    if size >= LAPACK_SIZE and digits is Digits.SOLVES and (refined := refined_cholesky(matrix, floor, diagonal_block)):
        return refined
    return pivoted_cholesky(matrix, floor)
