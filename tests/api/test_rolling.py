import datetime

import numpy as np
import pandas as pd
import polars as pl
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


@pytest.mark.parametrize("window", [100, 700, None])
def test_a_slope_keeps_its_digits_where_it_crosses_zero(rng, window):
    X, y = rng.normal(size=(1500, 1)), rng.normal(size=1500)
    rows = slice(1400 - (window or 1400), 1400)
    x = X[rows, 0] - X[rows, 0].mean()
    y[rows] -= x * (x @ y[rows] / (x @ x) - 1e-11)
    expected = float(exact.least_squares(X[rows], y[rows])[1])
    assert gf.fit_rolling(X, y, window=window).coef[1399, 0] == pytest.approx(expected, rel=1e-10, abs=0)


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


DAY = np.timedelta64(1, "D")


def uneven_times(rng, count):
    """With ties, bursts and long gaps."""
    hours = rng.choice([0, 1, 24, 72, 24 * 90, 24 * 900], count, p=[0.3, 0.4, 0.2, 0.092, 0.006, 0.002])
    hours[200:600] = rng.random(400) < 0.1
    return np.datetime64("2001-01-01", "ns") + hours.cumsum() * np.timedelta64(1, "h")


def timed_windows(X, y, w, times, days, half_life):
    """Each row's usable rows, and how much of their weight is left."""
    is_usable = np.isfinite(X.sum(axis=1) + y) & (w > 0)
    for end in range(len(y)):
        ages = (times[end] - times[: end + 1]) / DAY
        rows = np.flatnonzero(is_usable[: end + 1] & (ages < days))
        yield rows, 0.5 ** (ages[rows] / half_life)


@pytest.mark.parametrize(("days", "half_life"), [(3, None), (30, None), (365, None), (365, 100), (None, 200), (30, 2)])
def test_windows_in_time_equal_fresh_fits(rng, data, days, half_life):
    (X, y, w), times = data, uneven_times(rng, 1300)
    options = {"window": days and f"{days}D", "half_life": half_life and f"{half_life}D", "min_periods": 8}
    fits = gf.fit_rolling(X, y, time=times, sample_weight=w, statistics=True, **options)
    design, expected = sm.add_constant(np.nan_to_num(X)), np.full((1300, 3), np.nan)
    for end, (rows, left) in enumerate(timed_windows(X, y, w, times, days or np.inf, half_life or np.inf)):
        assert fits.n_samples[end] == len(rows)
        if len(rows) >= 8:
            roots = np.sqrt(w[rows] * left)
            expected[end] = np.linalg.lstsq(design[rows] * roots[:, None], y[rows] * roots)[0]
    earlier = np.vstack([np.full(3, np.nan), expected])[np.searchsorted(times, times)]
    assert_same(fits, (expected, earlier[:, 0] + (earlier[:, 1:] * X).sum(axis=1)))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("half_life", [None, 40])
@pytest.mark.parametrize("degree", [1, 2])
def test_statistics_equal_statsmodels(rng, data, fit_intercept, half_life, degree):
    (X, y, w), times = data, uneven_times(rng, 1300)
    options = {
        "basis": gf.Polynomial(degree),
        "fit_intercept": fit_intercept,
        "half_life": half_life and half_life * DAY,
    }
    fits = gf.fit_rolling(X, y, window="200D", time=times, sample_weight=w, statistics=True, **options)
    design = PolynomialFeatures(degree, include_bias=fit_intercept).fit_transform(np.nan_to_num(X))
    errors, n_checked = np.column_stack([fits.intercept_std_err, fits.std_err])[:, not fit_intercept :], 0
    for end, (rows, left) in enumerate(timed_windows(X, y, w, times, 200, half_life or np.inf)):
        if end % 13 == 0 and left.sum() > 10:
            peer, n_checked = sm.WLS(y[rows], design[rows], w[rows] * left).fit(), n_checked + 1
            faded = np.sqrt(peer.df_resid / (left.sum() - design.shape[1] * (left @ left) / left.sum()))
            np.testing.assert_allclose(errors[end], peer.bse * faded, rtol=1e-9)
            np.testing.assert_allclose(
                [fits.r2[end], fits.residual_std[end]], [peer.rsquared, peer.scale**0.5 * faded], rtol=1e-9
            )
    assert n_checked > 50


def test_statistics_of_windows_in_rows(rng):
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    fits, peer = gf.fit_rolling(X, y, window=25, statistics=True), RollingOLS(y, sm.add_constant(X), window=25).fit()
    frame = fits.to_frame()
    np.testing.assert_allclose(frame.filter(like="std_err"), peer.bse, rtol=1e-10)
    np.testing.assert_allclose(frame[["r2", "residual_std"]].T, [peer.rsquared, peer.mse_resid**0.5], rtol=1e-9)
    assert frame.n_samples.tolist() == np.minimum(np.arange(1, 201), 25).tolist()
    assert gf.fit_rolling(X, y, window=25).std_err is None


