"""`Factor`: each row's level in one or more columns of keys, for absorbed effects and clusters."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._kernels.absorb import levels
from .keys import numbered
from .labels import Flags, Labels, as_level, coding_of
from .missing import is_missing

_LEAST_BATCH = 2**21


def level_totals(codes: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    totals = np.zeros(size)
    levels.weigh_levels(codes, np.zeros(0) if weights is None else weights, totals)
    return totals


def _numbered(keys: np.ndarray, known: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The distinct int64 keys, and int32 codes. The first `known` keep their places. A narrow range needs no hash."""
    least, span = (int(keys.min()), int(keys.max()) - int(keys.min()) + 1) if len(keys) else (0, 0)
    if span > 4 * len(keys):
        distinct, codes = numbered(keys)
        return distinct, codes.astype(np.int32)
    distinct, codes = np.empty(min(span, len(keys)), np.int64), np.empty(len(keys), np.int32)
    count = levels.number_small_keys(
        np.require(keys, None, ["C", "A"]), known, least, np.zeros(span, "i4"), distinct, codes
    )
    return distinct[:count].copy(), codes


def _as_integers(column: np.ndarray | Labels, name: str) -> np.ndarray | None:
    if isinstance(column, Labels | Flags) or column.dtype.kind == "b":
        return None
    if column.dtype.kind == "f":
        if np.isinf(column).any():
            raise ValueError(f"Column {name!r} holds keys, and one of them is infinite.")
        if (abs(column) >= 2**53).any():
            raise ValueError(
                f"Column {name!r} has keys that are too large for floats to tell apart. Store them as integers with no "
                "missing values, or as text."
            )
        return column.astype(np.int64) if (column == np.floor(column)).all() else None
    return None if column.dtype == np.uint64 and column.max(initial=0) >= 2**63 else column.astype(np.int64, copy=False)


def _levels_of(column: np.ndarray | Labels) -> tuple[np.ndarray, list]:
    codes, values = coding_of(column)
    return codes, list(map(as_level, values))


@dataclass(frozen=True, eq=False)
class Factor:
    names: tuple[str, ...]  # of its columns
    keys: tuple[np.ndarray, ...]  # each level's key in each column: int64, or objects
    codes: np.ndarray  # int32. Every level has a row
    size: int

    @property
    def name(self) -> str:
        return ":".join(self.names)

    def bare(self) -> "Factor":
        """Without its keys."""
        return Factor((), (), self.codes, self.size)

    def of_rows(self, is_kept: np.ndarray) -> "Factor":
        return Factor(self.names, self.keys, self.codes[is_kept], self.size).compacted()

    def compacted(self) -> "Factor":
        is_used = level_totals(self.codes, self.size) > 0
        if is_used.all():
            return self
        codes = (is_used.cumsum(dtype=np.int32) - 1)[self.codes]
        return Factor(self.names, tuple(keys[is_used] for keys in self.keys), codes, int(is_used.sum()))

    def is_nested_in(self, outer: "Factor") -> bool:
        return self is outer or levels.is_nested(self.codes, outer.codes, np.full(self.size, -1, np.int32))

    def crossed(self, other: "Factor") -> "Factor":
        cells = self.codes.astype(np.int64)
        cells *= other.size
        cells += other.codes
        distinct, codes = _numbered(cells)
        left, right = np.divmod(distinct, other.size)
        keys = (*(keys[left] for keys in self.keys), *(keys[right] for keys in other.keys))
        return Factor(self.names + other.names, keys, codes, len(distinct))


def crossed(factors: Sequence[Factor]) -> Factor:
    return functools.reduce(Factor.crossed, factors)


