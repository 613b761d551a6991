"""What `gramfit fit` prints."""

import json
import math
from typing import Any

import numpy as np

from .._core.inference.summary import printable
from .._core.inference.uncertainty import Uncertainty
from .models import Model

_TITLES = {
    "ols": "Least squares",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "bayes": "Bayesian regression",
    "descent": "Gradient descent",
}


def _distinct(names: list[str]) -> list[str]:
    """Column a_b and level b of column a have the same name, and a JSON object would keep only one."""
    result: dict[str, None] = {}
    for name in names:
        while name in result:
            name += "'"
        result[name] = None
    return list(result)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Report:
    def __init__(self, fitted: Model, n_dropped: int) -> None:
        kind, fit, sums = fitted.kind, fitted.fit, fitted.fit.sums_for("A report")
        self._kind, self._target, self._n_dropped = kind, (sums.targets.names or ("y",))[0], n_dropped
        self._names, self._n_samples = sums.expansion.feature_names, sums.n_samples
        has_residuals = kind == "ols" and self._n_samples > fit.results["rank"] + 1
        self._summary = Uncertainty(fit, "summary").summary() if has_residuals else None
        self._columns = {"coef": fit.solution.coefficients[0]}  # the intercept, then the features
        model: Any = None if kind == "ols" else fitted.estimator()
        self._figures: dict[str, Any] = {}
        if self._summary is not None:
            self._columns |= {name: getattr(self._summary, name) for name in ("std_err", "p_value")}
            self._figures = {name: getattr(self._summary, name) for name in ("r2", "adj_r2", "residual_std")}
        elif kind == "ols":
            self._figures = {"df_resid": 0}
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
        names = _distinct(self._names)
        for column, values in self._columns.items():
            result["intercept" if column == "coef" else f"intercept_{column}"] = _plain(values[0])
            result[column] = dict(zip(names, map(_plain, values[1:]), strict=True))
        return json.dumps(result | {name: _plain(value) for name, value in self._figures.items()}, indent=2)

    def text(self) -> str:
        if self._summary is not None:
            return repr(self._summary)
        table = [["", "intercept", *map(printable, self._names)]]
        table += [
            [name.replace("_", " "), *(f"{value:.6g}" for value in values)] for name, values in self._columns.items()
        ]
        widths = [max(map(len, column)) for column in table]
        header, *lines = (
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in zip(*table, strict=True)
        )
        figures = ", ".join(
            f"{name.replace('_', ' ')} {value:{'.6g' if isinstance(value, float) else ''}}"
            for name, value in self._figures.items()
        )
        title = f"{_TITLES[self._kind]} for {printable(self._target)}: {self._n_samples:,} observations"
        return "\n".join([title, "", header, "-" * len(header), *lines, "-" * len(header), figures])
