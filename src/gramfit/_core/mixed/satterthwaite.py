"""What Satterthwaite's degrees of freedom need to know of the errors of a mixed model's variances."""

import math
from collections.abc import Callable

import numpy as np

from ..solve.newton import neighbour
from .likelihood import Evaluation

_NULL_CURVATURE = 1e-9  # of the greatest, or of 1: a direction in which the likelihood is flat adds no uncertainty
_SADDLE = 1e-3, 1e-5  # a negative curvature beyond the first, plus the second times the greatest, is not rounding
_MOST_CONDITION = 1e3  # of a crossed factor's root: the exact Hessian's rounding grows with its square


def _differences(point: Evaluation, number: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The derivatives of the covariances' gradient and of `dense_covariance` in one of the `units`, if it has them."""
    first = len(point.weighted)
    if (found := neighbour(point.model, point, first + number)) is None:
        return None
    near, step = found
    return (near.gradient - point.gradient)[first:] / step, (near.dense_covariance - point.dense_covariance) / step


def sensitivities_at(point: Evaluation, on_step: Callable[[], None]) -> tuple[np.ndarray, bool]:
    """How the whitened covariance moves with each independent error of the variances, and whether this is a peak.

    The noise's own error comes last.
    """
    units, scales = point.model.units, point.scales[len(point.weighted) :]
    hessian, changes = np.zeros((len(units),) * 2), np.zeros((len(units), *point.dense_covariance.shape))
    exact = [k for k in point.levels.crossed if np.linalg.cond(point.roots[k]) < _MOST_CONDITION]
    crossed = [number for number, (factor, _) in enumerate(units) if factor in exact]
    has_derivatives = True
    for number in np.setdiff1d(range(len(units)), crossed):  # in turn, since a point may take gigabytes
        if found := _differences(point, number):
            hessian[number], changes[number] = found
        else:
            has_derivatives = False
        on_step()
    if crossed:
        hessian[crossed] = hessian[:, crossed].T
        hessian[np.ix_(crossed, crossed)], changes[crossed] = point.crossed_derivatives(crossed)
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2 * scales * scales[:, None])
    is_kept = curvatures > _NULL_CURVATURE * max(curvatures[-1], 1.0)
    errors = (directions[:, is_kept] * np.sqrt(2 / curvatures[is_kept])).T * scales
    whitening, nu = np.linalg.inv(point.dense_root), point.model.nu
    moves = np.tensordot(errors, whitening @ changes @ whitening.T, 1)
    of_noise = np.eye(len(whitening)) * (point.misfit / nu * math.sqrt(2 / nu))
    is_peak = has_derivatives and bool(-curvatures[0] < np.dot(_SADDLE, [1, curvatures[-1]]))
    return np.concatenate([moves, of_noise[None]]), is_peak
