"""The fast pass: the upper triangle of a tile's Gram matrix, by register-blocked dot products.

The tile is a stack of one-strip tiles, so that every operand lies at a constant offset whatever the tile's height.

Layout contract. Slots are cut into panels of BLOCK. The block of panels `(i, j)`, `i <= j`, is number
`j (j + 1) / 2 + i`, and takes PITCH numbers in a chunk's partial sums. Its entries `(a, b)` are listed by `b` and then
by `a`, and a diagonal block lists only `a <= b`.
"""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats3, Ints1
from ..codegen.jit import inner, kernel
from ..codegen.simd import (
    ROW_STEP,
    STRIP_PITCH,
    UNROLL,
    address_at,
    assume_equal,
    item,
    load_at,
    multiply_add,
    next_task,
    opaque,
    prefetch,
    settle,
    splat,
)
from ..codegen.trace import LANES, traced
from ..rows.partials import flush
from ..rows.tile import ADDRESS, STRIDE, Plan, fill_strip, share_of_rows
from ..rows.weights import add_weights, close_tally, no_tally, weight_tile

BLOCK = 5 if LANES == 8 else 3  # BLOCK² sums and BLOCK + 1 operands fill 32 or 16 registers
PITCH = -(-(BLOCK**2) // LANES) * LANES
_PANELS_IN_CACHE = 160 // BLOCK  # of a tile wider than the second-level cache
_COLUMNS_PER_BLOCK = 4  # that are copied in the time of one block's arithmetic

_TRIANGLE = [(a, b) for b in range(BLOCK) for a in range(b + 1)]
_IN_TRIANGLE, _IN_TWO_SLOTS, _IN_ALL_BUT_ONE = len(_TRIANGLE), 2 * BLOCK, (BLOCK - 1) * BLOCK


@traced
def _zeros() -> Any:
    return [splat(0.0)] * BLOCK**2


def _vector(panel: Any, slot: int, k: int) -> Any:
    return load_at(panel + 8 * (slot * STRIP_PITCH + k * LANES))


@traced
def _moved(panels: Any, distance: Any) -> Any:
    return [opaque(panel + distance) for panel in panels]


@traced
def _add_strip(sums: Any, panels: Any, ahead: Any, step: Any) -> Any:
    """One panel gives a triangle. Two give BLOCK sums for each slot of the second, for as many as there are sums."""
    for k in range(UNROLL):
        prefetch(ahead + step * k)
        lefts = [_vector(panels[0], a, k) for a in range(BLOCK)]
        if len(panels) == 1:
            sums = [multiply_add(lefts[a], lefts[b], total) for (a, b), total in zip(_TRIANGLE, sums, strict=True)]
            settle(sums)
            continue
        before, sums = sums, []
        for b in range(len(before) // BLOCK):
            vector = _vector(panels[1], b, k)
            sums += [multiply_add(vector, lefts[a], before[b * BLOCK + a]) for a in range(BLOCK)]
            settle(sums[-BLOCK:])
    return sums


@inner
def _add_block(sums: Any, panels: Any, strips: Any, fetched: Any, place: Any) -> None:
    (count, pitch), (ahead, step, jump), (partial, chunk, offset) = strips, fetched, place
    while True:
        sums = _add_strip(sums, panels, ahead, step)
        panels, ahead, count = _moved(panels, pitch), ahead + jump, count - 1
        if count == 0:
            break
    flush(sums, partial, chunk, offset)


@inner
def _add_tile(
    plan: Plan, tile: np.ndarray, count: int, band: Any, covered: int, following: int, partial: np.ndarray, chunk: int
) -> None:
    """Add the band's blocks, and meanwhile prefetch the first `covered` columns of the rows from `following` on."""
    columns, (first, stop, blocks), strips = plan.columns, band, (-(-count // ROW_STEP), tile.strides[0])
    column, credit = 0, 0
    for low in range(0, stop, _PANELS_IN_CACHE):
        for j in range(max(low, first), stop):
            slots = plan.width - j * BLOCK
            for i in range(low, min(low + _PANELS_IN_CACHE, j + 1)):
                fetched, credit = (item(columns, 0, ADDRESS), 0, 0), credit + covered
                if credit >= blocks:  # spread the prefetches over the whole tile's arithmetic
                    ahead, step = share_of_rows(columns, column, following, UNROLL)
                    fetched = ahead, step, item(columns, column, STRIDE) * ROW_STEP
                    column, credit = column + 1, credit - blocks
                panels = address_at(tile, 0, i * BLOCK, 0), address_at(tile, 0, j * BLOCK, 0)
                place = (partial, chunk, (j * (j + 1) // 2 + i) * PITCH)
                if i == j:
                    _add_block(_zeros()[:_IN_TRIANGLE], panels[:1], strips, fetched, place)
                elif slots >= BLOCK:
                    _add_block(_zeros(), panels, strips, fetched, place)
                elif slots <= 2:
                    _add_block(_zeros()[:_IN_TWO_SLOTS], panels, strips, fetched, place)
                else:
                    _add_block(_zeros()[:_IN_ALL_BUT_ONE], panels, strips, fetched, place)


@kernel
def sum_gram(counter: Ints1, tile: Floats3, plan: Plan, bounds: Ints1, bands: Ints1, partial: Floats3) -> None:
    """Add the Gram of rows `bounds[c] .. bounds[c + 1]` to `partial[c]`. A task is one band of panels of one chunk."""
    assume_equal(tile.shape[2], STRIP_PITCH)
    height, n_bands, n_columns = len(tile) * ROW_STEP, len(bands) - 1, len(plan.columns)
    task = next_task(counter)
    while task < (len(bounds) - 1) * n_bands:
        chunk, band = task // n_bands, task % n_bands
        first, stop = bands[band], bands[band + 1]
        blocks = (stop * (stop + 1) - first * (first + 1)) // 2
        covered = min(blocks, n_columns * blocks // (blocks + n_columns // _COLUMNS_PER_BLOCK))
        if bounds[chunk] == bounds[chunk + 1]:
            task = next_task(counter)
        for start in range(bounds[chunk], bounds[chunk + 1], height):
            count, tally = min(height, bounds[chunk + 1] - start), no_tally()
            for row in range(0, count, ROW_STEP):
                strip = tile[row // ROW_STEP]
                fill_strip(plan, start + row, min(ROW_STEP, count - row), strip, 0, covered)
                if plan.weight_slot:
                    weight_tile(plan, ROW_STEP, strip)
                    tally = add_weights(tally, plan, ROW_STEP, strip)
            if first == 0:
                close_tally(tally, plan, count, partial, chunk)
            following = start + count + ROW_STEP
            if start + count == bounds[chunk + 1]:  # take the next task now, to prefetch its first rows
                task = next_task(counter)
                following = bounds[min(task // n_bands, len(bounds) - 1)]
            _add_tile(plan, tile, count, (first, stop, blocks), covered, following, partial, chunk)
