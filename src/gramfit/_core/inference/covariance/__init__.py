"""The covariance estimators, by the names that `cov=` takes, and the one pass that serves them all."""

import functools
from collections.abc import Sequence

from ..estimate import Variance
from ..fit_rows import FitRows, RowBatch
from ..target_fit import TargetFit
from . import by_period, classical, clustered, heteroskedastic, jackknife, newey_west
from .base import CovarianceEstimator, CovarianceOptions

ESTIMATORS: dict[str, type[CovarianceEstimator]] = {
    "classical": classical.Classical,
    "HC0": heteroskedastic.HC0,
    "HC1": heteroskedastic.HC1,
    "HC2": heteroskedastic.HC2,
    "HC3": heteroskedastic.HC3,
    "cluster": clustered.Clustered,
    "CR3": jackknife.Jackknife,
    "HAC": newey_west.NeweyWest,
    "DK": by_period.DriscollKraay,
}


def _give(estimators: Sequence[CovarianceEstimator], batches: list[RowBatch]) -> None:
    for estimator, batch in zip(estimators, batches, strict=True):
        estimator.add(batch)


def variances(
    fits: Sequence[TargetFit],
    options: CovarianceOptions,
    rows: FitRows | None,
    are_checked: bool = False,
) -> list[Variance]:
    """The variance of each of some fits to the same rows. If those `are_checked`, changed ones are refused."""
    kind = by_period.PanelNeweyWest if options.kind == "HAC" and options.time is not None else ESTIMATORS[options.kind]
    if not kind.needs_rows:
        return [kind(fit, options).variance() for fit in fits]
    assert rows is not None
    bands = rows.bands_for(fits, kind.sparse_reach(options))
    estimators = [kind(fit, options, is_sparse=bands is not None) for fit in fits]
    rows.visit(fits, functools.partial(_give, estimators), bands, are_checked)
    for estimator in estimators:
        if estimator.needs_rows_again():
            rows.visit([estimator.fit], functools.partial(_give, [estimator]), bands)
    return [estimator.variance() for estimator in estimators]
