"""Sum each sliding window into a lane of a batch, without ever subtracting a row.

A series is cut into blocks, whose first row is in the window of all their rows. A window is then a tail of the rows
before a block and a head of the block, so it is the sum of a running total backwards and one forwards, and neither
holds a row from outside it. Blocks are read in chunks: the head before a chunk is carried along, and the tail after
it comes from a checkpoint. Both are double-double, and are moved to the chunk's anchor, a row that lies in all its
windows. Weights fade relative to the chunk's last row.
"""

from typing import NamedTuple

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Ints1, Ints2
from ..codegen.exact import add
from ..codegen.jit import inner, kernel
from ..codegen.lanes import first_lane, get, like, looked_up, plus, put, running_down, running_up, times
from ..codegen.simd import load
from ..codegen.trace import LANES
from .batch import ANCHOR, CANCELLED, FOLLOWING, ILL_CONDITIONED, SCALE, UNUSED, WAITING, Batch, solve_batch
from .entries import LEFT, RIGHT, ROW, A, B, Mover, add_moved, clear
from .grouped import DONE, LAST_UNIT, UNIT
from .stretch import Reader, add_totals, copy_anchor, fetch, find_anchor, localize
from .timeline import Timeline, chunk_stop, fade, halvings, window_start

HEAD, BASE, ADDED, UNMOVED, CHECKPOINTS = range(5)  # sums. UNMOVED adds the head's chunks, each about its own anchor
TAIL, HERE = 1, 2  # anchors, after HEAD's
# The state: the number of the chunk in its block, and the row at which the head's weights stand.
CHUNK, HEAD_ROW = range(2)


class Slider(NamedTuple):
    """The windows of a series, and the running sums that are carried from one chunk to the next."""

    timeline: Timeline
    wait: int  # rows at the start of each series that get no fit
    mover: Mover
    sums: Floats3  # (CHECKPOINTS + the most chunks in a block, 2, entries)
    marks: Ints1  # the first row of each checkpoint
    anchors: Floats2  # (3, width)
    state: Ints1
    fading: Floats1
    picks: Ints1  # where each of a chunk's windows starts among its old rows
    tails: Floats2 | Floats3  # the total of the old rows from each


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@inner
def _start_block(slider: Slider, old: Reader, block: int, stop: int, series: int) -> None:
    """Empty the head, and sum the rows before the block backwards into checkpoints, about the last that counts."""
    timeline, sums, anchor = slider.timeline, slider.sums, slider.anchors[TAIL]
    clear(sums[HEAD])
    clear(sums[UNMOVED])
    slider.state[CHUNK], n_chunks, start = 0, 0, block
    first = window_start(timeline, block, series)
    while first < block and start < stop:
        start = chunk_stop(timeline, start, stop)
        slider.marks[n_chunks] = min(window_start(timeline, start - 1, series) + 1, block)
        n_chunks += 1
    clear(sums[BASE])
    end, is_found = block, False
    for k in range(n_chunks - 1, -2, -1):
        mark = slider.marks[k] if k >= 0 else first  # the last round only looks for an anchor
        while end > mark and (k >= 0 or not is_found):
            count = min(timeline.chunk, end - mark)
            end -= count
            offset = fetch(old, end, end + count)
            row = find_anchor(old, offset + count - 1, offset - 1, -1)
            if row >= 0 and not is_found:
                copy_anchor(old, row, anchor)
                is_found = True
            if k >= 0:
                fade(timeline, end, count, block, slider.fading)
                localize(old, offset, count, anchor, slider.fading)
                add_totals(old, count, sums[BASE])
        if k >= 0:
            for part in range(2):
                _copy(sums[BASE, part], sums[CHECKPOINTS + k, part])
    _copy(anchor, slider.anchors[HEAD])


@inner
def _slide(
    slider: Slider, old: np.ndarray, new: np.ndarray, k: int, tail: int, count: int, work: np.ndarray, filled: int
) -> None:
    """One entry of every window in a chunk: BASE and the two running totals. The new rows' total goes to ADDED."""
    entries, sums, tails = slider.mover.entries, slider.sums, slider.tails
    a, b, row = entries[k, LEFT], entries[k, RIGHT], entries[k, ROW]
    running, is_uneven = like(work, sums[BASE, 0, k], sums[BASE, 1, k]), tail > 0 and len(slider.timeline.starts) > 0
    for at in range(max(tail, count - 1) & -LANES, -1, -LANES):
        totals = running
        if at < tail:
            totals, running = running_down(times(get(old, a, at), get(old, b, at)), running)
        put(totals, tails, 0, at)
    running = like(work, 0.0, 0.0)
    for at in range(0, count, LANES):
        totals, running = running_up(times(get(new, a, at), get(new, b, at)), running)
        before = looked_up(tails, 0, slider.picks, at) if is_uneven else get(tails, 0, at)
        put(plus(totals, before), work, row, filled + at)
    sums[ADDED, 0, k], sums[ADDED, 1, k] = first_lane(running)


@inner
def _move_head(slider: Slider, now: int) -> None:
    """Move the head to the anchor HERE and fade it to the row `now`. BASE becomes a copy of it."""
    sums, anchors, last = slider.sums, slider.anchors, slider.sums.shape[2] - 1
    clear(sums[BASE])
    if sums[HEAD, 0, last]:
        fading = 2.0 ** -halvings(slider.timeline, slider.state[HEAD_ROW], now)
        add_moved(slider.mover, sums[HEAD], anchors[HEAD], anchors[HERE], fading, sums[BASE])
        for part in range(2):
            _copy(sums[BASE, part], sums[HEAD, part])
        for k in range(last):
            sums[UNMOVED, 0, k] *= fading
    _copy(anchors[HERE], anchors[HEAD])
    slider.state[HEAD_ROW] = now


