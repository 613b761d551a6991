"""The program that `solve_batch` runs: one small regression, from its Gram about an anchor to the caller's units."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._kernels.many.batch import ADD, ANCHOR, DOUBT, EMPTY, GRAIN, ONE, PENALTY, RECIPROCAL, ROOT, SUBTRACT, ZERO
from ..._kernels.rows.tile import GAIN, SHIFT
from ..basis.layout import Layout

Rows = Any  # one row of the work array, or evenly spaced ones


class Assembler:
    """Allots rows of the work array, and lists instructions on them."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows
        self.instructions: list[tuple[int, ...]] = []
        self.constants = {0.0: ZERO, 1.0: ONE}

    def rows(self, *shape: int) -> np.ndarray:
        """New rows, which hold zero until they are written."""
        rows = self.n_rows + np.arange(np.prod(shape, dtype=int)).reshape(shape)
        self.n_rows += rows.size
        return rows

    def constant(self, value: float) -> int:
        if value not in self.constants:
            self.constants[value] = int(self.rows())
        return self.constants[value]

    def dot(self, a: Rows, b: Rows, base: Rows = ZERO, into: Rows = None, operation: int = ADD) -> int:
        """`base + Σ a b`. A single row stands for itself in every term."""
        a, b = np.atleast_1d(a), np.atleast_1d(b)
        terms = max(len(a), len(b)) if len(a) and len(b) else 0
        if not terms and operation in (ADD, SUBTRACT) and into in (None, base):
            return base
        into = int(self.rows()) if into is None else into
        runs = [(int(run[0]), int(run[1] - run[0]) if len(run) > 1 else 0) if terms else (0, 0) for run in (a, b)]
        self.instructions.append((operation, into, base, *runs[0], *runs[1], terms))
        return into

    def less(self, base: Rows, a: Rows, b: Rows, into: Rows = None) -> int:
        return self.dot(a, b, base, into, SUBTRACT)

    def reciprocal(self, row: Rows, into: Rows = None) -> int:
        return self.dot((), (), row, into, RECIPROCAL)

    def root(self, row: Rows) -> int:
        return self.dot((), (), row, None, ROOT)

    def scaled(self, row: Rows, factor: float) -> int:
        return row if factor == 1 else self.dot(row, self.constant(factor))


