"""`KeyTable`: number values of one fixed-width type by their bits, in linear time."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._kernels.many.keys import add_integers, find_integers, hash_keys
from .equality import has_datetimes

MOST_KEYS = 2**31 - 2  # codes are int32
_CODE_BITS = 31
_LEAST_ROOM = 2**10
_SAMPLE = 2**16  # keys of a long column that are added first, so that the rest need only be looked up
_FEW = 8  # a part is few if it is under one in this many of the whole
_SLOTS_PER_KEY = 4  # integers that are no sparser than this are looked up directly, without a hash


def _words(keys: np.ndarray) -> np.ndarray:
    """The keys' bytes as a row of 32-bit words each."""
    width = keys.itemsize * (keys.shape[1] if keys.ndim == 2 else 1)
    raw = np.require(keys, None, ["C", "A"]).reshape(-1).view(np.uint8).reshape(len(keys), width)
    return (np.pad(raw, ((0, 0), (0, -width % 4))) if width % 4 else raw).view(np.uint32)


class KeyTable:
    """The distinct items, or rows, of arrays like the one given. A key keeps its number as others are added."""

    def __init__(self, like: np.ndarray) -> None:
        self._empty = like[:0].copy()
        self._distinct = _words(self._empty)  # with room for more
        self._count = 0
        self._table = np.zeros(0, np.int32)
        self._is_integer = like.dtype == np.int64 and like.ndim == 1
        self._least: int | None = 0 if self._is_integer else None  # the key of the first slot; None while it hashes
        self._range: tuple[int, ...] = ()  # of the integers so far

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> np.ndarray:
        """A copy of the distinct keys, by their numbers."""
        shape = self._count, *self._empty.shape[1:]
        width = self._empty.itemsize * int(np.prod(shape[1:]))
        return self._distinct[: self._count].view(np.uint8)[:, :width].copy().view(self._empty.dtype).reshape(shape)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number, or -1."""
        codes = np.empty(len(keys), np.int32)
        if not self._count:
            codes[:] = -1
        elif self._least is None:
            hash_keys(_words(keys), self._table, self._distinct, self._count, False, codes)
        else:
            find_integers(np.require(keys, None, ["C", "A"]), self._least, self._table, codes)
        return codes

    def encode(self, keys: np.ndarray, *, in_order: bool = False) -> np.ndarray:
        """Each key's number, after new ones were added. With `in_order`, all are new and are numbered as they come."""
        codes = np.empty(len(keys), np.int32)
        if not len(keys):
            return codes
        if self._is_integer:
            keys = np.require(keys, None, ["C", "A"])
            if not (self._count or in_order) and len(keys) > _FEW * _SAMPLE:
                sample = keys[:: len(keys) // _SAMPLE].copy()
                if int(sample.max()) - int(sample.min()) < _SAMPLE // _FEW:  # then it holds nearly every key
                    self.encode(sample)
            if self._count and self._least is not None:
                if find_integers(keys, self._least, self._table, codes):
                    return codes
                if not in_order and np.count_nonzero(is_new := codes < 0) < len(keys) // _FEW:
                    codes[is_new] = self.encode(keys[is_new])
                    return codes
            if self._add_directly(keys, in_order):
                find_integers(keys, self._least, self._table, codes)  # type: ignore[arg-type]
                return codes
        words = _words(keys)
        if self._least is not None or not len(self._table):
            self._rehash(max(_LEAST_ROOM, 2 * self._count, len(keys) if in_order else 0))
        while (count := hash_keys(words, self._table, self._distinct, self._count, True, codes)) < 0:
            self._count = len(self._distinct)
            self._rehash(4 * self._count)
        self._count = count
        return codes

    def _make_room(self, room: int) -> None:
        if room > MOST_KEYS and self._count >= MOST_KEYS:
            raise ValueError(f"A column may have at most {MOST_KEYS:,} distinct keys.")
        distinct = np.empty((min(room, MOST_KEYS), self._distinct.shape[1]), np.uint32)
        distinct[: self._count] = self._distinct[: self._count]
        self._distinct = distinct

    def _rehash(self, least_room: int) -> None:
        room = 2 ** (least_room - 1).bit_length()
        self._make_room(room)
        self._table, self._least = np.zeros(2 * room, np.int32), None
        hash_keys(self._distinct[: self._count], self._table, self._distinct, 0, True, np.empty(self._count, np.int32))

    def _add_directly(self, keys: np.ndarray, in_order: bool) -> bool:
        """Add integers to a table with a slot for each. Returns False, and adds none, if they are too far apart."""
        own = int(keys.min()), int(keys.max())
        low, high = self._range = min(own + self._range), max(own + self._range)
        span = high - low + 1
        has_slots = self._least is not None and self._least <= low and high < self._least + len(self._table)
        if not has_slots and span > min(_SLOTS_PER_KEY * (self._count + len(keys)) + _LEAST_ROOM, MOST_KEYS):
            return False
        if (needed := min(span, self._count + len(keys))) > len(self._distinct):
            self._make_room(max(needed, min(span, 2 * self._count)))
        distinct, first = self._distinct.view(np.int64)[:, 0], self._count
        if self._least is None or not has_slots:
            slack = span // 2 if first else 0  # so that keys which keep growing cost linear time in all
            self._least = max(low - slack, -(2**63))
            self._table = np.zeros(span + 2 * slack, np.int32)
            self._table[distinct[:first] - self._least] = np.arange(1, first + 1, dtype=np.int32)
        if in_order:
            self._count += len(keys)
            distinct[first : self._count] = keys
            self._table[keys - self._least] = np.arange(first + 1, self._count + 1, dtype=np.int32)
        else:
            slots = self._table[own[0] - self._least : own[1] - self._least + 1]
            self._count = add_integers(keys, own[0], slots, distinct, first)
        return True


class PairTable:
    """The distinct pairs of two codes, numbered as `KeyTable` numbers keys. A pair with a code of -1 is never found."""

    def __init__(self) -> None:
        self._table = KeyTable(np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self._table)

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The left and the right code of each pair, by their numbers."""
        return np.divmod(self._table.keys, 2**_CODE_BITS)

    def find(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._table.find(_paired(left, right))

    def encode(self, left: np.ndarray, right: np.ndarray, *, in_order: bool = False) -> np.ndarray:
        return self._table.encode(_paired(left, right), in_order=in_order)


def _paired(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """One integer for two codes. It is negative if either is."""
    return left.astype(np.int64) << _CODE_BITS | right


def numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct items or rows of an array, and the position of each of its own among them."""
    if values.dtype.kind in "OT":
        items = values.tolist()
        distinct: dict[Any, Any] = dict.fromkeys(items)
        shown: Iterable[Any] = distinct
        if has_datetimes(distinct):
            items = [(item, getattr(item, "fold", 0)) for item in items]
            distinct = dict.fromkeys(items)
            shown = (item for item, _ in distinct)
        index = {item: code for code, item in enumerate(distinct)}
        return np.fromiter(shown, object, len(index)), np.fromiter(map(index.get, items), np.int32, len(items))
    is_time = values.dtype.kind in "Mm"
    bits = values.view(np.int64) if is_time else values + 0.0 if values.dtype.kind == "f" else values  # -0.0 is 0.0
    table = KeyTable(bits)
    codes = table.encode(bits)
    return table.keys.view(values.dtype), codes
