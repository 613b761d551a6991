"""`Piece`: some rows of a table as Arrow columns, on their way to becoming a `Block`."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..._core.basis.expansion import Expansion
from ..._core.data.block import Block, Columns, NamedColumns
from ..._core.data.equality import as_level
from ..._core.data.labels import Column, Flags, Labels, Times
from ..._core.data.numerals import holds_numbers
from ..._core.linalg.rounding import WHOLE_INTEGERS
from ..._core.passes.rows import Result
from ..._errors import Advice, Message, Option, message_of
from ..arrays import numbers
from ..buffers import arrow_coding, from_numbers, nulls_of, times_of, values_of
from .advice import AS_CATEGORIES, LEAVE_OUT
from .tables import Reading, Table

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_TRUTHS = {"false": 0.0, "true": 1.0, "0": 0.0, "1": 1.0}


@dataclass(frozen=True)
class Roles:
    """The part that each column plays, by its name in the first table."""

    inputs: tuple[str, ...]
    numbers: frozenset[int]  # the inputs that are used as numbers
    labels: frozenset[int]
    targets: tuple[str, ...] = ()
    weight: str | None = None
    keys: tuple[str, ...] = ()  # of groups
    copied: tuple[str, ...] = ()  # wanted just as they are
    truths: frozenset[str] = frozenset()  # labels that are booleans, however a file spells them

    @functools.cached_property
    def used(self) -> dict[str, bool]:
        """The columns to read, and whether each is used only as labels."""
        used = {self.inputs[k]: k not in self.numbers for k in sorted(self.numbers | self.labels)}
        used |= dict.fromkeys(self.targets if self.weight is None else (*self.targets, self.weight), False)
        return used | {name: True for name in self.keys if name not in used}


def truths_of(expansion: Expansion) -> frozenset[str]:
    """The inputs whose levels are booleans."""
    terms = (term for term in expansion.indicators if {type(level) for level in term.levels} == {bool})
    return frozenset(expansion.column_labels[term.columns[0]] for term in terms)


def _is_numeric(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null
    return any(test(kind) for test in tests)


def text_among(table: Table, names: Sequence[str]) -> set[str]:
    """The columns that hold text or categories: by their types, or in a text file by the cells of the first batch."""
    if not table.is_text:
        kinds = zip(names, map(table.type_of, names), strict=True)
        return {name for name, kind in kinds if kind and not (_is_numeric(kind) or pa.types.is_temporal(kind))}
    return {name for name, array in first_batch(table, names).items() if not _is_numbers(array)}


def first_batch(table: Table, names: Sequence[str]) -> dict[str, pa.Array]:
    """The first rows of some columns, as labels, from a table that can be read again."""
    reading = Reading(dict.fromkeys(table.positions(names), True), 1, is_glance=True)
    return dict(zip(names, next(table.batches(reading), ()) if names else (), strict=False))


def _is_numbers(array: pa.Array) -> bool:
    """Whether a text file's column holds numbers. A stray word among them is a fault, and makes no category."""
    return _is_numeric(array.type) or holds_numbers(arrow_coding(array))


def are_truths(array: pa.Array) -> bool:
    """Whether a text file's cells are True and False."""
    codes, words = arrow_coding(array)
    used = {str(words[k]).lower() for k in np.unique(codes[codes >= 0])}
    return not _is_numeric(array.type) and used <= {"true", "false"}


def is_plain_text(kind: pa.DataType | None) -> bool:
    """Whether a column is text that nobody declared to be categories."""
    return kind in (pa.string(), pa.large_string())


def declared_levels(array: pa.Array) -> Iterable[Any]:
    """The levels of an ordered categorical in their order. Any other column declares none."""
    return arrow_coding(array)[1] if getattr(array.type, "ordered", False) else ()


