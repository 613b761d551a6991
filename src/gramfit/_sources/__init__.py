"""Turn users' data into `Rows`."""

from typing import Any

import numpy as np

from .._core.data.block import Block, Columns, NamedColumns
from .._core.passes.rows import NO_TARGETS, BlockRows, Rows
from .._core.passes.sums import Targets
from .arrays import matrix_columns, target_columns, weight_column
from .chunks import ChunkedRows, has_chunks
from .frames import frame_columns, is_frame, is_series
from .pairing import index_of, shared_index


def _inputs(X: Any) -> Columns:
    if is_frame(X):
        return frame_columns(X, "X")
    if isinstance(X, str) or hasattr(X, "collect") or (hasattr(X, "__arrow_c_stream__") and not is_series(X)):
        raise TypeError(f"X is a {type(X).__name__}, not rows in memory. Read files and streams with gramfit.scan.")
    return matrix_columns(X)


def _outcomes(y: Any, sample_weight: Any, n_rows: int) -> tuple[Columns, Columns | None, Targets]:
    if type(y) is not np.ndarray and (is_frame(y) or is_series(y)):
        outcomes: Columns = frame_columns(y, "y")
        is_flat = is_series(y)
    else:
        outcomes, is_flat = target_columns(y)
    if outcomes.n_rows != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows:,} rows and y has {outcomes.n_rows:,}."
        )
    weights: Columns | None = None
    if sample_weight is not None:
        is_column = is_series(sample_weight) and len(sample_weight) == n_rows
        weights = frame_columns(sample_weight, "sample_weight") if is_column else weight_column(sample_weight, n_rows)
    return outcomes, weights, Targets(outcomes.n_columns, is_flat, outcomes.names)


def _in_memory(block: Block, targets: Targets, index: Any) -> Rows:
    rows = (ChunkedRows if has_chunks(block) else BlockRows)(block, block.inputs.names, targets)
    rows.index = index
    rows.is_numbered = rows.names is None and isinstance(block.inputs, NamedColumns)
    return rows


def query_rows(X: Any) -> Rows:
    """Rows without targets, to predict or transform."""
    if type(X) is np.ndarray:
        return BlockRows(Block(matrix_columns(X)), None)
    if type(X) is BlockRows:  # a piece of a file
        return X
    if hasattr(X, "__dask_graph__"):
        from .dask import DaskRows

        return DaskRows(query_rows, X)
    if hasattr(type(X), "tocsr"):  # of the type, since a frame has an attribute for each column
        from .sparse import SparseRows

        return SparseRows(X, None, None, NO_TARGETS)
    return _in_memory(Block(_inputs(X)), NO_TARGETS, index_of(X))


def training_rows(X: Any, y: Any, sample_weight: Any = None) -> Rows:
    """Rows with targets, and perhaps weights. Values are checked later, by the pass that reads them."""
    if type(X) is np.ndarray is type(y) and sample_weight is None:
        inputs = matrix_columns(X)
        outcomes, _, targets = _outcomes(y, None, inputs.n_rows)
        return BlockRows(Block(inputs, outcomes), None, targets)
    if hasattr(X, "__dask_graph__"):
        from .dask import DaskRows

        return DaskRows(training_rows, X, y, sample_weight)
    index = shared_index(index_of(X), y=y, sample_weight=sample_weight)
    if hasattr(type(X), "tocsr"):
        from .sparse import SparseRows

        return SparseRows(X, *_outcomes(y, sample_weight, X.shape[0]))
    inputs = _inputs(X)
    outcomes, weights, targets = _outcomes(y, sample_weight, inputs.n_rows)
    return _in_memory(Block(inputs, outcomes, weights), targets, index)
