"""Formulas against statsmodels' formula API and formulaic's own matrices."""

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.base import clone

import gramfit as gf


def frame(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.gamma(3, 1, n_rows), "z": rng.normal(size=n_rows), "t": rng.random(n_rows)})
    d["g"], d["h"], d["b"] = rng.choice(list("abcd"), n_rows), rng.choice(["u", "v", "w"], n_rows), d.z > 0.3
    d["size"] = pd.Categorical(rng.choice(["low", "mid", "high"], n_rows), ["low", "mid", "high"], ordered=True)
    d["year"], d["unit price"] = rng.integers(1985, 1990, n_rows), rng.uniform(9, 11, n_rows)
    return d.assign(y=np.log(d.x) + d.z * (d.g == "b") + np.sin(6 * d.t) + rng.normal(0, 0.3, n_rows))


D = frame(0)
NEW = frame(1).query("0.05 < t < 0.95 and 1 < x < 6")
SAME_SPELLING = [
    "x + z", "x * z", "x:z", "x + z - 1", "g", "0 + g", "g + h", "0 + g + h", "g * h", "g:h", "g + g:h", "g / x",
    "x * g", "x:g", "0 + x:g", "x + x:g", "g * h * x", "(x + z + g) ** 2", "(x + z) * g - z:g", "b", "b * x",
    "size * z", "C(year)", "C(year):x + h", "np.log(x) + np.sqrt(t)", "np.log(x) * g", "I(x ** 2) + x",
    "I(x / t - 2 * z)", "I(x > 3)", "I((x > 3) & (t < 0.5)) * z", "I(g == 'a') + x", "I((x > 3) * z)",
    "np.maximum(z, 0) + z", "np.sin(2 * np.pi * t)", "center(x) * center(z)", "scale(x) + scale(np.log(t))",
    "I(center(x) ** 2)", "bs(t, df=6)", "bs(t, df=5, degree=2) * h", "bs(np.log(x), df=4)",
    "bs(t, knots=[0.3, 0.6], lower_bound=0, upper_bound=1)", "0 + bs(t, df=5, include_intercept=True)",
    "C(g, Treatment('c')) * x", "Q('unit price') + Q('g')", "np.log(x) + z * C(g) + bs(t, df=8)",
]  # fmt: skip
SPELLINGS = {
    "log(x) * z": {"log": "np.log"},
    "C(year, ref=1987) + x": {"ref=1987": "Treatment(1987)"},
    "C(g, contr.treatment('b')) * h": {"contr.treatment": "Treatment"},
    "log(`unit price`) + z": {"log(`unit price`)": "np.log(Q('unit price'))"},
}


def assert_like_statsmodels(model, formula, respelled=lambda name: name, **options):
    peer = smf.wls(f"y ~ {respelled(formula)}", D, **options).fit()
    summary = model.summary()
    names = [
        frozenset(respelled(name).replace("intercept", "Intercept", name == "intercept").split(":"))
        for name in summary.names
    ]
    order = [[frozenset(name.split(":")) for name in peer.params.index].index(name) for name in names]
    assert len(order) == len(peer.params)
    assert_allclose(
        [summary.coef, summary.std_err], [peer.params.iloc[order], peer.bse.iloc[order]], rtol=1e-7, atol=1e-9
    )
    assert_allclose(model.predict(NEW.drop(columns="y")), peer.predict(NEW), atol=1e-8)


@pytest.mark.parametrize("formula", [*SAME_SPELLING, *SPELLINGS])
def test_names_coefficients_and_predictions_are_statsmodels(formula, tmp_path):
    def respelled(text):
        for ours, theirs in SPELLINGS.get(formula, {}).items():
            text = text.replace(ours, theirs)
        return text

    gf.LinearRegression(gf.Formula(formula)).fit(D, D.y).save(tmp_path / "model")
    model = gf.load(tmp_path / "model")
    assert_like_statsmodels(model, formula, respelled)
    assert_allclose(clone(model).fit_moments(model.moments_).coef_, model.coef_)
    assert_allclose(model.basis_.transform(NEW) @ model.coef_ + model.intercept_, model.predict(NEW), atol=1e-9)


