"""The products of the design columns with some residuals, in double-double: one line of a Gram for each."""

from typing import Any

from ..codegen.arrays import Floats2, Floats3, Ints1
from ..codegen.exact import add_in_place, lane_total, two_product, two_sum, zero_pair
from ..codegen.jit import kernel
from ..codegen.simd import (
    ROW_STEP,
    fused,
    item,
    load,
    next_task,
    opaque,
    splat,
    store,
    where_equal,
    zero_strip,
)
from ..codegen.trace import LANES, traced
from ..rows.tile import Plan, add_multiple, padded, store_strip, strip_of
from .extended import PLANES, fill_extended_tile, load_pair


@traced
def _add_strip(total: Any, tile: Any, plane: Any, slot: Any, other: Any, row: Any) -> Any:
    for lane in range(0, ROW_STEP, LANES):
        (high, low), factor = load_pair(tile, plane, slot, row + lane), load(tile, other, row + lane)
        product, error = two_product(high, factor)
        after, lost = two_sum(total[0], product)
        total = after, total[1] + (lost + fused(low, factor, error))
    return total


@traced
def _taken(sums: Any, entry: Any) -> Any:
    total = lane_total([load(sums, entry, part, 0) for part in range(2)])
    for part in range(2):
        store(splat(0.0), sums, entry, part, 0)
    return total


@kernel
def sum_exact_residuals(
    counter: Ints1,
    scratch: tuple[Floats2, Floats3],
    plans: tuple[Plan, Plan],
    bounds: Ints1,
    factors: Floats2,
    partial: Floats3,
) -> None:
    """For each residual `r = factors[k] @ row`, sum `w r` times each slot. Only `w r` itself is rounded to float64.

    The scratch is an extended tile, and a pair of zero vectors for each sum.
    """
    (tile, sums), plan = scratch, plans[0]
    height, plane, spare = tile.shape[1] - LANES, len(tile) // PLANES, len(tile) - 1
    while True:
        chunk = next_task(counter)
        if chunk >= len(bounds) - 1:
            break
        for start in range(bounds[chunk], bounds[chunk + 1], height):
            count = min(height, bounds[chunk + 1] - start)
            rows = padded(count)
            fill_extended_tile(plans, start, count, tile, 0)
            for row in range(0, rows if plan.weight_slot else 0, LANES):
                weight = load(tile, plan.weight_slot, row)
                for slot in range(plan.width):  # a row of weight 0 may hold anything
                    for line in (slot, plane + slot):
                        store(where_equal(weight, 0.0, 0.0, load(tile, line, row)), tile, line, row)
            for k in range(len(factors)):
                for row in range(0, rows, ROW_STEP):
                    residuals, slot = zero_strip(), plan.width - 1
                    while slot >= 0:
                        residuals = add_multiple(residuals, strip_of(tile, slot, row), item(factors, k, slot))
                        slot = opaque(slot - 1)
                    store_strip(residuals, tile, spare, row)
                for row in range(0, rows if plan.weight_slot else 0, LANES):
                    store(load(tile, spare, row) * load(tile, plan.weight_slot, row), tile, spare, row)
                for slot in range(plan.width):
                    total = zero_pair()
                    for row in range(0, rows, ROW_STEP):
                        total = _add_strip(total, tile, plane, slot, spare, row)
                    add_in_place(total, sums, k * plan.width + slot, 0)
        for entry in range(len(sums)):
            partial[chunk, 0, entry], partial[chunk, 1, entry] = _taken(sums, entry)
