"""Threads, forks, workers and signals."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gramfit as gf
from gramfit._kernels.native.kernel import KERNELS
from gramfit._threads import thread_count

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and POSIX paths")

PRELUDE = """
import os, numpy as np, gramfit as gf
X = np.random.default_rng(0).normal(size=(200_000, 6))
y = X @ np.arange(6) + np.sin(np.arange(len(X)))
def fit():
    return gf.LinearRegression(n_threads=2).fit(X, y).coef_
"""


def run(code, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_eight_threads_fit_at_once(rng):
    X, Y = rng.normal(size=(200_000, 6)), rng.normal(size=(32, 200_000))
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda y: gf.LinearRegression(n_threads=3).fit(X, y).coef_, Y))
    assert_array_equal(together, [gf.LinearRegression(n_threads=1).fit(X, y).coef_ for y in Y])


@posix_only
def test_a_forked_child_fits_on_its_own_threads():
    code = """
        import threading
        expected = fit()
        if os.fork() == 0:
            os._exit(0 if (fit() == expected).all() and threading.active_count() > 1 else 1)
        print(os.wait()[1])
    """
    assert run(code) == ["0"]


def test_the_default_thread_count_honours_every_limit(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    for numba_limit, openmp_limit, expected in [("", "", 6), ("4", "", 4), ("4", "2,1", 2), ("64", "junk", 6)]:
        monkeypatch.setenv("NUMBA_NUM_THREADS", numba_limit)
        monkeypatch.setenv("OMP_NUM_THREADS", openmp_limit)
        assert (thread_count(None), thread_count(3)) == (expected, 3)
        monkeypatch.delenv("NUMBA_NUM_THREADS")


def test_joblib_workers_share_the_cpus(monkeypatch):
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    counts = joblib.Parallel(n_jobs=2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert counts == [max(1, joblib.cpu_count() // 2)] * 2


@posix_only
def test_ctrl_c_ends_a_fit_that_would_take_hours():
    code = """
        import signal, threading
        model = gf.LinearRegression(n_threads=2).fit(X, y)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            model.fit(np.broadcast_to(np.ones(400), (2**30, 400)), np.broadcast_to(1.0, 2**30))
        except KeyboardInterrupt:
            print(model.n_features_in_, (fit() == model.coef_).all())
    """
    assert run(code) == ["6", "True"]


def test_no_layout_or_dtype_compiles_again(rng):
    X, y = rng.normal(size=(20_000, 5)), rng.normal(size=20_000)
    X.flags.writeable = False
    for inputs in (X, np.asfortranarray(X, np.float32), (X * 100).astype(np.int16)[:, ::2]):
        gf.LinearRegression().fit(inputs, y, np.ones(20_000, np.uint8))
    assert [len(kernel.loaded) for kernel in KERNELS if kernel.name == "narrow.sum_narrow_gram"] == [1]


def test_the_layers_below_the_api_do_not_import_scikit_learn():
    code = "import sys, gramfit._core.solve.solver, gramfit._sources; print('sklearn' in sys.modules)"
    assert run(code) == ["False"]


def test_a_plain_fit_imports_no_code_for_files_constraints_or_other_bases():
    fit = "gramfit.Ridge().fit(numpy.eye(30_000, 3), numpy.arange(30_000.0))"
    modules = run(f"import sys, numpy, gramfit; {fit}; print(*sys.modules)")
    assert "gramfit._core.solve.solver" in modules
    unused = "_storage", "active_set", "passes.sparse", "terms.computed", "_bases.spline"
    assert [name for name in modules if name.startswith("gramfit") and any(part in name for part in unused)] == []
