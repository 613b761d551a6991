"""What a Gram says of each of its columns. Its `table` has `size` design columns, and then the targets."""

import math

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Ints2
from ..codegen.exact import add_product, divide, multiply, negate
from ..codegen.jit import inner, kernel
from ..rows.tile import GAIN, SHIFT
from ..solve.pairs import entry, scaling_entry, scaling_powers

NORM, SPREAD, INPUT_ROUNDING = range(3)
MEAN, MEAN_LOW, STD = range(3)
_ROUNDING_MARGIN = 4.0  # times the sums' rounding: a column that varies by less is constant
_LEAST_VARIATION = 2.0**-50  # of a product's mean: a smaller standard deviation is the rounding of its factors


@kernel
def bound_rounding(square: Floats3, error: float, rounding: Floats1) -> float:
    """Write the root of `error` times each diagonal entry. Returns the largest entry, or NaN if any is."""
    largest = 0.0
    for column in range(len(rounding)):
        rounding[column] = np.sqrt(square[0, column, column]) * np.sqrt(error)
        largest = np.maximum(largest, square[0, column, column])
    return largest


@inner
def _centered(table: np.ndarray, size: int, a: int, b: int) -> tuple[float, float]:
    """The sum of the products of two design columns, or of a target's squares, about their means."""
    mean = divide(entry(table, 0, a), entry(table, 0, 0))
    return add_product(entry(table, min(a, size), b), negate(mean), entry(table, 0, b))


@kernel
def measure_columns(
    table: Floats3, size: int, scaling: Floats2, precision: Floats1, products: Ints2, out: Floats2
) -> None:
    """Write each column's NORM, its SPREAD about its mean, and its INPUT_ROUNDING, all in scaled units."""
    root = np.sqrt(abs(table[0, 0, 0]))
    for column in range(out.shape[1]):
        norm = np.sqrt(abs(table[0, min(column, size), column]))
        along_constant = table[0, 0, column] / root
        spread = np.sqrt(np.maximum(_centered(table, size, column, column)[0], 0.0)) if column else 0.0
        offset = scaling[SHIFT, column] * scaling[GAIN, column] * root + along_constant
        out[NORM, column], out[SPREAD, column] = norm, spread
        out[INPUT_ROUNDING, column] = precision[column] * math.hypot(offset, spread)
    for k in range(len(products)):
        relative = 0.0
        for factor in (products[k, 1], products[k, 2]):
            if out[NORM, factor] > 0:
                relative += out[INPUT_ROUNDING, factor] / out[NORM, factor]
        out[INPUT_ROUNDING, products[k, 0]] = relative * out[NORM, products[k, 0]]


@kernel
def describe_columns(
    table: Floats3,
    size: int,
    scalings: tuple[Floats2, Floats2],
    entries: Ints2,
    products: Ints2,
    floors: tuple[Floats1, Floats1],
    scratch: Floats2,
    out: Floats2,
) -> None:
    """Write each column's MEAN and STD in the caller's units. The STD is 0 if rounding explains it.

    `scalings` are the table's and the caller's, and `floors` the rounding of the input and of the sums. The `entries`
    and the scratch are as in `change_scaling`.
    """
    scaling_powers(products, scalings[0], scalings[1], scratch)
    first = 0
    while first < len(entries):
        column, stop = entries[first, 0], first + 1
        while stop < len(entries) and entries[stop, 0] == column:
            stop += 1
        unit = scratch[2, column]  # a power of two, taken out so that its square cannot overflow
        total = squares = 0.0, 0.0
        for k in range(first, stop):
            left = multiply(scaling_entry(entries, k, scratch), (1 / unit, 0.0))
            total = add_product(total, left, entry(table, 0, entries[k, 1]))
            for j in range(first, stop if entries[k, 1] and left[0] else first):
                if entries[j, 1]:
                    right = multiply(scaling_entry(entries, j, scratch), (1 / unit, 0.0))
                    term = _centered(table, size, entries[k, 1], entries[j, 1])
                    squares = add_product(squares, multiply(left, right), term)
        mean = divide(total, entry(table, 0, 0))
        out[MEAN, column], out[MEAN_LOW, column] = mean[0] * unit, mean[1] * unit
        out[STD, column] = np.sqrt(np.maximum(squares[0], 0.0)) / np.sqrt(table[0, 0, 0]) * unit
        scratch[3, column] = out[STD, column]
        if np.sqrt(np.maximum(squares[0], 0.0)) <= floors[0][column] + _ROUNDING_MARGIN * floors[1][column]:
            out[STD, column] = 0.0
        first = stop
    for k in range(len(products)):  # a product is constant by its own rule
        column, left_factor, right_factor = products[k, 0], products[k, 1], products[k, 2]
        is_tiny = scratch[3, column] <= _LEAST_VARIATION * abs(out[MEAN, column])
        is_constant = is_tiny or out[STD, left_factor] == out[STD, right_factor] == 0
        out[STD, column] = 0.0 if is_constant else scratch[3, column]
