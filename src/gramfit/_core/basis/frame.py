"""Frames, and the triangular map that takes features from one frame to another."""

import numpy as np

from ..._kernels.rows.tile import GAIN, SHIFT
from ..._kernels.solve.pairs import change_frame
from ..data.pair import Pair
from .layout import Layout


def _apply(layout: Layout, old: np.ndarray, new: np.ndarray, transposed: bool, matrix: Pair) -> Pair:
    out = np.zeros(matrix.parts.shape)
    scratch = np.empty((3, matrix.shape[0]))
    change_frame(layout.frame_entries, layout.products, old, new, transposed, scratch, matrix.packed(), out)
    return Pair(out)


def move_features(layout: Layout, old: np.ndarray, new: np.ndarray, values: Pair) -> Pair:
    """Anything that is linear in the slots (one row a slot), such as their sums, as it is in the frame `new`."""
    return _apply(layout, old, new, False, values)


def move_coefficients(layout: Layout, old: np.ndarray, new: np.ndarray, coefficients: Pair) -> Pair:
    """The coefficients (one row a slot) that give the same function of the inputs in the frame `new`."""
    return _apply(layout, new, old, True, coefficients)


def move_gram(layout: Layout, old: np.ndarray, new: np.ndarray, gram: Pair) -> Pair:
    moved = move_features(layout, old, new, move_features(layout, old, new, gram).T)
    np.copyto(moved.parts, moved.T.parts, where=np.tri(gram.shape[0], k=-1, dtype=bool))  # symmetric to the bit
    return moved


def move_bound(layout: Layout, old: np.ndarray, new: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """A bound on each slot's error, as it is in the frame `new`: the map with every entry made positive."""
    start, end = old.copy(), new.copy()
    start[SHIFT], end[SHIFT] = np.abs(old[SHIFT] - new[SHIFT]), 0.0
    return move_features(layout, start, end, Pair.of(bound[:, None])).rounded[:, 0]


def coefficient_bound(layout: Layout, frame: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Bounds on the errors of coefficients in a frame (one row a slot), as they are in the caller's units."""
    start = frame.copy()
    start[SHIFT] = -np.abs(frame[SHIFT])
    return move_coefficients(layout, start, layout.raw_frame, Pair.of(bounds)).rounded


def frame_around(frame: np.ndarray, center: np.ndarray, spread: np.ndarray, change: np.ndarray) -> np.ndarray:
    """`frame`, with the slots marked in `change` moved to `center` and scaled by a power of two near `spread`."""
    result = frame.copy()
    gain = np.ldexp(1.0, -np.clip(np.frexp(spread[change])[1], -1000, 1000))
    result[SHIFT, change], result[GAIN, change] = np.rint(center[change] * gain * 64) / 64 / gain, gain
    return result
