"""The solver for a lasso or an elastic net of many columns: it works on a few at a time, and forms no other Gram."""

import copy
import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._tasks import mapped
from ..data.double_double import DoubleDouble
from ..fits.accuracy import Accumulator
from ..fits.elastic_net import ElasticNetFamily, ElasticNetProblem, ElasticNetSearch, split_penalty
from ..fits.problem import Problem
from ..fits.splits import no_usable_split
from ..passes.folds import Part
from ..solve.fit import Deferred, Fit
from ..solve.solution import Quality
from ..wide.declined import Declined
from ..wide.design import DesignMatrix
from ..wide.finish import Finished, Finisher
from ..wide.working_set import Point, WorkingSetLasso
from .base import MOMENT_FEATURES, Solver, is_worth_waiting
from .costs import has_room, pass_work

_FINAL_GAP = 1e-10  # the duality gap at which a fit's features are all but surely the right ones
_LEAST_GAP = 1e-12  # that float64 descent can be sure of
_FIT_PASSES = 30  # what a fit costs, in passes over the rows
_DENSE_PENALTY_PASSES = 1  # the same for each penalty of a path
_SPARSE_PENALTY_PASSES = 30
_PATH_GRAMS = 8  # a path forms about so many Grams of as many columns as its last fit has

Sparse = tuple[np.ndarray, np.ndarray]  # some columns, and their coefficients


