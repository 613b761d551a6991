"""`Summary`: the table of a least-squares fit, for a terminal or a notebook."""

import math
from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._errors import listing, suggestion
from ..linalg.float_cholesky import LAPACK_SIZE
from .distributions import critical_value, f_p_value, t_p_value
from .estimate import Estimate, times
from .hypotheses import WaldTest, restrictions, wald_test
from .printing import Tabular, TextTable


@dataclass(frozen=True)
class Coefficient:
    """One row of a `Summary`.

    Attributes
    ----------
    name : str
        The coefficient's name.
    coef, std_err, t, p_value : float
        Its value, its standard error, their ratio and its two-sided p-value.
    conf_int : (float, float)
        Its confidence interval.
    """

    name: str
    coef: float
    std_err: float
    t: float
    p_value: float
    conf_int: tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Tabular):
    """Standard errors, tests and measures of fit for one target. It prints as a table, and `summary[name]` is a row.

    Attributes
    ----------
    names : ndarray of str
        The intercept, if the model has one, and then the features.
    coef, std_err, t, p_value : ndarray
        Each coefficient, its standard error, their ratio and its two-sided p-value. The last three are NaN for a
        coefficient that is not identified, or whose robust variance is zero by construction or negative.
    df : ndarray
        The degrees of freedom of each coefficient's t.
    conf_int : ndarray of shape (len(names), 2)
        The confidence interval of each coefficient.
    covariance : ndarray of shape (len(names), len(names))
        The covariance of the coefficients.
    r2, adj_r2 : float
        R², and R² adjusted for the degrees of freedom. Uncentred if there is no intercept, nor features that make one.
    r2_within : float
        The share of what the absorbed effects leave that the features explain. NaN if none are absorbed.
    absorbed : dict
        The number of levels of each absorbed factor.
    residual_std : float
        The root of the residual sum of squares over `df_resid`.
    f_statistic, f_p_value : float
        The test that all coefficients but the intercept are zero, under the chosen covariance.
    log_likelihood, aic, bic : float
        The Gaussian log-likelihood at its maximum, and the information criteria.
    n_samples, df_resid : float
        The number of observations, and that less the number of independent coefficients.
    level : float
        The confidence level.
    cov : str
        The kind of covariance.
    """

    names: np.ndarray
    coef: np.ndarray
    std_err: np.ndarray
    t: np.ndarray
    p_value: np.ndarray
    df: np.ndarray
    conf_int: np.ndarray
    covariance: np.ndarray
    r2: float
    adj_r2: float
    r2_within: float
    absorbed: dict[str, int]
    residual_std: float
    f_statistic: float
    f_p_value: float
    log_likelihood: float
    aic: float
    bic: float
    n_samples: float
    df_resid: float
    level: float
    cov: str
    estimate: InitVar[Estimate]  # no field, so that `asdict` gives only plain values
    _uses_t: bool
    _no_variance: tuple[str, ...]  # the names whose robust variance is zero by construction, or negative

    def __post_init__(self, estimate: Estimate) -> None:
        vars(self)["_estimate"] = estimate

    if TYPE_CHECKING:

        @property
        def _estimate(self) -> Estimate: ...

    def test(self, hypotheses: Any) -> WaldTest:
        """A Wald test of linear hypotheses together, with this summary's covariance.

        Parameters
        ----------
        hypotheses : str or (R, r)
            Equations in the coefficients' names, as in `"union = married, 2*educ = 1"`. An expression alone is tested
            against zero, and a name may be put in backticks. Or the arrays of `R @ coef = r`.

        Returns
        -------
        WaldTest
            Its `statistic`, which is an F, its `df` and its `p_value`.
        """
        R, r, _ = restrictions(hypotheses, self._estimate.names)
        return wald_test(self._estimate, R, r)

    def contrast(self, combinations: Any) -> "Summary":
        """Linear combinations of the coefficients, with their standard errors, tests and intervals.

        Parameters
        ----------
        combinations : str or (R, r)
            Expressions in the coefficients' names, as in `"a - b, 2 * c"`. Or arrays, for `R @ coef - r`.

        Returns
        -------
        Summary
            It has a row for each combination, under this summary's covariance and level.
        """
        estimate = self._estimate
        R, r, labels = restrictions(combinations, estimate.names)
        estimate.require_identified(R)
        derived = estimate.derived(labels, R @ estimate.coef - r, R @ estimate.root, "Contrasts")
        return summary_of(derived, self.level, self._uses_t)

    def __getitem__(self, name: str) -> Coefficient:
        names = self._estimate.names
        if names.count(name) != 1:
            hint = suggestion(name, names)
            raise KeyError(f"{'Several coefficients are' if name in names else 'No coefficient is'} {name!r}. {hint}")
        k = names.index(name)
        figures = (float(column[k]) for column in (self.coef, self.std_err, self.t, self.p_value))
        return Coefficient(name, *figures, tuple(self.conf_int[k].tolist()))  # type: ignore[call-arg, arg-type]

    def __contains__(self, name: object) -> bool:
        return name in self._estimate.names

    __iter__ = None  # it is no sequence, though it takes a subscript

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each name: `coef`, `std_err`, `t`, `p_value`, `lower` and `upper`."""
        import pandas

        columns = {name: getattr(self, name) for name in ("coef", "std_err", "t", "p_value")}
        return pandas.DataFrame(columns | {"lower": self.conf_int[:, 0], "upper": self.conf_int[:, 1]}, self.names)

    def _cov_label(self) -> str:
        names = self._estimate.variance.cluster_names
        if not names:
            return self.cov
        return f"{'' if self.cov == 'cluster' else f'{self.cov} '}by {', '.join(names)}"

    def _title(self) -> str:
        estimate, variance = self._estimate, self._estimate.variance
        errors, names = f"{self.cov} standard errors", ", ".join(variance.cluster_names)
        if variance.n_clusters:
            counts = " and ".join(f"{count:,}" for count in variance.n_clusters)
            errors += f" ({counts} clusters{f', by {names}' if names else ''})"
        if variance.time_name is not None:
            within = "" if variance.unit_name is None else f" within {variance.unit_name}"
            errors += f" (lags={variance.lags} of {variance.time_name}{within})"
        weights = "" if estimate.weights is None else f", weighted by {estimate.weights}"
        subject, errors = estimate.subject or estimate.method, "" if estimate.is_penalized else f", {errors}"
        return f"{subject} for {estimate.target}: {self.n_samples:,.15g} observations{errors}{weights}"

    def _table(self) -> list[list[str]]:
        ratio, tail = "t" if self._uses_t else "z", 50 * (1 - self.level)
        header = ["", "coef", "std err", ratio, f"P>|{ratio}|", f"[{tail:g}%", f"{100 - tail:g}%]"]
        columns = zip(self.names, self.coef, self.std_err, self.t, self.p_value, self.conf_int, strict=True)
        rows = [header] + [
            [name, f"{coef:.6g}", f"{error:.4g}", f"{t:.4g}", f"{p:.3g}", f"{low:.6g}", f"{high:.6g}"]
            for name, coef, error, t, p, (low, high) in columns
        ]
        if self._estimate.variance.sensitivities is not None:
            for row, cell in zip(rows, ["df", *(f"{df:.4g}" for df in self.df)], strict=True):
                row.insert(3, cell)
        return rows

    def _notes(self) -> list[str]:
        estimate, n_dimensions = self._estimate, len(self._estimate.variance.n_clusters)
        within = f", within {self.r2_within:.6g}" if self.absorbed else ""
        notes = [
            f"{'' if estimate.is_centered else 'Uncentred '}R-squared {self.r2:.6g}, adjusted {self.adj_r2:.6g}"
            f"{within}; residual std {self.residual_std:.6g} on {round(self.df_resid, 3):,.15g} degrees of freedom",
            f"F {self.f_statistic:.6g} (p {self.f_p_value:.3g}); "
            f"log-likelihood {self.log_likelihood:.7g}, AIC {self.aic:.7g}, BIC {self.bic:.7g}",
        ]
        if estimate.is_penalized:  # it has no F test of all its terms
            notes[1] = notes[1].partition("; ")[2]
        if self.absorbed:
            notes.append(f"Absorbed: {', '.join(f'{name} ({size:,} levels)' for name, size in estimate.absorbed)}")
        if estimate.subject is not None:  # the measures of fit are the model's
            notes = []
        if estimate.unidentified:
            names = [estimate.names[k] for k in estimate.unidentified]
            notes.append(f"Not separately identified (minimum-norm values shown): {listing(names, 5)}")
        if estimate.variance.is_clipped:
            notes.append("The covariance had negative eigenvalues, as few clusters may cause. They were set to 0")
        if self._no_variance:
            cause = "too few clusters inform them" if n_dimensions else "the rows that set them are fitted exactly"
            state = "its variance is zero or negative" if n_dimensions > 1 else "it is zero by construction"
            notes.append(f"No standard error, as {state} ({cause}): {listing(self._no_variance, 5)}")
        return [*notes, *estimate.notes]

    def _tables(self) -> list[TextTable]:
        return [TextTable(self._title(), self._table(), self._notes())]


def summary_of(estimate: Estimate, level: float, uses_t: bool) -> Summary:
    """The table of an estimate, with p-values and intervals from Student's t or else the normal distribution."""
    variance, count, df_resid, norm = estimate.variance, estimate.count, estimate.df_resid, estimate.residual_norm
    names = np.array(estimate.names, dtype=object)
    coef = estimate.coef.copy()
    tail = (1 - level) / 2
    # In extreme units a standard error is a number though its square is not.
    scales = np.ldexp(1.0, np.frexp(abs(estimate.root).max(axis=1, initial=0.0))[1])
    root, is_unidentified = estimate.root / scales[:, None], np.isin(np.arange(len(coef)), estimate.unidentified)
    weighted = times(root, variance.matrix)
    # A small product is not worth waking the threads of BLAS, which then spin through the next pass.
    covariance = np.einsum("ik,jk->ij", weighted, root) if len(root) < LAPACK_SIZE else weighted @ root.T
    has_no_variance = (covariance.diagonal() < (times(root, variance.floor) * root).sum(axis=1)) & ~is_unidentified
    covariance[is_unidentified | has_no_variance] = covariance[:, is_unidentified | has_no_variance] = math.nan
    std_err = np.sqrt(np.maximum(covariance.diagonal(), 0.0)) * scales
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        t = np.where((coef == 0) & (std_err == 0), 0.0, coef / std_err)
        covariance = covariance * scales * scales[:, None]
    df = variance.df_of_each(root)
    df_of_t = (variance.df if variance.sensitivities is None else df) if uses_t else None
    half = std_err * critical_value(tail, df_of_t)
    log_likelihood = -count / 2 * (math.log(2 * math.pi / count) + 2 * math.log(norm) + 1) if norm else math.inf
    log_likelihood, n_parameters = estimate.likelihood or (log_likelihood + estimate.log_weight / 2, count - df_resid)
    return Summary(
        names=names,
        coef=coef,
        std_err=std_err,
        t=t,
        p_value=t_p_value(t, df_of_t),
        df=df,
        conf_int=np.column_stack([coef - half, coef + half]),
        covariance=covariance,
        r2=estimate.r2,
        adj_r2=1 - estimate.unexplained * (count - estimate.is_centered) / df_resid,
        r2_within=estimate.r2_within,
        absorbed=dict(estimate.absorbed),
        residual_std=norm / math.sqrt(df_resid),
        f_statistic=estimate.f_statistic,
        f_p_value=f_p_value(estimate.f_statistic, estimate.n_tested, variance.df),
        log_likelihood=log_likelihood,
        aic=2 * n_parameters - 2 * log_likelihood,
        bic=math.log(count) * n_parameters - 2 * log_likelihood,
        n_samples=count,
        df_resid=df_resid,
        level=level,
        cov=variance.kind,
        estimate=estimate,
        _uses_t=bool(uses_t),
        _no_variance=tuple(names[has_no_variance]),
    )
