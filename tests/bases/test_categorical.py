import datetime
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder

import gramfit as gf

COLUMNS = {
    "pandas": lambda values: pd.DataFrame({"c": values}),
    "object": lambda values: pd.DataFrame({"c": pd.Series(values, dtype=object)}),
    "category": lambda values: pd.DataFrame({"c": pd.Categorical(values)}),
    "pandas-arrow": lambda values: pa.table({"c": values}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda values: pl.DataFrame({"c": values}),
    "arrow": lambda values: pa.table({"c": values}),
    "dictionary": lambda values: pa.concat_tables(
        pa.table({"c": pa.array(values)[part].dictionary_encode()}) for part in (slice(2), slice(2, None))
    ),
}
LEVELS = {
    "text": ["Zug", "a b", "é"],
    "integers": [-1, 9, 10],
    "identifiers": [2**60, 2**60 + 1, 2**60 + 2],
    "floats": [0.5, 2.5, 10.25],
    "booleans": [False, True],
    "times": [datetime.datetime(2020, 1, day) for day in (1, 2, 3)],
}


@pytest.fixture(params=COLUMNS)
def column(request):
    return COLUMNS[request.param]


@pytest.fixture
def trips(rng):
    X = pd.DataFrame({"km": rng.random(300), "city": rng.choice(["Oslo", "Lima", "Bern"], 300)})
    X["day"] = rng.choice([2, 10, 7], 300)
    return X, X.km + (X.city == "Lima") + X.day / 9 + rng.normal(size=300)


BASIS = gf.Categorical(["city", "day"]) + gf.Linear("km")


@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
def test_an_indicator_per_level_in_sorted_order_from_any_library(column, levels):
    codes = np.array([1, 0, 1, 2, 0]) % len(levels)
    values = [levels[code] for code in codes]
    basis = gf.Categorical("c", drop=None).fit(column(values))
    assert list(basis.get_feature_names_out()) == [f"c_{level}" for level in levels]
    for other in COLUMNS.values():
        assert_array_equal(basis.transform(other(values)), np.eye(len(levels))[codes])


def test_polars_own_categories_and_unused_ones():
    for dtype in pl.Categorical, pl.Enum(["z", "unused", "a"]):
        assert gf.Categorical("c").fit(pl.DataFrame({"c": ["z", "a"]}, schema={"c": dtype})).levels_ == [["a", "z"]]


def test_arrays_and_lists_of_mixed_columns():
    rows, y = [["a", 1], ["b", 2], ["a", 4], ["b", 3]], [2, 9, 8, 11]
    for X in rows, np.array(rows, dtype=object):
        assert_allclose(gf.LinearRegression(gf.Categorical(0) + gf.Linear(1)).fit(X, y).coef_, [5, 2])


def test_the_fit_is_that_of_a_formula(trips):
    X, y = trips
    expected = smf.ols("y ~ C(city) + C(day) + km", X.assign(y=y)).fit(cov_type="HC1")
    model = gf.LinearRegression(BASIS).fit(X, y)
    summary = model.summary(X, y, cov="HC1")
    assert list(summary.names) == ["intercept", "city_Lima", "city_Oslo", "day_7", "day_10", "km"]
    assert_allclose([summary.coef, summary.std_err], [expected.params, expected.bse], rtol=1e-9)
    assert_allclose(model.predict(X), expected.fittedvalues, rtol=1e-9)


@pytest.mark.parametrize("drop", ["first", None])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (gf.Ridge(3.0), linear_model.Ridge(3.0)),
        (gf.Ridge(3.0, fit_intercept=False), linear_model.Ridge(3.0, fit_intercept=False)),
        (gf.RidgeCV([0.1, 9, 99]), linear_model.RidgeCV([0.1, 9, 99])),
        (gf.ElasticNetCV(alphas=5), linear_model.ElasticNetCV(alphas=5, tol=1e-13, max_iter=10**5)),
    ],
)
def test_penalties_are_those_of_one_hot_columns(trips, drop, ours, theirs):
    X, y = trips
    theirs.fit(OneHotEncoder(drop=drop, sparse_output=False).fit_transform(X[["city", "day"]]), y)
    ours.set_params(basis=gf.Categorical(["city", "day"], drop=drop)).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)


