"""Share a sparse Gram's products among threads."""

import numpy as np

from ..._kernels.codegen.trace import LANES
from ..._kernels.gram.sparse import LISTED, RUN, Visits, add_crosses, add_pairs, list_visits, mirror
from ..._threads import share, thread_count
from .schedule import aligned_zeros
from .sparse import SparsePiece

_SHARD_ENTRIES = 2**16
_STRIPE_CELLS = 2**17  # 1 MB. Narrower stripes read the rows more often, and wider ones leave the cache


class SparseSummer:
    """Sums the Gram of `[1, columns, targets]`. Its pieces share their memory, as new pages are slow to come by."""

    def __init__(self, size: int, n_targets: int, is_extended: bool, n_threads: int | None) -> None:
        self._size, width, padded = size, size + n_targets, -(-(2 + n_targets) // LANES) * LANES
        self._gram, self._loose = np.zeros((2, width, width)), np.zeros(width, np.int64)
        self._cross = aligned_zeros(width * 2 * padded).reshape(width, 2, padded)
        self._cross_counts = np.zeros(width * padded // LANES, np.uint8)
        self._is_extended, self._threads = is_extended, thread_count(n_threads)
        self._allot(0)

    def _allot(self, length: int) -> None:
        self._room = np.empty((length, 2), np.uint32), np.empty(length)

    def add(self, piece: SparsePiece) -> None:
        n_rows, length = len(piece.weights), len(piece.values)
        if length > len(self._room[1]):
            self._allot(length + length // 8)
        n_shards, workers = -(-length // _SHARD_ENTRIES), min(self._threads, 1 + (length + n_rows) // 2**15)
        bounds, (tops, stripes) = np.linspace(0, n_rows, n_shards + 1).astype(np.int64), self._stripes(piece, workers)
        visits, crosses = Visits(np.zeros((n_shards, len(tops) + 2), np.int64), *self._room), np.zeros(1, np.int64)
        share(lambda counter: list_visits(counter, piece, bounds, stripes, visits), min(workers, n_shards))
        sums, room = (self._loose, self._gram, self._gram[1].ravel()), LISTED + self._size + 2 * RUN

        def work(counter: np.ndarray) -> None:
            add_crosses(crosses, piece, self._is_extended, self._cross_counts, self._cross)
            lists = np.empty(room, np.uint32), np.empty(room)
            add_pairs(counter, piece, visits, tops, self._is_extended, *sums, *lists)

        share(work, workers)

    def _stripes(self, piece: SparsePiece, workers: int) -> tuple[np.ndarray, np.ndarray]:
        """The first line of each, and each column's. They fit in cache and share out the work."""
        shares = np.arange(self._size - 1, 0, -1) / _STRIPE_CELLS
        if workers > 1:
            work = np.bincount(piece.indices[:: 1 + len(piece.indices) // 4096], minlength=len(shares)) * shares
            shares = np.maximum(shares, work * (4 * workers / max(work.sum(), 1e-300)))
        _, tops, stripes = np.unique(shares.cumsum().astype(np.int64), return_index=True, return_inverse=True)
        return tops.astype(np.int64) + 1, stripes.astype(np.uint32)

    def finish(self) -> np.ndarray:
        gram, cross, width = self._gram, self._cross.swapaxes(0, 1), len(self._cross)
        dense, sparse = np.r_[0, self._size : width], np.arange(1, self._size)
        gram[:, sparse, sparse], gram[:, 0] = cross[:, sparse, 0], cross[:, :, 1]
        gram[:, 1:, dense[1:]] = cross[:, 1:, 2 : 1 + len(dense)]
        share(lambda counter: mirror(counter, gram), min(self._threads, 1 + width // 500))
        return gram
