"""Quads: vectors of four float64 on every CPU, for short rows. Such rows are padded to a multiple of QUAD."""

from typing import Any

from .simd import widened
from .trace import Value, broadcast, builder, ir, traced

QUAD = 4


def in_quads(count: int) -> int:
    return -(-count // QUAD) * QUAD


def _pointer(array: Any, index: tuple[Any, ...]) -> Any:
    return builder().bitcast(array.pointer(*map(widened, index), count=QUAD), ir.VectorType(ir.F64, QUAD).as_pointer())


@traced
def zero_quad() -> Any:
    return Value(broadcast(0.0, ir.VectorType(ir.F64, QUAD)))


@traced
def get_quad(array: Any, *index: Any) -> Any:
    return Value(builder().load(_pointer(array, index), align=8))


@traced
def put_quad(quad: Any, array: Any, *index: Any) -> None:
    builder().store(quad.raw, _pointer(array, index), align=8)


@traced
def add_quad(quad: Any, array: Any, *index: Any) -> None:
    put_quad(get_quad(array, *index) + quad, array, *index)
