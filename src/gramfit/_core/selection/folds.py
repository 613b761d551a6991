"""Cross-validation on sums: each fold is summed once, and a training set is a merge of the others."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._tasks import mapped
from ..._threads import thread_count
from ..basis.scaling import Scaling
from ..data.double_double import DoubleDouble
from ..passes.gram import Gram
from ..solve.combinations import rounding_of

_COLUMNS_FOR_THREADS = 256  # from which a merge takes longer than waking a thread
ERROR_GOAL = 1e-6  # relative, for a cross-validated error: far less than the gap between neighbouring penalties


class HeldOutErrors(NamedTuple):
    """Mean squared errors on held-out rows, (targets, models), and bounds on what rounding has added to them."""

    mean_squares: np.ndarray
    error_bounds: np.ndarray

    def with_relative_error(self, error: np.ndarray | float) -> "HeldOutErrors":
        """The same errors, with the models' own relative error counted in the bounds."""
        return HeldOutErrors(self.mean_squares, self.error_bounds + error * self.mean_squares)


@dataclass(frozen=True, eq=False)
class Folds:
    whole: Gram
    pairs: list[tuple[Gram, Gram]]  # training and test sums

    @staticmethod
    def of_partition(parts: Sequence[Gram], n_threads: int | None) -> "Folds":
        """The folds that test on each part in turn. Nothing is subtracted, so an outlier spoils only its own Grams."""
        workers = thread_count(n_threads) if parts[0].layout.size >= _COLUMNS_FOR_THREADS else 1
        before, after = mapped(lambda run: list(itertools.accumulate(run, Gram.merged)), [parts, parts[:0:-1]], workers)
        between = mapped(lambda pair: pair[0].merged(pair[1]), list(zip(before, after[-2::-1], strict=False)), workers)
        return Folds.of_pairs(before[-1], zip([*after[-1:], *between, *before[-2:-1]], parts, strict=False))

    @staticmethod
    def of_pairs(whole: Gram, pairs: Iterable[tuple[Gram, Gram]]) -> "Folds":
        """The folds of these training and test Grams, without the pairs in which one side has no rows."""
        return Folds(whole, [(train, test) for train, test in pairs if train.n_samples and test.n_samples])


def held_out_errors(test: Gram, scaling: Scaling, residuals: Sequence[DoubleDouble]) -> HeldOutErrors:
    """The errors of some models on the rows of these sums.

    `residuals` has, for each target, a column per model over the design columns in `scaling`.
    """
    test = test.rescaled(scaling)
    errors = []
    for columns, gain in zip(residuals, scaling.gain[test.layout.size :], strict=True):
        used = np.flatnonzero(columns.rounded.any(axis=1))  # a lasso leaves most design columns out
        kept = columns[used]
        squares = ((test.cells(used) @ kept) * kept).column_sums().rounded
        noise = rounding_of(test, columns) ** 2
        errors.append(np.array([np.maximum(squares, 0.0), noise]) / gain / gain)
    return HeldOutErrors(*np.swapaxes(errors, 0, 1) / test.weight)
