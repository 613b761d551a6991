"""Arguments with a value per row stay with their rows, or the caller is told."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold

import gramfit as gf


def merged_frame():
    a, b = np.random.default_rng(0).normal(size=(2, 3000))
    left = dd.from_pandas(pd.DataFrame({"i": range(3000), "a": a, "b": b}), npartitions=6)
    right = dd.from_pandas(pd.DataFrame({"i": range(3000), "y": a + 2 * b, "w": 1 + a**2}), npartitions=5)
    return left.merge(right, on="i", broadcast=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weights", [lambda s: None, lambda s: 1.0, lambda s: s.w, lambda s: "w"])
def test_a_merged_dask_frame_keeps_its_rows_together(weights):
    s = merged_frame()
    model = gf.LinearRegression(gf.Linear(["a", "b"])).fit(s[["a", "b", "w"]], s.y, weights(s))
    assert_allclose(model.coef_, [1, 2])


APART = {
    "arrays": lambda s, m: m.fit(s[["a", "b"]].to_dask_array(), s.y.to_dask_array()),
    "in memory": lambda s, m: m.fit(s[["a", "b"]], s.y.compute().to_numpy()),
    "weights": lambda s, m: m.fit(s[["a", "b"]], s.y, np.ones(3000)),
    "predictions": lambda s, m: m.fit(s[["a", "b"]], s.y).predict(s[["a", "b"]]),
    "clusters": lambda s, m: m.fit(s[["a", "b"]], s.y).summary(s[["a", "b"]], s.y, cov="cluster", groups=s.i % 9),
}


@pytest.mark.parametrize("call", APART.values(), ids=APART)
def test_rows_that_dask_cannot_keep_together_warn_and_the_advice_works(call):
    with pytest.warns(UserWarning, match="persist"):
        call(merged_frame(), gf.LinearRegression())
    with warnings.catch_warnings(action="error"):
        call(merged_frame().persist(), model := gf.LinearRegression())
    assert_allclose(model.coef_, [1, 2])


def test_shuffles_between_workers_are_seen_too():
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster):
        s = merged_frame()
        with warnings.catch_warnings(action="error", category=UserWarning):
            assert_allclose(gf.LinearRegression().fit(s[["a", "b"]], s.y, 1.0).coef_, [1, 2])
        persisted = s.persist()
        wait(persisted)  # on Python 3.11, Dask can deadlock if its scheduler and this thread read expressions at once
        for shuffled in (s, persisted.shuffle("i")):
            with pytest.warns(UserWarning, match="persist"):
                APART["arrays"](shuffled, gf.LinearRegression())


@pytest.fixture
def frame(rng):
    x = rng.normal(size=40)
    return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(size=40), "w": 1 + x**2, "g": np.arange(40) % 4})


REORDERED = {
    "y": lambda d, e: gf.Ridge().fit(d[["x"]], e.y),
    "weights": lambda d, e: gf.accumulate(d[["x"]], d.y, e.w),
    "weights against y": lambda d, e: gf.lstsq(d[["x"]].to_numpy(), d.y, sample_weight=e.w),
    "score": lambda d, e: gf.Ridge().fit(d[["x"]], d.y).score(d[["x"]], e.y),
    "groups": lambda d, e: gf.fit_groups(d[["x"]], d.y, e.g),
    "keys to predict": lambda d, e: gf.fit_groups(d[["x"]], d.y, d.g).predict(d[["x"]], e.g),
    "windows": lambda d, e: gf.fit_rolling(d[["x"]], d.y, groups=e.g, window=4),
    "folds": lambda d, e: gf.RidgeCV(cv=GroupKFold(2)).fit(d[["x"]], d.y, groups=e.g),
    "clusters": lambda d, e: gf.LinearRegression().fit(d[["x"]], d.y).summary(d[["x"]], d.y, cov="cluster", groups=e.g),
    "rmse": lambda d, e: gf.rmse(d.y, e.x),
}


@pytest.mark.parametrize("call", REORDERED.values(), ids=REORDERED)
def test_the_same_labels_in_another_order_warn(frame, call):
    with pytest.warns(UserWarning, match="same index labels in a different order"):
        call(frame.sort_values("x"), frame)
    with warnings.catch_warnings(action="error"):
        call(frame, frame.set_axis(range(100, 140)))


def test_reordered_labels_are_still_paired_by_position(frame):
    X = frame[["x"]].sort_values("x")
    with pytest.warns(UserWarning, match=r"y\.loc\[X\.index\]"):
        assert_allclose(gf.lstsq(X, frame.y)[0], np.polyfit(X.x, frame.y, 1)[:1])


def test_rolling_results_keep_the_index():
    d = pd.DataFrame({"x": [0.0, 1, 2, 3, 4], "y": [0.0, 1, 4, 9, 16]}, index=range(1, 6))
    fits = gf.fit_rolling(d[["x"]], d.y, window=3)
    assert_allclose(d.assign(beta=fits.to_frame()["x"]).beta, [np.nan, np.nan, 2, 4, 6])
    assert fits.to_frame("polars").shape == (5, 4)


ZONED = pd.Series(pd.date_range("2020-01-01", periods=4, tz="Europe/Oslo").repeat(10))
GAPS = {
    "zoned dates": ZONED.mask(ZONED.index == 7),
    "dates": ZONED.dt.tz_localize(None).mask(ZONED.index == 7),
    "NaN among strings": [np.nan if k == 7 else "ab"[k % 2] for k in range(40)],
    "None": [None if k == 7 else k % 4 for k in range(40)],
    "NA": pd.Series([pd.NA if k == 7 else "ab"[k % 2] for k in range(40)], dtype="string"),
    "NA among objects": np.array([pd.NA if k == 7 else "ab"[k % 2] for k in range(40)], object),
    "NaT among objects": np.array([pd.NaT if k == 7 else ZONED[k] for k in range(40)], object),
    "categorical": pd.Series(pd.Categorical([None if k == 7 else "ab"[k % 2] for k in range(40)])),
    "polars": pl.Series([None if k == 7 else "ab"[k % 2] for k in range(40)]),
    "arrow": pa.array([None if k == 7 else k % 4 for k in range(40)]),
}


@pytest.mark.parametrize("keys", GAPS.values(), ids=GAPS)
def test_a_missing_key_is_refused_everywhere_and_a_missing_level_leaves_a_window(frame, keys):
    X, y = frame[["x"]].to_numpy(), frame.y.to_numpy()
    mixed = np.column_stack([X.astype(object), np.array(list(np.asarray(keys, object)), object)])
    basis = gf.Linear(0) + gf.Categorical(1)
    for call in (
        lambda: gf.LinearRegression().fit(X, y).summary(X, y, cov="cluster", groups=keys),
        lambda: gf.fit_groups(X, y, keys),
        lambda: gf.fit_rolling(X, y, groups=keys),
        lambda: gf.RidgeCV(cv=GroupKFold(2)).fit(X, y, groups=keys),
        lambda: gf.Ridge(basis=basis).fit(mixed, y),
    ):
        with pytest.raises(ValueError, match=r"missing.*row 7"):
            call()
    without = gf.LinearRegression(basis).fit(np.delete(mixed, 7, 0), np.delete(y, 7))
    assert_allclose(gf.fit_rolling(mixed, y, basis=basis).coef[-1], without.coef_)


def test_long_integers_among_floats_stay_distinct_keys():
    keys = [2**60] * 3 + [2**60 + 1] * 3 + [0.5] * 3
    assert gf.fit_groups(np.arange(9.0)[:, None], np.arange(9.0) ** 2, keys).n_samples.tolist() == [3, 3, 3]


@pytest.mark.parametrize("kind", ["datetime64", "timedelta64"])
def test_a_key_is_never_cut_to_the_fitted_unit(kind):
    x, days = np.arange(6.0)[:, None], np.repeat([1, 2], 3).astype(f"{kind}[D]")
    fits = gf.fit_groups(x, x[:, 0] * [1, 1, 1, 5, 5, 5], days)
    assert_allclose(fits.predict(x[1:2], days[3:4].astype(f"{kind}[ns]")), [5])
    with pytest.raises(ValueError, match="not fitted"):
        fits.predict(x[:1], days[:1] + np.timedelta64(810, "m"))
