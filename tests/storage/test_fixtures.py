"""Files of every past format version open, and mean what they meant. Nothing expected here comes from gramfit."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import linear_model

import gramfit as gf
from gramfit._storage.envelope import VERSION
from tests.storage.samples import ALPHAS, FOLDER, FRAME, TARGETS, WEIGHTS, WIDE, X, Y

EXACT = {"tol": 1e-14, "max_iter": 100_000}


@pytest.fixture(params=range(1, VERSION + 1), ids="v{}".format)
def load(request):
    return lambda name: gf.load(FOLDER / f"v{request.param}" / f"{name}.gramfit")


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)


def test_moments(load):
    moments = load("moments")
    assert (moments.n_samples, moments.accuracy) == (48, "fast")
    assert_close(moments.mean, np.average(X, axis=0, weights=WEIGHTS))
    assert_close(moments.covariance, np.cov(X.T, aweights=WEIGHTS, ddof=0))
    spans = np.ptp(X, axis=0)
    expected = linear_model.Ridge(3.0).fit(X / spans, TARGETS, WEIGHTS + 1)
    model = gf.Ridge(3.0, scale="range").fit_moments(moments + gf.accumulate(X, TARGETS, ranges=True))
    assert_close(model.coef_, expected.coef_ / spans)


def test_least_squares(load):
    model, expected = load("linear"), sm.WLS(Y, sm.add_constant(X), WEIGHTS).fit()
    summary = model.summary()
    assert model.rank_ == 3
    assert_close([summary.coef, summary.std_err], [expected.params, expected.bse])
    assert_close(summary.log_likelihood, expected.llf)
    assert_close(model.predict_interval(X, kind="mean"), expected.get_prediction().conf_int().T)


def test_every_basis_and_partial_fit(load):
    a, b, c = X.T
    bumps = [np.exp(-((c - center) ** 2) / (2 * 0.4**2)) for center in (-0.5, 0.5)]
    cities = [FRAME.city == "Lima", FRAME.city == "Oslo"]
    features = np.column_stack([a, b, a * a, a * b, b * b, *bumps, np.log(b), c, *cities])
    model, expected = load("ridge"), linear_model.Ridge(0.5).fit(features, Y)
    assert model.moments_.feature_names[-5:] == ["se1(c)", "ln(b)", "c", "city_Lima", "city_Oslo"]
    assert list(model.feature_names_in_) == ["a", "b", "c", "city"]
    assert_close(model.coef_, expected.coef_)
    assert_close(model.predict(FRAME), expected.predict(features))
    assert_close(model.partial_fit(FRAME, Y, WEIGHTS).coef_, expected.fit(features, Y, 1 + WEIGHTS).coef_)
    assert_close(model.fit(FRAME, Y, WEIGHTS).coef_, expected.fit(features, Y, WEIGHTS).coef_)


@pytest.mark.parametrize(("name", "inputs"), [("bayesian", X), ("bayesian-wide", WIDE)])
def test_posteriors(load, name, inputs):
    model, design, queries = load(name), sm.add_constant(inputs, has_constant="add"), inputs[:3] + 0.25
    covariance = np.linalg.inv(9 * design.T @ design + np.diag([0] + [2] * inputs.shape[1]))
    mean, rows = covariance @ (9 * design.T @ Y[: len(inputs)]), np.column_stack([np.ones(3), queries])
    assert_close(model.covariance_, covariance)
    std = np.sqrt(1 / 9 + ((rows @ covariance) * rows).sum(axis=1))
    assert_close(model.predict(queries, return_std=True), [rows @ mean, std])


def test_descent(load):
    model, design, path = load("descent"), sm.add_constant(X), [np.zeros(4)]
    for _ in range(4):
        path.append(path[-1] - 0.05 * design.T @ (design @ path[-1] - Y) / len(Y))
    assert (model.n_iter_, model.converged_, model.learning_rate_) == (4, False, 0.05)
    assert_close(np.column_stack([model.intercept_history_, model.coef_history_]), path)
    assert_close(model.loss_history_, ((np.array(path) @ design.T - Y) ** 2).mean(axis=1) / 2)
    assert_close(model.predict(X), design @ path[-1])


@pytest.mark.parametrize(
    ("name", "peer", "y"),
    [
        ("ridge-cv", linear_model.RidgeCV(ALPHAS, cv=3, scoring="neg_mean_squared_error"), Y),
        ("lasso", linear_model.Lasso(0.05, **EXACT), TARGETS),
        ("elastic-net", linear_model.ElasticNet(0.05, l1_ratio=0.3, **EXACT), Y),
        ("lasso-cv", linear_model.LassoCV(alphas=ALPHAS, cv=3, **EXACT), Y),
        ("elastic-net-cv", linear_model.ElasticNetCV(l1_ratio=[0.3, 0.9], alphas=ALPHAS, cv=3, **EXACT), Y),
    ],
)
def test_penalized_models(load, name, peer, y):
    model = load(name)
    assert type(model).__name__ == type(peer.fit(X, y)).__name__
    for attribute in {"coef_", "intercept_", "alpha_", "l1_ratio_", "mse_path_"} & set(vars(peer)):
        assert_close(getattr(model, attribute), getattr(peer, attribute))
    assert_close(model.predict(X), peer.predict(X))
    assert_close(model.fit(X, y).coef_, peer.coef_)  # so the options came back too
