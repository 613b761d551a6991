"""Passes over compressed sparse rows. Centring would fill the zeros, so digits are kept in double-double instead.

Adding each row's outer product to the Gram in turn would miss the cache on every cell. So the entries are first listed
by stripe, which is a few of the Gram's lines, and then each stripe visits its own while it is in cache. A shard is a
run of rows, and lists by itself. Every cell gets its terms in the rows' order, whatever the stripes and threads.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int64, uint64

from ..codegen.arrays import Bytes1, Floats1, Floats2, Floats3, Indices1, Ints1, Ints2, Words1, Words2
from ..codegen.exact import add_product, two_product, two_sum
from ..codegen.jit import inner, kernel
from ..codegen.simd import (
    choose,
    item,
    lane_numbers,
    load,
    multiply_add,
    next_task,
    opaque,
    prefetch_near,
    splat,
    store,
    where_equal,
)
from ..codegen.trace import LANES, Value, builder, ir, spread, traced

RUN = 8  # terms that are formed at once
LISTED = 1024  # terms that wait to be added
_AHEAD = 12  # visits; enough to cover a read from memory
_MOST_LOOSE = 128  # terms that a low part takes in float64
_BLOCK = 32


Piece = tuple[Ints1, Indices1, Floats1, Floats2, Floats1]  # pointers, indices and values, then targets and weights


class Visits(NamedTuple):
    """The entries that have others after them in their row, sorted by shard and then by stripe."""

    starts: Ints2  # stripe s of shard k has those from `starts[k, s]` to `starts[k, s + 1]`
    places: Words2  # of each entry, and of its row's end
    weights: Floats1


@kernel
def list_visits(counter: Ints1, piece: Piece, bounds: Ints1, stripes: Words1, visits: Visits) -> None:
    """A task is a shard. `visits.starts` is zeros, with two more columns than the stripes."""
    (pointers, indices, _, _, weights), places = piece, visits.places
    while True:
        shard = next_task(counter)
        if shard >= len(bounds) - 1:
            break
        low, high, cursors = bounds[shard], bounds[shard + 1], visits.starts[shard]
        cursors[0] = cursors[1] = pointers[low]
        for entry in range(uint64(pointers[low]), uint64(pointers[high])):
            cursors[stripes[uint64(indices[entry])] + uint64(2)] += 1
        for row in range(low, high):
            end = item(pointers, row + 1)
            cursors[stripes[uint64(indices[uint64(max(end - 1, 0))])] + uint64(2)] -= end > item(pointers, row)
        # Stripe s counts up in `cursors[s + 1]`, which therefore ends as the start of the next.
        for stripe in range(2, len(cursors)):
            cursors[stripe] += cursors[stripe - 1]
        for row in range(low, high):
            first, end = item(pointers, row), item(pointers, row + 1)
            while first < end - 1:
                cursor = stripes[uint64(indices[uint64(first)])] + uint64(1)
                visit = uint64(cursors[cursor])
                places[visit, 0], places[visit, 1], visits.weights[visit] = first, end, item(weights, row)
                cursors[cursor], first = visit + uint64(1), opaque(first + 1)


@traced
def _prefetch_visit(indices: Any, values: Any, first: Any, end: Any) -> None:
    for place in first, end - 1:
        prefetch_near(indices.address(place))
        prefetch_near(values.address(place))
    prefetch_near(values.address((first + end) >> 1))


@traced
def _list_runs(
    indices: Any, values: Any, first: Any, end: Any, line: Any, factor: Any, cells: Any, terms: Any, place: Any
) -> None:
    """Two runs. If the second is not needed it reads the first again, which is in cache."""
    words = ir.VectorType(ir.I32, RUN)
    offset = spread(Value(builder().trunc(line.raw, ir.I32)), words)
    for run, source in (0, first), (RUN, choose(first + RUN, "<", end, first + RUN, first)):
        for k in range(0, RUN, LANES):
            store(load(values, source + k) * factor, terms, place + run + k)
        own = builder().load(builder().bitcast(indices.pointer(source), words.as_pointer()), align=4)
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
def add_pairs(
    counter: Ints1,
    piece: Piece,
    visits: Visits,
    tops: Ints1,
    is_extended: bool,
    loose: Ints1,
    gram: Floats3,
    lows: Floats1,
    cells: Words1,
    terms: Floats1,
) -> None:
    """Add the products of two entries above the diagonal of `gram`, a pair that `mirror` normalises.

    A task is a stripe, whose first line is in `tops`. `loose` counts each line's rows, and `lows` is `gram[1]`, flat. A
    loop over a row's entries would end at a mispredicted branch, with few cache misses under way. So whole runs go to a
    list, `cells` and `terms`, where the next row overwrites the excess.
    """
    (_, indices, values, _, _), (starts, places, weights), width = piece, visits, len(loose)
    while True:
        stripe = next_task(counter)
        if stripe >= len(tops):
            break
        top, filled = tops[stripe], 0
        sums = lows[top * width + 1 :]
        for shard in range(len(starts)):
            stop = starts[shard, stripe + 1]
            for visit in range(starts[shard, stripe], stop):
                later = uint64(min(visit + _AHEAD, stop - 1))
                _prefetch_visit(indices, values, int64(places[later, 0]), int64(places[later, 1]))
                first, end = int64(places[uint64(visit), 0]) + 1, int64(places[uint64(visit), 1])
                slot: Any = int64(indices[uint64(first - 1)]) + 1
                factor, line = two_product(item(values, first - 1), item(weights, visit)), (slot - top) * width
                if is_extended:
                    high, low = gram[0, slot, 1:], gram[1, slot, 1:]
                    for b in range(uint64(first), uint64(end)):
                        k = uint64(indices[b])
                        high[k], low[k] = add_product((high[k], low[k]), factor, (values[b], 0.0))
                    continue
                while first < end and end + RUN <= len(values):
                    _list_runs(indices, values, first, end, line, factor[0], cells, terms, filled)
                    left: Any = end - first
                    filled, first = filled + min(2 * RUN, left), first + 2 * RUN
                while first < end:  # a run would pass the end of the caller's arrays
                    cells[filled], terms[filled] = line + indices[first], values[first] * factor[0]
                    filled, first = filled + 1, opaque(first + 1)
                loose[uint64(slot)] += 1
                is_due = loose[uint64(slot)] % _MOST_LOOSE == 0
                if is_due or filled > LISTED:
                    _add_terms(cells, terms, filled, sums)
                    filled = 0
                    if is_due:
                        _normalize(gram, slot)
        _add_terms(cells, terms, filled, sums)


@traced
def _add_exactly(cross: Any, slot: Any, at: Any, factor: Any, dense: Any) -> None:
    total = [load(cross, slot, part, at) for part in range(2)]
    for part, vector in enumerate(add_product(total, factor, (dense, splat(0.0)))):
        store(vector, cross, slot, part, at)


@traced
def _add_to_low(cross: Any, slot: Any, at: Any, factor: Any, dense: Any) -> None:
    store(multiply_add(dense, factor, load(cross, slot, 1, at)), cross, slot, 1, at)


@traced
def _carry(cross: Any, slot: Any, at: Any) -> None:
    for part, vector in enumerate(two_sum(*(load(cross, slot, part, at) for part in range(2)))):
        store(vector, cross, slot, part, at)


@inner
def _add_cross(sums: Any, slot: Any, at: int, value: float, weight: float, dense: Any) -> None:
    cross, taken, is_extended = sums
    if is_extended:
        _add_exactly(cross, slot, at, two_product(value, weight), dense)
        return
    _add_to_low(cross, slot, at, value * weight, dense)
    taken[uint64(slot)] = count = (taken[uint64(slot)] + 1) & (_MOST_LOOSE - 1)
    if count == 0:
        _carry(cross, slot, at)


@traced
def _with(dense: Any, lane: Any, value: Any) -> Any:
    return where_equal(lane_numbers(), lane, splat(value), dense)


@kernel
def add_crosses(counter: Ints1, piece: Piece, is_extended: bool, counts: Bytes1, cross: Floats3) -> None:
    """Add each slot's products with `[itself, 1, targets]` to its pair of lines. A task is a vector of those."""
    pointers, indices, values, targets, weights = piece
    size = len(cross) - targets.shape[1]
    while True:
        task = next_task(counter)
        if task >= cross.shape[2] // LANES:
            break
        at, sums = task * LANES, (cross, counts[task * len(cross) :], is_extended)
        itself = float(-at)  # its lane, which only the first vector has
        for row in range(len(weights)):
            dense, weight = _with(splat(0.0), itself + 1, 1.0), weights[row]
            for k in range(max(at - 2, 0), min(at - 2 + LANES, targets.shape[1])):
                dense = _with(dense, itself + 2 + k, item(targets, row, k))
            _add_cross(sums, 0, at, 1.0, weight, dense)
            for k in range(targets.shape[1]):
                _add_cross(sums, size + k, at, item(targets, row, k), weight, dense)
            entry, end = item(pointers, row), item(pointers, row + 1)
            while entry < end:
                value, slot = item(values, entry), int64(indices[uint64(entry)]) + 1
                _add_cross(sums, slot, at, value, weight, _with(dense, itself, value))
                entry = opaque(entry + 1)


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
