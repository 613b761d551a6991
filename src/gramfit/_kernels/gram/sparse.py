"""Passes over compressed sparse rows. Centring would fill the zeros, so digits are kept in double-double instead.

Adding each row's outer product to the Gram in turn would miss the cache on every cell. So the entries are first listed
by stripe, which is one or a few of the Gram's lines. Each stripe then visits its own while it is in the first-level
cache; the rows come from further away, but can be prefetched. A shard is a run of rows that one thread lists.
Every cell gets its terms in the rows' order, whatever the stripes and threads.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int64, uint64

from ..codegen.arrays import Bytes1, Floats1, Floats2, Floats3, Indices1, Ints1, Ints2, Words1, Words2
from ..codegen.exact import add_product, two_product, two_sum
from ..codegen.jit import inner, kernel
from ..codegen.simd import (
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
from ..codegen.trace import LANES, traced
from ..solve.triangles import mirror_rows

AHEAD = 8  # visits; enough to cover a read from memory
_CELLS_PER_VISIT = 32  # up to it, most of a stripe's cache lines will be needed
_MOST_LOOSE = 128  # terms that a low part takes in float64
_BLOCK = 32


Piece = tuple[Ints1, Indices1, Floats1, Floats2, Floats1]  # pointers, indices and values, then targets and weights


class Visits(NamedTuple):
    """The entries that have others after them in their row, sorted by stripe and then by row."""

    starts: Ints1  # of each stripe's
    places: Words2  # of each entry, and of its row's end. AHEAD more follow, which are only prefetched
    weights: Floats1  # empty if all are 1


@kernel
def count_visits(counter: Ints1, piece: Piece, bounds: Ints1, stripes: Words1, counts: Ints2) -> None:
    """Add each shard's number of visits to each stripe. A task is a shard."""
    pointers, indices = piece[:2]
    if not len(indices):  # an empty row reads its neighbour's last entry, to save a branch
        return
    while True:
        shard = next_task(counter)
        if shard >= len(counts):
            break
        own = counts[shard]
        for entry in range(uint64(pointers[bounds[shard]]), uint64(pointers[bounds[shard + 1]])):
            own[stripes[uint64(indices[entry])]] += 1
        for row in range(bounds[shard], bounds[shard + 1]):
            end = item(pointers, row + 1)
            own[stripes[uint64(indices[uint64(max(end - 1, 0))])]] -= end > item(pointers, row)


@traced
def _prefetch_next_line(array: Any, index: Any) -> None:
    prefetch_near(array.address(*index) + 64)


@kernel
def list_visits(counter: Ints1, piece: Piece, bounds: Ints1, stripes: Words1, cursors: Ints2, visits: Visits) -> None:
    """A task is a shard, and `cursors` has the place of its first visit to each stripe."""
    (pointers, indices, _, _, weights), places = piece, visits.places
    while True:
        shard = next_task(counter)
        if shard >= len(cursors):
            break
        own = cursors[shard]
        for row in range(bounds[shard], bounds[shard + 1]):
            first, end = item(pointers, row), item(pointers, row + 1)
            while first < end - 1:
                stripe = stripes[uint64(indices[uint64(first)])]
                visit = uint64(own[stripe])
                _prefetch_next_line(places, (int64(visit), 0))
                places[visit, 0], places[visit, 1] = first, end
                if len(visits.weights):
                    _prefetch_next_line(visits.weights, (int64(visit),))
                    visits.weights[visit] = item(weights, row)
                own[stripe], first = visit + uint64(1), opaque(first + 1)


@traced
def _prefetch_visit(indices: Any, values: Any, first: Any, end: Any) -> None:
    last, quarter = end - 1, (end - first) >> 2
    for place in first, (first + last) >> 1, last:
        prefetch_near(indices.address(place))
        prefetch_near(values.address(place))
    for place in first + quarter, last - quarter:
        prefetch_near(values.address(place))


@inner
def _normalize(gram: np.ndarray, gram_row: Any) -> None:
    high, low = gram[0, gram_row], gram[1, gram_row]
    for k in range(uint64(gram_row), uint64(len(high))):
        high[k], low[k] = two_sum(high[k], low[k])


