"""`Summary`: the table of a least-squares fit, for a terminal or a notebook."""

import html
from dataclasses import dataclass

import numpy as np

from ..._errors import listing


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a column's name cannot move the cursor."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Standard errors, tests and measures of fit for one target. It prints as a table.

    Attributes
    ----------
    names : ndarray of str
        The intercept, if the model has one, and then the features.
    coef, std_err, t, p_value : ndarray
        Each coefficient, its standard error, their ratio and its two-sided p-value. The last three are NaN for a
        coefficient that is not identified, or whose robust variance is zero by construction.
    conf_int : ndarray of shape (len(names), 2)
        The confidence interval of each coefficient.
    covariance : ndarray of shape (len(names), len(names))
        The covariance of the coefficients.
    r2, adj_r2 : float
        R², and R² adjusted for the degrees of freedom. Uncentred if there is no intercept, nor features that make one.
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
    conf_int: np.ndarray
    covariance: np.ndarray
    r2: float
    adj_r2: float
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
    _target: str
    _uses_t: bool
    _dependent: tuple[str, ...]
    _void: tuple[str, ...] = ()  # whose robust variance is zero by construction
    _is_centered: bool = True
    _n_clusters: int | None = None

    def _title(self) -> str:
        errors = f"{self.cov} standard errors" + (f" ({self._n_clusters:,} clusters)" if self._n_clusters else "")
        return f"Least squares for {self._target}: {self.n_samples:,.15g} observations, {errors}"

    def _table(self) -> list[list[str]]:
        ratio, tail = "t" if self._uses_t else "z", 50 * (1 - self.level)
        header = ["", "coef", "std err", ratio, f"P>|{ratio}|", f"[{tail:g}%", f"{100 - tail:g}%]"]
        columns = zip(self.names, self.coef, self.std_err, self.t, self.p_value, self.conf_int, strict=True)
        return [header] + [
            [name, f"{coef:.6g}", f"{error:.4g}", f"{t:.4g}", f"{p:.3g}", f"{low:.6g}", f"{high:.6g}"]
            for name, coef, error, t, p, (low, high) in columns
        ]

    def _notes(self) -> list[str]:
        notes = [
            f"{'' if self._is_centered else 'Uncentred '}R-squared {self.r2:.6g}, adjusted {self.adj_r2:.6g}; "
            f"residual std {self.residual_std:.6g} on {self.df_resid:,.15g} degrees of freedom",
            f"F {self.f_statistic:.6g} (p {self.f_p_value:.3g}); "
            f"log-likelihood {self.log_likelihood:.7g}, AIC {self.aic:.7g}, BIC {self.bic:.7g}",
        ]
        if self._dependent:
            notes.append(f"Not separately identified (minimum-norm values shown): {listing(self._dependent, 5)}")
        if self._void:
            cause = "too few clusters inform them" if self._n_clusters else "the rows that set them are fitted exactly"
            notes.append(f"No standard error, as it is zero by construction ({cause}): {listing(self._void, 5)}")
        return notes

    def __repr__(self) -> str:
        table = [[printable(cell) for cell in row] for row in self._table()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *(c.rjust(width) for c, width in zip(cells, widths[1:], strict=True))])
            for name, *cells in table
        ]
        rule = "-" * len(lines[0])
        return "\n".join(
            [printable(self._title()), "", lines[0], rule, *lines[1:], rule, *map(printable, self._notes())]
        )

    def _repr_html_(self) -> str:
        def cells(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        header, *rows = self._table()
        body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in rows)
        # The classes keep MathJax from reading a name with dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{cells("caption", [self._title()])}'
            f"<thead><tr>{cells('th', header)}</tr></thead><tbody>{body}</tbody></table>"
            f"{cells('p', self._notes())}</div>"
        )
