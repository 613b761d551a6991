"""Portable vector instructions. LLVM lowers them to AVX-512, AVX2, NEON or SSE2."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..native.target import LEVEL
from .trace import LANES, Value, broadcast, builder, element, indices, ir, pointer_at, traced, unify

UNROLL = 4  # independent vectors in flight, where one chain would wait on its own latency
ROW_STEP = UNROLL * LANES  # a strip: tiles are padded to a multiple of this many rows
STRIP_PITCH = ROW_STEP + LANES  # of a tile of one strip


def _intrinsic(name: str, *operands: Any) -> Any:
    raw = unify(*operands)
    kind = raw[0].type
    suffix = f"v{kind.count}f64" if isinstance(kind, ir.VectorType) else "f64"
    return Value(ir.call(builder(), f"llvm.{name}.{suffix}", kind, *raw))


@traced
def splat(scalar: Any) -> Any:
    return Value(broadcast(scalar, ir.VECTOR))


@traced
def zero_strip() -> Any:
    return [splat(0.0)] * UNROLL


def vector_of(scalars: Iterable[Any]) -> Any:
    """The vector whose lanes are these LANES scalars."""
    vector = splat(0.0).raw
    for lane, scalar in enumerate(scalars):
        vector = builder().insert_element(vector, scalar.raw, ir.I32(lane))
    return Value(vector)


def widened(index: Any) -> Any:
    """An index as an int64, if it was loaded from a narrower array."""
    if isinstance(index, Value) and index.raw.type != ir.I64:
        return Value(builder().sext(index.raw, ir.I64))
    return index


@traced
def address_at(array: Any, *index: Any) -> Any:
    """The address of `array[index]`. For a prefetch, it may lie outside the array."""
    return array.address(*map(widened, index))


@traced
def item(array: Any, *index: Any) -> Any:
    """`array[index]`, without Numba's test for a negative index."""
    return array[index]


def _vector_pointer(array: Any, index: tuple[Any, ...]) -> Any:
    return builder().bitcast(array.pointer(*index, count=LANES), ir.VECTOR.as_pointer())


@traced
def load(array: Any, *index: Any) -> Any:
    """The vector that starts at `array[index]`."""
    return Value(builder().load(_vector_pointer(array, index), align=8))


@traced
def store(vector: Any, array: Any, *index: Any) -> None:
    builder().store(vector.raw, _vector_pointer(array, index), align=8)


def load_at(address: Any) -> Any:
    return Value(builder().load(pointer_at(address, ir.VECTOR, 8 * LANES), align=8))


def store_at(vector: Any, address: Any) -> None:
    builder().store(vector.raw, pointer_at(address, ir.VECTOR, 8 * LANES), align=8)


@traced
def assume_equal(integer: Any, constant: Any) -> None:
    """Promise LLVM a value, such as an array's pitch, so that it folds it into addresses."""
    builder().assume(builder().icmp_signed("==", *unify(integer, constant)))


@traced
def opaque(integer: Any) -> Any:
    """The same integer, hidden from LLVM. It would unroll short loops, give each address a counter, and spill."""
    return Value(builder().asm(ir.FunctionType(ir.I64, [ir.I64]), "", "=r,0", [integer.raw], side_effect=False))


def settle(vectors: Sequence[Any]) -> None:
    """Finish these vectors before the next load. In a long unrolled loop LLVM would hoist loads, and spill sums."""
    raw = [vector.raw for vector in vectors] if LEVEL.name.startswith("avx") else []
    kind = ir.FunctionType(ir.VoidType(), [ir.VECTOR] * len(raw))
    builder().asm(kind, "", "v," * len(raw) + "~{memory}", raw, side_effect=True)


@traced
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the CPU can."""
    return _intrinsic("fmuladd", a, b, c)


@traced
def fused(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` with one rounding on every CPU, as exact products need."""
    return _intrinsic("fma", a, b, c)


@traced
def sqrt(value: Any) -> Any:
    return _intrinsic("sqrt", value)


@traced
def absolute(value: Any) -> Any:
    return _intrinsic("fabs", value)


def choose(left: Any, comparison: str, right: Any, if_true: Any, if_false: Any) -> Any:
    """Lane by lane `if_true if left <comparison> right else if_false`. A NaN compares false."""
    a, b, yes, no = unify(left, right, if_true, if_false)
    compare = builder().fcmp_ordered if element(a.type) == ir.F64 else builder().icmp_signed
    return Value(builder().select(compare(comparison, a, b), yes, no))


def counting_from(first: Any, count: int, last: Any) -> Iterator[Any]:
    """The `count` integers from `first` on, in which `last` stands in for any beyond it."""
    return (choose(first + k, "<", last, first + k, last) for k in range(count))


