"""Sums for each key, from rows in any order. They are double-double, since the rows will not be seen again.

`sums` is `(keys, 2, entries)`, padded to whole vectors. `anchors` is `(keys, width)`, and has 1 for the constant once a
key has a row.
"""

from typing import Any

import numpy as np

from ..codegen.arrays import Bools1, Floats1, Floats2, Floats3, Ints1, Ints2
from ..codegen.exact import add, loose_product, two_sum
from ..codegen.jit import inner, kernel
from ..codegen.lanes import get, like, put, times
from ..codegen.simd import (
    alternate,
    lane_numbers,
    lane_sum,
    load,
    multiply_add,
    prefetch_near,
    splat,
    store,
    where_less,
)
from ..codegen.trace import LANES, traced
from .entries import LEFT, RIGHT, Mover, add_moved

STRIP = 64
LEAD = 24  # rows. The sums of many keys do not fit in any cache


def _transposed(vectors: list[Any]) -> list[Any]:
    for run in (2**level for level in range(LANES.bit_length() - 1)):
        for k in (k for k in range(LANES) if not k & run):
            vectors[k], vectors[k + run] = alternate(vectors[k], vectors[k + run], run)
    return vectors


@traced
def _add_square(local: Any, entries: Any, first: Any, at: Any, codes: Any, row: Any, sums: Any) -> None:
    """LANES entries of LANES rows. Products are formed across the rows, and added across the entries."""
    sides = [[get(local, entries[first + k, side], at) for side in (LEFT, RIGHT)] for k in range(LANES)]
    highs, lows = (_transposed(list(part)) for part in zip(*(loose_product(*pair) for pair in sides), strict=True))
    for k, term in enumerate(zip(highs, lows, strict=True)):
        code, later = codes[row + k], codes[row + (k + LEAD)]
        for part, vector in enumerate(add([load(sums, code, part, first) for part in (0, 1)], term)):
            store(vector, sums, code, part, first)
            prefetch_near(sums.address(later, part, first))


@traced
def _prefetch_anchor(anchors: Any, code: Any) -> None:
    prefetch_near(anchors.address(code, 0))
    prefetch_near(anchors.address(code, anchors.shape[1] - 1))


@inner
def _localize(
    tile: np.ndarray, weight_slot: int, start: int, count: int, products: np.ndarray, local: np.ndarray
) -> float:
    """Turn the negated anchors in `local` into the rows about them. Returns 0, unless one has a bad value."""
    width, check = (local.shape[1] - 2) // 2, splat(0.0)
    for at in range(0, count, LANES):
        weight = where_less(lane_numbers() + float(at), float(count), load(tile, weight_slot, start + at), 0.0)
        check = multiply_add(weight, 0.0, check) + where_less(weight, 0.0, 1.0, 0.0)
        flag, factor = like(local, where_less(0.0, weight, 1.0, 0.0), 0.0), like(local, weight, 0.0)
        put(flag, local, 2 * width, at)
        for slot in range(width):
            high, low = two_sum(load(tile, slot, start + at), load(local, 0, slot, at))
            value = like(local, where_less(0.0, weight, high, 0.0), where_less(0.0, weight, low, 0.0))
            put(value, local, slot, at)
            put(times(value, factor), local, width + slot, at)
        for k in range(len(products)):
            value = times(get(local, products[k, 1], at), get(local, products[k, 2], at))
            put(value, local, products[k, 0], at)
            put(times(value, factor), local, width + products[k, 0], at)
        for slot in range(width):
            check = multiply_add(load(local, 0, slot, at) * load(local, 0, width + slot, at), 0.0, check)
    return lane_sum(check)


@kernel
def add_keyed_rows(
    tile: Floats2,
    weight_slot: int,
    n_rows: int,
    codes: Ints1,
    offsets: Floats1,
    framed: Bools1,
    products: Ints2,
    entries: Ints2,
    local: Floats3,
    anchors: Floats2,
    sums: Floats3,
) -> bool:
    """Add a tile's rows, whose values lack `offsets`. `codes` go on for 2 STRIPs more. False after a bad value."""
    width = len(offsets)
    for start in range(0, n_rows, STRIP):
        count = min(STRIP, n_rows - start)
        for k in range(count):
            row = np.uint64(start + k)
            code = np.uint64(codes[row])
            _prefetch_anchor(anchors, codes[start + k + STRIP])
            if anchors[code, 0] == 0 and tile[weight_slot, row] > 0:
                for slot in range(width):
                    anchors[code, slot] = tile[slot, row] + offsets[slot] if framed[slot] else 0.0
                anchors[code, 0] = 1.0
            local[0, 0, k] = 0.0
            for slot in range(1, width):
                local[0, slot, k] = offsets[slot] - anchors[code, slot]
        if _localize(tile, weight_slot, start, count, products, local) != 0:
            return False
        for at in range(0, count, LANES):
            for first in range(0, sums.shape[2], LANES):
                _add_square(local, entries, first, at, codes, start + at, sums)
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
