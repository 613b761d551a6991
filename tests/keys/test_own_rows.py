"""A key's fit depends on its own rows only, and a forecast on earlier times only."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from tests import exact

FORMULAS = st.sampled_from(
    ["p", "x + p", "x * p", "p + x:p", "p + q + x", "p + x - 1", "C(p, ref='c') + x", "x * p + q"]
)


def store(rng, name, levels, n=40):
    p, x = np.resize(levels, n), rng.normal(size=n)
    q = np.repeat(rng.choice(list("uvw"), 2, replace=False), n // 2)
    return pd.DataFrame({"k": name, "p": p, "q": q, "x": x, "y": x + 3 * (p > "b") + rng.normal(size=n)})


def by_rows(rows, formula, **options):
    return gf.fit_groups(rows, "y", "k", basis=gf.Formula(formula), **options)


def by_moments(rows, formula, **options):
    parts = rows[::2], rows[1::2]
    return sum(gf.accumulate(part, "y", groups="k", basis=gf.Formula(formula)) for part in parts).fit(**options)


@given(
    seed=st.integers(0, 99),
    own=st.lists(st.sampled_from("abcde"), min_size=1, max_size=3, unique=True),
    formula=FORMULAS,
    fit=st.sampled_from([by_rows, by_moments]),
    options=st.sampled_from([{}, {"singular": "drop"}, {"alpha": 2.0}]),
)
def test_a_keys_fit_is_the_same_beside_any_other_keys(seed, own, formula, fit, options):
    rng = np.random.default_rng(seed)
    mine = store(rng, "A", own)
    others = [store(rng, "B", list(levels)) for levels in ("ce", "abcde")]
    fits = [fit(pd.concat([mine, other]), formula, **options) for other in others]
    assert fits[0].ok[0] and fits[1].ok[0]
    new = pd.concat([mine, mine.assign(p="e"), mine.assign(p="c")])
    assert_allclose(fits[0].predict(new, "k"), fits[1].predict(new, "k"), rtol=1e-9, atol=1e-11)
    if "alpha" not in options:
        peer = smf.ols("y ~ " + formula.replace("C(p, ref='c')", "p"), mine).fit()
        assert_allclose(fits[1].predict(mine, "k"), peer.fittedvalues, rtol=1e-9, atol=1e-11)
        assert_allclose(fits[1].r2[0], peer.rsquared if "- 1" not in formula else fits[0].r2[0], atol=1e-11)
        if "x" in peer.bse:
            assert_allclose(fits[1].std_err[0, fits[1].feature_names.index("x")], peer.bse["x"])


@pytest.mark.parametrize("others", [["window"], ["window", "app"]])
def test_a_level_that_a_key_never_had(others, tmp_path):
    rows = pd.DataFrame({"k": ["A"] * 4 + ["B"] * 4, "p": ["none", "poster"] * 2 + (others * 4)[:4]})
    rows["y"] = [10, 16, 10, 16, 1, 2, 3, 4]
    new = pd.DataFrame({"k": "A", "p": ["none", "poster", "window"]})
    fits = gf.fit_groups(rows, "y", "k", basis=gf.Categorical("p"))
    fits.save(tmp_path / "fits")
    assert_allclose(gf.load(tmp_path / "fits").predict(new, "k"), [10, 16, np.nan])
    assert "'p_window'" in fits.reason[0]
    for options in {"singular": "drop", "basis": gf.Categorical("p")}, {"basis": gf.Categorical("p", unknown="zero")}:
        assert_allclose(gf.fit_groups(rows, "y", "k", **options).predict(new, "k"), [10, 16, 10])


@given(seed=st.integers(0, 99), singular=st.sampled_from(["nan", "drop"]), ties=st.sampled_from([1, 3]))
def test_a_window_codes_its_own_levels(seed, singular, ties):
    rng = np.random.default_rng(seed)
    rows = pd.concat([store(rng, "A", list(levels), 24) for levels in ("db", "bca", "e")], ignore_index=True)
    time = np.arange(len(rows)) // ties
    fits = gf.fit_rolling(rows, "y", window=12 // ties, time=time, basis=gf.Formula("x + p"), singular=singular)
    for row in rng.choice(np.arange(12, len(rows)), 6):
        window = rows[(time < time[row]) & (time >= time[row] - 12 // ties)]
        is_known = rows.p[row] in set(window.p)
        new = rows[row : row + 1].assign(p=rows.p[row] if is_known else window.p.min())
        expected = smf.ols("y ~ x + p", window).fit().predict(new).item()
        assert_allclose(fits.forecast[row], expected if is_known or singular == "drop" else np.nan, rtol=1e-8)


@given(
    seed=st.integers(0, 999),
    options=st.sampled_from([{}, {"window": 3}, {"half_life": 2.0}, {"window": 4, "alpha": 1.0}]),
    n_targets=st.integers(1, 3),
    basis=st.sampled_from([None, gf.Polynomial(2)]),
)
def test_a_forecast_is_by_the_last_fit_of_an_earlier_time(seed, options, n_targets, basis):
    rng = np.random.default_rng(seed)
    time, keys = np.sort(rng.integers(0, 12, 200)), rng.integers(0, 2, 200)
    X, y = rng.normal(size=(200, 2)), rng.normal(size=(200, n_targets))
    X[rng.integers(0, 200, 5), 0] = y[rng.integers(0, 200, 5), -1] = np.nan
    fits = gf.fit_rolling(X, y, time=time, groups=keys, basis=basis, **options)
    a, b = X.T
    features = X if basis is None else np.column_stack([a, b, a * a, a * b, b * b])
    for row in range(200):
        last = np.flatnonzero((time < time[row]) & (keys == keys[row]))[-1:]
        expected = fits.intercept[last[0]] + fits.coef[last[0]] @ features[row] if len(last) else np.nan
        assert_allclose(fits.forecast[row], expected, rtol=1e-7, atol=1e-9)
    shocked = gf.fit_rolling(X, y + 100 * (time == 7)[:, None], time=time, groups=keys, basis=basis, **options)
    assert_allclose(shocked.forecast[time <= 7], fits.forecast[time <= 7], rtol=1e-7, atol=1e-9)


WAYS = {
    "groups": lambda X, y, keys, **options: gf.fit_groups(X, y, keys, **options).coef,
    "moments": lambda X, y, keys, **options: (
        sum(gf.accumulate(X[k::2], y[k::2], groups=keys[k::2]) for k in range(2)).fit(**options).coef
    ),
    "windows": lambda X, y, keys, **options: gf.fit_rolling(X, y, groups=keys, **options).coef[[39, 79]],
}
KEYS = np.repeat([0, 1], 40)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("offsets", [(17 * 10**17, 17 * 10**17), (17 * 10**17, 3), (-(2**62), 2**62)])
def test_long_integers_keep_their_digits_whatever_other_keys_hold(way, offsets):
    k, far = np.tile(np.arange(40), 2), np.repeat(offsets, 40)
    assert_allclose(WAYS[way](k[:, None] * 1.0, far + 10 * k, KEYS), [[10], [10]], rtol=1e-12)
    assert_allclose(WAYS[way]((far + 3 * k)[:, None], 6.0 * k, KEYS), [[2], [2]], rtol=1e-12)


def test_predictions_and_forecasts_from_long_integers():
    k = np.tile(np.arange(40), 2)
    X, y = (np.repeat([17 * 10**17, 3], 40) + 3 * k)[:, None], 1.0 + k**2
    assert_allclose(gf.fit_groups(X, y, KEYS, basis=gf.Polynomial(2)).predict(X, KEYS), y, rtol=1e-10)
    forecasts = gf.fit_rolling(X, y, groups=KEYS, window=9, basis=gf.Polynomial(2)).forecast
    assert_allclose(forecasts[k >= 9], y[k >= 9], rtol=1e-10)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("spread", [10**10, 10**9, 10**8, 4 * 10**7])
def test_long_integers_without_an_intercept_have_ten_digits_or_a_warning(way, spread, rng):
    X = 17 * 10**17 + rng.integers(-spread, spread, (80, 2))
    y = (X[:, 0] - X[:, 1]) / spread + rng.normal(size=80)
    try:
        found = WAYS[way](X, y, KEYS, fit_intercept=False)
    except gf.AccuracyWarning:
        assert spread < 10**9 or way == "windows"  # whose first windows have only two rows
    else:
        assert_allclose(
            found,
            [exact.least_squares(X[k == KEYS], y[k == KEYS], intercept=False).astype(float) for k in range(2)],
            rtol=1e-10,
        )


@pytest.mark.parametrize("factor", [0.5, 0.05, 1e-9])
def test_decaying_all_rows_alike_leaves_the_noise_as_it_was(factor, rng, tmp_path):
    X = rng.normal(size=(50, 2))
    y = X[:, 0] + rng.normal(size=50)
    peer, moments = sm.OLS(y, sm.add_constant(X)).fit(), gf.accumulate(X, y)
    moments.decay(factor).save(tmp_path / "moments")
    summary = gf.LinearRegression().fit_moments(gf.load(tmp_path / "moments")).summary()
    assert_allclose([summary.residual_std, summary.df_resid, summary.r2], [peer.scale**0.5, 47, peer.rsquared])
    assert_allclose(summary.std_err, peer.bse / np.sqrt(factor))
    gf.accumulate(X, y, groups=np.zeros(50)).decay(factor).save(tmp_path / "keyed")
    assert_allclose(gf.load(tmp_path / "keyed").fit().std_err[0], peer.bse[1:] / np.sqrt(factor))
    before, after = (gf.BayesianRegression().fit_moments(each) for each in (moments, moments.decay(factor)))
    assert_allclose(after.noise_precision_, before.noise_precision_)


def test_the_noise_of_fading_rows_is_not_overstated(rng):
    X = rng.normal(size=(40_000, 4))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    fits = gf.fit_rolling(X, y, half_life=5, statistics=True)
    assert np.mean(fits.residual_std[100:] ** 2) ** 0.5 == pytest.approx(1, abs=0.05)
    state = gf.accumulate(X[:0], y[:0])
    for row in range(60):
        state = state.decay(0.5**0.2) + gf.accumulate(X[row : row + 1], y[row : row + 1])
    summary = gf.LinearRegression().fit_moments(state).summary()
    assert_allclose([summary.residual_std, *summary.std_err[1:]], [fits.residual_std[59], *fits.std_err[59]])


@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
def test_results_as_frames(rng):
    X, y, keys = rng.normal(size=(1301, 2)), rng.normal(size=1301), np.arange(1301) // 10
    fits, rolling = gf.fit_groups(X, y, keys), gf.fit_rolling(X, y, window=9)
    assert repr(fits) == "<GroupFits of 131 groups, 1,301 rows, 2 features; 130 fits are ok>"
    assert repr(rolling) == "<RollingFits of 1,301 rows, 2 features, 1 target(s); 1,293 fits are ok>"
    frame = fits.to_frame("polars")
    assert frame.filter(pl.col("x0") > 100).is_empty() and frame["r2"].null_count() == 1
    assert frame["reason"][-1] == "too few rows: 1 for 3 coefficient(s)"
    assert_array_equal(fits.to_frame()["r2"], fits.r2)
    assert rolling.to_frame("pyarrow")["forecast"].null_count == 9


def test_groups_can_drop_rows_with_missing_values(rng):
    rows = pd.concat([store(rng, "A", list("ab")), store(rng, "B", list("abc"))], ignore_index=True).assign(w=2.0)
    clean = rows.drop([0, 5, 44, 50, 60])
    rows.loc[0, "x"] = rows.loc[5, "y"] = rows.loc[44, "k"] = rows.loc[50, "p"] = rows.loc[60, "w"] = np.nan
    rows.loc[5, "p"], rows.loc[7, "q"] = "a level of a dropped row", None
    options = {"basis": gf.Formula("x + p"), "sample_weight": "w"}
    with pytest.warns(UserWarning, match="Dropped 5 of 80 rows for missing values: 1 in 'p', 1 in 'x', 1 in 'y'"):
        fits = gf.fit_groups(rows, "y", "k", missing="drop", **options)
    assert fits.feature_names == ["x", "p[T.b]", "p[T.c]"]
    assert_allclose(
        fits.predict(clean, "k")[clean.k == "B"], smf.ols("y ~ x + p", clean[clean.k == "B"]).fit().predict()
    )
    rows.loc[70, "x"] = np.inf
    with pytest.raises(ValueError, match="infinity at row 70, column 'x'"), pytest.warns(UserWarning):
        gf.fit_groups(rows, "y", "k", missing="drop", **options)


@pytest.mark.parametrize("call", [lambda X, y: gf.fit_groups(X, y, [1, 1, 1]), gf.fit_rolling, gf.accumulate])
def test_text_and_dates_among_numbers_are_named(call):
    frame = pd.DataFrame({"x": [1.0, 2, 4], "city": list("abc"), "day": pd.date_range("2024-01-01", periods=3)})
    with pytest.raises(ValueError, match="X contains the text 'a' at row 0, column 'city'"):
        call(frame[["x", "city"]], frame.x)
    with pytest.raises(TypeError, match="X column 'day' holds times"):
        call(frame[["x", "day"]], frame.x)
    with pytest.raises(ValueError, match="y contains the text 'a' at row 0, column 'city'"):
        call(frame[["x", "city"]], "city")


def test_several_targets_by_name(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 3)), columns=["u", "x", "v"])
    expected = np.polyfit(frame.x, frame[["v", "u"]], 1)[0]
    assert_allclose(gf.fit_rolling(frame, ["v", "u"]).coef[-1, :, 0], expected)
    model = gf.LinearRegression().fit(frame, ["v", "u"])
    assert_allclose(model.partial_fit(frame, ["v", "u"]).coef_[:, 0], expected)
    assert model.predict(frame[["x"]]).shape == (20, 2)


def test_a_rolling_result_beyond_memory_is_refused_first():
    y = np.broadcast_to(1.0, (10**6, 10**5))
    with pytest.raises(ValueError, match=r"1,000,000 rows and 100,000 target\(s\) need 2,980.2 GB"):
        gf.fit_rolling(y[:, :1], y, window=5)
