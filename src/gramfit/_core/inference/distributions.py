"""P-values and critical values. SciPy is imported only once one is asked for, since that takes a while."""

from typing import Any


def _special() -> Any:
    from scipy import special

    return special


def f_p_value(statistic: float, df: float, df_resid: float) -> float:
    """The probability of a larger F statistic."""
    return float(_special().fdtrc(df, df_resid, statistic))


def chi_squared_p_value(statistic: float, df: float) -> float:
    """The probability of a larger chi-squared statistic."""
    return float(_special().chdtrc(df, statistic))


def t_p_value(t: Any, df: Any = None) -> Any:
    """The two-sided p-value under Student's t, or without degrees of freedom under the normal distribution."""
    return 2 * (_special().ndtr(-abs(t)) if df is None else _special().stdtr(df, -abs(t)))


def critical_value(tail: Any, df: Any = None) -> Any:
    """The value above which the same distribution has the probability `tail`."""
    return -(_special().ndtri(tail) if df is None else _special().stdtrit(df, tail))
