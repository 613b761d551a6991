"""Sum each sliding window into a lane of a batch, without ever subtracting a row.

A series is cut into blocks one window long. A window is then a tail of one block and a head of the next, so it is the
sum of a running total backwards and one forwards, and neither holds a row from outside it. Blocks are read in chunks:
the head before a chunk is carried along, and the tail after it comes from a checkpoint. Both are double-double, and are
moved to the chunk's anchor, a row that lies in all its windows. Weights fade relative to the chunk's first row.
"""

from typing import NamedTuple

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Floats4, Ints1, Ints2
from ..codegen.exact import add, add_product, multiply
from ..codegen.jit import inner, kernel, subroutine
from ..codegen.lanes import first_lane, get, like, plus, put, running_down, running_up, times
from ..codegen.simd import load
from ..codegen.trace import LANES
from ..solve.pairs import change_frame
from .batch import ANCHOR, COUNT, PENALTY, Batch, solve_batch
from .grouped import DONE, LAST_UNIT, UNIT
from .stretch import Reader, add_totals, clear, copy_anchor, fetch, find_anchor, localize

HEAD, BASE, SPARE, TURNED, CHECKPOINTS = range(5)  # sums
TAIL, HERE = 1, 2  # frames, after HEAD's


class Slider(NamedTuple):
    window: int
    chunk: int
    wait: int  # rows at the start of each series that get no fit
    rate: float  # halvings of a weight per row
    growth: Floats1  # 2 ** (rate * k)
    entries: Ints2  # Layout.frame_entries
    sums: Floats4  # (CHECKPOINTS + chunks in a block, 2, width, width), upper triangles
    counts: Floats1  # the rows in each of the sums
    frames: Floats3  # (3, 2, width): anchors, and gains of 1
    scratch: Floats2


@subroutine
def _add_moved(slider: Slider, products: np.ndarray, source: int, frame: int, factor: float) -> None:
    """Add `factor` times some sums, moved from their frame to HERE, to BASE."""
    sums, old, new = slider.sums, slider.frames[frame], slider.frames[HERE]
    width = sums.shape[2]
    for turn in range(2):
        for part in range(2):
            for a in range(width):
                for b in range(width):
                    entry = sums[SPARE, part, b, a] if turn else sums[source, part, min(a, b), max(a, b)]
                    sums[TURNED, part, a, b] = entry
        clear(sums[SPARE])
        change_frame(slider.entries, products, old, new, turn < 0, slider.scratch, sums[TURNED], sums[SPARE])
    for a in range(width):
        for b in range(a, width):
            base, moved = (sums[BASE, 0, a, b], sums[BASE, 1, a, b]), (sums[SPARE, 0, a, b], sums[SPARE, 1, a, b])
            sums[BASE, 0, a, b], sums[BASE, 1, a, b] = add_product(base, moved, (factor, 0.0))
    slider.counts[BASE] += slider.counts[source]


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@inner
def _start_block(slider: Slider, old: Reader, block: int, has_tail: bool) -> None:
    """Empty the head, and sum the block before this one backwards into checkpoints, about its last row that counts."""
    sums, counts, anchor = slider.sums, slider.counts, slider.frames[TAIL, 0]
    clear(sums[HEAD])
    counts[HEAD], is_found = 0, False
    for k in range(len(sums) - CHECKPOINTS - 1 if has_tail else -1, -1, -1):
        start = block - slider.window + 1 + k * slider.chunk
        count = min(slider.chunk, block - start)
        offset = fetch(old, start, start + count)
        row = find_anchor(old, offset + count - 1, offset - 1, -1)
        if row >= 0 and not is_found:
            copy_anchor(old, row, anchor)
            is_found = True
        if k:
            own = CHECKPOINTS + k - 1
            for part in range(2):
                for a in range(len(anchor)):
                    _copy(sums[own + 1, part, a], sums[own, part, a])
            localize(old, offset, count, anchor, 2.0 ** (slider.rate * (start - block)), slider.growth)
            counts[own] = counts[own + 1] + add_totals(old.local, count, sums[own])
    _copy(anchor, slider.frames[HEAD, 0])


@inner
def _slide(
    old: np.ndarray,
    new: np.ndarray,
    a: int,
    b: int,
    base: tuple[float, float],
    tail: int,
    count: int,
    work: np.ndarray,
    row: int,
    filled: int,
) -> tuple[float, float]:
    """One entry of every window in a chunk: `base` and the two running totals. Returns the total of the new rows."""
    running = like(work, base[0], base[1])
    for at in range((max(tail, count) - 1) & -LANES, -1, -LANES):
        sums = running
        if at < tail:
            sums, running = running_down(times(get(old, a, at), get(old, b, at)), running)
        put(sums, work, row, filled + at)
    running = like(work, 0.0, 0.0)
    for at in range(0, count, LANES):
        sums, running = running_up(times(get(new, a, at), get(new, b, at)), running)
        put(plus(sums, get(work, row, filled + at)), work, row, filled + at)
    return first_lane(running)


