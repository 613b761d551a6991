"""NumPy arrays, and whatever NumPy can turn into one."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._core.data.block import Columns
from .._core.data.key_table import numbered
from .._core.data.labels import Coding, Flags, Labels
from .._kernels.rows.read import TYPE_CODES


def _place(index: Any, column: object = None) -> str:
    column = index[1] if len(index) > 1 else column
    return f"row {index[0] if len(index) else 0}" + ("" if column is None else f", column {column}")


def _from_objects(array: np.ndarray, name: str, column: object) -> np.ndarray:
    for index, value in np.ndenumerate(array):
        if isinstance(value, str | bytes):
            raise ValueError(f"{name} contains the text {value!r} at {_place(index, column)}; it must hold numbers.")
        if isinstance(value, complex):
            raise ValueError(f"Complex data not supported: {name} contains {value} at {_place(index, column)}.")
        try:
            float(np.nan if value is None else value)
        except TypeError as error:
            raise TypeError(f"{name} contains {value!r} at {_place(index, column)}: {error}") from None
    return array.astype(np.float64)


def numbers(values: Any, name: str, column: object = None) -> np.ndarray:
    """`values` as an array that kernels can read: the same memory, unless its dtype is an unusual one."""
    if type(values) is np.ndarray and values.dtype in TYPE_CODES:
        return values
    if isinstance(values, float):
        return np.asarray(values)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        place = _place(np.argwhere(np.ma.getmaskarray(values))[0], column)
        raise ValueError(f"{name} has a masked entry at {place}. Drop those rows, or fill them and give them weight 0.")
    if hasattr(type(values), "tocsr"):
        raise TypeError(f"{name} is sparse, but dense data is required. Convert it with .toarray().")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    kind = array.dtype.kind
    if array.dtype in TYPE_CODES:
        return array
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if kind == "f":
        return array.astype(np.float32 if array.itemsize <= 4 else np.float64)
    if kind in "iu":
        return array.astype(array.dtype.newbyteorder("="))
    if kind in "OUST":
        return _from_objects(np.asarray(values, dtype=object), name, column)
    hint = ' Convert times to numbers first, for example with .astype("int64").' if kind in "mM" else ""
    raise TypeError(
        f"{name}{'' if column is None else f' column {column}'} has dtype {array.dtype}, not numbers.{hint}"
    )


def object_labels(values: np.ndarray, refusal: Callable[[], Exception]) -> Labels:
    """Python objects as labels."""

    def encode() -> Coding:
        distinct, codes = numbered(values)
        return codes, distinct.tolist()

    return Labels(len(values), encode, refusal)


def _is_number_like(text: str | bytes) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def text_refusal(values: Iterable[Any], name: str, column: object) -> ValueError:
    """The error for text where numbers are needed. It shows the stray value, if the others would pass for numbers."""
    shown = None
    for row, value in enumerate(values):
        if isinstance(value, str | bytes):
            if not _is_number_like(value):
                shown = row, value
                break
            shown = shown or (row, value)
    advice = " If it holds categories, name it in a Categorical basis." if name == "X" else ""
    if shown is None:
        return ValueError(f"{name} column {column} holds labels, not numbers.{advice}")
    return ValueError(
        f"{name} contains the text {shown[1]!r} at {_place(shown[:1], column)}; it must hold numbers.{advice}"
    )


def object_column(values: np.ndarray, name: str, column: object) -> np.ndarray | Labels:
    """Python objects as numbers, or as labels if they are not. That is an error only if numbers are needed."""
    kinds = set(map(type, values))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        return object_labels(values, lambda: text_refusal(values, name, column))
    if kinds <= {bool, np.bool_, type(None)}:
        return values.astype(np.float64).view(Flags)
    if all(issubclass(kind, int | np.integer) for kind in kinds):
        with contextlib.suppress(OverflowError):
            return values.astype(np.int64)  # float64 would round long identifiers and times
    try:
        return numbers(values, name, column)
    except (TypeError, ValueError) as error:
        refusal = error
        return object_labels(values, lambda: refusal)


def are_plain(X: Any, y: Any) -> bool:
    """Whether these are a matrix and a vector of as many rows that kernels can read as they are."""
    if type(X) is type(y) is np.ndarray and X.ndim == 2 and X.size:
        return X.shape[:1] == y.shape and X.dtype in TYPE_CODES and y.dtype in TYPE_CODES
    return False


def matrix_columns(X: Any) -> Columns:
    try:
        array = X if type(X) is np.ndarray and X.dtype.kind == "O" and X.ndim == 2 and X.size else numbers(X, "X")
    except ValueError:
        table = np.asarray(X, dtype=object) if isinstance(X, list) else X
        if type(table) is not np.ndarray or table.dtype.kind not in "OUST" or table.ndim != 2:
            raise
        array = table.astype(object)
    if array.dtype.kind == "O":
        return Columns([object_column(column, "X", k) for k, column in enumerate(array.T)])
    if array.ndim != 2:
        raise ValueError(
            f"X must be a 2D array of rows by columns, but it has shape {array.shape}. "
            "Reshape your data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if not array.shape[1]:
        raise ValueError(f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    return Columns(array)


def target_columns(y: Any) -> tuple[Columns, bool]:
    """The targets, and whether they came as a flat vector."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    array = numbers(y, "y")
    if array.ndim == 1:
        return Columns([array]), True
    if array.ndim != 2 or not array.shape[1]:
        raise ValueError(f"y must have shape (rows,) or (rows, targets), but it has shape {array.shape}.")
    return Columns(array), False


def weight_column(sample_weight: Any, n_rows: int) -> Columns:
    array = numbers(sample_weight, "sample_weight")
    if array.ndim == 0:
        array = np.broadcast_to(array, n_rows)
    if array.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), one per row, but it has shape {array.shape}.")
    return Columns([array])
