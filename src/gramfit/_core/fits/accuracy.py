"""What `accuracy="auto"` means: sum once in float64, and pay for more only where digits were lost."""

from __future__ import annotations  # or those of inner functions would be evaluated at every call

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from ..._errors import Message, Option, RankWarning, listing, warn
from ..._immutable import immutable
from ..basis.expansion import Expansion
from ..basis.faults import all_finite, no_rows, no_weight, overflow
from ..basis.scaling import Scaling
from ..data.block import Block
from ..passes.folds import FoldGrams, Part, Request
from ..passes.gram import FREE_EXTENDED_WORK, Gram, Precision, common_scaling
from ..passes.rows import BlockRows, Reread, Rows
from ..solve.fit import Fit
from ..solve.solution import Quality
from ..solve.solver import NormalEquations
from .foresight import looks_hard

_DEPENDENT = "The features are nearly dependent: remove some, or add a penalty."


class HasQuality(Protocol):
    @property
    def quality(self) -> Quality: ...


Outcome = TypeVar("Outcome", bound=HasQuality)


def _is_small(n_rows: int, expansion: Expansion) -> bool:
    return n_rows * (expansion.n_features + 2) ** 2 <= FREE_EXTENDED_WORK


@immutable
class Accumulator:
    """Some rows, and how to sum them."""

    rows: Rows
    expansion: Expansion
    accuracy: str = "auto"
    n_threads: int | None = None
    ranges: bool = False

    @property
    def has_few_rows(self) -> bool:
        """Whether the intercept and the features could pass through every row."""
        return self.rows.most_rows <= self.expansion.n_features + 1

    def request(self, n_folds: int = 1, parts: Sequence[Part] | None = None, alpha: float | None = None) -> Request:
        """The first pass. Given the ridge `alpha` of the fit to come, a sample may show that float64 will not do."""
        if (count := n_folds if parts is None else len(parts)) > 1:
            self.expansion.require_room_for_moments(count + 4)
        rows, precision = self.rows, Precision.EXTENDED if self.accuracy == "extended" else Precision.FLOAT64
        if self.accuracy == "auto":
            if _is_small(rows.most_rows if parts is None else rows.n_rows, self.expansion):
                precision = Precision.EXTENDED
            elif alpha == 0 and self.has_few_rows:
                # The fit is exact, and a solve that shows it takes far longer than the sums.
                precision = Precision.EXTENDED
            elif alpha is not None and isinstance(rows, BlockRows) and looks_hard(rows, self.expansion, alpha):
                precision = Precision.COMPENSATED
        return Request(self.expansion, rows.targets, precision, self.n_threads, None, self.ranges, n_folds, parts)

    def reread(self, scaling: Scaling) -> Reread:
        return Reread(self.rows, self.expansion, scaling, self.n_threads)

    def escalate(self, request: Request, solve: Callable[[FoldGrams, bool], Outcome]) -> Outcome:
        """Sum and solve; and while the result misses the goal, again at the next precision, centred on the rows.

        `solve` is told whether there is a higher precision. It may then read the rows again, if that is cheaper.
        """
        fold_grams = self.rows.fold_grams(request)
        outcome = solve(fold_grams, self.accuracy != "fast" and request.precision is not Precision.EXTENDED)
        if self.accuracy == "fast" or outcome.quality.meets_goal:
            return outcome
        scaling = None if request.parts else common_scaling([fold_grams.total])
        if request.precision is Precision.EXTENDED and (
            scaling is None or request.scaling is not None or scaling == fold_grams.total.scaling
        ):
            return outcome
        is_next = not fold_grams.total.is_extended and not _is_small(fold_grams.n_rows, self.expansion)
        precision = Precision.COMPENSATED if is_next else Precision.EXTENDED
        return self.escalate(
            replace(request, expansion=fold_grams.folds[0].expansion, precision=precision, scaling=scaling), solve
        )

    def solve(self, solve: Callable[[Gram, Reread | None], Outcome], alpha: float | None = None) -> Outcome:
        """`escalate` for the sums of all the rows."""

        def solve_total(fold_grams: FoldGrams, may_reread: bool) -> Outcome:
            gram = filled(fold_grams)
            return solve(gram, self.reread(gram.scaling) if may_reread else None)

        return self.escalate(self.request(alpha=alpha), solve_total)

    def for_merging(self, n_folds: int = 1) -> list[Gram]:
        """Sums for rows that will not be seen again. "auto" makes them good enough for least squares on their own."""
        if self.accuracy == "auto" and not self.rows.is_repeatable:
            return self.rows.fold_grams(self.request(n_folds), _accumulate_for_merging).folds
        return self.escalate(self.request(n_folds, alpha=0.0), _ForMerging.of).fold_grams.folds


@dataclass(frozen=True, eq=False)
class _ForMerging:
    fold_grams: FoldGrams
    quality: Quality

    @staticmethod
    def of(fold_grams: FoldGrams, may_improve: bool) -> _ForMerging:
        if not may_improve or not fold_grams.total.n_samples:
            return _ForMerging(fold_grams, Quality())
        if _is_small(fold_grams.n_rows, fold_grams.total.expansion):  # rows that could not be counted beforehand
            return _ForMerging(fold_grams, Quality(math.inf))
        solved = (NormalEquations(batch, True) for _, batch in fold_grams.total.batches())
        return _ForMerging(
            fold_grams, Quality.worst([e.quality(residual=True, covariance=True, is_last=False) for e in solved])
        )


def _accumulate_for_merging(request: Request, block: Block) -> FoldGrams:
    """A stream cannot be read again, but the block in hand can."""
    rows = BlockRows(block, request.expansion.input_names, request.targets)
    accumulator = Accumulator(rows, request.expansion, "auto", request.n_threads, request.ranges)
    return FoldGrams(block.n_rows, accumulator.for_merging(request.n_folds))


def filled(fold_grams: FoldGrams) -> Gram:
    if not fold_grams.total.n_samples:
        raise no_weight() if fold_grams.n_rows else no_rows()
    return fold_grams.total


def checked(fit: Fit) -> Fit:
    """The fit, once its caller has been warned of dependent columns and of lost digits."""
    if not all_finite(fit.solution.coefficients):
        raise overflow("A coefficient")
    quality, is_best_possible = fit.quality, fit.gram is None or fit.gram.is_extended
    if quality.dependent:
        warn(
            f"These features are linearly dependent or constant: {listing(quality.dependent, most=50)}. "
            "The fit is the minimum-norm solution.",
            RankWarning,
        )
    if quality.shortfall():
        extended = Message("Sum all the rows with ", Option("accuracy", "extended"), ".")
        quality.warn_of_lost_digits(_DEPENDENT if is_best_possible else extended)
    return fit
