"""`loss`, `gradient`, `rmse` and `lstsq`."""

from typing import Any

import numpy as np

from .._core.basis.faults import overflow
from .._core.descent.loss import mean_residuals
from .._core.fits.accuracy import Accumulator, checked
from .._core.fits.ridge import RidgeProblem
from .._core.passes.rows import require_finite
from .._core.solve.penalty import Penalty
from .._core.solve.small import fit_small
from .._core.solvers.choice import allows_small, fit_rows
from .._sources import training_rows
from .._sources.arrays import numbers
from .._sources.pairing import shared_index
from . import checks
from .binding import BasisLike, expansion_of


def _mean_residuals(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any,
    weights: Any,
    basis: BasisLike | None,
    n_threads: int | None,
    slopes: bool,
) -> tuple[float, Any]:
    """J, and if `slopes` its gradient as a row per target, intercept first."""
    checks.integer("n_threads", n_threads, optional=True)
    rows = training_rows(X, y, weights)
    if not rows.n_rows:
        raise ValueError("There are no rows to take the mean over.")
    expansion, count = expansion_of(basis, rows), rows.targets.count
    coef, intercept = numbers(coef, "coef"), numbers(intercept, "intercept")
    shape = (count, expansion.n_features)
    if (1,) * (2 - coef.ndim) + coef.shape != shape or (intercept.ndim and intercept.shape != (count,)):
        raise ValueError(
            f"coef must have {expansion.n_features} values, and intercept one, for each of the {count} target(s); "
            f"got shapes {coef.shape} and {intercept.shape}."
        )
    if found := mean_residuals(rows, expansion, coef, intercept, weights is not None, slopes, n_threads):
        return found[0], rows.targets.shaped(found[1]) if slopes else None
    checks.finite_array("coef", coef)
    checks.finite_array("intercept", intercept)
    require_finite(rows, expansion)
    raise overflow("The loss")


def loss(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any = 0.0,
    *,
    sample_weight: Any = None,
    basis: BasisLike | None = None,
    n_threads: int | None = None,
) -> float:
    """The loss `J = Σ w (ŷ - y)² / (2 Σ w)`, in one pass and without temporaries.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_columns)
        The inputs.
    y : array of shape (n_samples,) or (n_samples, n_targets)
        The targets. The losses of several are added.
    coef : array of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept : float or array of shape (n_targets,), default=0.0
        The constant term.
    sample_weight : array of shape (n_samples,), optional
        How many times each row counts.
    basis : basis, optional
        The features to make of the columns. By default the columns themselves.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    float
        J.
    """
    return _mean_residuals(X, y, coef, intercept, sample_weight, basis, n_threads, slopes=False)[0]


def gradient(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any = 0.0,
    *,
    sample_weight: Any = None,
    basis: BasisLike | None = None,
    n_threads: int | None = None,
) -> tuple[np.ndarray, Any]:
    """The gradient of `loss`, accumulated per sample in one pass.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_columns)
        The inputs.
    y : array of shape (n_samples,) or (n_samples, n_targets)
        The targets.
    coef : array of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept : float or array of shape (n_targets,), default=0.0
        The constant term.
    sample_weight : array of shape (n_samples,), optional
        How many times each row counts.
    basis : basis, optional
        The features to make of the columns. By default the columns themselves.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    d_coef : ndarray of shape (n_features,) or (n_targets, n_features)
        dJ/dcoef.
    d_intercept : float or ndarray of shape (n_targets,)
        dJ/dintercept.
    """
    slope = _mean_residuals(X, y, coef, intercept, sample_weight, basis, n_threads, slopes=True)[1]
    return slope[..., 1:], slope[:, 0] if slope.ndim == 2 else float(slope[0])


def rmse(y: Any, predicted: Any) -> float:
    """The root mean squared error.

    Parameters
    ----------
    y, predicted : array of shape (n_samples,) or (n_samples, n_targets)
        The observed and predicted values. A single column matches a flat vector; nothing is broadcast.

    Returns
    -------
    float
        The root of the mean over all entries.
    """
    shared_index(None, y=y, predicted=predicted)
    checks.same_targets(*(getattr(each, "columns", None) for each in (predicted, y)))
    errors, other = checks.finite_array("y", y), checks.finite_array("predicted", predicted)
    shapes = [array.shape[:1] if array.shape[1:] == (1,) else array.shape for array in (errors, other)]
    if shapes[0] != shapes[1] or not errors.size:
        raise ValueError(f"y and predicted must have the same, non-empty shape; got {errors.shape} and {other.shape}.")
    errors -= other.reshape(errors.shape)
    largest = float(np.abs(errors).max())
    return largest and largest * float(np.sqrt(np.mean((errors / largest) ** 2)))


def lstsq(
    X: Any, y: Any, alpha: float = 0.0, *, fit_intercept: bool = True, sample_weight: Any = None
) -> tuple[np.ndarray, Any]:
    """Least squares or ridge with the least overhead, and the same accuracy and warnings as the estimators.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_columns)
        The inputs.
    y : array of shape (n_samples,) or (n_samples, n_targets)
        The targets.
    alpha : float, default=0.0
        The ridge penalty.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    sample_weight : array of shape (n_samples,), optional
        How many times each row counts.

    Returns
    -------
    coef : ndarray of shape (n_columns,) or (n_targets, n_columns)
        The coefficients.
    intercept : float or ndarray of shape (n_targets,)
        The constant term.
    """
    if sample_weight is None and type(fit_intercept) is bool and type(alpha) in (float, int) and alpha >= 0:
        small = fit_small(X, y, fit_intercept, float(alpha)) if allows_small() else None
        if small is not None:
            return small.answer[1, 1:], float(small.answer[1, 0])
    checks.number("alpha", alpha)
    checks.flag("fit_intercept", fit_intercept)
    rows = training_rows(X, y, sample_weight)
    expansion = expansion_of(None, rows)
    problem = RidgeProblem(bool(fit_intercept), Penalty.plain(expansion, rows.targets), float(alpha))
    return checked(fit_rows(problem, Accumulator(rows, expansion))).solution.split()
