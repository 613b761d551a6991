"""Columns and targets are found by name."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.compose import ColumnTransformer
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

import gramfit as gf

LIBRARIES = {
    "pandas": lambda d: d,
    "polars": pl.from_pandas,
    "arrow": lambda d: pa.Table.from_pandas(d, preserve_index=False),
    "dask": lambda d: dd.from_pandas(d, npartitions=3),
}


@pytest.fixture
def d(rng):
    a, b, w = rng.random((3, 60))
    sex = rng.choice(["f", "m"], 60)
    y = a - 2 * b + (sex == "m") + rng.normal(0, 0.1, 60)
    return pd.DataFrame({"y": y, "a": a, "sex": sex, "b": b, "w": w + 0.5, "g": np.arange(60) % 5})


def design(d):
    return np.column_stack([d.a, d.b, d.sex == "m"])


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_a_basis_that_names_its_columns_needs_only_those(d, convert, tmp_path):
    gf.LinearRegression(gf.Linear(["a", "b"]) + gf.Categorical("sex")).fit(d, d.y).save(tmp_path / "m")
    model, peer = gf.load(tmp_path / "m"), linear_model.LinearRegression().fit(design(d), d.y)
    new = convert(d[["sex", "b", "a"]].assign(note="x"))
    assert_allclose(np.asarray(model.predict(new)), peer.predict(design(d)))
    assert_allclose(model.score(new, d.y.to_numpy()), peer.score(design(d), d.y))
    assert_allclose(model.partial_fit(new, d.y.to_numpy()).coef_, peer.coef_)
    with pytest.raises(ValueError, match=r"needs the column 'sex'.*Did you mean 'Sex'"):
        model.predict(convert(d.rename(columns={"sex": "Sex"})))


def test_names_count_even_if_they_are_all_the_columns_and_without_them_the_order_does(d):
    named = gf.Ridge().fit_moments(gf.accumulate(d[["a", "b"]], d.y, basis=gf.Linear(["a", "b"])))
    assert_array_equal(named.predict(d[["b", "w", "a"]]), named.predict(d[["a", "b"]]))
    with pytest.raises(ValueError, match="same order"):
        gf.Ridge().fit(d[["a", "b"]], d.y).predict(d[["b", "a"]])


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize("basis", [None, gf.Polynomial(1)])
def test_weights_may_be_a_columns_name(d, convert, basis):
    model = gf.LinearRegression(basis).fit(convert(d[["a", "w", "b"]]), d.y.to_numpy(), "w")
    peer = linear_model.LinearRegression().fit(d[["a", "b"]], d.y, d.w)
    assert_allclose(model.predict(d[["a", "b"]]), peer.predict(d[["a", "b"]]))
    assert_allclose(model.score(d, d.y, "w"), peer.score(d[["a", "b"]], d.y, d.w))
    assert model.fit_moments(model.moments_).moments_.feature_names == ["a", "b"]


def test_groups_may_be_a_columns_name(d):
    X, keyed = d[["a", "b"]], d[["a", "g", "b"]]
    fits = gf.fit_groups(keyed, d.y, "g")
    assert_array_equal(fits.predict(d, "g"), gf.fit_groups(X, d.y, d.g).predict(X, d.g))
    assert_array_equal(gf.fit_rolling(keyed, d.y, groups="g").coef, gf.fit_rolling(X, d.y, groups=d.g).coef)
    ridge = gf.RidgeCV(cv=GroupKFold(3))
    assert_array_equal(ridge.fit(keyed, d.y, groups="g").mse_path_, ridge.fit(X, d.y, groups=d.g).mse_path_)
    model = gf.LinearRegression().fit(X, d.y)
    expected = model.summary(X, d.y, cov="cluster", groups=d.g).std_err
    assert_array_equal(model.summary(keyed, d.y, cov="cluster", groups="g").std_err, expected)
    with pytest.raises(ValueError, match=r"groups names the column 'G'.*Did you mean 'g'"):
        gf.fit_groups(keyed, d.y, "G")


@pytest.mark.parametrize("source", [*LIBRARIES, "csv", "parquet"])
def test_all_the_columns_are_all_but_the_text_that_a_categorical_names(d, source, tmp_path):
    basis, X = gf.Linear() + gf.Categorical("sex"), d[["a", "sex", "b"]]
    if source in LIBRARIES:
        moments = gf.accumulate(LIBRARIES[source](X), d.y.to_numpy(), basis=basis)
    else:
        getattr(X.assign(y=d.y), f"to_{source}")(tmp_path / f"d.{source}", index=False)
        moments = gf.scan(tmp_path / f"d.{source}", target="y", basis=basis)
    model = gf.LinearRegression(basis).fit_moments(moments)
    assert_allclose(model.coef_, linear_model.LinearRegression().fit(design(d), d.y).coef_)


def test_moments_add_whatever_columns_they_left_unused(d, tmp_path):
    d[:30].to_parquet(tmp_path / "d.parquet")
    basis = gf.Linear(["a", "b"]) + gf.Categorical("sex")
    wide = gf.scan(tmp_path / "d.parquet", target="y", basis=basis)
    narrow = gf.accumulate(d[30:][["sex", "b", "a"]], d.y[30:], basis=basis)
    peer = linear_model.LinearRegression().fit(design(d), d.y)
    for total in (wide + narrow, narrow + wide):
        assert_allclose(gf.LinearRegression().fit_moments(total).predict(d[["a", "b", "sex"]]), peer.predict(design(d)))
    d[["b", "sex", "a"]].to_csv(tmp_path / "new.csv", index=False)
    gf.score_files(gf.LinearRegression().fit_moments(wide + narrow), tmp_path / "new.csv", tmp_path / "out.csv")
    assert_allclose(pd.read_csv(tmp_path / "out.csv").iloc[:, 0], peer.predict(design(d)))


def test_targets_in_another_order_are_refused(d):
    X, Y = d[["a", "b"]], d[["y", "w"]]
    model, swapped = gf.LinearRegression().fit(X, Y), d[["w", "y"]]
    for call in (
        lambda: model.score(X, swapped),
        lambda: model.score(dd.from_pandas(X, 2), dd.from_pandas(swapped, 2)),
        lambda: model.summary(X, swapped, cov="HC1", target="y"),
        lambda: gf.rmse(Y, swapped),
    ):
        with pytest.raises(ValueError, match="targets differ"):
            call()
    assert model.score(X, Y.add_suffix("_test")) == model.score(X, Y)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_a_row_without_weight_is_left_out_of_a_score(d, convert):
    X, y, w = (np.array(each) for each in (d[["a", "b"]], d.y, d.w))
    model = gf.Ridge().fit(X, y)
    expected = r2_score(y[2:], model.predict(X[2:]), sample_weight=w[2:])
    X[0, 0], y[1], w[:2] = np.nan, np.nan, 0
    assert_allclose(model.score(convert(X), y, w), expected)


def test_routing_brings_groups_to_the_splitter(d):
    X, expected = d[["a", "b"]], gf.RidgeCV(cv=GroupKFold(3)).fit(d[["a", "b"]], d.y, groups=d.g)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(gf.RidgeCV(cv=GroupKFold(3))).fit(X, d.y, groups=d.g)
        assert not gf.RidgeCV(cv=3).get_metadata_routing().consumes("fit", ["groups"])
    assert_array_equal(pipeline[-1].mse_path_, expected.mse_path_)


def test_a_column_transformer_names_the_features_of_numbered_columns(rng):
    transformer = ColumnTransformer([("p", gf.Polynomial(2), [1])]).fit(pd.DataFrame(rng.random((9, 3))))
    assert transformer.get_feature_names_out().tolist() == ["p__x1", "p__x1^2"]


@pytest.mark.parametrize(
    ("start", "dtype"), [(2**62 + 50, "i8"), (2**63 - 100, "i8"), (-(2**63), "i8"), (2**64 - 100, "u8")]
)
def test_long_integers_in_a_sparse_matrix_keep_their_digits(start, dtype):
    steps, long = np.arange(100.0), np.array([start + k for k in range(100)], dtype)
    assert_allclose(gf.LinearRegression().fit(sparse.csr_array(long[:, None]), steps).coef_, [1], rtol=1e-12)
    assert_allclose(gf.LinearRegression().fit(sparse.csr_array(steps[:, None]), long).coef_, [1], rtol=1e-12)


def arrow_frames(array):
    table = pa.table({"x": array})
    return table, table.to_pandas(types_mapper=pd.ArrowDtype)


def test_decimals_are_correctly_rounded_and_whole_ones_are_exact(rng):
    values = [Decimal(int(k)).scaleb(-7) for k in rng.integers(10**17, size=400)]
    for frame in (*arrow_frames(pa.array(values, pa.decimal128(20, 7))), pl.DataFrame({"x": values})):
        assert gf.Linear().fit_transform(frame)[:, 0].tolist() == list(map(float, values))
    whole = [2**62 + k for k in range(100)]
    frames = *arrow_frames(pa.array(whole, pa.decimal128(20))), pl.DataFrame({"x": pl.Series(whole, dtype=pl.Int128)})
    for frame in frames:
        assert_allclose(gf.lstsq(frame, np.arange(100.0))[0], [1], rtol=1e-12)


def test_arrow_views_runs_and_narrow_dictionaries_are_read():
    y, runs = np.array([1.0, 1, 3, 3]), pa.RunEndEncodedArray.from_arrays
    for frame in arrow_frames(runs([2, 4], [0.0, 1.0])):
        assert_allclose(gf.lstsq(frame, y)[0], [2])
    for array in (pa.array(list("aabb"), pa.string_view()), runs([2, 4], ["a", "b"])):
        for frame in arrow_frames(array):
            assert_allclose(gf.LinearRegression(gf.Categorical("x")).fit(frame, y).coef_, [2])
    codes = pa.array(range(100), pa.int8())
    chunks = [pa.DictionaryArray.from_arrays(codes, [f"{letter}{k}" for k in range(100)]) for letter in "ab"]
    assert gf.Categorical("x").fit_transform(pa.table({"x": pa.chunked_array(chunks)})).shape == (200, 199)


def test_a_target_that_is_named_in_an_arrow_table_keeps_its_name():
    table = pa.table({"x": [1.0, 2.0, 3.0, 4.0], "fare": [2.0, 4.5, 5.5, 8.0]})
    for rows in table, table.to_batches()[0]:
        assert repr(gf.LinearRegression().fit(rows, "fare").summary()).startswith("Least squares for fare")
