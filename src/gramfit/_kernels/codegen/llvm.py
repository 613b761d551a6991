"""The LLVM names that traced functions use. They reach this module as `trace.ir`, so only compiling imports it."""

from typing import Any

from llvmlite.ir import (
    Constant,
    DoubleType,
    FloatType,
    Function,
    FunctionType,
    IntType,
    Undefined,
    VectorType,
    VoidType,
)

from ..native.target import LEVEL

__all__ = ["Constant", "FloatType", "FunctionType", "IntType", "Undefined", "VectorType", "VoidType"]

F64, I64, I32 = DoubleType(), IntType(64), IntType(32)
ADDRESS = IntType(8).as_pointer()
VECTOR, INTEGER_VECTOR = VectorType(F64, LEVEL.lanes), VectorType(I64, LEVEL.lanes)


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Call an intrinsic or a C function, which is declared by the operands of its first call."""
    signature = FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.module.globals.get(name) or Function(builder.module, signature, name), operands)
