"""What every estimator owes its callers: scikit-learn's conventions, and clear errors that lose nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gramfit as gf
from tests import exact

MODELS = [gf.LinearRegression, gf.Ridge, gf.BayesianRegression, gf.GradientDescentRegressor]
BASES = [gf.Linear(), gf.Polynomial(), gf.SquaredExponential(), gf.Function(np.tanh) + gf.Linear()]


@pytest.fixture
def data(rng):
    X = rng.normal(size=(30, 3))
    return X, X @ [1, 2, 3] + rng.normal(size=30)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [*(make() for make in MODELS), *BASES], ids=repr)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize("make", MODELS)
def test_pipelines_clones_and_pickles(make, data):
    X, y = data
    pipeline = make_pipeline(StandardScaler(), make(basis=gf.Polynomial(2) + gf.Function(np.tanh))).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(X), pipeline.predict(X))
    assert_array_equal(clone(pipeline).fit(X, y).predict(X), pipeline.predict(X))


def test_a_parallel_grid_search_reaches_into_the_basis(rng):
    x = rng.uniform(-2, 2, (200, 1))
    search = GridSearchCV(gf.Ridge(basis=gf.Polynomial()), {"basis__degree": [1, 3], "alpha": [1e-3, 1e3]}, n_jobs=2)
    assert search.fit(x, x[:, 0] ** 3).best_params_ == {"alpha": 1e-3, "basis__degree": 3}


@pytest.mark.parametrize("n_rows", [30, 20_000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_with_weights_and_several_targets(n_rows, fit_intercept, rng):
    X, Y, w = rng.normal(2, 1, (n_rows, 4)), rng.normal(5, 1, (n_rows, 3)), rng.random(n_rows)
    model = gf.LinearRegression(fit_intercept=fit_intercept).fit(X, Y, w)
    peer = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(X, Y, w)
    assert_allclose(model.predict(X), peer.predict(X), rtol=1e-12)
    assert_allclose(model.noise_precision_, w.sum() / (w @ (Y - peer.predict(X)) ** 2), rtol=1e-12)
    assert model.rank_ == 4


def test_the_condition_number_is_the_standardised_designs(data):
    X, y = data
    expected = np.linalg.cond(StandardScaler().fit_transform(X))
    assert gf.LinearRegression().fit(X * [1, 1e6, 1] + 100, y).condition_ == pytest.approx(expected)


def spoiled(array, index, value):
    result = array.astype(type(value) if isinstance(value, complex) else object if isinstance(value, str) else float)
    result[index] = value
    return result


BAD_INPUTS = {
    "X contains NaN at row 4, column 2": lambda X, y: (spoiled(X, (4, 2), np.nan), y),
    "X contains negative infinity at row 29, column 0": lambda X, y: (spoiled(X, (29, 0), -np.inf), y),
    "y contains infinity at row 7": lambda X, y: (X, spoiled(y, 7, np.inf)),
    "X has 30 rows and y has 29": lambda X, y: (X, y[1:]),
    "negative weight, -1.0, at row 3": lambda X, y: (X, y, spoiled(np.ones(30), 3, -1)),
    "sample_weight contains NaN at row 3": lambda X, y: (X, y, spoiled(np.ones(30), 3, np.nan)),
    r"sample_weight must have shape \(30,\)": lambda X, y: (X, y, np.ones(3)),
    "the text 'n/a' at row 5, column 1": lambda X, y: (spoiled(X, (5, 1), "n/a"), y),
    "Complex data not supported": lambda X, y: (spoiled(X, (5, 1), 1j), y),
    "y has a masked entry at row 5": lambda X, y: (X, np.ma.masked_equal(spoiled(y, 5, -9999), -9999)),
    "must be a 2D array": lambda X, y: (X[:, 0], y),
    "not a rectangular array": lambda X, y: ([[1, 2, 3], [4]], y[:2]),
}


@pytest.mark.parametrize("message", BAD_INPUTS)
@pytest.mark.parametrize("make", MODELS)
def test_bad_input_is_named_and_changes_nothing(make, message, data):
    model = make().fit(*data)
    before = dict(vars(model))
    for method in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match=message):
            method(*BAD_INPUTS[message](*data))
        assert vars(model).keys() == before.keys()
        assert all(value is before[key] for key, value in vars(model).items())


@pytest.mark.parametrize("make", MODELS)
def test_nothing_to_fit(make, data):
    X, y = data
    with pytest.raises(ValueError, match="no rows"):
        make().fit(X[:0], y[:0])
    with pytest.raises(ValueError, match="every sample_weight is zero"):
        make().fit(X, y, np.zeros(30))
    with pytest.raises(NotFittedError):
        make().predict(X)


@pytest.mark.parametrize("basis", [None, gf.Polynomial(2), gf.SquaredExponential(3), gf.Function(np.tanh)], ids=repr)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_deep_in_large_data_is_found(basis, value, rng):
    X, y = rng.normal(size=(150_000, 2)), np.zeros(150_000)
    model = gf.BayesianRegression(1.0, noise_precision=1.0, basis=basis).fit(X[:100], y[:100])
    X[140_001, 1] = value
    for call in (model.predict, lambda X: model.predict(X, True), lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="at row 140001, column 1"):
            call(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gf.Ridge(-1), "alpha must be a finite number of at least 0; got -1"),
        (gf.Ridge("big"), "alpha must be a finite number"),
        (gf.Ridge(scale="minmax"), "scale must be one of None, 'standard', 'range'"),
        (gf.Ridge(prior_mean=[1, 2]), "prior_mean must have 3 values"),
        (gf.Ridge(penalty_factor=[1, -1, 1]), "penalty_factor must be 3 numbers"),
        (gf.LinearRegression(accuracy="high"), "accuracy must be one of"),
        (gf.LinearRegression(n_threads=0), "n_threads must be an integer of at least 1"),
        (gf.LinearRegression(fit_intercept="no"), "fit_intercept must be True or False"),
        (gf.BayesianRegression(0.0), "prior_precision must be a finite number above 0"),
        (gf.GradientDescentRegressor("fast"), "learning_rate"),
        (gf.GradientDescentRegressor(batch_size=0.5), "batch_size must be an integer"),
    ],
)
def test_a_wrong_argument_is_named(model, message, data):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*data)


def test_other_columns_at_predict_time_are_an_error(data):
    X, y = data
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = gf.LinearRegression().fit(frame, y)
    with pytest.raises(ValueError, match=r"Fitted on: a, b, c\. Given: b, a, c"):
        model.predict(frame[["b", "a", "c"]])
    with pytest.raises(ValueError, match="X has 2 features, but LinearRegression is expecting 3"):
        model.predict(X[:, :2])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_a_warning_turned_into_an_error_changes_nothing(data):
    X, y = data
    model = gf.LinearRegression().fit(X, y)
    with pytest.raises(gf.RankWarning):  # the suite's settings make it an error
        model.fit(X[:, [0, 0]], y)
    assert model.n_features_in_ == 3


@pytest.mark.parametrize("make", MODELS)
def test_inputs_are_neither_written_to_nor_kept(make, rng):
    X, y, w = rng.normal(size=(5000, 3)), rng.normal(size=5000), rng.random(5000)
    copies = X.copy(), y.copy(), w.copy()
    assert len(pickle.dumps(make().fit(X, y, w))) < 8000
    for array, copy in zip((X, y, w), copies, strict=True):
        assert_array_equal(array, copy)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("estimator", [gf.LinearRegression, gf.Ridge])
def test_the_short_way_for_small_arrays_gives_a_whole_model(rng, estimator, fit_intercept):
    X = rng.normal(size=(60, 3)) * [1, 1e-6, 1e3] + [1e4, 0, 5]
    y = X @ [1, 1e6, 0] + rng.normal(size=60)
    short = estimator(fit_intercept=fit_intercept).fit(X[:40], y[:40])
    general = estimator(fit_intercept=fit_intercept).fit(X[:40], y[:40], np.ones(40))
    assert vars(short).keys() == vars(general).keys()
    np.testing.assert_allclose(short.predict(X), general.predict(X), rtol=1e-13)
    if estimator is gf.LinearRegression:
        np.testing.assert_allclose(short.summary().std_err, general.summary().std_err, rtol=1e-12)
    penalty = np.array([0, 1, 1, 1])[1 - fit_intercept :] * (estimator is gf.Ridge)
    expected = exact.least_squares(X, y, penalty=penalty, intercept=fit_intercept)
    assert exact.digits(exact.coefficients(short.partial_fit(X[40:], y[40:]))[1 - fit_intercept :], expected) > 13
