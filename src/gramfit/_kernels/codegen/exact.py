"""Double-double arithmetic on scalars or vectors. A number is a pair `(hi, lo)` and carries about 32 digits."""

from typing import Any

from .simd import fused, lane_at, load, reduce_lanes, splat, sqrt, store
from .trace import traced


@traced
def zero_pair() -> Any:
    """A pair of vectors of zeros."""
    return splat(0.0), splat(0.0)


@traced
def two_sum(a: Any, b: Any) -> Any:
    """`a + b` exactly, as a pair."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@traced
def two_product(a: Any, b: Any) -> Any:
    """`a * b` exactly, as a pair."""
    product = a * b
    return product, fused(a, b, -product)


def _normalized(large: Any, small: Any) -> Any:
    total = large + small
    return total, small - (total - large)


def loose_product(a: Any, b: Any) -> Any:
    """`a * b` before its parts are normalised, which a following sum does anyway."""
    product, error = two_product(a[0], b[0])
    return product, fused(a[1], b[0], fused(a[0], b[1], error))


@traced
def add(a: Any, b: Any) -> Any:
    """The sum, with an error of 1e-32 of the larger operand."""
    total, error = two_sum(a[0], b[0])
    return _normalized(total, error + (a[1] + b[1]))


@traced
def add_in_place(pair: Any, sums: Any, line: Any, at: Any) -> None:
    """Add a pair of vectors to the pair that starts at `sums[line, :, at]`."""
    for part, vector in enumerate(add(pair, [load(sums, line, part, at) for part in range(2)])):
        store(vector, sums, line, part, at)


@traced
def negate(a: Any) -> Any:
    return -a[0], -a[1]


@traced
def multiply(a: Any, b: Any) -> Any:
    return _normalized(*loose_product(a, b))


@traced
def add_product(total: Any, a: Any, b: Any) -> Any:
    """`total + a * b`."""
    return add(total, loose_product(a, b))


@traced
def accumulate_product(total: Any, a: Any, b: Any) -> Any:
    """`total + a * b` without normalising the result, which is as accurate for some tens of terms and faster."""
    product, product_error = loose_product(a, b)
    high, sum_error = two_sum(total[0], product)
    return high, total[1] + (sum_error + product_error)


@traced
def lane_total(pair: Any) -> Any:
    """The sum over the lanes of a pair of vectors."""
    [packed] = reduce_lanes([pair], add)
    return [lane_at(part, 0) for part in packed]


@traced
def divide(a: Any, b: Any) -> Any:
    first = a[0] / b[0]
    rest = (fused(-first, b[0], a[0]) + a[1]) - first * b[1]
    return _normalized(first, rest / b[0])


@traced
def square_root(a: Any) -> Any:
    """The root of a positive number."""
    first = sqrt(a[0])
    return _normalized(first, (fused(-first, first, a[0]) + a[1]) / (2.0 * first))
