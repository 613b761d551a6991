"""`Expansion`: a basis bound to its inputs, as plain data. It compares equal whatever scaling it is used in."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._errors import listing
from ..._machine import memory_bytes
from ..data.equality import Level
from ..data.notation import Notation
from .layout import Layout, layout_of
from .terms import Indicators, Monomials, Term
from .terms.base import spans_of

MOST_FEATURES = 1_000_000  # that a basis makes
MOST_COLUMNS = 2**24  # that are features as they are
_FEW_CELLS = 2**16  # of Grams: a megabyte, for which the system need not be asked


def most_moment_features(n_grams: int = 4) -> int:
    """The most features for which memory holds that many double-double Grams. A plain fit takes up to four."""
    return math.isqrt(memory_bytes() // (16 * n_grams))


def most_features(terms: Sequence[Term]) -> int:
    """The limit on the features of these terms, for any use."""
    is_columns = len(terms) == 1 and isinstance(terms[0].columns, range) and terms[0].size == len(terms[0].columns)
    return MOST_COLUMNS if is_columns else MOST_FEATURES


@dataclass(frozen=True)
class Expansion:
    """Terms over `n_inputs` columns. `selected` picks and orders the features that the caller sees; None is all.

    Features that are not selected are still summed, since a scaling may mix them into those that are.
    """

    terms: tuple[Term, ...]
    n_inputs: int
    input_names: tuple[str, ...] | None = None
    selected: tuple[int, ...] | None = None
    is_named: bool = dataclasses.field(default=False, compare=False)  # the caller picked its columns by name
    formula: str | None = dataclasses.field(default=None, compare=False)  # the text that its terms all come from
    allows_intercept: bool = True  # a formula may rule one out
    notation: Notation = dataclasses.field(default=Notation(), compare=False)  # of the files that it was bound to

    def __post_init__(self) -> None:
        self.require_at_most(most_features(self.terms), "for any use")

    @staticmethod
    def of(terms: tuple[Term, ...], n_inputs: int, input_names: tuple[str, ...] | None) -> "Expansion":
        """The expansion that shows all the terms' features, apart from dropped levels."""
        is_shared = all(term.is_wholly_compared for term in terms)
        return (_shared_expansion if is_shared else _new_expansion)(terms, n_inputs, input_names)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Expansion, tuple(getattr(self, each.name) for each in dataclasses.fields(self))  # nothing cached

    @cached_property
    def n_term_features(self) -> int:
        """The number of the terms' features, with those that the caller does not see."""
        return sum(term.size for term in self.terms)

    @cached_property
    def term_spans(self) -> list[tuple[Term, slice]]:
        """Each term with its design columns."""
        return spans_of(self.terms, 1)

    def require_at_most(self, limit: int, reason: str) -> None:
        count = self.n_term_features
        if count > limit:
            is_nameable = self.n_inputs <= MOST_FEATURES or bool(self.indicators)  # millions of labels take seconds
            remedy = max(self.terms, key=lambda term: term.size).remedy(self.column_labels if is_nameable else ())
            raise ValueError(f"The basis has {count:,} features, and the limit is {limit:,} {reason}. {remedy}")

    def require_room_for_moments(self, n_grams: int = 4) -> None:
        if n_grams * self.n_term_features**2 > _FEW_CELLS:
            self.require_at_most(most_moment_features(n_grams), "for moments in this machine's memory")

    def layout(self, n_targets: int) -> Layout:
        if n_targets > 1:
            return layout_of(self.terms, n_targets)
        return self._one_target_layout if n_targets else self._feature_layout

    @cached_property
    def _one_target_layout(self) -> Layout:
        return layout_of(self.terms, 1)

    @cached_property
    def _feature_layout(self) -> Layout:
        return layout_of(self.terms, 0)

    @cached_property
    def design_columns(self) -> np.ndarray:
        """The design columns of the constant and of the caller's features, in the caller's order."""
        if self.selected is None:
            return np.arange(1 + self.n_term_features)
        return np.array([-1, *self.selected]) + 1

    @cached_property
    def n_features(self) -> int:
        return len(self.design_columns) - 1

    @property
    def column_labels(self) -> tuple[str, ...]:
        return self.input_names or tuple(f"x{k}" for k in range(self.n_inputs))

    @cached_property
    def design_names(self) -> list[str]:
        labels = self.column_labels
        return ["intercept", *(name for term in self.terms for name in term.names(labels))]

    @property
    def feature_names(self) -> list[str]:
        return [self.design_names[design_column] for design_column in self.design_columns[1:]]

    @cached_property
    def shows_all(self) -> bool:
        """Whether the design columns are just the constant and the caller's features, in order."""
        return self.selected is None and len(self.design_columns) == self.layout(0).size

    @cached_property
    def is_plain(self) -> bool:
        """Whether the features are simply the inputs."""
        return self.selected is None and self.terms == (Monomials.leading(self.n_inputs),)

    def narrowed(self, features: list[int]) -> "Expansion":
        """The expansion with only these of the caller's features.

        Plain inputs are narrowed with them, and other bases keep their inputs.
        """
        if not self.is_plain:
            return dataclasses.replace(self, selected=tuple(int(self.design_columns[1 + k]) - 1 for k in features))
        names = self.input_names and tuple(self.input_names[k] for k in features)
        return Expansion((Monomials.leading(len(features)),), len(features), names, None, self.is_named)

    @cached_property
    def indicators(self) -> list[Indicators]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Indicators)]

    @cached_property
    def leaves(self) -> list[Term]:
        return [leaf for term in self.terms for leaf in term.leaves]

    def with_leaves(self, change: Callable[[Any], Term]) -> "Expansion":
        return dataclasses.replace(self, terms=tuple(term.with_leaves(change) for term in self.terms))

    @property
    def label_columns(self) -> set[int]:
        """The inputs that it reads as levels."""
        return set(self.level_columns) | (set(self.used_columns) - self.number_columns)

    def require_references(self) -> None:
        for term in self.indicators:
            for reference in term.references:
                if np.isnan(term.positions([reference])[0]):
                    raise ValueError(
                        f"The reference level {reference!r} is not in column {self.column_labels[term.columns[0]]!r}, "
                        f"whose levels are {listing(term.levels)}."
                    )

    @property
    def number_columns(self) -> set[int]:
        return {column for term in self.terms for column in term.number_columns}

    @cached_property
    def used_columns(self) -> list[int]:
        return sorted({column for term in self.terms for column in term.columns})

    @property
    def needed_names(self) -> list[str] | None:
        """The columns to find by name, in any order and among any others; None if all must come as they did."""
        names, used = self.input_names, self.used_columns
        is_by_name = names and (self.is_named or len(used) < len(names)) and len(set(names)) == len(names)
        return [self.column_labels[column] for column in used] if is_by_name else None

    def beside(self, *arguments: object) -> "Expansion":
        """The expansion that finds its columns by name, if one of these arguments names a further column of X."""
        return dataclasses.replace(self, is_named=True) if any(isinstance(each, str) for each in arguments) else self

    def on_names(self, names: tuple[str, ...] | None) -> "Expansion":
        """The same features of other inputs, if those have the columns that it uses. Otherwise itself."""
        index = {name: position for position, name in enumerate(names or ())}
        if names is None or not self.input_names or any(self.input_names[k] not in index for k in self.used_columns):
            return self
        places = {column: index[self.input_names[column]] for column in self.used_columns}
        terms = tuple(term.moved(places) for term in self.terms)
        return dataclasses.replace(self, terms=terms, n_inputs=len(names), input_names=names)

    def matched_to(self, other: "Expansion") -> "Expansion":
        """This expansion moved onto the other's inputs, if either finds its columns by name."""
        return self.on_names(other.input_names) if self.needed_names or other.needed_names else self

    @property
    def level_columns(self) -> list[int]:
        return [term.columns[0] for term in self.indicators]

    def with_levels(self, levels: Sequence[tuple[Level, ...]]) -> "Expansion":
        """The expansion with more levels, given for each of its `indicators`. Features that the caller picked stay."""
        more = iter(levels)
        wider = self.with_leaves(lambda leaf: leaf.with_levels(next(more)) if isinstance(leaf, Indicators) else leaf)
        if wider.terms == self.terms:
            return self
        wider = dataclasses.replace(wider, selected=_undropped(wider.terms))
        if self.selected == _undropped(self.terms):
            return wider
        return dataclasses.replace(wider, selected=tuple((self.places_in(wider)[self.design_columns[1:]] - 1).tolist()))

    def with_levels_of(self, other: "Expansion") -> "Expansion":
        """The expansion with the other's levels too, if that has indicators of the same columns."""
        if self.level_columns != other.level_columns:
            return self
        return self.with_levels([term.levels for term in other.indicators])

    def places_in(self, wider: "Expansion") -> np.ndarray:
        """The positions of the constant and of each design column in an expansion that has more levels."""
        places: list[np.ndarray] = [np.zeros(1)]
        for own, (term, span) in zip(self.terms, wider.term_spans, strict=True):
            places.append(span.start + own.places_in(term))
        if self.layout(0).has_interactions:
            changes = {a.essence(): b.essence() for a, b in zip(self.indicators, wider.indicators, strict=True)}
            hidden = self.layout(0).closure.places_in(wider.layout(0).closure, changes, sum(map(len, places)))
            places.append(np.array(hidden))
        return np.concatenate(places).astype(np.intp)

    def difference(self, other: "Expansion") -> str | None:
        """How two expansions differ, for a message, or None if they do not."""
        if self == other:
            return None
        if self.n_inputs != other.n_inputs or self.input_names != other.input_names:
            return f"their columns differ: {listing(self.column_labels)} against {listing(other.column_labels)}"
        if self.allows_intercept != other.allows_intercept:
            return "the formula of only one has an intercept"
        if self.feature_names != other.feature_names:
            return f"their features differ: {listing(self.feature_names)} against {listing(other.feature_names)}"
        pairs = list(zip(self.terms, other.terms, strict=False))
        is_alike = len(self.terms) == len(other.terms) and all(a.is_like(b) for a, b in pairs)
        if is_alike and self.selected == other.selected:
            return None
        reasons = (reason for a, b in pairs if a != b and (reason := a.difference(b)))
        return next(reasons, "their features have the same names, but come from different functions or bases")


def _undropped(terms: tuple[Term, ...]) -> tuple[int, ...] | None:
    dropped = {span.start + position for term, span in spans_of(terms) for position in term.dropped}
    features = range(sum(term.size for term in terms))
    return tuple(itertools.filterfalse(dropped.__contains__, features)) if dropped else None


def _new_expansion(terms: tuple[Term, ...], n_inputs: int, input_names: tuple[str, ...] | None) -> Expansion:
    whole = Expansion(terms, n_inputs, input_names)  # refuses too many, before they are listed
    selected = _undropped(terms)
    return whole if selected is None else Expansion(terms, n_inputs, input_names, selected)


# A fit in a loop then finds all that an expansion caches, such as its layouts.
_shared_expansion = functools.lru_cache(maxsize=64)(_new_expansion)


@functools.lru_cache(maxsize=64)
def plain_expansion(n_inputs: int, names: tuple[str, ...] | None) -> Expansion:
    return Expansion((Monomials.leading(n_inputs),), n_inputs, names)
