"""`CovarianceEstimator`: what every kind of standard errors has in common."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...data.factors import Factor
from ..absorbed import AbsorbedEffects
from ..clustering import Clustering
from ..estimate import Variance
from ..fit_rows import RowBatch
from ..target_fit import TargetFit

_ZERO_VARIANCE = 1e-20  # of the classical one: what is left of rows that are fitted exactly, to ten digits


@dataclass(frozen=True, eq=False)
class CovarianceOptions:
    """The caller's choice of standard errors."""

    kind: str = "classical"
    clustering: Clustering | None = None
    lags: int = 0
    follows_fixest: bool = False  # in its small-sample factors, and not statsmodels
    are_counts: bool = False  # the weights are counts of rows, and not precisions
    time: Factor | None = None
    unit: Factor | None = None
    effects: AbsorbedEffects | None = None


class CovarianceEstimator(ABC):
    """Estimates the variance of one fit. It is given every batch of rows in order, and then asked for the result.

    The rows are whitened, so the bread of the sandwich is the identity, and the variance is the meat.
    """

    arguments: ClassVar[tuple[str, ...]] = ()  # those that the caller must give: "clusters", "lags" or "time"
    optional_arguments: ClassVar[tuple[str, ...]] = ()  # those, or "unit", that the caller may give
    needs_rows: ClassVar[bool] = True
    needs_leverage: ClassVar[bool] = False
    needs_least_squares: ClassVar[bool] = False  # it is not defined with instruments
    takes_counts: ClassVar[bool] = True  # whether a weight may stand for several rows
    prefers_t: ClassVar[bool] = False  # whether the estimators' tests use Student's t by default

    def __init__(self, fit: TargetFit, options: CovarianceOptions, is_sparse: bool = False) -> None:
        self.fit, self.options, self.is_sparse = fit, options, is_sparse
        self.meat: Any = 0  # a running sum, dense or sparse as the scores are

    @staticmethod
    def sparse_reach(options: CovarianceOptions) -> float:
        """How many rows' scores it adds before it squares them, if it can take sparse ones. Otherwise infinity."""
        return math.inf

    def add(self, batch: RowBatch) -> None:
        """Take in some rows."""
        raise NotImplementedError

    def needs_rows_again(self) -> bool:
        """Whether it must be given all the rows once more. It is asked after the first pass."""
        return False

    @abstractmethod
    def variance(self) -> Variance:
        """The variance, once all the rows are in."""

    @property
    def sparse_whitening(self) -> np.ndarray:
        """The matrix that takes sparse scores, a row each, to whitened ones."""
        regressors = self.fit.regressors
        return regressors.whitened.rounded[: regressors.gram.layout.size]

    def whitened(self, meat: Any) -> np.ndarray:
        """A sum of products of scores, in whitened coordinates."""
        return self.sparse_whitening.T @ (meat @ self.sparse_whitening) if self.is_sparse else meat

    def robust(self, matrix: np.ndarray, df: float) -> Variance:
        """A robust variance with this whitened matrix, whose tests have `df` degrees of freedom."""
        options, floor = self.options, np.eye(len(matrix)) * (_ZERO_VARIANCE * self.fit.noise_variance)
        time, unit = (factor.name if factor and factor.name else None for factor in (options.time, options.unit))
        lags = options.lags if "lags" in self.arguments else None
        return Variance(options.kind, matrix, floor, df, lags=lags, time_name=time, unit_name=unit)
