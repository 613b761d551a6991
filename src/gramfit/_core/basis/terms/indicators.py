"""An indicator for each level of a column."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...._errors import listing
from ...._kernels.rows.entries import indicator_bands
from ...data.block import Columns
from ...data.dictionary import Dictionary, sorted_levels
from ...data.equality import Level, as_level
from ...data.fields import Fields
from ...data.labels import coding_of, objects_of, plain_codes
from ...linalg.rounding import WHOLE_INTEGERS, rounded_off
from .base import Fault, Reader, Tables, Term

UNKNOWNS = "error", "zero", "nan"
_UNSEEN = -1.0


@dataclass(frozen=True)
class Indicators(Term):
    """An indicator for each of the sorted levels of one column.

    A dropped level is summed too, and only hidden from the caller: later rows may bring one that sorts before it.
    """

    kind = "categorical"

    columns: tuple[int]
    levels: tuple[Level, ...] = field(compare=False)
    drops_first: bool = False  # or the reference, if there is one
    reference: Level | None = None
    unknown: str = "error"
    label: str | None = None
    order: tuple[str, ...] = field(default=(), compare=False)  # of a categorical column's levels; others follow, sorted
    _identity: str = field(init=False, repr=False)  # True and 1 name their features differently

    def __post_init__(self) -> None:
        object.__setattr__(self, "_identity", repr(self.levels))

    @property
    def size(self) -> int:
        return len(self.levels)

    def names(self, inputs: Sequence[str]) -> list[str]:
        if self.label is not None:
            return level_names(self.label, self.levels, self.drops_first)
        return [f"{inputs[self.columns[0]]}_{level}" for level in self.levels]

    def essence(self) -> Term:
        return Indicators(self.columns, self.levels, unknown=self.unknown)

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}  # nothing cached

    @functools.cached_property
    def _dictionary(self) -> Dictionary:
        return Dictionary(objects_of(self.levels))

    def _may_be_rounded(self, value: Any) -> bool:
        """Whether a value is a float that could stand for a neighbour, since the levels have more digits than it."""
        return isinstance(value, float | np.floating) and abs(float(value)) >= WHOLE_INTEGERS and self._has_long_levels

    @functools.cached_property
    def _has_long_levels(self) -> bool:
        return any(map(rounded_off, self.levels))

    def positions(self, values: Sequence[Any] | np.ndarray, unseen: float = math.nan) -> np.ndarray:
        """Each value's position among the levels. NaN if it is missing, or may have been rounded."""
        positions = self._dictionary.find_values(values).astype(np.float64)
        for place in np.flatnonzero(positions < 0).tolist():
            positions[place] = math.nan if as_level(values[place]) is None else unseen
        if self._has_long_levels:
            positions[list(map(self._may_be_rounded, values))] = math.nan
        return positions

    def _coding(self, inputs: Columns) -> tuple[np.ndarray, np.ndarray]:
        """The rows' codes, and each code's position. NaN if it is missing, or unseen and that does not mean zeros."""
        codes, values = coding_of(inputs.column(self.columns[0]))
        known, positions = self.__dict__.get("_last_coding", (None, None))
        is_same_range = isinstance(values, range) and isinstance(known, range) and values == known
        if not (values is known or is_same_range):  # a column's pieces share theirs
            positions = np.append(self.positions(values, _UNSEEN if self.unknown == "zero" else math.nan), math.nan)
            self.__dict__["_last_coding"] = values, positions
        return codes, positions

    def derive(self, inputs: Columns) -> np.ndarray:
        codes, positions = self._coding(inputs)
        return positions[codes]

    @property
    def band(self) -> int:
        return 1

    def write_bands(self, inputs: Columns, firsts: np.ndarray, values: np.ndarray) -> None:
        codes, positions = self._coding(inputs)
        positions = np.concatenate([positions[-1:], positions[:-1]])
        places, marks = np.fmax(positions, 0).astype(np.int64), (positions >= 0) + 0 * positions
        indicator_bands(plain_codes(codes), places, marks, firsts, values[0])

    def is_unseen(self, inputs: Columns) -> np.ndarray:
        return dataclasses.replace(self, unknown="zero").derive(inputs) == _UNSEEN

    def place(self, tables: Tables, slots: range) -> None:
        codes = tables.scratch()
        tables.derived.append((self.derive, [codes]))
        tables.indicators += [(slot, codes, level) for level, slot in enumerate(slots)]

    def input_precision(self, inputs: Columns) -> Any:
        return 0.0

    def faults(self, inputs: Columns, has_names: bool) -> Iterator[Fault]:
        def message(row: int, place: str) -> str:
            (code,), labels = coding_of(inputs.column(self.columns[0])[row : row + 1])
            level = None if code < 0 else as_level(labels[code])
            what = "a missing value (null or NaN)" if level is None else f"the unseen level {level!r}"
            if level is not None and self._may_be_rounded(labels[code]):
                what = "a key that is too large for floats to tell apart"
            return f"X has {what} at {place}."

        yield self.columns[0], np.isnan(self.derive(inputs)), message

    def remedy(self, inputs: Sequence[str]) -> str:
        return f"Column {inputs[self.columns[0]]!r} alone has {self.size:,} levels."

    @property
    def number_columns(self) -> tuple[int, ...]:
        return ()

    @property
    def references(self) -> tuple[Level, ...]:
        """The levels that the caller asked to leave out."""
        return () if self.reference is None else (self.reference,)

    @property
    def dropped(self) -> tuple[int, ...]:
        if self.references:
            return tuple(sorted({int(place) for place in self.positions(self.references) if not math.isnan(place)}))
        return (0,) if self.drops_first and self.levels else ()

    def with_levels(self, levels: tuple[Level, ...]) -> "Indicators":
        ordered = sorted_levels(self.levels + levels)
        if self.order:
            places = Dictionary(objects_of(self.order)).find_values(ordered)
            ordered = tuple(
                ordered[k] for k in np.argsort(np.where(places < 0, len(self.order), places), kind="stable")
            )
        return dataclasses.replace(self, levels=ordered)

    def places_in(self, wider: "Indicators") -> np.ndarray:
        places = wider.positions(self.levels)
        if len(np.unique(places[~np.isnan(places)])) < len(places):
            raise ValueError(
                f"The levels {listing(self.levels)} cannot be merged into {listing(wider.levels)}: booleans are mixed "
                "with other kinds of value, or one level is written in two ways. "
                "Give the column one type in all the rows."
            )
        return places.astype(np.intp)

    def record(self) -> dict[str, Any]:
        coding = {"reference": self.reference, "unknown": self.unknown, "label": self.label, "order": self.order}
        return {"levels": self.levels, "drop_first": self.drops_first, **coding}

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        levels = fields.get("levels", list)
        fields.require("columns", len(columns) == 1, "one position")
        is_plain = all(isinstance(level, str | int | float) for level in levels)
        fields.require("levels", is_plain, "text, numbers or booleans")
        return cls(
            (columns[0],),
            tuple(levels),
            fields.get("drop_first", bool),
            fields.newer("reference", None, str, bool, int, float),
            fields.choice("unknown", UNKNOWNS) if "unknown" in fields.record else "error",
            fields.newer("label", None, str),
            fields.names("order") if "order" in fields.record else (),
        )


def level_names(label: str, levels: Sequence[Level], is_contrast: bool) -> list[str]:
    """The indicators' names, as statsmodels has them: `g[T.b]` is b against the reference."""
    return [f"{label}[T.{level}]" if is_contrast else f"{label}[{level}]" for level in levels]
