"""Fits with `lower <= coef <= upper` and `A @ coef = b`, by the active-set method.

The equalities stay independent on the coefficients that are free, so their Lagrange multipliers are unique.
"""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from ..data.double_double import DoubleDouble
from ..linalg.elimination import balanced, independent_columns, unit_scales
from ..linalg.rounding import TINY
from ..passes.gram import Gram
from ..solve.combinations import callers_columns, rounding_of
from ..solve.penalty import Penalty
from ..solve.solver import NormalEquations
from .elastic import ElasticNetGram
from .primal import ActiveSetSolution, LassoObjective, each_target, minimize

_TOLERANCE = 1e-12  # of an equality, against its terms
_ENTRIES_PER_FEATURE = 50  # of the active set: far more than a fit needs unless rounding makes it cycle
_NEAR_ZERO = 1e-3  # of a coefficient's natural size: with the tolerance, float64's rounding of that size
_FEASIBLE = 1e-15  # the search for a feasible start goes on until only rounding is left
_TERM_ROUNDING = 2.0**-50  # of a float64 term of the gradient: a few roundings


@dataclass(frozen=True, eq=False)
class Constraints:
    """Bounds and equalities on the features' coefficients. The intercept is free."""

    lower: np.ndarray
    upper: np.ndarray
    matrix: np.ndarray
    values: np.ndarray

    @functools.cached_property
    def is_movable(self) -> np.ndarray:
        return self.lower < self.upper

    @functools.cached_property
    def equalities(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and the values of the equalities, without those that the others imply."""
        rows = np.sort(independent_columns(self.matrix[:, self.is_movable].T))
        return self.matrix[rows], self.values[rows]

    def can_be_met_by(self, is_free: np.ndarray) -> bool:
        """Whether these coefficients alone can meet the equalities, whatever the others are."""
        matrix = self.equalities[0]
        return len(independent_columns(matrix[:, is_free])) == len(matrix)

    @functools.cached_property
    def some_point(self) -> np.ndarray:
        """Coefficients that meet every constraint. Raises if there are none."""
        point, free = np.clip(0.0, self.lower, self.upper), self.is_movable
        if len(self.equalities[0]):
            from scipy.optimize import lsq_linear

            matrix, rows, columns = balanced(self.equalities[0][:, free])
            gaps = (self.equalities[1] - self.equalities[0] @ point) * rows
            scale = float(unit_scales(np.abs(gaps).max()))
            box = [(bound - point)[free] / columns * scale for bound in (self.lower, self.upper)]
            found = lsq_linear(matrix, gaps * scale, box, method="bvls", tol=_FEASIBLE, max_iter=20 * len(point))
            point[free] = np.clip(point[free] + found.x * columns / scale, self.lower[free], self.upper[free])
        self.require_met(point)
        return point

    def require_met(self, point: np.ndarray, scales: np.ndarray | float = 0.0) -> None:
        """Raise unless the point meets the equalities, to within the rounding of its terms, the bounds and `scales`."""
        scales = scales + np.nan_to_num(np.abs([self.lower, self.upper]), posinf=0.0).max(axis=0).clip(max=1.0)
        misses = np.abs(self.matrix @ point - self.values)
        sizes = np.abs(self.matrix) @ (np.abs(point) + _NEAR_ZERO * scales) + np.abs(self.values)
        rows = balanced(self.matrix)[1]
        if (misses * rows > _TOLERANCE * (sizes * rows).max(initial=0.0)).any():
            row = (misses * rows).argmax()
            has_bounds = np.isfinite([self.lower, self.upper]).any()
            why = " within the bounds" if has_bounds else ": they contradict each other"
            nearest = f"row {row} of A @ coef is {self.matrix[row] @ point:.15g}, where b is {self.values[row]:.15g}"
            raise ValueError(f"The constraints cannot be met{why}. At best, {nearest}.")


class _BoundedSet:
    """The `WorkingSet` of a constrained fit: the coefficients that are held at a bound."""

    def __init__(self, objective: LassoObjective, constraints: Constraints) -> None:
        self.objective = objective
        self.constraints = constraints
        self.point, self._is_free = self._start()
        self._has_moved = True

    @property
    def scales(self) -> np.ndarray:
        """The coefficient with which each feature alone would be as large as the target."""
        gram = self.objective.gram
        sizes = np.hypot(gram.std, gram.mean.rounded)
        features = sizes[gram.expansion.design_columns[1:]]
        return np.divide(sizes[-1], features, out=np.zeros(len(features)), where=features > 0)

    def _without_held(self, held: np.ndarray) -> tuple[Gram, DoubleDouble]:
        """The Gram of the target less what the held coefficients predict, and those coefficients in the scaling."""
        gram, scaling = self.objective.gram, self.objective.gram.scaling
        share = callers_columns(gram, gram.expansion.design_columns[1:], held[:, None] * scaling.gain[-1])
        if not held.any():
            return gram, share
        # The new target is centred too.
        scaling = scaling.changed(-1, shift=scaling.shift[-1] - share.rounded[0, 0] / scaling.gain[-1])
        share[0] = share[0] + (DoubleDouble.of(scaling.shift[-1:]) - gram.scaling.shift[-1:]) * scaling.gain[-1]
        column = -share
        matrix = gram.augmented.copy()
        rounding = gram.rounding.copy()
        column[-1] = 1.0
        products = column.T @ gram.augmented
        matrix[-1] = matrix[:, -1] = products[0]
        matrix[-1, -1] = (products @ column)[0, 0]
        rounding[-1] = rounding_of(gram, column)[0]
        return dataclasses.replace(gram, scaling=scaling, table=matrix, rounding=rounding), share

    def _minimum(self, point: np.ndarray, is_free: np.ndarray) -> ActiveSetSolution:
        """The minimum under the equalities, with the other coefficients held where they are."""
        objective = self.objective
        matrix, values = self.constraints.equalities
        held = np.where(is_free, 0.0, point)
        gram, share = self._without_held(held)
        penalty = objective.penalty
        if penalty.scale is not None and penalty.factor[0]:  # that penalty is on the prediction at the mean row
            mean = penalty.mean.copy()
            mean[0] -= held @ objective.gram.mean.rounded[gram.expansion.design_columns[1:]]
            penalty = dataclasses.replace(penalty, mean=mean)
        equalities = matrix * is_free, (DoubleDouble.of(values[:, None]) - DoubleDouble.of(matrix) @ held[:, None])
        equations = NormalEquations(gram, objective.fit_intercept, penalty, objective.alpha, ~is_free, equalities)
        residuals = equations.residuals()
        coefficients = np.where(is_free, objective.coefficients(residuals)[:, 0], held)
        return ActiveSetSolution(equations, residuals + share, coefficients, equations.quality())

    def solve(self) -> None:
        self._solved = self._minimum(self.point, self._is_free)
        self._bounded = np.clip(self._solved.coefficients, self.constraints.lower, self.constraints.upper)

    def refuse(self, entering: int) -> tuple[str, ...] | None:
        return self._solved.quality.dependent if self._bounded[entering] == self.point[entering] else None

    def advance(self) -> bool:
        constraints, point, goal = self.constraints, self.point, self._solved.coefficients
        if (stop := _first_stop(constraints, point, goal, self._is_free)) is None:
            self._has_moved |= not np.array_equal(self._bounded, point)
            self.point = self._bounded
            return True
        leaving, share = stop
        self.point = np.clip(point + share * (goal - point), constraints.lower, constraints.upper)
        self.point[leaving] = self._bounded[leaving]
        self._is_free[leaving] = False
        self._has_moved = share > 0
        return False

    def kkt_violations(self) -> np.ndarray:
        objective, constraints, is_free = self.objective, self.constraints, self._is_free
        descent, rounding = objective.negative_gradient(self._solved.residuals)
        penalties = objective.alpha * objective.penalty.roots(objective.gram)[1:] ** 2 * self.point
        descent = descent - penalties
        rounding = rounding + _TERM_ROUNDING * np.abs(penalties)
        if len(matrix := constraints.equalities[0]):
            scaled, rows, columns = balanced(matrix[:, is_free])
            multipliers = np.linalg.lstsq(scaled.T, descent[is_free] * columns)[0] * rows
            descent -= multipliers @ matrix
            rounding += _TERM_ROUNDING * np.abs(multipliers) @ np.abs(matrix)
        inward = np.where(self.point == constraints.lower, descent, -descent)
        return np.where(~is_free & constraints.is_movable & (inward > rounding), inward / (rounding + TINY), 0.0)

    def release(self, violations: np.ndarray) -> int:
        # After a step of length 0, take the first: that is Bland's rule, which cannot cycle.
        entering = int(violations.argmax() if self._has_moved else np.flatnonzero(violations)[0])
        self._is_free[entering] = True
        return entering

    def solution(self) -> ActiveSetSolution:
        return dataclasses.replace(self._solved, coefficients=self.point)

    def _start(self) -> tuple[np.ndarray, np.ndarray]:
        """A point that meets the constraints, and which coefficients are free there. It is usually near the minimum."""
        constraints = self.constraints
        point, is_free = constraints.some_point, constraints.is_movable.copy()
        while constraints.can_be_met_by(is_free):
            goal = self._minimum(point, is_free).coefficients
            point = np.clip(goal, constraints.lower, constraints.upper)
            if (point == goal).all():
                return point, is_free
            is_free &= ~max(goal < point, goal > point, key=np.count_nonzero)  # both sides at once hold too many
        return constraints.some_point, constraints.is_movable.copy()


def _first_stop(
    constraints: Constraints, point: np.ndarray, goal: np.ndarray, is_free: np.ndarray
) -> tuple[int, float] | None:
    """The coefficient that first meets a bound on the way to the goal, and the share of the way that is."""
    bounded = np.clip(goal, constraints.lower, constraints.upper)
    leaving = np.flatnonzero(bounded != goal)
    shares = (bounded - point)[leaving] / (goal - point)[leaving]
    for k in np.argsort(shares, kind="stable"):
        # One that the equalities decide cannot really move: it is out only by rounding.
        if constraints.can_be_met_by(is_free & (np.arange(len(point)) != leaving[k])):
            return int(leaving[k]), float(shares[k])
    return None


def constrained(
    gram: Gram, fit_intercept: bool, penalty: Penalty, alpha: float, constraints: Constraints | None
) -> list[ActiveSetSolution]:
    """Each target's ridge fit within the constraints, or without any with no negative coefficient."""
    if constraints is None:
        problems = (ElasticNetGram(target, fit_intercept, own, True) for target, own in each_target(gram, penalty))
        return [problem.non_negative(alpha) for problem in problems]
    if alpha:
        penalty.require_diagonal("A constrained fit")
    solutions, count = [], len(constraints.lower)
    for target, own in each_target(gram, penalty):
        objective = LassoObjective(target, fit_intercept, own, float(alpha), np.zeros(count), False)
        working = _BoundedSet(objective, constraints)
        solved = minimize(working, _ENTRIES_PER_FEATURE * (count + 1))
        if not solved.is_optimal:
            raise ValueError("The constrained fit did not settle. Remove constraints that nearly repeat each other.")
        constraints.require_met(solved.coefficients, working.scales)
        solutions.append(solved)
    return solutions
