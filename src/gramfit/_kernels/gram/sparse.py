"""Passes over compressed sparse rows. Centring would fill the zeros, so digits are kept in double-double instead.

The Gram is summed a stripe of lines at a time, so that the cells being added to stay in cache: adding each row's outer
product in turn misses on every one. That takes the rows packed, and each stripe's entries listed.

- `slots` and `values` hold each row's `[1, columns, targets]` in order, and then one more value, its weight.
- `visits` holds, for each entry, its place there and the place of its row's weight. Shards of rows are sorted by stripe
  separately: stripe s of shard k has `visits[starts[k, s] : starts[k, s + 1]]`.
"""

from typing import Any

import numpy as np
from numpy import int64, uint64

from ..codegen.arrays import Floats1, Floats2, Floats3, Indices1, Ints1, Ints2, Words1, Words2
from ..codegen.exact import add_product, two_product, two_sum
from ..codegen.jit import inner, kernel
from ..codegen.simd import choose, item, load, next_task, opaque, prefetch_near, store
from ..codegen.trace import LANES, Value, builder, ir, spread, traced

RUN = 8  # entries copied at once. `slots` and `values` have two runs to spare
LISTED = 1024  # terms that wait to be added
_MOST_LOOSE = 256  # rows that a line's low parts take before it is normalised, which bounds their rounding
_AHEAD = 12  # visits; enough to cover a read from memory
_BLOCK = 32


@inner
def _put(slot: int, value: float, place: int, end: int, arrays: Any) -> None:
    stripes, cursors, slots, values, visits = arrays
    cursor = stripes[uint64(slot)] + uint64(1)
    visit = uint64(cursors[cursor])
    slots[uint64(place)], values[uint64(place)] = slot, value
    visits[visit, 0], visits[visit, 1], cursors[cursor] = place, end, visit + uint64(1)


@kernel
def pack_sparse_rows(
    counter: Ints1,
    bounds: Ints1,
    stripes: Words1,
    pointers: Ints1,
    indices: Indices1,
    data: Floats1,
    targets: Floats2,
    weights: Floats1,
    slots: Words1,
    values: Floats1,
    visits: Words2,
    starts: Ints2,
) -> None:
    """Fill the last four arguments. A task is a shard. `starts` is zeros, with two more columns than the stripes."""
    extra, size = targets.shape[1] + 2, len(stripes) - targets.shape[1]
    while True:
        shard = next_task(counter)
        if shard >= len(bounds) - 1:
            break
        low, high, cursors = bounds[shard], bounds[shard + 1], starts[shard]
        place = cursors[0] = cursors[1] = pointers[low] + low * extra
        for a in range(uint64(pointers[low]), uint64(pointers[high])):
            cursors[stripes[uint64(indices[a] + 1)] + uint64(2)] += 1
        for k in range(-1, targets.shape[1]):
            cursors[stripes[size + k if k >= 0 else 0] + 2] += high - low
        # Stripe s counts up in `cursors[s + 1]`, which therefore ends as the start of the next.
        for stripe in range(2, len(cursors)):
            cursors[stripe] += cursors[stripe - 1]
        arrays = stripes, cursors, slots, values, visits
        for row in range(low, high):
            end = pointers[row + 1] + (row + 1) * extra - 1
            _put(0, 1.0, place, end, arrays)
            for a in range(uint64(pointers[row]), uint64(pointers[row + 1])):
                place = opaque(place + 1)
                _put(indices[a] + 1, data[a], place, end, arrays)
            for k in range(targets.shape[1]):
                place = opaque(place + 1)
                _put(size + k, targets[row, k], place, end, arrays)
            values[uint64(end)], place = weights[row], end + 1


@traced
def _prefetch_visit(slots: Any, values: Any, first: Any, end: Any) -> None:
    for place in first, end:
        prefetch_near(slots.address(place))
        prefetch_near(values.address(place))
    prefetch_near(values.address((first + end) >> 1))


@traced
def _list_runs(
    slots: Any, values: Any, first: Any, end: Any, line: Any, factor: Any, cells: Any, terms: Any, place: Any
) -> None:
    """Two runs. If the second is not needed it reads the first again, which is in cache."""
    words = ir.VectorType(ir.I32, RUN)
    offset = spread(Value(builder().trunc(line.raw, ir.I32)), words)
    for run, source in (0, first), (RUN, choose(first + RUN, "<", end, first + RUN, first)):
        for k in range(0, RUN, LANES):
            store(load(values, source + k) * factor, terms, place + run + k)
        own = builder().load(builder().bitcast(slots.pointer(source), words.as_pointer()), align=4)
        target = builder().bitcast(cells.pointer(place + run), words.as_pointer())
        builder().store(builder().add(own, offset), target, align=4)