class WorkingSetSolver(Solver):
    name = "working_set"

    def supports(self, problem: Problem, accumulator: Accumulator) -> bool:
        if not isinstance(problem, ElasticNetProblem | ElasticNetSearch) or problem.family.penalty.blocks:
            return False
        return DesignMatrix.can_read(accumulator.rows, accumulator.expansion)

    def work(self, problem: ElasticNetProblem | ElasticNetSearch, accumulator: Accumulator) -> float:
        rows, n_features = accumulator.rows, accumulator.expansion.n_features
        if n_features <= MOMENT_FEATURES:  # descent on a Gram that must be summed anyway costs less than any pass
            return np.inf
        if isinstance(problem, ElasticNetProblem):
            is_ridge = not problem.alpha * problem.l1_ratio and has_room(problem, accumulator)
            return np.inf if is_ridge else _FIT_PASSES * pass_work(accumulator) * rows.targets.count
        assert problem.splits is not None
        count = problem.alphas if isinstance(problem.alphas, int) else len(problem.alphas)
        path = count * _SPARSE_PENALTY_PASSES * pass_work(accumulator)
        if rows.compressed is None:
            grams = _PATH_GRAMS * rows.n_rows * min(rows.n_rows, n_features) ** 2 / 2
            path = count * _DENSE_PENALTY_PASSES * pass_work(accumulator) + grams
        return path * (1 + len(problem.splits.tests) * len(problem.l1_ratios))

    def fit(self, problem: ElasticNetProblem | ElasticNetSearch, accumulator: Accumulator, budget: float) -> Fit:
        rows, expansion = accumulator.rows, accumulator.expansion
        design = DesignMatrix.of(rows, expansion, problem.family.fit_intercept, accumulator.n_threads)
        most = expansion.n_features
        if rows.compressed is None and rows.n_rows > most / 2 and budget < np.inf:
            most = max(most // 2, MOMENT_FEATURES)  # beyond it, the Gram of all the columns is no dearer
        if isinstance(problem, ElasticNetSearch):
            may_decline = is_worth_waiting(budget, self.work(problem, accumulator))
            return _Search(problem, accumulator, design, most, may_decline).fit()
        finished, sweeps = [], []
        for target in range(rows.targets.count):
            lasso = _lasso(design, problem.family, target, None, most)
            point = _final_point(lasso, problem)
            finished.append(Finisher(lasso, problem, accumulator, target).finish(point))
            sweeps.append(point.sweeps)
        return _fit_of(lasso, finished, sweeps)


def _lasso(
    design: DesignMatrix, family: ElasticNetFamily, target: int, weights: np.ndarray | None, most_columns: int
) -> WorkingSetLasso:
    return WorkingSetLasso(design, design.sample(target, weights), family.penalty, family.positive, most_columns)


def _final_point(lasso: WorkingSetLasso, problem: ElasticNetProblem) -> Point:
    strengths = split_penalty(np.array([problem.alpha], float), problem.l1_ratio)
    return next(lasso.path(*strengths, _FINAL_GAP, problem.family.max_iter))


def _fit_of(lasso: WorkingSetLasso, finished: list[Finished], sweeps: list[int]) -> Fit:
    """One fit from each target's. Its columns are shifted to about their means, so that predictions keep digits."""
    design = lasso.design
    coefficients, shifts = np.zeros((len(finished), design.n_features)), np.zeros(design.n_features)
    for own, each in zip(coefficients, finished, strict=True):
        own[each.picked], shifts[each.picked] = each.coefficients, each.shifts
    constants = DoubleDouble.join([each.constant_at(shifts) for each in finished], axis=0)
    n_iter, gaps = np.array(sweeps), np.array([each.dual_gap for each in finished])
    results = {"n_iter": n_iter, "dual_gap": gaps} if len(gaps) > 1 else {"n_iter": sweeps[0], "dual_gap": gaps.item()}
    quality = Quality.worst([each.quality for each in finished])
    return Fit(design.solution(shifts, constants, coefficients), None, quality, results)


def _dense_path(path: list[Sparse], n_features: int) -> np.ndarray:
    coefficients = np.zeros((len(path), n_features))
    for own, (support, values) in zip(coefficients, path, strict=True):
        own[support] = values
    return coefficients


class _Search:
    """Cross-validation, in which each path has a thread of its own."""

    def __init__(
        self,
        search: ElasticNetSearch,
        accumulator: Accumulator,
        design: DesignMatrix,
        most_columns: int,
        may_decline: bool,
    ) -> None:
        self._search = search
        self._accumulator = accumulator
        self._design = design
        self._most_columns = most_columns
        self._may_decline = may_decline
        self._tol = max(search.family.tol, _LEAST_GAP)
        self._unconverged: list[float] = []
        self._is_stopped = threading.Event()

    def fit(self) -> Fit:
        search, design, family = self._search, self._design, self._search.family
        assert search.splits is not None
        whole = _lasso(design, family, 0, None, self._most_columns)
        grids = search.grids(lambda: whole.largest_l1(_LEAST_GAP, family.max_iter))
        pairs = [(self._weights(train), self._weights(test)) for train, test in search.splits.pairs(design.rows.n_rows)]
        pairs = [pair for pair in pairs if pair[0].any() and pair[1].any()]
        if not pairs:
            raise no_usable_split()
        ratios, alone = search.l1_ratios, copy.copy(design)
        tasks: list[Callable[[], Any]] = [
            functools.partial(self._errors, alone, *own, *pair)
            for own in zip(grids, ratios, strict=True)
            for pair in pairs
        ]
        if len(ratios) == 1:  # the path of all the rows need not wait for the choice
            tasks.insert(0, functools.partial(self._whole_path, alone, grids[0], ratios[0]))
        alone.n_threads = max(1, design.n_threads // len(tasks))
        found = mapped(self._run, tasks, design.n_threads)
        errors = np.array(found[len(ratios) == 1 :]).reshape(len(ratios), len(pairs), -1).swapaxes(1, 2).copy()
        k, _, results = search.best(grids, errors)
        path = found[0] if len(ratios) == 1 else self._whole_path(design, grids[k], ratios[k])
        family.warn_if_unconverged(np.sort(self._unconverged)[::-1])
        problem = ElasticNetProblem(family, results["alpha"], results["l1_ratio"])
        point = _final_point(whole, problem)
        fit = _fit_of(whole, [Finisher(whole, problem, self._accumulator, 0).finish(point)], [point.sweeps])
        return fit.with_results(**results, coef_path=Deferred(functools.partial(_dense_path, path, design.n_features)))

    def _run(self, task: Callable[[], Any]) -> Any:
        try:
            return task()
        except BaseException:  # such as Ctrl-C, which should not wait for the other threads' paths
            self._is_stopped.set()
            raise

    def _weights(self, part: Part) -> np.ndarray:
        """The rows' weights in a part, which may hold a row several times."""
        count = self._design.rows.n_rows
        return self._design.weights * np.bincount(np.arange(count)[part], minlength=count)

    def _path(self, lasso: WorkingSetLasso, alphas: np.ndarray, l1_ratio: float) -> list[Sparse]:
        path = []
        points = lasso.path(*split_penalty(alphas, l1_ratio), self._tol, self._search.family.max_iter)
        for alpha, point in zip(alphas, points, strict=True):
            if not point.is_converged:
                if self._may_decline:
                    raise Declined("Descent in float64 did not converge.")
                self._unconverged.append(alpha)
            path.append((point.support, point.coefficients))
            if self._is_stopped.is_set():
                break
        return path

    def _whole_path(self, design: DesignMatrix, alphas: np.ndarray, l1_ratio: float) -> list[Sparse]:
        return self._path(_lasso(design, self._search.family, 0, None, self._most_columns), alphas, l1_ratio)

    def _errors(
        self, design: DesignMatrix, alphas: np.ndarray, l1_ratio: float, train: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        """The mean squared error of each penalty's fit to the rows of weights `train`, on those of weights `test`."""
        lasso = _lasso(design, self._search.family, 0, train, self._most_columns)
        path = self._path(lasso, alphas, l1_ratio)
        sample = lasso.sample
        rows = np.flatnonzero(test)
        picked = np.unique(np.concatenate([support for support, _ in path]))
        coefficients = _dense_path([(np.searchsorted(picked, own), values) for own, values in path], len(picked))
        fitted = design.apply(sample, rows, picked, coefficients)
        fitted -= np.einsum("kj,j->k", coefficients, sample.means[picked])[:, None]
        drift = np.average(sample.target - sample.level, weights=sample.weights) * design.fit_intercept
        return np.average((sample.target[rows] - sample.level - drift - fitted) ** 2, axis=1, weights=test[rows])
