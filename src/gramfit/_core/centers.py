"""Spread Gaussian bumps over data."""

from collections.abc import Iterable

import numpy as np

from .block import Block
from .expansion import Expansion
from .faults import raise_on_bad_value
from .summing import slot_ranges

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
    """k-means from the farthest-point start, which needs no random numbers."""
    chosen = [int(_squared_distances(points, points.mean(axis=0, keepdims=True)).argmin())]
    nearest = np.full(len(points), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, _squared_distances(points, points[chosen[-1:]])[:, 0])
        chosen.append(int(nearest.argmax()))
    centers = points[chosen]
    for _ in range(_LLOYD_STEPS):
        owners = _squared_distances(points, centers).argmin(axis=1)
        centers = np.array([points[owners == k].mean(axis=0) if k in owners else centers[k] for k in range(count)])
    return centers


def spread_centers(blocks: Iterable[Block], columns: Expansion, count: int) -> tuple[np.ndarray, float]:
    """`count` centres over the plain features of `columns`, and the half-width of the data that they cover.

    In one dimension they are evenly spaced from the minimum to the maximum. Only rows with weight count.
    """
    layout, ranges, samples = columns.layout(0), [], []
    for block in blocks:
        ranges.append(slot_ranges(layout, block)[:, 1:])
        if np.isnan(ranges[-1]).any() or np.isinf(ranges[-1]).any():
            raise_on_bad_value(block, columns)
        if layout.size > 2:
            sample = block.sample(_SAMPLE).inputs
            samples.append(np.column_stack([sample.column(k) for k in layout.inputs]).astype(np.float64))
    low, high = np.min(ranges, axis=0)[0], np.max(ranges, axis=0)[1]
    if (low > high).any():
        raise ValueError("Centres cannot be learned from zero rows, or rows of zero weight: pass centers explicitly.")
    half_width = float(np.linalg.norm(high - low)) / 2
    if layout.size == 2:
        return (np.linspace(low, high, count) if count > 1 else (low + high)[None] / 2), half_width
    points = np.unique(np.concatenate(samples), axis=0)  # so that neither order nor repeats matter
    return _cluster(points[:: -(-len(points) // _SAMPLE)], count), half_width
