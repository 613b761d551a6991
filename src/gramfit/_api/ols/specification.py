"""A formula of `ols` in its parts, and those as terms over some rows."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._core.absorb.fit import Design
from ..._core.absorb.stages import Roles
from ..._core.basis.expansion import Expansion
from ..._core.basis.terms import Comparison, Computed, Monomials, Term
from ..._core.passes.rows import Rows
from ..._sources.naming import nearest
from ..formula.binding import columns_in, terms_of
from ..formula.factors import Translation
from ..formula.parsing import Side, fault_at, parsed, side_of

Span = tuple[int, int]

_MARKS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|[][(){}|~]""")
_SHAPE = "A formula has the shape y ~ x + [endogenous ~ instruments] | absorbed."


def _marks(formula: str, span: Span) -> Iterator[tuple[str, int]]:
    """The bars, tildes and square brackets that are in no quotes or other brackets, with their places."""
    depth = 0
    for found in _MARKS.finditer(formula, *span):
        depth -= found[0] in (")", "]", "}")
        if depth <= 0 and found[0] in ("|", "~", "[", "]"):
            yield found[0], found.start()
        depth += found[0] in ("(", "[", "{")


def _split(formula: str, span: Span, mark: str) -> list[Span]:
    cuts = [span[0] - 1, *(place for own, place in _marks(formula, span) if own == mark), span[1]]
    return [(start + 1, stop) for start, stop in itertools.pairwise(cuts)]


def _halves(formula: str, span: Span) -> list[Span]:
    halves = _split(formula, span, "~")
    if len(halves) != 2 or not all(formula[slice(*half)].strip() for half in halves):
        raise fault_at(formula, span, f"This part needs one ~, with something on each side. {_SHAPE}")
    return halves


@dataclass(frozen=True)
class Parts:
    """Each part is the formula with all else blanked, so that formulaic's places in it are the formula's own."""

    formula: str
    targets: str
    exogenous: str
    endogenous: list[str]
    instruments: list[str]
    absorbed: list[str]


def parts_of(formula: str) -> Parts:
    def only(span: Span) -> str:
        return " " * span[0] + formula[slice(*span)]

    if not isinstance(formula, str):
        raise TypeError(f"formula must be text, such as 'y ~ x | firm'; got {type(formula).__name__}.")
    first, *rest = _split(formula, (0, len(formula)), "|")
    (left, right), stages = _halves(formula, first), []
    if rest and len(_split(formula, rest[-1], "~")) > 1:
        stages.append(_halves(formula, rest.pop()))
    if len(rest) > 1 or (rest and not formula[slice(*rest[0])].strip()):
        raise fault_at(formula, (rest[-1][0] - 1, rest[-1][1]), f"This part cannot be used. {_SHAPE}")
    exogenous, brackets = only(right), [place for mark, place in _marks(formula, right) if mark in "[]"]
    for start, end in zip(brackets[::2], brackets[1::2], strict=False):
        before, after = exogenous[:start].rstrip(), exogenous[end + 1 :]
        if before[-1:] not in ("", "+") or after.lstrip()[:1] not in ("", "+", "-"):
            raise fault_at(formula, (start, end + 1), f"Square brackets must be a term of their own. {_SHAPE}")
        stages.append(_halves(formula, (start + 1, end)))
        exogenous = (before[:-1] if before else "1").ljust(end + 1) + after
    absorbed = [re.sub(r"(`[^`]*`)|\^", lambda found: found[1] or ":", only(span)) for span in rest]
    return Parts(formula, only(left), exogenous, [only(a) for a, _ in stages], [only(b) for _, b in stages], absorbed)


def _side(formula: str, texts: list[str], names: Sequence[str] = ()) -> Side:
    try:
        sides = [side_of(parsed(text, names, ()).root, formula) for text in texts]
    except ValueError as error:  # show the whole formula, at the same place
        problem, *shown = str(error).split("\n    ")
        is_whole = len(shown) == 2 and shown[1].index("^") < 60
        raise fault_at(formula, (shown[1].index("^"), len(shown[1])) if is_whole else None, problem) from None
    return Side([term for side in sides for term in side.terms], all(side.has_intercept for side in sides))


def _joined(a: Side, b: Side) -> Side:
    return Side(a.terms + b.terms, a.has_intercept)


