"""`Factor`: each row's level in one or more columns of keys, for absorbed effects and clusters."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._kernels.absorb import levels
from .key_table import numbered
from .labels import Column
from .levels import Encoder, Levels


def level_totals(codes: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The sum of the weights of each level's rows, or without weights their number."""
    totals = np.zeros(size)
    levels.weigh_levels(codes, np.zeros(0) if weights is None else weights, totals)
    return totals


@dataclass(frozen=True, eq=False)
class Factor:
    levels: Levels | None  # None where only the codes matter
    codes: np.ndarray  # int32. Every level has a row
    size: int

    @staticmethod
    def of(column: Column, name: str | None = None) -> "Factor":
        """The factor of one column, in which no key is missing."""
        encoder = Encoder(1, None if name is None else (name,))
        codes = encoder.encode([column])
        return Factor(encoder.levels(), codes, len(encoder))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its columns, if they have any."""
        return () if self.levels is None else self.levels.names or ()

    @property
    def name(self) -> str:
        return ":".join(self.names)

    def bare(self) -> "Factor":
        """The factor without its keys."""
        return Factor(None, self.codes, self.size)

    def of_rows(self, is_kept: np.ndarray) -> "Factor":
        return Factor(self.levels, self.codes[is_kept], self.size).compacted()

    def compacted(self) -> "Factor":
        """The factor without the levels that have no row."""
        is_used = level_totals(self.codes, self.size) > 0
        if is_used.all():
            return self
        codes = (is_used.cumsum(dtype=np.int32) - 1)[self.codes]
        return Factor(None if self.levels is None else self.levels.taken(is_used), codes, int(is_used.sum()))

    def is_nested_in(self, outer: "Factor") -> bool:
        return self is outer or levels.is_nested(self.codes, outer.codes, np.full(self.size, -1, np.int32))

    def crossed(self, other: "Factor") -> "Factor":
        """The factor of the pairs of levels that occur."""
        cells = self.codes.astype(np.int64)
        cells *= other.size
        cells += other.codes
        distinct, codes = numbered(cells)
        if self.levels is None or other.levels is None:
            return Factor(None, codes, len(distinct))
        left, right = np.divmod(distinct, other.size)
        return Factor(self.levels.taken(left).beside(other.levels.taken(right)), codes, len(distinct))


def crossed(factors: Sequence[Factor]) -> Factor:
    return functools.reduce(Factor.crossed, factors)