class Coder:
    """Numbers the keys of a column, none of them missing, as its blocks come. Keys are the same if their text is."""

    def __init__(self, name: str) -> None:
        self._name, self._codes, self._waiting = name, list[np.ndarray](), list[np.ndarray]()
        self._integers = np.zeros(0, np.int64)
        self._levels: list = []
        self._index: dict[str, int] | None = None  # once a key is no integer

    def _flush(self) -> None:
        if self._waiting:
            known, parts = len(self._integers), [self._integers] * bool(len(self._integers)) + self._waiting
            self._integers, codes = _numbered(parts[0] if len(parts) == 1 else np.concatenate(parts), known)
            self._codes.append(codes[known:].copy() if known else codes)
            self._waiting = []

    def add(self, column: np.ndarray | Labels) -> None:
        integers = _as_integers(column, self._name)
        if self._index is None and integers is not None:
            self._waiting.append(integers)
            if sum(map(len, self._waiting)) >= max(_LEAST_BATCH, 2 * len(self._integers)):
                self._flush()
            return
        if self._index is None:
            self._flush()
            self._levels = self._integers.tolist()
            self._index = {str(level): code for code, level in enumerate(self._levels)}
        (codes, found), index, known = _levels_of(column), self._index, len(self._levels)
        places = [index.setdefault(text, len(index)) for text in map(str, found)]
        self._levels += {place: level for place, level in zip(places, found, strict=True) if place >= known}.values()
        self._codes.append(np.array(places, np.int32)[codes])

    def factor(self) -> Factor:
        self._flush()
        parts, self._codes = self._codes, []
        codes = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self._index is None:
            return Factor((self._name,), (self._integers,), codes, len(self._integers))
        return Factor((self._name,), (np.fromiter(self._levels, object),), codes, len(self._levels)).compacted()


def factor_of(name: str, *columns: np.ndarray | Labels) -> Factor:
    """The columns follow each other."""
    coder = Coder(name)
    for column in columns:
        coder.add(column)
    return coder.factor()


def gaps_in(column: np.ndarray | Labels) -> np.ndarray | None:
    """Where a column's values are missing, if any are."""
    if isinstance(column, Labels):
        codes, values = column.coding
        gaps = np.array([*map(is_missing, values), True])[codes]
    elif column.dtype.kind == "f":
        gaps = np.isnan(np.asarray(column))
    else:
        return None
    return gaps if gaps.any() else None


def sorted_order(keys: Sequence[np.ndarray]) -> np.ndarray:
    """Of levels, by their keys: as numbers, or as text in a column that has any."""
    ranks = []
    for column in keys:
        if column.dtype == object:
            items = column.tolist()
            items = list(map(str, items)) if any(isinstance(item, str) for item in items) else items
            index = {item: rank for rank, item in enumerate(sorted(set(items)))}
            column = np.fromiter(map(index.get, items), np.int64, len(items))
        ranks.append(column)
    return np.lexsort(ranks[::-1])


def _places_in(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    places = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    return np.where(ordered[places] == values, places, -1)


class _Column:
    """Numbers the distinct keys of a column."""

    def __init__(self, keys: np.ndarray) -> None:
        self._distinct = np.unique(keys) if keys.dtype != object else np.fromiter(dict.fromkeys(map(str, keys)), object)
        self.size = len(self._distinct)

    @functools.cached_property
    def _index(self) -> dict[str, int]:
        return {str(key): place for place, key in enumerate(self._distinct.tolist())}

    def places(self, keys: np.ndarray) -> np.ndarray:
        if keys.dtype == self._distinct.dtype != object:
            return _places_in(self._distinct, keys)
        return np.array([self._index.get(str(key), -1) for key in keys.tolist()], np.int64)


class Lookup:
    """Finds rows' levels among known ones."""

    def __init__(self, keys: Sequence[np.ndarray]) -> None:
        self._steps, places = list[tuple[_Column, np.ndarray]](), np.zeros(len(keys[0]), np.int64)
        for own in keys:
            column = _Column(own)
            cells, places = np.unique(places * column.size + column.places(own), return_inverse=True)
            self._steps.append((column, cells))
        self._levels = np.append(np.argsort(places), -1)

    def places(self, parts: Sequence[Factor]) -> np.ndarray:
        """Each row's level or -1, given a factor for each column."""
        places = None
        for (column, cells), part in zip(self._steps, parts, strict=True):
            own = column.places(part.keys[0])[part.codes]
            places = own if places is None else _places_in(cells, np.where(own < 0, -1, places * column.size + own))
        return self._levels[places]
