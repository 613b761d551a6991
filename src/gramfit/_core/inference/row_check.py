"""`RowCheck`: whether the rows of a later pass are those that were fitted."""

import math

import numpy as np

from ..solve.combinations import rounding_of
from .target_fit import TargetFit

_SAME_RESIDUALS = 1e-8  # of their norm: how closely the rows must repeat it
_SAME_TARGET = 1e-9  # the same, against the target's norm, for a fit that is nearly exact


class RowCheck:
    """Compares the rows' count, total weight and residual sum of squares with the fit's."""

    def __init__(self, fit: TargetFit) -> None:
        self._fit = fit
        self._count = 0
        self._weight = self._rss = 0.0

    def add(self, residuals: np.ndarray, weights: np.ndarray | float) -> None:
        is_weighted = isinstance(weights, np.ndarray)
        self._count += len(residuals)
        self._weight += float(np.sum(weights)) if is_weighted else len(residuals)
        self._rss += float(np.einsum("r,r", weights * residuals if is_weighted else residuals, residuals))

    def require_fitted_rows(self) -> None:
        fit, gram = self._fit, self._fit.regressors.gram
        rounding = _SAME_TARGET * float(np.abs(fit.target.rounded[1:, 0]) @ gram.norms[1:])
        rounding += float(rounding_of(gram, fit.residual)[0]) ** 2 / (math.sqrt(fit.rss) or math.inf)  # of the sums
        is_same_fit = math.isclose(math.sqrt(self._rss), math.sqrt(fit.rss), rel_tol=_SAME_RESIDUALS, abs_tol=rounding)
        if self._count != gram.n_samples or not math.isclose(self._weight, gram.weight) or not is_same_fit:
            raise ValueError(
                "The rows have changed since the fit, or are not the same X, y and sample_weight that the model was "
                f"fitted to. It saw {gram.n_samples:,} rows of total weight {gram.weight:.7g} and a residual sum of "
                f"squares of {fit.rss / fit.gain / fit.gain:.7g}; these have {self._count:,}, {self._weight:.7g} and "
                f"{self._rss / fit.gain / fit.gain:.7g}."
            )
