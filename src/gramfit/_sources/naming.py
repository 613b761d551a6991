"""Columns of a data frame that a model or an argument asks for by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.data.block import NamedColumns
from .._errors import suggestion
from .frames import column_names, frame_columns, is_frame, is_lazy


def frame_labels(X: Any) -> list[Any] | None:
    """The column labels of a frame, in memory or on Dask. None for anything else."""
    if not (is_frame(X) or (is_lazy(X) and hasattr(type(X), "columns"))):
        return None
    return list(X.column_names if hasattr(type(X), "column_names") else X.columns)


def labels_of(X: Any) -> dict[str, Any]:
    """A frame's column labels by their names. Anything else has none."""
    labels = frame_labels(X) or []
    return dict(zip(column_names(labels) or (), labels, strict=False))


def picked_labels(labels: dict[str, Any], names: Sequence[str], argument: str) -> list[Any]:
    """The labels of the columns that a model needs. `argument` is what the caller calls the frame."""
    for name in names:
        if name not in labels:
            hint = nearest(name, list(labels))
            raise ValueError(f"The model needs the column {name!r}, which {argument} lacks. {hint}")
    return [labels[name] for name in names]


def nearest(name: str, names: Sequence[str]) -> str:
    """A suggestion to end a message with."""
    return suggestion(name, names, "The columns")


def column_of(X: Any, argument: str, value: Any) -> Any:
    """The argument's value, or the column of X that it names."""
    if not isinstance(value, str):
        return value
    labels = labels_of(X)
    if value not in labels:
        hint = nearest(value, list(labels)) if labels else "X must be a data frame for that."
        raise ValueError(f"{argument} names the column {value!r}, which X does not have. {hint}")
    return X[labels[value]]


def needed_labels(X: Any, like: Expansion | None) -> list[Any] | None:
    """The labels of the columns that an expansion needs of a frame, or None if it finds its columns by position."""
    needed = like and like.needed_names
    if not needed or not (labels := labels_of(X)):
        return None
    return picked_labels(labels, needed, "X")


def in_fitted_places(X: Any, labels: list[Any], like: Expansion) -> NamedColumns:
    """The needed columns where the expansion has them, with zeros in the places that it never reads."""
    found = frame_columns(X, "X", labels)
    if len(labels) == like.n_inputs:
        return NamedColumns(found.data, like.input_names)  # type: ignore[arg-type]
    columns = [np.broadcast_to(0.0, found.n_rows)] * like.n_inputs
    for number, position in enumerate(like.used_columns):
        columns[position] = found.column(number)
    return NamedColumns(columns, like.input_names)
