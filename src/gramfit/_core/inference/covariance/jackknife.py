"""The cluster jackknife, CR3."""

import dataclasses

import numpy as np

from ..cluster_moments import ClusterMoments
from ..estimate import Variance
from ..fit_rows import RowBatch
from ..target_fit import TargetFit
from .base import CovarianceEstimator, CovarianceOptions

_LEAST_SLACK = 1e-10  # of a direction's information that other clusters hold: below it, one cluster alone sets it
_LOST_SHARE = 1e-12  # of a coefficient's square norm, in such directions: above it, it has no jackknife
_CELLS = 2**20  # of the clusters' Grams, solved at a time


class Jackknife(CovarianceEstimator):
    """`(G - 1) / G` times the sum of squares of how far the coefficients move when each cluster is left out.

    With a cluster's whitened Gram H and score s, they move by `-(I - H)⁻¹ s`.
    """

    arguments = ("clusters",)
    needs_least_squares = True
    prefers_t = True

    def __init__(self, fit: TargetFit, options: CovarianceOptions, is_sparse: bool = False) -> None:
        super().__init__(fit, options, is_sparse)
        assert options.clustering is not None
        self._clustering, rank = options.clustering, fit.regressors.rank
        self._clusters = self._clustering.only_dimension("CR3")
        self._moments = ClusterMoments(self._clusters, options.effects, rank, rank + 1, "CR3")
        self._moments.require_room((rank + self._moments.n_dummies) ** 2)

    def add(self, batch: RowBatch) -> None:
        self._moments.add(batch, np.vstack([batch.design, batch.residuals]))

    def _grams_and_scores(self) -> tuple[np.ndarray, np.ndarray]:
        totals = self._moments.totals()
        rank = self.fit.regressors.rank
        dummies = self._moments.dummies
        own = totals[:rank].transpose(1, 0, 2)
        if dummies is None:
            return own, totals[rank]
        lower = np.concatenate([own[:, :, rank:].transpose(0, 2, 1), dummies.grams_by(self._clusters)], axis=2)
        return np.concatenate([own, lower], axis=1), totals[rank]

    def variance(self) -> Variance:
        grams, scores = self._grams_and_scores()
        rank = self.fit.regressors.rank
        meat, lost = np.zeros((2, rank, rank))
        step = max(1, _CELLS // grams[0].size)
        for start in range(0, len(grams), step):
            own = slice(start, start + step)
            moves, alone = _moves(grams[own], scores[own])
            meat += moves[:, :rank].T @ moves[:, :rank]
            lost += alone[:, :rank].T @ alone[:, :rank]
        [count] = self._clustering.n_clusters
        variance = self.robust(meat * (count - 1) / count, count - 1)
        return dataclasses.replace(
            variance,
            floor=variance.floor + lost * (meat.trace() + self.fit.noise_variance) / _LOST_SHARE,
            n_clusters=(count,),
            cluster_names=self._clustering.names,
        )


def _moves(grams: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`(I - H)⁺ s` for each cluster, and the directions that one of them alone informs, a row each."""
    rests = np.eye(scores.shape[1]) - grams
    moves = np.empty_like(scores)
    is_small = np.trace(grams, axis1=1, axis2=2) < 1 / 2  # so that the rest is far from singular
    moves[is_small] = np.linalg.solve(rests[is_small], scores[is_small, :, None])[:, :, 0]
    slacks, vectors = np.linalg.eigh(rests[~is_small])
    is_lost = slacks < _LEAST_SLACK
    along = np.einsum("gk,gkj->gj", scores[~is_small], vectors) / np.where(is_lost, np.inf, slacks)
    moves[~is_small] = np.einsum("gkj,gj->gk", vectors, along)
    return moves, vectors.transpose(0, 2, 1)[is_lost]
