"""`OLSFit`: what `ols` returns."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.analysis.analysis import Analysis
from ..._core.inference.summary import Summary, summary_of
from ..._core.ols.fit import Fitted, tables
from ..._errors import Message
from ..._storage import Stored
from ..._storage.ols import read_ols, save_ols
from .. import checks
from ..covariance import StandardErrors
from . import reading
from .fit_data import FitData
from .shared import FormulaFit


class OLSFit(FormulaFit):
    """A fit by `ols`. It prints as a table for each target, and `fit[name]` is one row of that.

    It refers to the data that it was given, and checks that it has not changed. Saving and pickling leave that out.

    Attributes
    ----------
    formula : str
        As it was given.
    targets : tuple of str
        The left-hand sides.
    n_samples, n_dropped : int
        The rows that were fitted, and those left out: for a missing value, a weight of 0, or being a singleton.
    dropped_features : tuple of str
        The features and instruments that the effects or earlier features explain.
    first_stage_f : dict
        For each instrumented column, the F statistic of the instruments, with the fit's kind of covariance.
    """

    def __init__(self, formula: str, fitted: Fitted, source: FitData | None = None) -> None:
        super().__init__(formula, fitted, source)
        instrumented = (estimate.target for estimate in fitted.first_stages)
        self.first_stage_f = dict(zip(instrumented, fitted.first_stage_f.tolist(), strict=True))

    @functools.cached_property
    def effects(self) -> dict[str, dict[Any, Any]]:
        """For each absorbed factor, a mapping from its levels to their effects: an array, if there are several targets.

        The factor with most levels holds the constant. Any other has 0 at the first level of each connected set.
        Slopes are named as in `"id[[t]]"`.
        """
        predictor = self._fitted.predictor
        return {predictor.label(k): predictor.mapping(k) for k in range(len(predictor.effects))}

    @functools.cached_property
    def first_stage(self) -> dict[str, Summary]:
        """For each instrumented column, its regression on the instruments and the other features."""
        return {estimate.target: summary_of(estimate, 0.95, True) for estimate in self._fitted.first_stages}

    def _analyses(self, source: FitData) -> list[Analysis]:
        return [source.analysis(*each) for each in enumerate(self._fitted.estimates)]

    def _new_analyses(self, source: FitData) -> list[Analysis]:
        estimates = tables(source.solved, source.design, source.options(source.request.errors)).estimates
        return [source.analysis(*each) for each in enumerate(estimates)]

    def summary(
        self,
        *,
        cov: str | None = None,
        cluster: str | Sequence[str] | None = None,
        lags: int | None = None,
        time: str | None = None,
        unit: str | None = None,
        level: float = 0.95,
        target: int | str | None = None,
        data: Any = None,
    ) -> Summary:
        """Coefficients, standard errors, tests and measures of fit.

        Parameters
        ----------
        cov, cluster, lags, time, unit : optional
            Other standard errors than the fit's, as in `ols`. They take one pass, and absorb nothing again.
        level : float, default=0.95
            The confidence level.
        target : int or str, optional
            Which target, if there are several.
        data : as in `ols`, optional
            The rows that were fitted. Only a fit that was loaded or unpickled needs them, and only for other errors.

        Returns
        -------
        Summary
            It prints as a table.
        """
        checks.tail_probability(level)
        position = self._position(target)
        if all(each is None for each in (cov, cluster, lags, time, unit)):
            return summary_of(self._fitted.estimates[position], level, True)
        if cov in ("cluster", "CR3") and cluster is None:
            cluster = list(self._fitted.estimates[0].variance.cluster_names) or None
        errors = StandardErrors.of(cov or "classical", cluster, lags, time, unit)
        source, _ = self._rows(data)
        with reading.naming_the_file(source.rows):
            figures = tables(source.solved, source.design, source.options(errors), are_checked=True)
        return summary_of(figures.estimates[position], level, True)

    def _error_roots(self, subject: Any) -> list[np.ndarray]:
        predictor = self._fitted.predictor
        if predictor.effects:
            raise ValueError(
                Message(subject, " is not available with absorbed effects, whose own errors a fit does not have.")
            )
        if predictor.whitening is None:
            raise ValueError(Message(subject, " needs a covariance that this fit was saved without. Fit it again."))
        return [predictor.error_root(k, each.variance.matrix) for k, each in enumerate(self._fitted.estimates)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to a file that `gramfit.load` reads. It holds every level's key and effect, and no row.

        Parameters
        ----------
        path : str or path
            The file. It appears whole or not at all.
        """
        save_ols(path, self.formula, self._fitted, self._targets)

    @classmethod
    def _restored(cls, stored: Stored) -> "OLSFit":
        return cls(*read_ols(stored))
