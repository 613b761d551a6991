"""Cholesky factors in float64, for systems too large for double-double to be free."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ..._immutable import immutable
from ..._kernels.solve.triangles import bound_inverse, factor_block, substitute_block
from ..data.double_double import DoubleDouble
from .cholesky import Cholesky

FLOAT64_SIZE = 48  # below it the double-double kernel takes no longer than the checks of a float64 factor
LAPACK_SIZE = 192  # below it the double-double kernel takes a millisecond or two, and wakes no BLAS threads
PIVOTED_SIZE = 512  # below it the kernel is nearly as fast on dependent columns, and needs no SciPy
_LEAST_SHARE = 1e-9  # of a column's squared norm: with less left, it is either dependent or a case for double-double
_SURE_RANK = 0.01  # of the smallest eigenvalue: a floor below it cannot hide a dependent column
_PROBES = 8  # random vectors that estimate a Frobenius norm to within a small factor
_PANEL = 128  # rows that are factored at once
_LEAF = 32  # rows of a triangle that is never halved
_LEAF_WORK = 2**18  # its rows² × right-hand sides, below which the kernel is quicker than calls of BLAS


@immutable
class Float64Cholesky(Cholesky):
    """A `Factorization` in float64, for matrices that have no more digits than that."""

    is_pivoted: bool = False

    def _substitute(self, values: DoubleDouble, *, forward: bool, backward: bool) -> DoubleDouble:
        size, upper = len(self.order), self.upper.parts[0]
        result = np.zeros((2, size, values.parts.shape[2]))
        values.parts[0].take(self.order[: self.rank], 0, result[0, : self.rank], "clip")
        if forward:
            _substitute(upper, 0, self.rank, True, result[0])
        if backward:
            _substitute(upper, 0, self.rank, False, result[0])
        return DoubleDouble(result.take(self.order.argsort(), 1) if self.is_pivoted else result)

    def inverse(self) -> np.ndarray:
        """The whole inverse, if nothing was pivoted. It goes by panels from the last, so Ctrl-C gets through."""
        upper, result = self.upper.rounded, np.empty(self.upper.shape)
        for top in reversed(range(0, self.rank, _PANEL)):
            rows, later = slice(top, top + _PANEL), slice(top + _PANEL, None)
            root = np.eye(len(upper[rows]))
            _substitute(upper[rows, rows].copy(), 0, len(root), False, root)
            ratios = -root @ upper[rows, later]
            result[later, rows] = np.matmul(ratios, result[later, later], out=result[rows, later]).T
            corner = result[rows, later] @ ratios.T
            result[rows, rows] = root @ root.T + (corner + corner.T) / 2
        return result


def _substitute(upper: np.ndarray, first: int, stop: int, is_forward: bool, values: np.ndarray, left: int = 0) -> None:
    """`substitute_block` at any size, by halves. SciPy's solver has BLAS threads that spin against NumPy's."""
    if stop - first <= _LEAF or (stop - first) ** 2 * (values.shape[1] - left) <= _LEAF_WORK:
        substitute_block(upper, first, stop, is_forward, values, left)
        return
    middle = (first + stop) // 2
    top, bottom = slice(first, middle), slice(middle, stop)
    early, late = (top, bottom) if is_forward else (bottom, top)
    _substitute(upper, early.start, early.stop, is_forward, values, left)
    values[late, left:] -= (upper[top, bottom].T if is_forward else upper[top, bottom]) @ values[early, left:]
    _substitute(upper, late.start, late.stop, is_forward, values, left)


def float_cholesky(matrix: np.ndarray, diagonal: np.ndarray | None = None) -> Float64Cholesky | None:
    """Cholesky by panels of rows, so that nearly all of it is matrix products. None unless it is positive definite.

    `diagonal` takes the place of the matrix's own.
    """
    size = len(matrix)
    pair = DoubleDouble.zeros(size, size)
    upper = pair.rounded
    for top in range(0, size, _PANEL):
        stop = min(top + _PANEL, size)
        panel = upper[top:stop, top:]
        panel[:] = matrix[top:stop, top:]
        if diagonal is not None:
            upper.reshape(-1)[:: size + 1][top:stop] = diagonal[top:stop]
        if top:
            with np.errstate(all="ignore"):
                panel -= upper[:top, top:stop].T @ upper[:top, top:]
        if not factor_block(upper, top, stop):
            return None
        if stop < size:
            with np.errstate(all="ignore"):
                _substitute(upper, top, stop, True, upper, stop)
    return Float64Cholesky(pair, np.arange(size), size)


def pivoted_float_cholesky(matrix: np.ndarray, diagonal: np.ndarray, floor: np.ndarray) -> Float64Cholesky | None:
    """A factor with the pivots of `pivoted_cholesky`. None unless each column left over is dependent by the floor."""
    from scipy.linalg.lapack import dpstrf  # SciPy is slow to import

    if not (diagonal[0] > 0 and ((diagonal >= 0) & (diagonal < np.inf)).all()):
        return None
    norms = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    pair = DoubleDouble.zeros(*matrix.shape)
    scaled = np.divide(matrix, norms, out=pair.rounded)
    scaled /= norms[:, None]
    np.fill_diagonal(scaled, diagonal > 0)
    lower, pivots, rank, _ = dpstrf(scaled.T, tol=_LEAST_SHARE, lower=True, overwrite_a=True)
    order = pivots.astype(np.int64) - 1
    upper = np.multiply(lower.T, norms[order], out=pair.rounded)
    upper[rank:] = 0.0
    for row in range(rank):
        upper[row, :row] = 0.0
    factor = Float64Cholesky(pair, order, rank, is_pivoted=True)
    vectors = factor.null_space().rounded
    rest = diagonal[order[rank:]] - (upper[:, rank:] ** 2).sum(axis=0)
    return factor if are_null(vectors, rest, floor) else None


def are_null(vectors: np.ndarray, squares: np.ndarray, floor: np.ndarray) -> bool:
    """Whether rounding explains the squared norms that these combinations of columns leave."""
    bars = floor[0] @ np.abs(vectors) + np.linalg.norm(floor[1, :, None] * vectors, axis=0)
    return bool((squares <= bars**2).all())


@cache
def probes(size: int) -> np.ndarray:
    """Fixed vectors P with `P Pᵀ` about the identity, so that `|A P|` estimates the Frobenius norm of A."""
    if size <= _PROBES:
        return np.eye(size)
    return np.random.default_rng(0).standard_normal((size, _PROBES)) / np.sqrt(_PROBES)


def sensitivity(solve: Callable[[DoubleDouble], DoubleDouble], noise: np.ndarray) -> float:
    """The relative change in a solution, if each entry moves by its row's noise times its column's."""
    column = noise[:, None]
    moves = (column * solve(DoubleDouble.of(column * probes(len(noise)))).rounded).ravel()
    return math.sqrt(moves.dot(moves))


def checked_float_cholesky(matrix: np.ndarray, diagonal: np.ndarray | None, floor: np.ndarray) -> Cholesky | None:
    """A float64 factor of the matrix, with any other diagonal, or None if float64 cannot be sure of its rank."""
    size = floor.shape[1]
    matrix = matrix[:size, :size]
    # Success does not prove the rank: the floor must also be far below the smallest eigenvalue.
    noise = floor[0] * math.sqrt(size) + floor[1]
    if factor := float_cholesky(matrix, diagonal):
        is_plainly_sure = bound_inverse(factor.upper.rounded, noise.copy()) < _SURE_RANK
        if is_plainly_sure or sensitivity(factor.solve, noise) < _SURE_RANK:
            return factor
    if size < PIVOTED_SIZE:
        return None
    factor = pivoted_float_cholesky(matrix, matrix.diagonal() if diagonal is None else diagonal[:size], floor)
    return factor if factor and sensitivity(factor.solve, noise) < _SURE_RANK else None
