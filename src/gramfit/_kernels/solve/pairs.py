"""Array operations in double-double. An array of pairs has a first axis of length 2: high parts, then low parts."""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Ints1, Ints2
from ..codegen.exact import add, add_product, divide, multiply, two_sum
from ..codegen.jit import inner, kernel
from ..codegen.lanes import get, put
from ..codegen.simd import item
from ..codegen.trace import LANES, traced

ADD, SUBTRACT, MULTIPLY, DIVIDE = range(4)


@inner
def _applied(operation: int, a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    if operation == MULTIPLY:
        return multiply(a, b)
    if operation == DIVIDE:
        return divide(a, b)
    return add(a, b if operation == ADD else (-b[0], -b[1]))


@inner
def _apply_to_line(operation: int, a: np.ndarray, b: np.ndarray, out: np.ndarray, i: int, j: int, row: int) -> None:
    """The usual case, in a loop that LLVM makes vectors of once the operation is a constant."""
    for k in range(out.shape[2]):
        out[0, row, k], out[1, row, k] = _applied(operation, (a[0, i, k], a[1, i, k]), (b[0, j, k], b[1, j, k]))


@kernel
def elementwise(operation: int, a: Floats3, b: Floats3, out: Floats3) -> None:
    """`out = a <operation> b` for matrices of pairs. Axes of length 1 are broadcast, and `b` may lack low parts."""
    is_usual = len(b) == 2 and a.shape[2] == b.shape[2]
    a_step, b_step = int(a.shape[2] > 1), int(b.shape[2] > 1)
    for row in range(out.shape[1]):
        i, j = min(row, a.shape[1] - 1), min(row, b.shape[1] - 1)
        if is_usual and operation == ADD:
            _apply_to_line(ADD, a, b, out, i, j, row)
        elif is_usual and operation == SUBTRACT:
            _apply_to_line(SUBTRACT, a, b, out, i, j, row)
        elif is_usual and operation == MULTIPLY:
            _apply_to_line(MULTIPLY, a, b, out, i, j, row)
        else:
            for k in range(out.shape[2]):
                left = item(a, 0, i, k * a_step), item(a, 1, i, k * a_step)
                right = item(b, 0, j, k * b_step), item(b, 1, j, k * b_step) if len(b) == 2 else 0.0
                out[0, row, k], out[1, row, k] = _applied(operation, left, right)


@kernel
def keep_square(cells: Floats1, width: int, kept: Ints1) -> None:
    """Move the sorted rows and columns `kept` of a square pair to the front. No cell is written before it is read."""
    place = np.uint64(0)
    for part in range(2):
        for row in kept:
            start = (part * width + row) * width
            for column in kept:
                cells[place] = cells[np.uint64(start + column)]
                place += np.uint64(1)


@traced
def entry(matrix: Any, row: Any, column: Any) -> Any:
    return matrix[0, row, column], matrix[1, row, column]


@inner
def add_row(out: np.ndarray, row: int, factor: tuple[float, float], source: np.ndarray, other: int, first: int) -> None:
    """`out[row, first:] += factor * source[other, first:]`: the inner loop of every matrix operation here."""
    if factor[0] == 0:
        return
    stop = out.shape[2]
    whole = first + ((stop - first) & -LANES)
    for k in range(first, whole, LANES):
        put(add_product(get(out, row, k), factor, get(source, other, k)), out, row, k)
    for k in range(whole, stop):
        term = source[0, other, k], source[1, other, k]
        out[0, row, k], out[1, row, k] = add_product((out[0, row, k], out[1, row, k]), factor, term)


@kernel
def add_matrix_product(a: Floats3, b: Floats3, out: Floats3) -> None:
    """`out += a @ b`. Zeros in `a` cost nothing."""
    for row in range(a.shape[1]):
        for k in range(a.shape[2]):
            add_row(out, row, (a[0, row, k], a[1, row, k]), b, k, 0)


@inner
def scaling_powers(products: np.ndarray, old: np.ndarray, new: np.ndarray, scratch: np.ndarray) -> None:
    """Where a variable u becomes `a + b u`, write each design column's monomial in a, as a pair, and then in b."""
    for column in range(scratch.shape[1]):
        high, low = two_sum(old[0, column], -new[0, column])
        scratch[0, column], scratch[1, column] = high * new[1, column], low * new[1, column]
        scratch[2, column] = new[1, column] / old[1, column]
    scratch[0, 0] = 1.0
    for k in range(len(products)):
        column, left, right = products[k, 0], products[k, 1], products[k, 2]
        power = multiply((scratch[0, left], scratch[1, left]), (scratch[0, right], scratch[1, right]))
        scratch[0, column], scratch[1, column], scratch[2, column] = (
            power[0],
            power[1],
            scratch[2, left] * scratch[2, right],
        )


@inner
def scaling_entry(entries: np.ndarray, k: int, powers: np.ndarray) -> tuple[float, float]:
    """An entry of the map between scalings: a binomial, times its divisor's monomial in b and its quotient's in a."""
    divisor, quotient = entries[k, 1], entries[k, 2]
    return multiply((powers[0, quotient], powers[1, quotient]), (entries[k, 3] * powers[2, divisor], 0.0))


@kernel
def change_scaling(
    entries: Ints2,
    products: Ints2,
    old: Floats2,
    new: Floats2,
    transposed: bool,
    scratch: Floats2,
    matrix: Floats3,
    out: Floats3,
) -> None:
    """`out += T @ matrix` (or `T.T @ matrix`), where T maps the design columns in the scaling `old` to those in `new`.

    `entries` lists those of T as (monomial, divisor, quotient, binomial), by monomial. The scratch has three rows.
    """
    scaling_powers(products, old, new, scratch)
    for k in range(len(entries)):
        column, divisor = entries[k, 0], entries[k, 1]
        if column < matrix.shape[1]:
            row, other = (divisor, column) if transposed else (column, divisor)
            add_row(out, row, scaling_entry(entries, k, scratch), matrix, other, 0)
