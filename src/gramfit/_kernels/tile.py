"""Fill a tile: copy a few hundred rows into cache, move them to the frame, expand the basis and weight them.

A tile is a C-contiguous `(slots, pitch)` array with one column of data per slot. Slots `0 .. width` hold
`[1, features, targets]`; zeros follow, so that blocked kernels have no edge cases, and then the scratch slots: inputs
that are not features themselves, and the weights. Rows are padded with zeros to a multiple of ROW_STEP.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from .jit import inner, kernel
from .read import (
    FLOAT32,
    FLOAT64,
    QUAD,
    contiguous32,
    contiguous64,
    gather,
    looked_up,
    row_numbers,
    transposed32,
    transposed64,
)
from .simd import (
    ROW_STEP,
    UNROLL,
    choose,
    exp_negative,
    lane_numbers,
    lane_product,
    lane_sum,
    load,
    multiply_add,
    opaque,
    prefetch,
    splat,
    split_exponent,
    sqrt,
    store,
    store_at,
    where_equal,
    where_less,
)
from .trace import LANES, traced

# A run is columns that are neighbours in memory. STEP is a column's share of the bytes of LANES rows of its run.
ADDRESS, STRIDE, CODE, RUN_BEFORE, RUN_LENGTH, STEP = range(6)
SHIFT, GAIN = range(2)
SPARE_SLOTS = 4  # zero slots after the last target
_LANE_ROWS = tuple(range(LANES))


class Plan(NamedTuple):
    """A block of rows and its basis, as plain data."""

    columns: np.ndarray  # (columns, 6) int64: ADDRESS to STEP
    slots: np.ndarray  # (columns,) the slot that each is loaded to
    frame: np.ndarray  # (2, slots): a slot is loaded as (value - SHIFT) * GAIN
    products: np.ndarray  # (n, 3): slot = slot * slot
    bumps: np.ndarray  # (n, 3): slot, first input slot, dimensions
    centers: np.ndarray  # (n, 1 + dimensions): 1 / (2 length_scale²), then the centre
    indicators: np.ndarray  # (n, 3): slot, the slot of the codes, the code that gives 1
    order: np.ndarray  # the rows to read, or empty for all rows as they lie
    width: int
    weight_slot: int  # 0 without weights


@traced
def padded(count: Any) -> Any:
    return (count + (ROW_STEP - 1)) & -ROW_STEP


@traced
def _target(tile: Any, frame: Any, slot: Any) -> Any:
    """Where a slot lies, and the multiply-add that moves a value to the frame. The gain is a power of two: exact."""
    return tile.address(slot, 0), frame[GAIN, slot], -(frame[SHIFT, slot] * frame[GAIN, slot])


@traced
def _quad_targets(tile: Any, frame: Any, slots: Any, first: Any) -> Any:
    return [_target(tile, frame, slots[first + k]) for k in range(QUAD)]


@traced
def _put(vector: Any, target: Any, row: Any) -> None:
    store_at(multiply_add(vector, target[1], target[2]), target[0] + row * 8)


@traced
def _put_pair(pair: Any, target: Any, row: Any) -> None:
    store_at(multiply_add(pair[1], target[1], multiply_add(pair[0], target[1], target[2])), target[0] + row * 8)


@traced
def _put_quad(vectors: Any, targets: Any, row: Any) -> None:
    for vector, target in zip(vectors, targets, strict=True):
        _put(vector, target, row)


@traced
def share_of_rows(columns: Any, column: Any, start: Any, count: Any, first: Any, last: Any) -> Any:
    """Eighths `first` to `last` of a column's share of `count` rows' memory: an address, and a step per vector.

    The columns of a run split their rows' memory evenly, so prefetching every share covers each line once, in order.
    """
    step = columns[column, STEP]
    skipped = ((columns[column, RUN_BEFORE] * 8 + first) * step * (count / LANES)) / 8
    return columns[column, ADDRESS] + start * columns[column, STRIDE] + skipped, step * (last - first) / 8


@traced
def prefetch_step(share: Any) -> Any:
    prefetch(share[0])
    return opaque(share[0] + share[1]), share[1]


@traced
def _prefetch_quad(share: Any) -> Any:
    for _ in range(QUAD):
        share = prefetch_step(share)
    return share


@inner
def _load_columns(plan: Plan, start: int, count: int, tile: np.ndarray, eighths: int) -> None:
    columns, slots, frame, order = plan.columns, plan.slots, plan.frame, plan.order
    whole = count & -LANES if len(order) == 0 else 0
    for j in range(len(slots)):
        address, stride, code = columns[j, ADDRESS], columns[j, STRIDE], columns[j, CODE]
        before, length = columns[j, RUN_BEFORE], columns[j, RUN_LENGTH]
        if length >= QUAD and code <= FLOAT32:
            if before & (QUAD - 1) == 0:
                first = j + min(0, length - before - QUAD)  # a run's last quad overlaps the one before
                source = columns[first, ADDRESS] + start * stride
                targets = _quad_targets(tile, frame, slots, first)
                ahead = share_of_rows(columns, first, start + count, whole, 0, eighths)
                if code == FLOAT64:
                    for row in range(0, whole, LANES):
                        _put_quad(transposed64(source, stride), targets, row)
                        source, ahead = opaque(source + LANES * stride), _prefetch_quad(ahead)
                else:
                    for row in range(0, whole, LANES):
                        _put_quad(transposed32(source, stride), targets, row)
                        source, ahead = opaque(source + LANES * stride), _prefetch_quad(ahead)
        else:
            source, target = address + start * stride, _target(tile, frame, slots[j])
            ahead = share_of_rows(columns, j, start + count, whole, 0, eighths)
            if code == FLOAT64 and stride == 8:
                for row in range(0, whole, LANES):
                    _put(contiguous64(source + 8 * row), target, row)
                    ahead = prefetch_step(ahead)
            elif code == FLOAT32 and stride == 4:
                for row in range(0, whole, LANES):
                    _put(contiguous32(source + 4 * row), target, row)
                    ahead = prefetch_step(ahead)
            else:
                for row in range(0, whole, LANES):
                    _put_pair(gather(source, stride, code, _LANE_ROWS), target, row)
                    source, ahead = opaque(source + LANES * stride), prefetch_step(ahead)
        for row in range(whole, padded(count), LANES):
            rows = row_numbers(start + row, start + count - 1)
            pair = gather(address, stride, code, looked_up(order, rows) if len(order) else rows)
            _put_pair(pair, _target(tile, frame, slots[j]), row)


@traced
def _no_distance() -> Any:
    return [splat(0.0)] * UNROLL


@traced
def _add_distance(squares: Any, tile: Any, slot: Any, row: Any, center: Any) -> Any:
    gaps = [load(tile, slot, row + k * LANES) - center for k in range(UNROLL)]
    return [multiply_add(gap, gap, square) for gap, square in zip(gaps, squares, strict=True)]


@traced
def _store_bump(squares: Any, sharpness: Any, tile: Any, slot: Any, row: Any) -> None:
    for k, square in enumerate(squares):
        store(exp_negative(square * sharpness), tile, slot, row + k * LANES)


@inner
def fill_unframed_features(plan: Plan, rows: int, tile: np.ndarray) -> None:
    """The features that no frame changes: the constant, Gaussian bumps and indicators."""
    bumps, centers, indicators = plan.bumps, plan.centers, plan.indicators
    for row in range(0, rows, LANES):
        store(splat(1.0), tile, 0, row)
    for k in range(len(bumps)):
        slot, source, dimensions = bumps[k, 0], bumps[k, 1], bumps[k, 2]
        for row in range(0, rows, ROW_STEP):
            squares = _no_distance()
            for axis in range(dimensions):
                squares = _add_distance(squares, tile, source + axis, row, centers[k, 1 + axis])
            _store_bump(squares, centers[k, 0], tile, slot, row)
    for k in range(len(indicators)):
        slot, source, level = indicators[k, 0], indicators[k, 1], indicators[k, 2]
        for row in range(0, rows, LANES):
            code = load(tile, source, row)
            store(where_equal(code, level, 1.0, code * 0.0), tile, slot, row)  # a NaN code stays NaN


@traced
def clear_from(tile: Any, slot: Any, row: Any, count: Any) -> None:
    """Zero the lanes of one vector that lie past the last row."""
    store(where_less(lane_numbers() + row, count, load(tile, slot, row), 0.0), tile, slot, row)


@inner
def fill_tile(plan: Plan, start: int, count: int, tile: np.ndarray, eighths: int) -> None:
    """Fill the tile, unweighted, from `count` rows, and meanwhile prefetch some eighths of the next `count`."""
    _load_columns(plan, start, count, tile, eighths)
    rows = padded(count)
    fill_unframed_features(plan, rows, tile)
    products = plan.products
    for k in range(len(products)):
        slot, left, right = products[k, 0], products[k, 1], products[k, 2]
        for row in range(0, rows, LANES):
            store(load(tile, left, row) * load(tile, right, row), tile, slot, row)
    for row in range(count & -LANES, rows, LANES):
        clear_from(tile, plan.weight_slot, row, count)
        for slot in range(plan.width):
            clear_from(tile, slot, row, count)


@kernel
def read_tile(plan: Plan, start: int, count: int, tile: np.ndarray) -> None:
    fill_tile(plan, start, count, tile, numba.int64(0))


@traced
def weighted(vector: Any, weight: Any) -> Any:
    """`vector * weight`, and zero where the weight is: such a row does not exist, whatever it holds."""
    return choose(weight, "==", 0.0, 0.0, vector * weight)


@inner
def tally_weights(tile: np.ndarray, slot: int, rows: int) -> tuple[float, float]:
    """The number of rows that have weight, and the sum of their log weights: NaN if a weight is negative."""
    present, exponents, mantissas = splat(0.0), splat(0.0), splat(1.0)
    for row in range(0, rows, LANES):
        weight = load(tile, slot, row)
        present = present + where_less(0.0, weight, 1.0, 0.0)
        mantissa, exponent = split_exponent(where_less(0.0, weight, weight, 1.0))
        mantissas, exponents = mantissas * mantissa, exponents + where_less(weight, 0.0, math.nan, exponent)
    return lane_sum(present), math.log(lane_product(mantissas)) + math.log(2.0) * lane_sum(exponents)


@inner
def weight_tile(plan: Plan, rows: int, tile: np.ndarray) -> None:
    """Multiply each row by the root of its weight, so that plain dot products are weighted ones."""
    for row in range(0, rows, LANES):
        root = sqrt(load(tile, plan.weight_slot, row))
        for slot in range(plan.width):
            store(weighted(load(tile, slot, row), root), tile, slot, row)


@inner
def fill_weighted_tile(plan: Plan, start: int, count: int, tile: np.ndarray, eighths: int) -> tuple[float, float]:
    """Fill and weight the tile. Returns the tallies of its weights."""
    fill_tile(plan, start, count, tile, eighths)
    if not plan.weight_slot:
        return float(count), 0.0
    weight_tile(plan, padded(count), tile)
    return tally_weights(tile, plan.weight_slot, padded(count))
