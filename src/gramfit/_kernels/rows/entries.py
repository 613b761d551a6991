"""Rows that are a few dense slots and a few entries among many design columns, and their linear passes."""

from typing import Any, NamedTuple

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Indices1, Indices2, Ints1, Ints2
from ..codegen.exact import two_sum
from ..codegen.jit import inner, kernel
from ..codegen.simd import (
    ROW_STEP,
    STRIP_PITCH,
    assume_equal,
    item,
    lane_sum,
    load,
    multiply_add,
    opaque,
    prefetch_near,
    splat,
    store,
    vector_of,
    where_equal,
    zero_strip,
)
from ..codegen.trace import LANES, traced
from .apply import dot, write_strip
from .tile import Plan, add_multiple, fill_strip, store_strip, strip_of
from .weights import weight_tile

GROUP, OFFSET, SOURCE, MULTIPLIER = range(4)
_AHEAD = 2 * ROW_STEP  # rows between a value's prefetch and its use


class Entries(NamedTuple):
    """The entries of some rows, with a strip of rows to spare. Those of the same banded terms share a key.

    In a row, an entry's design column is `columns[OFFSET + keys[GROUP, row]]`. Its value is `values[SOURCE, row]`,
    which is NaN if the row is bad, times the dense slot MULTIPLIER.
    """

    table: Ints2  # (entries, 4): GROUP to MULTIPLIER
    columns: Ints1
    dense_columns: Ints1  # the design column of each dense slot
    first_slot: int  # of the entries, in a tile
    keys: Ints2
    values: Floats2


@kernel
def indicator_bands(codes: Ints1 | Indices1, places: Ints1, marks: Floats1, firsts: Ints1, values: Floats1) -> None:
    """Look up each code's place and mark. Both tables start with those of the code -1."""
    for row in range(len(codes)):
        code = np.uint64(codes[row] + 1)
        firsts[row] = places[code]
        values[row] = marks[code]


@traced
def _prefetch_ahead(array: Any, line: Any, row: Any) -> None:
    for lane in range(0, ROW_STEP, 8):
        prefetch_near(array.address(line, row + lane + _AHEAD))


@traced
def _store_entry(table: Any, number: Any, values: Any, row: Any, tile: Any, slot: Any) -> None:
    source, multiplier = table[number, SOURCE], table[number, MULTIPLIER]
    _prefetch_ahead(values, source, row)
    for lane in range(0, ROW_STEP, LANES):
        value = load(values, source, row + lane) * load(tile, multiplier, lane)
        store(where_equal(load(tile, 0, lane), 0.0, 0.0, value), tile, slot, lane)


@inner
def fill_entries(entries: Entries, row: int, tile: np.ndarray) -> None:
    """Add the entries' values to a strip whose dense slots are filled and weighted. A row that is absent gets zeros."""
    for group in range(len(entries.keys)):
        _prefetch_ahead(entries.keys, opaque(group), row)
    number = 0
    while number < len(entries.table):
        _store_entry(entries.table, number, entries.values, row, tile, entries.first_slot + number)
        number = opaque(number + 1)


@traced
def _add_entry(sums: Any, tile: Any, slot: Any, factors: Any, k: Any, place: Any, columns: Any, keys: Any) -> Any:
    (offset, group, row), result = place, []
    for first, total in zip(range(0, ROW_STEP, LANES), sums, strict=True):
        own = vector_of(factors[k, columns[offset + keys[group, row + first + lane]]] for lane in range(LANES))
        result.append(multiply_add(load(tile, slot, first), own, total))
    return result


@inner
def _combine(entries: Entries, row: int, tile: np.ndarray, factors: np.ndarray, k: int) -> Any:
    """The strip `factors[k] @ design_columns`. The constant comes last: it may dwarf the other terms."""
    sums, table = zero_strip(), entries.table
    for number in range(len(table)):
        place = item(table, number, OFFSET), item(table, number, GROUP), row
        sums = _add_entry(sums, tile, entries.first_slot + number, factors, k, place, entries.columns, entries.keys)
    slot = len(entries.dense_columns) - 1
    while slot >= 0:
        sums = add_multiple(sums, strip_of(tile, slot), item(factors, k, item(entries.dense_columns, slot)))
        slot = opaque(slot - 1)
    return sums


@kernel
def predict_banded(
    plan: Plan, tile: Floats2, entries: Entries, first: int, n_rows: int, factors: Floats2, out: Floats2, offset: int
) -> float:
    """Write `factors @ design_columns` to `out` from `offset` on, for rows whose entries start at `first`.

    Returns NaN if any result is not finite.
    """
    assume_equal(tile.shape[1], STRIP_PITCH)
    checks = splat(0.0)
    for start in range(0, n_rows, ROW_STEP):
        count = min(ROW_STEP, n_rows - start)
        fill_strip(plan, start, count, tile, 0, 0)
        fill_entries(entries, first + start, tile)
        for k in range(len(factors)):
            strip = _combine(entries, first + start, tile, factors, k)
            checks = write_strip(strip, count, out, k, offset + start, tile, checks)
    return lane_sum(checks)


@inner
def _add_term(sums: np.ndarray, place: int, term: float) -> None:
    at = np.uint64(place)
    sums[at, 0], error = two_sum(sums[at, 0], term)
    sums[at, 1] += error


@kernel
def sum_banded_residuals(
    plan: Plan, tile: Floats2, entries: Entries, first: int, n_rows: int, factors: Floats2, sums: Floats3
) -> None:
    """For each residual `r = factors[k] @ row`, add `w r²` to the pair `sums[k, 0]`.

    If more pairs follow, add `w r` times each design column to those.
    """
    assume_equal(tile.shape[1], STRIP_PITCH)
    assume_equal(sums.shape[2], 2)
    table, spare = entries.table, len(tile) - 1
    for start in range(0, n_rows, ROW_STEP):
        row = first + start
        fill_strip(plan, start, min(ROW_STEP, n_rows - start), tile, 0, 0)
        if plan.weight_slot:
            weight_tile(plan, ROW_STEP, tile)
        fill_entries(entries, row, tile)
        for k in range(len(factors)):
            residuals, own = _combine(entries, row, tile, factors, k), sums[k]
            _add_term(own, 0, lane_sum(dot(residuals, residuals)))
            if len(own) == 1:
                continue
            for slot in range(plan.width):
                _add_term(own, 1 + entries.dense_columns[slot], lane_sum(dot(residuals, strip_of(tile, slot))))
            store_strip(residuals, tile, spare, 0)
            for number in range(len(table)):
                offset, group, slot = table[number, OFFSET], table[number, GROUP], entries.first_slot + number
                for lane in range(ROW_STEP):
                    column = item(entries.columns, offset + item(entries.keys, group, row + lane))
                    _add_term(own, 1 + column, item(tile, spare, lane) * item(tile, slot, lane))


@kernel
def add_half_gram(columns: Ints2 | Indices2, values: Floats2, factors: Floats1, half: Floats2) -> None:
    """Add to `half` so that `half + half.T` gains the Gram of some rows, each times its factor.

    A row is its `values` in its `columns`.
    """
    for row in range(len(factors)):
        for a in range(columns.shape[1]):
            own, line = item(values, row, a) * factors[row] * factors[row], np.uint64(columns[row, a])
            for b in range(np.uint64(a)):
                half[line, np.uint64(columns[row, b])] += own * values[row, b]
            half[line, line] += 0.5 * own * item(values, row, a)
