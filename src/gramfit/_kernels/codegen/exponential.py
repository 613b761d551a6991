"""A vector `exp`, which the pip build of Numba lacks: `2^(n / STEPS)` times a short series."""

import math
from decimal import Decimal
from typing import Any

from .simd import choose, multiply_add, reinterpret, splat
from .trace import LANES, Value, builder, ir, traced

# AVX-512 looks up a table of sixteen in one instruction, which halves the series.
_STEP_BITS, _DEGREE = (4, 7) if LANES == 8 else (0, 13)
_STEPS = 1 << _STEP_BITS
_LN2_HEAD, _LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # the head has 21 trailing zero bits
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits


def _root_of_two(steps: Any) -> Any:
    """`2^(steps % 16 / 16)`."""
    table = [float(2 ** (Decimal(step) / _STEPS)) for step in range(_STEPS)]
    operands = ir.VECTOR(table[:LANES]), steps.raw, ir.VECTOR(table[LANES:])
    return Value(ir.call(builder(), "llvm.x86.avx512.vpermi2var.pd.512", ir.VECTOR, *operands))


def _assembled(distance: Any, rounded: Any, rest: Any, series: Any) -> Any:
    steps = reinterpret(rounded, ir.INTEGER_VECTOR)
    root = _root_of_two(steps) if _STEP_BITS else splat(1.0)
    bits = reinterpret(multiply_add(series, rest * root, root), ir.INTEGER_VECTOR) + (steps >> _STEP_BITS << 52)
    return choose(distance, "<", 340.0, reinterpret(bits, ir.VECTOR), distance - distance)


@traced
def exp_negative(distances: Any) -> Any:
    """`exp(-distance)` of each vector to an ulp for `distance >= 0`, and NaN where it is not finite.

    Results under 1e-148 are zero, so that no product of two is subnormal: those take a hundred cycles each. Each step
    is taken for all the vectors before the next, as a CPU does not look far enough ahead to overlap whole chains.
    """
    rounded = [multiply_add(distance, -_STEPS / math.log(2), _ROUNDER) for distance in distances]
    powers, rests = [each - _ROUNDER for each in rounded], [-distance for distance in distances]
    for part in (_LN2_HEAD, _LN2_TAIL):
        rests = [multiply_add(power, -part / _STEPS, rest) for power, rest in zip(powers, rests, strict=True)]
    series = [splat(1 / math.factorial(_DEGREE))] * len(rests)
    for order in range(_DEGREE - 1, 0, -1):
        series = [multiply_add(s, rest, 1 / math.factorial(order)) for s, rest in zip(series, rests, strict=True)]
    return [_assembled(*parts) for parts in zip(distances, rounded, rests, series, strict=True)]
