"""Tests of a fit's residuals and of its instruments."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from ..data.double_double import DoubleDouble
from ..inference.covariance import variances
from ..inference.distributions import chi_squared_p_value, f_p_value, t_p_value
from ..inference.target_fit import Regressors, complement, fit_of
from ..linalg import symmetric
from ..solve.combinations import products
from .analysis import Analysis


@dataclass(frozen=True, repr=False)
class Diagnostic:
    """The result of one test of a fit.

    Attributes
    ----------
    statistic, p_value : float
        The statistic, and the probability of one as extreme if the model holds.
    """

    statistic: float
    p_value: float

    def __repr__(self) -> str:
        return f"Diagnostic(statistic={self.statistic:.6g}, p_value={self.p_value:.3g})"


def _chi_squared(statistic: float, df: int) -> Diagnostic:
    return Diagnostic(float(statistic), chi_squared_p_value(statistic, df) if df else math.nan)


class _ResidualSums:
    """What the three tests of the residuals need, added up a batch at a time."""

    def __init__(self, rank: int, scale: float) -> None:
        self._scale = scale  # the residuals' root mean square
        self.powers = np.zeros(5)
        self.auxiliary = np.zeros((rank + 2, rank + 2))  # the Gram of 1, the regressors and the squared residual
        self.differences = np.zeros((rank + 1, rank + 1))  # the Gram of the steps of the residual and the regressors
        self.bends = 0.0  # the regressors' sum of squares after the matrix of Durbin and Watson's numerator
        self._last_row: np.ndarray | None = None
        self._last_step = np.zeros((rank, 1))

    def add(self, design: np.ndarray, residuals: np.ndarray, weights: np.ndarray | float) -> None:
        roots = np.sqrt(weights)
        errors = residuals * (roots / self._scale)
        squares = errors * errors
        self.powers += len(errors), errors.sum(), squares.sum(), squares @ errors, squares @ squares
        columns = np.vstack([np.ones(len(errors)), design, squares - 1])
        self.auxiliary += columns @ columns.T
        rows = np.vstack([errors, design * roots])
        steps = np.diff(rows) if self._last_row is None else np.diff(rows, prepend=self._last_row)
        self.differences += steps @ steps.T
        self._last_row = rows[:, -1:]
        if steps.shape[1]:
            self.bends += float(np.sum(np.diff(steps[1:], prepend=self._last_step) ** 2))
            self._last_step = steps[1:, -1:]

    def breusch_pagan(self) -> Diagnostic:
        """Koenker's form: n times the R² of the squared residuals on the regressors."""
        count = self.powers[0]
        centered = self.auxiliary[1:, 1:] - np.outer(self.auxiliary[0, 1:], self.auxiliary[0, 1:]) / count
        shares = centered[-1, :-1] @ symmetric.inverse_root(centered[:-1, :-1], self.auxiliary.diagonal()[1:-1].max())
        return _chi_squared(count * (shares @ shares) / centered[-1, -1], len(shares))

    def jarque_bera(self) -> Diagnostic:
        count = self.powers[0]
        mean, second, third, fourth = self.powers[1:] / count
        variance = second - mean**2
        skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
        return _chi_squared(count / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4), 2)

    def durbin_watson(self, has_p_value: bool) -> Diagnostic:
        """The two-sided p-value is from the normal distribution with the statistic's exact mean and variance."""
        count, statistic = self.powers[0], float(self.differences[0, 0] / self.powers[2])
        if not has_p_value:
            return Diagnostic(statistic, math.nan)
        steps, df = self.differences[1:, 1:], count - len(self._last_step)
        trace = 2 * (count - 1) - steps.trace()
        trace_of_square = 2 * (3 * count - 4) - 2 * (self.bends + np.sum(self._last_step**2)) + np.sum(steps**2)
        variance = 2 * (trace_of_square - trace**2 / df) / (df * (df + 2))
        distance = abs(statistic - trace / df) / math.sqrt(variance) if variance > 0 else math.nan
        return Diagnostic(statistic, float(t_p_value(distance)))


def _sargan(analysis: Analysis, instruments: Regressors) -> Diagnostic:
    """The test that the spare instruments agree. Under a robust covariance it is the score test with that meat."""
    fit, gram = analysis.fit, instruments.gram
    spare = complement(products(gram, instruments.whitened, fit.regressors.whitened).rounded)
    values = spare @ products(gram, instruments.whitened, fit.residual).rounded[:, 0]
    if analysis.options.kind == "classical":
        return _chi_squared(fit.count * (values @ values) / fit.rss, len(spare))
    [variance] = variances([dataclasses.replace(fit, regressors=instruments)], analysis.options, analysis.rows)
    return _chi_squared(len(spare) * variance.wald(values, spare), len(spare))


def _wu_hausman(analysis: Analysis) -> Diagnostic:
    """The F test that the first stage's residuals add nothing to the model, so that least squares would do."""
    fit, regressors = analysis.fit, analysis.fit.regressors
    gram, unexplained = regressors.gram, regressors.basis - regressors.whitened
    root = symmetric.inverse_root(products(gram, unexplained, unexplained).rounded, 1.0)
    both = DoubleDouble.join([regressors.whitened, unexplained @ root], 1)
    wider = fit_of(dataclasses.replace(regressors, basis=both, whitened=both), fit.name, fit.target, fit.gain)
    wider = dataclasses.replace(wider, n_absorbed=fit.n_absorbed, n_nested=fit.n_nested)
    [variance] = variances([wider], analysis.options, analysis.rows)
    directions = complement(products(gram, both, regressors.basis).rounded)
    statistic = wider.f_statistic(variance, directions)
    return Diagnostic(statistic, f_p_value(statistic, len(directions), variance.df))


def diagnostics(analysis: Analysis) -> dict[str, Diagnostic]:
    """The tests that the fit allows, by name. Those of the residuals take them times the root of the weight."""
    fit, instruments = analysis.fit, analysis.instruments
    if not fit.rss:
        raise ValueError("The fit is exact, so it has no residuals to test.")
    sums = _ResidualSums(fit.regressors.rank, math.sqrt(fit.rss / fit.count))
    analysis.visit(lambda batch: sums.add(batch.design, batch.residuals, batch.weights))
    result = {
        "breusch_pagan": sums.breusch_pagan(),
        "jarque_bera": sums.jarque_bera(),
        "durbin_watson": sums.durbin_watson(not (instruments or analysis.absorbed or analysis.estimate.is_penalized)),
    }
    if instruments is not None:
        if instruments.rank > fit.regressors.rank:
            result["sargan"] = _sargan(analysis, instruments)
        result["wu_hausman"] = _wu_hausman(analysis)
    return result
