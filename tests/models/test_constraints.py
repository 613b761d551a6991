"""`bounds` and `constraints`, against SciPy, exact arithmetic and the conditions for a minimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import gramfit as gf
from tests import exact


@pytest.fixture
def data(rng):
    X = rng.normal(size=(300, 8)) + rng.normal(size=(300, 1)) + 5
    return X, X @ [0.7, 0.5, 0.1, -0.3, 0.2, 0, 0.05, -0.1] + rng.normal(size=300)


def assert_optimal(model, X, y, lower, upper, A, b, alpha=0.0):
    """Minus the gradient is a sum of the equalities' rows and of the outward normals of the bounds that hold."""
    coef, residuals = model.coef_, y - model.predict(X)
    assert (lower <= coef).all() and (coef <= upper).all()
    assert_allclose(A @ coef, b, atol=1e-12 * (1 + np.abs(A) @ np.abs(coef)).max(initial=1))
    assert not model.fit_intercept or abs(residuals.mean()) < 1e-10
    pulls, units = X.T @ residuals - alpha * coef, np.eye(len(coef))
    normals = np.vstack([A, -A, -units[coef - lower < 1e-13], units[upper - coef < 1e-13], 0 * units[:1]])
    assert optimize.nnls(normals.T, pulls, maxiter=10_000)[1] < 1e-9 * np.linalg.norm(X) * (1 + np.linalg.norm(y))


@pytest.mark.parametrize("bounds", [(0, 0.4), (None, 0.1), ([0, 0, 0.3, None, 0, 0, 0, 0], np.arange(8) / 10 + 0.2)])
@pytest.mark.parametrize("alpha", [0, 100])
def test_bounds_equal_scipy(data, bounds, alpha):
    X, y = data
    model = (gf.Ridge(alpha, bounds=bounds) if alpha else gf.LinearRegression(bounds=bounds)).fit(X, y)
    box = np.nan_to_num(np.array(bounds[0], float), nan=-np.inf), bounds[1]
    design = np.vstack([X - X.mean(axis=0), np.sqrt(alpha) * np.eye(8)])
    expected = optimize.lsq_linear(design, np.r_[y - y.mean(), np.zeros(8)], box, method="bvls", tol=1e-14).x
    assert_allclose(model.coef_, expected, atol=1e-11)
    assert model.intercept_ == pytest.approx(np.mean(y - X @ expected), abs=1e-10)


def test_portfolio_weights_from_parts_and_from_a_file(data, tmp_path):
    X, y = data
    options = {"bounds": (0, 0.4), "constraints": (np.ones(8), 1), "fit_intercept": False}
    model = gf.LinearRegression(**options).fit(X, y)
    assert_optimal(model, X, y, 0, 0.4, np.ones((1, 8)), 1)
    total = optimize.LinearConstraint(np.ones(8), 1, 1)
    peer = optimize.minimize(
        lambda w: np.mean((y - X @ w) ** 2), np.full(8, 1 / 8), bounds=[(0, 0.4)] * 8, constraints=total, tol=1e-14
    )
    assert_allclose(model.coef_, peer.x, atol=1e-6)
    assert model.noise_precision_ == pytest.approx(1 / peer.fun)
    gf.LinearRegression(**options).partial_fit(X[:100], y[:100]).save(tmp_path / "model")
    assert_allclose(gf.load(tmp_path / "model").partial_fit(X[100:], y[100:]).coef_, model.coef_, atol=1e-12)
    for call in model.summary, lambda: model.predict_interval(X):
        with pytest.raises(ValueError, match="bounded or constrained"):
            call()


