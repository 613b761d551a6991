"""Data frames, column by column, through narwhals."""

from typing import Any

import numpy as np

from .._core.block import Columns
from .arrays import numbers


def is_frame(data: Any) -> bool:
    if isinstance(data, np.ndarray | list):
        return False
    import narwhals

    return narwhals.dependencies.is_into_dataframe(data)


def frame_columns(data: Any, name: str) -> tuple[Columns, tuple[str, ...] | None]:
    """The columns, and their names if all of those are strings."""
    import narwhals

    frame = narwhals.from_native(data, eager_only=True)
    labels = tuple(frame.columns)
    if not labels:
        raise ValueError(f"{name} has 0 feature(s) (shape={frame.shape}) while a minimum of 1 is required.")
    columns = Columns([numbers(column.to_numpy(), name, repr(column.name)) for column in frame.iter_columns()])
    return columns, labels if all(isinstance(label, str) for label in labels) else None


def target_names(y: Any) -> tuple[str, ...] | None:
    labels = tuple(getattr(y, "column_names", None) or y.columns) if is_frame(y) else (getattr(y, "name", None),)
    return labels if all(isinstance(label, str) and label for label in labels) else None
