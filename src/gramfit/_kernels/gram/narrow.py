"""The fast pass for a few dozen slots: one strip at a time, with a vector of sums per entry in the first-level cache.

Nothing is summed over lanes until a span of strips ends, so the tile can be as short as even prefetching needs.

Layout contract. The first `width % PANEL` slots are loose, and the others form panels. The sums are listed in the order
of use: the loose slots' triangle, and then for each panel its own triangle and its products with each earlier slot.
"""

import functools
from typing import Any

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Ints1, Ints2
from ..codegen.jit import inner, kernel
from ..codegen.simd import (
    ROW_STEP,
    STRIP_PITCH,
    UNROLL,
    address_at,
    assume_equal,
    load,
    load_at,
    multiply_add,
    next_task,
    opaque,
    prefetch_each,
    store,
    store_at,
)
from ..codegen.trace import LANES, traced
from ..rows.partials import flush, take
from ..rows.tile import STRIDE, Plan, fill_strip, share_of_rows, strip_of
from ..rows.weights import add_weights, close_tally, no_tally, weight_tile

PANEL = 3  # slots whose strips are held in registers: with their sums and one operand, all 16 of AVX2
SPAN = 31 * ROW_STEP  # bounds a vector's rounding, and fits in a tally
_BYTES = 8 * LANES


def entry_count(width: int) -> int:
    """The number of sums, in whole vectors."""
    return -(-width * (width + 1) // 2 // LANES) * LANES


@functools.cache
def entry_numbers(width: int) -> np.ndarray:
    """The position of each entry of the Gram among the sums."""
    loose = width % PANEL
    pairs = [(a, b) for a in range(loose) for b in range(a + 1)]
    for first in range(loose, width, PANEL):
        panel = range(first, first + PANEL)
        pairs += [(a, b) for a in panel for b in range(first, a + 1)] + [(a, b) for b in range(first) for a in panel]
    numbers, (left, right) = np.empty((width, width), np.intp), np.transpose(pairs)
    numbers[left, right] = numbers[right, left] = np.arange(len(pairs))
    return numbers


@traced
def _add_dots(strips: Any, other: Any, sums: Any) -> Any:
    """Add each strip's product with the other to the sums at an address. Returns the address after them."""
    totals = [load_at(sums + _BYTES * a) for a in range(len(strips))]
    for k, vector in enumerate(other):
        totals = [multiply_add(strip[k], vector, total) for strip, total in zip(strips, totals, strict=True)]
    for a, total in enumerate(totals):
        store_at(total, sums + _BYTES * a)
    return sums + _BYTES * len(strips)


@traced
def _add_triangle(strips: Any, sums: Any) -> Any:
    for a, strip in enumerate(strips):
        sums = _add_dots(strips[: a + 1], strip, sums)
    return sums


@traced
def _panel_at(tile: Any, first: Any) -> Any:
    return [strip_of(tile, first + a) for a in range(PANEL)]


@traced
def _prefetch_line(lines: Any, number: Any, start: Any, is_near: Any) -> None:
    prefetch_each([lines.flat[number] + start * lines.flat[number + 1]], is_near)


@inner
def share_lines(plan: Plan, lines: np.ndarray) -> int:
    """Give each product of a panel and a slot a line to prefetch. Returns how many columns that covers."""
    columns, calls = plan.columns, 0
    for first in range(plan.width % PANEL, plan.width, PANEL):
        calls += first
    covered = min(len(columns) * 3 // 4, calls // UNROLL)  # the copy keeps a share, as it takes a share of the time
    for number in range(calls):
        line = number * covered * UNROLL // calls
        address, step = share_of_rows(columns, line // UNROLL, plan.lead + ROW_STEP, UNROLL)
        lines[number, 0], lines[number, 1] = address + line % UNROLL * step, columns[line // UNROLL, STRIDE]
    return covered


@inner
def add_strip(width: int, is_near: bool, tile: np.ndarray, sums: np.ndarray, lines: np.ndarray, start: int) -> None:
    """Add the products of a strip's first `width` slots to the sums, and prefetch the `lines` of later rows."""
    loose = width % PANEL
    address, line, first = address_at(sums, 0, 0), 0, loose
    if loose == 1:
        address = _add_triangle((strip_of(tile, 0),), address)
    elif loose == 2:
        address = _add_triangle((strip_of(tile, 0), strip_of(tile, 1)), address)
    while first < width:
        panel, slot = _panel_at(tile, first), 0
        address = _add_triangle(panel, address)
        while slot < first:
            address = _add_dots(panel, strip_of(tile, slot), address)
            _prefetch_line(lines, line, start, is_near)
            slot, line = opaque(slot + 1), line + 2
        first = opaque(first + PANEL)


@kernel
def sum_narrow_gram(
    counter: Ints1,
    scratch: tuple[Floats2, Floats2, Ints2],
    plan: Plan,
    bounds: Ints1,
    partial: Floats3,
) -> None:
    """Sum the float64 Gram of a few columns, with a vector of sums for each entry.

    The scratch is a tile of one strip, and for each entry a zero vector and two integers.
    """
    tile, sums, lines = scratch
    assume_equal(tile.shape[1], STRIP_PITCH)
    unfetched = share_lines(plan, lines)
    while True:
        chunk = next_task(counter)
        if chunk >= len(bounds) - 1:
            break
        for first in range(bounds[chunk], bounds[chunk + 1], SPAN):
            stop, tally = min(first + SPAN, bounds[chunk + 1]), no_tally()
            for start in range(first, stop, ROW_STEP):
                fill_strip(plan, start, min(ROW_STEP, stop - start), tile, 0, unfetched)
                if plan.weight_slot:
                    weight_tile(plan, ROW_STEP, tile)
                    tally = add_weights(tally, plan, ROW_STEP, tile)
                add_strip(plan.width, plan.is_near, tile, sums, lines, start)
            for entry in range(0, len(sums), LANES):
                flush(take(sums, entry), partial, chunk, entry)
            close_tally(tally, plan, stop - first, partial, chunk)


@traced
def _store_scaled(columns: Any, column: Any, factors: Any, start: Any, tile: Any) -> None:
    for lane in range(0, ROW_STEP, LANES):
        store(load(columns, column, start + lane) * load(factors, start + lane), tile, column, lane)


@kernel
def sum_scaled_gram(
    columns: Floats2, factors: Floats1, scratch: tuple[Floats2, Floats2, Ints2], partial: Floats3
) -> None:
    """Add the Gram of a few columns, `(columns, rows)`, with each row times its factor, to one chunk's sums."""
    tile, sums, lines = scratch
    assume_equal(tile.shape[1], STRIP_PITCH)
    for number in range(len(lines)):  # each prefetches one of two cache lines of a column, 64 rows ahead
        lines[number, 0] = address_at(columns, number % len(columns), 0) + 64 * (8 + number // len(columns) % 2)
        lines[number, 1] = 8
    for first in range(0, len(factors), SPAN):
        for start in range(first, min(first + SPAN, len(factors)), ROW_STEP):
            for column in range(len(columns)):
                if start + ROW_STEP <= len(factors):
                    _store_scaled(columns, opaque(column), factors, start, tile)
                    continue
                for row in range(start, start + ROW_STEP):
                    tile[column, row - start] = columns[column, row] * factors[row] if row < len(factors) else 0.0
            add_strip(len(columns), True, tile, sums, lines, start)
        for entry in range(0, len(sums), LANES):
            flush(take(sums, entry), partial, 0, entry)
