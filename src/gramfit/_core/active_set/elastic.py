"""The elastic net and non-negative least squares on sums: coordinate descent first, then exact steps where needed."""

from dataclasses import dataclass

import numpy as np

from ..._kernels.solve.coordinate import ROUNDING, CoordinateProblem, descend, duality_gap, empty_factor
from ..basis.faults import require_in_range
from ..data.double_double import DoubleDouble
from ..passes.gram import Gram
from ..solve.combinations import callers_columns
from ..solve.fit import Fit
from ..solve.penalty import Penalty, feature_scales
from ..solve.solution import Quality, Solution
from .primal import ActiveSetSolution, LassoObjective, SignedSet, minimize

_POLISHING_ENTRIES = 8  # for a fit that is already within its tolerance
_RUNAWAY = 1e9  # a standardised coefficient. Rounding can leave the Gram indefinite, and descent then has no minimum
_OVERWHELMING = 1e300  # a standardised penalty that leaves nothing, and is still finite
_FAINT = 1e-10  # a standardised penalty that float64 gradients hardly resolve
_NEARLY_SINGULAR = 1e-8  # an eigenvalue of the standardised Gram: below it a small duality gap proves nothing
_START_GAP = 1e-12  # the duality gap at which descent has all but surely found the non-negative features
_START_SWEEPS = 100  # of descent for a start: beyond them, exact steps are cheaper
_ENTRIES_PER_FEATURE = 30  # of the active set: far more than a fit needs unless rounding makes it cycle


@dataclass(frozen=True, eq=False)
class ElasticNetPath:
    """The fits at several penalties. Each array has a column or an entry for each penalty."""

    coefficients: np.ndarray  # (features, penalties)
    residuals: DoubleDouble  # (design columns, penalties)
    sweeps: np.ndarray
    is_converged: np.ndarray
    error_bound: np.ndarray  # the relative error of the predictions, from the sums' rounding
    last: ActiveSetSolution | None  # the last fit that was finished exactly


