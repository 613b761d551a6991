"""The terms of a basis as plain, hashable data. Columns are positions among the inputs."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.labels import Labels, Level, as_level, coding_of
from .likeness import are_alike


@dataclass(frozen=True)
class Monomials:
    """Products of the columns, of degree 1 to `degree`. Degree 1 is the columns themselves."""

    columns: tuple[int, ...]
    degree: int = 1
    interactions: bool = True

    @property
    def size(self) -> int:
        count = len(self.columns)
        return math.comb(count + self.degree, count) - 1 if self.interactions else count * self.degree

    def factors(self) -> list[tuple[int, ...]]:
        """Each monomial as a sorted tuple of positions in `columns`, in the order of PolynomialFeatures."""
        variables, degrees = range(len(self.columns)), range(1, self.degree + 1)
        if not self.interactions:
            return [(variable,) * degree for degree in degrees for variable in variables]
        return [each for degree in degrees for each in itertools.combinations_with_replacement(variables, degree)]

    def names(self, inputs: Sequence[str]) -> list[str]:
        def power(variable: int, exponent: int) -> str:
            return inputs[self.columns[variable]] + (f"^{exponent}" if exponent > 1 else "")

        return [" ".join(power(v, each.count(v)) for v in dict.fromkeys(each)) for each in self.factors()]


@dataclass(frozen=True)
class Bumps:
    """A Gaussian bump over the columns at each centre."""

    columns: tuple[int, ...]
    centers: tuple[tuple[float, ...], ...]
    length_scale: float

    @property
    def size(self) -> int:
        return len(self.centers)

    def names(self, inputs: Sequence[str]) -> list[str]:
        arguments = ", ".join(inputs[column] for column in self.columns)
        return [f"se{k}({arguments})" for k in range(self.size)]


@dataclass(frozen=True)
class Mapped:
    """A Python function of each column."""

    columns: tuple[int, ...]
    function: Callable[[np.ndarray], Any] = field(hash=False)
    name: str

    @property
    def size(self) -> int:
        return len(self.columns)

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"{self.name}({inputs[column]})" for column in self.columns]

    def derive(self, column: np.ndarray | Labels) -> np.ndarray:
        if isinstance(column, Labels):
            raise column.refusal()
        values = np.array(column, np.float64)  # always a copy: the function may write to its argument
        finite = np.isfinite(values)
        with np.errstate(all="ignore"):  # a NaN is reported later, with its row
            result = np.asarray(self.function(values))
        if result.shape != values.shape or result.dtype.kind not in "fiub":
            raise ValueError(
                f"Function {self.name!r} must return one real number per row: it turned shape {values.shape} "
                f"into {result.dtype} of shape {result.shape}."
            )
        result = result.astype(np.float64, copy=False)
        return result if finite.all() else np.where(finite, result, np.nan)  # tanh(inf) must not hide the inf


@dataclass(frozen=True)
class Indicators:
    """An indicator for each of the sorted levels of one column.

    A dropped level is summed too, and only hidden from the caller: later rows may bring one that sorts before it.
    """

    columns: tuple[int]
    levels: tuple[Level, ...] = field(compare=False)
    drops_first: bool = False
    _identity: str = field(init=False, repr=False)  # True and 1 are different levels, which Python finds equal

    def __post_init__(self) -> None:
        object.__setattr__(self, "_identity", repr(self.levels))

    @property
    def size(self) -> int:
        return len(self.levels)

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"{inputs[self.columns[0]]}_{level}" for level in self.levels]

    def positions(self, values: Sequence[Any]) -> list[float]:
        """Each value's position among the levels, or NaN."""
        index = {str(level): position for position, level in enumerate(self.levels)}
        return [math.nan if level is None else index.get(str(level), math.nan) for level in map(as_level, values)]

    def derive(self, column: np.ndarray | Labels) -> np.ndarray:
        """Each row's position among the levels, or NaN for any other value."""
        codes, values = coding_of(column)
        return np.array([*self.positions(values), math.nan])[codes]


Term = Monomials | Bumps | Mapped | Indicators


def same_term(a: Term, b: Term) -> bool:
    """Equality, for which a copy of a function will do."""
    if isinstance(a, Mapped) and isinstance(b, Mapped):
        return (a.columns, a.name) == (b.columns, b.name) and are_alike(a.function, b.function)
    return a == b
