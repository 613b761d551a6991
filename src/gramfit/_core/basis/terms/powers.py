"""A factor of a formula that is one product of whole powers of columns, such as `I(t ** 2 * x)`."""

import collections
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...data.block import Columns
from ...data.fields import Fields
from .base import Atoms, Reader, Tables, Term
from .computed import OfExpression
from .expression import Expression, read_expression
from .monomials import MOST_DEGREE, Monomials
from .product import MOST_FACTORS


def _exponents(expression: Expression) -> collections.Counter[int]:
    """Each column's exponent, or nothing if the expression is not such a product."""
    match expression:
        case ("column", column):
            return collections.Counter({column: 1})
        case ("square", base):
            return _exponents(("power", base, ("number", 2)))
        case ("power" | "pow" | "float_power", base, ("number", power)) if power >= 1 and power == int(power):
            return collections.Counter({column: int(power) * own for column, own in _exponents(base).items()})
        case ("multiply", left, right):
            first, second = _exponents(left), _exponents(right)
            if first and second:
                return first + second
    return collections.Counter()


def _n_divisors(exponents: collections.Counter[int]) -> int:
    return math.prod(power + 1 for power in exponents.values())


def powers_in(expression: Expression) -> collections.Counter[int] | None:
    """Each column's exponent, if the expression is a monomial that a `PowerProduct` can hold."""
    exponents = _exponents(expression)
    return exponents if 2 <= exponents.total() <= MOST_DEGREE and _n_divisors(exponents) <= 2**MOST_FACTORS else None


@dataclass(frozen=True)
class PowerProduct(OfExpression):
    """One monomial. The layout forms it from shifted columns, which keeps the digits that its value would lose."""

    kind = "monomial"
    is_product = True

    @property
    def n_divisors(self) -> int:
        return _n_divisors(_exponents(self.expression))

    def atoms(self, number: Callable[[Term], int]) -> list[Atoms]:
        variables = _exponents(self.expression).elements()
        return [tuple(sorted((number(Monomials((self.columns[k],))), 0) for k in variables))]

    def place(self, tables: Tables, slots: range) -> None:
        pass

    def input_precision(self, inputs: Columns) -> Any:
        return 0.0

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        expression = read_expression(fields, len(columns))
        fields.require("expression", powers_in(expression), "a product of whole powers of columns")
        return cls(columns, expression, fields.get("label", str))
