"""Sums as a list of a Gram's entries, and how they move from one anchor to another.

Sums are a `(2, entries)` array of pairs. A table has a line for each: the two local rows whose products it adds up, its
two slots, and its row in a batch. The constant's entries come first, in the order of the slots. The last entry counts
the rows, and has the constant's slots.
"""

from typing import NamedTuple

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Floats4, Ints2
from ..codegen.exact import add_product, two_sum
from ..codegen.jit import inner, subroutine
from ..solve.pairs import change_scaling
from .batch import FADED_SQUARES

LEFT, RIGHT, A, B, ROW = range(5)


class Mover(NamedTuple):
    """The tables and scratch with which `add_moved` moves sums to another anchor."""

    entries: Ints2
    scaling_entries: Ints2  # Layout's
    products: Ints2
    scalings: Floats3  # (2, 2, width), with gains of 1
    squares: Floats4  # (2, 2, width, width), if there are products
    scratch: Floats2  # (3, width)
    moved: Floats2  # (2, entries)


@inner
def clear(sums: np.ndarray) -> None:
    for k in range(sums.shape[1]):
        sums[0, k] = sums[1, k] = 0.0


@inner
def _move_columns(mover: Mover, sums: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    entries, gaps, moved = mover.entries, mover.scratch, mover.moved
    for k in range(len(old)):
        gaps[0, k], gaps[1, k] = two_sum(old[k], -new[k])
        gap = gaps[0, k], gaps[1, k]
        moved[0, k], moved[1, k] = add_product((sums[0, k], sums[1, k]), gap, (sums[0, 0], sums[1, 0]))
    for k in range(len(old), len(entries)):
        a, b = np.uint64(entries[k, A]), np.uint64(entries[k, B])
        half = add_product((sums[0, k], sums[1, k]), (gaps[0, a], gaps[1, a]), (sums[0, b], sums[1, b]))
        moved[0, k], moved[1, k] = add_product(half, (gaps[0, b], gaps[1, b]), (moved[0, a], moved[1, a]))


@inner
def _move_products(mover: Mover, sums: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    entries, scalings, width = mover.entries, mover.scalings, len(old)
    given, result = mover.squares[0], mover.squares[1]
    for a in range(width):
        scalings[0, 0, a], scalings[1, 0, a] = old[a], new[a]
        for b in range(width):
            result[0, a, b] = result[1, a, b] = 0.0
    for k in range(len(entries) - 1, -1, -1):  # backwards, so that the constant's own entry wins
        for part in range(2):
            result[part, entries[k, A], entries[k, B]] = result[part, entries[k, B], entries[k, A]] = sums[part, k]
    for _ in range(2):  # the rows, and then the columns
        for part in range(2):
            for a in range(width):
                for b in range(width):
                    given[part, b, a], result[part, a, b] = result[part, a, b], 0.0
        change_scaling(
            mover.scaling_entries, mover.products, scalings[0], scalings[1], False, mover.scratch, given, result
        )
    for k in range(len(entries)):
        a, b = entries[k, A], entries[k, B]
        for part in range(2):
            mover.moved[part, k] = result[part, a, b] if b else sums[part, k]


@subroutine
def add_moved(mover: Mover, sums: np.ndarray, old: np.ndarray, new: np.ndarray, factor: float, out: np.ndarray) -> None:
    """Add `factor` times some sums about the anchor `old` to `out`, which are about `new`."""
    moved, last = mover.moved, len(mover.entries) - 1
    if len(mover.products):
        _move_products(mover, sums, old, new)
    else:
        _move_columns(mover, sums, old, new)
    for k in range(last):
        own = factor * factor if mover.entries[k, ROW] == FADED_SQUARES else factor
        out[0, k], out[1, k] = add_product((out[0, k], out[1, k]), (moved[0, k], moved[1, k]), (own, 0.0))
    out[0, last] += sums[0, last]
