"""Vectors of float64 or of double-double, so that one kernel is compiled for either.

A `(rows, pitch)` array holds float64 and a `(2, rows, pitch)` array pairs. A number is a tuple of one vector or two.
"""

from typing import Any

from . import exact
from .simd import load, multiply_add, shuffle, splat, sqrt, store, vector_of, where_less
from .trace import LANES, Value, broadcast, builder, ir, traced


def _planes(array: Any) -> list[tuple[int, ...]]:
    return [()] if len(array.shape) == 2 else [(0,), (1,)]


@traced
def get(array: Any, row: Any, at: Any) -> Any:
    return [load(array, *plane, row, at) for plane in _planes(array)]


@traced
def put(number: Any, array: Any, row: Any, at: Any) -> None:
    for part, plane in zip(number, _planes(array), strict=True):
        store(part, array, *plane, row, at)


@traced
def looked_up(array: Any, row: Any, positions: Any, at: Any) -> Any:
    """A row's numbers at the LANES positions from `positions[at]`."""
    picks = [positions[at + k] for k in range(LANES)]
    return [vector_of(array[(*plane, row, pick)] for pick in picks) for plane in _planes(array)]


@traced
def rounded(array: Any, row: Any, at: Any) -> Any:
    """One lane as a float64."""
    return array[(*_planes(array)[0], row, at)]


@traced
def put_one(pair: Any, array: Any, row: Any, at: Any) -> None:
    for part, plane in zip(pair, _planes(array), strict=False):
        builder().store(part.raw, array.pointer(*plane, row, at))


@traced
def like(array: Any, high: Any, low: Any) -> Any:
    """`high + low`, scalars or vectors, as a number of the array's kind."""
    return [splat(high), splat(low)][: len(_planes(array))]


@traced
def plus(a: Any, b: Any) -> Any:
    return [a[0] + b[0]] if len(a) == 1 else exact.add(a, b)


@traced
def times(a: Any, b: Any) -> Any:
    return [a[0] * b[0]] if len(a) == 1 else exact.multiply(a, b)


@traced
def plus_product(total: Any, a: Any, b: Any) -> Any:
    return [multiply_add(a[0], b[0], total[0])] if len(a) == 1 else exact.add_product(total, a, b)


def negated(a: Any) -> Any:
    return [-part for part in a]


def reciprocal(a: Any) -> Any:
    """`1 / a` where `a` is above zero, and otherwise infinity or NaN."""
    high = where_less(0.0, a[0], a[0], 0.0)
    return [1.0 / high] if len(a) == 1 else exact.divide((splat(1.0), splat(0.0)), (high, a[1]))


def root(a: Any) -> Any:
    """The square root to float64 accuracy, and zero where rounding has made `a` negative."""
    return [sqrt(where_less(a[0], 0.0, 0.0, a[0])), splat(0.0)][: len(a)]


def _moved(number: Any, positions: Any) -> Any:
    """Lanes picked by position, where a position outside the vector gives zero."""
    return [shuffle(part, splat(0.0), [k if 0 <= k < LANES else LANES for k in positions]) for part in number]


def _running(number: Any, before: Any, direction: int) -> Any:
    for level in range(LANES.bit_length() - 1):
        number = plus(number, _moved(number, [k - direction * 2**level for k in range(LANES)]))
    return plus(number, before), plus(_moved(number, [LANES - 1 if direction > 0 else 0] * LANES), before)


@traced
def running_up(number: Any, before: Any) -> Any:
    """`before` plus the sum of the lanes up to each one, and that total in every lane."""
    return _running(number, before, 1)


@traced
def running_down(number: Any, before: Any) -> Any:
    return _running(number, before, -1)


@traced
def first_lane(number: Any) -> Any:
    """The number in the first lane, as a pair of scalars."""
    parts = [Value(builder().extract_element(part.raw, ir.I32(0))) for part in number]
    return [*parts, Value(broadcast(0.0, parts[0].raw.type))][:2]
