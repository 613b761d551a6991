"""Cross-validation on sums: each fold is summed once, and a training set is a merge of the others."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._kernels.rows.tile import GAIN
from ..basis.expansion import Expansion
from ..data.block import Block
from ..data.pair import Pair
from ..passes.streaming import sample_frame
from ..passes.summing import slot_ranges, sum_block
from ..passes.sums import Sums, Targets

Part = slice | np.ndarray  # some rows: a range, or their sorted positions
ERROR_GOAL = 1e-6  # relative, for a cross-validated error


@dataclass(frozen=True, eq=False)
class Folds:
    whole: Sums
    pairs: list[tuple[Sums, Sums]]  # training and test sums

    @staticmethod
    def of_partition(parts: Sequence[Sums]) -> "Folds":
        """Each part against the others. Nothing is subtracted, so a wild row spoils only the sums that hold it."""
        before = list(itertools.accumulate(parts, Sums.merged))
        after = list(itertools.accumulate(parts[:0:-1], Sums.merged))[::-1]
        training = [*after[:1], *map(Sums.merged, before, after[1:]), *before[-2:-1]]
        return Folds.of_pairs(before[-1], zip(training, parts, strict=False))

    @staticmethod
    def of_pairs(whole: Sums, pairs: Iterable[tuple[Sums, Sums]]) -> "Folds":
        """Without the pairs that have nothing to train or test on."""
        return Folds(whole, [(train, test) for train, test in pairs if train.n_samples and test.n_samples])


def within(part: Part, first: int, n_rows: int) -> Part:
    """What a part has of the `n_rows` rows from `first`, counted from there."""
    if isinstance(part, slice):
        return slice(max(part.start - first, 0), max(part.stop - first, 0))
    low, high = np.searchsorted(part, [first, first + n_rows])
    return part[low:high] - first


def pieces(block: Block, first: int, parts: Sequence[Part]) -> Iterator[Block]:
    """What each part has of a block that starts at row `first`."""
    for part in parts:
        own = within(part, first, block.n_rows)
        yield block[own] if isinstance(own, slice) else dataclasses.replace(block, order=own)


def blocks_of(blocks: Iterable[Block], part: Part) -> Iterator[Block]:
    first = 0
    for block in blocks:
        yield from pieces(block, first, [part])
        first += block.n_rows


def sum_parts(
    blocks: Iterable[Block],
    parts: Sequence[Part],
    expansion: Expansion,
    targets: Targets,
    *,
    is_extended: bool,
    with_ranges: bool = False,
    n_threads: int | None,
) -> list[Sums]:
    """The sums of each part, from one read of the blocks."""
    totals, first = [Sums.empty(expansion, targets)] * len(parts), 0
    for block in blocks:
        # A shared frame makes merging a plain sum. The extended pass is the last resort, so each part gets its best.
        frame = None if is_extended or not block.n_rows else sample_frame(expansion.layout(targets.count), block)
        for k, piece in enumerate(pieces(block, first, parts)):
            sums = sum_block(piece, expansion, targets, is_extended, n_threads, frame)
            if with_ranges and sums.n_samples:
                sums = dataclasses.replace(sums, ranges=slot_ranges(expansion.layout(0), piece))
            totals[k] = totals[k].merged(sums)
        first += block.n_rows
    return totals


def sub_block(sums: Sums, expansion: Expansion, targets: Targets, first_target: int = 0) -> Sums:
    """The sums of an expansion whose features are the leading ones of `sums`, and of some neighbouring targets."""
    size = expansion.layout(0).size
    slots = np.r_[:size, sums.layout.size + first_target + np.arange(targets.count)]
    return dataclasses.replace(
        sums,
        expansion=expansion,
        targets=targets,
        frame=sums.frame[:, slots].copy(),
        gram=sums.gram[np.ix_(slots, slots)].copy(),
        rounding=sums.rounding[slots],
        precision=sums.precision[slots],
        ranges=None if sums.ranges is None else sums.ranges[:, :size],
    )


def held_out_errors(test: Sums, frame: np.ndarray, residuals: Sequence[Pair]) -> tuple[np.ndarray, np.ndarray]:
    """The mean squared error of some models over the targets, and a bound on what the sums' rounding adds to it.

    `residuals` has, for each target, a column per model over the slots in `frame`.
    """
    test = test.in_frame(frame)
    errors = []
    for columns, gain in zip(residuals, frame[GAIN, test.layout.size :], strict=True):
        squares = ((test.gram @ columns) * columns).column_sums().rounded
        noise = ((test.rounding[:, None] * columns.rounded) ** 2).sum(axis=0)
        errors.append(np.array([np.maximum(squares, 0.0), noise]) / gain / gain)
    mean_squares, doubts = functools.reduce(np.add, errors) / (test.weight * len(errors))
    return mean_squares, doubts
