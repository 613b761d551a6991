"""One small Cholesky object that every model and covariance reuses."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ..._kernels.solve import cholesky
from ..data.pair import Pair
from ..passes.sums import FAST_ERROR

LAPACK_SIZE = 192  # below it the double-double kernel takes a millisecond or two, and wakes no BLAS threads
_PROBES = 8
_LEAF, _PANEL = 32, 128  # rows of a triangle that is inverted outright, and of those factored at once


@cache
def probes(size: int) -> np.ndarray:
    """Fixed vectors P with `P Pᵀ` about the identity, so that `|A P|` estimates the Frobenius norm of A."""
    if size <= _PROBES:
        return np.eye(size)
    return np.random.default_rng(0).standard_normal((size, _PROBES)) / np.sqrt(_PROBES)


@dataclass(frozen=True, eq=False)
class Factor:
    """`matrix[order][:, order] = upper.T @ upper`, where the columns after `rank` depend on those before."""

    upper: Pair
    order: np.ndarray
    rank: int

    refinements: ClassVar[int] = 0

    def substitute(self, values: Pair, *, forward: bool = True, backward: bool = True) -> Pair:
        """Solve with `upper.T` and then `upper`, on values whose rows are in pivot order. The values are used up."""
        parts = values.packed()
        cholesky.substitute(self.upper.parts, self.rank, forward, backward, parts)
        return Pair(parts)

    def solve(self, values: Pair) -> Pair:
        """The solution that is zero in the dependent columns."""
        return self._unpivoted(self.substitute(Pair(values.parts.take(self.order[: self.rank], axis=1))))

    def inverse_root(self) -> Pair:
        """R with `R Rᵀ` the inverse on the independent columns."""
        return self._unpivoted(self.substitute(Pair.of(np.eye(self.rank)), forward=False))

    def null_vectors(self) -> Pair:
        """For each dependent column, the combination with a 1 there that cancels."""
        vectors = self._unpivoted(self.substitute(-self.upper[: self.rank, self.rank :], forward=False))
        vectors.parts[0, self.order[self.rank :], np.arange(vectors.shape[1])] = 1.0
        return vectors

    def rows(self) -> Pair:
        """A `(rank, size)` matrix whose Gram is the factored one."""
        return self.upper[: self.rank][:, np.argsort(self.order)]

    def _unpivoted(self, values: Pair) -> Pair:
        result = np.zeros((2, len(self.order), values.shape[1]))
        result[:, self.order[: self.rank]] = values.parts
        return Pair(result)


@dataclass(frozen=True, eq=False)
class _LapackFactor(Factor):
    """A full-rank float64 factor, for large systems whose sums have no more digits than that."""

    inverses: list[np.ndarray]  # of the blocks along its diagonal

    def substitute(self, values: Pair, *, forward: bool = True, backward: bool = True) -> Pair:
        result = Pair.of(values.rounded)
        for is_forward in [True] * forward + [False] * backward:
            _substitute(self.upper.rounded, self.inverses, result.rounded, is_forward)
        return result


def _substitute(upper: np.ndarray, inverses: list[np.ndarray], values: np.ndarray, is_forward: bool) -> None:
    """In place, by halves. SciPy has a BLAS of its own, whose threads and NumPy's would spin against each other."""
    if len(inverses) == 1:
        values[:] = (inverses[0].T if is_forward else inverses[0]) @ values
        return
    half = len(inverses) // 2
    rows, blocks = (slice(half * _LEAF), slice(half * _LEAF, None)), (inverses[:half], inverses[half:])
    (first, early), (second, late) = list(zip(rows, blocks, strict=True))[:: 1 if is_forward else -1]
    _substitute(upper[first, first], early, values[first], is_forward)
    values[second] -= (upper[rows].T if is_forward else upper[rows]) @ values[first]
    _substitute(upper[second, second], late, values[second], is_forward)


def lapack_factor(matrix: np.ndarray, diagonal: np.ndarray | None = None) -> Factor | None:
    """Cholesky by panels of rows, so that nearly all of it is matrix products. None unless it is positive definite.

    `diagonal` takes the place of the matrix's own.
    """
    pair, inverses, diagonal = Pair.zeros(*matrix.shape), [], matrix.diagonal() if diagonal is None else diagonal
    try:
        with np.errstate(all="ignore"):
            for top in range(0, len(matrix), _PANEL):
                rows, above = slice(top, top + _PANEL), pair.rounded[:top, top:]
                panel = pair.rounded[rows, top:]
                pivots = diagonal[rows] - np.matmul(above[:, :_PANEL].T, above, out=panel).diagonal()
                corner = np.subtract(matrix[rows, top:], panel, out=panel)[:, :_PANEL]
                np.fill_diagonal(corner, pivots)
                corner[:] = np.linalg.cholesky(corner, upper=True)
                own = [np.linalg.inv(corner[k : k + _LEAF, k : k + _LEAF]) for k in range(0, len(corner), _LEAF)]
                _substitute(corner, own, panel[:, _PANEL:], True)
                inverses += own
    except np.linalg.LinAlgError:
        return None
    return _LapackFactor(pair, np.arange(len(matrix)), len(matrix), inverses)


def _sensitivity(solve: Callable[[Pair], Pair], noise: np.ndarray) -> float:
    """The relative change in a solution, if each entry moves by its row's noise times its column's."""
    return float(np.linalg.norm(noise[:, None] * solve(Pair.of(noise[:, None] * probes(len(noise)))).rounded))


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


def quick_factor(matrix: Pair, floor: np.ndarray, diagonal_block: slice | None) -> Any:
    """A `QuickFactor` if float64 has some digits to spare, and otherwise what `factorize` gives."""
    size = floor.shape[1]
    rounded = matrix.rounded[:size, :size]
    lapack = cache(lambda: lapack_factor(rounded))
    solve = (diagonal_block and _block_solver(rounded, diagonal_block)) or getattr(lapack(), "solve", None)
    noise = floor[0] * math.sqrt(size) + floor[1] + np.sqrt(FAST_ERROR * np.abs(rounded.diagonal()))
    if solve is None or not (error := _sensitivity(solve, noise)) < 1e-4:
        return factorize(matrix, floor)
    return QuickFactor(solve, size, error, lambda: (error < 1e-9 and lapack()) or factorize(matrix, floor))


def float64_factor(matrix: np.ndarray, diagonal: np.ndarray, floor: np.ndarray) -> Factor | None:
    """As `factorize`, with another diagonal. None if the matrix is small, or not surely of full rank."""
    size = floor.shape[1]
    factor = lapack_factor(matrix[:size, :size], diagonal[:size]) if size >= LAPACK_SIZE else None
    # Success does not prove full rank: the floor must also be far below the smallest eigenvalue.
    return factor if factor and _sensitivity(factor.solve, floor[0] * np.sqrt(size) + floor[1]) < 0.01 else None


def factorize(matrix: Pair, floor: np.ndarray, *, float64_will_do: bool = False) -> Factor:
    """Factor the leading `floor.shape[1]` rows and columns of a Gram.

    `floor` is `(2, size)`: the norm of each column's rounding in the input, and in the sums.
    """
    if float64_will_do and (factor := float64_factor(matrix.rounded, matrix.rounded.diagonal(), floor)):
        return factor
    size = floor.shape[1]
    upper, order = np.zeros((2, size, size)), np.empty(size, np.int64)
    rank = cholesky.factorize(matrix.packed(), np.ascontiguousarray(floor), upper, order, np.empty((3, size)))
    return Factor(Pair(upper), order, rank)
