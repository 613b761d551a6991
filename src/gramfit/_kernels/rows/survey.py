"""Look at the rows before a pass: choose a scaling from a sample, and find a column's extremes and quantiles."""

import functools
import math
from typing import Any

import numpy as np

from ..codegen.arrays import Bools1, Floats1, Floats2, Indices1, Ints1
from ..codegen.jit import inner, kernel
from ..codegen.simd import (
    ROW_STEP,
    absolute,
    address_at,
    lane_at,
    lane_sum,
    load,
    multiply_add,
    prefetch_near,
    splat,
    store,
    where_less,
)
from ..codegen.trace import LANES, traced
from .read import gather
from .tile import ADDRESS, CODE, GAIN, OFFSET, SHIFT, STRIDE, Plan

_AHEAD = 512  # values between a prefetch and its use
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
def copy_scaling(scaling: Floats2, table: Floats2) -> None:
    """Write the shifts and gains to the first slots of a plan's table, with their offsets."""
    for slot in range(scaling.shape[1]):
        table[SHIFT, slot], table[GAIN, slot] = scaling[SHIFT, slot], scaling[GAIN, slot]
        table[OFFSET, slot] = -(scaling[SHIFT, slot] * scaling[GAIN, slot])


@traced
def _widened_extremes(extremes: Any, values: Any, row: Any) -> Any:
    low, high, check = extremes
    own = [load(values, row + lane) for lane in range(0, ROW_STEP, LANES)]
    low = functools.reduce(lambda a, b: where_less(a, b, a, b), [*own, low])
    high = functools.reduce(lambda a, b: where_less(b, a, a, b), [*own, high])
    return low, high, check + functools.reduce(lambda total, each: multiply_add(each, 0.0, total), own, 0.0)


@kernel
def find_extremes(values: Floats1, ends: Floats1) -> bool:
    """Write the least and the greatest of some values to `ends`, in one pass. Returns whether all are finite."""
    extremes, whole = (splat(values[0]), splat(values[0]), splat(0.0)), len(values) & -ROW_STEP
    for row in range(0, whole, ROW_STEP):
        extremes = _widened_extremes(extremes, values, row)
    low, high, check = values[0], values[0], lane_sum(extremes[2])
    for lane in range(LANES):
        low, high = min(low, lane_at(extremes[0], lane)), max(high, lane_at(extremes[1], lane))
    for value in values[whole:]:
        low, high, check = min(low, value), max(high, value), check + value * 0.0
    ends[0], ends[1] = low, high
    return check == 0


@inner
def _write_bins(values: np.ndarray, low: float, scale: float, bins: np.ndarray) -> None:
    """Write each value's bin, in a loop of its own so that LLVM makes vectors of it, and prefetch later values."""
    for row in range(0, len(values), 8):
        prefetch_near(address_at(values, row + _AHEAD))
    for row in range(len(values)):
        bins[row] = np.int32((values[row] * 0.5 - low * 0.5) * scale)  # halves, since the range may overflow


@kernel
def count_bins(values: Floats1, low: float, scale: float, bins: Indices1, counts: Ints1) -> None:
    """Add the values to a histogram that starts at `low`, and has `scale` bins for every 2 units. `bins` is scratch."""
    for first in range(0, len(values), len(bins)):
        batch = values[first : first + len(bins)]
        _write_bins(batch, low, scale, bins)
        for row in range(len(batch)):
            counts[np.uint32(bins[row])] += 1


@kernel
def pick_bins(
    values: Floats1, low: float, scale: float, bins: Indices1, is_wanted: Bools1, out: Floats1, count: int
) -> int:
    """Append the values in some bins of that histogram to the `count` in `out`. Returns how many that makes."""
    for first in range(0, len(values), len(bins)):
        batch = values[first : first + len(bins)]
        _write_bins(batch, low, scale, bins)
        for row in range(len(batch)):
            if is_wanted[np.uint32(bins[row])]:
                out[count] = batch[row]
                count += 1
    return count
