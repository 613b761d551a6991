"""asv benchmarks of data frames, sparse matrices and saved files. `setup` compiles, so no timing includes that."""

import importlib
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

import gramfit as gf

from .workloads import IS_SMALL, rows, settle

FRAMES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}


def frame_of(library, X):
    try:
        module = importlib.import_module(library)
    except ImportError:
        raise NotImplementedError(f"{library} is not installed") from None  # which makes asv skip it
    return getattr(module, FRAMES[library])({f"x{k}": column.copy() for k, column in enumerate(X.T)})


def sparse_rows(n_rows, n_columns, density=0.005):
    """A CSR matrix with entries at random places, and a noisy linear target."""
    rng = np.random.default_rng(0)
    cells = rng.geometric(density, int(n_rows * n_columns * density)).cumsum() - 1
    cells = cells[cells < n_rows * n_columns]
    places = [part.astype(np.int32) for part in np.divmod(cells, n_columns)]
    X = sparse.csr_array((rng.random(len(cells)), places), shape=(n_rows, n_columns))
    return X, X @ rng.normal(size=n_columns) + rng.normal(1, 0.5, n_rows)


class _FitAndPredict:
    def prepare(self, model, X, y):
        self.model, self.X, self.y = model, X, y
        model.fit(X, y).predict(X)
        settle()

    def time_fit(self, *params):
        self.model.fit(self.X, self.y)

    def time_predict(self, *params):
        self.model.predict(self.X)


class Frames(_FitAndPredict):
    param_names = ("library", "rows")
    params = (list(FRAMES), [1000] if IS_SMALL else [1000, 2_000_000])

    def setup(self, library, n_rows):
        X, y = rows(n_rows, 8)
        self.prepare(gf.LinearRegression(), frame_of(library, X), y)


class Sparse(_FitAndPredict):
    param_names = ("format", "accuracy")
    params = (["csr", "csc"], ["auto", "extended"])

    def setup(self, layout, accuracy):
        X, y = sparse_rows(*((2000, 100) if IS_SMALL else (300_000, 1000)))
        self.prepare(gf.Ridge(accuracy=accuracy), X.asformat(layout), y)


class SparseRidge(_FitAndPredict):
    param_names = ("density",)
    params = ([0.001, 0.005, 0.02],)

    def setup(self, density):
        self.prepare(gf.Ridge(), *sparse_rows(*((2000, 100) if IS_SMALL else (500_000, 2000)), density))


class Storage:
    param_names = ("columns",)
    params = ([8] if IS_SMALL else [8, 500],)

    def setup(self, n_columns):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "model.gramfit"
        self.model = gf.BayesianRegression().fit(*rows(2000, n_columns))
        self.model.save(self.path)

    def teardown(self, n_columns):
        self.folder.cleanup()

    def time_save(self, n_columns):
        self.model.save(self.path)

    def time_load(self, n_columns):
        gf.load(self.path)

    def track_size(self, n_columns):
        return self.path.stat().st_size

    track_size.unit = "bytes"
