"""B-splines."""

from numbers import Integral
from typing import Any, Self

import numpy as np

from .._api import checks
from .._api.binding import Inputs
from .._core.basis.expansion import Expansion
from .._core.basis.terms import Term
from .._core.basis.terms.computed import Computed
from .._core.basis.terms.expression import FIRST_COLUMN
from .._core.basis.terms.splines import MOST_KNOTS, MOST_SPLINE_DEGREE, Splines, are_knots
from .._core.passes.rows import Rows
from .._core.survey.column import quantiles_of
from .base import Basis


class Spline(Basis):
    """The B-splines of each column, less the first, since together they make the constant. Linear beyond the ends.

    Parameters
    ----------
    knots : int or array, default=5
        The sorted knots, both ends included; or how many to place at quantiles of the first rows seen, at most 10,000.
        Quantiles that coincide make one knot. A column has `knots + degree - 2` features.
    degree : int, default=3
        The degree of each piece, from 0 to 20.
    columns : int, str or a sequence of them, optional
        The inputs to use, by position or name. By default all.

    Attributes
    ----------
    knots_ : list of ndarray
        Each column's knots. A basis that has been fitted keeps them when it is passed as `basis=`.
    """

    _term_kind = Splines

    def __init__(self, knots: Any = 5, degree: int = 3, columns: Any = None) -> None:
        self.knots = knots
        self.degree = degree
        self.columns = columns

    def _column_groups(self, inputs: Inputs) -> list[tuple[int, ...]]:
        return [(position,) for position in self._positions(inputs)]

    def _term(self, columns: tuple[int, ...], rows: Rows) -> Term:
        checks.integer("degree", self.degree, least=0, most=MOST_SPLINE_DEGREE)
        if isinstance(self.knots, Integral):
            checks.integer("knots", self.knots, least=2 if self.degree else 3, most=MOST_KNOTS)
            knots = np.unique(quantiles_of(rows, Computed(columns, FIRST_COLUMN, "Knots"), int(self.knots)))
            if len(knots) < 2:
                column = repr(rows.names[columns[0]]) if rows.names else columns[0]
                raise ValueError(
                    f"Column {column} has one value in all the rows (n_samples = {rows.n_rows}): pass knots."
                )
        elif not are_knots(knots := checks.finite_array("knots", self.knots)):
            raise ValueError(f"knots must be a count, or sorted numbers with two different ends; got {self.knots!r}.")
        return Splines(columns, FIRST_COLUMN, None, tuple(knots.tolist()), int(self.degree))

    def _stands_for(self, term: Any) -> bool:
        is_count = isinstance(self.knots, Integral)
        has_knots = len(term.knots) <= self.knots if is_count else np.array_equal(self.knots, term.knots)
        return term.label is None and term.degree == self.degree and bool(has_knots)

    def _adopt(self, expansion: Expansion) -> Self:
        self.knots_ = [np.array(term.knots) for term in expansion.terms if isinstance(term, Splines)]
        return super()._adopt(expansion)

    @classmethod
    def _of(cls, term: Any, columns: Any) -> Basis:
        return cls(np.array(term.knots), term.degree, columns)
