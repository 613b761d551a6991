"""`PosteriorSummary`: the table of a Bayesian fit."""

from dataclasses import dataclass

import numpy as np

from ..solve.fit import Fit
from .distributions import critical_value
from .printing import Tabular, TextTable


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorSummary(Tabular):
    """Each coefficient's Gaussian posterior, given the two precisions. It prints as a table.

    Attributes
    ----------
    names : ndarray of str
        The intercept, if the model has one, and then the features.
    coef, std : ndarray
        The posterior mean and standard deviation of each coefficient.
    interval : ndarray of shape (len(names), 2)
        The central credible interval of each.
    prior_precision, noise_precision, log_evidence : float
        As the model has them.
    level : float
        The probability that each interval holds.
    """

    names: np.ndarray
    coef: np.ndarray
    std: np.ndarray
    interval: np.ndarray
    prior_precision: float
    noise_precision: float
    log_evidence: float
    level: float

    @staticmethod
    def _of(fit: Fit, std: np.ndarray, level: float) -> "PosteriorSummary":
        shown = slice(int(std[0] == 0), None)  # only an intercept that is not fitted is certain
        names = np.array(["intercept", *fit.solution.expansion.feature_names], object)[shown]
        coef, std = fit.solution.coefficients[0, shown].copy(), std[shown]
        interval = coef[:, None] + np.outer(std, [-1, 1]) * critical_value((1 - level) / 2)
        results = {key: fit.result(key) for key in fit.results}
        return PosteriorSummary(names, coef, std, interval, level=level, **results)

    def _tables(self) -> list[TextTable]:
        tail = 50 * (1 - self.level)
        table = [["", "mean", "std", f"[{tail:g}%", f"{100 - tail:g}%]"]]
        for name, *values in zip(self.names, self.coef, self.std, *self.interval.T, strict=True):
            table.append([name, *(f"{value:.6g}" for value in values)])
        figures = (
            f"prior std {self.prior_precision**-0.5:.6g} (precision {self.prior_precision:.6g}); "
            f"noise std {self.noise_precision**-0.5:.6g} (precision {self.noise_precision:.6g}); "
            f"log evidence {self.log_evidence:.7g}"
        )
        return [TextTable("Posterior of the coefficients", table, [figures])]
