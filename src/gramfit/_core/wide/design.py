"""`DesignMatrix`: plain columns in memory, dense or sparse, for solvers that multiply by them and form no Gram."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.solve import columns, lines
from ..._kernels.solve.lines import Lines
from ..._sizes import SIZES
from ..._threads import share, thread_count
from ..basis.expansion import Expansion
from ..basis.faults import no_weight
from ..basis.scaling import Scaling
from ..basis.terms import Monomials
from ..data.block import Block, Columns
from ..data.double_double import DoubleDouble
from ..linalg.rounding import has_long_integers
from ..passes.rows import BlockRows, Rows, require_finite
from ..passes.schedule import READ
from ..passes.sparse import Compressed
from ..solve.penalty import scales_from
from ..solve.solution import Solution
from .declined import Declined, require_squarable

_CONSTANT = 1e-14  # of a column's sum of squares: if centring leaves less, that is rounding
_LEAST_SPREAD = 1e-10  # of a column's sum of squares: the goal times its root is float64's rounding
_SURE_SPREAD = 1e-3  # of a column's sum of squares: if centring leaves less, a scale from it has under 12 digits
_PART_ENTRIES = 2**17  # of a sparse matrix: fewer are not worth a thread
_MOST_PARTS = 16
_RUN = 2**15


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a design's rows with one target, and each column's sums over them.

    Values are taken less `shifts`. Without an intercept, the shifts, the `means` and the `level` are 0.
    """

    weights: np.ndarray  # of all the design's rows, times a power of two that brings their `total` near 1
    gain: float  # that power
    total: float
    target: np.ndarray
    level: float  # the target's mean
    shifts: np.ndarray
    means: np.ndarray
    centers: np.ndarray  # the columns' means, with an intercept or without
    squares: np.ndarray  # Σ w x², not centred
    cross: np.ndarray  # Σ w x (target - level)
    counts: np.ndarray  # of each sparse column's entries
    input_precision: float  # the relative rounding of the inputs' dtype

    @cached_property
    def kept(self) -> np.ndarray:
        """The rows that have weight."""
        return np.flatnonzero(self.weights)

    @property
    def centered_squares(self) -> np.ndarray:
        """`Σ w (x - mean)²`, and exactly 0 where that is only rounding."""
        squares = self.squares - self.total * self.means**2
        return np.where(squares > _CONSTANT * self.squares, squares, 0.0)

    def spreads(self) -> np.ndarray:
        """Each column's norm about its mean, which standardises its coefficient. It is kept above the rounding."""
        return np.sqrt(np.maximum(self.squares - self.total * self.centers**2, _LEAST_SPREAD * self.squares))

    def of_columns(self, picked: np.ndarray, shifts: np.ndarray) -> "Sample":
        """The sample of only the kept rows and the picked columns, about other shifts."""
        means = self.means[picked] + (self.shifts[picked] - shifts)
        squares = self.squares[picked] + self.total * (means**2 - self.means[picked] ** 2)
        weights, target, cross = self.weights[self.kept], self.target[self.kept], self.cross[picked]
        centers = self.centers[picked] + (means - self.means[picked])
        return replace(
            self,
            weights=weights,
            target=target,
            shifts=shifts,
            means=means,
            centers=centers,
            squares=squares,
            cross=cross,
        )


