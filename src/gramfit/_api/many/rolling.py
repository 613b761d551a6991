"""A regression for the window that ends at each row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._core.data.grouping import Grouping
from ..._core.many.windows import fit_windows
from ..._sources.keyed import grouped, key_columns, key_names, key_parts
from ..._sources.naming import column_of
from ..._sources.pairing import index_of, shared_index
from .. import checks
from ..binding import BasisLike, expansion_of
from . import data_frame, method_of, rows_in_memory
from .times import windows_of


@dataclass(frozen=True, eq=False, repr=False)
class RollingFits:
    """What `fit_rolling` returns. Every array has an entry or a row for each row of X, in the same order.

    With several targets, every array has a second axis for them: `coef` is `(n_samples, n_targets, n_features)`.

    Attributes
    ----------
    coef : ndarray of shape (n_samples, n_features)
        The coefficients of the window that ends at each row, that row included. A dropped feature has NaN.
    intercept : ndarray of shape (n_samples,)
        Their constant terms.
    forecast : ndarray of shape (n_samples,)
        Each row's prediction by the last fit of an earlier time in its group, or without times by the fit at the row
        before. It depends on no target of the row's own time.
    ok : ndarray of shape (n_samples,)
        False where the window has too few rows or is singular. Its fit, and the forecast from it, are NaN.
    feature_names : list of str
        The names of the columns of `coef`.
    std_err, intercept_std_err : ndarray or None
        With `statistics=True`, the classical standard errors of `coef` and `intercept`. They are NaN with a penalty.
    r2, residual_std, n_samples : ndarray of shape (n_samples,) or None
        With `statistics=True`, each window's R², the standard deviation of its noise, and its number of usable rows.
    """

    coef: np.ndarray
    intercept: np.ndarray
    forecast: np.ndarray
    ok: np.ndarray
    feature_names: list[str]
    std_err: np.ndarray | None = None
    intercept_std_err: np.ndarray | None = None
    r2: np.ndarray | None = None
    residual_std: np.ndarray | None = None
    n_samples: np.ndarray | None = None
    _targets: tuple[str, ...] = field(default=(), repr=False)  # their names, if they have an axis
    _index: Any = field(default=None, repr=False)

    def __repr__(self) -> str:
        sizes = f"{len(self.ok):,} rows, {len(self.feature_names):,} features, {len(self._targets) or 1} target(s)"
        return f"<RollingFits of {sizes}; {np.count_nonzero(self.ok):,} fits are ok>"

    def to_frame(self, backend: Any = "pandas") -> Any:
        """The results as a data frame, with a row for each row of X. A pandas frame has X's index.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library whose frame to make.

        Returns
        -------
        data frame
            The columns `ok`, `forecast` and `intercept`, and a coefficient for each feature; then any statistics, with
            `<name>_std_err`. With several targets, each has all of these, as `<target>_<column>`. What is NaN here
            is null in Polars and Arrow.
        """
        columns = [("ok", self.ok), ("forecast", self.forecast), ("intercept", self.intercept)]
        columns += zip(self.feature_names, np.moveaxis(self.coef, -1, 0), strict=True)
        if self.std_err is not None:
            columns += [
                (name, getattr(self, name)) for name in ("n_samples", "r2", "residual_std", "intercept_std_err")
            ]
            errors = np.moveaxis(self.std_err, -1, 0)
            columns += zip([f"{name}_std_err" for name in self.feature_names], errors, strict=True)
        if self._targets:
            targets = enumerate(self._targets)
            columns = [(f"{target}_{name}", values[:, k]) for k, target in targets for name, values in columns]
        return data_frame(columns, backend, self._index)


def fit_rolling(
    X: Any,
    y: Any,
    *,
    window: Any = None,
    min_periods: int | None = None,
    half_life: Any = None,
    time: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    alpha: float = 0.0,
    basis: BasisLike | None = None,
    fit_intercept: bool = True,
    singular: str = "nan",
    statistics: bool = False,
    weights: str = "precision",
    n_threads: int | None = None,
) -> RollingFits:
    """Fit a regression to the window that ends at each row. A row that has left the window leaves no trace.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_columns)
        The inputs, oldest first. A row with a NaN or null keeps its place in the window, but is left out of the fit.
    y : array of shape (n_samples,) or (n_samples, n_targets), or column names
        The targets, which may have NaN too. Each is fitted to the rows that it has.
    window : int or duration, optional
        The number of rows in a window. Or a duration, such as `"365D"` or a timedelta: a row at time t then has the
        rows in `(t - window, t]`, up to itself. By default all the rows so far.
    min_periods : int, optional
        The fewest usable rows to fit. By default as many as there are coefficients, and a window in rows must be full.
    half_life : float or duration, optional
        The number of rows, or the time, after which a row's weight has halved. The newest row has its full weight.
    time : array of shape (n_samples,) or column name, optional
        Each row's date or time, which must not go backwards within a group. If these are numbers, `window` and
        `half_life` are in their unit.
    groups : array, data frame or column names, optional
        Each row's key, as in `fit_groups`. A key's rows, which may lie among others, are a series of their own.
    sample_weight : array of shape (n_samples,), optional
        Each row's weight. A row of weight 0 is left out, like one with a NaN.
    alpha : float, default=0.0
        A ridge penalty on each window's coefficients, as in `Ridge`.
    basis : basis, optional
        The features to make of the columns. Centres and levels that it has to learn come from all the rows.
    fit_intercept : bool, default=True
        Whether each fit has a constant term.
    singular : {"nan", "drop"}, default="nan"
        `"drop"` leaves out, in that window alone, the features that earlier ones explain.
    statistics : bool, default=False
        Whether to add each window's standard errors and measures of fit.
    weights : {"precision", "frequency"}, default="precision"
        How the standard errors read the weights, as in `LinearRegression.summary`: as precisions, or as counts of rows.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    RollingFits
        The fits and forecasts, in the order of the rows.
    """
    method = method_of(alpha, fit_intercept, singular, weights, n_threads)
    checks.flag("statistics", statistics)
    rows, block = rows_in_memory(X, y, sample_weight, [time, *key_names(X, groups)])
    expansion = expansion_of(basis, rows)
    method = method.suited_to(expansion)
    time = column_of(X, "time", time)
    shared_index(rows.index, time=time)
    grouping = Grouping(np.array([0, block.n_rows]), None)
    if groups is not None:
        parts, names = key_parts(X, groups)
        grouping = grouped(key_columns(parts, rows), names, n_threads)[1]
    windows = windows_of(window, half_life, min_periods, time, grouping)
    least = method.least_count(expansion)
    if windows.length and not windows.is_length_timed and windows.length < least and not (method.drops and min_periods):
        raise ValueError(f"window={window} is too short for {least} coefficients. Lengthen it, or set alpha.")

    table = fit_windows(block, expansion, method, windows, statistics, n_threads)
    count = rows.targets.count
    arrays = {
        "coef": table.coefficients[:, 1:],
        "intercept": table.coefficients[:, 0],
        "forecast": table.forecasts,
        "ok": table.ok,
    }
    if statistics:
        errors, arrays["r2"], arrays["residual_std"], arrays["n_samples"] = table.statistics
        arrays |= {"std_err": errors[:, 1:], "intercept_std_err": errors[:, 0]}
    by_row = {name: np.moveaxis(array if count > 1 else array[0], -1, 0) for name, array in arrays.items()}
    targets = (rows.targets.names or tuple(f"y{k}" for k in range(count))) if count > 1 else ()
    index = index_of(groups) if rows.index is None else rows.index
    return RollingFits(**by_row, feature_names=expansion.feature_names, _targets=targets, _index=index)