@inner
def _pass_over(slider: Slider, new: Reader, start: int, count: int) -> None:
    """Sum a chunk none of whose windows is wanted into ADDED, about the anchor HERE, for the windows after it."""
    _move_head(slider, start + count - 1)
    fade(slider.timeline, start, count, start + count - 1, slider.fading)
    localize(new, fetch(new, start, start + count + 1), count, slider.anchors[HERE], slider.fading)
    clear(slider.sums[ADDED])
    add_totals(new, count, slider.sums[ADDED])


@inner
def _is_wanted(batch: Batch, start: int, stop: int) -> bool:
    """Whether any of these windows is to be fitted. In double-double, those are the ones that float64 could not."""
    is_wanted = batch.work.ndim == 2
    for place in range(start, start if is_wanted else stop):
        is_wanted |= batch.status[place] == ILL_CONDITIONED
    return is_wanted


@inner
def _sum_windows(
    slider: Slider, old: Reader, new: Reader, unit: np.ndarray, start: int, count: int, work: np.ndarray, filled: int
) -> None:
    """Fill `count` lanes about the anchor HERE, and move the head there too."""
    timeline, sums, anchors, state = slider.timeline, slider.sums, slider.anchors, slider.state
    block, series, anchor, now, last = unit[0], unit[2], anchors[HERE], start + count - 1, sums.shape[2] - 1
    width, offset = len(anchor), fetch(new, start, start + count + 1)
    _move_head(slider, now)
    first, tail = window_start(timeline, start, series), 0
    checkpoint, tail_fading = sums[BASE], 0.0
    if first < block:
        checkpoint, tail = sums[CHECKPOINTS + state[CHUNK]], slider.marks[state[CHUNK]] - first
        if checkpoint[0, last]:
            tail_fading = 2.0 ** -halvings(timeline, block, now)
            add_moved(slider.mover, checkpoint, anchors[TAIL], anchor, tail_fading, sums[BASE])
        fade(timeline, first, tail, now, slider.fading)
        localize(old, fetch(old, first, first + tail), tail, anchor, slider.fading)
        for k in range(count if len(timeline.starts) else 0):
            slider.picks[k] = timeline.starts[start + k] - first
    fade(timeline, start, count, now, slider.fading)
    localize(new, offset, count, anchor, slider.fading)

    entries = slider.mover.entries
    for k in range(last + 1):
        _slide(slider, old.local, new.local, k, tail, count, work, filled)
        if entries[k, A] == entries[k, B] > 0:
            cancelled = max(0.0, sums[UNMOVED, 0, k] + tail_fading * checkpoint[0, k] - sums[BASE, 0, k])
            for at in range(0, count, LANES):
                put(like(work, cancelled, 0.0), work, ANCHOR + CANCELLED * width + entries[k, A], filled + at)
    for at in range(0, count, LANES):
        put(like(work, load(slider.fading, at), 0.0), work, SCALE, filled + at)
        for slot in range(1, width):
            put(like(work, anchor[slot], 0.0), work, ANCHOR + slot, filled + at)
        for slot in range(1, new.n_features + 1):
            following = like(work, load(new.tile, slot, offset + 1 + at), 0.0)
            put(following, work, ANCHOR + FOLLOWING * width + slot, filled + at)


@kernel
def fit_some_windows(
    cursor: Ints1, units: Ints2, budget: int, old: Reader, new: Reader, batch: Batch, slider: Slider
) -> None:
    """Fit the windows that end in the blocks at the cursor, each `(start, stop, series' start)`, for `budget` rows."""
    filled, sums, anchors = 0, slider.sums, slider.anchors
    while cursor[UNIT] < cursor[LAST_UNIT] and budget > 0:
        unit = units[cursor[UNIT]]
        block, stop, series = unit[0], unit[1], unit[2]
        start = block + cursor[DONE]
        if start == block:
            _start_block(slider, old, block, stop, series)
        count = chunk_stop(slider.timeline, start, stop) - start
        offset = fetch(new, start, start + count + 1)
        row = find_anchor(new, offset, offset + count, 1)
        done = 0
        while done < count:
            # Windows that end before the chunk's first row that counts cannot be anchored on it.
            until = count
            if row == offset + done:
                copy_anchor(new, row, anchors[HERE])
            else:
                _copy(anchors[HEAD], anchors[HERE])
                until = count if row < 0 else row - offset
            if not _is_wanted(batch, start + done, start + until):
                _pass_over(slider, new, start, count)
                done = until
                continue
            if filled + count > len(batch.places):
                solve_batch(batch, filled)
                filled = 0
            _sum_windows(slider, old, new, unit, start, count, batch.work, filled)
            for k in range(until):
                place = start + k if start + k >= series + slider.wait else WAITING - start - k
                batch.places[filled + k] = (
                    place if k >= done and _is_wanted(batch, start + k, start + k + 1) else UNUSED
                )
            filled, done = filled + until, until
        budget -= count + new.plan.width
        if start + count < stop:
            for k in range(sums.shape[2]):
                head = add((sums[HEAD, 0, k], sums[HEAD, 1, k]), (sums[ADDED, 0, k], sums[ADDED, 1, k]))
                sums[HEAD, 0, k], sums[HEAD, 1, k] = head
                sums[UNMOVED, 0, k] += sums[ADDED, 0, k]
            cursor[DONE] += count
            slider.state[CHUNK] += 1
        else:
            cursor[UNIT], cursor[DONE] = cursor[UNIT] + 1, 0
    solve_batch(batch, filled)
