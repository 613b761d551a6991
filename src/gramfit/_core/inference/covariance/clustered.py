"""Cluster-robust standard errors, in one to three dimensions."""

import dataclasses
from typing import Any

import numpy as np

from ..cluster_sums import ClusterSums
from ..estimate import Variance
from ..fit_rows import RowBatch
from ..target_fit import TargetFit
from .base import CovarianceEstimator, CovarianceOptions

CANCELLED = 1e-12  # of the meat of the rows alone: what rounding may leave where their scores cancel in a cluster
_CLEAR = 100.0  # times the most that this can be: a meat above it has no direction that is only rounding


class Clustered(CovarianceEstimator):
    """The sum of each cluster's score times itself, with inclusion and exclusion among several dimensions.

    Each term takes G / (G - 1) for its own G clusters, or as in fixest for the dimension with the fewest.
    """

    arguments = ("clusters",)
    prefers_t = True

    def __init__(self, fit: TargetFit, options: CovarianceOptions, is_sparse: bool = False) -> None:
        super().__init__(fit, options, is_sparse)
        assert options.clustering is not None
        self._clustering, self._fewest = options.clustering, min(options.clustering.n_clusters)
        self._terms = []
        for crossing in self._clustering.crossings:
            count = self._fewest if options.follows_fixest else crossing.n_clusters
            self._terms.append((crossing, crossing.sign * count / (count - 1), ClusterSums(crossing.size + 1)))
        self._unclustered: Any = 0
        # The rows' own meat only tells rounding from variance, which few fits need. Those are given the rows again.
        self._sums_rows = is_sparse or len(self._terms) > 1 or self._fewest <= fit.regressors.rank
        self._sums_clusters = True

    @staticmethod
    def sparse_reach(options: CovarianceOptions) -> float:
        return 1

    def add(self, batch: RowBatch) -> None:
        if self._sums_rows:
            self._unclustered += batch.meat()
        if not self._sums_clusters:
            return
        scores = (batch.scores(),) if self.is_sparse else (batch.design.T, batch.multiples())
        for crossing, factor, sums in self._terms:
            codes = crossing.codes[batch.positions]
            sums.add(codes, *scores)
            if crossing.has_singletons:
                self.meat += factor * batch.meat((codes == crossing.size).astype(np.float64))

    def needs_rows_again(self) -> bool:
        if self._sums_rows:
            return False
        totals = self._terms[0][2].totals[:-1]
        meat = totals.T @ totals
        is_used = meat.diagonal() > 0  # absorbed effects leave nothing of the constant
        # The meat of the rows is at most the residual sum of squares in any direction.
        if np.linalg.eigvalsh(meat[np.ix_(is_used, is_used)]).min(initial=np.inf) > _CLEAR * CANCELLED * self.fit.rss:
            return False
        self._sums_rows, self._sums_clusters = True, False
        return True

    def _meat_of(self, totals: Any) -> np.ndarray:
        if self.is_sparse and totals.shape[0] <= totals.shape[1]:
            whitened = totals @ self.sparse_whitening  # few clusters have many levels each, so they are not sparse
            return whitened.T @ whitened
        return self.whitened(totals.T @ totals)

    def variance(self) -> Variance:
        fit, dimensions = self.fit, self._clustering.dimensions
        meat: Any = sum(factor * self._meat_of(sums.totals[:-1]) for _, factor, sums in self._terms)
        if len(self._terms) > 1:
            meat += self.whitened(self.meat)
        variance = self.robust(meat * (fit.count - 1) / (fit.df_resid + fit.n_nested), self._fewest - 1)
        variance = dataclasses.replace(
            variance,
            floor=variance.floor + CANCELLED * self.whitened(self._unclustered),
            n_clusters=self._clustering.n_clusters,
            cluster_names=self._clustering.names,
        )
        return variance.clipped(fit.regressors.root) if len(dimensions) > 1 else variance