@pytest.mark.parametrize(
    "formula", ["g * h * x", "h:g + x:z:g", "0 + h:g + size", "poly(x, 3, raw=True) * h", "z + `unit price`:g"]
)
def test_the_matrix_is_formulaics_column_for_column(formula):
    basis, peer = (
        gf.Formula(formula).fit(D),
        formulaic.model_matrix(formula, D).drop(columns="Intercept", errors="ignore"),
    )
    assert list(basis.get_feature_names_out()) == list(peer.columns)
    assert_allclose(basis.transform(D), peer)


def test_a_dot_is_every_column_but_the_weights():
    model = gf.LinearRegression(gf.Formula(". - z + x:g")).fit(D[["x", "g", "t", "z"]], D.y, "t")
    assert_like_statsmodels(model, "x + g + x:g", weights=D.t)


def test_a_fitted_formula_does_not_need_the_column_that_it_removes():
    basis = gf.Formula(". - z").fit(D[["x", "z", "t"]])
    assert list(gf.accumulate(D[["x", "t"]], D.y, basis=basis).feature_names) == ["x", "t"]


@pytest.mark.parametrize("source", ["polars", "arrow", "dask", "csv", "parquet", "stream"])
def test_every_source_gives_the_same_model(source, tmp_path):
    formula, d = "np.log(x) + z * g + bs(t, df=5) + b + scale(year) + I(h == 'u')", D.sort_values("g")
    formula += " + size" * (source != "csv")
    basis = gf.Formula(formula)
    if source in ("csv", "parquet"):
        getattr(d, f"to_{source}")(tmp_path / f"d.{source}", index=False)
        moments = gf.scan(tmp_path / f"d.{source}", target="y", basis=basis)
    elif source == "stream":
        basis = gf.Formula(formula := formula.removesuffix(" + size"))
        moments = gf.scan(pa.Table.from_pandas(d, preserve_index=False).to_reader(50), target="y", basis=basis)
    else:
        convert = {"arrow": pa.Table.from_pandas, "dask": lambda d: dd.from_pandas(d, 5, sort=False)}
        X = (
            pl.from_pandas(d).cast({"size": pl.Enum(["low", "mid", "high"])})
            if source == "polars"
            else convert[source](d)
        )
        moments = gf.accumulate(X, d.y.to_numpy(), basis=basis)
    model = gf.LinearRegression().fit_moments(moments)
    assert_like_statsmodels(model, formula)
    NEW.drop(columns="y").to_csv(tmp_path / "new.csv", index=False)
    gf.score_files(model, tmp_path / "new.csv", tmp_path / "out.csv")
    assert_allclose(pd.read_csv(tmp_path / "out.csv").iloc[:, 0], model.predict(NEW))


@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
def test_levels_and_the_reference_may_first_appear_in_any_part():
    formula, d = "C(g, Treatment('c')) * x + size:h", D.sort_values(["g", "size"], ascending=False)
    model, parts = gf.LinearRegression(gf.Formula(formula)), [d[k : k + 20] for k in range(0, 400, 20)]
    for part in parts:
        model.partial_fit(part, part.y)
    assert_like_statsmodels(model, formula)
    total = sum(gf.accumulate(part, part.y, basis=gf.Formula(formula)) for part in parts)
    assert_like_statsmodels(gf.LinearRegression().fit_moments(total), formula)


def test_learned_numbers_are_kept_by_partial_fit_and_a_fitted_formula_but_do_not_merge_otherwise():
    formula, a, b = gf.Formula("scale(x) + bs(t, df=4)"), D[:200], D[200:]
    with pytest.raises(ValueError, match="knots, means or scales differ"):
        gf.accumulate(a, a.y, basis=formula) + gf.accumulate(b, b.y, basis=formula)
    fitted, model = clone(formula).fit(a), gf.Ridge(basis=formula).partial_fit(a, a.y).partial_fit(b, b.y)
    both = gf.accumulate(a, a.y, basis=fitted) + gf.accumulate(b[["t", "x"]], b.y, basis=fitted)
    matrix = fitted.transform(D)
    coef = gf.Ridge().fit(np.c_[matrix, 1 - matrix[:, 1:].sum(axis=1)], D.y).coef_  # with the hidden B-spline last
    assert_allclose([model.coef_, gf.Ridge().fit_moments(both).coef_], [np.r_[coef[0], coef[1:-1] - coef[-1]]] * 2)


