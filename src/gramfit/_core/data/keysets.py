"""`Keys`: distinct keys of one column or several, as they grow from part to part and are looked up again.

Parts may spell a key differently: a number or a date in one file is text in another. Where a column's kinds differ,
times are matched as instants and all else by its text, as levels are.
"""

import contextlib
import datetime
import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .keys import numbered
from .labels import Labels, as_level
from .missing import missing_among

KeyColumn = np.ndarray | Labels


def objects_of(items: Sequence[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def _instant(key: Any) -> np.datetime64:
    if hasattr(key, "to_datetime64"):
        return key.to_datetime64()
    if not isinstance(key, datetime.date | np.datetime64) and not (isinstance(key, str) and len(key) >= 10):
        raise ValueError
    return np.datetime64(key)


def as_instants(keys: np.ndarray) -> np.ndarray:
    """Dates, times and their ISO text as datetime64, in UTC if they have a zone. Any other keys as they are."""
    with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):  # NumPy warns of each zone
        return np.array(list(map(_instant, keys.tolist()))) if keys.dtype.kind in "OUT" else keys
    return keys


def _texts(keys: np.ndarray) -> np.ndarray:
    if keys.dtype.kind == "M":
        return np.datetime_as_string(keys, "auto").astype(object)
    return objects_of([key if type(key) is str else str(as_level(key)) for key in keys.tolist()])


def _has_text(keys: np.ndarray) -> bool:
    return keys.dtype.kind in "UT" or isinstance(keys[0], str)


def _joined(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Both as one array, in which the same key is the same value. Neither has a missing key."""
    if not len(a) or not len(b):
        return a if len(a) else b
    if "M" in (a.dtype.kind, b.dtype.kind):
        a, b = as_instants(a), as_instants(b)
    kinds = {a.dtype.kind, b.dtype.kind}
    if _has_text(a) != _has_text(b) or (len(kinds) > 1 and kinds & set("Mm")):
        return np.concatenate([_texts(a), _texts(b)])
    if len(kinds) == 1 or (kinds <= set("biuf") and all(np.abs(each * 1.0).max() < 2**53 for each in (a, b))):
        return np.concatenate([a, b])
    return np.concatenate([a.astype(object), b.astype(object)])


def _values_and_codes(column: KeyColumn, first_row: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Text is coded, so that each word is looked at once. A missing key is refused."""
    codes = None
    if isinstance(column, Labels):
        codes, words = column.coding
        is_used = np.bincount(codes + 1, minlength=len(words) + 1) > 0
        values, codes = objects_of([None, *words])[is_used], (np.cumsum(is_used) - 1)[codes + 1]
    elif column.dtype.kind in "OUST":
        values, codes = numbered(column)
    else:
        values = column
    if values.dtype.kind not in "biu" and (is_missing := missing_among(values)).any():
        row = int((is_missing if codes is None else is_missing[codes]).argmax())
        key = values[row if codes is None else codes[row]]
        raise ValueError(f"groups has a missing key ({key}) at row {first_row + row}.")
    if values.dtype.kind == "O" and len({isinstance(key, str) for key in values.tolist()}) > 1:
        raise TypeError("groups must hold keys of one kind, such as integers or strings.")
    return values, codes


def _by_table(known: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """For integers in a narrow range, which need no hashing."""
    if values.dtype.kind != "i" or not len(values) or (len(known) and known.dtype != values.dtype):
        return None
    low, high = int(known.min(initial=values.min())), int(known.max(initial=values.max()))
    low = 0 if 0 < low < high - low else low
    if high - low > 2 * (len(known) + len(values)):
        return None
    table, places = np.full(high - low + 1, -1), np.subtract(values, low, dtype=np.int64) if low else values
    table[known.astype(np.int64) - low] = np.arange(len(known))
    codes = table.take(places, mode="clip")
    if codes.min() < 0:
        rows = np.flatnonzero(codes < 0)
        table[places[rows]] = -2
        new = np.flatnonzero(table == -2)
        table[new] = len(known) + np.arange(len(new))
        known, codes[rows] = (
            np.concatenate([known, new + low], dtype=values.dtype, casting="unsafe"),
            table[places[rows]],
        )
    return known, codes


@dataclass(frozen=True, eq=False)
class Keys:
    columns: tuple[np.ndarray, ...]
    names: tuple[str, ...] | None = None

    @staticmethod
    def none(width: int, names: tuple[str, ...] | None) -> "Keys":
        return Keys((np.zeros(0, np.int64),) * width, names)

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def width(self) -> int:
        return len(self.columns)

    @functools.cached_property
    def array(self) -> np.ndarray:
        """As callers see them: several columns make tuples."""
        if self.width == 1:
            return self.columns[0].copy()
        parts = [list(each) if each.dtype.kind in "Mm" else each.tolist() for each in self.columns]
        return objects_of(list(zip(*parts, strict=True)))

    def taken(self, rows: np.ndarray) -> "Keys":
        return Keys(tuple(column[rows] for column in self.columns), self.names)

    def order(self) -> np.ndarray:
        """The positions that sort them."""
        try:
            if self.width == 1:
                return np.argsort(self.columns[0], kind="stable")
            coded = [numbered(column) for column in reversed(self.columns)]
            return np.lexsort([np.argsort(np.argsort(values))[codes] for values, codes in coded])
        except TypeError as error:
            raise TypeError(f"groups must hold keys of one kind, such as integers or strings: {error}.") from None

    def extended(self, columns: Sequence[KeyColumn], first_row: int = 0) -> tuple["Keys", np.ndarray]:
        """These keys and then any new ones among some rows', and each row's position among them."""
        if len(columns) != self.width:
            raise ValueError(f"groups has {len(columns)} column(s), but the keys have {self.width}.")
        count, distinct, parts = len(self), [], []
        for known, column in zip(self.columns, columns, strict=True):
            values, rows = _values_and_codes(column, first_row)
            if self.width == 1 and (found := _by_table(known, values)):
                return Keys((found[0],), self.names), found[1]
            values, codes = numbered(_joined(known, values))
            distinct.append(values)
            parts.append(codes if rows is None else np.concatenate([codes[:count], codes[count:][rows]]))
        codes = parts[0]
        if self.width > 1:
            combinations, codes = (
                numbered(np.column_stack(parts)) if len(codes) else (np.zeros((0, self.width), int), codes)
            )
            distinct = [values[own] for values, own in zip(distinct, combinations.T, strict=True)]
        if count and codes[count - 1] != count - 1:
            raise ValueError("Some keys are one time written in two ways. Give the keys one type in all the data.")
        return Keys(tuple(distinct), self.names), codes[count:]

    def places(self, columns: Sequence[KeyColumn]) -> np.ndarray:
        """Each row's position among these keys, or -1."""
        codes = self.extended(columns)[1]
        return np.where(codes < len(self), codes, -1)

    def union(self, other: "Keys") -> tuple["Keys", np.ndarray, np.ndarray]:
        """The sorted keys of both, which are sorted too, and where the keys of each lie among them."""
        names, pairs = self.names or other.names, zip(self.columns, other.columns, strict=True)
        if all(a.dtype == b.dtype and np.array_equal(a, b) for a, b in pairs):
            return Keys(self.columns, names), np.arange(len(self)), np.arange(len(self))
        keys, codes = self.extended(other.columns)
        order, places = keys.order(), np.empty(len(keys), np.int64)
        places[order] = np.arange(len(order))
        if np.bincount(codes, minlength=1).max() > 1:
            raise ValueError("Some keys are one time written in two ways. Give the keys one type in all the data.")
        return Keys(keys.taken(order).columns, names), places[: len(self)], places[codes]
