"""B-splines, by de Boor's recurrence."""

from ..codegen.arrays import Floats1, Floats2, Ints1
from ..codegen.jit import kernel


@kernel
def spline_bands(x: Floats1, knots: Floats1, firsts: Ints1, bands: Floats2) -> None:
    """For each x, the number of the first B-spline that is not zero there, and the values from that one on.

    `bands` has degree + 1 rows, and each end is that many times among the knots. Beyond the ends, they are tangents.
    """
    degree = len(bands) - 1
    low, high, last = knots[0], knots[-1], len(knots) - degree - 2
    while knots[last] == high:
        last -= 1
    for row in range(len(x)):
        at = min(x[row], high) if x[row] > low else low
        span, length = degree, last - degree + 1
        while length > 1:  # without a branch on the data, which could not be predicted
            half = length >> 1
            span, length = span + half * (knots[span + half] <= at), length - half
        firsts[row], bands[0, row] = span - degree, 1.0 + 0.0 * x[row]
        for order in range(1, degree + 1):
            # Only the last step is taken at x itself, and then as the derivative's formula has it.
            beyond, carried = (x[row] - at) * degree if order == degree else 0.0, 0.0
            for k in range(order):
                left, right = knots[span + 1 - order + k], knots[span + 1 + k]
                share = bands[k, row] / (right - left)
                bands[k, row], carried = carried + share * (right - at - beyond), share * (at - left + beyond)
            bands[order, row] = carried
