"""Collinear columns, many levels, many targets, formulas and splines."""

import itertools
import timeit
import tracemalloc

from benchmarks.compare.fits import SHAPES, label, scaled
from benchmarks.compare.race import FASTEST_PEER, Figure, Race, Target
from benchmarks.suite import hard


def _beside(name, call, other, yardstick, within=None):
    return Race(name, {"gramfit": call}, (Target(other, within=within),), {other: yardstick})


def extra_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _peak(name, call, most):
    return Figure(f"extra memory of {name}", extra_megabytes(call), "MB", most)


def _largest_step(what, sizes, make):
    """In time over size, between sizes that are close. They are timed in turn, so that they share any noise."""
    calls = [make(size) for size in sizes]
    rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(7)]
    seconds = dict(zip(sizes, map(min, zip(*rounds, strict=True)), strict=True))
    a, b = max(itertools.pairwise(sizes), key=lambda pair: seconds[pair[1]] / seconds[pair[0]] * pair[0] / pair[1])
    return Figure(
        f"largest step between {what}, beyond their growth ({a} to {b})",
        seconds[b] / seconds[a] * a / b,
        "×",
        1.5,
        is_for_users=False,
    )


def _collinear(scale):
    for shape, (kind, name) in itertools.product(
        SHAPES[1:3], {"trending": "trending columns", "exact": "an exact y"}.items()
    ):
        calls = hard.collinear(*scaled(shape, scale), kind)
        yield _beside(
            f"{name}, {label(*scaled(shape, scale))}", calls["gramfit"], "an easy fit", calls["an easy fit"], 2.5
        )
    entrants = hard.noisy_gaussians(int(2e6 * scale))
    yield Race(
        "Bayesian fit, 20 overlapping Gaussians, noisy, 2M × 1", entrants, (Target("NumPy", faster=8),), tolerance=1e-4
    )


def _levels(scale):
    n_rows, most = (200_000, 3000) if scale >= 1 else (2000, 200)
    yield Race(f"ridge, {most:,} levels, 200k × 4", hard.levels(n_rows, most), (Target(FASTEST_PEER, faster=1),))
    many, few = hard.level_passes(n_rows, most), hard.level_passes(n_rows, 30)
    for name in ("accumulate", "predict"):
        yield _beside(f"{name}, {most:,} levels", many[name], "30 levels", few[name], 1.5)
    yield _beside(f"HC1 errors, {most:,} levels", many["HC1 errors"], "classical errors", many["classical errors"], 2)
    counts = [round(10 * 1.25**k) for k in range(14 if scale >= 1 else 3)]
    yield _largest_step("numbers of levels", counts, lambda count: hard.levels(n_rows, count)["gramfit"])


def _targets(scale):
    count, shape = (10_000, (20_000, 768, 200)) if scale >= 1 else (250, (400, 20, 5))
    entrants = hard.targets(count)
    yield Race(f"{count:,} targets, 2k × 10", entrants, (Target("scikit-learn", faster=1),))
    few = max(int(3000 * scale), 20)
    yield Race(f"`Ridge`, {few:,} targets, 2k × 10", hard.ridge_targets(few), (Target("scikit-learn", faster=1.5),))
    yield _peak(f"{count:,} targets", entrants["gramfit"], 32)
    counts = [round(40 * 1.25**k) for k in range(14 if scale >= 1 else 3)]
    yield _largest_step("numbers of targets", counts, lambda count: hard.targets(count)["gramfit"])
    name, entrants = f"{label(*shape[:2])} float32, {shape[2]} targets", hard.folds(*shape)
    yield Race(f"RidgeCV, 5 folds × 100 penalties, {name}", entrants, (Target("NumPy", faster=1),), seconds=6)
    yield _peak(f"RidgeCV, {name}", entrants["gramfit"], 600)
    targets = (Target("scikit-learn", faster=2),)
    yield Race(
        f"RidgeCV, leave-one-out, 10 penalties, {name}", hard.left_out(*shape), targets, tolerance=1e-3, seconds=6
    )


def _formulas(scale):
    n_rows = int(5e6 * scale)
    entrants = hard.formula(n_rows)
    yield Race(f"`{hard.FORMULA}`, 50 levels, 5M rows", entrants, (Target(FASTEST_PEER, faster=10),))
    yield _peak(f"`{hard.FORMULA}`, 5M rows", entrants["gramfit"], 100)
    many, few = (hard.knots(n_rows, count)["gramfit"] for count in (100, 10))
    yield _beside("a spline of 100 knots, 5M × 1", many, "10 knots", few, 2)
    many, few = (hard.newey_west(n_rows // 5, lags)["gramfit"] for lags in (1000, 1))
    yield _beside("HAC errors with 1,000 lags, 1M × 8", many, "one lag", few, 1.5)


def races(scale):
    for topic in (_collinear, _levels, _targets, _formulas):
        yield from topic(scale)
