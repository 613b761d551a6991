"""The primal active-set method, which finishes a lasso, a non-negative fit or a constrained fit exactly.

It holds some coefficients at zero or at a bound, solves for the others, and changes the set until the
Karush-Kuhn-Tucker (KKT) conditions are met. With the signs held, absolute values are a linear term, which only moves
the features' products with the target. So each step is `NormalEquations`, with its precision and its error bound.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ..basis.faults import require_in_range
from ..data.double_double import DoubleDouble
from ..linalg.rounding import TINY
from ..passes.gram import Gram
from ..solve.combinations import zero_margin
from ..solve.penalty import Penalty
from ..solve.solution import Quality
from ..solve.solver import NormalEquations

_TIE = 1e-12  # a gradient this close to its penalty is equal to it
_GRADIENT_ROUNDING = 2.0**-98  # of a double-double gradient, against its terms: 16 times the sums' error
_FLAT = 1e-9  # of its terms: a smaller slope along a null vector, or entry of one, is the rounding of float64
_EXACTLY_FLAT = 1e-14  # the same for a slope along a null vector of double-double sums, which is rounded only once
_VARIES = 1e-7  # of a feature's norm: float64 cannot tell a smaller spread from none
_FEW_NULLS = 4  # so many dependences can each have a solve of their own


def each_target(gram: Gram, penalty: Penalty) -> Iterator[tuple[Gram, Penalty]]:
    """The Gram and the penalty of each target alone, since each has an active set of its own."""
    for own in np.arange(gram.targets.count)[:, None]:
        yield gram if gram.targets.count == 1 else gram.of_targets(own), penalty.of_targets(own)


@dataclass(frozen=True, eq=False)
class LassoObjective:
    """`½ Σ w (y - ŷ)² + ½ alpha × penalty + Σ l1 |coefficient|`, for sums with one target."""

    gram: Gram
    fit_intercept: bool
    penalty: Penalty
    alpha: float
    l1: np.ndarray
    positive: bool

    @cached_property
    def _spare_gram(self) -> DoubleDouble:
        return self.gram.augmented.copy()

    def equations(self, signs: np.ndarray, is_active: np.ndarray) -> NormalEquations:
        """The normal equations of the active features with these signs. The next call overwrites their Gram."""
        gram, layout = self.gram, self.gram.layout
        if self.l1[is_active].any():
            slopes = DoubleDouble.zeros(layout.width, 1)
            slopes.rounded[gram.expansion.design_columns[1:], 0] = self.l1 * signs * is_active * gram.scaling.gain[-1]
            matrix, moved = self._spare_gram, gram.scaling.scale_features(layout, slopes)
            matrix[:-1, -1] = matrix[-1, :-1] = gram.augmented[:-1, -1] - moved[:-1, 0]
            # A penalty decides between columns that differ only by their rounding.
            input_precision = gram.input_precision.copy()
            input_precision[gram.expansion.design_columns[1:][self.l1 > 0]] = 0.0
            gram = dataclasses.replace(gram, table=matrix, input_precision=input_precision)
        return NormalEquations(gram, self.fit_intercept, self.penalty, self.alpha, ~is_active)

    def coefficients(self, columns: DoubleDouble) -> np.ndarray:
        """The features' coefficients in the caller's units, from columns over the design columns."""
        gram = self.gram
        raw = gram.scaling.unscale_coefficients(gram.layout, columns)
        return raw.rounded[gram.expansion.design_columns[1:]] / gram.scaling.gain[-1]

    def null_directions(self, equations: NormalEquations) -> np.ndarray:
        """Rows of coefficients that change no prediction."""
        nulls = equations.null_directions()
        return np.zeros((0, len(self.l1))) if nulls is None else self.coefficients(nulls).T

    def negative_gradient(self, residuals: DoubleDouble) -> tuple[np.ndarray, np.ndarray]:
        """Minus the smooth part's gradient for each feature whose coefficient is 0, and a bound on its rounding."""
        gram, layout, design_columns = self.gram, self.gram.layout, self.gram.expansion.design_columns[1:]
        products = (residuals.T @ gram.augmented).T
        if self.fit_intercept and (self.penalty.factor[0] == 0 or self.penalty.scale is not None):
            products = products - gram.augmented[:, :1] / gram.augmented[0, 0] * products[0, 0]  # centred features
        gain = gram.scaling.gain[-1]
        negative_gradient = -gram.scaling.unscale_features(layout, products).rounded[design_columns, 0] / gain
        if self.alpha and self.penalty.mean.any():
            negative_gradient += self.alpha * self.penalty.roots(gram)[1:] ** 2 * self.penalty.mean[1:, 0]
        sizes = gram.scaling.move_bound(layout, layout.unscaled, gram.norms)[design_columns]
        return negative_gradient, _GRADIENT_ROUNDING * sizes * (gram.norms @ np.abs(residuals.rounded[:, 0])) / gain


