"""The program that `solve_batch` runs: one small regression, from its Gram about an anchor to the caller's units."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..._kernels.many.batch import (
    ANCHOR,
    CONDITION,
    COUNT,
    EMPTY,
    FADED,
    FADED_SQUARES,
    GRAM,
    ONE,
    ROUNDING,
    SCALE,
    ZERO,
)
from ..basis.expansion import Expansion
from ..basis.scaling import Scaling
from ..basis.terms import Indicators
from .assembler import Assembler, Rows
from .shape import LevelPart, Method, hidden_columns, level_parts

# By whether a fit is in double-double. Its relative error is about CONDITION times the rounding, 1e-16 or 1e-32.
SURE_CONDITION = {False: 1e5, True: 1e21}  # ten digits
MOST_CONDITION = {False: 1e5, True: 1e23}  # beyond it, float64 hands over, and double-double calls the fit singular
_RESIDUAL_WEIGHT = 1e-2  # of a residual sum's cancellation in CONDITION: it needs eight digits, not ten
_LEAST_SPREAD = {False: 1e-12, True: 1e-28}  # of a column's squares: added to their centred sum, it outweighs rounding
_NO_SIGNAL = 1e-20  # of a target's variance: a fit that explains less is judged as if it explained this
_LEAST_DIVISOR = 1e-200  # added to a divisor that may be zero, it leaves room for the dividend


class Regression(Assembler):
    """Least squares by `G = Vᵀ D V`, with V unit upper triangular. That serves every target: `aim` solves for one, and
    the other methods then add what a caller wants of it.

    CONDITION is `Σ G_jj (G⁻¹)_jj`, about the squared condition number, and more where a target's own rounding costs
    digits. ROUNDING reaches 1 where rounding in the input could explain a combination of columns. EMPTY is not finite
    if a column is zero, unless it is hidden or dropped.

    Each fit codes its categories as it would alone: it leaves out the levels that it lacks, whatever other fits have.
    """

    def __init__(
        self,
        expansion: Expansion,
        scaling: Scaling,
        input_precision: np.ndarray,
        method: Method,
        is_extended: bool,
        *,
        is_faded: bool = False,
        needs_all_rows: bool = True,
    ) -> None:
        """Write the instructions that factor the Gram.

        If `is_faded`, the rows FADED and FADED_SQUARES hold the sums of the decays. `needs_all_rows` refuses a fit with
        fewer rows than coefficients.
        """
        layout = expansion.layout(len(scaling) - expansion.layout(0).size)
        width, size = layout.width, layout.size
        super().__init__(ANCHOR + GRAM * width)
        self.is_extended = is_extended
        self._method = method
        self._layout = layout
        self._shown = expansion.design_columns
        self._first, self._gram = int(not method.fit_intercept), self.rows(size + 1, width)  # where the kernels put it
        first = self._first
        gram = self._gram
        hidden = hidden_columns(expansion)
        self.anchor, self._following, self._cancelled = ANCHOR + np.arange(GRAM * width).reshape(GRAM, width)
        self._gains = scaling.whole_gains(layout)
        self._is_faded, self._n_hidden = is_faded, len(hidden)
        self._present: dict[int, int] = {}  # by an indicator's column: 1 if the fit has rows of its level, or else 0
        self._used_levels: dict[Indicators, list[int]] = {}
        self._used = {design_column: self._all_used(parts) for design_column, parts in level_parts(expansion).items()}
        self._required_levels = method.required_levels(expansion)

        self._squares = gram.diagonal()[:size]
        self._spare = self.rows(size)
        self._is_anchored = method.is_anchored(expansion)
        # Without an anchor, a constant column has a spread of mere rounding. Double-double resolves any real one.
        self._is_centered = self._is_anchored or not is_extended
        spreads = self._spreads()
        for design_column in range(1, size) if method.alpha else ():
            self.dot(
                SCALE,
                self._penalty(design_column),
                gram[design_column, design_column],
                gram[design_column, design_column],
            )
        for design_column in hidden:
            for row in (*gram[:design_column, design_column], *gram[design_column, design_column + 1 :]):
                self.dot((), (), ZERO, row)
            self.dot(ONE, ONE, into=gram[design_column, design_column])
            self.dot((), (), ZERO, self._cancelled[design_column])
        input_roundings = self.rows(size)  # the square of what rounding may have added to each column
        for design_column in () if method.alpha else np.intersect1d(np.flatnonzero(input_precision), self._shown):
            square = self.dot(
                self.dot(self.anchor[design_column], gram[0, 0]),
                self.anchor[design_column],
                self._squares[design_column],
            )
            self.dot(square, self.constant(input_precision[design_column] ** 2), into=input_roundings[design_column])
        self._factorize(input_roundings)
        self._variances = self.rows(size)  # the diagonal of G⁻¹ = V⁻¹ D⁻¹ V⁻ᵀ
        for j in range(first, size):
            self._weighted_squares(self._inverse[j], j, self._variances[j])
        self.dot(self._squares[first:], self._variances[first:], into=CONDITION)
        self.dot(self._cancelled[1:size], self._variances[1:], CONDITION, CONDITION)
        self.dot(input_roundings[first:], self._variances[first:], into=ROUNDING)
        checked = range(first, 1 if method.drops else size)
        for design_column in checked:
            unused = self.less(ONE, ONE, self._used[design_column]) if design_column in self._used else ZERO
            self.reciprocal(
                self.dot(unused, ONE, self._squares[design_column]) if unused != ZERO else self._squares[design_column],
                self._spare[design_column],
            )
        self.dot(self._spare[checked], ONE, into=EMPTY)
        if self._used and needs_all_rows and not method.alpha:
            needed = self.constant(len(self._shown) - first - len(self._used) - 0.5)
            for used in self._used.values():
                needed = self.dot(used, ONE, needed)
            self.dot(self.reciprocal(self.is_above(COUNT, needed)), ONE, EMPTY, EMPTY)
        self._prepare_target_check(*spreads)
        self._mixing: dict[int, np.ndarray] = {}
        if self._is_anchored:
            self._mixing = self._mixings([self.less(ZERO, ONE, row) for row in self.anchor[1:size]])  # to the origin
        if not is_extended and len(layout.products) and self._mixing:  # moving powers to the origin magnifies errors
            for j in self._mixing.keys() - {0}:
                self.dot(self._squares[j], self._callers_variances[j], CONDITION, CONDITION)

    def _spreads(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's sum of squares as it was summed, and about its mean. No penalty may have been added yet."""
        gram = self._gram
        squares, centered = self.rows(2, self._layout.size)
        inverse_weight, floor = self.reciprocal(gram[0, 0]), self.constant(_LEAST_SPREAD[self.is_extended])
        for j in self._shown[1:]:
            self.dot(gram[j, j], ONE, self._cancelled[j], squares[j])
            self.dot(squares[j], floor, gram[j, j], centered[j])
            if self._is_centered:
                self.less(centered[j], gram[0, j], self.dot(gram[0, j], inverse_weight), into=centered[j])
        return squares, centered

    def _prepare_target_check(self, squares: np.ndarray, centered: np.ndarray) -> None:
        """Write the part of `_check_target` that all targets share. docs/numerics.md derives the test."""
        as_summed, about_mean = (self.dot(own[1:], self._variances[1:]) for own in (squares, centered))
        self._needed_signal = self.scaled(as_summed, SURE_CONDITION[self.is_extended] ** -2)
        self._least_signal = self.scaled(about_mean, _NO_SIGNAL)
        inverse = self.reciprocal(self.dot(self.constant(_LEAST_DIVISOR), ONE, about_mean))
        self._signal_weights = self.rows(len(centered))
        for j in self._shown[1:]:
            self.dot(centered[j], inverse, into=self._signal_weights[j])

    def _check_target(self, target_squares: int, coefficient_squares: np.ndarray) -> None:
        """Raise CONDITION past its sure limit if the rounding of the target's products could cost a tenth digit."""
        needed = self.dot(target_squares, self._needed_signal)
        shortfall = self.less(needed, self._signal_weights[1:], coefficient_squares[1:])
        if self.is_extended:  # slopes that are exactly zero have no digits to lose
            shortfall = self.less(shortfall, self._least_signal, self._total if self._is_centered else target_squares)
        beyond_sure = self.constant(2 * SURE_CONDITION[self.is_extended])
        self.dot(self.is_above(shortfall, ZERO), beyond_sure, CONDITION, CONDITION)

    def _levels_used(self, leaf: Indicators, design_columns: Sequence[int]) -> list[int]:
        """For each level, 1 if the fit has a coefficient for it. Its first level stands in for a lost reference."""
        for design_column in set(design_columns) - self._present.keys():
            anchor = self.anchor[design_column]  # which is one of the fit's own rows
            square = self.dot(anchor, anchor, self._gram[design_column, design_column])
            self._present[design_column] = self.is_above(square, ZERO)
        used = [self._present[design_column] for design_column in design_columns]
        if leaf.dropped and (leaf.reference is None or self._method.fit_intercept):
            is_lost = self.less(ONE, ONE, used[leaf.dropped[0]])
            for level, present in enumerate(used):
                stands_in = self.dot(is_lost, present)
                used[level], is_lost = self.less(present, ONE, stands_in), self.less(is_lost, ONE, stands_in)
        return used

    def _all_used(self, parts: list[LevelPart]) -> int:
        """1 if the fit uses all of a feature's levels, and otherwise 0."""
        result = ONE
        for leaf, level, design_columns in parts:
            if leaf not in self._used_levels:
                self._used_levels[leaf] = self._levels_used(leaf, design_columns)
            result = self.dot(result, self._used_levels[leaf][level])
        return result

    def _penalty(self, design_column: int) -> int:
        return self.constant(self._method.alpha * self._gains[design_column] ** 2)

    def _factorize(self, input_roundings: np.ndarray) -> None:
        """Write the instructions for V, D⁻¹, and V⁻¹ above its diagonal. The rows hold -V⁻¹, which saves a sign."""
        first, size, gram = self._first, self._layout.size, self._gram
        self._unit, self._inverse, self._inverse_pivots = self.rows(size, size), self.rows(size, size), self.rows(size)
        unit, floors = self._unit, self.rows(size)
        self._kept: dict[int, int] = {}  # 0 where a design column is dropped, and otherwise 1
        for j in range(first, size):
            for i in reversed(range(first, j)):
                self.less(unit[i, j], unit[i, i + 1 : j], self._inverse[i + 1 : j, j], into=self._inverse[i, j])
            pivot = self.less(gram[j, j], unit[first:j, j], gram[first:j, j])
            if self._method.drops and self.is_extended:
                self.dot(self._squares[j], self.constant(1 / MOST_CONDITION[True]), input_roundings[j], floors[j])
            if j in self._used or (self._method.drops and j and j in self._shown):
                kept = self._is_kept(j, pivot, floors) if self._method.drops else ONE
                self._kept[j] = kept = self.dot(kept, self._used[j]) if j in self._used else kept
                pivot = self.dot(kept, pivot, self.less(ONE, ONE, kept))
                self.dot(kept, self.reciprocal(pivot), into=self._inverse_pivots[j])
            else:
                self.reciprocal(pivot, self._inverse_pivots[j])
            for i in range(j + 1, size):
                self.less(gram[j, i], unit[first:j, j], gram[first:j, i], into=gram[j, i])
                self.dot(gram[j, i], self._inverse_pivots[j], into=unit[j, i])

    def _is_kept(self, j: int, pivot: int, floors: np.ndarray) -> int:
        """The row that is 1 if column j is kept, and 0 if it would add more than its share to CONDITION or ROUNDING.

        In float64 only a column of zeros is certain, so only that is dropped.
        """
        if not self.is_extended:
            return self.is_above(self._squares[j], ZERO)
        for i in range(self._first, j):
            self.dot(self._inverse[i, j], self._inverse[i, j], into=self._spare[i])
        floor = self.dot(self._spare[self._first : j], floors[self._first : j], floors[j])
        return self.is_above(pivot, self.scaled(floor, self._layout.size))

    def _weighted_squares(self, row: np.ndarray, j: int, into: Rows = None) -> int:
        for c in range(j + 1, len(row)):
            self.dot(row[c], self._inverse_pivots[c], into=self._spare[c])
        return self.dot(row[j + 1 :], self._spare[j + 1 :], self._inverse_pivots[j], into)

    def _with_products(self, rows: Sequence[Rows]) -> list[Rows]:
        rows = list(rows)
        for design_column, left, right in self._layout.products.tolist():
            rows[design_column] = self.dot(rows[left], rows[right])
        return rows

    def _mixings(self, steps: Sequence[Rows]) -> dict[int, np.ndarray]:
        """For a coefficient about the point that is these steps from the anchor, the share of each later one's."""
        size = self._layout.size
        mixings = dict[int, np.ndarray]()
        shown = set(self._shown.tolist())
        powers = self._with_products([ONE, *steps])
        for design_column, divisor, quotient, binomial in self._layout.scaling_entries.tolist():
            if divisor < design_column and design_column in shown:
                if divisor not in mixings:
                    mixings[divisor] = self.rows(size)
                self.dot(powers[quotient], self.constant(binomial), into=mixings[divisor][design_column])
        return mixings

    @functools.cached_property
    def _guards(self) -> dict[int, int]:
        """For each design column that may be left out, a row that is not finite where it is.

        With a penalty, the coefficient of a level without rows is 0, and needs no guard.
        """
        design_columns = self._kept.keys() - self._used.keys() if self._method.alpha else self._kept
        return {design_column: self.reciprocal(self._kept[design_column]) for design_column in design_columns}

    @functools.cached_property
    def _callers_variances(self) -> list[int]:
        size = self._layout.size
        variances = list(self._variances)
        mixed = self.rows(size)
        for j, mixing in self._mixing.items():
            for c in range(j + 1, size):
                own = self.less(self._inverse[j, c], ONE, mixing[c])
                self.dot(mixing[j + 1 : c], self._inverse[j + 1 : c, c], own, mixed[c])
            variances[j] = self._weighted_squares(mixed, j)
        return variances

    @functools.cached_property
    def _inverse_df(self) -> int:
        """The noise's variance over the residual sum of squares. NaN where no degrees of freedom are left."""
        count = self._gram[0, 0] if self._method.are_counts else FADED if self._is_faded else COUNT
        rank = self.constant(self._layout.size - self._first - self._n_hidden - len(self._kept))
        for kept in self._kept.values():
            rank = self.dot(kept, ONE, rank)
        if self._is_faded:  # as in `Gram.mean_decay`
            rank = self.dot(rank, self.dot(FADED_SQUARES, self.reciprocal(FADED)))
        df_resid = self.less(count, ONE, rank)
        if self._is_faded:
            df_resid = self.dot(df_resid, self._inverse_scale)
        inverse = self.reciprocal(df_resid)
        return self.constant(math.nan) if self._method.alpha else self.spoiled(inverse, inverse)

    @functools.cached_property
    def _next_values(self) -> np.ndarray:
        size = self._layout.size
        values = self.rows(size)
        for j in range(1, size):
            self.less(self._following[j], ONE, self.anchor[j], values[j])
        for design_column, left, right in self._layout.products.tolist():
            self.dot(values[left], values[right], into=values[design_column])
        return values

    @functools.cached_property
    def _next_guard(self) -> int:
        """A row that is not finite if the following row has a level that the fit lacks."""
        is_known = ONE
        for design_column in self._required_levels:
            is_known = self.less(
                is_known, self._following[design_column], self.less(ONE, ONE, self._present[design_column])
            )
        return self.reciprocal(is_known)

    @functools.cached_property
    def _inverse_scale(self) -> int:
        return self.reciprocal(SCALE)

    def aim(self, target: int, with_residuals: bool) -> None:
        first, size, unit = self._first, self._layout.size, self._unit
        self._target, self.solution = size + target, self.rows(size)
        column, solution = self._gram[:, self._target], self.solution
        for j in range(first, size):
            self.less(column[j], unit[first:j, j], column[first:j], into=column[j])
            self.dot(column[j], self._inverse_pivots[j], into=solution[j])
        if with_residuals or self.is_extended:
            self._total = self.less(column[size], solution[first:1], column[first:1])
        if with_residuals:
            self._rss = self.less(self._total, solution[1:], column[1:size])
        for j in reversed(range(first, size)):
            self.less(solution[j], unit[j, j + 1 :], solution[j + 1 :], into=solution[j])
        for j in range(first if with_residuals else 1, size):
            self.dot(solution[j], solution[j], into=self._spare[j])
        target_squares = self.dot(self._cancelled[self._target], ONE, column[size])
        self._check_target(target_squares, self._spare)
        if not with_residuals:
            return
        for j in range(1, size) if self._method.alpha else ():
            self._rss = self.less(self._rss, self.dot(SCALE, self._penalty(j)), self._spare[j])
        if not self.is_extended:  # the cancellation in the residual sum, or with a penalty in the total, counts too
            terms = self.dot(self._squares[first:], self._spare[first:], target_squares)
            left = self._total if self._method.alpha else self._rss
            self.dot(self.scaled(terms, _RESIDUAL_WEIGHT), self.reciprocal(left), CONDITION, CONDITION)

    def _moved_solution(self, mixings: dict[int, np.ndarray]) -> list[int]:
        """The solution about the point of some `_mixings`. Its constant includes the target's anchor."""
        rows = list(self.solution)
        for j, mixing in mixings.items():
            rows[j] = self.dot(mixing[j + 1 :], self.solution[j + 1 :], rows[j])
        rows[0] = self.dot(ONE, self.anchor[self._target], rows[0], rows[0] if mixings else None)
        return rows

    def coefficients(self) -> list[int]:
        """The rows of the caller's coefficients, with the intercept first."""
        return self._for_caller(self._moved_solution(self._mixing))

    def standard_errors(self) -> list[int]:
        noise = self.dot(self._rss, self._inverse_df)
        return self._for_caller([self.root(self.dot(noise, row)) for row in self._callers_variances])

    def r2(self) -> int:
        """The row of R², which is uncentred without an intercept."""
        return self.less(ONE, self._rss, self.reciprocal(self._total))

    def residual_std(self) -> int:
        variance = self.dot(self.dot(self._rss, self._inverse_df), self._inverse_scale)
        return self.scaled(self.root(variance), 1 / self._gains[self._target])

    def forecast(self) -> int:
        """The prediction for the following row."""
        values = self._next_values
        result = self.dot(values[1:], self.solution[1:], self.solution[0])
        result = self.scaled(self.dot(ONE, self.anchor[self._target], result, result), 1 / self._gains[self._target])
        return self.spoiled(result, self._next_guard) if self._required_levels else result

    def local_model(self) -> list[int]:
        """The rows that `LocalModels` take: the anchor, the solution, and which required levels the fit has."""
        levels = [self._present[design_column] for design_column in self._required_levels]
        anchor = self.anchor[1 : self._layout.size]
        if not (self.is_extended and self._is_anchored):
            return [*anchor, self.anchor[self._target], *self.solution, *levels]
        # The anchor may be a far outlier, about which float64 coefficients would cancel. So they move to the mean.
        center = [self.rounded(self.dot(ONE, mean, row)) for mean, row in zip(self._unit[0, 1:], anchor, strict=True)]
        steps = [self.less(new, ONE, old) for new, old in zip(center, anchor, strict=True)]
        constant, *slopes = self._moved_solution(self._mixings(steps))
        target = self.rounded(constant)
        return [*center, target, self.less(constant, ONE, target), *slopes, *levels]

    def _for_caller(self, rows: Sequence[Rows]) -> list[int]:
        """The rows of the caller's features in the caller's units, with NaN for one that is left out."""
        scaled = {
            design_column: self.scaled(rows[design_column], self._gains[design_column] / self._gains[self._target])
            for design_column in self._shown
        }
        return [
            self.spoiled(row, self._guards[design_column]) if design_column in self._guards else row
            for design_column, row in scaled.items()
        ]
