"""The fast pass for hundreds of columns: outer products of packed rows, as in a BLAS `syrk`.

Dot products pay a sum over lanes per entry and tile, and read two operands from the second-level cache. This form
pays neither, but must turn the tile back into rows. It is not BLAS's own because BLAS ignores `n_threads`.

Layout contract. Slots are cut into panels of BLOCK, and `packed[panel, row]` holds one row of a panel. Blocks are
numbered as in `blocked`, and all are square.
"""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Ints1
from ..codegen.jit import inner, kernel
from ..codegen.quads import QUAD
from ..codegen.simd import load, multiply_add, next_task, prefetch, prefetch_near, splat, store
from ..codegen.trace import LANES, traced
from ..rows.read import transposed64
from ..rows.tile import Plan, fill_tile, padded
from ..rows.weights import tally_tile, weight_tile

VECTORS = 3  # times LANES sums, with VECTORS + 1 operands: 28 of 32 registers, or all 16
BLOCK = VECTORS * LANES
PITCH = BLOCK**2
_PANELS_IN_CACHE = 8


@traced
def _pack(tile: Any, slot: Any, row: Any, packed: Any, panel: Any, packed_row: Any, place: Any) -> None:
    for k, vector in enumerate(transposed64(tile.address(slot, row), tile.shape[1] * 8)):
        store(vector, packed, panel, packed_row + k, place)


@traced
def _start_block(partial: Any, chunk: Any, offset: Any) -> Any:
    for k in range(VECTORS * LANES):
        prefetch(partial.address(chunk, 0, offset + k * LANES))
    return [splat(0.0)] * (VECTORS * LANES)


@traced
def _add_row(sums: Any, packed: Any, left: Any, right: Any) -> Any:
    """`left` and `right` are flat positions: of LANES single values, and of VECTORS vectors."""
    vectors = [load(packed.flat, right + k * LANES) for k in range(VECTORS)]
    for k in range(0, BLOCK, 8):
        prefetch_near(packed.address(0, 0, right + k + 8 * BLOCK))
    prefetch_near(packed.address(0, 0, left + 8 * BLOCK))
    result = []
    for a in range(LANES):
        value = packed.flat[left + a]
        result += [multiply_add(vector, value, sums[a * VECTORS + k]) for k, vector in enumerate(vectors)]
    return result


@traced
def _flush(sums: Any, partial: Any, chunk: Any, offset: Any) -> None:
    for k, total in enumerate(sums):
        store(load(partial, chunk, 0, offset + k * LANES) + total, partial, chunk, 0, offset + k * LANES)


@inner
def _add_packed(packed: np.ndarray, rows: int, first: int, stop: int, partial: np.ndarray, chunk: int) -> None:
    panel_size = packed.shape[1] * BLOCK
    for low in range(first, stop, _PANELS_IN_CACHE):
        high = min(low + _PANELS_IN_CACHE, stop)
        for i in range(high):
            for place in range(0, BLOCK, LANES):
                for j in range(max(i, low), high):
                    offset = (j * (j + 1) // 2 + i) * PITCH + place * BLOCK
                    sums = _start_block(partial, chunk, offset)
                    for position in range(0, rows * BLOCK, BLOCK):
                        sums = _add_row(sums, packed, i * panel_size + place + position, j * panel_size + position)
                    _flush(sums, partial, chunk, offset)


@kernel
def sum_wide_gram(
    counter: Ints1,
    scratch: tuple[Floats2, Floats3],
    plan: Plan,
    bounds: Ints1,
    bands: Ints1,
    partial: Floats3,
) -> None:
    """Sum the float64 Gram of many columns by packed outer products.

    The scratch is a short tile with at least a whole number of panels, and room for packed rows.
    """
    tile, packed = scratch
    height, depth, n_bands = tile.shape[1] - LANES, packed.shape[1], len(bands) - 1
    while True:
        task = next_task(counter)
        if task >= (len(bounds) - 1) * n_bands:
            break
        chunk, band = task // n_bands, task % n_bands
        for first in range(bounds[chunk], bounds[chunk + 1], depth):
            rows = min(depth, bounds[chunk + 1] - first)
            for done in range(0, rows, height):
                count = min(height, rows - done)
                fill_tile(plan, first + done, count, tile, 0)
                if plan.weight_slot:
                    weight_tile(plan, padded(count), tile)
                if bands[band] == 0:
                    tally_tile(plan, count, tile, partial, chunk)
                for slot in range(0, bands[band + 1] * BLOCK, LANES):
                    for row in range(0, padded(count), QUAD):
                        _pack(tile, slot, row, packed, slot // BLOCK, done + row, slot % BLOCK)
            _add_packed(packed, rows, bands[band], bands[band + 1], partial, chunk)