class ElasticNetGram:
    """One target's sums as the kernel takes them: the caller's features, centred and scaled to unit norm.

    The objective is `½ Σ w (y - ŷ)² + l1 Σ factor |scale × coefficient| + ½ l2 × penalty`.
    """

    def __init__(self, gram: Gram, fit_intercept: bool, penalty: Penalty, positive: bool) -> None:
        self.gram = gram
        self._fit_intercept = fit_intercept
        self._penalty = penalty
        self._positive = bool(positive)
        penalty.require_diagonal("A lasso or a non-negative fit")
        layout, features = gram.layout, gram.expansion.design_columns[1:]
        centered, self._means = gram.augmented, gram.augmented[:, :1] / gram.augmented[0, 0]
        if fit_intercept:
            centered = centered.copy()
            centered.add_product(-self._means, gram.augmented[:1])
            centered[0] = centered[:, 0] = 0.0
        unshifted = gram.scaling.changed(shift=0.0)  # it keeps its gains, so that no square overflows
        gains = unshifted.whole_gains(layout)
        is_moved = len(layout.products) or not fit_intercept  # a shift changes no plain column's deviations
        matrix = (gram.scaling.move_gram(layout, unshifted, centered) if is_moved else centered).rounded
        norms = np.sqrt(np.maximum(matrix.diagonal(), 0.0))
        self._is_usable = norms[features] > 0
        if fit_intercept and penalty.factor[0] == 0:
            self._is_usable &= gram.std[features] > 0
        self._used = used = np.flatnonzero(self._is_usable & ((gram.std[features] > 0) | (not fit_intercept)))
        if penalty.mean.any():
            self._is_usable[:] = True  # the penalty's mean alone can move a coefficient
        design_columns, target_norm = features[used], norms[-1] or 1.0
        self._gram = matrix[np.ix_(design_columns, design_columns)]
        self._gram /= norms[design_columns]
        self._gram /= norms[design_columns, None]
        self._cross = matrix[design_columns, -1] / norms[design_columns] / target_norm
        self._norms, self._target_norm = norms[design_columns] / gains[design_columns], target_norm / gains[-1]
        self._rounding = gram.rounding[design_columns] / norms[design_columns]
        self._l1 = (penalty.factor * feature_scales(gram, penalty.scale))[1:]

    def largest_l1(self) -> float:
        """The least `l1` at which every penalised coefficient is zero."""
        is_penalized = self._l1[self._used] > 0
        negative_gradient = self._cross * self._norms * self._target_norm
        if not is_penalized.all():
            objective = self._objective(1.0, 0.0)
            solved = minimize(
                SignedSet(objective, np.zeros(len(self._l1)), self._is_usable & (self._l1 == 0)), len(self._l1)
            )
            negative_gradient = objective.negative_gradient(solved.residuals)[0][self._used]
        negative_gradient = (negative_gradient if self._positive else np.abs(negative_gradient))[is_penalized]
        return float((negative_gradient / self._l1[self._used][is_penalized]).max(initial=0.0))

    def path(
        self,
        l1: np.ndarray,
        l2: np.ndarray,
        tol: float,
        max_iter: int,
        *,
        finish_last: bool = False,
        guess: np.ndarray | None = None,
    ) -> ElasticNetPath:
        """Fit each pair of strengths, starting from the fit before or the `guess`. Strong ones should come first."""
        count, problem = len(l1), self._problem(l1, l2)
        betas, gaps, sweeps = coordinate_descent(
            problem, 0.0 if guess is None else self._standardized(guess), tol, max_iter
        )
        is_converged = gaps + ROUNDING * np.abs(betas).sum(axis=1) ** 2 <= tol
        faint = np.flatnonzero(problem.l1[-1] < _FAINT)
        if len(faint):
            curvature = self._gram[np.ix_(faint, faint)] + np.diag(problem.l2[-1, faint])
            if np.linalg.eigvalsh(curvature)[0] < _NEARLY_SINGULAR:
                is_converged &= problem.l1[:, faint].min(axis=1) >= _FAINT  # their gradients are lost in rounding
        coefficients = self._coefficients(betas)
        residuals, solved = self._residuals(coefficients), None
        error_bound = (betas**2) @ self._rounding**2
        for step in np.flatnonzero(~is_converged | (finish_last & (np.arange(count) == count - 1))):
            start = coefficients[:, step - bool(step and not is_converged[step])]
            entries = _POLISHING_ENTRIES if is_converged[step] else max_iter
            solved = minimize(SignedSet(self._objective(l1[step], l2[step]), start, self._is_usable), entries)
            coefficients[:, step], residuals[:, step] = solved.coefficients, solved.residuals[:, 0]
            is_converged[step] |= solved.is_optimal
            error_bound[step] = solved.quality.coefficients if solved.quality.is_rank_certain else 1.0
        return ElasticNetPath(coefficients, residuals, sweeps, is_converged, error_bound, solved)

    def non_negative(self, l2: float) -> ActiveSetSolution:
        """The exact non-negative fit. Descent only gives its start, so the penalty may have a mean or an intercept."""
        problem = self._problem(np.zeros(1), np.array([l2], float))
        betas = coordinate_descent(problem, 0.0, _START_GAP, _START_SWEEPS)[0]
        start = self._coefficients(betas)[:, 0]
        return minimize(SignedSet(self._objective(0.0, l2), start, self._is_usable), _ENTRIES_PER_FEATURE * len(start))

    def duality_gap(self, l1: float, l2: float, coefficients: np.ndarray) -> float:
        """The duality gap at these coefficients, for each unit of weight."""
        problem = self._problem(np.array([l1]), np.array([l2]))
        beta = self._standardized(coefficients)
        used = np.flatnonzero(beta)
        slope = self._cross - np.einsum("i,ij->j", beta[used], self._gram[used])
        gap = duality_gap(self._cross, problem.l1[0], problem.l2[0], self._positive, beta, slope)
        with np.errstate(over="ignore"):
            return float(gap / self.gram.weight * self._target_norm * self._target_norm)

    def _problem(self, l1: np.ndarray, l2: np.ndarray) -> CoordinateProblem:
        with np.errstate(over="ignore"):
            ridge = (self._penalty.roots(self.gram)[1:][self._used] / self._norms) ** 2
            lasso = self._l1[self._used] / self._norms / self._target_norm
        return CoordinateProblem(self._gram, self._cross, strengths(l1, lasso), strengths(l2, ridge), self._positive)

    def _standardized(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients[self._used] / self._target_norm * self._norms

    def _coefficients(self, betas: np.ndarray) -> np.ndarray:
        coefficients = np.zeros((len(self._l1), len(betas)))
        with np.errstate(over="ignore", invalid="ignore"):
            coefficients[self._used] = np.where(betas == 0, 0.0, betas * (self._target_norm / self._norms)).T
        require_in_range("A coefficient", coefficients)
        return coefficients

    def _objective(self, l1: float, l2: float) -> LassoObjective:
        return LassoObjective(self.gram, self._fit_intercept, self._penalty, float(l2), l1 * self._l1, self._positive)

    def _residuals(self, coefficients: np.ndarray) -> DoubleDouble:
        gram = self.gram
        with_target = np.vstack([coefficients, -np.ones(coefficients.shape[1])]) * gram.scaling.gain[-1]
        residuals = callers_columns(gram, np.append(gram.expansion.design_columns[1:], -1), with_target)
        if self._fit_intercept:
            residuals[0] = -(self._means[1:].T @ residuals[1:])[0]
        return residuals


@np.errstate(over="ignore")
def strengths(multiples: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """The features' standardised penalties times each multiple, as (multiples, features), and kept finite."""
    return np.minimum(np.outer(multiples, np.minimum(penalties, _OVERWHELMING)), _OVERWHELMING)


def coordinate_descent(
    problem: CoordinateProblem, start: np.ndarray | float, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The coefficients at each of the problem's penalties, their duality gaps and the sweeps that they took."""
    count, size = problem.l1.shape
    betas, gaps, sweeps = np.zeros((count, size)), np.zeros(count), np.zeros(count, np.int64)
    betas[0] = start
    slope = np.empty(size)
    factor = empty_factor(size)
    step = 0
    while step < count:
        step = descend(problem, step, float(tol), int(max_iter), betas, gaps, sweeps, slope, factor)
    is_lost = ~(np.abs(betas).max(axis=1, initial=0.0) < _RUNAWAY)
    betas[is_lost], gaps[is_lost] = 0.0, np.inf
    return betas, gaps, sweeps


def combined(gram: Gram, fit_intercept: bool, solutions: list[ActiveSetSolution]) -> Fit:
    """One fit from each target's solution. Its result `exact_steps` counts the systems that were solved."""
    size, residuals = gram.layout.size, DoubleDouble.zeros(gram.layout.width, len(solutions))
    residuals[:size] = DoubleDouble.join([solved.residuals[:size] for solved in solutions], axis=1)
    residuals[size:] = -np.eye(len(solutions))
    solution = Solution.from_residuals(gram, residuals)
    solution.coefficients[:, 1:] = [solved.coefficients for solved in solutions]
    if not fit_intercept:
        solution.coefficients[:, 0] = 0.0
    quality = Quality.worst([solved.quality for solved in solutions])
    return Fit(solution, gram, quality, {"exact_steps": sum(solved.n_steps for solved in solutions)})