@kernel
def add_pairs(
    counter: Ints1, piece: Piece, visits: Visits, tops: Ints1, is_extended: bool, loose: Ints2, gram: Floats3
) -> None:
    """Add the products of two entries above the diagonal of `gram`, a pair that `mirror` normalises.

    A task is a stripe, whose lines start at `tops`. `loose[:, 0]` counts each line's rows.
    """
    (_, indices, values, _, _), (starts, places, weights), width = piece, visits, len(loose)
    while True:
        stripe = next_task(counter)
        if stripe >= len(tops) - 1:
            break
        top, bottom = tops[stripe], tops[stripe + 1]
        if (starts[stripe + 1] - starts[stripe]) * _CELLS_PER_VISIT > (bottom - top) * (width - top):
            for line in range(top, bottom):
                for column in range(line - 8, width, 8):
                    _prefetch_next_line(gram, (1, line, column))
        for visit in range(uint64(starts[stripe]), uint64(starts[stripe + 1])):
            later = visit + uint64(AHEAD)
            _prefetch_visit(indices, values, int64(places[later, 0]), int64(places[later, 1]))
            entry, end = int64(places[visit, 0]), int64(places[visit, 1])
            gram_row = uint64(indices[uint64(entry)] + 1)
            factor = two_product(item(values, entry), weights[visit] if len(weights) else 1.0)
            high, low, entry = gram[0, gram_row, 1:], gram[1, gram_row, 1:], entry + 1
            if is_extended:
                for b in range(uint64(entry), uint64(end)):
                    k = uint64(indices[b])
                    high[k], low[k] = add_product((high[k], low[k]), factor, (values[b], 0.0))
                continue
            while entry < end:
                k = uint64(indices[uint64(entry)])
                low[k], entry = multiply_add(item(values, entry), factor[0], low[k]), opaque(entry + 1)
            loose[gram_row, 0] += 1
            if loose[gram_row, 0] % _MOST_LOOSE == 0:
                _normalize(gram, gram_row)


@traced
def add_to_cross(cross: Any, gram_row: Any, at: Any, factor: Any, dense: Any) -> None:
    total = [load(cross, gram_row, part, at) for part in range(2)]
    for part, vector in enumerate(add_product(total, factor, dense)):
        store(vector, cross, gram_row, part, at)


@traced
def _add_to_low(cross: Any, gram_row: Any, at: Any, factor: Any, dense: Any) -> None:
    store(multiply_add(dense, factor, load(cross, gram_row, 1, at)), cross, gram_row, 1, at)


@traced
def _carry(cross: Any, gram_row: Any, at: Any) -> None:
    for part, vector in enumerate(two_sum(*(load(cross, gram_row, part, at) for part in range(2)))):
        store(vector, cross, gram_row, part, at)


@inner
def _add_cross(sums: Any, gram_row: Any, at: int, value: float, weight: float, dense: Any) -> None:
    cross, taken, is_extended = sums
    if is_extended:
        add_to_cross(cross, gram_row, at, two_product(value, weight), (dense, splat(0.0)))
        return
    _add_to_low(cross, gram_row, at, value * weight, dense)
    taken[uint64(gram_row)] = count = (taken[uint64(gram_row)] + 1) & (_MOST_LOOSE - 1)
    if count == 0:
        _carry(cross, gram_row, at)


@traced
def _with(dense: Any, lane: Any, value: Any) -> Any:
    return where_equal(lane_numbers(), lane, splat(value), dense)


@kernel
def add_crosses(counter: Ints1, piece: Piece, is_extended: bool, counts: Bytes1, cross: Floats3) -> None:
    """Add each column's products with `[itself, 1, targets]` to its pair of lines. A task is a vector of those."""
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
                value, gram_row = item(values, entry), int64(indices[uint64(entry)]) + 1
                _add_cross(sums, gram_row, at, value, weight, _with(dense, itself, value))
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
            mirror_rows(gram[part], top, bottom)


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
