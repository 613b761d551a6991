"""The sums of a sparse matrix's own columns."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._kernels.gram.sparse import LISTED, RUN, mirror, pack_sparse_rows, sum_sparse_gram
from ..._kernels.rows.tile import SHIFT
from ..._threads import share, thread_count
from ..data.pair import Pair
from .sparse import Compressed, SparsePiece, is_near
from .sums import FAST_ERROR, SlimSums, Sums, is_many, joined_ranges, running_error, target_batches
from .tally import Request, Tally, tally_block

_SHARD_ENTRIES = 2**16
_STRIPE_CELLS = 2**17  # 1 MB. Narrower stripes read the rows more often, and wider ones leave the cache


def tally_compressed(request: Request, rows: Compressed) -> Tally:
    if request.parts is not None:
        rows.require_finite(request.expansion)  # a part would name the row by its own count
        whole = dataclasses.replace(request, parts=None)
        return Tally(rows.n_rows, [tally_compressed(whole, rows.subset(part)).total for part in request.parts], False)
    request.expansion.require_room_for_moments()
    if is_many(layout := request.expansion.layout(rows.targets.count)):
        rows.require_finite(request.expansion)
        tallies = [
            tally_compressed(dataclasses.replace(request, targets=part.targets, frame=None), part)
            for part in map(rows.of_targets, target_batches(layout))
        ]
        batches = zip(*(tally.folds for tally in tallies), strict=True)
        return Tally(rows.n_rows, [SlimSums.of(each, rows.targets) for each in batches])
    folds, shifts = [], _target_shifts(rows, request.is_extended)
    for fold in range(request.n_folds):
        sums = _sum_fold(rows, request, fold, shifts)
        if sums is None:  # the squares leave float64's range, and dense blocks can be scaled
            rows.require_finite(request.expansion)
            return functools.reduce(Tally.followed_by, (tally_block(request, block) for block in rows.blocks()))
        folds.append(sums)
    return Tally(rows.n_rows, folds)


def _target_shifts(rows: Compressed, is_extended: bool) -> np.ndarray:
    """A middling value of each target; for the extended pass, only where subtracting it is exact."""
    assert rows.outcomes is not None
    has_weight, shifts = rows.has_weight(), np.zeros(rows.targets.count)
    for k in range(len(shifts)):
        values = rows.outcomes.column(k)
        values = values if has_weight is None else values[has_weight]
        if len(values):
            sample = np.sort(values[:: 1 + len(values) // 255])
            middle = float(sample[len(sample) // 2])
            if math.isfinite(middle) and (not is_extended or is_near(values, middle).all()):
                shifts[k] = middle
    return shifts


def _underflows(n_inputs: int, diagonal: np.ndarray, shifts: np.ndarray, pieces: Iterator[SparsePiece]) -> bool:
    """Whether a slot's sum of squares is next to nothing, though the slot is not all zeros."""
    columns, targets = np.split(diagonal[1:] < 1e-240, [n_inputs])
    return bool(columns.any() or targets.any()) and any(
        piece.values[columns[piece.indices]].any() or (piece.targets != shifts)[:, targets].any() for piece in pieces
    )


