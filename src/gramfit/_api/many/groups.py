"""One regression for each group of rows."""

import functools
import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._core.data.block import Block
from ..._core.data.grouping import Grouping
from ..._core.data.key_table import numbered
from ..._core.data.levels import Levels
from ..._core.fits.accuracy import Accumulator, checked
from ..._core.fits.least_squares import LeastSquares
from ..._core.fits.predicting import predict_block
from ..._core.fits.ridge import RidgeProblem
from ..._core.many.groups import GroupTable, fit_rows
from ..._core.many.keyed import Collector, KeyedGrams
from ..._core.many.pooling import fit_pooled
from ..._core.passes.gram import Gram
from ..._core.solve.penalty import Penalty
from ..._core.solve.solution import Solution
from ..._errors import Advice, Message, Option, RankWarning, listing, warn
from ..._sources import query_rows
from ..._sources.keyed import grouped, key_columns, key_names, key_parts
from ..._sources.pairing import require_keys
from ..._storage import Stored, save_record
from ..._storage.groups import keyed_record, keys_record, read_keyed, read_keys, read_table, table_record
from ..._storage.values import gram_record
from .. import checks
from ..binding import BasisLike, expansion_of
from ..read_only import read_only
from ..scorer import Scorer, no_interval
from . import data_frame, method_of, require_one_target, rows_in_memory
from .missing import complete_rows, rows_among


def _shown(key: Any) -> str:
    if isinstance(key, tuple):
        return f"({', '.join(map(_shown, key))})"
    if isinstance(key, np.datetime64 | np.timedelta64):
        return repr(str(key))
    return repr(key.item() if isinstance(key, np.generic) else key)


