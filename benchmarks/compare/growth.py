"""How time and memory grow with the rows and the columns."""

import time
import tracemalloc

import numpy as np

from benchmarks.compare.fits import SHAPES, label, ours, scaled
from benchmarks.compare.race import Figure, Race, Target
from benchmarks.suite.workloads import rows, settle


def _extra_memory(X, y):
    ours(X, y)()
    tracemalloc.start()
    ours(X, y)()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Figure(f"extra memory of fit, {label(*X.shape)}", peak / 1e6, "MB", 32)


def _largest_step(order, scale):
    """The most that one more column changes the time of fitting the same number of cells, from 1 to 300 columns."""
    cells, widths = max(int(8e6 * scale), 400_000), np.arange(1, 301 if scale >= 1 else 12)
    values, times = np.random.default_rng(0).random(cells), []
    for _ in range(7 if scale >= 1 else 1):
        times.append([])
        settle()  # the widest fits have woken BLAS
        for width in widths:
            n_rows = cells // (width + 1)
            X = values[: n_rows * width].reshape((n_rows, width), order=order)
            call = ours(X, X[:, 0] + values[-n_rows:])  # a slope of next to nothing would take a second pass
            start = time.perf_counter()
            call()
            times[-1].append(time.perf_counter() - start)
    steps = np.exp(np.abs(np.median(np.diff(np.log(times)), axis=0)))  # neighbours in time share the machine's mood
    worst = widths[steps.argmax()]
    return Figure(
        f"largest step between widths, {order} order ({worst} to {worst + 1})",
        steps.max(),
        "×",
        1.5,
        is_for_users=False,
    )


def races(scale):
    for shape in SHAPES[:4]:
        yield _extra_memory(*rows(*scaled(shape, scale)))
    few, many = (rows(*scaled(SHAPES[1], scale * times)) for times in (1, 10))
    yield _extra_memory(*many)
    tenth = {"a tenth of the rows": ours(*few)}
    yield Race(f"fit, {label(*many[0].shape)}", {"gramfit": ours(*many)}, (Target(*tenth, within=11),), tenth)
    for order in "CF":
        yield _largest_step(order, scale)
