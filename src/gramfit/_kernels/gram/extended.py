"""The extended pass: shift, expand, weight and sum in double-double.

The tile has PLANES planes of slots: high parts, low parts, and both again times the weights. Blocks are laid out as in
`blocked`, with their own BLOCK and PITCH, and the partial sums have a second plane for the low parts.
"""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Ints1
from ..codegen.exact import accumulate_product, add, add_in_place, multiply, two_sum, zero_pair
from ..codegen.jit import inner, kernel, subroutine
from ..codegen.simd import choose, load, next_task, opaque, reduce_lanes, splat, store
from ..codegen.trace import LANES, traced
from ..rows.read import INT64, UINT64, gather, looked_up, row_numbers
from ..rows.tile import ADDRESS, CODE, GAIN, OFFSET, SHIFT, STRIDE, Plan, clear_from, fill_tile, padded
from ..rows.weights import tally_tile

PLANES = 4
BLOCK = 2
PITCH = LANES
_LEFTS = BLOCK if LANES == 8 else 1  # rows of a block that are summed at once. Both do not fit in 16 registers
_NO_PRODUCTS = np.zeros((0, 3), np.int64)


@traced
def load_pair(tile: Any, plane: Any, slot: Any, row: Any) -> Any:
    return load(tile, slot, row), load(tile, slot + plane, row)


@traced
def store_pair(pair: Any, tile: Any, plane: Any, slot: Any, row: Any) -> None:
    store(pair[0], tile, slot, row)
    store(pair[1], tile, slot + plane, row)


@traced
def _scaled_pair(pair: Any, shift: Any, gain: Any) -> Any:
    high, error = two_sum(pair[0], -shift)
    return [part * gain for part in two_sum(high, error + pair[1])]


def with_bare(plan: Plan) -> tuple[Plan, Plan]:
    """The plan, and one that only scales its columns, which is exact, and forms no products."""
    scaling = plan.scaling.copy()
    scaling[OFFSET, : plan.width] = 0.0
    return plan, Plan(plan.columns, plan.slots, scaling, _NO_PRODUCTS, *plan[4:])


@subroutine
def fill_extended_tile(plans: tuple[Plan, Plan], start: int, count: int, tile: np.ndarray, unfetched: int) -> None:
    """Fill the high and low planes, unweighted. The low parts of a slot that has none are left as they are: zero."""
    plan, bare = plans
    columns, products, order = plan.columns, plan.products, plan.order
    plane, rows = len(tile) // PLANES, padded(count)
    fill_tile(bare, start, count, tile, unfetched)
    for j in range(len(columns)):
        slot = plan.slots[j]
        if slot < plan.width and INT64 <= columns[j, CODE] <= UINT64:  # float64 has rounded these
            for row in range(0, rows, LANES):
                numbers = row_numbers(start + row, start + count - 1)
                if len(order):
                    numbers = looked_up(order, numbers)
                pair = gather(columns[j, ADDRESS], columns[j, STRIDE], columns[j, CODE], numbers)
                store_pair(
                    _scaled_pair(pair, plan.scaling[SHIFT, slot], plan.scaling[GAIN, slot]), tile, plane, slot, row
                )
        elif slot < plan.width and plan.scaling[OFFSET, slot] != 0:
            for row in range(0, rows, LANES):
                store_pair(two_sum(load(tile, slot, row), plan.scaling[OFFSET, slot]), tile, plane, slot, row)
    for k in range(len(products)):
        for row in range(0, rows, LANES):
            left, right = load_pair(tile, plane, products[k, 1], row), load_pair(tile, plane, products[k, 2], row)
            store_pair(multiply(left, right), tile, plane, products[k, 0], row)
    for row in range(count & -LANES, rows, LANES):
        for slot in range(2 * plane):
            clear_from(tile, slot, row, count)


@traced
def _weight_slot(tile: Any, plane: Any, slot: Any, row: Any, weight: Any) -> None:
    pair = [choose(weight, "==", 0.0, 0.0, part) for part in load_pair(tile, plane, slot, row)]
    store_pair(pair, tile, plane, slot, row)
    store_pair(multiply(pair, (weight, splat(0.0))), tile, plane, slot + 2 * plane, row)


@inner
def weight_extended_tile(plan: Plan, rows: int, tile: np.ndarray) -> None:
    """Fill the last two planes, if there are weights."""
    for row in range(0, rows if plan.weight_slot else 0, LANES):
        for slot in range(plan.width):
            _weight_slot(tile, len(tile) // PLANES, slot, row, load(tile, plan.weight_slot, row))


@traced
def _zero_sums() -> Any:
    return [zero_pair()] * (_LEFTS * BLOCK)


@traced
def _add_products(sums: Any, tile: Any, plane: Any, left: Any, right: Any, row: Any) -> Any:
    lefts = [load_pair(tile, plane, left + k, row) for k in range(_LEFTS)]
    rights = [load_pair(tile, plane, right + k, row) for k in range(BLOCK)]
    return [accumulate_product(total, lefts[k // BLOCK], rights[k % BLOCK]) for k, total in enumerate(sums)]


@inner
def _sum_rows(tile: np.ndarray, plane: int, left: int, right: int, rows: int) -> Any:
    sums = _zero_sums()
    for row in range(0, rows, LANES):
        sums = _add_products(sums, tile, plane, left, right, opaque(row))
    return sums


@traced
def _flush(first: Any, last: Any, partial: Any, chunk: Any, offset: Any) -> None:
    [packed] = reduce_lanes([*first[:BLOCK], *last[-BLOCK:]], add)
    add_in_place(packed, partial, chunk, offset)


@kernel
def sum_extended_gram(
    counter: Ints1, tile: Floats2, plans: tuple[Plan, Plan], bounds: Ints1, bands: Ints1, partial: Floats3
) -> None:
    """Sum the Gram in double-double. It works as `sum_gram` does, but the diagonal blocks are square too."""
    plan = plans[0]
    height, n_bands, plane = tile.shape[1] - LANES, len(bands) - 1, len(tile) // PLANES
    weighted_slots = 2 * plane if plan.weight_slot else 0
    while True:
        task = next_task(counter)
        if task >= (len(bounds) - 1) * n_bands:
            break
        chunk, band = task // n_bands, task % n_bands
        for start in range(bounds[chunk], bounds[chunk + 1], height):
            count = min(height, bounds[chunk + 1] - start)
            rows = padded(count)
            fill_extended_tile(plans, start, count, tile, 0)
            weight_extended_tile(plan, rows, tile)
            if bands[band] == 0:
                tally_tile(plan, count, tile, partial, chunk)
            for j in range(bands[band], bands[band + 1]):
                for i in range(j + 1):
                    left, right = i * BLOCK, weighted_slots + j * BLOCK
                    first = last = _sum_rows(tile, plane, left, right, rows)
                    if _LEFTS < BLOCK:
                        last = _sum_rows(tile, plane, left + 1, right, rows)
                    _flush(first, last, partial, chunk, (j * (j + 1) // 2 + i) * PITCH)
