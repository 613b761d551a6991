"""What `gramfit fit` prints."""

import dataclasses
import json
import math
import sys
from typing import Any

import numpy as np

from .._api.many.groups import GroupFits
from .._core.analysis.uncertainty import Uncertainty
from .._core.data.equality import as_level
from .._core.data.labels import in_zone
from .._core.inference.printing import TextTable
from .models import Model

_TITLES = {
    "ols": "Least squares",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elastic net": "Elastic net",
    "bayes": "Bayesian regression",
    "descent": "Gradient descent",
}
_MOST_GROUPS = 30


def show(report: str) -> None:
    """Print a report in full. It comes before the model is saved, so that no failure can follow a change."""
    sys.stdout.write(f"{report}\n")
    sys.stdout.flush()


def _distinct(names: list[str]) -> list[str]:
    """The names, with primes added to repeats, such as column a_b and level b of column a. JSON would keep only one."""
    result: dict[str, None] = {}
    for name in names:
        while name in result:
            name += "'"
        result[name] = None
    return list(result)


def json_value(value: Any) -> Any:
    """A value as one of Python's own types, with None for NaN and infinity, which JSON lacks."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(title: str, weight: str | None, columns: list[list[str]], notes: list[str]) -> str:
    """A report whose table is given column by column."""
    title = title if weight is None else f"{title}, weighted by {weight}"
    return TextTable(title, [list(row) for row in zip(*columns, strict=True)], notes).text()


def coefficients_record(names: list[str], columns: dict[str, Any], has_intercept: bool = True) -> dict[str, Any]:
    """The JSON of some columns of a table, such as "coef". Each has any intercept first, and then the `names`."""
    result = dict[str, Any]()
    names = _distinct(names)
    for column, values in columns.items():
        if has_intercept:
            result["intercept" if column == "coef" else f"intercept_{column}"] = json_value(values[0])
        result[column] = dict(zip(names, map(json_value, values[int(has_intercept) :]), strict=True))
    return result


class Report:
    def __init__(self, fitted: Model, n_dropped: int, weight: str | None) -> None:
        kind = fitted.kind
        fit = fitted.fit
        gram = fit.gram_for("A report")
        self._kind = kind
        self._target = (gram.targets.names or ("y",))[0]
        self._n_dropped = n_dropped
        self._weight = weight
        self._names = gram.expansion.feature_names
        self._n_samples = gram.n_samples
        is_free = kind == "ols" and not fit.results["held_positive"]
        has_residuals = is_free and gram.count / gram.mean_decay > fit.results["rank"] + fit.results["has_intercept"]
        self._summary = Uncertainty(fit, "summary").summary() if has_residuals else None
        self._columns = {"coef": fit.solution.coefficients[0]}  # the intercept, then the features
        model: Any = None if kind == "ols" else fitted.estimator()
        self._figures: dict[str, Any] = {}
        if self._summary is not None:
            absent = [] if fit.results["has_intercept"] else [math.nan]
            self._columns |= {name: np.r_[absent, getattr(self._summary, name)] for name in ("std_err", "p_value")}
            self._figures = {name: getattr(self._summary, name) for name in ("r2", "adj_r2", "residual_std")}
        elif kind == "ols":
            self._figures = {"df_resid": 0} if is_free else {}
        elif kind == "bayes":
            self._columns["posterior_std"] = np.sqrt(model.covariance_.diagonal())
            names = "prior_precision", "noise_precision", "log_evidence"
            self._figures = {name: getattr(model, f"{name}_") for name in names}
        elif kind == "descent":
            self._figures = {"n_iter": model.n_iter_, "converged": model.converged_, "loss": model.loss_history_[-1]}
        elif hasattr(model, "mse_path_"):
            self._figures = {"alpha": model.alpha_, "cv_rmse": np.sqrt(model.mse_path_.mean(axis=-1).min())}
        else:
            self._figures = {"alpha": model.alpha}

    def json(self) -> str:
        result = {"model": self._kind, "target": self._target, "n_samples": self._n_samples}
        result["n_dropped"] = self._n_dropped
        result |= coefficients_record(self._names, self._columns)
        return json.dumps(result | {name: json_value(value) for name, value in self._figures.items()}, indent=2)

    def text(self) -> str:
        if self._summary is not None:
            estimate = self._summary._estimate
            named = dataclasses.replace(estimate, weights=self._weight or estimate.weights)
            return repr(dataclasses.replace(self._summary, estimate=named))
        table = [["", "intercept", *self._names]]
        table += [
            [name.replace("_", " "), *(f"{value:.6g}" for value in values)] for name, values in self._columns.items()
        ]
        figures = ", ".join(
            f"{name.replace('_', ' ')} {value:{'.6g' if isinstance(value, float) else ''}}"
            for name, value in self._figures.items()
        )
        title = f"{_TITLES[self._kind]} for {self._target}: {self._n_samples:,} observations"
        return _text(title, self._weight, table, [figures])


class GroupReport:
    def __init__(self, fits: GroupFits, n_dropped: int, weight: str | None) -> None:
        self._weight = weight
        self._fits = fits
        self._n_dropped = n_dropped
        self._by = list(fits._keys.names or ())
        self._kind = "ridge" if fits._table.method.alpha else "ols"
        self._target = (fits._moments.targets.names or ("y",))[0]

    def _keys(self, count: int) -> list[list[Any]]:
        """The first keys, as a list of plain values for each column. Times are ISO text, in their own zone."""
        keys = self._fits._keys
        columns = []
        for position, column in enumerate(keys.columns):
            values = in_zone(column[:count], keys.zone(position))
            if column.dtype.kind not in "Mm":
                columns.append(list(map(as_level, values)))
            elif values.dtype == object:
                columns.append([time.isoformat() for time in values])
            else:
                columns.append(values.astype(str).tolist())
        return columns

    def json(self) -> str:
        fits = self._fits
        names = _distinct(self._fits.feature_names)
        groups = []
        for k, key in enumerate(zip(*self._keys(len(fits.ok)), strict=True)):
            group = {"key": dict(zip(self._by, key, strict=True))}
            for name in ("n_samples", "ok", "reason", "r2", "intercept", "intercept_std_err"):
                group[name] = json_value(getattr(fits, name)[k])
            for name in ("coef", "std_err"):
                group[name] = dict(zip(names, map(json_value, getattr(fits, name)[k]), strict=True))
            groups.append(group)
        counts = {"n_samples": int(fits.n_samples.sum()), "n_dropped": self._n_dropped}
        pool = {"pool": fits._table.method.pool} if fits._table.method.pool else {}
        return json.dumps(
            {"model": self._kind, "target": self._target, "by": self._by, **pool, **counts, "groups": groups}, indent=2
        )

    def text(self) -> str:
        fits, count = self._fits, len(self._fits.ok)
        table = [[name, *map(str, keys)] for name, keys in zip(self._by, self._keys(_MOST_GROUPS), strict=True)]
        table.append(["rows", *(f"{n:,}" for n in fits.n_samples[:_MOST_GROUPS])])
        numbers = zip(["intercept", *fits.feature_names, "r2"], [fits.intercept, *fits.coef.T, fits.r2], strict=True)
        table += [[name, *(f"{value:.6g}" for value in values[:_MOST_GROUPS])] for name, values in numbers]
        title = f"{_TITLES[self._kind]} for {self._target}: {count:,} groups, {fits.n_samples.sum():,} observations"
        notes = [f"The first {_MOST_GROUPS} groups are shown; --json has all."] if count > _MOST_GROUPS else []
        if fits._table.method.pool:
            notes.append(f"Each group is shrunk towards the common fit by REML ({fits._table.method.pool} pooling).")
        for k in np.flatnonzero(fits.reason[:_MOST_GROUPS] != ""):
            notes.append(f"{', '.join(column[1 + k] for column in table[: len(self._by)])}: {fits.reason[k]}")
        return _text(title, self._weight, table, notes)
