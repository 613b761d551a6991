"""`Estimate`: all that a table of least squares is made from, as plain data."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._errors import listing
from ..data.double_double import DoubleDouble
from ..linalg import symmetric
from ..linalg.float_cholesky import LAPACK_SIZE, float_cholesky

TWO_STAGE = "Two-stage least squares"
_EIGENVALUE_ERROR = 1e-13  # of the largest: what the rounding of float64 sums and of LAPACK may move another by
_SAME_DF = 1e-8  # degrees of freedom that differ by less are equal, and need no matching of the mean


def times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` for a square `right`, which is often diagonal and may have thousands of rows."""
    return left * right.diagonal() if _is_diagonal(right) else left @ right


def _is_diagonal(square: np.ndarray) -> bool:
    return np.count_nonzero(square) == np.count_nonzero(square.diagonal())


@dataclass(frozen=True, eq=False)
class Variance:
    """The covariance of the coefficients in whitened coordinates, where the regressors' Gram is the identity."""

    kind: str
    matrix: np.ndarray
    floor: np.ndarray  # a variance below the one that this gives is only rounding
    df: float  # the degrees of freedom of tests with it
    n_clusters: tuple[int, ...] = ()
    cluster_names: tuple[str, ...] = ()
    is_clipped: bool = False  # the coefficients' covariance had negative eigenvalues, which were set to 0
    lags: int | None = None
    time_name: str | None = None
    unit_name: str | None = None
    # With learned variances: how `matrix` moves with each of their independent errors, `(errors, rank, rank)`.
    sensitivities: np.ndarray | None = None

    def df_of_each(self, rows: np.ndarray) -> np.ndarray:
        """The degrees of freedom of the t test of each row, which with `sensitivities` are Satterthwaite's."""
        if self.sensitivities is None:
            return np.full(len(rows), self.df)
        variances, moves = (np.sum(rows @ own * rows, axis=-1) for own in (self.matrix, self.sensitivities))
        with np.errstate(invalid="ignore"):
            return 2 / np.sum((moves / variances) ** 2, axis=0)

    def df_of_all(self, rows: np.ndarray) -> float:
        """Those of the F test of independent rows together, by Fai and Cornelius's match of its mean."""
        if self.sensitivities is None or not len(rows):
            return self.df
        each = self.df_of_each(np.linalg.svd(rows, full_matrices=False)[2])
        if np.ptp(each) < _SAME_DF or each.min() <= 2:
            return float(max(each.min(), min(each.max(), 2.0)))
        mean = float(np.sum(each / (each - 2)))
        return 2 * mean / (mean - len(each))

    def clipped(self, root: np.ndarray) -> "Variance":
        """The variance with any negative eigenvalues of `root @ matrix @ root.T` set to 0, as fixest has it."""
        sizes, vectors = np.linalg.eigh(self.matrix)
        if not len(sizes) or -sizes[0] <= max(
            _EIGENVALUE_ERROR * sizes[-1], vectors[:, 0] @ self.floor @ vectors[:, 0]
        ):
            return self
        # On the root's singular vectors the covariance is graded, so its small eigenvalues keep their digits.
        _, scales, rotation = np.linalg.svd(root, full_matrices=False)
        scaled = rotation.T * (scales / scales[0])
        half = self.matrix @ scaled @ symmetric.inverse_root(scaled.T @ self.matrix @ scaled, tolerance=0.0)
        return dataclasses.replace(self, matrix=half @ half.T, is_clipped=True)

    def wald(self, values: np.ndarray, rows: np.ndarray) -> float:
        """The F statistic of some values, whose errors are orthonormal `rows` in these coordinates.

        NaN if there are none, or too few clusters to test them all.
        """
        skipped = rows.shape[1] - len(rows)
        if _is_diagonal(rows[:, skipped:]) and (rows.diagonal(skipped) == 1).all() and not rows[:, :skipped].any():
            matrix, floor = self.matrix[skipped:, skipped:], self.floor[skipped:, skipped:]
        else:
            matrix, floor = times(rows, self.matrix) @ rows.T, times(rows, self.floor) @ rows.T
        if len(values) and not matrix.any() and not floor.any():
            return math.inf if values.any() else 0.0
        skips_eigh = len(values) >= LAPACK_SIZE or (len(values) > 0 and _is_diagonal(matrix))  # it wakes BLAS threads
        if skips_eigh and (whitened := _whitened(values, matrix, floor)) is not None:
            return float(np.mean(whitened**2))
        sizes, vectors = np.linalg.eigh(matrix)
        if not len(sizes) or sizes[0] <= max(_EIGENVALUE_ERROR * sizes[-1], vectors[:, 0] @ floor @ vectors[:, 0]):
            return math.nan
        return float(np.mean((values @ vectors) ** 2 / sizes))


def _whitened(values: np.ndarray, matrix: np.ndarray, floor: np.ndarray) -> np.ndarray | None:
    """The values at unit variance, or None unless a Cholesky factor shows the matrix to be well above its floor."""
    room = matrix.diagonal() - floor.diagonal() - _EIGENVALUE_ERROR * abs(matrix.trace())
    if _is_diagonal(matrix) and _is_diagonal(floor):
        return values / np.sqrt(matrix.diagonal()) if (room > 0).all() else None
    margin = matrix - floor
    np.fill_diagonal(margin, room)
    factor = float_cholesky(margin) and float_cholesky(matrix)
    return factor.half_solve(DoubleDouble.of(values[:, None])).rounded if factor else None


class Likelihood(NamedTuple):
    logarithm: float
    n_parameters: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """One target's coefficients, their variance, and the measures of its fit."""

    target: str
    names: tuple[str, ...]
    coef: np.ndarray
    root: np.ndarray  # takes errors in the variance's coordinates to those of the coefficients
    variance: Variance
    f_statistic: float
    n_tested: int
    residual_norm: float
    r2: float
    unexplained: float  # 1 - R², with its own digits
    is_centered: bool
    count: float
    df_resid: float
    log_weight: float
    unidentified: tuple[int, ...] = ()
    method: str = "Least squares"
    absorbed: tuple[tuple[str, int], ...] = ()  # each factor's name and number of levels
    r2_within: float = math.nan
    notes: tuple[str, ...] = ()
    weights: str | None = None  # their name, if the fit is weighted
    gain: float = 1.0  # noise of standard deviation s gives the variance `(gain * s)²` in every direction
    subject: str | None = None  # what the rows are, if they are combinations of the coefficients
    likelihood: Likelihood | None = None  # if it is not that of the residuals alone
    is_penalized: bool = False  # these are only the coefficients that have no penalty

    @property
    def is_instrumented(self) -> bool:
        return self.method == TWO_STAGE

    def require_identified(self, rows: np.ndarray) -> None:
        """Refuse combinations of the coefficients, a row each, that involve one that is not identified."""
        if unknown := [self.names[k] for k in self.unidentified if rows[:, k].any()]:
            raise ValueError(f"No hypothesis about {listing(unknown)} can be tested: not separately identified.")

    def derived(self, names: Sequence[str], values: np.ndarray, root: np.ndarray, subject: str) -> "Estimate":
        """The estimate of some linear combinations, whose errors are the rows of `root`."""
        return dataclasses.replace(self, names=tuple(names), coef=values, root=root, unidentified=(), subject=subject)
