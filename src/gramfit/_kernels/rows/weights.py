"""Weight a tile's rows, and tally the weights."""

import math
from typing import Any

import numpy as np

from ..codegen.jit import inner
from ..codegen.simd import choose, lane_product, lane_sum, load, splat, split_exponent, sqrt, store, where_less
from ..codegen.trace import LANES, traced
from .tile import Plan

TALLIES = 2  # the last numbers of a chunk's partial sums: its rows that have weight, and the sum of their log weights


@traced
def _weighted(vector: Any, weight: Any) -> Any:
    """`vector * weight`, and zero where the weight is: such a row does not exist, whatever it holds."""
    return choose(weight, "==", 0.0, 0.0, vector * weight)


@inner
def weight_tile(plan: Plan, rows: int, tile: np.ndarray) -> None:
    """Multiply each row by the root of its weight, so that plain dot products are weighted ones."""
    for row in range(0, rows, LANES):
        root = sqrt(load(tile, plan.weight_slot, row))
        for slot in range(plan.width):
            store(_weighted(load(tile, slot, row), root), tile, slot, row)


@traced
def no_tally() -> Any:
    return splat(0.0), splat(0.0), splat(1.0)


@traced
def _with_weights(tally: Any, weight: Any) -> Any:
    present, exponents, mantissas = tally
    mantissa, exponent = split_exponent(where_less(0.0, weight, weight, 1.0))
    exponent = where_less(weight, 0.0, math.nan, exponent)
    return present + where_less(0.0, weight, 1.0, 0.0), exponents + exponent, mantissas * mantissa


@inner
def add_weights(tally: Any, plan: Plan, rows: int, tile: np.ndarray) -> Any:
    """A tally holds at most 1,023 rows, whose mantissas' product cannot overflow."""
    for row in range(0, rows, LANES):
        tally = _with_weights(tally, load(tile, plan.weight_slot, row))
    return tally


@inner
def close_tally(tally: Any, plan: Plan, count: int, partial: np.ndarray, chunk: int) -> None:
    """Add the TALLIES of `count` rows to a chunk's. A negative weight makes them NaN."""
    if plan.weight_slot:
        partial[chunk, 0, -2] += lane_sum(tally[0])
        partial[chunk, 0, -1] += math.log(lane_product(tally[2])) + math.log(2.0) * lane_sum(tally[1])
    else:
        partial[chunk, 0, -2] += count


@inner
def tally_tile(plan: Plan, count: int, tile: np.ndarray, partial: np.ndarray, chunk: int) -> None:
    close_tally(add_weights(no_tally(), plan, count if plan.weight_slot else 0, tile), plan, count, partial, chunk)
