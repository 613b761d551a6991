"""A formula of `ols` in its parts, and those as terms over some rows."""

import ast
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from ..._core.basis.expansion import Expansion
from ..._core.basis.terms import Monomials, Term
from ..._core.basis.terms.computed import Comparison, Computed
from ..._core.basis.terms.powers import PowerProduct
from ..._core.basis.terms.smooth import is_smooth
from ..._core.ols.design import Design, RandomTerm
from ..._core.ols.panel import Key
from ..._core.passes.rows import Rows
from ..._core.syntax.code import name_in
from ..formula.algebra import Algebra, Side, spelled
from ..formula.binding import Coded, coded_terms, columns_in
from ..formula.parsing import SHAPE, Parts
from ..formula.special import term_of
from ..formula.syntax import FormulaFactor, Node, fault_at


def _covariates(factor: FormulaFactor) -> tuple[str | None, bool, list[str | None]]:
    """The key of `id`, `id[t]` or `id[[t]]`, whether it has intercepts, and the columns that it has slopes in."""
    if not isinstance(factor.code, ast.Subscript):
        return factor.column, True, []
    inner = factor.code.slice
    columns = inner.elts if isinstance(inner, ast.List | ast.Tuple) else [inner]
    return name_in(factor.code.value), not isinstance(inner, ast.List), list(map(name_in, columns)) or [None]


def _absorbed(parts: Parts, names: Sequence[str]) -> tuple[list[Key], dict[Key, list[str]]]:
    """The columns of each absorbed factor, in the formula's order, and each factor's covariates with slopes."""
    if parts.absorbed is None:
        return [], {}
    effects = Algebra(parts.formula, names, caret_crosses=True).expanded(parts.absorbed)
    if effects.terms and effects.intercept is False:
        raise fault_at(parts.formula, parts.absorbed.span, "Absorbed effects hold the intercept, so it cannot go.")
    keys, intercepts, slopes = dict[frozenset[str], Key](), dict[Key, None](), dict[Key, list[str]]()
    for term in effects.terms.values():
        found = list(map(_covariates, term))
        for factor, (column, _, covariates) in zip(term, found, strict=True):
            for name in (column, *covariates):
                if name is None or (covariates and factor is not term[-1]):
                    problem = "Only columns and their interactions, with any slopes as in a:b[t], can be absorbed"
                    raise factor.fault(f"{problem}, not {factor.text}.")
                factor.require_column(name, names)
        columns = tuple(dict.fromkeys(str(column) for column, _, _ in found))
        key = keys.setdefault(frozenset(columns), columns)
        _, has_intercept, covariates = found[-1]
        if has_intercept:
            intercepts[key] = None
        if covariates:
            slopes[key] = list(dict.fromkeys([*slopes.get(key, ()), *map(str, covariates)]))
    return list(intercepts) or ([()] if slopes else []), slopes  # slopes alone get one intercept for all the rows


def _random_keys(parts: Parts, algebra: Algebra, node: Node, names: Sequence[str]) -> list[Key]:
    """The columns of each factor after a bar, where `a / b` is both a and `a:b`."""
    factors = algebra.expanded(node)
    if not factors.terms or factors.intercept is not None:
        raise fault_at(parts.formula, node.span, "After the bar come the columns of the levels, as in (1 | a / b).")
    for factor in itertools.chain(*factors.terms.values()):
        if factor.column is None:
            raise factor.fault(f"Only columns and their interactions can have random effects, not {factor.text}.")
        factor.require_column(factor.column, names)
    return [tuple(str(factor.column) for factor in term) for term in factors.terms.values()]


