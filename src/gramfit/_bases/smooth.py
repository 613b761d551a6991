"""The basis of smooths."""

from typing import Any

from .._api import checks
from .._api.binding import Inputs
from .._core.basis.expansion import Expansion
from .._core.basis.terms import Indicators, Monomials, Term
from .._core.basis.terms.computed import Computed
from .._core.basis.terms.expression import FIRST_COLUMN
from .._core.basis.terms.product import Product
from .._core.basis.terms.smooth import MOST_SMOOTH_KNOTS, SmoothMargin
from .._core.passes.rows import Rows
from .._core.survey.distinct import distinct_values, learned_margin
from .base import Basis


class Smooth(Basis):
    """A smooth of each column, for `AdditiveRegression`. Its features are the cubic B-splines on its knots.

    `Smooth("a") * Smooth("b")` is their tensor product.

    Parameters
    ----------
    columns : int, str or a sequence of them, optional
        The inputs to use, by position or name. By default all but `by`.
    k : int, default=10
        The number of knots, from 3 to 1,000. They lie at even quantiles of the distinct values in the first rows seen.
    by : int or str, optional
        A column of labels, for a smooth in each of its levels, or of numbers, which multiply the smooth.
    cyclic : (float, float) or True, optional
        The ends of a cycle, at which the smooth joins itself. Its knots are evenly spaced. True takes the
        column's range, and the usual knots.
    """

    _term_kind = SmoothMargin

    _may_mix_kinds = True

    def __init__(self, columns: Any = None, k: int = 10, by: Any = None, cyclic: Any = None) -> None:
        self.columns = columns
        self.k = k
        self.by = by
        self.cyclic = cyclic

    def _by(self, inputs: Inputs) -> list[int]:
        return [] if self.by is None else checks.positions("Smooth's by", [self.by], inputs.names, inputs.count)

    def _column_groups(self, inputs: Inputs) -> list[tuple[int, ...]]:
        by = self._by(inputs)
        return [(*by, own) for own in self._positions(inputs) if self.columns is not None or own not in by]

    def _names_columns(self) -> bool:
        return isinstance(self.by, str) or super()._names_columns()

    def _columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        by = set(self._by(inputs))
        own = {group[-1] for group in self._column_groups(inputs)}
        return own | (by - (inputs.text or set())), by if inputs.text is None else by & inputs.text

    def _term(self, columns: tuple[int, ...], rows: Rows) -> Term:
        period = checks.period("cyclic", self.cyclic)
        checks.integer("k", self.k, least=4 if period else 3, most=MOST_SMOOTH_KNOTS)
        source = Computed(columns[-1:], FIRST_COLUMN)
        subject = (
            f"Column {rows.names[columns[-1]]!r}" if rows.names else f"Column {columns[-1]} (n_samples = {rows.n_rows})"
        )
        values = distinct_values(rows, Computed(columns[-1:], FIRST_COLUMN, "Knots"))
        margin = learned_margin(source, values, int(self.k), period, subject)
        if len(columns) == 1:
            return margin
        order = rows.categories(columns[:1]).get(columns[0])
        by = Monomials(columns[:1]) if order is None else Indicators((columns[0],), (), order=order)
        return Product(((by,), (margin,)))

    def _gives(self, columns: tuple[int, ...], term: Term) -> bool:
        return tuple(leaf.columns[0] for leaf in term.leaves) == columns and self._stands_for(term.leaves[-1])

    def _stands_for(self, term: Term) -> bool:
        if not isinstance(term, SmoothMargin) or len(term.knots) != self.k:
            return False
        period = checks.period("cyclic", self.cyclic)
        if isinstance(period, bool):
            return period == (term.origin is not None)
        low, high = period
        # `_term` subtracts the ends and `_of` adds the length, and either may round.
        return term.origin == low and (term.knots[-1] == high - low or low + term.knots[-1] == high)

    @classmethod
    def _of(cls, term: Any, columns: Any) -> Basis:
        cyclic = None if term.origin is None else (term.origin, term.origin + term.knots[-1])
        return cls(columns, len(term.knots), cyclic=cyclic)


def smooth_of_each(rows: Rows, columns: tuple[int, ...]) -> Expansion:
    """A smooth of each of some columns, with as many of the usual ten knots as it has values, or else a line."""
    terms: list[Term] = []
    for column in columns:
        values = distinct_values(rows, Computed((column,), FIRST_COLUMN, "Knots"))
        source = Computed((column,), FIRST_COLUMN)
        count = min(len(values), Smooth().k)
        terms.append(learned_margin(source, values, count, None, "") if count >= 3 else Monomials((column,)))
    return Expansion(
        tuple(terms), rows.n_inputs, rows.names, None, len(columns) < rows.n_inputs, notation=rows.notation
    )
