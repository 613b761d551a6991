"""The steps around the solve of the normal equations: its right-hand sides, its error bounds and its result.

Vectors are pairs with a row for each unknown or design column, and then for each target. They have a column for each
target, which holds -1 in its own row, and then perhaps one for each probe.
"""

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Ints1
from ..codegen.exact import add_product
from ..codegen.jit import inner, kernel
from ..rows.tile import GAIN, SHIFT
from .pairs import add_row, entry

DISTURBANCE, RSS_ERROR, LARGEST, RESPONSE, ERROR = range(5)


@kernel
def write_sides(matrix: Floats3, noise: Floats1, probes: Floats2, sides: Floats3) -> None:
    """Write the targets' columns of the matrix to the zeros in `sides`, and then the probes times each row's noise."""
    size = len(probes)
    count = sides.shape[1] - size
    for row in range(size):
        for target in range(count):
            sides[0, row, target], sides[1, row, target] = entry(matrix, row, size + target)
        for probe in range(probes.shape[1]):
            sides[0, row, count + probe] = noise[row] * probes[row, probe]
    for target in range(count):
        sides[0, size + target, target] = -1.0


@kernel
def multiply_gram(table: Floats3, size: int, vectors: Floats3, products: Floats3, forms: Floats1) -> None:
    """Add the Gram times each of the first `len(forms)` vectors to a row of `products`, and write the quadratic forms.

    The Gram's table has `size` design columns. No vector may involve more than one target.
    """
    width = table.shape[2]
    for k in range(len(forms)):
        for row in range(size):
            add_row(products, k, entry(vectors, row, k), table, row, 0)
        for target in range(size, width):
            factor = entry(vectors, target, k)
            for column in range(size + 1 if factor[0] else 0):
                place = column if column < size else target
                total = add_product(entry(products, k, place), factor, entry(table, column, target))
                products[0, k, place], products[1, k, place] = total
        form = 0.0, 0.0
        for row in range(width):
            form = add_product(form, entry(products, k, row), entry(vectors, row, k))
        forms[k] = form[0]


@inner
def _largest(scales: np.ndarray, vectors: np.ndarray, rows: tuple[int, int], columns: tuple[int, int]) -> float:
    """The largest size in a block of the vectors, with each row times its scale. It is NaN if any entry is."""
    largest = 0.0
    for row in range(rows[0], rows[1]):
        for column in range(columns[0], columns[1]):
            largest = np.maximum(largest, abs(scales[row] * vectors[0, row, column]))
    return largest


@inner
def _norm(scales: np.ndarray, vectors: np.ndarray, rows: tuple[int, int], columns: tuple[int, int]) -> float:
    """The Frobenius norm of the same block. It neither overflows nor underflows on the way."""
    largest, total = _largest(scales, vectors, rows, columns), 0.0
    if not 0 < largest < np.inf:
        return largest
    for row in range(rows[0], rows[1]):
        for column in range(columns[0], columns[1]):
            total += (scales[row] * vectors[0, row, column] / largest) ** 2
    return largest * np.sqrt(total)


@kernel
def bound_errors(
    noise: Floats1,
    disturbing: Floats1,
    solved: Floats3,
    rounding: Floats1,
    design: Floats3,
    spread: Floats1,
    shown: Floats3,
    out: Floats2,
) -> float:
    """Write a column of bounds for each target, and return the sensitivity of the solve to the sums' rounding.

    `solved` holds the solutions over the unknowns, whose rounding is `noise`, and `design` the same over the design
    columns, whose rounding is `rounding`. `shown` has them as the coefficients that `spread` standardises. The ERROR
    is the RESPONSE of a standardised coefficient to rounding, times the target's DISTURBANCE, over the LARGEST one.
    `disturbing` takes the place of `noise` in the DISTURBANCE.
    """
    count = out.shape[1]
    size, probes, response = len(rounding) - count, (count, solved.shape[2]), 0.0
    for row in range(size):
        response = np.maximum(response, _norm(spread, shown, (row, row + 1), probes))
    for target in range(count):
        own = target, target + 1
        out[DISTURBANCE, target] = _norm(disturbing, solved, (0, len(noise)), own)
        out[RSS_ERROR, target] = _norm(rounding, design, (0, len(rounding)), own) ** 2
        out[LARGEST, target] = _largest(spread, shown, (0, size), own)
        out[RESPONSE, target] = response
        out[ERROR, target] = response * out[DISTURBANCE, target] / out[LARGEST, target]
    return _norm(noise, solved, (0, len(noise) - count), probes)


@kernel
def is_signal_strong(largest: Floats1, norms: Floats1, least_share: float) -> bool:
    """Whether each target's largest standardised coefficient exceeds that share of its norm, which ends `norms`."""
    is_strong = True
    for target in range(len(largest)):
        is_strong &= largest[target] > least_share * norms[len(norms) - len(largest) + target]
    return is_strong


@kernel
def unscale_rss(rss: Floats1, error: Floats1, scaling: Floats2, out: Floats2) -> None:
    """Write each target's residual norm in the caller's units, and then its square. Below its error, either is 0."""
    for target in range(len(rss)):
        root = np.sqrt(rss[target]) if rss[target] > error[target] else 0.0
        out[0, target] = root / scaling[GAIN, scaling.shape[1] - len(rss) + target]
        out[1, target] = out[0, target] ** 2


@kernel
def write_solution(
    design: Floats3, raw: Floats3, scaling: Floats2, design_columns: Ints1, factors: Floats2, coefficients: Floats2
) -> None:
    """Write a row for each target, in its own units: the factors of `design`, and the coefficients of `raw`."""
    size = factors.shape[1]
    for target in range(len(factors)):
        gain = scaling[GAIN, size + target]
        for k in range(len(design_columns)):
            coefficients[target, k] = raw[0, design_columns[k], target] / gain
        for column in range(size):
            factors[target, column] = design[0, column, target] / gain
        factors[target, 0] += scaling[SHIFT, size + target]
        factors[target, 0] += design[1, 0, target] / gain  # which is what is left, if those two cancel


@kernel
def add_to_diagonal(roots: Floats1, columns: Ints1, diagonal: Floats2, input_rounding: Floats1) -> None:
    """Add each root's square to the pair `diagonal` at its column, and clear that column's input rounding.

    A penalty holds its columns apart, however alike they are.
    """
    for k, column in enumerate(columns):
        if roots[k] > 0:
            root = roots[k], 0.0
            diagonal[0, column], diagonal[1, column] = add_product(
                (diagonal[0, column], diagonal[1, column]), root, root
            )
            input_rounding[column] = 0.0


@kernel
def add_gram(rows: Floats3, matrix: Floats3, input_rounding: Floats1) -> None:
    """Add `rows.T @ rows` to the matrix, and clear the input rounding of the columns that change."""
    for row in range(rows.shape[1]):
        first = 0
        while first < rows.shape[2] and not rows[0, row, first]:
            first += 1
        for column in range(first, rows.shape[2]):
            if rows[0, row, column]:
                add_row(matrix, column, entry(rows, row, column), rows, row, first)
                input_rounding[column] = 0.0
