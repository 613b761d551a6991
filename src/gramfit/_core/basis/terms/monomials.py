"""Columns, and their powers and products."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ...data.block import Columns
from ...data.fields import Fields
from .base import Atoms, Entry, Reader, Tables, Term, divisors_of

MOST_DEGREE = 50  # binomial coefficients stay exact in float64
_MOST_LISTED = 1000  # of the leading columns. More are held as a range, since millions of integers take gigabytes


@dataclass(frozen=True)
class Monomials(Term):
    """Products of the columns, of degree 1 to `degree`. Degree 1 is the columns themselves."""

    kind = "polynomial"

    columns: tuple[int, ...]
    degree: int = 1
    interactions: bool = True
    label: str | None = None
    is_numbered: bool = False  # its features are `label[0]`, `label[1]` and so on

    def __post_init__(self) -> None:
        count = len(self.columns)
        leading = range(count)
        is_range = count > _MOST_LISTED and (self.columns == leading or self.columns == tuple(leading))
        object.__setattr__(self, "columns", leading if is_range else tuple(self.columns))

    @staticmethod
    def leading(count: int) -> "Monomials":
        """The first `count` columns, as they are."""
        return Monomials(cast(tuple[int, ...], range(count)))

    @property
    def is_wholly_compared(self) -> bool:
        return True

    @property
    def size(self) -> int:
        count = len(self.columns)
        return math.comb(count + self.degree, count) - 1 if self.interactions else count * self.degree

    def factors(self) -> list[tuple[int, ...]]:
        """Each monomial as a sorted tuple of positions in `columns`, in the order of PolynomialFeatures."""
        variables, degrees = range(len(self.columns)), range(1, self.degree + 1)
        if not self.interactions:
            return [(variable,) * degree for degree in degrees for variable in variables]
        return [each for degree in degrees for each in itertools.combinations_with_replacement(variables, degree)]

    def names(self, inputs: Sequence[str]) -> list[str]:
        if self.label is not None:
            return [f"{self.label}[{k}]" for k in range(self.size)] if self.is_numbered else [self.label]

        def power(variable: int, exponent: int) -> str:
            return inputs[self.columns[variable]] + (f"^{exponent}" if exponent > 1 else "")

        return [" ".join(power(v, each.count(v)) for v in dict.fromkeys(each)) for each in self.factors()]

    def atoms(self, number: Callable[[Term], int]) -> list[Atoms]:
        variables = [(number(Monomials((column,))), 0) for column in self.columns]
        return [tuple(sorted(variables[k] for k in each)) for each in self.factors()]

    def place(self, tables: Tables, slots: range) -> None:
        tables.loaded += zip(self.columns, slots, strict=False)
        if self.degree > 1:
            column_of = dict(zip(self.factors(), slots, strict=True))
            halves = [(slot, f[: len(f) // 2], f[len(f) // 2 :]) for f, slot in column_of.items() if len(f) > 1]
            tables.products += [(slot, column_of[left], column_of[right]) for slot, left, right in halves]

    def input_precision(self, inputs: Columns) -> Any:
        if self.degree == 1 and isinstance(inputs.data, np.ndarray):
            return inputs.input_precision(0)
        return [inputs.input_precision(k) for k in self.columns] + [0.0] * (self.size - len(self.columns))

    def scaling_entries(self) -> Iterator[Entry]:
        if self.degree == 1:
            return
        column_of = {each: k for k, each in enumerate([(), *self.factors()])}
        for each in self.factors()[len(self.columns) :]:
            for divisor, quotient, binomial in divisors_of(each):
                yield column_of[each], column_of[divisor], column_of[quotient], binomial

    def record(self) -> dict[str, Any]:
        return {
            "degree": self.degree,
            "interactions": self.interactions,
            "label": self.label,
            "numbered": self.is_numbered,
        }

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        naming = fields.newer("label", None, str), fields.newer("numbered", False, bool)
        term = cls(columns, fields.count("degree", 1, MOST_DEGREE), fields.get("interactions", bool), *naming)
        fields.require("columns", term.label is None or term.is_numbered or term.size == 1, "one position")
        return term
