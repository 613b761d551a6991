"""Solve the normal equations, estimate the digits that were lost, and win them back from the rows where that pays."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..._kernels.solve.equations import (
    DISTURBANCE,
    ERROR,
    LARGEST,
    RESPONSE,
    RSS_ERROR,
    bound_errors,
    is_signal_strong,
    unscale_rss,
    write_sides,
)
from ..basis.bands import bands_of
from ..data.double_double import DoubleDouble
from ..linalg.elimination import last_dependent, unit_scales
from ..linalg.factorization import factorize
from ..linalg.float_cholesky import probes
from ..linalg.rounding import TINY, UNIT_ROUNDOFF
from ..passes.gram import EXTENDED_ERROR, FAST_ERROR, Gram
from ..passes.rows import Reread
from .combinations import EXTENDED_MARGIN, products_with, term_sizes, weighted_norms
from .penalty import Penalty
from .solution import GOAL, SPREAD_GOAL, Quality, Solution
from .system import Equalities, reduced_system

_FLOAT_NOISE = 2.0**-51  # of a float64 residual, against the sum of its terms' sizes
WELL_CONDITIONED = 1e-12  # the sums' error times the squared condition number: that is, up to about 50
_MOST_REFINABLE = 1e-6  # sensitivity: one step of refinement multiplies the error by it, which must reach the goal
_WEAK_SIGNAL = 1e-4  # of the target's norm: smaller coefficients need the fuller bound, which counts cancellation
_INVOLVED = 1e-7  # of a null vector's largest standardised entry: features with less are not named as dependent
_CANCELLED = 1e-13  # of the terms of a null vector's intercept: less is their rounding


class NormalEquations:
    """The minimiser of `Σ w (y - ŷ)² + alpha × penalty`, and the one of least norm if there are several.

    `zero` marks features whose coefficient must be 0, and `equalities` go with it. `rss` is each target's residual
    sum of squares.

    Given a `drop_order` of the features' positions, one that the intercept and those before it explain gets the
    coefficient 0 instead, and is marked in `dropped`. With `skips_redundant`, which is for plain least squares,
    only `in_callers_units` can turn the scaling's vectors into coefficients: see `Redundancies`.
    """

    def __init__(
        self,
        gram: Gram,
        fit_intercept: bool,
        penalty: Penalty | None = None,
        alpha: float = 0.0,
        zero: np.ndarray | None = None,
        equalities: Equalities | None = None,
        drop_order: Sequence[int] | None = None,
        skips_redundant: bool = False,
    ) -> None:
        self.gram, self.fit_intercept, self._zero = gram, fit_intercept, zero
        self.dropped = np.zeros(gram.expansion.n_features, bool)
        self._is_rank_certain = True
        while True:
            self.system = reduced_system(gram, fit_intercept, penalty, alpha, self._zero, equalities, skips_redundant)
            self._factorize()
            if drop_order is None or not (dependent := self._last_dependent(drop_order)):
                break
            self.dropped[dependent] = True
            self._zero = self.dropped if zero is None else self.dropped | zero
        self._solve()

    def _factorize(self) -> None:
        system = self.system
        self.factor = factor = system.factorize()
        self._nulls = self._with_targets(factor.null_space()) if factor.rank < system.size else None
        if self._nulls is not None and not self.gram.is_extended and system.noise[factor.order[factor.rank :]].any():
            self._is_rank_certain = False

    def _solve(self) -> None:
        """Solve for the targets, and for probes of the size of the sums' rounding, whose solutions bound the error."""
        gram, system = self.gram, self.system
        size, count = system.size, gram.targets.count
        own_probes = probes(size)
        solved = np.zeros((2, size + count, count + own_probes.shape[1]))
        write_sides(system.cells.packed(), system.noise, own_probes, solved)
        solved[:, :size] = self.factor.solve(DoubleDouble(solved[:, :size]), n_rough=own_probes.shape[1]).parts
        self._solved = DoubleDouble(solved)  # a column for each target, and then the responses to the probes
        design = system.variables.to_design(self._solved)
        self._residuals = DoubleDouble(design.parts[:, :, :count].copy())
        self._rss = products_with(gram, self._residuals)[1]

        shown, spread, norms = design, gram.scaled_spread, gram.norms
        self._raw: DoubleDouble | None = None  # the solution in the caller's units, if that is at hand
        if len(gram.layout.products):
            shown = self._raw = self.in_callers_units(design)
            spread = gram.std * norms[0]
        bounds = np.empty((5, count))
        self._sensitivity = bound_errors(
            system.noise, system.disturbing, solved, gram.rounding, design.parts, spread, shown.packed(), bounds
        )
        self._rss_error = bounds[RSS_ERROR]
        is_strong = is_signal_strong(bounds[LARGEST], norms, _WEAK_SIGNAL)
        self._error = bounds[ERROR] if is_strong else self._weak_signal_errors(bounds, spread)

    @property
    def _unknowns(self) -> DoubleDouble:
        return self._solved[:, : self.gram.targets.count]

    def for_all_targets(self, gram: Gram) -> tuple[Solution, Quality, np.ndarray] | None:
        """The solution, quality and `rss` of every target of `gram`, of which these equations have only some.

        Each target is then only a right-hand side. It is None unless the unknowns are simply the independent design
        columns, and every signal is strong enough for the plain bound. The penalty must shrink towards zero.
        """
        system, size = self.system, gram.layout.size
        is_simple = self.fit_intercept and system.size == self.factor.rank == size and not system.variables.steps
        if not is_simple or len(gram.layout.products):
            return None
        unknowns, spread = self.factor.solve(gram.xy), gram.scaled_spread[:size, None]
        largest = np.abs(spread * unknowns.rounded).max(axis=0)
        if not is_signal_strong(largest, gram.norms, _WEAK_SIGNAL):
            return None
        own_noise = np.hypot(gram.rounding[size:], math.sqrt(EXTENDED_ERROR) * gram.norms[size:])
        disturbance = np.hypot(weighted_norms(system.noise[:size], unknowns), own_noise)
        response = np.hypot.reduce(
            spread * self._solved.rounded[:size, self.gram.targets.count :], axis=1, initial=0.0
        ).max()
        gains, features = gram.scaling.gain[size:], gram.scaling.take(slice(size))
        rss, rss_error = np.zeros(0), 0.0
        if not system.is_penalized:
            squares = (gram.yy - (unknowns * gram.xy).column_sums()).rounded
            if not (squares > disturbance**2).all():
                return None
            with np.errstate(over="ignore"):
                rss = (np.sqrt(squares) / gains) ** 2
                rss_error = float((disturbance**2 / squares).max())
        factors = DoubleDouble(unknowns.parts / gains)
        factors[0] = factors[0] + gram.scaling.shift[size:]
        coefficients = features.unscale_coefficients(gram.expansion.layout(0), factors).rounded
        coefficients = coefficients[gram.expansion.design_columns].T.copy()
        solution = Solution(gram.expansion, gram.targets, features, factors.rounded.T.copy(), coefficients)
        return solution, Quality(float((response * disturbance / largest).max()), rss_error), rss

    @property
    def rank(self) -> int:
        """The number of independent features, apart from the intercept."""
        return self.factor.rank - self.fit_intercept

    @property
    def residual_norms(self) -> np.ndarray:
        """The roots of `rss`, which stay finite where that overflows."""
        return self._unscaled_rss()[0]

    @property
    def rss(self) -> np.ndarray:
        return self._unscaled_rss()[1]

    def _unscaled_rss(self) -> np.ndarray:
        out = np.empty((2, len(self._rss)))
        unscale_rss(self._rss, self._rss_error, self.gram.scaling.table, out)
        return out

    def quality(self, *, residual: bool = False, covariance: bool = False, is_last: bool = True) -> Quality:
        """The estimated errors of the coefficients, and of the other results that the caller will use.

        In double-double, a residual sum below its error bound is as small as the rounding of y, and counts as 0. One
        that only has too few digits calls for a better pass, unless this pass `is_last`.
        """
        rss_error = 0.0
        if residual and not (self.gram.is_extended and is_last):
            for rss, error in zip(self._rss.tolist(), self._rss_error.tolist(), strict=True):
                if rss > error or not self.gram.is_extended:
                    rss_error = max(error / max(rss, error + TINY), rss_error)
        return Quality(
            _largest(self._error),
            rss_error,
            self._sensitivity if covariance else 0.0,
            self._dependent_names(),
            self._is_rank_certain,
        )

    def solution(self) -> Solution:
        is_zero, residuals = None, self.residuals()
        if not self.fit_intercept or self._zero is not None:
            is_zero = np.zeros(len(self.gram.expansion.design_columns), bool)
            is_zero[0], is_zero[1:] = not self.fit_intercept, False if self._zero is None else self._zero
        raw = self._raw if self._raw is not None and self._nulls is None else self.in_callers_units(residuals)
        return Solution.from_residuals(self.gram, residuals, is_zero, raw)

    def residuals(self) -> DoubleDouble:
        """The solution as a column per target over the scaling's design columns, with -1 at the target."""
        return self._least_norm(self._residuals)

    def null_directions(self) -> DoubleDouble | None:
        """Columns over the scaling's design columns that change neither a prediction nor the penalty, if any do."""
        return self._clean_nulls()

    def inverse_root(self) -> DoubleDouble:
        """Columns over the scaling's design columns that make orthonormal features.

        With an intercept, the first is constant.
        """
        return self._least_norm(self.system.variables.to_design(self._with_targets(self.factor.inverse_root())))

    def covariance_roots(self) -> tuple[np.ndarray, np.ndarray]:
        """R with `R Rᵀ` the coefficients' covariance at unit noise: in the scaling, and in the caller's units."""
        gram = self.gram
        root = self.inverse_root()
        raw = self.in_callers_units(root).rounded[gram.expansion.design_columns]
        raw[0] *= self.fit_intercept
        return root.rounded[: gram.layout.size], raw

    def condition(self) -> float:
        """The condition number of the independent columns, centred and scaled to unit norm in the scaling."""
        first, rank = int(self.fit_intercept), self.factor.rank
        upper = self.factor.root().rounded[first:, self.factor.order[first:rank]]
        return float(np.linalg.cond(upper / np.linalg.norm(upper, axis=0))) if upper.size else 1.0

    def improve(self, reread: Reread | None, *, residual: bool = False, covariance: bool = False) -> None:
        """Read the rows once more, if that is needed and should be enough to reach the goal.

        Residuals taken from the rows do not square the condition number. The same pass settles whether columns that
        looked dependent are: a full set of dummies never needs the extended pass.
        """
        if reread is None or self.gram.is_extended:
            return
        if self._sensitivity < WELL_CONDITIONED and self.quality(residual=residual, covariance=covariance).meets_goal:
            return
        system, gram, count = self.system, self.gram, self.gram.targets.count
        nulls = None if self._is_rank_certain else self._nulls
        if self._sensitivity > (SPREAD_GOAL if covariance or nulls is not None else _MOST_REFINABLE):
            return
        if nulls is not None and (system.is_penalized or nulls.shape[1] > system.size / 2):
            return
        # Rows may be repeated, so their rounding errors are taken to add up, not to average out.
        terms = term_sizes(gram, self._residuals) + TINY
        left = np.sqrt(np.abs(self._rss) + self._rss_error)
        error = self._error * self._sensitivity
        error += self._error * _FLOAT_NOISE / math.sqrt(self._sensitivity * FAST_ERROR + TINY) / 2
        rss_error = _FLOAT_NOISE / 2 * terms * left
        # A weak signal leaves large residuals, whose products need double-double. That beats a whole Gram in it
        # for a few residuals among many dense columns.
        rounded_error = error + self._error * left / terms / 4
        n_residuals = count + (0 if nulls is None else nulls.shape[1])
        may_be_exact = len(gram.layout.products) and not bands_of(gram.layout) and 4 * n_residuals <= gram.layout.size
        is_exact = may_be_exact and rounded_error.max() > GOAL
        error = error if is_exact else rounded_error
        if error.max() > GOAL or (residual and (rss_error > SPREAD_GOAL * self._rss).any()):
            return

        vectors = self._unknowns if nulls is None else DoubleDouble.join([self._unknowns, nulls], axis=1)
        tried = system.variables.to_design(vectors).rounded
        squares, found = reread.exactly(tried.T) if is_exact else reread(tried.T)
        products = DoubleDouble.of(found)
        missed = system.variables.from_design((products - DoubleDouble.of(tried.T) @ gram.augmented).T)
        gradients = (vectors.T @ system.matrix()).T + missed
        vectors = vectors - self._with_targets(self.factor.solve(gradients[: system.size]))
        change = system.variables.to_design(vectors) - tried
        squares = squares + 2 * (change.rounded * products.rounded.T).sum(axis=0) + products_with(gram, change)[1]

        self._solved[:, :count] = vectors[:, :count]
        self._rss = squares[:count]
        self._raw = None
        self._residuals = system.variables.to_design(self._unknowns)
        self._error = error
        self._rss_error = rss_error
        if nulls is not None:
            self._nulls = vectors[:, count:]
            self._is_rank_certain = bool((squares[count:] <= self._null_tolerances(self._nulls) ** 2).all())

    def _last_dependent(self, order: Sequence[int]) -> list[int]:
        """The features that those before them in `order` explain."""
        if self._nulls is None:
            return []
        order = [feature for feature in order if not self.dropped[feature]]
        gram, system, design_columns = self.gram, self.system, self.gram.expansion.design_columns[1:][order]
        root = system.variables.to_design(self._with_targets(self.factor.inverse_root()))
        nulls = system.variables.to_design(self._nulls).copy()
        # A null vector leaves up to its floor, and that much in the columns moves a coefficient by its standard error.
        floors = system.floor().sum(axis=0) @ np.abs(self._nulls.rounded[: system.size])
        errors = np.outer(np.hypot.reduce(root.rounded, axis=1), floors)
        is_noise = np.abs(nulls.rounded) <= errors
        nulls.parts[:, is_noise] = errors[is_noise] = 0.0
        errors = gram.scaling.unscale_coefficient_bound(gram.layout, errors)
        return [
            order[row]
            for row in last_dependent(self.in_callers_units(nulls).rounded[design_columns], errors[design_columns])
        ]

    def _with_targets(self, vectors: DoubleDouble) -> DoubleDouble:
        size, count = vectors.shape
        result = np.zeros((2, size + self.gram.targets.count, count))
        result[:, :size] = vectors.parts
        return DoubleDouble(result)

    def in_callers_units(self, vectors: DoubleDouble) -> DoubleDouble:
        """Columns over the scaling's design columns, as the caller's coefficient of each design column."""
        raw, redundancies = self.gram.scaling.unscale_coefficients(self.gram.layout, vectors), self.system.redundancies
        return raw if redundancies is None else redundancies.moved(raw)

    def _weak_signal_errors(self, bounds: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """The ERROR of `bound_errors`, where small coefficients may be differences of large terms."""
        gram, size = self.gram, self.gram.layout.size
        response = float(bounds[RESPONSE, 0])
        # Coefficients that are no more than the rounding of y would give have no digits to speak of.
        scale = float(np.max(gram.rounding / (gram.norms + TINY))) + TINY
        largest = np.maximum(bounds[LARGEST], UNIT_ROUNDOFF * gram.norms[size:] * min(1.0, response / scale))
        terms = self.system.variables.term_sizes(self._unknowns.rounded)
        if len(gram.layout.products):
            terms = gram.scaling.unscale_coefficient_bound(gram.layout, terms)
        cancelled = EXTENDED_ERROR * (spread[:size, None] * terms[:size]).max(axis=0) if response else 0.0
        return (response * bounds[DISTURBANCE] + cancelled) / (largest + TINY)

    def _null_tolerances(self, nulls: DoubleDouble) -> np.ndarray:
        return (self.system.input_rounding + _FLOAT_NOISE * self.system.norms()) @ np.abs(nulls.rounded)

    def _clean_nulls(self) -> DoubleDouble | None:
        """The null vectors over the design columns, without entries that are only rounding.

        Left in, such an entry on a column of small scale would count for much in the caller's norm.
        """
        if self._nulls is None:
            return None
        nulls, dependent = self._nulls.copy(), self.factor.order[self.factor.rank :]
        is_noise = self.system.norms()[:, None] * np.abs(nulls.rounded) <= self._null_tolerances(nulls)
        is_noise[dependent, np.arange(len(dependent))] = False
        nulls.parts[:, is_noise] = 0.0
        return self.system.variables.to_design(nulls)

    def _dependent_names(self) -> tuple[str, ...]:
        if self._nulls is None:
            return ()
        return tuple(itertools.compress(self.gram.expansion.feature_names, self.unidentified()[1:]))

    def unidentified(self) -> np.ndarray:
        """For the intercept and each feature, whether other values of its coefficient would fit just as well."""
        nulls, gram = self._clean_nulls(), self.gram
        if nulls is None:
            return np.zeros(len(gram.expansion.design_columns), bool)
        entries, std = np.abs(self.in_callers_units(nulls).rounded), gram.std[:, None]
        sizes = entries * std
        involved = (sizes > _INVOLVED * sizes.max(axis=0)) | ((entries > 0) & (std == 0))
        cancelled = _INVOLVED * sizes.max(axis=0) + _CANCELLED * np.abs(gram.mean.rounded) @ entries
        involved[0] = (entries[0] > cancelled) & self.fit_intercept
        return involved.any(axis=1)[gram.expansion.design_columns]

    def _least_norm(self, vectors: DoubleDouble) -> DoubleDouble:
        """Move each column along the null vectors to where the caller's coefficients, bar the intercept, are least."""
        nulls = self._clean_nulls()
        if nulls is None:
            return vectors
        features = self.gram.expansion.design_columns[1:]
        directions = self.in_callers_units(nulls)[features]
        gains = unit_scales(np.abs(directions.rounded).max(axis=0))
        directions, nulls = DoubleDouble(directions.parts * gains), DoubleDouble(nulls.parts * gains)
        gram = directions.T @ directions
        floor = np.outer([0.0, EXTENDED_MARGIN], np.sqrt(EXTENDED_ERROR * gram.rounded.diagonal()))
        return vectors - nulls @ factorize(gram, floor).solve(directions.T @ self.in_callers_units(vectors)[features])


def _largest(values: np.ndarray) -> float:
    return float(values[0] if len(values) == 1 else values.max())  # NumPy's reductions are slow to start
