"""Kernels over the rows of a fit: subtract their absorbed effects, combine their slots, and sum them by level."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from ..codegen.arrays import Floats1, Floats2, Floats3, Indices1, Indices2, Ints1
from ..codegen.exact import accumulate_product, add, multiply, two_sum, zero_pair
from ..codegen.jit import inner, kernel
from ..codegen.lanes import get, put
from ..codegen.quads import QUAD, add_quad, get_quad, put_quad, zero_quad
from ..codegen.simd import (
    address_at,
    counting_from,
    load,
    opaque,
    prefetch,
    prefetch_near,
    splat,
    transposed,
    widened,
)
from ..codegen.trace import LANES, Value, builder, traced
from ..gram.extended import PLANES, fill_extended_tile, load_pair, store_pair
from ..rows.tile import Plan, padded

_AHEAD = 24  # rows between a level's prefetch and its use
_CACHED_CELLS = 2**16  # so few effects stay in cache, and need no prefetch
_LINE = 8  # numbers in a cache line
_ROWS_AT_ONCE = 8


class LevelEffects(NamedTuple):
    """Every absorbed level's effect on some slots. It is the sum of the layers, of which each corrects the last."""

    slots: Ints1
    codes: Indices2  # (factors, rows): each row's levels
    starts: Ints1  # where each factor's levels begin in a layer
    layers: Floats3  # (layers, levels, the slots in whole quads)
    loadings: Floats2  # (slopes, rows): what the effects of the last factors are multiplied by


@traced
def _store_effects(values: Any, start: Any, codes: Any, at: Any, first: Any, tile: Any, spare: Any) -> None:
    """Write a quad of effects, negated, for a quad of rows to the tile's slots from `spare` on."""
    levels = [start + widened(codes[row]) for row in counting_from(at, QUAD, codes.shape[0] - 1)]
    for k, quad in enumerate(transposed([get_quad(values, level, first) for level in levels])):
        put_quad(-quad, tile, spare + k, at)


@inner
def _subtract_effects(effects: LevelEffects, first_row: int, count: int, tile: np.ndarray) -> None:
    """Write the chosen slots, less their effects, to the tile's last two planes."""
    plane, spare = len(tile) // PLANES, len(tile) - QUAD  # a plane has more than QUAD slots beyond the layout's width
    for column in range(len(effects.slots)):
        for row in range(0, padded(count), LANES):
            store_pair(load_pair(tile, plane, effects.slots[column], row), tile, plane, 2 * plane + column, row)
    for layer in range(len(effects.layers)):
        values = effects.layers[layer]
        for factor in range(len(effects.codes)):
            codes, start = effects.codes[factor][first_row : first_row + count], effects.starts[factor]
            slope = factor - (len(effects.codes) - len(effects.loadings))
            for at in range(padded(count) if slope >= 0 else 0):
                tile[spare - 1, at] = effects.loadings[slope, first_row + min(at, count - 1)]
            for first in range(0, len(effects.slots), QUAD):
                if first % _LINE == 0 and values.size > _CACHED_CELLS:
                    for at in range(uint64(count)):
                        prefetch(address_at(values, start + codes[at], 0) + 8 * first)
                for at in range(0, count, QUAD):
                    _store_effects(values, start, codes, at, first, tile, spare)
                for column in range(first, min(first + QUAD, len(effects.slots))):
                    for row in range(0, padded(count), LANES):
                        effect = load(tile, spare + column - first, row), splat(0.0)
                        if slope >= 0:
                            effect = multiply(effect, (load(tile, spare - 1, row), splat(0.0)))
                        pair = add(load_pair(tile, plane, 2 * plane + column, row), effect)
                        store_pair(pair, tile, plane, 2 * plane + column, row)


