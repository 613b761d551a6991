"""Plain float64 columns need no tile. They are read where they lie, a few at a time, for a span of rows.

Memory delivers a few long runs much faster than a short piece of every column in turn. The arithmetic is a tile's.
The CPU's own prefetcher follows such runs, and asking for lines as well only slowed it.

The columns of a row-major array are transposed in registers instead, a strip at a time.
"""

from typing import Any

import numpy as np

from ..codegen.jit import inner
from ..codegen.quads import QUAD, get_quad
from ..codegen.simd import ROW_STEP, UNROLL, item, load, multiply_add, opaque, prefetch_each, splat, store, zero_strip
from ..codegen.trace import LANES, Value, builder, ir, traced
from .read import contiguous64, transposed64_rows
from .tile import ADDRESS, CONTIGUOUS64, GAIN, OFFSET, QUAD64, READER, RUN_BEFORE, STEP, STRIDE, Plan, add_multiple

SPAN = 64 * ROW_STEP  # bounds a vector's rounding
_LINE = 8  # rows in a step, which fill a cache line


@traced
def _columns_from(offsets: Any, last: Any, sources: Any, scaling: Any, factors: Any, k: Any, start: Any) -> Any:
    slots = [last - number for number in range(len(offsets))]
    return [(sources[slot] + 8 * start, scaling[GAIN, slot], scaling[OFFSET, slot], factors[k, slot]) for slot in slots]


def _store_line(columns: Any, row: Any, out: Any, line: Any, at: Any, adds: bool) -> None:
    for lane in range(0, _LINE, LANES):
        total = load(out, line, at + row + lane) if adds else splat(0.0)
        for address, gain, offset, factor in columns:
            total = multiply_add(multiply_add(contiguous64(address + 8 * (row + lane)), gain, offset), factor, total)
        store(total, out, line, at + row + lane)


@traced
def _start_line(columns: Any, row: Any, out: Any, line: Any, at: Any) -> None:
    _store_line(columns, row, out, line, at, adds=False)


@traced
def _add_line(columns: Any, row: Any, out: Any, line: Any, at: Any) -> None:
    _store_line(columns, row, out, line, at, adds=True)


@inner
def combine_span(
    sources: Any, scaling: Any, factors: Any, k: int, rows: Any, out: np.ndarray, line: int, at: int
) -> Any:
    """Write `factors[k] @ slots` to `out[line, at:]`, and return zeros if all are finite.

    `rows` is a start, and a count that makes whole strips.
    """
    (start, count), slot = rows, factors.shape[1] - 1
    if slot >= 4:  # the first writes to `out` may wait for memory too, and here they wait together with the reads
        four = _columns_from((0, 1, 2, 3), slot, sources, scaling, factors, k, start)
        for row in range(0, count, _LINE):
            _start_line(four, opaque(row), out, line, at)
        slot -= 4
    else:
        for row in range(0, count, LANES):
            store(splat(0.0), out, line, at + row)
    while slot >= 4:
        four = _columns_from((0, 1, 2, 3), slot, sources, scaling, factors, k, start)
        for row in range(0, count, _LINE):
            _add_line(four, opaque(row), out, line, at)
        slot -= 4
    while slot >= 1:
        one = _columns_from((0,), slot, sources, scaling, factors, k, start)
        for row in range(0, count, _LINE):
            _add_line(one, opaque(row), out, line, at)
        slot -= 1
    checks, constant = splat(0.0), factors[k, 0]
    for row in range(0, count, LANES):
        total = load(out, line, at + row) + constant
        store(total, out, line, at + row)
        checks = checks + total * 0.0
    return checks


@traced
def scaled_strip(address: Any, gain: Any, offset: Any) -> Any:
    return [multiply_add(contiguous64(address + 8 * lane), gain, offset) for lane in range(0, ROW_STEP, LANES)]


@inner
def row_major_columns(plan: Plan) -> int:
    """How many neighbouring float64 columns are the features, if only contiguous targets follow them. Otherwise 0."""
    count = 0
    if len(plan.slots) != plan.width - 1 or len(plan.order) or plan.weight_slot:
        return 0
    for j in range(len(plan.slots)):
        if plan.slots[j] != 1 + j:
            return 0
        if j == count and plan.columns[j, READER] == QUAD64 and plan.columns[j, RUN_BEFORE] == j:
            count += 1
        elif plan.columns[j, READER] != CONTIGUOUS64:
            return 0
    return count


def _unless_past(slot: Any, last: Any, factor: Any) -> Any:
    return Value(builder().select(builder().icmp_signed("<=", slot.raw, last.raw), factor.raw, ir.F64(0.0)))


@traced
def _add_quad(sums: Any, source: Any, stride: Any, scaling: Any, factors: Any, k: Any, first: Any, last: Any) -> Any:
    """Add the multiples of the four slots from `first` on, from the `last` of them that counts downwards."""
    scale = get_quad(scaling, GAIN, first), get_quad(scaling, OFFSET, first)
    own = [_unless_past(first + j, last, factors[k, first + j]) for j in range(QUAD)]
    result = []
    for total in sums:
        vectors = transposed64_rows([source + stride * lane for lane in range(LANES)], scale)
        for j in reversed(range(QUAD)):
            total = multiply_add(vectors[j], own[j], total)
        result.append(total)
        source = opaque(source + stride * LANES)
    return result


@traced
def _prefetch_quad(address: Any, step: Any, is_near: Any) -> None:
    """Four columns' share of a strip's memory. It is a line for every two rows, if the rows have no gaps."""
    prefetch_each([address + step * k for k in range(ROW_STEP // 2)], is_near)


@inner
def combine_row_major(plan: Plan, count: int, factors: np.ndarray, k: int, start: int) -> Any:
    """The strip `factors[k] @ slots` from row `start` on, given the `count` of `row_major_columns`."""
    columns, scaling, sums, slot = plan.columns, plan.scaling, zero_strip(), factors.shape[1] - 1
    while slot > count:
        strip = scaled_strip(
            item(columns, slot - 1, ADDRESS) + 8 * start, item(scaling, GAIN, slot), item(scaling, OFFSET, slot)
        )
        sums, slot = add_multiple(sums, strip, item(factors, k, slot)), opaque(slot - 1)
    stride, step = item(columns, 0, STRIDE), item(columns, 0, STEP)
    source = item(columns, 0, ADDRESS) + start * stride
    ahead = source + plan.lead * stride
    while slot > 0:
        first = max(1, slot - (QUAD - 1))
        sums = _add_quad(sums, source + 8 * (first - 1), stride, scaling, factors, k, first, slot)
        _prefetch_quad(ahead, step * 8 // LANES, plan.is_near)
        slot, ahead = opaque(slot - QUAD), ahead + QUAD * UNROLL * step
    return add_multiple(sums, ones_strip(), item(factors, k, 0))


@traced
def ones_strip() -> Any:
    return [splat(1.0)] * UNROLL


@inner
def find_sources(plan: Plan, sources: np.ndarray) -> bool:
    """Write each slot's address. Returns whether all are contiguous float64 inputs, without weights."""
    if len(plan.slots) != plan.width - 1 or len(plan.order) or plan.weight_slot:
        return False
    for j in range(len(plan.slots)):
        if plan.slots[j] >= plan.width or plan.columns[j, READER] != CONTIGUOUS64:
            return False
        sources[plan.slots[j]] = plan.columns[j, ADDRESS]
    return True
