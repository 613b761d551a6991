"""Standard errors and instruments, against statsmodels and the textbook's formulas."""

import itertools

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.sandbox.regression.gmm import IV2SLS

import gramfit as gf
from tests import exact
from tests.ols.panels import panel, with_dummies


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("formula", ["y ~ x * C(year) + np.exp(v)", "y ~ x + v - 1", "y ~ 0 + C(firm) + x"])
def test_without_effects_it_is_statsmodels(rng, formula, cov):
    rows = panel(rng)
    found = gf.ols(formula, rows, weight="w", cov=cov).summary(level=0.9)
    peer = smf.wls(formula, rows, weights=rows.w).fit(cov_type=cov.replace("classical", "nonrobust"), use_t=True)
    intervals = peer.conf_int(0.1).rename({"Intercept": "intercept"})
    assert_allclose(found.conf_int, intervals.loc[found.names], rtol=1e-8)
    assert_allclose([found.r2, found.adj_r2, found.bic], [peer.rsquared, peer.rsquared_adj, peer.bic])
    if cov == "classical" or "0 +" not in formula:
        assert found.f_statistic == pytest.approx(peer.fvalue)


def test_a_polynomial_in_years_keeps_its_digits(rng):
    year = 2000.0 + rng.integers(0, 20, 200)
    rows = {"year": year, "y": np.sin(year) + rng.normal(size=200)}
    found = gf.ols("y ~ poly(year, 3, raw=True)", rows).summary().coef
    assert exact.digits(found, exact.least_squares(exact.powers(year, 3), rows["y"])) >= 11


def clustered(rows, design, residuals, ways):
    scores, middle = pd.DataFrame(design * np.asarray(rows.w * residuals)[:, None]), 0
    for count in range(1, len(ways) + 1):
        for some in itertools.combinations(ways, count):
            sums = scores.groupby([rows[name] for name in some]).sum().to_numpy()
            middle -= (-1) ** count * sums.T @ sums
    bread = np.linalg.inv(design.T * rows.w.to_numpy() @ design)
    return bread @ middle @ bread


@pytest.mark.parametrize("ways", [["firm"], ["worker"], ["firm", "year"], ["worker", "town"], ["town", "firm", "year"]])
def test_clusters_in_up_to_three_ways(rng, ways):
    rows = panel(rng, 150, 25, 12).assign(town=lambda rows: rows.worker // 5)
    design = with_dummies(rows, ["x", "v"], ["worker", "firm"])
    residuals, n = sm.WLS(rows.y, design, rows.w).fit().resid, len(rows)
    k = 3 + 24 * ("firm" not in ways) + 149 * (not {"worker", "town"} & set(ways))
    fewest = min(rows[name].nunique() for name in ways)
    expected = clustered(rows, design, residuals, ways)[:2, :2] * fewest / (fewest - 1) * (n - 1) / (n - k)
    found = gf.ols("y ~ x + v | worker + firm", rows, weight="w", cluster=ways).summary()
    assert_allclose(found.covariance, expected, rtol=1e-7)
    assert found.test("x").df == (1, fewest - 1)


def test_newey_west_over_many_tiles(rng):
    rows = panel(rng, 6000)
    options = {"maxlags": 7, "use_correction": True}
    peer = sm.OLS(rows.y.to_numpy(), with_dummies(rows, ["x"], ["year"])).fit(cov_type="HAC", cov_kwds=options)
    assert gf.ols("y ~ x | year", rows, cov="HAC", lags=7).summary().std_err[0] == pytest.approx(peer.bse[0])


def test_a_variance_that_is_zero_by_construction_is_not_shown(rng):
    found = gf.ols("y ~ side", panel(rng).eval("side = worker % 2"), cluster="side").summary()
    assert np.isnan(found.p_value).all() and "zero by construction" in repr(found)


@pytest.mark.parametrize("own", range(6))
def test_the_mean_of_one_among_many_clusters_has_no_variance_either(rng, own):
    rows = pd.DataFrame({"g": np.arange(600) % 30, "y": rng.normal(size=600)}).eval(f"rest = 1.0 * (g != {own})")
    found = gf.ols("y ~ rest", rows, cluster="g").summary()
    peer = smf.ols("y ~ rest", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.g})
    assert np.isnan(found.std_err[0]) and found.std_err[1] == pytest.approx(peer.bse["rest"])


