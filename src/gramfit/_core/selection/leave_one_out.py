"""Exact leave-one-out errors of ridge regression, from the sums and one more pass over the rows."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._kernels.rows.leverage import LEAST_SLACK, PANEL, sum_left_out
from ..._kernels.rows.tile import GAIN, Plan
from ..data.block import Block
from ..passes.rows import Rows
from ..passes.schedule import Job, chunk_bounds, new_tile, sweep, tile_height
from ..passes.sums import Grade, Sums
from ..passes.tally import Request
from ..solve.prior import Prior
from .folds import Folds, held_out_errors
from .ridge_path import RidgeBand, bands, ridge_path

_HEIGHT = 64


def _in_panels(matrix: np.ndarray) -> np.ndarray:
    """The transpose, with rows of zeros added to fill the kernel's last panel."""
    result = np.zeros((*matrix.shape[:-2], -(-matrix.shape[-1] // PANEL) * PANEL, matrix.shape[-2]))
    result[..., : matrix.shape[-1], :] = matrix.swapaxes(-1, -2)
    return result


def _job(n_slots: int, matrices: list[np.ndarray], slack: np.ndarray) -> Job:
    root, gains, residuals = matrices
    depth, row_work = max(matrix.shape[-2] for matrix in matrices), float(sum(matrix.size for matrix in matrices))

    def step(counter: Any, own: Any, plan: Plan, chunks: Any, bands: Any, partial: Any, first_row: int) -> None:
        squares = partial.reshape(-1, *residuals.shape[:2])
        sum_left_out(counter, own[0], plan, chunks, root, gains, residuals, own[1], slack[first_row:], squares)

    def scratch(n_rows: int) -> Any:
        height = tile_height(n_rows, _HEIGHT)
        return new_tile(n_slots, height), new_tile(2 * depth, height).reshape(2, depth, -1)

    size = math.prod(residuals.shape[:2])
    return Job(
        step, scratch, lambda n_rows: chunk_bounds(n_rows, tile_height(n_rows, _HEIGHT), row_work), row_work, size
    )


@dataclasses.dataclass(frozen=True, eq=False)
class _LeftOut:
    """The squared errors of some rows, each left out in turn."""

    n_rows: int
    squares: np.ndarray
    least_slack: float
    tight: np.ndarray  # the rows with too little slack for the formula, which `squares` leaves out

    @staticmethod
    def of(sums: Sums, matrices: list[np.ndarray], n_threads: int | None, block: Block) -> "_LeftOut":
        slack = np.empty(block.n_rows)
        matrices = [np.require(matrix, requirements="W") for matrix in matrices]  # a worker's may be read-only
        total = sweep(_job(sums.layout.n_slots, matrices, slack), sums.layout, block, sums.frame, n_threads)
        squares = total[0].reshape(matrices[-1].shape[:2])
        return _LeftOut(block.n_rows, squares, slack.min(initial=np.inf), np.flatnonzero(slack < LEAST_SLACK))

    def followed_by(self, other: "_LeftOut") -> "_LeftOut":
        least, tight = min(self.least_slack, other.least_slack), np.append(self.tight, self.n_rows + other.tight)
        return _LeftOut(self.n_rows + other.n_rows, self.squares + other.squares, least, tight)


def _refit_without(
    tight: np.ndarray, rows: Rows, n_rows: int, sums: Sums, path: Callable[[Sums], list], n_threads: int | None
) -> np.ndarray:
    """The weighted squared errors of a few rows, each from the sums of all the others."""
    parts = [np.delete(np.arange(n_rows), tight), *tight[:, None]]
    rest, *singles = rows.tally(Request(sums.expansion, sums.targets, Grade.EXTENDED, n_threads, parts=parts)).folds
    pairs = Folds.of_partition([*singles, rest]).pairs[: len(singles)]
    return np.sum([test.weight * held_out_errors(test, train.frame, path(train))[0] for train, test in pairs], axis=0)


def leave_one_out(
    rows: Rows,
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
        found = rows.reduce(
            functools.partial(_LeftOut.of, sums, matrices, rows.threads(n_threads)), _LeftOut.followed_by
        )
        gains = sums.frame[GAIN, layout.size :, None]
        total = (found.squares[:, : len(own)] / gains / gains).mean(axis=0)

        least = found.least_slack
        if least < LEAST_SLACK:  # such a row decides a coefficient alone, so there are no more of them than features

            def path(train: Sums, own: np.ndarray = own) -> list:
                return ridge_path(train, fit_intercept, prior, own)[0]

            total += _refit_without(found.tight, rows, found.n_rows, sums, path, n_threads)
        errors[positions], doubts[positions] = total / sums.weight, band.doubt / max(least, LEAST_SLACK)
    return errors, doubts
