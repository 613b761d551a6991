"""Least squares by gradient descent, with its history."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._immutable import immutable
from ..descent.objective import DescentObjective, Profile
from ..descent.steps import Batches, Run, descend, descend_at_rate, descend_automatically
from ..passes.gram import Gram, Targets
from ..passes.rows import Reread, Rows
from ..solve.fit import Fit
from .accuracy import Accumulator, filled
from .problem import GramProblem

_HISTORY_CELLS = 2**23  # the default number of steps keeps the history within 64 MB
NEEDS_ROWS = "Mini-batches need the rows, and moments do not hold them: use fit, or batch_size=None."


@immutable
class DescentProblem(GramProblem):
    fit_intercept: bool
    scale: str | None
    start: np.ndarray  # the caller's intercept and coefficients
    rate: float | None  # None takes it from the curvature
    max_iter: int | None
    tol: float | None
    batch_size: int | None
    random_source: Callable[[], Any]
    may_diverge: bool  # a run that blows up is kept, with a warning
    warn_unconverged: Callable[[str], None]

    def fit_gram(self, accumulator: Accumulator) -> Fit:
        gram = filled(accumulator.rows.fold_grams(accumulator.request()))
        return self.descend(self._objective(gram), gram.targets, gram, accumulator.rows)

    def solve(self, gram: Gram, reread: Reread | None = None) -> Fit:
        if self.batch_size is not None:
            raise ValueError(NEEDS_ROWS)
        return self.descend(self._objective(gram), gram.targets, gram, None)

    def descend(self, objective: DescentObjective, targets: Targets, gram: Gram | None, rows: Rows | None) -> Fit:
        run = self._run(objective, rows)
        if run.divergence is not None:
            if not self.may_diverge:
                raise run.divergence
            self.warn_unconverged(str(run.divergence))
        elif not run.has_converged and self.tol != 0:
            self.warn_unconverged(
                f"Gradient descent did not converge in {len(run.path) - 1:,} iterations. Raise max_iter, scale the "
                "features, or use LinearRegression, which needs no iterations."
            )
        solution = objective.solution(run.path[-1], targets)
        history = objective.coefficients(run.path)
        history[0], history[-1] = self.start, solution.coefficients[0]
        results = {
            "loss_history": run.losses,
            "coef_history": history[:, 1:],
            "intercept_history": history[:, 0],
            "learning_rate": run.rate,
            "n_iter": len(history) - 1,
            "converged": bool(run.has_converged) and run.divergence is None,
        }
        return Fit(solution, gram, results=results)

    def _objective(self, gram: Gram) -> DescentObjective:
        return DescentObjective(gram.expansion, Profile.of_gram(gram), self.scale, self.fit_intercept, gram)

    def _run(self, objective: DescentObjective, rows: Rows | None) -> Run:
        steps = min(500_000, max(1000, _HISTORY_CELLS // len(self.start)))
        parameters = objective.parameters(self.start)
        if rows is None or self.batch_size is None or self.batch_size >= rows.n_rows:
            return descend(objective, parameters, self.rate, self.max_iter or steps, self.tol, self.may_diverge)
        block = rows.whole_block("Mini-batches", ", or use batch_size=None")
        batches = Batches(objective, block, int(self.batch_size), self.random_source())
        epochs = self.max_iter or min(steps, 10_000)
        if self.rate is None:
            return descend_automatically(batches, parameters, epochs, self.tol)
        return descend_at_rate(batches, parameters, self.rate, epochs, self.tol, self.may_diverge)
