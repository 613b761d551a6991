"""The block elimination of the levels of nested factors, each of which has a small covariance `Ψ = Λ²`.

A level's rows of the Gram are stored from its own columns on, so its block A is followed by the rest B. Eliminating it
takes `Bᵀ K B` from later rows, where `K = Λ (I + Λ A Λ)⁻¹ Λ`. Nesting means that this makes no new entry. The columns
after those of the levels form a dense matrix.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from ..codegen.arrays import Floats2, Floats3, Indices1, Ints1
from ..codegen.jit import inner, kernel


class Pattern(NamedTuple):
    starts: Ints1  # of each level's entries
    columns: Indices1  # of each entry, rising within a level
    owners: Indices1  # the level of each column that is not dense


class Span(NamedTuple):
    """The levels of one factor."""

    first: int
    stop: int
    width: int  # the columns of each


@inner
def _place(pattern: Pattern, level: Any, column: Any) -> int:
    """The entry of a level that has this column."""
    low, high = pattern.starts[uint64(level)], pattern.starts[uint64(level + 1)] - 1
    while low < high:
        middle = (low + high) >> 1
        if pattern.columns[uint64(middle)] < column:
            low = middle + 1
        else:
            high = middle
    return low


@inner
def _half_inverse(values: np.ndarray, start: int, root: np.ndarray, width: int, small: np.ndarray) -> float:
    """Write `F = L⁻¹ Λ` to `small[2]`, where `L Lᵀ = I + Λ A Λ`. Returns the determinant of that."""
    for i in range(width):
        for j in range(width):
            total = 0.0
            for k in range(width):
                total += values[uint64(start + i), k] * root[k, j]
            small[0, i, j] = total
    determinant = 1.0
    for i in range(width):
        for j in range(i + 1):
            total = 1.0 if i == j else 0.0
            for k in range(width):
                total += root[i, k] * small[0, k, j]
            for k in range(j):
                total -= small[1, i, k] * small[1, j, k]
            if i == j:
                determinant *= total
            small[1, i, j] = 1 / math.sqrt(total) if i == j else total * small[1, j, j]
        for j in range(width):
            total = root[i, j]
            for k in range(i):
                total -= small[1, i, k] * small[2, k, j]
            small[2, i, j] = total * small[1, i, i]
    return determinant


@inner
def _dot(left: np.ndarray, a: int, right: np.ndarray, b: int, width: int) -> float:
    total = 0.0
    for i in range(width):
        total += left[uint64(a), i] * right[uint64(b), i]
    return total


@inner
def _eliminate(pattern: Pattern, span: Span, width: int, arrays: Any) -> float:
    (starts, columns, owners), (root, values, dense, kept, small, lines) = pattern, arrays
    logdet, n_sparse = 0.0, len(owners)
    for level in range(span.first, span.stop):
        start, stop = starts[uint64(level)], starts[uint64(level + 1)]
        logdet += math.log(_half_inverse(values, start, root, width, small))
        for i in range(width):
            for j in range(width):
                total = 0.0
                for k in range(width):
                    total += small[2, k, i] * small[2, k, j]
                kept[uint64(level), i, j] = total
        for a in range(start + width, stop):
            for i in range(width):
                total = 0.0
                for j in range(width):
                    total += small[2, i, j] * values[uint64(a), j]
                lines[uint64(a - start), i] = total
        for a in range(start + width, stop):
            column = np.int64(columns[uint64(a)])
            if column >= n_sparse:
                for b in range(a, stop):
                    product = _dot(lines, a - start, lines, b - start, width)
                    dense[uint64(column - n_sparse), uint64(columns[uint64(b)] - n_sparse)] -= product
            else:
                parent = np.int64(owners[uint64(column)])
                row = column - columns[uint64(starts[uint64(parent)])]
                for b in range(a - row, stop):
                    product = _dot(lines, a - start, lines, b - start, width)
                    values[uint64(_place(pattern, parent, columns[uint64(b)])), uint64(row)] -= product
    return logdet


@kernel
def eliminate(
    pattern: Pattern,
    span: Span,
    root: Floats2,
    values: Floats2,
    dense: Floats2,
    kept: Floats3,
    small: Floats3,
    lines: Floats2,
) -> float:
    """Eliminate a factor from later `values` and from the upper triangle of `dense`, and put each level's K in `kept`.

    Returns the log-determinant of all the `I + Λ A Λ`.
    """
    arrays = root, values, dense, kept, small, lines
    if span.width == 1:  # loops of one or two turns cost more than their bodies
        return _eliminate(pattern, span, 1, arrays)
    if span.width == 2:
        return _eliminate(pattern, span, 2, arrays)
    return _eliminate(pattern, span, span.width, arrays)


@inner
def _multiply(left: np.ndarray, i: int, right: np.ndarray, j: int, out: np.ndarray, k: int, width: int) -> None:
    """`out[k] = left[i] @ right[j].T`."""
    for a in range(width):
        for b in range(width):
            total = 0.0
            for c in range(width):
                total += left[uint64(i), a, c] * right[uint64(j), b, c]
            out[uint64(k), a, b] = total


@inner
def _add_dense_row(
    row: np.ndarray, pattern: Pattern, values: np.ndarray, lines: np.ndarray, entries: Any, width: int
) -> None:
    """Add to `lines` what the dense inverse's `row` for entry `a`, and its mirror image, give with a level's values."""
    (start, a, stop), columns, n_sparse = entries, pattern.columns, len(pattern.owners)
    for i in range(width):
        own = values[uint64(a), i]
        total = row[uint64(columns[uint64(a)] - n_sparse)] * own
        for b in range(a + 1, stop):
            entry = row[uint64(columns[uint64(b)] - n_sparse)]
            total += entry * values[uint64(b), i]
            lines[uint64(b - start), i] += entry * own
        lines[uint64(a - start), i] += total


@inner
def _invert(pattern: Pattern, span: Span, width: int, arrays: Any) -> None:
    (starts, columns, owners), (values, kept, inverse, dense, traces, small, lines) = pattern, arrays
    n_sparse = len(owners)
    for level in range(span.first, span.stop):
        start, stop = starts[uint64(level)], starts[uint64(level + 1)]
        for a in range(width, stop - start):
            for i in range(width):
                lines[uint64(a), i] = 0.0
        for a in range(start + width, stop):  # the later rows' inverse times Bᵀ
            column = np.int64(columns[uint64(a)])
            if column >= n_sparse:
                _add_dense_row(dense[uint64(column - n_sparse)], pattern, values, lines, (start, a, stop), width)
                continue
            parent = np.int64(owners[uint64(column)])
            row = column - columns[uint64(starts[uint64(parent)])]
            for b in range(a, stop):
                entry = inverse[uint64(_place(pattern, parent, columns[uint64(b)])), uint64(row)]
                entry = entry / 2 if a == b else entry
                for i in range(width):
                    lines[uint64(a - start), i] += entry * values[uint64(b), i]
                    lines[uint64(b - start), i] += entry * values[uint64(a), i]
        for i in range(width):
            for j in range(width):
                total = 0.0
                for a in range(start + width, stop):
                    total += values[uint64(a), i] * lines[uint64(a - start), j]
                small[0, i, j], small[1, i, j] = total, values[uint64(start + i), j]  # Q = B Σ Bᵀ, and A
        for a in range(start + width, stop):
            for i in range(width):
                total = 0.0
                for j in range(width):
                    total -= kept[uint64(level), i, j] * lines[uint64(a - start), j]
                inverse[uint64(a), i] = total
        _multiply(kept, level, small, 0, small, 2, width)
        _multiply(small, 2, kept, level, small, 3, width)
        _multiply(small, 1, kept, level, small, 2, width)
        for i in range(width):
            for j in range(width):
                inverse[uint64(start + i), j] = kept[uint64(level), i, j] + small[3, i, j]
                small[2, i, j] = (1.0 if i == j else 0.0) - small[2, i, j]  # J = I - A K
        _multiply(small, 2, small, 0, small, 3, width)
        _multiply(small, 3, small, 2, small, 0, width)
        _multiply(small, 2, small, 1, small, 3, width)
        for i in range(width):
            for j in range(width):
                traces[i, j] += small[3, i, j] - small[0, i, j]


@kernel
def invert(
    pattern: Pattern,
    span: Span,
    values: Floats2,
    kept: Floats3,
    inverse: Floats2,
    dense: Floats2,
    traces: Floats2,
    small: Floats3,
    lines: Floats2,
) -> None:
    """Write a factor's entries of the `inverse`, given those of later rows and the `dense` part of it.

    The derivative of the whole log-determinant in Ψ, `Σ J A - J Q Jᵀ`, is added to `traces`.
    """
    arrays = values, kept, inverse, dense, traces, small, lines
    if span.width == 1:
        _invert(pattern, span, 1, arrays)
    elif span.width == 2:
        _invert(pattern, span, 2, arrays)
    else:
        _invert(pattern, span, span.width, arrays)


@inner
def _sweep(pattern: Pattern, span: Span, width: int, is_forward: bool, arrays: Any) -> None:
    (starts, columns, _), (values, kept, vector, out, small) = pattern, arrays
    for level in range(span.first, span.stop):
        start, stop = starts[uint64(level)], starts[uint64(level + 1)]
        first = np.int64(columns[uint64(start)])
        for i in range(width):
            total = vector[uint64(first + i)]
            for a in range(start + width, start if is_forward else stop):
                total -= values[uint64(a), i] * out[uint64(columns[uint64(a)])]
            small[0, 0, i] = total
        for i in range(width):
            total = 0.0
            for j in range(width):
                total += kept[uint64(level), i, j] * small[0, 0, j]
            out[uint64(first + i)] = total
        for a in range(start + width, stop if is_forward else start):
            total = 0.0
            for i in range(width):
                total += values[uint64(a), i] * out[uint64(first + i)]
            vector[uint64(columns[uint64(a)])] -= total


@kernel
def substitute(
    pattern: Pattern,
    span: Span,
    is_forward: bool,
    values: Floats2,
    kept: Floats3,
    vectors: Floats2,
    out: Floats2,
    small: Floats3,
) -> None:
    """One factor's step of a solve, for each row of `vectors`, whose part at a level is g.

    Forwards, it writes `K g` to `out`, and takes `Bᵀ K g` from the later part. Backwards, it writes `K (g - B out)`.
    """
    for line in range(len(vectors)):
        arrays = values, kept, vectors[line], out[line], small
        if span.width == 1:
            _sweep(pattern, span, 1, is_forward, arrays)
        elif span.width == 2:
            _sweep(pattern, span, 2, is_forward, arrays)
        else:
            _sweep(pattern, span, span.width, is_forward, arrays)


@inner
def _add_products(
    pattern: Pattern, span: Span, width: int, values: np.ndarray, vector: np.ndarray, out: np.ndarray
) -> None:
    starts, columns, _ = pattern
    for level in range(span.first, span.stop):
        start, stop = starts[uint64(level)], starts[uint64(level + 1)]
        first = np.int64(columns[uint64(start)])
        for i in range(width):
            total, own = 0.0, vector[uint64(first + i)]
            for a in range(start, stop):
                total += values[uint64(a), i] * vector[uint64(columns[uint64(a)])]
            out[uint64(first + i)] += total
            for a in range(start + width, stop):
                out[uint64(columns[uint64(a)])] += values[uint64(a), i] * own


@kernel
def add_products(pattern: Pattern, span: Span, values: Floats2, vectors: Floats2, out: Floats2) -> None:
    """Add a factor's part of the symmetric Gram times each row of `vectors` to `out`."""
    for line in range(len(vectors)):
        if span.width == 1:
            _add_products(pattern, span, 1, values, vectors[line], out[line])
        elif span.width == 2:
            _add_products(pattern, span, 2, values, vectors[line], out[line])
        else:
            _add_products(pattern, span, span.width, values, vectors[line], out[line])