@pytest.mark.parametrize("factors", [[], ["worker", "firm"]])
def test_two_stages(rng, factors):
    rows, absorbed = panel(rng, 100), f"| {' + '.join(factors)}" if factors else ""
    design, given = (with_dummies(rows, names, factors) for names in (["x", "e"], ["x", "z1", "z2"]))
    peer, first = IV2SLS(rows.y.to_numpy(), design, given).fit(), sm.OLS(rows.e.to_numpy(), given).fit()
    for formula in (
        f"y ~ x + [e ~ z1 + z2] {absorbed}",
        f"y ~ [e ~ z1 + z2] + x {absorbed}",
        f"y ~ x {absorbed} | e ~ z1 + z2",
    ):
        fit = gf.ols(formula, rows)
        assert_allclose(
            fit.summary().to_frame().loc[["x", "e"], ["coef", "std_err"]].T, [peer.params[:2], peer.bse[:2]]
        )
        assert_allclose(fit.first_stage["e"].std_err[-3:], first.bse[:3])
        assert fit.first_stage_f["e"] == pytest.approx(first.f_test(np.eye(given.shape[1])[1:3]).fvalue)
        assert_allclose(fit.predict(rows.drop(columns=["y", "z1", "z2"])), peer.fittedvalues, atol=1e-8)


def test_two_instrumented_columns_with_weights_and_clusters(rng):
    rows = panel(rng, 200, 30).eval("v = v + z1 + z2 + z1 * z2")
    design = with_dummies(rows, ["x", "e", "v"], ["year"])
    given = with_dummies(rows.eval("z3 = z1 * z2"), ["x", "z1", "z2", "z3"], ["year"])
    predicted = np.column_stack([sm.WLS(column, given, rows.w).fit().fittedvalues for column in design.T])
    coef, n = sm.WLS(rows.y.to_numpy(), predicted, rows.w).fit().params, len(rows)
    expected = clustered(rows, predicted, rows.y - design @ coef, ["firm"]) * 30 / 29 * (n - 1) / (n - 8)
    found = gf.ols("y ~ x + [e + v ~ z1 * z2] | year", rows, weight="w", cluster="firm").summary()
    assert_allclose(found.coef, coef[:3])
    assert_allclose(found.covariance, expected[:3, :3])


def test_weak_instruments_warn_even_if_each_first_stage_is_strong(rng):
    rows = panel(rng).assign(junk=lambda rows: rng.normal(size=len(rows)))
    with pytest.warns(UserWarning, match="instruments are weak"):
        gf.ols("y ~ [e ~ junk]", rows)
    rows["twin"] = rows.e + 0.1 * rng.normal(size=len(rows))
    with pytest.warns(UserWarning, match="Cragg-Donald"):
        assert min(gf.ols("y ~ [e + twin ~ z1 + z2]", rows).first_stage_f.values()) > 50


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"cluster": "firm"}])
def test_the_first_stage_f_has_the_covariance_of_the_fit(rng, options):
    rows = panel(rng, 100, 30)
    theirs = {"cov_type": "cluster", "cov_kwds": {"groups": rows.firm}} if "cluster" in options else {"cov_type": "HC1"}
    peer = smf.ols("e ~ x + z1 + z2", rows).fit(**theirs).f_test("z1 = 0, z2 = 0")
    assert gf.ols("y ~ x + [e ~ z1 + z2]", rows, **options).first_stage_f["e"] == pytest.approx(peer.fvalue)


def test_an_idle_instrument_that_is_constant_in_clusters_is_weak(rng):
    g = np.arange(4000) // 100
    rows = {"g": g, "z": rng.normal(size=40)[g], "x": rng.normal(size=40)[g] + rng.normal(size=4000)}
    rows["y"] = rows["x"] + rng.normal(size=4000)
    assert gf.ols("y ~ [x ~ z]", rows).first_stage_f["x"] > 10
    with pytest.warns(UserWarning, match="instruments are weak"):
        gf.ols("y ~ [x ~ z]", rows, cluster="g")
    with pytest.warns(UserWarning, match="instruments cannot be tested"):
        gf.ols("y ~ [x ~ poly(z, 3, raw=True)]", rows | {"g": g % 2}, cluster="g")


