"""Ridge regression at the best penalty on held-out rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..passes.gram import Gram
from ..passes.rows import Reread
from ..selection.folds import Folds, HeldOutErrors
from ..selection.leave_one_out import leave_one_out, left_out_residuals
from ..selection.ridge_path import default_penalties, ridge_errors, ridge_path
from ..solve.fit import Deferred, Fit
from ..solve.penalty import Penalty
from .accuracy import Accumulator
from .ridge import RidgeProblem
from .splits import Search, Splits, with_error_bounds


@dataclass(frozen=True, eq=False)
class Validation:
    """What holding rows out has shown about some penalties."""

    alphas: np.ndarray
    errors: list[HeldOutErrors]  # for each fold, or one for leave-one-out
    mean_weight: float = 1.0  # of all the rows, for leave-one-out
    variances: np.ndarray | None = None  # (folds, targets): of the targets in each test fold
    # Leave-one-out's, as (penalties, rows with weight, targets), each times the root of its row's weight.
    residuals: Callable[[], np.ndarray] | None = None


# The caller's own score of each penalty, or of each penalty and target, and any further results. Higher is better.
Scoring = Callable[[Validation], tuple[np.ndarray | None, dict[str, Any]]]


@dataclass(frozen=True, eq=False)
class RidgeSearch(Search):
    splits: Splits | None  # None leaves out one row at a time
    fit_intercept: bool
    penalty: Penalty
    alphas: np.ndarray | int  # the penalties, or how many
    alpha_per_target: bool
    scoring: Scoring | None = None

    @property
    def leaves_one_out(self) -> bool:
        return self.splits is None

    def grid(self, gram: Gram) -> np.ndarray:
        if isinstance(self.alphas, np.ndarray):
            return self.alphas
        design_columns = gram.expansion.design_columns
        squares = gram.weight * (
            gram.std[design_columns] ** 2 + (0 if self.fit_intercept else gram.mean.rounded[design_columns] ** 2)
        )
        return default_penalties(squares, self.penalty.diagonal_roots(gram), self.alphas)

    def fit_gram(self, accumulator: Accumulator) -> Fit:
        if self.splits is not None:
            return super().fit_gram(accumulator)
        return accumulator.solve(functools.partial(self.choose_by_leverage, accumulator))

    def choose(self, folds: Folds, reread: Reread | None) -> Fit:
        alphas, pooled = self.grid(folds.whole), not self.alpha_per_target
        found = [ridge_errors(*pair, self.fit_intercept, self.penalty, alphas, pooled=pooled) for pair in folds.pairs]
        with np.errstate(over="ignore"):
            variances = np.array(
                [
                    (test.scaled_spread / test.scaling.gain)[test.layout.size :] ** 2 / test.weight
                    for _, test in folds.pairs
                ]
            )
        return self.fit_best(folds.whole, reread, Validation(alphas, found, variances=variances))

    def choose_by_leverage(self, accumulator: Accumulator, gram: Gram, reread: Reread | None) -> Fit:
        """The fit at the penalty of least leave-one-out error, from the sums and one more pass over the rows."""
        require_two_rows(gram.n_samples)
        alphas = self.grid(gram)
        problem = accumulator.rows, gram, self.fit_intercept, self.penalty, alphas, accumulator.n_threads
        errors, n_rows = leave_one_out(*problem)
        residuals = functools.partial(left_out_residuals, *problem)
        return self.fit_best(gram, reread, Validation(alphas, [errors], gram.weight / n_rows, residuals=residuals))

    def fit_best(self, gram: Gram, reread: Reread | None, found: Validation) -> Fit:
        """The fit to the sums at the best penalty."""
        path = Deferred(functools.partial(ridge_path, gram, self.fit_intercept, self.penalty, found.alphas.copy()))
        results = self.results(found)
        fit = RidgeProblem(self.fit_intercept, self.penalty, results["alpha"]).solve(gram, reread)
        return self.with_error_bounds(fit.with_results(**results, coef_path=path), found)

    def with_error_bounds(self, fit: Fit, found: Validation) -> Fit:
        bounds = self._compared([each.error_bounds for each in found.errors])
        return with_error_bounds(fit, fit.results["mse_path"], bounds)

    def results(self, found: Validation) -> dict[str, Any]:
        """The best penalty and its score, with what was tried."""
        errors = self._compared([each.mean_squares for each in found.errors])
        scores, others = self.scoring(found) if self.scoring else (None, {})
        best = errors.mean(axis=-1).argmin(axis=0) if scores is None else scores.argmax(axis=0)
        if scores is None and found.variances is None:
            scores = -errors[..., 0] * found.mean_weight
        elif scores is None:
            variances = self._compared(list(np.asarray(found.variances)[:, :, None]))
            with np.errstate(all="ignore"):  # as in scikit-learn, a constant target scores 1 if it is met, and else 0
                scores = 1 - np.where(variances > 0, errors / variances, errors > 0).mean(axis=-1)
        alpha, score = found.alphas[best], np.take_along_axis(scores, np.asarray(best)[None], axis=0)[0]
        chosen = (
            {"alpha": alpha, "best_score": score} if alpha.ndim else {"alpha": float(alpha), "best_score": float(score)}
        )
        return chosen | {"alphas": found.alphas, "mse_path": errors} | others

    def _compared(self, folds: list[np.ndarray]) -> np.ndarray:
        """Each fold's values by (target, penalty), as `mse_path_` has them."""
        errors = np.stack(folds, axis=-1)
        return errors.swapaxes(0, 1).copy() if self.alpha_per_target and len(errors) > 1 else errors.mean(axis=0)


def require_two_rows(n_samples: int) -> None:
    if n_samples < 2:
        raise ValueError("Leave-one-out needs at least 2 rows with weight, but there is only 1 sample.")
