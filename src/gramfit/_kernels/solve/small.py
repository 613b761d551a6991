"""A whole small fit in one call. At a hundred rows, each step that Python takes costs more than all the arithmetic."""

import numpy as np

from ..codegen.arrays import Floats2, Floats3, Floats4, Ints1
from ..codegen.exact import accumulate_product, add, add_product, lane_total, multiply, two_sum, zero_pair
from ..codegen.jit import kernel
from ..codegen.lanes import get
from ..codegen.simd import absolute, lane_at, lane_numbers, lane_sum, load, multiply_add, splat, store, where_less
from ..codegen.trace import LANES
from ..rows.read import gather, row_numbers
from ..rows.survey import round_scaling
from ..rows.tile import GAIN, SHIFT
from .cholesky import factorize, substitute

_MOST_INFLATION = 1e12  # the trace of the unit-diagonal inverse: below it, double-double leaves 18 digits
_DEPENDENT = 2.0**-40  # of a column's norm: far above the input's rounding, so that the general solver decides ranks
_LEAST_RESIDUAL = 1e-15  # of the target's sum of squares: a closer fit needs the general solver's error bound


@kernel
def sum_small(tile: Floats3, n_rows: int, is_centered: bool, scaling: Floats2, gram: Floats3) -> None:
    """Write the scaling and extended Gram of `tile[0]`: `[anything, columns, target]`, with zeros after `n_rows`."""
    width, rows = tile.shape[1], tile.shape[2]
    for row in range(n_rows):
        tile[0, 0, row] = 1.0
    scaling[SHIFT, 0], scaling[GAIN, 0] = 0.0, 1.0
    for slot in range(1, width):
        first, total, spread = tile[0, slot, 0], splat(0.0), splat(0.0)
        for row in range(0, rows, LANES):
            total = multiply_add(load(tile, 0, slot, row) - first, load(tile, 0, 0, row), total)
        mean = first + lane_sum(total) / n_rows if is_centered else 0.0
        for row in range(0, rows, LANES):
            spread = multiply_add(absolute(load(tile, 0, slot, row) - mean), load(tile, 0, 0, row), spread)
        scaling[SHIFT, slot], scaling[GAIN, slot] = shift, gain = round_scaling(mean, 2 * lane_sum(spread) / n_rows)
        for row in range(0, rows, LANES):
            high, low = two_sum(load(tile, 0, slot, row), -shift)
            gains = where_less(lane_numbers() + row, n_rows, gain, 0.0)
            store(high * gains, tile, 0, slot, row)
            store(low * gains, tile, 1, slot, row)
    for a in range(width):
        for b in range(a + 1):
            sums = zero_pair()
            for row in range(0, rows, LANES):
                sums = accumulate_product(sums, get(tile, a, row), get(tile, b, row))
                if row & (31 * LANES) == 0:  # or the low part grows with the rows
                    sums = two_sum(sums[0], sums[1])
            gram[0, a, b], gram[1, a, b] = gram[0, b, a], gram[1, b, a] = lane_total(sums)


@kernel
def solve_small(
    gram: Floats3, scaling: Floats2, first: int, alpha: float, work: Floats4, order: Ints1, out: Floats2
) -> float:
    """Solve for the slots from `first` on (1 leaves out the intercept), and return the residual sum of squares.

    Returns NaN unless the answer is plainly exact; the general solver then takes over. `out` gets the scaled
    coefficients and then the caller's. `work` is zeros, `(4, 2, width + 1, width + 1)`.
    """
    matrix, upper, values, spare = work[0], work[1], work[2], work[3]
    size, target = len(order), gram.shape[1] - 1
    for a in range(size):
        for b in range(size):
            matrix[0, a, b], matrix[1, a, b] = gram[0, a + first, b + first], gram[1, a + first, b + first]
        shift, gain = scaling[SHIFT, a + first], scaling[GAIN, a + first]
        spare[0, 0, a] = _DEPENDENT * np.sqrt(matrix[0, a, a] + gram[0, 0, 0] * (shift * gain) ** 2)
        if a + first:
            matrix[0, a, a], matrix[1, a, a] = add((matrix[0, a, a], matrix[1, a, a]), (alpha * gain * gain, 0.0))
    if factorize(matrix, spare[0], upper, order, spare[1]) < size:
        return np.nan
    for a in range(size):
        values[0, a, a] = np.sqrt(matrix[0, a, a])
        values[0, a, size], values[1, a, size] = gram[0, a + first, target], gram[1, a + first, target]
    substitute(upper, order, size, size > 0, size > 0, values)

    unit, inflation = 1 / scaling[GAIN, target], 0.0
    rss, intercept = (gram[0, target, target], gram[1, target, target]), (scaling[SHIFT, target], 0.0)
    for a in range(size):
        slot, factor = a + first, (values[0, a, size], values[1, a, size])
        inflation += values[0, a, a] * np.sqrt(matrix[0, a, a])
        rss = add_product(rss, factor, (-gram[0, slot, target], -gram[1, slot, target]))
        coefficient = multiply(factor, (unit * scaling[GAIN, slot], 0.0))
        intercept = add_product(intercept, coefficient, (-scaling[SHIFT, slot] if slot else 1.0, 0.0))
        out[0, slot], out[1, slot] = factor[0] * unit, coefficient[0]
    out[0, 0] += scaling[SHIFT, target]
    out[1, 0] = 0.0 if first else intercept[0]
    is_plain = (
        inflation < _MOST_INFLATION
        and rss[0] > _LEAST_RESIDUAL * gram[0, target, target]
        and abs(intercept[0]) < np.inf
    )
    return rss[0] * unit * unit if is_plain else np.nan


@kernel
def predict_small(
    address: int, stride: int, step: int, code: int, scaling: Floats2, factors: Floats2, out: Floats2
) -> float:
    """As `predict_rows`, to the bit, for a few rows of one array and no basis. Returns NaN unless all is finite."""
    n_rows, check = out.shape[1], 0.0
    for start in range(0, n_rows, LANES):
        rows = row_numbers(start, n_rows - 1)
        for k in range(len(factors)):
            total = splat(0.0)
            for slot in range(factors.shape[1] - 1, 0, -1):
                high, low = gather(address + (slot - 1) * step, stride, code, rows)
                gain = scaling[GAIN, slot]
                value = multiply_add(low, gain, multiply_add(high, gain, -(scaling[SHIFT, slot] * gain)))
                total = multiply_add(value, factors[k, slot], total)
            total = total + factors[k, 0]
            for lane in range(min(LANES, n_rows - start)):
                out[k, start + lane] = lane_at(total, lane)
                check += 0.0 * out[k, start + lane]
    return check
