"""Fill a tile: copy some rows into cache, shift and scale them, and expand the basis.

A tile is a C-contiguous `(slots, pitch)` array with one column of data per slot. Slots `0 .. width` hold
`[1, features, targets]`; zeros follow, so that blocked kernels have no edge cases, and then the scratch slots: inputs
that are not features themselves, and the weights. Rows are padded with zeros to a multiple of ROW_STEP.

Rows are read a strip of ROW_STEP at a time, while a strip far ahead is prefetched. That keeps the requests to memory
even: in bursts of 256 rows, memory and arithmetic took turns, and narrow fits took twice as long.
"""

from typing import Any, NamedTuple

import numpy as np

from ..codegen.arrays import Floats2, Ints1, Ints2
from ..codegen.exponential import exp_negative
from ..codegen.jit import inner, kernel
from ..codegen.quads import QUAD
from ..codegen.simd import (
    ROW_STEP,
    UNROLL,
    assume_equal,
    counting_from,
    item,
    lane_numbers,
    load,
    multiply_add,
    opaque,
    prefetch,
    prefetch_each,
    splat,
    store,
    where_equal,
    where_less,
    zero_strip,
)
from ..codegen.trace import LANES, traced
from .read import contiguous32, contiguous64, gather, looked_up, row_numbers, transposed32, transposed64

# A run is columns that are neighbours in memory. STEP is a column's share of the bytes of LANES rows of its run.
FIELDS = 8
ADDRESS, STRIDE, CODE, READER, SPAN, RUN_ADDRESS, RUN_BEFORE, STEP = range(FIELDS)
# How a column is read. A QUAD reads its next three neighbours too, so the next column to read is SPAN further on.
CONTIGUOUS64, CONTIGUOUS32, QUAD64, QUAD32, GATHERED = range(5)
SHIFT, GAIN, OFFSET = range(3)
SPARE_SLOTS = 4  # zero slots after the last target
_LANE_ROWS = tuple(range(LANES))
_GATHER_LEAD = 64
_BUMPS_AT_ONCE = 2 if LANES == 8 else 1


class Plan(NamedTuple):
    """A block of rows and its basis, as plain data."""

    columns: Ints2  # (columns, FIELDS) int64: ADDRESS to STEP
    slots: Ints1  # (columns,) the slot that each is loaded to
    scaling: Floats2  # (3, slots): a slot is loaded as (value - SHIFT) * GAIN, which is value * GAIN + OFFSET
    products: Ints2  # (n, 3): slot = slot * slot
    bumps: Ints2  # (n, 3): slot, first input slot, dimensions
    centers: Floats2  # (n, 1 + dimensions): 1 / (2 length_scale²), then the centre
    indicators: Ints2  # (n, 3): slot, the slot of the codes, the code that gives 1
    order: Ints1  # the rows to read, or empty for all rows as they lie
    width: int
    weight_slot: int  # 0 without weights
    lead: int  # how many rows ahead to prefetch
    is_near: bool  # whether into the first-level cache


@traced
def padded(count: Any) -> Any:
    return (count + (ROW_STEP - 1)) & -ROW_STEP


@traced
def strip_of(tile: Any, slot: Any, row: Any = 0) -> Any:
    """The vectors of a slot's strip that starts at `row`."""
    return [load(tile, slot, row + k * LANES) for k in range(UNROLL)]


@traced
def store_strip(vectors: Any, tile: Any, slot: Any, row: Any) -> None:
    for k, vector in enumerate(vectors):
        store(vector, tile, slot, row + k * LANES)


@traced
def add_multiple(sums: Any, strip: Any, factor: Any) -> Any:
    """The strip `sums + factor * strip`."""
    return [multiply_add(vector, factor, total) for vector, total in zip(strip, sums, strict=True)]


@traced
def _put(vectors: Any, tile: Any, scaling: Any, slot: Any, row: Any) -> None:
    """Store a column's vectors, shifted and scaled. The gain is a power of two, so the product is exact."""
    gain, offset = scaling[GAIN, slot], scaling[OFFSET, slot]
    for k, vector in enumerate(vectors):
        store(multiply_add(vector, gain, offset), tile, slot, row + k * LANES)


@traced
def _put_pair(pair: Any, tile: Any, scaling: Any, slot: Any, row: Any) -> None:
    gain = scaling[GAIN, slot]
    store(multiply_add(pair[1], gain, multiply_add(pair[0], gain, scaling[OFFSET, slot])), tile, slot, row)


