import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

import gramfit as gf
from gramfit._core.solvers.choice import forced
from gramfit._sources import training_rows
from tests import exact
from tests.sources.uses import USES, arrays, assert_same_use, least_squares, theta


@pytest.fixture
def small_pieces(resize):
    resize(sparse_entries=5000)
    resize(stripe_cells=30)
    resize(densified_cells=9000)
    resize(crowded_share=1.0)  # so that full test matrices still reach the sparse kernels


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("use", USES)
def test_every_use_gives_the_arrays_answer(use, offset, small_pieces):
    X, y, w, g = arrays(12_000)
    X[:, 1] += offset * (use != "select_degree")
    assert_same_use(use, (sparse.csr_array(X), pa.chunked_array([y[:9], y[9:]]), w, g), (X, y, w, g))


@pytest.mark.parametrize("use", USES)
def test_a_crowded_matrix_is_read_as_dense_blocks(use, resize):
    resize(densified_cells=9000)
    X, y, w, g = arrays(12_000)
    assert training_rows(sparse.csr_array(X), y, w).compressed is None  # which is all that the sparse kernels read
    assert_same_use(use, (sparse.csr_array(X), y, w, g), (X, y, w, g))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32, np.float64])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_matrix, sparse.csc_array, sparse.coo_array])
def test_formats_and_types(kind, dtype, rng):
    X, y = (rng.integers(1, 99, (200, 6)) * (rng.random((200, 6)) < 0.2)).astype(dtype), rng.normal(size=(200, 2))
    model, expected = gf.LinearRegression().fit(kind(X), y), least_squares(X, y)
    assert_allclose(model.coef_, expected[1:].T, rtol=1e-9)
    assert_allclose(model.predict(kind(X)), expected[0] + X @ expected[1:], atol=1e-12)


def test_repeated_and_unsorted_entries_are_summed_in_a_copy():
    indices = [1, 0, 1, 0, 1, 1, 0]
    X = sparse.csr_array((np.array([1.0, 2, 3, 4, 5, 6, 7]), indices, [0, 3, 4, 4, 7]), shape=(4, 2))
    y = np.array([1.0, 5, 2, 3])
    assert_allclose(theta(gf.LinearRegression().fit(X, y)), least_squares([[2, 4], [4, 0], [0, 0], [7, 11]], y))
    assert X.indices.tolist() == indices


def test_an_index_out_of_range_never_reaches_a_kernel():
    X = sparse.csr_array(np.eye(3))
    X.indices[1] = 7
    with pytest.raises(ValueError, match="indices must be < 3"):
        gf.Ridge().fit(X, np.ones(3))


@pytest.mark.parametrize("start", [1.8e12, -1.7e15, 1_700_000_000_000_000_000])
@pytest.mark.parametrize("accuracy", ["auto", "fast", "extended"])
def test_a_time_column_beside_flags_keeps_its_digits(start, accuracy, small_pieces):
    k, flags = np.arange(20_000) % 61, np.arange(20_000) % 7 == 0
    X, y, weights = np.column_stack([flags, start + k]), 4 + k / 2 + 3 * flags, np.ones(20_000)
    X[[0, 999]], weights[[0, 999]] = 0, 0
    model = gf.Ridge(0.0, accuracy=accuracy).fit(sparse.csr_array(X), y, weights)
    assert_allclose(model.coef_, [3, 0.5], rtol=1e-12)
    assert_allclose(model.predict(sparse.csr_array(X[1:999])), y[1:999], rtol=1e-12)


