"""`ClusterMoments`: each cluster's part of a fit's normal equations, from which it can be left out or resampled."""

import numpy as np

from ..data.factors import Factor
from .absorbed import AbsorbedEffects
from .cluster_sums import ClusterProducts, ClusterSums
from .fit_rows import RowBatch

MOST_CELLS = 2**27  # of the sums for all the clusters: a gigabyte


class ClusterMoments:
    """The sums, in each cluster, of every whitened regressor times the weight and each of `width` other values.

    Absorbed effects that cross clusters count among the regressors, after the fit's own.
    """

    def __init__(self, clusters: Factor, effects: AbsorbedEffects | None, rank: int, width: int, purpose: str) -> None:
        self._clusters, self._purpose = clusters, purpose
        self.dummies = None if effects is None else effects.across(clusters, purpose)
        self.n_dummies = 0 if self.dummies is None else self.dummies.size
        self.require_room(width * (rank + self.n_dummies))
        self._own = ClusterProducts(width)
        self._of_dummies = ClusterSums(clusters.size * self.n_dummies)

    def require_room(self, cells_per_cluster: int) -> None:
        """Refuse to keep so many numbers for each cluster, if they would be too many."""
        if (cells := self._clusters.size * cells_per_cluster) > MOST_CELLS:
            raise ValueError(
                f"{self._purpose} needs {cells:,} sums for these {self._clusters.size:,} clusters, and the limit is "
                f'{MOST_CELLS:,}. With so many clusters, cov="cluster" is reliable.'
            )

    def add(self, batch: RowBatch, values: np.ndarray) -> None:
        """Take in some rows, with their `(width, rows)` values."""
        codes, weighted = self._clusters.codes[batch.positions], values * batch.weights
        self._own.add(codes, self._clusters.size, batch.design, weighted)
        if self.dummies is not None:
            # The values are orthogonal to the dummies' base, so what that explains of them adds nothing.
            entries = zip(
                self.dummies.codes[:, batch.positions], self.dummies.loadings[:, batch.positions], strict=True
            )
            for levels, loading in entries:
                self._of_dummies.add((codes * self.n_dummies + levels).astype(np.int32), weighted.T, loading)

    def totals(self) -> np.ndarray:
        """The sums, `(width, clusters, regressors)`."""
        own = self._own.totals()
        if self.dummies is None:
            return own
        of_dummies = self._of_dummies.totals.T.reshape(len(own), self._clusters.size, -1) @ self.dummies.root
        return np.concatenate([own, of_dummies], axis=2)
