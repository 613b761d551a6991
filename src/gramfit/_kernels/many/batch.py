"""Solve a batch of small regressions at once, one in each lane, by running a straight-line program on all of them.

The work array has a row for each number of a regression and a column for each regression. Its first rows are named
below. Then come `width` rows each for the anchor, the following row and the cancelled squares, and then the Gram's
entries. The program, which Python writes for the basis at hand, allots the rest. Interpreting it costs little, since
each instruction serves a strip of lanes, and it spares a kernel for every number of features.

A column's cancelled squares are what its sum of squares lost when sums were moved here from other anchors. Their
rounding stays in the sums.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..codegen.arrays import Bytes1, Floats2, Floats3, Ints1, Ints2
from ..codegen.jit import inner, subroutine
from ..codegen.lanes import get, like, negated, plus_product, put, put_one, reciprocal, root, rounded
from ..codegen.simd import ROW_STEP, UNROLL, store, where_less
from ..codegen.trace import LANES, traced

# SPOIL multiplies a lane's results: it is 1, or NaN if the lane has no fit.
ZERO, ONE, COUNT, FADED, FADED_SQUARES, SCALE, CONDITION, ROUNDING, EMPTY, SPOIL, ANCHOR = range(11)
FOLLOWING, CANCELLED, GRAM = 1, 2, 3  # each begins this many times `width` rows after ANCHOR
ADD, SUBTRACT, RECIPROCAL, ROOT, ROUND, ABOVE = range(6)
FAILED, ILL_CONDITIONED, SOLVED, INEXACT = range(4)  # from SOLVED on there is a fit; an INEXACT one may lack ten digits
UNUSED, WAITING = -1, -2


class Batch(NamedTuple):
    program: Ints2  # (n, 8): operation, result, base, a, a's step, b, b's step, terms
    work: Floats2 | Floats3
    places: Ints1  # each lane's column in the table; or UNUSED; or WAITING less the column, if it gets no fit
    outputs: Ints1  # the rows of `work` that make the table's rows
    table: Floats2
    status: Bytes1
    counts: Ints1  # empty if they are not wanted
    least_count: float
    sure_condition: float  # up to this, a fit has ten digits
    most_condition: float


@traced
def _get_all(work: Any, row: Any, at: Any) -> Any:
    return [get(work, row, at + k * LANES) for k in range(UNROLL)]


@traced
def _put_all(numbers: Any, work: Any, row: Any, at: Any) -> None:
    for k, number in enumerate(numbers):
        put(number, work, row, at + k * LANES)


@traced
def _add_all(sums: Any, left: Any, right: Any) -> Any:
    return list(map(plus_product, sums, left, right))


@traced
def _subtract_all(sums: Any, left: Any, right: Any) -> Any:
    return list(map(plus_product, sums, map(negated, left), right))


@traced
def _invert_all(numbers: Any) -> Any:
    return list(map(reciprocal, numbers))


@traced
def _root_all(numbers: Any) -> Any:
    return list(map(root, numbers))


@traced
def _round_all(numbers: Any, work: Any) -> Any:
    return [like(work, number[0], 0.0) for number in numbers]


@traced
def _compare_all(numbers: Any, limits: Any, work: Any) -> Any:
    """1 above the limit and otherwise 0, but NaN stays."""
    return [like(work, where_less(b[0], a[0], 1.0, a[0] * 0.0), 0.0) for a, b in zip(numbers, limits, strict=True)]


@inner
def _report(batch: Batch, at: int, stop: int) -> None:
    work, places, outputs, table = batch.work, batch.places, batch.outputs, batch.table
    is_run = stop - at == ROW_STEP and places[at] >= 0
    for lane in range(at, stop):
        is_run &= places[lane] - lane == places[at] - at
        if places[lane] == UNUSED:
            continue
        place, verdict, count = max(places[lane], WAITING - places[lane]), FAILED, rounded(work, COUNT, lane)
        if places[lane] >= 0 and count >= batch.least_count and rounded(work, EMPTY, lane) < math.inf:
            if not rounded(work, CONDITION, lane) <= batch.most_condition:
                verdict = ILL_CONDITIONED
            elif rounded(work, ROUNDING, lane) < 1:
                verdict = SOLVED if rounded(work, CONDITION, lane) <= batch.sure_condition else INEXACT
        batch.status[np.uint64(place)] = verdict
        put_one((1.0 if verdict >= SOLVED else math.nan, 0.0), work, SPOIL, lane)
        if len(batch.counts):
            batch.counts[np.uint64(place)] = count
    if is_run:
        for k in range(len(outputs)):
            for lane in range(at, stop, LANES):
                store(get(work, outputs[k], lane)[0] * get(work, SPOIL, lane)[0], table, k, places[lane])
        return
    for lane in range(at, stop):
        if places[lane] != UNUSED:
            column = np.uint64(max(places[lane], WAITING - places[lane]))
            for k in range(len(outputs)):
                table[k, column] = rounded(work, outputs[k], lane) * rounded(work, SPOIL, lane)


@inner
def _are_unused(places: np.ndarray, lane: int, stop: int) -> bool:
    while lane < stop and places[lane] == UNUSED:
        lane += 1
    return lane == stop


@subroutine
def solve_batch(batch: Batch, filled: int) -> None:
    """Run the program on the first `filled` lanes, and write their results and status. Unsolved ones get NaN."""
    program, work = batch.program, batch.work
    for at in range(0, filled, ROW_STEP):
        stop = min(at + ROW_STEP, filled)
        if _are_unused(batch.places, at, stop):
            continue
        for k in range(len(program)):
            operation, a, b = program[k, 0], program[k, 3], program[k, 5]
            numbers = _get_all(work, program[k, 2], at)
            if operation == ADD:
                for _ in range(program[k, 7]):
                    numbers = _add_all(numbers, _get_all(work, a, at), _get_all(work, b, at))
                    a, b = a + program[k, 4], b + program[k, 6]
            elif operation == SUBTRACT:
                for _ in range(program[k, 7]):
                    numbers = _subtract_all(numbers, _get_all(work, a, at), _get_all(work, b, at))
                    a, b = a + program[k, 4], b + program[k, 6]
            elif operation == RECIPROCAL:
                numbers = _invert_all(numbers)
            elif operation == ROOT:
                numbers = _root_all(numbers)
            elif operation == ROUND:
                numbers = _round_all(numbers, work)
            else:
                numbers = _compare_all(numbers, _get_all(work, a, at), work)
            _put_all(numbers, work, program[k, 1], at)
        _report(batch, at, stop)
