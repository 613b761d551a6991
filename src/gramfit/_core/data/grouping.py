"""Sort rows by their levels, in linear time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._kernels.many.keys import count_codes, place_rows
from ..._tasks import each_task
from ..._threads import thread_count
from .labels import Column
from .levels import Encoder, Levels

_ROWS_PER_THREAD = 2**17
_FIRST_ROWS = 1000  # rows that show whether all may be sorted already


@dataclass(frozen=True, eq=False)
class Grouping:
    bounds: np.ndarray  # group k is at `bounds[k] .. bounds[k + 1]` of the order
    order: np.ndarray | None  # the rows by group, each group's as they came; None if that is how they lie

    def unsorted(self, values: np.ndarray) -> np.ndarray:
        """Move values from the grouped order back to the rows' own, along their last axis."""
        if self.order is None:
            return values
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        return values.take(places, axis=-1)


def _counting_sort(
    codes: np.ndarray, least: int, ranked: np.ndarray, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows in a stable order, where `ranked` lists the codes less `least` as wanted, and the count of each."""
    workers = max(1, min(thread_count(n_threads), len(codes) // max(_ROWS_PER_THREAD, len(ranked))))
    codes, cuts = np.require(codes, None, ["C", "A"]), np.arange(workers + 1) * len(codes) // workers
    counts = np.zeros((workers, len(ranked)), np.int64)
    order = np.empty(len(codes), np.int64)
    each_task(lambda k: count_codes(codes[cuts[k] : cuts[k + 1]], least, counts[k]), workers, workers)
    sizes, places = counts[:, ranked].T, np.empty_like(counts)
    places[:, ranked] = (sizes.cumsum().reshape(sizes.shape) - sizes).T
    each_task(lambda k: place_rows(codes[cuts[k] : cuts[k + 1]], least, cuts[k], places[k], order), workers, workers)
    return order, sizes.sum(axis=1)


def _sorted_runs(codes: np.ndarray, ranks: np.ndarray | None = None) -> np.ndarray | None:
    """Where each run of equal codes starts, if the runs ascend by their codes, or by the `ranks` of those."""
    first = codes[:_FIRST_ROWS] if ranks is None else ranks[codes[:_FIRST_ROWS]]
    if (first[1:] < first[:-1]).any():
        return None
    starts = np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)
    heads = codes[starts] if ranks is None else ranks[codes[starts]]
    return starts if (heads[1:] > heads[:-1]).all() else None


def _by_integers(keys: np.ndarray, n_threads: int | None) -> tuple[np.ndarray, Grouping] | None:
    """The distinct integers and their grouping, if they are sorted or dense enough to be codes. Otherwise None."""
    if (starts := _sorted_runs(keys)) is not None:
        return keys[starts], Grouping(np.append(starts, len(keys)), None)
    least, most = int(keys.min()), int(keys.max())
    if most >= 2**63 or most - least > len(keys):
        return None
    codes = keys if keys.dtype == np.int32 else keys.astype(np.int64, copy=False)
    order, sizes = _counting_sort(codes, least, np.arange(most - least + 1), n_threads)
    return (np.flatnonzero(sizes) + least).astype(keys.dtype), Grouping(np.append(0, sizes[sizes > 0].cumsum()), order)


def group_rows(
    columns: Sequence[Column], names: tuple[str, ...] | None, n_threads: int | None
) -> tuple[Levels, Grouping]:
    """The sorted levels of some rows' keys, of which none is missing, and the rows by them."""
    first = columns[0]
    is_integer = len(columns) == 1 and isinstance(first, np.ndarray) and first.dtype.kind in "biu"
    if is_integer and (found := _by_integers(first, n_threads)):  # type: ignore[arg-type]
        return Levels((found[0],), names), found[1]
    encoder = Encoder(len(columns), names)
    codes = encoder.encode(columns)
    levels = encoder.levels()
    ranked = levels.order()
    if (starts := _sorted_runs(codes, np.argsort(ranked))) is not None:
        return levels.taken(ranked), Grouping(np.append(starts, len(codes)), None)
    order, sizes = _counting_sort(codes, 0, ranked, n_threads)
    return levels.taken(ranked), Grouping(np.append(0, sizes.cumsum()), order)
