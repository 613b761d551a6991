"""Keys of one column or several, from any source, and the pass that sums each key's rows."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.data.grouping import Grouping, group_rows
from .._core.data.labels import Column, objects_of
from .._core.data.levels import Levels
from .._core.many.keyed import Collector, KeyedGrams
from .._core.passes.rows import Rows
from . import targets_of, training_rows
from .frames import is_lazy, length_of, series_labels
from .naming import column_of, frame_labels, labels_of
from .pairing import as_keys, key_array, require_keys, shared_index


def key_names(X: Any, groups: Any) -> list[str]:
    """The columns of X that `groups` names, if it does. A list of words may be each row's key instead."""
    if isinstance(groups, str):
        return [groups]
    labels = labels_of(X) if isinstance(groups, list | tuple) else {}
    if not labels or not 0 < len(groups) <= len(labels) or not all(isinstance(name, str) for name in groups):
        return []
    return list(groups) if is_lazy(X) or len(groups) != len(X) or labels.keys() >= set(groups) else []


def key_parts(X: Any, groups: Any) -> tuple[list[Any], tuple[str, ...] | None]:
    """Each column of the keys as the caller has it, and their names if they all have one."""
    if names := key_names(X, groups):
        return [column_of(X, "groups", name) for name in names], tuple(names)
    if (labels := frame_labels(groups)) is not None:
        parts = [groups[label] for label in labels]
        return parts, tuple(labels) if all(isinstance(label, str) for label in labels) else None
    is_several = isinstance(groups, list | tuple) and groups and all(hasattr(part, "__array__") for part in groups)
    parts = (
        list(groups) if is_several and np.ndim(groups[0]) and (is_lazy(X) or len(groups) != length_of(X)) else [groups]
    )
    found = tuple(getattr(part, "name", None) if hasattr(part, "head") else None for part in parts)
    return parts, found if all(isinstance(name, str) and name for name in found) else None  # type: ignore[return-value]


def key_columns(parts: Sequence[Any], rows: Rows) -> list[Column]:
    """The columns of the keys, which may have gaps."""
    columns: list[Column] = []
    for part in parts:
        shared_index(rows.index, groups=part)
        is_listed = isinstance(part, list | tuple) and len(part) and isinstance(part[0], tuple)
        keys = objects_of(part) if is_listed else key_array(part) if (labels := series_labels(part)) is None else labels
        shape = keys.shape if isinstance(keys, np.ndarray) else (len(keys),)
        if shape[:1] != (rows.n_rows,) or len(shape) > 2 or 0 in shape[1:]:
            raise ValueError(f"groups must have shape ({rows.n_rows},), one key per row, but it has shape {shape}.")
        if not isinstance(keys, np.ndarray):
            columns.append(keys)
        elif keys.dtype == object and len(keys) and isinstance(keys[0], tuple) and _are_alike(keys):
            columns += (as_keys(objects_of(own)) for own in zip(*keys, strict=True))
        else:
            columns += map(as_keys, [keys] if keys.ndim == 1 else keys.T)
    return columns


def _are_alike(keys: np.ndarray) -> bool:
    return len({len(key) if isinstance(key, tuple) else 0 for key in keys}) == 1 and len(keys[0]) > 1


def grouped(columns: Sequence[Column], names: tuple[str, ...] | None, n_threads: int | None) -> tuple[Levels, Grouping]:
    """The sorted keys of some `key_columns`, and the rows by them."""
    for column in columns:
        require_keys(column)
    return group_rows(columns, names, n_threads)


def _partition_rows(is_weighted: bool, X: Any, y: Any, *rest: Any) -> Rows:
    rows = training_rows(X, y, rest[0] if is_weighted else None)
    rows.keys = key_columns(rest[is_weighted:], rows)
    return rows


def keyed_rows(X: Any, y: Any, sample_weight: Any, groups: Any) -> tuple[Rows, tuple[str, ...] | None]:
    """Rows that have their `keys`, and the names of those."""
    parts, names = key_parts(X, groups)
    taken = key_names(X, groups)
    if not is_lazy(X):
        rows = training_rows(X, y, sample_weight, beside=taken)
        rows.keys = key_columns(parts, rows)
        return rows, names
    from .dask import DaskRows

    y, target_names = targets_of(X, y)
    weights = [] if sample_weight is None else [column_of(X, "sample_weight", sample_weight)]
    parts = [part if is_lazy(part) else key_array(part) for part in parts]
    labels = ["y", "sample_weight"] if weights else ["y"]
    labels += [f"groups[{k}]" for k in range(len(parts))] if len(parts) > 1 else ["groups"]
    rows = DaskRows(functools.partial(_partition_rows, bool(weights)), X, y, *weights, *parts, labels=labels)
    taken += [name for name in (*target_names, sample_weight) if isinstance(name, str)]
    rows.reserved = frozenset(position for position, name in enumerate(rows.names or ()) if name in taken)
    return rows, names


def _summed(expansion: Expansion, names: tuple[str, ...] | None, n_threads: int | None, rows: Rows) -> KeyedGrams:
    for column in rows.keys:
        require_keys(column)
    collector = Collector(expansion, rows.targets, len(rows.keys), names, n_threads)
    start = 0
    for block in rows.blocks():
        collector.add(expansion, block, [column[start : start + block.n_rows] for column in rows.keys])
        start += block.n_rows
    return collector.result()


def sum_by_key(rows: Rows, expansion: Expansion, names: tuple[str, ...] | None, n_threads: int | None) -> KeyedGrams:
    """The sums of each key, from one pass over some `keyed_rows`."""
    return rows.reduce_parts(functools.partial(_summed, expansion, names, rows.threads(n_threads)), KeyedGrams.merged)
