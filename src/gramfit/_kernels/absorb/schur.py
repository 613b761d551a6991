"""The equations among levels once the largest factor is eliminated: its Schur complement, S.

Rows are sorted into groups, the levels of that factor. The other factors' levels are numbered in one sequence. A slope
counts as a factor whose rows have a loading in the place of 1. The groups' own slopes are orthogonal to their
intercepts and to each other, so each is eliminated on its own, by the same kernels.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from ..codegen.arrays import Floats1, Floats2, Indices1, Indices2, Ints1
from ..codegen.jit import inner, kernel
from ..codegen.quads import QUAD, add_quad, get_quad, put_quad, zero_quad
from ..codegen.simd import address_at, prefetch, prefetch_near

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 16
ENTRIES, PIVOTS, WORK = range(3)


class Groups(NamedTuple):
    bounds: Ints1
    others: Indices2  # (rows, factors - 1)
    weights: Floats1  # empty if all are 1
    totals: Floats1  # each group's weight
    loadings: Floats2  # of the `others`, or empty if all are 1
    slope: Floats1  # the loading of the groups' own effect, or empty for their intercept


class SymmetricMatrix(NamedTuple):
    """A symmetric matrix. Entries off the diagonal are in a hash table, and in a linked list for each level."""

    diagonal: Floats1
    keys: Ints1  # `low << 32 | high`, or 0 for none. Its length is a power of two
    values: Floats1
    links: Indices2  # the next entry of the low level and of the high one, or -1
    heads: Indices1
    degrees: Indices1  # -1 once eliminated
    counts: Ints1  # of ENTRIES, PIVOTS and WORK


class Triangle(NamedTuple):
    """The unit lower factor, a column for each pivot."""

    pivots: Ints1
    bounds: Ints1
    levels: Indices1
    values: Floats1


@inner
def _loading(loadings: np.ndarray, row: int, k: int) -> float:
    return loadings[uint64(row), uint64(k)] if len(loadings) else 1.0


@inner
def _entry(values: np.ndarray, row: int) -> float:
    return values[uint64(row)] if len(values) else 1.0


@inner
def _row_effect(others: np.ndarray, width: int, row: int, effects: np.ndarray, column: int, loads: Any) -> Any:
    is_loaded, loadings = loads
    total = get_quad(effects, others[uint64(row * width)], column)
    if is_loaded:
        total = total * _loading(loadings, row, 0)
    for k in range(1, width):
        effect = get_quad(effects, others[uint64(row * width + k)], column)
        total = total + (effect * _loading(loadings, row, k) if is_loaded else effect)
    return total


@inner
def _fit_groups(groups: Groups, width: int, is_loaded: bool, first: int, stop: int, column: int, arrays: Any) -> None:
    (bounds, _, weights, totals, loadings, slope), (others, sums, effects, own, out) = groups, arrays
    is_large = effects.size > 2**15
    for group in range(first, stop):
        rest = get_quad(sums, group, column) if len(sums) else zero_quad()
        start, end = bounds[uint64(group)], bounds[uint64(group + 1)]
        for row in range(start, end):
            if is_large:
                later = others[uint64(min((row + _AHEAD) * width, len(others) - 1))]
                prefetch_near(address_at(effects, later, 0) + 8 * column)
                prefetch_near(address_at(out, later, 0) + 8 * column)
            effect = _row_effect(others, width, row, effects, column, (is_loaded, loadings))
            if is_loaded and len(slope):
                effect = effect * slope[uint64(row)]
            rest = rest - (effect * weights[uint64(row)] if len(weights) else effect)
        rest = rest * (1 / totals[uint64(group)])
        if len(own):
            put_quad(rest, own, group, column)
        for row in range(start, end if len(out) else start):
            if is_loaded and len(slope):  # the others' own effects are added once, with the intercept's
                fitted = rest * slope[uint64(row)]
            else:
                fitted = rest + _row_effect(others, width, row, effects, column, (is_loaded, loadings))
            if len(weights):
                fitted = fitted * weights[uint64(row)]
            for k in range(width):
                share = fitted * _loading(loadings, row, k) if is_loaded else fitted
                add_quad(share, out, others[uint64(row * width + k)], column)


@kernel
def spread_effects(
    groups: Groups, flat: Indices1, first: int, stop: int, sums: Floats2, effects: Floats2, own: Floats2, out: Floats2
) -> None:
    """Fit each group's own effect to its `sums`, given the others' `effects`, and add the fit's level sums to `out`.

    Empty `sums` are zeros, which makes this `out += S @ effects`. `own` and `out` may be empty too. `flat` is the
    groups' `others` along one axis.
    """
    width, arrays = groups.others.shape[1], (flat, sums, effects, own, out)
    for column in range(0, effects.shape[1], QUAD):
        if len(groups.loadings) or len(groups.slope):  # the other loops are compiled without any test for slopes
            _fit_groups(groups, width, True, first, stop, column, arrays)
        elif width == 1:  # loops of one or two turns cost more than their bodies
            _fit_groups(groups, 1, False, first, stop, column, arrays)
        elif width == 2:
            _fit_groups(groups, 2, False, first, stop, column, arrays)
        else:
            _fit_groups(groups, width, False, first, stop, column, arrays)


@kernel
def add_diagonal(groups: Groups, first: int, stop: int, k: int, shares: Floats1, diagonal: Floats1) -> None:
    """These groups' part of S's diagonal, for the factor k. `shares` is zeros, before and after."""
    bounds, others, weights, totals, loadings, slope = groups
    for group in range(first, stop):
        inverse = 1 / totals[group]
        for row in range(bounds[group], bounds[group + 1]):
            level, loading = uint64(others[uint64(row), uint64(k)]), _loading(loadings, row, k)
            shares[level] += _entry(weights, row) * loading * _entry(slope, row)
            if not len(slope):
                diagonal[level] += _entry(weights, row) * loading * loading
        for row in range(bounds[group], bounds[group + 1]):
            level = uint64(others[uint64(row), uint64(k)])
            diagonal[level] -= shares[level] * shares[level] * inverse
            shares[level] = 0.0


@kernel
def list_groups(groups: Groups, starts: Ints1, ends: Ints1, members: Indices1) -> int:
    """List each level's groups from its start, where `ends` begin too. Returns the work of `add_levels` for all."""
    bounds, others, work = groups.bounds, groups.others, 0
    for group in range(len(bounds) - 1):
        for row in range(bounds[group], bounds[group + 1]):
            for k in range(others.shape[1]):
                level = uint64(others[uint64(row), k])
                if ends[level] == starts[level] or members[uint64(ends[level] - 1)] != group:
                    members[uint64(ends[level])] = group
                    ends[level] += 1
                    work += (bounds[group + 1] - bounds[group]) * (others.shape[1] - k)
    return work


