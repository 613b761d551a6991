"""Plain threads for `nogil` kernels. Numba's own parallel layers are not all safe under fork or callers' threads.

Queues carry the work and its results. Before a thread sleeps on one, it spins for a fraction of a millisecond, until
the other has let go of the GIL in a kernel. So calls in a loop wake nobody, and an idle process uses no CPU.
"""

import atexit
import os
import threading
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import numpy as np

from ._kernels.native.checked import IS_CHECKED
from ._kernels.waiting import STOPPED, spin
from ._machine import cpu_quota

Result = TypeVar("Result")

_PAUSES = 0 if IS_CHECKED else 2**13  # checked kernels take turns, so none can wait for another
_MOST_HELPERS = max(os.cpu_count() or 1, 4)  # for all the callers together


def _new_counter() -> np.ndarray:
    return np.zeros(16, np.int64)[8:9]  # alone in its cache line


def _serve(tasks: SimpleQueue[Any], results: SimpleQueue[Any], is_done: np.ndarray) -> None:
    while (task := tasks.get()) is not None:
        work, counter = task
        try:
            results.put((work(counter), None))
        except BaseException as error:
            results.put((None, error))
        del task, work  # they refer to the caller's data
        spin(is_done, counter, _PAUSES)  # the next call is likely to have the same counter


class _Helper:
    """A thread that serves one caller at a time. It ends when it is no longer referred to."""

    def __init__(self) -> None:
        self.counter = _new_counter()
        self._is_done = _new_counter()
        self._tasks = SimpleQueue[Any]()
        self._results = SimpleQueue[Any]()
        spin(self._is_done, self.counter, 0)  # the kernel is loaded here, where a failure reaches the caller
        self.dismiss = weakref.finalize(self, self._tasks.put, None)
        arguments = self._tasks, self._results, self._is_done
        self.thread = threading.Thread(target=_serve, args=arguments, name="gramfit", daemon=True)
        self.thread.start()

    def start(self, work: Callable[[np.ndarray], Any], counter: np.ndarray) -> None:
        self._is_done[0] = 0
        self._tasks.put((work, counter))

    def finish(self) -> tuple[Any, BaseException | None] | None:
        """The work's result and error, or None if it had not been begun."""
        try:
            self._tasks.get_nowait()
        except Empty:
            if self._results.empty():
                spin(self.counter, self._is_done, _PAUSES)
            return self._results.get()
        return None


_idle: list[_Helper] = []
_living = weakref.WeakSet[_Helper]()


def _forget_helpers() -> None:
    _living.clear()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_helpers)  # a child inherits them but not their threads


@atexit.register
def _end_helpers() -> None:
    """None may still be spinning when the kernels are unloaded."""
    for helper in _take_helpers(len(_idle)):
        helper.dismiss()
        helper.thread.join()


def _take_helpers(count: int) -> list[_Helper]:
    """So many idle or new helpers, or fewer if other callers have the rest."""
    helpers: list[_Helper] = []
    while len(helpers) < count:
        try:
            helpers.append(_idle.pop())
        except IndexError:
            if len(_living) >= _MOST_HELPERS:
                break
            try:
                helpers.append(_Helper())
            except RuntimeError:  # the interpreter is shutting down, or no thread can start
                break
            _living.add(helpers[-1])
    return helpers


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
    if workers <= 1 or not (helpers := _take_helpers(workers - 1)):
        return [work(np.zeros(1, np.int64))]
    counter = helpers[0].counter
    counter[0] = 0
    started = []
    try:
        for helper in helpers:
            helper.start(work, counter)
            started.append(helper)
        results = [work(counter)]
    finally:
        counter[0] = STOPPED  # after Ctrl-C, helpers stop at the end of their task
        outcomes = [helper.finish() for helper in started]
        _idle.extend(reversed(started))
    for result, error in filter(None, outcomes):
        if error is not None:
            raise error
        results.append(result)
    return results
