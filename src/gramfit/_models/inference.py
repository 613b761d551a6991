"""What least squares knows about its own uncertainty."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._api import checks, covariance
from .._core.analysis.analysis import Analysis
from .._core.analysis.uncertainty import Uncertainty
from .._core.inference.clustering import Clustering
from .._core.inference.covariance.base import CovarianceOptions
from .._core.inference.summary import Summary, summary_of
from .._core.passes.rows import Rows
from .._core.solve.solver import NormalEquations
from .._sources.arrays import weight_column
from .._sources.naming import column_of
from .._sources.pairing import shared_index
from .base import MomentsRegressor


class InferringRegressor(MomentsRegressor):
    """Standard errors and intervals, from the sums and, for robust errors, from rows that the caller passes again."""

    @property
    def condition_(self) -> float:
        """The condition number of the independent features, centred and scaled to unit variance."""
        if self._fitted.gram is None and not self._fitted.is_brief:
            return math.inf
        return NormalEquations(
            next(self.moments_._gram.batches())[1], self._fitted.results["has_intercept"]
        ).condition()

    def predict_interval(
        self,
        X: Any,
        *,
        level: float = 0.95,
        kind: str = "observation",
        weights: str = "precision",
        sample_weight: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The classical prediction or confidence interval at each row.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit`.
        level : float, default=0.95
            The probability that the interval holds.
        kind : {"observation", "mean"}, default="observation"
            The interval for a new observation, or for the mean, which leaves out the noise.
        weights : {"precision", "frequency"}, default="precision"
            Read the training weights as precisions, as statsmodels' WLS does, or as counts of rows.
        sample_weight : float, array of shape (n_samples,) or a column's name, optional
            The new observations' precisions, on the scale of the training weights. By default 1.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The ends of the interval.
        """
        checks.choice("kind", kind, checks.INTERVAL_KINDS)
        checks.choice("weights", weights, checks.WEIGHT_KINDS)
        tail = checks.tail_probability(level)
        rows = self._query_rows(X)
        precisions = None if sample_weight is None else _precisions(column_of(X, "sample_weight", sample_weight), rows)
        uncertainty = Uncertainty(self._fitted, "predict_interval", weights)
        return uncertainty.interval(rows, tail, kind, self._threads, precisions)

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov: str = "classical",
        groups: Any = None,
        lags: int | None = None,
        time: Any = None,
        unit: Any = None,
        level: float = 0.95,
        target: int | str | None = None,
        weights: str = "precision",
        use_t: bool | None = None,
    ) -> Summary:
        """Standard errors, tests and measures of fit, with statsmodels' conventions.

        Parameters
        ----------
        X, y, sample_weight : arrays or data frames, optional
            The training rows again. The model keeps none, and every covariance but the classical one needs them.
        cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "CR3", "HAC", "DK"}, default="classical"
            The kind of standard errors. `"CR3"` is the cluster jackknife, `"HAC"` is Newey and West's, and `"DK"` is
            Driscoll and Kraay's.
        groups : array of shape (n_samples,), a column's name, or a list of up to three of either, optional
            Each row's cluster, for `"cluster"`, in one dimension or several, or for `"CR3"`.
        lags : int, optional
            The longest lag, for `"HAC"` and `"DK"`.
        time, unit : array of shape (n_samples,) or a column's name, optional
            Each row's period and unit. `"DK"` needs the period. Without either, `"HAC"` takes rows in time order.
        level : float, default=0.95
            The confidence level.
        target : int or str, optional
            Which target, if there are several.
        weights : {"precision", "frequency"}, default="precision"
            Read the weights as precisions, as statsmodels' WLS does, or as counts of rows.
        use_t : bool, optional
            Take p-values and intervals from Student's t, not the normal distribution. By default t is used for
            classical errors, and with G - 1 degrees of freedom for clustered ones. False gives statsmodels' for those.

        Returns
        -------
        Summary
            Arrays with the intercept first, and scalars. It prints as a table.
        """
        checks.tail_probability(level)
        errors = {"cov": cov, "groups": groups, "lags": lags, "time": time, "unit": unit}
        given = None if cov == "classical" else (X, y, sample_weight)
        analysis = self._analysis("summary", given, **errors, target=target, weights=weights, use_t=use_t)
        return summary_of(analysis.estimate, level, analysis.uses_t)

    def _analysis(
        self,
        purpose: str,
        given: tuple[Any, Any, Any] | None,
        beside: Sequence[Any] = (),
        *,
        cov: Any = "classical",
        groups: Any = None,
        lags: Any = None,
        time: Any = None,
        unit: Any = None,
        target: int | str | None = None,
        weights: str = "precision",
        use_t: bool | None = None,
    ) -> Analysis:
        """One target's analysis, with the rows that were `given` again. X may have the columns `beside` its inputs."""
        X, y, sample_weight = given or (None, None, None)
        estimator = covariance.estimator_of(cov, "groups", groups, lags, time, unit)
        if estimator.needs_rows and (X is None or y is None):
            raise ValueError(
                f"{cov} errors need the training rows, which a model does not keep: {purpose}(X, y, cov={cov!r})."
            )
        if weights == "frequency" and not estimator.takes_counts:
            raise ValueError(f'{cov} errors need one row per time step, so they cannot take weights="frequency".')
        checks.choice("weights", weights, checks.WEIGHT_KINDS)
        checks.flag("use_t", True if use_t is None else use_t)
        targets = self._fitted.gram_for(purpose).targets
        position = checks.target_position(target, targets.names, targets.count)
        uncertainty = Uncertainty(self._fitted, purpose, weights, position)
        if given is None:
            return uncertainty.analysis(CovarianceOptions(cov), None, use_t, None)
        clusters = [] if groups is None else covariance.dimensions_in(groups, X)
        rows = self._later_rows(X, y, sample_weight, *clusters, time, unit, *beside)
        checks.integer("lags", lags, least=0, most=rows.n_rows, optional=True)
        clustering = Clustering(covariance.factors_of(clusters, X, rows), rows.has_weight()) if clusters else None
        time, unit = (None if keys is None else covariance.factors_of([keys], X, rows)[0] for keys in (time, unit))
        options = CovarianceOptions(cov, clustering, int(lags or 0), False, weights == "frequency", time, unit)
        return uncertainty.analysis(options, rows, use_t, self._threads)


def _precisions(sample_weight: Any, rows: Rows) -> np.ndarray:
    shared_index(rows.index, sample_weight=sample_weight)
    values = checks.finite_array("sample_weight", weight_column(sample_weight, rows.n_rows).column(0))
    for row in np.flatnonzero(values <= 0)[:1]:
        raise ValueError(f"sample_weight must be above 0 for an interval, but it is {values[row]} at row {row}.")
    return values
