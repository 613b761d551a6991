"""The same work three ways: gramfit, NumPy and a naive loop. asv and pytest-benchmark both time these."""

import math
import os
import time

import numpy as np

import gramfit as gf

from . import baselines as base

IS_SMALL = bool(os.environ.get("GRAMFIT_BENCH_SMALL"))  # only check that everything runs


def settle():
    """BLAS and OpenMP threads spin for a while after a call, which can double the time of whatever runs next."""
    if not IS_SMALL:
        time.sleep(0.12)


def rows(n_rows, n_columns, order="C"):
    """Uniform columns and a noisy linear target."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n_rows, n_columns)) if order == "C" else rng.uniform(-1, 1, (n_columns, n_rows)).T
    return X, X @ rng.normal(size=n_columns) + rng.normal(1, 0.5, n_rows)


def theta_of(model):
    return np.append(model.intercept_, model.coef_)


def _loss(n_rows):
    (X, y), theta = rows(n_rows, 8), np.linspace(-1, 1, 9)
    return (
        lambda: gf.loss(X, y, theta[1:], theta[0]),
        lambda: base.numpy_loss(X, y, theta),
        lambda: base.naive_loss(base.naive_design(X), y.tolist(), theta.tolist()),
    )


def _gradient(n_rows):
    (X, y), theta = rows(n_rows, 8), np.linspace(-1, 1, 9)
    return (
        lambda: np.append(*gf.gradient(X, y, theta[1:], theta[0])[::-1]),
        lambda: base.numpy_gradient(X, y, theta),
        lambda: base.naive_gradient(base.naive_design(X), y.tolist(), theta.tolist()),
    )


def _predict(n_rows):
    X, y = rows(n_rows, 8)
    model = gf.LinearRegression().fit(X, y)
    return (
        lambda: model.predict(X),
        lambda: base.numpy_predict(X, theta_of(model)),
        lambda: base.naive_predict(base.naive_design(X), theta_of(model).tolist()),
    )


def _fit(model, n_columns=8, order="C", alpha=0.0):
    def make(n_rows):
        X, y = rows(n_rows * 8 // max(8, n_columns), n_columns, order)
        return (
            lambda: theta_of(model.fit(X, y)),
            lambda: base.numpy_fit(X, y, alpha),
            lambda: base.naive_fit(base.naive_design(X), y.tolist(), [0.0] + [alpha] * n_columns),
        )

    return make


def _lstsq(n_rows):
    X, y = rows(n_rows, 3)
    return (
        lambda: np.append(*gf.lstsq(X, y)[::-1]),
        lambda: np.linalg.lstsq(np.column_stack([np.ones(n_rows), X]), y)[0],
        lambda: base.naive_fit(base.naive_design(X), y.tolist()),
    )


def _basis(basis, numpy_design, features):
    def make(n_rows):
        X, y = rows(n_rows, 1)
        return (
            lambda: theta_of(gf.LinearRegression(basis).fit(X, y)),
            lambda: base.numpy_gram_fit(numpy_design(X[:, 0]), y),
            lambda: base.naive_fit(base.naive_design(X, lambda row: features(row[0])), y.tolist()),
        )

    return make


def _bayesian(n_rows):
    X, y = rows(n_rows, 8)
    model = gf.BayesianRegression(1.0, noise_precision=4.0, penalize_intercept=True)

    def with_numpy():
        design = np.column_stack([np.ones(n_rows), X])
        return base.numpy_predictive(design, *base.numpy_posterior(design, y, 1.0, 4.0), 4.0)

    return (
        lambda: model.fit(X, y).predict(X, return_std=True),
        with_numpy,
        lambda: base.naive_predictive(base.naive_design(X), y.tolist(), 1.0, 4.0),
    )


def _descent(n_rows):
    X, y = rows(n_rows, 8)
    return (
        lambda: theta_of(gf.GradientDescentRegressor(0.5, max_iter=10, tol=0, scale=None).fit(X, y)),
        lambda: base.numpy_descent(X, y, 0.5, 10),
        lambda: base.naive_descent(base.naive_design(X), y.tolist(), 0.5, [range(n_rows)] * 10),
    )


def _first_epochs_order(n_rows, seed):
    """gramfit's shuffle, so that the answers agree. The baselines get it before the clock starts."""
    order = list(range(n_rows))
    for place, draw in enumerate(np.random.default_rng(seed).random(n_rows).tolist()):
        other = int(draw * (place + 1))
        order[place], order[other] = order[other], order[place]
    return np.array(order)


def _mini_batches(n_rows):
    X, y = rows(n_rows, 8)
    model = gf.GradientDescentRegressor(0.01, max_iter=1, tol=0, batch_size=32, scale=None, random_state=0)
    order = _first_epochs_order(n_rows, seed=0)
    batches = [batch.tolist() for batch in np.split(order, range(32, n_rows, 32))]
    return (
        lambda: theta_of(model.fit(X, y)),
        lambda: base.numpy_epoch(X, y, 0.01, order, 32),
        lambda: base.naive_descent(base.naive_design(X), y.tolist(), 0.01, batches),
    )


def _cholesky(n_rows):
    """The solve alone, on a system whose size grows with the cube root of `n_rows`."""
    size = round(2 * n_rows ** (1 / 3))
    X, y = rows(4 * size, size)
    moments, design = gf.accumulate(X, y, accuracy="fast"), np.column_stack([np.ones(len(X)), X])
    gram, products = design.T @ design, design.T @ y
    return (
        lambda: theta_of(gf.LinearRegression().fit_moments(moments)),
        lambda: np.linalg.solve(gram, products),
        lambda: base.naive_solve(base.naive_cholesky(gram.tolist()), products.tolist()),
    )


_CENTERS = np.linspace(-1, 1, 8)

WORKLOADS = {
    "loss": _loss,
    "gradient": _gradient,
    "predict": _predict,
    "linear": _fit(gf.LinearRegression()),
    "linear_one_column": _fit(gf.LinearRegression(), n_columns=1),
    "linear_wide_fortran": _fit(gf.LinearRegression(), n_columns=64, order="F"),
    "linear_extended": _fit(gf.LinearRegression(accuracy="extended")),
    "lstsq": _lstsq,
    "ridge": _fit(gf.Ridge(3.0), alpha=3.0),
    "bayesian": _bayesian,
    "descent": _descent,
    "mini_batches": _mini_batches,
    "cholesky": _cholesky,
    "polynomial": _basis(gf.Polynomial(5), lambda x: base.numpy_powers(x, 5), lambda x: [x**k for k in range(1, 6)]),
    "squared_exponential": _basis(
        gf.SquaredExponential(_CENTERS, length_scale=0.2),
        lambda x: base.numpy_bumps(x, _CENTERS, 0.2),
        lambda x: [math.exp(-((x - center) ** 2) / 0.08) for center in _CENTERS.tolist()],
    ),
    "function": _basis(gf.Function(np.exp), lambda x: np.array([x**0, np.exp(x)]).T, lambda x: [math.exp(x)]),
}


def calls(workload, n_rows):
    """The three ways to do the work, after gramfit's has been compiled and checked against NumPy's."""
    result = dict(zip(("gramfit", "numpy", "naive"), WORKLOADS[workload](n_rows), strict=True))
    assert_agree(result["gramfit"](), result["numpy"]())
    return result


def assert_agree(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8 * np.abs(expected).max())
