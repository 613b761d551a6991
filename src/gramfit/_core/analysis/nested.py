"""The F test of one least-squares fit against a larger one."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._errors import warn
from ..inference.distributions import chi_squared_p_value, f_p_value
from ..inference.estimate import Estimate, Variance
from ..inference.hypotheses import WaldTest, wald_test
from ..inference.summary import summary_of

_WORSE = 1e-4  # in log-likelihood: more than two searches can differ by at one optimum
_SAME = 1e-6  # of the smaller model's residual sum of squares: how closely two ways to the difference must agree


def _require_same_rows(small: Estimate, large: Estimate) -> None:
    if small.count != large.count:
        raise ValueError(
            f"The fits must be to the same rows, but they have {small.count:,.15g} and {large.count:,.15g}. Drop the "
            "rows that either one lacks a value for, and fit both again."
        )
    if small.target != large.target or not math.isclose(small.log_weight, large.log_weight, abs_tol=_SAME):
        raise ValueError("The fits must have the same target and the same weights.")


def _gain(small: Estimate, large: Estimate) -> float:
    """The share of the smaller model's residual sum of squares that the larger one explains."""
    return 1 - (large.residual_norm / small.residual_norm) ** 2 if small.residual_norm else 0.0


def _by_names(small: Estimate, large: Estimate) -> WaldTest | None:
    """The Wald test of the coefficients that only the larger fit has, if the smaller is the larger without those."""
    extra = np.eye(len(large.names))[[name not in small.names for name in large.names]]
    if len(extra) != small.df_resid - large.df_resid or not set(small.names) <= set(large.names):
        return None
    if small.absorbed != large.absorbed or small.method != large.method or large.unidentified:
        return None
    if not large.is_instrumented and small.residual_norm:
        unit = np.eye(len(large.variance.matrix)) * (small.residual_norm * large.gain) ** 2
        plain = dataclasses.replace(large, variance=Variance("classical", unit, 0 * unit, large.df_resid))
        if abs(len(extra) * wald_test(plain, extra, np.zeros(len(extra))).statistic - _gain(small, large)) > _SAME:
            return None
    return wald_test(large, extra, np.zeros(len(extra)))


@dataclass(frozen=True, repr=False)
class LikelihoodRatioTest:
    """A test of one fit with smooths or random effects against a larger one. Both were maximised by ML.

    Attributes
    ----------
    statistic, df, p_value : float
        Twice the gain in log-likelihood, the number of further parameters, and the chi-squared p-value. That is too
        large if a variance is tested, since 0 is at the edge of its range.
    """

    statistic: float
    df: float
    p_value: float

    def __repr__(self) -> str:
        return f"Likelihood ratio test, by ML: chi2({self.df:g}) = {self.statistic:.6g}, p = {self.p_value:.3g}"


def likelihood_ratio_test(small: Estimate, large: Estimate) -> LikelihoodRatioTest:
    """The test of two fits by ML. One without a likelihood of its own is by least squares."""
    _require_same_rows(small, large)
    if any(own.absorbed or own.is_instrumented for own in (small, large)):
        raise ValueError("A fit with absorbed effects or instruments cannot be compared by its likelihood.")
    (low, few), (high, many) = (
        own.likelihood or (summary_of(own, 0.95, True).log_likelihood, own.count - own.df_resid + 1)
        for own in (small, large)
    )
    if many <= few:
        raise ValueError("The second fit must have more parameters than the first.")
    if high < low - _WORSE:
        raise ValueError("The fits are not nested: the second has the lower likelihood.")
    statistic = max(2 * (high - low), 0.0)
    return LikelihoodRatioTest(statistic, many - few, chi_squared_p_value(statistic, many - few))


def nested_test(small: Estimate, large: Estimate, distance: Callable[[], float | None]) -> WaldTest:
    """The test that the smaller model is enough, under the larger one's covariance.

    `distance` gives the weighted norm of the difference of their fitted values, or None if there are no rows.
    """
    _require_same_rows(small, large)
    if small.df_resid <= large.df_resid:
        raise ValueError("The second fit must have more independent coefficients than the first.")
    if (test := _by_names(small, large)) is not None:
        return test
    if large.variance.kind != "classical" or large.is_instrumented or small.is_instrumented:
        raise ValueError(
            "With robust errors or instruments, the first fit must be the second without some of its coefficients. "
            "Write the larger formula as the smaller one plus further terms."
        )
    gain = _gain(small, large)
    norm = distance()
    if gain < -_SAME or (norm is not None and abs((norm / (small.residual_norm or 1.0)) ** 2 - gain) > _SAME):
        raise ValueError("The fits are not nested: the second cannot give every fit that the first can.")
    if norm is None:
        warn(
            "Without their rows, these fits cannot be seen to be nested. The test holds only if they are.", UserWarning
        )
    count = round(small.df_resid - large.df_resid)
    statistic = max(gain, 0.0) / count / ((1 - gain) / large.df_resid) if gain < 1 else math.inf
    return WaldTest(statistic, (count, large.df_resid), f_p_value(statistic, count, large.df_resid))
