"""What `accuracy="auto"` means: sum once in float64, and pay for more only where digits were lost."""

import dataclasses
from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from ._core.basis.expansion import Expansion
from ._core.passes.sums import Sums, common_frame
from ._core.passes.tally import Request
from ._core.solve.solution import Quality
from ._core.solve.solver import NormalEquations, Reread
from ._errors import AccuracyWarning, RankWarning, listing, warn
from ._sources.rows import Rows

_FREE_EXTENDED_WORK = 2**18  # rows × features²; below it the extended pass takes some tens of microseconds


class Judged(Protocol):
    @property
    def quality(self) -> Quality: ...


Result = TypeVar("Result", bound=Judged)


def _starts_extended(n_rows: int, expansion: Expansion, accuracy: str) -> bool:
    if accuracy == "auto":
        return n_rows * (expansion.n_features + 2) ** 2 <= _FREE_EXTENDED_WORK
    return accuracy == "extended"


def first_pass(rows: Rows, expansion: Expansion, accuracy: str, n_threads: int | None, ranges: bool) -> Sums:
    is_extended = _starts_extended(rows.most_rows, expansion, accuracy)
    if ranges:
        return rows.tally(Request(expansion, rows.targets, is_extended, n_threads, ranges=True)).total
    return rows.sum(expansion, is_extended, n_threads)


def _second_pass(rows: Rows, sums: Sums, n_threads: int | None) -> Sums:
    """The extended pass in a frame centred by the first, unless that is what the first was."""
    frame = common_frame([sums])
    if sums.is_extended and np.array_equal(frame, sums.frame):
        return sums
    return dataclasses.replace(rows.sum(sums.expansion, True, n_threads, frame), ranges=sums.ranges)


def solve_accurately(
    rows: Rows, sums: Sums, accuracy: str, n_threads: int | None, solve: Callable[[Sums, Reread | None], Result]
) -> Result:
    """Solve from the rows' first sums, and again from better ones if the result misses the goal."""
    if accuracy == "fast":
        return solve(sums, None)
    result = solve(sums, lambda factors: rows.sum_residuals(sums.expansion, sums.frame, factors, True, n_threads))
    if result.quality.meets_goal:
        return result
    better = _second_pass(rows, sums, n_threads)
    return result if better is sums else solve(better, None)


def _will_last(sums: Sums) -> bool:
    if sums.is_extended or not sums.n_samples:
        return True
    return NormalEquations(sums, fit_intercept=True).quality(residual=True, covariance=True).meets_goal


def lasting_sums(rows: Rows, expansion: Expansion, accuracy: str, n_threads: int | None, ranges: bool) -> Sums:
    """Sums for rows that will not be seen again. "auto" makes them good enough for least squares on their own."""
    return lasting_folds(rows, expansion, accuracy, n_threads, ranges, 1)[0]


def lasting_folds(
    rows: Rows, expansion: Expansion, accuracy: str, n_threads: int | None, ranges: bool, n_folds: int
) -> list[Sums]:
    """`lasting_sums` for each fold, where row i is in fold `i % n_folds`. They are judged together."""
    is_extended = _starts_extended(rows.most_rows, expansion, accuracy)
    request = Request(expansion, rows.targets, is_extended, n_threads, None, ranges, n_folds)
    tally = rows.tally(request)
    if accuracy != "auto" or is_extended:
        return tally.folds
    total = tally.total
    if not total.n_samples or (not _starts_extended(tally.n_rows, total.expansion, accuracy) and _will_last(total)):
        return tally.folds
    again = dataclasses.replace(request, expansion=total.expansion, is_extended=True, frame=common_frame([total]))
    return rows.tally(again).folds


def report(quality: Quality, is_best_possible: bool) -> None:
    """Warn of dependent columns and of lost digits."""
    if quality.dependent:
        warn(
            f"These features are linearly dependent or constant: {listing(quality.dependent, most=50)}. "
            "The fit is the minimum-norm solution.",
            RankWarning,
        )
    shortfall = quality.shortfall()
    if shortfall:
        remedy = (
            "The features are nearly dependent: remove some, or add a penalty."
            if is_best_possible
            else 'Sum all the rows with accuracy="extended".'
        )
        warn(f"Digits were lost: {shortfall}. {remedy}", AccuracyWarning)
