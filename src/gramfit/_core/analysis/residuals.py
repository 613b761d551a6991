"""Residuals, fitted values and each row's influence, from one pass over a fit's rows."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ..._kernels.rows.influence import N_MEASURES, ONE, measure_influence
from ..data.double_double import DoubleDouble
from ..inference.fit_rows import RowBatch
from .analysis import Analysis


def residuals(analysis: Analysis) -> np.ndarray:
    """The residual of each of the fit's rows, in the caller's units, and NaN where a row has no weight."""
    result = np.full(analysis.n_rows, np.nan)

    def take(batch: RowBatch) -> None:
        result[batch.positions] = batch.residuals / analysis.fit.gain

    analysis.visit(take)
    return result


def targets(analysis: Analysis, position: int) -> np.ndarray:
    """The values of one of the targets of the fit's rows."""
    assert analysis.rows is not None
    columns = [block.picked(block.targets.column(position)) for block in analysis.rows.blocks()]  # type: ignore[union-attr]
    return np.concatenate(columns, dtype=np.float64)


def standardized(analysis: Analysis) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each row's residual, that over its standard deviation, and its leverage if the fit has any that can be had."""
    design, effects, has_leverage = None, None, analysis.has_leverage
    if analysis.random is not None:
        design, effects = analysis.random.hat()[:2]
    if has_leverage and analysis.options.effects is not None:
        has_leverage = analysis.options.effects.has_leverage
        effects = analysis.options.effects.leverage() if has_leverage else None
    left, scaled, leverage = np.full((3, analysis.n_rows), np.nan)

    def take(batch: RowBatch) -> None:
        rows = batch.positions
        leverage[rows] = own = _leverage(batch, effects) if has_leverage else 0.0
        left[rows] = batch.residuals / analysis.fit.gain
        scaled[rows] = batch.residuals * np.sqrt(batch.weights / analysis.noise_variance / _slack(own))

    analysis.visit(take, design)
    return left, scaled, leverage if has_leverage else None


def _leverage(batch: RowBatch, effects: np.ndarray | None) -> np.ndarray:
    norms = batch.squared_norms()
    return np.minimum(batch.weights * (norms if effects is None else norms + effects[batch.positions]), 1.0)


def _slack(leverage: np.ndarray | float) -> np.ndarray:
    return np.where(leverage > ONE, math.nan, 1 - leverage)


class InfluenceTable(NamedTuple):
    """The last axis of each array runs over the rows. `dfbetas` has a row for each coefficient."""

    leverage: np.ndarray
    studentized: np.ndarray
    cooks_distance: np.ndarray
    dffits: np.ndarray
    dfbetas: np.ndarray


def influence(analysis: Analysis) -> InfluenceTable:
    """What leaving out each row would change, at the fit's own penalties and ratios of variances."""
    fit, root = analysis.fit, analysis.fit.regressors.root
    if not analysis.has_leverage:
        raise ValueError("Influence needs each row's leverage, which two-stage least squares does not define.")
    if fit.df_resid <= 1:
        raise ValueError("Influence needs at least two residual degrees of freedom, to leave out a row.")
    effects = None if analysis.options.effects is None else analysis.options.effects.leverage()
    first = int(effects is not None)  # the effects hold the constant
    unit_root = root[:, first:] / np.hypot.reduce(root, axis=1, initial=0.0)[:, None]
    # The rows come with each coefficient's direction, so that the pass's own kernel does that product too.
    columns = DoubleDouble.join(
        [fit.regressors.whitened[:, first:], fit.regressors.whitened[:, first:] @ np.nan_to_num(unit_root).T], axis=1
    )
    wider = dataclasses.replace(fit, regressors=dataclasses.replace(fit.regressors, whitened=columns))
    table = np.zeros((N_MEASURES + len(root), analysis.n_rows))
    design, figures = None, (float(fit.rss), float(fit.df_resid), float(fit.count - fit.df_resid))
    if analysis.random is not None:
        hat = analysis.random.hat()
        design, effects = np.vstack([hat.design, np.nan_to_num(unit_root) @ hat.design]), hat.of_effects
        figures = hat.misfit, float(hat.df), hat.n_fixed
    if effects is not None:
        table[0] = effects
    is_seen = np.zeros(analysis.n_rows, bool)

    def take(batch: RowBatch) -> None:
        rows, values = batch.positions, np.ascontiguousarray(batch.design)
        weights = np.array(np.broadcast_to(batch.weights, batch.residuals.shape))
        out, start = (table, rows.start) if isinstance(rows, slice) else (np.ascontiguousarray(table[:, rows]), 0)
        measure_influence(batch.residuals.copy(), values, unit_root.shape[1], weights, figures, out, start)
        is_seen[rows] = True
        if out is not table:
            table[:, rows] = out

    dataclasses.replace(analysis, fit=wider).visit(take, design)
    table[:, ~is_seen] = table[[N_MEASURES + k for k in analysis.estimate.unidentified]] = np.nan
    table = analysis.aligned(table)
    return InfluenceTable(table[0], table[1], table[2], table[3], table[N_MEASURES:])