class Regression(Assembler):
    """Least squares by `G = Vᵀ D V`, with V unit upper triangular. Methods add what a caller wants from it.

    DOUBT is `Σ G_jj (G⁻¹)_jj`, about the squared condition number. GRAIN reaches 1 where rounding in the input could
    explain a combination of columns. EMPTY is not finite if a column is zero, unless it is one of the `hidden` slots.
    """

    def __init__(
        self,
        layout: Layout,
        frame: np.ndarray,
        precision: np.ndarray,
        hidden: np.ndarray,
        fit_intercept: bool,
        alpha: float,
    ) -> None:
        width, size = layout.width, layout.size
        super().__init__(ANCHOR + 2 * width)
        first, gram = int(not fit_intercept), self.rows(width, width)  # where the kernels put it
        self._layout, self._first, self._n_coefficients = layout, first, size - first - len(hidden)
        self.anchor, self._following = ANCHOR + np.arange(2 * width).reshape(2, width)
        self._mixing: dict[int, np.ndarray] = {}  # for a caller's coefficient, the share of each later slot's
        self._gains = frame[GAIN].copy()
        for slot, left, right in layout.products.tolist():
            self._gains[slot] = self._gains[left] * self._gains[right]
        self._origin = [
            self.dot(ONE, self.constant(shift), row) if shift else row
            for row, shift in zip(self.anchor, frame[SHIFT] * frame[GAIN], strict=True)
        ]

        self._weight, self._squares = gram[0, 0], gram.diagonal()
        for slot in range(1, size) if alpha else ():
            self.dot(PENALTY, self.constant(alpha * self._gains[slot] ** 2), gram[slot, slot], gram[slot, slot])
        for slot in hidden:
            self.dot(ONE, ONE, into=gram[slot, slot])
        self._factorize(gram)
        self._invert()
        self.dot(self._squares[first:size], self._variances[first:], into=DOUBT)
        for slot in range(first, size):
            self.reciprocal(self._squares[slot], self._spare[slot])
        self.dot(self._spare[first:], ONE, into=EMPTY)
        grain = ZERO
        for slot in () if alpha else np.flatnonzero(precision[:size]):
            square = self.dot(self.dot(self._origin[slot], self._weight), self._origin[slot], self._squares[slot])
            grain = self.dot(self.scaled(square, precision[slot] ** 2), self._variances[slot], grain, GRAIN)

    def _factorize(self, gram: np.ndarray) -> None:
        first, size = self._first, self._layout.size
        self._unit, self._inverse_pivots, self.solution = self.rows(size, size + 1), self.rows(size), self.rows(size)
        unit = self._unit
        for j in range(first, size):
            self.reciprocal(self.less(gram[j, j], unit[first:j, j], gram[first:j, j]), self._inverse_pivots[j])
            for i in range(j + 1, size + 1):
                self.less(gram[j, i], unit[first:j, j], gram[first:j, i], into=gram[j, i])
                self.dot(gram[j, i], self._inverse_pivots[j], into=unit[j, i])
        self._explained = unit[first:, size], gram[first:size, size]
        for j in reversed(range(first, size)):
            self.less(unit[j, size], unit[j, j + 1 : size], self.solution[j + 1 :], into=self.solution[j])

    def _invert(self) -> None:
        """V⁻¹ above its diagonal, and the diagonal of G⁻¹ = V⁻¹ D⁻¹ V⁻ᵀ. The rows hold -V⁻¹, which saves a sign."""
        first, size, unit = self._first, self._layout.size, self._unit
        self._inverse, self._variances, self._spare = self.rows(size, size), self.rows(size), self.rows(size)
        for j in reversed(range(first, size)):
            for c in range(j + 1, size):
                self.less(unit[j, c], unit[j, j + 1 : c], self._inverse[j + 1 : c, c], into=self._inverse[j, c])
            self._weighted_squares(self._inverse[j], j, self._variances[j])

    def _weighted_squares(self, row: np.ndarray, j: int, into: Rows = None) -> int:
        for c in range(j + 1, len(row)):
            self.dot(row[c], self._inverse_pivots[c], into=self._spare[c])
        return self.dot(row[j + 1 :], self._spare[j + 1 :], self._inverse_pivots[j], into)

    def _with_products(self, rows: Sequence[Rows]) -> list[Rows]:
        rows = list(rows)
        for slot, left, right in self._layout.products.tolist():
            rows[slot] = self.dot(rows[left], rows[right])
        return rows

    def coefficients(self, is_anchored: bool) -> list[int]:
        """The caller's, intercept first."""
        size = self._layout.size
        if is_anchored:
            powers = self._with_products([ONE, *(self.less(ZERO, ONE, row) for row in self._origin[1:size])])
            for slot, divisor, quotient, binomial in self._layout.frame_entries.tolist():
                if divisor < slot < size:
                    if divisor not in self._mixing:
                        self._mixing[divisor] = self.rows(size)
                    self.dot(powers[quotient], self.constant(binomial), into=self._mixing[divisor][slot])
        rows = list(self.solution)
        for j, mixing in self._mixing.items():
            rows[j] = self.dot(mixing[j + 1 :], self.solution[j + 1 :], rows[j])
        rows[0] = self.dot(ONE, self._origin[size], rows[0])
        return self._in_callers_units(rows)

    def standard_errors(self, *, is_doubted: bool) -> list[int]:
        """Of `coefficients`, which comes first. `is_doubted` adds the cancellation in the residual sum to DOUBT."""
        first, size = self._first, self._layout.size
        rss = self.less(self._squares[size], *self._explained)
        if is_doubted:
            for j in range(first, size):
                self.dot(self.solution[j], self.solution[j], into=self._spare[j])
            terms = self.dot(self._squares[first:size], self._spare[first:], self._squares[size])
            self.dot(self.scaled(terms, 1e-2), self.reciprocal(rss), DOUBT, DOUBT)
        noise = self.dot(rss, self.reciprocal(self.less(self._weight, ONE, self.constant(self._n_coefficients))))
        variances, mixed = list(self._variances), self.rows(size)
        for j, mixing in self._mixing.items():
            for c in range(j + 1, size):
                own = self.less(self._inverse[j, c], ONE, mixing[c])
                self.dot(mixing[j + 1 : c], self._inverse[j + 1 : c, c], own, mixed[c])
            variances[j] = self._weighted_squares(mixed, j)
        return self._in_callers_units([self.root(self.dot(noise, row)) for row in variances])

    def forecast(self) -> int:
        """The prediction for the following row."""
        size = self._layout.size
        values = self._with_products(
            [ONE, *(self.less(self._following[j], ONE, self.anchor[j]) for j in range(1, size))]
        )
        result = self.solution[0]
        for j in range(1, size):
            result = self.dot(values[j], self.solution[j], result)
        return self.scaled(self.dot(ONE, self._origin[size], result), 1 / self._gains[size])

    def _in_callers_units(self, rows: Sequence[Rows]) -> list[int]:
        return [self.scaled(row, gain / self._gains[-1]) for row, gain in zip(rows, self._gains, strict=False)]