@inner
def _key_and_place(matrix: SymmetricMatrix, a: int, b: int) -> Any:
    key = np.int64(min(a, b)) << 32 | np.int64(max(a, b))
    return key, np.int64(uint64(key) * _MIXER >> uint64(32)) & len(matrix.keys) - 1


@inner
def _add_entry(matrix: SymmetricMatrix, a: int, b: int, value: float) -> None:
    key, place = _key_and_place(matrix, a, b)
    while matrix.keys[uint64(place)] != key:
        if matrix.keys[place] == 0:
            matrix.keys[place] = key
            matrix.links[place, 0], matrix.links[place, 1] = matrix.heads[min(a, b)], matrix.heads[max(a, b)]
            matrix.heads[a] = matrix.heads[b] = place
            matrix.degrees[a] += 1
            matrix.degrees[b] += 1
            matrix.counts[ENTRIES] += 1
        else:
            place = place + 1 & len(matrix.keys) - 1
    matrix.values[uint64(place)] += value


@inner
def _prefetch_entry(matrix: SymmetricMatrix, a: int, b: int) -> None:
    place = _key_and_place(matrix, a, b)[1]
    prefetch(address_at(matrix.keys, place))
    prefetch(address_at(matrix.values, place))


@kernel
def add_levels(
    groups: Groups,
    lists: tuple[Ints1, Ints1, Indices1],
    k: int,
    first: int,
    stop: int,
    room: int,
    matrix: SymmetricMatrix,
    scratch: tuple[Floats1, Indices1, Indices1],
) -> int:
    """Enter the rows of S for some levels of the factor k, right of the diagonal.

    It returns early, with the next level, after some work, and with -1 rather than pass `room` entries.
    """
    bounds, others, weights, totals, loadings, slope = groups
    (starts, ends, members), (sums, seen_by, met) = lists, scratch
    work = 0
    for level in range(first, stop):
        if work > 2**24:
            return level
        count = 0
        for place in range(starts[level], ends[level]):
            prefetch(address_at(bounds, np.int64(members[uint64(min(place + 8, ends[level] - 1))])))
            prefetch(address_at(others, bounds[uint64(members[uint64(min(place + 4, ends[level] - 1))])], 0))
            group, share = np.int64(members[uint64(place)]), 0.0
            start, end = bounds[uint64(group)], bounds[uint64(group + 1)]
            for row in range(start, end):
                if others[uint64(row), uint64(k)] == level:
                    share += _entry(weights, row) * _loading(loadings, row, k) * _entry(slope, row)
            share, work = share / totals[uint64(group)], work + end - start
            for j in range(k, others.shape[1]):
                for row in range(start, end):
                    other = uint64(others[uint64(row), uint64(j)])
                    value = -share * _entry(slope, row)
                    if others[uint64(row), uint64(k)] == level and not len(slope):
                        value += _loading(loadings, row, k)
                    sums[other] += value * _entry(weights, row) * _loading(loadings, row, j)
                    if seen_by[other] != level:
                        seen_by[other], met[count] = level, other
                        count += 1
        if matrix.counts[ENTRIES] + count > room:
            return -1
        for other in met[:count]:
            _prefetch_entry(matrix, level, other)
        for other in met[:count]:
            if other > level:
                _add_entry(matrix, level, other, sums[other])
            elif other == level:
                matrix.diagonal[level] += sums[other]
            sums[other] = 0.0
    return stop


