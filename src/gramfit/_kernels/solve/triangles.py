"""Triangles in float64: the Cholesky factor and solves of a diagonal block, and a symmetric matrix from its half."""

from typing import Any

import numpy as np
from numpy import uint64

from ..codegen.arrays import Floats1, Floats2
from ..codegen.jit import inner, kernel
from ..codegen.simd import UNROLL, item, lane_numbers, load, multiply_add, opaque, store, where_less, zero_strip
from ..codegen.trace import LANES, traced

_LINE = 8  # numbers in a cache line


@traced
def _weight(upper: Any, row: Any, other: Any, is_transposed: Any) -> Any:
    return item(upper, row + (other - row) * is_transposed, other + (row - other) * is_transposed)


@traced
def _add_terms(sums: Any, upper: Any, values: Any, row: Any, other: Any, column: Any, is_transposed: Any) -> Any:
    weights = [_weight(upper, row, other + k, is_transposed) for k in range(UNROLL)]
    return [multiply_add(load(values, other + k, column), weights[k], sums[k]) for k in range(UNROLL)]


@inner
def _eliminate(upper: np.ndarray, values: np.ndarray, row: int, others: Any, columns: Any, is_transposed: int) -> None:
    """From some columns of `values[row]`, subtract the other rows times their entries in that row of `upper`.

    `others` and `columns` are each a start and a stop. If `is_transposed` is 1, the entries come from that column.
    """
    (first, stop), (left, right) = others, columns
    if right < LANES:
        for other in range(first, stop):
            for column in range(left, right):
                values[row, column] -= _weight(upper, row, other, is_transposed) * values[other, column]
        return
    for done in range(left, right, LANES):
        column = min(done, right - LANES)  # the last vector overlaps the one before
        sums, other = zero_strip(), first
        while other + UNROLL <= stop:
            sums, other = _add_terms(sums, upper, values, row, other, column, is_transposed), opaque(other + UNROLL)
        total = (sums[0] + sums[1]) + (sums[2] + sums[3])
        while other < stop:
            total = multiply_add(load(values, other, column), _weight(upper, row, other, is_transposed), total)
            other = opaque(other + 1)
        before = load(values, row, column)
        store(where_less(lane_numbers() + column, done, before, before - total), values, row, column)


@inner
def _divide(values: np.ndarray, row: int, left: int, right: int, divisor: float) -> None:
    line = values[row, left:right]
    for column in range(len(line)):
        line[column] /= divisor


@kernel
def factor_block(upper: Floats2, first: int, stop: int) -> bool:
    """Replace the block of these rows and columns by its upper factor. Returns whether it is positive definite."""
    for row in range(first, stop):
        _eliminate(upper, upper, row, (first, row), (row, stop), 1)
        if not 0 < upper[row, row] < np.inf:
            return False
        _divide(upper, row, row, stop, np.sqrt(upper[row, row]))
        for column in range(first, row):
            upper[row, column] = 0.0
    return True


@kernel
def substitute_block(upper: Floats2, first: int, stop: int, is_forward: bool, values: Floats2, left: int) -> None:
    """Solve for these rows of `values[:, left:]` in place, with the block's transpose if `is_forward`."""
    columns = left, values.shape[1]
    for step in range(stop - first):
        row = first + step if is_forward else stop - 1 - step
        if is_forward:
            _eliminate(upper, values, row, (first, row), columns, 1)
        else:
            _eliminate(upper, values, row, (row + 1, stop), columns, 0)
        _divide(values, row, left, values.shape[1], upper[row, row])


@kernel
def bound_inverse(upper: Floats2, scales: Floats1) -> float:
    """An upper bound on the squared Frobenius norm of the triangle's inverse, with each row times its scale.

    It solves with every term made positive, so it may be far too large. The scales are used up.
    """
    total = 0.0
    for row in range(len(scales)):
        value = scales[row] / upper[row, row]
        total += value * value
        later, line = scales[row + 1 :], upper[row, row + 1 :]
        for k in range(len(later)):
            later[k] += value * abs(line[k])
    return total


@inner
def mirror_rows(matrix: np.ndarray, top: int, bottom: int) -> None:
    """Copy these rows of the upper triangle to their columns in the lower one."""
    for column in range(top, len(matrix)):
        for row in range(uint64(top), uint64(min(bottom, column))):
            matrix[uint64(column), row] = matrix[row, uint64(column)]


@kernel
def mirror_upper(matrix: Floats2) -> None:
    """Copy the upper triangle to the lower one."""
    for top in range(0, len(matrix), _LINE):
        mirror_rows(matrix, top, top + _LINE)