def _put_quad(read: Any, source: Any, stride: Any, tile: Any, scaling: Any, slots: Any, first: Any, row: Any) -> None:
    """Store a strip of four neighbouring columns, a vector of each at a time, since more would spill."""
    own = [slots[first + k] for k in range(QUAD)]
    scales = [(scaling[GAIN, slot], scaling[OFFSET, slot]) for slot in own]
    for lane in range(0, ROW_STEP, LANES):
        for slot, vector, scale in zip(own, read(source + stride * lane, stride), scales, strict=True):
            store(multiply_add(vector, *scale), tile, slot, row + lane)


@traced
def _strip64(source: Any) -> Any:
    return [contiguous64(source + 8 * LANES * k) for k in range(UNROLL)]


@traced
def _strip32(source: Any) -> Any:
    return [contiguous32(source + 4 * LANES * k) for k in range(UNROLL)]


@traced
def _put_quad64(source: Any, stride: Any, tile: Any, scaling: Any, slots: Any, first: Any, row: Any) -> None:
    _put_quad(transposed64, source, stride, tile, scaling, slots, first, row)


@traced
def _put_quad32(source: Any, stride: Any, tile: Any, scaling: Any, slots: Any, first: Any, row: Any) -> None:
    _put_quad(transposed32, source, stride, tile, scaling, slots, first, row)


@traced
def share_of_rows(columns: Any, column: Any, start: Any, vectors: Any) -> Any:
    """A column's share of the memory of `vectors * LANES` rows: an address, and a step per vector.

    The columns of a run split their rows' memory evenly, so prefetching every share covers each line once, in order.
    """
    step = columns[column, STEP]
    first = columns[column, RUN_ADDRESS] + start * columns[column, STRIDE]
    return first + columns[column, RUN_BEFORE] * step * vectors, step


@traced
def prefetch_strip(columns: Any, column: Any, start: Any, is_near: Any) -> None:
    address, step = share_of_rows(columns, column, start, UNROLL)
    prefetch_each([address + step * k for k in range(UNROLL)], is_near)


@traced
def _prefetch_rows(address: Any, stride: Any, rows: Any) -> None:
    for row in rows:
        prefetch(address + stride * row)


@inner
def _load_contiguous(plan: Plan, j: int, start: int, tile: np.ndarray, row: int, unfetched: int) -> None:
    _put(_strip64(item(plan.columns, j, ADDRESS) + 8 * start), tile, plan.scaling, item(plan.slots, j), row)
    if j >= unfetched:
        prefetch_strip(plan.columns, j, start + plan.lead, plan.is_near)


@inner
def _load_strip(plan: Plan, start: int, tile: np.ndarray, row: int, unfetched: int) -> None:
    columns, slots, scaling = plan.columns, plan.slots, plan.scaling
    assume_equal(columns.shape[1], FIELDS)
    if len(slots) == 2 and item(columns, 0, READER) == item(columns, 1, READER) == CONTIGUOUS64:
        # One instruction that alternates between two columns misleads AMD's prefetcher, and can double the time.
        _load_contiguous(plan, 0, start, tile, row, unfetched)
        _load_contiguous(plan, 1, start, tile, row, unfetched)
        return
    j, ahead, credit = 0, unfetched, 0
    while j < len(slots):
        reader, stride = item(columns, j, READER), item(columns, j, STRIDE)
        source = item(columns, j, ADDRESS) + start * stride
        stop = j + item(columns, j, SPAN)
        if reader == CONTIGUOUS64:
            _put(_strip64(source), tile, scaling, item(slots, j), row)
        elif reader == QUAD64:
            _put_quad64(source, stride, tile, scaling, slots, j, row)
        elif reader == CONTIGUOUS32:
            _put(_strip32(source), tile, scaling, item(slots, j), row)
        elif reader == QUAD32:
            _put_quad32(source, stride, tile, scaling, slots, j, row)
        elif reader == GATHERED:
            for at in range(0, ROW_STEP, LANES):
                pair = gather(source + at * stride, stride, columns[j, CODE], _LANE_ROWS)
                _put_pair(pair, tile, scaling, slots[j], row + at)
        j, credit = stop, credit + (stop - j) * (len(slots) - unfetched)
        while credit >= len(slots):  # evenly over the copy
            prefetch_strip(columns, ahead, start + plan.lead, plan.is_near)
            ahead, credit = opaque(ahead + 1), credit - len(slots)


