"""SciPy's sparse matrices. Plain columns go to the sparse kernels; any other basis reads a few dense rows at a time."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from .._core.basis.expansion import Expansion, most_moment_features
from .._core.basis.faults import no_weight, overflow, raise_on_bad_value
from .._core.data.block import Block, Columns
from .._core.data.pair import Pair
from .._core.passes.sums import EXTENDED_ERROR, FAST_ERROR, Sums, Targets, joined_ranges
from .._core.passes.tally import Request, Tally
from .._core.selection.folds import Part
from .._core.solve.posterior import Posterior
from .._core.solve.prior import Prior
from .._core.solve.solution import Quality, Solution
from .._core.wide.sparse_dual import sparse_ridge
from .._kernels.gram.sparse import apply_sparse_rows, mirror, pack_sparse_rows, sum_sparse_gram
from .._kernels.rows.tile import GAIN, SHIFT
from .._threads import share, thread_count
from .arrays import numbers
from .rows import NO_TARGETS, PartedRows, added_pairs

_DENSE_CELLS = 2**21  # in one densified block
_PIECE_ENTRIES = 2**19  # packed, they stay in the last-level cache
_SHARD_ENTRIES = 2**16
_GATHERED_CELLS = 2**24


class _Piece(NamedTuple):
    """Some rows that have weight, less their columns' offsets, in the dtypes that the kernels are compiled for."""

    pointers: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def matrix(self, n_columns: int) -> csr_array:
        return csr_array((self.values, self.indices, self.pointers), shape=(len(self.weights), n_columns))


def _as_matrix(columns: Columns | None, n_rows: int) -> np.ndarray:
    result = np.empty((n_rows, 0 if columns is None else columns.n_columns))
    for position in range(result.shape[1]):
        assert columns is not None
        result[:, position] = columns.column(position)
    return result


