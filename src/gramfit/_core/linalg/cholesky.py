"""The pivoted Cholesky factorisation in double-double, which serves any size and any rank."""

import numpy as np

from ..._immutable import immutable
from ..._kernels.solve import cholesky
from ..data.double_double import DoubleDouble


@immutable
class Cholesky:
    """A `Factorization` held as a triangle: `matrix[order][:, order] = upper.T @ upper`."""

    upper: DoubleDouble
    order: np.ndarray
    rank: int

    def solve(self, values: DoubleDouble, n_rough: int = 0) -> DoubleDouble:
        return self._substitute(values, forward=True, backward=True)

    def half_solve(self, values: DoubleDouble) -> DoubleDouble:
        halves = self._substitute(values, forward=True, backward=False)
        return DoubleDouble(halves.parts.take(self.order[: self.rank], axis=1))

    def null_space(self) -> DoubleDouble:
        vectors = self._back_substitute(-self.upper[: self.rank, self.rank :])
        vectors.parts[0, self.order[self.rank :], np.arange(vectors.shape[1])] = 1.0
        return vectors

    def logdet(self) -> float:
        return 2 * float(np.log(self.upper.rounded.diagonal()[: self.rank]).sum())

    def root(self) -> DoubleDouble:
        return self.upper[: self.rank][:, np.argsort(self.order)]

    def inverse_root(self) -> DoubleDouble:
        return self._back_substitute(DoubleDouble.of(np.eye(self.rank)))

    def _back_substitute(self, values: DoubleDouble) -> DoubleDouble:
        """The x with `root() @ x = values`."""
        unpivoted = np.zeros((2, len(self.order), values.shape[1]))
        unpivoted[:, self.order[: self.rank]] = values.parts
        return self._substitute(DoubleDouble(unpivoted), forward=False, backward=True)

    def _substitute(self, values: DoubleDouble, *, forward: bool, backward: bool) -> DoubleDouble:
        """Solve with `upper.T` if `forward`, and then with `upper` if `backward`. Rows are in the matrix's order."""
        parts = values.parts[:, : len(self.order)].copy()
        cholesky.substitute(self.upper.parts, self.order, self.rank, forward, backward, parts)
        return DoubleDouble(parts)


def pivoted_cholesky(matrix: DoubleDouble, floor: np.ndarray) -> Cholesky:
    """Factor column 0 first, and then always the column that keeps most of its norm. `floor` is as in `factorize`."""
    size = floor.shape[1]
    upper = np.zeros((2, size, size))
    order = np.empty(size, np.int64)
    rank = cholesky.factorize(matrix.packed(), np.ascontiguousarray(floor), upper, order, np.empty((3, size)))
    return Cholesky(DoubleDouble(upper), order, rank)
