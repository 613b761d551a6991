import numpy as np
import pytest
from scipy.optimize import lsq_linear, nnls
from sklearn import linear_model
from sklearn.utils.estimator_checks import check_estimator

import gramfit as gf
from tests import exact


@pytest.fixture
def data(rng):
    X = rng.normal(size=(70, 6)) + rng.normal(size=(70, 1)) + 1
    return X, X @ [2, -1, 0, 1, -0.3, 0.2] + rng.normal(size=70) - 4, rng.uniform(0.2, 3, 70)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_equals_scikit_learn(data, fit_intercept):
    X, y, w = data
    Y = np.column_stack([y, -y, -X.sum(axis=1)])
    model = gf.LinearRegression(positive=True, fit_intercept=fit_intercept).fit(X, Y, w)
    peer = linear_model.LinearRegression(positive=True, fit_intercept=fit_intercept).fit(X, Y, w)
    np.testing.assert_allclose(model.coef_, peer.coef_, rtol=1e-10)
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-10)
    np.testing.assert_allclose(model.noise_precision_, w.sum() / (w @ (Y - peer.predict(X)) ** 2))


@pytest.mark.parametrize("penalize_intercept", [True, False])
def test_ridge_with_a_prior_equals_bounded_least_squares(data, penalize_intercept):
    X, y, _ = data
    mean, factor = np.array([0, 9, -2, 0, 1, 0.0]), np.array([1, 2, 1, 0, 1, 1.0])
    model = gf.Ridge(30, positive=True, prior_mean=mean, penalty_factor=factor, penalize_intercept=penalize_intercept)
    roots = np.sqrt(30 * np.r_[penalize_intercept, factor])
    design, sides = np.vstack([np.c_[np.ones(70), X], np.diag(roots)]), np.r_[y, roots * np.r_[0, mean]]
    expected = lsq_linear(design, sides, (np.r_[-np.inf, np.zeros(6)], np.inf), method="bvls").x
    np.testing.assert_allclose(exact.coefficients(model.fit(X, y)), expected, atol=1e-10)


def test_offsets_and_scales(data):
    X, y, _ = data
    X = X * [1e-6, 1, 1e6, 1, 1, 1] + [0, 0, 0, 1.7e9, 0, 0]
    model = gf.LinearRegression(positive=True).fit(X, y)
    on = nnls((X - X.mean(axis=0)) / X.std(axis=0), y - y.mean())[0] > 0
    assert not model.coef_[~on].any()
    assert exact.digits(exact.coefficients(model)[np.r_[True, on]], exact.least_squares(X[:, on], y)) > 12


@pytest.mark.parametrize("shape", [(40, 6), (8, 30)])
def test_dependent_columns_reach_the_least_error(rng, shape):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    X = np.column_stack([X, X[:, 0], -X[:, 1], X[:, 2] + X[:, 3]])
    model = gf.LinearRegression(positive=True, fit_intercept=False).fit(X, y)
    assert model.coef_.min() >= 0
    assert np.linalg.norm(model.predict(X) - y) == pytest.approx(nnls(X, y)[1], abs=1e-9)


@pytest.mark.parametrize("model", [gf.LinearRegression(positive=True), gf.Ridge(positive=True)], ids=str)
def test_scikit_learn_conventions(model):
    not_unique = {
        f"check_sample_weight_equivalence_on_{kind}_data": "more features than rows" for kind in ("dense", "sparse")
    }
    check_estimator(model, on_skip=None, expected_failed_checks=None if isinstance(model, gf.Ridge) else not_unique)
