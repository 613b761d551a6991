"""Number keys and group rows by them, in linear time. Clusters, groups, levels and windows all come through here."""

from dataclasses import dataclass

import numpy as np

from ..._kernels.many.keys import count_codes, number_keys, place_rows
from ..._threads import thread_count
from .missing import missing_among
from .tasks import each_task

_ROWS_PER_THREAD = 2**17


@dataclass(frozen=True, eq=False)
class Grouping:
    keys: np.ndarray  # distinct and sorted
    bounds: np.ndarray  # group k is at `bounds[k] .. bounds[k + 1]` of the order
    order: np.ndarray | None  # the rows by group, each group's as they came; None if that is how they lie

    def codes(self) -> np.ndarray:
        """Each row's group."""
        return self.unsorted(np.repeat(np.arange(len(self.keys)), np.diff(self.bounds)))

    def unsorted(self, values: np.ndarray) -> np.ndarray:
        """Values that follow the order along their last axis, as the rows lie."""
        if self.order is None:
            return values
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        return values.take(places, axis=-1)


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order of appearance, and each row's position among them."""
    if keys.dtype.kind in "OT" or not len(keys):
        items = keys.tolist()
        index = {key: code for code, key in enumerate(dict.fromkeys(items))}
        return np.fromiter(index, object), np.fromiter(map(index.get, items), np.int64, len(items))
    raw = np.ascontiguousarray(keys + 0.0 if keys.dtype.kind == "f" else keys).view(np.uint8).reshape(len(keys), -1)
    spare = -raw.shape[1] % 4
    words = (np.pad(raw, ((0, 0), (0, spare))) if spare else raw).view(np.uint32)
    codes, room = np.empty(len(keys), np.int64), 2**10
    while True:
        firsts, distinct = np.empty(room, np.int64), np.empty((room, words.shape[1]), np.uint32)
        count = number_keys(words, np.zeros(2 * room, np.int64), distinct, firsts, codes)
        if count >= 0:
            return keys[firsts[:count]], codes
        room *= 4


def _sorted_rows(
    codes: np.ndarray, least: int, ranked: np.ndarray, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort, where `ranked` lists the codes less `least` in the order wanted. Also their counts."""
    workers = max(1, min(thread_count(n_threads), len(codes) // max(_ROWS_PER_THREAD, len(ranked))))
    codes, cuts = np.ascontiguousarray(codes), np.arange(workers + 1) * len(codes) // workers
    counts, order = np.zeros((workers, len(ranked)), np.int64), np.empty(len(codes), np.int64)
    each_task(lambda k: count_codes(codes[cuts[k] : cuts[k + 1]], least, counts[k]), workers, workers)
    sizes, places = counts[:, ranked].T, np.empty_like(counts)
    places[:, ranked] = (sizes.cumsum().reshape(sizes.shape) - sizes).T
    each_task(lambda k: place_rows(codes[cuts[k] : cuts[k + 1]], least, cuts[k], places[k], order), workers, workers)
    return order, sizes.sum(axis=1)


def group_rows(keys: np.ndarray, n_threads: int | None) -> Grouping:
    """`keys` is one-dimensional and not empty."""
    if keys.dtype.kind in "biuSU" and (keys[1:1000] >= keys[: len(keys[1:1000])]).all():
        starts = np.append(0, np.flatnonzero(keys[1:] != keys[:-1]) + 1)
        heads = keys[starts]
        if (heads[1:] > heads[:-1]).all():
            return Grouping(heads, np.append(starts, len(keys)), None)
    least, most = (int(keys.min()), int(keys.max())) if keys.dtype.kind in "biu" else (0, 2**63)
    if most < 2**63 and most - least <= len(keys):
        order, sizes = _sorted_rows(keys.astype(np.int64, copy=False), least, np.arange(most - least + 1), n_threads)
        distinct, sizes = (np.flatnonzero(sizes) + least).astype(keys.dtype), sizes[sizes > 0]
    else:
        distinct, codes = numbered(keys)
        for code in np.flatnonzero(missing_among(distinct))[:1]:
            raise ValueError(f"groups has a missing key ({distinct[code]}) at row {(codes == code).argmax()}.")
        try:
            ranked = np.argsort(distinct, kind="stable")
        except TypeError as error:
            raise TypeError(f"groups must hold keys of one kind, such as integers or strings: {error}.") from None
        distinct, (order, sizes) = distinct[ranked], _sorted_rows(codes, 0, ranked, n_threads)
    return Grouping(distinct, np.append(0, sizes.cumsum()), order)
