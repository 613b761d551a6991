"""One read of some rows: what to sum, and the sums of each fold so far."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from ..basis.expansion import Expansion
from ..basis.faults import raise_on_bad_value
from ..data.block import Block
from ..data.labels import Level, levels_in, sorted_levels
from .summing import slot_ranges, sum_block
from .sums import Sums, Targets


@dataclass(frozen=True, eq=False)
class Request:
    expansion: Expansion
    targets: Targets
    is_extended: bool
    n_threads: int | None
    frame: np.ndarray | None = None  # without one, each block chooses its own
    ranges: bool = False
    n_folds: int = 1


@dataclass(frozen=True, eq=False)
class Tally:
    """Row i is in fold `i % len(folds)`. Each part counts from its own first row, so none needs to know its offset."""

    n_rows: int
    folds: list[Sums]

    def followed_by(self, other: "Tally") -> "Tally":
        count = len(self.folds)
        folds = [own.merged(other.folds[(k - self.n_rows) % count]) for k, own in enumerate(self.folds)]
        return Tally(self.n_rows + other.n_rows, folds)

    @property
    def total(self) -> Sums:
        return functools.reduce(Sums.merged, self.folds)


def tally_block(request: Request, block: Block) -> Tally:
    expansion, step = request.expansion, request.n_folds
    folds = []
    for first in range(step):
        fold = block if step == 1 else block[first::step]
        try:
            sums = sum_block(fold, expansion, request.targets, request.is_extended, request.n_threads, request.frame)
        except ValueError:
            if step == 1:
                raise
            raise_on_bad_value(block, expansion)  # a fold would name the row by its own count
            raise
        if request.ranges and sums.n_samples:
            sums = dataclasses.replace(sums, ranges=slot_ranges(expansion.layout(0), fold))
        folds.append(sums)
    return Tally(block.n_rows, folds)


def block_levels(columns: list[int], block: Block) -> list[tuple[Level, ...]]:
    block = block.gathered()
    weights = None if block.weights is None else block.weights.column(0)
    return [levels_in(block.inputs.column(column), weights) for column in columns]


def joined_levels(a: list[tuple[Level, ...]], b: list[tuple[Level, ...]]) -> list[tuple[Level, ...]]:
    return [sorted_levels(left + right) for left, right in zip(a, b, strict=True)]
