"""The lasso on wide and sparse data, and sparse ridge. Each entrant gets the layout that suits it."""

import contextlib
import subprocess
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import gramfit as gf
from benchmarks.compare.fits import label
from benchmarks.compare.limits import THREADS
from benchmarks.compare.peers import has, r_has
from benchmarks.compare.race import FASTEST_PEER, Figure, Race, Target
from benchmarks.suite import wide

_HASTY = "scikit-learn at its default tolerance"
_MOST_SEARCHED = 10_000  # columns: with more, scikit-learn takes many minutes over a search
_FOLDS = 5
_LEAST_PENALTY = 0.01  # of the largest: glmnet's own grid for more columns than rows


def _coefficients(model, X, y):
    def fit():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(X, y).coef_

    return fit


def _memory(name, call, X, n_kept):
    """Against the data and the Gram of a working set, which has up to twice the features that are kept."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes
    return Figure(f"extra memory of {name}", peak / 1e6, "MB", (size + 8 * (2 * n_kept) ** 2) / 1e6)


def _lassos(name, X, by_columns, y):
    for share in (10, 100):
        alpha, work = wide.largest_penalty(X, y) / share, f"lasso at 1/{share}, {name}"
        entrants = {"gramfit": _coefficients(gf.Lasso(alpha), X, y)}
        for peer in ("celer", "skglm"):
            if has(peer):
                entrants[peer] = _coefficients(__import__(peer).Lasso(alpha, tol=1e-10), by_columns, y)
        targets = (Target(FASTEST_PEER, faster=2),) if len(entrants) > 1 else ()
        defaults = {_HASTY: _coefficients(linear_model.Lasso(alpha), by_columns, y)}
        yield Race(work, entrants, (*targets, Target(_HASTY, faster=1)), defaults, tolerance=1e-4, rivals=(_HASTY,))
    yield _memory(work, entrants["gramfit"], X, np.count_nonzero(entrants["gramfit"]()))


@contextlib.contextmanager
def _glmnet(X, y, alphas):
    """R stays running with the data loaded, so only its fit is timed."""
    parts = (X.indptr, X.indices, X.data) if sparse.issparse(X) else (X.ravel("F"),)
    folds = 1 + np.arange(len(y)) * _FOLDS // len(y)
    with tempfile.TemporaryDirectory() as folder:
        np.concatenate([y, folds, alphas, *parts]).tofile(path := Path(folder, "data"))
        sizes = *X.shape, len(alphas), getattr(X, "nnz", 0)
        command = ["Rscript", Path(__file__).with_name("glmnet.R"), path, *map(str, sizes)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def fit():
                print(file=process.stdin, flush=True)
                return np.array(process.stdout.readline().split(), float)

            yield fit


def _search(name, X, by_columns, y):
    """The peers run at their default tolerances, which give the errors two or three digits."""
    alphas = wide.largest_penalty(X, y) * np.geomspace(1, _LEAST_PENALTY, 100)

    def errors(model, X):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(X, y).mse_path_.mean(axis=1)

    entrants, targets = {"gramfit": lambda: errors(gf.LassoCV(alphas, cv=_FOLDS), X)}, ()
    if X.shape[1] <= _MOST_SEARCHED:
        peer = linear_model.LassoCV(alphas=alphas, cv=_FOLDS, n_jobs=THREADS)
        entrants["scikit-learn"] = lambda: errors(peer, by_columns)
        targets = (Target("scikit-learn", faster=3),)
    with contextlib.ExitStack() as stack:
        if r_has("glmnet"):
            entrants["cv.glmnet"] = stack.enter_context(_glmnet(by_columns, y, alphas))
            targets += (Target("cv.glmnet", faster=1),)
        yield Race(f"`LassoCV`, 5 folds × 100 penalties, {name}", entrants, targets, tolerance=0.05)


def _ridge(name, X, y):
    entrants = {"gramfit": _coefficients(gf.Ridge(), X, y)}
    for solver in ("sparse_cg", "lsqr"):
        entrants[f"scikit-learn's {solver}"] = _coefficients(linear_model.Ridge(tol=1e-11, solver=solver), X, y)
    targets, defaults = (Target(FASTEST_PEER, faster=2),), {_HASTY: _coefficients(linear_model.Ridge(), X, y)}
    yield Race(f"sparse ridge, {name}", entrants, targets, defaults, tolerance=1e-8, rivals=(_HASTY,))
    yield _memory(f"sparse ridge, {name}", entrants["gramfit"], X, 0)


def races(scale):
    is_small = scale < 1
    shapes = [(40, 1100)] if is_small else [(200, 3000), (500, 50_000)]
    for make, shape in [
        *((wide.correlated, each) for each in shapes),
        (wide.text, (200, 2000) if is_small else (20_000, 200_000)),
    ]:
        X, y = make(*shape)
        by_columns = sparse.csc_matrix(X) if sparse.issparse(X) else np.asfortranarray(X)
        name = f"{make.__name__}, {label(*shape)}"
        yield from _lassos(name, X, by_columns, y)
        yield from _search(name, X, by_columns, y)
    shape = 5000 if is_small else 500_000, 2000
    for density in (0.001, 0.005, 0.02):
        yield from _ridge(f"{label(*shape)} at {density:.1%}", *wide.scattered(*shape, density))
    shape = (200, 50_000) if is_small else (100_000, 1_000_000)
    yield from _ridge(f"text, {label(*shape)}", *wide.text(*shape))
