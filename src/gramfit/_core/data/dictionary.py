"""`Dictionary`: the key encoder. It numbers the distinct keys of one column, by the rule in `equality`."""

import datetime
import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..._errors import listing
from ..._kernels.many.keys import count_codes
from .equality import Level, Time, as_level, as_times, identity, may_be_float32, text_of, time_in
from .key_table import KeyTable
from .labels import Column, Flags, Times, coding_of, objects_of, plain_codes, require_exact_keys
from .missing import is_missing

_AS_NUMBER = {"False": "0", "True": "1"}
_OTHER_SPELLING = _AS_NUMBER | {number: flag for flag, number in _AS_NUMBER.items()}
_INTEGER, _FLOAT = np.dtype(np.int64), np.dtype(np.float64)


def _dtype_of(column: Column) -> np.dtype:
    if isinstance(column, Times):
        return column.instants.dtype
    values = column if isinstance(column, np.ndarray) else column.coding[1]
    return values.dtype if type(values) is np.ndarray else np.dtype(object)


def _as_words(column: Column) -> tuple[np.ndarray, np.dtype] | None:
    """The keys as int64 words that are equal only where the keys are, and the type that the words stand for.

    None for keys that have several spellings in their own type, as text has.
    """
    values = column.instants if isinstance(column, Times) else column
    if not isinstance(values, np.ndarray) or isinstance(values, Flags):
        return None
    if values.dtype.kind in "Mm" or (values.dtype == np.uint64 and values.max(initial=0) >= 2**63):
        return values.view(np.int64), values.dtype
    if values.dtype.kind in "biu":
        return values.astype(np.int64, copy=False), values.dtype if values.dtype == bool else _INTEGER
    if values.dtype.kind != "f":
        return None
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    if (whole == values).all() and (np.abs(values) < 2.0**63).all():
        return whole, _INTEGER
    return None if may_be_float32(values).any() else ((values.astype(np.float64) + 0.0).view(np.int64), _FLOAT)


def _items(values: Sequence[Any] | np.ndarray) -> Sequence[Any]:
    """Python's own values, but for times, which `tolist` would turn into integers."""
    if isinstance(values, np.ndarray):
        return list(values) if values.dtype.kind in "Mm" else values.tolist()
    return values


def _are_plain_text(items: Sequence[Any]) -> bool:
    """Whether all are text that can have no other spelling, so that they can be taken at once."""
    return set(map(type, items)) == {str} and not any(":" in word or word[4:5] == "-" for word in items)


def _plainness(key: Any) -> tuple[bool, bool, int, str]:
    """The order among spellings of one key. The least is shown, so the order of the parts does not matter."""
    text = text_of(key)
    return isinstance(key, str), isinstance(key, bool), len(text), text


