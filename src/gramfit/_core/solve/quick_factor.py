"""Large systems of double-double sums: solved in float64, and then refined."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ..data.pair import Pair
from ..passes.sums import FAST_ERROR
from .factor import Factor, factorize
from .float_factor import PIVOTED_SIZE, LapackFactor, are_null, lapack_factor, pivoted_factor, sensitivity

_SLIGHT_ERROR = 1e-9  # of a float64 solve: it will do for covariances, and two refinements make it exact


def _block_solver(matrix: np.ndarray, block: slice) -> Callable[[Pair], Pair] | None:
    """Eliminate a diagonal block, such as one column's indicators, and factor only what is left."""
    diagonal, rest = matrix.diagonal()[block, None], np.delete(np.arange(len(matrix)), block)
    if not (diagonal > 0).all() or np.count_nonzero(matrix[block, block]) > len(diagonal) or not len(rest):
        return None
    cross = matrix[rest][:, block]
    inner = lapack_factor(matrix[np.ix_(rest, rest)] - cross @ (cross.T / diagonal))

    def solve(values: Pair) -> Pair:
        assert inner is not None
        sides, result = values.rounded, np.empty(values.shape)
        result[rest] = inner.solve(Pair.of(sides[rest] - cross @ (sides[block] / diagonal))).rounded
        result[block] = (sides[block] - cross.T @ result[rest]) / diagonal
        return Pair.of(result)

    return solve if inner else None


class QuickFactor:
    """For a large system of double-double sums: float64 solves, which `refinements` steps make exact.

    Whatever else is asked of it comes from a whole factor, which is made only then.
    """

    def __init__(self, solve: Callable[[Pair], Pair], rank: int, error: float, whole: Callable[[], Factor]) -> None:
        self.solve, self.rank, self._whole = solve, rank, cache(whole)
        self.refinements = math.ceil(-24 / math.log10(max(error, 1e-12))) - 1

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole(), name)


@dataclass(frozen=True, eq=False)
class _QuickDependentFactor(LapackFactor):
    """As a `QuickFactor`, with dependent columns, whose null vectors are exact already."""

    nulls: Pair

    refinements: ClassVar[int] = 2

    def null_vectors(self) -> Pair:
        return self.nulls


def _quick_dependent_factor(matrix: Pair, floor: np.ndarray, noise: np.ndarray) -> Factor | None:
    """Find the dependent columns in float64, whose `noise` this is, and prove them in double-double."""
    size = floor.shape[1]
    rounded = matrix.rounded[:size, :size]
    rough = pivoted_factor(rounded, rounded.diagonal(), np.array([floor[0], 8 * noise]))
    if not (rough and sensitivity(rough.solve, noise) < _SLIGHT_ERROR):
        return None
    if 16 * np.count_nonzero(rounded) * (size - rough.rank) > size**3:
        return None  # the proof would take longer than the kernel
    nulls = Pair.zeros(matrix.shape[0], size - rough.rank)
    nulls[:size] = rough.null_vectors()
    for _ in range(1 + _QuickDependentFactor.refinements):
        products = (matrix @ nulls)[:size]
        squares = (products * nulls[:size]).column_sums().rounded
        nulls[:size] = nulls[:size] - rough.solve(products)
    if not are_null(nulls.rounded[:size], squares, floor):
        return None
    return _QuickDependentFactor(rough.upper, rough.order, rough.rank, rough.inverses, nulls[:size])


def quick_factor(matrix: Pair, floor: np.ndarray, diagonal_block: slice | None) -> Any:
    """A `QuickFactor` if float64 has some digits to spare, and otherwise what `factorize` gives."""
    size = floor.shape[1]
    rounded = matrix.rounded[:size, :size]
    lapack = cache(lambda: lapack_factor(rounded))
    solve = (diagonal_block and _block_solver(rounded, diagonal_block)) or getattr(lapack(), "solve", None)
    noise = floor[0] * math.sqrt(size) + floor[1] + np.sqrt(FAST_ERROR * np.abs(rounded.diagonal()))
    if solve is None or not (error := sensitivity(solve, noise)) < 1e-4:
        return (size >= PIVOTED_SIZE and _quick_dependent_factor(matrix, floor, noise)) or factorize(matrix, floor)
    return QuickFactor(solve, size, error, lambda: (error < _SLIGHT_ERROR and lapack()) or factorize(matrix, floor))
