"""Nearly the digits of the extended pass, for a third of its arithmetic.

Each sum starts from a pedestal three times as large as it can get in the tile, so one step changes it by less than a
factor of two. Then `before - after` is exact, and one more fused product gives what the step rounded off. That is two
multiplications and two additions a term, which most CPUs run on separate units. The tile and the partial sums are laid
out as in `extended`.
"""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Ints1
from ..codegen.exact import add_in_place, two_sum
from ..codegen.jit import inner, kernel
from ..codegen.simd import (
    ROW_STEP,
    UNROLL,
    absolute,
    fused,
    lane_sums,
    load,
    load_at,
    multiply_add,
    next_task,
    opaque,
    settle,
    splat,
    sqrt,
    strip_sum,
    zero_strip,
)
from ..codegen.trace import LANES, traced
from ..rows.read import INT64, UINT64
from ..rows.tile import CODE, SHIFT, Plan, padded, prefetch_strip
from ..rows.weights import tally_tile
from .extended import BLOCK, PITCH, PLANES, fill_extended_tile, weight_extended_tile

NORM, LOW = range(2)
_RUN = 16 * LANES  # on repeated rows the low parts grow with every step, and their own rounding grows with them
_SHARES = 2  # the most strips of one column that memory delivers during a run
_PAIRS = [(a, b) for a in range(BLOCK) for b in range(BLOCK)]


@traced
def _add_squares(sums: Any, tile: Any, slot: Any, weighted: Any, row: Any) -> Any:
    places = [row + k * LANES for k in range(UNROLL)]
    return [multiply_add(load(tile, slot, at), load(tile, weighted, at), s) for at, s in zip(places, sums, strict=True)]


@traced
def _add_sizes(sums: Any, tile: Any, slot: Any, row: Any) -> Any:
    return [total + absolute(load(tile, slot, row + k * LANES)) for k, total in enumerate(sums)]


