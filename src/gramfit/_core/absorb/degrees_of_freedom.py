"""The degrees of freedom that absorbed effects take."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..._kernels.absorb.levels import count_connected_sets
from ..data.factors import Factor
from .slopes import Slope

_SAMPLE = 1000  # rows, which nearly always show that a covariate is no function of a factor


def _connected_sets(factors: Sequence[Factor]) -> np.ndarray:
    """For each pair of factors, the number of sets of their levels that rows connect, as a symmetric matrix."""
    counts = np.zeros((len(factors), len(factors)), np.int64)
    for (i, first), (j, second) in itertools.combinations(enumerate(factors), 2):
        small, large = sorted((first, second), key=lambda factor: factor.size)
        parents = np.arange(small.size)
        partners = np.full(large.size, -1, np.int32)
        counts[i, j] = counts[j, i] = count_connected_sets(large.codes, small.codes, partners, parents)
    return counts


def _count(factors: Sequence[Factor], n_sets: np.ndarray, chosen: Sequence[int]) -> int:
    """The number of independent effects of the chosen factors, apart from the constant, as far as pairs show it.

    A factor repeats one effect of another in each of their connected sets. Each factor is counted against the earlier
    one that it repeats most, in the order of a maximum spanning tree, so the formula's order does not matter.
    """
    if not chosen:
        return 0
    counted, waiting = list(chosen[:1]), list(chosen[1:])
    total = sum(factors[k].size for k in chosen)
    while waiting:
        repeats, nearest = max((int(n_sets[k, counted].max()), k) for k in waiting)
        total -= repeats
        counted.append(nearest)
        waiting.remove(nearest)
    return total - 1


def _is_function_of(values: np.ndarray, factor: Factor) -> bool:
    """Whether some values are constant within each level."""
    own = np.empty(factor.size, values.dtype)
    for rows in (slice(_SAMPLE), slice(None)):
        own[factor.codes[rows]] = values[rows]
        if not np.array_equal(own.take(factor.codes[rows]), values[rows]):
            return False
    return True


def _count_slopes(factors: Sequence[Factor], slopes: Sequence[Slope]) -> int:
    """The number of independent slopes, as far as pairs show it.

    A covariate's slopes add up to the covariate. In each connected set, an earlier factor holds that already if it has
    slopes in the same covariate, or if its levels determine it, as years do a trend.
    """
    total = 0
    for number, slope in enumerate(slopes):
        partners = [other.factor for other in slopes[:number] if other.column == slope.column]
        partners += [own for own in factors if own is not slope.factor and _is_function_of(slope.values, own)]
        repeats = [int(_connected_sets([slope.factor, own])[0, 1]) for own in partners]
        total += slope.rank - min(slope.rank, max(repeats, default=0))
    return total


def count_effects(factors: Sequence[Factor], slopes: Sequence[Slope], clusters: Sequence[Factor]) -> tuple[int, int]:
    """The independent effects, apart from the constant: all of them, and the intercepts nested in some clusters."""
    n_sets = _connected_sets(factors)
    nested = [k for k, factor in enumerate(factors) if any(map(factor.is_nested_in, clusters))]
    return _count(factors, n_sets, range(len(factors))) + _count_slopes(factors, slopes), _count(
        factors, n_sets, nested
    )