class DesignMatrix(ABC):
    """The columns of some rows, read in place."""

    _precision: float

    def __init__(self, rows: Rows, expansion: Expansion, fit_intercept: bool, n_threads: int | None) -> None:
        self.rows = rows
        self.expansion = expansion
        self.fit_intercept = fit_intercept
        self.n_threads = thread_count(n_threads)
        self.n_features = expansion.n_features
        source = rows.compressed or rows.whole_block()
        outcomes, weights = source.targets if isinstance(source, Block) else source.outcomes, source.weights
        assert outcomes is not None
        self._outcomes, self._weight_column = outcomes, weights
        self.weights = np.broadcast_to(1.0, rows.n_rows) if weights is None else weights.column(0).astype(np.float64)
        self._require_finite(np.array([self.weights.max(), np.nan if self.weights.min() < 0 else 0.0]))
        if not self.weights.any():
            raise no_weight()

    @staticmethod
    def can_read(rows: Rows, expansion: Expansion) -> bool:
        """Whether the features are columns of one sparse matrix, or of one block in memory."""
        if rows.compressed is not None:
            return expansion.is_plain
        term = expansion.terms[0]
        is_columns = len(expansion.terms) == 1 and type(term) is Monomials and term.degree == 1
        return is_columns and expansion.selected is None and type(rows) is BlockRows and rows.block.order is None

    @staticmethod
    def of(rows: Rows, expansion: Expansion, fit_intercept: bool, n_threads: int | None) -> "DesignMatrix":
        return (DenseDesign if rows.compressed is None else SparseDesign)(rows, expansion, fit_intercept, n_threads)

    def _require_finite(self, *values: np.ndarray) -> None:
        if not all(np.isfinite(each).all() for each in values):
            require_finite(self.rows, self.expansion)
            raise Declined("The columns or y are too large to square. Rescale them, so that they are nearer to 1.")

    @np.errstate(all="ignore")
    def sample(self, target: int, weights: np.ndarray | None = None) -> Sample:
        """The sums of the rows at these weights, or at their own."""
        weights = self.weights if weights is None else weights
        gain = math.ldexp(1.0, -max(-1000, math.frexp(weights.max())[1] + len(weights).bit_length() - 1))
        weights = weights * gain
        total = float(weights.sum())
        values = _as_floats(self._outcomes.column(target))
        if not self.weights.all():
            values = np.where(self.weights != 0, values, 0.0)
        level = 0.0
        if self.fit_intercept:
            level = float(values[weights.argmax()])
            level += _dot(weights, values - level) / total
        deviations = values - level
        self._require_finite(deviations)
        shifts, counts, sums, squares, cross = self._sums(weights, deviations, self.fit_intercept)
        self._require_finite(squares, cross)
        require_squarable(
            np.sqrt(squares), np.array([max(deviations.max(), -deviations.min())]), np.abs(sums[squares == 0])
        )
        centers = np.divide(sums, total, out=sums)
        means = centers if self.fit_intercept else np.zeros(len(sums))
        cross -= means * _dot(weights, deviations)
        return Sample(
            weights, gain, total, values, level, shifts, means, centers, squares, cross, counts, self._precision
        )

    def scales(self, sample: Sample, scale: str | None) -> np.ndarray:
        """What each feature is divided by under this option."""
        if scale is None:
            return np.ones(self.n_features)
        sums, squares = sample.means * sample.total, sample.squares
        if not self.fit_intercept:
            sums, squares = self._sums(sample.weights, sample.target, True)[2:4]
        centered = squares - sums**2 / sample.total
        for column in np.flatnonzero(centered < _SURE_SPREAD * squares).tolist():
            values, weights = self._column(column)[sample.kept], sample.weights[sample.kept]
            values = values - values[0]
            centered[column] = (weights * (values - np.average(values, weights=weights)) ** 2).sum()
        ranges = self._ranges(sample.kept) if scale == "range" else None
        return scales_from(scale, np.sqrt(centered / sample.total), ranges)

    def solution(self, shifts: np.ndarray, constants: DoubleDouble, coefficients: np.ndarray) -> Solution:
        """The function with these `(targets, features)` coefficients, whose values at `shifts` are the `constants`."""
        used = np.flatnonzero((shifts != 0) & coefficients.any(axis=0))
        intercepts = constants - (DoubleDouble.of(shifts[None, used]) @ coefficients[:, used].T)[0]
        scaling = Scaling.identity(1 + len(shifts))
        scaling.shift[1:] = shifts
        factors = np.column_stack([constants.rounded, coefficients])
        own = np.column_stack([intercepts.rounded if self.fit_intercept else np.zeros(len(factors)), coefficients])
        return Solution(self.expansion, self.rows.targets, scaling, factors, own)

    def narrowed(self, picked: np.ndarray, target: int) -> tuple[Rows, Expansion]:
        """The rows with only these features and this target, in their own dtypes, and the expansion that names them."""
        inputs, labels = self.expansion.terms[0].columns, self.expansion.input_names
        names = tuple(labels[inputs[k]] if labels else f"x{inputs[k]}" for k in picked.tolist())
        rows = self._narrowed(picked, Columns([self._outcomes.column(target)]), self.rows.targets.picked([target]))
        return rows, Expansion((Monomials.leading(len(picked)),), len(picked), names)

    @abstractmethod
    def _sums(self, weights: np.ndarray, target: np.ndarray, is_shifted: bool) -> tuple[Any, ...]:
        """Each column's shift and count of entries, and about that shift `Σ w x`, `Σ w x²` and `Σ w x target`."""

    @abstractmethod
    def _column(self, position: int) -> np.ndarray: ...

    @abstractmethod
    def _ranges(self, kept: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _narrowed(self, picked: np.ndarray, outcomes: Columns, targets: Any) -> Rows: ...

    @abstractmethod
    def correlate(self, sample: Sample, vectors: np.ndarray) -> np.ndarray:
        """The products `(vectors, features)` of the shifted columns with vectors over the sample's kept rows."""

    @abstractmethod
    def apply(self, sample: Sample, rows: np.ndarray, picked: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """`coefficients @ columns.T` for some of the columns, less the sample's shifts, at any of the rows."""


def inner(left: np.ndarray, right: np.ndarray) -> float:
    """The product of two vectors. `@` would wake BLAS's threads, which then spin against the kernels'."""
    return float(np.einsum("i,i", left, right))


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """`inner`, summed in runs so that its rounding stays small however many rows there are."""
    return math.fsum((left[k : k + _RUN] * right[k : k + _RUN]).sum() for k in range(0, len(left), _RUN))


def _as_floats(values: np.ndarray) -> np.ndarray:
    """The values in float64, which must hold them exactly."""
    if has_long_integers(values):
        raise Declined("Integers beyond 2**53 are not fitted without moments. Subtract a constant from them.")
    return np.require(values, np.float64, "C")


def row_major_products(
    matrix: np.ndarray, rows: np.ndarray, shifts: np.ndarray, vectors: np.ndarray, n_threads: int, **options: Any
) -> np.ndarray:
    """`vectors @ (matrix[rows] - shifts)`, with the options `n_squared` and `is_upper` of the kernel."""
    length = -(-len(rows) // columns.GROUP) * columns.GROUP
    padded, order = np.zeros((len(vectors), length)), np.full(length + columns.GROUP, rows[-1])
    padded[:, : len(rows)], order[: len(rows)] = vectors, rows
    out = np.zeros((len(vectors), matrix.shape[1]))
    arguments = matrix, order, shifts, padded, options.get("n_squared", 0), options.get("is_upper", False), out
    work = len(rows) * matrix.shape[1] * (READ / 4 + len(vectors))
    share(lambda counter: columns.correlate_row_major(counter, *arguments), _workers(n_threads, work))
    return out


def _workers(n_threads: int, work: float) -> int:
    return max(1, min(n_threads, int(work / SIZES.chunk_work)))


class DenseDesign(DesignMatrix):
    """A contiguous array of floats is read where it lies. Anything else is first copied into one."""

    def __init__(self, rows: Rows, expansion: Expansion, fit_intercept: bool, n_threads: int | None) -> None:
        super().__init__(rows, expansion, fit_intercept, n_threads)
        self._inputs = rows.whole_block().inputs
        matrix: Any = self._inputs.data
        is_direct = isinstance(matrix, np.ndarray) and expansion.is_plain
        if not is_direct:
            self._inputs.locate(expansion.terms[0].columns, [])  # it refuses text
            matrix = np.array([_as_floats(self._inputs.column(k)) for k in expansion.terms[0].columns]).T
        elif matrix.dtype.kind != "f" or not (matrix.flags.forc and matrix.flags.aligned):
            matrix = np.require(_as_floats(matrix), requirements="A")
        self._is_transposed = not matrix.flags.c_contiguous
        if self._is_transposed and not np.isfinite(matrix[self.weights == 0]).all():
            matrix, self._is_transposed = np.ascontiguousarray(matrix), False  # only so can kernels skip those rows
        self._matrix = matrix
        self._precision = max(map(self._inputs.input_precision, expansion.terms[0].columns[: 1 if is_direct else None]))

    def _products(self, kept: np.ndarray, shifts: np.ndarray, vectors: np.ndarray, n_squared: int = 0) -> np.ndarray:
        if not self._is_transposed:
            return row_major_products(self._matrix, kept, shifts, vectors, self.n_threads, n_squared=n_squared)
        padded = np.zeros((len(vectors), -(-len(self._matrix) // ROW_STEP) * ROW_STEP))
        padded[:, kept] = vectors
        out, lying = np.empty((len(vectors), self.n_features)), self._matrix.T

        def work(counter: np.ndarray) -> None:
            columns.correlate_column_major(counter, lying, shifts, padded, n_squared, np.zeros(padded.shape[1]), out)

        share(work, _workers(self.n_threads, lying.size * (READ / 4 + len(vectors))))
        return out

    def _sums(self, weights: np.ndarray, target: np.ndarray, is_shifted: bool) -> tuple[Any, ...]:
        shifts = self._matrix[weights.argmax()].astype(np.float64) if is_shifted else np.zeros(self.n_features)
        kept = np.flatnonzero(weights)
        own = weights[kept]
        sums, cross, squares = self._products(kept, shifts, np.array([own, own * target[kept], own]), n_squared=1)
        return shifts, np.zeros(0), sums, squares, cross

    def _column(self, position: int) -> np.ndarray:
        return self._matrix[:, position].astype(np.float64)

    def _ranges(self, kept: np.ndarray) -> np.ndarray:
        is_kept = np.isin(np.arange(len(self._matrix)), kept)[:, None]
        low = self._matrix.min(axis=0, where=is_kept, initial=np.inf)
        return np.array([low, self._matrix.max(axis=0, where=is_kept, initial=-np.inf)], np.float64)

    def _narrowed(self, picked: np.ndarray, outcomes: Columns, targets: Any) -> Rows:
        data, inputs = self._inputs.data, [self.expansion.terms[0].columns[k] for k in picked.tolist()]
        some = data[:, inputs] if isinstance(data, np.ndarray) else [data[k] for k in inputs]
        return BlockRows(Block(Columns(some), outcomes, self._weight_column), None, targets)

    def correlate(self, sample: Sample, vectors: np.ndarray) -> np.ndarray:
        return self._products(sample.kept, sample.shifts, vectors)

    def gather(self, rows: np.ndarray, picked: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Some rows of the picked columns, less a shift for each."""
        out, lying = np.empty((len(rows), len(picked))), self._matrix.T if self._is_transposed else self._matrix
        columns.gather_columns(lying, self._is_transposed, rows, picked, shifts, out)
        return out

    def apply(self, sample: Sample, rows: np.ndarray, picked: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        return np.einsum("kj,ij->ki", coefficients, self.gather(rows, picked, sample.shifts[picked]))


class _CompressedRows(Rows):
    description = "a sparse matrix"

    def __init__(self, rows: Compressed) -> None:
        self.compressed = self._rows = rows
        self.n_rows, self.n_inputs = rows.n_rows, rows.n_inputs
        self.names, self.targets = None, rows.targets

    def blocks(self) -> Iterator[Block]:
        return self._rows.blocks()


class SparseLines:
    """The rows of a CSR matrix, cut by their shape alone into parts for threads to share."""

    def __init__(self, rows: Lines, n_columns: int, n_threads: int) -> None:
        self.lines = rows
        self.n_columns = n_columns
        n_entries = int(rows.pointers[-1])
        most = min(n_entries // _PART_ENTRIES, max(2 * (n_entries > 2 * n_columns), n_entries // (16 * n_columns + 1)))
        self.n_parts = 2 ** int(math.log2(min(max(most, 1), _MOST_PARTS)))
        self._bounds = np.searchsorted(rows.pointers, np.arange(self.n_parts + 1) * n_entries // self.n_parts)
        self._bounds[-1] = len(rows.pointers) - 1
        self._workers = min(n_threads, self.n_parts)

    def run(self, kernel: Any, *arguments: Any) -> None:
        share(lambda counter: kernel(counter, self.lines, self._bounds, *arguments), self._workers)

    def summed(self, kernel: Any, *arguments: Any, cells: tuple[int, ...] = ()) -> np.ndarray:
        """The sum over the parts of what a kernel adds to each column's cells."""
        out = np.zeros((self.n_parts, self.n_columns, *cells))
        self.run(kernel, *arguments, out)
        for part in out[1:]:
            out[0] += part
        return out[0]


def lines_of(matrix: Any, values: np.ndarray | None = None) -> Lines:
    """A SciPy CSR or CSC matrix in the dtypes of the kernels, copied only where it has others."""
    pointers, indices = np.require(matrix.indptr, np.int64, "C"), np.require(matrix.indices, np.int32, "C")
    return Lines(pointers, indices, _as_floats(matrix.data) if values is None else values)


def lines_of_dense(matrix: np.ndarray) -> Lines:
    """All the cells of a dense matrix, by rows."""
    count, length = matrix.shape
    return Lines(np.arange(count + 1) * length, np.tile(np.arange(length, dtype=np.int32), count), matrix.ravel())


def dense_of_lines(columns: Lines, n_rows: int) -> np.ndarray:
    matrix = np.zeros((n_rows, len(columns.pointers) - 1))
    matrix[columns.indices, np.arange(matrix.shape[1]).repeat(np.diff(columns.pointers))] = columns.values
    return matrix


class SparseDesign(DesignMatrix):
    """A CSR matrix. With an intercept, a column that is far from zero in every row is shifted, as for its Gram."""

    def __init__(self, rows: Rows, expansion: Expansion, fit_intercept: bool, n_threads: int | None) -> None:
        super().__init__(rows, expansion, fit_intercept, n_threads)
        assert rows.compressed is not None
        self._matrix = rows.compressed.matrix
        self._precision = Columns(self._matrix.data[:, None]).input_precision(0)
        self._shifts = rows.compressed.offsets if fit_intercept else np.zeros(self.n_features)
        values = _as_floats(self._matrix.data)
        if self._shifts.any():
            values = values - self._shifts[self._matrix.indices]
        self._lines = lines_of(self._matrix, values)
        self.originals: Any = slice(None)  # each column's position in the matrix

    def pack(self) -> None:
        """Leave out the empty columns, and order the others by first use. Only sums and scales follow that order.

        Common columns then lie together in the cache, and rare ones are read in turn.
        """
        indices = self._lines.indices
        originals, packed = np.empty(min(self.n_features, len(indices)) + 1, np.int64), np.empty_like(indices)
        self.n_features = lines.number_by_first_use(indices, np.full(self.n_features, -1, np.int32), originals, packed)
        self.originals = originals[: self.n_features].astype(np.int32)
        self._shifts = self._shifts[self.originals] if self._shifts.any() else np.zeros(self.n_features)
        self._lines = self._lines._replace(indices=packed)

    @property
    def by_rows(self) -> SparseLines:
        return SparseLines(self._lines, self.n_features, self.n_threads)

    def _sums(self, weights: np.ndarray, target: np.ndarray, is_shifted: bool) -> tuple[Any, ...]:
        return self._shifts, *self.by_rows.summed(lines.sum_powers, weights, target, cells=(4,)).T.copy()

    def _column(self, position: int) -> np.ndarray:
        position = position if isinstance(self.originals, slice) else self.originals[position]
        return self._matrix[:, [position]].toarray()[:, 0].astype(np.float64)

    def _ranges(self, kept: np.ndarray) -> np.ndarray:
        some = self._matrix if len(kept) == self.rows.n_rows else self._matrix[kept]
        bounds = some.min(axis=0), some.max(axis=0)
        return np.array([bound.toarray().ravel()[self.originals] for bound in bounds], np.float64)

    def _narrowed(self, picked: np.ndarray, outcomes: Columns, targets: Any) -> Rows:
        return _CompressedRows(Compressed(self._matrix[:, picked], outcomes, self._weight_column, targets))

    def correlate(self, sample: Sample, vectors: np.ndarray) -> np.ndarray:
        out, factors = np.empty((len(vectors), self.n_features)), np.zeros(self.rows.n_rows)
        for own, vector in zip(out, vectors, strict=True):
            factors[sample.kept] = vector
            own[:] = self.by_rows.summed(lines.combine_lines, factors)
        return out

    def gather(self, sample: Sample, picked: np.ndarray, known: np.ndarray, source: Lines) -> Lines:
        """The picked columns of the kept rows. Those among the `known` ones come from `source`."""
        pointers = np.append(0, sample.counts[picked].cumsum()).astype(np.int64)
        out = Lines(pointers, np.empty(pointers[-1], np.int32), np.empty(pointers[-1]))
        order = np.argsort(known)
        positions = np.append(order, -1)[np.searchsorted(known, picked, sorter=order)]
        missing = np.flatnonzero(np.append(known, -1)[positions] != picked)
        positions[missing] = -1
        lines.copy_lines(source, positions, out)
        if len(missing):
            places = np.full(self.n_features, -1, np.int32)
            places[picked[missing]] = missing
            lines.gather_lines(self._lines, sample.kept, places, pointers.copy(), out)
        return out

    def apply(self, sample: Sample, rows: np.ndarray, picked: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        out, spread = np.empty((len(coefficients), len(rows))), np.zeros(self.n_features)
        for own, each in zip(out, coefficients, strict=True):
            spread[picked] = each
            lines.dot_lines(self._lines, rows, spread, own)
        return out
