"""Solve a batch of small regressions at once, one in each lane, by running a straight-line program on all of them.

The work array has a row for each number of a regression and a column for each regression. Its first rows are named
below. Then come `width` rows each for the anchor and the following row, and the Gram's upper triangle, row by row in a
`width` by `width` square. The program, which Python writes for the basis at hand, allots the rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..codegen.arrays import Bytes1, Floats2, Floats3, Ints1, Ints2
from ..codegen.jit import subroutine
from ..codegen.lanes import get, negated, plus_product, put, reciprocal, root, rounded
from ..codegen.simd import ROW_STEP, UNROLL
from ..codegen.trace import LANES, traced

ZERO, ONE, COUNT, PENALTY, DOUBT, GRAIN, EMPTY, ANCHOR = range(8)
ADD, SUBTRACT, RECIPROCAL, ROOT = range(4)
FAILED, SOLVED, DOUBTFUL = range(3)


class Batch(NamedTuple):
    program: Ints2  # (n, 8): operation, result, base, a, a's step, b, b's step, terms
    work: Floats2 | Floats3
    places: Ints1  # each lane's column in the table, or -1
    outputs: Ints1  # the rows of `work` that make the table's rows
    table: Floats2
    status: Bytes1
    least_count: float
    most_doubt: float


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


@subroutine
def solve_batch(batch: Batch, filled: int) -> None:
    """Run the program on the first `filled` lanes, and write their results and status. Unsolved ones get NaN."""
    program, work, places, status = batch.program, batch.work, batch.places, batch.status
    for at in range(0, filled, ROW_STEP):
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
            else:
                numbers = _root_all(numbers)
            _put_all(numbers, work, program[k, 1], at)
        for lane in range(at, min(at + ROW_STEP, filled)):
            if places[lane] < 0:
                continue
            place, verdict = np.uint64(places[lane]), FAILED
            if rounded(work, COUNT, lane) >= batch.least_count and rounded(work, EMPTY, lane) < math.inf:
                if not rounded(work, DOUBT, lane) <= batch.most_doubt:
                    verdict = DOUBTFUL
                elif rounded(work, GRAIN, lane) < 1:
                    verdict = SOLVED
            status[place] = verdict
            for k in range(len(batch.outputs)):
                batch.table[k, place] = rounded(work, batch.outputs[k], lane) if verdict == SOLVED else math.nan
