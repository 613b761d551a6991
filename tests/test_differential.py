"""Every fit is right to ten digits or warns, whichever way it is asked for."""

import collections
from fractions import Fraction

import numpy as np
import pytest

import gramfit as gf
from tests.differential import (
    KEYED_WAYS,
    WAYS,
    Answer,
    Case,
    absorbed,
    answer_to,
    conjugate_gradients,
    errors_of,
    few_features,
    lopsided,
    lopsided_wide,
    random_case,
    verdict,
    working_set,
)
from tests.exact import fractions


def test_random_fits_are_right_or_warn_and_seldom_warn():
    verdicts = {seed: verdict(random_case(seed)) for seed in range(300)}
    assert not {seed: found for seed, found in verdicts.items() if found not in ("right", "warned")}
    assert collections.Counter(verdicts.values())["warned"] < 45  # a fifth of the cases ask for accuracy="fast"


@pytest.mark.parametrize(
    ("family", "count"),
    [
        pytest.param(lambda rng: lopsided(rng, KEYED_WAYS), 300, id="groups and windows"),
        pytest.param(lambda rng: lopsided(rng, WAYS), 300, id="estimators"),
        pytest.param(lambda rng: absorbed(rng, lopsided), 150, id="absorbed"),
        pytest.param(lopsided_wide, 30, id="wide"),
    ],
)
def test_a_weak_signal_or_a_far_outlier_of_little_weight(family, count):
    verdicts = {seed: verdict(family(np.random.default_rng(seed))) for seed in range(count)}
    assert not {seed: found for seed, found in verdicts.items() if found not in ("right", "warned")}
    assert collections.Counter(verdicts.values())["warned"] < count / 5


@pytest.mark.parametrize("way", ["groups", "group moments", "window"])
@pytest.mark.parametrize("alpha", [0.0, 1e9])
@pytest.mark.parametrize("row", [0, -1])
def test_a_sentinel_that_its_weight_mutes_costs_no_digits(rng, way, alpha, row):
    X, weights = rng.normal(size=(20, 2)), np.ones(20)
    y = X @ [1, 2] + rng.normal(size=20)
    y[row], weights[row] = 999_999_999, 1e-18
    assert verdict(Case(X, y, weights, 30, way, alpha)) == "right"


@pytest.mark.parametrize("way", ["ridge", "lstsq", "bayesian", "moments"])
@pytest.mark.parametrize("seed", range(6))
def test_a_strong_penalty_does_not_hide_a_weak_signal(way, seed):
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(20, 2)), rng.normal(size=20)
    design = np.column_stack([np.ones(20), X])
    y = noise - design @ np.linalg.lstsq(design, noise)[0] + 1e-9 * X.sum(axis=1)
    assert verdict(Case(X, y, None, 3000, way, 1e20)) in ("right", "warned" if way == "moments" else "right")


@pytest.mark.parametrize("seed", range(6))
def test_a_penalty_that_dominates_is_no_reason_to_warn(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 4))
    assert verdict(Case(X, X.sum(axis=1) + rng.normal(size=30), None, 3000, "ridge", 1e38, accuracy="fast")) == "right"


@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
@pytest.mark.parametrize("cv", [2, None])
def test_cross_validation_of_columns_that_are_all_zero(rng, cv):
    y = rng.normal(size=50_000)
    model = gf.RidgeCV([0.0], cv=cv, fit_intercept=False).fit(np.zeros((50_000, 2)), y)
    assert not model.coef_.any()
    np.testing.assert_allclose(model.mse_path_.mean(), np.mean(y**2))


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(381, id="a bound that hides a dependence"),
        pytest.param(1159, id="a lasso of columns that differ by their rounding"),
        pytest.param(1393, id="wide rows that differ by their rounding"),
        pytest.param(5596, id="wide rows that cancel in the coefficients"),
        pytest.param(2219, id="a polynomial of a window far from zero"),
        pytest.param(9238, id="collinear columns in ols"),
        pytest.param(4812, id="a group with an outlier"),
    ],
)
def test_cases_that_lost_digits_in_silence(seed):
    assert verdict(random_case(seed)) in ("right", "warned")


@pytest.mark.parametrize(("way", "alpha"), [("elastic net", 0.0), ("lasso", 0.1), ("ridge", 1.0)])
def test_the_judge_fails_a_fit_that_leaves_features_out(rng, way, alpha):
    X = rng.normal(size=(30, 3))
    case = Case(X, X @ [1, 2, 3] + rng.normal(size=30), way=way, alpha=alpha)
    answer = answer_to(case)
    assert max(errors_of(case, answer).values()) <= 1
    for coef in (np.zeros(3), answer.coef * [0, 1, 1], answer.coef * (1 + 1e-9)):
        assert errors_of(case, Answer(coef, ridge=answer.ridge, lasso=answer.lasso))["coefficients"] > 1


