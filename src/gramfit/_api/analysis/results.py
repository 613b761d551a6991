"""The results of `influence` and `anova`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._core.analysis import residuals, terms
from ..._core.analysis.analysis import Analysis
from ..._core.inference.printing import Tabular, TextTable
from .. import checks


def per_row(values: np.ndarray, index: Any, names: Any = None) -> Any:
    """Values with a row for each of the data's, as a pandas series or frame if the data had an index."""
    if index is None:
        return values
    import pandas

    if values.ndim == 1:
        return pandas.Series(values, index, name=None if names is None else names[0], copy=False)
    return pandas.DataFrame(values, index, None if names is None else list(names), copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class Influence:
    """How much each row bears on a fit. Each measure is aligned with the data, and is NaN at a dropped row.

    The measures are pandas series if the data had a pandas index, and otherwise arrays.

    Attributes
    ----------
    leverage : array of shape (n_samples,)
        The diagonal of the hat matrix, with any absorbed or random effects. Where it is 1, the other measures are NaN.
    studentized : array of shape (n_samples,)
        The residual over its standard error, with the noise estimated without the row.
    cooks_distance, dffits : array of shape (n_samples,)
        How far leaving out the row moves all the fitted values, and its own.
    dfbetas : array of shape (n_samples, len(names))
        How far it moves each coefficient, in standard errors.
    names : ndarray of str
        The coefficients' names.
    """

    leverage: Any
    studentized: Any
    cooks_distance: Any
    dffits: Any
    dfbetas: Any
    names: np.ndarray

    @staticmethod
    def _of(analysis: Analysis, index: Any) -> "Influence":
        table = residuals.influence(analysis)
        names = np.array(analysis.estimate.names, object)
        measures = (per_row(values, index, [name]) for name, values in zip(table._fields[:4], table, strict=False))
        return Influence(*measures, per_row(table.dfbetas.T, index, names), names)  # type: ignore[call-arg]

    def to_frame(self) -> Any:
        """A pandas data frame with a column for each measure, and `dfbetas_<name>` for each coefficient."""
        import pandas

        columns = {name: getattr(self, name) for name in ("leverage", "studentized", "cooks_distance", "dffits")}
        changes = zip(self.names, np.asarray(self.dfbetas).T, strict=True)
        plain = {name: np.asarray(own) for name, own in columns.items()} | {f"dfbetas_{k}": own for k, own in changes}
        return pandas.DataFrame(plain, getattr(self.leverage, "index", None))

    def __repr__(self) -> str:
        return f"<Influence of {len(self.leverage):,} rows on {len(self.names):,} coefficients>"


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Tabular):
    """A test of each term of a fit. It prints as a table.

    Attributes
    ----------
    terms : ndarray of str
        The terms, in the model's order, without the intercept.
    sum_sq, df : ndarray
        The sum of squares that each term adds, and its number of independent features.
    f_statistic, p_value : ndarray
        The Wald test of each term under the fit's covariance. With classical errors it is the usual F test.
    residual_sum_sq, df_resid : float
        The residual sum of squares, and its degrees of freedom.
    kind : int
        The type of the sums of squares.
    """

    terms: np.ndarray
    sum_sq: np.ndarray
    df: np.ndarray
    f_statistic: np.ndarray
    p_value: np.ndarray
    residual_sum_sq: float
    df_resid: float
    kind: int
    _title: str = field(default="")

    @staticmethod
    def _of(analysis: Analysis, kind: int) -> "Anova":
        checks.integer("kind", kind, most=3)
        tests, estimate = terms.term_tests(analysis, kind), analysis.estimate
        df, statistics = np.array([test.df for test in tests]), np.array([test.f_statistic for test in tests])
        return Anova(
            terms=np.array([test.name for test in tests], object),
            sum_sq=np.array([test.sum_sq for test in tests]),
            df=df,
            f_statistic=statistics,
            p_value=np.array([test.p_value for test in tests]),
            residual_sum_sq=estimate.residual_norm**2,
            df_resid=estimate.df_resid,
            kind=kind,
            _title=f"Type {kind} analysis of variance for {estimate.target}, with {analysis.variance.kind} errors",
        )

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each term: `sum_sq`, `df`, `f_statistic` and `p_value`."""
        import pandas

        columns = {name: getattr(self, name) for name in ("sum_sq", "df", "f_statistic", "p_value")}
        return pandas.DataFrame(columns, self.terms)

    def _tables(self) -> list[TextTable]:
        rows = zip(self.terms, self.sum_sq, self.df, self.f_statistic, self.p_value, strict=True)
        cells = [
            ["", "sum sq", "df", "F", "P>F"],
            *([term, f"{squares:.6g}", f"{df:.4g}", f"{f:.4g}", f"{p:.3g}"] for term, squares, df, f, p in rows),
            ["residuals", f"{self.residual_sum_sq:.6g}", f"{round(self.df_resid, 3):,.15g}", "", ""],
        ]
        return [TextTable(self._title, cells)]
