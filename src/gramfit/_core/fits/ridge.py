"""Ridge regression."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._immutable import immutable
from ..passes.gram import Gram, target_batches
from ..passes.rows import Reread
from ..solve.fit import Fit, joined
from ..solve.penalty import Penalty
from ..solve.solver import NormalEquations
from ..solve.system import rescaled_for_fit
from .accuracy import Accumulator
from .problem import GramProblem

if TYPE_CHECKING:
    from ..active_set.constraints import Constraints


@immutable
class RidgeProblem(GramProblem):
    fit_intercept: bool
    penalty: Penalty
    alpha: Any  # a number, or an array with one for each target
    positive: bool = False
    constraints: Constraints | None = None  # they include `positive`

    @property
    def is_constrained(self) -> bool:
        return self.positive or self.constraints is not None

    def fit_gram(self, accumulator: Accumulator) -> Fit:
        return accumulator.solve(self.solve, float(np.min(self.alpha)) or math.ulp(0.0))

    def by_alpha(self, positions: np.ndarray) -> Iterator[tuple[np.ndarray, RidgeProblem]]:
        """Those of these targets that share a penalty, and their problem."""
        alphas = np.broadcast_to(self.alpha, self.penalty.mean.shape[1])[positions]
        for alpha in np.unique(alphas).tolist():
            own = positions[alphas == alpha]
            yield own, replace(self, penalty=self.penalty.of_targets(own), alpha=alpha)

    def solve(self, gram: Gram, reread: Reread | None = None) -> Fit:
        is_uniform = not (np.ndim(self.alpha) or self.is_constrained or self.penalty.factor[0])
        if gram.has_many_targets and is_uniform and not self.penalty.mean.any():
            first = np.arange(1)
            equations = replace(self, penalty=self.penalty.of_targets(first)).equations(gram.of_targets(first))
            if found := equations.for_all_targets(gram):
                return Fit(found[0], gram, replace(found[1], residual=0.0))
        if gram.has_many_targets or np.ndim(self.alpha):
            problems = (each for batch in target_batches(gram.layout) for each in self.by_alpha(batch))
            return joined(gram, gram.targets, ((own, part.solve(gram.of_targets(own), None)) for own, part in problems))
        if self.is_constrained:
            from ..active_set.constraints import constrained
            from ..active_set.elastic import combined

            rescaled = rescaled_for_fit(gram, self.fit_intercept, self.penalty, self.alpha)
            solutions = constrained(rescaled, self.fit_intercept, self.penalty, self.alpha, self.constraints)
            return replace(combined(rescaled, self.fit_intercept, solutions), gram=gram)
        equations = self.equations(gram)
        equations.improve(reread if equations.gram is gram else None)
        return Fit(equations.solution(), gram, equations.quality())

    def equations(self, gram: Gram) -> NormalEquations:
        rescaled = rescaled_for_fit(gram, self.fit_intercept, self.penalty, self.alpha)
        return NormalEquations(rescaled, self.fit_intercept, self.penalty, self.alpha)