@inner
def _gather_strip(plan: Plan, start: int, count: int, tile: np.ndarray, row: int) -> None:
    """Fill a strip of the tile row by row, where it is short or its rows lie in another order."""
    columns, order = plan.columns, plan.order
    for at in range(0, ROW_STEP, LANES):
        rows = ahead = row_numbers(start + at, start + count - 1)
        if len(order):
            rows, ahead = (
                looked_up(order, rows),
                looked_up(order, row_numbers(start + at + _GATHER_LEAD, len(order) - 1)),
            )
        for j in range(len(columns)):
            address, stride = columns[j, ADDRESS], columns[j, STRIDE]
            _put_pair(gather(address, stride, columns[j, CODE], rows), tile, plan.scaling, plan.slots[j], row + at)
            _prefetch_rows(address, stride, ahead)


@traced
def _add_distance(squares: Any, tile: Any, slot: Any, row: Any, center: Any) -> Any:
    gaps = [load(tile, slot, row + k * LANES) - center for k in range(UNROLL)]
    return [multiply_add(gap, gap, square) for gap, square in zip(gaps, squares, strict=True)]


@traced
def _store_scaled(squares: Any, sharpness: Any, tile: Any, slot: Any, row: Any) -> None:
    for k, square in enumerate(squares):
        store(square * sharpness, tile, slot, row + k * LANES)


@traced
def _exponentiate(bumps: Any, first: Any, tile: Any, row: Any) -> None:
    slots = [bumps[number, 0] for number in counting_from(first, _BUMPS_AT_ONCE, bumps.shape[0] - 1)]
    places = [(slot, row + k * LANES) for slot in slots for k in range(UNROLL)]
    for place, vector in zip(places, exp_negative([load(tile, *place) for place in places]), strict=True):
        store(vector, tile, *place)


@traced
def _store_ones(tile: Any, row: Any) -> None:
    for k in range(UNROLL):
        store(splat(1.0), tile, 0, row + k * LANES)


@traced
def _store_product(products: Any, number: Any, tile: Any, row: Any) -> None:
    slot, left, right = (products[number, k] for k in range(3))
    for at in (row + k * LANES for k in range(UNROLL)):
        store(load(tile, left, at) * load(tile, right, at), tile, slot, at)


@inner
def fill_unscaled_features(plan: Plan, tile: np.ndarray, row: int) -> None:
    """A strip of the features that no scaling changes: the constant, Gaussian bumps and indicators."""
    bumps, centers, indicators = plan.bumps, plan.centers, plan.indicators
    _store_ones(tile, row)
    for k in range(len(bumps)):
        squares, axis = zero_strip(), 0
        while axis < item(bumps, k, 2):
            squares = _add_distance(squares, tile, item(bumps, k, 1) + axis, row, item(centers, k, 1 + axis))
            axis = opaque(axis + 1)
        _store_scaled(squares, item(centers, k, 0), tile, item(bumps, k, 0), row)
    for k in range(0, len(bumps), _BUMPS_AT_ONCE):
        _exponentiate(bumps, k, tile, row)
    for k in range(len(indicators)):
        slot, source, level = indicators[k, 0], indicators[k, 1], indicators[k, 2]
        for at in range(row, row + ROW_STEP, LANES):
            code = load(tile, source, at)
            store(where_equal(code, level, 1.0, code * 0.0), tile, slot, at)  # a NaN code stays NaN


@traced
def clear_from(tile: Any, slot: Any, row: Any, count: Any) -> None:
    """Zero the lanes of one vector that lie past the last row."""
    store(where_less(lane_numbers() + row, count, load(tile, slot, row), 0.0), tile, slot, row)


@inner
def fill_strip(plan: Plan, start: int, count: int, tile: np.ndarray, row: int, unfetched: int) -> None:
    """Fill the strip at `row`, unweighted, from `count` rows. The caller prefetches the first `unfetched` columns."""
    if count == ROW_STEP and len(plan.order) == 0:
        _load_strip(plan, start, tile, row, unfetched)
    else:
        _gather_strip(plan, start, count, tile, row)
    fill_unscaled_features(plan, tile, row)
    k = 0
    while k < len(plan.products):
        _store_product(plan.products, k, tile, row)
        k = opaque(k + 1)
    if count < ROW_STEP:
        for at in range(row + (count & -LANES), row + ROW_STEP, LANES):
            clear_from(tile, plan.weight_slot, at, row + count)
            for slot in range(plan.width):
                clear_from(tile, slot, at, row + count)


@inner
def fill_tile(plan: Plan, start: int, count: int, tile: np.ndarray, unfetched: int) -> None:
    for row in range(0, count, ROW_STEP):
        fill_strip(plan, start + row, min(ROW_STEP, count - row), tile, row, unfetched)


@kernel
def read_tile(plan: Plan, start: int, count: int, tile: Floats2) -> None:
    fill_tile(plan, start, count, tile, 0)
