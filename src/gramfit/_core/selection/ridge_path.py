"""Ridge at many penalties from one decomposition, in the frame.

`NormalEquations` solves at a central penalty, and gives a root R of its inverse matrix. Rotated so that the penalty's
share of that matrix is diagonal, with entries κ from 0 to 1, the inverse at r times the penalty is
`R diag(1 / (1 + (r - 1) κ)) Rᵀ`. That loses a factor of r or 1 / r, so a very wide grid is cut into bands.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..._kernels.rows.tile import GAIN
from ..basis.faults import require_in_range
from ..data.pair import Pair
from ..passes.sums import Sums
from ..solve.prior import Prior
from ..solve.solver import NormalEquations, products_with
from .folds import held_out_errors

_BAND = 1e10


def default_penalties(squares: np.ndarray, roots: np.ndarray, count: int) -> np.ndarray:
    """From next to no shrinkage of any feature to next to all, given each one's sum of squares and penalty's root."""
    is_used = (roots > 0) & (squares > 0)
    halving = squares[is_used] / roots[is_used] ** 2 if is_used.any() else np.ones(1)
    with np.errstate(all="ignore"):
        require_in_range("The grid of penalties", np.log([1e-7 * halving.min(), 1e2 * halving.max()]))
    return np.geomspace(1e-7 * halving.min(), 1e2 * halving.max(), count)


def bands(alphas: np.ndarray) -> Iterator[np.ndarray]:
    """The positions of penalties that can share a decomposition."""
    is_left = np.ones(len(alphas), bool)
    while is_left.any():
        band = np.flatnonzero(is_left & (alphas <= _BAND * float(alphas[is_left].min())))
        is_left[band] = False
        yield band


class RidgeBand:
    """The fits at the penalties of one band.

    The inverse of the penalised Gram is `root diag(gains[:, k]) rootᵀ`, and `doubt[k]` its relative error from the
    sums' rounding. Target t's fit is the central one, less `root @ (pulls[t] * steps[:, k])`.
    """

    def __init__(self, sums: Sums, fit_intercept: bool, prior: Prior, alphas: np.ndarray) -> None:
        center = math.sqrt(alphas.min()) * math.sqrt(alphas.max())
        excess = alphas / center - 1 if center else np.zeros(len(alphas))
        equations = NormalEquations(sums, fit_intercept, prior, center)
        root, raw_root = equations.covariance_roots()
        weights = math.sqrt(center) * prior.roots(sums)[:, None]
        penalty = weights * raw_root
        shares, rotation = np.linalg.eigh(penalty.T @ penalty)
        self.root, self.gains = root @ rotation, 1 / (1 + np.clip(shares, 0.0, 1.0)[:, None] * excess)

        self.sums, self._central, self._residuals = sums, equations.solution().coefficients, equations.residuals()
        self._raw_root, self._rotation, self._steps = raw_root, rotation, excess * self.gains
        self._pulls = (self._central * weights.T) @ penalty @ rotation
        self._target_gains = sums.frame[GAIN, sums.layout.size :, None]
        self.doubt = ((sums.rounding[: sums.layout.size, None] * self.root) ** 2).sum(axis=0) @ self.gains
        if equations.factor.rank < equations.system.size and not equations.quality().is_rank_certain:
            self.doubt[:] = 1.0

    @cached_property
    def _span(self) -> tuple[np.ndarray, np.ndarray]:
        """`steps.T` as `mixes.T @ span`. They are smooth in the penalty, so a few vectors span them in full."""
        scales = np.abs(self._steps).max(axis=1, keepdims=True, initial=0.0) + 1e-300
        left, values, right = np.linalg.svd(self._steps / scales, full_matrices=False)
        rank = int((values > 4e-15 * values.max(initial=0.0)).sum())
        return (left[:, :rank] * scales).T, values[:rank, None] * right[:rank]

    def _moves(self, pulls: np.ndarray, matrix: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For some targets at a time, their moves along the span as (targets, span, root), and those times a matrix."""
        span = self._span[0]
        step = 1 + 2**19 // (span.size + 1)
        for own in (slice(first, first + step) for first in range(0, len(pulls), step)):
            moves = pulls[own, None] * span
            yield own, moves, (moves.reshape(-1, len(matrix)) @ matrix).reshape(*moves.shape[:2], matrix.shape[1])

    def coefficients(self) -> Iterator[tuple[slice, np.ndarray]]:
        """For some targets at a time, (penalties, targets, features)."""
        for own, _, moved in self._moves(self._pulls, (self._raw_root[1:] @ self._rotation).T):
            yield own, self._central[own, 1:] - (self._span[1].T @ moved).swapaxes(0, 1)

    def factors(self) -> np.ndarray:
        """(targets, penalties, the constant and the features): what multiplies the slots to give each target's."""
        central, pulls = self._residuals.rounded[: len(self.root)].T, self._pulls * self._target_gains
        moves = (pulls[:, None] * self._steps.T).reshape(-1, len(self._steps)) @ self.root.T
        return np.subtract(central[:, None], moves := moves.reshape(len(pulls), -1, len(self.root)), out=moves)

    def held_out_errors(self, test: Sums) -> tuple[np.ndarray, np.ndarray]:
        """As `folds.held_out_errors`."""
        size, count, test = len(self.root), len(self._pulls), test.in_frame(self.sums.frame)
        if test.is_extended:
            parts = [test.of_targets(own) for own in np.arange(count)[:, None]]
            columns = (Pair.of(np.vstack([each.T, -np.ones(len(each))])) for each in self.factors())
            found = [held_out_errors(part, part.frame, [own]) for part, own in zip(parts, columns, strict=True)]
            return np.concatenate([each[0] for each in found]), np.concatenate([each[1] for each in found])
        # Each error is a quadratic in the move from the central fit.
        (products, central), pulls = products_with(test, self._residuals), self._pulls * self._target_gains
        slopes, curvature = (
            products[:size].T @ self.root * pulls,
            self.root.T @ test.gram.rounded[:size, :size] @ self.root,
        )
        noises = ((test.rounding[:size, None] * self.root) ** 2).sum(axis=0)
        errors = central[:, None] - 2 * slopes @ self._steps + self._quadratic(curvature, pulls)
        doubts = 2 * (
            ((test.rounding[:, None] * self._residuals.rounded) ** 2).sum(axis=0)[:, None]
            + pulls**2 * noises @ self._steps**2
        )
        scale = self._target_gains * math.sqrt(test.weight)
        return np.maximum(errors, 0.0) / scale / scale, doubts / scale / scale

    def _quadratic(self, curvature: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        """`move @ curvature @ move` for each target's move at each penalty."""
        mixes, parts = self._span[1], self._moves(pulls, curvature)
        return np.concatenate([((bent @ moves.swapaxes(1, 2) @ mixes) * mixes).sum(axis=1) for _, moves, bent in parts])


def ridge_bands(
    sums: Sums, fit_intercept: bool, prior: Prior, alphas: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, RidgeBand]]:
    """Bands that cover every target and penalty, with the positions of both."""
    for own, batch in sums.batches():
        for positions in bands(alphas):
            yield own, positions, RidgeBand(batch, fit_intercept, prior.of_targets(own), alphas[positions])


def ridge_errors(
    train: Sums, test: Sums, fit_intercept: bool, prior: Prior, alphas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean squared errors on the test rows, (targets, penalties), and what rounding may have added to them."""
    errors, doubts = np.empty((2, train.targets.count, len(alphas)))
    for own, positions, band in ridge_bands(train, fit_intercept, prior, alphas):
        found, noise = band.held_out_errors(
            test if len(own) == len(errors) and type(test) is Sums else test.of_targets(own)
        )
        errors[own[:, None], positions], doubts[own[:, None], positions] = found, noise + band.doubt * found
    return errors, doubts


def ridge_path(sums: Sums, fit_intercept: bool, prior: Prior, alphas: np.ndarray) -> np.ndarray:
    """The coefficients, (penalties, targets, features)."""
    path = np.empty((len(alphas), sums.targets.count, sums.expansion.n_features))
    for own, positions, band in ridge_bands(sums, fit_intercept, prior, alphas):
        for some, coefficients in band.coefficients():
            path[positions[:, None], own[some]] = coefficients
    return path
