import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, metrics

import gramfit as gf
from tests.sources.uses import USES, arrays, assert_same_use, least_squares, theta


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}  # it serves HTTP regardless
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_the_cluster(client, in_this_thread):
    # By name, since a worker that is replaced inherits the configuration, and a client cannot be pickled.
    with client.as_current(), dask.config.set(scheduler="distributed"):
        yield


def as_arrays(X, y, w, g):
    """Every one is cut differently, X across its columns too."""
    return da.from_array(X, ((0, 400, 0, len(X) - 400), 2)), da.from_array(y, 333), w, da.from_array(g)


def as_frames(X, y, w, g):
    """Of unknown lengths, and the second partition is empty."""
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=w, g=g)
    frame = dd.from_map(lambda rows: table[rows], [slice(400), slice(0), slice(400, None)], meta=table[:0])
    return frame[list("abc")], frame.y, frame.w, frame.g


def as_sparse_chunks(X, y, w, g):
    return da.from_array(X, (400, 3)).map_blocks(sparse.csr_matrix), y, w, g


@pytest.mark.parametrize("convert", [as_arrays, as_frames, as_sparse_chunks])
@pytest.mark.parametrize("use", USES)
def test_every_use_gives_the_arrays_answer(use, convert):
    plain = arrays(1000)
    assert_same_use(use, convert(*plain), plain)


def holds_frame(value):
    return isinstance(value, pd.DataFrame) or (isinstance(value, list | tuple) and any(map(holds_frame, value)))


@pytest.mark.parametrize("use", ["bases", "return_std", "leave-one-out", "k-fold", "folds", "score", "log_likelihood"])
def test_worker_processes_give_it_too_and_send_no_rows_back(use, on_the_cluster, monkeypatch):
    gather = Client.gather

    def without_rows(*arguments, **options):
        results = gather(*arguments, **options)
        assert not holds_frame(results)
        return results

    monkeypatch.setattr(Client, "gather", without_rows)
    plain = arrays(1000)
    assert_same_use(use, as_frames(*plain), plain)


def test_levels_centres_and_functions_agree_across_workers(on_the_cluster, rng):
    table = pd.DataFrame({"x": np.linspace(0, 4, 300), "city": ["Oslo"] * 200 + ["Lima"] * 90 + ["Bern"] * 10})
    table["y"] = np.sin(table.x) + (table.city == "Lima") + rng.normal(size=300)
    frame = dd.from_pandas(table, npartitions=11)
    basis = gf.Categorical("city") + gf.SquaredExponential(2, columns="x") + gf.Function(lambda x: x**3, columns="x")
    model = gf.LinearRegression(basis).fit(frame[["x", "city"]], frame.y).partial_fit(table[["x", "city"]], table.y)
    expected = smf.ols("y ~ city + np.exp(-x**2 / 32) + np.exp(-(x - 4)**2 / 32) + I(x**3)", table).fit()
    assert_allclose(theta(model), expected.params, rtol=1e-8)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_worker_killed_in_the_middle_of_a_fit_changes_no_bit(client, on_the_cluster, tmp_path):
    X, y, _, _ = arrays(20_000)
    client.wait_for_workers(2)
    workers, marker = set(client.run(os.getpid).values()), tmp_path / "killed"

    def deadly(part, block_id=None):
        if block_id[0] == 9 and os.getpid() in workers and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    chunks = da.from_array(X, ((1000,) * 10 + (0,) + (1000,) * 10, 3))
    model = gf.LinearRegression().fit(chunks.map_blocks(deadly, meta=X[:0]), y)
    assert int(marker.read_text()) in workers - set(client.run(os.getpid).values())
    assert model.moments_.n_samples == 20_000
    assert_array_equal(theta(model), theta(gf.LinearRegression().fit(chunks, y)))
    assert_allclose(theta(model), least_squares(X, y), rtol=1e-10)


@pytest.fixture
def counted():
    """A frame of 9 partitions, its table, and the list of the partitions that have been read."""
    X, y, _, _ = arrays(45_000)
    table, reads = pd.DataFrame(X, columns=list("abc")).assign(y=y), []

    def read(k):
        reads.append(k)
        return table[5000 * k : 5000 * k + 5000]

    return dd.from_delayed([dask.delayed(read)(k) for k in range(9)], meta=table[:0]), table, reads


def test_folds_take_one_read_and_number_the_rows_across_partitions(counted):
    frame, table, reads = counted
    folds = gf.accumulate(frame[list("abc")], frame.y, folds=7, ranges=True)
    assert sorted(reads) == list(range(9))
    fold, alphas = np.arange(len(table)) % 7, [1e3, 10.0]
    X, y = table[list("abc")].to_numpy(), table.y.to_numpy()
    expected = [
        [
            metrics.mean_squared_error(y[test], linear_model.Ridge(alpha).fit(X[~test], y[~test]).predict(X[test]))
            for test in (fold == k for k in range(7))
        ]
        for alpha in alphas
    ]
    assert_allclose(gf.RidgeCV(alphas).fit_moments(folds).mse_path_, expected, rtol=1e-10)


