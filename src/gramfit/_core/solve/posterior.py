"""The covariance of the coefficients at unit noise, held as a root: dense, or low-rank for wide data.

Matrices are row-major, as they are in a file: BLAS rounds other layouts differently.
"""

from dataclasses import dataclass

import numpy as np

from ..._immutable import immutable
from ..data.block import Block
from ..passes import streaming
from .solution import Solution


@immutable
class DensePosterior:
    scaled_root: np.ndarray  # triangular, as `streaming.predict` takes it
    root: np.ndarray  # (1 + features, rank), in the caller's units

    @staticmethod
    def of(scaled_root: np.ndarray, root: np.ndarray) -> "DensePosterior":
        return DensePosterior(streaming.triangular_root(scaled_root), np.ascontiguousarray(root))

    @property
    def n_sources(self) -> int:
        return self.root.shape[1]

    def deviations(self, noise: np.ndarray) -> np.ndarray:
        """Independent standard normals `(n_sources, n)` as deviations of the caller's coefficients."""
        return self.root @ noise

    def covariance(self) -> np.ndarray:
        return self.root @ self.root.T

    def variances(self) -> np.ndarray:
        return (self.root**2).sum(axis=1)

    def predict(
        self, solution: Solution, block: Block, scale: float, floor: float, out: np.ndarray, n_threads: int | None
    ) -> bool:
        """Write the mean to `out[:-1]` and `sqrt(floor + scale² × its variance)` to `out[-1]`. True if finite."""
        layout = solution.expansion.layout(0)
        root = self.scaled_root * scale
        return streaming.predict(layout, block, solution.scaling, solution.factors, out, n_threads, root, floor)


@dataclass(frozen=True, eq=False)
class WidePosterior:
    """The posterior of a wide fit.

    The scaled coefficients have the standard deviations `spreads` along `directions`, and `other_spread` across them.
    """

    offset: np.ndarray  # taken from the scaling's design columns to give what the coefficients multiply
    centers: np.ndarray  # the same offset in the caller's units
    free: np.ndarray  # the coefficients without a penalty
    free_root: np.ndarray
    coupling: np.ndarray  # how the free coefficients make up for the others
    inverse_roots: np.ndarray
    directions: np.ndarray
    spreads: np.ndarray
    other_spread: float

    @property
    def n_sources(self) -> int:
        return len(self.offset) + len(self.coupling)

    def _spread(self, vectors: np.ndarray) -> np.ndarray:
        along = self.directions @ vectors
        across = vectors - self.directions.T @ along
        return self.other_spread * across + self.directions.T @ (self.spreads[:, None] * along)

    def deviations(self, noise: np.ndarray) -> np.ndarray:
        scaled = self._spread(noise[: len(self.offset)])
        result = self.inverse_roots[:, None] * scaled
        result[self.free] += self.free_root @ (noise[len(self.offset) :] - self.coupling @ scaled)
        result[0] -= self.centers @ result
        return result

    def covariance(self) -> np.ndarray:
        root = self.deviations(np.eye(self.n_sources))
        return root @ root.T

    def variances(self) -> np.ndarray:
        """The diagonal of `covariance`, in time and memory that are linear in the features."""

        def of_combinations(scaled: np.ndarray, free: np.ndarray) -> np.ndarray:
            return (self._spread(scaled - self.coupling.T @ free) ** 2).sum(axis=0) + (free**2).sum(axis=0)

        along = self.directions**2
        across = self.other_spread**2 * np.maximum(1 - along.sum(axis=0), 0.0)
        result = self.inverse_roots**2 * (across + self.spreads**2 @ along)
        own = np.union1d(self.free, [0])
        weights = np.zeros((len(result), len(own)))
        weights[own, np.arange(len(own))] = 1.0
        weights[:, 0] -= self.centers
        result[own] = of_combinations(self.inverse_roots[:, None] * weights, self.free_root.T @ weights[self.free])
        return result

    def predict(
        self, solution: Solution, block: Block, scale: float, floor: float, out: np.ndarray, n_threads: int | None
    ) -> bool:
        start = 0
        for design_columns, _ in streaming.design_blocks(solution.expansion.layout(0), block, solution.scaling):
            if not np.isfinite(design_columns).all():
                return False
            features = design_columns[solution.expansion.design_columns] - self.offset[:, None]
            free = self.free_root.T @ features[self.free]
            scaled = self._spread(self.inverse_roots[:, None] * features - self.coupling.T @ free)
            rows = slice(start, start + design_columns.shape[1])
            out[:-1, rows] = solution.factors @ design_columns
            out[-1, rows] = np.sqrt(floor + scale**2 * ((free**2).sum(axis=0) + (scaled**2).sum(axis=0)))
            start = rows.stop
        return bool(np.isfinite(out).all())


Posterior = DensePosterior | WidePosterior
