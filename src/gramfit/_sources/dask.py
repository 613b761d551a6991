"""Dask arrays and data frames: every pass runs on each partition where it is, and the results merge in a tree."""

import dataclasses
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._core.data.block import Block
from .._core.passes.folds import FoldGrams, Part, Request, accumulate_block, within
from .._core.passes.rows import BlockAccumulator, Result, Rows
from .frames import length_of
from .pairing import warn_of_shuffled_rows

_FAN_IN = 8
_SHUFFLES = "zpartd-", "p2pshuffle-", "hashjoinp2p-"  # their tasks' names: on disk, and between workers


def _is_array(data: Any) -> bool:
    return isinstance(data, da.Array)


def _is_frame(data: Any) -> bool:
    return hasattr(data, "map_partitions") and dask.is_dask_collection(data)


def _packed(*parts: Any) -> tuple[Any, ...]:
    return parts


def _row_chunked(data: Any) -> Any:
    """The array with all of a row in one chunk."""
    return data.rechunk({1: -1}) if _is_array(data) and data.ndim == 2 and data.numblocks[1] > 1 else data


def _partitions(data: Any) -> list[Any]:
    parts = data.to_delayed()
    return list(parts.ravel()) if _is_array(data) else parts


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    return data.chunks[0] if _is_array(data) and not math.isnan(data.shape[0]) else None


def _lengths(data: Any) -> tuple[int, ...]:
    return _known_lengths(data) or dask.compute(*(dask.delayed(length_of)(part) for part in _partitions(data)))


def _cut_like(data: Any, name: str, lengths: tuple[int, ...]) -> Any:
    """Targets or weights as an array with X's partitions."""
    if _is_frame(data):
        data = data.to_dask_array(lengths=True)
    elif not _is_array(data):
        data = da.from_array(np.asanyarray(data), chunks=-1, name=False)
    elif _known_lengths(data) is None:
        data = data.copy().compute_chunk_sizes()
    if data.shape[0] != sum(lengths):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {sum(lengths):,} rows and {name} has "
            f"{data.shape[0]:,}."
        )
    return data.rechunk((lengths, *(-1,) * (data.ndim - 1)))


def _shuffles(partitions: list[Any]) -> set[str]:
    """The steps behind some partitions that leave their rows in a new order each time."""
    graphs = {id(part.dask): part.dask for part in partitions}.values()
    names = {str(key[0] if isinstance(key, tuple) else key) for graph in graphs for key in graph}
    return {name for name in names if name.startswith(_SHUFFLES)}


def _is_constant(data: Any) -> bool:
    return not dask.is_dask_collection(data) and np.ndim(data) == 0


def _warn_if_apart(X: Any, others: dict[str, Any], shuffles: set[str]) -> None:
    """Warn unless all the collections come out of the very same shuffles, which alone keeps rows together."""
    for name, data in others.items():
        counts = {len(_shuffles(_partitions(each))) if dask.is_dask_collection(each) else 0 for each in (X, data)}
        if not _is_constant(data) and counts != {len(shuffles)}:
            return warn_of_shuffled_rows(name)


def _aligned(X: Any, others: dict[str, Any]) -> tuple[list[Any], set[str]]:
    """For each partition, a delayed tuple of its X, targets and weights. Also the shuffles behind them."""
    if _is_frame(X) and all(
        _is_constant(data) or (_is_frame(data) and data.npartitions == X.npartitions) for data in others.values()
    ):
        # One expression, so that the files are read once for all of them, and only the columns that are used.
        options = {"meta": (None, object), "enforce_metadata": False, "transform_divisions": False}
        packed = X.map_partitions(_packed, *others.values(), align_dataframes=False, **options).to_delayed()
        return packed, _shuffles(packed)
    parts = [_partitions(X)]
    lengths = _known_lengths(X)
    for name, data in others.items():
        if _is_constant(data):
            parts.append([data] * len(parts[0]))
            continue
        is_in_step = dask.is_dask_collection(data) and len(_partitions(data)) == len(parts[0])
        if not is_in_step or (lengths and _known_lengths(data) not in (None, lengths)):
            lengths = lengths or _lengths(X)
            data = _cut_like(data, name, lengths)
        parts.append(_partitions(data))
    lazy = [part for each in parts for part in each if dask.is_dask_collection(part)]
    return [dask.delayed(_packed)(*each) for each in zip(*parts, strict=True)], _shuffles(lazy)


def _no_rows_like(data: Any) -> Any:
    if _is_frame(data):
        return data._meta
    if _is_array(data):
        if any(map(math.isnan, data.shape[1:])):
            raise ValueError("The number of columns of a Dask array must be known: call compute_chunk_sizes().")
        return np.zeros((0, *data.shape[1:]))
    if data is None or np.ndim(data) == 0:
        return data
    return data.head(0) if hasattr(data, "head") else np.asarray(data)[:0]


class _Task:
    """Work on one partition's rows. Dask leaves an object like this alone, where it would take a dataclass apart."""

    def __init__(
        self, make_rows: Callable[..., Rows], names: tuple[str, ...] | None, work: Callable[[Rows], Any]
    ) -> None:
        self.make_rows, self.names, self.work = make_rows, names, work

    def __call__(self, parts: tuple[Any, ...], number: int) -> Any:
        try:
            rows = self.make_rows(*parts)
            if rows.names != self.names:
                raise ValueError(f"its columns are {rows.names}, but the collection's are {self.names}.")
            return self.work(rows)
        except ValueError as error:
            raise ValueError(f"In partition {number}, counting rows from its first: {error}") from None