@pytest.mark.parametrize("late", [0.0, -100.0, 1e-9])
def test_a_column_that_is_full_until_its_last_row(late, rng, small_pieces):
    X, y = 100 + rng.random((12_000, 2)), rng.normal(size=12_000)
    X[-1, 0] = late
    assert_allclose(theta(gf.LinearRegression().fit(sparse.csr_array(X), y)), least_squares(X, y), rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_values_too_large_or_small_to_square(unit):
    X, y, _, _ = arrays(300)
    assert_allclose(gf.LinearRegression().fit(sparse.csr_array(X * unit), y).coef_ * unit, least_squares(X, y)[1:])


def test_a_full_set_of_indicators_gets_the_minimum_norm(rng):
    X, y = np.eye(4)[rng.integers(0, 4, 30_000)], rng.normal(size=30_000)
    with pytest.warns(gf.RankWarning, match="x0, x1, x2, x3"):
        model = gf.LinearRegression().fit(sparse.csr_array(X), y)
    means = X.T @ y / X.sum(axis=0)
    assert_allclose(model.coef_, means - means.mean(), rtol=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        gf.Ridge().fit,
        gf.RidgeCV(cv=3).fit,
        gf.Ridge(basis=gf.Polynomial(2)).fit,
        lambda X, y: gf.accumulate(X, y, folds=3),
        lambda X, y: gf.loss(X, y, np.ones(3)),
        lambda X, y: gf.Ridge().fit(np.eye(3), y[:3]).predict(X),
    ],
)
def test_a_bad_value_is_named(call, small_pieces):
    X, y, _, _ = arrays(12_000)
    X[11_000, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at row 11000, column 2"):
        call(sparse.csc_array(X), y)


def test_a_row_without_weight_may_hold_anything():
    X, y, w, _ = arrays(300)
    expected = linear_model.Ridge().fit(X, y, w).coef_
    X[w == 0], y[w == 0] = np.nan, np.inf
    assert_allclose(gf.Ridge().fit(sparse.csr_array(X), y, w).coef_, expected)


@pytest.mark.parametrize("accuracy", ["fast", "extended"])
@pytest.mark.parametrize("shape", [(20_000, 12), (150, 700)])
def test_the_sums_are_within_the_error_that_they_claim(shape, accuracy, rng, small_pieces):
    """Values are integers of 30 bits, so Python's own give the exact Gram. Repeats are the worst case for rounding."""
    X = rng.integers(2**29, 2**30, shape) * (rng.random(shape) < np.geomspace(0.9, 0.003, shape[1]))
    X[:, 1] = (X[:, 1] > 0) * 715_827_883
    y, w = rng.integers(-(2**30), 2**30, shape[0]), rng.integers(1, 9, shape[0])
    sums = gf.accumulate(sparse.csr_array(X), y, w, accuracy=accuracy)._gram
    picked = [*range(9), *range(-3, 0)]
    slots = (np.column_stack([np.ones_like(y), X, y]) - sums.scaling.shift.astype(int))[:, picked].astype(object)
    high, low = (np.vectorize(int, [object])(part[np.ix_(picked, picked)]) for part in sums.augmented.parts)
    error = np.abs((high + low - (slots.T * w) @ slots).astype(float))
    assert (error <= np.outer(sums.rounding[picked], sums.rounding[picked])).all()


def test_threads_change_no_bit(rng):
    X, y = sparse.random_array((30_000, 40), density=0.1, rng=rng), rng.normal(size=30_000)
    assert_array_equal(*(gf.Ridge(n_threads=count).fit(X, y).coef_ for count in (1, 3)))


@pytest.mark.parametrize("accuracy", ["fast", "extended"])
def test_long_rows_and_busy_columns_in_any_stripes(accuracy, rng, resize):
    """Some rows are empty, and some are full."""
    filled = rng.random((600, 1100)) < np.geomspace(0.9, 0.01, 1100)
    filled[::97], filled[5::50] = True, False
    X, y = filled * rng.normal(size=filled.shape), rng.normal(size=600)
    first = gf.accumulate(sparse.csr_array(X), y, accuracy=accuracy, n_threads=1)._gram
    slots = np.column_stack([np.ones(600), X, y]) - first.scaling.shift
    assert_allclose(first.augmented.rounded, slots.T @ slots, atol=1e-11)
    resize(stripe_cells=3000)
    second = gf.accumulate(sparse.csr_array(X), y, accuracy=accuracy, n_threads=3)._gram
    assert_array_equal(first.augmented.parts, second.augmented.parts)


@pytest.mark.parametrize("accuracy", ["fast", "extended"])
@pytest.mark.parametrize(
    ("n_columns", "n_targets", "crowded"), [(1, 1, 1.0), (2, 1, 1.0), (5, 7, 1.0), (40, 15, 1.0), (40, 15, 0.0)]
)
def test_sums_of_repeated_rows_are_within_their_bound(n_columns, n_targets, crowded, accuracy, resize, rng):
    resize(crowded_share=crowded)
    X = rng.uniform(0.5, 1, (5, n_columns)) * (rng.random((5, n_columns)) < 0.7)
    X[2], X[3] = 0, 0.7
    Y, w, order = rng.normal(size=(5, n_targets)), rng.uniform(0.5, 2, 5), np.arange(5).repeat(20_000)
    sums = gf.accumulate(sparse.csr_array(X)[order], Y[order], sample_weight=w[order], accuracy=accuracy)._gram
    slots = exact.fractions(np.column_stack([np.ones(5), X, Y])) - exact.fractions(sums.scaling.shift)
    slots *= exact.fractions(sums.scaling.gain)
    errors = exact.fractions(sums.augmented.parts).sum(axis=0) - 20_000 * (slots.T * exact.fractions(w)) @ slots
    is_within = abs(errors.astype(float)) <= np.outer(sums.rounding, sums.rounding)
    assert is_within[: 1 + n_columns].all() and is_within.diagonal().all()


def test_moments_merge_with_dense_ones():
    X, y, _, _ = arrays(300)
    moments = gf.accumulate(sparse.csr_array(X[:100]), y[:100]) + gf.accumulate(X[100:], y[100:])
    moments += gf.accumulate(sparse.csr_array(X[:0]), y[:0])
    assert_allclose(theta(gf.LinearRegression().fit_moments(moments)), least_squares(X, y))


@pytest.mark.parametrize("model", [gf.Ridge(), gf.RidgeCV([1.0], cv=2)], ids=repr)
def test_the_matrix_is_never_dense(model, rng):
    X, y = sparse.random_array((400_000, 200), density=0.002, rng=rng, format="csr"), rng.normal(size=400_000)
    model.fit(X[:999], y[:999]).predict(X[:9])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000 * 200 * 8 / 10
    assert_allclose(model.coef_, linear_model.Ridge(tol=1e-12).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_ridge_with_every_option_that_it_takes(fit_intercept, rng):
    X, y = rng.random((600, 1300)) * (rng.random((600, 1300)) < 0.02), 50 + rng.normal(size=(600, 2))
    X[:, 5], w, factor, mean = 3 + rng.random(600), rng.integers(0, 3, 600), 0.5 + rng.random(1300), rng.random(1300)
    X[1] = X[0]
    model = gf.Ridge(0.3, penalty_factor=factor, prior_mean=mean, fit_intercept=fit_intercept)
    with forced("conjugate_gradients"):
        assert not hasattr(model.fit(sparse.csr_array(X), y, w), "moments_")
    peer = linear_model.Ridge(0.3, fit_intercept=fit_intercept, solver="svd")
    peer.fit(X / factor**0.5, y - (X @ mean)[:, None], w)
    assert_allclose(model.coef_, mean + peer.coef_ / factor**0.5, atol=1e-10)
    assert_allclose(model.predict(sparse.csr_array(X)), X @ model.coef_.T + peer.intercept_, atol=1e-9)


def test_ridge_on_more_columns_than_moments_could_hold(rng):
    X, y = sparse.random_array((300, 200_000), density=0.001, rng=rng, format="csr"), rng.normal(size=300)
    assert_allclose(gf.Ridge().fit(X, y).coef_, linear_model.Ridge(tol=1e-14).fit(X, y).coef_, atol=1e-12)
    # A repeated row with another target is one row of twice the weight, with their mean.
    merged = linear_model.Ridge(1e-11, tol=1e-14).fit(X[:299], np.r_[y[:2].mean(), y[2:]], np.r_[2, np.ones(298)])
    assert_allclose(gf.Ridge(1e-11).fit(X[[0, *range(299)]], y).coef_, merged.coef_, atol=1e-12)
    with pytest.warns(gf.AccuracyWarning):
        gf.Ridge(1e-25).fit(X[[0, *range(299)]], y)
    X.data[X.indptr[7]] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7"):
        gf.Ridge().fit(X, y)


def test_mini_batches_are_refused_on_a_large_matrix():
    with pytest.raises(ValueError, match=r"X is a large sparse matrix.*batch_size=None"):
        gf.GradientDescentRegressor(batch_size=9).fit(sparse.eye_array(90_000, 30), np.ones(90_000))
