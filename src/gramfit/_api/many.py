"""What `fit_groups` and `fit_rolling` share: their arguments, and their results as data frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.data.block import Block
from .._core.passes.rows import Rows
from .._sources import training_rows
from .._sources.pairing import index_of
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
    beside: Sequence[Any],
) -> tuple[Rows, Block, Expansion]:
    checks.number("alpha", alpha)
    checks.flag("fit_intercept", fit_intercept)
    checks.integer("n_threads", n_threads, optional=True)
    rows = training_rows(X, y, sample_weight, beside=beside)
    if rows.targets.count != 1:
        raise ValueError(f"Groups and windows are fitted to one target, but y has {rows.targets.count} columns.")
    block = rows.whole_block()
    if not block.n_rows:
        raise ValueError("There are no rows to fit.")
    return rows, block, expansion_of(basis, rows)


def data_frame(columns: list[tuple[str, np.ndarray]], backend: Any, index: Any = None) -> Any:
    """Only pandas has an index."""
    import narwhals

    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        clash = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"The data frame would have two columns named {clash!r}. Rename that column of X.")
    data = {name: values.tolist() if values.dtype == object else values for name, values in columns}
    frame = narwhals.from_dict(data, backend=backend).to_native()
    return frame if index is None or index_of(frame) is None else frame.set_axis(index)
