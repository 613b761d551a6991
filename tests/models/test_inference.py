import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import gramfit as gf
from tests import exact

FIELDS = {
    "coef": "params",
    "std_err": "bse",
    "t": "tvalues",
    "p_value": "pvalues",
    "r2": "rsquared",
    "adj_r2": "rsquared_adj",
    "f_statistic": "fvalue",
    "f_p_value": "f_pvalue",
    "log_likelihood": "llf",
    "aic": "aic",
    "bic": "bic",
    "df_resid": "df_resid",
}
KINDS = ["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]


def noisy(rng, n_rows):
    X = rng.normal([5, 0, -1], [1, 2, 0.3], (n_rows, 3))
    return X, X @ [0.1, -0.05, 0.2] * 10 / n_rows**0.5 + rng.normal(size=n_rows) * (1 + abs(X[:, 1]))


def options(kind, groups):
    ours = {"cluster": {"groups": groups}, "HAC": {"lags": 4}}.get(kind, {})
    theirs = {"cluster": {"groups": groups}, "HAC": {"maxlags": 4}}.get(kind)
    return {"cov": kind, **ours}, {
        "cov_type": kind.replace("classical", "nonrobust"),
        "cov_kwds": theirs,
        "use_t": kind in ("classical", "cluster"),
    }


def assert_same(summary, peer):
    for ours, theirs in FIELDS.items():
        assert_allclose(getattr(summary, ours), getattr(peer, theirs), rtol=1e-9, err_msg=ours)
    assert_allclose(summary.conf_int, peer.conf_int(1 - summary.level), rtol=1e-9)
    assert summary.residual_std == pytest.approx(peer.scale**0.5, rel=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("n_rows", "weighted", "use_t"), [(90, False, None), (90, False, False), (90, True, True), (30_000, True, None)]
)
def test_summaries_equal_statsmodels(kind, intercept, n_rows, weighted, use_t, rng):
    (X, y), w = noisy(rng, n_rows), rng.uniform(0.2, 3, n_rows) if weighted else None
    ours, theirs = options(kind, rng.integers(0, 12, n_rows))
    theirs["use_t"] = theirs["use_t"] if use_t is None else use_t
    peer = sm.WLS(y, sm.add_constant(X) if intercept else X, 1.0 if w is None else w).fit(**theirs)
    model = gf.LinearRegression(fit_intercept=intercept).fit(X, y, w)
    assert_same(model.summary(X, y, w, level=0.9, use_t=use_t, **ours), peer)


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_frequency_weights_equal_repeated_rows(kind, rng):
    (X, y), counts, groups = noisy(rng, 60), rng.integers(0, 4, 60), rng.integers(0, 9, 60)
    rows = np.repeat(np.arange(60), counts)
    peer = sm.OLS(y[rows], sm.add_constant(X[rows])).fit(**options(kind, groups[rows])[1])
    model = gf.LinearRegression().fit(X, y, counts)
    assert_same(model.summary(X, y, counts, weights="frequency", **options(kind, groups)[0]), peer)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_of_weight_zero_do_not_exist(kind, rng):
    (X, y), groups = noisy(rng, 30), np.arange(30) // 3
    X[0], w = 1e12, np.repeat([0, 1], 15)
    peer = sm.OLS(y[15:], sm.add_constant(X[15:])).fit(**options(kind, groups[15:] - 5)[1])
    assert_same(gf.LinearRegression().fit(X, y, w).summary(X, y, w, **options(kind, groups)[0]), peer)


@pytest.mark.parametrize("kind", ["mean", "observation"])
def test_intervals_equal_statsmodels(kind, rng):
    (X, y), w, new = noisy(rng, 50), rng.uniform(0.5, 2, 50), rng.normal(size=(20, 3))
    peer = sm.WLS(y, sm.add_constant(X), w).fit().get_prediction(sm.add_constant(new), weights=np.ones(20))
    expected = peer.conf_int(obs=kind == "observation", alpha=0.1).T
    assert_allclose(gf.LinearRegression().fit(X, y, w).predict_interval(new, level=0.9, kind=kind), expected, rtol=1e-9)
    both = gf.LinearRegression().fit(X, np.c_[-y, y], w).predict_interval(new, level=0.9, kind=kind)
    assert_allclose(np.array(both)[:, :, 1], expected, rtol=1e-9)


def test_robust_errors_keep_their_digits_on_offset_powers(rng):
    x, y = np.arange(1990, 2026), 1e9 + rng.normal(size=36)
    design = exact.with_constant(exact.powers(x, 4))
    influence = exact.solve(design.T @ design, design.T)
    residuals = exact.fractions(y) - design @ (influence @ exact.fractions(y))
    expected = np.sqrt(((influence * residuals) ** 2).sum(axis=1).astype(float))
    model = gf.LinearRegression(gf.Polynomial(4)).fit(x[:, None], y)
    assert_allclose(model.summary(x[:, None], y, cov="HC0").std_err, expected, rtol=1e-11)


def test_an_exact_fit_has_no_nan():
    X = np.column_stack([np.arange(9.0), np.arange(9.0) ** 2])
    summary = gf.LinearRegression().fit(X, 3 * X[:, 0] + 1).summary()
    assert (summary.r2, summary.residual_std) == (1, 0)
    assert not any(np.isnan(getattr(summary, field)).any() for field in FIELDS)


def test_a_summary_is_for_one_target_and_for_the_fit_as_it_was(rng):
    X, y = noisy(rng, 40)
    model = gf.LinearRegression().fit(X, pd.DataFrame({"a": y**2, "b": y})).set_params(fit_intercept=False)
    assert_same(model.summary(target="b"), sm.OLS(y, sm.add_constant(X)).fit())
    with pytest.raises(ValueError, match="pick one with target="):
        model.summary()


def test_wrong_requests_are_named(rng):
    X, y = noisy(rng, 40)
    model = gf.LinearRegression().fit(X, y)
    for call, message in [
        (lambda: model.summary(cov="HC3"), "need the training rows"),
        (lambda: model.summary(X, y, cov="HC9"), "cov must be one of"),
        (lambda: model.summary(X, y, cov="cluster"), "groups= and cov='cluster' go together"),
        (lambda: model.summary(X, y, cov="HC0", lags=2), "lags= and cov='HAC' or cov='DK' go together"),
        (lambda: model.summary(X, y, cov="cluster", groups=np.zeros(40)), "at least two groups"),
        (lambda: model.summary(X, y, cov="cluster", groups=np.r_[np.nan, :39]), "missing key .* at row 0"),
        (lambda: model.summary(X, y[::-1], cov="HC0"), "same X, y and sample_weight"),
        (lambda: model.summary(X[1:], y[1:], cov="HC0"), "same X, y and sample_weight"),
        (lambda: model.summary(level=95), "probability below 1"),
        (lambda: gf.LinearRegression().fit(X[:4], y[:4]).summary(), "more observations than"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_names_stay_text_in_a_terminal_and_a_notebook(rng):
    X, y = noisy(rng, 40)
    frame = pd.DataFrame(X, columns=["<script>alert(1)</script>", "a\x1b[2J\nb", "plain"])
    summary = gf.LinearRegression().fit(frame, pd.Series(y, name="<b>")).summary()
    page, text = summary._repr_html_(), str(summary)
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>" not in page and "<b>" not in page
    assert r"a\x1b[2J\nb" in text
    assert f"{summary.coef[3]:.6g}" in next(line for line in text.splitlines() if line.startswith("plain"))


def test_an_additive_model_s_intervals_take_t_with_its_residual_degrees_of_freedom(rng):
    x = rng.uniform(size=(25, 1))
    model = gf.AdditiveRegression().fit(x, np.sin(6 * x[:, 0]) + rng.normal(0, 0.1, 25))
    mean, std = model.predict(x, return_std=True)
    expected = stats.t.interval(0.9, model.df_resid_, mean, std)
    np.testing.assert_allclose(model.predict_interval(x, level=0.9), expected, rtol=1e-12)
