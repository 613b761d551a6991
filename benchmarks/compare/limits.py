"""What the hardware allows: the time to move the data once, and the rate of a large matrix product."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gramfit._threads import thread_count

THREADS = thread_count(None)
_POOL = ThreadPoolExecutor(THREADS)
_SIDE = 2048


def mover(*arrays, written=0):
    """A call that reads the arrays once on all cores, and writes `written` float64 values to new memory."""
    pieces = [np.array_split(array.ravel("K"), THREADS) for array in arrays]

    def move():
        outputs = np.array_split(np.empty(written), THREADS)

        def work(thread):
            outputs[thread].fill(1.0)
            return [piece[thread].max() for piece in pieces]

        helpers = [_POOL.submit(work, thread) for thread in range(1, THREADS)]
        return [work(0), *(helper.result() for helper in helpers)]

    return move


@functools.cache
def _square():
    return np.random.default_rng(0).random((2, _SIDE, _SIDE)), np.empty((_SIDE, _SIDE))


def dgemm():
    (a, b), out = _square()
    np.matmul(a, b, out=out)


def gram_limit(X, y):
    """The yardsticks and limits of a `Race` that forms the upper triangle of the Gram of `[1, X, y]`."""
    width = X.shape[1] + 2
    share = len(X) * width * (width + 1) / (2 * _SIDE**3)
    return {"yardsticks": {"read": mover(X, y), "dgemm": dgemm}, "limits": {"read": 1.0, "dgemm": share}}
