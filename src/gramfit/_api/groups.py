"""One regression for each group of rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core.basis.faults import overflow, raise_on_bad_value
from .._core.data.keys import places_among
from .._core.many.fits import LocalModels, ManyFits
from .._sources import query_rows
from .._sources.naming import column_of
from .._sources.pairing import grouping_of
from . import checks
from .binding import BasisLike
from .many import data_frame, read_rows


@dataclass(frozen=True, eq=False)
class GroupFits:
    """What `fit_groups` returns. Every array has an entry or a row for each group.

    Attributes
    ----------
    groups : ndarray of shape (n_groups,)
        The keys, sorted.
    coef, std_err : ndarray of shape (n_groups, n_features)
        The coefficients and their classical standard errors. Errors are NaN with a penalty, or with no residual
        degrees of freedom.
    intercept, intercept_std_err : ndarray of shape (n_groups,)
        The same for the constant term. Both are 0 without one.
    n_samples : ndarray of shape (n_groups,)
        The number of rows with weight.
    ok : ndarray of shape (n_groups,)
        False where a group is too small or singular. Its results are NaN.
    feature_names : list of str
        The names of the columns of `coef`.
    """

    groups: np.ndarray
    coef: np.ndarray
    std_err: np.ndarray
    intercept: np.ndarray
    intercept_std_err: np.ndarray
    n_samples: np.ndarray
    ok: np.ndarray
    feature_names: list[str]
    _models: LocalModels = field(repr=False)

    def predict(self, X: Any, groups: Any) -> np.ndarray:
        """Predict each row by its group's fit.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit_groups`.
        groups : array of shape (n_samples,)
            Each row's key. A key that was not fitted is an error.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions, which are NaN in groups that are not `ok`.
        """
        expansion, groups = self._models.expansion.beside(groups), column_of(X, "groups", groups)
        rows = query_rows(X, like=expansion)
        checks.same_inputs("fit_groups", rows, expansion)
        block = rows.whole_block()
        if not block.n_rows:
            return np.empty(0)
        grouping = grouping_of(groups, rows)
        keys, codes = grouping.keys, grouping.codes()
        numbers = places_among(self.groups, keys)[codes]
        if numbers.min() < 0:
            row = int(numbers.argmin())
            key = str(keys[codes[row]]) if keys.dtype.kind in "mM" else keys.tolist()[codes[row]]
            raise ValueError(f"groups has the key {key!r} at row {row}, which was not fitted.")
        return self._models.predict(block, numbers)

    def to_frame(self, backend: Any = "pandas") -> Any:
        """The results as a data frame, with a row for each group.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library whose frame to make.

        Returns
        -------
        data frame
            The columns `group`, `n_samples` and `ok`, the coefficients from `intercept` on, and `<name>_std_err`.
        """
        names = ["intercept", *self.feature_names]
        columns = [("group", self.groups), ("n_samples", self.n_samples), ("ok", self.ok)]
        columns += zip(names, [self.intercept, *self.coef.T], strict=True)
        columns += zip([f"{name}_std_err" for name in names], [self.intercept_std_err, *self.std_err.T], strict=True)
        return data_frame(columns, backend)


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.0,
    basis: BasisLike | None = None,
    fit_intercept: bool = True,
    n_threads: int | None = None,
) -> GroupFits:
    """Fit a separate regression to the rows of each key.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_columns)
        The inputs.
    y : array of shape (n_samples,)
        The target.
    groups : array of shape (n_samples,)
        Each row's key, such as an integer or a string, in any order.
    sample_weight : array of shape (n_samples,), optional
        How many times each row counts, in the standard errors too.
    alpha : float, default=0.0
        A ridge penalty on each group's coefficients, as in `Ridge`.
    basis : basis, optional
        The features to make of the columns. All groups share its centres and levels.
    fit_intercept : bool, default=True
        Whether each fit has a constant term.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    GroupFits
        The fits, in the order of the sorted keys.
    """
    rows, block, expansion = read_rows(X, y, sample_weight, basis, alpha, fit_intercept, n_threads, [groups])
    groups = column_of(X, "groups", groups)
    grouping = grouping_of(groups, rows, n_threads)
    fits = ManyFits(block, grouping.order, expansion, fit_intercept, float(alpha), n_threads)
    coefficients, errors, ok, counts, models = fits.groups(grouping.bounds)
    if fits.has_skipped:
        raise_on_bad_value(block, expansion)
        raise overflow("A feature")
    slopes, names = (coefficients[1:].T, errors[1:].T), expansion.feature_names
    return GroupFits(grouping.keys, *slopes, coefficients[0], errors[0], counts, ok, names, models)
