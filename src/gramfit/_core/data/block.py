"""A block of rows that lies in memory, described so that kernels can read it in place."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._kernels.codegen.quads import QUAD
from ..._kernels.codegen.trace import LANES
from ..._kernels.native.checked import address_of
from ..._kernels.rows.read import FLOAT32, FLOAT64, TYPE_CODES
from ..._kernels.rows.tile import CONTIGUOUS32, CONTIGUOUS64, FIELDS, GATHERED, QUAD32, QUAD64
from .labels import Labels

Form = tuple[Any, ...]  # how columns lie: an array's strides and dtype, or each listed column's dtype and stride


def _lone_reader(code: int, stride: int) -> int:
    return (
        CONTIGUOUS64 if (code, stride) == (FLOAT64, 8) else CONTIGUOUS32 if (code, stride) == (FLOAT32, 4) else GATHERED
    )


def _readers(code: int, stride: int, length: int) -> list[tuple[int, int]]:
    """The reader and span of each of a run of columns that are neighbours in memory."""
    if length < QUAD or code not in (FLOAT64, FLOAT32):
        return [(_lone_reader(code, stride), 1)] * length
    reader, last = QUAD64 if code == FLOAT64 else QUAD32, length - QUAD  # the last may overlap the one before
    return [(reader, min(QUAD, last - first)) for first in range(last)] + [(reader, QUAD)] * QUAD


def _array_table(positions: Sequence[int], dtype: np.dtype, stride: int, step: int) -> np.ndarray:
    code, first = TYPE_CODES[dtype], 0
    table: list[int] = []
    for k, position in enumerate(positions, 1):
        if k == len(positions) or positions[k] != position + 1 or step != dtype.itemsize:
            start, length = positions[first] * step, k - first
            for before, reader in enumerate(_readers(code, stride, length)):
                table += start + before * step, stride, code, *reader, start, before, stride * LANES // length
            first = k
    return np.array(table, np.int64).reshape(-1, FIELDS)


def column_table(form: Form, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `Plan.columns` for columns of this form at address 0, and the number of the array that each is in."""
    if form and isinstance(form[0], tuple):
        return _array_table(positions, form[1], *form[0]), np.zeros(len(positions), np.intp)
    codes = [(TYPE_CODES[dtype], stride) for dtype, stride in zip(form[::2], form[1::2], strict=True)]
    table = [(0, stride, code, _lone_reader(code, stride), 1, 0, 0, stride * LANES) for code, stride in codes]
    return np.array(table, np.int64).reshape(-1, FIELDS), np.arange(len(table))


class Columns:
    """Columns of equal length: one 2-D array, or a list of 1-D arrays with a dtype each.

    Kernels read arrays whose dtype is in TYPE_CODES. A listed column may be `Labels`, if only indicators use it.
    """

    __slots__ = ("data", "n_columns", "n_rows")

    names: tuple[str, ...] | None = None

    def __init__(self, data: np.ndarray | Sequence[Any]) -> None:
        self.data = data
        self.n_rows, self.n_columns = data.shape if isinstance(data, np.ndarray) else (len(data[0]), len(data))

    def column(self, position: int) -> Any:
        return self.data[:, position] if isinstance(self.data, np.ndarray) else self.data[position]

    def listed(self) -> list[Any]:
        return list(self.data.T if isinstance(self.data, np.ndarray) else self.data)

    def __getitem__(self, rows: slice | np.ndarray) -> "Columns":
        return Columns(self.data[rows] if isinstance(self.data, np.ndarray) else [part[rows] for part in self.data])

    def locate(self, positions: Sequence[int], addresses: list[int]) -> Form:
        """The form of these columns. Their arrays' addresses, valid while the arrays live, go to `addresses`."""
        data = self.data
        if isinstance(data, np.ndarray):
            addresses.append(address_of(data))
            return data.strides, data.dtype
        form: list[Any] = []
        for position in positions:
            column = data[position]
            if isinstance(column, Labels):
                raise column.refusal()
            addresses.append(address_of(column))
            form += column.dtype, column.strides[0]
        return tuple(form)

    def input_precision(self, position: int) -> float:
        """The relative spacing of the numbers that a column can hold: 0 for integers."""
        column = self.data if isinstance(self.data, np.ndarray) else self.data[position]
        if isinstance(column, Labels):
            raise column.refusal()
        dtype = column.dtype
        return 0.0 if dtype.kind != "f" else 2.0**-52 if dtype.itemsize == 8 else 2.0**-23


class NamedColumns(Columns):
    """Targets or weights whose names messages can use."""

    __slots__ = ("names",)

    def __init__(self, data: Sequence[Any], names: tuple[str, ...] | None) -> None:
        super().__init__(data)
        self.names = names

    def __getitem__(self, rows: slice | np.ndarray) -> Columns:
        return NamedColumns([part[rows] for part in self.data], self.names)


@dataclass(slots=True, eq=False)  # never changed, but a frozen class takes four times as long to make
class Block:
    """Rows in memory: what every source produces and every pass reads."""

    inputs: Columns
    targets: Columns | None = None
    weights: Columns | None = None
    first_row: int = 0  # its position in the whole data, for messages
    order: np.ndarray | None = None  # int64: read only these rows, in this order
    n_rows: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.n_rows = self.inputs.n_rows if self.order is None else len(self.order)

    def __getitem__(self, rows: slice) -> "Block":
        if self.order is not None:
            return Block(self.inputs, self.targets, self.weights, self.first_row, self.order[rows])
        targets, weights = (None if part is None else part[rows] for part in (self.targets, self.weights))
        return Block(self.inputs[rows], targets, weights, self.first_row + (rows.start or 0))

    def of_targets(self, positions: Sequence[int] | np.ndarray) -> "Block":
        """The block with only these targets, which are neighbours."""
        assert self.targets is not None
        if len(positions) == self.targets.n_columns:
            return self
        data, own = self.targets.data, slice(positions[0], positions[-1] + 1)
        if isinstance(data, np.ndarray):
            return dataclasses.replace(self, targets=Columns(data[:, own]))
        return dataclasses.replace(
            self, targets=NamedColumns(data[own], self.targets.names and self.targets.names[own])
        )

    def picked(self, values: Any) -> Any:
        """Of values for all the rows of the columns, those of the rows that this block reads."""
        return values if self.order is None else values[self.order]

    def row_weights(self) -> np.ndarray:
        """Each row's weight in float64, which is 1 if the block has no weights."""
        if self.weights is None:
            return np.ones(self.n_rows)
        return np.asarray(self.picked(self.weights.column(0)), np.float64)

    def gathered(self) -> "Block":
        """The same rows without an `order`: a copy, if there was one."""
        if self.order is None:
            return self
        targets, weights = (None if part is None else part[self.order] for part in (self.targets, self.weights))
        return Block(self.inputs[self.order], targets, weights, self.first_row)

    def sample(self, size: int) -> "Block":
        """About `size` evenly spaced rows that have weight."""
        rows = self.order
        if self.weights is not None:
            weights = self.weights.column(0)
            rows = np.flatnonzero(weights) if rows is None else rows[weights[rows] != 0]
        count = self.n_rows if rows is None else len(rows)
        picked = np.arange(min(size, count), dtype=np.int64) * (count - 1) // max(min(size, count) - 1, 1)
        return Block(self.inputs, self.targets, self.weights, 0, picked if rows is None else rows[picked]).gathered()
