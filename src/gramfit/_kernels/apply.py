"""Apply coefficients to rows: predictions and their spread, and the fused per-sample loss and gradient."""

from typing import Any

import numba
import numpy as np

from .gram import flush
from .jit import inner, kernel
from .simd import ROW_STEP, UNROLL, lane_sum, load, multiply_add, next_task, splat, sqrt, store
from .tile import Plan, fill_tile, padded, weight_tile
from .trace import LANES, traced

ROOTS = 4 if LANES == 8 else 2  # rows of a covariance root that are applied together
SLOTS = 4  # slots whose products with the residual are summed together


@traced
def _zeros() -> Any:
    return [splat(0.0)] * UNROLL


@traced
def _add_multiple(sums: Any, tile: Any, slot: Any, row: Any, factor: Any) -> Any:
    return [multiply_add(load(tile, slot, row + k * LANES), factor, total) for k, total in enumerate(sums)]


@traced
def _store_all(vectors: Any, array: Any, slot: Any, row: Any) -> None:
    for k, vector in enumerate(vectors):
        store(vector, array, slot, row + k * LANES)


@inner
def _combine(tile: np.ndarray, rows: int, factors: np.ndarray, k: int) -> None:
    """Put `factors[k] @ tile` in the tile's last slot. The constant comes last: it may dwarf the other terms."""
    for row in range(0, rows, ROW_STEP):
        sums = _zeros()
        for slot in range(factors.shape[1] - 1, -1, -1):
            sums = _add_multiple(sums, tile, slot, row, factors[k, slot])
        _store_all(sums, tile, len(tile) - 1, row)


@traced
def _zero_projections() -> Any:
    return [_zeros()] * ROOTS


@traced
def _add_projections(sums: Any, tile: Any, slot: Any, row: Any, root: Any, first: Any) -> Any:
    return [_add_multiple(totals, tile, slot, row, root[first + k, slot]) for k, totals in enumerate(sums)]


@traced
def _add_squares(variances: Any, projections: Any) -> Any:
    for vectors in projections:
        variances = [multiply_add(vector, vector, total) for vector, total in zip(vectors, variances, strict=True)]
    return variances


@traced
def _roots_of(variances: Any, floor: Any) -> Any:
    return [sqrt(variance + floor) for variance in variances]


@inner
def _copy_out(tile: np.ndarray, count: int, out: np.ndarray, k: int, start: int) -> float:
    """Copy the tile's last slot to `out[k]`. Returns 0 if all of it is finite, else NaN."""
    last, whole = len(tile) - 1, count & -LANES
    checks = splat(0.0)
    for row in range(0, whole, LANES):
        vector = load(tile, last, row)
        checks = multiply_add(vector, 0.0, checks)
        store(vector, out, k, start + row)
    check = lane_sum(checks)
    for row in range(whole, count):
        out[k, start + row] = tile[last, row]
        check += 0.0 * tile[last, row]
    return check


@kernel
def predict_rows(
    counter: np.ndarray,
    tile: np.ndarray,
    plan: Plan,
    bounds: np.ndarray,
    factors: np.ndarray,
    root: np.ndarray,
    floor: float,
    out: np.ndarray,
    offset: int,
) -> float:
    """Write `factors @ features` to `out`, and `sqrt(floor + |root @ features|²)` after it if there is a root.

    `root` is upper triangular, with a multiple of ROOTS rows. Returns NaN if any result is not finite.
    """
    height, check = tile.shape[1] - LANES, 0.0
    while True:
        chunk = next_task(counter)
        if chunk >= len(bounds) - 1:
            break
        for start in range(bounds[chunk], bounds[chunk + 1], height):
            count = min(height, bounds[chunk + 1] - start)
            fill_tile(plan, start, count, tile, numba.int64(8))
            for k in range(len(factors)):
                _combine(tile, padded(count), factors, k)
                check += _copy_out(tile, count, out, k, offset + start)
            if len(root):
                for row in range(0, padded(count), ROW_STEP):
                    variances = _zeros()
                    for first in range(0, len(root), ROOTS):
                        projections = _zero_projections()
                        for slot in range(first, root.shape[1]):
                            projections = _add_projections(projections, tile, slot, row, root, first)
                        variances = _add_squares(variances, projections)
                    _store_all(_roots_of(variances, floor), tile, len(tile) - 1, row)
                check += _copy_out(tile, count, out, len(factors), offset + start)
    return check


@traced
def _zero_products() -> Any:
    return [splat(0.0)] * (2 * SLOTS)


@traced
def _add_products(sums: Any, tile: Any, first: Any, residual: Any, row: Any) -> Any:
    """Two vectors of rows at a time, for eight independent sums."""
    rows = [row, row + LANES]
    residuals = [load(tile, residual, at) for at in rows]
    return [multiply_add(load(tile, first + k // 2, rows[k % 2]), residuals[k % 2], s) for k, s in enumerate(sums)]


@traced
def _paired(sums: Any) -> Any:
    return [sums[k] + sums[k + 1] for k in range(0, len(sums), 2)] + [splat(0.0)] * (LANES - SLOTS)


@kernel
def sum_residuals(
    counter: np.ndarray,
    tile: np.ndarray,
    plan: Plan,
    bounds: np.ndarray,
    factors: np.ndarray,
    slots: int,
    partial: np.ndarray,
) -> None:
    """For each residual `r = factors[k] @ row`, sum `w r²` and then `w r` times each of the first `slots` slots.

    Each residual has an equal share of a chunk's partial sums, at least `slots + 1 + LANES` numbers.
    """
    height, residual, share = tile.shape[1] - LANES, len(tile) - 1, partial.shape[2] // len(factors)
    while True:
        chunk = next_task(counter)
        if chunk >= len(bounds) - 1:
            break
        for start in range(bounds[chunk], bounds[chunk + 1], height):
            count = min(height, bounds[chunk + 1] - start)
            rows = padded(count)
            fill_tile(plan, start, count, tile, numba.int64(8))
            if plan.weight_slot:
                weight_tile(plan, rows, tile)
            for k in range(len(factors)):
                _combine(tile, rows, factors, k)
                squares = splat(0.0)
                for row in range(0, rows, LANES):
                    squares = multiply_add(load(tile, residual, row), load(tile, residual, row), squares)
                partial[chunk, 0, k * share] += lane_sum(squares)
                for first in range(0, slots, SLOTS):
                    sums = _zero_products()
                    for row in range(0, rows, 2 * LANES):
                        sums = _add_products(sums, tile, first, residual, row)
                    flush(_paired(sums), partial, chunk, k * share + 1 + first)