class SparseRows(PartedRows):
    description = "a large sparse matrix"

    def __init__(self, X: Any, outcomes: Columns | None, weights: Columns | None, targets: Targets) -> None:
        if X.ndim != 2 or not X.shape[1]:
            raise ValueError(f"X must be a 2D matrix with at least one column, but it has shape {X.shape}.")
        rows = X.tocsr()
        matrix = csr_array((numbers(rows.data, "X"), rows.indices, rows.indptr), shape=X.shape)
        matrix.check_format(full_check=True)  # kernels trust the indices
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        (self.n_rows, self.n_inputs), self.names, self.targets = X.shape, None, targets
        self._matrix, self._outcomes, self._weights = matrix, outcomes, weights
        if self.n_rows:
            self._outcomes, self._weights = self._beside(slice(0, self.n_rows))  # joins any chunks

    def _beside(self, rows: Part) -> list[Columns | None]:
        return [None if part is None else part[rows] for part in (self._outcomes, self._weights)]

    def _dense(self, start: int, stop: int) -> Block:
        outcomes, weights = self._beside(slice(start, stop))
        return Block(Columns(self._matrix[start:stop].toarray()), outcomes, weights, start)

    def blocks(self) -> Iterator[Block]:
        step = max(1, _DENSE_CELLS // self.n_inputs)
        return (self._dense(start, min(start + step, self.n_rows)) for start in range(0, max(1, self.n_rows), step))

    def whole_block(self) -> Block:
        return next(self.blocks()) if self.n_rows * self.n_inputs <= _DENSE_CELLS else super().whole_block()

    def may_gather(self, n_features: int) -> bool:
        return self.n_rows * n_features <= _GATHERED_CELLS

    def wide_ridge(
        self, expansion: Expansion, fit_intercept: bool, prior: Prior, alpha: float
    ) -> tuple[Solution, Quality] | None:
        is_simple = prior.scale is None and not prior.factor[0] and (alpha * prior.factor[1:] > 0).all()
        if not (expansion.is_plain and is_simple) or self.n_rows > 2 * most_moment_features():
            return None
        self.raise_on_bad_value(expansion)
        pieces = list(self._pieces())
        if not pieces:
            raise no_weight()
        X = vstack([piece.matrix(self.n_inputs) for piece in pieces], format="csr")
        offsets = self._offsets * fit_intercept  # without an intercept, nothing makes up for a shift
        X.data += (self._offsets - offsets)[X.indices]
        y = np.concatenate([piece.targets for piece in pieces]) - X @ prior.mean[1:]
        weights = np.concatenate([piece.weights for piece in pieces])
        found = sparse_ridge(X, y, weights, alpha * prior.factor[1:], fit_intercept)
        if found is None:
            return None
        coefficients, frame = Pair.of(found[0] + prior.mean), expansion.layout(0).raw_frame.copy()
        coefficients[0] = coefficients[0] - (Pair.of(offsets[None]) @ coefficients[1:])[0]
        frame[SHIFT, 1:] = offsets
        return Solution.from_coefficients(expansion, self.targets, frame, coefficients), Quality(found[1])

    def has_weight(self) -> np.ndarray | None:
        return None if self._weights is None else self._weights.column(0) != 0

    @functools.cached_property
    def _offsets(self) -> np.ndarray:
        """For a column far from zero in every row, such as a time, one of its values. For any other, 0.

        Such a column has no zeros to fill, and all its values are within a factor of 2, so subtracting is exact.
        """
        matrix, has_weight, offsets = self._matrix, self.has_weight(), np.zeros(self.n_inputs)
        rows = np.arange(self.n_rows) if has_weight is None else np.flatnonzero(has_weight)
        if len(rows):
            first = slice(*matrix.indptr[rows[0] : rows[0] + 2])
            offsets[matrix.indices[first]] = matrix.data[first]
        offsets[~(np.abs(offsets) < (1e290 if matrix.dtype.kind == "f" else 2.0**62))] = 0.0
        # A few rows rule out most columns, and usually all.
        cuts = [0, *range(16, len(rows), max(1, _PIECE_ENTRIES * self.n_rows // max(1, matrix.nnz))), len(rows)]
        for start, stop in itertools.pairwise(cuts):
            if not offsets.any():
                break
            some = matrix[rows[start:stop]]
            is_near = _is_near(some.data, offsets[some.indices])
            offsets[np.bincount(some.indices[is_near], minlength=self.n_inputs) < stop - start] = 0.0
        return offsets

    def _values(self, entries: slice) -> np.ndarray:
        values = self._matrix.data[entries]
        if self._offsets.any():
            wide = np.int64 if values.dtype.kind in "iu" else np.float64  # long integers are shifted, then rounded
            values = values.astype(wide) - self._offsets.astype(wide)[self._matrix.indices[entries]]
        return np.require(values, np.float64, ["C", "W"])

    def _runs(self) -> Iterator[tuple[int, int]]:
        pointers = self._matrix.indptr
        by_entries = np.searchsorted(pointers, np.arange(0, pointers[-1], _PIECE_ENTRIES))
        by_rows = range(0, self.n_rows, 1 + _PIECE_ENTRIES // (2 + self.targets.count))
        return itertools.pairwise(np.union1d(by_entries, [*by_rows, self.n_rows]).tolist())

    def _pieces(self, fold: int = 0, n_folds: int = 1) -> Iterator[_Piece]:
        for start, stop in self._runs():
            pointers = self._matrix.indptr[start : stop + 1].astype(np.int64)
            entries = slice(pointers[0], pointers[-1])
            outcomes, weights = self._beside(slice(start, stop))
            piece = _Piece(
                pointers - pointers[0],
                np.require(self._matrix.indices[entries], np.int32, ["C", "W"]),
                self._values(entries),
                _as_matrix(outcomes, stop - start),
                np.ones(stop - start) if weights is None else weights.column(0).astype(np.float64),
            )
            if n_folds > 1 or not piece.weights.all():
                kept = np.flatnonzero((piece.weights != 0) & (np.arange(start, stop) % n_folds == fold))
                rows = piece.matrix(self.n_inputs)[kept]
                indices = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
                piece = _Piece(*indices, rows.data, piece.targets[kept], piece.weights[kept])
            if len(piece.weights):
                yield piece

    def raise_on_bad_value(self, expansion: Expansion) -> None:
        if not expansion.is_plain:
            return super().raise_on_bad_value(expansion)
        matrix = self._matrix
        outcomes, weights = (_as_matrix(part, self.n_rows) for part in self._beside(slice(0, self.n_rows)))
        is_bad = ~np.isfinite(outcomes).all(axis=1) | ~(np.isfinite(weights) & (weights >= 0)).all(axis=1)
        is_bad[np.searchsorted(matrix.indptr, np.flatnonzero(~np.isfinite(matrix.data)), "right") - 1] = True
        for row in np.flatnonzero(is_bad & weights.all(axis=1))[:1].tolist():
            raise_on_bad_value(self._dense(row, row + 1), expansion)

    def tally(self, request: Request) -> Tally:
        if not request.expansion.is_plain:
            return super().tally(request)
        request.expansion.require_room_for_moments()
        folds, shifts = [], self._target_shifts(request.is_extended)
        for fold in range(request.n_folds):
            sums = self._sum_fold(request, fold, shifts)
            if sums is None:
                self.raise_on_bad_value(request.expansion)
                return super().tally(request)  # the squares leave float64's range, and dense blocks can be scaled
            folds.append(sums)
        return Tally(self.n_rows, folds)

    def sum_parts(self, request: Request, parts: Sequence[Part]) -> list[Sums]:
        if not request.expansion.is_plain:
            return super().sum_parts(request, parts)
        self.raise_on_bad_value(request.expansion)  # a part would name the row by its own count
        return [self._subset(part).tally(request).total for part in parts]

    def _subset(self, part: Part) -> "SparseRows":
        outcomes, weights = self._beside(part)
        return SparseRows(self._matrix[part], outcomes, weights, self.targets)

    def _target_shifts(self, is_extended: bool) -> np.ndarray:
        """A middling value of each target; for the extended pass, only where subtracting it is exact."""
        assert self._outcomes is not None
        has_weight, shifts = self.has_weight(), np.zeros(self.targets.count)
        for k in range(len(shifts)):
            values = self._outcomes.column(k)
            values = values if has_weight is None else values[has_weight]
            if len(values):
                sample = np.sort(values[:: 1 + len(values) // 255])
                middle = float(sample[len(sample) // 2])
                if math.isfinite(middle) and (not is_extended or _is_near(values, middle).all()):
                    shifts[k] = middle
        return shifts

    def _underflows(self, diagonal: np.ndarray, shifts: np.ndarray, pieces: Iterator[_Piece]) -> bool:
        """Whether a slot's sum of squares is next to nothing, though the slot is not all zeros."""
        columns, targets = np.split(diagonal[1:] < 1e-240, [self.n_inputs])
        return bool(columns.any() or targets.any()) and any(
            piece.values[columns[piece.indices]].any() or (piece.targets != shifts)[:, targets].any()
            for piece in pieces
        )

    def _sum_fold(self, request: Request, fold: int, shifts: np.ndarray) -> Sums | None:
        """None if a value is bad, or too large or small to square."""
        expansion, size = request.expansion, 1 + self.n_inputs
        layout = expansion.layout(self.targets.count)
        gram, count, log_weight = np.zeros((2, layout.width, layout.width)), 0, 0.0
        ranges = np.outer([np.inf, -np.inf], np.ones(size))
        for piece in self._pieces(fold, request.n_folds):
            if not (piece.weights > 0).all():
                return None
            with np.errstate(over="ignore"):
                shifted = piece._replace(targets=piece.targets - shifts)
            _add_gram(shifted, request.is_extended, gram, request.n_threads)
            count += len(piece.weights)
            log_weight += 0.0 if self._weights is None else float(np.log(piece.weights).sum())
            if request.ranges:
                ranges = joined_ranges(ranges, _ranges(piece.matrix(self.n_inputs)))
        if not count:
            return Sums.empty(expansion, self.targets)
        diagonal = gram[0].diagonal()
        if not diagonal.max() < 1e290 or self._underflows(diagonal, shifts, self._pieces(fold, request.n_folds)):
            return None
        share(lambda counter: mirror(counter, gram), min(thread_count(request.n_threads), 1 + size // 500))
        frame = layout.raw_frame.copy()
        frame[SHIFT, 1:size], frame[SHIFT, size:] = self._offsets, shifts
        ranges[:, 1:] += self._offsets
        # Running sums are longer than a dense pass's: in the extended pass, as long as the rows.
        error = EXTENDED_ERROR * max(1.0, math.sqrt(count) / 16) if request.is_extended else 2 * FAST_ERROR
        precision = layout.precision(self._dense(0, 1))
        sums = Sums(
            expansion, self.targets, frame, Pair(gram), count, log_weight, request.is_extended,
            np.sqrt(diagonal * error), precision, ranges if request.ranges else None,
        )  # fmt: skip
        return sums if request.frame is None else sums.in_frame(request.frame)

    def sum_residuals(
        self, expansion: Expansion, frame: np.ndarray, factors: np.ndarray, with_products: bool, n_threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if not expansion.is_plain:
            return super().sum_residuals(expansion, frame, factors, with_products, n_threads)
        size, function = 1 + self.n_inputs, _Unframed(frame, factors, self._offsets)
        shifts = frame[SHIFT, 1:size] - self._offsets
        total = np.zeros(len(factors)), np.zeros((len(factors), frame.shape[1] * with_products))
        with np.errstate(all="ignore"):  # the caller looks for the cause
            for piece in self._pieces():
                residuals = function.of(piece)
                weighted = residuals * np.where(piece.weights > 0, piece.weights, np.nan)
                products = np.zeros_like(total[1])
                if with_products:
                    products[:, 0] = weighted.sum(axis=1)
                    products[:, 1:size] = weighted @ piece.matrix(self.n_inputs) - products[:, :1] * shifts
                    products[:, size:] = weighted @ (piece.targets - frame[SHIFT, size:])
                    products *= frame[GAIN]
                total = added_pairs(total, ((weighted * residuals).sum(axis=1), products))
        return total

    def predict(
        self,
        solution: Solution,
        n_threads: int | None,
        posterior: Posterior | None = None,
        scale: float = 1.0,
        floor: float = 0.0,
    ) -> np.ndarray:
        if posterior is not None or not solution.expansion.is_plain or not self.n_rows:
            return super().predict(solution, n_threads, posterior, scale, floor)
        rows = self if self._outcomes is None else SparseRows(self._matrix, None, None, NO_TARGETS)
        function = _Unframed(solution.frame, solution.factors, rows._offsets)
        out = np.concatenate([function.of(piece) for piece in rows._pieces()], axis=1)
        if not np.isfinite(out).all():
            self.raise_on_bad_value(solution.expansion)
            raise overflow("A prediction")
        return out


class _Unframed:
    """`factors @ slots` in a frame, as a function of a piece's columns. The shifts go into a double-double constant."""

    def __init__(self, frame: np.ndarray, factors: np.ndarray, offsets: np.ndarray) -> None:
        self._slopes = np.ascontiguousarray(factors[:, 1:] * frame[GAIN, 1:])
        shifts = Pair.of(frame[SHIFT, 1:]) - np.pad(offsets, (0, frame.shape[1] - 1 - len(offsets)))
        shifted = Pair.of(self._slopes) @ shifts[:, None]
        self._constants = (Pair.of(factors[:, 0]) - shifted[:, 0]).packed()

    def of(self, piece: _Piece) -> np.ndarray:
        out = np.empty((len(self._slopes), len(piece.weights)))
        apply_sparse_rows(*piece[:4], self._constants, self._slopes, out)
        return out


def _is_near(values: np.ndarray, offsets: Any) -> np.ndarray:
    """Within a factor of 2, where float64 subtracts exactly."""
    with np.errstate(over="ignore"):
        ends = np.float64(0.5) * offsets, np.float64(2) * offsets
    return (values >= np.minimum(*ends)) & (values <= np.maximum(*ends))


def _ranges(matrix: csr_array) -> np.ndarray:
    return np.array([np.append(1.0, bound.toarray()) for bound in (matrix.min(axis=0), matrix.max(axis=0))])


def _add_gram(piece: _Piece, is_extended: bool, gram: np.ndarray, n_threads: int | None) -> None:
    """Add to the upper triangle of the Gram of `[1, columns, targets]`."""
    n_rows, width = len(piece.weights), gram.shape[1]
    length = len(piece.values) + n_rows * (piece.targets.shape[1] + 2)
    n_shards = 1 + length // _SHARD_ENTRIES
    bounds, workers = np.arange(n_shards + 1) * n_rows // n_shards, min(thread_count(n_threads), 1 + length // 2**15)
    packed = (
        np.empty(length, np.uint32),
        np.empty(length),
        np.empty((length, 2), np.uint32),
        np.zeros((n_shards, width + 2), np.int64),
    )
    share(lambda counter: pack_sparse_rows(counter, bounds, *piece, *packed), min(workers, n_shards))
    share(lambda counter: sum_sparse_gram(counter, *packed, is_extended, np.zeros(width), gram), workers)
