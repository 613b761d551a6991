"""Least squares on the best of some nested bases, from the sums of the largest."""

from dataclasses import dataclass

import numpy as np

from ..basis.expansion import Expansion
from ..passes.rows import Reread
from ..selection.folds import Folds, held_out_errors
from ..solve.fit import Fit
from ..solve.solver import NormalEquations
from .least_squares import LeastSquares
from .splits import Search, Splits, with_error_bounds

_TIE = 1e-12  # relative, between root mean squared errors: the smaller basis wins
_TARGET_ROUNDING = 2.0**-51  # of the targets' size: errors below it are those of exact fits, which all tie


@dataclass(frozen=True, eq=False)
class DegreeSearch(Search):
    """Its result `selection` is the best basis's number, counted from 1, and each one's mean squared error."""

    splits: Splits | None
    fit_intercept: bool
    expansions: list[Expansion]  # each has the first features of the next

    def choose(self, folds: Folds, reread: Reread | None) -> Fit:
        errors, error_bounds = np.empty((2, len(self.expansions), len(folds.pairs)))
        for k, expansion in enumerate(self.expansions):
            for fold, pair in enumerate(folds.pairs):
                train, test = (gram.leading(expansion) for gram in pair)
                equations = NormalEquations(train, self.fit_intercept)
                residuals = equations.residuals()
                quality = equations.quality(covariance=True)
                columns = [residuals[:, target : target + 1] for target in range(train.targets.count)]
                found = held_out_errors(test, train.scaling, columns)
                found = found.with_relative_error(quality.covariance if quality.is_rank_certain else 1.0)
                [errors[k, fold]], [error_bounds[k, fold]] = np.mean(found, axis=1)
        whole, mse = folds.whole, errors.mean(axis=1)
        sizes = np.hypot(whole.scaling.shift, whole.norms / whole.norms[0] / whole.scaling.gain)[whole.layout.size :]
        best = int(np.argmax(np.sqrt(mse) <= np.sqrt(mse.min()) * (1 + _TIE) + _TARGET_ROUNDING * sizes.mean()))
        fit = LeastSquares(self.fit_intercept).solve(whole.leading(self.expansions[best]))
        return with_error_bounds(fit.with_results(selection=(best + 1, mse)), errors, error_bounds)