@kernel
def eliminate_levels(
    matrix: SymmetricMatrix,
    first: int,
    most_degree: int,
    most_work: int,
    room: int,
    floors: Floats1,
    triangle: Triangle,
) -> int:
    """Eliminate the levels from `first` on that have few neighbours left. Returns where work or room ran out.

    A pivot below its floor is the last of a connected set, and changes nothing.
    """
    counts, diagonal = matrix.counts, matrix.diagonal
    for level in range(first, len(diagonal)):
        degree = np.int64(matrix.degrees[level])
        if not 0 <= degree <= most_degree:
            continue
        if counts[WORK] > most_work or counts[ENTRIES] + degree * (degree - 1) // 2 > room:
            return level
        start = end = triangle.bounds[counts[PIVOTS]]
        place = matrix.heads[level]
        while place >= 0:
            low, high = matrix.keys[place] >> 32, matrix.keys[place] & 0xFFFFFFFF
            other = low + high - level
            if matrix.degrees[other] >= 0:
                matrix.degrees[other] -= 1
                if diagonal[level] > floors[level]:
                    triangle.levels[end], triangle.values[end] = other, matrix.values[place] / diagonal[level]
                    end += 1
            place = matrix.links[place, np.int64(level == high)]
        for a in range(start, end):
            entry = triangle.values[a] * diagonal[level]
            diagonal[triangle.levels[a]] -= entry * triangle.values[a]
            for b in range(a + 2, end if len(matrix.keys) > 2**20 else 0):
                _prefetch_entry(matrix, triangle.levels[a + 1], triangle.levels[uint64(b)])
            for b in range(a + 1, end):
                _add_entry(matrix, triangle.levels[a], triangle.levels[uint64(b)], -entry * triangle.values[uint64(b)])
        matrix.degrees[level] = -1
        triangle.pivots[counts[PIVOTS]] = level
        counts[PIVOTS] += 1
        triangle.bounds[counts[PIVOTS]] = end
        counts[WORK] += degree * (degree + 1) // 2
    return len(diagonal)


@kernel
def precondition(triangle: Triangle, inverses: Floats1, values: Floats2) -> None:
    """Solve with `L D Lᵀ` in place, where `inverses` are D's."""
    pivots, bounds, levels, factors = triangle
    for column in range(0, values.shape[1], QUAD):
        for k in range(len(pivots)):
            known = get_quad(values, pivots[k], column)
            for a in range(bounds[k], bounds[k + 1]):
                add_quad(known * -factors[uint64(a)], values, levels[uint64(a)], column)
        for level in range(len(values)):
            put_quad(get_quad(values, level, column) * inverses[level], values, level, column)
        for k in range(len(pivots) - 1, -1, -1):
            total = get_quad(values, pivots[k], column)
            for a in range(bounds[k], bounds[k + 1]):
                total = total - get_quad(values, levels[uint64(a)], column) * factors[uint64(a)]
            put_quad(total, values, pivots[k], column)
