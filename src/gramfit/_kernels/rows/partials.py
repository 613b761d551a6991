"""Merge the chunks' partial sums, in a fixed order and in double-double, so that no thread count changes a bit."""

from typing import Any

from ..codegen.arrays import Floats2, Floats3
from ..codegen.exact import add
from ..codegen.jit import kernel
from ..codegen.simd import lane_sums, load, splat, store
from ..codegen.trace import LANES, traced


@traced
def flush(sums: Any, partial: Any, chunk: Any, offset: Any) -> None:
    """Add each vector's sum to its own number in the chunk's partial sums."""
    for k, packed in enumerate(lane_sums(sums)):
        store(load(partial, chunk, 0, offset + k * LANES) + packed, partial, chunk, 0, offset + k * LANES)


@traced
def take(sums: Any, first: Any) -> Any:
    """LANES entries' vectors, which are left zero."""
    vectors = [load(sums, first + k, 0) for k in range(LANES)]
    for k in range(LANES):
        store(splat(0.0), sums, first + k, 0)
    return vectors


@kernel
def fold(partial: Floats3, total: Floats2) -> None:
    """Add every chunk's sums to the pair `total`, and zero them for the next round."""
    last = partial.shape[1] - 1
    for chunk in range(len(partial)):
        for k in range(total.shape[1]):
            term = partial[chunk, 0, k], partial[chunk, last, k] if last else 0.0
            total[0, k], total[1, k] = add((total[0, k], total[1, k]), term)
            partial[chunk, 0, k] = partial[chunk, last, k] = 0.0


@kernel
def unpack(total: Floats2, block: int, pitch: int, by_right: bool, gram: Floats3) -> None:
    """Spread blocked sums over the symmetric pair `gram`. Blocks are listed by rows, or as in `blocked`."""
    width = gram.shape[1]
    position = 0
    for right in range(0, width, block):
        for left in range(0, right + 1, block):
            k = position
            for outer in range(block):
                for inner in range(outer + 1 if by_right and left == right else block):
                    a, b = (left + inner, right + outer) if by_right else (left + outer, right + inner)
                    if a <= b < width:
                        gram[0, a, b] = gram[0, b, a] = total[0, k]
                        gram[1, a, b] = gram[1, b, a] = total[1, k]
                    k += 1
            position += pitch
