"""Apply a solution to rows."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..basis.faults import forgiving, overflow, raise_on_bad_value
from ..data.block import Block
from ..passes import streaming
from ..passes.rows import BlockRows, Rows
from ..solve.posterior import Posterior
from ..solve.solution import Solution
from .scores import residuals_of

if TYPE_CHECKING:
    from ..passes.sparse import Compressed


def predict_block(
    solution: Solution, n_threads: int | None, posterior: Posterior | None, scale: float, floor: float, block: Block
) -> np.ndarray:
    out = np.empty((len(solution.factors) + (posterior is not None), block.n_rows))
    if posterior is None:
        is_finite = streaming.predict(
            solution.expansion.layout(0), block, solution.scaling, solution.factors, out, n_threads
        )
    else:
        is_finite = posterior.predict(solution, block, scale, floor, out, n_threads)
    if not is_finite:
        expansion, is_unseen = forgiving(solution.expansion, block)
        if is_unseen is not None:
            out = predict_block(replace(solution, expansion=expansion), n_threads, posterior, scale, floor, block)
            out[:, is_unseen] = np.nan
            return out
        raise_on_bad_value(block, solution.expansion)
        raise overflow("A prediction")
    return out


def _predict_compressed(solution: Solution, rows: Compressed) -> np.ndarray:
    out = rows.predict(solution.scaling, solution.factors)
    if not np.isfinite(out).all():
        rows.require_finite(solution.expansion)
        raise overflow("A prediction")
    return out


def predict(
    rows: Rows,
    solution: Solution,
    n_threads: int | None,
    posterior: Posterior | None = None,
    scale: float = 1.0,
    floor: float = 0.0,
) -> np.ndarray:
    """A row of predictions per target. With a posterior, one more: `sqrt(floor + scale² × their variance)`."""
    if type(rows) is BlockRows:
        return predict_block(solution, n_threads, posterior, scale, floor, rows.block)
    work = functools.partial(predict_block, solution, rows.threads(n_threads), posterior, scale, floor)
    is_plain = posterior is None and solution.expansion.is_plain
    shortcut = functools.partial(_predict_compressed, solution) if is_plain else None
    return rows.per_row(work, len(solution.factors) + (posterior is not None), shortcut)


def mean_log_density(
    rows: Rows, solution: Solution, n_threads: int | None, posterior: Posterior, variance: float
) -> float:
    """The mean over the rows of the Gaussian predictive log density, at this variance of the noise."""

    def misfit(block: Block) -> np.ndarray:
        out = predict_block(solution, n_threads, posterior, variance**0.5, variance, block)
        errors = residuals_of(solution, block, out[:1]) / out[1]
        return np.array([0.5 * np.sum(errors**2) + np.log(out[1]).sum(), block.n_rows])

    total, count = rows.reduce(misfit, lambda a, b: a + b)
    if not count:
        raise ValueError("There are no rows to take the mean over.")
    return float(-total / count - 0.5 * math.log(2 * math.pi))
