"""`ClusterSums`: the rows' scores, added up by cluster."""

from typing import Any

import numpy as np

from ..._kernels.absorb.tiles import add_by_level
from ..._kernels.codegen.quads import in_quads
from ..passes.schedule import aligned_zeros

_ALL_ONES = np.zeros(0)


class ClusterSums:
    """The sum of the scores, dense or sparse, in each of `size` clusters."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.totals: Any = 0
        self._padded = np.zeros((0, 0))

    def widen(self, size: int) -> None:
        """Make room for so many clusters. The dense sums grow by half, so that clusters can keep coming."""
        self._size = size
        if not np.isscalar(self.totals):
            if size > len(self._padded):
                old, count = self._padded, max(size, 3 * len(self._padded) // 2)
                self._padded = aligned_zeros(count * old.shape[1]).reshape(count, -1)
                self._padded[: len(old)] = old
            self.totals = self._padded[:size, : self.totals.shape[1]]

    def add(self, codes: np.ndarray, scores: Any, multiples: np.ndarray = _ALL_ONES) -> None:
        """Add scores, `(rows, rank)`. Dense ones may still lack a multiple for each row."""
        if isinstance(scores, np.ndarray):
            if np.isscalar(self.totals):
                width = in_quads(scores.shape[1])
                self._padded = aligned_zeros(self._size * width).reshape(self._size, width)
                self.totals = self._padded[:, : scores.shape[1]]
            add_by_level(codes, np.ascontiguousarray(scores.T), np.ascontiguousarray(multiples), self._padded)
            return
        from scipy.sparse import csr_array

        rows = np.arange(len(codes))
        self.totals += csr_array((np.ones(len(rows)), (codes, rows)), (self._size, len(rows))) @ scores


class ClusterProducts:
    """The sums, in each cluster, of some dense columns times each of `width` multiples."""

    def __init__(self, width: int) -> None:
        self._parts = [ClusterSums(0) for _ in range(width)]

    def add(self, codes: np.ndarray, size: int, columns: np.ndarray, multiples: np.ndarray) -> None:
        """Add `(columns, rows)` times `(width, rows)`, for rows among `size` clusters. That number may grow."""
        for sums, own in zip(self._parts, multiples, strict=True):
            sums.widen(size)
            sums.add(codes, columns.T, own)

    def totals(self) -> np.ndarray:
        """The sums, `(width, clusters, columns)`."""
        return np.array([sums.totals for sums in self._parts])
