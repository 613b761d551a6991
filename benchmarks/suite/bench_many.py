"""asv benchmarks of model selection, groups and rolling windows."""

import numpy as np

import gramfit as gf

from .workloads import IS_SMALL, rows, settle

_CALLS = {
    "ridge_k_fold": lambda X, y, keys: gf.RidgeCV(cv=5).fit(X, y),
    "ridge_leave_one_out": lambda X, y, keys: gf.RidgeCV(20).fit(X, y),
    "lasso": lambda X, y, keys: gf.Lasso(0.05).fit(X, y),
    "elastic_net": lambda X, y, keys: gf.ElasticNet(0.05).fit(X, y),
    "lasso_k_fold": lambda X, y, keys: gf.LassoCV().fit(X, y),
    "select_degree": lambda X, y, keys: gf.select_degree(X[:, :1], y),
    "groups": lambda X, y, keys: gf.fit_groups(X, y, keys),
    "rolling": lambda X, y, keys: gf.fit_rolling(X, y, window=250),
    "group_moments": lambda X, y, keys: gf.accumulate(X, y, groups=keys).fit(),
    "rolling_in_time": lambda X, y, keys: gf.fit_rolling(
        X, y, window=250, time=keys.cumsum() // keys.mean(), statistics=True
    ),
    "expanding_in_groups": lambda X, y, keys: gf.fit_rolling(X, y, half_life=20, groups=keys, min_periods=10),
}


class Many:
    param_names = ("workload", "rows")
    params = (list(_CALLS), [2000] if IS_SMALL else [10_000, 1_000_000])

    def setup(self, workload, n_rows):
        self.data = *rows(n_rows, 4), np.random.default_rng(0).integers(0, n_rows // 50, n_rows)
        self.time_call(workload, n_rows)
        settle()

    def time_call(self, workload, n_rows):
        _CALLS[workload](*self.data)

    peakmem_call = time_call


class RollingTargets:
    def setup(self):
        self.X, self.Y = (rows(500 if IS_SMALL else 5040, n_columns)[0] for n_columns in (4, 500))
        self.time_call()

    def time_call(self):
        gf.fit_rolling(self.X, self.Y, window=250)
