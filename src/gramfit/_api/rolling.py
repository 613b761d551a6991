"""A regression for the window that ends at each row."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.basis.faults import raise_on_bad_value
from .._core.data.block import Block
from .._core.data.keys import Grouping
from .._core.data.labels import coding_of
from .._core.data.missing import missing_among
from .._core.many.fits import ManyFits
from .._sources.naming import column_of
from .._sources.pairing import grouping_of, index_of
from . import checks
from .binding import BasisLike
from .many import data_frame, read_rows


@dataclass(frozen=True, eq=False)
class RollingFits:
    """What `fit_rolling` returns. Every array has an entry or a row for each row of X, in the same order.

    Attributes
    ----------
    coef : ndarray of shape (n_samples, n_features)
        The coefficients of the window that ends at each row, that row included.
    intercept : ndarray of shape (n_samples,)
        Their constant terms.
    forecast : ndarray of shape (n_samples,)
        Each row's prediction by the fit at the row before it in its group. It does not depend on the row's own y.
    ok : ndarray of shape (n_samples,)
        False where the window has too few rows or is singular. Its fit, and the forecast from it, are NaN.
    feature_names : list of str
        The names of the columns of `coef`.
    """

    coef: np.ndarray
    intercept: np.ndarray
    forecast: np.ndarray
    ok: np.ndarray
    feature_names: list[str]
    _index: Any = field(default=None, repr=False)

    def to_frame(self, backend: Any = "pandas") -> Any:
        """The results as a data frame, with a row for each row of X. A pandas frame has X's index.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library whose frame to make.

        Returns
        -------
        data frame
            The columns `ok`, `forecast` and `intercept`, and a coefficient for each feature.
        """
        columns = [("ok", self.ok), ("forecast", self.forecast), ("intercept", self.intercept)]
        return data_frame([*columns, *zip(self.feature_names, self.coef.T, strict=True)], backend, self._index)


def _refuse_all_but_nan(block: Block, expansion: Expansion) -> None:
    """NaN or a null level marks a missing value. Infinity and negative weights are mistakes."""
    assert block.targets is not None
    weights = [] if block.weights is None else [block.weights.column(0)]
    inputs = [block.inputs.column(position) for term in expansion.terms for position in term.columns]
    is_missing = np.zeros(block.n_rows, bool)
    for column in [*inputs, block.targets.column(0), *weights]:
        if isinstance(column, np.ndarray) and column.dtype.kind == "f":
            is_missing |= np.isnan(column)
    for position in expansion.level_columns:
        codes, values = coding_of(block.inputs.column(position))
        is_missing |= np.append(missing_among(np.fromiter(values, object, len(values))), True)[codes]
    raise_on_bad_value(dataclasses.replace(block, order=np.flatnonzero(~is_missing)), expansion)


def fit_rolling(
    X: Any,
    y: Any,
    *,
    window: int | None = None,
    min_periods: int | None = None,
    half_life: float | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    alpha: float = 0.0,
    basis: BasisLike | None = None,
    fit_intercept: bool = True,
    n_threads: int | None = None,
) -> RollingFits:
    """Fit a regression to the window that ends at each row. A row that has left the window leaves no trace.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_columns)
        The inputs, oldest first. A row with a NaN or null keeps its place in the window, but is left out of the fit.
    y : array of shape (n_samples,)
        The target, which may have NaN too.
    window : int, optional
        The number of rows in a window. By default all the rows so far.
    min_periods : int, optional
        The fewest usable rows to fit. By default fits start at the first full window, and need only as many usable
        rows as there are coefficients.
    half_life : float, optional
        The number of rows after which a row's weight has halved. The newest row has its full weight.
    groups : array of shape (n_samples,), optional
        Each row's key. The rows of a key, which may be interleaved with others, are a series of their own.
    sample_weight : array of shape (n_samples,), optional
        How many times each row counts. A row of weight 0 is left out, like one with a NaN.
    alpha : float, default=0.0
        A ridge penalty on each window's coefficients, as in `Ridge`.
    basis : basis, optional
        The features to make of the columns. Centres and levels that it has to learn come from all the rows.
    fit_intercept : bool, default=True
        Whether each fit has a constant term.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    RollingFits
        The fits and forecasts, in the order of the rows.
    """
    checks.integer("window", window, optional=True)
    checks.integer("min_periods", min_periods, most=window or np.inf, optional=True)
    checks.number("half_life", half_life, positive=True, optional=True)
    rows, block, expansion = read_rows(X, y, sample_weight, basis, alpha, fit_intercept, n_threads, [groups])
    groups = column_of(X, "groups", groups)
    n_coefficients = expansion.n_features + fit_intercept
    if window is not None and window < n_coefficients and not alpha:
        raise ValueError(f"window={window} is too short for {n_coefficients} coefficients. Lengthen it, or set alpha.")
    if groups is None:
        grouping = Grouping(np.zeros(1), np.array([0, block.n_rows]), None)
    else:
        grouping = grouping_of(groups, rows, n_threads)

    fits = ManyFits(block, grouping.order, expansion, fit_intercept, float(alpha), n_threads)
    table, ok = fits.windows(grouping.bounds, window and int(window), half_life, min_periods)
    if fits.has_skipped:
        _refuse_all_but_nan(block, expansion)
    index = index_of(groups) if rows.index is None else rows.index
    table[-1, 1:] = table[-1, :-1]
    table[-1, grouping.bounds[:-1]] = np.nan
    table, ok = grouping.unsorted(table), grouping.unsorted(ok)
    return RollingFits(table[1:-1].T, table[0], table[-1], ok, expansion.feature_names, index)
