"""The intervals and tables of an estimator's least-squares fit: from its sums, and for robust errors its rows."""

import dataclasses
import math
from typing import Any

import numpy as np

from ..._errors import AccuracyWarning, warn
from ..data.double_double import DoubleDouble
from ..fits.predicting import predict
from ..inference.covariance import ESTIMATORS, variances
from ..inference.covariance.base import CovarianceOptions
from ..inference.distributions import critical_value
from ..inference.fit_rows import FitRows
from ..inference.summary import Summary, summary_of
from ..inference.target_fit import Regressors, TargetFit
from ..passes.rows import Rows
from ..solve.combinations import target_column
from ..solve.fit import Fit
from ..solve.posterior import DensePosterior
from ..solve.solver import NormalEquations
from .analysis import Analysis

_MOST_COVARIANCE_ERROR = 1e-6  # beyond it, a table would print wrong digits


class Uncertainty:
    """The uncertainty of a `LeastSquares` fit, whose weights are read as "precision" or "frequency".

    `purpose` names the caller's method in messages, and a summary will be for the given `target`.
    """

    def __init__(self, fit: Fit, purpose: str, weights: str = "precision", target: int = 0) -> None:
        self._fit, self._weights, self._target = fit, weights, target
        whole = fit.gram_for(purpose)
        self._gram = gram = whole if whole.targets.count == 1 else whole.of_targets(np.array([target]))
        if fit.results["held_positive"]:
            raise ValueError(
                f"{purpose} is not valid for coefficients that were held positive, bounded or constrained."
            )
        self._equations = equations = NormalEquations(gram, fit.results["has_intercept"], skips_redundant=True)
        self._count = (gram.weight if weights == "frequency" else gram.count) / gram.mean_decay
        if self._count <= equations.factor.rank:
            raise ValueError(
                f"{purpose} needs more observations than independent coefficients, to estimate the noise; "
                f"there are {self._count:g} and {equations.factor.rank}."
            )
        if equations.quality(covariance=True).covariance > _MOST_COVARIANCE_ERROR:
            warn("The features are so nearly dependent that standard errors have under six digits.", AccuracyWarning)
        self._rss = gram.weight / np.atleast_1d(fit.results["noise_precision"])

    def interval(
        self, rows: Rows, tail: float, kind: str, n_threads: int | None, weights: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of the classical interval at new rows, whose precisions are `weights`."""
        solution, posterior = self._fit.solution, DensePosterior.of(*self._equations.covariance_roots())
        is_noisy, df_resid = kind == "observation", self._count - self._equations.factor.rank
        out = predict(rows, solution, n_threads, posterior, 1.0, float(is_noisy and weights is None))
        std = np.sqrt(out[-1:] ** 2 + 1 / weights) if is_noisy and weights is not None else out[-1:]
        half = std * (critical_value(tail, df_resid) * np.sqrt(self._rss / self._gram.mean_decay / df_resid))[:, None]
        return solution.targets.shaped(out[:-1] - half).T, solution.targets.shaped(out[:-1] + half).T

    def _target_fit(self) -> TargetFit:
        """The model's own solution, which a second reading of the rows may have made better than its sums."""
        gram, position, size = self._gram, self._target, self._gram.layout.size
        target, gain = target_column(gram, 0), gram.scaling.gain[size]
        residual = target - DoubleDouble.of(np.append(self._fit.solution.factors[position] * gain, 0.0)[:, None])
        # The constant's factor was rounded together with y's offset; the residuals' own mean restores its digits.
        drift = (gram.augmented[:1] @ residual).rounded[0, 0] / gram.weight
        if abs(drift) <= np.spacing(abs(target.rounded[0, 0])):
            residual[0] = residual[0] - drift
        name = gram.targets.names[0] if gram.targets.names else f"y{position or ''}"
        rss = (math.sqrt(self._rss[position]) * gain) ** 2
        return TargetFit(Regressors.of(self._equations), name, target, residual, gain, rss, self._count)

    def analysis(
        self, options: CovarianceOptions, rows: Rows | None, use_t: bool | None, n_threads: int | None
    ) -> Analysis:
        """The fit with its figures, and with any rows that the caller passed again. Robust errors need those."""
        fit = self._target_fit()
        fit_rows = None
        own = np.array([self._target])
        if rows is not None:
            if rows.targets.count != len(self._rss):
                raise ValueError(f"y has {rows.targets.count} column(s), but {len(self._rss)} were fitted.")
            fit_rows = FitRows(lambda: (block.of_targets(own) for block in rows.blocks()), self._gram, None, n_threads)
        [variance] = variances([fit], options, fit_rows, are_checked=True)
        shown = fit.regressors.shown
        estimate = fit.estimate(variance)
        estimate = dataclasses.replace(
            estimate,
            coef=self._fit.solution.coefficients[self._target, shown],
            log_weight=estimate.log_weight if self._weights == "precision" else 0.0,
            unidentified=tuple(np.flatnonzero(self._equations.unidentified()[shown]).tolist()),
            weights=self._weights_name(),
        )
        uses_t = ESTIMATORS[options.kind].prefers_t if use_t is None else use_t
        n_rows = 0 if rows is None else rows.n_rows
        return Analysis(fit, estimate, variance, options, uses_t, self._gram.expansion, fit_rows, n_rows)

    def summary(self) -> Summary:
        """The table with classical errors."""
        return summary_of(self.analysis(CovarianceOptions(), None, True, None).estimate, 0.95, True)

    def _weights_name(self) -> str | None:
        """What to call the weights, or None if all were 1. The sums do not know their column."""
        if self._gram.log_weight == 0 and math.isclose(self._gram.weight, self._gram.count):
            return None
        return "sample_weight as frequencies" if self._weights == "frequency" else "sample_weight"
