"""Turn a `cv` argument into sets of rows, and those into folds of sums."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .._accuracy import _FREE_EXTENDED_WORK, Result
from .._api import checks
from .._core.basis.expansion import Expansion
from .._core.basis.faults import no_weight
from .._core.passes.tally import Request
from .._core.selection.folds import Folds, Part
from .._core.solve.solver import Reread
from .._sources.rows import Rows


@dataclass(frozen=True, eq=False)
class Splits:
    tests: list[Part]
    trains: list[Part] | None  # None if the tests are a partition of the rows, and each trains on the others

    def pairs(self, n_rows: int) -> list[tuple[Part, Part]]:
        trains = self.trains or [np.delete(np.arange(n_rows), test) for test in self.tests]
        return list(zip(trains, self.tests, strict=True))

    def sum(self, rows: Rows, expansion: Expansion, is_extended: bool, ranges: bool, n_threads: int | None) -> Folds:
        parts = self.tests if self.trains is None else [slice(0, rows.n_rows), *self.trains, *self.tests]
        sums = rows.sum_parts(Request(expansion, rows.targets, is_extended, n_threads, ranges=ranges), parts)
        count = len(self.tests)
        if self.trains is None:
            return usable(Folds.of_partition(sums))
        return usable(Folds.of_pairs(sums[0], zip(sums[1:-count], sums[-count:], strict=True)))


def usable(folds: Folds) -> Folds:
    if not folds.whole.n_samples:
        raise no_weight()
    if not folds.pairs:
        raise no_usable_split()
    return folds


def no_usable_split() -> ValueError:
    return ValueError("No split has rows with weight both to train on and to test on.")


def _consecutive(count: int, rows: Rows) -> Splits:
    """`KFold`'s folds of the rows that have weight."""
    checks.integer("cv", count, least=2)
    has_weight = rows.has_weight()
    present = None if has_weight is None or has_weight.all() else np.flatnonzero(has_weight)
    n_samples = rows.n_rows if present is None else len(present)
    if not n_samples:
        raise no_weight()
    if count > n_samples:
        raise ValueError(f"cv={count} needs at least that many rows with weight, but n_samples={n_samples}.")
    folds = np.arange(1, count)
    cuts = folds * (n_samples // count) + np.minimum(folds, n_samples % count)
    bounds = [0, *(cuts if present is None else present[cuts]).tolist(), rows.n_rows]
    return Splits([slice(*pair) for pair in itertools.pairwise(bounds)], None)


def _positions(given: Any, n_rows: int, number: int) -> np.ndarray:
    array = np.asarray(given)
    if array.dtype == bool and array.shape == (n_rows,):
        return np.flatnonzero(array)
    if array.ndim != 1 or (len(array) and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= n_rows)):
        raise ValueError(f"Split {number} of cv must hold row positions from 0 to {n_rows - 1}; got {array}.")
    array = np.array(array, np.int64)
    return array if (array[1:] >= array[:-1]).all() else np.sort(array)


def _as_part(positions: np.ndarray) -> Part:
    """A slice where that says the same, since kernels read neighbouring rows faster."""
    is_range = len(positions) and (np.diff(positions) == 1).all()
    return slice(int(positions[0]), int(positions[-1]) + 1) if is_range else positions


def splits_of(cv: Any, rows: Rows, X: Any, y: Any, groups: Any) -> Splits:
    if groups is not None and not hasattr(cv, "split"):
        raise ValueError(f"groups is for a splitter such as GroupKFold, but cv is {cv!r}.")
    if cv is None or isinstance(cv, Integral):
        return _consecutive(5 if cv is None else cv, rows)  # type: ignore[arg-type]
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise TypeError(f"cv must be an integer, a scikit-learn splitter or (train, test) pairs; got {cv!r}.")
    n_rows, given = rows.n_rows, cv.split(X, y, groups) if hasattr(cv, "split") else cv
    pairs = [(_positions(train, n_rows, k), _positions(test, n_rows, k)) for k, (train, test) in enumerate(given)]
    if not pairs:
        raise ValueError("cv gave no splits. A generator is used up by one fit: pass a list.")

    def is_partition(parts: Any) -> bool:
        is_seen = np.zeros(n_rows, bool)
        for part in parts:
            is_seen[part] = True
        return sum(map(len, parts)) == n_rows and bool(is_seen.all())

    trains, tests = zip(*pairs, strict=True)
    is_plain = is_partition(tests) and all(map(is_partition, pairs))
    return Splits([*map(_as_part, tests)], None if is_plain else [*map(_as_part, trains)])


def choose_accurately(
    rows: Rows,
    expansion: Expansion,
    splits: Splits,
    choose: Callable[[Folds, Reread | None], Result],
    *,
    accuracy: str,
    ranges: bool = False,
    n_threads: int | None,
) -> Result:
    """Choose from one pass over the folds, and again from an extended one if the result misses the goal."""
    is_small = rows.n_rows * (expansion.n_features + 2) ** 2 <= _FREE_EXTENDED_WORK
    folds = splits.sum(rows, expansion, is_small if accuracy == "auto" else accuracy == "extended", ranges, n_threads)
    if accuracy == "fast" or folds.whole.is_extended:
        return choose(folds, None)
    result = choose(folds, lambda factors: rows.sum_residuals(expansion, folds.whole.frame, factors, True, n_threads))
    return result if result.quality.meets_goal else choose(splits.sum(rows, expansion, True, ranges, n_threads), None)
