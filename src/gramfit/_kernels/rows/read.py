"""Read the caller's memory where it lies. A column is an address, a stride in bytes and a type code.

The type is a run-time value, so one compiled kernel serves every dtype, layout and data frame, read-only or not.
"""

from typing import Any

import numpy as np

from ..codegen.quads import QUAD
from ..codegen.simd import counting_from, multiply_add, shuffle, transposed
from ..codegen.trace import LANES, Value, broadcast, builder, ir, pointer_at, traced

_DTYPES = [np.dtype(name) for name in ("f8", "f4", "i8", "u8", "i4", "u4", "i2", "u2", "i1", "u1")]
TYPE_CODES = {dtype: code for code, dtype in enumerate(_DTYPES)} | {np.dtype(bool): _DTYPES.index(np.dtype("u1"))}
FLOAT64, FLOAT32, INT64, UINT64 = range(4)


def _llvm_type(dtype: np.dtype) -> Any:
    if dtype.kind == "f":
        return ir.F64 if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(8 * dtype.itemsize)


def _read(address: Any, dtype: np.dtype, count: int = 1) -> Any:
    """One number, or a vector of `count` neighbours."""
    llvm_type = _llvm_type(dtype) if count == 1 else ir.VectorType(_llvm_type(dtype), count)
    return builder().load(pointer_at(address, llvm_type, count * dtype.itemsize), align=1)


def _as_float64(raw: Any, dtype: np.dtype) -> Any:
    if dtype == np.float64:
        return raw
    convert = {"f": builder().fpext, "i": builder().sitofp, "u": builder().uitofp}[dtype.kind]
    return convert(raw, ir.VECTOR)


def _as_pair(raw: Any, dtype: np.dtype) -> tuple[Any, Any]:
    """Two float64 vectors whose sum is exact: 64-bit integers do not fit in one."""
    if dtype.kind == "f" or dtype.itemsize < 8:
        return _as_float64(raw, dtype), broadcast(0.0, ir.VECTOR)
    low = Value(raw) & 0x7FF
    return _as_float64((Value(raw) - low).raw, dtype), builder().sitofp(low.raw, ir.VECTOR)


@traced
def row_numbers(first: Any, last: Any) -> Any:
    """`first, first + 1, ...`, a lane each, and never past `last`."""
    return list(counting_from(first, LANES, last))


@traced
def looked_up(order: Any, rows: Any) -> Any:
    return [order[row] for row in rows]


@traced
def gather(address: Any, stride: Any, code: Any, rows: Any) -> Any:
    """The given rows of any column, as an exact pair of vectors."""
    addresses = [address + stride * row for row in rows]
    cases = [builder().append_basic_block() for _ in _DTYPES]
    done = builder().append_basic_block()
    switch = builder().switch(code.raw, cases[FLOAT64])
    results = []
    for number, (dtype, case) in enumerate(zip(_DTYPES, cases, strict=True)):
        switch.add_case(ir.I64(number), case)
        builder().position_at_end(case)
        vector = ir.Constant(ir.VectorType(_llvm_type(dtype), LANES), ir.Undefined)
        for lane, source in enumerate(addresses):
            vector = builder().insert_element(vector, _read(source, dtype), ir.I32(lane))
        results.append(_as_pair(vector, dtype))
        builder().branch(done)
    builder().position_at_end(done)
    pair = [builder().phi(ir.VECTOR), builder().phi(ir.VECTOR)]
    for result, case in zip(results, cases, strict=True):
        for part, incoming in zip(pair, result, strict=True):
            part.add_incoming(incoming, case)
    return [Value(part) for part in pair]


def _contiguous(address: Any, dtype: np.dtype) -> Any:
    return Value(_as_float64(_read(address, dtype, LANES), dtype))


def _transposed(addresses: list[Any], dtype: np.dtype, scale: tuple[Any, Any] | None = None) -> list[Any]:
    """QUAD columns of LANES rows. Rows r and r + 4 share a vector, so the loads do one level of the transpose."""
    rows = [Value(_read(address, dtype, QUAD)) for address in addresses]
    if LANES > QUAD:
        rows = [shuffle(rows[row], rows[row + QUAD], range(LANES)) for row in range(QUAD)]
    if scale is not None:
        gains, offsets = (shuffle(quad, quad, [lane % QUAD for lane in range(LANES)]) for quad in scale)
        rows = [multiply_add(row, gains, offsets) for row in rows]
    return [Value(_as_float64(column.raw, dtype)) for column in transposed(rows)]


@traced
def contiguous64(address: Any) -> Any:
    return _contiguous(address, _DTYPES[FLOAT64])


@traced
def contiguous32(address: Any) -> Any:
    return _contiguous(address, _DTYPES[FLOAT32])


def transposed64_rows(addresses: list[Any], scale: tuple[Any, Any] | None = None) -> list[Any]:
    """QUAD float64 columns of the LANES rows at these addresses. `scale` is a quad of gains and one of offsets."""
    return _transposed(addresses, _DTYPES[FLOAT64], scale)


@traced
def transposed64(address: Any, stride: Any) -> Any:
    return transposed64_rows([address + stride * row for row in range(LANES)])


@traced
def transposed32(address: Any, stride: Any) -> Any:
    return _transposed([address + stride * row for row in range(LANES)], _DTYPES[FLOAT32])