@pytest.mark.parametrize("kind", ["days", "zoned", "dates", "polars", "integers", "floats"])
def test_kinds_of_time_in_groups(rng, kind):
    days, keys, (x, y) = rng.integers(0, 3, 300).cumsum(), rng.integers(0, 2, (300, 2)), rng.normal(size=(2, 300))
    dates = pd.Series(np.datetime64("2020-01-01") + days)
    time, window = {
        "days": (np.datetime64("2020-01-01") + days, "8W"),
        "zoned": (dates.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"), pd.Timedelta(days=56)),
        "dates": (dates.dt.date, datetime.timedelta(55, 1)),
        "polars": (pl.Series(dates.dt.date.tolist()), "55 days 12h"),
        "integers": (days + 2**62, 56),
        "floats": (days / 4 - 20, 14.0),
    }[kind]
    fits = gf.fit_rolling(x[:, None], y, window=window, time=time, groups=keys, min_periods=4)
    for end in range(300):
        rows = np.flatnonzero((keys[: end + 1] == keys[end]).all(axis=1) & (days[: end + 1] > days[end] - 56))
        slope = np.polyfit(x[rows], y[rows], 1)[0] if len(rows) >= 4 else np.nan
        assert fits.coef[end, 0] == pytest.approx(slope, rel=1e-9, nan_ok=True)


def test_an_outlier_leaves_no_trace_in_time(rng):
    times, X, y = uneven_times(rng, 1300), rng.normal(size=(1300, 2)), rng.normal(size=1300)
    options = {"window": "20D", "time": times, "min_periods": 8, "statistics": True}
    clean = gf.fit_rolling(X, y, **options)
    X[[150, 400], 0] = y[[150, 900]] = 1e14
    fits = gf.fit_rolling(X, y, **options)
    outside = np.all([(np.arange(1300) < k) | (times >= times[k] + 20 * DAY) for k in (150, 400, 900)], axis=0)
    for name in ("coef", "std_err", "r2"):
        np.testing.assert_allclose(getattr(fits, name)[outside], getattr(clean, name)[outside], atol=1e-12)


@pytest.mark.parametrize(
    "options", [{}, {"basis": gf.Polynomial(2)}, {"basis": gf.Function(np.tanh), "alpha": 2.0}], ids=str
)
def test_each_of_many_targets_is_fitted_to_its_own_rows(rng, options):
    X, Y = rng.normal(size=(700, 2)), rng.normal(size=(700, 45)) * 10.0 ** rng.integers(-3, 4, 45) + 50
    X[5, 0], Y[:100, [3, 7]], Y[300, 44] = np.nan, np.nan, np.nan
    options = options | {
        "window": 300,
        "half_life": 200,
        "min_periods": 20,
        "statistics": True,
        "groups": np.arange(700) % 7 == 0,
    }
    fits = gf.fit_rolling(X, Y, **options)
    for k in (0, 3, 7, 19, 20, 44):
        alone = gf.fit_rolling(X, Y[:, k], **options)
        for name in ("coef", "intercept", "forecast", "ok", "std_err", "r2", "residual_std", "n_samples"):
            np.testing.assert_allclose(getattr(fits, name)[:, k], getattr(alone, name), rtol=1e-8, atol=1e-12)
    np.testing.assert_array_equal(fits.to_frame()["y44_intercept"], fits.intercept[:, 44])
    Y[9, 30] = np.inf
    with pytest.raises(ValueError, match="infinity at row 9, column 30"):
        gf.fit_rolling(X, Y, **options)


def test_singular_windows_can_drop_features(rng):
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    X[20:40, 0] = 0.1
    fits = gf.fit_rolling(X, y, window=10, singular="drop", statistics=True)
    assert fits.ok[9:].all() and np.flatnonzero(np.isnan(fits.coef[9:, 0])).tolist() == list(range(20, 31))
    peer = sm.OLS(y[26:36], sm.add_constant(X[26:36, 1])).fit()
    found = fits.intercept[35], fits.coef[35, 1], fits.std_err[35, 1], fits.forecast[36]
    np.testing.assert_allclose(found, [*peer.params, peer.bse[1], peer.params @ [1, X[36, 1]]], rtol=1e-10)


DATES = np.array(["2020-01-02", "2020-01-01", "2020-01-03", "2020-01-02"], "M8[D]")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "backwards at row 1: 2020-01-01 comes after 2020-01-02, at row 0"),
        ({"groups": ["a", "b", "a", "a"]}, "backwards at row 3: .* at row 2 in the same group"),
        ({"time": [*DATES[:2], None, DATES[3]]}, "missing .* at row 2"),
        ({"time": None}, "needs time="),
        ({"time": [1, 2, 3, 4]}, "needs time="),
        ({"time": DATES[:2]}, "one time per row"),
        ({"window": "3M"}, "no fixed length"),
        ({"window": "0D"}, "above zero"),
    ],
)
def test_bad_times(change, message):
    with pytest.raises(ValueError, match=message):
        gf.fit_rolling([[0], [2], [4], [5]], [1, 2, 3, 4], **{"window": "3D", "time": DATES} | change)
