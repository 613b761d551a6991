"""Finish a lasso or a non-negative fit exactly: solve on the nonzero features, and change them until none wants to.

With the signs held, the absolute values are a linear term, which only moves the features' products with the target.
So each step is `NormalEquations`, with its frame, its precision and its estimate of the error.
"""

import dataclasses
import itertools
from dataclasses import dataclass

import numpy as np

from ..._kernels.rows.tile import GAIN
from ..basis.faults import require_in_range
from ..basis.frame import move_bound, move_coefficients, move_features
from ..data.pair import Pair
from ..passes.sums import Sums
from .prior import Prior
from .solution import Quality
from .solver import NormalEquations

_TIE = 1e-12  # a gradient this close to its penalty is equal to it
_GRADIENT_ROUNDING = 2.0**-98


@dataclass(frozen=True, eq=False)
class Objective:
    """`½ Σ w (y - ŷ)² + ½ alpha × prior + Σ l1 |coefficient|`, for sums with one target."""

    sums: Sums
    fit_intercept: bool
    prior: Prior
    alpha: float
    l1: np.ndarray
    positive: bool

    def equations(self, signs: np.ndarray, is_active: np.ndarray) -> NormalEquations:
        sums, layout = self.sums, self.sums.layout
        if self.l1[is_active].any():
            slopes = Pair.zeros(layout.width, 1)
            slopes.rounded[sums.expansion.slots[1:], 0] = self.l1 * signs * is_active * sums.frame[GAIN, -1]
            gram = sums.gram.copy()
            moved = move_features(layout, layout.raw_frame, sums.frame, slopes)
            gram[:-1, -1] = gram[-1, :-1] = gram[:-1, -1] - moved[:-1, 0]
            sums = dataclasses.replace(sums, gram=gram)
        return NormalEquations(sums, self.fit_intercept, self.prior, self.alpha, ~is_active)

    def coefficients(self, columns: Pair) -> np.ndarray:
        """The features' coefficients in the caller's units, from columns over the slots."""
        sums = self.sums
        raw = move_coefficients(sums.layout, sums.frame, sums.layout.raw_frame, columns)
        return raw.rounded[sums.expansion.slots[1:]] / sums.frame[GAIN, -1]

    def pulls(self, residuals: Pair) -> tuple[np.ndarray, np.ndarray]:
        """Minus the smooth part's gradient for each feature whose coefficient is 0, and a bound on its rounding."""
        sums, layout, slots = self.sums, self.sums.layout, self.sums.expansion.slots[1:]
        products = sums.gram @ residuals
        if self.fit_intercept and (self.prior.factor[0] == 0 or self.prior.scale is not None):
            products = products - sums.gram[:, :1] / sums.gram[0, 0] * products[0, 0]  # centred features
        gain = sums.frame[GAIN, -1]
        pulls = -move_features(layout, sums.frame, layout.raw_frame, products).rounded[slots, 0] / gain
        if self.alpha and self.prior.mean.any():
            pulls += self.alpha * self.prior.roots(sums)[1:] ** 2 * self.prior.mean[1:, 0]
        sizes = move_bound(layout, sums.frame, layout.raw_frame, sums.norms)[slots]
        return pulls, _GRADIENT_ROUNDING * sizes * (sums.norms @ np.abs(residuals.rounded[:, 0])) / gain


@dataclass(frozen=True, eq=False)
class Vertex:
    """The minimum over one set of features."""

    equations: NormalEquations
    residuals: Pair
    coefficients: np.ndarray
    quality: Quality
    is_optimal: bool


def _along_dependence(
    objective: Objective, equations: NormalEquations, signs: np.ndarray, is_active: np.ndarray
) -> tuple[np.ndarray | None, bool]:
    """A direction that changes no prediction, does not raise the penalty and takes some signed coefficient to zero.

    Also whether the penalty is flat along it.
    """
    nulls = equations.null_directions()
    for direction in () if nulls is None else objective.coefficients(nulls).T * is_active:
        terms = objective.l1 * signs * direction
        is_flat = abs(terms.sum()) <= 1e-9 * np.abs(terms).sum()
        if (signs * direction).any():
            is_reversed = (signs * direction).min() >= 0 if is_flat else terms.sum() > 0
            return -direction if is_reversed else direction, is_flat
    return None, False


def _stuck(sums: Sums, is_pulling: np.ndarray) -> tuple[str, ...]:
    """Features that vary, but by no more than their input's rounding, and so were never let in."""
    varies = (sums.frame_spread > 4 * sums.rounding + 1e-7 * sums.norms)[sums.expansion.slots[1:]]
    return tuple(itertools.compress(sums.expansion.feature_names, is_pulling & varies))


def minimize(objective: Objective, start: np.ndarray, is_usable: np.ndarray, most_entries: int) -> Vertex:
    """Descend from the coefficients `start`, letting in at most `most_entries` more features."""
    is_signed = (objective.l1 > 0) | objective.positive
    point, signs = start.copy(), np.sign(start) * is_signed
    is_active = (signs != 0) | (is_usable & ~is_signed)
    is_refused, entering, is_rank_certain = ~is_usable, -1, True
    while True:
        equations = objective.equations(signs, is_active)
        direction, is_flat = _along_dependence(objective, equations, signs, is_active)
        reach = np.inf
        if direction is None:
            residuals = equations.residuals()
            goal = objective.coefficients(residuals)[:, 0] * is_active + 0.0
            direction, reach = goal - point, 1.0
        else:
            is_rank_certain &= equations.quality().is_rank_certain
        require_in_range("A coefficient", direction)
        if entering >= 0 and (is_flat or signs[entering] * direction[entering] <= 0):  # only rounding drew it in
            is_refused[entering], is_active[entering], signs[entering], entering = True, False, 0.0, -1
            continue
        if entering >= 0:
            is_refused, entering = ~is_usable, -1

        shrinking = np.flatnonzero(signs * direction < 0)
        lengths = -point[shrinking] / direction[shrinking]
        if len(lengths) and lengths.min() <= reach:
            point += lengths.min() * direction
            leaving = shrinking[lengths.argmin()]
            point[leaving], signs[leaving], is_active[leaving] = 0.0, 0.0, False
            continue

        point = goal
        pulls, rounding = objective.pulls(residuals)
        excess = (pulls if objective.positive else np.abs(pulls)) - objective.l1 * (1 + _TIE) - rounding
        wanting = np.flatnonzero((excess > 0) & ~is_active & ~is_refused)
        if not len(wanting) or not most_entries:
            quality = equations.quality()
            quality = dataclasses.replace(quality, is_rank_certain=quality.is_rank_certain and is_rank_certain)
            if not is_usable.all():
                quality = dataclasses.replace(
                    quality, dependent=quality.dependent + _stuck(objective.sums, (excess > 0) & ~is_usable)
                )
            return Vertex(equations, residuals, point, quality, not len(wanting))
        entering = int(wanting[np.argmax(excess[wanting] / (rounding[wanting] + 1e-300))])  # per unit of norm
        is_active[entering], signs[entering], most_entries = True, np.sign(pulls[entering]), most_entries - 1