@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
@pytest.mark.parametrize("seed", [*range(60), 196, 1604, 2623])
def test_random_problems_with_ties_and_redundant_constraints(seed):
    rng = np.random.default_rng(seed)
    n, p, m = rng.choice([5, 40]), rng.integers(1, 12), rng.integers(0, 4)
    X, y, alpha = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)), 3 * rng.normal(size=n), rng.choice([0, 0, 2.0])
    lower, upper = rng.choice([-np.inf, 0, 0, -1], p), rng.choice([np.inf, 0, 1, 1], p)
    A = rng.integers(-1, 2, (m, p)) * rng.choice([1, 0.1], (m, 1))
    A = np.vstack([A, rng.integers(-2, 3, (2, m)) @ A])
    b = A @ np.clip(rng.integers(-2, 3, p) / 2, lower, upper) + (rng.random() < 0.2) * rng.integers(0, 3, m + 2)
    model = gf.Ridge(alpha, bounds=(lower, upper), constraints=(A, b), fit_intercept=bool(seed % 2))
    if optimize.linprog(np.zeros(p), A_eq=A, b_eq=b, bounds=np.c_[lower, upper]).success:
        assert_optimal(model.fit(X, y), X, y, lower, upper, A, b, alpha)
    else:
        with pytest.raises(ValueError, match="cannot be met"):
            model.fit(X, y)


def test_an_offset_polynomial_keeps_its_digits(rng):
    t, y = 2000 + 20 * rng.random((60, 1)), rng.normal(size=60)
    powers = exact.powers(t, 4)
    top = float(exact.least_squares(powers, y)[-1])
    limit = top - abs(top) / 2
    model = gf.LinearRegression(gf.Polynomial(4), bounds=(None, [None, None, None, limit])).fit(t, y)
    expected = exact.least_squares(
        powers[:, :3], exact.fractions(y) - powers[:, 3] * exact.fractions(np.array([limit]))[0]
    )
    assert model.coef_[3] == limit and exact.digits(np.r_[model.intercept_, model.coef_[:3]], expected) > 10


@pytest.mark.parametrize(
    "options",
    [{"prior_mean": 0.2}, {"scale": "standard", "penalize_intercept": True}, {"penalize_intercept": True}],
    ids=str,
)
def test_with_ridges_other_options(data, options):
    X, y = data
    center, scale = (X.mean(axis=0), X.std(axis=0)) if "scale" in options else (np.zeros(8), np.ones(8))
    penalty = np.vstack([np.r_[1, center] * options.get("penalize_intercept", 0), np.c_[np.zeros(8), np.diag(scale)]])
    design = np.vstack([np.c_[np.ones(300), X], 10 * penalty])
    sides = np.r_[y, 0, np.full(8, 10 * options.get("prior_mean", 0))]
    expected = optimize.lsq_linear(
        design, sides, (np.r_[-np.inf, np.full(8, 0.05)], np.r_[np.inf, np.full(8, 0.3)]), method="bvls", tol=1e-14
    ).x
    assert_allclose(exact.coefficients(gf.Ridge(100, bounds=(0.05, 0.3), **options).fit(X, y)), expected, atol=1e-10)


def test_each_target_has_the_limits_and_positive_adds_to_them(data):
    X, y = data
    Y, options = np.c_[y, -y], {"constraints": (np.ones((1, 8)), [1.0]), "positive": True}
    model = gf.LinearRegression(**options).fit(X, Y)
    for k in range(2):
        alone = gf.LinearRegression(**options).fit(X, Y[:, k])
        assert_optimal(alone, X, Y[:, k], 0, np.inf, np.ones((1, 8)), 1)
        assert_allclose(model.predict(X)[:, k], alone.predict(X), atol=1e-11)


def test_limits_that_leave_one_point(data):
    model = gf.LinearRegression(bounds=(0, 0.1), constraints=(np.ones(8), 0.8), fit_intercept=False).fit(*data)
    assert_allclose(model.coef_, 0.1, rtol=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"bounds": (0, 0.1), "constraints": (np.ones(8), 1)},
            r"cannot be met within the bounds.* is 0\.8, where b is 1",
        ),
        ({"constraints": (np.ones((2, 8)), [1, 1.000001])}, "cannot be met: they contradict"),
        ({"bounds": (1, 0)}, "cannot be met: 'x0'"),
        ({"bounds": (-2, -1), "positive": True}, "cannot be met"),
        ({"bounds": [(0, 1)] * 8}, "must be a pair"),
        ({"bounds": ([0, 0], 1)}, "8 numbers"),
        ({"bounds": (np.nan, 1)}, "8 numbers"),
        ({"constraints": (np.ones(7), 1)}, "8 columns"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(data, options, message):
    model = gf.Ridge().fit(*data)
    before = model.coef_.copy()
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).partial_fit(*data)
    assert_array_equal(model.coef_, before)