@pytest.mark.filterwarnings("ignore:The instruments are weak")
@pytest.mark.parametrize("cov", ["classical", "HC0"])
def test_several_instrumented_columns_get_the_statistic_of_kleibergen_and_paap(rng, cov):
    rows = panel(rng, 100)
    Y, Z = (rows[names] - rows[names].mean() for names in (["e", "v"], ["z1", "z2", "x"]))
    # With both whitened, their theta is the matrix of first-stage coefficients.
    Y, Z = (np.linalg.qr(each.to_numpy())[0] for each in (Y, Z))
    theta, residuals = Z.T @ Y, Y - Z @ (Z.T @ Y)
    scores = (residuals[:, :, None] * Z[:, None, :]).reshape(len(rows), -1)
    covariance = scores.T @ scores if cov == "HC0" else np.kron(residuals.T @ residuals / (len(rows) - 4), np.eye(3))
    left, _, right = np.linalg.svd(theta)
    picker = np.kron(right[1:], left[:, 1:].T)
    smallest = picker @ theta.T.ravel()
    expected = smallest @ np.linalg.solve(picker @ covariance @ picker.T, smallest) / 3
    name = "Kleibergen-Paap" if cov == "HC0" else "Cragg-Donald"
    assert f"{name} F {expected:.4g}" in repr(gf.ols("y ~ [e + v ~ z1 + z2 + x]", rows, cov=cov))


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e7, 0), (1e-7, 0), (1, 1e4)])
def test_negative_eigenvalues_of_two_way_errors_are_set_to_zero(rng, unit, offset):
    X, n = rng.normal(size=(240, 6)), 240
    rows = pd.DataFrame(X, columns=list("abcdef")).assign(y=rng.normal(size=n), w=1.0)
    rows = rows.assign(g=np.arange(n) % 4, h=np.arange(n) // 20)
    design = sm.add_constant(X)
    plain = clustered(rows, design, sm.OLS(rows.y, design).fit().resid, ["g", "h"]) * 4 / 3 * (n - 1) / (n - 7)
    change = np.eye(7)
    change[0, 3], change[3, 3] = -offset / unit, 1 / unit
    with mpmath.workdps(60):
        values, vectors = mpmath.eigsy(mpmath.matrix(change) * mpmath.matrix(plain) * mpmath.matrix(change.T))
        expected = vectors * mpmath.diag([max(value, 0) for value in values]) * vectors.T
    assert min(values) < 0
    rows["c"] = unit * rows.c + offset
    found = gf.ols("y ~ a + b + c + d + e + f", rows, cluster=["g", "h"]).summary()
    assert_allclose(found.std_err**2, [float(expected[k, k]) for k in range(7)], rtol=1e-6)
    model = gf.LinearRegression(gf.Linear(list("abcdef"))).fit(rows, rows.y)
    for summary in (found, model.summary(rows, rows.y, cov="cluster", groups=["g", "h"])):
        correlations = summary.covariance / np.outer(summary.std_err, summary.std_err)
        assert np.linalg.eigvalsh(correlations)[0] > -1e-12 and "negative eigenvalues" in repr(summary)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ [e + x ~ z1]", {}, "too few instruments: 1 for the 2"),
        ("y ~ [e ~ worker] | worker", {}, "too few instruments: 0 .* explain worker"),
        ("y ~ [e ~ 1]", {}, "too few instruments"),
        ("y ~ x + [x ~ z1]", {}, "x cannot be both a feature and instrumented"),
        ("y ~ y + x", {}, "both a target and a feature"),
        ("y ~ x * [e ~ z1]", {}, "a term of their own"),
        ("y ~ x + [e]", {}, "needs one ~"),
        ("x + v", {}, "needs one ~"),
        ("y ~ x |", {}, "cannot be used"),
        ("y ~ x | firm | year", {}, "cannot be used"),
        ("y ~ x | frim", {}, r"Did you mean 'firm'\?\n    y ~ x \| frim\n            \^\^\^\^$"),
        ("y ~ x + * v | firm", {}, r"cannot be read.*\n    y ~ x \+ \* v \| firm"),
        ("y ~ x | log(firm)", {}, "Only columns and their interactions"),
        ("y ~ x | firm[log(x)]", {}, "Only columns and their interactions"),
        ("y ~ __import__('os')", {}, "cannot be used"),
        ("C(firm) ~ x", {}, "one number for each row"),
        ("y ~ 0", {}, "no feature"),
        ("log(y) ~ x | firm", {}, r"log\(y\) gives NaN .* at row \d"),
        ("y ~ x | firm", {"cov": "HC3"}, "not defined here with absorbed effects"),
        ("y ~ [e ~ z1]", {"cov": "HC2"}, "not defined here with instruments"),
        ("y ~ x", {"cov": "HC1", "cluster": "firm"}, "go together"),
        ("y ~ x", {"cov": "HAC"}, "go together"),
        ("y ~ x", {"cov": "HAC", "lags": 10**9}, "lags must be"),
        ("y ~ x", {"cluster": ["firm", "year", "worker", "w"]}, "one to 3 ways"),
        ("y ~ x", {"cluster": "frim"}, "cluster names the column 'frim'"),
        ("y ~ x", {"cluster": "one"}, "at least two groups, and 'one' has one"),
        ("y ~ x", {"weight": "v"}, r"column 'v' has -.* at row \d"),
        ("y ~ x", {"separator": ";"}, "is for CSV files"),
        ("y ~ x | w", {}, "no rows to fit. Dropped: .* singletons"),
        ("y ~ C(w)", {}, "more observations than coefficients"),
    ],
)
def test_what_is_not_defined_is_refused(rng, formula, options, message):
    with pytest.raises(ValueError, match=message):
        gf.ols(formula, panel(rng).assign(one=1), **options)


