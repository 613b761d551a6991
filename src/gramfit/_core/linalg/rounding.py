"""The limits of float64."""

from typing import Any

import numpy as np

EPSILON = 2.0**-52  # the gap between 1 and the next float64: the relative rounding of an input or of one operation
TINY = 1e-300  # added to a divisor, it keeps a quotient of zeros finite
WHOLE_INTEGERS = 2**53  # float64 holds every integer up to here


def has_long_integers(values: Any) -> bool:
    """Whether a number or an array has integers that float64 would round."""
    if not isinstance(values, np.ndarray):
        return isinstance(values, int) and abs(values) > WHOLE_INTEGERS
    is_wide = values.dtype.kind in "iu" and values.itemsize == 8
    return is_wide and max(int(values.max(initial=0)), -int(values.min(initial=0))) > WHOLE_INTEGERS
