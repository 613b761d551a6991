"""Products of a dense matrix's columns with a few vectors, read in place. Each column is shifted as it is read.

The last `n_squared` vectors multiply the squares of the shifted values. Every product gets its terms in the rows'
order, whatever the threads.
"""

from typing import Annotated, Any

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Ints1
from ..codegen.jit import kernel
from ..codegen.simd import (
    ROW_STEP,
    load,
    multiply_add,
    next_task,
    prefetch,
    store,
    strip_sum,
    zero_strip,
)
from ..codegen.trace import LANES, ir, traced
from ..native.signature import ArrayOf
from ..rows.read import contiguous32, contiguous64

Singles2 = Annotated[np.ndarray, ArrayOf("float32", 2)]

GROUP = 8  # rows that are held in registers together
_VECTORS = 8  # of a task: their sums for a stripe stay in the first-level cache
_STRIPE_CELLS = 2**11  # of those sums
_LINES = 64  # of a task, in a column-major matrix


@traced
def _read(matrix: Any, line: Any, at: Any) -> Any:
    is_double = matrix[line, at].raw.type == ir.F64
    return (contiguous64 if is_double else contiguous32)(matrix.address(line, at))


@traced
def _group(rows: Any, first: Any) -> Any:
    return [rows[first + k] for k in range(GROUP)]


@traced
def _shifted(matrix: Any, group: Any, ahead: Any, shifts: Any, at: Any) -> Any:
    for row in ahead:
        prefetch(matrix.address(row, at))
    shift = load(shifts, at)
    return [_read(matrix, row, at) - shift for row in group]


@traced
def _squares(values: Any) -> Any:
    return [value * value for value in values]


@traced
def _add_group(values: Any, vectors: Any, vector: Any, first: Any, out: Any, at: Any) -> None:
    total = load(out, vector, at)
    for k, value in enumerate(values):
        total = multiply_add(value, vectors[vector, first + k], total)
    store(total, out, vector, at)


@kernel
def correlate_row_major(
    counter: Ints1,
    matrix: Floats2 | Singles2,
    rows: Ints1,
    shifts: Floats1,
    vectors: Floats2,
    n_squared: int,
    is_upper: bool,
    out: Floats2,
) -> None:
    """`out += vectors @ (matrix[rows] - shifts)`. If `is_upper`, cells below the diagonal may be left out.

    The vectors are whole groups long, and `rows` has one group more, which is only prefetched.
    """
    width, n_linear = matrix.shape[1], len(vectors) - n_squared
    stripe = _STRIPE_CELLS // min(len(vectors), _VECTORS) & -64
    n_batches = (len(vectors) + _VECTORS - 1) // _VECTORS
    while True:
        task = next_task(counter)
        if task >= n_batches * ((width + stripe - 1) // stripe):
            break
        top, left = task % n_batches * _VECTORS, task // n_batches * stripe
        bottom, right = min(top + _VECTORS, len(vectors)), min(left + stripe, width)
        if is_upper:
            left = min(max(left, top), right)
        whole = left + ((right - left) & -LANES)
        for first in range(0, vectors.shape[1], GROUP):
            group, ahead = _group(rows, first), _group(rows, first + GROUP)
            for at in range(left, whole, LANES):
                values = _shifted(matrix, group, ahead, shifts, at)
                for vector in range(top, min(bottom, n_linear)):
                    _add_group(values, vectors, vector, first, out, at)
                for vector in range(max(top, n_linear), bottom):
                    _add_group(_squares(values), vectors, vector, first, out, at)
        for column in range(whole, right):
            for place in range(vectors.shape[1]):
                value = matrix[rows[place], column] - shifts[column]
                for vector in range(top, bottom):
                    out[vector, column] += vectors[vector, place] * (value if vector < n_linear else value * value)


@traced
def _add_strip(totals: Any, line: Any, vectors: Any, vector: Any, at: Any) -> Any:
    places = [at + k * LANES for k in range(len(totals))]
    return [multiply_add(load(line, p), load(vectors, vector, p), t) for p, t in zip(places, totals, strict=True)]


@kernel
def correlate_column_major(
    counter: Ints1,
    columns: Floats2 | Singles2,
    shifts: Floats1,
    vectors: Floats2,
    n_squared: int,
    line: Floats1,
    out: Floats2,
) -> None:
    """`out = vectors @ (columns.T - shifts)`. The vectors and the scratch `line` are padded with zeros to strips."""
    length = columns.shape[1]
    whole = length & -LANES
    while True:
        task = next_task(counter)
        if task > len(columns) // _LINES:
            break
        for column in range(task * _LINES, min(task * _LINES + _LINES, len(columns))):
            shift = shifts[column]
            for at in range(0, whole, LANES):
                store(_read(columns, column, at) - shift, line, at)
            for at in range(whole, length):
                line[at] = columns[column, at] - shift
            for vector in range(len(vectors)):
                if vector == len(vectors) - n_squared:
                    for at in range(length):
                        line[at] *= line[at]
                totals = zero_strip()
                for at in range(0, len(line), ROW_STEP):
                    totals = _add_strip(totals, line, vectors, vector, at)
                out[vector, column] = strip_sum(totals)


@kernel
def gather_columns(
    matrix: Floats2 | Singles2, is_transposed: bool, rows: Ints1, picked: Ints1, shifts: Floats1, out: Floats2
) -> None:
    """`out = matrix[rows][:, picked] - shifts`, or the same of its transpose."""
    if is_transposed:
        for first in range(0, len(picked), GROUP):
            for place in range(len(rows)):
                for k in range(first, min(first + GROUP, len(picked))):
                    out[place, k] = matrix[picked[k], rows[place]] - shifts[k]
        return
    for place in range(len(rows)):
        source, target = matrix[rows[place]], out[place]
        for k in range(len(picked)):
            target[k] = source[np.uint64(picked[k])] - shifts[k]


@kernel
def standardize(roots: Floats1, constant: Floats1, along: Floats1, norms: Floats1, matrix: Floats2) -> None:
    """Multiply each row by its root. Then take from each column its part along the unit `constant`, and its norm.

    `along` is scratch. It starts as zeros, and so do the `norms`.
    """
    for row in range(len(matrix)):
        for k in range(len(norms)):
            matrix[row, k] *= roots[row]
            along[k] += constant[row] * matrix[row, k]
    for row in range(len(matrix)):
        for k in range(len(norms)):
            matrix[row, k] -= constant[row] * along[k]
            norms[k] += matrix[row, k] * matrix[row, k]
    for k in range(len(norms)):
        norms[k] = np.sqrt(norms[k]) if norms[k] > 0 else 1.0
        along[k] = 1 / norms[k]
    for row in range(len(matrix)):
        for k in range(len(norms)):
            matrix[row, k] *= along[k]