def test_the_judge_finds_a_bound_that_should_not_hold(rng):
    X = rng.normal(size=(30, 2))
    case = Case(X, X @ [1, 2], intercept=False, bounds=(np.zeros(2), np.full(2, np.inf)))
    best_at_the_bound = np.array([0, np.linalg.lstsq(X[:, 1:], case.y)[0][0]])
    assert errors_of(case, Answer(best_at_the_bound))["coefficients"] > 1


@pytest.mark.parametrize(
    ("family", "seed", "expected"),
    [
        pytest.param(working_set, 356, "right", id="a column that is barely better than its near twin"),
        pytest.param(working_set, 483, "right", id="a lasso through the origin, far from it"),
        pytest.param(working_set, 2330, "right", id="coefficients that cancel in the predictions"),
        pytest.param(conjugate_gradients, 1005, "right", id="least squares through the origin, far from it"),
        pytest.param(working_set, 959, "warned", id="free columns that vary only by their rounding"),
    ],
)
def test_cases_from_the_rows_that_lost_digits_in_silence(family, seed, expected):
    assert verdict(family(np.random.default_rng(seed))) == expected


def test_a_second_read_of_long_sparse_columns():
    assert verdict(few_features(np.random.default_rng(9870))) == "right"


@pytest.mark.parametrize("seed", range(20, 32))
def test_collinear_columns_with_a_large_residual(seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(60, 8))
    assert verdict(Case(Z[:, :1] + 1e-7 * Z + 10, 100 * rng.normal(size=60), None, 2000, "ridge", 100.0)) == "right"


@pytest.mark.parametrize("way", ["least squares", "lstsq", "ridge", "elastic net", "moments"])
def test_an_outlier_among_offset_columns_without_an_intercept(way):
    Z = np.random.default_rng(1).normal(size=(16, 3))
    Z[8, 0] *= 1e8
    assert verdict(Case(Z + 1e9, Z @ [1, 2, 3], None, 25_000, way, intercept=False)) == "right"


@pytest.mark.parametrize("way", ["ridge", "bayesian", "elastic net", "moments", "ridge CV"])
@pytest.mark.parametrize(("alpha", "weight"), [(1e40, 1.0), (1.0, 1e-100)])
def test_a_penalty_that_dominates(rng, way, alpha, weight):
    x, y = 3 + rng.normal(0, 0.1, (30, 1)), 5 + rng.normal(size=30)
    assert verdict(Case(x, y, np.full(30, weight), 1, way, alpha, degree=2, intercept=False)) == "right"


@pytest.mark.parametrize("x_scale", [1e-157, 1.0, 1e150])
@pytest.mark.parametrize("y_scale", [1e-150, 1.0, 1e150])
@pytest.mark.parametrize("alpha", [0.1, 1e-160, 1e160])
def test_the_elastic_net_at_extreme_scales_is_right_or_says_why_not(rng, x_scale, y_scale, alpha):
    X = rng.normal(size=(40, 3))
    X, y = X * [x_scale, 1, 1 / x_scale], (X @ [1, 2, 3] + rng.normal(size=40)) * y_scale
    try:
        model = gf.ElasticNet(alpha).fit(X, y)
    except ValueError as error:
        assert "Rescale" in str(error)
        return
    # The optimality conditions, in exact arithmetic and with each column in its own units.
    X, y, coef = (fractions(each) for each in (X, y, model.coef_))
    X, y, half = X - X.mean(axis=0), y - y.mean(), Fraction(alpha) / 2
    pulls, sizes = X.T @ (y - X @ coef) / 40 - half * coef, np.abs(X).mean(axis=0) * np.abs(y).mean()
    excess = np.where(coef == 0, np.abs(pulls) - half, np.abs(pulls - half * np.sign(coef)))
    assert (excess <= sizes / 10**9 + half / 10**9).all()


def test_the_lasso_names_a_column_that_it_takes_for_rounding(rng):
    steps = rng.integers(2, size=200)
    X = np.column_stack([np.float32(2**27) + 16 * steps.astype(np.float32), np.ones(200, np.float32)])
    with pytest.warns(gf.RankWarning, match=r"constant: x0\."):
        gf.ElasticNet(0.01).fit(X, steps + rng.normal(0, 0.1, 200))
