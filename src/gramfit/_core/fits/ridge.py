"""Ridge regression."""

import math
from dataclasses import dataclass

from ..passes.sums import Sums
from ..solve.constraints import Limits, constrained
from ..solve.elastic import combined, non_negative
from ..solve.fit import Fit
from ..solve.prior import Prior
from ..solve.solver import NormalEquations, Reread
from ..solve.system import fitting_frame
from ..wide.dual import Dual
from .accuracy import Summing
from .routes import Route, has_room_for_moments, route_of


@dataclass(frozen=True, eq=False)
class RidgeProblem:
    fit_intercept: bool
    prior: Prior
    alpha: float
    positive: bool = False
    limits: Limits | None = None  # they include `positive`

    def fit(self, summing: Summing) -> Fit:
        rows, expansion = summing.rows, summing.expansion
        route = Route.MOMENTS if self.positive or self.limits else route_of(summing)
        if route is Route.DUAL:
            dual = Dual.of(rows, expansion, self.fit_intercept, self.prior)
            return Fit(dual.solution(self.alpha), None, dual.quality(self.alpha))
        if route is Route.SPARSE_DUAL and rows.compressed is not None:
            from ..wide.sparse_dual import wide_sparse_ridge  # SciPy is slow to import

            found = wide_sparse_ridge(rows.compressed, expansion, self.fit_intercept, self.prior, self.alpha)
            if found and (found[1].meets_goal or summing.accuracy == "fast" or not has_room_for_moments(expansion)):
                return Fit(found[0], None, found[1])
        return summing.solve(self.solve, self.alpha or math.ulp(0.0))

    def solve(self, sums: Sums, reread: Reread | None) -> Fit:
        if self.positive or self.limits:
            framed = fitting_frame(sums, self.fit_intercept, self.prior, self.alpha)
            problem = framed, self.fit_intercept, self.prior, self.alpha
            vertices = non_negative(*problem) if self.limits is None else constrained(*problem, self.limits)
            solution, quality = combined(framed, self.fit_intercept, vertices)
            return Fit(solution, sums, quality)
        equations = self.equations(sums)
        equations.improve(reread if equations.sums is sums else None)
        return Fit(equations.solution(), sums, equations.quality())

    def equations(self, sums: Sums) -> NormalEquations:
        framed = fitting_frame(sums, self.fit_intercept, self.prior, self.alpha)
        return NormalEquations(framed, self.fit_intercept, self.prior, self.alpha)
