"""Sums for each key, from rows in any order. They are double-double, since the rows will not be seen again.

`sums` is `(keys, 2, entries)`, padded to whole vectors. `anchors` is `(keys, width)`, and has 1 for the constant once a
key has a row. While rows are being added, it has the weight of the anchor's row instead.

The sums of many keys fit in no cache, so rows are first sorted into partitions of neighbouring keys.
"""

from typing import Any

import numpy as np

from ..codegen.arrays import Bools1, Floats1, Floats2, Floats3, Indices1, Ints1, Ints2
from ..codegen.exact import add, loose_product, two_sum
from ..codegen.jit import inner, kernel
from ..codegen.lanes import get, like, put, times
from ..codegen.simd import (
    assume_equal,
    item,
    lane_numbers,
    lane_sum,
    load,
    load_at,
    multiply_add,
    prefetch_near,
    splat,
    store,
    store_at,
    transposed,
    vector_of,
    where_less,
)
from ..codegen.trace import LANES, builder, traced
from .entries import Mover, add_moved, clear

STRIP = 32
_PITCH = STRIP + LANES


@kernel
def count_partitions(codes: Indices1, bits: int, counts: Ints1) -> None:
    for row in range(len(codes)):
        counts[np.uint64(codes[row] >> bits)] += 1


@traced
def _place(value: Any, out: Any, place: Any) -> None:
    builder().store(value.raw, out.pointer(place))
    prefetch_near(out.address(place + 8))


@kernel
def partition_rows(
    tile: Floats2, slots: Ints2, codes: Indices1, bits: int, nexts: Ints1, places: Ints1, out: Floats2, out_codes: Ints1
) -> None:
    """Copy each row to the next place of its partition, `code >> bits`. `slots` pairs the tile's with `out`'s."""
    for row in range(len(codes)):
        partition = np.uint64(codes[row] >> bits)
        places[row] = nexts[partition]
        nexts[partition] += 1
        _place(np.int64(codes[row]), out_codes, places[row])
    for k in range(len(slots)):
        source, target = slots[k, 0], out[slots[k, 1]]
        for row in range(len(codes)):
            _place(item(tile, source, row), target, item(places, row))


@traced
def _add_square(local: Any, sides: Any, first: Any, at: Any, addresses: Any, length: Any) -> None:
    """LANES entries of LANES rows. Products are formed across the rows, and added across the entries."""
    planes = [local.address(part, 0, at) for part in (0, 1)]
    pairs = [
        [[load_at(plane + sides[2 * (first + k) + side]) for plane in planes] for side in (0, 1)] for k in range(LANES)
    ]
    highs, lows = (transposed(part) for part in zip(*(loose_product(*pair) for pair in pairs), strict=True))
    for k, term in enumerate(zip(highs, lows, strict=True)):
        own, later = ([addresses[at + row] + 8 * (first + part * length) for part in (0, 1)] for row in (k, k + STRIP))
        for vector, address, ahead in zip(add(list(map(load_at, own)), term), own, later, strict=True):
            store_at(vector, address)
            prefetch_near(ahead)


@traced
def _locate(sums: Any, anchors: Any, code: Any) -> Any:
    prefetch_near(anchors.address(code, 0))
    prefetch_near(anchors.address(code, anchors.shape[1] - 1))
    return sums.address(code, 0, 0)


@traced
def _anchors_of(anchors: Any, starts: Any, at: Any, slot: Any) -> Any:
    return vector_of(anchors.flat[starts[at + k] + slot] for k in range(LANES))


@traced
def _take(rows: Any, slot: Any, row: Any) -> Any:
    prefetch_near(rows.address(slot, row + 2 * STRIP))
    return load(rows, slot, row)


@inner
def _localize(
    rows: np.ndarray,
    start: int,
    count: int,
    remainders: np.ndarray,
    anchors: np.ndarray,
    starts: np.ndarray,
    products: np.ndarray,
    local: np.ndarray,
) -> float:
    """Fill `local` with the rows less their anchors, which begin at `starts`. Returns 0, unless a value is bad."""
    width, check = len(remainders), splat(0.0)
    for at in range(0, count, LANES):
        weight = where_less(lane_numbers() + float(at), float(count), _take(rows, 0, start + at), 0.0)
        check = multiply_add(weight, 0.0, check) + where_less(weight, 0.0, 1.0, 0.0)
        factor = like(local, weight, 0.0)
        put(like(local, where_less(0.0, weight, 1.0, 0.0), 0.0), local, 0, at)
        put(factor, local, width, at)
        for slot in range(1, width):
            high, low = two_sum(_take(rows, slot, start + at), 0.0 - _anchors_of(anchors, starts, at, slot))
            if item(remainders, slot):
                high, low = two_sum(high, low + _take(rows, item(remainders, slot), start + at))
            value = like(local, where_less(0.0, weight, high, 0.0), where_less(0.0, weight, low, 0.0))
            weighted = times(value, factor)
            put(value, local, slot, at)
            put(weighted, local, width + slot, at)
            check = check + value[0] * weighted[0] * 0.0
        for k in range(len(products)):
            value = times(get(local, products[k, 1], at), get(local, products[k, 2], at))
            weighted = times(value, factor)
            put(value, local, products[k, 0], at)
            put(weighted, local, width + products[k, 0], at)
            check = check + value[0] * weighted[0] * 0.0
    return lane_sum(check)


