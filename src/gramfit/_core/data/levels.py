"""`Levels`: the distinct keys of one column or several, and `Encoder`, which finds them a block of rows at a time."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .dictionary import Dictionary, sorted_order
from .equality import has_datetimes
from .key_table import PairTable, numbered
from .labels import Column, Times, in_zone, objects_of, require_exact_keys


def _are_same(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two columns are sure to hold the same keys, without encoding them."""
    return a.dtype == b.dtype and np.array_equal(a, b) and not (a.dtype == object and has_datetimes(a))


def _name_of(names: tuple[str, ...] | None, position: int) -> str:
    return names[position] if names else "groups"


@dataclass(frozen=True, eq=False)
class Levels:
    """Level k has the key `columns[j][k]` in column j. Times with a zone are held in UTC, beside the zone's name."""

    columns: tuple[np.ndarray, ...]
    names: tuple[str, ...] | None = None
    zones: tuple[str | None, ...] = ()  # empty if no column has one

    def __len__(self) -> int:
        return len(self.columns[0])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Levels, (self.columns, self.names, self.zones)  # nothing cached

    @property
    def width(self) -> int:
        return len(self.columns)

    def zone(self, position: int) -> str | None:
        return self.zones[position] if self.zones else None

    @functools.cached_property
    def array(self) -> np.ndarray:
        """The keys as callers see them: several columns make tuples."""
        shown = [in_zone(column, self.zone(k)) for k, column in enumerate(self.columns)]
        if self.width == 1:
            return shown[0].copy()
        parts = [list(each) if each.dtype.kind in "Mm" else each.tolist() for each in shown]
        return objects_of(list(zip(*parts, strict=True)))

    def taken(self, positions: np.ndarray) -> "Levels":
        return Levels(tuple(column[positions] for column in self.columns), self.names, self.zones)

    def beside(self, other: "Levels") -> "Levels":
        """These levels' columns, followed by those of as many other levels."""
        zones = tuple(each.zone(k) for each in (self, other) for k in range(each.width))
        names = self.names and other.names and self.names + other.names
        return Levels(self.columns + other.columns, names, zones if any(zones) else ())

    def order(self) -> np.ndarray:
        """The positions that sort the levels by their keys."""
        if self.width == 1:
            return sorted_order(self.columns[0])
        coded = map(numbered, reversed(self.columns))
        return np.lexsort([np.argsort(sorted_order(distinct))[codes] for distinct, codes in coded])

    @functools.cached_property
    def _encoder(self) -> "Encoder":
        return Encoder.of(self)

    def find(self, columns: Sequence[Column]) -> np.ndarray:
        """Each row's position among these levels, or -1."""
        for position, (known, column) in enumerate(zip(self.columns, columns, strict=False)):
            if known.dtype.kind != "f":  # a rounded key could be taken for its neighbour
                require_exact_keys(column, _name_of(self.names, position))
        return self._encoder.find(columns)

    def union(self, other: "Levels") -> tuple["Levels", np.ndarray, np.ndarray]:
        """The sorted union of two sets of sorted levels, and the position in it of each set's levels."""
        names = self.names or other.names
        pairs = zip(self.columns, other.columns, strict=True)
        if self.zones == other.zones and all(_are_same(a, b) for a, b in pairs):
            return Levels(self.columns, names, self.zones), np.arange(len(self)), np.arange(len(self))
        encoder = Encoder(self.width, names)
        mine, theirs = (encoder.add(each._as_rows()) for each in (self, other))
        levels = encoder.levels()
        order = levels.order()
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(len(order))
        return levels.taken(order), ranks[mine], ranks[theirs]

    def _as_rows(self) -> list[Column]:
        """The keys as columns of data, with one row for each level."""
        return [
            Times(len(column), column.copy, self.zone(k), TypeError) if self.zone(k) else column
            for k, column in enumerate(self.columns)
        ]


class Encoder:
    """Numbers the levels of one or more columns as their rows arrive. A level keeps its number."""

    def __init__(self, width: int, names: tuple[str, ...] | None = None) -> None:
        self._names = names if names and len(names) == width else None  # a series of tuples has one name for all
        self._dictionaries = [Dictionary() for _ in range(width)]
        # Each numbers the pairs of a level of the columns so far and a key of the next.
        self._pairs = [PairTable() for _ in range(width - 1)]

    @staticmethod
    def of(levels: Levels) -> "Encoder":
        """An encoder that knows these levels by their positions."""
        encoder = Encoder(levels.width, levels.names)
        if levels.width == 1:
            encoder._dictionaries = [Dictionary(levels.columns[0])]
            return encoder
        coded = [numbered(column) for column in levels.columns]
        encoder._dictionaries = [Dictionary(distinct) for distinct, _ in coded]
        codes = coded[0][1]
        for table, (_, own) in zip(encoder._pairs, coded[1:], strict=True):
            codes = table.encode(codes, own, in_order=table is encoder._pairs[-1])
        return encoder

    def __len__(self) -> int:
        return len(self._pairs[-1] if self._pairs else self._dictionaries[0])

    def _checked(self, columns: Sequence[Column]) -> list[tuple[Dictionary, Column]]:
        if len(columns) != len(self._dictionaries):
            raise ValueError(f"groups has {len(columns)} column(s), but the keys have {len(self._dictionaries)}.")
        return list(zip(self._dictionaries, columns, strict=True))

    def encode(self, columns: Sequence[Column]) -> np.ndarray:
        """Each row's level, as int32, after new levels were added. No key may be missing, or be a rounded integer."""
        for position, column in enumerate(columns):
            require_exact_keys(column, _name_of(self._names, position))
        return self.add(columns)

    def add(self, columns: Sequence[Column]) -> np.ndarray:
        """What `encode` returns, for keys that are levels already and so need no check."""
        codes, *rest = (dictionary.encode(column) for dictionary, column in self._checked(columns))
        for table, own in zip(self._pairs, rest, strict=True):
            codes = table.encode(codes, own)
        return codes

    def find(self, columns: Sequence[Column]) -> np.ndarray:
        """Each row's level, or -1 if it is not known."""
        codes, *rest = (dictionary.find(column) for dictionary, column in self._checked(columns))
        for table, own in zip(self._pairs, rest, strict=True):
            codes = table.find(codes, own)
        return codes

    def levels(self) -> Levels:
        """The levels so far, by their numbers."""
        codes = np.arange(len(self))
        columns: list[np.ndarray] = []
        for table, dictionary in zip(self._pairs[::-1], self._dictionaries[:0:-1], strict=True):
            codes, own = (side[codes] for side in table.pairs)
            columns.insert(0, dictionary.keys[own])
        first = self._dictionaries[0].keys
        columns.insert(0, first[codes] if self._pairs else first)
        pairs = zip(self._dictionaries, columns, strict=True)
        zones = tuple(dictionary.zone if column.dtype.kind == "M" else None for dictionary, column in pairs)
        return Levels(tuple(columns), self._names, zones if any(zones) else ())
