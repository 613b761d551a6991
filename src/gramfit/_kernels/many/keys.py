"""Number distinct keys, and sort rows by those numbers."""

from typing import Any

import numpy as np

from ..codegen.arrays import Ints1, Words2
from ..codegen.jit import kernel
from ..codegen.simd import prefetch_near
from ..codegen.trace import traced

_AHEAD = 32
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def number_keys(words: Words2, table: Ints1, distinct: Words2, firsts: Ints1, codes: Ints1) -> int:
    """Number the rows of `words` in order of first appearance. Returns how many differ, or -1 if they do not fit.

    `table` is zeros, a power of two long and longer than `distinct`, which gets each number's words.
    """
    count, mask = 0, np.uint64(len(table) - 1)
    for row in range(len(words)):
        mixed = np.uint64(0)
        for k in range(words.shape[1]):
            mixed = (mixed ^ words[row, k]) * _MIXER
            mixed ^= mixed >> np.uint64(32)
        place = mixed * _MIXER >> np.uint64(32) & mask
        while True:
            code, is_same = table[place] - 1, True
            if code < 0:
                if count == len(distinct):
                    return -1
                for k in range(words.shape[1]):
                    distinct[count, k] = words[row, k]
                code, firsts[count], table[place], count = count, row, count + 1, count + 1
            for k in range(words.shape[1]):
                is_same &= distinct[code, k] == words[row, k]
            if is_same:
                break
            place = place + np.uint64(1) & mask
        codes[row] = code
    return count


@kernel
def count_codes(codes: Ints1, least: int, counts: Ints1) -> None:
    for row in range(len(codes)):
        counts[np.uint64(codes[row] - least)] += 1


@traced
def _prefetch_item(array: Any, place: Any) -> None:
    prefetch_near(array.address(place))


@kernel
def place_rows(codes: Ints1, least: int, first_row: int, places: Ints1, order: Ints1) -> None:
    """Put each row's number at its code's next place."""
    for row in range(len(codes)):
        _prefetch_item(order, places[np.uint64(codes[min(row + _AHEAD, len(codes) - 1)] - least)])
        code = np.uint64(codes[row] - least)
        order[np.uint64(places[code])] = first_row + row
        places[code] += 1
