"""R² from sums that merge, for rows that are not all in one place."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..basis.faults import overflow, raise_on_bad_value
from ..data.block import Block
from ..passes import streaming
from ..solve.solution import Solution
from ..survey.spread import Spread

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
    """The targets' spread, and each one's weighted sum of squares about its predictions."""

    spread: Spread = dataclasses.field(default_factory=Spread)
    residual: Any = 0.0

    @staticmethod
    def of(solution: Solution, n_threads: int | None, block: Block) -> Score:
        raise_on_bad_value(block, solution.expansion)
        weights = block.row_weights()
        if not weights.any():
            return Score()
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
            return Score()
        rows = rows if has_weight is None else rows.subset(np.flatnonzero(has_weight))
        y, weights = (np.concatenate(parts) for parts in zip(*(piece[3:] for piece in rows.pieces()), strict=True))
        return Score._of_values(y.T, rows.predict(solution.scaling, solution.factors), weights)

    @staticmethod
    def _of_values(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Score:
        if not np.isfinite(predicted).all():
            raise overflow("A prediction")
        return Score(Spread.of(y, weights), (y - predicted) ** 2 @ weights)

    def joined(self, other: Score) -> Score:
        return Score(self.spread.joined(other.spread), self.residual + other.residual)

    @property
    def r2(self) -> float:
        """The mean over the targets. As in scikit-learn, a constant one scores 1 if it is met, and otherwise 0."""
        total = self.spread.squares
        unexplained = np.divide(self.residual, total, out=np.sign(self.residual), where=total > 0)
        return float(1 - unexplained.mean())
