"""Plain threads for `nogil` kernels. Numba's own parallel layers are not all safe under fork or callers' threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ._machine import cpu_quota

Result = TypeVar("Result")

_pool: ThreadPoolExecutor


def _renew_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(max_workers=max(os.cpu_count() or 1, 4), thread_name_prefix="gramfit")


_renew_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_pool)  # a child inherits the pool but not its threads


def thread_count(n_threads: int | None) -> int:
    """`n_threads`, or by default the CPUs this process may use, capped by NUMBA_NUM_THREADS and OMP_NUM_THREADS."""
    if n_threads is not None:
        return n_threads
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        setting = os.environ.get(name, "").split(",")[0].strip()  # OpenMP allows a list, outermost level first
        if setting.isdecimal() and int(setting) > 0:
            limits.append(int(setting))
    return int(min(*limits, cpu_quota()))


def share(work: Callable[[np.ndarray], Result], workers: int) -> list[Result]:
    """Run `work(counter)` on up to `workers` threads, this one included. They take their tasks from the counter."""
    counter = np.zeros(1, np.int64)
    if workers <= 1:
        return [work(counter)]
    helpers = []
    try:
        for _ in range(workers - 1):
            try:
                helpers.append(_pool.submit(work, counter))
            except RuntimeError:  # the interpreter is shutting down, or no thread can start: do the work here
                break
        results = [work(counter)]
    finally:
        counter[0] = 2**62  # after Ctrl-C, helpers stop at the end of their task
        # A helper that has not started has nothing left to do, and may be queued behind another caller's work.
        started = [helper.result() for helper in helpers if not helper.cancel()]
    return results + started
