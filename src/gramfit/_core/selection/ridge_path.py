"""Ridge at many penalties from one decomposition, in the frame.

`NormalEquations` solves at a central penalty, and gives a root R of its inverse matrix. Rotated so that the penalty's
share of that matrix is diagonal, with entries κ from 0 to 1, the inverse at r times the penalty is
`R diag(1 / (1 + (r - 1) κ)) Rᵀ`. That loses a factor of r or 1 / r, so a very wide grid is cut into bands.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._kernels.rows.tile import GAIN
from ..basis.faults import require_in_range
from ..data.pair import Pair
from ..passes.sums import Sums
from ..solve.prior import Prior
from ..solve.solver import NormalEquations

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

    `residuals` is (targets, slots, penalties) and `coefficients` (targets, features, penalties). The inverse of the
    penalised Gram is `root diag(gains[:, k]) rootᵀ`, and `doubt[k]` its relative error from the sums' rounding.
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

        size, central = sums.layout.size, equations.solution().coefficients
        pulls = (central * weights.T) @ penalty @ rotation
        steps = pulls[:, :, None] * (excess * self.gains)
        self.coefficients = (central[:, :, None] - raw_root @ rotation @ steps)[:, 1:]
        self.residuals = np.repeat(equations.residuals().rounded.T[:, :, None], len(alphas), axis=2)
        self.residuals[:, :size] -= self.root @ steps * sums.frame[GAIN, size:, None, None]
        self.doubt = ((sums.rounding[:size, None] * self.root) ** 2).sum(axis=0) @ self.gains
        if equations.factor.rank < equations.system.size and not equations.quality().is_rank_certain:
            self.doubt[:] = 1.0


def ridge_path(
    sums: Sums, fit_intercept: bool, prior: Prior, alphas: np.ndarray
) -> tuple[list[Pair], np.ndarray, np.ndarray]:
    """`RidgeBand`'s residuals, coefficients and doubt, for any penalties."""
    residuals = np.empty((sums.targets.count, sums.layout.width, len(alphas)))
    coefficients = np.empty((sums.targets.count, sums.expansion.n_features, len(alphas)))
    doubt = np.empty(len(alphas))
    for positions in bands(alphas):
        band = RidgeBand(sums, fit_intercept, prior, alphas[positions])
        residuals[..., positions], coefficients[..., positions] = band.residuals, band.coefficients
        doubt[positions] = band.doubt
    return [Pair.of(each) for each in residuals], coefficients, doubt
