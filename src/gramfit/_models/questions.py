"""`AnalysedRegressor`: the questions after a fit, which `LinearRegression` answers as a fit by `ols` does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._api import covariance
from .._api.analysis import asking
from .._api.analysis.named import NamedResults
from .._api.analysis.results import Anova, Influence, per_row
from .._core.analysis import margins, terms
from .._core.analysis.bootstrap import Bootstrap
from .._core.analysis.diagnostics import Diagnostic, diagnostics
from .._core.inference.summary import Summary
from .._sources import targets_of
from .._sources.pairing import index_of
from .inference import InferringRegressor


class AnalysedRegressor(NamedResults, InferringRegressor):
    """A model keeps no rows, so the methods that need them take `X, y, sample_weight` again.

    Where a method takes `**errors`, those are the keywords of `summary` from `cov` on, and its `target`.
    """

    def _default_summary(self) -> Summary:
        try:
            return self.summary()
        except ValueError as error:
            raise AttributeError(str(error)) from None

    def fitted(self, X: Any) -> Any:
        """The predictions, with the index of X if it is a pandas frame.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit`.

        Returns
        -------
        array, series or data frame
            A value for each row and target.
        """
        return self._per_row(np.asarray(self.predict(X)), X)

    def residuals(self, X: Any, y: Any) -> Any:
        """The targets less the predictions, with the index of X if it is a pandas frame.

        Parameters
        ----------
        X, y : arrays or data frames
            The training rows, or any others.

        Returns
        -------
        array, series or data frame
            A value for each row and target.
        """
        self._later_rows(X, y, None)
        predicted = np.asarray(self.predict(X))
        return self._per_row(np.asarray(targets_of(X, y)[0], np.float64).reshape(predicted.shape) - predicted, X)

    def _per_row(self, values: np.ndarray, X: Any) -> Any:
        names = self._fitted.solution.targets.names
        return per_row(values, index_of(X), names)

    def influence(self, X: Any, y: Any, sample_weight: Any = None, *, target: int | str | None = None) -> Influence:
        """Each row's leverage, studentized residual, Cook's distance, DFFITS and DFBETAS, from one pass.

        Parameters
        ----------
        X, y, sample_weight : arrays or data frames
            The training rows again.
        target : int or str, optional
            Which target, if there are several.

        Returns
        -------
        Influence
            The measures, which are NaN at rows of weight 0.
        """
        analysis = self._analysis("influence", (X, y, sample_weight), target=target)
        return Influence._of(analysis, index_of(X))

    def vif(self) -> dict[str, float]:
        """The generalised variance inflation factor of each term, as R's `car` has it.

        Returns
        -------
        dict
            For a term of one feature it is the usual VIF.
        """
        return terms.variance_inflation(self._analysis("vif", None, target=0))

    def anova(self, X: Any = None, y: Any = None, sample_weight: Any = None, *, kind: int = 2, **errors: Any) -> Anova:
        """A test of each term.

        Parameters
        ----------
        X, y, sample_weight : arrays or data frames, optional
            The training rows again, which only robust errors need.
        kind : {1, 2, 3}, default=2
            Test each term after those before it, after all that do not contain it, or after all the others.
        **errors
            The covariance and the target, as in `summary`.

        Returns
        -------
        Anova
            It prints as a table.
        """
        if isinstance(X, int) and y is None:  # as a fit by `ols` takes it
            kind, X = X, None
        return Anova._of(self._analysis("anova", None if X is None else (X, y, sample_weight), **errors), kind)

    def diagnostics(
        self, X: Any, y: Any, sample_weight: Any = None, *, target: int | str | None = None
    ) -> dict[str, Diagnostic]:
        """The usual tests of the residuals.

        Parameters
        ----------
        X, y, sample_weight : arrays or data frames
            The training rows again.
        target : int or str, optional
            Which target, if there are several.

        Returns
        -------
        dict
            `"breusch_pagan"`, `"jarque_bera"` and `"durbin_watson"`. Each has a `statistic` and a `p_value`.
        """
        return diagnostics(self._analysis("diagnostics", (X, y, sample_weight), target=target))

    def means(
        self,
        column: str | None,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        pairwise: bool = False,
        level: float = 0.95,
        **errors: Any,
    ) -> Summary:
        """Marginal means: the mean prediction over the rows, with all of them set to each level of a column.

        Parameters
        ----------
        column : str or None
            A category, or a column that `at` gives values for.
        X, y, sample_weight : arrays or data frames
            The training rows again.
        at : dict, optional
            A value, or a list of them, to set each of some columns to.
        pairwise : bool, default=False
            Give the difference of each pair of means. The p-values are not adjusted for their number.
        level : float, default=0.95
            The confidence level.
        **errors
            The covariance and the target, as in `summary`.

        Returns
        -------
        Summary
            A row for each mean or pair.
        """
        at = asking.settings(at, level, pairwise)
        return margins.means(self._analysis("means", (X, y, sample_weight), **errors), column, at, pairwise, level)

    def slopes(
        self,
        column: str,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        **errors: Any,
    ) -> Summary:
        """Average marginal effects: the mean derivative of the prediction in a column, through every term that has it.

        Parameters
        ----------
        column : str
            For a category, the result is the mean change from its first level to each other.
        X, y, sample_weight : arrays or data frames
            The training rows again.
        by : a column's name or array of shape (n_samples,), optional
            The groups within which to average.
        at : dict, optional
            A value to set each of some columns to.
        level : float, default=0.95
            The confidence level.
        **errors
            The covariance and the target, as in `summary`.

        Returns
        -------
        Summary
            A row for each slope.
        """
        at, beside = asking.settings(at, level), [] if by is None else [by]
        analysis = self._analysis("slopes", (X, y, sample_weight), beside, **errors)
        groups = covariance.factors_of(beside, X, self._later_rows(X, y, sample_weight, *beside)) if beside else [None]
        return margins.slopes(analysis, column, groups[0], at, level)

    def bootstrap(
        self,
        hypothesis: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any,
        draws: int = 9999,
        random_state: Any = None,
        level: float = 0.95,
        target: int | str | None = None,
    ) -> Bootstrap:
        """The wild cluster bootstrap of one hypothesis, with the null imposed and random signs.

        Parameters
        ----------
        hypothesis : str or (R, r)
            One equation, as in `"treated = 0"`.
        X, y, sample_weight : arrays or data frames
            The training rows again.
        groups : array of shape (n_samples,) or a column's name
            Each row's cluster.
        draws : int, default=9999
            If the clusters have no more choices of signs than this, each is tried once.
        random_state : int or Generator, optional
            The source of the signs.
        level : float, default=0.95
            The confidence level.
        target : int or str, optional
            Which target, if there are several.

        Returns
        -------
        Bootstrap
            Its `p_value` and `conf_int`.
        """
        analysis = self._analysis("bootstrap", (X, y, sample_weight), cov="cluster", groups=groups, target=target)
        return asking.bootstrap(analysis, hypothesis, draws, level, random_state)
