"""A change of variables that makes chosen linear forms of the coefficients unknowns of their own.

A residual is `u @ design_columns`, where u holds the scaling's coefficients and -1 at its target. Each of the caller's
coefficients is a linear form in u. On offset polynomials such a form can dwarf the data by more digits than even
double-double holds, so it is made an unknown before a penalty on it is added. A form that must be zero (no intercept,
a feature left out, an equality) is the limit of that: its unknown is dropped.
"""

from typing import NamedTuple

import numpy as np

from ..._immutable import immutable
from ..data.double_double import DoubleDouble


class Substitution(NamedTuple):
    """The new unknown at `pivot` is the old one plus `ratios @ unknowns[others]`."""

    pivot: int
    others: np.ndarray
    ratios: DoubleDouble


@immutable
class Reparameterization:
    """The map between a system's unknowns and targets, and the `width` design columns.

    Each substitution has determinant 1.
    """

    width: int
    kept: np.ndarray | None = None  # the design columns whose unknowns remain; None if the map is the identity
    steps: tuple[Substitution, ...] = ()

    def to_design(self, vectors: DoubleDouble) -> DoubleDouble:
        """Columns over the unknowns and targets, as columns over the design columns."""
        if self.kept is None:
            return vectors
        result = DoubleDouble.zeros(self.width, vectors.shape[1])
        result[self.kept] = vectors
        for pivot, others, ratios in reversed(self.steps):
            result[pivot] = result[pivot] - (ratios[None] @ result[others])[0]
        return result

    def term_sizes(self, vectors: np.ndarray) -> np.ndarray:
        """`to_design` with every term made positive, which is what its rounding is relative to."""
        if self.kept is None:
            return np.abs(vectors)
        result = np.zeros((self.width, vectors.shape[1]))
        result[self.kept] = np.abs(vectors)
        for pivot, others, ratios in reversed(self.steps):
            result[pivot] += np.abs(ratios.rounded) @ result[others]
        return result

    def from_design(self, gradients: DoubleDouble) -> DoubleDouble:
        """The transpose of `to_design`."""
        if self.kept is None:
            return gradients
        result = gradients.copy()
        for pivot, others, ratios in self.steps:
            result[others] = result[others] - ratios[:, None] @ result[pivot][None]
        return result[self.kept]
