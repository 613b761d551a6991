"""Passes over compressed sparse rows. Centring would fill the zeros, so digits are kept in double-double instead.

The Gram is summed a line at a time, so that the cells being added to stay in cache: adding each row's outer product
in turn misses on every one, and is slower. That takes the rows packed, and each slot's entries listed.

- `slots` and `values` hold each row's `[1, columns, targets]` in order, and then one more value, its weight.
- `visits` holds, for each entry, its place there and the place of its row's weight. Shards of rows are sorted by slot
  separately: slot s of shard k has `visits[starts[k, s] : starts[k, s + 1]]`.
"""

from typing import Any

import numpy as np
from numpy import int64, uint64

from ..codegen.arrays import Floats1, Floats2, Floats3, Indices1, Ints1, Ints2, Words1, Words2
from ..codegen.exact import add, add_product, two_product
from ..codegen.jit import inner, kernel
from ..codegen.simd import next_task, prefetch_near
from ..codegen.trace import traced

_AHEAD = 12  # visits; enough to cover a read from memory
_MOST_PENDING = 256  # rows summed in float64 before they are added to the pair, which bounds their rounding
_BLOCK = 32


@kernel
def pack_sparse_rows(
    counter: Ints1,
    bounds: Ints1,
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
    """Fill the last four arguments. A task is a shard. `starts` is zeros, with two more columns than the slots."""
    extra, size = targets.shape[1] + 2, starts.shape[1] - 2 - targets.shape[1]
    while True:
        shard = next_task(counter)
        if shard >= len(bounds) - 1:
            break
        low, high, cursors = bounds[shard], bounds[shard + 1], starts[shard]
        place = cursors[0] = cursors[1] = pointers[low] + low * extra
        for row in range(low, high):
            slots[place], values[place] = 0, 1.0
            for a in range(pointers[row], pointers[row + 1]):
                place += 1
                own = uint64(indices[uint64(a)] + 1)
                slots[uint64(place)], values[uint64(place)] = own, data[uint64(a)]
                cursors[own + uint64(2)] += 1
            for k in range(targets.shape[1]):
                place += 1
                slots[place], values[place] = size + k, targets[row, k]
            values[place + 1] = weights[row]
            place += 2
        # Slot s counts up in `cursors[s + 1]`, which therefore ends as the start of the next.
        for slot in range(len(cursors) - 2):
            cursors[slot + 2] = cursors[slot + 1] + (cursors[slot + 2] if 0 < slot < size else high - low)
        for row in range(low, high):
            end = pointers[row + 1] + (row + 1) * extra - 1
            for a in range(pointers[row] + row * extra, end):
                cursor = uint64(slots[uint64(a)] + 1)
                visit = uint64(cursors[cursor])
                visits[visit, 0], visits[visit, 1] = a, end
                cursors[cursor] += 1


@traced
def _prefetch_entry(array: Any, place: Any) -> None:
    prefetch_near(array.address(place))


@inner
def _settle(pending: np.ndarray, high: np.ndarray, low: np.ndarray, first: int) -> None:
    for k in range(uint64(first), uint64(len(pending))):
        high[k], low[k] = add((high[k], low[k]), (pending[k], 0.0))
        pending[k] = 0.0


@kernel
def sum_sparse_gram(
    counter: Ints1,
    slots: Words1,
    values: Floats1,
    visits: Words2,
    starts: Ints2,
    is_extended: bool,
    pending: Floats1,
    gram: Floats3,
) -> None:
    """Add packed rows to the upper triangle of `gram`, a pair. `pending` is this thread's line of zeros.

    A task is a line, so every cell is summed in the rows' order by one thread.
    """
    while True:
        slot = next_task(counter)
        if slot >= len(pending):
            break
        high, low, count, n_pending = gram[0, slot], gram[1, slot], 0, 0
        for shard in range(len(starts)):
            count += starts[shard, slot + 1] - starts[shard, slot]
        is_direct = is_extended or 32 * count < len(pending) - slot  # too few to pay for a sweep of the line
        for shard in range(len(starts)):
            stop = starts[shard, slot + 1]
            for visit in range(starts[shard, slot], stop):
                later = uint64(min(visit + _AHEAD, stop - 1))
                _prefetch_entry(slots, int64(visits[later, 0]))
                _prefetch_entry(values, int64(visits[later, 0]))
                _prefetch_entry(values, int64(visits[later, 1]))
                first, end = uint64(visits[visit, 0]), uint64(visits[visit, 1])
                left = two_product(values[first], values[end])
                if is_direct:
                    for b in range(first, end):
                        k = slots[b]
                        high[k], low[k] = add_product((high[k], low[k]), left, (values[b], 0.0))
                    continue
                for b in range(first, end):
                    pending[slots[b]] += left[0] * values[b]
                n_pending += 1
                if n_pending == _MOST_PENDING:
                    _settle(pending, high, low, slot)
                    n_pending = 0
        if n_pending:
            _settle(pending, high, low, slot)


@kernel
def mirror(counter: Ints1, gram: Floats3) -> None:
    """Copy the upper triangles of a pair to the lower ones. A task is a band of rows."""
    width = gram.shape[1]
    while True:
        band = next_task(counter)
        if band > width // _BLOCK:
            break
        top = band * _BLOCK
        for part in range(2):
            for left in range(0, top + _BLOCK, _BLOCK):
                for row in range(top, min(top + _BLOCK, width)):
                    for column in range(left, min(left + _BLOCK, row)):
                        gram[part, row, column] = gram[part, column, row]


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
