"""A fit for each group or window. They share their arguments, and their results as data frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.basis.expansion import Expansion
from ..._core.data.block import Block
from ..._core.many.shape import Method
from ..._core.passes.rows import Rows
from ..._core.passes.sums import Targets
from ..._sources import training_rows
from ..._sources.pairing import index_of
from .. import checks
from ..binding import BasisLike, expansion_of


def method_of(alpha: float, fit_intercept: bool, singular: str, n_threads: int | None) -> Method:
    checks.number("alpha", alpha)
    checks.flag("fit_intercept", fit_intercept)
    checks.choice("singular", singular, ("nan", "drop"))
    checks.integer("n_threads", n_threads, optional=True)
    return Method(bool(fit_intercept), float(alpha), singular == "drop")


def require_one_target(targets: Targets) -> None:
    if targets.count != 1:
        raise ValueError(f"Groups are fitted to one target, but y has {targets.count} columns.")


def read_rows(
    X: Any, y: Any, sample_weight: Any, basis: BasisLike | None, beside: Sequence[Any]
) -> tuple[Rows, Block, Expansion]:
    rows = training_rows(X, y, sample_weight, beside=beside)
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
