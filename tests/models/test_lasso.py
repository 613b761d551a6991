import itertools

import numpy as np
import pytest
from sklearn import linear_model, model_selection
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import gramfit as gf
from tests import exact

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
TIGHT = {"tol": 1e-13, "max_iter": 1_000_000}


@pytest.fixture
def data(rng):
    X = rng.normal(size=(90, 8)) * rng.uniform(0.5, 3, 8) + rng.normal(size=(90, 1)) + 1
    return X, X @ [2, 0, -1, 0, 0, 0.5, 0, 0] + rng.normal(size=90), rng.uniform(0.2, 3, 90)


def exact_lasso(design, y, alpha):
    """Try every pattern of signs in exact arithmetic, and keep the one that meets the optimality conditions."""
    design, y, penalty = exact.with_constant(design), exact.fractions(y), exact.fractions(alpha).item() * len(y)
    gram, cross = design.T @ design, design.T @ y
    for pattern in itertools.product((0, 1, -1), repeat=len(gram) - 1):
        signs, theta = np.array([0, *pattern], dtype=object), np.zeros(len(gram), dtype=object)
        on = np.flatnonzero([1, *pattern])
        theta[on] = exact.solve(gram[np.ix_(on, on)], (cross - penalty * signs)[on])[:, 0]
        if (theta * signs >= 0).all() and (abs(cross - gram @ theta) <= penalty).all():
            return theta.astype(float), (design @ theta).astype(float)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}], ids=str)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize("alpha", [1e-3, 0.3, 100])
def test_same_answer_and_zeros_as_scikit_learn(data, alpha, l1_ratio, options):
    model = gf.ElasticNet(alpha, l1_ratio=l1_ratio, **options).fit(*data)
    peer = linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, **TIGHT, **options).fit(*data)
    np.testing.assert_allclose(exact.coefficients(model), exact.coefficients(peer), rtol=1e-7)
    np.testing.assert_allclose(model.predict(data[0]), peer.predict(data[0]), atol=1e-7)


def test_several_targets_and_a_basis(data):
    X, y, _ = data
    X, Y = X[:, :3], np.column_stack([y, 10 * X[:, 0] * X[:, 1]])
    features = PolynomialFeatures(2, include_bias=False).fit_transform(X)
    model, peer = gf.Lasso(0.5, basis=gf.Polynomial(2)).fit(X, Y), linear_model.Lasso(0.5, **TIGHT).fit(features, Y)
    np.testing.assert_allclose(model.coef_, peer.coef_, rtol=1e-6)
    np.testing.assert_allclose(model.predict(X), peer.predict(features), atol=1e-6)


def test_scale_and_penalty_factor(data):
    X, y, _ = data
    factor = np.array([1, 0, 2, 1, 0.5, 1, 3, 1])
    model = gf.ElasticNet(0.3, scale="standard", penalty_factor=factor).fit(X, y)
    theta, residual = model.coef_ * X.std(axis=0), y - model.predict(X)
    pull = (X / X.std(axis=0)).T @ residual / len(y) - 0.15 * factor * theta
    on = theta != 0
    assert on[1] and not on.all()
    np.testing.assert_allclose(pull[on], 0.15 * (factor * np.sign(theta))[on], atol=1e-11)
    assert (abs(pull[~on]) <= 0.15 * factor[~on]).all()


@pytest.mark.parametrize("alpha", [1e-14, 1e-8, 1e-3, 10])
@pytest.mark.parametrize("case", ["years", "scales"])
def test_hard_data_against_exact_arithmetic(rng, case, alpha):
    if case == "years":
        X, basis = np.arange(1990.0, 2026)[:, None], gf.Polynomial(4)
        design, y = exact.powers(X, 4), np.polyval(np.ones(5), (X[:, 0] - 2008) / 10)
    else:
        Z, basis = rng.normal(size=(40, 3)), None
        X = design = Z * [1e-6, 1, 1e6] + [0, 1.7e9, 0]
        y = Z.sum(axis=1) + 0.1 * rng.normal(size=40)
    model, (theta, fitted) = gf.Lasso(alpha, basis=basis).fit(X, y), exact_lasso(design, y, alpha)
    np.testing.assert_allclose(exact.coefficients(model), theta, rtol=1e-9)
    np.testing.assert_allclose(model.predict(X), fitted, atol=1e-10)


@pytest.mark.parametrize("accuracy", ["auto", "fast"])
def test_dependent_and_constant_columns(rng, accuracy):
    celsius, other = rng.normal(15, 8, size=(2, 200))
    X, y = np.column_stack([celsius, 1.8 * celsius + 32, np.full(200, 0.1), other]), celsius + other
    model = gf.Lasso(0.01, accuracy=accuracy).fit(X, y)
    expected = linear_model.Lasso(0.01, **TIGHT).fit(X[:, [1, 3]], y).coef_  # Fahrenheit says the same for less
    np.testing.assert_allclose(model.coef_, [0, expected[0], 0, expected[1]], rtol=1e-8)
    twice = gf.Lasso(0.01).fit(X[:, [1, 1, 3]], y).coef_
    np.testing.assert_allclose([abs(twice[:2]).sum(), twice[2]], expected, rtol=1e-8)


