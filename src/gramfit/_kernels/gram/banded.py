"""The Gram of rows that are a few dense slots and a few entries among many design columns, in double-double.

Each entry's products with all the dense slots are a short run of vectors in `cross`. Its products with the other
entries go to the upper triangle of `gram`, a cell at a time. The dense slots' own products are summed a vector of rows
at a time, in `squares`. The cost of a row does not depend on the number of design columns.
"""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Ints1
from ..codegen.exact import accumulate_product, add, add_product, multiply, zero_pair
from ..codegen.jit import inner, kernel
from ..codegen.lanes import get, put
from ..codegen.simd import item, load
from ..codegen.trace import LANES, traced
from ..rows.entries import GROUP, MULTIPLIER, OFFSET, SOURCE, Entries
from ..rows.tile import Plan, padded
from .extended import PLANES, fill_extended_tile, load_pair, weight_extended_tile
from .sparse import add_to_cross


@traced
def _add_rows(total: Any, tile: Any, plane: Any, left: Any, right: Any, row: Any) -> Any:
    return accumulate_product(total, load_pair(tile, plane, left, row), load_pair(tile, plane, right, row))


@inner
def _add_squares(plan: Plan, rows: int, tile: np.ndarray, squares: np.ndarray) -> None:
    plane, number = len(tile) // PLANES, 0
    weighted = 2 * plane if plan.weight_slot else 0
    weight_extended_tile(plan, rows, tile)
    for a in range(plan.width):
        for b in range(a + 1):
            total = zero_pair()
            for row in range(0, rows, LANES):
                total = _add_rows(total, tile, plane, a, weighted + b, row)
            put(add(total, get(squares, number, 0)), squares, number, 0)
            number += 1


@inner
def _times(value: tuple[float, float], factor: float) -> tuple[float, float]:
    return value if factor == 1 else multiply(value, (factor, 0.0))


@kernel
def sum_banded_gram(
    plans: tuple[Plan, Plan],
    tile: Floats2,
    entries: Entries,
    first: int,
    n_rows: int,
    lines: Floats3,
    pairs: Floats2,
    columns: Ints1,
    squares: Floats3,
    cross: Floats3,
    gram: Floats3,
) -> None:
    """Add the plan's rows, whose entries start at column `first`.

    `lines` holds a tile's rows side by side, as pairs padded with zeros, and `pairs` and `columns` one row's entries.
    With one entry a row, `gram` has a single column, for its diagonal.
    """
    plan, plane, height = plans[0], len(tile) // PLANES, len(lines)
    table, last = entries.table, gram.shape[2] - 1
    for start in range(0, n_rows, height):
        count = min(height, n_rows - start)
        fill_extended_tile(plans, start, count, tile, 0)
        _add_squares(plan, padded(count), tile, squares)
        for slot in range(plan.width):
            for row in range(count):
                lines[row, 0, slot], lines[row, 1, slot] = tile[slot, row], tile[plane + slot, row]
        for row in range(count):
            weight, dense, column = tile[plan.weight_slot, row], lines[row], first + start + row
            if weight == 0:
                continue
            for a in range(len(table)):
                own = item(entries.columns, table[a, OFFSET] + item(entries.keys, table[a, GROUP], column))
                given, k = item(entries.values, table[a, SOURCE], column), np.uint64(table[a, MULTIPLIER])
                value = _times((dense[0, k], dense[1, k]), given) if k else (given, 0.0)
                pairs[a, 0], pairs[a, 1] = value
                columns[a] = own
                value = _times(value, weight)
                for at in range(0, cross.shape[2], LANES):
                    add_to_cross(cross, own, at, value, (load(dense, 0, at), load(dense, 1, at)))
                for b in range(a + 1):
                    i, j = np.uint64(min(own, columns[b])), np.uint64(min(last, max(own, columns[b])))
                    total = gram[0, i, j], gram[1, i, j]
                    gram[0, i, j], gram[1, i, j] = add_product(total, value, (pairs[b, 0], pairs[b, 1]))
