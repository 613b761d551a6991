"""Read 64-bit integers without rounding: as the nearest float64, and a remainder in a slot of its own.

Each fit subtracts its own anchor from the first and then adds the second, so no shift has to suit all the fits.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from ..basis.layout import Layout, layout_of
from ..basis.scaling import Scaling
from ..data.block import Block, Columns
from ..linalg.rounding import has_long_integers, rounded_off


class SplitRows(NamedTuple):
    """Some rows, whose remainders follow their targets as further targets."""

    layout: Layout
    block: Block
    scaling: Scaling
    remainders: np.ndarray  # for each slot before those, the slot of its remainder, or 0 if it has none


def split_long_integers(layout: Layout, block: Block, scaling: Scaling) -> SplitRows:
    """The rows with a remainder for each unshifted slot whose column has integers that float64 would round."""
    targets = [] if block.targets is None else [block.targets.column(k) for k in range(layout.width - layout.size)]
    columns = dict(zip(layout.input_slots, map(block.inputs.column, layout.inputs), strict=True))
    columns |= enumerate(targets, layout.size)
    slots = [k for k in columns if k < layout.width and not scaling.shift[k] and has_long_integers(columns[k])]
    remainders = np.zeros(layout.width, np.int64)
    if not slots:
        return SplitRows(layout, block, scaling, remainders)
    remainders[slots] = layout.width + np.arange(len(slots))
    return SplitRows(
        layout_of(layout.terms, len(targets) + len(slots)),
        dataclasses.replace(block, targets=Columns([*targets, *(rounded_off(columns[slot]) for slot in slots)])),
        Scaling.joined([scaling, scaling.take(slots)]),
        remainders,
    )
