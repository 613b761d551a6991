"""Compressed sparse rows, in the pieces that the sparse kernels read, and the passes that apply coefficients."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.gram.sparse import apply_sparse_rows
from ..._sizes import SIZES
from ..basis.expansion import Expansion
from ..basis.faults import raise_on_bad_value
from ..basis.scaling import Scaling
from ..basis.terms import Monomials
from ..data.block import Block, Columns
from ..data.double_double import DoubleDouble
from ..linalg.rounding import has_long_integers
from .gram import Targets

_RUN = 128  # entries of a column that one running sum takes
LARGEST = 1e290  # of an offset or a sum of squares: double-double arithmetic would overflow not far beyond it


class SparsePiece(NamedTuple):
    """Some rows that have weight, less their columns' offsets, in the dtypes that the kernels are compiled for."""

    pointers: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def matrix(self, n_columns: int) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.pointers), shape=(len(self.weights), n_columns))

    def products(self, rows: np.ndarray, n_columns: int) -> np.ndarray:
        """`rows @ matrix`. A long column is summed in runs, since the rounding of one running sum would add up."""
        from scipy.sparse import csr_array

        matrix, count = self.matrix(n_columns), len(self.weights)
        if np.bincount(self.indices).max(initial=0) <= _RUN:
            return rows @ matrix
        runs = (csr_array((row, np.arange(count), np.r_[:count:_RUN, count])) @ matrix for row in rows)
        return np.array([each.tocsc().sum(axis=0) for each in runs])


def _as_matrix(columns: Columns | None, n_rows: int) -> np.ndarray:
    """The columns side by side in float64, of which there may be none."""
    return np.empty((n_rows, 0)) if columns is None else np.array(columns.listed(), np.float64).T.copy()


