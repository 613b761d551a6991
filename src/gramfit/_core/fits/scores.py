"""R² from sums that merge, for rows that are not all in one place."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..basis.faults import overflow, raise_on_bad_value
from ..data.block import Block
from ..passes import streaming
from ..solve.solution import Solution

if TYPE_CHECKING:
    from ..passes.sparse import Compressed


def residuals_of(solution: Solution, block: Block, predicted: np.ndarray) -> np.ndarray:
    """`y - predicted`, a row per target. Raises if any is not finite."""
    assert block.targets is not None
    residuals = np.array(block.targets.listed(), np.float64) - predicted
    if not np.isfinite(residuals).all():
        raise_on_bad_value(block, solution.expansion)
        raise overflow("A residual")
    return residuals


@dataclass(frozen=True, eq=False)
class Score:
    """For each target, its weighted mean, and the weighted sums of squares about that and about the predictions."""

    weight: float
    mean: np.ndarray
    total: np.ndarray
    residual: np.ndarray

    @staticmethod
    def of(solution: Solution, n_threads: int | None, block: Block) -> Score:
        raise_on_bad_value(block, solution.expansion)
        weights = block.row_weights()
        if not weights.any():
            return Score(0.0, *np.zeros((3, solution.targets.count)))
        if not weights.all():
            block, weights = block.sample(block.n_rows), weights[weights != 0]
        predicted = np.empty((solution.targets.count, block.n_rows))
        streaming.predict(solution.expansion.layout(0), block, solution.scaling, solution.factors, predicted, n_threads)
        return Score._of_values(residuals_of(solution, block, np.zeros((1, 1))), predicted, weights)

    @staticmethod
    def of_compressed(solution: Solution, rows: Compressed) -> Score:
        rows.require_finite(solution.expansion)
        has_weight = rows.has_weight()
        if not rows.n_rows or (has_weight is not None and not has_weight.any()):
            return Score(0.0, *np.zeros((3, solution.targets.count)))
        rows = rows if has_weight is None else rows.subset(np.flatnonzero(has_weight))
        y, weights = (np.concatenate(parts) for parts in zip(*(piece[3:] for piece in rows.pieces()), strict=True))
        return Score._of_values(y.T, rows.predict(solution.scaling, solution.factors), weights)

    @staticmethod
    def _of_values(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Score:
        if not np.isfinite(predicted).all():
            raise overflow("A prediction")
        mean = y[:, 0] + (y - y[:, :1]) @ weights / weights.sum()  # exact for a constant
        squares = (y - mean[:, None]) ** 2, (y - predicted) ** 2
        return Score(float(weights.sum()), mean, squares[0] @ weights, squares[1] @ weights)

    def joined(self, other: Score) -> Score:
        if not other.weight:
            return self
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        total = self.total + other.total + self.weight * share * gap**2
        return Score(weight, self.mean + share * gap, total, self.residual + other.residual)

    @property
    def r2(self) -> float:
        """The mean over the targets. As in scikit-learn, a constant one scores 1 if it is met, and otherwise 0."""
        unexplained = np.divide(self.residual, self.total, out=np.sign(self.residual), where=self.total > 0)
        return float(1 - unexplained.mean())
