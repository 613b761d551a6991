"""Share numbered tasks among threads, from Python."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ._threads import share


def share_steps(work: Callable[[Iterator[int]], Iterable[object]], n_tasks: int, workers: int) -> None:
    """Run the generator `work(tasks)` on several threads, which share the tasks. Ctrl-C stops each when it yields."""
    numbers = itertools.count()
    is_stopped = threading.Event()

    def run(counter: np.ndarray) -> None:
        try:
            for _ in work(itertools.takewhile(n_tasks.__gt__, numbers)):
                if is_stopped.is_set():
                    return
        except BaseException:
            is_stopped.set()
            raise

    try:
        share(run, min(workers, n_tasks))
    finally:
        is_stopped.set()


def each_task(task: Callable[[int], object], n_tasks: int, workers: int) -> None:
    share_steps(lambda tasks: map(task, tasks), n_tasks, workers)


def mapped(function: Callable[[Any], Any], items: Sequence[Any], workers: int) -> list[Any]:
    results = list(items)
    each_task(lambda k: results.__setitem__(k, function(items[k])), len(items), workers)
    return results
