"""asv benchmarks of absorbed effects, on the panels of fixest's public benchmark."""

import numpy as np

import gramfit as gf

from .workloads import IS_SMALL, settle

FORMULA = "y ~ x1 + x2 | worker + firm + year"


def panel(n_rows, is_hard, is_shuffled=False):
    """Ten years a worker and 23 workers a firm. The firms of the hard panel form one long ring."""
    rng, row, n_firms = np.random.default_rng(0), np.arange(n_rows), max(round(n_rows / 230), 12)
    keys = {
        "worker": row // 10,
        "firm": row % n_firms if is_hard else rng.integers(0, n_firms, n_rows),
        "year": row % 10,
    }
    x = rng.normal(size=n_rows)
    y = x + 0.05 * x**2 + rng.normal(size=n_rows) + sum(rng.normal(size=k.max() + 1)[k] for k in keys.values())
    order = rng.permutation(n_rows) if is_shuffled else row
    return {name: column[order] for name, column in (keys | {"x1": x, "x2": x**2, "y": y}).items()}


class Absorbed:
    param_names = ("panel", "order")
    params = (["easy", "hard"], ["sorted", "shuffled"])

    def setup(self, kind, order):
        self.data = panel(10_000 if IS_SMALL else 1_000_000, kind == "hard", order == "shuffled")
        self.time_ols(kind, order)
        settle()

    def time_ols(self, kind, order):
        gf.ols(FORMULA, self.data, cluster="firm")
