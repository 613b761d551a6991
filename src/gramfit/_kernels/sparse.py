"""Passes over compressed sparse rows, in double-double. Centring would fill the zeros, so digits are kept instead."""

import numpy as np

from .exact import add, add_product, multiply, two_sum
from .jit import kernel
from .simd import next_task


@kernel
def sum_sparse_gram(
    counter: np.ndarray,
    strips: np.ndarray,
    pointers: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Add to the upper triangle of the Gram of `[1, columns, targets - shifts]`, which is `(width, width, 2)`.

    A task is a strip of the Gram's rows, over all the data. Every entry is thus summed in the data's order by one
    thread, however the strips are cut. Each row's indices are sorted.
    """
    width = len(gram)
    size = width - len(shifts)
    while True:
        task = next_task(counter)
        if task >= len(strips) - 1:
            break
        low, high = strips[task], strips[task + 1]
        for row in range(len(weights)):
            start, stop = pointers[row], pointers[row + 1]
            for a in range(start - 1, stop + len(shifts)):
                slot = 0 if a < start else indices[a] + 1 if a < stop else size + a - stop
                if slot < low:
                    continue
                if slot >= high:
                    break
                if a < stop:
                    value = (1.0 if a < start else values[a]), 0.0
                else:
                    value = two_sum(targets[row, a - stop], -shifts[a - stop])
                left, line = multiply(value, (weights[row], 0.0)), gram[slot]
                if a < start:
                    line[0, 0], line[0, 1] = add((line[0, 0], line[0, 1]), left)
                for b in range(max(a, start), stop):
                    k = indices[b] + 1
                    line[k, 0], line[k, 1] = add_product((line[k, 0], line[k, 1]), left, (values[b], 0.0))
                for k in range(max(slot, size), width):
                    right = two_sum(targets[row, k - size], -shifts[k - size])
                    line[k, 0], line[k, 1] = add_product((line[k, 0], line[k, 1]), left, right)


@kernel
def apply_sparse_rows(
    pointers: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    constants: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out = constants + factors @ [columns, targets]`, rounded once. `constants` is a pair."""
    first_target = factors.shape[1] - targets.shape[1]
    for j in range(len(factors)):
        for row in range(out.shape[1]):
            total = constants[0, j], constants[1, j]
            for a in range(pointers[row], pointers[row + 1]):
                total = add_product(total, (factors[j, indices[a]], 0.0), (values[a], 0.0))
            for k in range(targets.shape[1]):
                total = add_product(total, (factors[j, first_target + k], 0.0), (targets[row, k], 0.0))
            out[j, row] = total[0]
