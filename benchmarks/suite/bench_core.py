"""asv benchmarks of every kernel and model. `setup` compiles, so no timing includes that."""

import timeit
import tracemalloc

import numpy as np

import gramfit as gf

from .startup import SCRIPTS, compiled_on_a_new_worker, script_pair
from .workloads import IS_SMALL, WORKLOADS, assert_agree, calls, rows, settle

SIZES = [1000] if IS_SMALL else [1000, 100_000, 2_000_000]


def _best_time(call):
    settle()
    return min(timeit.repeat(call, number=1, repeat=4))


class _Work:
    param_names = ("workload", "rows")
    params = (list(WORKLOADS), SIZES)

    def setup(self, workload, n_rows):
        self.calls = calls(workload, n_rows)
        settle()


class Gramfit(_Work):
    def time_call(self, workload, n_rows):
        self.calls["gramfit"]()

    def track_time_over_numpy(self, workload, n_rows):
        """Both are timed in turn, so this stays comparable on a noisy machine."""
        pairs = [[_best_time(self.calls[way]) for way in ("gramfit", "numpy")] for _ in range(3)]
        ours, theirs = zip(*pairs, strict=True)
        return min(ours) / min(theirs)

    track_time_over_numpy.unit = "ratio"

    def track_peak_memory(self, workload, n_rows):
        """What the call allocates beyond its inputs. Kernels allocate nothing, so Python's tracer sees all of it."""
        tracemalloc.start()
        self.calls["gramfit"]()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    track_peak_memory.unit = "bytes"


class NumPy(_Work):
    def time_call(self, workload, n_rows):
        self.calls["numpy"]()


class NaiveLoop(_Work):
    params = (list(WORKLOADS), SIZES[:1])

    def setup(self, workload, n_rows):
        super().setup(workload, n_rows)
        assert_agree(self.calls["naive"](), self.calls["numpy"]())

    def time_call(self, workload, n_rows):
        self.calls["naive"]()


class Memory:
    """Fits that should take little more than reading their rows."""

    param_names = ("columns", "order", "megabytes")
    params = ([1, 8, 32], ["C", "F"], [1] if IS_SMALL else [128, 1024])

    def setup(self, n_columns, order, megabytes):
        self.X, self.y = rows(megabytes * 125_000 // (n_columns + 1), n_columns, order)
        self.time_fit()
        settle()

    def time_fit(self, *params):
        gf.LinearRegression().fit(self.X, self.y)


class Fortran:
    def setup(self):
        self.X, self.y = rows(1000 if IS_SMALL else 500_000, 32, "F")
        self.model, self.coef = gf.LinearRegression().fit(self.X, self.y), np.ones(32)
        self.time_gradient()
        self.time_predict()
        settle()

    def time_gradient(self):
        gf.gradient(self.X, self.y, self.coef, 1.0)

    def time_loss(self):
        gf.loss(self.X, self.y, self.coef, 1.0)

    def time_predict(self):
        self.model.predict(self.X)


class SingleSamples:
    def setup(self):
        self.X, self.y = rows(1000 if IS_SMALL else 2_000_000, 8)
        self.model = gf.GradientDescentRegressor(1e-5, max_iter=1, tol=0, batch_size=1, scale=None, random_state=0)
        self.time_epoch()

    def time_epoch(self):
        self.model.fit(self.X, self.y)


class Start:
    """Whole processes."""

    param_names = ("script",)
    params = (["lstsq", "command"] if IS_SMALL else list(SCRIPTS),)

    def track_time_over_peer(self, script):
        with script_pair(script) as pair:
            rounds = [[timeit.timeit(call, number=1) for call in pair] for _ in range(1 if IS_SMALL else 5)]
        ours, theirs = zip(*rounds, strict=True)
        return min(ours) / min(theirs)

    track_time_over_peer.unit = "ratio"


class DaskWorker:
    def track_compiled_in_the_first_task(self):
        return compiled_on_a_new_worker()

    track_compiled_in_the_first_task.unit = "workers"
