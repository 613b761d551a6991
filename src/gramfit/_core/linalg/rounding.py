"""The limits of float64."""

from typing import Any

import numpy as np

EPSILON = 2.0**-52  # the gap between 1 and the next float64: the relative rounding of an input or of one operation
UNIT_ROUNDOFF = 2.0**-53  # half of that: the most that rounding to the nearest float64 changes a number by
TINY = 1e-300  # added to a divisor, it keeps a quotient of zeros finite
WHOLE_INTEGERS = 2**53  # float64 holds every integer up to here
_LOW_BITS = 0x7FF  # without these, any 64-bit integer is a float64


def has_long_integers(values: Any) -> bool:
    """Whether a number or an array has integers that float64 would round."""
    if not isinstance(values, np.ndarray):
        return isinstance(values, int) and abs(values) > WHOLE_INTEGERS
    is_wide = values.dtype.kind in "iu" and values.itemsize == 8
    return is_wide and max(int(values.max(initial=0)), -int(values.min(initial=0))) > WHOLE_INTEGERS


def rounded_off(values: Any) -> Any:
    """What float64 loses of long integers, such as nanoseconds. It is 0 for any other number or array."""
    if not has_long_integers(values):
        return 0.0
    if not isinstance(values, np.ndarray):
        return float(values - int(float(values)))
    low = values & _LOW_BITS
    return ((values - low).astype(np.float64) - values.astype(np.float64)) + low
