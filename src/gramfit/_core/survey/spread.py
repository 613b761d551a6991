"""`Spread`: a weighted mean and the squares about it, which merge without cancelling."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Spread:
    """The total weight of some rows, and the mean and the sum of squares about it of a column, or of each of some."""

    weight: float = 0.0
    mean: Any = 0.0
    squares: Any = 0.0

    @staticmethod
    def of(values: np.ndarray, weights: np.ndarray | None = None) -> "Spread":
        """The spread along the last axis, of rows that have some weight."""

        def total(terms: np.ndarray) -> Any:
            return terms.sum(axis=-1) if weights is None else terms @ weights

        weight = float(values.shape[-1] if weights is None else weights.sum())
        mean = values[..., 0] + total(values - values[..., :1]) / weight  # exact for a constant
        return Spread(weight, mean, total((values - mean[..., None]) ** 2))

    def joined(self, other: "Spread") -> "Spread":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        return Spread(weight, self.mean + share * gap, self.squares + other.squares + self.weight * share * gap**2)
