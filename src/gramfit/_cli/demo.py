"""`gramfit demo`: every model on real data, then a race with NumPy."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from .._api.functions import rmse
from .._api.outputs import check_outputs
from .._atomic import replacing
from .._models.bayesian import BayesianRegression
from .._models.descent import GradientDescentRegressor
from .._models.linear import LinearRegression
from .._models.selection.lasso_cv import LassoCV
from .._models.selection.ridge_cv import RidgeCV
from .._sizes import SIZES

_RACE_COLUMNS = 8


def _fit_diabetes() -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    data = load_diabetes(scaled=False)
    X, X_test, y, y_test = train_test_split(data.data, data.target, random_state=0)
    print(f"scikit-learn's diabetes data: {len(X)} rows to fit, {len(X_test)} held out.\n", flush=True)
    models = {
        "least squares": LinearRegression(),
        "descent": GradientDescentRegressor(),
        "ridge": RidgeCV(cv=5, scale="standard"),
        "lasso": LassoCV(scale="standard"),
        "Bayesian": BayesianRegression(scale="standard"),
    }
    columns = [
        [model.fit(X, y).intercept_, *model.coef_, rmse(y_test, model.predict(X_test))] for model in models.values()
    ]
    print(" " * 13 + "".join(f"{name:>15}" for name in models))
    for label, row in zip(["intercept", *data.feature_names, "held-out RMSE"], np.transpose(columns), strict=True):
        print(f"{label:<13}" + "".join(f"{value:>15.4f}" for value in row))
    return models, X_test, y_test


def _numpy_fit(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    centered = X - X.mean(axis=0)
    return np.linalg.solve(centered.T @ centered, centered.T @ (y - y.mean()))


def _timed(call: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    time.sleep(0.15)  # BLAS's threads spin for a while after a call, which would slow the next one
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _race(n_rows: int) -> None:
    print(f"\nLeast squares on {n_rows:,} synthetic rows of {_RACE_COLUMNS} columns, best of four:", flush=True)
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, _RACE_COLUMNS))
    y = X @ np.arange(_RACE_COLUMNS) + rng.normal(size=n_rows)
    rounds = [(_timed(lambda: LinearRegression().fit(X, y).coef_), _timed(lambda: _numpy_fit(X, y))) for _ in range(4)]
    (ours, coef), (theirs, expected) = (min(runs, key=lambda run: run[0]) for runs in zip(*rounds, strict=True))
    print(f"  gramfit                          {1000 * ours:7.1f} ms")
    print(f"  NumPy's centred normal equations {1000 * theirs:7.1f} ms, {theirs / ours:.1f} times as long")
    print(f"  largest difference in a coefficient: {np.abs(coef - expected).max():.0e}")


def _draw(models: dict[str, Any], X: np.ndarray, y: np.ndarray, path: str, file_format: str) -> None:
    from matplotlib.figure import Figure

    from .. import plot

    figure = Figure(figsize=(11, 8), layout="constrained")
    axes = figure.subplots(2, 2).ravel()
    plot.fit(models["Bayesian"], X, y, column=2, ax=axes[0]).set(title="Bayesian fit, held-out rows", xlabel="bmi")
    plot.residuals(models["least squares"], X, y, ax=axes[1]).set_title("Least squares, held-out rows")
    plot.loss(models["descent"], ax=axes[2]).set(title="Gradient descent", xscale="symlog", xlim=(0, None))
    plot.path(models["lasso"], ax=axes[3]).set_title("Lasso")
    legend: Any = figure.axes[-1].get_legend()
    for text, name in zip(legend.get_texts(), load_diabetes().feature_names, strict=False):
        text.set_text(name)  # names come from data frames, and pandas may not be installed
    with replacing(path) as temporary:
        figure.savefig(temporary, format=file_format)
    print(f"\nThe pictures are in {path}.")


def run(plot: str | None) -> None:
    if plot is not None:
        from .picture import picture_format  # a missing extra or a bad name should show before the work does

        file_format = picture_format(plot)
        check_outputs({"plot": plot}, [])
    fitted = _fit_diabetes()
    _race(SIZES.demo_rows)
    if plot is not None:
        _draw(*fitted, plot, file_format)
