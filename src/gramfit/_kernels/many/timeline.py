"""Where windows start, and how far weights have faded, by rows or by time."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..codegen.arrays import Ints1, Ints2
from ..codegen.exponential import exp_negative
from ..codegen.jit import inner, kernel, subroutine
from ..codegen.simd import load, store
from ..codegen.trace import LANES, traced

MOST_HALVINGS = 8.0  # within a chunk, so that its anchor never counts for next to nothing


class Timeline(NamedTuple):
    window: int  # in rows
    starts: Ints1  # or, if it is not empty, the first row of each row's window
    rate: float  # halvings of a weight per tick
    clock: Ints1  # each row's tick. If it is empty, a tick is a row
    chunk: int  # the most rows to take at once


@inner
def window_start(timeline: Timeline, row: int, series: int) -> int:
    return timeline.starts[row] if len(timeline.starts) else max(series, row - timeline.window + 1)


@inner
def halvings(timeline: Timeline, row: int, later: int) -> float:
    return timeline.rate * (timeline.clock[later] - timeline.clock[row] if len(timeline.clock) else later - row)


@subroutine
def chunk_stop(timeline: Timeline, start: int, stop: int) -> int:
    """The end of a chunk, whose windows all start within a chunk's length of each other."""
    low, high = start + 1, min(stop, start + timeline.chunk)
    middle = high
    while low < high:
        is_near = not len(timeline.starts) or timeline.starts[middle - 1] - timeline.starts[start] < timeline.chunk
        if is_near and halvings(timeline, start, middle - 1) <= MOST_HALVINGS:
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low


@traced
def _exponentiate(values: Any, at: Any) -> None:
    store(exp_negative([load(values, at)])[0], values, at)


@subroutine
def fade(timeline: Timeline, start: int, count: int, now: int, out: np.ndarray) -> None:
    """Write the share of these rows' weights that is left at the row `now`. Without a rate, `out` keeps its ones."""
    if timeline.rate:
        for k in range(count):
            out[k] = halvings(timeline, start + k, now) * math.log(2)
        for at in range(0, count, LANES):
            _exponentiate(out, at)


@kernel
def find_starts(bounds: Ints1, times: Ints1, span: int, starts: Ints1, blocks: Ints2) -> int:
    """Each row's window holds the rows less than `span` before it. Returns the number of blocks.

    A block is `(start, stop, series' start)`, and is as long as its first row is in every window.
    """
    count = 0
    for k in range(len(bounds) - 1):
        first = bounds[k]
        for row in range(bounds[k], bounds[k + 1]):
            while times[np.uint64(row)] - times[np.uint64(first)] >= span:
                first += 1
            starts[np.uint64(row)] = first
            if row == bounds[k] or first > blocks[count - 1, 0]:
                blocks[count, 0], blocks[count, 2] = row, bounds[k]
                count += 1
            blocks[count - 1, 1] = row + 1
    return count
