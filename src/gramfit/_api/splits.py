"""Turn a `cv` argument into sets of rows."""

import itertools
from numbers import Integral
from typing import Any

import numpy as np

from .._core.basis.faults import no_weight
from .._core.fits.splits import Splits
from .._core.passes.folds import Part
from .._core.passes.rows import Rows
from .._sources.naming import column_of
from .._sources.pairing import key_column, warn_of_shuffled_rows
from . import checks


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
    groups = column_of(X, "groups", groups)
    if groups is not None and not hasattr(cv, "split"):
        raise ValueError(f"groups is for a splitter such as GroupKFold, but cv is {cv!r}.")
    if cv is None or isinstance(cv, Integral):
        return _consecutive(5 if cv is None else cv, rows)  # type: ignore[arg-type]
    if not rows.has_fixed_order and groups is None:
        warn_of_shuffled_rows("the splits of cv")
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise TypeError(f"cv must be an integer, a scikit-learn splitter or (train, test) pairs; got {cv!r}.")
    if groups is not None and np.ndim(groups) == 1 and len(groups) == rows.n_rows:
        key_column(groups, rows)  # a splitter would make a group of the missing keys
    n_rows = rows.n_rows
    given = cv.split(X, y, groups) if hasattr(cv, "split") else cv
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
