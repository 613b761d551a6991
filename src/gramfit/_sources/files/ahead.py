"""Work on what has been read while more is being read."""

import collections
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..._threads import Result


def worked_ahead(
    work: Callable[[Any], Result], items: Iterator[Any], n_threads: int = 1, n_ahead: int = 1
) -> Generator[tuple[Any, Callable[[], Result]], None, None]:
    """Each item in order, with a call that gives its result. Up to `n_ahead` later ones have been read by then.

    The reading stays on this thread, to which a stream may be tied.
    """
    pending: collections.deque[tuple[Any, Callable[[], Result]]] = collections.deque()
    with ThreadPoolExecutor(n_threads, "gramfit-read") as pool:
        try:
            for item in items:
                pending.append((item, pool.submit(work, item).result))
                if len(pending) > n_ahead:
                    yield pending.popleft()
        except Exception:
            yield from pending  # any fault of theirs comes first in the file
            raise
        yield from pending
