"""Absorbed slopes: each level's own coefficients on some covariates.

Within each level the covariates are centred and made orthogonal, so that a slope is absorbed as an intercept is, with
a loading for each row in the place of 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.factors import Factor, level_totals
from ..linalg.rounding import UNIT_ROUNDOFF

_DEPENDENT = 1e-13  # of a covariate's norm in a level: what float64 may leave of one that the others explain
_CONSTANT = 4 * UNIT_ROUNDOFF  # the same before centring, for values that differ only by their rounding


@dataclass(frozen=True, eq=False)
class Slope:
    """One covariate's slope in every level of a factor.

    `loading` is what earlier covariates leave of it, with a mean square of 1 in each level, or 0 where that is nothing.
    """

    factor: Factor
    column: int  # among the inputs
    name: str
    loading: np.ndarray
    centers: np.ndarray  # of the covariate, in each level
    mix: np.ndarray  # (1 + covariates, levels): the loading, in 1 and the factor's covariates less their centres
    rank: int  # the number of levels with a loading
    error: float  # of the loading, over its norm
    values: np.ndarray  # the covariate as it was given

    @property
    def label(self) -> str:
        return f"{self.factor.name}[[{self.name}]]"


def slopes_of(
    factor: Factor, has_intercept: bool, covariates: Sequence[tuple[int, str, np.ndarray]], weights: np.ndarray | None
) -> list[Slope]:
    """The slopes of one factor, given each covariate's position, name and values."""
    codes, totals = factor.codes, level_totals(factor.codes, factor.size, weights)

    def mean(values: np.ndarray) -> np.ndarray:
        return level_totals(codes, factor.size, values if weights is None else values * weights) / totals

    slopes: list[Slope] = []
    for number, (column, name, given) in enumerate(covariates, 1):
        largest = max(float(given.max()), -float(given.min()))
        if not np.isfinite(largest):
            raise ValueError(f"Column {name!r} has an absorbed slope, and one of its values is infinite.")
        unit = float(np.ldexp(1.0, np.frexp(largest)[1] - 1))  # it keeps the squares from overflow
        loading = np.divide(given, unit, dtype=np.float64)
        centers = mean(loading) if has_intercept else np.zeros(factor.size)
        loading -= centers.take(codes)
        mix = np.zeros((1 + len(covariates), factor.size))
        before = np.sqrt(mean(loading * loading))
        mix[number] = 1 / unit
        for _ in range(2 if slopes else 1):  # the second step removes the rounding of the first
            if has_intercept:
                loading -= (share := mean(loading)).take(codes)
                mix[0] -= share
            for earlier in slopes:
                loading -= (share := mean(loading * earlier.loading))[codes] * earlier.loading
                mix -= share * earlier.mix
        after = np.sqrt(mean(loading * loading))
        has_slope = after > _DEPENDENT * before + _CONSTANT * np.abs(centers)
        scales = np.divide(1.0, after, np.zeros(factor.size), where=has_slope)
        loading *= scales.take(codes)
        is_rounded = given.dtype.kind in "iu" and largest > 2**53
        growth = (before + np.abs(centers) * is_rounded) * scales
        error = UNIT_ROUNDOFF * float(growth @ totals / totals.sum())
        rank = int(has_slope.sum())
        slopes.append(Slope(factor, column, name, loading, centers * unit, mix * scales, rank, error, given))
    return slopes
