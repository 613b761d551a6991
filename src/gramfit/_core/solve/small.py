"""The short way for small, plain and well-posed problems. Anything else is left to the general one."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._kernels.codegen.trace import LANES
from ..._kernels.solve.small import solve_small, sum_small
from ..basis.expansion import Expansion
from ..basis.scaling import Scaling
from ..basis.terms import Monomials
from ..data.double_double import DoubleDouble
from ..linalg.rounding import EPSILON
from ..passes.gram import EXTENDED_ERROR, FLAT_TARGET, FREE_EXTENDED_WORK, Gram
from .solution import Solution

_FLOAT64 = np.dtype(np.float64)
SMALL = "small"  # its name among the solvers


@dataclass(slots=True)
class SmallFit:
    n_rows: int
    scaling: Scaling
    gram: np.ndarray
    answer: np.ndarray  # the factors in the scaling, and the caller's coefficients
    rss: float  # with the penalty, if there is one

    def solution_and_gram(self) -> tuple[Solution, Gram]:
        expansion, input_precision = _plain(len(self.gram[0]) - 2)
        rounding = np.sqrt(self.gram[0].diagonal() * EXTENDED_ERROR)
        return (
            Solution(expansion, FLAT_TARGET, self.scaling.take(slice(-1)), self.answer[:1], self.answer[1:]),
            Gram(
                expansion,
                FLAT_TARGET,
                self.scaling,
                DoubleDouble(self.gram),
                self.n_rows,
                0.0,
                True,
                rounding,
                input_precision,
            ),
        )


@functools.cache
def _plain(n_columns: int) -> tuple[Expansion, np.ndarray]:
    """The expansion of that many float64 columns, and its design columns' precision."""
    return Expansion((Monomials(tuple(range(n_columns))),), n_columns), np.array([0, *[EPSILON] * n_columns, 0])


def fit_small(X: Any, y: Any, fit_intercept: bool, alpha: float) -> SmallFit | None:
    """The fit of a float64 matrix and vector in double-double, or None. It never raises on bad input."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray or X.ndim != 2 or not X.dtype == y.dtype == _FLOAT64:
        return None
    n_rows, width = X.shape[0], X.shape[1] + 2
    if y.shape != (n_rows,) or not 2 < width <= n_rows or n_rows * width > FREE_EXTENDED_WORK // width:
        return None
    tile = np.zeros((2, width, -(-n_rows // LANES) * LANES))
    scaling = np.empty((2, width))
    gram = np.empty((2, width, width))
    tile[0, 1:-1, :n_rows], tile[0, -1, :n_rows] = X.T, y
    sum_small(tile, n_rows, fit_intercept, scaling, gram)
    first, answer = 1 - fit_intercept, np.zeros((2, width - 1))
    work, order = np.zeros((4, 2, width + 1, width + 1)), np.empty(width - 1 - first, np.int64)
    rss = solve_small(gram, scaling, first, alpha, work, order, answer)
    return None if not 0 < rss < math.inf else SmallFit(n_rows, Scaling(scaling), gram, answer, rss)
