"""The right-hand side of a formula as terms over the columns of some rows."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..._core.basis.expansion import Expansion
from ..._core.basis.terms import Comparison, Indicators, Monomials, Product, Term
from ..._core.basis.terms.product import MOST_FACTORS
from ..._core.passes.rows import Rows
from ..binding import Inputs
from .factors import Translation
from .parsing import Factor, Side, fault_at, sides_of

Coding = dict[str, bool]  # the factors of a product, and whether each is a category that drops a level


def _codings(terms: list[list[str]], categories: set[str], has_intercept: bool) -> list[Coding]:
    """Products that span what the terms do, and nothing twice. This is the rule of formulaic and statsmodels.

    A term spans the products of its numbers with each subset of its categories, less a level each. Of those that are
    new, two that differ by one category join into a product with all of that category's levels.
    """
    spanned, result = {frozenset[str]()} if has_intercept else set(), []
    for term in terms:
        choices = [((name,), ()) if name in categories else ((name,),) for name in term]
        subsets = [sum(each, ()) for each in itertools.product(*choices)]
        new = [{name: name in categories for name in each} for each in subsets if frozenset(each) not in spanned]
        spanned.update(map(frozenset, subsets))
        result += _joined(new)
    return result


def _joined(codings: list[Coding]) -> list[Coding]:
    result: list[Coding] = []
    for coding in sorted(codings, key=len):
        for other in result:
            extra = coding.items() - other.items()
            if len(coding) == len(other) + 1 and len(extra) == 1 and (only := extra.pop())[1]:
                result = _joined([*(each for each in result if each is not other), coding | {only[0]: False}])
                break
        else:
            result.append(coding)
    return result


def _is_bare(factor: Factor, term: Term) -> bool:
    """Whether it is only a column's name, so that the column's type says what it means."""
    return factor.is_name or (factor.text.startswith("Q(") and isinstance(term, Monomials))


def _translated(side: Side, names: Sequence[str], rows: Rows | None) -> dict[Factor, Term]:
    for term in side.terms:
        if len(term) > MOST_FACTORS:
            raise term[-1].fault(f"A product may have at most {MOST_FACTORS} factors.")
    distinct = {factor.text: factor for term in reversed(side.terms) for factor in term}.values()
    return {factor: Translation(factor, names, rows).term() for factor in distinct}


def terms_of(side: Side, names: Sequence[str], rows: Rows) -> tuple[Term, ...]:
    """With everything learned but their levels."""
    _translated(side, names, None)  # a wrong factor is refused before any row is read
    found = _translated(side, names, rows)
    open_ = {factor: term for factor, term in found.items() if _is_bare(factor, term) or isinstance(term, Indicators)}
    orders = rows.categories([term.columns[0] for term in open_.values()]) if open_ else {}
    leaves: dict[str, Any] = {factor.text: term for factor, term in found.items()}
    for factor, term in open_.items():
        if term.columns[0] in orders:
            levels = term if isinstance(term, Indicators) else Indicators((term.columns[0],), (), label=factor.text)
            leaves[factor.text] = dataclasses.replace(levels, order=orders[term.columns[0]])

    def leaf(name: str, is_reduced: bool) -> Term:
        if is_reduced:
            return dataclasses.replace(leaves[name], drops_first=True)
        return dataclasses.replace(leaves[name], reference=None) if type(leaves[name]) is Indicators else leaves[name]

    categories = {name for name, term in leaves.items() if isinstance(term, Indicators | Comparison)}
    codings = _codings([[factor.text for factor in term] for term in side.terms], categories, side.has_intercept)
    products = [tuple((leaf(*each),) for each in coding.items()) for coding in codings]
    return tuple(Product(factors, True) if len(factors) > 1 else factors[0][0] for factors in products)


def columns_in(side: Side, names: Sequence[str], text: frozenset[int] | None) -> tuple[set[int], set[int]]:
    """Those read as numbers, and as labels. A bare name is in both until `text` says which it is."""
    numbers, labels = set[int](), set[int]()
    for factor, term in _translated(side, names, None).items():
        if _is_bare(factor, term):
            numbers.update(set(term.columns) - (text or set()))
            labels.update(term.columns if text is None else text.intersection(term.columns))
        else:
            numbers.update(term.number_columns)
            labels.update(set(term.columns) - set(term.number_columns))
    return numbers, labels


def names_of(inputs: Inputs) -> list[str]:
    return list(inputs.names or (f"x{k}" for k in range(inputs.count)))


@dataclass(frozen=True)
class RightSide:
    """A formula as a basis. It may have a left-hand side only where the caller deals with that."""

    formula: str
    has_left: bool = False

    def side(self, inputs: Inputs) -> Side:
        free = [name for position, name in enumerate(names_of(inputs)) if position not in inputs.skipped]
        left, right = sides_of(self.formula, free)
        if left is not None and left.terms and not self.has_left:
            problem = "A Formula is the right-hand side alone. Pass the target as y, or use gramfit.ols."
            raise fault_at(self.formula, (0, self.formula.index("~") + 1), problem)
        if not right.terms:
            raise fault_at(self.formula, None, "The formula has no feature.")
        return right

    def over(self, inputs: Inputs, rows: Rows) -> Expansion:
        side = self.side(inputs)
        expansion = Expansion.of(terms_of(side, names_of(inputs), rows), rows.n_inputs, rows.names)
        text = self.formula.partition("~")[2].strip() if self.has_left else self.formula
        return rows.with_levels(
            dataclasses.replace(expansion, is_named=True, formula=text, allows_intercept=side.has_intercept)
        )

    def _bound(self, rows: Rows) -> Expansion:
        return self.over(Inputs(rows.names, rows.n_inputs, rows.reserved), rows)

    def _columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        return columns_in(self.side(inputs), names_of(inputs), inputs.text)
