"""Absorbed effects on ten million rows in memory, and on fifty million in a Parquet file, which takes 5 GB of disk."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gramfit as gf
from benchmarks.compare.fits import label
from benchmarks.compare.panels import panel_races
from benchmarks.compare.peers import has
from benchmarks.compare.race import Figure, Race

_FEATURES = [f"x{k}" for k in range(10)]
_FIT = f"""
import re, sys, gramfit
fit = gramfit.ols("y ~ {" + ".join(_FEATURES)} | worker + firm", sys.argv[1], cluster="firm")
print(fit.summary().test([f"x{{k}} = {{k}}" for k in range(10)]).statistic)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def _write(path, n_rows):
    """In no order, with 50 rows a worker and 1,000 a firm."""
    import pyarrow.parquet

    rng, names = np.random.default_rng(0), ["worker", "firm", *_FEATURES, "y"]
    effects = rng.normal(size=n_rows // 50), rng.normal(size=n_rows // 1000)
    schema = pyarrow.schema(dict.fromkeys(names, pyarrow.float64()) | dict.fromkeys(names[:2], pyarrow.int64()))
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for start in range(0, n_rows, 2**20):
            count = min(2**20, n_rows - start)
            keys = [rng.integers(0, len(own), count) for own in effects]
            effect = effects[0][keys[0]] + effects[1][keys[1]]
            X = rng.standard_normal((10, count)) + effect
            writer.write_table(pyarrow.table([*keys, *X, np.arange(10) @ X + effect + rng.normal(size=count)], names))


def from_parquet(n_rows):
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder, "panel.parquet"), n_rows)
        start = time.perf_counter()
        statistic, peak = map(float, subprocess.check_output([sys.executable, "-c", _FIT, path]).split())
        seconds = time.perf_counter() - start
    if not statistic < 4:
        raise AssertionError(f"The true coefficients are rejected: F is {statistic:g}")
    name = f"a process that fits Parquet, {label(n_rows, 10)}, {n_rows // 50:,} workers, {n_rows // 1000:,} firms"
    yield Figure(f"time of {name}", seconds, "s")
    yield Figure(f"peak memory of {name}", peak * 1024 / 1e6, "MB", 2000)


def beside_hdfe_stream(n_rows):
    formula = f"y ~ {' + '.join(_FEATURES)} | worker + firm"
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder, "panel.parquet"), n_rows)

        def streamed():
            from hdfe_stream import feols_stream

            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                fit = feols_stream(formula, str(path), workdir=scratch, vcov={"CRV1": "firm"}, verbose=False)
                return np.append(list(fit.coef().values()), fit.se)

        def ours():
            summary = gf.ols(formula, path, cluster="firm").summary()
            return np.append(summary.coef, summary.std_err)

        entrants = {"gramfit": ours} | ({"hdfe-stream": streamed} if has("hdfe-stream") else {})
        yield Race(f"two absorbed factors from Parquet, {label(n_rows, 10)}", entrants, tolerance=1e-4)


def races(scale):
    if scale >= 1:
        yield from panel_races(10_000_000, has_fixest_on_hard=False)
    yield from beside_hdfe_stream(int(5e6 * scale))
    if sys.platform == "linux":
        yield from from_parquet(int(50e6 * scale))
