"""Products with a compressed sparse matrix, whose lines are its rows or its columns, and conjugate gradients.

A task is a part: the lines between two `bounds`. Each part sums into its own row of `out`, so threads change no bit.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from ..codegen.arrays import Floats1, Floats2, Floats3, Indices1, Ints1
from ..codegen.exact import accumulate_product, add, add_product, multiply, two_sum
from ..codegen.jit import inner, kernel
from ..codegen.simd import address_at, assume_equal, multiply_add, next_task, opaque, prefetch_near
from ..codegen.trace import Value, builder, ir, traced

_CACHED_COLUMNS = 2**15
_UNROLL = 4

# The places in the state of conjugate gradients.
PRODUCT, DIRECTION_AT_ZERO, RITZ_SUM = range(3)


class Lines(NamedTuple):
    pointers: Ints1
    indices: Indices1
    values: Floats1


def _cells_of(indices: Any, values: Any, entry: Any, cells: Any, field: int, count: int = _UNROLL) -> Any:
    """Some entries from this one on: their values, and pointers to their cells."""
    places = [Value(builder().zext(indices[entry + k].raw, ir.I64)) for k in range(count)]
    pointers = [cells.pointer(place, *[field] * (len(cells.shape) - 1)) for place in places]
    return [values[entry + k] for k in range(count)], pointers


@traced
def _dot_four(indices: Any, values: Any, entry: Any, cells: Any, totals: Any) -> Any:
    own, pointers = _cells_of(indices, values, entry, cells, 0)
    return [multiply_add(a, Value(builder().load(b)), c) for a, b, c in zip(own, pointers, totals, strict=True)]


@traced
def _add_four(indices: Any, values: Any, entry: Any, cells: Any, factor: Any) -> None:
    """A line's indices differ, so all four cells can be read before any is written."""
    own, pointers = _cells_of(indices, values, entry, cells, 1)
    sums = [multiply_add(a, factor, Value(builder().load(b))) for a, b in zip(own, pointers, strict=True)]
    for total, pointer in zip(sums, pointers, strict=True):
        builder().store(total.raw, pointer)


@traced
def _dot_one(indices: Any, values: Any, entry: Any, cells: Any, total: Any) -> Any:
    [value], [pointer] = _cells_of(indices, values, entry, cells, 0, 1)
    return multiply_add(value, Value(builder().load(pointer)), total)


@traced
def _add_one(indices: Any, values: Any, entry: Any, cells: Any, factor: Any) -> None:
    [value], [pointer] = _cells_of(indices, values, entry, cells, 1, 1)
    builder().store(multiply_add(value, factor, Value(builder().load(pointer))).raw, pointer)


@inner
def line_dot(lines: Lines, line: int, cells: np.ndarray) -> float:
    """The product with a vector, or with the first of each pair of cells."""
    entry, end = lines.pointers[uint64(line)], lines.pointers[uint64(line + 1)]
    totals = 0.0, 0.0, 0.0, 0.0
    while entry <= end - _UNROLL:
        totals = _dot_four(lines.indices, lines.values, entry, cells, totals)
        entry = opaque(entry + _UNROLL)
    total = (totals[0] + totals[1]) + (totals[2] + totals[3])
    while entry < end:
        total = _dot_one(lines.indices, lines.values, entry, cells, total)
        entry = opaque(entry + 1)
    return total


@inner
def add_line(lines: Lines, line: int, factor: float, cells: np.ndarray) -> None:
    """Add a multiple to a vector, or to the second of each pair of cells."""
    entry, end = lines.pointers[uint64(line)], lines.pointers[uint64(line + 1)]
    while entry <= end - _UNROLL:
        _add_four(lines.indices, lines.values, entry, cells, factor)
        entry = opaque(entry + _UNROLL)
    while entry < end:
        _add_one(lines.indices, lines.values, entry, cells, factor)
        entry = opaque(entry + 1)