def test_a_fit_is_one_read_and_predict_is_lazy(counted):
    frame, table, reads = counted
    model = gf.BayesianRegression().fit(frame[list("abc")], frame.y)
    mean, std = model.predict(frame[list("abc")], return_std=True)
    lower, _ = model.predict_interval(frame[list("abc")])
    assert all(isinstance(each, da.Array) for each in (mean, std, lower))
    assert sorted(reads) == list(range(9))
    assert_array_equal(frame.assign(mean=mean)["mean"].compute(), model.predict(table[list("abc")]))


def test_parquet_files_of_which_few_columns_are_read(tmp_path, rng):
    table = pd.DataFrame(rng.random((800, 12)), columns=list("abcdefghijky"))
    dd.from_pandas(table, npartitions=16).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), list("abcde")
    expected = linear_model.Ridge().fit(table[names], table.y, table.k)
    for X in frame[names], frame[names].values, frame[names].values.compute_chunk_sizes():
        for y in frame.y, frame.y.values, dd.read_parquet(tmp_path, columns=["y"]).y:
            assert_allclose(gf.Ridge().fit(X, y, frame.k).coef_, expected.coef_)
    predicted = gf.Ridge().fit(frame[names], frame.y, frame.k).predict(frame[names])
    assert_allclose(frame.assign(p=predicted).compute().p, expected.predict(table[names]))


def test_what_a_partition_sends_does_not_grow_with_its_rows():
    sizes = [len(pickle.dumps(gf.accumulate(*arrays(n)[:2], accuracy="fast"))) for n in (1000, 60_000)]
    assert sizes[0] == sizes[1] < 3000


def test_sorted_years_at_degree_four():
    years = np.repeat(np.arange(1990.0, 2026), 1000)
    t = (years - 2008) / 10
    X = da.from_array(years[:, None], (1000, 1))  # each partition is a constant
    model = gf.LinearRegression(gf.Polynomial(4)).fit(X, 1 + t + t**2 + t**3 + t**4)
    assert model.coef_[-1] == pytest.approx(1e-4, rel=1e-12)
    assert model.summary().residual_std < 1e-13


def test_scores_of_several_targets_one_of_them_constant(rng):
    X, y, w, _ = arrays(900)
    targets = np.column_stack([1e9 + y, np.full(900, 0.5), rng.random(900)])
    model = gf.Ridge().fit(X, targets + 0.1)
    expected = metrics.r2_score(targets, model.predict(X), sample_weight=w)
    assert model.score(da.from_array(X, (100, 3)), targets, w) == pytest.approx(expected, abs=1e-7)
    with pytest.raises(ValueError, match="y has 1 column"):
        model.score(da.from_array(X), y)


def test_a_row_that_decides_a_coefficient_alone_is_left_out_exactly():
    X, y, _, _ = arrays(60)
    X[:, 2] = np.arange(60) == 47
    ridge = linear_model.Ridge(1e-9, solver="svd")
    errors = [y[k] - ridge.fit(np.delete(X, k, 0), np.delete(y, k)).predict(X[[k]])[0] for k in range(60)]
    assert_allclose(gf.RidgeCV([1e-9]).fit(da.from_array(X, (25, 3)), y).mse_path_, np.mean(np.square(errors)))


def test_errors_name_the_partition():
    X, y, w, g = arrays(1000)
    with pytest.raises(ValueError, match="X has 1,000 rows and y has 999"):
        gf.Ridge().fit(da.from_array(X, (100, 3)), y[1:])
    with pytest.raises(ValueError, match="X is a Dask collection"):
        gf.GradientDescentRegressor(batch_size=9).fit(da.from_array(X), y)
    with pytest.raises(ValueError, match="no rows to fit"):
        gf.Ridge().fit(*as_frames(X[:0], y[:0], w[:0], g[:0])[:2])
    X[407, 1] = np.nan
    with pytest.raises(ValueError, match=r"partition 2, .* NaN at row 7, column 'b'"):
        gf.Ridge().fit(*as_frames(X, y, w, g)[:2])


def test_a_partition_with_its_columns_in_another_order_is_an_error():
    table = pd.DataFrame({"a": [1.0, 2, 4], "b": [3.0, 1, 1]})
    frame = dd.from_map(lambda names: table[names], [["a", "b"], ["b", "a"]], meta=table[:0], enforce_metadata=False)
    with pytest.raises(ValueError, match=r"partition 1, .*its columns are \('b', 'a'\)"):
        gf.Ridge().fit(frame, np.arange(6.0))
