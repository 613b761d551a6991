"""Sum each group of neighbouring rows into a lane of a batch."""

import numpy as np

from ..codegen.arrays import Floats1, Floats3, Ints1, Ints2
from ..codegen.jit import inner, kernel
from ..codegen.lanes import put_one
from .batch import ANCHOR, COUNT, Batch, solve_batch
from .stretch import Reader, add_totals, clear, copy_anchor, dot, fetch, find_anchor, localize

UNIT, LAST_UNIT, DONE = range(3)  # a cursor: the unit in hand, the end of the task, and the unit's rows so far


@inner
def _fill_lane(batch: Batch, lane: int, place: int, count: float, anchor: np.ndarray) -> None:
    batch.places[lane] = place
    put_one((count, 0.0), batch.work, COUNT, lane)
    for slot in range(len(anchor)):
        put_one((anchor[slot], 0.0), batch.work, ANCHOR + slot, lane)


@kernel
def fit_some_groups(
    cursor: Ints1,
    units: Ints2,
    budget: int,
    reader: Reader,
    batch: Batch,
    ones: Floats1,
    anchor: Floats1,
    sums: Floats3,
    counts: Ints1,
) -> None:
    """Fit the groups at the cursor, each `(start, stop, number)`, for about `budget` rows."""
    width, chunk, filled = len(anchor), len(ones), 0
    gram = ANCHOR + 2 * width
    while cursor[UNIT] < cursor[LAST_UNIT] and budget > 0:
        first, stop, group = units[cursor[UNIT], 0], units[cursor[UNIT], 1], units[cursor[UNIT], 2]
        start = first + cursor[DONE]
        count = min(chunk, stop - start)
        offset = fetch(reader, start, start + count)
        if start == first:
            counts[group] = 0
        if counts[group] == 0:
            copy_anchor(reader, max(offset, find_anchor(reader, offset, offset + count, 1)), anchor)
        localize(reader, offset, count, anchor, 1.0, ones)
        budget -= count + width
        if count == stop - first:
            counts[group] = dot(reader.local, 2 * width, 2 * width, count)[0]
            for a in range(width):
                for b in range(a, width):
                    put_one(dot(reader.local, width + a, b, count), batch.work, gram + a * width + b, filled)
        else:
            if start == first:
                clear(sums)
            counts[group] += add_totals(reader.local, count, sums)
            if start + count < stop:
                cursor[DONE] += count
                continue
            for a in range(width):
                for b in range(a, width):
                    put_one((sums[0, a, b], sums[1, a, b]), batch.work, gram + a * width + b, filled)
        _fill_lane(batch, filled, group, float(counts[group]), anchor)
        cursor[UNIT], cursor[DONE], filled = cursor[UNIT] + 1, 0, filled + 1
        if filled == len(batch.places):
            solve_batch(batch, filled)
            filled = 0
    solve_batch(batch, filled)
