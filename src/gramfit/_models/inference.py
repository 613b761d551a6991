"""What least squares knows about its own uncertainty."""

from .._core.solver import NormalEquations
from .base import MomentsRegressor


class InferringRegressor(MomentsRegressor):
    @property
    def condition_(self) -> float:
        """The condition number of the independent features, centred and scaled as they were solved."""
        return NormalEquations(self._sums_for("condition_"), self.fit_intercept).condition()
