"""Published and certified answers."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import train_test_split

import gramfit as gf
from benchmarks.accuracy import NIST_SETS, Problem
from tests import exact
from tests.exact import coefficients


def test_boston_rooms_to_price(reference_data):
    table = np.loadtxt(reference_data / "boston_rm_medv.csv", delimiter=",", skiprows=1)
    assert_allclose(coefficients(gf.LinearRegression().fit(table[:, :1], table[:, 1])), [-34.67062078, 9.10210898])
    table = table[table[:, 1] < 50]
    X, X_test, y, y_test = train_test_split(table[:, :1], table[:, 1], test_size=0.4, random_state=42)
    peer = linear_model.LinearRegression().fit(X, y)
    for model in (gf.LinearRegression(), gf.GradientDescentRegressor(), gf.GradientDescentRegressor(batch_size=16)):
        assert_allclose(coefficients(model.fit(X, y)), coefficients(peer), rtol=1e-8)
        assert model.score(X_test, y_test) == pytest.approx(peer.score(X_test, y_test))


def test_prostate(reference_data):
    table = pd.read_csv(reference_data / "prostate.tsv", sep="\t", index_col=0)
    X, y, train = table.iloc[:, :8], table["lpsa"], table["train"] == 1
    X = (X - X.mean()) / X.std()
    model = gf.LinearRegression().fit(X[train], y[train])
    coef = [2.464933, 0.679528, 0.263053, -0.141465, 0.210147, 0.305201, -0.288493, -0.021305, 0.266956]
    std_err = [0.089315, 0.126629, 0.095628, 0.101342, 0.102219, 0.123600, 0.154529, 0.145247, 0.153614]
    assert_allclose(coefficients(model), coef, atol=5e-7)
    assert_allclose(model.summary().std_err, std_err, atol=5e-7)
    assert gf.rmse(y[~train], model.predict(X[~train])) ** 2 == pytest.approx(0.521274, abs=5e-7)


BAYES = {"prior_precision": 1, "noise_precision": 100, "penalize_intercept": True}
CURVE_MODELS = {
    **{f"ridge_degree_{d}": gf.Ridge(0.01, basis=gf.Polynomial(d), penalize_intercept=True) for d in (1, 2, 3, 4, 9)},
    "bayes_linear": gf.BayesianRegression(**BAYES),
    "bayes_squared_exponential": gf.BayesianRegression(
        basis=gf.SquaredExponential(0.1 * np.arange(1, 21) - 1, length_scale=10**-0.5), **BAYES
    ),
}


@pytest.mark.parametrize("name", CURVE_MODELS)
def test_the_curve_exercise(name, reference_data):
    expected = json.loads((reference_data / "curve" / "expected.json").read_text())[name]
    tables = {part: np.loadtxt(reference_data / "curve" / f"{part}.txt") for part in ("train", "test")}
    model = CURVE_MODELS[name].fit(tables["train"][:, :1], tables["train"][:, 1])
    found = {"intercept": model.intercept_, "coef": model.coef_}
    for part, table in tables.items():
        found[f"{part}_rmse"] = gf.rmse(table[:, 1], model.predict(table[:, :1]))
        if name.startswith("bayes"):
            found[f"{part}_log_likelihood"] = model.log_likelihood(table[:, :1], table[:, 1])
    if name.startswith("bayes"):
        found["first_test_std"] = model.predict(tables["test"][:5, :1], return_std=True)[1]
        found["log_evidence"] = model.log_evidence_
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        assert_allclose(found[key], value, rtol=1e-11, err_msg=key)


@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_certified_values(name, reference_data):
    problem = Problem(reference_data, name)
    summary = problem.fit().summary()
    assert problem.digits(summary.coef, "coef") >= 13
    assert problem.digits(summary.std_err, "std_err") >= 12
    assert problem.digits(summary.residual_std, "residual_std") >= 12
    assert problem.digits(summary.r2, "r2") >= 13


@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_from_a_ready_made_matrix(name, reference_data):
    problem = Problem(reference_data, name)
    ceiling = problem.digits(exact.least_squares(problem.matrix, problem.y, intercept=problem.has_intercept), "coef")
    assert problem.digits(problem.fit(from_matrix=True).summary().coef, "coef") >= ceiling - 0.5


@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_repeated_into_large_data(name, reference_data):
    problem = Problem(reference_data, name)
    found, expected = problem.fit(repeats=10_000).summary().coef, np.array(problem.certified["coef"], float)
    spreads = np.r_[[1.0] * problem.has_intercept, problem.matrix.std(axis=0)]
    assert np.abs((found - expected) * spreads).max() < 1e-11 * np.abs(expected * spreads).max()
    assert problem.digits(found, "coef") >= 7  # a term that is a millionth of the largest has that much less
