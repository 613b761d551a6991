"""Rows of some named columns, from a data frame, a dict of columns or a Dask frame."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .._core.data.block import Block, NamedColumns
from .._core.data.labels import Times
from .._core.passes.rows import BlockRows, Rows
from .arrays import numbers, object_column
from .chunks import ChunkedRows, has_chunks
from .frames import frame_columns, is_frame, is_series
from .naming import labels_of, picked_labels
from .pairing import key_array, shared_index


def has_named_columns(data: Any) -> bool:
    return isinstance(data, Mapping) or is_frame(data) or hasattr(data, "map_partitions")


def column_labels(data: Any) -> dict[str, Any]:
    """The labels by their names."""
    if not has_named_columns(data):
        raise TypeError(f"data must be a data frame, a dict of columns or a Dask frame; got {type(data).__name__}.")
    labels = {str(label): label for label in data} if isinstance(data, Mapping) else labels_of(data)
    if not labels:
        raise ValueError("data has no named columns.")
    return labels


def _column(name: str, values: Any) -> Any:
    if is_series(values):
        return frame_columns(values, "X").column(0)
    if np.ma.is_masked(values):
        return object_column(np.array(values.tolist(), object), "data", repr(name))
    array = key_array(values)
    if array.ndim != 1:
        raise ValueError(f"Column {name!r} must have one value for each row, but it has shape {array.shape}.")
    if array.dtype.kind in "mM":
        refusal = TypeError(f"Column {name!r} holds times, not numbers. Convert it to the unit that you mean.")
        return Times(len(array), lambda: array, None, lambda: refusal)
    if array.dtype.kind in "OUST":
        return object_column(array.astype(object), "data", repr(name))
    return numbers(array, "data", repr(name))


def named_rows(data: Any, names: Sequence[str], needed: Collection[str]) -> Rows:
    """The inputs are `names`, with zeros in the place of those that are not needed."""
    labels = column_labels(data)
    wanted = [name for name in names if name in needed]
    picked = picked_labels(labels, wanted, "data") or list(labels.values())[:1]  # any column shows the number of rows
    if hasattr(data, "map_partitions"):
        from .dask import DaskRows

        return DaskRows(functools.partial(named_rows, names=names, needed=needed), data[picked])
    if isinstance(data, Mapping):
        shared_index(None, **{f"data[{label!r}]": data[label] for label in picked})
        found = [_column(str(label), data[label]) for label in picked]
        for label, column in zip(picked, found, strict=True):
            if len(column) != len(found[0]):
                raise ValueError(f"Column {picked[0]!r} has {len(found[0]):,} rows, but {label!r} has {len(column):,}.")
    else:
        found = list(frame_columns(data, "X", picked).data)
    columns = dict(zip(wanted, found, strict=False))
    zeros = np.broadcast_to(0.0, len(found[0]))
    block = Block(NamedColumns([columns.get(name, zeros) for name in names], tuple(names)))
    return (ChunkedRows if has_chunks(block) else BlockRows)(block, tuple(names))