def _references(coded: list[Coded], expansion: Expansion, n_fixed: int) -> list[tuple[list[int], list[int]]]:
    """For each product in the formula, its design columns that stand for a reference level, and its others."""
    contrasts = tuple(each.contrasts or each.term for each in coded)
    reduced = Expansion.of(contrasts, expansion.n_inputs, expansion.input_names).with_levels_of(expansion)
    reduced.require_references()
    shown, differing = set(expansion.design_columns.tolist()), set(reduced.design_columns.tolist())
    found: dict[object, tuple[list[int], list[int]]] = {}
    for each, (_, span) in zip(coded[:n_fixed], expansion.term_spans, strict=False):
        references, others = found.setdefault(each.factors, ([], []))
        for design_column in filter(shown.__contains__, range(span.start, span.stop)):
            (others if each.contrasts is not None and design_column in differing else references).append(design_column)
    return list(found.values())


def _joined(a: Side, b: Side) -> Side:
    return Side(a.terms + b.terms, a.has_intercept)


class Specification:
    """A formula's parts, expanded over the columns `names`. A dot leaves out those that are `taken` for other uses."""

    def __init__(self, parts: Parts, names: Sequence[str], taken: Sequence[str]) -> None:
        algebra = Algebra(parts.formula, names)
        stages = [(algebra.expanded(left), algebra.expanded(right)) for left, right in parts.stages]
        self._targets = Side([(factor,) for factor in parts.targets], False)
        self._endogenous = Side([term for left, _ in stages for term in left.side(False).terms], False)
        self._instruments = Side([term for _, right in stages for term in right.side(False).terms], False)
        self.absorbed, self.slopes = _absorbed(parts, names)
        self._random = [
            (algebra.expanded(bar.columns).side(has_intercept=True), key, bar.is_correlated)
            for bar in parts.random
            for key in _random_keys(parts, algebra, bar.keys, names)
        ]
        self.key_names = set(itertools.chain(*self.absorbed, *self.slopes, *(key for _, key, _ in self._random)))
        self._covariates = set(itertools.chain(*self.slopes.values()))
        others = self._targets, self._endogenous, self._instruments
        used = {names[k] for side in others for k in itertools.chain(*columns_in(side, names, None))}
        used.update(taken, self.key_names, self._covariates)
        free = dict.fromkeys(name for name in names if name not in used)
        self._exogenous = Algebra(parts.formula, names, free).expanded(parts.features).side(has_intercept=True)
        if self.absorbed:
            self._exogenous = dataclasses.replace(self._exogenous, has_intercept=True)
        for node, summands in zip(itertools.chain(*parts.stages), itertools.chain(*stages), strict=True):
            if summands.intercept not in (None, self._exogenous.has_intercept):
                problem = "Both stages have the same intercept. Add or remove it among the features."
                raise fault_at(parts.formula, node.span, problem)
        self._check(parts)

    @property
    def is_instrumented(self) -> bool:
        return bool(self._endogenous.terms)

    def require_kind(self, parts: Parts, is_penalized: bool) -> None:
        """Refuse the terms that only the other kind of fit takes."""
        if not is_penalized and parts.is_penalized:
            raise fault_at(
                parts.formula,
                parts.random[0].keys.span if parts.random else None,
                "Smooths and random effects need gramfit.gam or gramfit.lmm.",
            )
        if is_penalized and (self.absorbed or parts.stages or len(parts.targets) > 1):
            problem = "gam and lmm take one target, and no absorbed effects or instruments. A random effect is (1 | g)."
            raise fault_at(parts.formula, None, problem)

    def _check(self, parts: Parts) -> None:
        if parts.stages and not self._endogenous.terms:
            raise fault_at(parts.formula, None, f"The formula instruments no column. {SHAPE}")
        if not (self._exogenous.terms or self._endogenous.terms or self._exogenous.has_intercept or self._random):
            raise fault_at(parts.formula, None, "The formula has no feature.")
        seen: dict[object, str] = {}
        for role, side in (
            ("a target", self._targets),
            ("a feature", self._exogenous),
            ("instrumented", self._endogenous),
            ("an instrument", self._instruments),
        ):
            for term in side.terms:
                if (earlier := seen.setdefault(frozenset(term), role)) != role:
                    raise term[0].fault(f"{spelled(term)} cannot be both {earlier} and {role}.")

    def columns(self, names: Sequence[str], text: frozenset[int] | None) -> tuple[set[int], set[int]]:
        """The columns that the terms read as numbers, and as labels, given which hold text."""
        numbers, labels = columns_in(
            _joined(_joined(self._exogenous, self._endogenous), self._instruments), names, text
        )
        for side, _, _ in self._random:
            numbers, labels = map(set.union, (numbers, labels), columns_in(side, names, text))
        more_numbers, more_labels = columns_in(self._targets, names, frozenset())
        return numbers | more_numbers | set(map(names.index, self._covariates)), labels | more_labels

    def _target_terms(self, names: Sequence[str], rows: Rows) -> Iterator[Term]:
        for (factor,) in self._targets.terms:
            term: Term = term_of(factor, names, rows)
            if isinstance(term, Comparison | PowerProduct):
                term = Computed(term.columns, term.expression, term.label)
            if not isinstance(term, Monomials | Computed) or term.size != 1:
                raise factor.fault("A target must be one number for each row.")
            yield term

    def design(self, rows: Rows) -> Design:
        """The terms over these rows, with their levels, knots and means learned."""
        names = rows.names or ()
        exogenous = coded_terms(self._exogenous, names, rows)
        endogenous, instruments = (
            coded_terms(_joined(self._exogenous, side), names, rows)[len(exogenous) :] if side.terms else []
            for side in (self._endogenous, self._instruments)
        )
        groups, targets = (exogenous, endogenous, instruments), tuple(self._target_terms(names, rows))
        coded = list(itertools.chain(*groups))
        n_fixed, varying = len(coded), [coded_terms(side, names, rows) for side, _, _ in self._random]
        for each in itertools.chain(*varying):
            if is_smooth(each.term):
                raise each.factors[0].fault("A smooth cannot be among random effects. Use its by=.")
            if each.term not in [own.term for own in coded]:
                coded.append(each._replace(contrasts=each.term))
        expansion = rows.with_levels(Expansion.of(tuple(each.term for each in coded), rows.n_inputs, rows.names))
        expansion.require_room_for_moments()
        ends = list(itertools.accumulate((term.size for term in expansion.terms), initial=1))
        cuts = [ends[count] for count in itertools.accumulate(map(len, groups), initial=0)]
        # Of dependent columns the later one goes, so a product's reference levels come after its others.
        products = _references(coded, expansion, n_fixed)
        ranked = [design_column for references, others in products for design_column in others + references[::-1]]
        position = {design_column: k for k, design_column in enumerate(expansion.design_columns[1:].tolist())}
        roles = [
            [position[design_column] for design_column in ranked if start <= design_column < stop]
            for start, stop in itertools.pairwise(cuts)
        ]
        predictors = Expansion.of(expansion.terms[: len(exogenous + endogenous)], rows.n_inputs, rows.names)
        predictors = dataclasses.replace(predictors, is_named=True, notation=rows.notation)
        references = {
            position[design_column]: [position[k] for k in others] for own, others in products for design_column in own
        }
        random, terms = [], [each.term for each in coded]
        for (side, key, is_correlated), own in zip(self._random, varying, strict=True):
            spans = (range(ends[k], ends[k + 1]) for k in (terms.index(each.term) for each in own))
            columns = ([0] if side.has_intercept else []) + [
                column for span in spans for column in span if column in position
            ]
            if not columns:
                raise ValueError(f"The random effects of {':'.join(key)} have no column.")
            random.append(RandomTerm(key, columns, is_correlated))
        return Design(
            expansion,
            predictors,
            targets,
            roles[0],
            roles[1],
            roles[2],
            self._exogenous.has_intercept,
            bool(self.absorbed),
            references,
            random,
        )
