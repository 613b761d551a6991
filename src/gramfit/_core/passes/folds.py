"""One read of some rows: what to sum, and the sums of each fold so far."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..._immutable import cached, immutable
from ..basis.expansion import Expansion
from ..basis.faults import raise_on_bad_value
from ..basis.scaling import Scaling
from ..data.block import Block
from ..data.dictionary import levels_in, sorted_levels
from ..data.equality import Level
from .block_gram import design_ranges, recentered, sum_block
from .gram import Gram, Precision, Targets
from .streaming import sample_scaling

Part = slice | np.ndarray  # some rows: a range, or their sorted positions


def within(part: Part, first: int, n_rows: int) -> Part:
    """What a part has of the `n_rows` rows from `first`, counted from there."""
    if isinstance(part, slice):
        return slice(max(part.start - first, 0), max(part.stop - first, 0))
    low, high = np.searchsorted(part, [first, first + n_rows])
    return part[low:high] - first


def part_of(block: Block, first: int, part: Part) -> Block:
    """What a part has of a block that starts at row `first`."""
    own = within(part, first, block.n_rows)
    return block[own] if isinstance(own, slice) else dataclasses.replace(block, order=own)


def blocks_of(blocks: Iterable[Block], part: Part) -> Iterator[Block]:
    first = 0
    for block in blocks:
        yield part_of(block, first, part)
        first += block.n_rows


@immutable
class Request:
    """The sums of each of the `parts`, or without them of `n_folds` folds, where row i is in fold `i % n_folds`."""

    expansion: Expansion
    targets: Targets
    precision: Precision
    n_threads: int | None
    scaling: Scaling | None = None  # without one, each block chooses its own
    ranges: bool = False
    n_folds: int = 1
    parts: Sequence[Part] | None = None

    @property
    def is_extended(self) -> bool:
        return self.precision is not Precision.FLOAT64


@immutable
class FoldGrams:
    """The sums of each fold over some rows.

    Each block counts its folds from its own first row, so none needs to know its offset.
    """

    n_rows: int
    folds: list[Gram]
    is_interleaved: bool = True  # the rows go to the folds in turn

    def followed_by(self, other: "FoldGrams") -> "FoldGrams":
        count, turn = len(self.folds), self.n_rows * self.is_interleaved
        folds = [own.merged(other.folds[(k - turn) % count]) for k, own in enumerate(self.folds)]
        return FoldGrams(self.n_rows + other.n_rows, folds, self.is_interleaved)

    @cached
    def total(self) -> Gram:
        return functools.reduce(Gram.merged, self.folds)


def _sum_piece(request: Request, block: Block, scaling: Scaling | None) -> Gram:
    gram = sum_block(block, request.expansion, request.targets, request.precision, request.n_threads, scaling)
    if request.ranges and gram.n_samples:
        return dataclasses.replace(gram, ranges=design_ranges(request.expansion.layout(0), block))
    return gram


def accumulate_block(request: Request, block: Block) -> FoldGrams:
    scaling, step = request.scaling, request.n_folds
    if request.parts is not None:
        # A shared scaling makes merging a plain sum. The extended pass is the last resort, so each part gets its best.
        is_shared = block.n_rows and not request.is_extended
        scaling = sample_scaling(request.expansion.layout(request.targets.count), block) if is_shared else None
        pieces = [part_of(block, block.first_row, part) for part in request.parts]
        found = FoldGrams(block.n_rows, [_sum_piece(request, piece, scaling) for piece in pieces], False)
        if is_shared and block.weights is not None and recentered(block, found.total) is not None:
            return FoldGrams(block.n_rows, [_sum_piece(request, piece, None) for piece in pieces], False)
        return found
    if step == 1:
        return FoldGrams(block.n_rows, [_sum_piece(request, block, scaling)])
    try:
        return FoldGrams(block.n_rows, [_sum_piece(request, block[first::step], scaling) for first in range(step)])
    except ValueError:
        raise_on_bad_value(block, request.expansion)  # a fold would name the row by its own count
        raise


def block_levels(columns: list[int], labels: Sequence[str], block: Block) -> list[tuple[Level, ...]]:
    """The sorted levels of each of some inputs. `labels` names all the inputs, for messages."""
    block = block.gathered()
    weights = None if block.weights is None else block.weights.column(0)
    return [levels_in(block.inputs.column(column), labels[column], weights) for column in columns]


def joined_levels(a: list[tuple[Level, ...]], b: list[tuple[Level, ...]]) -> list[tuple[Level, ...]]:
    return [sorted_levels(left + right) for left, right in zip(a, b, strict=True)]
