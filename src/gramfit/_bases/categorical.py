"""Indicators of levels."""

from typing import Any, Self

from .._api import checks
from .._api.binding import Inputs
from .._core.basis.expansion import Expansion
from .._core.basis.terms.base import Term
from .._core.basis.terms.indicators import Indicators
from .._core.passes.rows import Rows
from .base import Basis


class Categorical(Basis):
    """An indicator for each level of each column, in sorted order. An unseen level at predict time is an error.

    Moments merge over the union of their levels, so a level may first appear in any batch, file or partition.

    Parameters
    ----------
    columns : int, str or a sequence of them
        The inputs to use, by position or name. They may hold text, numbers or booleans. None is all.
    drop : {"first", None}, default="first"
        Whether to leave out each column's first level, which the intercept then stands for.

    Attributes
    ----------
    levels_ : list of list
        Each column's levels, a dropped one included.
    """

    _term_kind = Indicators

    def __init__(self, columns: Any, *, drop: str | None = "first") -> None:
        self.columns = columns
        self.drop = drop

    def _column_groups(self, inputs: Inputs) -> list[tuple[int, ...]]:
        return [(position,) for position in self._positions(inputs)]

    def _term(self, columns: tuple[int, ...], rows: Rows) -> Term:
        checks.choice("drop", self.drop, ("first", None))
        return Indicators((columns[0],), (), self.drop == "first")  # one pass then finds the levels of all columns

    def _stands_for(self, term: Any) -> bool:
        return term.drops_first == (self.drop == "first")

    def _adopt(self, expansion: Expansion) -> Self:
        self.levels_ = [list(term.levels) for term in expansion.indicators]
        return super()._adopt(expansion)

    @classmethod
    def _of(cls, term: Any, columns: Any) -> Basis:
        return cls(list(term.columns), drop="first" if term.drops_first else None)
