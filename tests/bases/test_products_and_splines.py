"""Products, splines and the options of `Categorical`, against matrices that are built by hand or by SciPy."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from sklearn.base import clone

import gramfit as gf
from tests import exact

L, C = gf.Linear, gf.Categorical
KNOTS = [0.0, 0.2, 0.5, 1.0]


def b_splines(x, knots, degree):
    spline, inside = (
        BSpline(np.pad(knots, degree, "edge"), np.eye(len(knots) + degree - 1), degree),
        np.clip(x, knots[0], knots[-1]),
    )
    return (spline(inside) + (spline(inside, 1) * (x - inside)[:, None] if degree else 0))[:, 1:]


def cross(a, b):
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)


@pytest.fixture(scope="module")
def d():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(3, 1, 900), "z": rng.normal(-2, 1, 900), "t": rng.uniform(-0.2, 1.2, 900)})
    d["g"], d["k"], d["w"] = rng.choice(list("abc"), 900), rng.integers(3, size=900), rng.uniform(0.5, 2, 900)
    return d.assign(y=d.x * d.z + (d.g == "b") * np.sin(5 * d.t) + rng.normal(size=900))


def by_hand(d, name):
    x, z, g = d[["x"]].to_numpy(), d[["z"]].to_numpy(), pd.get_dummies(d.g).to_numpy(float)
    s = b_splines(d.t.to_numpy(), KNOTS, 3)
    return np.hstack(
        {
            "alone": [x * z],
            "all": [x, g[:, 1:], x * g[:, 1:]],
            "product first": [x * z, z, x],
            "reference": [x * g[:, [0, 2]], g[:, [0, 2]]],
            "sums": [cross(np.hstack([x, x**2]), np.hstack([z, g[:, 1:]]))],
            "three": [x * np.sin(z) * g, x * x],
            "spline": [s, z],
            "spline by level": [g[:, 1:], cross(s, g)],
        }[name]
    )


BASES = {
    "alone": L("x") * L("z"),
    "all": L("x") + C("g") + L("x") * C("g"),
    "product first": L("x") * L("z") + L(["z", "x"]),
    "reference": L("x") * C("g", reference="b") + C("g", reference="b"),
    "sums": gf.Polynomial(2, columns="x") * (L("z") + C("g")),
    "three": L("x") * gf.Function(np.sin, columns="z") * C("g", drop=None) + L("x") * L("x"),
    "spline": gf.Spline(KNOTS, columns="t") + L("z"),
    "spline by level": C("g") + gf.Spline(KNOTS, columns="t") * C("g", drop=None),
}
MODELS = [
    gf.LinearRegression(),
    gf.LinearRegression(fit_intercept=False, accuracy="fast"),
    gf.LinearRegression(positive=True),
    gf.Ridge(5.0, scale="standard", penalize_intercept=True),
    gf.Ridge(5.0, scale="range"),
    gf.BayesianRegression(),
    gf.Lasso(0.02),
    gf.RidgeCV([0.1, 10.0]),
    gf.ElasticNetCV(alphas=4, cv=3),
    gf.GradientDescentRegressor(0.01, max_iter=5, tol=0),
    gf.GradientDescentRegressor(0.001, max_iter=2, tol=0, batch_size=30, random_state=0),
]


@pytest.mark.parametrize("name", BASES)
def test_every_estimator_gives_what_it_gives_on_the_matrix(d, name, tmp_path):
    matrix = by_hand(d, name)
    assert_allclose(clone(BASES[name]).fit_transform(d), matrix, atol=1e-12)
    for plain in MODELS:
        clone(plain).set_params(basis=BASES[name]).fit(d, d.y, d.w).save(tmp_path / "model")
        model, expected = gf.load(tmp_path / "model"), clone(plain).fit(matrix, d.y, d.w)
        if name == "spline" and isinstance(plain, gf.BayesianRegression | gf.RidgeCV):  # they penalise every B-spline
            whole = np.c_[1 - matrix[:, :-1].sum(axis=1), matrix]
            assert_allclose(model.predict(d), clone(plain).fit(whole, d.y, d.w).predict(whole), atol=1e-8)
            continue
        assert_allclose(exact.coefficients(model), exact.coefficients(expected), rtol=1e-7, atol=1e-9)
        assert_allclose(model.predict(d), expected.predict(matrix), atol=1e-8)
    assert_allclose(clone(model.basis_).fit_transform(d), matrix, atol=1e-12)


@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
@pytest.mark.parametrize("name", BASES)
def test_parts_files_and_dask_agree_though_levels_come_late(d, name, tmp_path):
    d, basis = d.sort_values("g", ascending=False), BASES[name]
    expected, parts = gf.LinearRegression().fit(by_hand(d, name), d.y), [d[k : k + 150] for k in range(0, 900, 150)]
    stepwise = gf.LinearRegression(basis)
    for k, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{k}.parquet", index=False)
        stepwise.partial_fit(part, part.y)
    for moments in (
        stepwise.moments_,
        sum(gf.accumulate(part, part.y, basis=basis) for part in parts),
        gf.scan(tmp_path, target="y", basis=basis),
        gf.accumulate(lazy := dd.from_pandas(d, 4, sort=False), lazy.y, basis=basis),
    ):
        found = gf.LinearRegression(basis).fit_moments(moments).summary()
        assert_allclose([found.coef, found.std_err], [expected.summary().coef, expected.summary().std_err], rtol=1e-8)


def test_names():
    d = pd.DataFrame({"x": [1.0, 2, 4], "g": ["a", "b", "c"]})
    basis = gf.Polynomial(2, columns="x") * C("g") + gf.Spline(2, 2, "x")
    names = ["x:g_b", "x:g_c", "x^2:g_b", "x^2:g_c", "spline(x)[0]", "spline(x)[1]"]
    assert list(basis.fit(d).get_feature_names_out()) == names
    assert repr((L("x") + L("x")) * C("g")).startswith("(Linear")


@pytest.mark.parametrize("with_parts", [True, False])
@pytest.mark.parametrize("repeats", [1, 4000])
def test_products_of_offset_columns_keep_ten_digits_in_the_callers_units(rng, with_parts, repeats):
    X = np.column_stack([rng.integers(2015, 2025, 40), 1e6 + rng.normal(size=40)])
    y = (X[:, 0] - 2020) * (X[:, 1] - 1e6) + rng.normal(size=40)
    product = (exact.fractions(X[:, 0]) * exact.fractions(X[:, 1]))[:, None]
    expected = exact.least_squares(np.hstack([exact.fractions(X), product]) if with_parts else product, y)
    model = gf.LinearRegression(L() + L(0) * L(1) if with_parts else L(0) * L(1))
    assert exact.digits(exact.coefficients(model.fit(np.tile(X, (repeats, 1)), np.tile(y, repeats))), expected) > 10


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 7])
@pytest.mark.parametrize("knots", [KNOTS, [0.0, 0.4, 0.4, 0.9, 1.0]])
def test_splines_are_scipys_and_linear_beyond_the_ends(d, degree, knots):
    x = np.append(d.t, knots)
    assert_allclose(gf.Spline(knots, degree).fit_transform(x[:, None]), b_splines(x, knots, degree), atol=1e-12)


def test_knots_are_the_quantiles_of_the_rows_with_weight_and_then_kept(d, resize):
    model = gf.Ridge(basis=gf.Spline(6, columns="t")).partial_fit(d, d.y, d.x > 3).partial_fit(d, d.y)
    assert_allclose(model.basis_.knots_[0], np.quantile(d.t[d.x > 3], np.linspace(0, 1, 6)))
    assert_allclose(gf.Spline(9).fit(np.array([[0.0]] * 50 + [[1.0], [2.0]])).knots_[0], [0, 2])
    resize(ranked_values=2**12)
    assert_allclose(
        gf.Spline(5).fit(np.arange(2.0**17)[::-1, None]).knots_[0] / 2**17, np.linspace(0, 1, 5), atol=0.005
    )


@pytest.mark.parametrize(
    "basis", [gf.Spline(1), gf.Spline([1, 0]), gf.Spline([2, 2]), gf.Spline(degree=21), gf.Spline(10**6)]
)
def test_wrong_splines_are_refused(basis):
    with pytest.raises(ValueError, match=r"knots|degree"):
        basis.fit(np.arange(9.0)[:, None])


def test_a_bad_value_under_a_spline_or_a_product_is_named(d):
    for basis in (BASES["spline"], L("x") * L("t")):
        with pytest.raises(ValueError, match="NaN at row 5, column 't'"):
            gf.Ridge(basis=basis).fit(d.assign(t=d.t.mask(d.index == 5)), d.y)


def test_an_unseen_level_is_an_error_or_zeros_or_nan(d, tmp_path):
    def fitted(unknown):
        basis = C("g", unknown=unknown) + L("x") * C("g", unknown=unknown)
        gf.BayesianRegression(basis=basis).fit(d, d.y).save(tmp_path / "model")
        return gf.load(tmp_path / "model")

    new = pd.DataFrame({"g": ["b", "new", "a"], "x": [1.0, 2.0, 2.0]})
    with pytest.raises(ValueError, match="unseen level 'new' at row 1"):
        fitted("error").predict(new)
    zeros, nans = fitted("zero").predict(new), fitted("nan").predict(new, return_std=True)
    assert zeros[1] == zeros[2] == pytest.approx(fitted("zero").intercept_)
    assert_allclose(nans[0], [zeros[0], np.nan, zeros[2]])
    assert (
        np.isnan(nans[1]).tolist()
        == np.isnan(fitted("nan").basis_.transform(new)[:, 0]).tolist()
        == [False, True, False]
    )
    for unknown in ("zero", "nan"):
        with pytest.raises(ValueError, match=r"missing value.*row 2"):
            fitted(unknown).predict(new.assign(g=["b", "new", None]))


@pytest.mark.parametrize("name", [*BASES, "formula"])
def test_groups_windows_and_plots_give_what_they_give_on_the_matrix(d, name):
    basis = clone(BASES.get(name, gf.Formula("g * np.log(w) + bs(t, df=4) - 1"))).fit(d)
    matrix, options = basis.transform(d), {"fit_intercept": name != "formula"}
    expected = gf.fit_groups(matrix, d.y, d.k, **options)
    parts = [gf.accumulate(part, part.y, basis=basis, groups="k") for part in (d[:400], d[400:])]
    for fits in (gf.fit_groups(d, d.y, "k", basis=basis), sum(parts).fit()):
        assert_allclose([fits.coef, fits.std_err], [expected.coef, expected.std_err], rtol=1e-7)
        assert_allclose(fits.predict(d, "k"), expected.predict(matrix, d.k), atol=1e-8)
    rolled = gf.fit_rolling(d, d.y, window=500, basis=basis)
    assert_allclose(rolled.forecast, gf.fit_rolling(matrix, d.y, window=500, **options).forecast, atol=1e-7)
    model = gf.LinearRegression(basis).fit(d, d.y)
    x, curve = gf.plot.fit(model, d, d.y, column="t", ax=Figure().add_subplot()).lines[-1].get_data()
    typical = {name: np.sort(d[name])[450] for name in "xzw"} | {"g": d.g.mode()[0], "t": x}
    assert_allclose(curve, model.predict(pd.DataFrame(typical)), atol=1e-9)


def test_groups_know_references_and_unseen_levels(d):
    with pytest.raises(ValueError, match="reference level 'e'"):
        gf.fit_groups(d, d.y, "k", basis=C("g", reference="e"))
    new = pd.DataFrame({"g": ["a", "new"], "k": [0, 0]})
    mean = d.y[(d.g == "a") & (d.k == 0)].mean()
    for unknown, expected in (("zero", mean), ("nan", np.nan)):
        assert_allclose(gf.fit_groups(d, d.y, "k", basis=C("g", unknown=unknown)).predict(new, "k"), [mean, expected])


def test_a_fitted_spline_learns_again_when_it_is_asked_for_more_knots(rng):
    X, y = rng.random((200, 2)), rng.normal(size=200)
    alone = gf.Spline(4, columns=0).fit(X).set_params(knots=9)
    in_a_sum = (gf.Spline(4, columns=0) + gf.Polynomial(1, columns=1)).fit(X).set_params(left__knots=9)
    assert [len(gf.LinearRegression(basis).fit(X, y).coef_) for basis in (alone, in_a_sum)] == [10, 11]
