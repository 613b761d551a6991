"""The rows of a fit, read again: each one's position, whitened regressors, residual and weight."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.absorb.tiles import LevelEffects
from ..._kernels.rows.entries import add_half_gram
from ..absorb.rows import exact_rows, no_effects
from ..basis.bands import Bands
from ..basis.faults import overflow, raise_on_bad_value
from ..data.block import Block
from ..data.double_double import DoubleDouble
from ..data.spans import spans
from ..linalg.rounding import UNIT_ROUNDOFF
from ..passes.banded import banded_rows, bands_for_rows
from ..passes.dense import NARROW, scaled_gram
from ..passes.gram import FAST_ERROR, Gram
from ..passes.pieces import each_piece
from ..passes.streaming import design_blocks, predict
from ..solve.combinations import term_sizes
from ..solve.solution import SPREAD_GOAL
from .row_check import RowCheck
from .target_fit import Regressors, TargetFit

# The terms of a float64 sum may be this many times its size, and leave it the digits that a covariance needs.
_MOST_CANCELLATION = SPREAD_GOAL / UNIT_ROUNDOFF
_MOST_LATE_ERROR = 1e-9  # of a meat that is summed over the design columns in float64, and whitened only then
_MOST_DENSE_MEAT = 512  # design columns, up to which a batch's whole meat costs less than SciPy's sparse one
_TILE_CELLS = 2**15  # so that the design columns are still in cache when they are combined
_LEAST_TILE_ROWS = 512  # for BLAS to reach its speed


@dataclass(frozen=True, eq=False)
class RowBatch:
    """Some rows of one target's fit, in order. Rows of weight 0 are left out."""

    positions: slice | np.ndarray  # among all the rows
    design: Any  # (rank, rows): the whitened regressors
    residuals: np.ndarray  # times the fit's gain
    weights: np.ndarray | float

    def multiples(self, factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Each row's residual, times its weight and its factor."""
        own = self.weights * factors
        return self.residuals if isinstance(own, float) and own == 1 else self.residuals * own

    def scores(self, factors: np.ndarray | float = 1.0) -> Any:
        """`(rows, rank)`: each row's whitened regressors, times its `multiples`."""
        return (self.design * self.multiples(factors)).T

    def meat(self, factors: np.ndarray | float = 1.0) -> Any:
        """`scores.T @ scores`."""
        return scaled_gram(self.design, np.ascontiguousarray(self.multiples(factors)))

    def squared_norms(self) -> np.ndarray:
        """Each row's leverage over its weight."""
        return np.einsum("kr,kr->r", self.design, self.design)


@dataclass(frozen=True, eq=False)
class SparseRowBatch(RowBatch):
    """Rows with many indicators or splines, which whitening would make dense.

    `design` is a CSR matrix of their design columns, `(rows, design_columns)`, with equally many entries in each row.
    So are the scores, and whatever is summed from them is whitened at the end.
    """

    inverse_gram: Callable[[], np.ndarray]

    def scores(self, factors: np.ndarray | float = 1.0) -> Any:
        from scipy.sparse import diags_array

        return diags_array(self.multiples(factors)) @ self.design

    def meat(self, factors: np.ndarray | float = 1.0) -> Any:
        n_rows, size = self.design.shape
        if size > _MOST_DENSE_MEAT:
            scores = self.scores(factors)
            return scores.T @ scores
        columns, values = self.design.indices.reshape(n_rows, -1), self.design.data.reshape(n_rows, -1)
        half = np.zeros((size, size))
        add_half_gram(columns, values, np.ascontiguousarray(self.multiples(factors)), half)
        return half + half.T

    def squared_norms(self) -> np.ndarray:
        shape, inverse = (len(self.residuals), -1), self.inverse_gram()
        design_columns, values = self.design.indices.reshape(shape).T, self.design.data.reshape(shape).T
        return np.einsum(
            "er,er->r", values, [(inverse[own, design_columns] * values).sum(axis=0) for own in design_columns]
        )


class _RowValues(NamedTuple):
    """Some consecutive rows, unchecked."""

    values: np.ndarray  # some combinations of their design columns, `(combinations, rows)`
    matrix: Any = None  # their design columns as a CSR matrix, if those are banded


@dataclass(frozen=True, eq=False)
class FitRows:
    """The rows that a Gram was summed from, less any absorbed `effects`. `blocks` starts a pass over them."""

    blocks: Callable[[], Iterable[Block]]
    gram: Gram
    effects: LevelEffects | None = None
    n_threads: int | None = None

    def bands_for(self, fits: Sequence[TargetFit], reach: float) -> Bands | None:
        """The bands for `SparseRowBatch`es, if they save time and whitening last costs no digits.

        `reach` is the number of rows whose scores will be added before they are squared.
        """
        bands = None if self.effects is not None else bands_for_rows(self.gram.layout)
        if bands is None or reach * (bands.count + bands.dense.size) > self.gram.layout.size:
            return None
        growth = max(np.sum(term_sizes(self.gram, each) ** 2) for each in {fit.regressors.whitened for fit in fits})
        return bands if FAST_ERROR * growth < _MOST_LATE_ERROR else None

    def visit(
        self,
        fits: Sequence[TargetFit],
        take: Callable[[list[RowBatch]], None],
        bands: Bands | None = None,
        are_checked: bool = False,
    ) -> None:
        """One pass. For some rows at a time, in order, `take` is given a batch for each of the fits.

        If the rows `are_checked`, it ends with an error unless they were those of the first fit.
        """
        check = RowCheck(fits[0])
        regressors = list(dict.fromkeys(fit.regressors for fit in fits))
        residuals = DoubleDouble.join([fit.residual for fit in fits], axis=1)
        if bands is not None:
            read, width = functools.partial(self._banded, bands, residuals), bands.count + bands.dense.width
            inverses = {each: functools.cache(functools.partial(_inverse_gram, each)) for each in regressors}
        else:
            columns = DoubleDouble.join([residuals, *(each.whitened for each in regressors)], axis=1)
            read = functools.partial(self._exact if self._needs_exact(fits, columns) else self._rounded, columns)
            width = max(columns.shape)
            lines = dict(zip(regressors, spans((each.rank for each in regressors), len(fits)), strict=True))

        def checked(piece: Block, rows: slice) -> tuple[slice | np.ndarray, np.ndarray, Any, np.ndarray | float]:
            values, matrix = read(piece, rows)
            positions: slice | np.ndarray = rows
            weights = None if piece.weights is None else piece.row_weights()
            if weights is not None and not weights.all():
                kept = np.flatnonzero(weights)
                positions, values, weights = rows.start + kept, values[:, kept], weights[kept]
                matrix = None if matrix is None else matrix[kept]
            if not np.isfinite(values[: len(fits)]).all() or (weights is not None and not (weights > 0).all()):
                raise_on_bad_value(piece, self.gram.expansion)
                raise overflow("A residual")
            return positions, values, matrix, 1.0 if weights is None else weights

        def finish(positions: slice | np.ndarray, values: np.ndarray, matrix: Any, weights: np.ndarray | float) -> None:
            if not values.shape[1]:
                return
            if are_checked:
                check.add(values[0], weights)
            pairs = zip((fit.regressors for fit in fits), values, strict=False)
            if matrix is None:
                take([RowBatch(positions, values[lines[own]], residuals, weights) for own, residuals in pairs])
            else:
                take([SparseRowBatch(positions, matrix, residuals, weights, inverses[own]) for own, residuals in pairs])

        each_piece(checked, finish, self.blocks(), width, self.n_threads)
        if are_checked:
            check.require_fitted_rows()

    def _needs_exact(self, fits: Sequence[TargetFit], columns: DoubleDouble) -> bool:
        """Whether the residuals and the whitened regressors, in that order, need double-double."""
        norms = np.ones(columns.shape[1])
        norms[: len(fits)] = [np.sqrt(fit.rss) or np.inf for fit in fits]  # an exact fit has no digits to keep
        return self.effects is not None or bool((term_sizes(self.gram, columns) > _MOST_CANCELLATION * norms).any())

    @np.errstate(all="ignore")  # `visit` looks for the cause
    def _rounded(self, columns: DoubleDouble, piece: Block, rows: slice) -> _RowValues:
        layout = self.gram.layout
        values = np.empty((columns.shape[1], piece.n_rows))
        done = 0
        if layout.width <= NARROW:
            predict(layout, piece, self.gram.scaling, np.ascontiguousarray(columns.rounded.T), values, 1)
            return _RowValues(values)
        for design_columns, _ in design_blocks(
            layout, piece, self.gram.scaling, max(_TILE_CELLS, _LEAST_TILE_ROWS * layout.n_slots)
        ):
            np.matmul(columns.rounded.T, design_columns, out=values[:, done : done + design_columns.shape[1]])
            done += design_columns.shape[1]
        return _RowValues(values)

    def _exact(self, columns: DoubleDouble, piece: Block, rows: slice) -> _RowValues:
        effects = self.effects or no_effects(self.gram.layout.width)
        factors = columns[effects.slots].T  # absorbed effects leave nothing of the constant
        values = exact_rows(self.gram.layout, self.gram.scaling, effects, factors, piece, rows.start)
        return _RowValues(values.rounded[:, : piece.n_rows].copy())

    @np.errstate(all="ignore")
    def _banded(self, bands: Bands, columns: DoubleDouble, piece: Block, rows: slice) -> _RowValues:
        from scipy.sparse import vstack

        parts = list(banded_rows(bands, piece, self.gram.scaling))
        matrices = [part.matrix(self.gram.layout.size) for part in parts]
        values = np.hstack([part.times(columns.rounded.T) for part in parts])
        return _RowValues(values, matrices[0] if len(parts) == 1 else vstack(matrices, format="csr"))


def _inverse_gram(regressors: Regressors) -> np.ndarray:
    root = regressors.whitened.rounded[: regressors.gram.layout.size]
    return root @ root.T
