import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gramfit as gf
from tests import exact
from tests.exact import coefficients

seeds = st.integers(0, 2**32 - 1)
models = st.sampled_from([gf.LinearRegression, gf.Ridge, gf.BayesianRegression])


def problem(seed, n_columns, n_rows=60):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return rng, X, X @ rng.uniform(1, 2, n_columns) + rng.normal(size=n_rows)


@pytest.mark.filterwarnings("ignore:Digits were lost.*Sum all the rows")  # fair, for fast sums of offset powers
@given(
    seeds, models, st.integers(1, 3), st.lists(st.integers(0, 60), max_size=8), st.sampled_from(["fast", "extended"])
)
def test_any_split_and_merge_order_equals_one_fit(seed, make, degree, cuts, accuracy):
    rng, X, y = problem(seed, 2)
    X, basis = X[np.argsort(X[:, 0])] + 1e3, gf.Polynomial(degree)
    parts = [gf.accumulate(X[k], y[k], basis=basis, accuracy=accuracy) for k in np.split(np.arange(60), sorted(cuts))]
    while len(parts) > 1:
        parts.append(parts.pop(rng.integers(len(parts))) + parts.pop(rng.integers(len(parts))))
    assert_allclose(make().fit_moments(parts[0]).predict(X), make(basis=basis).fit(X, y).predict(X), atol=1e-9)


@given(seeds, st.integers(1, 5), st.integers(-(10**9), 10**9), st.integers(-200, 200))
def test_shifting_and_scaling_a_column(seed, n_columns, shift, exponent):
    _, X, y = problem(seed, n_columns)
    X = np.round(X * 2**10) / 2**10  # so that the shift rounds nothing
    moved, gain = X.copy(), 3 * 2.0**exponent
    moved[:, 0] = (X[:, 0] + shift) * gain
    for model in (gf.LinearRegression(), gf.Ridge(scale="standard")):
        expected = coefficients(model.fit(X, y))
        expected[:2] = expected[0] - shift * expected[1], expected[1] / gain
        assert_allclose(coefficients(model.fit(moved, y)), expected, rtol=1e-11)


@given(seeds, models, st.sampled_from([None, gf.Polynomial(2), gf.SquaredExponential(4)]))
def test_an_integer_weight_equals_repeated_rows(seed, make, basis):
    rng, X, y = problem(seed, 2)
    counts = rng.integers(0, 4, 60)
    weighted = make(basis=basis).fit(X, y, counts)
    repeated = make(basis=basis).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-10)
    for name in ("noise_precision_", "log_evidence_"):
        assert_allclose(getattr(weighted, name, 0), getattr(repeated, name, 0), rtol=1e-10)


@settings(max_examples=200)
@given(
    seeds,
    st.integers(0, 140).map(lambda tenths: tenths / 10),
    st.integers(2, 6),
    st.sampled_from([1, 2000]),
    st.sampled_from([0, 1e-6, 1]),
    st.sampled_from(["auto", "auto", "fast", "extended"]),
)
def test_ten_digits_or_a_warning(seed, log_condition, n_columns, repeats, noise, accuracy):
    rng, X, _ = problem(seed, n_columns, 32)
    left, _, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    X = (left * np.logspace(0, -log_condition, n_columns)) @ right
    y = X @ rng.normal(size=n_columns) + noise * rng.normal(size=32) + 1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = gf.LinearRegression(accuracy=accuracy).fit(np.tile(X, (repeats, 1)), np.tile(y, repeats))
    if caught:
        assert {each.category for each in caught} <= {gf.AccuracyWarning, gf.RankWarning}
        assert accuracy == "fast" or log_condition >= 10
    else:
        expected = exact.least_squares(X, y)[1:].astype(float) * X.std(axis=0)
        assert_allclose(model.coef_ * X.std(axis=0), expected, rtol=0, atol=1e-10 * np.abs(expected).max())