@dataclass(frozen=True, eq=False)
class ActiveSetSolution:
    """The minimum over one set of features."""

    equations: NormalEquations
    residuals: DoubleDouble
    coefficients: np.ndarray
    quality: Quality
    is_optimal: bool = True
    n_steps: int = 1  # the systems that were solved to find it


class WorkingSet(Protocol):
    """A feasible point, and which of its coefficients are held at zero or at a bound."""

    point: np.ndarray

    def solve(self) -> None:
        """Find the step to the minimum over the coefficients that are not held."""

    def refuse(self, entering: int) -> tuple[str, ...] | None:
        """None if the step moves the coefficient that was just released. Otherwise, the features that kept it back."""

    def advance(self) -> bool:
        """Take the step, or as much as is feasible and hold the coefficient that stops it. True if it was all taken."""

    def kkt_violations(self) -> np.ndarray:
        """Each held coefficient's KKT violation, in units of its gradient's rounding. It is 0 where there is none."""

    def release(self, violations: np.ndarray) -> int:
        """Stop holding one of the coefficients that have a violation, and return its position."""

    def solution(self) -> ActiveSetSolution:
        """The minimum that the last step reached."""


def minimize(working: WorkingSet, most_entries: int) -> ActiveSetSolution:
    """The minimum, or the best point after `most_entries` coefficients have been released."""
    is_refused = np.zeros(len(working.point), bool)
    undecided: tuple[str, ...] = ()  # features that kept another back, by being dependent with it
    entering, n_steps = None, 0
    while True:
        working.solve()
        n_steps += 1
        if entering is not None:
            if (dependent := working.refuse(entering)) is None:
                is_refused[:] = False
                undecided = ()
            else:  # only rounding released it
                is_refused[entering] = True
                undecided += dependent
            entering = None
        if not working.advance():
            continue
        violations = np.where(is_refused, 0.0, working.kkt_violations())
        if not violations.any() or not most_entries:
            solved = working.solution()
            quality = Quality.worst([solved.quality, Quality(dependent=undecided)]) if undecided else solved.quality
            return dataclasses.replace(solved, quality=quality, is_optimal=not violations.any(), n_steps=n_steps)
        entering = working.release(violations)
        most_entries -= 1


def _along_dependence(
    l1: np.ndarray, nulls: np.ndarray, signs: np.ndarray, flat: float = _FLAT
) -> tuple[np.ndarray | None, bool]:
    """A direction that changes no prediction, does not raise the penalty and takes some signed coefficient to zero.

    Also whether the penalty is flat along it.
    """
    for direction in nulls:
        terms = l1 * signs * direction
        is_flat = abs(terms.sum()) <= flat * np.abs(terms).sum()
        if (signs * direction).any():
            is_reversed = (signs * direction).min() >= 0 if is_flat else terms.sum() > 0
            return -direction if is_reversed else direction, is_flat
    return None, False


def _first_zero(point: np.ndarray, signs: np.ndarray, direction: np.ndarray) -> tuple[float, int]:
    """How far along the direction a signed coefficient first reaches zero, and which."""
    shrinking = np.flatnonzero(signs * direction < 0)
    lengths = -point[shrinking] / direction[shrinking]
    return (lengths.min(), shrinking[lengths.argmin()]) if len(lengths) else (np.nan, -1)


