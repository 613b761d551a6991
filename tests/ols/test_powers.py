"""Whole powers and products of columns far from zero, against exact arithmetic."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramfit as gf
from tests import exact


@pytest.fixture
def rows(rng):
    step = np.arange(0, 600, 5.0)
    rows = pd.DataFrame({"t": 1.7e9 + step, "x": rng.normal(size=120), "s": 3e8 + rng.integers(0, 50, 120)})
    rows = rows.assign(g=rng.choice(list("abc"), 120), id=np.arange(120) % 4, z=1.7e9 + step + rng.integers(-9, 9, 120))
    return rows.assign(y=1 + step / 100 - (step / 200) ** 2 + (step / 300) ** 3 + rows.x + rng.normal(0, 0.1, 120))


def exact_column(rows, name):
    """The feature of this name, in fractions."""
    columns, result = {key: exact.fractions(rows[key]) for key in "txsz"}, exact.fractions(np.ones(len(rows)))
    for factor in name.split(":"):
        if factor.startswith("poly"):
            result = result * columns[factor[5]] ** (int(factor[-2]) + 1)
        elif factor.startswith("g["):
            result = result * (rows.g == factor[-2]).to_numpy(int)
        elif factor != "intercept":
            result = result * eval(factor, {"I": lambda value: value, "np": np}, columns)
    return result


def exact_design(rows, names, is_absorbed):
    dummies = [exact.fractions((rows.id == level).to_numpy(int)) for level in range(4)] if is_absorbed else []
    return np.column_stack([exact_column(rows, name) for name in names] + dummies)


FORMULAS = [
    "poly(t, 3, raw=True)",
    "x + poly(t, 6, raw=True)",
    "t + I(t ** 2)",
    "I(t ** 3) + I(t * t) + t",
    "I(t ** 2) + I(t ** 3) + x",
    "t + np.square(t) + np.power(t, 3) - 1",
    "t * s + I(t ** 2 * s) + I(t ** 2)",
    "x * (t + I(t ** 2) + I(t ** 3))",
    "g * poly(t, 3, raw=True)",
    "g / poly(t, 3, raw=True)",
    "g:poly(t, 3, raw=True)",
    "0 + g + poly(t, 3, raw=True)",
]


@pytest.mark.parametrize("formula", [*FORMULAS, *(f"{each} | id" for each in FORMULAS[:11])])
def test_ols_keeps_ten_digits(rows, formula, tmp_path):
    gf.ols(f"y ~ {formula}", rows).save(tmp_path / "model")
    fit, is_absorbed = gf.load(tmp_path / "model"), "|" in formula
    summary = fit.summary()
    design = exact_design(rows, summary.names, is_absorbed)
    count = design.shape[1]
    solution = exact.solve(
        design.T @ design, np.column_stack([design.T @ exact.fractions(rows.y), np.eye(count, dtype=int)])
    )
    coef, fitted = solution[:, 0], (design @ solution[:, 0]).astype(float)
    assert exact.digits([*summary.coef, *fit.effects.get("id", {}).values()], coef) >= 10
    assert_allclose(fit.predict(rows), fitted, rtol=0, atol=1e-9)
    variances = solution[:, 1:].diagonal().astype(float) * ((rows.y - fitted) ** 2).sum() / (len(rows) - count)
    assert_allclose(summary.std_err**2, variances[: len(summary.names)], rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "is_nested", "dropped"),
    [
        ("g / {} | id + day", False, ()),
        ("g / {} | id", True, ("g[T.b]", "g[T.c]")),
        ("g * {} | id", True, ("g[T.b]", "g[T.c]")),
        ("g:{} | id + day", True, ()),
        ("{} | id[t]", False, ("poly(t, 3, raw=True)[0]",)),
        ("g / {} | id[t]", False, ("g[a]:poly(t, 3, raw=True)[0]",)),
        ("x:{} | id[x]", False, ()),
    ],
)
def test_effects_that_explain_a_part_of_a_power_cost_no_digits(rows, formula, is_nested, dropped, tmp_path):
    rows = rows.assign(day=rows.index // 7 % 3, g=np.array(list("abca"))[rows.id] if is_nested else rows.g)
    with pytest.warns(gf.RankWarning) if dropped else contextlib.nullcontext():
        gf.ols("y ~ " + formula.format("poly(t, 3, raw=True)"), rows).save(tmp_path / "model")
    fit = gf.load(tmp_path / "model")
    columns, found = [exact_column(rows, name) for name in fit.names], list(fit.coef)
    for name, effects in fit.effects.items():
        key, _, covariate = name.rstrip("]").partition("[[")
        for level in list(effects)[key == "day" :]:
            columns.append(exact_column(rows, covariate or "intercept") * (rows[key] == level).to_numpy(int))
            found.append(effects[level])
    design = np.column_stack(columns)
    coef = exact.least_squares(design, rows.y, intercept=False)
    assert fit.dropped_features == dropped
    assert_allclose(fit.coef, coef[: len(fit.coef)].astype(float), rtol=1e-10)
    assert_allclose(found, coef.astype(float), rtol=1e-8)
    assert_allclose(fit.predict(rows), (design @ coef).astype(float), rtol=0, atol=1e-9)


@pytest.mark.parametrize("formula", ["g / poly(t, 3, raw=True)", "0 + g + poly(t, 3, raw=True)"])
def test_a_mixed_model_does_not_depend_on_the_origin(rows, formula):
    rows = rows.assign(y=rows.y + rows.id)
    far, near = (gf.lmm(f"y ~ {formula} + (1 | id)", own) for own in (rows, rows.assign(t=rows.t - 1.7e9)))
    assert_allclose(far.fitted(), near.fitted(), atol=1e-7)
    assert far.summary().log_likelihood == pytest.approx(near.summary().log_likelihood, abs=1e-7)


@pytest.mark.parametrize("formula", [FORMULAS[k] for k in (2, 3, 6, 7)])
def test_an_estimator_keeps_ten_digits(rows, formula, tmp_path):
    gf.LinearRegression(gf.Formula(formula)).fit(rows, rows.y).save(tmp_path / "model")
    model = gf.load(tmp_path / "model")
    design = exact_design(rows, model.summary().names, False)
    coef = exact.least_squares(design, rows.y, intercept=False)
    assert exact.digits(exact.coefficients(model), coef) >= 10
    assert_allclose(model.predict(rows), (design @ coef).astype(float), rtol=0, atol=1e-9)


def test_the_first_file_may_hold_a_single_time(rows, tmp_path):
    rows = rows.assign(t=1.7e9 + 50 * (rows.index // 10))
    for t, part in rows.groupby("t"):
        part.to_parquet(tmp_path / f"{t:.0f}.parquet")
    found = gf.ols("y ~ poly(t, 3, raw=True)", tmp_path).summary().coef
    assert exact.digits(found, exact.least_squares(exact.powers(rows.t, 3), rows.y)) >= 10


def test_groups_keep_ten_digits(rows):
    fits = gf.fit_groups(rows, rows.y, "id", basis=gf.Formula("t + I(t ** 2)"))
    own = rows[rows.id == 2]
    assert exact.digits(fits.coef[2], exact.least_squares(exact.powers(own.t, 2), own.y)[1:]) >= 10


@pytest.mark.parametrize("effects", ["", " | id"])
def test_instrumented_powers_keep_ten_digits(rows, effects):
    formula = "y ~ x + [t + I(t ** 2) + I(t ** 3) ~ poly(z, 3, raw=True)]" + effects
    fit, near = (gf.ols(formula, each, cov="HC1") for each in (rows, rows.assign(t=rows.t - 1.7e9, z=rows.z - 1.7e9)))
    design, given = (exact_design(rows, each.names, bool(effects)) for each in (fit.summary(), fit.first_stage["t"]))
    coef = exact.solve(given.T @ design, given.T @ exact.fractions(rows.y))[:, 0]
    assert exact.digits(fit.summary().coef, coef[: len(fit.summary().coef)]) >= 10
    assert_allclose(fit.predict(rows[["x", "t", "id"]]), (design @ coef).astype(float), rtol=0, atol=1e-9)
    # What does not depend on the origin.
    assert fit.summary().std_err[-1] == pytest.approx(near.summary().std_err[-1])
    assert fit.first_stage["t"].r2 == pytest.approx(near.first_stage["t"].r2)
    assert repr(fit).split("Paap")[1] == repr(near).split("Paap")[1]


def test_a_power_that_repeats_another_feature_is_dropped(rows):
    with pytest.warns(gf.RankWarning, match=r"earlier features: I\(t \*\* 3\)\.$"):
        fit = gf.ols("y ~ poly(t, 3, raw=True) + I(t ** 3)", rows)
    assert_allclose(fit.predict(rows), np.polynomial.Polynomial.fit(rows.t, rows.y, 3)(rows.t), atol=1e-8)


def test_the_later_of_two_equal_times_is_dropped_though_its_powers_stay(rows):
    with pytest.warns(gf.RankWarning, match=r"earlier features: poly\(t, 3, raw=True\)\[0\]\.$"):
        found = gf.ols("y ~ z + poly(t, 3, raw=True)", rows.assign(z=rows.t)).summary().coef
    assert exact.digits(found, exact.least_squares(exact.powers(rows.t, 3), rows.y)) >= 10


def test_powers_too_high_to_expand_are_plain_numbers(rows):
    rows = rows.assign(t=np.cos(rows.x))
    found = gf.Formula("I(x ** 60) + I(x ** 30):I(t ** 30)").fit_transform(rows)
    assert_allclose(found.T, [rows.x**60, (rows.x * rows.t) ** 30])


@pytest.mark.parametrize("formula", FORMULAS[9:])
def test_the_estimator_keeps_its_digits_under_an_idle_constraint(rows, formula):
    model = gf.LinearRegression(gf.Formula(formula)).fit(rows, rows.y)
    found, expected = model.summary(), gf.ols(f"y ~ {formula}", rows).summary()
    design, y = exact_design(rows, found.names, False), exact.fractions(rows.y)
    coef = exact.solve(design.T @ design, design.T @ y)[:, 0]
    assert_allclose(model.coef_, coef[-len(model.coef_) :].astype(float), rtol=1e-10)
    assert_allclose(model.predict(rows), (design @ coef).astype(float), rtol=1e-10)
    assert_allclose([found.coef, found.std_err], [expected.coef, expected.std_err], rtol=1e-8)
