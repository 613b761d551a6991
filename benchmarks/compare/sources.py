"""Data frames against the same array, and Dask against dask-ml."""

import os
from unittest import mock

import gramfit as gf
from benchmarks.compare.fits import label, ours, scaled
from benchmarks.compare.limits import THREADS
from benchmarks.compare.peers import has
from benchmarks.compare.race import Figure, Race, Target
from benchmarks.suite.bench_sources import FRAMES, frame_of
from benchmarks.suite.workloads import rows, theta_of


def _frames(scale):
    X, y = rows(*scaled((2_000_000, 8), scale))
    for library in FRAMES:
        if has(library):
            entrants, array = {"gramfit": ours(frame_of(library, X), y)}, {"the array": ours(X, y)}
            yield Race(f"{library} frame, {label(*X.shape)}", entrants, (Target("the array", within=1.3),), array)


def _dask_ml(X, y):
    from dask_ml.linear_model import LinearRegression

    # It always has a penalty, so make that vanish. Newton's method ends at once on squares, and is its fastest solver.
    return lambda: theta_of(LinearRegression(C=1e12, solver="newton").fit(X, y))


def _dask(scale):
    import dask.array as da
    from distributed import Client, LocalCluster, wait
    from distributed.protocol import serialize_bytes

    X, y = rows(*scaled((8_000_000, 8), scale))
    step = len(X) // 8
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(n_workers=THREADS, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:

        def scattered(array):
            parts = client.scatter([array[first : first + step] for first in range(0, 8 * step, step)])
            return da.concatenate([da.from_delayed(part, (step, *array.shape[1:]), float) for part in parts]).persist()

        inputs, target = scattered(X), scattered(y)
        wait([inputs, target])
        entrants = {"gramfit": ours(inputs, target)}
        if has("dask-ml"):
            entrants["dask-ml"] = _dask_ml(inputs, target)
        yield Race(f"Dask, {label(*X.shape)} in 8 partitions, {THREADS} workers", entrants, (Target("dask-ml"),))
    sent = len(serialize_bytes(gf.accumulate(X[:step], y[:step])))
    yield Figure(f"what a Dask partition of {label(step, 8)} sends", sent / 1e3, "kB")


def races(scale):
    yield from _frames(scale)
    if has("distributed"):
        with mock.patch.dict(os.environ):  # a cluster sets OMP_NUM_THREADS=1 here too, which would slow later topics
            yield from _dask(scale)
