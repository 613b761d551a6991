"""Standard errors for panels, which are robust to autocorrelation over the periods of a time column."""

import dataclasses
import re

import numpy as np

from ...data.equality import as_level
from ...data.factors import Factor
from ...data.key_table import numbered
from ..cluster_sums import ClusterSums
from ..estimate import Variance
from ..fit_rows import RowBatch
from ..target_fit import TargetFit
from .base import CovarianceEstimator, CovarianceOptions
from .clustered import CANCELLED
from .newey_west import window_gram

_YEAR_FIRST = re.compile(r"0000\W*\w?[\W0T]*")  # with 0 for every digit, as in 2024-Q1 or 2024-03-01T12:00
_WINDOWS = 2**16  # at a time


def period_numbers(time: Factor) -> np.ndarray:
    """Each row's position among the sorted periods that occur."""
    assert time.levels is not None
    keys = time.levels.columns[0]
    texts = [key for key in map(as_level, keys) if isinstance(key, str)] if keys.dtype.kind not in "iufbmM" else []
    shapes = {re.sub(r"\d", "0", text) for text in texts}
    if texts and not (len(shapes) == 1 and len(texts) == len(keys) and _YEAR_FIRST.fullmatch(shapes.pop())):
        raise ValueError(
            f"time has text such as {texts[0]!r}, whose order in time is not known. Give numbers, dates, or text that "
            "starts with the year, as '2024-03' does."
        )
    return np.argsort(time.levels.order())[time.codes]


def bartlett_meat(places: np.ndarray, scores: np.ndarray, span: int) -> np.ndarray:
    """The sum over all pairs of their scores' product, times `1 - distance / span` where that is positive.

    The places may have gaps, but a window's sum changes only where a score enters or leaves it.
    """
    changes = np.union1d(places, places + span)
    meat = np.zeros((scores.shape[1],) * 2)
    for first in range(0, len(changes) - 1, _WINDOWS):
        ends = changes[first : first + _WINDOWS + 1]
        starts, stops = (np.searchsorted(places, ends[:-1] - back, side="right") for back in (span, 0))
        meat += window_gram(scores[starts[0] : stops[-1]], starts - starts[0], stops - starts[0], np.diff(ends))
    return meat / span


class DriscollKraay(CovarianceEstimator):
    """Newey and West's estimator on each period's total score, which allows any correlation across units too."""

    arguments = ("lags", "time")
    prefers_t = True

    def __init__(self, fit: TargetFit, options: CovarianceOptions, is_sparse: bool = False) -> None:
        super().__init__(fit, options, is_sparse)
        assert options.time is not None
        self._n_periods = options.time.size
        if self._n_periods < 2 or options.lags >= self._n_periods:
            raise ValueError(
                f"{options.kind} errors need at least two periods, and more periods than lags; got lags={options.lags} "
                f"and {self._n_periods:,} period(s)."
            )
        places, codes = numbered(self._places(period_numbers(options.time)))
        self._order = np.argsort(places)
        self._sorted_places = places[self._order]
        self._codes = codes
        self._sums = ClusterSums(len(places))

    def _places(self, periods: np.ndarray) -> np.ndarray:
        """Each row's place on a line, where rows are correlated as far as their places are close."""
        return periods

    def add(self, batch: RowBatch) -> None:
        self._sums.add(self._codes[batch.positions], batch.design.T, batch.multiples())

    def variance(self) -> Variance:
        fit, count = self.fit, self._n_periods
        meat = bartlett_meat(self._sorted_places, self._sums.totals[self._order], self.options.lags + 1)
        factor = count / (count - 1) * (fit.count - 1) / fit.df_resid
        variance = self.robust(meat * factor, count - 1)
        return dataclasses.replace(variance, floor=np.eye(len(meat)) * (CANCELLED * fit.noise_variance))


class PanelNeweyWest(DriscollKraay):
    """Newey and West's estimator within each unit, for rows in any order. Without units they are one series."""

    takes_counts = False

    def __init__(self, fit: TargetFit, options: CovarianceOptions, is_sparse: bool = False) -> None:
        super().__init__(fit, options, is_sparse)
        if len(self._sorted_places) < len(self._codes):
            raise ValueError(
                "HAC errors need one row for each period of a unit, and some rows share theirs. "
                + ("Name the units with unit=, or use" if options.unit is None else "Use")
                + ' cov="DK" or clusters.'
            )

    def _places(self, periods: np.ndarray) -> np.ndarray:
        unit, stride = self.options.unit, self._n_periods + self.options.lags  # so that no lag reaches another unit
        return periods if unit is None else periods + unit.codes.astype(np.int64) * stride
