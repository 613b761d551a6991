"""The sums of a sparse matrix's own columns."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.double_double import DoubleDouble
from .folds import FoldGrams, Request, accumulate_block
from .gram import FAST_ERROR, Gram, is_many, joined_ranges, packed, running_error, target_batches
from .sparse import LARGEST, Compressed, SparsePiece, is_near
from .sparse_pairs import SparseSummer

_LEAST_SQUARES = 1e-240  # a column's sum of squares: below it, the low parts of its products may have underflowed


def accumulate_compressed(request: Request, rows: Compressed) -> FoldGrams:
    if request.parts is not None:
        rows.require_finite(request.expansion)  # a part would name the row by its own count
        whole = dataclasses.replace(request, parts=None)
        return FoldGrams(
            rows.n_rows, [accumulate_compressed(whole, rows.subset(part)).total for part in request.parts], False
        )
    request.expansion.require_room_for_moments()
    if is_many(layout := request.expansion.layout(rows.targets.count)):
        rows.require_finite(request.expansion)
        batch_grams = [
            accumulate_compressed(dataclasses.replace(request, targets=part.targets, scaling=None), part)
            for part in map(rows.of_targets, target_batches(layout))
        ]
        batches = zip(*(fold_grams.folds for fold_grams in batch_grams), strict=True)
        return FoldGrams(rows.n_rows, [Gram.joined(each, rows.targets) for each in batches])
    folds, shifts = [], _target_shifts(rows, request.is_extended)
    for fold in range(request.n_folds):
        gram = _sum_fold(rows, request, fold, shifts)
        if gram is None:  # the squares leave float64's range, and dense blocks can be scaled
            rows.require_finite(request.expansion)
            return functools.reduce(
                FoldGrams.followed_by, (accumulate_block(request, block) for block in rows.blocks())
            )
        folds.append(gram)
    return FoldGrams(rows.n_rows, folds)


def _target_shifts(rows: Compressed, is_extended: bool) -> np.ndarray:
    """A middling value of each target; for the extended pass, only where subtracting it is exact."""
    assert rows.outcomes is not None
    has_weight = rows.has_weight()
    shifts = np.zeros(rows.targets.count)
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
    """Whether a design column's sum of squares is next to nothing, though the design column is not all zeros."""
    columns, targets = np.split(diagonal[1:] < _LEAST_SQUARES, [n_inputs])
    return bool(columns.any() or targets.any()) and any(
        piece.values[columns[piece.indices]].any() or (piece.targets != shifts)[:, targets].any() for piece in pieces
    )


def _sum_fold(rows: Compressed, request: Request, fold: int, shifts: np.ndarray) -> Gram | None:
    """The sums of one fold's rows, or None if a value is bad, or too large or small to square."""
    expansion, size = request.expansion, 1 + rows.n_inputs
    layout = expansion.layout(rows.targets.count)
    summer = SparseSummer(size, rows.targets.count, request.is_extended, request.n_threads)
    count = 0
    log_weight = 0.0
    ranges = np.outer([np.inf, -np.inf], np.ones(size))
    # A piece should add to each cell of a stripe a few times while that is in cache.
    scale = min(4, 1 + layout.width**2 * rows.n_rows // (2**18 * max(1, rows.n_entries)))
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
        return Gram.empty(expansion, rows.targets)
    matrix = summer.finish()
    diagonal = matrix[0].diagonal()
    if not diagonal.max() < LARGEST or _underflows(rows.n_inputs, diagonal, shifts, rows.pieces(fold, request.n_folds)):
        return None
    scaling = layout.unscaled.changed(np.s_[1:size], shift=rows.offsets).changed(np.s_[size:], shift=shifts)
    ranges[:, 1:] += rows.offsets
    error = running_error(count) if request.is_extended else 4 * FAST_ERROR
    input_precision = layout.input_precision(rows.dense(0, 1))
    gram = Gram(
        expansion, rows.targets, scaling, packed(DoubleDouble(matrix), size), count, log_weight, request.is_extended,
        np.sqrt(diagonal * error), input_precision, ranges if request.ranges else None,
    )  # fmt: skip
    return gram if request.scaling is None else gram.rescaled(request.scaling)


def _ranges(matrix: Any) -> np.ndarray:
    return np.array([np.append(1.0, bound.toarray()) for bound in (matrix.min(axis=0), matrix.max(axis=0))])