@inner
def _combine(factors: np.ndarray, count: int, tile: np.ndarray, out: np.ndarray, start: int) -> None:
    plane = len(tile) // PLANES
    for line in range(factors.shape[1]):
        n_terms = 0
        for column in range(factors.shape[2]):
            if factors[0, line, column] == 0:
                continue
            factor = splat(factors[0, line, column]), splat(factors[1, line, column])
            for row in range(0, padded(count), LANES):
                term = load_pair(tile, plane, 2 * plane + column, row)
                if n_terms:
                    put(accumulate_product(get(out, line, start + row), factor, term), out, line, start + row)
                else:
                    put(multiply(factor, term), out, line, start + row)
            n_terms += 1
        for row in range(0, 0 if n_terms == 1 else padded(count), LANES):
            high, low = get(out, line, start + row)
            if n_terms:
                put(two_sum(high, low), out, line, start + row)
            else:
                put(zero_pair(), out, line, start + row)


@kernel
def combine_slots(
    plans: tuple[Plan, Plan],
    n_rows: int,
    tile: Floats2,
    effects: LevelEffects,
    first_code: int,
    factors: Floats3,
    out: Floats3,
    first_out: int,
) -> None:
    """Write `factors @ (slots - effects)` to `out`, all in double-double. `out` needs ROW_STEP columns to spare.

    The plans' first row has the levels at `first_code`, and goes to column `first_out`.
    """
    height = tile.shape[1] - LANES
    for start in range(0, n_rows, height):
        count = min(height, n_rows - start)
        fill_extended_tile(plans, start, count, tile, 0)
        _subtract_effects(effects, first_code + start, count, tile)
        _combine(factors, count, tile, out, first_out + start)


@traced
def _levels_at(codes: Any, row: Any) -> Any:
    return [widened(codes[row + k]) for k in range(_ROWS_AT_ONCE)]


@traced
def _weights_at(weights: Any, row: Any) -> Any:
    return [get_quad(weights, row + first) for first in range(0, _ROWS_AT_ONCE, QUAD)]


@traced
def _no_weights() -> Any:
    return [zero_quad() + 1.0] * (_ROWS_AT_ONCE // QUAD)


def _if_below(number: Any, limit: Any, quad: Any) -> Any:
    return Value(builder().select(builder().icmp_signed("<", number.raw, limit.raw), quad.raw, zero_quad().raw))


@traced
def _add_columns(levels: Any, columns: Any, column: Any, row: Any, weights: Any, totals: Any) -> None:
    """Add a quad of columns for some rows. Those past the last add zero."""
    last = columns.shape[0] - 1
    for first, weight in zip(range(0, _ROWS_AT_ONCE, QUAD), weights, strict=True):
        quads = [get_quad(columns, own, row + first) for own in counting_from(column, QUAD, last)]
        quads = [_if_below(column + k, last + 1, quad * weight) for k, quad in enumerate(quads)]
        for level, quad in zip(levels[first:], transposed(quads), strict=False):
            add_quad(quad, totals, level, column)


@kernel
def add_by_level(codes: Indices1, columns: Floats2, weights: Floats1, totals: Floats2) -> None:
    """Add each row, times its weight, to the total of its level. An empty array of weights means that all are 1.

    `columns` is `(columns, rows)`, and `totals` is padded to whole quads.
    """
    whole = len(codes) & -_ROWS_AT_ONCE
    for row in range(0, whole, _ROWS_AT_ONCE):
        if totals.size > _CACHED_CELLS // 16 and row + _AHEAD < whole:
            for level in _levels_at(codes, row + _AHEAD):
                prefetch_near(address_at(totals, level, 0))
                prefetch_near(address_at(totals, level, 0) + 8 * totals.shape[1] - 8)
        levels, column = _levels_at(codes, row), 0
        own = _weights_at(weights, row) if len(weights) else _no_weights()
        while column < len(columns):
            _add_columns(levels, columns, column, row, own, totals)
            column = opaque(column + QUAD)
    for row in range(whole, len(codes)):
        for column in range(len(columns)):
            totals[codes[row], column] += columns[column, row] * (weights[row] if len(weights) else 1.0)
