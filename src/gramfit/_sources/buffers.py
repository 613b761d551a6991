"""Between Arrow and NumPy through their buffers: pyarrow's own conversions import pandas, which takes 0.3 s."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from .._core.data.labels import Coding


def _bits(buffer: pa.Buffer, array: pa.Array) -> np.ndarray:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(buffer, np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def nulls_of(array: pa.Array) -> np.ndarray:
    if array.null_count in (0, len(array)):
        return np.full(len(array), bool(array.null_count))
    return ~_bits(array.buffers()[0], array)


def values_of(array: pa.Array) -> np.ndarray:
    """An Arrow array of booleans, integers or floats as NumPy's. Where one is null, the value is arbitrary."""
    kind = array.type
    if pa.types.is_boolean(kind):
        return _bits(array.buffers()[1], array) if len(array) else np.zeros(0, bool)
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    dtype = np.dtype(f"{letter}{kind.byte_width}")
    if not len(array):
        return np.zeros(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * kind.byte_width)


def times_of(array: pa.Array) -> np.ndarray:
    """Dates, timestamps or durations in NumPy's types: in UTC, and with NaT for null."""
    kind = array.type
    unit = "D" if kind == pa.date32() else "ms" if kind == pa.date64() else kind.unit
    ticks = values_of(array.view(pa.int32() if unit == "D" else pa.int64()))
    times = ticks.astype(f"{'m' if pa.types.is_duration(kind) else 'M'}8[{unit}]")
    times[nulls_of(array)] = np.array("NaT", times.dtype)
    return times


def arrow_coding(array: pa.Array) -> Coding:
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    codes = values_of(coded.indices).astype(np.int32)
    if coded.null_count:
        codes[nulls_of(coded)] = -1
    return codes, coded.dictionary.to_pylist()


def from_numbers(values: np.ndarray, nulls: np.ndarray | None = None) -> pa.Array:
    validity = None if nulls is None or not nulls.any() else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_words(words: Sequence[str]) -> pa.Array:
    encoded = [word.encode() for word in words]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(pa.string(), len(words), [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))])


def bytes_of(text: pa.Array) -> bytes:
    """All the strings, end to end."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return b""
    ends = np.frombuffer(offsets, np.int64 if pa.types.is_large_string(text.type) else np.int32)
    return data[int(ends[text.offset]) : int(ends[text.offset + len(text)])].to_pybytes()
