"""One decomposition that answers for every strength of a penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.double_double import DoubleDouble
from ..linalg.factorization import Digits, factorize
from ..linalg.svd import thin_svd
from ..passes.gram import Gram
from .combinations import zero_floor
from .penalty import Penalty
from .system import needed_columns

_DEPENDENT = 2.0**-50  # of a free feature's norm: if the others leave less of it, that is the input's rounding


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The singular values of the penalised features, each divided by its penalty's root, with the free ones removed.

    The coefficients of a penalty's block are taken along its eigenvectors.
    """

    values: np.ndarray  # (rank,)
    directions: np.ndarray  # (rank, penalised coefficients)
    shares: np.ndarray  # (rank, targets): each target along each left singular vector
    rest: np.ndarray  # (targets,): the sum of squares that no coefficient can explain
    n_free: int  # independent coefficients without a penalty
    free_log_det: float  # of their Gram

    @staticmethod
    def of(
        svd: tuple[np.ndarray, ...], outcomes: np.ndarray, n_free: int, free_log_det: float, rest: Any = 0.0
    ) -> "Spectrum":
        """From the features' thin SVD and the targets, as rows that have the same products as the data's.

        `rest` is any sum of squares that those rows leave out.
        """
        left, values, directions = svd
        shares = left.T @ outcomes
        beside = ((outcomes - left @ shares) ** 2).sum(axis=0) if len(values) < len(left) else np.zeros(shares.shape[1])
        return Spectrum(values, directions, shares, rest + beside, n_free, free_log_det)

    def deviations(self, alpha: float | np.ndarray) -> np.ndarray:
        """`roots × (coefficients - prior mean)` at a penalty, with a column for each target."""
        values = self.values[:, None]
        return self.directions.T @ (values / (values**2 + alpha) * self.shares)

    def rss(self, alpha: float) -> np.ndarray:
        """Each target's residual sum of squares at a penalty."""
        return self.rest + (alpha / (self.values**2 + alpha)) ** 2 @ self.shares**2


def spectrum_of(gram: Gram, fit_intercept: bool, penalty: Penalty) -> Spectrum:
    """The spectrum of some sums, for whose rows those of the Cholesky factor stand."""
    layout, design_columns = gram.layout, gram.expansion.design_columns
    needed = np.flatnonzero(needed_columns(gram, design_columns))
    targets = np.arange(layout.size, layout.width)
    floor = zero_floor(gram, np.zeros(len(needed)), gram.rounding[needed])
    factor = factorize(gram.cells(needed), floor, Digits.ALL if gram.is_extended else Digits.FLOAT64)
    explained = factor.half_solve(gram.xy[needed])
    rest = (gram.yy - (explained * explained).column_sums()).rounded

    # Every design column as a short vector with the same dot products as its column, then in the caller's units.
    vectors = DoubleDouble.zeros(layout.width, factor.rank)
    vectors[needed], vectors[targets] = factor.root().T, explained.T
    vectors = gram.scaling.unscale_features(layout, vectors)
    roots, features = penalty.roots(gram), vectors[design_columns]
    if penalty.scale is not None and fit_intercept:
        features[1:, 0] = 0.0  # the first coordinate lies along the constant, so this centres them
    vectors = DoubleDouble.join([features, vectors[targets] - DoubleDouble.of(penalty.mean.T) @ features], axis=0)
    if penalty.has_overlaps:
        raise ValueError("The evidence cannot take a term that has several penalties of its own.")
    for block in penalty.blocks:  # along its eigenvectors a block is diagonal
        roots[block.columns], axes = block.axes
        vectors[block.columns] = DoubleDouble.of(axes.T.copy()) @ vectors[block.columns]

    is_used = np.ones(len(design_columns), bool)
    is_used[0] = fit_intercept
    sizes = np.linalg.norm(features.rounded, axis=1)
    n_free, log_det = 0, 0.0
    for row in np.flatnonzero(is_used & (roots == 0)):
        free = vectors[row : row + 1]
        square = free @ free.T
        if np.sqrt(square.rounded[0, 0]) > _DEPENDENT * sizes[row]:
            vectors = vectors - (free @ vectors.T / square).T @ free
            n_free, log_det = n_free + 1, log_det + float(np.log(square.rounded[0, 0]))

    penalized = np.flatnonzero(is_used & (roots > 0))
    first = int(fit_intercept and roots[0] == 0)  # nothing is left along the constant
    design = vectors.rounded[penalized, first:].T / roots[penalized]
    outcomes = vectors.rounded[len(design_columns) :, first:].T
    rest = (np.sqrt(np.maximum(rest, 0.0)) / gram.scaling.gain[layout.size :]) ** 2
    return Spectrum.of(thin_svd(design), outcomes, n_free, log_det, rest)