@kernel
def combine_lines(counter: Ints1, lines: Lines, bounds: Ints1, factors: Floats1, out: Floats2) -> None:
    """Add each line, times its factor, to its part's row. A line whose factor is 0 is not read."""
    while True:
        part = next_task(counter)
        if part >= len(out):
            break
        for line in range(bounds[part], bounds[part + 1]):
            if factors[line] != 0:
                add_line(lines, line, factors[line], out[part])


@kernel
def sum_powers(counter: Ints1, rows: Lines, bounds: Ints1, weights: Floats1, target: Floats1, out: Floats3) -> None:
    """Add to each column's four cells its count of entries, `Σ w x`, `Σ w x²` and `Σ w x target`."""
    while True:
        part = next_task(counter)
        if part >= len(out):
            break
        sums = out[part]
        for row in range(bounds[part], bounds[part + 1]):
            weight, outcome = weights[row], target[row]
            _look_ahead(rows, row, sums)
            if weight != 0:
                for entry in range(uint64(rows.pointers[row]), uint64(rows.pointers[row + 1])):
                    column, value = uint64(rows.indices[entry]), rows.values[entry]
                    sums[column, 0] += 1.0
                    sums[column, 1] += weight * value
                    sums[column, 2] += weight * value * value
                    sums[column, 3] += weight * value * outcome


@kernel
def gather_lines(rows: Lines, kept: Ints1, places: Indices1, cursors: Ints1, out: Lines) -> None:
    """Transpose the `kept` rows into the columns that have a place other than -1."""
    for position in range(len(kept)):
        row = kept[position]
        for entry in range(uint64(rows.pointers[row]), uint64(rows.pointers[row + 1])):
            place = places[uint64(rows.indices[entry])]
            if place >= 0:
                cursor = uint64(cursors[uint64(place)])
                out.indices[cursor], out.values[cursor] = position, rows.values[entry]
                cursors[uint64(place)] += 1


@inner
def _look_ahead(rows: Lines, row: int, cells: np.ndarray) -> None:
    """Start to fetch the cells of the columns that a later row has, if there are more than the cache holds."""
    if len(cells) > _CACHED_COLUMNS and row + 2 < len(rows.pointers):
        for entry in range(uint64(rows.pointers[row + 1]), uint64(rows.pointers[row + 2])):
            prefetch_near(address_at(cells, rows.indices[entry], 0))


@kernel
def normal_product(
    counter: Ints1, rows: Lines, bounds: Ints1, weights: Floats1, vector: Floats1, scratch: Floats3, out: Floats2
) -> None:
    """Write the parts of `Xᵀ W X vector`, in one pass. In the scratch, each column's input lies beside its sum."""
    while True:
        part = next_task(counter)
        if part >= len(out):
            break
        cells = scratch[part]
        assume_equal(cells.shape[1], 2)
        for column in range(len(vector)):
            cells[column, 0], cells[column, 1] = vector[column], 0.0
        for row in range(bounds[part], bounds[part + 1]):
            _look_ahead(rows, row, cells)
            if weights[uint64(row)] != 0:
                add_line(rows, row, weights[uint64(row)] * line_dot(rows, row, cells), cells)
        for place in range(len(vector)):
            out[part, place] = cells[place, 1]


@kernel
def exact_gradient(
    counter: Ints1,
    rows: Lines,
    bounds: Ints1,
    weights: Floats1,
    target: Floats1,
    level: float,
    coefficients: Floats1,
    squares: Floats1,
    out: Floats3,
) -> None:
    """Add `Σ w r x` to each column's pair of cells, and `Σ w r` to the last pair, in double-double.

    The residual `r` is `target - level - x @ coefficients`. Each part's `Σ w r²` goes to `squares`.
    """
    while True:
        part = next_task(counter)
        if part >= len(out):
            break
        sums, total, square = out[part], (0.0, 0.0), 0.0
        for row in range(bounds[part], bounds[part + 1]):
            if weights[row] == 0:
                continue
            first, end = uint64(rows.pointers[row]), uint64(rows.pointers[row + 1])
            _look_ahead(rows, row, sums)
            fitted = two_sum(level, -target[row])
            for entry in range(first, end):
                term = coefficients[uint64(rows.indices[entry])], 0.0
                fitted = accumulate_product(fitted, term, (rows.values[entry], 0.0))
            residual = two_sum(-fitted[0], -fitted[1])
            weighted = multiply(residual, (weights[row], 0.0))
            total, square = add(total, weighted), square + weighted[0] * residual[0]
            for entry in range(first, end):
                column = uint64(rows.indices[entry])
                pair = sums[column, 0], sums[column, 1]
                sums[column, 0], sums[column, 1] = accumulate_product(pair, weighted, (rows.values[entry], 0.0))
        sums[len(sums) - 1, 0], sums[len(sums) - 1, 1] = total
        squares[part] = square


