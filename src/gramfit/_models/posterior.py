"""`PosteriorRegressor`: predictions and intervals from a Gaussian posterior of the coefficients."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._api import checks
from .._core.fits.predicting import predict
from .._core.inference.distributions import critical_value
from .._core.passes.rows import Rows
from .._core.solve.posterior import Posterior
from .base import MomentsRegressor

if TYPE_CHECKING:
    from .._storage import Stored


class PosteriorRegressor(MomentsRegressor):
    """A model of one target whose fit has a posterior and a precision of the noise."""

    _has_many_targets = False

    noise_precision_: float

    @classmethod
    def _restored(cls, stored: Stored) -> Self:
        stored.fields.part("posterior")  # it refuses a file that has none
        return super()._restored(stored)

    @property
    def _posterior(self) -> Posterior:
        assert self._fitted.posterior is not None
        return self._fitted.posterior

    @property
    def _noise_df(self) -> float:
        """The degrees of freedom of the noise's variance, which are infinite if it is taken as known."""
        return math.inf

    def _mean_and_std(self, rows: Rows, *, with_noise: bool = True) -> tuple[np.ndarray, np.ndarray]:
        variance = 1 / self.noise_precision_
        if math.isnan(variance):
            raise ValueError("The model has too few rows to estimate the noise, so its predictions have no spread.")
        out = predict(rows, self._fit.solution, self.n_threads, self._posterior, variance**0.5, variance * with_noise)
        return out[0], out[1]

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the mean, and the standard deviation of a new observation if asked.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit`.
        return_std : bool, default=False
            Also return the predictive standard deviation, which includes the noise and the intercept's uncertainty.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictive mean.
        std : ndarray of shape (n_samples,)
            Only if `return_std`.
        """
        return self._mean_and_std(self._query_rows(X)) if return_std else super().predict(X)

    def predict_interval(self, X: Any, *, level: float = 0.95, kind: str = "observation") -> tuple[Any, Any]:
        """The central interval at each row, given the penalties or precisions that were learned.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit`.
        level : float, default=0.95
            The probability that the interval holds.
        kind : {"observation", "mean"}, default="observation"
            `"mean"` leaves out the noise.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,)
            The ends of the interval.
        """
        checks.choice("kind", kind, checks.INTERVAL_KINDS)
        multiple = critical_value(checks.tail_probability(level), self._noise_df)
        mean, std = self._mean_and_std(self._query_rows(X), with_noise=kind == "observation")
        return mean - multiple * std, mean + multiple * std
