"""Ordinary hard data against exact arithmetic. Repeating rows keeps the answer and forces the large-data path."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramfit as gf
from gramfit._core.fits.accuracy import Accumulator
from gramfit._immutable import immutable
from tests import exact
from tests.exact import coefficients

REPEATS = [1, 1000]


def fit(X, y, repeats, basis=None, **options):
    return gf.LinearRegression(basis, **options).fit(np.repeat(X, repeats, axis=0), np.repeat(y, repeats))


@immutable
class Watched(Accumulator):
    """An accumulator that notes each pass over all its rows."""

    passes: list = dataclasses.field(default_factory=list)

    def escalate(self, request, solve):
        self.passes.append("extended" if request.is_extended else "fast")
        return super().escalate(request, solve)

    def reread(self, scaling):
        return dataclasses.replace(super().reread(scaling), rows=self)

    def __getattr__(self, name):  # so it also stands for the rows that are read again
        if name == "reduce":
            self.passes.append("residuals")
        return getattr(self.rows, name)


def passes_of(model, X, y):
    """Fit the model as `fit` does, and list its passes."""
    watched = Watched(**vars(model._start_fit(X, y, None)))
    model._finish(model._fit_rows(watched))
    return watched.passes


HARD_COLUMNS = {
    "seconds": lambda rng: 1.7e9 + np.sort(rng.uniform(0, 3600, (100, 1)), axis=0),
    "nanoseconds": lambda rng: 1_700_000_000_000_000_000 + rng.integers(0, 5000, (100, 2)),
    "unsigned": lambda rng: np.uint64(2**64 - 10**6) + rng.integers(0, 10**6, (100, 1), np.uint64),
    "scales": lambda rng: rng.normal(size=(100, 3)) * [1e-6, 1, 1e6],
    "extreme scales": lambda rng: rng.normal(size=(100, 2)) * [1e-200, 1e200],
    "drift": lambda rng: np.cumsum(rng.uniform(0, 1, (100, 2)), axis=0) ** [1, 3] + 1e6,
    "first row wild": lambda rng: np.vstack([[1e12, 0], rng.normal(size=(99, 2))]),
}


@pytest.mark.parametrize("repeats", REPEATS)
@pytest.mark.parametrize("name", HARD_COLUMNS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_hard_columns(name, repeats, fit_intercept, rng):
    X = HARD_COLUMNS[name](rng)
    spread = (X - X.min(axis=0)).astype(float)
    y = (spread / spread.max(axis=0)).sum(axis=1) + rng.normal(0, 0.1, 100)
    if name == "nanoseconds" and not fit_intercept:
        X = X[:, :1]  # without an intercept the two are the same column to 15 digits
    found = coefficients(fit(X, y, repeats, fit_intercept=fit_intercept))[1 - fit_intercept :]
    assert exact.digits(found, exact.least_squares(X, y, intercept=fit_intercept)) > 12


@pytest.mark.parametrize("repeats", REPEATS)
@pytest.mark.parametrize("x", [np.arange(1990, 2026), 1_700_000_000 + 3600 * np.arange(36), np.arange(36) * 10**8])
def test_fifth_powers_of_years_times_and_large_integers(x, repeats, rng):
    y = np.sin(np.arange(36) / 5) + rng.normal(0, 0.1, 36)
    model, expected = fit(x[:, None], y, repeats, gf.Polynomial(5)), exact.least_squares(exact.powers(x, 5), y)
    assert exact.digits(coefficients(model), expected) > 11
    predictions = exact.with_constant(exact.powers(x, 5)) @ expected
    assert_allclose(model.predict(x[:, None]), predictions.astype(float), atol=1e-12)


def test_sorted_batches_stream_without_losing_digits(rng):
    x, y = 1.7e9 + np.arange(3000.0) ** 1.5, rng.normal(size=3000)
    for accuracy in ("fast", "extended"):
        moments = sum(
            gf.accumulate(x[k, None], y[k], basis=gf.Polynomial(3), accuracy=accuracy)
            for k in np.split(np.arange(3000), 100)
        )
        found = coefficients(gf.LinearRegression().fit_moments(moments))
        assert exact.digits(found, exact.least_squares(exact.powers(x, 3), y)) > (11 if accuracy == "fast" else 14)


def test_a_huge_value_that_the_sample_misses(rng):
    X, y = rng.normal(size=(20_000, 1)), rng.normal(size=20_000)
    X[12_345] = 1e200
    assert exact.digits(coefficients(gf.LinearRegression().fit(X, y)), exact.least_squares(X, y)) > 11


def test_weights_that_favour_a_few_rows(rng):
    x, y, w = np.arange(5000.0), rng.normal(size=5000), 0.5 ** np.arange(5000.0)
    model = gf.LinearRegression(gf.Polynomial(4)).fit(np.tile(x, 3)[:, None], np.tile(y, 3), np.tile(w, 3))
    assert exact.digits(coefficients(model), exact.least_squares(exact.powers(x[:200], 4), y[:200], w[:200])) > 12


def test_large_offset():
    x, y = 1.8e12 + np.arange(60.0)[:, None], 4 + np.arange(60) / 2
    model = gf.LinearRegression().fit(x, y)
    assert model.coef_[0] == 0.5
    assert_allclose(model.predict(x), y, rtol=1e-15)


def test_a_flag_beside_a_huge_column_is_kept(rng):
    X = np.column_stack([rng.normal(5e7, 1e7, 500), rng.integers(0, 2, 500)])
    assert_allclose(gf.LinearRegression().fit(X, X @ [2e-7, 3]).coef_, [2e-7, 3], rtol=1e-14)


def test_powers_of_years_that_fit_exactly():
    year = np.arange(1990, 2026)[:, None]
    y = np.polyval([1, 1, 1, 1, 1], (year[:, 0] - 2008) / 10)
    model = gf.LinearRegression(gf.Polynomial(4)).fit(year, y)
    assert model.coef_[-1] == pytest.approx(1e-4, rel=1e-13)
    assert model.score(year, y) == 1


def test_an_exact_float32_fit(rng):
    X = rng.integers(2000, 6000, (2_000_000, 2)).astype(np.float32)
    model = gf.LinearRegression().fit(X, 2 * X[:, 0] - X[:, 1] + 7)
    assert coefficients(model).tolist() == [7, 2, -1]
    assert model.noise_precision_ == np.inf


def test_fifty_million_float32_rows(rng):
    x = rng.normal(1000, 1, (997, 1)).astype(np.float32)
    y = (3 * x[:, 0] + rng.normal(size=997)).astype(np.float32)
    model = gf.LinearRegression().fit(np.tile(x, (50_200, 1)), np.tile(y, 50_200))
    assert model.moments_.n_samples == 997 * 50_200
    assert exact.digits(model.coef_, exact.least_squares(x, y)[1:]) > 14


@pytest.mark.parametrize("repeats", REPEATS)
@pytest.mark.parametrize("noise", [1e-3, 1e-5, 1e-9, 1e-13])
def test_a_near_perfect_fit_keeps_its_residual(noise, repeats, rng):
    X = rng.normal(size=(200, 3))
    y = X @ [1, 2, 3] + rng.normal(0, noise, 200)
    residuals = exact.with_constant(X) @ exact.least_squares(X, y) - exact.fractions(y)
    expected = float(200 / (residuals @ residuals))
    assert fit(X, y, repeats).noise_precision_ == pytest.approx(expected, rel=1e-9 if noise > 1e-10 else 1e-4)


@pytest.mark.parametrize("make", [gf.LinearRegression, gf.Ridge, gf.BayesianRegression])
@pytest.mark.parametrize(("n_columns", "signal"), [(1, 1), (8, 0), (8, 30), (100, 1), (250, 1)])
def test_ordinary_data_is_read_once(make, n_columns, signal, rng):
    X = rng.normal(100, 3, (40_000, n_columns)) + rng.normal(size=(40_000, 1))
    assert passes_of(make(), X, signal * X @ rng.normal(size=n_columns) + rng.normal(size=40_000)) == ["fast"]


def test_each_accuracy_does_what_it_says(rng):
    x, y = rng.uniform(1, 2, 100), rng.normal(size=100)
    X = np.vander(x, 6)[:, :-1]
    repeated = np.repeat(X, 1000, axis=0), np.repeat(y, 1000)
    with pytest.warns(gf.AccuracyWarning, match='only . correct digits.*accuracy="extended"'):
        assert passes_of(gf.LinearRegression(accuracy="fast"), *repeated) == ["fast"]
    for accuracy, passes in (("extended", ["extended"]), ("auto", ["fast", "extended"])):
        model = gf.LinearRegression(accuracy=accuracy)
        assert passes_of(model, *repeated) == passes
        assert exact.digits(coefficients(model), exact.least_squares(X, y)) > 14
    with pytest.warns(gf.AccuracyWarning, match='accuracy="extended"'):
        gf.LinearRegression().fit_moments(gf.accumulate(X, y, accuracy="fast"))
    assert gf.accumulate(np.tile(X, (1000, 1)), np.tile(y, 1000)).accuracy == "extended"


def test_moderate_conditioning_costs_one_cheap_pass(rng):
    x = rng.uniform(-1, 1, 200)
    y = np.sin(3 * x) + rng.normal(0, 0.1, 200)
    model = gf.LinearRegression(gf.Polynomial(9))
    assert passes_of(model, np.repeat(x, 500)[:, None], np.repeat(y, 500)) == ["fast", "residuals"]
    found = coefficients(model)
    assert_allclose(found, exact.least_squares(exact.powers(x, 9), y).astype(float), atol=1e-12)


def least_norm(X, y):
    coef = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    return np.append(y.mean() - X.mean(axis=0) @ coef, coef)


@pytest.mark.parametrize("n_rows", [60, 30_000])
def test_a_full_set_of_dummies(n_rows, rng):
    X = np.column_stack([rng.normal(size=n_rows), np.eye(3)[np.arange(n_rows) % 3], rng.normal(size=n_rows)])
    y = X @ np.arange(5) + rng.normal(size=n_rows)
    model = gf.LinearRegression()
    with pytest.warns(gf.RankWarning, match=r"constant: x1, x2, x3\. "):
        passes_made = passes_of(model, X, y)
    assert model.rank_ == 4
    assert_allclose(coefficients(model), least_norm(X, y), atol=1e-12)
    assert passes_made == (["extended"] if n_rows < 100 else ["fast", "residuals"])
    without = gf.LinearRegression(fit_intercept=False).fit(X, y)
    assert_allclose(without.coef_, np.linalg.lstsq(X, y)[0], atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [200, 20_000])
def test_celsius_and_fahrenheit_are_one_column_on_every_seed(dtype, n_rows):
    for seed in range(60):
        celsius = np.random.default_rng(seed).normal(15, 8, n_rows).astype(dtype)
        with pytest.warns(gf.RankWarning, match="x0, x1"):
            model = gf.LinearRegression().fit(np.column_stack([celsius, celsius * 9 / 5 + 32]), np.sin(celsius))
        assert model.rank_ == 1
        assert model.coef_[1] / model.coef_[0] == pytest.approx(1.8, rel=1e-5)


@pytest.mark.parametrize("repeats", REPEATS)
@pytest.mark.parametrize("gap", [1e-5, 1e-7, 1e-9])
def test_a_nearly_collinear_column_is_kept(gap, repeats, rng):
    x, y = rng.normal(size=100), rng.normal(size=100)
    X = np.column_stack([x, x + gap * rng.normal(size=100)])
    model = fit(X, y, repeats)
    assert model.rank_ == 2
    assert exact.digits(coefficients(model), exact.least_squares(X, y)) > 11


def test_a_duplicate_does_not_disturb_a_tiny_column(rng):
    x, tiny, y = rng.normal(size=(3, 50)) * [[1e6], [1e-12], [1]]
    with pytest.warns(gf.RankWarning, match=r"x0, x2\. "):
        model = gf.LinearRegression().fit(np.column_stack([x, tiny, x / 3]), y)
    _, whole, own = exact.least_squares(np.column_stack([x, tiny]), y).astype(float)
    assert_allclose(model.coef_, [0.9 * whole, own, 0.3 * whole], rtol=1e-12)


@pytest.mark.parametrize("shape", [(1, 3), (5, 12), (40, 300), (30, 2000)])
def test_fewer_rows_than_columns(shape, rng):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    with pytest.warns(gf.RankWarning):
        model = gf.LinearRegression().fit(X, y)
    assert model.rank_ == shape[0] - 1
    assert_allclose(coefficients(model), least_norm(X, y), atol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scale", [None, "standard", "range"])
def test_a_constant_column_gets_nothing(weighted, scale, rng):
    X, y, w = (
        np.c_[np.full(101, 0.1), rng.normal(size=101)],
        rng.normal(size=101),
        rng.random(101) if weighted else None,
    )
    with pytest.warns(gf.RankWarning, match=r": x0\. "):
        assert gf.LinearRegression().fit(X, y, w).coef_[0] == 0
    for model in (gf.Ridge(scale=scale), gf.BayesianRegression(scale=scale)):
        assert model.fit(X, y, w).coef_[0] == 0
    X[::2, 0] = np.nextafter(0.1, 1)
    assert abs(gf.Ridge(scale=scale).fit(X, y, w).coef_[0]) < 1e-15
    if scale:
        assert gf.GradientDescentRegressor(scale=scale).fit(X, y, w).coef_[0] == 0


def test_the_square_of_a_flag_shares_its_coefficient(rng):
    flag, y = rng.integers(0, 2, (50, 1)), rng.normal(size=50)
    with pytest.warns(gf.RankWarning, match=r"x0, x0\^2"):
        model = gf.LinearRegression(gf.Polynomial(2)).fit(flag, y)
    assert_allclose(coefficients(model), least_norm(np.hstack([flag, flag]), y), atol=1e-14)


@pytest.mark.parametrize(
    ("spread", "expected"), [(0.1, ["fast"]), (0.01, ["fast", "residuals"]), (0.001, ["extended"])]
)
def test_a_sample_picks_the_cheapest_passes_that_keep_ten_digits(spread, expected, rng):
    X = rng.normal(size=(150, 1)) + spread * rng.normal(size=(150, 30))
    y = X @ rng.normal(size=30) + rng.normal(size=150)
    model = gf.LinearRegression()
    assert passes_of(model, np.tile(X, (1499, 1)), np.tile(y, 1499)) == expected
    exact_fit = exact.least_squares(X, y).astype(float)
    assert_allclose(coefficients(model), exact_fit, rtol=0, atol=1e-10 * abs(exact_fit).max())
