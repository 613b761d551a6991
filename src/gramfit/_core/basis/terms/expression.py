"""Arithmetic on columns, as plain data: nested tuples of names from a fixed table, numbers and positions.

("column", k)         the k-th of a term's columns
("number", value)
("is", k, level)      1 where that column has the level, and otherwise 0
("where", condition, if true, if false)
(ufunc, operand, ...)
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...data.block import Columns
from ...data.dictionary import Dictionary
from ...data.equality import as_level
from ...data.fields import Fields, Malformed
from ...data.labels import coding_of, objects_of
from ...linalg.rounding import has_long_integers, rounded_off
from .base import numbers_of

Expression = tuple[Any, ...]

FIRST_COLUMN: Expression = "column", 0
# A table, since getattr(np, name) would import the submodule of that name.
UFUNCS = {name: each for name, each in vars(np).items() if isinstance(each, np.ufunc) and each.nout == 1}
_BITWISE = {"bitwise_and", "bitwise_or", "invert"}
# Those that take integers to integers, and those whose value jumps, so that the last bit of an operand can matter.
_INTEGRAL = {"add", "subtract", "multiply", "negative", "positive", "absolute", "abs", "minimum", "maximum"}
_DIVISIONS = {"floor_divide", "remainder", "mod", "fmod"}
_STEPS = {"floor", "ceil", "rint", "trunc", "sign", "heaviside", *_DIVISIONS}


@functools.cache
def result_kind(name: str, n_operands: int) -> str | None:
    """What a step with so many operands gives: "f" for floats, "b" for booleans or "i" for integers.

    None if there is no such step.
    """
    if name == "where":
        return "f" if n_operands == 3 else None
    ufunc = UFUNCS.get(name)
    if ufunc is None or ufunc.signature or ufunc.nin != n_operands:
        return None
    if name in _BITWISE:
        return "i"
    return next((kind for code, kind in ("df", "?b") if f"{'d' * n_operands}->{code}" in ufunc.types), None)


def is_boolean(expression: Expression) -> bool:
    return expression[0] == "is" or result_kind(expression[0], len(expression) - 1) == "b"


def nodes(expression: Expression) -> Iterator[Expression]:
    yield expression
    for operand in expression[1:]:
        if isinstance(operand, tuple):
            yield from nodes(operand)


def evaluate(expression: Expression, columns: Sequence[int], inputs: Columns) -> np.ndarray:
    """The value for each row, in float64.

    A row is not finite if any step on the way was not, so that no comparison or tanh hides that.
    """
    with np.errstate(all="ignore"):  # a bad value is reported later, with its row
        values = np.asarray(_value(expression, columns, inputs, False), np.float64)
    return values if values.ndim else np.full(inputs.n_rows, values)


def _value(expression: Expression, columns: Sequence[int], inputs: Columns, keeps_float32: bool) -> Any:
    """A Python number, or an array: of float64, of integers that are too long for that, or of float32 if asked."""
    head, *operands = expression
    if head == "number":
        return operands[0]
    if head == "column":
        column = np.asarray(numbers_of(inputs, columns[operands[0]]))
        is_kept = has_long_integers(column) or (keeps_float32 and column.dtype == np.float32)
        return column if is_kept else column.astype(np.float64, copy=False)
    if head == "is":
        codes, values = coding_of(inputs.column(columns[operands[0]]))
        is_level = Dictionary(objects_of([operands[1]])).find_values(values) == 0
        is_missing = [as_level(value) is None for value in values]
        return np.append(np.where(is_missing, np.nan, is_level), np.nan)[codes]
    # 0.3 in float32 is above 0.3 in float64, so what is compared or rounded keeps its type, as in NumPy.
    keeps_float32 = keeps_float32 or head in _STEPS or is_boolean(expression)
    values = [_value(operand, columns, inputs, keeps_float32) for operand in operands]
    if head == "where":  # the branch that is not taken may be undefined
        return np.where(
            np.isfinite(_as_float(values[0])), np.where(values[0] != 0, *map(_as_float, values[1:])), np.nan
        )
    result = _bitwise(head, values) if head in _BITWISE else _applied(head, values)
    if not result.ndim:
        return result.item()
    if result.dtype == bool:
        result = result.astype(np.float64)
    for own in values:
        if np.ndim(own) and not (is_finite := np.isfinite(own)).all():
            result = np.where(is_finite, result, np.nan)
    return result


def _as_float(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return float(value)
    return value if value.dtype.kind == "f" else value.astype(np.float64)


def _is_int64(value: Any) -> Any:
    """For each number, whether it is whole and within the range of int64."""
    number = _as_float(value)
    return (np.floor(number) == number) & (abs(number) < 2.0**63)


def _as_int64(value: Any) -> np.ndarray:
    return np.asarray(value).astype(np.int64)


def _bitwise(head: str, values: list[Any]) -> np.ndarray:
    """The operation on whole numbers of any type. It is NaN for any other number."""
    is_whole = functools.reduce(np.logical_and, map(_is_int64, values))
    result = UFUNCS[head](*(_as_int64(value if np.any(_is_int64(value)) else 0) for value in values))
    return result if np.all(is_whole) else np.where(is_whole, result, np.nan)


def _applied(head: str, values: list[Any]) -> np.ndarray:
    """A ufunc of the values: in int64 where that is exact and float64 is not, and otherwise in floats."""
    result = UFUNCS[head](*map(_as_float, values))
    if not any(map(has_long_integers, values)):
        return result
    is_integral = head in _INTEGRAL or head in _DIVISIONS or result.dtype == bool
    if is_integral and all(np.all(_is_int64(value)) for value in [*values, result]):
        return UFUNCS[head](*map(_as_int64, values))
    if head == "subtract":
        return result + (rounded_off(values[0]) - rounded_off(values[1]))
    return result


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
