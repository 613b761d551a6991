"""Gaussian bumps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...data.block import Columns
from ...data.fields import Fields
from ...linalg.rounding import EPSILON
from .base import Reader, Tables, Term


@dataclass(frozen=True)
class Bumps(Term):
    """A Gaussian bump over the columns at each centre."""

    kind = "squared_exponential"

    columns: tuple[int, ...]
    centers: tuple[tuple[float, ...], ...]
    length_scale: float
    is_tentative: bool = field(default=False, compare=False)  # the length scale is only where a search starts

    @property
    def is_wholly_compared(self) -> bool:
        return not self.is_tentative

    @property
    def size(self) -> int:
        return len(self.centers)

    def names(self, inputs: Sequence[str]) -> list[str]:
        arguments = ", ".join(inputs[column] for column in self.columns)
        return [f"se{k}({arguments})" for k in range(self.size)]

    def place(self, tables: Tables, slots: range) -> None:
        origin = self.centers[0]  # so that 64-bit integers are shifted before they are rounded
        scratch = [tables.scratch(shift) for shift in origin]
        tables.loaded += zip(self.columns, scratch, strict=True)
        tables.bumps += [(slot, scratch[0], len(scratch)) for slot in slots]
        tables.centers += [(0.5 / self.length_scale**2, *np.subtract(center, origin)) for center in self.centers]

    def input_precision(self, inputs: Columns) -> Any:
        return 2 * EPSILON  # the exponent and the exponential are each rounded

    def difference(self, other: Term) -> str | None:
        return (
            "their SquaredExponential centres or length scales differ. Centres learned from data depend on the "
            "rows: pass the same centers and length_scale explicitly"
        )

    def record(self) -> dict[str, Any]:
        return {"centers": np.array(self.centers), "length_scale": self.length_scale}

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        centers = fields.array("centers", None, len(columns))
        fields.require("centers", len(centers), "at least one row")
        fields.require("length_scale", fields.number("length_scale") > 0, "above 0")
        return cls(columns, tuple(map(tuple, centers.tolist())), fields.number("length_scale"))