class Dictionary:
    """Numbers keys as they arrive. Those that are `known` come first, in their order.

    While all keys have one fixed-width type they are looked up by their bits. Otherwise each column is coded first,
    and its distinct values are looked up by their text.
    """

    def __init__(self, known: np.ndarray | None = None) -> None:
        self.zone: str | None = None  # of its times: their own if all came in one, and otherwise UTC
        self._dtypes: set[np.dtype] = set()  # of the columns so far
        self._table: KeyTable | None = KeyTable(np.zeros(0, np.int64))  # None once keys of another type have come
        self._word_type: np.dtype | None = None
        self._items: list[Any] = []  # with `_index`, filled only when a key has to be found by its text
        self._index: dict[Hashable, int] = {}
        if known is not None and len(known):
            self._dtypes.add(known.dtype)
            if (words := self._words(known)) is not None and self._table is not None:
                self._word_type = words[1]
                self._table.encode(words[0], in_order=True)
            else:
                self._table = None
                self._index_items(_items(known))

    def __len__(self) -> int:
        return len(self._items if self._table is None else self._table)

    def _words(self, column: Column) -> tuple[np.ndarray, np.dtype] | None:
        """The column's `_as_words`, or None if the keys so far have another type."""
        words = None if self._table is None else _as_words(column)
        return words if words is not None and (self._word_type is None or words[1] == self._word_type) else None

    def _typed_keys(self) -> np.ndarray:
        assert self._table is not None
        word_type = _INTEGER if self._word_type is None else self._word_type
        return self._table.keys.astype(bool) if word_type.kind == "b" else self._table.keys.view(word_type)

    def _index_items(self, items: Sequence[Any]) -> None:
        """Index the keys by text, and then by identity: a stored model may hold two spellings as two levels."""
        texts = [item if type(item) is str else text_of(item) for item in items]
        index: dict[Hashable, int] = dict(zip(texts, range(len(texts)), strict=True))
        for code, item in enumerate(items):
            index.setdefault(identity(item, texts[code]), code)
        self._index, self._items = index, list(items)

    def _code_of(self, key: Any, text: str, same: Hashable) -> int:
        """The number of a key whose own text is not known, or -1."""
        if (code := self._index.get(same, -1)) >= 0:
            return code
        if isinstance(key, str) or (other := _OTHER_SPELLING.get(text)) is None:
            return -1
        code = self._index.get(other, -1)  # among numbers, True is 1
        return -1 if code < 0 or isinstance(self._items[code], str) else code

    def find_values(self, values: Sequence[Any] | np.ndarray) -> np.ndarray:
        """The number of each of a few values, or -1. A missing value is never found, even if "None" is a key."""
        if self._table is not None and len(self._items) < len(self._table):
            self._index_items(_items(self._typed_keys()))
        codes = []
        for key in _items(values):
            text = key if type(key) is str else text_of(key)
            if type(key) not in (str, int) and is_missing(key):
                code = -1
            elif (code := self._index.get(text, -1)) < 0:
                code = self._code_of(key, text, same := identity(key, text))
                if code < 0 and isinstance(same, Time):  # files of version 2 hold datetime64[ns] keys as integers
                    code = self._index.get(str(same.nanoseconds), -1)
            codes.append(code)
        return np.array(codes, np.int32)

    def find(self, column: Column) -> np.ndarray:
        """Each row's number, or -1 if its key is not known."""
        if (words := self._words(column)) is not None and self._table is not None:
            return self._table.find(words[0])
        codes, values = coding_of(column)
        return np.append(self.find_values(values), np.int32(-1))[codes]

    def encode(self, column: Column) -> np.ndarray:
        """Each row's number, after its key was added if it is new. No key may be missing."""
        if not len(column):
            return np.zeros(0, np.int32)
        zone = getattr(column, "zone", None)
        if (dtype := _dtype_of(column)).kind == "M":
            is_first = not any(each.kind == "M" for each in self._dtypes)
            self.zone = zone if is_first or zone == self.zone else "UTC"
        self._dtypes.add(dtype)
        if (words := self._words(column)) is not None and self._table is not None:
            self._word_type = words[1]
            return self._table.encode(words[0])
        codes, values = coding_of(column)
        is_used = np.zeros(len(values), bool)
        is_used[codes] = True
        places = np.zeros(len(values), np.int32)
        items = _items(values)
        if not len(self) and is_used.all() and _are_plain_text(items):
            self._table, self._items = None, list(items)
            self._index = dict(zip(items, range(len(items)), strict=True))
            if len(self._index) == len(items):
                return codes.astype(np.int32, copy=False)
            self._items, self._index = [], {}
        places[is_used] = self.add_values(
            items if is_used.all() else [items[k] for k in np.flatnonzero(is_used).tolist()]
        )
        return places[codes]

    def add_values(self, keys: Iterable[Any]) -> list[int]:
        """The number of each of a few values, after it was added if it is new."""
        if self._table is not None:
            self._index_items(_items(self._typed_keys()))
            self._table = None
        index, items, codes = self._index, self._items, []
        for key in keys:
            text = key if type(key) is str else text_of(key)
            if (code := index.get(text, -1)) < 0:
                same = identity(key, text)
                if (key is text and same is text) or (code := self._code_of(key, text, same)) < 0:
                    code = index[same] = len(items)
                    items.append(key)
                else:
                    items[code] = min(items[code], key, key=_plainness)
                index[text] = code
            elif type(key) is not str or type(items[code]) is not str:
                items[code] = min(items[code], key, key=_plainness)
            codes.append(code)
        return codes

    @property
    def keys(self) -> np.ndarray:
        """The distinct keys by their numbers: in the type that they came in, or else in one that holds them all."""
        keys = self._typed_keys() if self._table is not None else _in_one_type(self._items)
        kinds = {dtype.kind for dtype in self._dtypes}
        if len(kinds) == 1 and kinds <= set("biufSU") and keys.dtype.kind != "M":
            return keys.astype(np.result_type(*self._dtypes), copy=False)
        if kinds == {"M"} and self._table is None:
            return as_times([time_in(text_of(key)) for key in self._items]).astype(np.result_type(*self._dtypes))  # type: ignore[misc]
        return keys