@kernel
def finish_gradient(
    sums: Floats3, means: Floats1, ridge: Floats1, center: Floats1, slopes: Floats1, coefficients: Floats1, out: Floats1
) -> float:
    """Merge the parts of `exact_gradient`, centre it and subtract the penalties' gradients. Returns `Σ w r`."""
    total = _merged(sums, len(out))
    for column in range(len(out)):
        gradient = add_product(_merged(sums, column), total, (-means[column], 0.0))
        gradient = add_product(gradient, two_sum(center[column], -coefficients[column]), (ridge[column], 0.0))
        out[column] = add(gradient, (-slopes[column], 0.0))[0]
    return total[0]


@inner
def _merged(sums: np.ndarray, column: int) -> Any:
    total = 0.0, 0.0
    for part in range(len(sums)):
        total = add(total, (sums[part, column, 0], sums[part, column, 1]))
    return total


class Quadratic(NamedTuple):
    """What turns a product with `Xᵀ W X` into one with the centred and penalised matrix, and how to scale that."""

    along: Floats1  # each column's product with the unit constant column, or zeros
    ridge: Floats1
    preconditioner: Floats1  # the reciprocal of a diagonal. An unknown at which it is 0 never moves


@kernel
def conjugate_step(
    quadratic: Quadratic, products: Floats2, point: Floats1, residual: Floats1, direction: Floats1, state: Floats1
) -> bool:
    """One step of preconditioned conjugate gradients, given the parts of `Xᵀ W X direction`, which it spoils.

    False if the direction has no curvature, and then nothing moves. `state[RITZ_SUM]` adds up the reciprocals of the
    Ritz values, which is minus the slope at 0 of the residual's polynomial.
    """
    along, ridge, preconditioner = quadratic
    size, image = len(point), products[0]
    for part in range(1, len(products)):
        other = products[part]
        for j in range(size):
            image[j] += other[j]
    mean, curvature = 0.0, 0.0
    for j in range(size):
        image[j] += ridge[j] * direction[j]
        mean += along[j] * direction[j]
        curvature += image[j] * direction[j]
    curvature -= mean * mean
    is_curved = curvature > 0
    length, product = state[PRODUCT] / curvature if is_curved else 0.0, 0.0
    for j in range(size):
        point[j] += length * direction[j]
        residual[j] -= length * (image[j] - mean * along[j])
        product += residual[j] * residual[j] * preconditioner[j]
    ratio = product / state[PRODUCT]
    for j in range(size):
        direction[j] = residual[j] * preconditioner[j] + ratio * direction[j]
    state[PRODUCT] = product
    state[RITZ_SUM] += length * state[DIRECTION_AT_ZERO]
    state[DIRECTION_AT_ZERO] = 1.0 + ratio * state[DIRECTION_AT_ZERO]
    return is_curved


@kernel
def dot_lines(lines: Lines, picked: Ints1, vector: Floats1, out: Floats1) -> None:
    """The product of each picked line with the vector."""
    for k in range(len(picked)):
        out[k] = line_dot(lines, picked[k], vector)


@kernel
def add_lines(lines: Lines, picked: Ints1, factors: Floats1, out: Floats1) -> None:
    """Add each picked line to `out`, times its factor."""
    for k in range(len(picked)):
        add_line(lines, picked[k], factors[k], out)


