"""Functions of a column, which Python applies to a block at a time."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...data.block import Columns
from ...data.fields import Fields
from ...linalg.rounding import EPSILON
from .base import Fault, Reader, Tables, Term, numbers_of, word_for
from .expression import UFUNCS
from .likeness import are_alike

_SAME_VALUE = 1e-12  # relative: a vectorised function may round a row differently by its place in the vector
_SAME_IN_RANGE = 1e-6  # of the range of a function's values: the same for a function that works in float32
_UFUNCS = {name: each for name, each in UFUNCS.items() if each.nin == 1}


def ufunc_name(function: Any) -> str:
    name = getattr(function, "__name__", None)
    if not isinstance(name, str) or _UFUNCS.get(name) is not function:
        raise ValueError(
            f"Cannot save the basis Function({name or function!r}): a file holds no code, so the function must be one "
            "of NumPy's own ufuncs, such as np.sqrt. Compute the column beforehand instead."
        )
    return name


def read_ufunc(fields: Fields) -> np.ufunc:
    fields.require("ufunc", fields.get("ufunc", str) in _UFUNCS, "the name of a NumPy ufunc of one argument")
    return _UFUNCS[fields.get("ufunc")]


@dataclass(frozen=True)
class Mapped(Term):
    """A Python function of each column."""

    kind = "function"

    columns: tuple[int, ...]
    function: Callable[[np.ndarray], Any] = field(hash=False)
    name: str

    @property
    def is_wholly_compared(self) -> bool:
        return True

    @property
    def size(self) -> int:
        return len(self.columns)

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"{self.name}({inputs[column]})" for column in self.columns]

    def derive(self, position: int, inputs: Columns) -> np.ndarray:
        column = numbers_of(inputs, position)
        finite = np.isfinite(column)
        result = self._apply(column)
        is_whole = np.count_nonzero(finite) == len(finite)  # quicker than `all`
        if not isinstance(self.function, np.ufunc) and finite.any():
            self._require_row_by_row(*((column, result) if is_whole else (column[finite], result[finite])))
        return result if is_whole else np.where(finite, result, np.nan)  # tanh(inf) must not hide the inf

    def _apply(self, column: np.ndarray) -> np.ndarray:
        may_write = not isinstance(self.function, np.ufunc)  # to its argument, which must then be a copy
        values = column.astype(np.float64, copy=may_write)
        with np.errstate(all="ignore"):  # a NaN is reported later, with its row
            result = np.asarray(self.function(values))
        if result.shape != values.shape or result.dtype.kind not in "fiub":
            raise ValueError(
                f"Function {self.name!r} must return one real number per row: it turned shape {values.shape} "
                f"into {result.dtype} of shape {result.shape}."
            )
        return result.astype(np.float64, copy=False)

    def _require_row_by_row(self, column: np.ndarray, result: np.ndarray) -> None:
        """A few rows must give the same values when each is alone with a copy of itself."""
        rows = np.array([column.argmin(), len(column) // 2, column.argmax()])
        alone = np.array([self._apply(column[[row, row]]) for row in rows])
        among = result[rows, None]
        scale = np.ptp(among[np.isfinite(among)]) if np.isfinite(among).any() else 0.0
        is_same = np.isclose(alone, among, _SAME_VALUE, _SAME_IN_RANGE * scale, equal_nan=True).all(axis=1)
        if not is_same.all():
            k = is_same.argmin()
            raise ValueError(
                f"Function {self.name!r} must work row by row, but its value depends on the other rows: for "
                f"{column[rows[k]]} it gives {among[k, 0]} among them, and {alone[k, 1]} without them. Compute such "
                "a column beforehand, or put the numbers that it takes from the data into the function."
            )

    def place(self, tables: Tables, slots: range) -> None:
        tables.derived += [
            (functools.partial(self.derive, k), [slot]) for k, slot in zip(self.columns, slots, strict=True)
        ]

    def input_precision(self, inputs: Columns) -> Any:
        return [max(inputs.input_precision(column), EPSILON) for column in self.columns]

    def faults(self, inputs: Columns, has_names: bool) -> Iterator[Fault]:
        def message(column: np.ndarray, values: np.ndarray, row: int, place: str) -> str:
            return f"Function {self.name!r} gives {word_for(values[row])} for {column[row]} at {place}."

        yield from super().faults(inputs, has_names)
        for position in self.columns:
            values = self.derive(position, inputs)
            yield position, ~np.isfinite(values), functools.partial(message, inputs.column(position), values)

    def is_like(self, other: Any) -> bool:
        """A copy of the function will do."""
        is_same_shape = type(other) is Mapped and (self.columns, self.name) == (other.columns, other.name)
        return is_same_shape and are_alike(self.function, other.function)

    def record(self) -> dict[str, Any]:
        return {"ufunc": ufunc_name(self.function), "name": self.name}

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        return cls(columns, read_ufunc(fields), fields.get("name", str))
