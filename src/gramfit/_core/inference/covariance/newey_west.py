"""Newey and West's standard errors, which are robust to heteroskedasticity and autocorrelation."""

from typing import Any

import numpy as np

from ..estimate import Variance
from ..fit_rows import RowBatch
from ..target_fit import TargetFit
from .base import CovarianceEstimator, CovarianceOptions

_SPARSE_COST = 4  # the root of how many dense multiply-adds a sparse one costs


def window_gram(scores: np.ndarray, starts: Any, stops: Any, repeats: np.ndarray | None = None) -> np.ndarray:
    """The Gram of the sums `scores[start:stop]`, each counted `repeats` times. The ends are arrays or slices.

    Two rows share as many windows of `lags + 1` places as Bartlett's kernel says, so this is the meat times `lags + 1`.
    """
    running = np.zeros((len(scores) + 1, scores.shape[1]))
    np.cumsum(scores, axis=0, out=running[1:])
    windows = running[stops] - running[starts]
    if repeats is not None:
        windows *= np.sqrt(repeats)[:, None]
    return windows.T @ windows


class NeweyWest(CovarianceEstimator):
    """Bartlett's kernel, for rows that are one series in time order. As in fixest, it may take HC1's factor."""

    arguments = ("lags",)
    optional_arguments = ("time", "unit")
    takes_counts = False

    def __init__(self, fit: TargetFit, options: CovarianceOptions, is_sparse: bool = False) -> None:
        super().__init__(fit, options, is_sparse)
        self._span = options.lags + 1
        self._waiting: list[Any] = []  # the last window's scores, and then those at which no window has ended yet
        self._n_waiting = 0

    @staticmethod
    def sparse_reach(options: CovarianceOptions) -> float:
        return _SPARSE_COST * options.lags

    def add(self, batch: RowBatch) -> None:
        scores = batch.scores()
        self._waiting = self._waiting or [np.zeros((self._span, scores.shape[1]))]
        self._waiting.append(scores)
        self._n_waiting += scores.shape[0]
        if self._n_waiting >= self._span:
            self._add_windows()

    def _add_windows(self) -> None:
        span, count = self._span, self._n_waiting
        if self.is_sparse:
            from scipy.sparse import csr_array, diags_array, vstack

            scores = vstack(list(map(csr_array, self._waiting)), format="csr")
            windows = diags_array([1.0] * span, offsets=range(1, span + 1), shape=(count, span + count)) @ scores
            self.meat += windows.T @ windows / span
        else:
            scores = np.concatenate(self._waiting)
            self.meat += window_gram(scores, np.s_[1:-span], np.s_[1 + span :]) / span
        self._waiting, self._n_waiting = [scores[-span:]], 0

    def variance(self) -> Variance:
        fit = self.fit
        padding = np.zeros((self._span, self._waiting[0].shape[1]))  # for the windows that reach past the end
        self._waiting.append(padding)
        self._n_waiting += self._span
        self._add_windows()
        if self.options.follows_fixest:
            return self.robust(self.whitened(self.meat) * (fit.count / fit.df_resid), fit.count - 1)
        return self.robust(self.whitened(self.meat), fit.df_resid)
