"""B-splines of a column, or of an expression."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._kernels.codegen.quads import QUAD
from ...._kernels.codegen.simd import ROW_STEP, STRIP_PITCH
from ...._kernels.rows.splines import SPARE_LINES, spline_bands
from ...data.block import Columns
from ...data.fields import Fields
from ...linalg.rounding import EPSILON
from .base import Reader, Tables, Term
from .computed import OfExpression
from .expression import read_expression

MOST_SPLINE_DEGREE, MOST_KNOTS = 20, 10_000


@dataclass(frozen=True)
class Splines(OfExpression):
    """The B-splines of an expression. They add up to 1, so the first is hidden if the model has another constant."""

    kind = "spline"
    needs_own_penalty = False

    knots: tuple[float, ...] = ()  # sorted, with each end once
    degree: int = 3
    drops_first: bool = True

    @property
    def size(self) -> int:
        return len(self.knots) + self.degree - 1

    def names(self, inputs: Sequence[str]) -> list[str]:
        label = self.label or f"spline({inputs[self.columns[0]]})"
        return [f"{label}[{k - self.drops_first}]" for k in range(self.size)]

    def essence(self) -> Term:
        return dataclasses.replace(self, drops_first=False)

    @property
    def band(self) -> int:
        return self.degree + 1

    def write_bands(self, inputs: Columns, firsts: np.ndarray, values: np.ndarray) -> None:
        knots = np.array(self.knots[:1] * self.degree + self.knots + self.knots[-1:] * (self.degree + QUAD), np.float64)
        scratch = np.empty((2 * self.degree + SPARE_LINES, STRIP_PITCH)), np.zeros(ROW_STEP)
        spline_bands(np.require(self.values(inputs), requirements=["C", "A"]), knots, *scratch, firsts, values)

    def derive(self, inputs: Columns) -> np.ndarray:
        firsts, bands = np.empty(inputs.n_rows + ROW_STEP, np.int64), np.empty((self.band, inputs.n_rows + ROW_STEP))
        self.write_bands(inputs, firsts, bands)
        firsts, bands = firsts[: inputs.n_rows], bands[:, : inputs.n_rows]
        features = np.zeros((self.size, inputs.n_rows))
        np.put_along_axis(features, firsts + np.arange(len(bands))[:, None], bands, axis=0)
        features[:, ~np.isfinite(bands[0])] = np.nan
        return features

    def place(self, tables: Tables, slots: range) -> None:
        tables.derived.append((self.derive, slots))
        tables.never_scaled += slots

    def input_precision(self, inputs: Columns) -> Any:
        return 4 * EPSILON  # de Boor's recurrence rounds a few times

    @property
    def dropped(self) -> tuple[int, ...]:
        return (0,) if self.drops_first else ()

    def penalty(self) -> Sequence[tuple[np.ndarray, int]]:
        """The squares of all the coefficients about their mean, so that it does not matter which B-spline is hidden."""
        return [(np.eye(self.size) - 1 / self.size, self.size - 1)] if self.drops_first and self.size > 1 else ()

    def remedy(self, inputs: Sequence[str]) -> str:
        return "Use fewer knots."

    def record(self) -> dict[str, Any]:
        return super().record() | {"knots": np.array(self.knots), "degree": self.degree, "drop_first": self.drops_first}

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        knots = fields.array("knots", None)
        fields.require("knots", are_knots(knots), "finite and sorted, with different ends")
        shape = tuple(knots.tolist()), fields.count("degree", 0, MOST_SPLINE_DEGREE), fields.get("drop_first", bool)
        return cls(columns, read_expression(fields, len(columns)), fields.newer("label", None, str), *shape)


def are_knots(knots: np.ndarray) -> bool:
    is_sorted = knots.ndim == 1 and len(knots) > 1 and np.isfinite(knots).all() and (knots[1:] >= knots[:-1]).all()
    return bool(is_sorted and knots[0] < knots[-1])