def _in_one_type(items: list[Any]) -> np.ndarray:
    """Distinct keys as an array whose items can be compared: times, numbers, objects of one class, or else text."""
    classes = set(map(type, items))
    if classes == {str}:
        return objects_of(items)
    is_number = [issubclass(each, numbers.Number | np.bool_) and each is not np.timedelta64 for each in classes]
    if all(is_number):
        return _as_numbers(items, classes)
    if len(classes) == 1 and not isinstance(items[0], np.generic) and not hasattr(items[0], "tzinfo"):
        return objects_of(items)
    times = [time_in(text_of(item)) for item in items]
    if None not in times and len({time.kind for time in times}) == 1 and not classes <= {str, np.str_}:  # type: ignore[union-attr]
        is_alike = len(classes) == 1 and len({getattr(item, "tzinfo", None) is None for item in items}) == 1
        return objects_of(items) if is_alike and not isinstance(items[0], np.generic) else as_times(times)  # type: ignore[arg-type]
    others = [item for item, time in zip(items, times, strict=True) if time is None]
    if any(is_number) and len(others) < len(items) and not any(isinstance(item, str) for item in others):
        time = next(item for item, time in zip(items, times, strict=True) if time is not None)
        raise ValueError(
            f"Some keys are times, such as {text_of(time)!r}, and others are numbers, such as {text_of(others[0])}. "
            "Give the column one type in all the data."
        )
    return objects_of(list(map(text_of, items)))


def _as_numbers(items: list[Any], classes: set[type]) -> np.ndarray:
    if classes <= {bool, np.bool_}:
        return np.array(items, bool)
    items = [int(item) if isinstance(item, bool | np.bool_) else item for item in items]
    floats = np.array([float(item) for item in items if isinstance(item, float | np.floating)])
    _refuse_float32_twins(floats)
    if not all(issubclass(each, int | float | np.number | np.bool_) for each in classes):
        return objects_of(items)
    if not len(floats) and all(-(2**63) <= item < 2**63 for item in items):
        return np.array(items, np.int64)
    is_exact = all(isinstance(item, float | np.floating) or abs(item) <= 2**53 for item in items)
    return np.array(items, np.float64) if is_exact else objects_of(items)


def _refuse_float32_twins(values: np.ndarray) -> None:
    """A number of many digits that came as float32 and as float64 cannot be told from two numbers."""
    rounded = [value for value in values[may_be_float32(values)].tolist() if float(f"{value:.12g}") != value]
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    for value in values[np.isin(narrow, rounded) & (narrow != values)][:1].tolist():
        raise ValueError(
            f"The keys {listing([value, float(np.float32(value))])} differ only as float64 and float32 do. Give the "
            "column one type in all the data, or round it."
        )


def sorted_order(keys: np.ndarray) -> np.ndarray:
    """The positions that sort distinct keys of one type. Datetimes, and text that spells times, go by instant."""
    if keys.dtype.kind in "OU" and len(keys) and isinstance(keys[0], str | datetime.datetime) and time_in(str(keys[0])):
        times = [time_in(str(key)) for key in keys.tolist()]
        keys = keys if None in times else objects_of(times)
    if keys.dtype != object:
        return np.argsort(keys, kind="stable")
    items = keys.tolist()
    try:
        return np.array(sorted(range(len(items)), key=items.__getitem__), np.intp)
    except TypeError:  # objects without an order, or numbers among text in a file of version 2
        return np.argsort(objects_of(list(map(text_of, items))), kind="stable")


def sorted_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """The distinct levels, sorted: as numbers if all are numbers, and otherwise as text."""
    levels = list(levels)
    if set(map(type, levels)) <= {int}:
        return tuple(sorted(set(levels)))
    dictionary = Dictionary()
    dictionary.add_values(levels)
    keys = dictionary.keys
    return tuple(map(as_level, _items(keys[sorted_order(keys)])))  # type: ignore[arg-type]


def levels_in(column: Column, name: str, weights: np.ndarray | None) -> tuple[Level, ...]:
    """The sorted levels of the rows that have weight."""
    codes, values = coding_of(column)
    counts = np.zeros(len(values) + 1, np.int64)
    count_codes(plain_codes(codes if weights is None else codes[weights != 0]), -1, counts)
    used = np.flatnonzero(counts[1:])
    if isinstance(values, np.ndarray):
        require_exact_keys(values[used], name)
    found = map(as_level, map(values.__getitem__, used.tolist()))
    return sorted_levels([level for level in found if level is not None])


def declared_order(column: Column) -> tuple[str, ...] | None:
    """The order of a categorical column's levels, or () if they are simply sorted.

    It is None for a column that holds neither text, booleans nor categories.
    """
    if isinstance(column, np.ndarray):
        return () if isinstance(column, Flags) or column.dtype == bool else None
    if (declared := column.declared()) is None:
        return None
    levels = [level for level in map(as_level, declared) if level is not None]
    return () if tuple(levels) == sorted_levels(levels) else tuple(map(str, levels))
