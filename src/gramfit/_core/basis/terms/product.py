"""Every product of one feature from each of several factors."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.block import Columns
from ...data.fields import Fields
from .base import Atoms, Fault, Reader, Tables, Term, spans_of, term_record

MOST_FACTORS = 8  # the products of every subset are summed too


@dataclass(frozen=True)
class Product(Term):
    """The products of one feature from each factor, where a factor is a sum of terms.

    The layout fills its slots, since it knows which of their parts other terms have.
    """

    kind = "product"
    is_product = True

    factors: tuple[tuple[Term, ...], ...]
    is_first_fastest: bool = False  # the order of a formula's features; otherwise the last factor runs fastest
    label: str | None = None  # if all of it is one factor of a formula, as a tensor product is

    def __post_init__(self) -> None:
        if self.n_divisors > 2**MOST_FACTORS:
            count = math.ceil(math.log2(self.n_divisors))
            raise ValueError(f"A product may have at most {MOST_FACTORS} factors; got {count}.")

    @property
    def n_divisors(self) -> int:
        return math.prod(max(term.n_divisors for term in terms) for terms in self.factors)

    @functools.cached_property
    def columns(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys(column for leaf in self.leaves for column in leaf.columns))

    @property
    def leaves(self) -> tuple[Term, ...]:
        return tuple(leaf for terms in self.factors for term in terms for leaf in term.leaves)

    @property
    def factor_labels(self) -> list[str | None]:
        if self.label:
            return [self.label]
        return [own for terms in self.factors for term in terms for own in term.factor_labels]

    def with_leaves(self, change: Callable[[Any], Term]) -> Term:
        factors = tuple(tuple(term.with_leaves(change) for term in terms) for terms in self.factors)
        return dataclasses.replace(self, factors=factors)

    @property
    def size(self) -> int:
        return math.prod(sum(term.size for term in terms) for terms in self.factors)

    def combinations(self, of: Callable[[Term], Iterable[Any]]) -> Iterator[tuple[Any, ...]]:
        """For each slot, what `of` says about its part in each factor."""
        step = -1 if self.is_first_fastest else 1
        lists = [[item for term in terms for item in of(term)] for terms in self.factors]
        return (each[::step] for each in itertools.product(*lists[::step]))

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [*map(":".join, self.combinations(lambda term: term.names(inputs)))]

    def atoms(self, number: Callable[[Term], int]) -> list[Atoms]:
        return [tuple(sorted(sum(parts, ()))) for parts in self.combinations(lambda term: term.atoms(number))]

    @functools.cached_property
    def dropped(self) -> tuple[int, ...]:  # type: ignore[override]
        marks = self.combinations(lambda term: np.isin(np.arange(term.size), term.dropped).tolist())
        return tuple(position for position, parts in enumerate(marks) if any(parts))

    def places_in(self, wider: "Product") -> np.ndarray:
        places, step = np.zeros(1, np.intp), -1 if self.is_first_fastest else 1
        for own, terms in zip(self.factors[::step], wider.factors[::step], strict=True):
            within = [span.start + a.places_in(b) for a, (b, span) in zip(own, spans_of(terms), strict=True)]
            places = np.add.outer(places * sum(term.size for term in terms), np.concatenate(within)).ravel()
        return places

    def place(self, tables: Tables, slots: range) -> None:
        pass

    def input_precision(self, inputs: Columns) -> Any:
        return 0.0

    def faults(self, inputs: Columns, has_names: bool) -> Iterator[Fault]:
        return (fault for leaf in self.leaves for fault in leaf.faults(inputs, has_names))

    @property
    def number_columns(self) -> tuple[int, ...]:
        return tuple(column for leaf in self.leaves for column in leaf.number_columns)

    def is_like(self, other: Term) -> bool:
        others = iter(other.leaves)
        is_alike = len(self.leaves) == len(other.leaves) and all(
            a.is_like(b) for a, b in zip(self.leaves, other.leaves, strict=True)
        )
        return is_alike and self.with_leaves(lambda _: next(others)) == other

    def difference(self, other: Term) -> str | None:
        pairs = zip(self.leaves, other.leaves, strict=False)
        return next((reason for a, b in pairs if a != b and (reason := a.difference(b))), None)

    def remedy(self, inputs: Sequence[str]) -> str:
        sizes = " × ".join(f"{sum(term.size for term in terms):,}" for terms in self.factors)
        return f"One product alone has {sizes}."

    def record(self) -> dict[str, Any]:
        factors = [{"terms": [*map(term_record, terms)]} for terms in self.factors]
        return {"factors": factors, "first_fastest": self.is_first_fastest, "label": self.label}

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        factors = tuple(tuple(map(read_part, factor.parts("terms"))) for factor in fields.parts("factors"))
        fields.require("factors", 1 < len(factors) <= MOST_FACTORS and all(factors), "two or more, each with terms")
        return cls(factors, fields.get("first_fastest", bool), fields.newer("label", None, str))
