import pickle

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.preprocessing import PolynomialFeatures

import gramfit as gf
from gramfit._core.basis.expansion import plain_expansion
from gramfit._core.fits.accuracy import Accumulator
from gramfit._sources import training_rows
from tests import exact
from tests.exact import coefficients


@pytest.fixture
def data(rng):
    X = rng.normal([5, -2, 0], [1, 3, 0.1], (400, 3))
    return X, X @ [1, 2, 3] + rng.normal(size=400), rng.random(400)


@pytest.mark.parametrize("accuracy", ["fast", "extended"])
def test_merged_moments_describe_all_the_rows(accuracy, data):
    X, y, w = data
    parts = np.split(np.argsort(X[:, 0]), [1, 50, 50, 300])
    moments = sum(gf.accumulate(X[k], y[k], w[k], basis=gf.Polynomial(2), accuracy=accuracy) for k in parts)
    features = PolynomialFeatures(2, include_bias=False).fit_transform(X)
    assert (moments.n_samples, moments.accuracy) == (400, accuracy)
    assert moments.total_weight == pytest.approx(w.sum())
    assert_allclose(moments.mean, np.average(features, axis=0, weights=w), rtol=1e-12)
    assert_allclose(moments.covariance, np.cov(features.T, aweights=w, ddof=0), rtol=1e-10)
    expected = coefficients(linear_model.LinearRegression().fit(features, y, w))
    assert_allclose(coefficients(gf.LinearRegression().fit_moments(moments)), expected, rtol=1e-9)


def test_select_without_a_basis_is_a_fit_of_those_columns(data):
    X, y, _ = data
    model = gf.LinearRegression().fit_moments(gf.accumulate(X, y).select(["x2", 0]))
    assert_allclose(model.predict(X[:, [2, 0]]), linear_model.LinearRegression().fit(X[:, ::2], y).predict(X[:, ::2]))


@pytest.mark.parametrize("alpha", [0, 3])
@pytest.mark.parametrize("intercept", [True, False])
def test_select_can_leave_out_a_lower_power(alpha, intercept, rng):
    x, y = rng.uniform(1990, 2025, (40, 1)), rng.normal(size=40)
    moments = gf.accumulate(x, y, basis=gf.Polynomial(5)).select(["x0^4", "x0^2", "x0"]).select([0, 1])
    model = gf.Ridge(alpha, fit_intercept=intercept).fit_moments(moments)
    features = exact.powers(x, 4)[:, [3, 1]]
    expected = exact.least_squares(features, y, penalty=[0, alpha, alpha][1 - intercept :], intercept=intercept)
    assert exact.digits(coefficients(model)[1 - intercept :], expected) > 13
    assert_allclose(model.predict(x), (features @ expected[-2:] + intercept * expected[0]).astype(float), atol=1e-12)


def test_decay_is_a_smaller_weight(data):
    X, y, _ = data
    old = gf.accumulate(X[:100], y[:100])
    model = gf.Ridge(5.0).fit_moments(old.decay(0.25) + gf.accumulate(X[100:], y[100:]))
    peer = linear_model.Ridge(5.0).fit(X, y, np.where(np.arange(400) < 100, 0.25, 1))
    assert_allclose(coefficients(model), coefficients(peer), rtol=1e-11)
    assert (old.total_weight, old.decay(0).n_samples) == (100, 0)
    with pytest.raises(ValueError, match="at most 1"):
        old.decay(1.5)


def test_moments_are_immutable_and_picklable(data):
    moments = gf.accumulate(*data)
    mean = moments.mean.copy()
    moments.mean[:] = 0
    with pytest.raises(AttributeError):
        moments.n_samples = 3
    assert_array_equal(pickle.loads(pickle.dumps(moments)).mean, mean)


