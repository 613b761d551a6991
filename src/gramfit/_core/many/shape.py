"""What the kernels of many fits are told of a basis: which sums to form, and in what scaling."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._kernels.many.batch import ANCHOR, COUNT, FADED, FADED_SQUARES, GRAM
from ..._kernels.many.entries import Mover
from ..basis.expansion import Expansion
from ..basis.layout import Layout
from ..basis.scaling import Scaling
from ..basis.terms import Indicators
from ..data.block import Block
from ..passes.streaming import sample_scaling

MOST_FEATURES = 500
POOLS = "correlated", "diagonal"


@dataclass(frozen=True)
class Method:
    """How each regression is solved."""

    fit_intercept: bool = True
    alpha: float = 0.0
    drops: bool = False  # features that earlier ones explain
    are_counts: bool = False  # whether the weights are frequencies, and not precisions
    pool: str | None = None  # one of POOLS: how the keys' departures from a common fit vary

    def suited_to(self, expansion: Expansion) -> "Method":
        expansion.require_references()
        return self if expansion.allows_intercept else dataclasses.replace(self, fit_intercept=False)

    def is_anchored(self, expansion: Expansion) -> bool:
        """Whether a fit may be summed about one of its rows.

        A shift mixes a product with its parts, which changes a model that lacks, penalises or drops one of them.
        """
        layout = expansion.layout(0)
        if not len(layout.products):
            return self.fit_intercept
        design_column, part = layout.scaling_entries[
            np.isin(layout.scaling_entries[:, 0], expansion.design_columns), :2
        ].T
        has_parts = bool(np.isin(part, expansion.design_columns).all() and (part <= design_column).all())
        first = expansion.terms[0]
        drops_multiples = layout.products[:, 0].max() <= first.size and getattr(first, "interactions", False)
        return self.fit_intercept and has_parts and not self.alpha and (drops_multiples or not self.drops)

    def least_count(self, expansion: Expansion) -> int:
        """The fewest rows that a fit may need: one that has a single level of each category."""
        return 1 if self.alpha else max(1, expansion.n_features - len(level_parts(expansion)) + self.fit_intercept)

    def required_levels(self, expansion: Expansion) -> list[int]:
        """The design columns of the indicators whose levels a fit must have seen to predict for them."""
        leaves = {part.leaf: part.design_columns for parts in level_parts(expansion).values() for part in parts}
        is_lenient = self.drops or self.alpha
        return sorted({k for leaf, own in leaves.items() if leaf.unknown != "zero" and not is_lenient for k in own})


class LevelPart(NamedTuple):
    """The indicator of one level, as a feature or a factor of one."""

    leaf: Indicators
    level: int
    design_columns: tuple[int, ...]  # of the indicators of all the leaf's levels


def level_parts(expansion: Expansion) -> dict[int, list[LevelPart]]:
    """For the design column of each feature that is made of indicators, those indicators."""
    if not expansion.indicators:
        return {}
    closure = expansion.layout(0).closure
    shown = set(expansion.design_columns.tolist())
    parts = {}
    for term, span in expansion.term_spans:
        leaves = {closure.leaves.index(leaf.essence()): leaf for leaf in term.leaves if isinstance(leaf, Indicators)}
        design_columns = {
            n: tuple(closure.column_of[((n, k),)] for k in range(leaf.size)) for n, leaf in leaves.items()
        }
        for design_column in shown.intersection(range(span.start, span.stop)) if leaves else ():
            if own := [
                LevelPart(leaves[n], k, design_columns[n]) for n, k in closure.atoms[design_column] if n in leaves
            ]:
                parts[design_column] = own
    return parts


def hidden_columns(expansion: Expansion) -> np.ndarray:
    """The design columns that the caller does not see: dropped levels, and parts of products that are no features."""
    return np.setdiff1d(np.arange(expansion.layout(0).size), expansion.design_columns)


def scaling_of(layout: Layout, block: Block) -> Scaling:
    """A scaling without shifts, and with gains only where something could overflow, so that most data has the same."""
    scaling = sample_scaling(layout, block).changed(shift=0.0)
    is_mild = np.abs(np.log2(scaling.gain)) < 100
    is_mild[: layout.size] &= not len(layout.products)
    return scaling.changed(is_mild, gain=1.0)


@functools.lru_cache(32)
def entries_of(size: int, width: int, with_faded: bool = False) -> np.ndarray:
    """The table of sums in `_kernels/many/entries.py`: the first `size` columns times all, and the rest squared."""
    a, b = np.triu_indices(size, m=width)
    rows = a * width + b
    others = np.arange(size, width)
    a, b, rows = np.r_[a, others], np.r_[b, others], np.r_[rows, size * width + others]
    counting, fading = 2 * width, 2 * width + 1  # local rows
    counts = [[counting, fading, 0, 0, FADED], [fading, fading, 0, 0, FADED_SQUARES]] if with_faded else []
    counts.append([counting, counting, 0, 0, COUNT])
    return np.vstack([np.column_stack([width + a, b, a, b, ANCHOR + GRAM * width + rows]), counts]).astype(np.int64)


def new_mover(layout: Layout, entries: np.ndarray) -> Mover:
    width = layout.width
    side = width if len(layout.products) else 0
    room = np.ones((2, 2, width)), np.empty((2, 2, side, side)), np.empty((3, width)), np.empty((2, len(entries)))
    return Mover(entries, layout.scaling_entries, layout.products, *room)
