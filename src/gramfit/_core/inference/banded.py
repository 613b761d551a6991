"""Robust middles for many indicators or splines: summed over the slots as sparse matrices, and whitened at the end."""

from typing import Any

import numpy as np

from ..basis.bands import Bands
from ..passes.banded import bands_for_rows
from ..passes.sums import FAST_ERROR, Sums
from .middles import Errors, Middle, Piece, row_factors


def bands_for_errors(sums: Sums, root: np.ndarray, errors: Errors) -> Bands | None:
    """The bands, if they save time and the features are so well conditioned that whitening last costs no digits."""
    bands = bands_for_rows(sums.layout)
    if bands is None or errors.lags * (bands.count + bands.dense.size) > len(root):
        return None
    return bands if FAST_ERROR * ((sums.norms[: len(root), None] * root) ** 2).sum() < 1e-9 else None


class InSlots(Middle):
    """A piece's `features` are a CSR matrix of its slots, with equally many entries in every row."""

    def __init__(self, errors: Errors, root: np.ndarray) -> None:
        from scipy.sparse import csr_array

        self._errors, self._root, size = errors, root, len(root)
        self._inverse = root @ root.T if errors.leverage_power else root[:0]
        self._sum, self._apart, self._earlier = (csr_array(shape) for shape in ((size, size), (size, size), (0, size)))
        self._cells = [(cells, csr_array((cells.size + 1, size))) for cells in errors.cells] if errors.ways else []

    def _squares(self, matrix: Any) -> Any:
        slots, values = (each.reshape(matrix.shape[0], -1).T for each in (matrix.indices, matrix.data))
        return sum(
            (self._inverse[own, slots] * values).sum(axis=0) * value for own, value in zip(slots, values, strict=True)
        )

    def add(self, piece: Piece) -> None:
        from scipy.sparse import csr_array, diags_array, vstack

        errors, count, factors = self._errors, len(piece.residuals), piece.weights * piece.residuals
        if errors.kind.startswith("HC"):
            squares = self._squares(piece.features) if errors.leverage_power else 0.0
            factors = factors * row_factors(piece, squares, errors.leverage_power, errors.are_counts)
        scores = diags_array(factors) @ piece.features
        if self._cells:
            self._apart += scores.T @ scores
        else:
            self._sum += scores.T @ scores
        for k, (cells, sums) in enumerate(self._cells):
            codes = cells.codes[piece.positions]
            members = csr_array((np.ones(count), (codes, np.arange(count))), (cells.size + 1, count))
            self._cells[k], lone = (cells, sums + members @ scores), scores[codes == cells.size]
            self._sum += cells.factor * (lone.T @ lone)
        if errors.lags:
            both, first = vstack([self._earlier, scores], format="csr"), self._earlier.shape[0]
            lags = np.arange(1, min(errors.lags, both.shape[0] - 1) + 1)
            if len(lags):
                kernel = diags_array(
                    list(1 - lags / (errors.lags + 1)), offsets=first - lags, shape=(count, both.shape[0])
                )
                half = scores.T @ (kernel @ both)
                self._sum += half + half.T
            self._earlier = both[-errors.lags :]

    def _whitened(self, matrix: Any) -> np.ndarray:
        return self._root.T @ (matrix @ self._root)

    def total(self) -> np.ndarray:
        sparse, dense = self._sum, 0.0
        for cells, sums in self._cells:
            if cells.size > len(self._root):
                sparse = sparse + cells.factor * (sums[:-1].T @ sums[:-1])
            else:  # few clusters have many levels each, so their sparse product would be slow
                whitened = sums[:-1] @ self._root
                dense = dense + cells.factor * (whitened.T @ whitened)
        return dense + self._whitened(sparse)

    def rounding(self) -> np.ndarray | float:
        return 1e-12 * self._whitened(self._apart) if self._cells else 0.0
