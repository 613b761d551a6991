"""Share a sparse Gram's products among threads."""

import numpy as np

from ..._kernels.codegen.trace import LANES
from ..._kernels.gram.sparse import AHEAD, Visits, add_crosses, add_pairs, count_visits, list_visits, mirror
from ..._sizes import SIZES
from ..._threads import share, thread_count
from ..linalg.rounding import TINY
from .schedule import aligned_zeros
from .sparse import SparsePiece


class SparseSummer:
    """Sums the Gram of `[1, columns, targets]`. Its pieces share their memory, as new pages are slow to come by."""

    def __init__(self, size: int, n_targets: int, is_extended: bool, n_threads: int | None) -> None:
        self._size = size
        width = size + n_targets
        padded = -(-(2 + n_targets) // LANES) * LANES
        self._gram = np.zeros((2, width, width))
        self._loose = np.zeros((width, 16), np.int64)  # threads count in neighbouring rows, so each has its own lines
        self._cross = aligned_zeros(width * 2 * padded).reshape(width, 2, padded)
        self._cross_counts = np.zeros(width * padded // LANES, np.uint8)
        self._is_extended, self._threads = is_extended, thread_count(n_threads)
        self._allot(0)

    def _allot(self, length: int) -> None:
        self._places = np.zeros((length + AHEAD, 2), np.uint32)
        self._weights = np.empty(length)

    def add(self, piece: SparsePiece) -> None:
        n_rows, length = len(piece.weights), len(piece.values)
        if length > len(self._weights):
            self._allot(length + length // 8)
        workers = min(self._threads, 1 + (length + n_rows) // 2**15)
        tops, stripes = self._stripes(piece, workers)
        bounds = np.linspace(0, n_rows, workers + 1).astype(np.int64)
        counts, crosses = np.zeros((workers, len(tops) - 1), np.int64), np.zeros(1, np.int64)
        share(lambda counter: count_visits(counter, piece, bounds, stripes, counts), workers)
        starts = np.append(0, counts.sum(axis=0).cumsum())
        cursors = starts[:-1] + counts.cumsum(axis=0) - counts
        visits = Visits(starts, self._places, self._weights[: length * (piece.weights != 1).any()])
        share(lambda counter: list_visits(counter, piece, bounds, stripes, cursors, visits), workers)

        def work(counter: np.ndarray) -> None:
            add_crosses(crosses, piece, self._is_extended, self._cross_counts, self._cross)
            add_pairs(counter, piece, visits, tops, self._is_extended, self._loose, self._gram)

        share(work, workers)

    def _stripes(self, piece: SparsePiece, workers: int) -> tuple[np.ndarray, np.ndarray]:
        """The lines that bound them, and each column's stripe. They fit in cache and share out the work."""
        shares = np.arange(self._size - 1, 0, -1) / SIZES.stripe_cells
        if workers > 1:
            work = np.bincount(piece.indices[:: 1 + len(piece.indices) // 4096], minlength=len(shares)) * shares
            shares = np.maximum(shares, work * (4 * workers / max(work.sum(), TINY)))
        _, tops, stripes = np.unique(shares.cumsum().astype(np.int64), return_index=True, return_inverse=True)
        return np.append(tops + 1, self._size).astype(np.int64), stripes.astype(np.uint32)

    def finish(self) -> np.ndarray:
        gram = self._gram
        cross = self._cross.swapaxes(0, 1)
        width = len(self._cross)
        dense, sparse = np.r_[0, self._size : width], np.arange(1, self._size)
        gram[:, sparse, sparse], gram[:, 0] = cross[:, sparse, 0], cross[:, :, 1]
        gram[:, 1:, dense[1:]] = cross[:, 1:, 2 : 1 + len(dense)]
        share(lambda counter: mirror(counter, gram), min(self._threads, 1 + width // 500))
        return gram