def _run(task: _Task, parts: tuple[Any, ...], number: int) -> Any:
    return task(parts, number)


def _merged(level: list[Any], merge: Callable[[Result, Result], Result]) -> Result:
    """Compute the results and merge them in a fixed tree, so it does not matter which worker finishes first."""
    join = dask.delayed(functools.reduce, name="gramfit-merge")
    while len(level) > 1:
        level = [join(merge, level[first : first + _FAN_IN]) for first in range(0, len(level), _FAN_IN)]
    return level[0].compute()


class DaskRows(Rows):
    """The rows of a Dask collection. `make_rows` makes `Rows` of one partition's X, y and weights."""

    description = "a Dask collection"

    def __init__(
        self, make_rows: Callable[..., Rows], X: Any, *beside: Any, labels: Sequence[str] = ("y", "sample_weight")
    ) -> None:
        if not (_is_array(X) or _is_frame(X)):
            raise TypeError(f"X must be a Dask array or data frame, but it is a {type(X).__name__}.")
        blank = make_rows(*map(_no_rows_like, (X, *beside)))
        self.n_inputs, self.names, self.targets = blank.n_inputs, blank.names, blank.targets
        self.is_numbered = blank.is_numbered
        self._is_weighted = blank.has_weight() is not None
        self._make_rows, X = make_rows, _row_chunked(X)
        given = zip(labels, beside, strict=False)
        others = {name: _row_chunked(data) for name, data in given if data is not None}
        # Tuning joins small files by how few of their columns are read, which puts X, y and predictions out of step.
        with dask.config.set({"optimization.tune.active": False}):
            self._parts, shuffles = _aligned(X, others)
            if shuffles:
                _warn_if_apart(X, others, shuffles)
        self._lengths, self.has_fixed_order = _known_lengths(X), not shuffles

    @functools.cached_property
    def _counted_lengths(self) -> tuple[int, ...]:
        return self._lengths or self.reduce_parts(lambda rows: (rows.n_rows,), tuple.__add__)

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return sum(self._counted_lengths)

    @property
    def most_rows(self) -> int:
        return sum(self._lengths) if self._lengths else sys.maxsize

    def _task(self, work: Callable[[Rows], Any]) -> Any:
        return dask.delayed(_Task(self._make_rows, self.names, work), traverse=False)

    def _map(self, tasks: Sequence[Any]) -> list[Any]:
        run = dask.delayed(_run, name="gramfit")
        return [run(task, parts, k) for k, (task, parts) in enumerate(zip(tasks, self._parts, strict=True))]

    def _map_one(self, work: Callable[[Rows], Any]) -> list[Any]:
        return self._map([self._task(work)] * len(self._parts))

    def reduce_parts(self, work: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return _merged(self._map_one(work), merge)

    def blocks(self) -> Iterator[Block]:
        """Brings the partitions here one at a time, for the few passes that cannot be merged."""
        first_row = 0
        for parts in self._parts:
            rows = self._make_rows(*parts.compute())
            for block in rows.blocks():
                yield dataclasses.replace(block, first_row=first_row + block.first_row)
            first_row += rows.n_rows

    def threads(self, n_threads: int | None) -> int | None:
        return n_threads or 1  # Dask runs a task on every core

    def reduce(
        self, work: Callable[[Block], Result], merge: Callable[[Result, Result], Result], shortcut: Any = None
    ) -> Result:
        return self.reduce_parts(lambda rows: rows.reduce(work, merge, shortcut), merge)

    def fold_grams(self, request: Request, accumulate_one: BlockAccumulator = accumulate_block) -> FoldGrams:
        def task(parts: Sequence[Part] | None) -> Any:
            own = dataclasses.replace(request, n_threads=self.threads(request.n_threads), parts=parts)
            return self._task(operator.methodcaller("fold_grams", own, accumulate_one))

        if request.parts is None:
            tasks = [task(None)] * len(self._parts)
        else:
            spans = itertools.pairwise([0, *itertools.accumulate(self._counted_lengths)])
            tasks = [task([within(part, first, stop - first) for part in request.parts]) for first, stop in spans]
        fold_grams = _merged(self._map(tasks), FoldGrams.followed_by)
        # The workers' expansion holds copies of the caller's functions.
        folds = [dataclasses.replace(gram, expansion=request.expansion) for gram in fold_grams.folds]
        return FoldGrams(fold_grams.n_rows, folds, fold_grams.is_interleaved)

    def has_weight(self) -> np.ndarray | None:
        if not self._is_weighted:
            return None
        return np.concatenate(dask.compute(*self._map_one(lambda rows: rows.has_weight())))

    def per_row(self, work: Callable[[Block], np.ndarray], height: int, shortcut: Any) -> Any:
        """The numbers about each row as a Dask array, of which nothing is computed yet."""
        if not self.has_fixed_order:
            warn_of_shuffled_rows("its predictions")
        parts = self._map_one(lambda rows: rows.per_row(work, height, shortcut))
        lengths = self._lengths or (math.nan,) * len(parts)
        meta = np.empty((0, 0))
        arrays = [da.from_delayed(part, (height, n), meta=meta) for part, n in zip(parts, lengths, strict=True)]
        return da.concatenate(arrays, axis=1)