def test_an_empty_chunk_changes_nothing(data):
    X, y, _ = data
    model, empty = gf.LinearRegression().fit(X, y), gf.accumulate(X[:0], y[:0])
    before = coefficients(model)
    assert_array_equal(coefficients(model.partial_fit(X[:0], y[:0]).partial_fit(X, y, np.zeros(400))), before)
    assert_array_equal(coefficients(gf.LinearRegression().fit_moments(empty + model.moments_ + empty)), before)
    with pytest.raises(ValueError, match="no rows"):
        model.fit_moments(empty)


def test_different_moments_say_how_they_differ(data):
    X, y, _ = data
    plain, bumps = gf.accumulate(X, y), gf.SquaredExponential(4, columns=0)
    for other, message in [
        (gf.accumulate(X[:, :2], y), "columns differ: x0, x1, x2 against x0, x1"),
        (gf.accumulate(X, y, basis=gf.Polynomial(2)), "features differ"),
        (gf.accumulate(X, X), "one has 1 targets and the other 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            plain + other
    with pytest.raises(ValueError, match="pass the same centers"):
        gf.accumulate(X[:50], y[:50], basis=bumps) + gf.accumulate(X, y, basis=bumps)
    bumps.fit(X)
    assert (gf.accumulate(X[:50], y[:50], basis=bumps) + gf.accumulate(X, y, basis=bumps)).n_samples == 450
    with pytest.raises(ValueError, match="travels with its moments"):
        gf.Ridge(basis=gf.Polynomial(2)).fit_moments(plain)


def test_range_scaling_needs_ranges(data):
    X, y, _ = data
    with pytest.raises(ValueError, match="ranges=True"):
        gf.Ridge(scale="range").fit_moments(gf.accumulate(X, y))
    moments = gf.accumulate(X[:9], y[:9], ranges=True) + gf.accumulate(X[9:], y[9:], ranges=True)
    expected = linear_model.Ridge().fit(X / np.ptp(X, axis=0), y).coef_ / np.ptp(X, axis=0)
    assert_allclose(gf.Ridge(scale="range").fit_moments(moments).coef_, expected, rtol=1e-11)


@pytest.mark.parametrize("make", [gf.LinearRegression, gf.Ridge, gf.BayesianRegression, gf.GradientDescentRegressor])
def test_partial_fit_is_one_fit_of_the_rows_so_far(make, data):
    X, y, w = data
    model = make().fit(X[:30], y[:30], w[:30])
    for rows in np.split(np.arange(30, 400), [1, 100]):
        model.partial_fit(X[rows], y[rows], w[rows])
    assert_allclose(coefficients(model), coefficients(make().fit(X, y, w)), rtol=1e-9)
    assert model.moments_.n_samples == 400


def test_batches_with_fewer_rows_than_features_keep_their_digits_without_a_solve(rng):
    base = rng.integers(-(2**30), 2**30, (320, 1))
    X, coef = (base + rng.integers(-3, 4, (320, 100))).astype(float), rng.integers(1, 9, 100)
    first = training_rows(X[:80], X[:80] @ coef)
    assert Accumulator(first, plain_expansion(100, None)).request(alpha=0.0).is_extended  # so no solve need judge it
    batches = [gf.accumulate(rows, rows @ coef + 7) for rows in np.split(X, 4)]
    assert_allclose(gf.LinearRegression().fit_moments(sum(batches[1:], batches[0])).coef_, coef, rtol=1e-10)


def test_moments_of_a_function_that_was_pickled_add_only_to_those_of_the_same_code(rng):
    def basis(power):
        return gf.Function(lambda x: x**power, columns=0, name="f") * gf.Linear(1)

    X, y = rng.uniform(1, 2, (40, 2)), rng.normal(size=40)
    here, there = gf.accumulate(X[:20], y[:20], basis=basis(3)), gf.accumulate(X[20:], y[20:], basis=basis(3))
    model = gf.LinearRegression().fit_moments(here + pickle.loads(cloudpickle.dumps(there)))
    assert_allclose([*model.coef_, model.intercept_], np.polyfit(X[:, 0] ** 3 * X[:, 1], y, 1), rtol=1e-10)
    with pytest.raises(ValueError, match="cannot be"):
        here + gf.accumulate(X[20:], y[20:], basis=basis(2))