@pytest.mark.parametrize(
    "kind", [gf.Ridge, gf.BayesianRegression, gf.RidgeCV, gf.Lasso, gf.LassoCV, gf.GradientDescentRegressor]
)
def test_minus_one_rules_out_the_intercept_in_every_estimator(kind):
    model, basis = kind(basis=gf.Formula("g + z - 1")).fit(D, D.y), gf.Formula("g + z - 1")
    assert model.intercept_ == 0 and model.fit_intercept
    assert_allclose(model.coef_, kind(fit_intercept=False).fit(basis.fit_transform(D), D.y).coef_, rtol=1e-6)


def test_a_difference_of_long_integers_keeps_its_digits():
    d = pd.DataFrame({"ns": 1_700_000_000_000_000_001 + 37 * np.arange(9)})
    assert gf.Formula("I(ns - 1700000000000000001)").fit_transform(d)[:, 0].tolist() == list(range(0, 333, 37))


@pytest.mark.parametrize(
    ("formula", "message", "place"),
    [
        ("x + yeer", "no column 'yeer'. Did you mean 'year'", "yeer"),
        ("z + log(X)", "no column 'X'. Did you mean 'x'", "log(X)"),
        ("z + lgo(x)", "lgo is neither", "lgo(x)"),
        ("x +* z", "cannot be read", "+*"),
        ("x + (z", "cannot be read", "("),
        ("x + I(z +)", "cannot be read", "I(z +)"),
        ("x + I(z ^ 2)", r"x \*\* 2", "I(z ^ 2)"),
        ("2:x", "is a number", "2"),
        ("y ~ x", "right-hand side alone", "y ~"),
        ("poly(x, 2)", "raw=True", "poly(x, 2)"),
        ("C(g, contr.sum)", "only contrast", "C(g, contr.sum)"),
        ("bs(t, df=2)", "df must be from 3", "bs(t, df=2)"),
        ("x + np.sum(z)", "np.sum is neither", "np.sum(z)"),
        ("x + np.log(z, x)", "cannot take these arguments", "np.log(z, x)"),
        ("x + I(z[0])", "is not a column", "I(z[0])"),
        ("x + z.mean()", "z.mean is neither", "z.mean()"),
        ("x + I(2)", "names no column", "I(2)"),
    ],
)
def test_a_wrong_formula_is_pointed_at(formula, message, place):
    with pytest.raises(ValueError, match=message) as caught:
        gf.Ridge(basis=gf.Formula(formula)).fit(D, D.y)
    line, carets = str(caught.value).splitlines()[-2:]
    assert line[carets.index("^") : len(carets)] == place


@pytest.mark.parametrize(
    "code",
    [
        "open(PATH, 'w')",
        "I(__import__('os').mkdir(PATH))",
        "{open(PATH, 'w')}",
        "C(g, ref=open(PATH, 'w'))",
        "np.save(PATH, x)",
    ],
)
def test_a_formula_runs_no_code(code, tmp_path):
    with pytest.raises(ValueError, match="cannot be used"):
        gf.Formula(code.replace("PATH", repr(str(tmp_path / "made")))).fit(D)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "formula", ["log(z)", "x:log(z)", "I(log(z) > 0)", "tanh(1 / (z - z))", "center(log(z))", "bs(log(z), df=4)"]
)
def test_a_transform_that_is_not_finite_names_the_factor_and_the_row(formula):
    d = D.assign(z=np.where(D.index == 7, -1.0, 2 + D.t))
    with pytest.raises(
        ValueError,
        match=rf"factor .*{formula[-3:-1].replace(')', '').replace('(', '')}.* at row {0 if 'tanh' in formula else 7}",
    ):
        gf.Ridge(basis=gf.Formula(formula)).fit(d, d.y)


def test_a_formula_that_would_explode_is_refused_before_it_is_expanded():
    for formula in (". ** 4", ". * . * . * . * .", ". ** 999999999"):
        with pytest.raises(ValueError, match="20,000 terms"):
            gf.Formula(formula).fit(np.zeros((2, 100)))
    with pytest.raises(ValueError, match="reference level 'e' is not in column 'g'"):
        gf.Ridge(basis=gf.Formula("C(g, ref='e')")).fit(D, D.y)


def test_a_difference_of_long_integers_and_fractions_keeps_the_low_digits():
    times, starts = 2**60 + np.arange(1, 5), np.array([2.0**60, 2.0**60, 2.0**60, 0.5])
    found = gf.Formula("I(t - start)").fit_transform(pd.DataFrame({"t": times, "start": starts}))
    assert np.ravel(found).tolist() == [1.0, 2.0, 3.0, 2.0**60]
