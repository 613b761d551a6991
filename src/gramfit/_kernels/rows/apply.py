"""Apply coefficients to rows: predictions and their spread, and the fused per-sample loss and gradient."""

import functools
from typing import Any

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Ints1
from ..codegen.jit import inner, kernel
from ..codegen.simd import (
    ROW_STEP,
    STRIP_PITCH,
    assume_equal,
    counting_from,
    item,
    lane_sum,
    load,
    multiply_add,
    next_task,
    opaque,
    splat,
    sqrt,
    store,
    zero_strip,
)
from ..codegen.trace import LANES, traced
from .in_place import SPAN, combine_row_major, combine_span, find_sources, ones_strip, row_major_columns
from .partials import flush, take
from .read import contiguous64
from .tile import GAIN, OFFSET, Plan, add_multiple, fill_strip, store_strip, strip_of
from .weights import weight_tile

_LONG_SPAN = 2**13  # rows of predictions, which stay in the second-level cache while columns are added to them
_DOTS = 3  # slots that share the loads of the residuals: their gains, offsets and sums fill AVX2's registers
ROOTS = 4 if LANES == 8 else 2  # rows of a covariance root that are applied together


@inner
def _combine(tile: np.ndarray, factors: np.ndarray, k: int) -> Any:
    """The strip `factors[k] @ tile`. The constant comes last: it may dwarf the other terms."""
    sums, slot = zero_strip(), factors.shape[1] - 1
    while slot >= 0:
        sums, slot = add_multiple(sums, strip_of(tile, slot), item(factors, k, slot)), opaque(slot - 1)
    return sums


@traced
def _zero_projections() -> Any:
    return [zero_strip()] * ROOTS


@traced
def _add_projections(sums: Any, tile: Any, slot: Any, root: Any, first: Any) -> Any:
    return [add_multiple(totals, strip_of(tile, slot), root[first + k, slot]) for k, totals in enumerate(sums)]


@inner
def _combine_several(tile: np.ndarray, factors: np.ndarray, first: int) -> Any:
    """`_combine` for ROOTS rows of factors, which share the loads."""
    sums, slot = _zero_projections(), factors.shape[1] - 1
    while slot >= 0:
        sums, slot = _add_projections(sums, tile, slot, factors, first), opaque(slot - 1)
    return sums


@traced
def _add_squares(variances: Any, projections: Any) -> Any:
    for vectors in projections:
        variances = [multiply_add(vector, vector, total) for vector, total in zip(vectors, variances, strict=True)]
    return variances


@traced
def _roots_of(variances: Any, floor: Any) -> Any:
    return [sqrt(variance + floor) for variance in variances]


@traced
def _store_checked(vectors: Any, array: Any, line: Any, row: Any, checks: Any) -> Any:
    store_strip(vectors, array, line, row)
    return checks + functools.reduce(
        lambda total, vector: multiply_add(vector, 0.0, total), vectors[1:], vectors[0] * 0.0
    )


@inner
def write_strip(vectors: Any, count: int, out: np.ndarray, k: int, start: int, tile: np.ndarray, checks: Any) -> Any:
    """Write a strip's first `count` rows to `out[k]`. `checks` stay zero if all are finite."""
    if count == ROW_STEP:
        return _store_checked(vectors, out, k, start, checks)
    checks = _store_checked(vectors, tile, len(tile) - 1, 0, checks)
    for row in range(count):
        out[k, start + row] = tile[len(tile) - 1, row]
    return checks


