"""Whole scripts in new processes with an empty home, each beside the same script without gramfit."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gramfit as gf

_DATA = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.random(({}, 8))
y = X @ np.arange(8) + rng.normal(size=len(X))
"""
_NUMPY = "print(*np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)[0][:-1])"
_PANDAS = """
import numpy as np, pandas
table = pandas.read_csv("rows.csv")
X, y = table[["a", "b"]].to_numpy(), table["y"].to_numpy()
"""
_WORKER = """
import sys, dask.array as da, distributed, gramfit
loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
with distributed.LocalCluster(n_workers=1, **loopback) as cluster, distributed.Client(cluster) as client:
    gramfit.accumulate(da.random.random((200_000, 8), chunks=(50_000, 8)), da.random.random(200_000, chunks=50_000))
    # Numba alone is no sign of compiling: Dask imports it where the package `sparse` is installed.
    print(sum(client.run(lambda: "gramfit._kernels.native.compiler" in sys.modules).values()))
"""


class Script(NamedTuple):
    title: str
    ours: list[str]  # Python's arguments
    peer: str
    theirs: list[str]
    within: float  # the most that ours may take, in times the peer's


def _code(text, n_rows=200_000):
    return ["-c", _DATA.format(n_rows) + text]


def _estimator(name, peer=None, options=""):
    fit = "from {} import {} as Model; print(*Model({}).fit(X, y).coef_)"
    ours, theirs = fit.format("gramfit", name, options), fit.format("sklearn.linear_model", peer or name, options)
    return Script(f"`{name}`, 200k × 8", _code(ours), "scikit-learn", _code(theirs), 1)


SCRIPTS = {
    "lstsq": Script(
        "`gf.lstsq`, 200k × 8", _code("import gramfit; print(*gramfit.lstsq(X, y)[0])"), "NumPy", _code(_NUMPY), 2
    ),
    "accumulate": Script(
        "`gf.accumulate`, 200k × 8", _code("import gramfit; gramfit.accumulate(X, y)"), "NumPy", _code(_NUMPY), 2
    ),
    "linear": _estimator("LinearRegression"),
    "ridge": _estimator("Ridge"),
    "ridge_cv": _estimator("RidgeCV"),
    "lasso": _estimator("Lasso", options="0.01"),
    "lasso_cv": _estimator("LassoCV"),
    "bayesian": _estimator("BayesianRegression", "BayesianRidge"),
    "descent": _estimator("GradientDescentRegressor", "SGDRegressor"),
    "command": Script(
        "`gramfit fit`, a CSV of ten rows",
        ["-m", "gramfit", "fit", "rows.csv", "--target", "y"],
        "pandas and NumPy",
        ["-c", _PANDAS + _NUMPY],
        1.5,
    ),
}


@contextlib.contextmanager
def _new_home():
    """A call that runs Python there, and returns what it printed."""
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"HOME": home, "PYTHONDONTWRITEBYTECODE": ""}  # an install has its bytecode
        if (Path(gf.__file__).parent / "_kernels" / "built").is_dir():
            environment |= {"XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": home}
        else:  # a checkout's cache stands in for the kernels that a wheel comes with
            environment.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
        rows = np.random.default_rng(0).random((10, 3))
        np.savetxt(Path(home, "rows.csv"), rows, delimiter=",", header="a,b,y", comments="")
        yield lambda arguments: subprocess.check_output([sys.executable, *arguments], cwd=home, env=environment)


@contextlib.contextmanager
def script_pair(name):
    """Two calls, which run a script with gramfit and without."""
    script = SCRIPTS[name]
    with _new_home() as run:
        run(script.ours)  # which fills a checkout's cache
        run(script.theirs)
        yield (lambda: run(script.ours)), (lambda: run(script.theirs))


def compiled_on_a_new_worker():
    """1 if a new Dask worker loads the compiler for its first task, and otherwise 0."""
    with _new_home() as run:
        run(SCRIPTS["accumulate"].ours)
        return int(run(["-c", _WORKER]))
