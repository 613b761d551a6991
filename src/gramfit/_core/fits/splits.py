"""Fits that choose among models by their errors on rows that were held out."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..basis.faults import no_weight, require_in_range
from ..linalg.rounding import TINY
from ..passes.folds import FoldGrams, Part
from ..passes.rows import Reread
from ..selection.folds import ERROR_GOAL, Folds
from ..solve.fit import Fit
from .accuracy import Accumulator
from .problem import Problem


@dataclass(frozen=True, eq=False)
class Splits:
    tests: list[Part]
    trains: list[Part] | None  # None if the tests are a partition of the rows, and each trains on the others

    @property
    def n_grams(self) -> int:
        """How many Grams a search holds at once: the folds', their merges, and those of a fit."""
        return 4 * len(self.tests) + 2 if self.trains is None else 2 * len(self.tests) + 7

    def pairs(self, n_rows: int) -> list[tuple[Part, Part]]:
        trains = self.trains or [np.delete(np.arange(n_rows), test) for test in self.tests]
        return list(zip(trains, self.tests, strict=True))

    def choose(self, accumulator: Accumulator, choose: Callable[[Folds, Reread | None], Fit]) -> Fit:
        """Choose from one pass over the folds, and again from an extended one if the result misses the goal."""

        def solve(fold_grams: FoldGrams, may_reread: bool) -> Fit:
            grams, count = fold_grams.folds, len(self.tests)
            if self.trains is None:
                folds = usable(Folds.of_partition(grams, accumulator.n_threads))
            else:
                folds = usable(Folds.of_pairs(grams[0], zip(grams[1:-count], grams[-count:], strict=True)))
            return choose(folds, accumulator.reread(folds.whole.scaling) if may_reread else None)

        accumulator.expansion.require_room_for_moments(self.n_grams)
        parts = self.tests if self.trains is None else [slice(0, accumulator.rows.n_rows), *self.trains, *self.tests]
        return accumulator.escalate(accumulator.request(parts=parts), solve)


class Search(Problem):
    """A problem that chooses among models by their errors on held-out rows."""

    splits: Splits | None

    @property
    def n_grams(self) -> int:
        return super().n_grams if self.splits is None else self.splits.n_grams

    @abstractmethod
    def choose(self, folds: Folds, reread: Reread | None) -> Fit:
        """The model that does best on the folds, fitted to all the rows."""

    def fit_gram(self, accumulator: Accumulator) -> Fit:
        assert self.splits is not None
        return self.splits.choose(accumulator, self.choose)


def usable(folds: Folds) -> Folds:
    if not folds.whole.n_samples:
        raise no_weight()
    if not folds.pairs:
        raise no_usable_split()
    return folds


def no_usable_split() -> ValueError:
    return ValueError("No split has rows with weight both to train on and to test on.")


def with_error_bounds(fit: Fit, errors: np.ndarray, error_bounds: np.ndarray) -> Fit:
    """The fit, marked as inaccurate if rounding in float64 sums may have spoiled the errors (folds last)."""
    errors, error_bounds = errors.mean(axis=-1), error_bounds.mean(axis=-1)
    require_in_range("A mean squared error", errors)
    error_bound = float((error_bounds / np.maximum(errors, error_bounds + TINY)).max())
    if error_bound <= ERROR_GOAL or (fit.gram is not None and fit.gram.is_extended):
        return fit
    return dataclasses.replace(fit, quality=dataclasses.replace(fit.quality, residual=error_bound))
