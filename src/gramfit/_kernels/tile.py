"""Fill a tile: copy a few hundred rows into cache, move them to the frame, expand the basis and weight them.

A tile is a C-contiguous `(slots, pitch)` array with one column of data per slot. Slots `0 .. width` hold
`[1, features, targets]`; zeros follow, so that blocked kernels have no edge cases, and then the scratch slots: inputs
that are not features themselves, and the weights. Rows are padded with zeros to a multiple of ROW_STEP.
"""

import math
from typing import Any, NamedTuple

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
    prefetch,
    splat,
    split_exponent,
    sqrt,
    store,
    where_equal,
    where_less,
)
from .trace import LANES, traced

ADDRESS, STRIDE, CODE, RUN_BEFORE, RUN_LENGTH = range(5)  # a run is columns that are neighbours in memory
SHIFT, GAIN = range(2)
SPARE_SLOTS = 4  # zero slots after the last target
_LANE_ROWS = tuple(range(LANES))


class Plan(NamedTuple):
    """A block of rows and its basis, as plain data."""

    columns: np.ndarray  # (columns, 5) int64: ADDRESS, STRIDE, CODE, RUN_BEFORE, RUN_LENGTH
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
def _quad_targets(slots: Any, frame: Any, first: Any) -> Any:
    targets = [slots[first + k] for k in range(QUAD)]
    return [(slot, frame[SHIFT, slot], frame[GAIN, slot]) for slot in targets]


@traced
def _store_quad(vectors: Any, targets: Any, tile: Any, row: Any) -> None:
    for vector, (slot, shift, gain) in zip(vectors, targets, strict=True):
        store((vector - shift) * gain, tile, slot, row)


@traced
def share_of_rows(columns: Any, column: Any, start: Any, count: Any) -> Any:
    """Where this column's share of the memory of `count` rows starts, and its bytes per vector of rows.

    The columns of a run split their rows' memory evenly, so prefetching every share covers each line once, in order.
    """
    stride, length = columns[column, STRIDE], columns[column, RUN_LENGTH]
    step = stride * LANES / length
    return columns[column, ADDRESS] + start * stride + columns[column, RUN_BEFORE] * step * (count / LANES), step


@traced
def _prefetch_quad(address: Any, step: Any) -> Any:
    for k in range(QUAD):
        prefetch(address + step * k)
    return address + step * QUAD


@inner
def _load_columns(plan: Plan, start: int, count: int, tile: np.ndarray, lead: int) -> None:
    columns, slots, frame, order = plan.columns, plan.slots, plan.frame, plan.order
    whole = count & -LANES if len(order) == 0 else 0
    for j in range(len(slots)):
        address, stride, code = columns[j, ADDRESS], columns[j, STRIDE], columns[j, CODE]
        before, length = columns[j, RUN_BEFORE], columns[j, RUN_LENGTH]
        slot = slots[j]
        shift, gain = frame[SHIFT, slot], frame[GAIN, slot]
        if length >= QUAD and code <= FLOAT32:
            if before % QUAD == 0:
                first = j + min(0, length - before - QUAD)  # a run's last quad overlaps the one before
                source = columns[first, ADDRESS] + start * stride
                targets = _quad_targets(slots, frame, first)
                ahead, step = share_of_rows(columns, first, start + lead, whole)
                step = step if lead else 0
                for row in range(0, whole, LANES):
                    ahead = _prefetch_quad(ahead, step)
                    if code == FLOAT64:
                        _store_quad(transposed64(source + row * stride, stride), targets, tile, row)
                    else:
                        _store_quad(transposed32(source + row * stride, stride), targets, tile, row)
        elif code <= FLOAT32 and stride == 8 >> code:
            for row in range(0, whole, LANES):
                source = address + (start + row) * stride
                prefetch(source + lead * stride)
                vector = contiguous64(source) if code == FLOAT64 else contiguous32(source)
                store((vector - shift) * gain, tile, slot, row)
        else:
            for row in range(0, whole, LANES):
                high, low = gather(address + (start + row) * stride, stride, code, _LANE_ROWS)
                store(((high - shift) + low) * gain, tile, slot, row)
        for row in range(whole, padded(count), LANES):
            rows = row_numbers(start + row, start + count - 1)
            high, low = gather(address, stride, code, looked_up(order, rows) if len(order) else rows)
            store(((high - shift) + low) * gain, tile, slot, row)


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


@kernel
def fill_tile(plan: Plan, start: int, count: int, tile: np.ndarray, lead: int) -> None:
    """Fill the tile, unweighted, from `count` rows, and prefetch the rows `lead` further on."""
    _load_columns(plan, start, count, tile, lead)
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
