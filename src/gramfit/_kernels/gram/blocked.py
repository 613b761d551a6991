"""The fast pass: the upper triangle of a tile's Gram matrix, by register-blocked dot products.

Layout contract. Slots are cut into panels of BLOCK. The block of panels `(i, j)`, `i <= j`, is number
`j (j + 1) / 2 + i`, and takes PITCH numbers in a chunk's partial sums: entry `(a, b)` is at `a * BLOCK + b`, and a
diagonal block lists only `a <= b`, row by row.
"""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Ints1
from ..codegen.jit import inner, kernel
from ..codegen.simd import load, multiply_add, next_task, opaque, prefetch, splat
from ..codegen.trace import LANES, traced
from ..rows.partials import flush
from ..rows.tile import Plan, fill_tile, padded, share_of_rows
from ..rows.weights import tally_tile, weight_tile

BLOCK = 5 if LANES == 8 else 3  # BLOCK² sums and BLOCK + 1 operands fill 32 or 16 registers
PITCH = -(-(BLOCK**2) // LANES) * LANES
_PANELS_IN_CACHE = 160 // BLOCK  # of a tile wider than the second-level cache

_SQUARE = [(a, b) for a in range(BLOCK) for b in range(BLOCK)]
_TRIANGLE = [(a, b) for a, b in _SQUARE if a <= b]


@traced
def _zero_square() -> Any:
    return [splat(0.0)] * len(_SQUARE)


@traced
def _zero_triangle() -> Any:
    return [splat(0.0)] * len(_TRIANGLE)


@traced
def _add_square(sums: Any, tile: Any, left: Any, right: Any, row: Any) -> Any:
    rights = [load(tile, right + b, row) for b in range(BLOCK)]
    result = []
    for a in range(BLOCK):
        vector = load(tile, left + a, row)
        result += [multiply_add(vector, rights[b], sums[a * BLOCK + b]) for b in range(BLOCK)]
    return result


@traced
def _add_triangle(sums: Any, tile: Any, first: Any, row: Any) -> Any:
    vectors = [load(tile, first + a, row) for a in range(BLOCK)]
    return [multiply_add(vectors[a], vectors[b], total) for (a, b), total in zip(_TRIANGLE, sums, strict=True)]


@traced
def _prefetch_step(share: Any) -> Any:
    prefetch(share[0])
    return opaque(share[0] + share[1]), share[1]


@inner
def _add_tile(
    plan: Plan, tile: np.ndarray, rows: int, first: int, stop: int, following: int, partial: np.ndarray, chunk: int
) -> None:
    """Add the blocks `(i, j)` with `first <= j < stop`, and meanwhile prefetch the rows from `following` on."""
    columns = plan.columns
    blocks = (stop * (stop + 1) - first * (first + 1)) // 2
    spacing = max(1, blocks // len(columns))  # spread the prefetches over the whole tile's arithmetic
    column, wait = 0, 0
    idle = (columns[0, 0], 0)
    for low in range(0, stop, _PANELS_IN_CACHE):
        for j in range(max(low, first), stop):
            for i in range(low, min(low + _PANELS_IN_CACHE, j + 1)):
                share = idle
                wait -= 1
                if wait <= 0 and column < len(columns):
                    share, column, wait = share_of_rows(columns, column, following, rows // LANES), column + 1, spacing
                offset = (j * (j + 1) // 2 + i) * PITCH
                if i == j:
                    triangle = _zero_triangle()
                    for row in range(0, rows, LANES):
                        triangle, share = _add_triangle(triangle, tile, i * BLOCK, row), _prefetch_step(share)
                    flush(triangle, partial, chunk, offset)
                else:
                    square = _zero_square()
                    for row in range(0, rows, LANES):
                        square, share = _add_square(square, tile, i * BLOCK, j * BLOCK, row), _prefetch_step(share)
                    flush(square, partial, chunk, offset)


@kernel
def sum_gram(counter: Ints1, tile: Floats2, plan: Plan, bounds: Ints1, bands: Ints1, partial: Floats3) -> None:
    """Add the Gram of rows `bounds[c] .. bounds[c + 1]` to `partial[c]`. A task is one band of panels of one chunk."""
    height, n_bands = tile.shape[1] - LANES, len(bands) - 1
    while True:
        task = next_task(counter)
        if task >= (len(bounds) - 1) * n_bands:
            break
        chunk, band = task // n_bands, task % n_bands
        for start in range(bounds[chunk], bounds[chunk + 1], height):
            count = min(height, bounds[chunk + 1] - start)
            fill_tile(plan, start, count, tile, len(plan.columns))
            if plan.weight_slot:
                weight_tile(plan, padded(count), tile)
            if bands[band] == 0:
                tally_tile(plan, count, tile, partial, chunk)
            _add_tile(plan, tile, padded(count), bands[band], bands[band + 1], start + count, partial, chunk)
