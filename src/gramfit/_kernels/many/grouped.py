"""Put each group into a lane of a batch: from its rows, which are neighbours, or from its sums."""

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Ints1, Ints2
from ..codegen.jit import inner, kernel
from ..codegen.lanes import put_one
from ..codegen.simd import item
from .batch import ANCHOR, CANCELLED, FADED, FADED_SQUARES, Batch, solve_batch
from .entries import ROW, clear
from .stretch import Reader, add_totals, copy_anchor, fetch, find_heaviest, find_totals, localize

UNIT, LAST_UNIT, DONE = range(3)  # a cursor: the unit in hand, the end of the task, and the unit's rows so far


@inner
def _fill_lane(batch: Batch, lane: int, place: int, anchor: np.ndarray) -> None:
    batch.places[lane] = place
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
    sums: Floats2,
) -> None:
    """Fit the groups at the cursor, each `(start, stop, number)`, for about `budget` rows."""
    entries, totals, chunk, filled = reader.entries, reader.totals, len(ones), 0
    while cursor[UNIT] < cursor[LAST_UNIT] and budget > 0:
        first, stop, group = units[cursor[UNIT], 0], units[cursor[UNIT], 1], units[cursor[UNIT], 2]
        start = first + cursor[DONE]
        count = min(chunk, stop - start)
        offset = fetch(reader, start, start + count)
        if start == first or sums[0, len(entries) - 1] == 0:
            copy_anchor(reader, find_heaviest(reader, offset, offset + count), anchor)
        localize(reader, offset, count, anchor, ones)
        budget -= count + len(anchor)
        if count == stop - first:
            find_totals(reader, count)
            for k in range(len(entries)):
                put_one((item(totals, 0, k), item(totals, 1, k)), batch.work, item(entries, k, ROW), filled)
        else:
            if start == first:
                clear(sums)
            add_totals(reader, count, sums)
            if start + count < stop:
                cursor[DONE] += count
                continue
            for k in range(len(entries)):
                put_one((sums[0, k], sums[1, k]), batch.work, entries[k, ROW], filled)
        _fill_lane(batch, filled, group, anchor)
        cursor[UNIT], cursor[DONE], filled = cursor[UNIT] + 1, 0, filled + 1
        if filled == len(batch.places):
            solve_batch(batch, filled)
            filled = 0
    solve_batch(batch, filled)


@kernel
def fit_summed_groups(
    groups: Ints1, entries: Ints2, anchors: Floats2, sums: Floats3, cancelled: Floats2, decays: Floats2, batch: Batch
) -> None:
    """Fit the groups with these numbers. `decays` has each group's sum of decays and of their squares.

    `cancelled` has each group's cancelled squares, and has no columns if the sums were not moved.
    """
    for start in range(0, len(groups), len(batch.places)):
        filled = min(len(batch.places), len(groups) - start)
        for lane in range(filled):
            group = groups[start + lane]
            for k in range(len(entries)):
                put_one((sums[group, 0, k], sums[group, 1, k]), batch.work, entries[k, ROW], lane)
            for slot in range(cancelled.shape[1]):
                put_one((cancelled[group, slot], 0.0), batch.work, ANCHOR + CANCELLED * anchors.shape[1] + slot, lane)
            put_one((decays[group, 0], 0.0), batch.work, FADED, lane)
            put_one((decays[group, 1], 0.0), batch.work, FADED_SQUARES, lane)
            _fill_lane(batch, lane, group, anchors[group])
        solve_batch(batch, filled)
