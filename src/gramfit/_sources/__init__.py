"""Turn users' data into `Rows`."""

from typing import Any

from .._core.block import Block, Columns
from .._core.sums import Targets
from .arrays import matrix_columns, target_columns, weight_column
from .frames import frame_columns, is_frame, target_names
from .rows import Rows


def _inputs(X: Any) -> tuple[Columns, tuple[str, ...] | None]:
    return frame_columns(X, "X") if is_frame(X) else (matrix_columns(X), None)


def query_rows(X: Any) -> Rows:
    """Rows without targets, to predict or transform."""
    inputs, names = _inputs(X)
    return Rows(Block(inputs), names)


def training_rows(X: Any, y: Any, sample_weight: Any = None) -> Rows:
    """Rows with targets, and perhaps weights. Values are checked later, by the pass that reads them."""
    inputs, names = _inputs(X)
    outcomes, is_flat = (frame_columns(y, "y")[0], False) if is_frame(y) else target_columns(y)
    if outcomes.n_rows != inputs.n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {inputs.n_rows:,} rows and y has {outcomes.n_rows:,}."
        )
    weights = None if sample_weight is None else weight_column(sample_weight, inputs.n_rows)
    return Rows(Block(inputs, outcomes, weights), names, Targets(outcomes.n_columns, is_flat, target_names(y)))
