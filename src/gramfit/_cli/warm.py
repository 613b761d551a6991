"""`gramfit warm`: call every kernel once, so that it is in the disk cache."""

import time
import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse

from .._api.functions import gradient, lstsq
from .._api.groups import fit_groups
from .._api.rolling import fit_rolling
from .._bases.base import Polynomial
from .._errors import RankWarning
from .._models.bayesian import BayesianRegression
from .._models.descent import GradientDescentRegressor
from .._models.lasso_cv import LassoCV
from .._models.linear import LinearRegression
from .._models.ridge import Ridge
from .._models.ridge_cv import RidgeCV


def _calls() -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(1000, 300))
    X, y, keys = wide[:, :3], wide[:, 3], np.arange(1000) % 10
    collinear = X @ [[1, 1], [0, 1e-7], [0, 0]]  # so that groups and windows go on to double-double
    thin = sparse.csr_array(wide * (wide > 2.5))
    return {
        "least squares": lambda: [LinearRegression(accuracy="fast").fit(X, y).predict(X[:n]) for n in (1, 1000)],
        "small and wide fits": lambda: (lstsq(X, y), [Ridge(accuracy="fast").fit(wide[:, :n], y) for n in (99, 300)]),
        "extended accuracy": lambda: BayesianRegression(basis=Polynomial(2), accuracy="extended").fit(X, y),
        "gradients": lambda: (gradient(X, y, np.ones(3)), gradient(X, y, np.ones(9), basis=Polynomial(2))),
        "bases": lambda: Polynomial(2).fit_transform(X),
        "descent": lambda: [GradientDescentRegressor(batch_size=size).fit(X, y) for size in (None, 8)],
        "cross-validation": lambda: (RidgeCV().fit(X, y), LassoCV().fit(X, y)),
        "sparse matrices": lambda: Ridge().fit(thin, y).predict(thin),
        "groups": lambda: [fit_groups(collinear, y, each) for each in (keys, keys.astype(str))],
        "rolling windows": lambda: fit_rolling(collinear, y, window=50),
    }


def run() -> None:
    with warnings.catch_warnings(action="ignore", category=RankWarning):
        for name, call in _calls().items():
            start = time.perf_counter()
            call()
            print(f"{name:<20}{time.perf_counter() - start:6.1f} s", flush=True)
