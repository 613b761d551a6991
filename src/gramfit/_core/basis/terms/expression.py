"""Arithmetic on columns, as plain data: nested tuples of names from a fixed table, numbers and positions.

("column", k)         the k-th of a term's columns
("number", value)
("is", k, level)      1 where that column has the level, and otherwise 0
(ufunc, operand, ...)
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...data.block import Columns
from ...data.fields import Fields, Malformed
from ...data.labels import as_level, coding_of
from .base import numbers_of

Expression = tuple[Any, ...]

FIRST_COLUMN: Expression = "column", 0
# A table, since getattr(np, name) would import the submodule of that name.
UFUNCS = {name: each for name, each in vars(np).items() if isinstance(each, np.ufunc) and each.nout == 1}


@functools.cache
def result_kind(name: str, n_operands: int) -> str | None:
    """ "f" or "b" for a ufunc that takes so many floats a row at a time, and otherwise None."""
    ufunc = UFUNCS.get(name)
    if ufunc is None or ufunc.signature or ufunc.nin != n_operands:
        return None
    return next((kind for code, kind in ("df", "?b") if f"{'d' * n_operands}->{code}" in ufunc.types), None)


def is_boolean(expression: Expression) -> bool:
    return expression[0] == "is" or result_kind(expression[0], len(expression) - 1) == "b"


def nodes(expression: Expression) -> Iterator[Expression]:
    yield expression
    for operand in expression[1:]:
        if isinstance(operand, tuple):
            yield from nodes(operand)


def evaluate(expression: Expression, columns: Sequence[int], inputs: Columns) -> np.ndarray:
    """In float64. A row is not finite if any step on the way was not, so that no comparison or tanh hides that."""
    head, *operands = expression
    if head == "number":
        return np.broadcast_to(np.float64(operands[0]), inputs.n_rows)
    if head == "column":
        return np.asarray(numbers_of(inputs, columns[operands[0]]), np.float64)
    if head == "is":
        codes, values = coding_of(inputs.column(columns[operands[0]]))
        levels = [*map(as_level, values), None]
        return np.array([np.nan if level is None else str(level) == operands[1] for level in levels], np.float64)[codes]
    values = [evaluate(operand, columns, inputs) for operand in operands]
    with np.errstate(all="ignore"):  # it is reported later, with its row
        result = UFUNCS[head](*values).astype(np.float64, copy=False)
        if head == "subtract":
            result += _rounded_off(operands[0], columns, inputs) - _rounded_off(operands[1], columns, inputs)
    for operand, own in zip(operands, values, strict=True):
        if operand[0] != "number" and not (is_finite := np.isfinite(own)).all():
            result[~is_finite] = np.nan
    return result


def _rounded_off(expression: Expression, columns: Sequence[int], inputs: Columns) -> Any:
    """What float64 loses of long integers, such as nanoseconds, which may be all that a difference leaves."""
    value: Any = inputs.column(columns[expression[1]]) if expression[0] == "column" else None
    if expression[0] == "number":
        return float(expression[1] - int(float(expression[1]))) if type(expression[1]) is int else 0.0
    if value is None or value.dtype not in (np.int64, np.uint64):
        return 0.0
    low = value & 0x7FF
    return ((value - low).astype(np.float64) - value.astype(np.float64)) + low


def read_expression(fields: Fields, n_columns: int) -> Expression:
    def checked(node: Any) -> Expression:
        match node:
            case ["number", int() | float() as value] if abs(value) < 1e308:
                return "number", value
            case ["column", int() as k] if 0 <= k < n_columns:
                return "column", k
            case ["is", int() as k, str() as level] if 0 <= k < n_columns:
                return "is", k, level
            case [str() as name, *operands] if result_kind(name, len(operands)):
                return name, *map(checked, operands)
        raise Malformed(f"an expression has the unknown step {node!r:.60}")

    return checked(fields.get("expression", list))
