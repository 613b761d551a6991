"""Spread Gaussian bumps over data."""

import warnings
from dataclasses import dataclass

import numpy as np

from ..basis.expansion import Expansion
from ..basis.faults import raise_on_bad_value
from ..data.block import Block
from ..passes.streaming import design_blocks

_SAMPLE = 4096
_LLOYD_STEPS = 10


def _squared_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    return cdist(points, centers, "sqeuclidean")


def spacing(centers: np.ndarray) -> float:
    """The mean distance from each distinct centre to the nearest other one, or 0 if there is only one."""
    from scipy.spatial import KDTree

    centers = np.unique(centers, axis=0)
    return float(KDTree(centers).query(centers, k=2)[0][:, 1].mean()) if len(centers) > 1 else 0.0


def _cluster(points: np.ndarray, count: int) -> np.ndarray:
    """The centres of k-means, from the farthest-point start, which needs no random numbers."""
    from scipy.cluster.vq import kmeans2

    chosen = [int(_squared_distances(points, points.mean(axis=0, keepdims=True)).argmin())]
    nearest = np.full(len(points), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, _squared_distances(points, points[chosen[-1:]])[:, 0])
        chosen.append(int(nearest.argmax()))
    with warnings.catch_warnings(action="ignore"):  # a centre without points stays where it is, as it should
        return kmeans2(points, points[chosen], _LLOYD_STEPS, minit="matrix")[0]


def _least_hashed(points: np.ndarray) -> np.ndarray:
    """The distinct points of least hash: a sample that neither order, repeats nor partitions can change."""
    hashes = np.zeros(len(points), np.uint64)
    for column in points.T:
        hashes ^= (column + 0.0).view(np.uint64)  # adding 0 makes -0 the same point as 0
        for _ in range(2):
            hashes = (hashes ^ hashes >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    cut = np.unique(hashes[: 2 * _SAMPLE])[_SAMPLE - 1 :][:1]  # spares sorting the points that cannot be among them
    near = np.flatnonzero(hashes <= cut[0]) if len(cut) else np.arange(len(points))
    return points[near[np.unique(hashes[near], return_index=True)[1][:_SAMPLE]]]


@dataclass(frozen=True, eq=False)
class Cloud:
    """Where the rows with weight lie: their bounds, and in several dimensions a sample."""

    low: np.ndarray
    high: np.ndarray
    points: np.ndarray

    @staticmethod
    def of(expansion: Expansion, block: Block) -> "Cloud":
        """The cloud of a block, in the plain features of an expansion."""
        layout, count = expansion.layout(0), expansion.n_features
        cloud = Cloud(np.full(count, np.inf), np.full(count, -np.inf), np.zeros((0, count)))
        for tile, weights in design_blocks(layout, block, layout.unscaled):
            values = tile[1:] if weights is None else tile[1:, weights != 0]
            if values.size:
                low, high = values.min(axis=1), values.max(axis=1)
                if not (np.isfinite(low).all() and np.isfinite(high).all()):
                    raise_on_bad_value(block, expansion)
                cloud = cloud.joined(Cloud(low, high, values.T if count > 1 else cloud.points))
        return cloud

    def joined(self, other: "Cloud") -> "Cloud":
        points = _least_hashed(np.concatenate([self.points, other.points])) if len(other.points) else self.points
        return Cloud(np.minimum(self.low, other.low), np.maximum(self.high, other.high), points)


def spread_centers(cloud: Cloud, count: int) -> tuple[np.ndarray, float]:
    """`count` centres, evenly spaced in one dimension, and the half-width of the data that they cover."""
    low, high = cloud.low, cloud.high
    if (low > high).any():
        raise ValueError("Centres cannot be learned from zero rows, or rows of zero weight: pass centers explicitly.")
    half_width = float(np.linalg.norm(high - low)) / 2
    if len(low) == 1:
        return (np.linspace(low, high, count) if count > 1 else (low + high)[None] / 2), half_width
    return _cluster(np.unique(cloud.points, axis=0), count), half_width