@np.errstate(all="ignore")
def _thinned(objective: LassoObjective, nulls: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Follow each dependence in turn until a coefficient is zero, and eliminate that one from the others.

    This is in float64, so the result is only a better start, with the same signs.
    """
    used = np.flatnonzero(nulls.any(axis=0))
    scales = objective.gram.std[objective.gram.expansion.design_columns[1:]][used]
    columns, point, l1 = nulls.T[used], start[used], objective.l1[used]
    signs = np.sign(point) * ((l1 > 0) | objective.positive)
    for place, null in enumerate(columns.T):
        null[np.abs(null) * scales < _FLAT * np.abs(null * scales).max()] = 0.0
        if (direction := _along_dependence(l1, null[None], signs)[0]) is not None:
            length, leaving = _first_zero(point, signs, direction)
            point += length * direction
            point[leaving], signs[leaving] = 0.0, 0.0
            point[signs * point < 0] = 0.0
            later, moved = columns[:, place + 1 :], np.flatnonzero(direction)
            later[moved] -= np.outer(direction[moved] / direction[leaving], later[leaving])
    result = start.copy()
    result[used] = point
    return result if np.isfinite(point).all() else start


def _stuck(gram: Gram, is_violating: np.ndarray) -> tuple[str, ...]:
    """Features that vary, but by no more than their input's rounding, and so were never let in."""
    varies = (gram.scaled_spread > zero_margin(gram) * gram.rounding + _VARIES * gram.norms)[
        gram.expansion.design_columns[1:]
    ]
    return tuple(itertools.compress(gram.expansion.feature_names, is_violating & varies))


class SignedSet:
    """The `WorkingSet` of a lasso or a non-negative fit: the features that are in the model, each with its sign."""

    def __init__(self, objective: LassoObjective, start: np.ndarray, is_usable: np.ndarray) -> None:
        self._objective = objective
        self._is_usable = is_usable
        self._is_signed = (objective.l1 > 0) | objective.positive
        self.point = start.copy()
        self._signs = np.sign(start) * self._is_signed
        self._is_active = (self._signs != 0) | (is_usable & ~self._is_signed)
        self._is_rank_certain = True
        self._is_first = True

    def solve(self) -> None:
        objective = self._objective
        self._equations = equations = objective.equations(self._signs, self._is_active)
        nulls = objective.null_directions(equations) * self._is_active
        is_first, self._is_first = self._is_first, False
        self._has_step = not (is_first and len(nulls) > _FEW_NULLS)
        if not self._has_step:
            self.point = _thinned(objective, nulls, self.point)
            self._is_active &= (self.point != 0) | ~self._is_signed
            self._signs *= self._is_active
            self._is_rank_certain = equations.quality().is_rank_certain
            return
        flat = _EXACTLY_FLAT if objective.gram.is_extended else _FLAT
        direction, self._is_flat = _along_dependence(objective.l1, nulls, self._signs, flat)
        if direction is None:
            self._residuals = equations.residuals()
            self._goal = objective.coefficients(self._residuals)[:, 0] * self._is_active + 0.0
            self._direction, self._longest = self._goal - self.point, 1.0
        else:
            self._is_rank_certain &= equations.quality().is_rank_certain
            self._direction, self._longest = direction, np.inf
        require_in_range("A coefficient", self._direction)

    def refuse(self, entering: int) -> tuple[str, ...] | None:
        if not self._is_flat and self._signs[entering] * self._direction[entering] > 0:
            return None
        self._hold(entering)
        self._has_step = False
        return () if self._objective.l1[entering] else self._equations.quality().dependent

    def advance(self) -> bool:
        if not self._has_step:
            return False
        length, leaving = _first_zero(self.point, self._signs, self._direction)
        if length <= self._longest:
            self.point += length * self._direction
            self._hold(leaving)
            return False
        self.point = self._goal
        return True

    def kkt_violations(self) -> np.ndarray:
        objective = self._objective
        self._descent, rounding = objective.negative_gradient(self._residuals)
        slopes = self._descent if objective.positive else np.abs(self._descent)
        excess = slopes - objective.l1 * (1 + _TIE) - rounding
        self._is_violating = excess > 0
        may_enter = self._is_violating & self._is_usable & ~self._is_active
        return np.divide(excess, rounding + TINY, out=np.zeros(len(excess)), where=may_enter)

    def release(self, violations: np.ndarray) -> int:
        entering = int(violations.argmax())
        self._is_active[entering] = True
        self._signs[entering] = np.sign(self._descent[entering])
        return entering

    def solution(self) -> ActiveSetSolution:
        stuck = () if self._is_usable.all() else _stuck(self._objective.gram, self._is_violating & ~self._is_usable)
        own = Quality(dependent=stuck, is_rank_certain=self._is_rank_certain)
        quality = Quality.worst([self._equations.quality(), own])
        return ActiveSetSolution(self._equations, self._residuals, self.point, quality)

    def _hold(self, position: int) -> None:
        self.point[position] = self._signs[position] = 0.0
        self._is_active[position] = False
