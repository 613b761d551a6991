"""Read a stretch of rows less an anchor. That is one of the fit's own rows, so no row outside it costs digits."""

from typing import Any, NamedTuple

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Ints1, Ints2
from ..codegen.exact import add, two_sum
from ..codegen.jit import inner, subroutine
from ..codegen.lanes import get, like, plus, plus_product, put, times
from ..codegen.simd import (
    UNROLL,
    counting_from,
    item,
    lane_numbers,
    lane_sum,
    load,
    multiply_add,
    opaque,
    reduce_lanes,
    splat,
    store,
    where_equal,
    where_less,
)
from ..codegen.trace import LANES, traced
from ..rows.tile import Plan, fill_tile, padded
from .entries import LEFT, RIGHT

FIRST, STOP, SKIPPED = range(3)


class Reader(NamedTuple):
    """A tile, whose last slot is each row's weight or 0 if it is left out, and room for some of its rows."""

    plan: Plan  # without products: they are formed about the anchor
    products: Ints2
    remainders: Ints1  # for each slot, the one that holds what float64 rounded off its integers, or 0
    entries: Ints2  # the sums to form, as `entries` describes them
    n_rows: int
    n_features: int
    is_anchored: bool
    is_plain: bool  # no weights, fading or remainders, so only the first `width` local rows are filled
    tile: Floats2
    held: Ints1  # the FIRST and STOP of the tile's rows, and whether a row with weight was ever SKIPPED
    local: Floats2 | Floats3  # the slots about the anchor, those times the weights, 1 for a row that counts, its fading
    totals: Floats2  # (2, entries + ROW_STEP) zeros


@subroutine
def _refill(reader: Reader, start: int) -> None:
    plan, tile = reader.plan, reader.tile
    count, skipped = min(tile.shape[1] - LANES, reader.n_rows - start), splat(0.0)
    fill_tile(plan, start, count, tile, 0)
    for row in range(0, padded(count), LANES):
        weight = load(tile, plan.weight_slot, row)  # without weights, the constant
        check = weight * 0.0
        slot = 1
        while slot < plan.width:
            check, slot = multiply_add(load(tile, slot, row), 0.0, check), opaque(slot + 1)
        kept = where_less(check, weight, weight, 0.0)
        skipped = skipped + where_equal(kept, weight, 0.0, 1.0)
        store(kept, tile, len(tile) - 1, row)
    reader.held[FIRST], reader.held[STOP] = start, start + count
    reader.held[SKIPPED] |= lane_sum(skipped) > 0


@inner
def fetch(reader: Reader, start: int, stop: int) -> int:
    """Read these rows into the tile, unless it holds them. Returns the first one's place in it."""
    if start < reader.held[FIRST] or min(stop, reader.n_rows) > reader.held[STOP]:
        _refill(reader, start)
    return start - reader.held[FIRST]


@inner
def find_anchor(reader: Reader, first: int, stop: int, step: int) -> int:
    """The first of these places in the tile whose row counts, or -1."""
    for row in range(first, stop, step):
        if reader.tile[len(reader.tile) - 1, row] > 0:
            return row
    return -1


@inner
def find_heaviest(reader: Reader, first: int, stop: int) -> int:
    """The first of these places in the tile whose row has the most weight."""
    weights, best = reader.tile[len(reader.tile) - 1], first
    for row in range(first + 1, first + 1 if reader.is_plain else stop):
        if weights[row] > weights[best]:
            best = row
    return best


@inner
def copy_anchor(reader: Reader, row: int, anchor: np.ndarray) -> None:
    if reader.is_anchored:
        for slot in range(1, len(anchor)):
            anchor[slot] = reader.tile[slot, row]


@traced
def _centered(local: Any, values: Any, anchor: Any, weight: Any) -> Any:
    return like(local, *(where_less(0.0, weight, part, 0.0) for part in two_sum(values, -anchor)))


@inner
def _localize_plain(reader: Reader, offset: int, count: int, anchor: np.ndarray) -> None:
    tile, local, products = reader.tile, reader.local, reader.products
    for at in range(0, count, LANES):
        source, slot = offset + at, 1
        counts = where_less(lane_numbers() + float(at), float(count), load(tile, len(tile) - 1, source), 0.0)
        put(like(local, counts, 0.0), local, 0, at)
        while slot < len(anchor):
            put(_centered(local, load(tile, slot, source), item(anchor, slot), counts), local, slot, at)
            slot = opaque(slot + 1)
        for k in range(len(products)):
            put(times(get(local, products[k, 1], at), get(local, products[k, 2], at)), local, products[k, 0], at)


@subroutine
def localize(reader: Reader, offset: int, count: int, anchor: np.ndarray, fading: np.ndarray) -> None:
    """Fill `local` from `count` of the tile's rows, with their weights times `fading`."""
    if reader.is_plain:
        _localize_plain(reader, offset, count, anchor)
        return
    tile, local, products, width = reader.tile, reader.local, reader.products, len(anchor)
    for at in range(0, count, LANES):
        source = offset + at
        weight = where_less(lane_numbers() + float(at), float(count), load(tile, len(tile) - 1, source), 0.0)
        put(like(local, where_less(0.0, weight, 1.0, 0.0), 0.0), local, 2 * width, at)
        put(like(local, where_less(0.0, weight, load(fading, at), 0.0), 0.0), local, 2 * width + 1, at)
        faded = like(local, weight * load(fading, at), 0.0)
        for slot in range(width):
            value = _centered(local, load(tile, slot, source), anchor[slot], weight)
            if reader.remainders[slot]:
                value = plus(value, _centered(local, load(tile, reader.remainders[slot], source), 0.0, weight))
            put(value, local, slot, at)
            put(times(value, faded), local, width + slot, at)
        for k in range(len(products)):
            value = times(get(local, products[k, 1], at), get(local, products[k, 2], at))
            put(value, local, products[k, 0], at)
            put(times(value, faded), local, width + products[k, 0], at)


@traced
def _sides(local: Any, entries: Any, first: Any) -> Any:
    """The local rows of UNROLL entries. The last entry stands in for those beyond it."""
    numbers = list(counting_from(first, UNROLL, entries.shape[0] - 1))
    return [(entries[k, LEFT], entries[k, RIGHT]) for k in numbers], [like(local, 0.0, 0.0)] * UNROLL


@traced
def _add_products(sums: Any, local: Any, sides: Any, at: Any) -> Any:
    return [plus_product(own, get(local, a, at), get(local, b, at)) for own, (a, b) in zip(sums, sides, strict=True)]


@traced
def _store_totals(sums: Any, totals: Any, first: Any) -> None:
    for k, number in enumerate(reduce_lanes(sums, plus)):
        for part, vector in enumerate(number):
            store(vector, totals, part, first + k * LANES)


@inner
def find_totals(reader: Reader, count: int) -> None:
    """Sum each entry of the local rows into `totals`: several at once, since one would wait on its own additions."""
    local = reader.local
    for first in range(0, len(reader.entries), UNROLL):
        sides, sums = _sides(local, reader.entries, first)
        at = 0
        while at < count:
            sums, at = _add_products(sums, local, sides, at), opaque(at + LANES)
        _store_totals(sums, reader.totals, first)


@inner
def add_totals(reader: Reader, count: int, sums: np.ndarray) -> None:
    """Add each entry of the local rows to the pairs `sums`."""
    find_totals(reader, count)
    for k in range(len(reader.entries)):
        sums[0, k], sums[1, k] = add((sums[0, k], sums[1, k]), (reader.totals[0, k], reader.totals[1, k]))
