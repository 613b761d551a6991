import datetime
import decimal
import itertools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gramfit as gf
from tests.sources.uses import USES, arrays, assert_same_use, least_squares, theta


def in_chunks(table):
    """Each column is cut at other rows, and one chunk is empty."""
    cuts = [[0, 0, len(table) // 2 + k, len(table) - 1, len(table)] for k in range(table.num_columns)]
    columns = [
        pa.chunked_array([column.chunk(0)[a:b] for a, b in itertools.pairwise(own)])
        for column, own in zip(table.columns, cuts, strict=True)
    ]
    return pa.table(columns, names=table.column_names)


LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas(
        types_mapper={pa.float64(): pd.Float64Dtype(), pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get
    ),
    "pandas-arrow": lambda table: in_chunks(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "polars-chunks": lambda table: pl.from_arrow(in_chunks(table), rechunk=False),
    "arrow": in_chunks,
    "record-batch": lambda table: table.to_batches()[0],
}
Y = np.array([1.0, 3, 4, 8, 9, 12])


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return lambda **columns: LIBRARIES[request.param](pa.table(columns))


@pytest.mark.parametrize("use", USES)
def test_every_use_gives_the_arrays_answer(frame, use):
    X, y, w, g = plain = arrays(34_000)
    beside = frame(y=y, w=w, g=g)
    assert_same_use(use, (frame(a=X[:, 0], b=X[:, 1], c=X[:, 2]), beside["y"], beside["w"], beside["g"]), plain)


def test_mini_batches_cross_chunks(frame):
    X, y, _, _ = arrays(34_000)
    fits = [
        gf.GradientDescentRegressor(0.1, batch_size=999, max_iter=2, tol=0, random_state=0).fit(data, y).coef_
        for data in (X, frame(a=X[:, 0], b=X[:, 1], c=X[:, 2]))
    ]
    assert_allclose(*fits, rtol=1e-10)


def test_columns_of_different_types(frame, rng):
    values = rng.integers(0, 100, (50, 6))
    types = [np.int8, np.uint16, np.int64, np.float32, np.float64]
    columns = {f"c{k}": values[:, k].astype(each) for k, each in enumerate(types)}
    columns |= {"flag": values[:, 5] > 50, "money": [decimal.Decimal(k * k) / 4 for k in range(50)]}
    X, y = np.column_stack([np.array(column, float) for column in columns.values()]), rng.normal(size=50)
    assert_allclose(theta(gf.LinearRegression().fit(frame(**columns), y)), least_squares(X, y), rtol=1e-9)


def test_long_integers_are_shifted_before_they_are_rounded(frame):
    k = np.arange(60)
    X = frame(nanoseconds=1_700_000_000_000_000_000 + k)
    model = gf.LinearRegression().fit(X, 4 + k / 2)
    assert model.coef_ == pytest.approx([0.5], rel=1e-13)
    assert_allclose(model.predict(X), 4 + k / 2, rtol=1e-13)


def test_no_matrix_is_built(frame, rng):
    X, y = frame(**{f"c{k}": rng.random(200_000) for k in range(8)}), rng.random(200_000)
    gf.LinearRegression().fit(X, y)
    tracemalloc.start()
    before = pa.total_allocated_bytes()
    gf.LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    tracemalloc.stop()
    assert peak < 200_000 * 8 * 8 / 4


def test_names_reach_the_model_the_basis_and_the_summary(frame, rng):
    X = frame(km=rng.random(20), note=["text"] * 20, hour=rng.random(20))
    model = gf.LinearRegression(gf.Polynomial(2, columns="hour") + gf.Linear("km"))
    model.fit(X, frame(fare=rng.random(20), tip=rng.random(20)))
    assert list(model.feature_names_in_) == ["km", "note", "hour"]
    summary = model.summary(target="tip")
    assert list(summary.names) == ["intercept", "hour", "hour^2", "km"]
    assert "tip" in str(summary)


@pytest.mark.parametrize("values", [[0.5, 1, 2, 3, None, 5], [0, 1, 2, 3, None, 5], [True, False] * 2 + [None, True]])
def test_a_null_is_named_unless_its_row_has_no_weight(frame, values):
    good, bad = frame(a=Y**2, b=Y**3), frame(a=Y**2, b=values)
    model = gf.LinearRegression().fit(good, Y)
    for call in (
        lambda: model.fit(bad, Y),
        lambda: model.predict(bad),
        lambda: model.fit(good, bad["b"]),
        lambda: model.fit(good, Y, bad["b"]),
    ):
        with pytest.raises(ValueError, match=r"NaN at row 4(, column 'b'|\.)"):
            call()
    kept = [0, 1, 2, 3, 5]
    expected = least_squares(np.column_stack([Y**2, np.array(values, float)])[kept], Y[kept])
    assert_allclose(theta(model.fit(bad, Y, np.arange(6) != 4)), expected, rtol=1e-9)


def test_a_null_in_a_later_chunk_has_its_own_row_number(frame):
    X = frame(a=pa.array(np.arange(40_000.0), mask=np.arange(40_000) == 39_000))
    for call in (gf.Ridge().fit, gf.RidgeCV(cv=3).fit, lambda X, y: gf.accumulate(X, y, folds=3)):
        with pytest.raises(ValueError, match="row 39000, column 'a'"):
            call(X, np.ones(40_000))


def test_text_and_times_are_refused_by_name(frame):
    with pytest.raises(ValueError, match="text 'n/a' at row 2, column 'km'"):
        gf.Ridge().fit(frame(km=["1", "2.5", "n/a", "4", "5", "6"]), Y)
    with pytest.raises(TypeError, match="column 'when' holds times"):
        gf.Ridge().fit(frame(when=[datetime.datetime(2020, 1, day) for day in range(1, 7)]), Y)


def test_reordered_columns_are_an_error(frame):
    model, swapped = gf.LinearRegression().fit(frame(a=Y**2, b=Y**3), Y), frame(b=Y**3, a=Y**2)
    for call in model.predict, model.predict_interval, model.basis_.transform, lambda X: model.partial_fit(X, Y):
        with pytest.raises(ValueError, match=r"Fitted on: a, b\. Given: b, a"):
            call(swapped)


@pytest.mark.parametrize(("fitted", "given"), [([0, 1], [1, 0]), ([1, 0], [0, 1]), ([1, 2], [0, 1]), ([2, 1], [1, 2])])
def test_numbered_columns_cannot_be_reordered_either(fitted, given):
    X = pd.DataFrame(Y[:, None] ** [2, 3, 4])
    with pytest.raises(ValueError, match="feature names should match"):
        gf.Ridge().fit(X[fitted], Y).predict(X[given])


def test_labels_that_are_also_the_names_of_methods():
    X = pd.DataFrame({"tocsr": Y**2, "collect": Y**3})
    y = pd.Series(Y, index=["chunks", "get_chunks", "tocsr", "a", "b", "c"])
    assert_allclose(theta(gf.LinearRegression().fit(X, y)), least_squares(X, Y), rtol=1e-9)


def test_no_rows_change_nothing(frame):
    X = frame(a=Y**2)
    model = gf.Ridge().fit(X, Y)
    assert model.partial_fit(X[:0], Y[:0]).moments_.n_samples == 6
    assert model.predict(X[:0]).shape == (0,)


def test_a_lazy_frame_is_sent_to_scan():
    with pytest.raises(TypeError, match=r"gramfit\.scan"):
        gf.Ridge().fit(pl.LazyFrame({"a": Y}), Y)
