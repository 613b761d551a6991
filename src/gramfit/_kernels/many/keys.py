"""Number distinct keys, and sort rows by those numbers. Tables hold each number plus 1, so that 0 is free."""

from typing import Any

import numpy as np

from ..codegen.arrays import Indices1, Ints1, Words2
from ..codegen.jit import inner, kernel
from ..codegen.simd import address_at, prefetch_near

_AHEAD = 32
_BATCH = 128  # keys whose places in a table are fetched together
_CACHED_SLOTS = 2**15
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@inner
def _hash_batch(keys: np.ndarray, width: int, rows: Any, table: np.ndarray, distinct: np.ndarray, hashes: Any) -> None:
    """Write the hashes of some keys. In a large table, prefetch their slots and the keys that those hold."""
    for row in range(rows[0], rows[1]):
        mixed = np.uint64(0)
        for k in range(width):
            mixed = (mixed ^ keys[row, k]) * _MIXER
            mixed ^= mixed >> np.uint64(32)
        hashes[row] = mixed * _MIXER >> np.uint64(32)
    if len(table) > _CACHED_SLOTS:
        for row in range(rows[0], rows[1]):
            prefetch_near(address_at(table, hashes[row] & (len(table) - 1)))
        for row in range(rows[0], rows[1]):
            prefetch_near(address_at(distinct, table[np.uint64(hashes[row] & (len(table) - 1))] - 1, 0))


@inner
def _number_keys(keys: np.ndarray, width: int, table: Any, distinct: Any, count: int, adds: bool, codes: Any) -> int:
    mask = np.uint64(len(table) - 1)
    for first in range(0, len(keys), _BATCH):
        rows = np.uint64(first), np.uint64(min(first + _BATCH, len(keys)))
        _hash_batch(keys, width, rows, table, distinct, codes)
        for row in range(rows[0], rows[1]):
            place = np.uint64(codes[row]) & mask
            while True:
                code = table[place] - 1
                if code < 0:
                    if adds:
                        if count == len(distinct):
                            return -1
                        for k in range(width):
                            distinct[count, k] = keys[row, k]
                        code = count
                        count += 1
                        table[place] = count
                    break
                is_same = True
                for k in range(width):
                    is_same &= distinct[np.uint64(code), k] == keys[row, k]
                if is_same:
                    break
                place = place + np.uint64(1) & mask
            codes[row] = code
    return count


@kernel
def hash_keys(keys: Words2, table: Indices1, distinct: Words2, count: int, adds: bool, codes: Indices1) -> int:
    """Write the number of each row of `keys`. Returns how many keys are known, or -1 if they do not fit in `distinct`.

    A new key gets the next number if `adds`, and otherwise -1. `table` is a power of two long, and longer than
    `distinct`, which holds the words of the `count` keys that are known already.
    """
    if keys.shape[1] == 2:  # integers, floats, times and pairs: a loop of two turns costs more than its body
        return _number_keys(keys, 2, table, distinct, count, adds, codes)
    return _number_keys(keys, keys.shape[1], table, distinct, count, adds, codes)


@kernel
def find_integers(keys: Ints1, least: int, table: Indices1, codes: Indices1) -> bool:
    """Write each key's number, which `table` has at `key - least`, or -1. Returns whether all were found."""
    signs = 0
    for row in range(len(keys)):
        place = np.uint64(keys[row]) - np.uint64(least)
        code = table[place] - 1 if place < np.uint64(len(table)) else -1
        codes[row] = code
        signs |= code
    return signs >= 0


@kernel
def add_integers(keys: Ints1, least: int, table: Indices1, distinct: Ints1, count: int) -> int:
    """Number the new keys, for which `table` and `distinct` have room. Returns how many keys are then known.

    They are numbered by size, since near keys are often used together.
    """
    for row in range(len(keys)):
        place = np.uint64(keys[row] - least)
        table[place] = table[place] or -1
    for slot in range(len(table)):
        if table[slot] < 0:
            distinct[count] = least + slot
            count += 1
            table[slot] = count
    return count


@kernel
def count_codes(codes: Ints1 | Indices1, least: int, counts: Ints1) -> None:
    """Add the number of rows with each code to `counts[code - least]`."""
    for row in range(len(codes)):
        counts[np.uint64(codes[row] - least)] += 1


@kernel
def place_rows(codes: Ints1 | Indices1, least: int, first_row: int, places: Ints1, order: Ints1) -> None:
    """Put each row's number at its code's next place."""
    for row in range(len(codes)):
        prefetch_near(address_at(order, places[np.uint64(codes[min(row + _AHEAD, len(codes) - 1)] - least)]))
        code = np.uint64(codes[row] - least)
        order[np.uint64(places[code])] = first_row + row
        places[code] += 1
