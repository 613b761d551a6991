"""Data frames, column by column, through narwhals."""

import functools
import sys
from typing import Any

import numpy as np

from .._core.data.block import NamedColumns
from .._core.data.equality import has_datetimes
from .._core.data.labels import Coding, Flags, Labels, Times, coding_of, time_zone
from .arrays import numbers, object_column, text_refusal
from .chunks import Chunked


def is_instance_of(value: Any, module: str, name: str) -> bool:
    """Whether the value is of a class of an optional library, which is not imported to find out."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_lazy(data: Any) -> bool:
    """Whether the data is a Dask collection."""
    return hasattr(data, "__dask_graph__")


def length_of(data: Any) -> Any:
    """The number of rows, which `len` would refuse for a sparse matrix and would compute for a Dask frame."""
    return data.shape[0] if hasattr(data, "shape") else len(data)


def is_frame(data: Any) -> bool:
    if isinstance(data, np.ndarray | list):
        return False
    import narwhals

    kinds = narwhals.dependencies
    return (
        kinds.is_pandas_dataframe(data)
        or kinds.is_into_dataframe(data)
        or is_instance_of(data, "pyarrow", "RecordBatch")
    )


def is_series(data: Any) -> bool:
    if isinstance(data, np.ndarray | list):
        return False
    import narwhals

    return narwhals.dependencies.is_into_series(data)


def _arrow_column(series: Any) -> Any:
    """The chunked Arrow array behind a series, or None if its values are not held so."""
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        return native.array.__arrow_array__()
    return native if hasattr(type(native), "chunks") else None


def _arrow_coding(column: Any) -> Coding:
    from .buffers import arrow_coding

    return arrow_coding(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())


def _coding(series: Any) -> Coding:
    import narwhals

    native = series.to_native()
    if series.dtype == narwhals.String and getattr(getattr(native, "dtype", None), "storage", None) == "pyarrow":
        return _arrow_coding(native.array.__arrow_array__())  # `factorize` would widen the codes
    if hasattr(native, "factorize"):
        codes, values = native.factorize()
        values = values.tolist()
        if native.dtype == object and has_datetimes(values):
            return coding_of(native.to_numpy())
        return np.asarray(codes), values
    if series.implementation.is_pyarrow():
        return _arrow_coding(native)
    if series.dtype in (narwhals.Categorical, narwhals.Enum):
        series = series.cast(narwhals.String)
    values = series.drop_nulls().unique().to_list()
    if not values:
        return np.full(len(series), -1), values
    codes = series.replace_strict(values, list(range(len(values))), return_dtype=narwhals.Int32)
    return codes.fill_null(-1).to_numpy(), values


def _declared(series: Any) -> Any:
    import narwhals

    native = series.to_native()
    if series.dtype == narwhals.Enum:
        return series.dtype.categories
    if series.dtype != narwhals.Categorical or series.implementation.is_polars():  # Polars' have no order of their own
        return None if series.dtype.is_temporal() else ()
    return _arrow_coding(native)[1] if series.implementation.is_pyarrow() else native.astype("category").cat.categories


def _refusal(series: Any, name: str, label: str | None) -> Exception:
    if series.dtype.is_temporal():
        return TypeError(
            f"{name}{f' column {label}' if label else ''} holds times ({series.dtype}), not numbers. Convert it to "
            "numbers in the unit that you mean, such as seconds since some date, or leave it out."
        )
    return text_refusal(series, name, label)


def _chunks(series: Any) -> list[np.ndarray]:
    """The values as they lie in memory, with NaN for null. narwhals would join the chunks into a copy."""
    native = series.to_native()
    if hasattr(type(native), "get_chunks"):
        return [chunk.to_numpy() for chunk in native.get_chunks()]
    if (column := _arrow_column(series)) is not None:
        return [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks]
    return [series.to_numpy()]


def _in_ordinary_type(series: Any) -> Any:
    """A series that Arrow holds as views, runs or a dictionary with narrow codes, in a type that can be read."""
    import narwhals

    if (native := _arrow_column(series)) is None:
        return series
    import pyarrow as pa

    from .arrow import as_text, ordinary, ordinary_type

    if isinstance(native.type, pa.BaseExtensionType):
        return narwhals.from_native(pa.chunked_array(map(as_text, native.chunks), pa.string()), series_only=True)
    if (kind := ordinary_type(native.type)) == native.type:
        return series
    return narwhals.from_native(pa.chunked_array(map(ordinary, native.chunks), kind), series_only=True)


def _long_numbers(series: Any) -> Any:
    """Decimals or 128-bit integers as int64 or float64, by way of text: direct casts are not correctly rounded."""
    import narwhals

    text = series.cast(narwhals.String)
    floats = text.cast(narwhals.Float64)
    is_whole = not series.null_count() and not text.str.contains("[.eE]").any() and floats.abs().max() < 2.0**63
    return text.cast(narwhals.Int64) if is_whole else floats  # kernels shift integers before they round them


def _instants(series: Any) -> np.ndarray:
    """A series of times as NumPy's, in UTC and with NaT for null."""
    if getattr(series.dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    column = _arrow_column(series)
    return series.to_numpy() if column is None else np.asarray(column)


def _labels(series: Any, name: str, label: str | None) -> Labels:
    import narwhals

    refusal = functools.partial(_refusal, series, name, label)
    zone = getattr(series.dtype, "time_zone", None)
    if series.dtype in (narwhals.Datetime, narwhals.Date, narwhals.Duration) and (not zone or time_zone(zone)):
        return Times(len(series), lambda: _instants(series), zone, refusal)
    is_categorical = series.dtype in (narwhals.Categorical, narwhals.Enum)
    return Labels(len(series), lambda: _coding(series), refusal, lambda: _declared(series), is_categorical)


def series_labels(data: Any) -> Labels | None:
    """A series of text, categories or times as labels. None for anything else."""
    if not is_series(data):
        return None
    import narwhals

    series = _in_ordinary_type(narwhals.from_native(data, series_only=True))
    if getattr(series.to_native(), "dtype", None) is np.dtype(object):
        return None
    has_labels = series.dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum) or series.dtype.is_temporal()
    return _labels(series, "groups", None) if has_labels else None


