"""The loss of given coefficients and its gradient, from one pass over the rows."""

import math
from typing import Any

import numpy as np

from ..._kernels.solve.descent import take_means
from ..basis.expansion import Expansion
from ..basis.faults import no_weight
from ..passes.rows import Rows, sum_residuals

_BATCH = 32  # targets in a pass, whose cost grows with their square


def mean_residuals(
    rows: Rows,
    expansion: Expansion,
    coef: np.ndarray,
    intercept: np.ndarray,
    is_weighted: bool,
    with_gradient: bool,
    n_threads: int | None,
) -> tuple[float, Any] | None:
    """J, and if asked its gradient as a row per target with the intercept first. None if either is not finite."""
    count = rows.targets.count
    features = slice(1, expansion.n_features + 1) if expansion.selected is None else expansion.design_columns[1:]
    value, gradient = 0.0, np.empty((count, 1 + expansion.n_features)) if with_gradient else None
    for first in range(0, count, _BATCH):
        size = min(_BATCH, count - first)
        layout = expansion.layout(size)
        own = slice(first, first + size) if size < count else ...
        factors = np.zeros((size + is_weighted, layout.width))
        factors[:size, 0] = intercept[own] if intercept.ndim else intercept
        factors[:size, features] = coef[own]
        for k in range(size):
            factors[k, layout.size + k] = -1.0
        if is_weighted:
            factors[size, 0] = 1.0  # a residual of 1 sums the weights
        targets = range(first, first + size)
        squares, products = sum_residuals(rows, expansion, layout.unscaled, n_threads, factors, with_gradient, targets)
        each = squares.tolist()
        if not math.isfinite(sum(each)):
            return None
        total = each.pop() if is_weighted else rows.n_rows
        if not total:
            raise no_weight()
        value += sum(each) / (2 * total)
        if gradient is not None and not take_means(products.copy(), expansion.design_columns, total, gradient[own]):
            return None
    return value, gradient
