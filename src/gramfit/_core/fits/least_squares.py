"""Least squares."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._immutable import immutable
from ..passes.gram import Gram, Targets
from ..passes.rows import Reread
from ..solve.fit import Fit, joined
from ..solve.penalty import Penalty
from ..solve.small import SMALL, fit_small
from ..solve.solver import NormalEquations
from .accuracy import Accumulator
from .problem import GramProblem

if TYPE_CHECKING:
    from ..active_set.constraints import Constraints


@immutable
class LeastSquares(GramProblem):
    fit_intercept: bool = True
    positive: bool = False
    constraints: Constraints | None = None  # they include `positive`

    @property
    def is_constrained(self) -> bool:
        return self.positive or self.constraints is not None

    def fit_small(self, X: Any, y: Any) -> Fit | None:
        small = None if self.is_constrained else fit_small(X, y, self.fit_intercept, 0.0)
        if small is None:
            return None
        results = self._with_options(X.shape[1], np.float64(len(y) / small.rss))
        return Fit(*small.solution_and_gram(), results=results, solver=SMALL)

    def fit_gram(self, accumulator: Accumulator) -> Fit:
        return accumulator.solve(self.solve, 0.0)

    def solve(self, gram: Gram, reread: Reread | None = None) -> Fit:
        if gram.has_many_targets:
            first = None if self.is_constrained else NormalEquations(gram.of_targets(np.arange(1)), self.fit_intercept)
            if first is not None and (found := first.for_all_targets(gram)):
                solution, quality, rss = found
                quality = dataclasses.replace(
                    quality,
                    residual=0.0 if gram.is_extended else quality.residual,
                    covariance=first.quality(covariance=True).covariance,
                )
                return Fit(solution, gram, quality, self.results(first.rank, gram.targets, gram.weight, rss))
            parts = ((own, self.solve(batch)) for own, batch in gram.batches())
            return joined(gram, gram.targets, parts, ["noise_precision"])
        equations = NormalEquations(gram, self.fit_intercept, skips_redundant=not self.is_constrained)
        if self.is_constrained:
            from ..active_set.constraints import constrained
            from ..active_set.elastic import combined

            plain = Penalty.plain(gram.expansion, gram.targets)
            solutions = constrained(gram, self.fit_intercept, plain, 0.0, self.constraints)
            fit = combined(gram, self.fit_intercept, solutions)
            residual = max(solved.equations.quality(residual=True).residual for solved in solutions)
            rss = np.concatenate([solved.equations.rss for solved in solutions])
            fit = dataclasses.replace(fit, quality=dataclasses.replace(fit.quality, residual=residual))
            return fit.with_results(**self.results(equations.rank, gram.targets, gram.weight, rss))
        equations.improve(reread, residual=True, covariance=True)
        quality = equations.quality(residual=True, covariance=True, is_last=reread is None)
        results = self.results(equations.rank, gram.targets, gram.weight, equations.rss)
        return Fit(equations.solution(), gram, quality, results)

    def results(self, rank: int, targets: Targets, weight: float, rss: np.ndarray) -> dict[str, Any]:
        """The results of a fit of this rank, total weight and residual sums of squares."""
        precisions = np.array([weight / each if each else np.inf for each in rss.tolist()])
        return self._with_options(rank, targets.shaped(precisions))

    def _with_options(self, rank: int, noise_precision: Any) -> dict[str, Any]:
        """The results include the options, since inference must describe the fit even if those have changed since."""
        options = {"has_intercept": self.fit_intercept, "held_positive": self.is_constrained}
        return {"rank": rank, "noise_precision": noise_precision, **options}
