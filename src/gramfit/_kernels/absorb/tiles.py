"""Some rows' columns in double-double, as `pairs[part, column, row]`. Rows are padded to a multiple of ROW_STEP.

An empty array of weights means that all are 1.
"""

from typing import Any

from numpy import uint64

from ..codegen.arrays import Floats1, Floats2, Floats3, Indices1, Ints1
from ..codegen.exact import accumulate_product, add, lane_total, multiply
from ..codegen.jit import kernel
from ..codegen.simd import load, prefetch, splat, store
from ..codegen.trace import LANES, traced
from ..gram.extended import PLANES, fill_extended_tile
from ..rows.tile import Plan, padded
from .quads import QUAD, add_quad, address_of, get_quad

_AHEAD = 24  # rows between a level's prefetch and its use
_RUN = 32 * LANES  # rows between normalisations of a running sum


@traced
def _get(pairs: Any, column: Any, row: Any) -> Any:
    return load(pairs, 0, column, row), load(pairs, 1, column, row)


@traced
def _put(pair: Any, pairs: Any, column: Any, row: Any) -> None:
    store(pair[0], pairs, 0, column, row)
    store(pair[1], pairs, 1, column, row)


@kernel
def read_pairs(
    plans: tuple[Plan, Plan], start: int, count: int, tile: Floats2, slots: Ints1, frame: Floats2, pairs: Floats3
) -> None:
    """Some slots, each less `frame[0]` and then times `frame[1]`, a power of two."""
    fill_extended_tile(plans, start, count, tile, 0)
    plane = len(tile) // PLANES
    for column in range(len(slots)):
        slot, shift, gain = slots[column], (splat(-frame[0, column]), splat(0.0)), frame[1, column]
        for row in range(0, padded(count), LANES):
            high, low = add((load(tile, slot, row), load(tile, slot + plane, row)), shift)
            _put((high * gain, low * gain), pairs, column, row)
        for row in range(count, padded(count)):
            pairs[0, column, row] = pairs[1, column, row] = 0.0


@kernel
def subtract_effects(codes: Indices1, effects: Floats2, scratch: Floats3, pairs: Floats3) -> None:
    count = len(codes)
    for row in range(count, padded(count)):
        scratch[0, 0, row] = 0.0
    for column in range(pairs.shape[1]):
        if column % 8 == 0 and effects.size > 2**16:
            for row in range(count):
                prefetch(address_of(effects, codes[row]) + 8 * column)
        for row in range(count):
            scratch[0, 0, row] = -effects[uint64(codes[row]), column]
        for row in range(0, padded(count), LANES):
            _put(add(_get(pairs, column, row), (load(scratch, 0, 0, row), splat(0.0))), pairs, column, row)


@kernel
def sum_pair_gram(
    pairs: Floats3, count: int, weights: Floats1, only_diagonal: bool, scratch: Floats3, gram: Floats3
) -> None:
    """Set `gram` to the weighted products of the columns."""
    rows, zero = padded(count), splat(0.0)
    for i in range(pairs.shape[1]):
        left, place = pairs, i
        if len(weights):
            for row in range(rows):
                scratch[0, 0, row] = weights[row] if row < count else 0.0
            for row in range(0, rows, LANES):
                _put(multiply(_get(pairs, i, row), (load(scratch, 0, 0, row), zero)), scratch, 0, row)
            left, place = scratch, 0
        for j in range(i if only_diagonal else 0, i + 1):
            total = zero, zero
            for first in range(0, rows, _RUN):
                even = odd = zero, zero
                for row in range(first, min(first + _RUN, rows), 2 * LANES):
                    even = accumulate_product(even, _get(left, place, row), _get(pairs, j, row))
                    odd = accumulate_product(odd, _get(left, place, row + LANES), _get(pairs, j, row + LANES))
                total = add(total, add(even, odd))
            high, low = lane_total(total)
            gram[0, i, j] = gram[0, j, i] = high
            gram[1, i, j] = gram[1, j, i] = low


@kernel
def combine_columns(factors: Floats3, pairs: Floats3, count: int, out: Floats2) -> None:
    """`factors @ pairs`, rounded only at the end."""
    for k in range(len(out)):
        for row in range(0, padded(count), LANES):
            total = splat(0.0), splat(0.0)
            for column in range(pairs.shape[1]):
                if factors[0, k, column] != 0:
                    factor = splat(factors[0, k, column]), splat(factors[1, k, column])
                    total = accumulate_product(total, factor, _get(pairs, column, row))
            store(total[0] + total[1], out, k, row)


@kernel
def weighted_rows(columns: Floats2, weights: Floats1, out: Floats2) -> None:
    """Transpose, and weight."""
    for column in range(len(columns)):
        for row in range(len(out)):
            out[row, column] = columns[column, row] * (weights[row] if len(weights) else 1.0)


@kernel
def add_by_level(codes: Indices1, rows: Floats2, totals: Floats2) -> None:
    for column in range(0, rows.shape[1], QUAD):
        for row in range(len(codes)):
            prefetch(address_of(totals, codes[uint64(min(row + _AHEAD, len(codes) - 1))]) + 8 * column)
            add_quad(get_quad(rows, row, column), totals, codes[row], column)
