"""B-splines, by de Boor's recurrence, a strip of rows at a time."""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Ints1
from ..codegen.jit import inner, kernel
from ..codegen.quads import QUAD
from ..codegen.simd import ROW_STEP, STRIP_PITCH, assume_equal, load, opaque, reinterpret, store, where_less, zero_strip
from ..codegen.trace import LANES, Value, builder, ir, traced
from .read import transposed64_rows
from .tile import store_strip, strip_of

# Lines of the scratch: x within the ends, the rest of x, its cell, each cell's first interval, and the knots around x.
_AT, _BEYOND, _CELL, _TABLE = range(4)
_CELLS = 256  # of equal width between the ends, so that few knots are left to search
_KNOTS = _TABLE + -(-_CELLS // STRIP_PITCH)
SPARE_LINES = _KNOTS + QUAD
_LEAST_RANGE = 1e-300  # it keeps the cells' scale finite
_CUBIC = 3
_SEARCHED = 8  # rows at once, whose positions stay in registers


@traced
def _cell_of(x: Any, low: Any, scale: Any) -> Any:
    return (x * 0.5 - low * 0.5) * scale  # halves, since the range may overflow


@traced
def _clamp(x: Any, row: Any, ends: Any, degree: Any, scratch: Any, bands: Any, start: Any) -> None:
    low, high, scale = ends
    for lane in range(0, ROW_STEP, LANES):
        own = load(x, row + lane)
        at = where_less(low, own, where_less(own, high, own, high), low)
        store(at, scratch, _AT, lane)
        store(_cell_of(at, low, scale), scratch, _CELL, lane)
        store((own - at) * degree, scratch, _BEYOND, lane)
        store(own * 0.0 + 1.0, bands, 0, start + lane)


@traced
def _table_entry(scratch: Any, cell: Any) -> Any:
    return reinterpret(scratch.flat[cell + _TABLE * STRIP_PITCH], ir.I64)


@traced
def _set_table_entry(scratch: Any, cell: Any, first: Any) -> None:
    builder().store(reinterpret(first, ir.F64).raw, scratch.flat.pointer(cell + _TABLE * STRIP_PITCH))


@inner
def _fill_table(inner_knots: np.ndarray, low: float, scale: float, scratch: np.ndarray) -> int:
    """Write the first interval that an x in each cell may lie in. Returns how many must be searched from there."""
    length, passed = 1, 0
    for cell in range(_CELLS):
        before = passed
        while passed < len(inner_knots) and _cell_of(inner_knots[passed], low, scale) < cell + 1:
            passed += 1
        length = max(length, 1 + passed - before)
        _set_table_entry(scratch, cell, before)
    for cell in range(_CELLS):
        _set_table_entry(scratch, cell, min(_table_entry(scratch, cell), len(inner_knots) + 1 - length))
    return length


@traced
def _looked_up(scratch: Any, lane: Any) -> Any:
    cells = (Value(builder().fptosi(scratch[_CELL, lane + k].raw, ir.I64)) for k in range(_SEARCHED))
    return [_table_entry(scratch, cell) for cell in cells]


@traced
def _halved(firsts: Any, half: Any, knots: Any, degree: Any, scratch: Any, lane: Any) -> Any:
    """One step of a binary search for each row. LLVM must not see a choice, or it would branch on the data."""
    moved = []
    for k, first in enumerate(firsts):
        is_past = builder().fcmp_ordered("<=", knots[degree + half + first].raw, scratch[_AT, lane + k].raw)
        moved.append(first + half * opaque(Value(builder().zext(is_past, ir.I64))))
    return moved


@traced
def _store_each(integers: Any, array: Any, start: Any) -> None:
    for k, integer in enumerate(integers):
        builder().store(integer.raw, array.pointer(start + k))


def _knots_around(knots: Any, firsts: Any, row: Any, number: Any) -> list[Any]:
    """A quad of the knots that a vector of rows needs, from the one of this `number` on."""
    return transposed64_rows([knots.address(firsts[row + k] + number + 1) for k in range(LANES)])


@traced
def _gather_knots(knots: Any, firsts: Any, start: Any, number: Any, scratch: Any) -> None:
    for lane in range(0, ROW_STEP, LANES):
        for k, vector in enumerate(_knots_around(knots, firsts, start + lane, number)):
            store(vector, scratch, _KNOTS + number + k, lane)


def _raised(spline: Any, before: Any, at: Any, past: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """One spline of the next order, given its share of the spline `before`, and this one's share of the next."""
    share = spline * (1.0 / (high - low))  # a division that waits for no other
    rest, covered = high - at, at - low
    if past is not None:
        rest, covered = rest - past, covered + past
    return share * rest if before is None else before + share * rest, share * covered


@traced
def _raise(carried: Any, beyond: Any, scratch: Any, left: Any, right: Any, bands: Any, k: Any, start: Any) -> Any:
    """Raise the order of one spline for a strip. Returns its share of the next."""
    shares = []
    for lane, before, past in zip(range(0, ROW_STEP, LANES), carried, beyond, strict=True):
        at, low, high = (load(scratch, line, lane) for line in (_AT, _KNOTS + left, _KNOTS + right))
        spline, share = _raised(load(bands, k, start + lane), before, at, past, low, high)
        store(spline, bands, k, start + lane)
        shares.append(share)
    return shares


@traced
def _write_cubics(knots: Any, firsts: Any, scratch: Any, bands: Any, start: Any, lane: Any) -> None:
    """The whole recurrence for a vector of rows, in registers."""
    row, at = start + lane, load(scratch, _AT, lane)
    near = _knots_around(knots, firsts, row, 0) + _knots_around(knots, firsts, row, QUAD)
    splines = [load(bands, 0, row)]
    for order in range(1, _CUBIC + 1):
        carried, past = None, load(scratch, _BEYOND, lane) if order == _CUBIC else None
        for k in range(order):
            splines[k], carried = _raised(splines[k], carried, at, past, near[_CUBIC - order + k], near[_CUBIC + k])
        splines.append(carried)
    for k, spline in enumerate(splines):
        store(spline, bands, k, row)


@kernel
def spline_bands(x: Floats1, knots: Floats1, scratch: Floats2, tail: Floats1, firsts: Ints1, bands: Floats2) -> None:
    """For each x, the number of the first B-spline that is not zero there, and the values from that one on.

    `bands` has degree + 1 rows. Among the knots the first end is that many times, and the last QUAD times more. Beyond
    the ends, the splines are tangents. Both results need room for whole strips. `scratch` is a tile of one strip with
    `2 × degree + SPARE_LINES` slots, and `tail` a strip of zeros.
    """
    assume_equal(scratch.shape[1], STRIP_PITCH)
    degree = len(bands) - 1
    low, high, last = knots[0], knots[-1], len(knots) - 1
    while knots[last] == high:
        last -= 1
    ends = low, high, (_CELLS - 1) / max(high * 0.5 - low * 0.5, _LEAST_RANGE)
    n_searched = _fill_table(knots[degree + 1 : last + 1], low, ends[2], scratch)
    for start in range(0, len(x), ROW_STEP):
        if start + ROW_STEP <= len(x):
            _clamp(x, start, ends, degree, scratch, bands, start)
        else:
            for row in range(start, len(x)):
                tail[row - start] = x[row]
            _clamp(tail, 0, ends, degree, scratch, bands, start)
        for lane in range(0, ROW_STEP, _SEARCHED):
            found, length = _looked_up(scratch, lane), n_searched
            while length > 1:
                found = _halved(found, length >> 1, knots, degree, scratch, lane)
                length -= length >> 1
            _store_each(found, firsts, start + lane)
        if degree == _CUBIC:
            for lane in range(0, ROW_STEP, LANES):
                _write_cubics(knots, firsts, scratch, bands, start, opaque(lane))
            continue
        for number in range(0, 2 * degree, QUAD):
            _gather_knots(knots, firsts, start, number, scratch)
        for order in range(1, degree + 1):
            # Only the last step is taken at x itself, and then as the derivative's formula has it.
            beyond = strip_of(scratch, _BEYOND) if order == degree else zero_strip()
            carried, k = zero_strip(), 0
            while k < order:
                carried = _raise(carried, beyond, scratch, degree - order + k, degree + k, bands, k, start)
                k = opaque(k + 1)
            store_strip(carried, bands, order, start)
