import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import linear_model
from sklearn.preprocessing import PolynomialFeatures

import gramfit as gf


@pytest.mark.parametrize(("n_columns", "degree"), [(1, 1), (1, 9), (2, 3), (5, 2), (4, 4)])
def test_polynomial_matches_scikit_learn(n_columns, degree, rng):
    X = rng.normal(size=(300, n_columns))
    basis, peer = gf.Polynomial(degree).fit(X), PolynomialFeatures(degree, include_bias=False).fit(X)
    assert_allclose(basis.transform(X), peer.transform(X), rtol=1e-14)
    assert_array_equal(basis.get_feature_names_out(), peer.get_feature_names_out())


def test_polynomial_without_interactions_has_only_powers(rng):
    X = rng.normal(size=(20, 2))
    assert_allclose(gf.Polynomial(3, interactions=False).fit_transform(X), np.hstack([X, X**2, X**3]), rtol=1e-15)


@pytest.mark.parametrize("n_columns", [1, 3])
def test_squared_exponential_is_its_formula(n_columns, rng):
    X, centers = rng.normal(size=(100, n_columns)), rng.normal(size=(7, n_columns))
    found = gf.SquaredExponential(centers, length_scale=0.7).fit_transform(X)
    assert_allclose(found, np.exp(-cdist(X, centers, "sqeuclidean") / (2 * 0.7**2)), rtol=1e-13)


def test_learned_centres_span_the_rows_that_have_weight():
    X, y = np.array([[2.0], [4], [10], [99], [7], [3]]), np.arange(6.0)
    model = gf.Ridge(basis=gf.SquaredExponential(5)).fit(X, y, [1, 1, 1, 0, 1, 1])
    assert_allclose(model.basis_.centers_.ravel(), [2, 4, 6, 8, 10])
    assert model.basis_.length_scale_ == pytest.approx(2)
    assert_array_equal(model.partial_fit(X + 50, y).basis_.centers_.ravel(), [2, 4, 6, 8, 10])
    assert not hasattr(model.basis, "centers_")


def test_learned_centres_find_the_clusters_in_several_dimensions(rng):
    corners = np.array([[0, 0], [0, 10], [10, 0], [10, 10]])
    centers = gf.SquaredExponential(4).fit(np.repeat(corners, 50, axis=0) + rng.normal(0, 0.1, (200, 2))).centers_
    assert cdist(corners, centers).min(axis=1).max() < 0.1


def test_a_sum_of_bases_by_name_fits_like_its_matrix(rng):
    frame = pd.DataFrame(rng.uniform(1, 3, (10_000, 3)), columns=["a", "b", "c"])
    y = rng.normal(size=10_000)
    basis = (
        gf.Polynomial(2, columns=["c", "a"])
        + gf.Function(np.sqrt, columns="b")
        + gf.SquaredExponential([1.5, 2.5], length_scale=0.3, columns=[1])
        + gf.Linear("b")
    )
    a, b, c = frame.to_numpy().T
    bumps = [np.exp(-((b - center) ** 2) / 0.18) for center in (1.5, 2.5)]
    matrix = np.column_stack([c, a, c * c, c * a, a * a, np.sqrt(b), *bumps, b])
    model, peer = gf.LinearRegression(basis).fit(frame, y), linear_model.LinearRegression().fit(matrix, y)
    assert model.moments_.feature_names == ["c", "a", "c^2", "c a", "a^2", "sqrt(b)", "se0(b)", "se1(b)", "b"]
    assert_allclose(basis.fit_transform(frame), matrix, rtol=1e-13)
    assert_allclose(model.coef_, peer.coef_, atol=1e-9)
    assert_allclose(model.predict(frame), peer.predict(matrix), atol=1e-11)


def test_integer_powers_do_not_overflow():
    X = np.array([[60000]], np.int32)
    assert gf.Polynomial(2).fit_transform(X)[0, 1] == 3.6e9
    assert gf.Function(np.square).fit_transform(X)[0, 0] == 3.6e9


def test_a_function_cannot_write_to_the_input():
    X = np.array([[1.0], [4.0], [16.0]])
    model = gf.LinearRegression(gf.Function(lambda x: np.sqrt(x, out=x))).fit(X, [1, 2, 4])
    assert model.coef_[0] == pytest.approx(1)
    assert X.ravel().tolist() == [1, 4, 16]


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        (gf.Polynomial(0), "degree must be an integer from 1 to 50"),
        (gf.Polynomial(2.5), "degree must be an integer"),
        (gf.Linear([0, 5]), "position 5, but there are only 2"),
        (gf.Linear(["a"]), "no column names"),
        (gf.Linear([0, 0]), "none twice"),
        (gf.SquaredExponential([[0, 1, 2]]), "2 column"),
        (gf.SquaredExponential(3, length_scale=0), "length_scale must be a finite number above 0"),
        (gf.SquaredExponential([[0, 1]]), "pass length_scale"),
        (gf.Function(np.log), "'log' gives NaN for -3 at row 1, column 1"),
        (gf.Function(np.sum), "one real number per row"),
        (gf.Function("sqrt"), "must be callable"),
        (PolynomialFeatures(), "must be None or a gramfit basis"),
    ],
)
def test_a_wrong_basis_is_named(basis, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gf.Ridge(basis=basis).fit([[1, 2], [2, -3], [4, 1]], [1, 2, 3])


def test_a_basis_too_large_for_memory_is_refused_with_its_size(rng):
    with pytest.raises(ValueError, match="has 46,897,636,623,980 features, and the limit is 1,000,000"):
        gf.LinearRegression(gf.Polynomial(10)).fit(rng.normal(size=(10, 100)), np.zeros(10))
    with pytest.raises(ValueError, match=r"has 596,903 features, and the limit is [\d,]+ for moments"):
        gf.accumulate(rng.normal(size=(10, 151)), np.zeros(10), basis=gf.Polynomial(3))


WHOLE_COLUMN = {
    "centred": lambda v: v - v.mean(),
    "scaled": lambda v: v / v.max(),
    "running": np.cumsum,
    "lagged": lambda v: np.roll(v, 1),
    "ranked": lambda v: v.argsort().argsort(),
    "split": lambda v: v > np.median(v),
    "clipped": lambda v: np.clip(v, *np.percentile(v, [1, 99])),
}


@pytest.mark.parametrize("function", WHOLE_COLUMN.values(), ids=WHOLE_COLUMN)
def test_a_function_of_the_whole_column_is_refused(rng, function):
    x = rng.random((300, 1))
    with pytest.raises(ValueError, match="depends on the other rows"):
        gf.LinearRegression(gf.Function(function)).fit(x, 2 * x[:, 0])


def test_too_many_centres_to_learn_are_refused_before_any_work(rng):
    with pytest.raises(ValueError, match="from 1 to 10000"):
        gf.Ridge(basis=gf.SquaredExponential(100_000)).fit(rng.random((1000, 2)), rng.random(1000))
