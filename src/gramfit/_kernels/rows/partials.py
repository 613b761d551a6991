"""Merge the chunks' partial sums, in a fixed order and in double-double, so that no thread count changes a bit."""

from typing import Any

import numpy as np

from ..codegen.arrays import Floats2, Floats3
from ..codegen.exact import add
from ..codegen.jit import inner, kernel
from ..codegen.simd import item, lane_sums, load, splat, store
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


@inner
def _copy_block(sums: np.ndarray, first: int, steps: Any, square: np.ndarray, top: int, left: int, block: int) -> None:
    for a in range(min(block, len(square) - top)):
        row = square[top + a, left : left + block]
        for b in range(len(row)):
            row[b] = item(sums, first + a * steps[0] + b * steps[1])


@kernel
def unpack(total: Floats2, block: int, pitch: int, by_right: bool, gram: Floats3) -> None:
    """Spread blocked sums over the symmetric pair `gram`. Blocks are listed by rows, or as in `blocked`."""
    width, steps = gram.shape[1], (1, block) if by_right else (block, 1)
    for part in range(2):
        sums, square = total[part], gram[part]
        for top in range(0, width, block):  # a band of rows at a time, which the hardware can stream
            for left in range(0, width, block):
                i, j = min(top, left) // block, max(top, left) // block
                first = (j * (j + 1) // 2 + i) * pitch
                if i != j:
                    _copy_block(sums, first, steps if top < left else steps[::-1], square, top, left, block)
                    continue
                for b in range(min(block, width - top)):
                    for a in range(b + 1):
                        entry = first + (b * (b + 1) // 2 + a if by_right else a * block + b)
                        square[top + a, top + b] = square[top + b, top + a] = sums[entry]
