"""SciPy's sparse matrices. Plain columns go to the sparse kernels; any other basis reads a few dense rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._core.data.block import Block, Columns
from .._core.passes.gram import Targets
from .._core.passes.rows import Rows
from .._core.passes.sparse import Compressed
from .arrays import numbers


class SparseRows(Rows):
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
        self.n_rows, self.n_inputs = X.shape
        self.names = None
        self.targets = targets
        self._rows = Compressed(matrix, outcomes, weights, targets)
        self.compressed = None if self._rows.is_crowded or self._rows.has_long_targets else self._rows

    def blocks(self) -> Iterator[Block]:
        return self._rows.blocks()

    def whole_block(self, purpose: str = "Groups and windows", remedy: str = "") -> Block:
        return next(self.blocks()) if self._rows.is_small else super().whole_block(purpose, remedy)

    def has_weight(self) -> np.ndarray | None:
        return self._rows.has_weight()
