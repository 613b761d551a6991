"""The last step of a lasso from a working set: solve on its features to a known bound, and check all the others."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from ..._kernels.solve import lines
from ..._kernels.solve.coordinate import ROUNDING, duality_gap
from ..._kernels.solve.lines import Lines
from ..._kernels.solve.triangles import mirror_upper
from ..basis.expansion import most_moment_features
from ..data.double_double import DoubleDouble
from ..fits.accuracy import Accumulator
from ..fits.elastic_net import N_GRAMS, ElasticNetProblem, split_penalty
from ..solve.penalty import Penalty
from ..solve.solution import GOAL, Quality
from .conjugate import SparseEquations
from .design import DenseDesign, Sample, SparseDesign, SparseLines, inner, lines_of, lines_of_dense, row_major_products
from .working_set import Point, WorkingSetLasso, spread

_MOST_STEPS = 10_000  # of conjugate gradients
_MOST_EXACT = 2500  # columns that exact steps on their Gram take in about a minute
_LEAST_EIGENVALUE = 1e-10  # of a float64 Gram at unit diagonal: a smaller one may be its rounding
_LEAST_ENTRANTS = 100


@dataclass(frozen=True, eq=False)
class Finished:
    picked: np.ndarray  # the columns that may have a coefficient
    coefficients: np.ndarray
    shifts: np.ndarray
    constant: DoubleDouble  # the prediction where those columns are at their shifts, as one number
    quality: Quality
    dual_gap: float

    def constant_at(self, shifts: np.ndarray) -> DoubleDouble:
        moves = DoubleDouble.of(shifts[self.picked]) - self.shifts
        return self.constant + (moves[None] @ self.coefficients[:, None])[0]


class Finisher:
    """Turns a point of a working set's path into a fit with an error bound."""

    def __init__(self, lasso: WorkingSetLasso, problem: ElasticNetProblem, accumulator: Accumulator, target: int):
        self._lasso = lasso
        self._problem = problem
        self._accumulator = accumulator
        self._target = target
        self._strengths = split_penalty(problem.alpha, problem.l1_ratio)

    @np.errstate(over="ignore")
    def _penalties(self, picked: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        return self._strengths[0] * self._lasso.l1[picked], self._strengths[1] * self._lasso.l2[picked]

    def finish(self, point: Point) -> Finished:
        """By refining the point from exact gradients if that meets the goal, and otherwise by exact steps on a Gram."""
        picked, guess = self._without_twins(self._widened(point.support, point, 0.0), point)
        if point.is_converged and guess.any():
            found = self._iterated(picked[guess != 0], guess[guess != 0])
            if found and found.quality.meets_goal and len(self._with_suspects(found, point)) == len(found.picked):
                return found
        most = min(_MOST_EXACT, most_moment_features(N_GRAMS))
        if len(picked) > most and not point.is_converged:
            self._problem.family.warn_if_unconverged(np.array([self._problem.alpha]))
            return self._as_it_is(point, Quality())
        while len(picked) <= most:
            found = self._exact(picked, guess)
            wider = self._with_suspects(found, point)
            if len(wider) == len(picked):
                return found
            picked, guess = wider, spread(wider, picked, found.coefficients)
        return self._as_it_is(point, Quality(math.sqrt(point.gap) + 10 * GOAL))

    def _as_it_is(self, point: Point, quality: Quality) -> Finished:
        lasso, sample, used = self._lasso, self._lasso.sample, point.support
        constant = DoubleDouble.of([sample.level]) - float((sample.means[used] * point.coefficients).sum())
        gap = point.gap * lasso.target_norm**2 / sample.total
        return Finished(used, point.coefficients, sample.shifts[used], constant, quality, gap)

    def _widened(self, picked: np.ndarray, point: Point, distance: float) -> np.ndarray:
        """The columns, and those that could enter at a residual within `distance` of the point's: the likeliest."""
        lasso = self._lasso
        terms = lasso.target_norm + (np.abs(point.coefficients) * lasso.sizes(point.support)).sum()
        margin = distance + ROUNDING * (terms + math.sqrt(len(lasso.roots)) * _norm(point.residual))
        excess = lasso.slopes(point.gradient) - self._penalties(slice(None))[0]
        excess[picked] = -np.inf
        suspects = np.flatnonzero(excess > -margin * lasso.sizes(slice(None)))
        suspects = suspects[lasso.sizes(suspects) > 0]
        if isinstance(lasso.design, SparseDesign) and len(picked) and len(suspects):
            both = np.concatenate([picked, suspects])
            suspects = suspects[self._originals(both)[len(picked) :] >= len(picked)]
        likeliest = np.argsort(-excess[suspects] / lasso.sizes(suspects))[: max(_LEAST_ENTRANTS, len(picked))]
        return np.union1d(picked, suspects[likeliest])

    def _with_suspects(self, found: Finished, point: Point) -> np.ndarray:
        """The fit's columns, and any others that are not sure to stay out of it."""
        lasso = self._lasso
        residual = lasso.residual_of(found.picked, found.coefficients)
        terms = np.abs(found.coefficients) * lasso.sizes(found.picked)
        error = min(found.quality.coefficients, GOAL) * terms.max(initial=0.0) * math.sqrt(np.count_nonzero(terms))
        wider = self._widened(found.picked, point, _norm(residual - point.residual) + error)
        if len(wider) == len(found.picked):
            return wider
        exact = Point(found.picked, found.coefficients, residual, lasso.gradients(residual[None])[0])
        return self._widened(found.picked, exact, error)

    def _originals(self, picked: np.ndarray) -> np.ndarray:
        """For each sparse column, the position of the first that a lasso cannot tell from it, or from its negative."""
        lasso, prints = self._lasso, np.empty(len(picked), np.int64)
        lines.fingerprint_lines(lasso.sparse_columns(picked), not lasso.positive, prints)
        l1, l2 = self._penalties(picked)
        prints += l1.view(np.int64)
        is_single = (l2 > 0) | (l1 == 0)
        prints[is_single] = picked[is_single]
        _, firsts, groups = np.unique(prints, return_index=True, return_inverse=True)
        return firsts[groups]

    def _without_twins(self, picked: np.ndarray, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The columns and their coefficients at the point. Of equal sparse columns the first takes all."""
        guess = spread(picked, point.support, point.coefficients)
        if not isinstance(self._lasso.design, SparseDesign) or not len(picked):
            return picked, guess
        originals = self._originals(picked)
        signs = np.sign(point.gradient[picked])
        is_first = originals == np.arange(len(picked))
        shares = guess * np.where(is_first, 1.0, signs * signs[originals])
        return picked[is_first], np.bincount(originals, shares, len(picked))[is_first]

    def _rows_of(self, picked: np.ndarray) -> tuple[Lines, Sample]:
        """The picked columns by rows, shifted only where that is exact, and their sample."""
        lasso, design, whole = self._lasso, self._lasso.design, self._lasso.sample
        shifts = whole.shifts[picked]
        if isinstance(design, DenseDesign):
            matrix = design.gather(whole.kept, picked, 0 * shifts)
            shifts = shifts * (np.abs(matrix - shifts).max(axis=0) <= np.abs(shifts) / 2)
            return lines_of_dense(matrix - shifts), whole.of_columns(picked, shifts)
        from scipy.sparse import csc_array

        columns = lasso.sparse_columns(picked)
        pointers = columns.pointers.astype(np.int32) if columns.pointers[-1] < 2**31 else columns.pointers
        by_columns = csc_array((columns.values, columns.indices, pointers), shape=(len(whole.kept), len(picked)))
        return lines_of(by_columns.tocsr()), whole.of_columns(picked, shifts)

    def _iterated(self, picked: np.ndarray, guess: np.ndarray) -> Finished | None:
        """The minimum over these columns with their signs held. None if they are dependent, or if a sign changes."""
        lasso = self._lasso
        design = self._lasso.design
        rows, sample = self._rows_of(picked)
        l1, l2 = self._penalties(picked)
        by_rows = SparseLines(rows, len(picked), design.n_threads)
        equations = SparseEquations(by_rows, sample, design.fit_intercept, l2, _MOST_STEPS)
        if isinstance(design, DenseDesign) and len(picked) <= len(sample.kept):  # an inverse is faster than a probe
            equations.least_eigenvalue = _least_eigenvalue(rows.values.reshape(-1, len(picked)), sample, l2, design)
        if not equations.is_independent((l1 == 0) & (l2 == 0)):
            return None
        found = equations.solve(sample, np.zeros(len(picked)), l1 * np.sign(guess), guess)
        if not ((found.coefficients * guess > 0) | ((l1 == 0) & (not lasso.positive))).all():
            return None
        unit, sizes = lasso.target_norm, lasso.sizes(picked)
        slope = found.gradient + l2 * found.coefficients + l1 * np.sign(guess)
        standardized = sample.cross / sizes / unit, l1 / sizes / unit, l2 / sizes**2, lasso.positive
        gap = duality_gap(*standardized, found.coefficients * sizes / unit, slope / sizes / unit)
        gap *= unit**2 / sample.total
        return Finished(picked, found.coefficients, found.shifts, found.constant, Quality(found.error_bound), gap)

    def _exact(self, picked: np.ndarray, guess: np.ndarray) -> Finished:
        """The fit of these columns from their Gram, as any other fit."""
        if not len(picked):
            return self._as_it_is(Point(picked, guess, guess, guess), Quality())
        rows, expansion = self._lasso.design.narrowed(picked, self._target)
        family, own = self._problem.family, np.append(0, 1 + picked)
        penalty = Penalty(family.penalty.factor[own], np.zeros((len(own), 1)), family.penalty.scale)
        problem = dataclasses.replace(self._problem, family=dataclasses.replace(family, penalty=penalty), guess=guess)
        fit = problem.fit_gram(dataclasses.replace(self._accumulator, rows=rows, expansion=expansion))
        solution = fit.solution
        constant, shifts = DoubleDouble.of(solution.factors[:, 0]), solution.scaling.shift[1:]
        return Finished(picked, solution.coefficients[0, 1:], shifts, constant, fit.quality, fit.results["dual_gap"])


def _least_eigenvalue(matrix: np.ndarray, sample: Sample, ridge: np.ndarray, design: DenseDesign) -> float:
    """A lower bound for the centred and penalised Gram of some dense columns at unit diagonal; or 0."""
    squares = sample.centered_squares
    diagonal = squares + ridge
    if not squares.all():
        return 0.0
    scaled = (matrix - sample.means) * np.sqrt(sample.weights)[:, None] / np.sqrt(diagonal)
    gram = row_major_products(scaled, sample.kept, 0 * ridge, scaled.T, design.n_threads, is_upper=True)
    mirror_upper(gram)
    np.fill_diagonal(gram, gram.diagonal() + ridge / diagonal)
    try:
        least = 1 / _norm(np.linalg.inv(gram).ravel())
    except np.linalg.LinAlgError:
        return 0.0
    return least if least > _LEAST_EIGENVALUE else 0.0


def _norm(vector: np.ndarray) -> float:
    return math.sqrt(inner(vector, vector))
