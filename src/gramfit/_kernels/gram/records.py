"""The float64 Gram of rows that are a few dense slots and a few entries among many design columns.

The dense slots' own products are summed as in `narrow`. All others belong to a pair of groups of entries, or to one
group and the dense slots. Rows that agree in the pair's keys have their products in the same cells, so each such key
has a record of quads, which takes a row in a few aligned instructions. A record counts its rows, and after a short run
it is added to a total in double-double. So the rounding grows neither with the rows nor with one level's share of them.
"""

from typing import Any, NamedTuple

from numpy import int64, uint64

from ..codegen.arrays import Bytes1, Floats2, Floats3, Ints1, Ints2
from ..codegen.exact import add
from ..codegen.jit import inner, kernel
from ..codegen.quads import QUAD, get_quad, put_quad, zero_quad
from ..codegen.simd import (
    ROW_STEP,
    STRIP_PITCH,
    assume_equal,
    item,
    load,
    multiply_add,
    opaque,
    reinterpret,
    settle,
    store,
    transposed,
)
from ..codegen.trace import LANES, Value, broadcast, builder, ir, traced
from ..rows.entries import OFFSET, Entries, fill_entries
from ..rows.partials import flush, fold, take
from ..rows.tile import Plan, fill_strip
from ..rows.weights import add_weights, close_tally, no_tally, weight_tile
from .narrow import SPAN, add_strip, share_lines

_RUN = 128  # rows that a record takes in float64: a power of two, near the number in a lane of `narrow`
_LOW_BITS = 2**32 - 1
# A pair's key is `STRIDE × the key of LEFT + the key of RIGHT`. Its records have SIZE quads, which its steps fill.
LEFT, RIGHT, STRIDE, N_KEYS, FIRST_QUAD, SIZE, FIRST_STEP, N_STEPS = range(8)
# A step multiplies COUNT slots from SLOT on, each by the quad LINE, whose first FILLED numbers count.
SLOT, COUNT, LINE, FILLED = range(4)
COUNTS = 4, 2, 1


class Records(NamedTuple):
    """Where each product of a row is summed."""

    pairs: Ints2  # LEFT to N_STEPS
    steps: Ints2  # SLOT to FILLED
    lines: Ints1  # the first slot of each quad of slots that is transposed


class RecordSums(NamedTuple):
    """One chunk's sums. All start as zeros."""

    counts: Bytes1  # of the rows in each record's run, at its first quad
    runs: Floats2  # (quads, QUAD)
    totals: Floats2  # (quads, 2 × QUAD): the high parts, and then the low
    dense: Floats2  # a pair of the sums of `narrow`, with its tallies


@traced
def _transpose(tile: Any, slot: Any, lines: Any, first: Any) -> None:
    for row in range(0, ROW_STEP, QUAD):
        for k, quad in enumerate(transposed([get_quad(tile, slot + k, row) for k in range(QUAD)])):
            put_quad(quad, lines, first + row + k, 0)


@traced
def _close_run(runs: Any, totals: Any, place: Any) -> None:
    total = add([get_quad(totals, place, part * QUAD) for part in range(2)], (get_quad(runs, place, 0), zero_quad()))
    for part in range(2):
        put_quad(total[part], totals, place, part * QUAD)
    put_quad(zero_quad(), runs, place, 0)


@traced
def _add_products(offsets: Any, slot: Any, line: Any, at: Any, arrays: Any, counted: Any) -> Any:
    """One step for a strip. It has as many slots as there are `offsets`.

    If `counted` holds the records' counts, each row is counted too, and all the bits of those counts come back.
    """
    (tile, lines, runs, places), bits = arrays, ir.IntType(8)(0)
    flat = runs.flat
    for row in range(ROW_STEP):
        start, quad = places[row], get_quad(lines, line * ROW_STEP + row, 0)
        totals = [get_quad(flat, start + (at + k) * QUAD) for k in range(len(offsets))]
        for k, total in enumerate(totals):
            put_quad(multiply_add(quad, tile[slot + k, row], total), flat, start + (at + k) * QUAD)
        for counts in counted:
            count = builder().add(builder().load(pointer := counts.pointer(start >> 2)), bits.type(1))
            builder().store(count, pointer)
            bits = builder().or_(bits, count)
    return Value(builder().zext(bits, ir.I64))


@traced
def _place_rows(pair: Any, keys: Any, first: Any, places: Any) -> None:
    """Write where each row's record starts, counted in numbers. Products of 32 bits are one instruction."""
    size, start = pair[SIZE] * QUAD, pair[FIRST_QUAD] * QUAD
    sides = (pair[LEFT], pair[STRIDE] * size), (pair[RIGHT], size)
    for lane in range(0, ROW_STEP, LANES):
        place = start
        for group, step in sides:
            steps = Value(broadcast(step, ir.INTEGER_VECTOR)) & _LOW_BITS
            place = (reinterpret(load(keys, group, first + lane), ir.INTEGER_VECTOR) & _LOW_BITS) * steps + place
        store(reinterpret(place, ir.VECTOR), places, lane)
    settle([])


