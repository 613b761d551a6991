"""Code written for scikit-learn's linear models runs with gramfit's in their place."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.pipeline import Pipeline

import gramfit as gf

NAMES = "LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"
ALPHAS = [0.01, 1.0, 30.0, 1000.0]


def rows_of(rng, n_rows=40, n_columns=6, n_targets=None):
    X = rng.normal(2, 1, (n_rows, n_columns))
    Y = X @ rng.normal(size=(n_columns, n_targets or 1)) + rng.standard_t(3, (n_rows, n_targets or 1)) * 3
    return X, Y if n_targets else Y[:, 0], rng.uniform(0.5, 3, n_rows)


@pytest.mark.parametrize("name", NAMES)
def test_every_argument_of_the_namesake_is_taken_and_saved(name, rng, tmp_path):
    X, y, _ = rows_of(rng)
    defaults = {key: each.default for key, each in inspect.signature(getattr(linear_model, name)).parameters.items()}
    defaults = {key: value for key, value in defaults.items() if value not in ("deprecated", "warn")}  # older releases'
    model = getattr(gf, name)(**defaults).fit(X, y)
    peer = getattr(linear_model, name)(**defaults | ({"tol": 1e-12} if "selection" in defaults else {})).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-7)
    for attribute in ("best_score_", "dual_gap_", "n_iter_", "solver_", "sparse_coef_"):
        assert hasattr(model, attribute) == hasattr(peer, attribute), attribute
    model.save(tmp_path / "model.gramfit")
    assert gf.load(tmp_path / "model.gramfit").get_params() == model.get_params()


@pytest.mark.parametrize(
    "model", [gf.Ridge(solver="qr"), gf.Lasso(selection="best"), gf.LinearRegression(n_jobs=0), gf.Ridge(tol=-1)]
)
def test_a_bad_value_of_an_idle_option_is_refused(model, rng):
    with pytest.raises(ValueError, match="must be"):
        model.fit(*rows_of(rng))


def test_n_jobs_counts_threads():
    assert [gf.LassoCV(n_jobs=n)._threads for n in (None, -1, 3, -1000)] == [None, None, 3, 1]
    assert gf.LinearRegression(n_jobs=3, n_threads=2)._threads == 2


@pytest.mark.parametrize("shape", [(40, 6), (12, 30), (12, 1100)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error", "r2"])
@pytest.mark.parametrize(("n_targets", "is_apart"), [(None, False), (3, False), (3, True)])
def test_leave_one_out_scores_and_results(shape, scoring, n_targets, is_apart, rng):
    X, y, w = rows_of(rng, *shape, n_targets)
    options = {"scoring": scoring, "store_cv_results": True, "alpha_per_target": is_apart}
    model, peer = (library.RidgeCV(ALPHAS, **options).fit(X, y, w) for library in (gf, linear_model))
    assert_array_equal(model.alpha_, peer.alpha_)
    assert_allclose(model.best_score_, peer.best_score_, rtol=1e-6)
    assert_allclose(model.cv_results_, peer.cv_results_, rtol=1e-5, atol=1e-7)
    assert_allclose(model.coef_, peer.coef_, atol=1e-8)


def test_the_left_out_error_of_a_row_that_alone_decides_a_coefficient(rng):
    X, y, _ = rows_of(rng)
    X[:, 0] = np.arange(40) == 7
    model = gf.RidgeCV([1e-13], store_cv_results=True).fit(X, y)
    others = linear_model.LinearRegression().fit(np.delete(X, 7, axis=0)[:, 1:], np.delete(y, 7))
    assert model.cv_results_[7, 0] == pytest.approx((y[7] - others.predict(X[7:8, 1:])[0]) ** 2, rel=1e-8)
    assert not hasattr(model.set_params(store_cv_results=False).fit(X, y), "cv_results_")


@pytest.mark.parametrize("shape", [(40, 6), (20, 1100)])
@pytest.mark.parametrize("scoring", ["neg_median_absolute_error", "r2"])
def test_folds_are_scored_as_by_a_grid_search(shape, scoring, rng):
    X, y, w = rows_of(rng, *shape)
    model, peer = (library.RidgeCV(ALPHAS, cv=4, scoring=scoring).fit(X, y, w) for library in (gf, linear_model))
    assert (model.alpha_, model.best_score_) == (peer.alpha_, pytest.approx(peer.best_score_, rel=1e-8))
    model, peer = (library.RidgeCV([3.0], cv=4).fit(X, y, w) for library in (gf, linear_model))
    assert model.best_score_ == pytest.approx(peer.best_score_, rel=1e-8)


def test_scoring_needs_the_rows(rng):
    with pytest.raises(ValueError, match="need the rows"):
        gf.RidgeCV(scoring="r2").fit_moments(gf.accumulate(*rows_of(rng), folds=3))


def test_the_duality_gap_is_that_of_the_coefficients(rng):
    X, y, _ = rows_of(rng, 30, 60)
    with pytest.warns(match="did not converge"):
        model = gf.Lasso(0.001, max_iter=1).fit(X, y)
    residual, y = y - model.predict(X), y - y.mean()
    primal = residual @ residual / 60 + 0.001 * np.abs(model.coef_).sum()
    point = residual * min(1, 0.03 / np.abs(X.T @ residual).max())
    assert model.dual_gap_ == pytest.approx(primal - (point @ y - point @ point / 2) / 30, rel=1e-6)
    assert_array_equal(model.sparse_coef_.toarray()[0], model.coef_)


@pytest.mark.parametrize("basis", [None, gf.Polynomial(2), gf.Formula("a + np.log(b ** 2)")], ids=repr)
@pytest.mark.parametrize("name", [*NAMES, "BayesianRegression"])
def test_to_sklearn_predicts_the_same(name, basis, rng):
    X, y, _ = rows_of(rng, n_columns=2)
    X = pd.DataFrame(X, columns=["a", "b"])
    model = getattr(gf, name)(basis=basis).fit(X, y)
    peer = model.to_sklearn()
    assert isinstance(peer, Pipeline) == (basis is not None)
    assert type(peer[-1] if basis else peer) is getattr(linear_model, name, linear_model.LinearRegression)
    assert_allclose(peer.predict(X), model.predict(X), rtol=1e-10)
    assert_array_equal(model.feature_names_, model.basis_.get_feature_names_out())
