"""`Term`: a part of a basis as plain, hashable data, which answers for itself. Columns are positions among inputs."""

import collections
import dataclasses
import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ...data.block import Columns
from ...data.fields import Fields
from ...data.labels import Labels
from ...data.spans import spans

Fault = tuple[int, np.ndarray, Callable[[int, str], str]]  # a column, its bad rows, and a row's message given its place
Atoms = tuple[tuple[int, int], ...]  # what a slot is the product of: for each factor, a term's number and its slot
Entry = tuple[int, int, int, int]  # of the map between scalings: slot, divisor, quotient, binomial


class Tables:
    """How the slots of a tile are filled. Each term adds its own lines, which `Layout` hands to the kernels."""

    def __init__(self, first_scratch: int) -> None:
        self.loaded: list[tuple[int, int]] = []  # an input column, and the slot that kernels load it to
        self.derived: list[tuple[Callable[[Columns], np.ndarray], Sequence[int]]] = []  # columns that Python makes
        self.never_scaled: list[int] = []  # derived slots that no scaling may shift, since most of their values are 0
        self.products: list[tuple[int, int, int]] = []
        self.bumps: list[tuple[int, int, int]] = []
        self.centers: list[tuple[float, ...]] = []
        self.indicators: list[tuple[int, int, int]] = []
        self.scratch_shifts: list[float] = []
        self._first_scratch = first_scratch

    def scratch(self, shift: float = 0.0) -> int:
        """A new slot for an input that is not a feature itself."""
        self.scratch_shifts.append(shift)
        return self._first_scratch + len(self.scratch_shifts) - 1


class Term(ABC):
    kind: ClassVar[str]  # its `type` in a file
    needs_own_penalty: ClassVar[bool] = True  # or the diagonal may stand in, where a fit cannot take `penalty`
    is_product: ClassVar[bool] = False  # the layout forms its slots from their `atoms`
    columns: tuple[int, ...]
    label: str | None = None  # the factor of a formula that it stands for

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of its slots."""

    @abstractmethod
    def names(self, inputs: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def place(self, tables: Tables, slots: range) -> None:
        """Say how its slots are filled."""

    @abstractmethod
    def input_precision(self, inputs: Columns) -> Any:
        """The relative spacing of the inputs behind its slots. A product has 0, since it inherits that of its parts."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """What a file holds of it, beside its kind and columns."""

    @classmethod
    @abstractmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: "Reader") -> "Term": ...

    @property
    def is_wholly_compared(self) -> bool:
        """Whether any term that equals it can stand in for it. Equality ignores some options of some terms."""
        return False

    @property
    def leaves(self) -> tuple["Term", ...]:
        """Itself, or for a product the terms that it multiplies."""
        return (self,)

    @property
    def factor_labels(self) -> list[str | None]:
        """The factors of a formula that it is the product of."""
        return [self.label]

    def with_leaves(self, change: Callable[[Any], "Term"]) -> "Term":
        return change(self)

    def essence(self) -> "Term":
        """The term without what only names or hides its slots, so that products can share them."""
        return self

    def atoms(self, number: Callable[["Term"], int]) -> list[Atoms]:
        own = number(self.essence())
        return [((own, k),) for k in range(self.size)]

    @property
    def n_divisors(self) -> int:
        """How many times as many slots a product needs with this factor, for each slot of the factor."""
        return 2

    @property
    def band(self) -> int:
        """The number of neighbouring slots that can be other than 0 in one row, or 0 if the term is not banded."""
        return 0

    def write_bands(self, inputs: Columns, firsts: np.ndarray, values: np.ndarray) -> None:
        """Write each row's first slot of its band, and the band's values as `(band, rows)`, with a strip to spare."""
        raise NotImplementedError

    def penalty(self) -> Sequence[tuple[np.ndarray, int]]:
        """Its own penalty matrices, each `(size, size)` and with its rank. With none, its features get the diagonal."""
        return ()

    def scaling_entries(self) -> Iterator[Entry]:
        """How a change of scaling mixes those of its slots that are products. The slots are counted from 1."""
        return iter(())

    def faults(self, inputs: Columns, has_names: bool) -> Iterator[Fault]:
        """The columns, rows and messages for inputs or features that are not finite numbers."""
        for position in self.number_columns:
            column = numbers_of(inputs, position)
            yield position, ~np.isfinite(column), functools.partial(not_finite, "X", column, has_names)

    def moved(self, places: Mapping[int, int]) -> "Term":
        """The same term, for inputs that lie in other places."""
        return self.with_leaves(lambda leaf: dataclasses.replace(leaf, columns=tuple(places[k] for k in leaf.columns)))

    def is_like(self, other: "Term") -> bool:
        """Whether moments of the two add."""
        return self == other

    def difference(self, other: "Term") -> str | None:
        """What sets it apart from a term whose features have the same names, if there is more to say than that."""
        return None

    def remedy(self, inputs: Sequence[str]) -> str:
        """What to do if it has too many features."""
        return "Use fewer columns, a lower degree or interactions=False."

    @property
    def number_columns(self) -> tuple[int, ...]:
        return self.columns

    @property
    def dropped(self) -> tuple[int, ...]:
        """The positions of the slots that are summed, but hidden from the caller."""
        return ()

    def places_in(self, wider: Any) -> np.ndarray:
        """The positions of its slots among those of the same term with more levels."""
        return np.arange(self.size)


Reader = Callable[[Fields], Term]


def divisors_of(factors: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...], int]]:
    """Every divisor of a product of sorted factors, with its quotient and the number of ways to pick it."""
    powers = collections.Counter(factors)
    for kept in itertools.product(*(range(power + 1) for power in powers.values())):
        shares = list(zip(powers.items(), kept, strict=True))
        divisor = tuple(factor for (factor, _), k in shares for _ in range(k))
        quotient = tuple(factor for (factor, power), k in shares for _ in range(power - k))
        yield divisor, quotient, math.prod(math.comb(power, k) for (_, power), k in shares)


def spans_of(terms: Sequence[Term], first: int = 0) -> list[tuple[Term, slice]]:
    """Each term with its slots, if the terms lie side by side from `first`."""
    return list(zip(terms, spans((term.size for term in terms), first), strict=True))


def term_record(term: Term) -> dict[str, Any]:
    columns = len(term.columns) if isinstance(term.columns, range) else term.columns
    return {"type": term.kind, **term.record(), "columns": columns}


def read_term(fields: Fields, kinds: Mapping[str, type[Term]], n_inputs: int) -> Term:
    kind = kinds[fields.choice("type", kinds)]
    is_count = type(fields.record.get("columns")) is int and kind.kind == "polynomial"
    columns: Any = range(fields.count("columns", 1, n_inputs)) if is_count else fields.positions("columns", n_inputs)
    fields.require("columns", columns, "at least one position")
    return kind.read(fields, columns, functools.partial(read_term, kinds=kinds, n_inputs=n_inputs))


def numbers_of(inputs: Columns, position: int) -> np.ndarray:
    column = inputs.column(position)
    if isinstance(column, Labels):
        raise column.refusal()
    return column


def word_for(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity" if value > 0 else "negative infinity"


def not_finite(name: str, column: np.ndarray, has_names: bool, row: int, place: str) -> str:
    hint = " A null or missing value counts as NaN: drop or fill it." if has_names and np.isnan(column[row]) else ""
    return f"{name} contains {word_for(column[row])} at {place}.{hint}"
