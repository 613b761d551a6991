"""Ridge on a grid of penalties. A very wide grid is cut into bands, each with a decomposition of its own."""

from collections.abc import Iterator

import numpy as np

from ..basis.faults import require_in_range
from ..passes.gram import Gram
from ..solve.penalty import Penalty
from .folds import HeldOutErrors
from .ridge_band import RidgeBand, ridge_band

_BAND = 1e10  # the range of penalties of one decomposition, which loses its root: five digits
_WEAKEST = 1e-7  # of the penalty that halves a feature: the default grid starts where none is shrunk visibly
_STRONGEST = 1e2  # of the penalty that halves a feature: the default grid ends where a hundredth is left


def default_penalties(squares: np.ndarray, roots: np.ndarray, count: int) -> np.ndarray:
    """A geometric grid of penalties, from one that hardly shrinks any feature to one that nearly removes them all.

    `squares` has each feature's sum of squares, and `roots` the root of its weight in the penalty.
    """
    is_used = (roots > 0) & (squares > 0)
    halving = squares[is_used] / roots[is_used] ** 2 if is_used.any() else np.ones(1)
    with np.errstate(all="ignore"):
        require_in_range("The grid of penalties", np.log([_WEAKEST * halving.min(), _STRONGEST * halving.max()]))
    return np.geomspace(_WEAKEST * halving.min(), _STRONGEST * halving.max(), count)


def bands(alphas: np.ndarray) -> Iterator[np.ndarray]:
    """The positions of penalties that can share a decomposition."""
    is_left = np.ones(len(alphas), bool)
    while is_left.any():
        band = np.flatnonzero(is_left & (alphas <= _BAND * float(alphas[is_left].min())))
        is_left[band] = False
        yield band


def ridge_bands(
    gram: Gram, fit_intercept: bool, penalty: Penalty, alphas: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, RidgeBand]]:
    """Bands that cover every target and penalty, with the positions of both."""
    for own, batch in gram.batches():
        problem = batch, fit_intercept, penalty.of_targets(own)
        for positions in bands(alphas):
            yield own, positions, ridge_band(*problem, alphas[positions])


def ridge_errors(
    train: Gram, test: Gram, fit_intercept: bool, penalty: Penalty, alphas: np.ndarray, *, pooled: bool = False
) -> HeldOutErrors:
    """The mean squared errors on the test rows at each penalty.

    If `pooled`, only their mean over the targets is right.
    """
    errors, error_bounds = np.empty((2, train.targets.count, len(alphas)))
    for own, positions, band in ridge_bands(train, fit_intercept, penalty, alphas):
        is_whole = len(own) == len(errors) and type(test) is Gram
        found = band.held_out_errors(test if is_whole else test.of_targets(own), pooled)
        cells = own[:, None], positions
        errors[cells], error_bounds[cells] = found.with_relative_error(band.error_bound)
    return HeldOutErrors(errors, error_bounds)


def ridge_path(gram: Gram, fit_intercept: bool, penalty: Penalty, alphas: np.ndarray) -> np.ndarray:
    """The coefficients, (penalties, targets, features), without the middle axis if y was flat."""
    path = np.empty((len(alphas), gram.targets.count, gram.expansion.n_features))
    for own, positions, band in ridge_bands(gram, fit_intercept, penalty, alphas):
        for some, coefficients in band.coefficients():
            path[positions[:, None], own[some]] = coefficients
    return path[:, 0] if gram.targets.is_flat else path
