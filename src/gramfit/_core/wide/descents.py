"""The elastic net on a working set of columns: through their Gram, or on the columns themselves if they are sparse.

Columns are centred and have unit norm, and so has the target.
"""

import numpy as np

from ..._kernels.solve import lines
from ..._kernels.solve.coordinate import ROUNDING, CoordinateProblem, duality_gap
from ..._kernels.solve.lines import Lines, Quadratic
from ..._kernels.solve.triangles import mirror_upper
from ..active_set.elastic import coordinate_descent
from .conjugate import ConjugateGradients
from .design import inner, row_major_products

_SWEEPS = 3  # between two looks at the duality gap
_UNSETTLED_GAIN = 0.1  # of the residual of conjugate gradients, while signs still change
_SETTLED_GAIN = 1e-4  # of the residual of conjugate gradients, once no sign has changed in a sweep
_MOST_STEPS = 200  # of conjugate gradients between sweeps
_LEAST_DAMPING = 1e-5  # added to the unit diagonal once a step has failed: more columns than rows leave it singular
_HALVINGS = 3  # of a step that does not lower the objective, once it is cut off at zero


class GramDescent:
    """Coordinate descent with Newton's steps, as for a Gram of all the features."""

    is_exact = True  # a loose tolerance would save it nothing

    def __init__(self, columns: np.ndarray, target: np.ndarray, positive: bool, n_threads: int) -> None:
        self._columns = columns
        self._target = target
        self._positive = positive
        order = np.arange(len(columns))
        zeros = np.zeros(columns.shape[1])
        self._gram = row_major_products(columns, order, zeros, columns.T, n_threads, is_upper=True)
        mirror_upper(self._gram)
        self._cross = np.einsum("i,ij->j", target, columns)

    def solve(
        self, l1: np.ndarray, l2: np.ndarray, betas: np.ndarray, tol: float, max_iter: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Improve `betas` in place, a row for each penalty. Returns the residuals, the duality gaps and the sweeps."""
        problem = CoordinateProblem(self._gram, self._cross, l1, l2, self._positive)
        betas[:], gaps, sweeps = coordinate_descent(problem, betas[0], tol, max_iter)
        residuals = self._target - np.einsum("kj,ij->ki", betas, self._columns)
        return residuals, gaps + ROUNDING * np.abs(betas).sum(axis=1) ** 2, sweeps


class ColumnDescent:
    """Sweeps that keep the residual, in turn with conjugate gradients on the nonzero coefficients.

    The columns are not centred: `along` has their products with the unit `constant` column.
    """

    is_exact = False

    def __init__(
        self, columns: Lines, along: np.ndarray, constant: np.ndarray, target: np.ndarray, positive: bool
    ) -> None:
        self._columns = columns
        self._along = along
        self._constant = constant
        self._target = target
        self._positive = positive
        self._damping = 0.0
        self._all = np.arange(len(along))
        self._cross = self._products(self._all, target)

    def _products(self, picked: np.ndarray, vector: np.ndarray) -> np.ndarray:
        out = np.empty(len(picked))
        lines.dot_lines(self._columns, picked, vector, out)
        return out

    def _residual(self, beta: np.ndarray) -> np.ndarray:
        residual = self._target.copy()
        used = np.flatnonzero(beta)
        lines.add_lines(self._columns, used, -beta[used], residual)
        return residual

    def _mean(self, beta: np.ndarray) -> float:
        return inner(self._along, beta)

    def solve(
        self, l1: np.ndarray, l2: np.ndarray, betas: np.ndarray, tol: float, max_iter: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Improve `betas` in place, as `GramDescent.solve` does. A row of zeros starts from the row before it."""
        residuals = np.empty((len(betas), len(self._target)))
        gaps, sweeps = np.empty(len(betas)), np.empty(len(betas), np.int64)
        for k, beta in enumerate(betas):
            if k and not beta.any():
                beta[:] = betas[k - 1]
            residuals[k], gaps[k], sweeps[k] = self._minimize(l1[k], l2[k], beta, tol, max_iter)
        return residuals, gaps, sweeps

    def _minimize(
        self, l1: np.ndarray, l2: np.ndarray, beta: np.ndarray, tol: float, max_iter: int
    ) -> tuple[np.ndarray, float, int]:
        residual = self._residual(beta)
        signs = np.sign(beta)
        for sweep in range(1, max_iter + 1):
            lines.sweep_columns(self._columns, self._along, l1, l2, self._positive, _SWEEPS, beta, residual)
            slope = self._products(self._all, residual) + self._along * self._mean(beta)
            gap = duality_gap(self._cross, l1, l2, self._positive, beta, slope)
            if gap <= tol or sweep == max_iter:
                break
            before, signs = signs, np.sign(beta)
            gain = _SETTLED_GAIN if np.array_equal(before, signs) else _UNSETTLED_GAIN
            residual = self._newton(l1, l2, beta, slope, residual, max(gain, 0.3 * tol / gap))
        return residual + self._constant * self._mean(beta), gap, sweep

    def _newton(
        self, l1: np.ndarray, l2: np.ndarray, beta: np.ndarray, slope: np.ndarray, residual: np.ndarray, gain: float
    ) -> np.ndarray:
        """Head for the minimum with the signs held, and cut off at zero what crosses it. Returns the new residual."""
        used = np.flatnonzero(beta)
        start, image = beta[used], np.empty(len(residual))
        l1, l2, along = l1[used], l2[used], self._along[used]

        def multiply(vector: np.ndarray, out: np.ndarray) -> None:
            image[:] = 0.0
            lines.add_lines(self._columns, used, vector, image)
            lines.dot_lines(self._columns, used, image, out[0])

        def objective(point: np.ndarray, own: np.ndarray) -> float:
            squares = inner(own, own) - inner(along, point) ** 2
            return float(0.5 * squares + (l1 * np.abs(point) + 0.5 * l2 * point**2).sum())

        side = slope[used] - l2 * start - l1 * np.sign(start)
        steps = ConjugateGradients(Quadratic(along, l2 + self._damping, 1 / (1 + l2)), multiply, 1, side)
        steps.run(gain * steps.residual_norm, _MOST_STEPS)
        is_signed, highest = (l1 > 0) | self._positive, objective(start, residual) + ROUNDING
        for halving in range(_HALVINGS + 1):
            point = start + steps.point / 2**halving
            point[is_signed & (point * start < 0)] = 0.0
            beta[used] = point
            if objective(point, moved := self._residual(beta)) <= highest:
                self._damping = max(4 * self._damping, _LEAST_DAMPING) if halving else self._damping / 4
                return moved
        self._damping = max(16 * self._damping, _LEAST_DAMPING)
        beta[used] = start
        return residual
