"""Ridge at many penalties from one decomposition, in the scaling."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.double_double import DoubleDouble
from ..linalg.float_cholesky import LAPACK_SIZE
from ..linalg.rounding import EPSILON, TINY
from ..passes.gram import Gram
from ..solve.combinations import products_with
from ..solve.penalty import Penalty
from ..solve.solver import NormalEquations
from .folds import HeldOutErrors, held_out_errors

_SPAN_TOLERANCE = 4e-15  # of the largest singular value of the steps: smaller ones are rounding
_MOST_CONDITION = 2.0**22  # of the penalised Gram: float64 eigenvectors then still give nine digits
_SAFE_SQUARE = 1e200  # between its reciprocal and itself, an eigenvalue neither underflows nor overflows
_MOVE_CELLS = 2**19  # of scratch for some targets at a time: 4 MB


@dataclass(frozen=True, eq=False)
class RidgeBand:
    """The fits at some penalties.

    The inverse of the penalised Gram is `root diag(gains[:, k]) rootᵀ`. Target t's fit is the central one, less
    `root @ (gradients[t] * steps[:, k])`.
    """

    gram: Gram
    root: np.ndarray
    gains: np.ndarray
    steps: np.ndarray
    gradients: np.ndarray  # in the targets' own units
    residuals: DoubleDouble  # the central fits, as a column per target over the design columns
    raw_root: Callable[[], np.ndarray]  # the features' rows of `root`, in the caller's units
    central: np.ndarray  # (targets, features), in the caller's units
    own_error: float  # relative, of the decomposition; 1 if the rank is unsure

    @cached_property
    def error_bound(self) -> np.ndarray:
        """The relative error of each penalty's inverse."""
        return self._noises(self.gram) @ self.gains + self.own_error

    def _noises(self, gram: Gram) -> np.ndarray:
        scaled = gram.rounding[: len(self.root), None] * self.root
        return np.einsum("ij,ij->j", scaled, scaled)

    @property
    def _target_gains(self) -> np.ndarray:
        return self.gram.scaling.gain[len(self.root) :, None]

    @cached_property
    def _span(self) -> tuple[np.ndarray, np.ndarray]:
        """`steps.T` as `mixes.T @ span`. They are smooth in the penalty, so a few vectors span them in full."""
        scales = np.abs(self.steps).max(axis=1, keepdims=True, initial=0.0) + TINY
        left, values, right = np.linalg.svd(self.steps / scales, full_matrices=False)
        rank = int((values > _SPAN_TOLERANCE * values.max(initial=0.0)).sum())
        return (left[:, :rank] * scales).T, values[:rank, None] * right[:rank]

    def _moves(self, gradients: np.ndarray, matrix: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield a slice of the targets, their moves as (targets, span, root), and those moves times the matrix."""
        span = self._span[0]
        step = 1 + _MOVE_CELLS // (span.size + 1)
        for own in (slice(first, first + step) for first in range(0, len(gradients), step)):
            moves = gradients[own, None] * span
            yield own, moves, np.tensordot(moves, matrix, 1)

    def coefficients(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield a slice of the targets, and their coefficients as (penalties, targets, features)."""
        for own, _, moved in self._moves(self.gradients, self.raw_root().T):
            yield own, self.central[own] - (self._span[1].T @ moved).swapaxes(0, 1)

    def factors(self) -> np.ndarray:
        """The coefficients in the scaling, as (targets, penalties, design columns)."""
        central, gradients = self.residuals.rounded[: len(self.root)].T, self.gradients * self._target_gains
        moves = np.tensordot(gradients[:, None] * self.steps.T, self.root.T, 1)
        return np.subtract(central[:, None], moves, out=moves)

    def held_out_errors(self, test: Gram, pooled: bool) -> HeldOutErrors:
        """The fits' errors on the rows of a test Gram. If `pooled`, they may be one row: the mean over the targets."""
        size = len(self.root)
        count = len(self.gradients)
        test = test.rescaled(self.gram.scaling)
        if test.is_extended:
            parts = [test.of_targets(own) for own in np.arange(count)[:, None]]
            columns = (DoubleDouble.of(np.vstack([each.T, -np.ones(len(each))])) for each in self.factors())
            found = [held_out_errors(part, part.scaling, [own]) for part, own in zip(parts, columns, strict=True)]
            return HeldOutErrors(*np.concatenate(found, axis=1))
        # Each error is a quadratic in the move from the central fit.
        products, central = products_with(test, self.residuals)
        gradients = self.gradients * self._target_gains
        slopes, noises = products[:size].T @ self.root * gradients, self._noises(test)
        curvature = _symmetric_product(self.root.T, test.table.rounded[:size, :size] @ self.root)
        errors = central[:, None] - 2 * slopes @ self.steps
        error_bounds = 2 * (
            ((test.rounding[:, None] * self.residuals.rounded) ** 2).sum(axis=0)[:, None]
            + gradients**2 * noises @ self.steps**2
        )
        scale = self._target_gains * math.sqrt(test.weight)
        if not pooled or count == 1:
            errors = np.maximum(errors + self._quadratic(curvature, gradients), 0.0)
            return HeldOutErrors(errors / scale / scale, error_bounds / scale / scale)
        least = scale.min()
        gradients = gradients * (least / scale)
        curvature *= gradients.T @ gradients
        quadratic = (curvature @ self.steps * self.steps).sum(axis=0)
        errors = np.maximum((least / scale).T ** 2 @ errors + quadratic, 0.0)
        return HeldOutErrors(errors / count / least / least, error_bounds / scale / scale)

    def _quadratic(self, curvature: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """`move @ curvature @ move` for each target's move at each penalty."""
        mixes, parts = self._span[1], self._moves(gradients, curvature)
        return np.concatenate([((bent @ moves.swapaxes(1, 2) @ mixes) * mixes).sum(axis=1) for _, moves, bent in parts])


def _symmetric_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`, which is known to be symmetric, for little more than half its arithmetic."""
    out = np.empty((len(left), len(left)))
    for first in range(0, len(out), LAPACK_SIZE):
        rows = slice(first, first + LAPACK_SIZE)
        np.matmul(left[rows], right[:, : rows.stop], out=out[rows, : rows.stop])
        out[:first, rows] = out[rows, :first].T
    return out


def ridge_band(gram: Gram, fit_intercept: bool, penalty: Penalty, alphas: np.ndarray) -> RidgeBand:
    """The fits at penalties that span at most about ten decades."""
    problem = gram, fit_intercept, penalty, alphas
    return _band_of_eigenvectors(*problem) or _band_around_center(*problem)


def _band_around_center(gram: Gram, fit_intercept: bool, penalty: Penalty, alphas: np.ndarray) -> RidgeBand:
    """The band for any Gram and penalty.

    `NormalEquations` solves at a central penalty, and gives a root R of its inverse matrix. Rotated so that the
    penalty's share of that matrix is diagonal, with entries κ from 0 to 1, the inverse at r times the penalty is
    `R diag(1 / (1 + (r - 1) κ)) Rᵀ`. That loses a factor of r or 1 / r.
    """
    center = math.sqrt(alphas.min()) * math.sqrt(alphas.max())
    excess = alphas / center - 1 if center else np.zeros(len(alphas))
    equations = NormalEquations(gram, fit_intercept, penalty, center)
    root, raw_root = equations.covariance_roots()
    penalized = math.sqrt(center) * penalty.root_times(gram, raw_root)
    shares, rotation = np.linalg.eigh(penalized.T @ penalized)
    gains = 1 / (1 + np.clip(shares, 0.0, 1.0)[:, None] * excess)
    central = equations.solution().coefficients
    gradients = math.sqrt(center) * penalty.root_times(gram, central.T).T @ penalized @ rotation
    is_unsure = equations.factor.rank < equations.system.size and not equations.quality().is_rank_certain
    return RidgeBand(
        gram, root @ rotation, gains, excess * gains, gradients,
        equations.residuals(), lambda: raw_root[1:] @ rotation, central[:, 1:], float(is_unsure),
    )  # fmt: skip


def _band_of_eigenvectors(gram: Gram, fit_intercept: bool, penalty: Penalty, alphas: np.ndarray) -> RidgeBand | None:
    """The band from the centred Gram's own eigenvectors, in half the time. None unless that is large and benign.

    Its central fit is the targets' mean, which is the fit at an infinite penalty.
    """
    size = gram.layout.size
    count = gram.targets.count
    roots = penalty.roots(gram)
    is_plain = gram.expansion.shows_all and not len(gram.layout.products) and not gram.is_extended
    is_ridge = fit_intercept and not roots[0] and roots[1:].all() and not penalty.blocks and not penalty.mean.any()
    if size < LAPACK_SIZE or not is_plain or not is_ridge:
        return None
    gains = gram.scaling.gain[1:size]
    with np.errstate(all="ignore"):
        scales = 1 / (roots[1:] * gains)  # they make the penalty the identity
        squares = (gram.norms[1:size] * scales) ** 2  # not centred, since centring rounds at this size
        if not 1 / _SAFE_SQUARE < squares.max() < min(_SAFE_SQUARE, _MOST_CONDITION * (squares.min() + alphas.min())):
            return None
    table = gram.table.rounded
    means = table[0] / gram.weight
    centered = table[1:size, 1:] - np.outer(table[0, 1:size], means[1:])
    centered *= scales[:, None]
    values, vectors = np.linalg.eigh(centered[:, : size - 1] * scales)
    largest = max(values[-1], squares.max())
    least = values[0] + alphas.min()
    if not largest < _MOST_CONDITION * least:
        return None
    root = np.zeros((size, size))
    root[1:, 1:] = vectors * scales[:, None]
    root[0] = np.append(1 / gram.norms[0], -means[:size] @ root[:, 1:])
    gradients = np.zeros((count, size))
    gradients[:, 1:] = centered[:, size - 1 :].T @ vectors / gram.scaling.gain[size:, None]
    inverses = np.vstack([np.ones(len(alphas)), 1 / (values[:, None] + alphas)])
    residuals = DoubleDouble.of(np.vstack([means[size:], np.zeros((size - 1, count)), -np.eye(count)]))
    return RidgeBand(
        gram, root, inverses, -inverses, gradients,
        residuals, lambda: root[1:] * gains[:, None], np.zeros((count, size - 1)), EPSILON * largest / least,
    )  # fmt: skip
