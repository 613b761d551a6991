"""`Term`: a part of a basis as plain, hashable data, which answers for itself. Columns are positions among inputs."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ...data.block import Columns
from ...data.fields import Fields
from ...data.labels import Labels, Level

Fault = tuple[int, np.ndarray, Callable[[int, str], str]]  # a column, its bad rows, and a row's message given its place
Entry = tuple[int, int, int, int]  # of the map between frames: slot, divisor, quotient, binomial


class Tables:
    """How the slots of a tile are filled. Each term adds its own lines, which `Layout` hands to the kernels."""

    def __init__(self, first_scratch: int) -> None:
        self.loaded: list[tuple[int, int]] = []  # an input column, and the slot that kernels load it to
        self.derived: list[tuple[Callable[[Columns], np.ndarray], int]] = []  # the same for columns that Python makes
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
    columns: tuple[int, ...]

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
    def precision(self, inputs: Columns) -> Any:
        """Its slots' relative rounding in the input. Products inherit theirs, so they have 0."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """What a file holds of it, beside its kind and columns."""

    @classmethod
    @abstractmethod
    def read(cls, fields: Fields, columns: tuple[int, ...]) -> "Term": ...

    def frame_entries(self) -> Iterator[Entry]:
        """How a change of frame mixes those of its slots that are products, counting them from 1 after the constant."""
        return iter(())

    def faults(self, inputs: Columns, has_names: bool) -> Iterator[Fault]:
        """Where its inputs or its features are not finite numbers."""
        for position in self.columns:
            column = numbers_of(inputs, position)
            yield position, ~np.isfinite(column), functools.partial(not_finite, "X", column, has_names)

    def moved(self: Any, places: Mapping[int, int]) -> "Term":
        """The same term, for inputs that lie in other places."""
        return dataclasses.replace(self, columns=tuple(places[column] for column in self.columns))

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

    @property
    def indicators(self) -> tuple[Any, ...]:
        """The `Indicators` in it, whose levels may grow."""
        return ()

    def with_levels(self, levels: Iterator[tuple[Level, ...]]) -> "Term":
        """With more levels: the next of these for each of its `indicators`."""
        return self

    def places_in(self, wider: Any) -> np.ndarray:
        """Where its slots lie among those of the same term with more levels."""
        return np.arange(self.size)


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