def _sum_fold(rows: Compressed, request: Request, fold: int, shifts: np.ndarray) -> Sums | None:
    """None if a value is bad, or too large or small to square."""
    expansion, size = request.expansion, 1 + rows.n_inputs
    layout = expansion.layout(rows.targets.count)
    summer, count, log_weight = _Summer(layout.width, request.is_extended, request.n_threads), 0, 0.0
    ranges = np.outer([np.inf, -np.inf], np.ones(size))
    scale = min(4, 1 + layout.width**2 // 2**20)  # a piece should use a stripe many times while that is in cache
    for piece in rows.pieces(fold, request.n_folds, scale):
        if not (piece.weights > 0).all():
            return None
        with np.errstate(over="ignore"):
            shifted = piece._replace(targets=piece.targets - shifts)
        summer.add(shifted)
        count += len(piece.weights)
        log_weight += 0.0 if rows.weights is None else float(np.log(piece.weights).sum())
        if request.ranges:
            ranges = joined_ranges(ranges, _ranges(piece.matrix(rows.n_inputs)))
    if not count:
        return Sums.empty(expansion, rows.targets)
    gram = summer.finish()
    diagonal = gram[0].diagonal()
    if not diagonal.max() < 1e290 or _underflows(rows.n_inputs, diagonal, shifts, rows.pieces(fold, request.n_folds)):
        return None
    frame = layout.raw_frame.copy()
    frame[SHIFT, 1:size], frame[SHIFT, size:] = rows.offsets, shifts
    ranges[:, 1:] += rows.offsets
    error = running_error(count) if request.is_extended else 2 * FAST_ERROR
    precision = layout.precision(rows.dense(0, 1))
    sums = Sums(
        expansion, rows.targets, frame, Pair(gram), count, log_weight, request.is_extended,
        np.sqrt(diagonal * error), precision, ranges if request.ranges else None,
    )  # fmt: skip
    return sums if request.frame is None else sums.in_frame(request.frame)


def _ranges(matrix: Any) -> np.ndarray:
    return np.array([np.append(1.0, bound.toarray()) for bound in (matrix.min(axis=0), matrix.max(axis=0))])


class _Summer:
    """Sums the Gram of `[1, columns, targets]`. Its pieces share their memory, as new pages are slow to come by."""

    def __init__(self, width: int, is_extended: bool, n_threads: int | None) -> None:
        self._gram, self._loose = np.zeros((2, width, width)), np.zeros(width, np.int64)
        self._is_extended, self._threads = is_extended, thread_count(n_threads)
        self._allot(0)

    def _allot(self, length: int) -> None:
        self._room = np.empty(length + 2 * RUN, np.uint32), np.empty(length + 2 * RUN), np.empty((length, 2), np.uint32)

    def add(self, piece: SparsePiece) -> None:
        n_rows, width = len(piece.weights), len(self._loose)
        length = len(piece.values) + n_rows * (piece.targets.shape[1] + 2)
        if length > len(self._room[2]):
            self._allot(length + length // 8)
        n_shards, workers = 1 + length // _SHARD_ENTRIES, min(self._threads, 1 + length // 2**15)
        bounds = np.arange(n_shards + 1) * n_rows // n_shards
        tops, stripes = self._stripes(piece, workers)
        packed = *self._room, np.zeros((n_shards, len(tops) + 2), np.int64)
        share(lambda counter: pack_sparse_rows(counter, bounds, stripes, *piece, *packed), min(workers, n_shards))
        sums, room = (self._loose, self._gram, self._gram[1].ravel()), LISTED + width + 2 * RUN

        def work(counter: np.ndarray) -> None:
            sum_sparse_gram(counter, *packed, tops, self._is_extended, *sums, np.empty(room, np.uint32), np.empty(room))

        share(work, workers)

    def _stripes(self, piece: SparsePiece, workers: int) -> tuple[np.ndarray, np.ndarray]:
        """The first line of each, and each line's. They fit in cache and share out the work, and change no result."""
        width = len(self._loose)
        shares = np.arange(width, 0, -1) / _STRIPE_CELLS
        if workers > 1:
            sample = piece.indices[:: 1 + len(piece.indices) // 4096]
            work = np.bincount(sample + 1, minlength=width) * shares
            shares = np.maximum(shares, work * (4 * workers / max(work.sum(), 1e-300)))
        _, tops, stripes = np.unique(shares.cumsum().astype(np.int64), return_index=True, return_inverse=True)
        return tops.astype(np.int64), stripes.astype(np.uint32)

    def finish(self) -> np.ndarray:
        share(lambda counter: mirror(counter, self._gram), min(self._threads, 1 + len(self._loose) // 500))
        return self._gram
