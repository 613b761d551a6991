"""Leave-one-out errors for many ridge penalties in one pass: each residual over one minus its row's leverage."""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Ints1
from ..codegen.jit import inner, kernel
from ..codegen.simd import ROW_STEP, UNROLL, lane_sum, load, multiply_add, next_task, splat, store, where_less
from ..codegen.trace import LANES, traced
from .tile import Plan, fill_tile, padded, strip_of
from .weights import weight_tile

PANEL = 4 if LANES == 8 else 2  # matrices have a multiple of this many rows
LEAST_SLACK = 1e-8  # a row whose leverage is closer to 1 is left to the caller


@traced
def _zero_panel() -> Any:
    return [splat(0.0)] * (PANEL * UNROLL)


@traced
def _add_to_panel(sums: Any, matrix: Any, first: Any, source: Any, slot: Any, row: Any) -> Any:
    vectors = strip_of(source, slot, row)
    return [multiply_add(vectors[k % UNROLL], matrix[first + k // UNROLL, slot], total) for k, total in enumerate(sums)]


@traced
def _store_panel(sums: Any, out: Any, first: Any, row: Any) -> None:
    for k, total in enumerate(sums):
        store(total, out, first + k // UNROLL, row + k % UNROLL * LANES)


@inner
def _multiply(matrix: np.ndarray, source: np.ndarray, rows: int, out: np.ndarray) -> None:
    for row in range(0, rows, ROW_STEP):
        for first in range(0, len(matrix), PANEL):
            sums = _zero_panel()
            for slot in range(matrix.shape[1]):
                sums = _add_to_panel(sums, matrix, first, source, slot, row)
            _store_panel(sums, out, first, row)


@kernel
def sum_left_out(
    counter: Ints1,
    tile: Floats2,
    plan: Plan,
    bounds: Ints1,
    root: Floats2,
    gains: Floats2,
    factors: Floats2,
    n_penalties: int,
    scratch: Floats3,
    slack: Floats1,
    partial: Floats3,
) -> None:
    """Sum `((factors @ row - target) / (1 - gains @ (root @ row)²))²` into `partial[chunk, 0]`.

    `factors` has a row for each penalty of the first target, then those of the next, and so on.
    `slack` gets each row's least `1 - leverage`. Rows where that is under LEAST_SLACK are not summed.
    """
    height, products, slacks, least = tile.shape[1] - LANES, scratch[0], scratch[1], len(tile) - 1
    while True:
        chunk = next_task(counter)
        if chunk >= len(bounds) - 1:
            break
        for start in range(bounds[chunk], bounds[chunk + 1], height):
            count = min(height, bounds[chunk + 1] - start)
            rows = padded(count)
            fill_tile(plan, start, count, tile, 0)
            if plan.weight_slot:
                weight_tile(plan, rows, tile)
            _multiply(root, tile, rows, products)
            for k in range(len(root)):
                for row in range(0, rows, LANES):
                    store(load(products, k, row) * load(products, k, row), products, k, row)
            _multiply(gains, products, rows, slacks)
            for row in range(0, rows, LANES):
                smallest = splat(1.0)
                for k in range(n_penalties):
                    own = 1.0 - load(slacks, k, row)
                    smallest = where_less(own, smallest, own, smallest)
                    store(1.0 / own, slacks, k, row)
                store(smallest, tile, least, row)
            for row in range(count):
                slack[start + row] = tile[least, row]
            for first in range(0, len(factors), PANEL):
                _multiply(factors[first : first + PANEL], tile, rows, products)
                for k in range(first, min(first + PANEL, (plan.width - factors.shape[1]) * n_penalties)):
                    squares, target, penalty = splat(0.0), factors.shape[1] + k // n_penalties, k % n_penalties
                    for row in range(0, rows, LANES):
                        error = (load(products, k - first, row) - load(tile, target, row)) * load(slacks, penalty, row)
                        error = where_less(load(tile, least, row), LEAST_SLACK, 0.0, error)
                        squares = multiply_add(error, error, squares)
                    partial[chunk, 0, k] += lane_sum(squares)