@traced
def where_equal(left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    return choose(left, "==", right, if_true, if_false)


@traced
def where_less(left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    return choose(left, "<", right, if_true, if_false)


@traced
def lane_numbers() -> Any:
    return Value(ir.Constant(ir.VECTOR, [float(lane) for lane in range(LANES)]))


def reinterpret(value: Any, llvm_type: Any) -> Any:
    return Value(builder().bitcast(value.raw, llvm_type))


def shuffle(first: Any, second: Any, positions: Any) -> Any:
    return Value(builder().shuffle_vector(first.raw, second.raw, indices(positions)))


def alternate(first: Any, second: Any, run: int) -> tuple[Any, Any]:
    """Swap the odd runs of `run` lanes in `first` with the even runs in `second`: one level of a transpose."""
    lanes = first.raw.type.count
    even = [lane + lanes - run if lane & run else lane for lane in range(lanes)]
    return shuffle(first, second, even), shuffle(first, second, [lane + run for lane in even])


def transposed(vectors: Iterable[Any]) -> list[Any]:
    """The columns of the square whose rows are these vectors. Longer vectors hold several squares side by side."""
    rows = list(vectors)
    for run in (2**level for level in range(len(rows).bit_length() - 1)):
        for k in (k for k in range(len(rows)) if not k & run):
            rows[k], rows[k + run] = alternate(rows[k], rows[k + run], run)
    return rows


def reduce_lanes(items: Sequence[Any], combine: Callable[..., Any]) -> list[Any]:
    """Reduce each item (a tuple of vectors) over its lanes. Item k's result is lane k % LANES of result k // LANES."""
    items, run = list(items), 1
    while run < LANES:
        items += items[-1:] * (len(items) % 2)
        halves = [
            zip(*(alternate(a, b, run) for a, b in zip(first, second, strict=True)), strict=True)
            for first, second in zip(items[::2], items[1::2], strict=True)
        ]
        items, run = [combine(*pair) for pair in halves], run * 2
    return items


def lane_sums(vectors: Sequence[Any]) -> list[Any]:
    """The sums of many vectors, packed into few."""
    return [packed for (packed,) in reduce_lanes([(v,) for v in vectors], lambda a, b: (a[0] + b[0],))]


@traced
def lane_at(vector: Any, lane: Any) -> Any:
    return Value(builder().extract_element(vector.raw, broadcast(lane, ir.I64)))


def _reduce_to_scalar(vector: Any, operation: Callable[[Any, Any], Any]) -> Any:
    [(packed,)] = reduce_lanes([(vector,)], lambda a, b: (operation(a[0], b[0]),))
    return lane_at(packed, 0)


@traced
def lane_sum(vector: Any) -> Any:
    return _reduce_to_scalar(vector, operator.add)


@traced
def strip_sum(strip: Any) -> Any:
    """The sum of all the lanes of a strip's vectors."""
    return lane_sum((strip[0] + strip[1]) + (strip[2] + strip[3]))


@traced
def lane_product(vector: Any) -> Any:
    return _reduce_to_scalar(vector, operator.mul)


@traced
def split_exponent(positive: Any) -> Any:
    """The mantissa in [1, 2) and the power of two of each lane."""
    bits = reinterpret(positive, ir.INTEGER_VECTOR)
    mantissa = reinterpret((bits & (2**52 - 1)) | (1023 << 52), ir.VECTOR)
    return mantissa, reinterpret((bits >> 52) | (1075 << 52), ir.VECTOR) - (2.0**52 + 1023)


def _prefetch(address: Any, locality: int) -> None:
    pointer = builder().inttoptr(address.raw, ir.ADDRESS)
    ir.call(builder(), "llvm.prefetch.p0", ir.VoidType(), pointer, ir.I32(0), ir.I32(locality), ir.I32(1))


@traced
def prefetch(address: Any) -> None:
    """Start to bring the line at `address` into the second-level cache. Any address is safe."""
    _prefetch(address, 2)


@traced
def prefetch_near(address: Any) -> None:
    """Start to bring the line at `address` into the first-level cache."""
    _prefetch(address, 3)


@traced
def prefetch_each(addresses: Any, is_near: Any) -> None:
    """Prefetch some lines: into the first-level cache if `is_near` at run time, and otherwise into the second."""
    with builder().if_else(is_near.raw) as branches:
        for branch, fetch in zip(branches, (prefetch_near, prefetch), strict=True):
            with branch:
                for address in addresses:
                    fetch(address)


@traced
def next_task(counter: Any) -> Any:
    """Take the next number from a counter that all threads share."""
    return Value(builder().atomic_rmw("add", counter.pointer(0), ir.I64(1), "monotonic"))
