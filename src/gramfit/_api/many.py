"""What `fit_groups` and `fit_rolling` share: their arguments, and their results as data frames."""

from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.data.block import Block
from .._core.data.keys import Grouping, group_rows
from .._sources import training_rows
from . import checks
from .binding import BasisLike, expansion_of


def read_rows(
    X: Any,
    y: Any,
    sample_weight: Any,
    basis: BasisLike | None,
    alpha: float,
    fit_intercept: bool,
    n_threads: int | None,
) -> tuple[Block, Expansion]:
    checks.number("alpha", alpha)
    checks.flag("fit_intercept", fit_intercept)
    checks.integer("n_threads", n_threads, optional=True)
    rows = training_rows(X, y, sample_weight)
    if rows.targets.count != 1:
        raise ValueError(f"Groups and windows are fitted to one target, but y has {rows.targets.count} columns.")
    block = rows.whole_block()
    if not block.n_rows:
        raise ValueError("There are no rows to fit.")
    return block, expansion_of(basis, rows)


def grouping_of(groups: Any, n_rows: int, n_threads: int | None) -> Grouping:
    if np.ma.is_masked(groups):
        raise ValueError(f"groups has a masked entry at row {np.ma.getmaskarray(groups).argmax()}.")
    keys = np.asarray(groups)
    if keys.dtype.kind in "US" and isinstance(groups, list | tuple):
        keys = np.array(groups, object)  # NumPy would turn 1 and NaN among strings into "1" and "nan"
    if keys.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups must have shape ({n_rows},), one key per row, but it has shape {keys.shape}.")
    return group_rows(keys.reshape(n_rows), n_threads)


def data_frame(columns: list[tuple[str, np.ndarray]], backend: Any) -> Any:
    import narwhals

    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        clash = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"The data frame would have two columns named {clash!r}. Rename that column of X.")
    data = {name: values.tolist() if values.dtype == object else values for name, values in columns}
    return narwhals.from_dict(data, backend=backend).to_native()