@inner
def _add_step(steps: Any, step: int, at: int, arrays: Any, counted: Any) -> int:
    slot, count, line = item(steps, step, SLOT), item(steps, step, COUNT), item(steps, step, LINE)
    if count == 4:
        return _add_products((0, 1, 2, 3), slot, line, at, arrays, counted)
    if count == 2:
        return _add_products((0, 1), slot, line, at, arrays, counted)
    return _add_products((0,), slot, line, at, arrays, counted)


@inner
def _add_pair(pair: Any, steps: Any, tile: Any, lines: Any, sums: RecordSums, places: Any) -> None:
    """Add a strip to its records, and close the runs that are then long enough."""
    first, arrays, at = pair[FIRST_STEP], (tile, lines, sums.runs, places), 0
    bits = _add_step(steps, first, 0, arrays, (sums.counts,))
    for step in range(first + 1, first + pair[N_STEPS]):
        at += item(steps, step - 1, COUNT)
        _add_step(steps, step, at, arrays, ())
    if bits >= _RUN:
        for lane in range(ROW_STEP):
            start = uint64(places[lane] >> 2)
            if sums.counts[start] >= _RUN:
                sums.counts[start] = 0
                for quad in range(pair[SIZE]):
                    _close_run(sums.runs, sums.totals, opaque(int64(start) + quad))


@kernel
def sum_records(
    plan: Plan,
    scratch: tuple[Floats2, Floats2, Ints1],
    entries: Entries,
    first: int,
    n_rows: int,
    narrow: tuple[Floats2, Ints2, Floats3],
    records: Records,
    sums: RecordSums,
) -> None:
    """Add the plan's rows, whose entries start at `first`.

    The scratch is a tile of one strip, a quad for each line and row of it, and a place for each row.
    `narrow` has what that kernel sums in, and one chunk of partial sums.
    """
    (tile, lines, places), (vectors, fetched, partial) = scratch, narrow
    assume_equal(tile.shape[1], STRIP_PITCH)
    assume_equal(lines.shape[1], QUAD)
    assume_equal(sums.runs.shape[1], QUAD)
    unfetched = share_lines(plan, fetched)
    for low in range(0, n_rows, SPAN):
        stop, tally = min(low + SPAN, n_rows), no_tally()
        for start in range(low, stop, ROW_STEP):
            fill_strip(plan, start, min(ROW_STEP, stop - start), tile, 0, unfetched)
            if plan.weight_slot:
                weight_tile(plan, ROW_STEP, tile)
                tally = add_weights(tally, plan, ROW_STEP, tile)
            fill_entries(entries, first + start, tile)
            add_strip(plan.width, plan.is_near, tile, vectors, fetched, start)
            for line in range(len(records.lines)):
                _transpose(tile, item(records.lines, line), lines, opaque(line * ROW_STEP))
            for number in range(len(records.pairs)):
                pair = records.pairs[number]
                _place_rows(pair, entries.keys, first + start, places)
                _add_pair(pair, records.steps, tile, lines, sums, places)
        for entry in range(0, len(vectors), LANES):
            flush(take(vectors, entry), partial, 0, entry)
        close_tally(tally, plan, stop - low, partial, 0)
        fold(partial, sums.dense)


@inner
def _design_column(entries: Entries, slot: int, key: int) -> int:
    if slot < entries.first_slot:
        return entries.dense_columns[slot]
    return entries.columns[entries.table[slot - entries.first_slot, OFFSET] + key]


@inner
def _spread_step(entries: Entries, step: Any, line: int, keys: Any, sums: RecordSums, place: int, gram: Any) -> None:
    left_key, right_key, is_one_group = keys
    for k in range(step[COUNT]):
        slot, at = step[SLOT] + k, place + k
        i = _design_column(entries, slot, left_key)
        for lane in range(step[FILLED]):
            if is_one_group and line + lane < slot and line >= entries.first_slot:
                continue  # a group's product with itself has each cell twice
            j = _design_column(entries, line + lane, right_key)
            total = add((sums.totals[at, lane], sums.totals[at, QUAD + lane]), (sums.runs[at, lane], 0.0))
            gram[0, i, j], gram[1, i, j] = gram[0, j, i], gram[1, j, i] = add((gram[0, i, j], gram[1, i, j]), total)


@kernel
def spread_records(entries: Entries, records: Records, sums: RecordSums, gram: Floats3) -> None:
    """Add a chunk's records to their cells of the symmetric pair `gram`."""
    for number in range(len(records.pairs)):
        pair = records.pairs[number]
        stride = pair[STRIDE]
        for key in range(pair[N_KEYS]):
            keys = (key // stride, key % stride, False) if stride else (key, key, True)
            place = pair[FIRST_QUAD] + key * pair[SIZE]
            for own in range(pair[FIRST_STEP], pair[FIRST_STEP] + pair[N_STEPS]):
                step = records.steps[own]
                _spread_step(entries, step, records.lines[step[LINE]], keys, sums, place, gram)
                place += step[COUNT]