@kernel
def predict_rows(
    counter: Ints1,
    tile: Floats2,
    plan: Plan,
    sources: Ints1,
    bounds: Ints1,
    factors: Floats2,
    root: Floats2,
    floor: float,
    out: Floats2,
    offset: int,
) -> float:
    """Write `factors @ features` to `out`, and `sqrt(floor + |root @ features|²)` after it if there is a root.

    `root` is upper triangular, with a multiple of ROOTS rows. `sources` has room for each slot's address if they
    may be read in place, and is otherwise empty. Returns NaN if any result is not finite.
    """
    assume_equal(tile.shape[1], STRIP_PITCH)
    checks = splat(0.0)
    is_in_place = len(sources) > 0 and not len(root) and find_sources(plan, sources)
    n_row_major = row_major_columns(plan) if len(factors) == 1 and not len(root) else 0
    while True:
        chunk = next_task(counter)
        if chunk >= len(bounds) - 1:
            break
        low = bounds[chunk]
        while is_in_place and low + ROW_STEP <= bounds[chunk + 1]:
            count = min(_LONG_SPAN, (bounds[chunk + 1] - low) & -ROW_STEP)
            for k in range(len(factors)):
                checks = checks + combine_span(sources, plan.scaling, factors, k, (low, count), out, k, offset + low)
            low += count
        while n_row_major and low + ROW_STEP <= bounds[chunk + 1]:
            checks = _store_checked(combine_row_major(plan, n_row_major, factors, 0, low), out, 0, offset + low, checks)
            low = opaque(low + ROW_STEP)
        for start in range(low, bounds[chunk + 1], ROW_STEP):
            count = min(ROW_STEP, bounds[chunk + 1] - start)
            fill_strip(plan, start, count, tile, 0, 0)
            n_alone = len(factors) % ROOTS
            for k in range(n_alone):
                checks = write_strip(_combine(tile, factors, k), count, out, k, offset + start, tile, checks)
            for first in range(n_alone, len(factors), ROOTS):
                for k, strip in enumerate(_combine_several(tile, factors, first)):
                    checks = write_strip(strip, count, out, first + k, offset + start, tile, checks)
            if len(root):
                variances = zero_strip()
                for first in range(0, len(root), ROOTS):
                    projections = _zero_projections()
                    for slot in range(first, root.shape[1]):
                        projections = _add_projections(projections, tile, slot, root, first)
                    variances = _add_squares(variances, projections)
                checks = write_strip(
                    _roots_of(variances, floor), count, out, len(factors), offset + start, tile, checks
                )
    return lane_sum(checks)


@traced
def dot(left: Any, right: Any) -> Any:
    total = left[0] * right[0]
    for a, b in zip(left[1:], right[1:], strict=True):
        total = multiply_add(a, b, total)
    return total


@traced
def _products(residuals: Any, tile: Any, first: Any) -> Any:
    return [dot(strip_of(tile, first + slot), residuals) for slot in range(LANES)]


@traced
def _add_dot(residuals: Any, other: Any, sums: Any, entry: Any) -> None:
    store(load(sums, entry, 0) + dot(residuals, other), sums, entry, 0)


@traced
def _slots_from(first: Any, sources: Any, scaling: Any, start: Any) -> Any:
    """The address, gain and offset of `_DOTS` slots. The last slot stands in for any beyond it."""
    slots = list(counting_from(first, _DOTS, sources.shape[0] - 1))
    return [(sources[slot] + 8 * start, scaling[GAIN, slot], scaling[OFFSET, slot]) for slot in slots]


@traced
def _zero_dots() -> Any:
    return [splat(0.0)] * _DOTS


@traced
def _add_dots(totals: Any, slots: Any, line: Any, row: Any) -> Any:
    dots: list[Any] = []
    for lane in range(0, ROW_STEP, LANES):
        residual = load(line, 0, row + lane)
        values = [multiply_add(contiguous64(address + 8 * (row + lane)), *scale) for address, *scale in slots]
        dots = [multiply_add(value, residual, dots[k]) if dots else value * residual for k, value in enumerate(values)]
    return [total + own for total, own in zip(totals, dots, strict=True)]


@inner
def _keep_sum(total: Any, entry: int, sums: np.ndarray, partial: np.ndarray, chunk: int) -> None:
    if len(sums):
        store(total, sums, entry, 0)
    else:
        partial[chunk, 0, entry] += lane_sum(total)