def _as_numbers(array: pa.Array) -> np.ndarray:
    """A numeric column with NaN for null. Integers stay integers, since kernels shift them before rounding."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.string()).cast(pa.float64())  # the direct cast is not correctly rounded
    if array.null_count == len(array):
        return np.full(len(array), np.nan)
    values = numbers(values_of(array), "A column")
    return np.where(nulls_of(array), np.nan, values) if array.null_count else values


def _missing(array: pa.Array) -> np.ndarray | None:
    if _is_numeric(array.type):
        values = _as_numbers(array)
        mask = np.isnan(values) if values.dtype.kind == "f" else None
    else:
        mask = nulls_of(array) if array.null_count else None
    return mask if mask is not None and mask.any() else None


@dataclass(frozen=True, eq=False)
class Piece:
    roles: Roles
    columns: dict[str, pa.Array]
    table: Table
    first_row: int  # in the table
    kept: np.ndarray | None = None  # each row's position before others were dropped
    copies: Sequence[pa.Array] = ()  # of `roles.copied`, with the dropped rows too

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def gaps(self) -> dict[str, np.ndarray]:
        """For each column that lacks values, the rows that do."""
        return {name: mask for name, array in self.columns.items() if (mask := _missing(array)) is not None}

    def without(self, masks: Iterable[np.ndarray]) -> "Piece":
        masks = list(masks)
        if not masks:
            return self
        rows = np.flatnonzero(~functools.reduce(np.logical_or, masks))
        columns = {name: array.take(from_numbers(rows)) for name, array in self.columns.items()}
        return dataclasses.replace(self, columns=columns, kept=rows if self.kept is None else self.kept[rows])

    def block(self) -> Block:
        roles, unused = self.roles, np.broadcast_to(0.0, self.n_rows)
        inputs = [self._column(name) if name in self.columns else unused for name in roles.inputs]
        targets = NamedColumns(list(map(self._column, roles.targets)), roles.targets) if roles.targets else None
        weights = None if roles.weight is None else NamedColumns([self._column(roles.weight)], (roles.weight,))
        return Block(Columns(inputs), targets, weights, self.first_row if self.kept is None else 0)

    def keys(self) -> list[Column]:
        return list(map(self._key, self.roles.keys))

    def _key(self, name: str) -> Column:
        array = self.columns[name]
        if pa.types.is_decimal(array.type):  # a long one has no float of its own
            return Labels(len(array), lambda: arrow_coding(array), lambda: self._refusal(name))
        column = self._column(name)
        if type(column) is np.ndarray and column.dtype.kind == "f":  # as CSV files and folders give integers
            is_whole = (np.abs(column) < WHOLE_INTEGERS).all() and (column == np.rint(column)).all()
            return column.astype(np.int64) if is_whole else column
        return column

    def numbers(self, name: str) -> np.ndarray:
        array = self.columns[name]
        if _is_numeric(array.type):
            return _as_numbers(array)
        if array.null_count < len(array):
            raise self._refusal(name)
        return np.full(len(array), np.nan)

    def _column(self, name: str) -> Column:
        array, refusal = self.columns[name], functools.partial(self._refusal, name)
        kind, is_labels = array.type, self.roles.used[name]
        if name in self.roles.truths and is_labels and kind != pa.bool_():
            return self._truths(name)
        if not is_labels or _is_numeric(kind) or pa.types.is_nested(kind):
            values = self.numbers(name)
            return values.view(Flags) if kind == pa.bool_() and array.null_count else values
        if pa.types.is_temporal(kind) and not pa.types.is_time(kind) and not pa.types.is_interval(kind):
            return Times(len(array), lambda: times_of(array), getattr(kind, "tz", None), refusal)
        return Labels(len(array), lambda: arrow_coding(array), refusal, lambda: declared_levels(array))

    def _truths(self, name: str) -> np.ndarray:
        codes, values = arrow_coding(self.columns[name])
        levels = [*map(as_level, values), None]
        found = np.array([np.nan if each is None else _TRUTHS.get(str(each).lower(), -1.0) for each in levels])[codes]
        for row in np.flatnonzero(found < 0)[:1]:
            fault = f"Column {name!r} has {levels[codes[row]]!r} at {self.place(row)}"
            raise ValueError(f"{fault}, but elsewhere it holds True and False.")
        return found.view(Flags) if np.isnan(found).any() else found.astype(bool)

    def place(self, row: int | np.integer) -> str:
        return self.table.place(self.first_row + int(row if self.kept is None else self.kept[row]))

    def _refusal(self, name: str) -> Exception:
        array = self.columns[name]
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        if not is_plain_text(array.type):
            fault = f"Column {name!r} of {self.table.label} holds {array.type}, not numbers. Convert it to numbers."
            return TypeError(Message(fault, LEAVE_OUT))
        codes, words = arrow_coding(array)
        code = next((code for code, word in enumerate(words) if not _NUMBER.fullmatch(word)), 0)
        fault = f"Column {name!r} has the text {words[code][:60]!r} at {self.place((codes == code).argmax())}."
        return ValueError(Message(fault, " Numbers must be stored as numbers.", AS_CATEGORIES, LEAVE_OUT))

    def worked(self, work: Callable[[Block], Result]) -> Result:
        block = self.block()
        try:
            return work(block)
        except ValueError as error:
            raise self._explained(error) from None

    def _explained(self, error: ValueError) -> ValueError:
        """An error from a pass over this piece's block, with its place in the table."""
        weights = None if self.roles.weight is None else self.numbers(self.roles.weight)
        faults = []
        for name, array in self.columns.items():
            values = _as_numbers(array) if _is_numeric(array.type) else np.where(nulls_of(array), np.nan, 0.0)
            is_bad = ~np.isfinite(values) | ((values < 0) & (name == self.roles.weight))
            rows = np.flatnonzero(is_bad if weights is None else is_bad & (weights != 0))
            faults += [(row, name, values[row]) for row in rows[:1]]
        if not faults:
            counting = "" if self.kept is None else f", counting the complete rows from row {self.first_row}"
            return ValueError(Message(f"In {self.table.label}{counting}: ", message_of(error)))
        row, name, value = min(faults, key=lambda fault: fault[0])
        if np.isnan(value):
            advice = Advice(" Pass ", Option("missing", "drop"), " to leave out such rows.")
            fault = f"Column {name!r} has a missing value (null or NaN) at {self.place(row)}."
            return ValueError(Message(fault, advice))
        what = f"a negative weight, {value}," if np.isfinite(value) else "infinity"
        return ValueError(f"Column {name!r} has {what} at {self.place(row)}.")
