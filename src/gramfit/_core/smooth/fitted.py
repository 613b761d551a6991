"""`FittedSmooth`: the figures of one smooth, with Wood's test that it is zero."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..basis.expansion import Expansion
from ..inference.distributions import f_p_value
from .blocks import smooth_blocks

N_FIGURES = 5  # of a smooth, in a file
_NEAR_ITS_LIMIT = 0.85  # of a smooth's functions: with more degrees of freedom, k restricts it more than its penalty
_LEAST_DIRECTION = 1e-7  # of a covariance root's largest singular value: a smaller one is left out of the test


@dataclass(frozen=True)
class FittedSmooth:
    """One smooth of a fit.

    Attributes
    ----------
    edf : float
        Its effective degrees of freedom. A straight line has 1.
    most_edf : int
        The number of its functions, which `k` sets.
    f_statistic, df, p_value : float
        The approximate test that it is zero.
    penalty : float, or a tuple with one for each margin
        The weight of `∫ f''²` against the weighted residual sum of squares.
    """

    edf: float
    most_edf: int
    f_statistic: float
    df: float
    p_value: float
    penalty: float | tuple[float, ...]

    @property
    def _is_near_its_limit(self) -> bool:
        return self.edf > max(_NEAR_ITS_LIMIT * self.most_edf, self.most_edf / 2 + 1)


def smooth_test(values: np.ndarray, root: np.ndarray, rank: float, df_resid: float) -> tuple[float, float, float]:
    """F, its degrees of freedom and its p-value, given a function's coordinates and the root of their covariance.

    The coordinates are orthonormal over the rows. Only the `rank` best informed directions count, the last of them in
    part, since the penalty has shrunk the others to nothing.
    """
    directions, sizes, _ = np.linalg.svd(root, full_matrices=False)
    count = int(np.count_nonzero(sizes > _LEAST_DIRECTION * sizes.max(initial=0.0)))
    if not count:
        return math.nan, 0.0, math.nan
    rank = min(max(rank, 1.0), count)
    whole, part = int(rank), rank % 1
    scores = np.append(values @ directions[:, :count] / sizes[:count], 0.0)
    # The cross term gives the statistic the variance of a chi-squared one. Its sign is arbitrary.
    cross = math.sqrt(2 * part * (1 - part)) * scores[whole - 1] * scores[whole]
    total = float(scores[:whole] @ scores[:whole] + part * scores[whole] ** 2)
    p_value = np.mean([f_p_value(max(total + sign * cross, 0.0) / rank, rank, df_resid) for sign in (1, -1)])
    return total / rank, rank, float(p_value)


def smooths_table(smooths: Sequence[FittedSmooth]) -> np.ndarray:
    """The smooths' figures as one array: those of each in turn, with its penalties last."""
    rows = ((own.edf, own.most_edf, own.f_statistic, own.df, own.p_value, *np.ravel(own.penalty)) for own in smooths)
    return np.array([figure for row in rows for figure in row], np.float64)


def table_size(expansion: Expansion) -> int:
    return sum(N_FIGURES + len(block.margins) for block in smooth_blocks(expansion))


def smooths_of(expansion: Expansion, table: np.ndarray) -> dict[str, FittedSmooth]:
    """The smooths by name, from their `smooths_table`."""
    result, rest = {}, table.tolist()
    for block in smooth_blocks(expansion):
        end = N_FIGURES + len(block.margins)
        edf, most, statistic, df, p_value, *penalties = rest[:end]
        rest = rest[end:]
        penalty = penalties[0] if len(penalties) == 1 else tuple(penalties)
        result[block.name] = FittedSmooth(edf, int(np.nan_to_num(most)), statistic, df, p_value, penalty)
    return result
