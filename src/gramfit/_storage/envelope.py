"""The bytes of a file: a preamble, a JSON record, the arrays that it points to, and a checksum."""

import hashlib
import json
import math
import os
import struct
from typing import Any

import numpy as np

from .._atomic import replacing, require_path
from .._core.data.fields import Fields, Malformed

MAGIC = b"\x89GRAMFIT"
VERSION = 3
_PREAMBLE = struct.Struct("<8sQQQ")  # the magic, the version, and the lengths of the record and of the arrays
_DIGEST_SIZE = 32
_DTYPES = {"float64": np.dtype("<f8"), "int64": np.dtype("<i8")}
_OTHER_FORMATS = {b"\x80": "a pickle, which gramfit never loads", b"PAR1": "Parquet: read it with gramfit.scan"}


def write(path: str | os.PathLike[str], record: dict[str, Any]) -> None:
    """Write a record, which may hold JSON's types, NumPy arrays and floats of any value, as a whole file."""
    arrays: list[np.ndarray] = []
    size = 0

    def encoded(value: Any) -> Any:
        nonlocal size
        if isinstance(value, dict):
            return {key: encoded(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [encoded(item) for item in value]
        if isinstance(value, np.ndarray):
            name = "float64" if value.dtype.kind == "f" else "int64"
            arrays.append(np.ascontiguousarray(value, _DTYPES[name]).reshape(-1))
            offset, size = size, size + arrays[-1].nbytes
            return {"$array": name, "shape": value.shape, "offset": offset}
        value = value.item() if isinstance(value, np.generic) else value
        return {"$float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value

    text = json.dumps(encoded(record), allow_nan=False).encode("ascii")
    text += b" " * (-len(text) % 8)
    digest = hashlib.sha256()
    parts: list[Any] = [_PREAMBLE.pack(MAGIC, VERSION, len(text), size), text, *arrays]
    with replacing(path) as temporary, temporary.open("wb") as file:
        for part in parts:
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def _checked_parts(path: str | os.PathLike[str]) -> tuple[memoryview, memoryview]:
    """The bytes of a file's record and those of its arrays, after a check of its version, length and checksum."""
    name = repr(os.fspath(path))
    with open(os.path.expanduser(path), "rb") as file:
        start = file.read(_PREAMBLE.size)
        if not start:
            raise ValueError(f"{name} is empty, not a gramfit file.")
        if not MAGIC.startswith(start[: len(MAGIC)]):
            hint = "".join(f" It looks like {what}." for mark, what in _OTHER_FORMATS.items() if start.startswith(mark))
            raise ValueError(f"{name} is not a gramfit file: it was not written by save().{hint}")
        rest = memoryview(file.read())
    if len(start) < _PREAMBLE.size:
        raise ValueError(f"{name} is truncated: it has only {len(start)} bytes.")
    _, version, text_size, array_size = _PREAMBLE.unpack(start)
    if version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, which is newer than this gramfit reads (up to {VERSION}). "
            "Upgrade gramfit."
        )
    found, expected = len(start) + len(rest), len(start) + text_size + array_size + _DIGEST_SIZE
    if found != expected:
        fault = "truncated" if found < expected else "damaged"
        raise ValueError(f"{name} is {fault}: it has {found:,} bytes, and should have {expected:,}.")
    digest = hashlib.sha256(start)
    digest.update(rest[:-_DIGEST_SIZE])
    if digest.digest() != rest[-_DIGEST_SIZE:] or not version:
        raise ValueError(f"{name} is damaged: its content does not match its checksum.")
    return rest[:text_size], rest[text_size:-_DIGEST_SIZE]


def _array(fields: Fields, data: memoryview) -> np.ndarray:
    dtype = _DTYPES[fields.choice("$array", _DTYPES)]
    shape = fields.positions("shape", 2**48)
    offset = fields.count("offset")
    if offset + math.prod(shape) * dtype.itemsize > len(data):
        raise Malformed(f"an array of shape {shape} at offset {offset} runs past the end")
    # A copy, since kernels are compiled for writable, aligned arrays in the machine's byte order.
    return np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape).astype(dtype.newbyteorder("="))


def read(path: str | os.PathLike[str]) -> Any:
    """The record that `write` was given, with lists for tuples."""
    require_path("path", path)
    text, data = _checked_parts(path)

    def decoded(value: dict[str, Any]) -> Any:
        if "$array" in value:
            return _array(Fields(value, "an array"), data)
        return float(Fields(value, "a number").choice("$float", ("inf", "-inf", "nan"))) if "$float" in value else value

    try:
        return json.loads(str(text, "utf-8"), object_hook=decoded)
    except ValueError as error:
        raise Malformed(f"its record cannot be read ({error})") from None
