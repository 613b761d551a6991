"""The lasso and the elastic net, at a given penalty or at the best one on held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..active_set.elastic import ElasticNetGram, ElasticNetPath, combined
from ..active_set.primal import each_target
from ..passes.gram import Gram
from ..passes.rows import Reread
from ..selection.folds import Folds, held_out_errors
from ..solve.fit import Fit, joined
from ..solve.penalty import Penalty
from ..solve.system import rescaled_for_fit
from .problem import GramProblem
from .splits import Search, Splits, with_error_bounds

N_GRAMS = 6  # that a fit holds at once


@dataclass(frozen=True, eq=False)
class ElasticNetFamily:
    """An elastic net, apart from the strength of its penalty and the lasso's share of that."""

    fit_intercept: bool
    penalty: Penalty
    positive: bool
    tol: float
    max_iter: int
    warn: Callable[[str], None]

    def grams(self, gram: Gram) -> Iterator[ElasticNetGram]:
        for target, penalty in each_target(gram, self.penalty):
            yield ElasticNetGram(target, self.fit_intercept, penalty, self.positive)

    def path(self, scaled: ElasticNetGram, alphas: np.ndarray, l1_ratio: float, **options: Any) -> ElasticNetPath:
        """The fits at these penalties, which are per unit of weight, as in scikit-learn."""
        path = scaled.path(*split_penalty(alphas * scaled.gram.weight, l1_ratio), self.tol, self.max_iter, **options)
        self.warn_if_unconverged(alphas[~path.is_converged])
        return path

    def warn_if_unconverged(self, alphas: np.ndarray) -> None:
        for alpha in alphas[:1]:
            self.warn(f"did not converge in max_iter={self.max_iter} at alpha={alpha:.6g}. Raise max_iter or tol.")

    def fit_at(self, gram: Gram, alpha: float, l1_ratio: float, guess: np.ndarray | None = None) -> Fit:
        if gram.has_many_targets:
            parts = (
                (own, replace(self, penalty=self.penalty.of_targets(own)).fit_at(batch, alpha, l1_ratio))
                for own, batch in gram.batches()
            )
            return joined(gram, gram.targets, parts, ["n_iter", "dual_gap"])
        rescaled = rescaled_for_fit(gram, self.fit_intercept, self.penalty, alpha * (1 - l1_ratio) * gram.weight)
        solutions, sweeps, gaps = [], [], []
        for each in self.grams(rescaled):
            path = self.path(each, np.array([alpha], float), l1_ratio, finish_last=True, guess=guess)
            assert path.last is not None
            solutions.append(path.last)
            sweeps.append(int(path.sweeps[0]))
            gaps.append(each.duality_gap(*split_penalty(alpha * gram.weight, l1_ratio), path.last.coefficients))
        fit = replace(combined(rescaled, self.fit_intercept, solutions), gram=gram)
        if len(solutions) == 1:
            return fit.with_results(n_iter=sweeps[0], dual_gap=gaps[0])
        return fit.with_results(n_iter=np.array(sweeps), dual_gap=np.array(gaps))


def split_penalty(strength: Any, l1_ratio: float) -> tuple[Any, Any]:
    """The lasso's share of a penalty, and ridge's."""
    return strength * l1_ratio, strength * (1 - l1_ratio)


@dataclass(frozen=True, eq=False)
class ElasticNetProblem(GramProblem):
    family: ElasticNetFamily
    alpha: float
    l1_ratio: float
    guess: np.ndarray | None = None  # coefficients to start from

    n_grams = N_GRAMS

    def solve(self, gram: Gram, reread: Reread | None = None) -> Fit:
        gram.expansion.require_room_for_moments(self.n_grams)
        return self.family.fit_at(gram, self.alpha, self.l1_ratio, self.guess)


@dataclass(frozen=True, eq=False)
class ElasticNetSearch(Search):
    splits: Splits | None
    family: ElasticNetFamily
    l1_ratios: np.ndarray
    alphas: np.ndarray | int  # the penalties, or how many
    eps: float  # the ratio of the smallest penalty to the largest, if they are not given

    def grids(self, largest: Callable[[], float]) -> np.ndarray:
        """A row of penalties for each ratio, largest first. `largest` gives the least lasso that leaves no feature."""
        if isinstance(self.alphas, np.ndarray):
            return np.tile(np.sort(self.alphas)[::-1], (len(self.l1_ratios), 1))
        top = largest() or 1.0  # with nothing to explain, any penalty will do
        return np.outer(top / self.l1_ratios, np.geomspace(1.0, self.eps, self.alphas))

    def best(self, grids: np.ndarray, errors: np.ndarray) -> tuple[int, int, dict[str, Any]]:
        """The positions of the best ratio and penalty, and the results, from errors by (ratio, penalty, fold)."""
        k, best = divmod(int(errors.mean(axis=2).argmin()), grids.shape[1])
        own = slice(None) if len(grids) > 1 else 0
        chosen = {"alpha": float(grids[k, best]), "l1_ratio": float(self.l1_ratios[k])}
        return k, best, chosen | {"alphas": grids[own], "mse_path": errors[own]}

    def choose(self, folds: Folds, reread: Reread | None) -> Fit:
        family, ratios = self.family, self.l1_ratios
        [whole] = family.grams(folds.whole)
        grids = self.grids(lambda: whole.largest_l1() / whole.gram.weight)
        errors, error_bounds = np.empty((2, *grids.shape, len(folds.pairs)))
        for fold, (train, test) in enumerate(folds.pairs):
            [scaled] = family.grams(train)
            for k, ratio in enumerate(ratios):
                path = family.path(scaled, grids[k], ratio)
                found = held_out_errors(test, train.scaling, [path.residuals]).with_relative_error(path.error_bound)
                [errors[k, :, fold]], [error_bounds[k, :, fold]] = found
        k, best, results = self.best(grids, errors)
        path_of_all = family.path(whole, grids[k], ratios[k]).coefficients.T.copy()
        fit = family.fit_at(folds.whole, grids[k, best], ratios[k], path_of_all[best])
        return with_error_bounds(fit.with_results(**results, coef_path=path_of_all), errors, error_bounds)
