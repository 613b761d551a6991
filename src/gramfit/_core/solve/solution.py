"""A fitted linear function, and what is known about its accuracy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._errors import AccuracyWarning, Message, warn
from ..._immutable import immutable
from ..._kernels.solve.equations import write_solution
from ..basis.expansion import Expansion
from ..basis.scaling import Scaling
from ..data.double_double import DoubleDouble
from ..passes.gram import Gram, Targets

GOAL = 2e-11  # of the largest standardised coefficient; beyond it, "auto" pays for more
PROMISE = 1e-10  # of the largest standardised coefficient; beyond it, a fit warns
SPREAD_GOAL = 4e-9  # relative, for residual sums of squares and covariances; beyond it, "auto" pays for more
RESIDUAL_PROMISE = 1e-6  # relative, for a residual sum of squares; beyond it, a fit warns


@immutable
class Solution:
    """Predictions are `factors @ design_columns` in the scaling. The caller's coefficients are for reading only: even
    correctly rounded, they may cancel to nothing.
    """

    expansion: Expansion
    targets: Targets
    scaling: Scaling  # (2, size)
    factors: np.ndarray  # (targets, size)
    coefficients: np.ndarray  # (targets, 1 + features), intercept first, in the caller's units

    def split(self) -> tuple[np.ndarray, Any]:
        """Copies of the caller's coefficients and intercept, shaped as y was."""
        if self.targets.is_flat:
            return self.coefficients[0, 1:].copy(), self.coefficients[0, 0]
        return self.coefficients[:, 1:].copy(), self.coefficients[:, 0].copy()

    @staticmethod
    def from_residuals(
        gram: Gram, residuals: DoubleDouble, is_zero: np.ndarray | None = None, raw: DoubleDouble | None = None
    ) -> "Solution":
        """From a column per target over all design columns, with -1 at the target.

        `is_zero` marks coefficients that are 0. `raw` is the same columns in the caller's units, if they are at hand.
        """
        size, design_columns = gram.layout.size, gram.expansion.design_columns
        if raw is None:
            raw = gram.scaling.unscale_coefficients(gram.layout, residuals)
        factors = np.empty((gram.targets.count, size))
        coefficients = np.empty((gram.targets.count, len(design_columns)))
        write_solution(residuals.packed(), raw.packed(), gram.scaling.table, design_columns, factors, coefficients)
        if is_zero is not None:
            coefficients[:, is_zero] = 0.0
        return Solution(gram.expansion, gram.targets, gram.scaling.take(slice(size)), factors, coefficients)

    @staticmethod
    def from_coefficients(
        expansion: Expansion, targets: Targets, scaling: Scaling, coefficients: DoubleDouble
    ) -> "Solution":
        """From the caller's coefficients, `(1 + features, targets)`."""
        layout = expansion.layout(0)
        scaling = scaling.take(slice(layout.size))
        raw = DoubleDouble.zeros(layout.size, targets.count)
        raw.parts[:, expansion.design_columns] = coefficients.parts
        factors = scaling.scale_coefficients(layout, raw).rounded.T.copy()
        return Solution(expansion, targets, scaling, factors, coefficients.rounded.T.copy())


@immutable
class Quality:
    """The relative error bounds that every solver reports. Those that no result of a model depends on are 0."""

    coefficients: float = 0.0  # against the largest standardised coefficient
    residual: float = 0.0  # of the residual sum of squares
    covariance: float = 0.0
    dependent: tuple[str, ...] = ()  # the features that take part in a linear dependence
    is_rank_certain: bool = True

    @staticmethod
    def worst(parts: Sequence["Quality"]) -> "Quality":
        if len(parts) == 1:
            return parts[0]
        errors = np.max([[part.coefficients, part.residual, part.covariance] for part in parts], axis=0).tolist()
        dependent = tuple(dict.fromkeys(name for part in parts for name in part.dependent))
        return Quality(errors[0], errors[1], errors[2], dependent, all(part.is_rank_certain for part in parts))

    @property
    def meets_goal(self) -> bool:
        return self.is_rank_certain and self.coefficients <= GOAL and max(self.residual, self.covariance) <= SPREAD_GOAL

    def shortfall(self) -> str | None:
        """What to tell the caller, if the result has fewer digits than gramfit promises."""
        if not self.is_rank_certain:
            return "float64 sums cannot tell whether the dependent columns are exactly or only nearly so"
        if not self.coefficients <= PROMISE:
            return f"the coefficients may have only {_digits(self.coefficients)} correct digits"
        if not self.residual <= RESIDUAL_PROMISE:
            return (
                f"the fit is so close that its residual variance may have only {_digits(self.residual)} correct digits"
            )
        return None

    def warn_of_lost_digits(self, advice: str = "The features are nearly dependent.") -> None:
        if shortfall := self.shortfall():
            warn(Message(f"Digits were lost: {shortfall}. ", advice), AccuracyWarning)


def _digits(error: float) -> int:
    return int(-math.log10(error)) if error < 1 else 0
