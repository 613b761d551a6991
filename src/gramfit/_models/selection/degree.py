"""Choose a polynomial's degree by cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._api import checks
from ..._api.binding import expansion_of
from ..._api.splits import splits_of
from ..._bases.polynomial import Polynomial
from ..._core.basis.terms.monomials import MOST_DEGREE
from ..._core.fits.degree import DegreeSearch
from ..._core.solvers.choice import fit_rows
from ..linear import LinearRegression


@dataclass(frozen=True, eq=False)
class DegreeSelection:
    """What `select_degree` returns.

    Attributes
    ----------
    degree : int
        The degree of least error. Of degrees whose errors differ only by rounding, the lowest.
    mse : ndarray of shape (max_degree,)
        The mean squared error on held-out rows, averaged over the folds. `mse[0]` is for degree 1.
    model : LinearRegression
        The polynomial of that degree, fitted to all the rows.
    """

    degree: int
    mse: np.ndarray
    model: LinearRegression


def select_degree(
    X: Any,
    y: Any,
    max_degree: int = 10,
    *,
    cv: Any = 5,
    sample_weight: Any = None,
    groups: Any = None,
    interactions: bool = True,
    fit_intercept: bool = True,
    accuracy: str = "auto",
    n_threads: int | None = None,
) -> DegreeSelection:
    """Cross-validate polynomials of every degree up to a maximum, from the sums of the highest.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_columns)
        The inputs.
    y : array of shape (n_samples,) or (n_samples, n_targets)
        The targets. Errors are averaged over them.
    max_degree : int, default=10
        The highest degree to try.
    cv : int, scikit-learn splitter or iterable of (train, test) positions, default=5
        An integer makes that many folds of consecutive rows, as `KFold` does. On sorted rows that tests extrapolation:
        pass `KFold(shuffle=True)` to test interpolation.
    sample_weight : array of shape (n_samples,), optional
        How many times each row counts.
    groups : array of shape (n_samples,), optional
        Labels for a splitter that needs them, such as `GroupKFold`.
    interactions : bool, default=True
        Whether to include products of different columns.
    fit_intercept : bool, default=True
        Whether the polynomials have a constant term.
    accuracy : {"auto", "fast", "extended"}, default="auto"
        `"auto"` sums in float64, and again in double-double only where digits were lost.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    DegreeSelection
        With `degree`, `mse` and `model`.
    """
    checks.integer("max_degree", max_degree, most=MOST_DEGREE)
    bases = [Polynomial(degree, interactions=interactions) for degree in range(1, max_degree + 1)]
    model = LinearRegression(bases[-1], fit_intercept=fit_intercept, accuracy=accuracy, n_threads=n_threads)
    accumulator = model._start_fit(X, y, sample_weight, groups)
    rows = accumulator.rows
    accumulator.expansion.require_room_for_moments()
    expansions = [expansion_of(basis, rows) for basis in bases]
    fit = fit_rows(DegreeSearch(splits_of(cv, rows, X, y, groups), bool(fit_intercept), expansions), accumulator)
    degree, mse = fit.results.pop("selection")
    return DegreeSelection(degree, mse, model.set_params(basis=bases[degree - 1])._finish(fit))
