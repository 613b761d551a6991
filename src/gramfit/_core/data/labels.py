"""Columns that do not hold numbers, and the levels that indicators are made of."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .keys import numbered
from .missing import is_missing

Level = str | bool | int | float
Coding = tuple[np.ndarray, Sequence[Any]]  # each row's position in a list of values, or -1 where it is missing


class Labels:
    """A column of text or other labels. It is coded only if a basis asks, so an unused one costs nothing.

    `refusal` makes the error for whoever needs numbers of it. `declared` gives a categorical column's levels in their
    order, or None if the labels are not categories at all, as times are not.
    """

    def __init__(
        self,
        n_rows: int,
        encode: Callable[[], Coding],
        refusal: Callable[[], Exception],
        declared: Callable[[], Iterable[Any] | None] = tuple,
    ) -> None:
        self._n_rows, self._encode, self.refusal, self.declared = n_rows, encode, refusal, declared

    @cached_property
    def coding(self) -> Coding:
        return self._encode()

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, rows: slice | np.ndarray) -> "Labels":
        n_rows = len(range(self._n_rows)[rows] if isinstance(rows, slice) else rows)
        return Labels(n_rows, lambda: (self.coding[0][rows], self.coding[1]), self.refusal, self.declared)


class Flags(np.ndarray):
    """Booleans as floats, to have NaN for those that are missing. As levels they are still True and False."""


def as_level(value: Any) -> Level | None:
    """A value as a level, or None if it is missing. Levels are the same if their text is: 4, 4.0 and "4" are one."""
    if type(value) in (str, int):
        return value
    value = value.item() if isinstance(value, np.generic) else value
    if is_missing(value):
        return None
    if isinstance(value, float):
        return None if not math.isfinite(value) else int(value) if value.is_integer() else value
    return value if isinstance(value, str | int) else str(value)


def coding_of(column: np.ndarray | Labels) -> Coding:
    if isinstance(column, Labels):
        return column.coding
    if column.dtype.kind in "iu" and len(column):
        low, high = int(column.min()), int(column.max())
        if high - low < min(len(column), 2**12) and high < 2**63:  # neighbouring codes need no hashing
            return np.subtract(column, low, dtype=np.int64, casting="unsafe"), range(low, high + 1)
    values, codes = numbered(np.asarray(column))
    found = values.tolist()
    if isinstance(column, Flags):
        found = [None if math.isnan(value) else bool(value) for value in found]
    return codes, found


def sorted_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Distinct levels: in numeric order if all are numbers, and otherwise as sorted text. Among numbers, True is 1."""
    levels = list(levels)
    kinds = set(map(type, levels))
    if kinds <= {int}:
        return tuple(sorted(set(levels)))
    if bool in kinds and kinds & {int, float}:
        levels = [int(level) if isinstance(level, bool) else level for level in levels]
    if any(isinstance(level, str) for level in levels):
        return tuple(sorted(set(map(str, levels))))
    return tuple(sorted({str(level): level for level in levels}.values()))


def levels_in(column: np.ndarray | Labels, weights: np.ndarray | None) -> tuple[Level, ...]:
    """The levels of the rows that have weight."""
    codes, values = coding_of(column)
    counts = np.bincount((codes if weights is None else codes[weights != 0]).astype(np.intp) + 1)
    found = map(as_level, map(values.__getitem__, np.flatnonzero(counts[1:]).tolist()))
    return sorted_levels([level for level in found if level is not None])


def declared_order(column: np.ndarray | Labels) -> tuple[str, ...] | None:
    """None unless it holds text, booleans or categories. Then its levels' order, if that is not simply sorted."""
    if not isinstance(column, Labels):
        return () if isinstance(column, Flags) or column.dtype == bool else None
    if (declared := column.declared()) is None:
        return None
    levels = [level for level in map(as_level, declared) if level is not None]
    return () if tuple(levels) == sorted_levels(levels) else tuple(map(str, levels))