def _column(series: Any, name: str, label: str | None) -> np.ndarray | Chunked | Labels:
    import narwhals

    native = series.to_native()
    if isinstance(own := getattr(native, "dtype", None), np.dtype) and own.kind in "fiub" and len(native):
        return numbers(native.to_numpy(), name, label)  # asking narwhals for the type takes longer than a small fit
    series = _in_ordinary_type(series)
    dtype = series.dtype
    if not len(series):
        return np.zeros(0)
    if dtype in (narwhals.Object, narwhals.Unknown) or getattr(series.to_native(), "dtype", None) is np.dtype(object):
        values = np.asarray(series.to_native())
        if values.dtype.kind != "O":
            return numbers(values, name, label)
        return object_column(np.where(series.is_null().to_numpy(), np.array(None), values), name, label)
    if not dtype.is_numeric() and dtype != narwhals.Boolean:
        return _labels(series, name, label)
    if dtype == narwhals.Boolean and series.null_count():
        return np.concatenate(_chunks(series.cast(narwhals.Float64))).view(Flags)
    if dtype in (narwhals.Decimal, narwhals.Int128, narwhals.UInt128):
        series = _long_numbers(series)
    chunks = [numbers(chunk, name, label) for chunk in _chunks(series) if len(chunk)]
    return chunks[0] if len(chunks) == 1 else Chunked(chunks)


def frame_columns(data: Any, name: str, only: list[Any] | None = None) -> NamedColumns:
    """The columns of a frame or a series, or `only` some. Only X may have columns that are not numbers."""
    import narwhals

    if is_instance_of(data, "pyarrow", "RecordBatch"):
        data = sys.modules["pyarrow"].table(data)
    frame = narwhals.from_native(data, eager_only=True, allow_series=True)
    names: tuple[str, ...] | None
    if isinstance(frame, narwhals.Series):
        names = (frame.name,) if isinstance(frame.name, str) and frame.name else None
        columns = [_column(frame, name, names and repr(names[0]))]
    else:
        names = column_names(only or frame.columns)
        given = frame.iter_columns() if only is None else map(frame.get_column, only)
        columns = [_column(series, name, repr(series.name)) for series in given]
        if not columns:
            raise ValueError(f"{name} has 0 feature(s) (shape={frame.shape}) while a minimum of 1 is required.")
    for column in columns:
        if name != "X" and isinstance(column, Labels):
            raise column.refusal()
    return NamedColumns(columns, names)


def column_names(labels: Any) -> tuple[str, ...] | None:
    """A frame's labels as names, or None if they are only positions.

    Other numbers count as names, so that a new order is noticed.
    """
    return None if list(labels) == list(range(len(labels))) else tuple(map(str, labels))
