import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.regression.rolling import RollingOLS

import gramfit as gf
from tests import exact


def table(fits):
    return np.column_stack([fits.intercept, fits.coef])


def refitted(X, y, w, window, min_periods, half_life=None, alpha=0.0, fit_intercept=True):
    """Each window's coefficients and forecast, from its own rows."""
    design, first = np.column_stack([np.ones(len(X)), X]), int(not fit_intercept)
    penalty = np.sqrt(alpha) * np.eye(design.shape[1])[1:, first:]
    is_usable = np.isfinite(design.sum(axis=1) + y) & (w > 0)
    result = np.full(design.shape, np.nan)
    for end in range(len(X)):
        rows = np.flatnonzero(is_usable[: end + 1])
        rows = rows[rows > end - (window or len(X))]
        if len(rows) >= min_periods:
            roots = np.sqrt(w[rows] * 0.5 ** ((end - rows) / (half_life or np.inf)))
            matrix = np.vstack([design[rows, first:] * roots[:, None], penalty])
            result[end] = np.r_[[0] * first, np.linalg.lstsq(matrix, np.r_[y[rows] * roots, np.zeros(len(penalty))])[0]]
    return result, np.r_[np.nan, (result[:-1] * design[1:]).sum(axis=1)]


def assert_same(fits, expected, rows=slice(None)):
    np.testing.assert_allclose(table(fits)[rows], expected[0], rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(fits.forecast[rows], expected[1], rtol=1e-9, atol=1e-9)
    np.testing.assert_array_equal(fits.ok[rows], np.isfinite(expected[0][:, 0]))


@pytest.fixture
def data(rng):
    X = rng.normal(size=(1300, 2)) + 1
    y, w = X @ [2, -1] + rng.normal(size=1300), rng.uniform(0.5, 2, 1300)
    X[rng.random(1300) < 0.05, 1], y[rng.random(1300) < 0.05], w[rng.random(1300) < 0.05] = np.nan, np.nan, 0
    y[510:800] = np.nan
    return X, y, w


def test_defaults_equal_statsmodels(rng):
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    y[90] = np.nan
    expected = RollingOLS(y, sm.add_constant(X), window=25).fit(params_only=True).params
    np.testing.assert_allclose(table(gf.fit_rolling(X, y, window=25)), expected, atol=1e-11)


@pytest.mark.parametrize("half_life", [None, 15.5])
@pytest.mark.parametrize("window", [9, 250, 256, 257, 600, 5000, None])
def test_every_window_equals_a_fresh_fit(data, window, half_life):
    X, y, w = data
    fits = gf.fit_rolling(X, y, window=window, min_periods=6, half_life=half_life, sample_weight=w)
    assert_same(fits, refitted(X, y, w, window, 6, half_life))


@pytest.mark.parametrize("options", [{}, {"alpha": 3.0}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("degree", [1, 2, 4])
def test_bases_and_penalties(data, degree, options):
    X, y, w = data
    features = np.where(np.isnan(X[:, 1:]), np.nan, PolynomialFeatures(degree).fit_transform(np.nan_to_num(X))[:, 1:])
    common = {"window": 300, "min_periods": 60, "half_life": 100} | options
    assert_same(
        gf.fit_rolling(X, y, sample_weight=w, basis=gf.Polynomial(degree), **common), refitted(features, y, w, **common)
    )


@pytest.mark.parametrize("window", [1, 30, None])
def test_interleaved_groups_are_separate_series(rng, data, window):
    X, y, w = data
    keys = rng.choice(["a", "b", "c"], len(y), p=[0.7, 0.29, 0.01])
    common = {"window": window, "min_periods": 1, "alpha": 0.5}
    fits = gf.fit_rolling(X, y, groups=keys, sample_weight=w, basis=gf.Function(np.tanh), **common)
    for rows in (keys == key for key in "abc"):
        assert_same(fits, refitted(np.tanh(X[rows]), y[rows], w[rows], **common), rows)


@pytest.mark.parametrize("window", [20, 300])
@pytest.mark.parametrize("spike", [45, 600])
@pytest.mark.parametrize("where", ["x", "y", "both"])
def test_an_outlier_touches_only_its_own_windows(rng, window, spike, where):
    X = rng.normal(size=(1000, 2))
    y = 2 * X[:, 0] + rng.normal(size=1000)
    y[spike - 1] = np.nan  # so that the outlier is the first usable row of some stretch
    clean = gf.fit_rolling(X, y, window=window)
    X[spike, 0], y[spike] = X[spike, 0] if where == "y" else 1e12, y[spike] if where == "x" else 1e12
    fits, outside = gf.fit_rolling(X, y, window=window), np.r_[:spike, spike + window : 1000]
    np.testing.assert_allclose(table(fits)[outside], table(clean)[outside], atol=1e-12)
    end = max(spike + 3, window)
    rows = np.setdiff1d(np.arange(end - window + 1, end + 1), spike - 1)
    expected, sizes = exact.least_squares(X[rows], y[rows]).astype(float), np.r_[1, X[rows].std(axis=0)]
    assert np.abs((table(fits)[end] - expected) * sizes).max() < 1e-10 * np.abs(expected * sizes).max()


def test_forgetting_forgets_an_outlier(rng):
    X, y = rng.normal(size=(900, 1)), rng.normal(size=900)
    expected = refitted(X, y, np.ones(900), None, 2, 4)[0]
    X[0] = X[32] = 1e12
    np.testing.assert_allclose(table(gf.fit_rolling(X, y, half_life=4))[600:], expected[600:], atol=1e-11)


def test_integer_columns_and_levels(rng):
    frame = pd.DataFrame({"a": rng.integers(900, 999, 200), "b": rng.integers(0, 9, 200), "c": np.arange(200) % 3})
    features, y = np.column_stack([frame.a, frame.b, frame.c == 1, frame.c == 2]), rng.normal(size=200)
    fits = gf.fit_rolling(frame, y, window=30, min_periods=12, basis=gf.Linear(["a", "b"]) + gf.Categorical("c"))
    assert fits.feature_names == ["a", "b", "c_1", "c_2"]
    assert_same(fits, refitted(features, y, np.ones(200), 30, 12))


def test_a_forecast_never_sees_its_own_row(rng):
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    before = gf.fit_rolling(X, y, window=10).forecast
    y[30:] = 1e6
    np.testing.assert_allclose(gf.fit_rolling(X, y, window=10).forecast[:31], before[:31], rtol=1e-12)


def test_singular_windows_are_flagged(rng):
    x, y = rng.normal(size=(60, 1)), rng.normal(size=60)
    x[20:40] = 0.1
    fits = gf.fit_rolling(x, y, window=10)
    assert np.flatnonzero(~fits.ok).tolist() == [*range(9), *range(29, 40)]
    assert np.isnan(table(fits)[~fits.ok]).all() and np.isnan(fits.forecast[30:41]).all()
    np.testing.assert_allclose(table(fits)[fits.ok], refitted(x, y, np.ones(60), 10, 10)[0][fits.ok], rtol=1e-9)
    assert list(fits.to_frame().columns) == ["ok", "forecast", "intercept", "x0"]


@pytest.mark.parametrize("degree", [2, 6])
def test_a_polynomial_in_unix_time(rng, degree):
    t, y = 1.7e9 + 60 * np.arange(2000.0), rng.normal(size=2000)
    fits = gf.fit_rolling(t[:, None], y, window=40, basis=gf.Polynomial(degree))
    design = exact.powers(t[1950:1991], degree)
    theta = exact.least_squares(design[:-1], y[1950:1990])
    assert fits.ok[39:].all() and exact.digits(table(fits)[1989], theta) > 8
    assert fits.forecast[1990] == pytest.approx(float(exact.with_constant(design)[-1] @ theta), abs=1e-9)


@pytest.mark.parametrize("window", [250, None])
def test_error_does_not_build_up_and_threads_change_no_bit(rng, window):
    X = rng.normal(size=(1_000_000, 1)).cumsum(axis=0) + 1e6
    y = 0.5 * X[:, 0] + rng.normal(size=len(X))
    one, three = (gf.fit_rolling(X, y, window=window, n_threads=count) for count in (1, 3))
    np.testing.assert_array_equal(one.coef, three.coef)
    rows = slice(-(window or len(X)), None)
    assert one.coef[-1, 0] == pytest.approx(np.polyfit(X[rows, 0] - X[-1, 0], y[rows] - y[-1], 1)[0], rel=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 0}, "window must be"),
        ({"window": 1}, "too short for 2 coefficients"),
        ({"window": 2, "min_periods": 3}, "min_periods"),
        ({"half_life": 0}, "half_life"),
        ({"y": [np.nan, np.inf, 1]}, "infinity at row 1"),
        ({"sample_weight": [1, 1, -1]}, "negative weight"),
        ({"basis": gf.Function(np.log)}, "'log' gives negative infinity"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        gf.fit_rolling(**{"X": [[0], [2], [4]], "y": [1, 2, 3]} | change)
