"""What the kernels of many fits are told of a basis: which sums to form, and in what frame."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from ..._kernels.many.batch import ANCHOR, COUNT, FADED
from ..._kernels.many.entries import Mover
from ..._kernels.rows.tile import GAIN
from ..basis.expansion import Expansion
from ..basis.layout import Layout
from ..data.block import Block
from ..passes.streaming import sample_frame

MOST_FEATURES = 500


@dataclass(frozen=True)
class Method:
    """How each regression is solved."""

    fit_intercept: bool = True
    alpha: float = 0.0
    drops: bool = False  # features that earlier ones explain

    def suited_to(self, expansion: Expansion) -> "Method":
        expansion.require_references()
        return self if expansion.allows_intercept else dataclasses.replace(self, fit_intercept=False)

    def is_anchored(self, expansion: Expansion) -> bool:
        """A shift mixes a product with its parts. That changes a model that lacks, penalises or drops one."""
        layout = expansion.layout(0)
        if not len(layout.products):
            return self.fit_intercept
        slot, part = layout.frame_entries[np.isin(layout.frame_entries[:, 0], expansion.slots), :2].T
        has_parts = bool(np.isin(part, expansion.slots).all() and (part <= slot).all())
        first = expansion.terms[0]
        drops_multiples = layout.products[:, 0].max() <= first.size and getattr(first, "interactions", False)
        return self.fit_intercept and has_parts and not self.alpha and (drops_multiples or not self.drops)

    def least_count(self, expansion: Expansion) -> int:
        return 1 if self.alpha else expansion.n_features + self.fit_intercept


def hidden_slots(expansion: Expansion) -> np.ndarray:
    """Those of dropped levels, and of parts of products that are not features themselves."""
    return np.setdiff1d(np.arange(expansion.layout(0).size), expansion.slots)


def frame_of(layout: Layout, block: Block) -> np.ndarray:
    """With gains only where something could overflow, so that most data has the same ones."""
    frame = sample_frame(layout, block)
    is_mild = np.abs(np.log2(frame[GAIN])) < 100
    is_mild[: layout.size] &= not len(layout.products)
    frame[GAIN, is_mild] = 1.0
    return frame


@functools.lru_cache(32)
def entries_of(size: int, width: int, with_squares: bool = True, with_faded: bool = False) -> np.ndarray:
    """The table that `_kernels/many/entries.py` describes: the first `size` slots with all, and the others' squares."""
    a, b = np.triu_indices(size, m=width)
    rows = a * width + b
    if with_squares:
        others = np.arange(size, width)
        a, b, rows = np.r_[a, others], np.r_[b, others], np.r_[rows, size * width + others]
    counts = [[2 * width, 2 * width + 1, 0, 0, FADED]] * with_faded + [[2 * width, 2 * width, 0, 0, COUNT]]
    return np.vstack([np.column_stack([width + a, b, a, b, ANCHOR + 2 * width + rows]), counts]).astype(np.int64)


def new_mover(layout: Layout, entries: np.ndarray) -> Mover:
    width = layout.width
    side = width if len(layout.products) else 0
    room = np.ones((2, 2, width)), np.empty((2, 2, side, side)), np.empty((3, width)), np.empty((2, len(entries)))
    return Mover(entries, layout.frame_entries, layout.products, *room)
