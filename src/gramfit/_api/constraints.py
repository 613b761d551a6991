"""The options `bounds` and `constraints`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._sources.arrays import numbers
from . import checks

if TYPE_CHECKING:
    from .._core.active_set.constraints import Constraints


def _pair(name: str, value: Any, form: str) -> Any:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        raise ValueError(f"{name} must be a pair {form}, or None; got {value!r}.")
    return value


def _bound(side: Any, absent: float, count: int) -> np.ndarray:
    side = [absent if each is None else each for each in side] if isinstance(side, list | tuple) else side
    values = numbers(absent if side is None else side, "bounds").astype(np.float64)
    if values.shape not in ((), (count,)) or np.isnan(values).any():
        raise ValueError(
            f"Each side of bounds must be None, a number or {count} numbers, one per feature; got {side!r}."
        )
    return np.broadcast_to(values, count).copy()


def constraints_of(bounds: Any, constraints: Any, positive: bool, expansion: Expansion) -> Constraints | None:
    if bounds is None and constraints is None:
        return None
    from .._core.active_set.constraints import Constraints  # most fits have none

    count = expansion.n_features
    low, high = (None, None) if bounds is None else _pair("bounds", bounds, "(lower, upper)")
    lower = np.maximum(_bound(low, -np.inf, count), 0.0 if positive else -np.inf)
    upper = _bound(high, np.inf, count)
    is_impossible = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    if is_impossible.any():
        k = is_impossible.argmax()
        name = expansion.feature_names[k]
        raise ValueError(f"The bounds cannot be met: {name!r} must be at least {lower[k]:g} and at most {upper[k]:g}.")
    given = (np.zeros((0, count)), 0.0) if constraints is None else _pair("constraints", constraints, "(A, b)")
    matrix = np.atleast_2d(checks.finite_array("constraints' A", given[0]))
    values = checks.finite_array("constraints' b", given[1])
    if matrix.shape[1:] != (count,) or values.shape not in ((), (len(matrix),)):
        raise ValueError(
            f"constraints must have an A with {count} columns, one per feature, and a b with a value for each row of "
            f"A; got shapes {matrix.shape} and {values.shape}."
        )
    return Constraints(lower, upper, matrix, np.broadcast_to(values, len(matrix)))
