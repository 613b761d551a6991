"""`Piece`: some rows of a table as Arrow columns, on their way to becoming a `Block`."""

import dataclasses
import functools
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.data.block import Block, Columns, NamedColumns
from ..._core.data.labels import Labels
from ..._errors import Advice, Message, Option, message_of
from ..arrays import numbers
from ..frames import arrow_coding
from .advice import AS_CATEGORIES, LEAVE_OUT
from .tables import Table

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class Roles:
    """The part that each column plays, by its name in the first table."""

    inputs: tuple[str, ...]
    numbers: frozenset[int]  # the inputs that are used as numbers
    labels: frozenset[int]
    targets: tuple[str, ...] = ()
    weight: str | None = None

    @functools.cached_property
    def used(self) -> dict[str, bool]:
        """The columns to read, and whether each is used only as labels."""
        used = {self.inputs[k]: k not in self.numbers for k in sorted(self.numbers | self.labels)}
        return used | dict.fromkeys(self.targets if self.weight is None else (*self.targets, self.weight), False)


def _is_numeric(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null
    return any(test(kind) for test in tests)


def _as_numbers(array: pa.Array) -> np.ndarray:
    """With NaN for null. Integers stay integers, since kernels shift them before rounding them."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.string()).cast(pa.float64())  # the direct cast is not correctly rounded
    elif pa.types.is_null(array.type) or (pa.types.is_boolean(array.type) and array.null_count):
        array = array.cast(pa.float64())
    return numbers(array.to_numpy(zero_copy_only=False), "A column")


def _missing(array: pa.Array) -> np.ndarray | None:
    if _is_numeric(array.type):
        values = _as_numbers(array)
        mask = np.isnan(values) if values.dtype.kind == "f" else None
    else:
        mask = array.is_null().to_numpy(zero_copy_only=False)
    return mask if mask is not None and mask.any() else None


@dataclass(frozen=True, eq=False)
class Piece:
    roles: Roles
    columns: dict[str, pa.Array]
    table: Table
    first_row: int  # in the table
    kept: np.ndarray | None = None  # each row's position before others were dropped

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def without_missing(self) -> tuple["Piece", dict[str, int]]:
        """The complete rows, and how many values each column lacked."""
        masks = {name: mask for name, array in self.columns.items() if (mask := _missing(array)) is not None}
        if not masks:
            return self, {}
        kept = np.flatnonzero(~functools.reduce(np.logical_or, masks.values()))
        columns = {name: array.take(kept) for name, array in self.columns.items()}
        counts = {name: int(mask.sum()) for name, mask in masks.items()}
        return dataclasses.replace(self, columns=columns, kept=kept), counts

    def block(self) -> Block:
        roles, unused = self.roles, np.broadcast_to(0.0, self.n_rows)
        inputs = [self._column(name) if name in self.columns else unused for name in roles.inputs]
        targets = NamedColumns(list(map(self._column, roles.targets)), roles.targets) if roles.targets else None
        weights = None if roles.weight is None else NamedColumns([self._column(roles.weight)], (roles.weight,))
        return Block(Columns(inputs), targets, weights, self.first_row if self.kept is None else 0)

    def numbers(self, name: str) -> np.ndarray:
        array = self.columns[name]
        if _is_numeric(array.type):
            return _as_numbers(array)
        if array.null_count < len(array):
            raise self._refusal(name)
        return np.full(len(array), np.nan)

    def _column(self, name: str) -> np.ndarray | Labels:
        array = self.columns[name]
        if not self.roles.used[name] or _is_numeric(array.type) or pa.types.is_nested(array.type):
            return self.numbers(name)
        return Labels(len(array), lambda: arrow_coding(array), lambda: self._refusal(name))

    def _place(self, row: int) -> str:
        return self.table.place(self.first_row + int(row if self.kept is None else self.kept[row]))

    def _refusal(self, name: str) -> Exception:
        array = self.columns[name]
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        if array.type not in (pa.string(), pa.large_string()):
            fault = f"Column {name!r} of {self.table.label} holds {array.type}, not numbers. Convert it to numbers."
            return TypeError(Message(fault, LEAVE_OUT))
        words = array.unique().drop_null().to_pylist()
        word = next((word for word in words if not _NUMBER.fullmatch(word)), words[0])
        fault = f"Column {name!r} has the text {word[:60]!r} at {self._place(pc.index(array, word).as_py())}."
        return ValueError(Message(fault, " Numbers must be stored as numbers.", AS_CATEGORIES, LEAVE_OUT))

    def explained(self, error: ValueError) -> ValueError:
        """An error from a pass over this piece's block, with its place in the table."""
        weights = None if self.roles.weight is None else self.numbers(self.roles.weight)
        faults = []
        for name, array in self.columns.items():
            values = _as_numbers(array) if _is_numeric(array.type) else np.where(array.is_null(), np.nan, 0.0)
            is_bad = ~np.isfinite(values) | ((values < 0) & (name == self.roles.weight))
            rows = np.flatnonzero(is_bad if weights is None else is_bad & (weights != 0))
            faults += [(row, name, values[row]) for row in rows[:1]]
        if not faults:
            counting = "" if self.kept is None else f", counting the complete rows from row {self.first_row}"
            return ValueError(Message(f"In {self.table.label}{counting}: ", message_of(error)))
        row, name, value = min(faults, key=lambda fault: fault[0])
        if np.isnan(value):
            advice = Advice(" Pass ", Option("missing", "drop"), " to leave out such rows.")
            fault = f"Column {name!r} has a missing value (null or NaN) at {self._place(row)}."
            return ValueError(Message(fault, advice))
        what = f"a negative weight, {value}," if np.isfinite(value) else "infinity"
        return ValueError(f"Column {name!r} has {what} at {self._place(row)}.")
