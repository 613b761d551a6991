"""The solvers that form no Gram of all the features, against scikit-learn and against the Gram's own answers."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit

import gramfit as gf
from gramfit._core.basis.expansion import most_moment_features
from gramfit._core.solvers.choice import forced

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "float32 F": lambda X: np.asfortranarray(X, np.float32),
    "integers": lambda X: (8 * X).astype(np.int16),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "frame": pd.DataFrame,
    "CSR": sparse.csr_array,
    "CSC float32": lambda X: sparse.csc_matrix(X, dtype=np.float32),
}


def rows_of(rng, n_rows=45, n_columns=203, density=0.5):
    X = (rng.normal(1, 1, (n_rows, n_columns)) + rng.normal(size=(n_rows, 1))) * rng.uniform(0.5, 2, n_columns)
    X *= rng.random(X.shape) < density
    return X, X[:, :8] @ rng.normal(size=8) + rng.normal(5, 0.5, n_rows), rng.integers(0, 4, n_rows)


def both(model, solver, *data):
    """The model as the solver fits it, and as the Gram does."""
    with forced(solver):
        found = pickle.loads(pickle.dumps(model.fit(*data)))
    with forced("gram"):
        return found, model.fit(*data)


def assert_same(found, expected, X):
    assert_allclose(found.coef_, expected.coef_, atol=1e-10 * np.abs(expected.coef_).max())
    assert_allclose(found.intercept_, expected.intercept_, rtol=1e-9, atol=1e-9)
    assert_allclose(found.predict(X), expected.predict(X), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_wide_lasso_equals_least_angle_regression_in_every_layout(layout, rng):
    X, y, _ = rows_of(rng, 30, 1203)
    X = LAYOUTS[layout](X)
    dense = np.array(X.toarray() if sparse.issparse(X) else X, float)
    model, expected = gf.Lasso(0.02).fit(X, y), linear_model.LassoLars(0.02).fit(dense, y)
    assert model._fit.solver == "working_set"
    assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    assert_allclose(model.predict(X), expected.predict(dense), atol=1e-9)
    assert 0 <= model.dual_gap_ < 1e-9


OPTIONS = [
    {"positive": True},
    {"fit_intercept": False},
    {"scale": "standard"},
    {"scale": "standard", "fit_intercept": False},
    {"scale": "range"},
    {"penalty_factor": np.r_[0, 0, np.linspace(0.5, 2, 201)]},
    {"penalty_factor": np.r_[np.zeros(5), np.ones(198)], "positive": True},
]


@pytest.mark.parametrize("layout", ["C", "F", "CSR"])
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "+".join(options))
def test_the_working_set_takes_every_option(options, layout, rng):
    X, y, w = rows_of(rng)
    X[w == 0, 3], y[w == 0] = np.nan, np.inf
    arranged, clean = LAYOUTS[layout](X), X[w > 0]
    for l1_ratio in (1.0, 0.3):
        model = gf.ElasticNet(0.03, l1_ratio=l1_ratio, **options)
        found, expected = both(model, "working_set", arranged, np.column_stack([y, 3 - y]), w)
        assert_same(found, expected, clean)
        assert_array_equal(found.coef_ == 0, expected.coef_ == 0)
    model = gf.ElasticNetCV([0.5, 1.0], alphas=11, eps=0.03, cv=3, **options)
    found, expected = both(model, "working_set", arranged, y, w)
    assert_allclose(found.alphas_, expected.alphas_, rtol=1e-8)
    assert_allclose(found.mse_path_, expected.mse_path_, rtol=1e-6)
    assert_allclose(found.coef_path_, expected.coef_path_, atol=1e-6)
    assert_allclose(found.coef_, expected.coef_, atol=1e-7)


@pytest.mark.parametrize("layout", ["C", "CSR"])
@pytest.mark.parametrize("cv", [4, ShuffleSplit(3, test_size=0.3, random_state=0)], ids=["folds", "overlapping"])
def test_cross_validation_equals_scikit_learn_on_any_threads(layout, cv, rng, resize):
    resize(chunk_work=1e4)
    X, y, _ = rows_of(rng, 40, 1100, 0.2)
    one, three = (gf.LassoCV(20, eps=0.05, cv=cv, n_threads=n).fit(LAYOUTS[layout](X), y) for n in (1, 3))
    peer = linear_model.LassoCV(alphas=20, eps=0.05, cv=cv, tol=1e-12, max_iter=10**5).fit(X, y)
    assert one._fit.solver == "working_set"
    assert_allclose(one.mse_path_, peer.mse_path_, rtol=1e-6)
    assert_allclose(one.coef_, peer.coef_, atol=1e-8)
    assert_array_equal(one.mse_path_, three.mse_path_)
    assert_array_equal(one.coef_, three.coef_)


def test_an_elastic_net_that_keeps_far_more_features_than_rows(rng):
    X, y, _ = rows_of(rng, 12, 2500, 1.0)
    model = gf.ElasticNet(5.0, l1_ratio=1e-4).fit(X, y)
    used, X = np.flatnonzero(model.coef_), X - X.mean(axis=0)
    side = X[:, used].T @ y / 12 - 5e-4 * np.sign(model.coef_[used])
    expected = np.linalg.solve(X[:, used].T @ X[:, used] / 12 + (5 - 5e-4) * np.eye(len(used)), side)
    assert len(used) > 2000
    assert_allclose(model.coef_[used], expected, atol=1e-10 * np.abs(expected).max())
    assert np.abs(np.delete(X, used, axis=1).T @ (y - X @ model.coef_) / 12).max() <= 5e-4


def test_equal_sparse_columns_give_one_of_them_the_coefficient(rng):
    X, y, _ = rows_of(rng, 60, 600, 0.05)
    model, expected = gf.Lasso(0.01).fit(sparse.csr_array(np.hstack([X, -X, X])), y), gf.Lasso(0.01).fit(X, y)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(expected.coef_)
    assert_allclose([1, -1, 1] @ model.coef_.reshape(3, -1), expected.coef_, atol=1e-10)


@pytest.mark.parametrize("layout", ["C", "F", "CSR"])
def test_columns_far_from_zero_keep_their_digits(layout, rng):
    X, y, _ = rows_of(rng, 30, 1100, 1.0)
    X = np.round(X * 2**20) / 2**20
    far, near = LAYOUTS[layout](X + 2.0**30), gf.Lasso(0.05).fit(X, y)
    model = gf.Lasso(0.05).fit(far, y)
    assert_allclose(model.coef_, near.coef_, atol=1e-11)
    assert_allclose(model.predict(far), near.predict(X), atol=1e-10)


@pytest.mark.parametrize("layout", ["C", "F", "CSR"])
@pytest.mark.parametrize("model", [gf.Lasso(0.1), gf.LassoCV(5, cv=2), gf.Ridge()], ids=repr)
def test_bad_input_is_named(model, layout, rng):
    X, y, _ = rows_of(rng, 20, 1100)
    with pytest.raises(ValueError, match=r"negative weight.* at row 0"):
        model.fit(LAYOUTS[layout](X), y, -np.ones(20))
    with pytest.raises(ValueError, match="every sample_weight is zero"):
        model.fit(LAYOUTS[layout](X), y, np.zeros(20))
    with pytest.raises(ValueError, match="y contains infinity at row 2"):
        model.fit(LAYOUTS[layout](X), np.where(np.arange(20) == 2, np.inf, y))
    X[7, 1050] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 1050"):
        model.fit(LAYOUTS[layout](X), y)


@pytest.mark.parametrize("layout", ["C", "CSR"])
def test_nothing_to_explain(layout, rng):
    X, y, _ = rows_of(rng, 20, 1100)
    for model, inputs, target in ((gf.Lasso(1e9), X, y), (gf.LassoCV(3), X, 0 * y + 2), (gf.Lasso(), 0 * X, y)):
        model.fit(LAYOUTS[layout](inputs), target)
        assert not model.coef_.any()
        assert model.intercept_ == pytest.approx(target.mean())


def test_too_few_sweeps_are_a_warning(rng):
    X, y, _ = rows_of(rng, 60, 30_000, 0.1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        gf.LassoCV(4, cv=2, max_iter=1).fit(sparse.csr_array(X), y)


def test_a_fit_from_the_rows_is_small_and_says_how_to_get_moments(rng, tmp_path):
    X, y, _ = rows_of(rng, 200, 20_000, 1.0)
    tracemalloc.start()
    model = gf.Lasso(0.3).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert len(pickle.dumps(model)) < 6 * model.coef_.nbytes
    with pytest.raises(ValueError, match=r"fit_moments\(gramfit.accumulate"):
        model.partial_fit(X, y)
    model.save(tmp_path / "model.gramfit")
    assert_array_equal(gf.load(tmp_path / "model.gramfit").predict(X), model.predict(X))


def test_up_to_a_thousand_features_every_solver_keeps_moments(rng):
    X, y, _ = rows_of(rng, 60, 1000)
    model = gf.Lasso(0.1).fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    assert_allclose(model.coef_, linear_model.LassoLars(0.1).fit(X, y).coef_, atol=1e-10)


def test_as_many_columns_as_a_hashing_vectorizer_gives(rng, tmp_path):
    X, y, _ = rows_of(rng, 30, 100, 0.2)
    places, narrow = np.sort(rng.choice(2**20 + 1, 100, replace=False)), sparse.csr_array(X)
    hashed = sparse.csr_array((narrow.data, places[narrow.indices], narrow.indptr), shape=(30, 2**20 + 1))
    for model in (gf.Lasso(0.05), gf.Ridge()):
        expected = model.fit(X, y).coef_, model.predict(X)
        model.fit(hashed, y).save(tmp_path / "model.gramfit")
        assert_allclose(model.coef_[places], expected[0], atol=1e-10)
        assert_allclose(gf.load(tmp_path / "model.gramfit").predict(hashed), expected[1], atol=1e-9)
    with pytest.raises(ValueError, match="the limit is 16,777,216"):
        gf.Lasso().fit(sparse.csr_array((30, 2**24 + 1)), y)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("scale", [None, "standard", "range"])
def test_conjugate_gradients_take_every_option(scale, fit_intercept, rng):
    X, y, w = rows_of(rng, 300, 120, 0.1)
    X[:, 5] = 1e6 * fit_intercept + rng.random(300)
    factor, mean = np.r_[0, rng.uniform(0.5, 2, 119)], rng.normal(0, 0.1, 120)
    model = gf.Ridge([0.1, 30], penalty_factor=factor, prior_mean=mean, scale=scale, fit_intercept=fit_intercept)
    assert_same(*both(model, "conjugate_gradients", sparse.csr_array(X), np.column_stack([y, y**2]), w), X)


def test_sparse_least_squares_by_conjugate_gradients(rng):
    X, y = sparse.random_array((30_000, 1500), density=0.003, rng=rng, format="csr"), rng.normal(size=30_000)
    found, expected = gf.LinearRegression().fit(X, y), gf.LinearRegression().fit_moments(gf.accumulate(X, y))
    assert (found._fit.solver, found.rank_) == ("conjugate_gradients", 1500)
    assert_same(found, expected, X)
    assert found.noise_precision_ == pytest.approx(expected.noise_precision_, rel=1e-10)
    assert_array_equal(gf.LinearRegression(n_threads=1).fit(X, y).coef_, found.coef_)


@pytest.mark.parametrize("shape", [(40, 300), (300, 40)])
def test_dependent_sparse_columns_get_the_fit_of_least_norm(shape, rng):
    X, y, _ = rows_of(rng, *shape, 0.2)
    X[:, 1], X[:, 2] = 3 * X[:, 0], 0.0
    with forced("conjugate_gradients"), pytest.warns(gf.RankWarning):
        model = gf.LinearRegression().fit(sparse.csr_array(X), y)
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0], atol=1e-10)


def test_cross_validation_counts_its_grams_against_memory(rng):
    X, y = rng.normal(size=(10, 2)), rng.normal(size=10)
    degree = int((most_moment_features() * 0.6 * 24) ** 0.25)  # four columns make about so many features
    with pytest.raises(ValueError, match="for moments in this machine's memory"):
        gf.LassoCV(basis=gf.Polynomial(degree - 2)).fit(np.hstack([X, X**2]), y)


@pytest.mark.parametrize("model", [gf.Lasso(3e-4), gf.ElasticNet(1e-3, positive=True)], ids=["lasso", "positive"])
def test_a_large_sparse_working_set_is_solved_on_its_columns(model, rng):
    X = sparse.random_array((900, 2500), density=0.01, format="csr", rng=rng)
    y, w = X[:, :300] @ rng.normal(size=300) + rng.normal(2, 0.1, 900), rng.uniform(0.5, 2, 900)
    with forced("working_set"):
        model.fit(X, y, w)
    options = {"l1_ratio": model.l1_ratio, "positive": model.positive, "tol": 1e-14, "max_iter": 10**5}
    expected = linear_model.ElasticNet(model.alpha, **options).fit(X, y, w)
    assert np.count_nonzero(expected.coef_) > 150  # more than are made dense
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)


@pytest.mark.parametrize("layout", ["C", "CSR"])
def test_scales_keep_their_digits_for_columns_that_hardly_vary(layout, rng):
    X, y, _ = rows_of(rng)
    X[:, :3] = 1 + 0.01 * rng.normal(size=(45, 3))
    X[0, :3] = 0.0  # a first row that is far from the rest, and has next to no weight
    X, w = LAYOUTS[layout](X), np.r_[1e-9, np.ones(44)]
    model = gf.Lasso(0.02, scale="standard")
    assert_same(*both(model, "working_set", X, y + 300 * (X @ np.eye(203)[0]), w), X)
