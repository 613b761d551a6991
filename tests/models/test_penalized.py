"""Ridge and Bayesian regression against exact arithmetic, textbook formulas and scikit-learn."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn import linear_model

import gramfit as gf
from tests import exact
from tests.exact import coefficients


@pytest.fixture
def data(rng):
    X = rng.normal([3, -1, 10], [1, 5, 0.2], (40, 3))
    return X, X @ [1, 0.2, -2] + rng.normal(size=40)


@pytest.mark.parametrize("scale", [None, "standard", "range"])
@pytest.mark.parametrize("penalize_intercept", [False, True])
def test_ridge_options_against_exact_arithmetic(scale, penalize_intercept, data, rng):
    (X, y), w, mean, factor = data, rng.random(40), np.array([0.5, -1, 2]), np.array([2, 0, 0.5])
    center = np.average(X, axis=0, weights=w) if scale else np.zeros(3)
    size = {None: np.ones(3), "standard": np.cov(X.T, aweights=w, ddof=0).diagonal() ** 0.5, "range": np.ptp(X, axis=0)}
    size = size[scale]
    penalty = 7 * np.append(penalize_intercept, factor)
    scaled = exact.least_squares((X - center) / size, y, w, penalty, np.append(0, mean * size)).astype(float)
    model = gf.Ridge(7, penalize_intercept=penalize_intercept, prior_mean=mean, penalty_factor=factor, scale=scale)
    expected = np.append(scaled[0] - scaled[1:] / size @ center, scaled[1:] / size)
    assert_allclose(coefficients(model.fit(X, y, w)), expected, rtol=0, atol=1e-11)


def test_a_prior_mean_for_the_intercept_and_for_each_target(data):
    X, y = data
    Y, means = np.column_stack([y, 1e3 - y]), np.arange(8.0).reshape(2, 4)
    model = gf.Ridge(3, penalize_intercept=True, prior_mean=means).fit(X, Y)
    for k in range(2):
        expected = exact.least_squares(X, Y[:, k], penalty=3, mean=means[k])
        assert exact.digits([model.intercept_[k], *model.coef_[k]], expected) > 13


@pytest.mark.parametrize("x", [np.arange(1990, 2026), 1_700_000_000 + 3600 * np.arange(36)], ids=["years", "seconds"])
@pytest.mark.parametrize("intercept", ["free", "penalised", "none"])
@pytest.mark.parametrize("alpha", [1e-6, 1.0, 1e6])
def test_ridge_on_offset_powers(x, intercept, alpha, rng):
    y = np.sin(np.arange(36) / 6) + rng.normal(0, 0.1, 36)
    options = {"penalize_intercept": intercept == "penalised", "fit_intercept": intercept != "none"}
    model = gf.Ridge(alpha, basis=gf.Polynomial(5), **options).fit(x[:, None], y)
    design = exact.with_constant(exact.powers(x, 5))[:, intercept == "none" :]
    penalty = [0 if intercept == "free" else alpha] + [alpha] * (design.shape[1] - 1)
    expected = exact.least_squares(design, y, penalty=penalty, intercept=False)
    assert_allclose(model.predict(x[:, None]), (design @ expected).astype(float), atol=1e-12)
    assert exact.digits(model.coef_[-2:], expected[-2:]) > 12


def textbook_posterior(design, y, prior, noise):
    covariance = np.linalg.inv(np.diag(prior) + noise * design.T @ design)
    return noise * covariance @ design.T @ y, covariance


@pytest.mark.parametrize("penalize_intercept", [False, True])
def test_the_posterior_is_the_textbook_one(penalize_intercept, data, rng):
    X, y = data
    model = gf.BayesianRegression(2.0, noise_precision=5.0, penalize_intercept=penalize_intercept).fit(X, y)
    mean, covariance = textbook_posterior(np.c_[np.ones(40), X], y, [2.0 * penalize_intercept, 2, 2, 2], 5.0)
    assert_allclose(coefficients(model), mean, rtol=1e-9)
    assert_allclose(model.covariance_, covariance, rtol=1e-9)
    assert_allclose(coefficients(gf.Ridge(0.4, penalize_intercept=penalize_intercept).fit(X, y)), mean, rtol=1e-9)

    queries = np.c_[np.ones(300), rng.normal(0, 10, (300, 3))]
    variance = ((queries @ covariance) * queries).sum(axis=1)
    assert_allclose(model.predict(queries[:, 1:], return_std=True)[1], np.sqrt(variance + 1 / 5), rtol=1e-9)
    assert_allclose(model.predict(queries[:1, 1:], return_std=True)[1], np.sqrt(variance[:1] + 1 / 5), rtol=1e-9)
    expected = stats.norm.interval(0.8, queries @ mean, np.sqrt(variance))
    assert_allclose(model.predict_interval(queries[:, 1:], level=0.8, kind="mean"), expected, rtol=1e-8)

    draws = model.sample_posterior(40_000, random_state=1)
    whitened = (draws - mean) @ np.linalg.cholesky(np.linalg.inv(covariance))
    assert_allclose(whitened.T @ whitened / len(draws), np.eye(4), atol=0.03)


def marginal(X, y, prior, noise, intercept_variance):
    covariance = np.eye(len(y)) / noise + X @ X.T / prior + intercept_variance
    return stats.multivariate_normal(cov=covariance).logpdf(y)


def test_the_evidence_is_the_marginal_density(data):
    X, y = data
    model = gf.BayesianRegression(2.0, noise_precision=5.0, penalize_intercept=True)
    assert model.fit(X, y).log_evidence_ == pytest.approx(marginal(X, y, 2, 5, 0.5), rel=1e-11)
    flat = marginal(X, y, 2, 5, 1e7) + np.log(2 * np.pi * 1e7) / 2  # the limit of a wide prior, at density 1
    assert model.set_params(penalize_intercept=False).fit(X, y).log_evidence_ == pytest.approx(flat, abs=1e-4)


@pytest.mark.parametrize("given", [{}, {"prior_precision": 3.0}, {"noise_precision": 0.2}])
def test_learned_precisions_maximise_the_evidence(given, data):
    X, y = data
    model = gf.BayesianRegression(fit_intercept=False, **given).fit(X, y)

    def precisions(logs):
        return given.get("prior_precision", np.exp(logs[0])), given.get("noise_precision", np.exp(logs[1]))

    best = optimize.minimize(lambda logs: -marginal(X, y, *precisions(logs), 0), [0, 0], method="Nelder-Mead", tol=1e-9)
    assert_allclose([model.prior_precision_, model.noise_precision_], precisions(best.x), rtol=1e-4)
    assert model.log_evidence_ == pytest.approx(-best.fun, abs=1e-8)


def test_the_higher_of_two_evidence_peaks_is_found(rng):
    X = rng.normal(size=(200, 2)) * [1e7, 1]
    model = gf.BayesianRegression().fit(X, X @ [2e-7, 3] + rng.normal(0, 0.1, 200))
    assert_allclose(model.coef_, [2e-7, 3], rtol=0.02)


@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_learned_precisions_follow_the_units_of_y(unit, rng):
    X = rng.normal(size=(40, 2))
    y = X @ [1, 2] + rng.normal(size=40)
    a, b = gf.BayesianRegression().fit(X, y), gf.BayesianRegression().fit(X, y * unit)
    assert_allclose(b.coef_, a.coef_ * unit, rtol=1e-10)
    assert_allclose(b.predict(X, return_std=True), np.array(a.predict(X, return_std=True)) * unit, rtol=1e-9)


@pytest.mark.parametrize("y", [np.zeros(9), np.full(9, 0.1), 2.0 * np.arange(9)], ids=["zero", "constant", "exact"])
def test_degenerate_targets_give_finite_posteriors(y):
    model = gf.BayesianRegression().fit(np.arange(9.0)[:, None], y)
    mean, std = model.predict(np.arange(9.0)[:, None], return_std=True)
    assert_allclose(mean, y, atol=1e-12)
    assert (std < 1e-12).all()
    assert np.isfinite(model.log_evidence_)


def test_95_percent_intervals_cover_95_percent(rng):
    hits = []
    for _ in range(300):  # few rows, so that the coefficients' uncertainty matters as much as the noise
        X = rng.normal(size=(26, 3))
        y = rng.normal(0, 0.5**0.5) + X @ rng.normal(0, 0.5**0.5, 3) + rng.normal(0, 0.5, 26)
        model = gf.BayesianRegression(2.0, noise_precision=4.0, penalize_intercept=True).fit(X[:6], y[:6])
        lower, upper = model.predict_interval(X[6:])
        hits.append((lower < y[6:]) & (y[6:] < upper))
    assert np.mean(hits) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_on_many_columns_neither_changes_its_moments_nor_copies_them_for_a_penalty(fit_intercept, rng):
    X, y = rng.normal(size=(1500, 600)), rng.normal(size=1500)
    moments = gf.accumulate(X, y)
    for alpha in (500.0, 3.0):
        tracemalloc.start()
        model = gf.Ridge(alpha, fit_intercept=fit_intercept).fit_moments(moments)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert_allclose(model.coef_, linear_model.Ridge(alpha, fit_intercept=fit_intercept).fit(X, y).coef_, atol=1e-13)
    if fit_intercept:
        assert peak < 1.5 * 16 * 602**2  # the factor is one square of pairs


def test_wide_ridge_takes_megabytes(rng):
    X, Y, w = rng.normal(3, 1, (50, 20_000)), rng.normal(size=(50, 2)), rng.random(50)
    gf.Ridge().fit(X[:, :1500], Y)
    tracemalloc.start()
    model = gf.Ridge(10).fit(X, Y, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6
    peer = linear_model.Ridge(10).fit(X, Y, w)
    assert_allclose(model.coef_, peer.coef_, atol=1e-13)
    assert_allclose(model.predict(X + 1), peer.predict(X + 1), atol=1e-9)
    with pytest.raises(ValueError, match="without forming"):
        model.partial_fit(X, Y)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalize_intercept": True},
        {"penalize_intercept": True, "scale": "standard"},
        {"fit_intercept": False, "prior_mean": 0.1},
        {"penalty_factor": np.arange(1010) % 500, "scale": "range"},
    ],
)
def test_the_dual_equals_the_primal(options, rng):
    X, y, w = rng.normal(3, 1, (20, 1010)), rng.normal(size=20), rng.integers(0, 4, 20)
    y += 5 + X[:, 7]
    X[:, 7] = 1.7e9 + 1e7 * X[:, 7]
    X[3] = X[4]
    dual, primal = (gf.BayesianRegression(accuracy=each, **options).fit(X, y, w) for each in ("auto", "extended"))
    assert not hasattr(dual, "moments_")
    assert dual.log_evidence_ == pytest.approx(primal.log_evidence_, rel=1e-8)
    assert_allclose(dual.predict(X + 1, True), primal.predict(X + 1, True), rtol=1e-6)
    assert_allclose(dual.covariance_, primal.covariance_, atol=1e-6 * primal.covariance_[1:, 1:].max(), rtol=1e-6)
