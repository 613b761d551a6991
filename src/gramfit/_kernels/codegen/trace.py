"""`traced`: plain Python functions that write LLVM instructions straight into the kernel that calls them.

A traced function runs once, at compile time, on `Value` stand-ins. Its Python loops therefore unroll, the same code
serves scalars and vectors, and it adds almost nothing to Numba's compile time. It cannot branch on a value.
"""

import operator
import threading
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable

from .jit import Function

# llvmlite reports the host's features even under NUMBA_CPU_NAME=generic, so Numba's setting comes first.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES.split(",") else 4  # NEON and SSE2 hold four lanes in two registers

F64, I64, I32 = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
VECTOR = ir.VectorType(F64, LANES)

_state = threading.local()


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float64x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


_NUMBA_TYPES = {str(VECTOR): _VectorType(), str(F64): types.float64, str(I64): types.int64}


def builder() -> Any:
    """The instruction builder of the function being traced."""
    return _state.builder


def element(llvm_type: Any) -> Any:
    return llvm_type.element if isinstance(llvm_type, ir.VectorType) else llvm_type


def indices(positions: Any) -> Any:
    positions = list(positions)
    return ir.Constant(ir.VectorType(I32, len(positions)), positions)


def spread(value: Any, llvm_type: Any) -> Any:
    """The LLVM value of a `Value` or Python number as `llvm_type`, repeated in every lane where that is a vector."""
    raw = value.raw if isinstance(value, Value) else ir.Constant(element(llvm_type), value)
    if element(llvm_type) == F64 and raw.type == I64:
        raw = builder().sitofp(raw, F64)
    if raw.type == llvm_type:
        return raw
    first = builder().insert_element(ir.Constant(llvm_type, ir.Undefined), raw, I32(0))
    return builder().shuffle_vector(first, first, indices([0] * llvm_type.count))


def unify(*values: Any) -> list[Any]:
    """The LLVM values of the operands, in the widest type among them."""
    kinds = [value.raw.type for value in values if isinstance(value, Value)]
    widest = max(kinds, key=lambda kind: (isinstance(kind, ir.VectorType), element(kind) == F64))
    return [spread(value, widest) for value in values]


def _arithmetic(for_floats: str, for_integers: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        left, right = unify(other, self) if reflected else unify(self, other)
        return Value(getattr(builder(), for_floats if element(left.type) == F64 else for_integers)(left, right))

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


class Array:
    """A C-contiguous array of 8-byte numbers in the function being traced."""

    def __init__(self, data: Any, shape: list[Value]) -> None:
        self.data, self.shape = data, shape

    def pointer(self, *index: Any) -> Any:
        offset = index[0]
        for length, position in zip(self.shape[1:], index[1:], strict=True):
            offset = offset * length + position
        return builder().gep(self.data, [spread(offset, I64)])

    def address(self, *index: Any) -> Value:
        return Value(builder().ptrtoint(self.pointer(*index), I64))

    def __getitem__(self, index: Any) -> Value:
        return Value(builder().load(self.pointer(*(index if isinstance(index, tuple) else (index,)))))


def _stand_in(context: Any, numba_type: Any, raw: Any) -> Any:
    if isinstance(numba_type, types.BaseTuple):
        parts = cgutils.unpack_tuple(builder(), raw, len(numba_type))
        return tuple(_stand_in(context, *pair) for pair in zip(numba_type, parts, strict=True))
    if isinstance(numba_type, types.Array):
        array = context.make_array(numba_type)(context, builder(), raw)
        return Array(array.data, [Value(length) for length in cgutils.unpack_tuple(builder(), array.shape)])
    return Value(raw)


def _type_of(result: Any) -> Any:
    if result is None:
        return types.none
    if isinstance(result, Value):
        return _NUMBA_TYPES[str(result.raw.type)]
    return types.BaseTuple.from_types([_type_of(part) for part in result])


def _lowered(context: Any, result: Any) -> Any:
    if result is None:
        return context.get_dummy_value()
    if isinstance(result, Value):
        return result.raw
    return context.make_tuple(builder(), _type_of(result), [_lowered(context, part) for part in result])


def _run(function: Callable[..., Any], context: Any, into: Any, argument_types: Any, arguments: Any) -> Any:
    _state.builder = into
    return function(*(_stand_in(context, *pair) for pair in zip(argument_types, arguments, strict=True)))


def traced(function: Function) -> Function:
    """Make `function` callable from kernels, with positional arguments, and from other traced functions."""
    result_types: dict[tuple[Any, ...], Any] = {}

    def result_type(argument_types: tuple[Any, ...]) -> Any:
        context = cpu_target.target_context
        signature = ir.FunctionType(ir.VoidType(), [context.get_value_type(kind) for kind in argument_types])
        rehearsal = ir.Function(ir.Module(), signature, "rehearsal")
        into = ir.IRBuilder(rehearsal.append_basic_block())
        return _type_of(_run(function, context, into, argument_types, rehearsal.args))

    class Typing(AbstractTemplate):
        key = function

        def generic(self, argument_types: Any, keywords: Any) -> Any:
            plain = tuple(types.unliteral(kind) for kind in argument_types)
            if plain not in result_types:
                result_types[plain] = result_type(plain)
            return result_types[plain](*plain)

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def _(context: Any, into: Any, signature: Any, arguments: Any) -> Any:
        return _lowered(context, _run(function, context, into, signature.args, arguments))

    return function


def _register_vector_operator(operation: Any) -> None:
    vector = _VectorType()

    @type_callable(operation)
    def _(typing_context: Any) -> Any:
        return lambda left, right: vector if vector in (left, right) else None

    def lower(context: Any, into: Any, signature: Any, arguments: Any) -> Any:
        return _run(operation, context, into, signature.args, arguments).raw

    for pair in ((vector, vector), (vector, types.Number), (types.Number, vector)):
        lower_builtin(operation, *pair)(lower)


for _operation in (operator.add, operator.sub, operator.mul, operator.truediv):
    _register_vector_operator(_operation)