class Compressed:
    """A canonical CSR matrix with its targets and weights."""

    def __init__(self, matrix: Any, outcomes: Columns | None, weights: Columns | None, targets: Targets) -> None:
        self.n_rows, self.n_inputs = matrix.shape
        self.n_entries = matrix.nnz
        self.targets = targets
        self.matrix, self.outcomes, self.weights = matrix, outcomes, weights
        if self.n_rows:
            self.outcomes, self.weights = self._beside(slice(0, self.n_rows))  # joins any chunks

    def _beside(self, rows: slice | np.ndarray) -> list[Columns | None]:
        return [None if part is None else part[rows] for part in (self.outcomes, self.weights)]

    def dense(self, start: int, stop: int) -> Block:
        outcomes, weights = self._beside(slice(start, stop))
        return Block(Columns(self.matrix[start:stop].toarray()), outcomes, weights, start)

    def blocks(self) -> Iterator[Block]:
        least = 2 * self.n_inputs if self.is_crowded else 1  # since each block costs a whole Gram
        step = max(least, SIZES.densified_cells // self.n_inputs)
        return (self.dense(start, min(start + step, self.n_rows)) for start in range(0, max(1, self.n_rows), step))

    @property
    def is_small(self) -> bool:
        """Whether it makes one dense block."""
        return self.n_rows * self.n_inputs <= SIZES.densified_cells

    @property
    def is_crowded(self) -> bool:
        """Whether it is large, tall and so full that dense blocks are faster."""
        is_full = self.n_entries > SIZES.crowded_share * self.n_rows * self.n_inputs
        return is_full and self.n_rows > self.n_inputs and not self.is_small

    @property
    def has_long_targets(self) -> bool:
        """Whether a target has integers that `pieces` would round."""
        return self.outcomes is not None and any(map(has_long_integers, self.outcomes.listed()))

    def has_weight(self) -> np.ndarray | None:
        return None if self.weights is None else self.weights.column(0) != 0

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        """Each column's shift: one of its values if it is far from zero in every row, as a time is, and otherwise 0.

        Such a column has no zeros to fill, and all its values are within a factor of 2, so subtracting is exact.
        """
        matrix = self.matrix
        has_weight = self.has_weight()
        offsets = np.zeros(self.n_inputs)
        rows = np.arange(self.n_rows) if has_weight is None else np.flatnonzero(has_weight)
        if len(rows):
            first = slice(*matrix.indptr[rows[0] : rows[0] + 2])
            offsets[matrix.indices[first]] = matrix.data[first]
        offsets[~(np.abs(offsets) < LARGEST)] = 0.0
        if matrix.dtype in (np.int64, np.uint64):  # the largest integers round to a float that is beyond them
            offsets = np.minimum(offsets, np.nextafter(float(np.iinfo(matrix.dtype).max), 0))
        # A few rows rule out most columns, and usually all.
        cuts = [0, *range(16, len(rows), max(1, SIZES.sparse_entries * self.n_rows // max(1, matrix.nnz))), len(rows)]
        for start, stop in itertools.pairwise(cuts):
            if not offsets.any():
                break
            some = matrix[rows[start:stop]]
            near = is_near(some.data, offsets[some.indices])
            offsets[np.bincount(some.indices[near], minlength=self.n_inputs) < stop - start] = 0.0
        return offsets

    def _values(self, entries: slice) -> np.ndarray:
        values = self.matrix.data[entries]
        if self.offsets.any():
            wide = {"i": np.int64, "u": np.uint64}.get(values.dtype.kind, np.float64)  # shifted, and then rounded
            values = values.astype(wide) - self.offsets.astype(wide)[self.matrix.indices[entries]]
            if wide is np.uint64:
                has_offset = self.offsets[self.matrix.indices[entries]] != 0
                values = np.where(has_offset, values.view(np.int64), values.astype(np.float64))
        return np.require(values, np.float64, ["C", "W"])

    def _runs(self, length: int) -> Iterator[tuple[int, int]]:
        pointers = self.matrix.indptr
        by_entries = np.searchsorted(pointers, np.arange(0, pointers[-1], length))
        by_rows = range(0, self.n_rows, 1 + length // (2 + self.targets.count))
        return itertools.pairwise(np.union1d(by_entries, [*by_rows, self.n_rows]).tolist())

    def pieces(self, fold: int = 0, n_folds: int = 1, scale: int = 1) -> Iterator[SparsePiece]:
        for start, stop in self._runs(scale * SIZES.sparse_entries):
            pointers = self.matrix.indptr[start : stop + 1].astype(np.int64)
            entries = slice(pointers[0], pointers[-1])
            outcomes, weights = self._beside(slice(start, stop))
            piece = SparsePiece(
                pointers - pointers[0],
                np.require(self.matrix.indices[entries], np.int32, ["C", "W"]),
                self._values(entries),
                _as_matrix(outcomes, stop - start),
                np.ones(stop - start) if weights is None else weights.column(0).astype(np.float64),
            )
            if n_folds > 1 or not piece.weights.all():
                kept = np.flatnonzero((piece.weights != 0) & (np.arange(start, stop) % n_folds == fold))
                rows = piece.matrix(self.n_inputs)[kept]
                indices = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
                piece = SparsePiece(*indices, rows.data, piece.targets[kept], piece.weights[kept])
            if len(piece.weights):
                yield piece

    def require_finite(self, expansion: Expansion) -> None:
        matrix = self.matrix
        outcomes, weights = (_as_matrix(part, self.n_rows) for part in self._beside(slice(0, self.n_rows)))
        is_bad = ~np.isfinite(outcomes).all(axis=1) | ~(np.isfinite(weights) & (weights >= 0)).all(axis=1)
        is_bad[np.searchsorted(matrix.indptr, np.flatnonzero(~np.isfinite(matrix.data)), "right") - 1] = True
        for row in np.flatnonzero(is_bad & weights.all(axis=1))[:1].tolist():
            block = self.dense(row, row + 1)
            if expansion.is_plain:  # of millions of columns, only the first bad one need be looked at
                column = int(np.isfinite(np.ravel(block.inputs.data)).argmin())
                expansion = dataclasses.replace(expansion, terms=(Monomials((column,)),))
            raise_on_bad_value(block, expansion)

    def of_targets(self, positions: Sequence[int] | np.ndarray) -> "Compressed":
        assert self.outcomes is not None
        if len(positions) == self.targets.count:
            return self
        outcomes = Columns([self.outcomes.column(k) for k in positions])
        return Compressed(self.matrix, outcomes, self.weights, self.targets.picked(positions))

    def subset(self, part: slice | np.ndarray) -> "Compressed":
        outcomes, weights = self._beside(part)
        return Compressed(self.matrix[part], outcomes, weights, self.targets)

    def sum_residuals(
        self, scaling: Scaling, factors: np.ndarray, with_products: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        size, function = 1 + self.n_inputs, _Unscaled(scaling, factors, self.offsets)
        shifts = scaling.shift[1:size] - self.offsets
        total = np.zeros(len(factors)), np.zeros((len(factors), len(scaling) * with_products))
        with np.errstate(all="ignore"):  # the caller looks for the cause
            for piece in self.pieces():
                residuals = function.of(piece)
                weighted = residuals * np.where(piece.weights > 0, piece.weights, np.nan)
                products = np.zeros_like(total[1])
                if with_products:
                    products[:, 0] = weighted.sum(axis=1)
                    products[:, 1:size] = piece.products(weighted, self.n_inputs) - products[:, :1] * shifts
                    products[:, size:] = weighted @ (piece.targets - scaling.shift[size:])
                    products *= scaling.gain
                total = total[0] + (weighted * residuals).sum(axis=1), total[1] + products
        return total

    def predict(self, scaling: Scaling, factors: np.ndarray) -> np.ndarray:
        """`factors @ design_columns`, which may not be finite."""
        rows = self if self.outcomes is None else Compressed(self.matrix, None, None, Targets(0, False))
        function = _Unscaled(scaling, factors, rows.offsets)
        return np.concatenate([np.empty((len(factors), 0)), *map(function.of, rows.pieces())], axis=1)


class _Unscaled:
    """`factors @ design_columns` in a scaling, as a function of a piece's columns.

    The shifts go into a double-double constant.
    """

    def __init__(self, scaling: Scaling, factors: np.ndarray, offsets: np.ndarray) -> None:
        self._slopes = np.ascontiguousarray(factors[:, 1:] * scaling.gain[1:])
        shifts = DoubleDouble.of(scaling.shift[1:]) - np.pad(offsets, (0, len(scaling) - 1 - len(offsets)))
        shifted = DoubleDouble.of(self._slopes) @ shifts[:, None]
        self._constants = (DoubleDouble.of(factors[:, 0]) - shifted[:, 0]).packed()

    def of(self, piece: SparsePiece) -> np.ndarray:
        out = np.empty((len(self._slopes), len(piece.weights)))
        apply_sparse_rows(*piece[:4], self._constants, self._slopes, out)
        return out


def is_near(values: np.ndarray, offsets: Any) -> np.ndarray:
    """Within a factor of 2, where float64 subtracts exactly."""
    with np.errstate(over="ignore"):
        ends = np.float64(0.5) * offsets, np.float64(2) * offsets
    return (values >= np.minimum(*ends)) & (values <= np.maximum(*ends))
