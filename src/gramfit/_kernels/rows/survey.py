"""Choose a scaling from a sample of the rows."""

import math
from typing import Any

import numpy as np

from ..codegen.arrays import Bools1, Floats1, Floats2, Ints1
from ..codegen.jit import inner, kernel
from ..codegen.simd import absolute, lane_sum, load, splat, store
from ..codegen.trace import LANES, traced
from .read import gather
from .tile import ADDRESS, CODE, GAIN, OFFSET, SHIFT, STRIDE, Plan

GROUPS = 3  # the shift is the median of their means, so one wild row cannot move it
_GOLDEN = 0.6180339887498949


@traced
def _same_row(row: Any) -> Any:
    return [row] * LANES


@traced
def _rows_at(sample: Any, first: Any) -> Any:
    return [sample[first + lane] for lane in range(LANES)]


@inner
def round_scaling(shift: float, spread: float) -> tuple[float, float]:
    """A power-of-two gain, and a shift with few bits, so that whole numbers still sum exactly."""
    size = spread if spread > 0 else abs(shift)
    if not 0 < size < math.inf:
        return 0.0, 1.0
    gain = math.ldexp(1.0, -max(-1000, min(1000, math.frexp(size)[1])))
    return (np.rint(shift * gain * 64) / 64 / gain if spread > 0 else shift), gain


@kernel
def choose_scaling(plan: Plan, n_rows: int, sample: Ints1, values: Floats1, is_scaled: Bools1, out: Floats2) -> None:
    """Write the shift and gain of each slot marked in `is_scaled` to `out`.

    `sample` and `values` are scratch, GROUPS × k × LANES.
    """
    columns, size, found = plan.columns, len(sample), 0
    for k in range(size):
        # An uneven step within each stratum keeps periodic data from showing one phase only.
        stop = ((k + 1) * n_rows + size - 1) // size
        first = k * n_rows // size
        jitter = int((k * _GOLDEN - int(k * _GOLDEN)) * (stop - first))
        for step in range(stop - first):
            row = first + (jitter + step) % (stop - first)
            row = plan.order[row] if len(plan.order) else row
            if plan.weight_slot:
                weight, rest = gather(columns[-1, ADDRESS], columns[-1, STRIDE], columns[-1, CODE], _same_row(row))
                if not lane_sum(weight + rest) > 0:
                    continue
            sample[found] = row
            found += 1
            break
    if found == 0:
        return
    for k in range(found, size):
        sample[k] = sample[k - found]

    for j in range(len(columns)):
        slot = plan.slots[j]
        if slot >= len(is_scaled) or not is_scaled[slot]:
            continue
        for k in range(0, size, LANES):
            high, low = gather(columns[j, ADDRESS], columns[j, STRIDE], columns[j, CODE], _rows_at(sample, k))
            store(high + low, values, k)
        a = b = c = 0.0  # means about each group's first value, which are exact for a constant column
        for k in range(0, size, GROUPS):
            a, b, c = a + (values[k] - values[0]), b + (values[k + 1] - values[1]), c + (values[k + 2] - values[2])
        a, b, c = values[0] + a * GROUPS / size, values[1] + b * GROUPS / size, values[2] + c * GROUPS / size
        shift = max(min(a, b), min(max(a, b), c))
        total = splat(0.0)
        for k in range(0, size, LANES):
            total = total + absolute(load(values, k) - shift)
        spread = 2 * lane_sum(total) / size
        out[SHIFT, slot], out[GAIN, slot] = round_scaling(shift, spread)


@kernel
def spread_scaling(scaling: Floats2, table: Floats2) -> None:
    """Write the shifts and gains to the first slots of a plan's table, with their offsets."""
    for slot in range(scaling.shape[1]):
        table[SHIFT, slot], table[GAIN, slot] = scaling[SHIFT, slot], scaling[GAIN, slot]
        table[OFFSET, slot] = -(scaling[SHIFT, slot] * scaling[GAIN, slot])


@inner
def _bin_of(value: float, low: float, scale: float) -> Any:
    return np.int64((value * 0.5 - low * 0.5) * scale)  # halves, since the range may overflow


@kernel
def count_bins(values: Floats1, low: float, scale: float, counts: Ints1) -> None:
    """Add the values to a histogram that starts at `low`, and has `scale` bins for every 2 units."""
    for row in range(len(values)):
        counts[np.uint64(_bin_of(values[row], low, scale))] += 1


@kernel
def pick_bins(values: Floats1, low: float, scale: float, is_wanted: Bools1, out: Floats1, count: int) -> int:
    """Append the values in some bins of that histogram to the `count` in `out`. Returns how many that makes."""
    for row in range(len(values)):
        if is_wanted[np.uint64(_bin_of(values[row], low, scale))]:
            out[count] = values[row]
            count += 1
    return count