@pytest.mark.parametrize("gap", [1.0, 1e-4, 1e-7])
@pytest.mark.parametrize("formula", ["y ~ x + near", "y ~ x + [near ~ z]"])
@pytest.mark.filterwarnings("ignore:The instruments are weak")
def test_rows_that_are_summed_in_float64_first_keep_their_digits(rng, formula, gap):
    x, u, z, noise = rng.normal(size=(4, 500))
    rows = pd.DataFrame({"x": x + 50, "near": x + gap * (u + z), "z": z, "y": x + u + noise})
    design, given = (
        exact.fractions(np.column_stack([np.ones(500), rows.x, last]))
        for last in (rows.near, rows.z if "[" in formula else rows.near)
    )
    influence = exact.solve(given.T @ design, given.T)
    coef = influence @ exact.fractions(rows.y)
    variances = influence**2 @ (exact.fractions(rows.y) - design @ coef) ** 2
    found = gf.ols(formula, pd.concat([rows] * 100), cov="HC0").summary()
    assert exact.digits(found.coef, coef) >= 10
    assert_allclose(100 * found.std_err**2, variances.astype(float), rtol=1e-8)


def test_robust_errors_with_hundreds_of_levels_and_an_instrument(rng):
    rows = panel(rng, 300, 20)
    design, given = (with_dummies(rows, ["x", last], ["worker"]) for last in ("e", "z1"))
    influence = np.linalg.solve(given.T @ design, given.T)
    scores = pd.DataFrame((influence * (rows.y - design @ (influence @ rows.y)).to_numpy()).T[:, :2])
    factor = 20 / 19 * (len(rows) - 1) / (len(rows) - design.shape[1])
    found = gf.ols("y ~ x + C(worker) + [e ~ z1]", rows, cluster="firm").summary().to_frame()
    assert_allclose(found.std_err[["x", "e"]] ** 2, factor * (scores.groupby(rows.firm).sum() ** 2).sum(), rtol=1e-8)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | firm", "y ~ x + [e ~ z1]"])
@pytest.mark.parametrize(("unit", "scale"), [(1.0, 1e305), (1e-100, 1e-300)])
def test_the_scale_of_the_weights_changes_only_the_noise(rng, formula, unit, scale):
    rows = panel(rng)
    scaled = rows.assign(w=rows.w * scale, y=rows.y * unit)
    found, plain = (gf.ols(formula, each, weight="w", cov="HC1").summary() for each in (scaled, rows))
    assert_allclose([*found.t, found.r2], [*plain.t, plain.r2])
    assert_allclose(found.residual_std, plain.residual_std * unit * scale**0.5)
    assert_allclose(found.log_likelihood, plain.log_likelihood - len(rows) * np.log(unit))


def test_an_instrumented_fit_without_a_constant_is_not_centred(rng):
    rows = panel(rng)
    slope, found = (rows.z1 @ rows.y) / (rows.z1 @ rows.e), gf.ols("y ~ 0 + [e ~ z1]", rows).summary()
    assert found.r2 == pytest.approx(1 - ((rows.y - slope * rows.e) ** 2).sum() / (rows.y @ rows.y))
    assert found.f_statistic == pytest.approx(found.t[0] ** 2)


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cov": "HAC", "lags": 3}, {"cluster": "a + b"}])
def test_threads_change_no_bit_of_robust_errors(rng, options):
    rows = {name: rng.normal(size=300_000) for name in "xy"} | {name: rng.integers(50, size=300_000) for name in "ab"}
    one, three = (gf.ols("y ~ x", rows, n_threads=count, **options).summary() for count in (1, 3))
    assert (one.covariance == three.covariance).all()