@kernel
def sweep_columns(
    columns: Lines,
    along: Floats1,
    l1: Floats1,
    l2: Floats1,
    positive: bool,
    n_sweeps: int,
    beta: Floats1,
    residual: Floats1,
) -> None:
    """Coordinate descent on columns that have unit norm once centred: one sweep of all, then some of the nonzero ones.

    `residual` is not centred. The columns' parts `along` the unit constant column make up for that.
    """
    mean = 0.0
    for j in range(len(beta)):
        mean += along[j] * beta[j]
    for sweep in range(n_sweeps):
        for j in range(len(beta)):
            if sweep and beta[j] == 0:
                continue
            negative_gradient = line_dot(columns, j, residual) + along[j] * mean + beta[j]
            size = max((negative_gradient if positive else abs(negative_gradient)) - l1[j], 0.0) / (1 + l2[j])
            new = size if negative_gradient > 0 else 0.0 - size
            if new != beta[j]:
                add_line(columns, j, beta[j] - new, residual)
                mean += along[j] * (new - beta[j])
                beta[j] = new


@kernel
def fingerprint_lines(lines: Lines, is_unsigned: bool, out: Ints1) -> None:
    """A 64-bit hash of each line's entries. If `is_unsigned`, it is the same for a line and its negative."""
    for line in range(len(out)):
        mixed, first = uint64(0), lines.pointers[line]
        for entry in range(first, lines.pointers[line + 1]):
            value = np.float64(-lines.values[entry] if is_unsigned and lines.values[first] < 0 else lines.values[entry])
            for word in (uint64(lines.indices[entry]), value.view(np.uint64)):
                mixed = (mixed ^ word) * uint64(0x9E3779B97F4A7C15) + uint64(1)
                mixed ^= mixed >> uint64(29)
        out[line] = np.int64(mixed)


@kernel
def raise_distances(
    gradient: Floats1,
    earlier: Floats1,
    reach: float,
    strength: float,
    l1: Floats1,
    reciprocals: Floats1,
    positive: bool,
    distances: Floats1,
) -> None:
    """Raise each usable column's distance to how far its gradient is beyond its penalty, for each unit of its norm.

    The gradient is first carried on by `reach` times its change since the `earlier` one.
    """
    for j in range(len(distances)):
        slope = gradient[j] + reach * (gradient[j] - earlier[j])
        excess = ((slope if positive else abs(slope)) - strength * l1[j]) * reciprocals[j]
        distances[j] = excess if reciprocals[j] > 0 and excess > distances[j] else distances[j]


@kernel
def copy_lines(source: Lines, picked: Ints1, out: Lines) -> None:
    """Make each line of `out` a copy of the picked line of the source, unless that is -1."""
    for line in range(len(picked)):
        if picked[line] >= 0:
            first, start = uint64(source.pointers[picked[line]]), uint64(out.pointers[line])
            for k in range(uint64(out.pointers[line + 1]) - start):
                out.indices[start + k], out.values[start + k] = source.indices[first + k], source.values[first + k]


@kernel
def scale_lines(lines: Lines, by_index: Floats1, by_line: Floats1, out: Floats1) -> None:
    """The values, each times the factor of its index and that of its line."""
    for line in range(len(by_line)):
        for entry in range(uint64(lines.pointers[line]), uint64(lines.pointers[line + 1])):
            out[entry] = lines.values[entry] * by_index[uint64(lines.indices[entry])] * by_line[line]


@kernel
def number_by_first_use(indices: Indices1, numbers: Indices1, originals: Ints1, out: Indices1) -> int:
    """Give the indices new `numbers`, which start at -1, in the order that they first appear. Returns how many."""
    count = 0
    for entry in range(len(indices)):
        index = uint64(indices[entry])
        number = numbers[index]
        is_new = number < 0
        number = count if is_new else number
        numbers[index] = out[entry] = number
        originals[uint64(count)] = indices[entry]  # the next new index overwrites it, unless this is one
        count += is_new
    return count