@inner
def _sum_windows(
    slider: Slider,
    old: Reader,
    new: Reader,
    block: int,
    start: int,
    tail: int,
    count: int,
    work: np.ndarray,
    filled: int,
) -> None:
    """Fill `count` lanes about the anchor HERE, and move the head there too. Its new rows' totals are left in SPARE."""
    sums, counts, anchor = slider.sums, slider.counts, slider.frames[HERE, 0]
    width, offset = len(anchor), fetch(new, start, start + count + 1)
    clear(sums[BASE])
    counts[BASE] = 0
    if counts[HEAD]:
        _add_moved(slider, new.products, HEAD, HEAD, 1.0)
        for part in range(2):
            for a in range(width):
                _copy(sums[BASE, part, a], sums[HEAD, part, a])
    _copy(anchor, slider.frames[HEAD, 0])
    if tail:
        checkpoint, first = CHECKPOINTS + (start - block) // slider.chunk, start - slider.window + 1
        if counts[checkpoint]:
            _add_moved(slider, new.products, checkpoint, TAIL, 2.0 ** (slider.rate * (block - start)))
        factor = 2.0 ** (slider.rate * (first - start))
        localize(old, fetch(old, first, first + tail), tail, anchor, factor, slider.growth)
    localize(new, offset, count, anchor, 1.0, slider.growth)

    for a in range(width):
        for b in range(a, width):
            base, row = (sums[BASE, 0, a, b], sums[BASE, 1, a, b]), ANCHOR + (2 + a) * width + b
            added = _slide(old.local, new.local, width + a, b, base, tail, count, work, row, filled)
            sums[SPARE, 0, a, b], sums[SPARE, 1, a, b] = added
    base = (counts[BASE], 0.0)
    counts[SPARE] = _slide(old.local, new.local, 2 * width, 2 * width, base, tail, count, work, COUNT, filled)[0]
    for at in range(0, count, LANES):
        put(like(work, load(slider.growth, at), 0.0), work, PENALTY, filled + at)
        for slot in range(1, width):
            put(like(work, anchor[slot], 0.0), work, ANCHOR + slot, filled + at)
            put(like(work, load(new.tile, slot, offset + 1 + at), 0.0), work, ANCHOR + width + slot, filled + at)


@inner
def _advance_head(slider: Slider, count: int) -> None:
    sums, fading = slider.sums, (2.0 ** (-slider.rate * count), 0.0)
    for a in range(sums.shape[2]):
        for b in range(a, sums.shape[2]):
            head = add((sums[HEAD, 0, a, b], sums[HEAD, 1, a, b]), (sums[SPARE, 0, a, b], sums[SPARE, 1, a, b]))
            sums[HEAD, 0, a, b], sums[HEAD, 1, a, b] = multiply(head, fading)
    slider.counts[HEAD] += slider.counts[SPARE]


@kernel
def fit_some_windows(
    cursor: Ints1, units: Ints2, budget: int, old: Reader, new: Reader, batch: Batch, slider: Slider
) -> None:
    """Fit the windows that end in the blocks at the cursor, each `(start, stop, series' start)`, for `budget` rows."""
    filled = 0
    while cursor[UNIT] < cursor[LAST_UNIT] and budget > 0:
        block, stop, series = units[cursor[UNIT], 0], units[cursor[UNIT], 1], units[cursor[UNIT], 2]
        start = block + cursor[DONE]
        if start == block:
            _start_block(slider, old, block, block > series)
        count = min(slider.chunk, stop - start)
        tail = min(slider.chunk, block - (start - slider.window + 1)) if block > series else 0
        offset = fetch(new, start, start + count + 1)
        row = find_anchor(new, offset, offset + count, 1)
        done = 0
        while done < count:
            # Windows that end before the chunk's first row that counts cannot be anchored on it.
            until = count
            if row == offset + done:
                copy_anchor(new, row, slider.frames[HERE, 0])
            else:
                _copy(slider.frames[HEAD, 0], slider.frames[HERE, 0])
                until = count if row < 0 else row - offset
            if filled + max(count, tail) > len(batch.places):
                solve_batch(batch, filled)
                filled = 0
            _sum_windows(slider, old, new, block, start, tail, count, batch.work, filled)
            for k in range(until):
                batch.places[filled + k] = start + k if k >= max(done, series + slider.wait - start) else -1
            filled, done = filled + until, until
        budget -= count + new.plan.width
        if start + count < stop:
            _advance_head(slider, count)
            cursor[DONE] += count
        else:
            cursor[UNIT], cursor[DONE] = cursor[UNIT] + 1, 0
    solve_batch(batch, filled)