@inner
def _take_anchor(rows: np.ndarray, row: Any, is_scaled: np.ndarray, anchors: np.ndarray, code: Any) -> None:
    anchors[code, 0] = rows[0, row]
    for slot in range(1, anchors.shape[1]):
        anchors[code, slot] = rows[slot, row] if is_scaled[slot] else 0.0


@kernel
def anchor_on_heaviest(
    rows: Floats2,
    codes: Ints1,
    first_row: int,
    stop: int,
    is_scaled: Bools1,
    light: float,
    mover: Mover,
    old_anchor: Floats1,
    old_sums: Floats2,
    anchors: Floats2,
    sums: Floats3,
) -> None:
    """Anchor each key of some partitioned rows on its heaviest, since a light row may lie anywhere.

    A key that has sums keeps its anchor, unless that weighs less than `light` times one of the rows.
    """
    for row in range(first_row, stop):
        code, weight = codes[row], rows[0, row]
        if not weight > anchors[code, 0]:
            continue
        if sums[code, 0, 0] == 0:
            _take_anchor(rows, row, is_scaled, anchors, code)
        elif light * weight > anchors[code, 0]:
            for slot in range(1, len(old_anchor)):
                old_anchor[slot] = anchors[code, slot]
            for k in range(sums.shape[2]):
                old_sums[0, k], old_sums[1, k] = sums[code, 0, k], sums[code, 1, k]
            _take_anchor(rows, row, is_scaled, anchors, code)
            old_anchor[0] = weight  # the constant does not move
            clear(sums[code])
            add_moved(mover, old_sums, old_anchor, anchors[code], 1.0, sums[code])


@kernel
def add_keyed_rows(
    rows: Floats2,
    codes: Ints1,
    first_row: int,
    stop: int,
    remainders: Ints1,
    is_scaled: Bools1,
    products: Ints2,
    sides: Ints1,
    local: Floats3,
    scratch: Ints2,
    anchors: Floats2,
    sums: Floats3,
) -> bool:
    """Add some partitioned rows, which have their weight for the constant, and `remainders` as a `Reader` has.

    `sides` has the offsets in `local`, in bytes, of each entry's two factors. Returns False after a bad value.
    """
    assume_equal(local.shape[2], _PITCH)
    width, addresses, starts = len(remainders), scratch[0], scratch[1]
    for k in range(STRIP):
        addresses[STRIP + k] = _locate(sums, anchors, codes[min(first_row + k, stop - 1)])
    for start in range(first_row, stop, STRIP):
        for k in range(STRIP):
            row = np.uint64(min(start + k, stop - 1))  # a spare lane adds zeros to the last key
            code = np.uint64(codes[row])
            addresses[k], starts[k] = addresses[STRIP + k], codes[row] * width
            addresses[STRIP + k] = _locate(sums, anchors, item(codes, min(start + STRIP + k, stop - 1)))
            if anchors[code, 0] == 0 and rows[0, row] > 0:
                _take_anchor(rows, row, is_scaled, anchors, code)
        count = min(STRIP, stop - start)
        if _localize(rows, start, count, remainders, anchors, starts, products, local) != 0:
            return False
        for at in range(0, count, LANES):
            for first in range(0, sums.shape[2], LANES):
                _add_square(local, sides, first, at, addresses, sums.shape[2])
    return True


@kernel
def add_keyed_sums(
    mover: Mover, old_anchors: Floats2, old_sums: Floats3, factor: float, places: Ints1, anchors: Floats2, sums: Floats3
) -> None:
    """Add `factor` times each key's sums to those at its place. A place without an anchor takes them as they are."""
    for key in range(len(places)):
        place = places[key]
        if old_anchors[key, 0] == 0:
            continue
        if anchors[place, 0] == 0:
            for slot in range(anchors.shape[1]):
                anchors[place, slot] = old_anchors[key, slot]
            for k in range(0, sums.shape[2], LANES):
                store(load(old_sums, key, 0, k), sums, place, 0, k)
                store(load(old_sums, key, 1, k), sums, place, 1, k)
        else:
            add_moved(mover, old_sums[key], old_anchors[key], anchors[place], factor, sums[place])
