"""Columns, and their powers and products."""

from typing import Any

from .._api import checks
from .._core.basis.terms.base import Term
from .._core.basis.terms.monomials import MOST_DEGREE, Monomials
from .._core.passes.rows import Rows
from .base import Basis


class Linear(Basis):
    """The columns themselves. This is what `basis=None` means.

    Parameters
    ----------
    columns : int, str or a sequence of them, optional
        The inputs to use, by position or name. By default all.
    """

    _term_kind = Monomials

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _term(self, columns: tuple[int, ...], rows: Rows) -> Term:
        return Monomials(columns)

    def _stands_for(self, term: Term) -> bool:
        return term == Monomials(term.columns)


class Polynomial(Basis):
    """Monomials of degree 1 to `degree`, in the order of `PolynomialFeatures(include_bias=False)`.

    Parameters
    ----------
    degree : int, default=2
        The highest degree, at most 50.
    interactions : bool, default=True
        Whether to include products of different columns. If False, only powers of single columns.
    columns : int, str or a sequence of them, optional
        The inputs to use, by position or name. By default all.
    """

    _term_kind = Monomials

    def __init__(self, degree: int = 2, *, interactions: bool = True, columns: Any = None) -> None:
        self.degree = degree
        self.interactions = interactions
        self.columns = columns

    def _term(self, columns: tuple[int, ...], rows: Rows | None) -> Term:
        checks.integer("degree", self.degree, most=MOST_DEGREE)
        checks.flag("interactions", self.interactions)
        has_no_choice = self.degree == 1 or len(columns) == 1
        return Monomials(columns, int(self.degree), bool(self.interactions or has_no_choice))

    def _stands_for(self, term: Term) -> bool:
        return term == self._term(term.columns, None)

    @classmethod
    def _of(cls, term: Any, columns: Any) -> Basis:
        return cls(term.degree, interactions=term.interactions, columns=columns) if term.degree > 1 else Linear(columns)