def _reasons(table: GroupTable) -> np.ndarray:
    """For each group, why it was not fitted or which features it left out. Equal reasons share one string."""
    expansion = table.models.expansion
    reasons = np.full(len(table.ok), "", object)
    names = np.array(["intercept", *expansion.feature_names])
    least = table.method.least_count(expansion)
    is_short = ~table.ok & (table.counts < (1 if table.method.drops else least))
    faulty = np.flatnonzero(~table.ok | table.explained.any(axis=0))
    if not len(faulty):
        return reasons
    faults = np.column_stack(
        [np.where(is_short, table.counts, -1)[faulty], table.ok[faulty], table.explained.T[faulty]]
    )
    distinct, codes = numbered(faults)
    words = []
    for count, is_ok, *mask in distinct.tolist():
        features = listing(list(map(repr, names[np.array(mask, bool)].tolist())))
        if count >= 0:
            words.append(f"too few rows: {count} for {least} coefficient(s)" if count else "no rows with weight")
        elif is_ok and not (table.method.drops or table.method.pool):
            words.append(f"without {features}: levels that the group lacks, or its own reference")
        elif features:
            words.append(f"{'dropped' if is_ok else 'singular'}: {features} constant, or explained by earlier features")
        else:
            words.append("singular, or beyond the range of float64")
    reasons[faulty] = np.array(words, object)[codes]
    return reasons


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits:
    """What `fit_groups` and `GroupMoments.fit` return. Every array has an entry or a row for each group.

    Attributes
    ----------
    groups : ndarray of shape (n_groups,)
        The keys, sorted. Those of several columns are tuples.
    coef, std_err : ndarray of shape (n_groups, n_features)
        The coefficients and their classical standard errors. Errors are NaN with a penalty, or with no residual
        degrees of freedom. Both are NaN for a feature that was dropped, which counts as 0 in predictions. The errors of
        pooled fits take the learned variances as known, and include the uncertainty of the common fit.
    intercept, intercept_std_err : ndarray of shape (n_groups,)
        The same for the constant term. Both are 0 without one.
    n_samples : ndarray of shape (n_groups,)
        The number of rows with weight.
    ok : ndarray of shape (n_groups,)
        False where a group is too small or singular. Its results are NaN.
    reason : ndarray of str of shape (n_groups,)
        Why a group is not `ok`, or which of its features were dropped. Otherwise it is empty.
    r2 : ndarray of shape (n_groups,)
        R² on the group's own rows. Without an intercept it is uncentred. That of a pooled fit may be negative.
    feature_names : list of str
        The names of the columns of `coef`.
    common_coef, common_intercept : ndarray of shape (n_features,) and float
        With `pool`, the fit that each group's is shrunk towards, and that an unseen key gets. Otherwise None.
    covariance : ndarray of shape (1 + n_features, 1 + n_features)
        With `pool`, how the groups' true coefficients vary about those, with the intercept first. Otherwise None.
    """

    groups: np.ndarray
    coef: np.ndarray
    std_err: np.ndarray
    intercept: np.ndarray
    intercept_std_err: np.ndarray
    n_samples: np.ndarray
    ok: np.ndarray
    feature_names: list[str]
    r2: np.ndarray
    reason: np.ndarray
    common_coef: np.ndarray | None
    common_intercept: float | None
    covariance: np.ndarray | None
    _keys: Levels = field(repr=False)
    _table: GroupTable = field(repr=False)
    _moments: KeyedGrams | Gram = field(repr=False)  # each key's, or only those of all the rows

    @staticmethod
    def _of(keys: Levels, table: GroupTable, moments: KeyedGrams | Gram) -> "GroupFits":
        return GroupFits(
            groups=keys.array.copy(),
            coef=read_only(table.coefficients[1:].T),
            std_err=table.errors[1:].T,
            intercept=read_only(table.coefficients[0]),
            intercept_std_err=table.errors[0],
            n_samples=table.counts,
            ok=table.ok,
            feature_names=table.models.expansion.feature_names,
            r2=table.r2,
            reason=_reasons(table),
            common_coef=None if table.common is None else read_only(table.common[1:]),
            common_intercept=None if table.common is None else float(table.common[0]),
            covariance=None if table.covariance is None else read_only(table.covariance),
            _keys=keys,
            _table=table,
            _moments=moments,
        )

    def __repr__(self) -> str:
        sizes = f"{len(self.ok):,} groups, {self.n_samples.sum():,} rows, {len(self.feature_names):,} features"
        return f"<GroupFits of {sizes}; {np.count_nonzero(self.ok):,} fits are ok>"

    def _checked(self) -> "GroupFits":
        """These fits, after a warning if some groups could not be fitted."""
        if len(failed := np.flatnonzero(~self.ok)):
            fault = f"{len(failed):,} of {len(self.ok):,} groups could not be fitted, and their results are NaN."
            example = f" The first is {_shown(self.groups[failed[0]])}, with the reason: {self.reason[failed[0]]}."
            advice = Advice(" Pass ", Option("singular", "drop"), " to fit what can be fitted; `reason` explains each.")
            warn(Message(fault, example, "" if self._table.method.drops else advice), RankWarning)
        return self

    @functools.cached_property
    def _overall(self) -> Solution:
        """One fit to all the groups' rows, which `unknown="pooled"` predicts by."""
        method = self._table.method
        gram = self._moments if isinstance(self._moments, Gram) else self._moments.total()
        if not gram.n_samples:
            raise ValueError("There is no pooled fit, since no row has weight.")
        if not method.alpha:
            return checked(LeastSquares(method.fit_intercept).solve(gram)).solution
        problem = RidgeProblem(method.fit_intercept, Penalty.plain(gram.expansion, gram.targets), method.alpha)
        return checked(problem.solve(gram, None)).solution

    def predict(self, X: Any, groups: Any, *, unknown: str | None = None) -> np.ndarray:
        """Predict each row by its group's fit.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit_groups`.
        groups : array, data frame or column names
            Each row's key, as in `fit_groups`.
        unknown : {"error", "nan", "pooled"}, optional
            What a key that was not fitted gives. `"pooled"` is the prediction of one fit to all the groups' rows, or
            with `pool` that of the common fit. The default is `"error"`, or with `pool` it is `"pooled"`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions, which are NaN in groups that are not `ok`, and for a level that a group never had.
        """
        if unknown is None:
            unknown = "pooled" if self._table.method.pool else "error"
        checks.choice("unknown", unknown, ("error", "nan", "pooled"))
        models = self._table.models
        rows = query_rows(
            X, like=replace(models.expansion, is_named=True) if key_names(X, groups) else models.expansion
        )
        checks.same_inputs("fit_groups", rows, models.expansion)
        block = rows.whole_block()
        if not block.n_rows:
            return np.empty(0)
        parts, names = key_parts(X, groups)
        if names and self._keys.names and sorted(names) == sorted(self._keys.names):
            parts = [parts[names.index(name)] for name in self._keys.names]
        columns = key_columns(parts, rows)
        for column in columns:
            require_keys(column)
        places = self._keys.find(columns)
        unseen = np.flatnonzero(places < 0)
        if len(unseen) and unknown == "error":
            key = _shown(grouped([column[unseen[:1]] for column in columns], None, 1)[0].array[0])
            fault = f"groups has the key {key} at row {unseen[0]}, which was not fitted. Pass "
            raise ValueError(
                Message(fault, Option("unknown", "nan"), " or ", Option("unknown", "pooled"), " to allow it.")
            )
        out = models.predict(block, places)
        if unknown == "nan":
            out[unseen] = np.nan
        elif len(unseen) and not self._table.method.pool:  # with pooling, the model at -1 is the common fit
            out[unseen] = predict_block(self._overall, None, None, 1.0, 0.0, block)[0, unseen]
        return out

    def to_frame(self, backend: Any = "pandas") -> Any:
        """The results as a data frame, with a row for each group.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library whose frame to make.

        Returns
        -------
        data frame
            The columns `group`, `n_samples` and `ok`, the coefficients from `intercept` on, `<name>_std_err`, `r2` and
            `reason`. Keys of several columns keep their own columns instead of `group`. What is NaN here is null in
            Polars and Arrow.
        """
        names = ["intercept", *self.feature_names]
        keys = self._keys
        labels = ["group"] if keys.width == 1 else keys.names or [f"group_{k}" for k in range(keys.width)]
        columns = [*zip(labels, keys.columns, strict=True), ("n_samples", self.n_samples), ("ok", self.ok)]
        columns += zip(names, [self.intercept, *self.coef.T], strict=True)
        columns += zip([f"{name}_std_err" for name in names], [self.intercept_std_err, *self.std_err.T], strict=True)
        return data_frame([*columns, ("r2", self.r2), ("reason", self.reason)], backend, zones=keys.zones)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fits to a file that `gramfit.load` reads, in this release and every later one.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced only once the new one is complete.
        """
        moments = self._moments
        record: dict[str, Any] = {"keys": keys_record(self._keys), "group_fits": table_record(self._table)}
        record["moments"] = gram_record(moments) if isinstance(moments, Gram) else None
        record["group_moments"] = None if isinstance(moments, Gram) else keyed_record(moments)
        save_record(path, "GroupFits", self._table.models.expansion, moments.targets, record)

    @staticmethod
    def _restored(stored: Stored) -> "GroupFits":
        fields, expansion = stored.fields, stored.expansion
        keys = read_keys(fields.part("keys"))
        fields.require("targets", stored.targets.count == 1, "one target")
        table = read_table(fields.part("group_fits"), expansion, len(keys))
        if fields.has("moments"):
            return GroupFits._of(keys, table, stored.gram())
        return GroupFits._of(keys, table, read_keyed(fields.part("group_moments"), expansion, stored.targets, keys))

    def _scorer(self, interval: float | None) -> Scorer:
        keys, models = self._keys, self._table.models
        if interval is not None:
            raise no_interval("a model per key")
        if keys.names is None:
            raise ValueError(
                "These fits' keys have no column name to find in a file. Fit them with groups= naming columns of X, or "
                "with a named series."
            )

        def predicted(block: Block, places: np.ndarray) -> np.ndarray:
            return models.predict(block, places[0])[None]

        def located(columns: list[Any]) -> np.ndarray:
            places = keys.find(columns)[None]
            return np.where(places < 0, len(keys), places) if self._table.method.pool else places

        return Scorer(models.expansion, self._moments.targets, predicted, keys.names, located)


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.0,
    basis: BasisLike | None = None,
    fit_intercept: bool = True,
    singular: str = "nan",
    weights: str = "precision",
    pool: bool | str = False,
    missing: str = "error",
    n_threads: int | None = None,
) -> GroupFits:
    """Fit a separate regression to the rows of each key.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_columns)
        The inputs.
    y : array of shape (n_samples,) or a column's name
        The target.
    groups : array, data frame or column names
        Each row's key, such as an integer or a string, in any order. Keys of several columns are a frame, tuples, or a
        list of arrays or of X's column names.
    sample_weight : array of shape (n_samples,) or a column's name, optional
        Each row's weight.
    alpha : float, default=0.0
        A ridge penalty on each group's coefficients, as in `Ridge`.
    basis : basis, optional
        The features to make of the columns. All groups share its centres and knots. A group leaves out the levels that
        it lacks, and if it lacks the reference its own first level stands in.
    fit_intercept : bool, default=True
        Whether each fit has a constant term.
    singular : {"nan", "drop"}, default="nan"
        What a group gives whose features are dependent, or outnumber its rows. `"nan"` counts such groups in a
        `RankWarning`. `"drop"` leaves out, in that group alone, the features that earlier ones explain.
    weights : {"precision", "frequency"}, default="precision"
        How the standard errors read the weights, as in `LinearRegression.summary`: as precisions, or as counts of rows.
    pool : bool or "diagonal", default=False
        Whether to shrink each key's fit towards a common one, by as much as REML says. True is the mixed model
        `(features | key)`, and `"diagonal"` is `(features || key)`. Every key then has a fit, and an unseen one gets
        the common fit. Only a feature that is dependent in all the rows together is dropped.
    missing : {"error", "drop"}, default="error"
        What to do with a row that has a null or NaN in a used column or in its key. `"drop"` warns of how many went.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    GroupFits
        The fits, in the order of the sorted keys.
    """
    method = method_of(alpha, fit_intercept, singular, weights, n_threads, pool)
    checks.choice("missing", missing, ("error", "drop"))
    rows, block = rows_in_memory(X, y, sample_weight, key_names(X, groups))
    require_one_target(rows.targets)
    parts, names = key_parts(X, groups)
    columns = key_columns(parts, rows)
    kept = complete_rows(rows, block, basis, columns, names) if missing == "drop" else None
    if kept is not None:
        columns = [column[kept] for column in columns]
        rows = rows_among(rows, block, kept)
    expansion = expansion_of(basis, rows)
    if method.pool:
        for column in columns:
            require_keys(column)
        collector = Collector(expansion, rows.targets, len(columns), names, n_threads)
        collector.add(expansion, replace(block, order=kept), columns)
        keyed = collector.result()
        return GroupFits._of(keyed.keys, fit_pooled(keyed, method), keyed)
    keys, grouping = grouped(columns, names, n_threads)
    if kept is not None:
        grouping = Grouping(grouping.bounds, kept if grouping.order is None else kept[grouping.order])
    table = fit_rows(block, grouping, expansion, method, n_threads)
    return GroupFits._of(keys, table, Accumulator(rows, expansion, "auto", n_threads).for_merging()[0])._checked()
