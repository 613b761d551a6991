"""`traced`: plain Python functions that write LLVM instructions straight into the kernel that calls them.

A traced function runs once, at compile time, on `Value` stand-ins. Its Python loops therefore unroll, the same code
serves scalars and vectors, and it adds almost nothing to Numba's compile time. It cannot branch on a value.
"""

import math
from collections.abc import Callable
from typing import Any

from ..native.checked import IS_CHECKED
from ..native.declared import Function, Role, declare, tracing
from ..native.target import LEVEL

LANES = LEVEL.lanes


class _OnDemand:
    def __getattr__(self, name: str) -> Any:
        from . import llvm

        return getattr(llvm, name)


ir: Any = _OnDemand()  # the module `llvm`, for use inside traced functions only


def traced(function: Function) -> Function:
    """Make `function` callable from kernels, with positional arguments, and from other traced functions."""
    declare(function, function, Role.TRACED)
    return function


def builder() -> Any:
    """The instruction builder of the function being traced."""
    return tracing.builder


def element(llvm_type: Any) -> Any:
    return llvm_type.element if isinstance(llvm_type, ir.VectorType) else llvm_type


def indices(positions: Any) -> Any:
    positions = list(positions)
    return ir.Constant(ir.VectorType(ir.I32, len(positions)), positions)


def broadcast(value: Any, llvm_type: Any) -> Any:
    """The LLVM value of a `Value` or Python number as `llvm_type`, repeated in every lane where that is a vector."""
    raw = value.raw if isinstance(value, Value) else ir.Constant(element(llvm_type), value)
    if element(llvm_type) == ir.F64 and raw.type == ir.I64:
        raw = builder().sitofp(raw, ir.F64)
    if raw.type == llvm_type:
        return raw
    first = builder().insert_element(ir.Constant(llvm_type, ir.Undefined), raw, ir.I32(0))
    return builder().shuffle_vector(first, first, indices([0] * llvm_type.count))


def unify(*values: Any) -> list[Any]:
    """The LLVM values of the operands, in the widest type among them."""
    kinds = [value.raw.type for value in values if isinstance(value, Value)]
    widest = max(kinds, key=lambda kind: (isinstance(kind, ir.VectorType), element(kind) == ir.F64))
    return [broadcast(value, widest) for value in values]


def _arithmetic(for_floats: str, for_integers: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        left, right = unify(other, self) if reflected else unify(self, other)
        return Value(getattr(builder(), for_floats if element(left.type) == ir.F64 else for_integers)(left, right))

    return method


class Value:
    """A float64 or int64, or a vector of them, in the function being traced."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__ = _arithmetic("fsub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", reflected=True)
    __truediv__ = _arithmetic("fdiv", "sdiv")
    __rtruediv__ = _arithmetic("fdiv", "sdiv", reflected=True)
    __and__ = _arithmetic("", "and_")
    __or__ = _arithmetic("", "or_")
    __lshift__ = _arithmetic("", "shl")
    __rshift__ = _arithmetic("", "lshr")

    def __neg__(self) -> "Value":
        return Value(builder().fneg(self.raw))


def pointer_at(address: Value, llvm_type: Any, n_bytes: int) -> Any:
    """The pointer with which to load or store a value of `n_bytes` at a raw address."""
    pointer = builder().inttoptr(address.raw, llvm_type.as_pointer())
    return tracing.guards.addressed(pointer, n_bytes) if IS_CHECKED else pointer


class Array:
    """A C-contiguous array of 8-byte numbers in the function being traced."""

    def __init__(self, data: Any, shape: list[Value]) -> None:
        self.data, self.shape = data, shape

    @property
    def flat(self) -> "Array":
        """The same elements along one axis."""
        return Array(self.data, [math.prod(self.shape[1:], start=self.shape[0])])

    def _unchecked(self, index: tuple[Any, ...]) -> Any:
        offset = index[0]
        for length, position in zip(self.shape[1:], index[1:], strict=True):
            offset = offset * length + position
        return builder().gep(self.data, [broadcast(offset, ir.I64)])

    def pointer(self, *index: Any, count: int = 1) -> Any:
        """The pointer with which to load or store `count` elements from `index` on."""
        pointer = self._unchecked(index)
        if not IS_CHECKED:
            return pointer
        positions = [broadcast(position, ir.I64) for position in index]
        return tracing.guards.indexed(pointer, positions, [length.raw for length in self.shape], count)

    def address(self, *index: Any) -> Value:
        """The address of an element, for `pointer_at` or a prefetch. It may lie outside the array."""
        return Value(builder().ptrtoint(self._unchecked(index), ir.I64))

    def __getitem__(self, index: Any) -> Value:
        return Value(builder().load(self.pointer(*(index if isinstance(index, tuple) else (index,)))))
