"""Exact leave-one-out errors of ridge regression, from the sums and one more pass over the rows."""

import dataclasses
import functools
from typing import Any

import numpy as np

from ..._kernels.rows.leverage import LEAST_SLACK, PANEL, sum_left_out
from ..._kernels.rows.tile import Plan
from ..data.block import Block
from ..passes.clean import clean_design_blocks
from ..passes.folds import Request
from ..passes.gram import Gram, Precision
from ..passes.rows import Rows
from ..passes.schedule import Job, new_tile, sweep, tile_height
from ..solve.penalty import Penalty
from .folds import Folds, HeldOutErrors
from .ridge_path import ridge_bands, ridge_errors

_HEIGHT = 64
_REFITTED_CELLS = 2**22  # in the sums of the rows that are left out together; their merges take three times as many


def _in_panels(matrix: np.ndarray) -> np.ndarray:
    """The matrix with rows of zeros added, to fill the kernel's last panel."""
    return np.pad(np.ascontiguousarray(matrix), ((0, -len(matrix) % PANEL), (0, 0)))


def _job(n_slots: int, matrices: list[np.ndarray], n_penalties: int, slack: np.ndarray) -> Job:
    root, gains, factors = matrices
    depth = max(map(len, matrices[:2]))
    row_work = float(sum(matrix.size for matrix in matrices))

    def step(counter: Any, own: Any, plan: Plan, chunks: Any, bands: Any, partial: Any, first_row: int) -> None:
        sum_left_out(
            counter, own[0], plan, chunks, root, gains, factors, n_penalties, own[1], slack[first_row:], partial
        )

    def scratch(n_rows: int) -> Any:
        height = tile_height(n_rows, _HEIGHT)
        return new_tile(n_slots, height), new_tile(2 * depth, height).reshape(2, depth, -1)

    return Job(step, scratch, _HEIGHT, row_work, len(factors))


@dataclasses.dataclass(frozen=True, eq=False)
class _LeftOut:
    """The squared errors of some rows, each left out in turn."""

    n_rows: int
    squares: np.ndarray
    least_slack: float
    tight: np.ndarray  # the rows with too little slack for the formula, which `squares` leaves out

    @staticmethod
    def of(
        gram: Gram, own: np.ndarray, matrices: list[np.ndarray], n_penalties: int, n_threads: int | None, block: Block
    ) -> "_LeftOut":
        slack, layout = np.empty(block.n_rows), gram.layout
        total = sweep(
            _job(layout.n_slots, matrices, n_penalties, slack), layout, block.of_targets(own), gram.scaling, n_threads
        )
        squares = total[0, : len(own) * n_penalties].reshape(len(own), -1)
        return _LeftOut(block.n_rows, squares, slack.min(initial=np.inf), np.flatnonzero(slack < LEAST_SLACK))

    def followed_by(self, other: "_LeftOut") -> "_LeftOut":
        least = min(self.least_slack, other.least_slack)
        tight = np.append(self.tight, self.n_rows + other.tight)
        return _LeftOut(self.n_rows + other.n_rows, self.squares + other.squares, least, tight)


def leave_one_out(
    rows: Rows,
    gram: Gram,
    fit_intercept: bool,
    penalty: Penalty,
    alphas: np.ndarray,
    n_threads: int | None,
    most_cells: int = _REFITTED_CELLS,
) -> tuple[HeldOutErrors, int]:
    """The weighted errors at each penalty, and the number of rows.

    Rows of leverage near 1 are refitted, `most_cells` of sums at a time.
    """
    penalty = penalty.with_scales_of(gram)
    errors, error_bounds = np.empty((2, gram.targets.count, len(alphas)))

    @functools.cache
    def refitted(tight: tuple[int, ...], positions: tuple[int, ...], n_rows: int) -> np.ndarray:
        """The weighted squared errors of a few rows, each from the sums of all the others."""
        parts = [np.delete(np.arange(n_rows), tight), *np.array(tight)[:, None]]
        rest, *singles = rows.fold_grams(
            Request(gram.expansion, gram.targets, Precision.EXTENDED, n_threads, parts=parts)
        ).folds
        pairs, own = Folds.of_partition([*singles, rest], n_threads).pairs[: len(singles)], alphas[list(positions)]
        return np.sum([pair[1].weight * ridge_errors(*pair, fit_intercept, penalty, own)[0] for pair in pairs], axis=0)

    for own, positions, band in ridge_bands(gram, fit_intercept, penalty, alphas):
        factors = band.factors().reshape(-1, len(band.root))
        matrices = [_in_panels(matrix) for matrix in (band.root.T, band.gains.T, factors)]
        work = functools.partial(_LeftOut.of, band.gram, own, matrices, len(positions), rows.threads(n_threads))
        found, gains = rows.reduce(work, _LeftOut.followed_by), band.gram.scaling.gain[len(band.root) :, None]
        total = found.squares / gains / gains
        tight, step = found.tight.tolist(), 1 + most_cells // gram.layout.width**2
        for first in range(0, len(tight), step):  # each decides a coefficient alone, so they are no more than features
            total += refitted(tuple(tight[first : first + step]), tuple(positions.tolist()), found.n_rows)[own]
        errors[own[:, None], positions] = total / gram.weight
        error_bounds[own[:, None], positions] = (
            total / gram.weight * band.error_bound / max(found.least_slack, LEAST_SLACK)
        )
    return HeldOutErrors(errors, error_bounds), found.n_rows


def left_out_residuals(
    rows: Rows, gram: Gram, fit_intercept: bool, penalty: Penalty, alphas: np.ndarray, n_threads: int | None
) -> np.ndarray:
    """Each row's residual from the fit to the others, times its weight's root: (penalties, rows, targets)."""
    penalty, size = penalty.with_scales_of(gram), gram.layout.size
    residuals = np.empty((len(alphas), gram.n_samples, gram.targets.count))
    for own, positions, band in ridge_bands(gram, fit_intercept, penalty, alphas):
        scaling = band.gram.scaling
        factors = band.factors()
        place = 0
        first_row = 0
        for block in rows.blocks():
            for columns, weights, numbers in clean_design_blocks(
                block.of_targets(own), gram.expansion, len(own), scaling
            ):
                slack = 1 - weights * (band.gains.T @ (band.root.T @ columns[:size]) ** 2)
                found = (columns[size:, None] - factors @ columns[:size]) / np.maximum(slack, LEAST_SLACK)
                for k in np.flatnonzero(slack.min(axis=0) < LEAST_SLACK):
                    others = [np.delete(np.arange(rows.n_rows), first_row + numbers[k])]
                    request = Request(gram.expansion, gram.targets, Precision.EXTENDED, n_threads, parts=others)
                    rest = rows.fold_grams(request).total.of_targets(own).rescaled(scaling)
                    for _, some, refit in ridge_bands(rest, fit_intercept, penalty.of_targets(own), alphas[positions]):
                        found[:, some, k] = columns[size:, None, k] - refit.factors() @ columns[:size, k]
                found *= np.sqrt(weights) / scaling.gain[size:, None, None]
                residuals[np.ix_(positions, place + np.arange(len(weights)), own)] = found.transpose(1, 2, 0)
                place += len(weights)
            first_row += block.n_rows
    return residuals
