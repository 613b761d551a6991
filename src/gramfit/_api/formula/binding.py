"""The right-hand side of a formula as terms over the columns of some rows."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._core.basis.expansion import Expansion
from ..._core.basis.terms import Indicators, Monomials, Term
from ..._core.basis.terms.computed import Comparison, Computed
from ..._core.basis.terms.periods import Periods
from ..._core.basis.terms.powers import PowerProduct
from ..._core.basis.terms.product import MOST_FACTORS, Product
from ..._core.basis.terms.smooth import is_smooth
from ..._core.passes.rows import Rows
from ..binding import Inputs
from .algebra import Algebra, Factors, Side, require_few_factors
from .parsing import right_side_of
from .special import term_of
from .syntax import FormulaFactor, fault_at

Coding = dict[FormulaFactor, bool]  # the factors of a product, and whether each is a category that drops a level


class Coded(NamedTuple):
    """One of the terms that a formula's product of factors needs."""

    term: Term
    factors: Factors  # the product, as the formula has it
    contrasts: Term | None  # the term without any reference level, or None if it leaves out some of the factors


def _codings(
    terms: list[Factors], categories: set[FormulaFactor], has_intercept: bool
) -> Iterator[tuple[Factors, Coding]]:
    """Products that span what the terms do, and nothing twice. This is the rule of formulaic and statsmodels.

    A term spans the products of its numbers with each subset of its categories, less a level each. Of those that are
    new, two that differ by one category join into a product with all of that category's levels.
    """
    spanned = {frozenset[FormulaFactor]()} if has_intercept else set()
    for term in terms:
        choices = [((factor,), ()) if factor in categories else ((factor,),) for factor in term]
        subsets = [sum(each, ()) for each in itertools.product(*choices)]
        new = [{own: own in categories for own in each} for each in subsets if frozenset(each) not in spanned]
        spanned.update(map(frozenset, subsets))
        yield from ((term, coding) for coding in _joined(new))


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


def _translated(side: Side, names: Sequence[str], rows: Rows | None) -> dict[FormulaFactor, Term]:
    require_few_factors(side)
    return {factor: term_of(factor, names, rows) for factor in dict.fromkeys(itertools.chain(*side.terms))}


def _product(leaves: list[Any]) -> Term:
    if len(leaves) == 1:
        return leaves[0]
    if math.prod(leaf.n_divisors for leaf in leaves) > 2**MOST_FACTORS:  # too many to sum, so powers are plain numbers
        leaves = [Computed(a.columns, a.expression, a.label) if isinstance(a, PowerProduct) else a for a in leaves]
    return Product(tuple((leaf,) for leaf in leaves), True)


def _swapped(old: Term, new: Term, leaf: Term) -> Term:
    return new if leaf is old else leaf


def _is_category(term: Term) -> bool:
    """Whether the formula decides if a level is dropped. An `i()` that names its references is taken as it is."""
    return isinstance(term, Indicators | Comparison) and not (isinstance(term, Periods) and term.references)


def coded_terms(side: Side, names: Sequence[str], rows: Rows) -> list[Coded]:
    """The side's terms, with everything learned but their levels."""
    unbound = _translated(side, names, None)  # a wrong factor is refused before any row is read
    for factor in (factor for term in side.terms if term[1:] for factor in term if is_smooth(unbound[factor])):
        raise factor.fault(f"The smooth {factor.text} cannot be part of a product. Use its by=, or te.")
    leaves: dict[FormulaFactor, Any] = _translated(side, names, rows)
    firsts = {factor: term.leaves[0] for factor, term in leaves.items()}
    open_ = {factor: term for factor, term in firsts.items() if factor.code is None or isinstance(term, Indicators)}
    orders = rows.categories([term.columns[0] for term in open_.values()]) if open_ else {}
    if bare := [term.columns[0] for factor, term in open_.items() if factor.code is None and term.columns[0] in orders]:
        rows.require_categories(bare)
    for factor, term in open_.items():
        if term.columns[0] in orders:
            levels = term if isinstance(term, Indicators) else Indicators((term.columns[0],), (), label=factor.text)
            ordered = dataclasses.replace(levels, order=orders[term.columns[0]])
            leaves[factor] = leaves[factor].with_leaves(functools.partial(_swapped, term, ordered))
    categories = {factor for factor, term in leaves.items() if _is_category(term)}

    def leaf(factor: FormulaFactor, is_reduced: bool) -> Term:
        term = leaves[factor]
        if is_reduced:
            return dataclasses.replace(term, drops_first=True)
        return dataclasses.replace(term, reference=None) if isinstance(term, Indicators) else term

    def coded(factors: Factors, coding: Coding) -> Coded:
        term = _product([leaf(*each) for each in coding.items()])
        if len(coding) < len(factors):
            return Coded(term, factors, None)
        return Coded(term, factors, _product([leaf(factor, factor in categories) for factor in coding]))

    return list(itertools.starmap(coded, _codings(side.terms, categories, side.has_intercept)))


def columns_in(side: Side, names: Sequence[str], text: frozenset[int] | None) -> tuple[set[int], set[int]]:
    """The columns read as numbers, and those read as labels. A bare name is in both until `text` says which it is."""
    numbers, labels = set[int](), set[int]()
    for factor, term in _translated(side, names, None).items():
        if factor.code is None:
            numbers.update(set(term.columns) - (text or set()))
            labels.update(term.columns if text is None else text.intersection(term.columns))
        else:
            numbers.update(term.number_columns)
            labels.update(set(term.columns) - set(term.number_columns))
            if is_smooth(term) and isinstance(by := term.leaves[0], Monomials):  # it is a bare name
                numbers.difference_update((text or frozenset()).intersection(by.columns))
                labels.update(by.columns if text is None else text.intersection(by.columns))
    return numbers, labels


def names_of(inputs: Inputs) -> list[str]:
    return list(inputs.names or (f"x{k}" for k in range(inputs.count)))


@dataclass(frozen=True)
class RightSide:
    """A formula as a basis."""

    formula: str
    known: tuple[str, ...] = ()  # the columns that it was fitted on, which a dot may be told to leave out

    def side(self, inputs: Inputs) -> Side:
        names = names_of(inputs)
        free = dict.fromkeys(name for position, name in enumerate(names) if position not in inputs.skipped)
        algebra = Algebra(self.formula, list(dict.fromkeys([*names, *self.known])), free)
        side = algebra.expanded(right_side_of(self.formula)).side(has_intercept=True)
        if not side.terms:
            raise fault_at(self.formula, None, "The formula has no feature.")
        return side

    def over(self, inputs: Inputs, rows: Rows) -> Expansion:
        side = self.side(inputs)
        terms = tuple(each.term for each in coded_terms(side, names_of(inputs), rows))
        expansion = Expansion.of(terms, rows.n_inputs, rows.names)
        return rows.with_levels(
            dataclasses.replace(expansion, is_named=True, formula=self.formula, allows_intercept=side.has_intercept)
        )

    def columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        return columns_in(self.side(inputs), names_of(inputs), inputs.text)
