"""`Estimate`: all that a table of least squares is made from, as plain data."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Variance:
    """The middle of the sandwich, in coordinates where the features' Gram is the identity."""

    kind: str
    matrix: np.ndarray
    floor: np.ndarray  # a variance below the one that this gives is only rounding
    freedom: float  # of tests with it
    n_clusters: tuple[int, ...] = ()
    cluster_names: tuple[str, ...] = ()

    def wald(self, values: np.ndarray, rows: np.ndarray) -> float:
        """The F statistic of some values, whose errors are orthonormal `rows` in these coordinates.

        NaN if there are none, or too few clusters to test them all.
        """
        matrix, floor = rows @ self.matrix @ rows.T, rows @ self.floor @ rows.T
        if len(values) and not matrix.any() and not floor.any():
            return math.inf if values.any() else 0.0
        sizes, vectors = np.linalg.eigh(matrix)
        if not len(sizes) or sizes[0] <= max(1e-13 * sizes[-1], vectors[:, 0] @ floor @ vectors[:, 0]):
            return math.nan
        return float(np.mean((values @ vectors) ** 2 / sizes))


@dataclass(frozen=True, eq=False)
class Estimate:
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
    freedom: float
    log_weight: float
    unidentified: tuple[int, ...] = ()
    method: str = "Least squares"
    absorbed: tuple[tuple[str, int], ...] = ()  # each factor's name and number of levels
    r2_within: float = math.nan
    notes: tuple[str, ...] = ()
