"""The B-splines behind a smooth."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.fields import Fields
from .base import Reader, Term
from .splines import Splines

MOST_SMOOTH_KNOTS = 1_000
MOST_SMOOTH_FUNCTIONS = 5_000  # of all the smooths of a model: each step of its search then takes seconds


@dataclass(frozen=True)
class SmoothMargin(Splines):
    """The cubic B-splines of a smooth, or of one margin of a tensor product. The fit maps them to natural splines.

    A cyclic one has an `origin`, and its expression and knots count from there, modulo the period.
    """

    kind = "smooth"

    drops_first: bool = False
    subject: str | None = None  # what it is a function of, if that is not simply a column
    origin: float | None = None
    is_centered: bool = False  # on its own, as the margins of `ti` are

    def subject_among(self, inputs: Sequence[str]) -> str:
        return self.subject or inputs[self.columns[0]]

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"s({self.subject_among(inputs)})[{k}]" for k in range(self.size)]

    def essence(self) -> Term:
        return dataclasses.replace(self, label=None, subject=None, is_centered=False)

    def penalty(self) -> Sequence[tuple[np.ndarray, int]]:
        return ()

    def remedy(self, inputs: Sequence[str]) -> str:
        return "Use a smaller k."

    def record(self) -> dict[str, Any]:
        return super().record() | {"subject": self.subject, "origin": self.origin, "centered": self.is_centered}

    @classmethod
    def read(cls, fields: Fields, columns: tuple[int, ...], read_part: Reader) -> Term:
        term: Any = super().read(fields, columns, read_part)
        is_sound = term.degree == 3 and not term.drops_first and 3 <= len(set(term.knots)) == len(term.knots)
        fields.require("knots", is_sound and len(term.knots) <= MOST_SMOOTH_KNOTS, "those of a cubic smooth")
        origin = fields.number("origin") if fields.has("origin") else None
        subject = fields.newer("subject", None, str)
        is_centered = fields.get("centered", bool)
        return dataclasses.replace(term, subject=subject, origin=origin, is_centered=is_centered)


def is_smooth(term: Term) -> bool:
    return any(isinstance(leaf, SmoothMargin) for leaf in term.leaves)
