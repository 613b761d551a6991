"""Lay out the records in which the products of banded rows are summed in float64."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from ..._kernels.codegen.quads import QUAD, in_quads
from ..._kernels.gram.records import COUNTS, Records
from ..basis.bands import Bands


class RecordLayout(NamedTuple):
    """The kernel's tables, and the room that its sums take."""

    records: Records
    n_quads: int
    row_quads: int  # that one row adds to


def _n_quads(left: range, right: range) -> int:
    return len(left) * in_quads(len(right)) // QUAD


def _steps(left: range, right: range, lines: dict[int, int]) -> list[tuple[int, int, int, int]]:
    """The steps that multiply each of the left slots by each of the right, which are added to the `lines`."""
    steps = []
    for first in right[::QUAD]:
        line, slot = lines.setdefault(first, len(lines)), left.start
        while slot < left.stop:
            count = next(count for count in COUNTS if slot + count <= left.stop)
            steps.append((slot, count, line, min(QUAD, right.stop - first)))
            slot += count
    return steps


@functools.lru_cache(maxsize=64)
def record_layout(bands: Bands) -> RecordLayout:
    """A kind of record for each group with itself and the dense slots, and one for each two groups."""
    dense, first_slot = range(bands.dense.width), bands.dense.n_slots
    slots = [range(first_slot + group.entries.start, first_slot + group.entries.stop) for group in bands.groups]
    pairs: list[tuple[int, ...]] = []
    steps: list[tuple[int, int, int, int]] = []
    lines: dict[int, int] = {}
    n_quads = row_quads = 0
    for both in itertools.combinations_with_replacement(range(len(slots)), 2):
        left, right = min(both, both[::-1], key=lambda order: _n_quads(slots[order[0]], slots[order[1]]))
        own = _steps(slots[left], slots[right], lines)
        stride, keys = bands.groups[right].n_keys, bands.groups[left].n_keys
        if left == right:
            stride = 0
            own += _steps(*min((slots[left], dense), (dense, slots[left]), key=lambda sides: _n_quads(*sides)), lines)
        else:
            keys *= stride
        size = sum(count for _, count, _, _ in own)
        pairs.append((left, right, stride, keys, n_quads, size, len(steps), len(own)))
        steps += own
        n_quads += keys * size
        row_quads += size
    records = Records(*(np.array(each, np.int64) for each in (pairs, steps, list(lines))))
    return RecordLayout(records, n_quads, row_quads)
