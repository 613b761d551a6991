"""Columns that do not hold numbers, and any column as codes for its distinct values."""

import datetime
import math
import re
import zoneinfo
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .key_table import numbered
from .missing import missing_among

_FEW_CODES = 2**8  # so few cost little to look up, even if most are unused

Coding = tuple[np.ndarray, Sequence[Any] | np.ndarray]  # each row's position in the values, or -1 where it is missing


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
        is_categorical: bool = False,
    ) -> None:
        self.is_categorical = is_categorical  # by its type, whatever its values look like
        self._n_rows, self._encode, self.refusal, self.declared = n_rows, encode, refusal, declared

    @cached_property
    def coding(self) -> Coding:
        return self._encode()

    def __len__(self) -> int:
        return self._n_rows

    def _length_of(self, rows: slice | np.ndarray) -> int:
        return len(range(self._n_rows)[rows] if isinstance(rows, slice) else rows)

    def __getitem__(self, rows: slice | np.ndarray) -> "Labels":
        return Labels(
            self._length_of(rows),
            lambda: (self.coding[0][rows], self.coding[1]),
            self.refusal,
            self.declared,
            self.is_categorical,
        )


class Times(Labels):
    """A column of dates, times or durations. `read` gives them in NumPy's types, in UTC if they have a `zone`."""

    def __init__(
        self, n_rows: int, read: Callable[[], np.ndarray], zone: str | None, refusal: Callable[[], Exception]
    ) -> None:
        super().__init__(n_rows, self._coded, refusal, lambda: None)
        self._read, self.zone = read, zone

    @cached_property
    def instants(self) -> np.ndarray:
        return self._read()

    def _coded(self) -> Coding:
        distinct, codes = numbered(self.instants)
        return codes, in_zone(distinct, self.zone)

    def __getitem__(self, rows: slice | np.ndarray) -> Labels:
        return Times(self._length_of(rows), lambda: self.instants[rows], self.zone, self.refusal)


class Flags(np.ndarray):
    """Booleans as floats, to have NaN for those that are missing. As levels they are still True and False."""


Column = np.ndarray | Labels


def objects_of(items: Sequence[Any]) -> np.ndarray:
    """A one-dimensional array of the items as they are, even if they are tuples."""
    return np.fromiter(items, object, len(items))


def time_zone(name: str | None) -> datetime.tzinfo | None:
    """The zone with a name such as "Europe/Oslo" or "+01:00", or None if this machine knows no such zone."""
    if name in (None, "UTC"):
        return name and datetime.UTC  # type: ignore[return-value]
    if offset := re.fullmatch(r"(?:UTC)?([+-](?:[01]\d|2[0-3]):[0-5]\d)", str(name)):
        return datetime.time.fromisoformat(f"00:00{offset[1]}").tzinfo
    try:
        return zoneinfo.ZoneInfo(str(name))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return None


def in_zone(instants: np.ndarray, name: str | None) -> np.ndarray:
    """Instants in UTC as Python's datetimes in a zone. They stay as they are without one, or if those would round."""
    zone = time_zone(name)
    if zone is None or ((instants.astype("M8[us]") != instants) & ~np.isnat(instants)).any():
        return instants
    naive = instants.astype("M8[us]").tolist()
    return objects_of([each and each.replace(tzinfo=datetime.UTC).astimezone(zone) for each in naive])


def coding_of(column: Column) -> Coding:
    """Each row's position in a list of values, some of which may be unused or missing."""
    if isinstance(column, Labels):
        return column.coding
    if column.dtype == np.int64 and len(column) > _FEW_CODES and 0 <= column[0] < _FEW_CODES:
        bits = int(np.bitwise_or.reduce(column))  # one pass bounds them from both sides
        if 0 <= bits < _FEW_CODES:
            return column, range(bits + 1)
    if column.dtype.kind in "iu" and len(column):
        low, high = int(column.min()), int(column.max())
        if high - low < min(len(column), 2**12) and high < 2**63:  # neighbouring codes need no hashing
            if column.dtype == np.int64 and low in (0, 1):
                return column, range(high + 1)
            return np.subtract(column, low, dtype=np.int64, casting="unsafe"), range(low, high + 1)
    values, codes = numbered(np.asarray(column))
    if isinstance(column, Flags):
        return codes, [None if math.isnan(value) else bool(value) for value in values.tolist()]
    return codes, values


def plain_codes(codes: np.ndarray) -> np.ndarray:
    """A coding's codes as kernels take them: contiguous, in 32 or 64 bits."""
    return np.require(codes, np.int64 if codes.itemsize == 8 else np.int32, ["C", "A"])


def gaps_in(column: Column) -> np.ndarray | None:
    """Where a column's values are missing, or None if none is."""
    if isinstance(column, Times):
        gaps = np.isnat(column.instants)
    elif isinstance(column, Labels):
        codes, values = column.coding
        is_missing = missing_among(values if isinstance(values, np.ndarray) else objects_of(values))
        gaps = np.append(is_missing, True)[codes] if is_missing.any() else codes < 0
    elif column.dtype.kind in "biuSU":
        return None
    else:
        gaps = missing_among(np.asarray(column))
    return gaps if gaps.any() else None


def require_exact_keys(keys: Any, name: str) -> None:
    """Refuse floats that may be rounded ids. A missing value turns a column of long integers into such floats."""
    if not isinstance(keys, np.ndarray) or keys.dtype.kind != "f" or not len(keys):
        return
    if float(max(np.fmax.reduce(keys), -np.fmin.reduce(keys))) < 2**53:
        return
    for size in np.unique(np.abs(keys)).tolist():
        is_quantity = size > 2**64 and float(f"{size:.10g}") == size  # round, and beyond any machine integer
        if size >= 2**53 and not is_quantity:
            raise ValueError(
                f"Column {name!r} has keys that are too large for floats to tell apart. Store them as integers with no "
                "missing values, or as text."
            )