def test_more_features_than_rows(rng):
    X = rng.normal(size=(20, 60))
    y = X[:, :3].sum(axis=1) + rng.normal(size=20)
    np.testing.assert_allclose(gf.Lasso(0.01).fit(X, y).coef_, linear_model.Lasso(0.01, **TIGHT).fit(X, y).coef_, 1e-6)


def test_moments_and_partial_fit(data):
    X, y, w = data
    expected = linear_model.Lasso(0.2, **TIGHT).fit(X, y, w).coef_
    model = gf.Lasso(0.2).partial_fit(X[:4], y[:4], w[:4]).partial_fit(X[4:], y[4:], w[4:])
    np.testing.assert_allclose(model.coef_, expected, rtol=1e-7)
    np.testing.assert_allclose(gf.Lasso(0.2).fit_moments(gf.accumulate(X, y, w)).coef_, expected, rtol=1e-7)
    moments = gf.accumulate(X[:, :1], y, basis=gf.Polynomial(3)).select([2, 0])
    expected = linear_model.Lasso(0.2, **TIGHT).fit(X[:, :1] ** [3, 1], y).coef_
    np.testing.assert_allclose(gf.Lasso(0.2).fit_moments(moments).coef_, expected, rtol=1e-7)


def test_running_out_of_iterations_warns(rng):
    X = rng.normal(size=(60, 40)) + 5 * rng.normal(size=(60, 1))
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        gf.Lasso(0.05, max_iter=1).fit(X, X @ rng.normal(size=40))


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}], ids=str)
def test_lasso_cv_equals_scikit_learn(data, options):
    X, y, w = data
    model = gf.LassoCV(20, **options).fit(X, y, w)
    peer = linear_model.LassoCV(alphas=model.alphas_, **TIGHT, **options).fit(X, y, w)
    np.testing.assert_allclose(model.mse_path_, peer.mse_path_, rtol=1e-6)
    assert model.alpha_ == peer.alpha_
    np.testing.assert_allclose(model.coef_, peer.coef_, rtol=1e-7)
    path = [linear_model.Lasso(alpha, **TIGHT, **options).fit(X, y, w).coef_ for alpha in model.alphas_]
    np.testing.assert_allclose(model.coef_path_, path, atol=1e-7)
    assert not model.coef_path_[0].any() and gf.Lasso(0.999 * model.alphas_[0], **options).fit(X, y, w).coef_.any()


def test_elastic_net_cv_chooses_the_ratio(data):
    X, y, _ = data
    cv, alphas = model_selection.KFold(3, shuffle=True, random_state=0), np.geomspace(1e-3, 3, 9)
    model = gf.ElasticNetCV([0.1, 0.9], alphas=alphas, cv=cv).fit(X, y)
    peer = linear_model.ElasticNetCV(l1_ratio=[0.1, 0.9], alphas=alphas, cv=cv, **TIGHT).fit(X, y)
    np.testing.assert_allclose(model.mse_path_, peer.mse_path_, rtol=1e-6)
    assert (model.alpha_, model.l1_ratio_) == (peer.alpha_, peer.l1_ratio_)


def test_the_grid_starts_where_only_free_features_are_left(data):
    X, y, _ = data
    model = gf.LassoCV(5, penalty_factor=[0] + [1] * 7).fit(X, y)
    np.testing.assert_allclose(model.coef_path_[0], [np.polyfit(X[:, 0], y, 1)[0]] + [0] * 7, atol=1e-9)
    assert gf.Lasso(0.999 * model.alphas_[0], penalty_factor=[0] + [1] * 7).fit(X, y).coef_[1:].any()


def test_cross_validation_on_powers_of_years(rng):
    years = rng.permutation(np.arange(1990.0, 2026))
    y, alphas = np.polyval(np.ones(5), (years - 2008) / 10) + 0.1 * rng.normal(size=36), [1, 1e-5, 1e-12]
    folds = [gf.accumulate(years[k::2, None], y[k::2], basis=gf.Polynomial(4)) for k in range(2)]
    model, design = gf.LassoCV(alphas).fit_moments(folds), exact.powers(years, 4)
    for alpha, found in zip(alphas, model.mse_path_[:, 0], strict=True):
        _, fitted = exact_lasso(design[1::2], y[1::2], alpha)
        predicted = np.polynomial.Polynomial.fit(years[1::2], fitted, 4)(years[::2])
        assert found == pytest.approx(np.mean((predicted - y[::2]) ** 2), rel=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gf.Lasso(-1), "alpha"),
        (gf.ElasticNet(l1_ratio=1.5), "l1_ratio"),
        (gf.Lasso(penalty_factor=[1]), "penalty_factor"),
        (gf.LassoCV(eps=0), "eps"),
        (gf.ElasticNetCV(0), "pass alphas"),
    ],
)
def test_bad_options(data, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data)


@pytest.mark.parametrize(
    "model", [gf.Lasso(), gf.ElasticNet(), gf.LassoCV(10, cv=3), gf.ElasticNetCV(alphas=10)], ids=str
)
def test_scikit_learn_conventions(model):
    check_estimator(model, on_skip=None)
