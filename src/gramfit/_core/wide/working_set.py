"""The elastic net on many columns: solve on a few, check all the others with one pass, and let in those that fail."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._kernels.solve import lines
from ..._kernels.solve.columns import standardize
from ..._kernels.solve.coordinate import ROUNDING
from ..._kernels.solve.lines import Lines
from ..active_set.elastic import strengths
from ..basis.expansion import most_moment_features
from ..linalg.rounding import TINY
from ..solve.penalty import Penalty
from .declined import Declined
from .descents import ColumnDescent, GramDescent
from .design import DenseDesign, DesignMatrix, Sample, SparseDesign, dense_of_lines, inner, lines_of_dense

_DENSE_BATCH = 8  # penalties that one pass checks: reading a dense cell costs as much as that many multiply-adds
_DENSE_ENTRANTS = 64  # that a round may let in at least
_SPARSE_ENTRANTS = 1000  # the same, where a column costs little beside a pass
_GRAM_SHAPE = 6  # columns for each row, beyond which a large Gram costs more than the columns themselves
_SMALL_GRAM = 1500  # columns
_FEW_CELLS = 2**17  # of sparse columns, that are made dense for the sake of Newton's exact steps
_LOOSE = 1e-4  # the duality gap that will do while many columns are still to enter
_MOST_ROUNDS = 200  # for one penalty: only rounding could take more
_ALL_OUT = 1e200  # a lasso penalty that lets no column in


@dataclass(frozen=True, eq=False)
class Point:
    """The fit at one penalty."""

    support: np.ndarray  # the columns whose coefficient is not 0, in order
    coefficients: np.ndarray  # theirs, in the caller's units
    residual: np.ndarray  # of the kept rows, each times the root of its weight
    gradient: np.ndarray  # `Σ w r x` for every column
    gap: float = 0.0  # against the target's sum of squares
    sweeps: int = 0
    is_converged: bool = True


class WorkingSetLasso:
    """Minimises `Σ w (y - ŷ)² / (2 Σ w) + l1 Σ factor |scale β| + ½ l2 Σ factor (scale β)²` for a sample.

    It declines once the working set would have more than `most_columns`.
    """

    def __init__(
        self, design: DesignMatrix, sample: Sample, penalty: Penalty, positive: bool, most_columns: int
    ) -> None:
        self.design = design
        self.sample = sample
        self.positive = bool(positive)
        scales = design.scales(sample, penalty.scale)
        self.l1 = penalty.factor[1:] * scales * sample.total
        self.l2 = self.l1 if penalty.scale is None else self.l1 * scales
        self.roots = np.sqrt(sample.weights[sample.kept])
        self._most_columns = most_columns
        self._is_sparse = isinstance(design, SparseDesign)
        self._gathered = np.zeros(0, np.int64), lines_of_dense(np.zeros((0, 0)))
        norms = np.sqrt(sample.centered_squares)
        self._reciprocals = np.divide(1.0, norms, out=norms, where=norms > 0)  # 0 for a constant column
        self._free = np.flatnonzero((self.l1 == 0) & (self._reciprocals > 0))
        self._constant = self.roots / math.sqrt(sample.total) * design.fit_intercept
        self._target = self.centered(self.roots * (sample.target[sample.kept] - sample.level))
        self.target_norm = math.sqrt(inner(self._target, self._target)) or 1.0

    def sizes(self, picked: np.ndarray | slice) -> np.ndarray:
        """The norms of some columns, shifted but not centred, which the rounding of their products follows."""
        return np.sqrt(self.sample.squares[picked])

    def centered(self, vector: np.ndarray) -> np.ndarray:
        return vector - self._constant * inner(self._constant, vector)

    def largest_l1(self, tol: float, max_iter: int) -> float:
        """The least `l1` at which every penalised coefficient is zero."""
        gradient = self.sample.cross
        if len(self._free):
            gradient = next(self.path(np.array([_ALL_OUT]), np.zeros(1), tol, max_iter)).gradient
        is_penalized = (self.l1 > 0) & (self._reciprocals > 0)
        return float((self.slopes(gradient)[is_penalized] / self.l1[is_penalized]).max(initial=0.0))

    def slopes(self, gradient: np.ndarray) -> np.ndarray:
        """How fast the squared error falls as each coefficient leaves zero in its better direction."""
        return gradient if self.positive else np.abs(gradient)

    def residual_of(self, picked: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        if self._is_sparse:
            fitted = np.zeros(len(self.roots))
            lines.add_lines(self.sparse_columns(picked), np.arange(len(picked)), coefficients, fitted)
        else:
            fitted = self.design.apply(self.sample, self.sample.kept, picked, coefficients[None])[0]
        return self.centered(self._target - self.roots * fitted)

    def gradients(self, residuals: np.ndarray) -> np.ndarray:
        return self.design.correlate(self.sample, residuals * self.roots)

    def path(self, l1: np.ndarray, l2: np.ndarray, tol: float, max_iter: int) -> Iterator[Point]:
        """The fit at each pair of strengths, within a duality gap of `tol`. Strong penalties should come first."""
        batch = 1 if self._is_sparse else _DENSE_BATCH
        start = Point(np.zeros(0, np.int64), np.zeros(0), self._target, self.sample.cross)
        done: list[Point] = []  # the last two that were accepted
        tried: list[Point] = []  # those after them, which some column still fails
        step, n_rounds, n_failing = 0, 0, math.inf
        while step < len(l1):
            own = slice(step, min(step + batch, len(l1)))
            known = [*done, *tried]
            members = self._members(known or [start], l1[step - len(done) : step + len(tried)], l1[own][-1], len(done))
            guesses = self._guesses(members, done, tried, l1[step - len(done) : own.stop])
            descent, norms = self._descent(members)
            is_tight = descent.is_exact or len(done) > 1 or n_failing <= len(members) // 100 or tol >= _LOOSE
            with np.errstate(over="ignore"):
                lasso = strengths(l1[own], self.l1[members] / norms / self.target_norm)
                ridge = strengths(l2[own], self.l2[members] / norms**2)
            betas = guesses * norms / self.target_norm
            residuals, gaps, sweeps = descent.solve(lasso, ridge, betas, tol if is_tight else _LOOSE, max_iter)
            residuals *= self.target_norm
            del descent  # its columns make room for the next
            before, tried, n_rounds, is_accepted = tried, [], n_rounds + 1, True
            for k, gradient in enumerate(self.gradients(residuals)):
                used = np.flatnonzero(betas[k])
                rounding = ROUNDING * (1 + np.abs(betas[k]).sum()) * self.target_norm
                if is_accepted:
                    n_failing = self._count_failing(gradient, l1[step], rounding, members)
                    is_accepted = (is_tight and not n_failing) or n_rounds >= _MOST_ROUNDS
                point = Point(
                    members[used], betas[k, used] * self.target_norm / norms[used], residuals[k], gradient, gaps[k],
                    max(int(sweeps[k]), before[k].sweeps if k < len(before) else 0), gaps[k] <= tol and not n_failing,
                )  # fmt: skip
                if is_accepted:
                    done, step, n_rounds = [*done[-1:], point], step + 1, 0
                    yield point
                else:
                    tried.append(point)

    def _count_failing(self, gradient: np.ndarray, l1: float, rounding: float, members: np.ndarray) -> int:
        """How many columns outside the working set would lower the objective."""
        distances = np.full(len(gradient), -np.inf)
        lines.raise_distances(gradient, gradient, 0.0, l1, self.l1, self._reciprocals, self.positive, distances)
        distances[members] = -np.inf
        failing = np.flatnonzero(distances > 0)
        return int(np.count_nonzero(distances[failing] > rounding * self.sizes(failing) * self._reciprocals[failing]))

    def _members(self, known: list[Point], their_l1: np.ndarray, next_l1: float, n_done: int) -> np.ndarray:
        """The columns in use, and those that are nearest to entering: at the fits so far, or on the way to the next."""
        distances = np.full(len(self.l1), -np.inf)
        common = self.l1, self._reciprocals, self.positive, distances
        for point, l1 in zip(known[n_done:], their_l1[n_done:], strict=False):
            lines.raise_distances(point.gradient, point.gradient, 0.0, l1, *common)
        if len(their_l1) <= n_done or next_l1 != their_l1[-1]:
            reach = _reach(their_l1, next_l1)
            lines.raise_distances(known[-1].gradient, known[-2 if reach else -1].gradient, reach, next_l1, *common)
        is_member = np.zeros(len(distances), bool)
        for used in (self._free, *(point.support for point in known[max(n_done - 1, 0) :])):
            is_member[used] = True
        distances[is_member] = -np.inf
        n_used, n_failing = int(np.count_nonzero(is_member)), int(np.count_nonzero(distances > 0))
        least = _SPARSE_ENTRANTS if self._is_sparse else _DENSE_ENTRANTS
        count = min(max(least, n_used), n_failing + max(least, n_used // 4), len(distances))
        if self._is_sparse:  # a light column is never far from its penalty, but most cannot reach it
            distances[self.slopes(known[-1].gradient) < 0.5 * next_l1 * self.l1] = -np.inf
        candidates = np.flatnonzero(distances > -np.inf)
        if len(candidates) > count:
            candidates = candidates[np.argpartition(distances[candidates], -count)[-count:]]
        is_member[candidates] = True
        if n_used + len(candidates) > self._most_columns:
            raise Declined(f"The fit needs more than {self._most_columns:,} columns at once. Raise the penalty.")
        return np.flatnonzero(is_member)

    def _guesses(self, members: np.ndarray, done: list[Point], tried: list[Point], l1: np.ndarray) -> np.ndarray:
        """A start for each penalty after those `done`: its last try, or for the first the path's straight sequel."""
        guesses = np.zeros((len(l1) - len(done), len(members)))
        for guess, point in zip(guesses, tried, strict=False):
            guess[:] = spread(members, point.support, point.coefficients)
        if done and not tried:
            earlier, last = (spread(members, each.support, each.coefficients) for each in (done[0], done[-1]))
            sequel = last + min(_reach(l1[: len(done)], l1[len(done)]), 1.0) * (last - earlier)
            guesses[0] = np.where(sequel * last > 0, sequel, 0.0)
        return guesses

    def sparse_columns(self, picked: np.ndarray) -> Lines:
        """Some columns of a sparse design. Those that the last call gave need no pass."""
        assert isinstance(self.design, SparseDesign)
        if not np.array_equal(picked, self._gathered[0]):
            self._gathered = picked, self.design.gather(self.sample, picked, *self._gathered)
        return self._gathered[1]

    def _descent(self, members: np.ndarray) -> tuple[GramDescent | ColumnDescent, np.ndarray]:
        """The solver of a working set, and the norms that its columns were divided by."""
        design, sample, target = self.design, self.sample, self._target / self.target_norm
        if isinstance(design, DenseDesign):
            matrix = design.gather(sample.kept, members, sample.shifts[members])
        else:
            columns = self.sparse_columns(members)
            if len(target) * len(members) > _FEW_CELLS:
                scaled = columns._replace(values=np.empty(len(columns.values)))
                lines.scale_lines(columns, self.roots, self._reciprocals[members], scaled.values)
                along = sample.means[members] * math.sqrt(sample.total) * self._reciprocals[members]
                norms = 1 / self._reciprocals[members]
                return ColumnDescent(scaled, along, self._constant, target, self.positive), norms
            matrix = dense_of_lines(columns, len(target))
        norms = np.zeros(len(members))
        standardize(self.roots, self._constant, np.zeros(len(members)), norms, matrix)
        if len(members) > _SMALL_GRAM and len(members) > min(_GRAM_SHAPE * len(matrix), most_moment_features(2)):
            return ColumnDescent(lines_of_dense(matrix.T), 0 * norms, 0 * target, target, self.positive), norms
        return GramDescent(matrix, target, self.positive, design.n_threads), norms


def spread(columns: np.ndarray, support: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The coefficient of each of some sorted columns, given those of a `support`. Any other is 0."""
    places = np.searchsorted(columns, support)
    out = np.zeros(len(columns))
    is_found = np.append(columns, -1)[places] == support
    out[places[is_found]] = coefficients[is_found]
    return out


def _reach(known: np.ndarray, wanted: float) -> float:
    """How far beyond the last penalty the wanted one lies, in steps like the last; 0 if there is no such step."""
    if len(known) < 2 or known[-2] <= known[-1]:
        return 0.0
    return float((known[-1] - wanted) / (known[-2] - known[-1] + TINY))
