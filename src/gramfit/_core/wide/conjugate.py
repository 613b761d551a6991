"""Penalised least squares on a sparse matrix by conjugate gradients, refined from exact gradients to a known bound."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._kernels.solve import lines
from ..._kernels.solve.lines import DIRECTION_AT_ZERO, PRODUCT, RITZ_SUM, Quadratic
from ..data.double_double import DoubleDouble
from ..linalg.rounding import EPSILON, TINY
from ..solve.solution import GOAL
from .design import Sample, SparseLines, inner

_SURE_PENALTY = 1e-8  # of the diagonal: a larger penalty is bound enough on the least eigenvalue, and no probe is made
_PROBE_RESIDUAL = 1e-5  # a standard normal is below twice this once in 60,000 draws
_SINGULAR = 1e-13  # an eigenvalue of the scaled matrix that float64 products cannot tell from 0
_CYCLE_GAIN = 1e-11  # of the residual: beyond it, float64 steps drift from the true one, and an exact gradient is due
_FIRST_GAIN = 1e-2  # of the residual: that much progress from zero shows the size of the coefficients
_MOST_CYCLES = 6
_EXACT_FIT = 1e-26  # of the explained sum of squares: a smaller residual one is what rounding the coefficients leaves


class ConjugateGradients:
    """The solution so far of `A point = side`. `multiply(vector, out)` writes the parts of `Xᵀ W X vector`."""

    def __init__(
        self, quadratic: Quadratic, multiply: Callable[[np.ndarray, np.ndarray], None], n_parts: int, side: np.ndarray
    ) -> None:
        self._quadratic = quadratic
        self._multiply = multiply
        self._products = np.zeros((n_parts, len(side)))
        self.residual = side.copy()
        self._direction = side * quadratic.preconditioner
        self._state = np.zeros(3)
        self._state[PRODUCT] = inner(side, self._direction)
        self._state[DIRECTION_AT_ZERO] = 1.0
        self.point = np.zeros(len(side))
        self.n_steps = 0

    @property
    def residual_norm(self) -> float:
        """The norm of the residual, for the matrix as the preconditioner scales it."""
        return math.sqrt(self._state[PRODUCT])

    @property
    def least_eigenvalue(self) -> float:
        """Along an eigenvector with a smaller value than this, at least half of the first residual is left."""
        return 0.5 / (self._state[RITZ_SUM] + TINY)

    def run(self, residual_norm: float, most_steps: int) -> bool:
        """Take steps until the residual is so small, and return True; or until there have been so many in all."""
        while self.residual_norm > residual_norm:
            if self.n_steps >= most_steps or self.least_eigenvalue < _SINGULAR:
                return False
            self._multiply(self._direction, self._products)
            self.n_steps += 1
            vectors = self.point, self.residual, self._direction
            if not lines.conjugate_step(self._quadratic, self._products, *vectors, self._state):
                return False
        return True


@dataclass(frozen=True, eq=False)
class Iterated:
    coefficients: np.ndarray
    shifts: np.ndarray
    constant: DoubleDouble  # the prediction where the columns are at their shifts, as one number
    gradient: np.ndarray  # what is left of the negative one
    rss: float
    error_bound: float  # against the largest standardised coefficient
    n_steps: int


class SparseEquations:
    """The minimum of `½ Σ w (y - ŷ)² + ½ Σ ridge (coefficient - center)² + slopes @ coefficients` for a sample.

    With `is_least_norm` the columns are not scaled, so that the steps stay in the rows' span.
    """

    def __init__(
        self,
        rows: SparseLines,
        sample: Sample,
        fit_intercept: bool,
        ridge: np.ndarray,
        most_steps: int,
        is_least_norm: bool = False,
    ) -> None:
        self._rows = rows
        self._sample = sample
        self._fit_intercept = fit_intercept
        self._most_steps = most_steps
        self._is_least_norm = is_least_norm
        self._spreads = sample.spreads()
        n_rows = np.count_nonzero(sample.weights)
        self.is_empty = sample.squares == 0  # such a column's coefficient stays where it starts
        diagonal = sample.centered_squares
        diagonal = np.where(diagonal > 0, diagonal, sample.squares) + ridge
        if is_least_norm:
            diagonal[:] = diagonal.max()
        elif len(diagonal) - np.count_nonzero(self.is_empty) > n_rows:
            # Scaling the light columns too would spread the one eigenvalue that the rows' null space has.
            ratios = np.divide(sample.squares, ridge, out=np.zeros(len(ridge)), where=ridge > 0)
            diagonal = np.maximum(diagonal, ridge * (1 + ratios.sum() / n_rows))
        preconditioner = np.divide(1.0, diagonal, out=np.zeros(len(diagonal)), where=~self.is_empty)
        self._quadratic = Quadratic(sample.means * math.sqrt(sample.total), ridge, preconditioner)
        self._scratch = np.empty((rows.n_parts, len(ridge) + 1, 2))  # for a product, or for an exact gradient
        self._trace = inner(sample.squares, preconditioner) + 1.0

    def _start(self, side: np.ndarray) -> ConjugateGradients:
        def multiply(vector: np.ndarray, out: np.ndarray) -> None:
            self._rows.run(lines.normal_product, self._sample.weights, vector, self._scratch, out)

        return ConjugateGradients(self._quadratic, multiply, self._rows.n_parts, side)

    @cached_property
    def least_eigenvalue(self) -> float:
        """A lower bound on the scaled matrix's eigenvalues, from the penalty or from solving for a random vector."""
        _, ridge, preconditioner = self._quadratic
        floor = float((ridge * preconditioner).min(where=~self.is_empty, initial=1.0))
        n_free = np.count_nonzero(~self.is_empty & (ridge == 0))
        if floor >= _SURE_PENALTY or n_free > np.count_nonzero(self._sample.weights):
            return floor
        probe = np.random.default_rng(0).standard_normal(len(ridge))
        steps = self._start(np.divide(probe, np.sqrt(preconditioner), out=np.zeros(len(ridge)), where=~self.is_empty))
        return max(floor, steps.least_eigenvalue) if steps.run(_PROBE_RESIDUAL, self._most_steps) else floor

    def is_independent(self, is_free: np.ndarray) -> bool:
        """Whether the matrix is regular, and by more than the rounding of the free columns' dtype could make it."""
        sample, free = self._sample, np.flatnonzero(is_free)
        squares = (np.sqrt(sample.squares[free]) + np.abs(sample.shifts[free]) * math.sqrt(sample.total)) ** 2
        blur = sample.input_precision**2 * inner(squares, self._quadratic.preconditioner[free])
        return self.least_eigenvalue > blur

    def _gradient(
        self, sample: Sample, coefficients: np.ndarray, center: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, DoubleDouble, float]:
        """The negative gradient to its last digit, the best constant, and the residual sum of squares."""
        rows, gradient = self._rows, np.empty(len(coefficients))
        level = sample.level - inner(sample.means, coefficients)
        sums, squares = self._scratch, np.zeros(rows.n_parts)
        sums[:] = 0.0
        rows.run(lines.exact_gradient, sample.weights, sample.target, level, coefficients, squares, sums)
        total = lines.finish_gradient(sums, sample.means, self._quadratic.ridge, center, slopes, coefficients, gradient)
        mean = total / sample.total * self._fit_intercept
        return gradient, DoubleDouble.of([level]) + mean, float(squares.sum() - mean * total)

    def solve(self, sample: Sample, center: np.ndarray, slopes: np.ndarray, start: np.ndarray) -> Iterated:
        """The fit of a sample that has the same rows and weights as the first, and any target."""
        coefficients, n_steps, bound = start, 0, math.inf
        for cycle in range(_MOST_CYCLES):
            is_exact = bool(cycle or start.any() or slopes.any())
            if is_exact:
                gradient, constant, rss = self._gradient(sample, coefficients, center, slopes)
            else:
                gradient = sample.cross
            steps = self._start(gradient)
            is_settled, allowed = self._correct(steps, coefficients, self._most_steps - n_steps)
            before, coefficients = coefficients, coefficients + steps.point
            n_steps += steps.n_steps
            if is_exact:
                scaled = np.divide(steps.point**2, self._quadratic.preconditioner, where=~self.is_empty, out=0 * start)
                drift = EPSILON * math.sqrt(self._trace * steps.n_steps * scaled.sum())
                bound = min(1.0, GOAL * (steps.residual_norm + drift) / (allowed + TINY))
                if bound <= GOAL or not is_settled:
                    break
            if cycle < _MOST_CYCLES - 1:
                del steps, before  # its vectors make room for the next cycle's
        if self._fit_intercept:
            shifts, constant = sample.shifts, constant - inner(sample.means, steps.point)
        else:  # from the means, predictions keep the digits that rounding the coefficients would cancel
            shifts = sample.centers
            constant = (DoubleDouble.of(shifts[None]) @ before[:, None])[0] + inner(shifts, steps.point)
        rss -= inner(gradient, steps.point)
        if rss <= _EXACT_FIT * inner(sample.cross, coefficients):
            rss = 0.0
        return Iterated(
            coefficients, shifts, constant, steps.residual, rss / sample.gain, float(bound + EPSILON), n_steps
        )

    def _correct(self, steps: ConjugateGradients, coefficients: np.ndarray, most_steps: int) -> tuple[bool, float]:
        """Run one cycle. Returns whether it came to its end, and the residual at which the goal would be met."""
        floor = _CYCLE_GAIN * steps.residual_norm
        stop = 0.0 if coefficients.any() else _FIRST_GAIN * steps.residual_norm
        is_settled = not stop or steps.run(stop, most_steps)
        while True:
            least = min(1.0, steps.least_eigenvalue) if self._is_least_norm else self.least_eigenvalue
            allowed = GOAL * least * float((np.abs(coefficients + steps.point) * self._spreads).max())
            if not is_settled or steps.residual_norm <= max(floor, 0.8 * allowed):
                return is_settled, allowed
            is_settled = steps.run(max(floor, 0.5 * allowed), most_steps)
