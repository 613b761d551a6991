"""One small Cholesky object that every model and covariance reuses."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from ..._kernels.solve import cholesky
from ..data.pair import Pair

_PROBES = 8


@cache
def probes(size: int) -> np.ndarray:
    """Fixed vectors P with `P Pᵀ` about the identity, so that `|A P|` estimates the Frobenius norm of A."""
    if size <= _PROBES:
        return np.eye(size)
    return np.random.default_rng(0).standard_normal((size, _PROBES)) / np.sqrt(_PROBES)


@dataclass(frozen=True, eq=False)
class Factor:
    """`matrix[order][:, order] = upper.T @ upper`, where the columns after `rank` depend on those before."""

    upper: Pair
    order: np.ndarray
    rank: int

    refinements: ClassVar[int] = 0

    def substitute(self, values: Pair, *, forward: bool = True, backward: bool = True) -> Pair:
        """Solve with `upper.T` and then `upper`, on values whose rows are in pivot order. The values are used up."""
        parts = values.packed()
        cholesky.substitute(self.upper.parts, self.rank, forward, backward, parts)
        return Pair(parts)

    def solve(self, values: Pair) -> Pair:
        """The solution that is zero in the dependent columns."""
        return self._unpivoted(self.substitute(Pair(values.parts.take(self.order[: self.rank], axis=1))))

    def inverse_root(self) -> Pair:
        """R with `R Rᵀ` the inverse on the independent columns."""
        return self._unpivoted(self.substitute(Pair.of(np.eye(self.rank)), forward=False))

    def null_vectors(self) -> Pair:
        """For each dependent column, the combination with a 1 there that cancels."""
        vectors = self._unpivoted(self.substitute(-self.upper[: self.rank, self.rank :], forward=False))
        vectors.parts[0, self.order[self.rank :], np.arange(vectors.shape[1])] = 1.0
        return vectors

    def rows(self) -> Pair:
        """A `(rank, size)` matrix whose Gram is the factored one."""
        return self.upper[: self.rank][:, np.argsort(self.order)]

    def _unpivoted(self, values: Pair) -> Pair:
        result = np.zeros((2, len(self.order), values.shape[1]))
        result[:, self.order[: self.rank]] = values.parts
        return Pair(result)


def factorize(matrix: Pair, floor: np.ndarray) -> Factor:
    """Factor the leading `floor.shape[1]` rows and columns of a Gram.

    `floor` is `(2, size)`: the norm of each column's rounding in the input, and in the sums.
    """
    size = floor.shape[1]
    upper, order = np.zeros((2, size, size)), np.empty(size, np.int64)
    rank = cholesky.factorize(matrix.packed(), np.ascontiguousarray(floor), upper, order, np.empty((3, size)))
    return Factor(Pair(upper), order, rank)
