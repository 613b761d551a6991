"""The factors of a formula that are expressions: a number for each row, or a truth."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.block import Columns
from ...data.fields import Fields
from ...linalg.rounding import EPSILON
from .base import Fault, Reader, Tables, Term, word_for
from .expression import Expression, evaluate, nodes, read_expression
from .indicators import level_names


@dataclass(frozen=True)
class OfExpression(Term):
    """A term whose features come from one number for each row. By default that number is its only feature."""

    columns: tuple[int, ...]
    expression: Expression
    label: str | None = None

    @property
    def size(self) -> int:
        return 1

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [str(self.label)]

    def values(self, inputs: Columns) -> np.ndarray:
        return evaluate(self.expression, self.columns, inputs)

    def input_precision(self, inputs: Columns) -> Any:
        return max([EPSILON, *(inputs.input_precision(k) for k in self.number_columns)])

    @property
    def number_columns(self) -> tuple[int, ...]:
        return tuple(self.columns[node[1]] for node in nodes(self.expression) if node[0] == "column")

    def faults(self, inputs: Columns, has_names: bool) -> Iterator[Fault]:
        yield from super().faults(inputs, has_names)
        values = self.values(inputs)

        def message(row: int, place: str) -> str:
            given = ", ".join(str(inputs.column(k)[row]) for k in dict.fromkeys(self.number_columns))
            return f"The factor {self.label} gives {word_for(values[row])} for {given or 'a missing value'} at {place}."

        yield self.columns[0], ~np.isfinite(values), message

    def difference(self, other: Term) -> str | None:
        if self.is_product != other.is_product:
            return (
                f"{self.label} is summed in another way in a file of format 2. Give the new rows the basis_ of a model "
                "that was fitted to the saved moments"
            )
        return (
            "their knots, means or scales differ. Those that are learned depend on the rows: give them explicitly, or "
            "pass every part the same basis, already fitted"
        )

    def record(self) -> dict[str, Any]:
        return {"expression": self.expression, "label": self.label}

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        return cls(columns, read_expression(fields, len(columns)), fields.get("label", str))


@dataclass(frozen=True)
class Computed(OfExpression):
    kind = "expression"

    def place(self, tables: Tables, slots: range) -> None:
        tables.derived.append((self.values, slots))


@dataclass(frozen=True)
class Comparison(OfExpression):
    """Indicators for False and for True."""

    kind = "comparison"

    drops_first: bool = False

    @property
    def size(self) -> int:
        return 2

    def names(self, inputs: Sequence[str]) -> list[str]:
        return level_names(str(self.label), (False, True), self.drops_first)

    def essence(self) -> Term:
        return dataclasses.replace(self, drops_first=False)

    def place(self, tables: Tables, slots: range) -> None:
        codes = tables.scratch()
        tables.derived.append((self.values, [codes]))
        tables.indicators += [(slot, codes, level) for level, slot in enumerate(slots)]

    def input_precision(self, inputs: Columns) -> Any:
        return 0.0

    @property
    def dropped(self) -> tuple[int, ...]:
        return (0,) if self.drops_first else ()

    def record(self) -> dict[str, Any]:
        return super().record() | {"drop_first": self.drops_first}

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        expression = read_expression(fields, len(columns))
        return cls(columns, expression, fields.get("label", str), fields.get("drop_first", bool))
