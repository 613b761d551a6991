"""The solver for no more rows than features: the SVD of the rows themselves."""

import math

import numpy as np

from ..fits.accuracy import Accumulator
from ..fits.bayesian import BayesianProblem
from ..fits.least_squares import LeastSquares
from ..fits.problem import Problem
from ..fits.ridge import RidgeProblem
from ..fits.ridge_search import RidgeSearch, Validation, require_two_rows
from ..fits.splits import no_usable_split
from ..selection.folds import ERROR_GOAL
from ..selection.ridge_path import default_penalties
from ..solve.fit import Fit
from ..solve.penalty import Penalty
from ..wide import validation
from ..wide.declined import Declined
from ..wide.dual import Dual
from .base import MOMENT_FEATURES, Solver
from .costs import CALL_WORK, EIGEN_WORK

_GATHERED_CELLS = 2**24  # of a sparse matrix that may be made dense: 128 MB
_CELL_WORK = 200  # of a feature's value, which is read, centred and scaled

Supported = LeastSquares | RidgeProblem | BayesianProblem | RidgeSearch


def _is_wide(accumulator: Accumulator) -> bool:
    return accumulator.expansion.n_features > max(2 * accumulator.rows.most_rows, MOMENT_FEATURES)


class DualSolver(Solver):
    name = "dual"

    def supports(self, problem: Problem, accumulator: Accumulator) -> bool:
        if isinstance(problem, LeastSquares | RidgeProblem) and problem.is_constrained:
            return False
        if isinstance(problem, RidgeSearch):
            penalty = problem.penalty
            return not penalty.has_overlaps and all(block.is_well_conditioned for block in penalty.blocks)
        if isinstance(problem, RidgeProblem | BayesianProblem):
            return not problem.penalty.blocks
        return isinstance(problem, LeastSquares)

    def work(self, problem: Supported, accumulator: Accumulator) -> float:
        rows, expansion = accumulator.rows, accumulator.expansion
        cells = rows.most_rows * expansion.n_features
        if not accumulator.has_few_rows or (rows.compressed is not None and cells > _GATHERED_CELLS):
            return math.inf
        if not _is_wide(accumulator):  # the Gram is then within reach, and only it keeps the digits of products
            is_rounded = len(expansion.layout(0).products) and not isinstance(problem, RidgeSearch)
            is_solved_anyway = expansion.n_features <= MOMENT_FEATURES and not isinstance(
                problem, LeastSquares | RidgeSearch
            )
            if is_rounded or is_solved_anyway or not rows.is_repeatable:
                return math.inf
        count = 1 + len(problem.splits.tests) if isinstance(problem, RidgeSearch) and problem.splits else 1
        return count * (CALL_WORK + (_CELL_WORK + 2 * rows.most_rows) * cells + 2 * EIGEN_WORK * rows.most_rows**3)

    def fit(self, problem: Supported, accumulator: Accumulator, budget: float) -> Fit:
        rows, expansion = accumulator.rows, accumulator.expansion
        may_decline = budget < math.inf and not _is_wide(accumulator)
        if isinstance(problem, RidgeSearch):
            return _search(problem, accumulator, may_decline)
        if isinstance(problem, LeastSquares):
            penalty = Penalty.plain(expansion, rows.targets)
            dual = Dual.of(rows, expansion, problem.fit_intercept, penalty, may_decline=may_decline)
            rank = len(dual.spectrum.values)
            if may_decline and not 0 < rank == dual.n_samples - problem.fit_intercept:
                raise Declined("The rows depend on each other, or nearly so.")
            results = problem.results(rank, rows.targets, dual.weight, dual.spectrum.rss(0.0))
            return Fit(dual.solution(0.0), None, dual.quality(0.0), results)
        model = rows, expansion, problem.fit_intercept, problem.penalty
        if isinstance(problem, RidgeProblem):
            least = np.min(problem.alpha)
            dual = Dual.of(*model, is_exact=least > 0, may_decline=may_decline)
            return Fit(dual.solution(problem.alpha), None, dual.quality(least))
        dual = Dual.of(*model, is_exact=True, may_decline=may_decline)
        learned = problem.precisions(dual.spectrum, dual.weight, dual.n_samples)
        alpha = learned.alpha
        return Fit(dual.solution(alpha), None, dual.quality(alpha), learned.results(), dual.posterior(alpha))


def _search(search: RidgeSearch, accumulator: Accumulator, may_decline: bool) -> Fit:
    rows, alphas = accumulator.rows, search.alphas
    model = accumulator.expansion, search.fit_intercept, search.penalty
    is_penalized = not isinstance(alphas, np.ndarray) or bool(alphas.all())
    n_in_blocks = sum(len(block.columns) for block in search.penalty.blocks)
    has_free = np.count_nonzero(search.penalty.factor[1:] == 0) > n_in_blocks
    if may_decline and (has_free or not is_penalized):
        raise Declined("The errors of a fit with free coefficients have no bound.")
    whole = Dual.of(rows, *model, is_exact=is_penalized, may_decline=may_decline)
    if not isinstance(alphas, np.ndarray):
        squares, roots = whole.weight * (whole.std if search.fit_intercept else whole.sizes) ** 2, whole.roots
        if _is_wide(accumulator):  # many features together shrink at far higher penalties than any one of them
            squares, roots = whole.spectrum.values**2, np.ones(len(whole.spectrum.values))
        alphas = default_penalties(squares, roots, alphas)
    if search.splits is None:
        require_two_rows(whole.n_samples)
        errors, residuals = validation.leave_one_out(whole, alphas)
        found = Validation(alphas, [errors], whole.weight / rows.n_rows, residuals=lambda: residuals)
    else:
        folds = list(validation.fold_errors(rows, whole, *model[1:], search.splits.pairs(rows.n_rows), alphas))
        if not folds:
            raise no_usable_split()
        found = Validation(alphas, [errors for errors, _ in folds], variances=np.array([own for _, own in folds]))
    if may_decline and not all((each.error_bounds <= ERROR_GOAL * each.mean_squares).all() for each in found.errors):
        raise Declined("Rounding may have spoiled the held-out errors.")
    if accumulator.expansion.n_features <= MOMENT_FEATURES:
        return accumulator.solve(lambda gram, reread: search.fit_best(gram, reread, found))
    results = search.results(found)
    path = np.array([whole.solution(alpha).split()[0] for alpha in alphas])
    quality = whole.quality(np.min(results["alpha"]))
    fit = Fit(whole.solution(results["alpha"]), None, quality, results | {"coef_path": path})
    return search.with_error_bounds(fit, found)
