"""Exact leave-one-out errors of ridge regression, from the sums and one more pass over the rows."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..._kernels.rows.leverage import LEAST_SLACK, PANEL, sum_left_out
from ..._kernels.rows.tile import GAIN, Plan
from ..._threads import thread_count
from ..data.block import Block
from ..passes.schedule import new_tile, on_tiles, rounds, tile_height
from ..passes.sums import Sums
from ..solve.prior import Prior
from .folds import Folds, held_out_errors, sum_parts
from .ridge_path import RidgeBand, bands, ridge_path

_CHUNK_WORK = 2e7  # multiply-adds
_CHUNKS_PER_ROUND = 128


def _in_panels(matrix: np.ndarray) -> np.ndarray:
    """The transpose, with rows of zeros added to fill the kernel's last panel."""
    result = np.zeros((*matrix.shape[:-2], -(-matrix.shape[-1] // PANEL) * PANEL, matrix.shape[-2]))
    result[..., : matrix.shape[-1], :] = matrix.swapaxes(-1, -2)
    return result


def _sum_plan(
    plan: Plan, n_slots: int, matrices: list[np.ndarray], slack: np.ndarray, n_threads: int | None
) -> np.ndarray:
    root, gains, residuals = matrices
    height, depth = tile_height(len(slack), 64), max(matrix.shape[-2] for matrix in matrices)
    step = height * max(1, int(_CHUNK_WORK / (height * sum(matrix.size for matrix in matrices))))
    bounds = np.append(np.arange(0, len(slack), step), len(slack))
    partial = np.zeros((len(bounds) - 1, *residuals.shape[:2]))
    workers = min(thread_count(n_threads), len(partial))
    tiles = [(new_tile(n_slots, height), new_tile(2 * depth, height).reshape(2, depth, -1)) for _ in range(workers)]

    def work(counter: np.ndarray, own: tuple[np.ndarray, np.ndarray], chunks: np.ndarray, squares: np.ndarray) -> None:
        tile, scratch = own
        sum_left_out(counter, tile, plan, chunks, root, gains, residuals, scratch, slack, squares)

    for number, chunks in enumerate(rounds(bounds, _CHUNKS_PER_ROUND)):
        on_tiles(work, tiles, chunks, partial[number * _CHUNKS_PER_ROUND :])
    return partial.sum(axis=0)


@dataclasses.dataclass(frozen=True, eq=False)
class _LeftOut:
    """The squared errors of some rows, each left out in turn."""

    n_rows: int
    squares: np.ndarray
    least_slack: float
    tight: np.ndarray  # the rows with too little slack for the formula, which `squares` leaves out

    @staticmethod
    def of(sums: Sums, matrices: list[np.ndarray], n_threads: int | None, block: Block) -> "_LeftOut":
        squares, slack, first = np.zeros(matrices[-1].shape[:2]), np.empty(block.n_rows), 0
        matrices = [np.require(matrix, requirements="W") for matrix in matrices]  # a worker's may be read-only
        for plan, piece in sums.layout.plans(block, sums.frame):
            squares += _sum_plan(plan, sums.layout.n_slots, matrices, slack[first : first + piece.n_rows], n_threads)
            first += piece.n_rows
        return _LeftOut(block.n_rows, squares, slack.min(initial=np.inf), np.flatnonzero(slack < LEAST_SLACK))

    def followed_by(self, other: "_LeftOut") -> "_LeftOut":
        least, tight = min(self.least_slack, other.least_slack), np.append(self.tight, self.n_rows + other.tight)
        return _LeftOut(self.n_rows + other.n_rows, self.squares + other.squares, least, tight)


def _refit_without(
    rows: np.ndarray,
    blocks: Iterable[Block],
    n_rows: int,
    sums: Sums,
    path: Callable[[Sums], list],
    n_threads: int | None,
) -> np.ndarray:
    """The weighted squared errors of a few rows, each from the sums of all the others."""
    parts = [np.delete(np.arange(n_rows), rows), *rows[:, None]]
    rest, *singles = sum_parts(blocks, parts, sums.expansion, sums.targets, is_extended=True, n_threads=n_threads)
    pairs = Folds.of_partition([*singles, rest]).pairs[: len(singles)]
    return np.sum([test.weight * held_out_errors(test, train.frame, path(train))[0] for train, test in pairs], axis=0)


def leave_one_out(
    blocks: Callable[[], Iterable[Block]],
    reduce: Callable[[Callable[[Block], Any], Callable[[Any, Any], Any]], Any],
    sums: Sums,
    fit_intercept: bool,
    prior: Prior,
    alphas: np.ndarray,
    n_threads: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean squared error at each penalty, and its relative error from the sums' rounding."""
    layout = sums.layout
    prior = dataclasses.replace(prior, factor=prior.roots(sums) ** 2, scale=None)  # the same scales for every row
    errors, doubts = np.empty(len(alphas)), np.empty(len(alphas))
    for positions in bands(alphas):
        own = alphas[positions]
        band = RidgeBand(sums, fit_intercept, prior, own)
        matrices = [_in_panels(matrix) for matrix in (band.root, band.gains, band.residuals)]
        found = reduce(functools.partial(_LeftOut.of, sums, matrices, n_threads), _LeftOut.followed_by)
        gains = sums.frame[GAIN, layout.size :, None]
        total = (found.squares[:, : len(own)] / gains / gains).mean(axis=0)

        least = found.least_slack
        if least < LEAST_SLACK:  # such a row decides a coefficient alone, so there are no more of them than features

            def path(train: Sums, own: np.ndarray = own) -> list:
                return ridge_path(train, fit_intercept, prior, own)[0]

            total += _refit_without(found.tight, blocks(), found.n_rows, sums, path, n_threads)
        errors[positions], doubts[positions] = total / sums.weight, band.doubt / max(least, LEAST_SLACK)
    return errors, doubts