class Specification:
    """`taken` are columns that have another part to play, which a dot leaves out."""

    def __init__(self, parts: Parts, names: Sequence[str], taken: Sequence[str]) -> None:
        formula = parts.formula
        self._targets, self._endogenous, self._instruments, absorbed = (
            _side(formula, texts) for texts in ([parts.targets], parts.endogenous, parts.instruments, parts.absorbed)
        )
        for factor in itertools.chain(*absorbed.terms):
            if not factor.is_name:
                raise factor.fault(f"Only columns and their interactions can be absorbed, not {factor.text}.")
            if factor.text not in names:
                raise factor.fault(f"There is no column {factor.text!r}. {nearest(factor.text, names)}")
        in_order = sorted(absorbed.terms, key=lambda term: term[-1].span or (0, 0))
        self.absorbed = [tuple(factor.text for factor in term) for term in in_order]
        self.key_names = set(itertools.chain(*self.absorbed))
        others = self._targets, self._endogenous, self._instruments
        used = {names[k] for side in others for k in itertools.chain(*columns_in(side, names, None))}
        used.update(taken, self.key_names)
        self._exogenous = _side(formula, [parts.exogenous], [name for name in names if name not in used])
        if self.absorbed:
            self._exogenous = dataclasses.replace(self._exogenous, has_intercept=True)
        self._check(parts)

    @property
    def is_instrumented(self) -> bool:
        return bool(self._endogenous.terms)

    def _check(self, parts: Parts) -> None:
        if not self._targets.terms:
            raise fault_at(parts.formula, (0, len(parts.targets)), "The formula has no target.")
        if parts.endogenous and not self._endogenous.terms:
            raise fault_at(parts.formula, None, f"The formula instruments no column. {_SHAPE}")
        if not (self._exogenous.terms or self._endogenous.terms or self._exogenous.has_intercept):
            raise fault_at(parts.formula, None, "The formula has no feature.")
        seen: dict[frozenset[str], str] = {}
        for role, side in (
            ("a target", self._targets),
            ("a feature", self._exogenous),
            ("instrumented", self._endogenous),
            ("an instrument", self._instruments),
        ):
            for term in side.terms:
                if (earlier := seen.setdefault(frozenset(each.text for each in term), role)) != role:
                    name = ":".join(each.text for each in term)
                    raise term[0].fault(f"{name} cannot be both {earlier} and {role}.")

    def columns(self, names: Sequence[str], text: frozenset[int] | None) -> tuple[set[int], set[int]]:
        """Those that the terms read as numbers, and as labels, given which hold text."""
        numbers, labels = columns_in(
            _joined(_joined(self._exogenous, self._endogenous), self._instruments), names, text
        )
        more_numbers, more_labels = columns_in(self._targets, names, frozenset())
        return numbers | more_numbers, labels | more_labels

    def _target_terms(self, names: Sequence[str], rows: Rows) -> Iterator[Term]:
        for factor, *others in self._targets.terms:
            term = Translation(factor, names, rows).term()
            term = Computed(term.columns, term.expression, term.label) if isinstance(term, Comparison) else term
            if others or not isinstance(term, Monomials | Computed) or term.size != 1:
                raise factor.fault("A target must be one number for each row. For a product, write I(a * b).")
            yield term

    def design(self, rows: Rows) -> Design:
        names = rows.names or ()
        exogenous = terms_of(self._exogenous, names, rows)
        endogenous, instruments = (
            terms_of(_joined(self._exogenous, side), names, rows)[len(exogenous) :] if side.terms else ()
            for side in (self._endogenous, self._instruments)
        )
        groups = exogenous, endogenous, instruments, tuple(self._target_terms(names, rows))
        expansion = rows.with_levels(Expansion.of(sum(groups, ()), rows.n_inputs, rows.names))
        expansion.require_room_for_moments()
        ends = list(itertools.accumulate((term.size for term in expansion.terms), initial=1))
        cuts = [ends[count] for count in itertools.accumulate(map(len, groups), initial=0)]
        slots = [[k for k in expansion.slots.tolist() if start <= k < stop] for start, stop in itertools.pairwise(cuts)]
        predictors = Expansion.of(expansion.terms[: len(exogenous + endogenous)], rows.n_inputs, rows.names)
        predictors = dataclasses.replace(predictors, is_named=True)
        return Design(expansion, predictors, Roles(*slots), self._exogenous.has_intercept)