@inner
def _survey(plan: Plan, rows: int, tile: np.ndarray, weighted: int, sizes: np.ndarray) -> None:
    """Write each slot's NORM to `sizes`, and the total size of its LOW parts."""
    for slot in range(plan.width):
        squares, lows = zero_strip(), zero_strip()
        for row in range(0, rows, UNROLL * LANES):
            squares = _add_squares(squares, tile, slot, weighted + slot, row)
        if sizes[LOW, slot] >= 0:
            for row in range(0, rows, UNROLL * LANES):
                lows = _add_sizes(lows, tile, len(tile) // PLANES + slot, row)
            sizes[LOW, slot] = strip_sum(lows)
        sizes[NORM, slot] = sqrt(strip_sum(squares))


@traced
def _pedestals(sizes: Any, left: Any, right: Any) -> Any:
    return [splat(3.0 * sizes[NORM, left + a] * sizes[NORM, right + b]) for a, b in _PAIRS]


@traced
def _add_highs(highs: Any, lows: Any, tile: Any, left: Any, right: Any, row: Any) -> Any:
    """Add the high parts' products for a whole strip, since the end of a loop costs a copy of each sum."""
    starts = [[tile.address(first + k, row) for k in range(BLOCK)] for first in (left, right)]
    for offset in range(0, 8 * ROW_STEP, 8 * LANES):
        lefts, rights = ([load_at(start + offset) for start in side] for side in starts)
        after = [fused(lefts[a], rights[b], high) for (a, b), high in zip(_PAIRS, highs, strict=True)]
        steps = zip(_PAIRS, highs, after, lows, strict=True)
        highs, lows = after, [low + fused(lefts[a], rights[b], old - new) for (a, b), old, new, low in steps]
        settle(lows)
    return highs, lows


@traced
def _carried(highs: Any, lows: Any) -> Any:
    """The same sums, with what the high parts can hold moved into them."""
    after = [high + low for high, low in zip(highs, lows, strict=True)]
    return after, [low + (old - new) for old, new, low in zip(highs, after, lows, strict=True)]


@traced
def _add_products(lows: Any, tile: Any, left: Any, right: Any, row: Any) -> Any:
    lefts, rights = ([load(tile, first + k, row) for k in range(BLOCK)] for first in (left, right))
    return [multiply_add(lefts[a], rights[b], low) for (a, b), low in zip(_PAIRS, lows, strict=True)]


@traced
def _flush(highs: Any, pedestals: Any, lows: Any, partial: Any, chunk: Any, offset: Any) -> None:
    """The high parts are all multiples of one spacing, and small, so their sum over the lanes is exact."""
    [high], [low] = lane_sums([a - b for a, b in zip(highs, pedestals, strict=True)]), lane_sums(lows)
    add_in_place(two_sum(high, low), partial, chunk, offset)


@inner
def _prefetch_shares(plan: Plan, ahead: Any, covered: int, blocks: int) -> Any:
    """One run's part in prefetching `covered` columns of the next tile. `ahead` is a column, a row and a credit."""
    column, row, credit = ahead[0], ahead[1], ahead[2] + covered * (_RUN // ROW_STEP)
    while credit >= blocks:
        prefetch_strip(plan.columns, column, row, plan.is_near)
        column, credit = opaque(column + 1), credit - blocks
        if column == covered:
            column, row = 0, row + ROW_STEP
    return column, row, credit


@kernel
def sum_compensated_gram(
    counter: Ints1,
    scratch: tuple[Floats2, Floats2],
    plans: tuple[Plan, Plan],
    bounds: Ints1,
    bands: Ints1,
    partial: Floats3,
) -> None:
    """Sum the Gram with compensated products, in the blocks that `sum_extended_gram` uses.

    The scratch is a tile, and zeros for each slot's NORM and LOW.
    """
    (tile, sizes), plan = scratch, plans[0]
    height, n_bands, plane = tile.shape[1] - LANES, len(bands) - 1, len(tile) // PLANES
    weighted = 2 * plane if plan.weight_slot else 0
    for slot in range(sizes.shape[1]):
        sizes[LOW, slot] = -1.0  # for a slot that never has any
    for j in range(len(plan.columns)):
        if plan.scaling[SHIFT, plan.slots[j]] != 0 or INT64 <= plan.columns[j, CODE] <= UINT64:
            sizes[LOW, plan.slots[j]] = 0.0
    for k in range(len(plan.products)):
        sizes[LOW, plan.products[k, 0]] = 0.0
    while True:
        task = next_task(counter)
        if task >= (len(bounds) - 1) * n_bands:
            break
        chunk, band = task // n_bands, task % n_bands
        blocks = (bands[band + 1] * (bands[band + 1] + 1) - bands[band] * (bands[band] + 1)) // 2
        covered = min(len(plan.columns), blocks * _SHARES * ROW_STEP // _RUN)
        for start in range(bounds[chunk], bounds[chunk + 1], height):
            count = min(height, bounds[chunk + 1] - start)
            rows = padded(count)
            fill_extended_tile(plans, start, count, tile, covered)
            ahead = 0, start + count, 0
            weight_extended_tile(plan, rows, tile)
            if bands[band] == 0:
                tally_tile(plan, count, tile, partial, chunk)
            _survey(plan, rows, tile, weighted, sizes)
            for j in range(bands[band], bands[band + 1]):
                for i in range(j + 1):
                    left, right = i * BLOCK, j * BLOCK
                    pedestals = _pedestals(sizes, left, right)
                    highs, lows, row = pedestals, zero_strip(), 0  # a block has as many sums as a strip has vectors
                    while row < rows:
                        stop = min(rows, row + _RUN)
                        while row < stop:
                            highs, lows = _add_highs(highs, lows, tile, left, weighted + right, row)
                            row = opaque(row + ROW_STEP)
                        highs, lows = _carried(highs, lows)
                        ahead = _prefetch_shares(plan, ahead, covered, blocks)
                    if max(sizes[LOW, left], sizes[LOW, left + 1]) > 0:
                        for row in range(0, rows, LANES):
                            lows = _add_products(lows, tile, plane + left, weighted + right, row)
                    if weighted or max(sizes[LOW, right], sizes[LOW, right + 1]) > 0:
                        for row in range(0, rows, LANES):
                            lows = _add_products(lows, tile, left, plane + weighted + right, row)
                    _flush(highs, pedestals, lows, partial, chunk, (j * (j + 1) // 2 + i) * PITCH)