def test_levels_may_first_appear_in_any_batch(trips):
    X, y = trips
    expected = smf.ols("y ~ C(city) + C(day) + km", X.assign(y=y)).fit().params[1:]
    for cities in itertools.permutations(["Bern", "Lima", "Oslo"]):
        batches = [(X[X.city == city], y[X.city == city]) for city in cities]
        moments = sum(gf.accumulate(*batch, basis=BASIS) for batch in [(X[:0], y[:0]), *batches])
        assert_allclose(gf.LinearRegression().fit_moments(moments).coef_, expected, rtol=1e-9)
        model = gf.Ridge(1e-12, basis=BASIS, scale="range")
        for batch in batches:
            model.partial_fit(*batch)
        assert_allclose(model.coef_, expected, rtol=1e-8)


def test_a_level_that_is_in_only_one_fold(trips):
    X, y = trips
    X.loc[4, "city"] = "Accra"
    folds = gf.accumulate(X, y, basis=gf.Categorical("city"), folds=3)
    for k, fold in enumerate(folds):
        assert_allclose(fold.mean, [(X.city[k::3] == city).mean() for city in ("Bern", "Lima", "Oslo")])


def test_an_unseen_level_is_an_error(column):
    model = gf.Ridge(basis=gf.Categorical("c")).fit(column(["a", "b", "a"]), [1, 2, 3])
    with pytest.raises(ValueError, match="unseen level 'q' at row 2, column 'c'"):
        model.predict(column(["a", "b", "q"]))


@pytest.mark.parametrize("levels", [["a", "b"], [3, 4], [False, True]], ids=str)
def test_a_null_is_an_error_unless_its_row_has_no_weight(column, levels):
    X, y = column([*levels, None, levels[0]]), [1, 5, 99, 3]
    model = gf.LinearRegression(gf.Categorical("c"))
    with pytest.raises(ValueError, match=r"missing value .* at row 2, column 'c'"):
        model.fit(X, y)
    assert_allclose(model.fit(X, y, [1, 1, 0, 1]).predict(column(levels * 2)), [2, 5, 2, 5])


def test_a_column_of_only_nulls_is_an_error(column):
    with pytest.raises(ValueError, match=r"missing value .* at row 0, column 'c'"):
        gf.accumulate(column(["a", None, None, None])[1:], [1, 2, 3], basis=gf.Categorical("c"))


def test_a_level_of_rows_without_weight_does_not_exist(column):
    assert gf.accumulate(column(list("abc")), [1, 2, 3], [0, 1, 1], basis=gf.Categorical("c")).feature_names == ["c_c"]


def test_booleans_and_numbers_of_equal_value_do_not_share_a_cache():
    for levels in [False, True], [0, 1], [False, True]:
        model = gf.LinearRegression(gf.Categorical(0)).fit(np.array([levels * 2]).T, [1, 5, 3, 5])
        assert (model.moments_.feature_names, model.coef_) == ([f"x0_{levels[1]}"], pytest.approx([3]))


def test_different_choices_of_drop_do_not_merge(trips):
    with pytest.raises(ValueError, match="features differ: city_Lima, city_Oslo against city_Bern"):
        sum(gf.accumulate(*trips, basis=gf.Categorical("city", drop=drop)) for drop in ("first", None))


def test_a_column_of_identifiers_is_refused_by_name():
    X = pd.DataFrame({"id": np.arange(400_000)})
    with pytest.raises(ValueError, match="'id' alone has 400,000 levels"):
        gf.LinearRegression(gf.Categorical("id")).fit(X, X.id)


def test_true_and_one_are_one_level():
    flags, numbers = np.array([[False], [True]] * 2), np.array([[0], [1], [2], [2]])
    parts = [gf.accumulate(X, 3.0 * X[:, 0], basis=gf.Categorical(0)) for X in (flags, numbers)]
    for total in (parts[0] + parts[1], parts[1] + parts[0]):
        assert total.feature_names == ["x0_1", "x0_2"]
        assert_allclose(gf.LinearRegression().fit_moments(total).predict(flags), [0, 3, 0, 3], atol=1e-12)
    assert_allclose(gf.LinearRegression().fit_moments(parts[0]).predict(numbers[:2]), [0, 3], atol=1e-12)
