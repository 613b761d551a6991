"""Tell from a sample that a float64 pass would be wasted. A wrong guess costs time, and never digits."""

import dataclasses

import numpy as np

from ..basis.bands import bands_of
from ..basis.expansion import Expansion
from ..passes import dense, streaming
from ..passes.gram import FAST_ERROR, Precision
from ..passes.rows import BlockRows
from ..passes.schedule import READ
from ..solve.solution import SPREAD_GOAL
from ..solve.solver import WELL_CONDITIONED

_LEAST_WORK = 2e8  # of the pass, in multiply-adds: over ten times what the guess costs
_MOST_COLUMNS = 100  # beyond it, the guess itself takes too long
_FEW_COLUMNS = 14  # up to it, the compensated pass costs no more than two reads in float64
_REREAD_MENDS = 2e-10  # as WELL_CONDITIONED: up to it, a second read is nearly always enough
_JITTER = 1e-14  # on the sample's unit diagonal, so that dependent columns give a large inverse and not an error


def looks_hard(rows: BlockRows, expansion: Expansion, alpha: float) -> bool:
    """Whether the columns are collinear, or without a penalty whether they explain a target almost exactly."""
    width = len(expansion.design_columns) + rows.targets.count
    if type(rows) is not BlockRows or width > _MOST_COLUMNS or rows.n_rows * width * (width / 2 + READ) < _LEAST_WORK:
        return False
    layout, count = expansion.layout(rows.targets.count), 48 + 2 * width
    if len(layout.products) or not expansion.shows_all or bands_of(layout) or rows.block.order is not None:
        return False  # products cost more in double-double, so a second float64 read is worth a try
    order = (np.arange(count) * (0.6180339887498949 * rows.n_rows) % rows.n_rows).astype(np.int64)
    sample = dataclasses.replace(rows.block, order=order)
    scaling = streaming.sample_scaling(layout, sample)
    matrix, size = dense.sum_gram(layout, sample, scaling, Precision.FLOAT64, 1)[0].rounded, layout.size
    with np.errstate(all="ignore"):
        if alpha:
            matrix.flat[width + 1 : size * (width + 1) : width + 1] += (
                alpha * count / rows.n_rows * scaling.gain[1:size] ** 2
            )
        norms = np.sqrt(matrix.diagonal())
        matrix = matrix / norms / norms[:, None]
    if not np.isfinite(matrix).all():
        return False  # a column that is mostly constant, or a bad value
    inverse = np.linalg.inv(matrix[:size, :size] + _JITTER * np.eye(size))
    unexplained = 1 - (matrix[:size, size:] * (inverse @ matrix[:size, size:])).sum(axis=0).max()
    is_exact = not alpha and unexplained * SPREAD_GOAL < FAST_ERROR
    tolerated = WELL_CONDITIONED if width <= _FEW_COLUMNS else _REREAD_MENDS
    shrinkage = (1 - size / count) ** 1.5  # few rows look more collinear than they are
    return bool(is_exact or FAST_ERROR * np.sqrt((inverse**2).sum()) * shrinkage > tolerated)