@inner
def _sum_span(plan: Plan, sources: np.ndarray, slots: int, rows: Any, line: np.ndarray, first: int, out: Any) -> None:
    """Sum a span of residuals times themselves and times the first `slots`, from entry `first` on."""
    (start, count), (sums, partial, chunk) = rows, out
    squares = plain = splat(0.0)
    for row in range(0, count, ROW_STEP):
        residuals = strip_of(line, 0, opaque(row))
        squares, plain = squares + dot(residuals, residuals), plain + dot(residuals, ones_strip())
    _keep_sum(squares, first, sums, partial, chunk)
    if slots:
        _keep_sum(plain, first + 1, sums, partial, chunk)
    for slot in range(1, slots, _DOTS):
        own, totals = _slots_from(slot, sources, plan.scaling, start), _zero_dots()
        for row in range(0, count, ROW_STEP):
            totals = _add_dots(totals, own, line, opaque(row))
        for k in range(min(_DOTS, slots - slot)):
            _keep_sum(totals[k], first + 1 + slot + k, sums, partial, chunk)


@kernel
def sum_residuals(
    counter: Ints1,
    scratch: tuple[Floats2, Floats2, Floats2],
    plan: Plan,
    sources: Ints1,
    bounds: Ints1,
    factors: Floats2,
    slots: int,
    partial: Floats3,
) -> None:
    """For each residual `r = factors[k] @ row`, sum `w r²` and then `w r` times each of the first `slots` slots.

    Each residual has an equal share of a chunk's partial sums: whole vectors, of at least `slots + 1 + LANES` numbers.
    The scratch is a tile of at least `slots + LANES` slots, and a zero vector for each of those sums. If so many would
    not stay in cache it has none, and each strip is summed over its lanes. Last comes a line of SPAN numbers, if there
    are `sources`, which are as in `predict_rows`.
    """
    tile, sums, line = scratch
    assume_equal(tile.shape[1], STRIP_PITCH)
    assume_equal(sums.shape[1], LANES)
    share = partial.shape[2] // len(factors)
    is_in_place = len(sources) > 0 and find_sources(plan, sources)
    n_row_major = row_major_columns(plan) if len(factors) == 1 and len(sums) and not slots else 0
    while True:
        chunk = next_task(counter)
        if chunk >= len(bounds) - 1:
            break
        for low in range(bounds[chunk], bounds[chunk + 1], SPAN):
            stop = min(low + SPAN, bounds[chunk + 1])
            count = (stop - low) & -ROW_STEP if is_in_place else 0
            for k in range(len(factors) if count else 0):
                combine_span(sources, plan.scaling, factors, k, (low, count), line, 0, 0)
                _sum_span(plan, sources, slots, (low, count), line, k * share, (sums, partial, chunk))
            done = low + count
            while n_row_major and done + ROW_STEP <= stop:
                residuals = combine_row_major(plan, n_row_major, factors, 0, done)
                _add_dot(residuals, residuals, sums, 0)
                done = opaque(done + ROW_STEP)
            for start in range(done, stop, ROW_STEP):
                fill_strip(plan, start, min(ROW_STEP, stop - start), tile, 0, 0)
                if plan.weight_slot:
                    weight_tile(plan, ROW_STEP, tile)
                for k in range(len(factors)):
                    residuals, slot = _combine(tile, factors, k), 0
                    if len(sums):
                        _add_dot(residuals, residuals, sums, k * share)
                        while slot < slots:
                            _add_dot(residuals, strip_of(tile, slot), sums, k * share + 1 + slot)
                            slot = opaque(slot + 1)
                        continue
                    partial[chunk, 0, k * share] += lane_sum(dot(residuals, residuals))
                    for first in range(0, slots, LANES):
                        flush(_products(residuals, tile, first), partial, chunk, k * share + 1 + first)
            for entry in range(0, len(sums), LANES):
                flush(take(sums, entry), partial, chunk, entry)