@traced
def _prefetch_cell(sums: Any, cell: Any) -> None:
    prefetch_near(sums.address(cell))


@inner
def _add_terms(cells: np.ndarray, terms: np.ndarray, count: int, sums: np.ndarray) -> None:
    for k in range(uint64(count)):
        _prefetch_cell(sums, int64(cells[k + uint64(2 * RUN)]))
        sums[cells[k]] += terms[k]


@inner
def _normalize(gram: np.ndarray, slot: Any) -> None:
    high, low = gram[0, slot], gram[1, slot]
    for k in range(uint64(slot), uint64(len(high))):
        high[k], low[k] = two_sum(high[k], low[k])


@kernel
def sum_sparse_gram(
    counter: Ints1,
    slots: Words1,
    values: Floats1,
    visits: Words2,
    starts: Ints2,
    tops: Ints1,
    is_extended: bool,
    loose: Ints1,
    gram: Floats3,
    lows: Floats1,
    cells: Words1,
    terms: Floats1,
) -> None:
    """Add packed rows to the upper triangle of `gram`, a pair that `mirror` normalises. `lows` is `gram[1]`, flat.

    A task is a stripe, whose first line is in `tops`, so every cell is summed in the rows' order by one thread. `loose`
    counts each line's rows. A loop over a row's entries would end at a mispredicted branch, with few cache misses under
    way. So whole runs go to a list, `cells` and `terms`, where the next row overwrites the excess.
    """
    width = len(loose)
    while True:
        stripe = next_task(counter)
        if stripe >= len(tops):
            break
        top, filled = tops[stripe], 0
        sums = lows[top * width :]
        for shard in range(len(starts)):
            stop = starts[shard, stripe + 1]
            for visit in range(starts[shard, stripe], stop):
                later = uint64(min(visit + _AHEAD, stop - 1))
                _prefetch_visit(slots, values, int64(visits[later, 0]), int64(visits[later, 1]))
                first, end = int64(visits[uint64(visit), 0]), int64(visits[uint64(visit), 1])
                slot, factor = slots[uint64(first)], two_product(item(values, first), item(values, end))
                if is_extended:
                    high, low = gram[0, slot], gram[1, slot]
                    for b in range(uint64(first), uint64(end)):
                        k = slots[b]
                        high[k], low[k] = add_product((high[k], low[k]), factor, (values[b], 0.0))
                    continue
                while first < end:
                    _list_runs(slots, values, first, end, (int64(slot) - top) * width, factor[0], cells, terms, filled)
                    left: Any = end - first
                    filled, first = filled + min(2 * RUN, left), first + 2 * RUN
                loose[slot] += 1
                is_due = loose[slot] % _MOST_LOOSE == 0
                if is_due or filled > LISTED:
                    _add_terms(cells, terms, filled, sums)
                    filled = 0
                    if is_due:
                        _normalize(gram, int64(slot))
        _add_terms(cells, terms, filled, sums)


@kernel
def mirror(counter: Ints1, gram: Floats3) -> None:
    """Normalise the upper triangle of a pair, and copy it to the lower one. A task is a band of rows."""
    width = gram.shape[1]
    while True:
        band = next_task(counter)
        if band > width // _BLOCK:
            break
        top = band * _BLOCK
        bottom = min(top + _BLOCK, width)
        for row in range(top, bottom):
            _normalize(gram, row)
        for part in range(2):
            for column in range(top, width):
                for own in range(uint64(top), uint64(min(bottom, column))):
                    gram[part, uint64(column), own] = gram[part, own, uint64(column)]


@kernel
def apply_sparse_rows(
    pointers: Ints1,
    indices: Indices1,
    values: Floats1,
    targets: Floats2,
    constants: Floats2,
    factors: Floats2,
    out: Floats2,
) -> None:
    """`out = constants + factors @ [columns, targets]`, rounded once. `constants` is a pair."""
    first_target = factors.shape[1] - targets.shape[1]
    for j in range(len(factors)):
        for row in range(out.shape[1]):
            total = constants[0, j], constants[1, j]
            for a in range(pointers[row], pointers[row + 1]):
                total = add_product(total, (factors[j, indices[a]], 0.0), (values[a], 0.0))
            for k in range(targets.shape[1]):
                total = add_product(total, (factors[j, first_target + k], 0.0), (targets[row, k], 0.0))
            out[j, row] = total[0]
