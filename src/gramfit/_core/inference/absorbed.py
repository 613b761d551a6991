"""`AbsorbedEffects`: absorbed effects as regressors, for the few figures that what they leave does not determine."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..absorb.slopes import Slope
from ..data.factors import Factor, level_totals
from ..linalg import symmetric

MOST_DUMMIES = 5_000  # levels that are treated as regressors: their dense inverse then takes seconds
_CELLS = 2**22  # of that inverse times the levels' shares, at a time


class Effect(NamedTuple):
    """A regressor for each level of a factor: its indicator, times any loading."""

    factor: Factor
    loading: np.ndarray | None = None

    def values(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        return np.ones(len(self.factor.codes[rows])) if self.loading is None else self.loading[rows]


def _matrix(effects: Sequence[Effect]) -> Any:
    """The effects' regressors side by side, as a CSR matrix with an entry for each effect in every row."""
    from scipy.sparse import csr_array

    starts = np.cumsum([0, *(effect.factor.size for effect in effects)])
    codes = np.column_stack([effect.factor.codes for effect in effects]) + starts[:-1]
    values = np.column_stack([effect.values() for effect in effects])
    return csr_array(
        (values.ravel(), codes.ravel(), np.arange(len(codes) + 1) * len(effects)), (len(codes), starts[-1])
    )


class Dummies:
    """The regressors of some effects, less what the `base` explains. That is the effects of one factor, or none.

    `root` whitens them: they are orthonormal once they are multiplied by it.
    """

    def __init__(self, base: list[Effect], others: list[Effect], weights: np.ndarray | None, purpose: str) -> None:
        from scipy.sparse import csr_array, diags_array

        self.size = sum(effect.factor.size for effect in others)
        if self.size > MOST_DUMMIES:
            names = " and ".join(dict.fromkeys(effect.factor.name for effect in others if effect.factor.name))
            raise ValueError(
                f"{purpose} must treat the levels of {names} as regressors. There are {self.size:,}, and the limit is "
                f"{MOST_DUMMIES:,}."
            )
        self._base, self._plain = base, _matrix(others)
        self.codes, self.loadings = (
            own.reshape(-1, len(others)).T.copy() for own in (self._plain.indices, self._plain.data)
        )
        self._weighted = self._plain if weights is None else csr_array(diags_array(weights) @ self._plain)
        gram = (self._plain.T @ self._weighted).toarray()
        largest = gram.diagonal().max()
        self._counts = [csr_array(_matrix([effect]).T @ self._weighted) for effect in base]
        inverses = (diags_array(1 / level_totals(own.codes, own.size, weights)) for own, _ in base)
        self._means = [csr_array(inverse @ counts) for inverse, counts in zip(inverses, self._counts, strict=True)]
        for counts, means in zip(self._counts, self._means, strict=True):
            gram -= (counts.T @ means).toarray()
        self.root = symmetric.inverse_root(gram, largest)

    def squared_norms(self) -> np.ndarray:
        """Each row's square norm, once whitened. It needs a base."""
        factor = self._base[0].factor
        inverse = self.root @ self.root.T
        entries = list(zip(self.codes, self.loadings, strict=True))
        result = np.zeros(len(factor.codes))
        for (left, left_loading), (right, right_loading) in itertools.product(entries, entries):
            result += inverse[left, right] * left_loading * right_loading
        order = np.argsort(factor.codes, kind="stable")
        step = max(1, _CELLS // self.size)
        cuts = np.searchsorted(factor.codes[order], np.arange(0, factor.size + step, step))
        for k, first in enumerate(range(0, factor.size, step)):
            rows = order[cuts[k] : cuts[k + 1]]
            levels = factor.codes[rows] - first
            parts = [
                (means[first : first + step], own.values(rows))
                for means, own in zip(self._means, self._base, strict=True)
            ]
            for means, values in parts:
                products = means @ inverse
                result[rows] += values * sum((other * products).sum(axis=1)[levels] * theirs for other, theirs in parts)
                result[rows] -= (
                    2 * values * (products[levels, self.codes[:, rows]] * self.loadings[:, rows]).sum(axis=0)
                )
        return result

    def grams_by(self, clusters: Factor) -> np.ndarray:
        """Their whitened Gram in each cluster, `(clusters, rank, rank)`. The base must be nested in the clusters."""
        grams = _grams_by(clusters.codes, clusters.size, self._plain, self._weighted)
        for (factor, _), counts, means in zip(self._base, self._counts, self._means, strict=True):
            owners = np.empty(factor.size, np.int64)
            owners[factor.codes] = clusters.codes
            grams -= _grams_by(owners, clusters.size, counts, means)
        return self.root.T @ grams @ self.root


def _grams_by(groups: np.ndarray, n_groups: int, left: Any, right: Any) -> np.ndarray:
    """`left.T @ right` over the rows of each group, for two CSR matrices of one shape."""
    from scipy.sparse import csr_array

    n_rows, size = left.shape
    columns = left.indices + np.repeat(groups.astype(np.int64) * size, np.diff(left.indptr))
    spread = csr_array((left.data, columns, left.indptr), (n_rows, n_groups * size))
    return (spread.T @ right).toarray().reshape(n_groups, size, size)


def _spans(effects: Sequence[Effect], other: Effect) -> bool:
    """Whether some effects plainly hold another: it is one of them, or an intercept with coarser levels than one."""
    finer = (own.factor for own in effects if own.loading is None and other.loading is None)
    return any(own is other for own in effects) or any(factor.is_nested_in(other.factor) for factor in finer)


class AbsorbedEffects:
    """The absorbed factors and slopes of a fit's rows, with those rows' weights."""

    def __init__(self, factors: Sequence[Factor], slopes: Sequence[Slope], weights: np.ndarray | None) -> None:
        self.factors, self.slopes, self._weights = factors, slopes, weights
        self._effects = [*map(Effect, factors), *(Effect(slope.factor, slope.loading) for slope in slopes)]

    def _split(self, among: Sequence[Effect]) -> tuple[list[Effect], list[Effect]]:
        """Of some effects, those of the factor that has most; and all the effects that these do not hold."""
        by_factor = ([own for own in among if own.factor is effect.factor] for effect in among)
        base = max(by_factor, key=lambda own: len(own) * own[0].factor.size, default=[])
        return base, [effect for effect in self._effects if not _spans(base, effect)]

    @property
    def has_leverage(self) -> bool:
        """Whether there are few enough levels for `leverage`."""
        return sum(effect.factor.size for effect in self._split(self._effects)[1]) <= MOST_DUMMIES

    def leverage(self) -> np.ndarray:
        """Each row's leverage, over its weight, in the regression on the effects alone."""
        base, others = self._split(self._effects)
        factor = base[0].factor
        squares = np.sum([effect.values() ** 2 for effect in base], axis=0)
        result = squares / level_totals(factor.codes, factor.size, self._weights)[factor.codes]
        return result + Dummies(base, others, self._weights, "Leverage").squared_norms() if others else result

    def across(self, clusters: Factor, purpose: str) -> Dummies | None:
        """What the effects add to a regression within clusters, or None if each of them lies within one cluster."""
        nested = [effect for effect in self._effects if effect.factor.is_nested_in(clusters)]
        if all(_spans(nested, effect) for effect in self._effects):
            return None
        return Dummies(*self._split(nested), self._weights, purpose)
