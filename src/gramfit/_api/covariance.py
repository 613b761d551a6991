"""The arguments that choose standard errors, for the estimators and for `ols`."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.data.factors import Factor
from .._core.inference.covariance import ESTIMATORS
from .._core.inference.covariance.base import CovarianceEstimator
from .._core.inference.estimate import Variance
from .._core.passes.rows import Rows
from .._errors import Message, Option
from .._sources.frames import is_frame, length_of
from .._sources.naming import column_of, labels_of
from .._sources.pairing import key_column
from . import checks, files

MOST_DIMENSIONS = 3

Estimator = type[CovarianceEstimator]


def _cov(kind: str) -> Option:
    return Option("cov", kind, words=f"cov={kind!r}")


def estimator_of(cov: str, cluster_argument: str, clusters: Any, lags: Any, time: Any, unit: Any) -> Estimator:
    """The estimator that `cov` names, once it is seen to have been given the arguments that it takes and no others."""
    checks.choice("cov", cov, tuple(ESTIMATORS))
    checks.integer("lags", lags, least=0, optional=True)
    for key, value in {"clusters": clusters, "lags": lags, "time": time, "unit": unit}.items():
        takers = [kind for kind, own in ESTIMATORS.items() if key in own.arguments + own.optional_arguments]
        is_given = value is not None
        if cov not in takers if is_given else key in ESTIMATORS[cov].arguments:
            name = cluster_argument if key == "clusters" else key
            partners = [part for kind in (takers if is_given else [cov]) for part in (" or ", _cov(kind))][1:]
            got = " go together; got ", _cov(cov), f" {'with' if is_given else 'without'} it."
            raise ValueError(Message(Option(name), " and ", *partners, *got))
    if unit is not None and time is None:
        raise ValueError(Message(Option("unit"), " needs ", Option("time"), ", which puts each unit's rows in order."))
    return ESTIMATORS[cov]


@dataclass(frozen=True)
class StandardErrors:
    """The choice of standard errors for a formula's fit, in which columns are named."""

    cov: str = "classical"
    clusters: tuple[str, ...] = ()
    lags: int | None = None
    time: str | None = None
    unit: str | None = None

    @staticmethod
    def of(cov: str, cluster: Any, lags: Any = None, time: Any = None, unit: Any = None) -> "StandardErrors":
        """The choice that some arguments make, once they are checked."""
        if hasattr(cluster, "dtype") and len(cluster) > MOST_DIMENSIONS:
            raise TypeError("cluster must be column names, not the keys themselves. Put those in a column of data.")
        checks.column_name("time", time)
        checks.column_name("unit", unit)
        clusters = () if cluster is None else tuple(files.names_in("cluster", cluster))
        cov = "cluster" if clusters and cov == "classical" else cov
        estimator_of(cov, "cluster", clusters or None, lags, time, unit)
        return StandardErrors(cov, clusters, lags, time, unit)

    @staticmethod
    def behind(variance: Variance) -> "StandardErrors":
        """The choice that gave a variance."""
        clusters = list(variance.cluster_names) or None
        return StandardErrors.of(variance.kind, clusters, variance.lags, variance.time_name, variance.unit_name)

    @property
    def by_argument(self) -> dict[str, list[str]]:
        """The columns that each argument names."""
        others = {argument: [name] for argument, name in (("time", self.time), ("unit", self.unit)) if name is not None}
        return {"cluster": list(self.clusters)} | others

    @property
    def columns(self) -> list[str]:
        return [name for names in self.by_argument.values() for name in names]

    def among(self, columns: Collection[str]) -> "StandardErrors":
        """The choice with any `"a + b"` read as two clusters, unless it is one of these columns."""
        clusters = tuple(name for text in self.clusters for name in names_in_sum(text, columns))
        if clusters:
            require_few("cluster", len(clusters))
        if len(set(clusters)) < len(clusters):
            raise ValueError(f"cluster names a column twice: {list(clusters)!r}.")
        return dataclasses.replace(self, clusters=clusters)

    def require_defined(self, is_absorbed: bool, is_instrumented: bool) -> None:
        """Refuse errors that such a fit does not have."""
        estimator = ESTIMATORS[self.cov]
        if estimator.needs_leverage and (is_absorbed or is_instrumented):
            cause = "absorbed effects" if is_absorbed else "instruments"
            raise ValueError(f"{self.cov} needs each row's leverage, which is not defined here with {cause}. Use HC1.")
        if estimator.needs_least_squares and is_instrumented:
            raise ValueError(f'{self.cov} is for least squares, and this fit has instruments. Use cov="cluster".')


def require_few(argument: str, count: int) -> None:
    """Refuse a number of cluster dimensions that is out of range."""
    if not 1 <= count <= MOST_DIMENSIONS:
        raise ValueError(f"Errors can be clustered in one to {MOST_DIMENSIONS} ways, but {argument} gives {count}.")


def names_in_sum(text: str, columns: Collection[str]) -> list[str]:
    """The names that `+` joins, as in `"id + t"`, or the text alone if it is itself a column's name."""
    return [text] if text in columns else [name.strip().strip("`") for name in text.split("+")]


def dimensions_in(groups: Any, X: Any) -> list[Any]:
    """The cluster dimensions that `groups` gives. Each is a column's name, or a key for every row."""
    dimensions = [groups]
    n_rows = length_of(X)
    if isinstance(groups, str):
        dimensions = names_in_sum(groups, labels_of(X))
    elif isinstance(groups, list | tuple) and len(groups) <= 2 * MOST_DIMENSIONS:
        are_names = all(isinstance(each, str) and each in labels_of(X) for each in groups)
        is_one_per_row = isinstance(n_rows, int) and len(groups) == n_rows
        if are_names or (not is_one_per_row and all(hasattr(each, "__len__") for each in groups)):
            dimensions = list(groups)
    elif is_frame(groups):
        dimensions = [groups[label] for label in labels_of(groups).values() or groups.columns]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2 and len(groups) == n_rows:
        dimensions = list(groups.T)
    require_few("groups", len(dimensions))
    return dimensions


def factors_of(dimensions: list[Any], X: Any, rows: Rows) -> tuple[Factor, ...]:
    """A factor for each of the `dimensions_in` some groups."""
    are_named = all(isinstance(each, str) for each in dimensions)
    return tuple(
        Factor.of(key_column(column_of(X, "groups", each), rows), each if are_named else None) for each in dimensions
    )
