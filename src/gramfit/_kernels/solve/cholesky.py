"""A pivoted Cholesky factor and its triangular solves, in double-double."""

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Ints1
from ..codegen.exact import add_product, divide, multiply, negate, square_root
from ..codegen.jit import inner, kernel
from ..codegen.simd import lane_sum, load, multiply_add, splat
from ..codegen.trace import LANES
from .pairs import add_row, entry


@inner
def _swap(upper: np.ndarray, order: np.ndarray, done: int, a: int, b: int) -> None:
    order[a], order[b] = order[b], order[a]
    for part in range(2):
        for row in range(done):
            upper[part, row, a], upper[part, row, b] = upper[part, row, b], upper[part, row, a]


@kernel
def factorize(matrix: Floats3, floor: Floats2, upper: Floats3, order: Ints1, scratch: Floats2) -> int:
    """Factor the leading `len(order)` rows and columns as `matrix[order][:, order] = upper.T @ upper`.

    Column 0 goes first, then always the one that keeps the largest share of its norm. A column is dependent, and moves
    to the end, if the combination v that cancels it leaves no more than `|v| @ floor[0] + hypot(v * floor[1])`: what
    rounding of the inputs and of the sums can explain. Returns the rank. `upper` starts as zeros.
    """
    size = stop = len(order)
    for k in range(size):
        order[k] = k
        scratch[0, k], scratch[1, k] = entry(matrix, k, k)  # what is left of each diagonal
    rank = 0
    while rank < stop:
        best, best_share = rank, -1.0
        for k in range(rank, stop if rank else 1):
            share = scratch[0, order[k]] / matrix[0, order[k], order[k]]
            if share > best_share:
                best, best_share = k, share
        _swap(upper, order, rank, rank, best)
        column = order[rank]

        inputs, sums = floor[0, column], floor[1, column] ** 2
        could_count = np.sqrt(scratch[0, column]) > inputs + np.sqrt(sums)  # the rest of v only raises the bar
        for row in range(rank - 1 if could_count else -1, -1, -1):
            value, whole, products = upper[0, row, rank], rank - ((rank - row - 1) & -LANES), splat(0.0)
            for k in range(rank - LANES, whole - 1, -LANES):  # the newest entries of v come last
                products = multiply_add(load(upper, 0, row, k), load(scratch, 2, k), products)
            value -= lane_sum(products)
            for k in range(whole - 1, row, -1):
                value -= upper[0, row, k] * scratch[2, k]
            scratch[2, row] = value = value / upper[0, row, row]
            inputs, sums = inputs + abs(value) * floor[0, order[row]], sums + (value * floor[1, order[row]]) ** 2
        if not np.sqrt(scratch[0, column]) > inputs + np.sqrt(sums):
            stop -= 1
            _swap(upper, order, rank, rank, stop)
            continue

        for k in range(rank + 1, size):
            upper[0, rank, k], upper[1, rank, k] = entry(matrix, column, order[k])
        for row in range(rank):
            add_row(upper, rank, negate(entry(upper, row, rank)), upper, row, rank + 1)
        root = square_root((scratch[0, column], scratch[1, column]))
        upper[0, rank, rank], upper[1, rank, rank] = root
        inverse = divide((1.0, 0.0), root)
        for k in range(rank + 1, size):
            cell, other = multiply(entry(upper, rank, k), inverse), order[k]
            upper[0, rank, k], upper[1, rank, k] = cell
            rest = add_product((scratch[0, other], scratch[1, other]), negate(cell), cell)
            scratch[0, other], scratch[1, other] = rest
        rank += 1
    return rank


@kernel
def substitute(upper: Floats3, order: Ints1, rank: int, forward: bool, backward: bool, values: Floats3) -> None:
    """Solve in place: with `upper.T` if `forward`, then with `upper` if `backward`.

    Row k of the triangle goes with the row `order[k]` of the values. Those from `rank` on become zeros.
    """
    for step in range(0 if forward else rank, 2 * rank if backward else rank):
        row = step if step < rank else 2 * rank - 1 - step
        for other in range(row) if step < rank else range(row + 1, rank):
            add_row(values, order[row], negate(entry(upper, min(row, other), max(row, other))), values, order[other], 0)
        inverse = divide((1.0, 0.0), entry(upper, row, row))
        for k in range(values.shape[2]):
            values[0, order[row], k], values[1, order[row], k] = multiply(entry(values, order[row], k), inverse)
    for row in order[rank:]:
        for k in range(values.shape[2]):
            values[0, row, k] = values[1, row, k] = 0.0
