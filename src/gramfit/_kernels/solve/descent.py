"""Steps of gradient descent: full-batch from the curvature matrix, and mini-batch from the rows."""

import numpy as np

from ..codegen.arrays import Floats1, Floats2, Floats3, Ints1
from ..codegen.exact import add, add_product, multiply, two_product
from ..codegen.jit import kernel
from ..codegen.trace import LANES
from ..rows.tile import Plan, fill_tile
from .pairs import entry

_STALE_LOSS = 1e-3  # of the last evaluated loss: below it, the updates have cost three digits


@kernel
def take_means(sums: Floats2, columns: Ints1, weight: float, means: Floats2) -> bool:
    """Write some columns of the leading rows of the sums, over the weight. Returns whether all of them are finite."""
    is_finite = True
    for row in range(len(means)):
        for k in range(len(columns)):
            means[row, k] = sums[row, columns[k]] / weight
            is_finite &= abs(means[row, k]) < np.inf
    return is_finite


@kernel
def unscale_parameters(parameters: Floats1, offset: Floats1, multiplier: Floats1, rows: Ints1, out: Floats3) -> None:
    """Write the caller's coefficients, as pairs, to these rows of one column. The intercept comes first."""
    shifted = 0.0, 0.0
    for k in range(len(parameters)):
        coefficient = two_product(parameters[k], multiplier[k])
        out[0, rows[k], 0], out[1, rows[k], 0] = coefficient
        shifted = add_product(shifted, (-offset[k], 0.0), coefficient)
    out[0, 0, 0], out[1, 0, 0] = add(entry(out, 0, 0), shifted)


@kernel
def scale_sums(sums: Floats3, rows: Ints1, offset: Floats1, multiplier: Floats1, weight: float, out: Floats3) -> None:
    """From these rows of sums of the caller's features times something, write a row of scaled means for each."""
    for k in range(len(rows)):
        for column in range(sums.shape[2]):
            centered = add_product(entry(sums, rows[k], column), (-offset[k], 0.0), entry(sums, 0, column))
            out[0, column, k], out[1, column, k] = multiply(centered, (multiplier[k] / weight, 0.0))


@kernel
def step_full_batch(
    curvature: Floats2,
    rate: float,
    slope: Floats1,
    limits: Floats2,
    tolerance: float,
    path: Floats2,
    losses: Floats1,
) -> int:
    """Fill `path` and `losses` from their first entries on, updating `slope`. Returns the number of steps.

    The loss is quadratic, so a step changes it and its slope by exact formulas that touch no row. Stops early when the
    loss changes by less than `tolerance`, when every `|slope - limits[0] × slope[0]|` is within `limits[1]` if there
    are limits, or when the loss has fallen so far that its rounding calls for a fresh evaluation.
    """
    size = len(slope)
    for step in range(1, len(path)):
        before, after = path[step - 1], path[step]
        change = 0.0
        for j in range(size):
            after[j] = before[j] - rate * slope[j]
            change += (after[j] - before[j]) * slope[j]
        for j in range(size):
            move = after[j] - before[j]
            for k in range(size):
                slope[k] += move * curvature[j, k]
        is_flat = len(limits) > 0
        for j in range(size):
            change += (after[j] - before[j]) * slope[j]
            is_flat = is_flat and abs(slope[j] - limits[0, j] * slope[0]) <= limits[1, j]
        losses[step] = max(losses[step - 1] + change / 2, 0.0)
        if is_flat or abs(change / 2) < tolerance or losses[step] < _STALE_LOSS * losses[0]:
            return step
    return len(path) - 1


@kernel
def shuffle(order: Ints1, first: int, draws: Floats1) -> None:
    """Fisher-Yates swaps from `first` on. With the uniform draws made beforehand, the cache misses overlap."""
    for k in range(len(draws)):
        place = first + k
        other = min(int(draws[k] * (place + 1)), place)
        order[place], order[other] = order[other], order[place]


@kernel
def step_batches(
    tile: Floats2,
    plan: Plan,
    start: int,
    stop: int,
    standardizing: Floats2,
    batch_size: int,
    pending: int,
    rate: float,
    mean_weight: float,
    state: Floats2,
) -> None:
    """Take a step after each `batch_size` of the rows `start .. stop`, with `pending` rows already summed.

    A slot is used as `(value - standardizing[0]) * standardizing[1]`. The rows of `state` are the residual's factors,
    which move except for the target's; a slope added to every batch's; the batch's sums so far; and scratch for a row.
    """
    height, width = tile.shape[1] - LANES, plan.width
    factors, bias, sums, values = state[0], state[1], state[2], state[3]
    for first in range(start, stop, height):
        count = min(height, stop - first)
        fill_tile(plan, first, count, tile, 0)
        for row in range(count):
            residual = 0.0
            for slot in range(width):
                values[slot] = (tile[slot, row] - standardizing[0, slot]) * standardizing[1, slot]
                residual += factors[slot] * values[slot]
            if plan.weight_slot:
                residual *= tile[plan.weight_slot, row] / mean_weight
            pending += 1
            if pending < batch_size:
                for slot in range(width - 1):
                    sums[slot] += residual * values[slot]
            else:
                for slot in range(width - 1):
                    factors[slot] -= rate / batch_size * (sums[slot] + residual * values[slot]) + rate * bias[slot]
                    sums[slot] = 0.0
                pending = 0
