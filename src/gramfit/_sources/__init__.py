"""Turn users' data into `Rows`."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.data.block import Block, Columns, NamedColumns
from .._core.passes.gram import FLAT_TARGET, Targets
from .._core.passes.rows import NO_TARGETS, BlockRows, Rows
from .arrays import are_plain, matrix_columns, target_columns, weight_column
from .chunks import ChunkedRows, has_chunks
from .frames import frame_columns, is_frame, is_lazy, is_series
from .naming import column_of, in_fitted_places, labels_of, needed_labels
from .pairing import index_of, shared_index


def _inputs(X: Any, like: Expansion | None) -> Columns:
    if is_frame(X):
        needed = needed_labels(X, like)
        return frame_columns(X, "X") if like is None or needed is None else in_fitted_places(X, needed, like)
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
    is_bare = is_flat and outcomes.names is None
    return outcomes, weights, FLAT_TARGET if is_bare else Targets(outcomes.n_columns, is_flat, outcomes.names)


def _in_memory(block: Block, targets: Targets, index: Any) -> Rows:
    rows = (ChunkedRows if has_chunks(block) else BlockRows)(block, block.inputs.names, targets)
    rows.index = index
    rows.is_numbered = rows.names is None and isinstance(block.inputs, NamedColumns)
    return rows


def _dask_rows(make_rows: Callable[..., Rows], like: Expansion | None, X: Any, *beside: Any) -> Rows:
    from .dask import DaskRows

    needed = needed_labels(X, like)
    return DaskRows(functools.partial(make_rows, like=like), X if needed is None else X[needed], *beside)


def query_rows(X: Any, *, like: Expansion | None = None) -> Rows:
    """Rows without targets. If `like` finds its columns by name, they have its inputs, whatever others X has."""
    if type(X) is np.ndarray:
        return BlockRows(Block(matrix_columns(X)), None)
    if type(X) is BlockRows:  # a piece of a file
        return X
    if is_lazy(X):
        return _dask_rows(query_rows, like, X)
    if hasattr(type(X), "tocsr"):  # of the type, since a frame has an attribute for each column
        from .sparse import SparseRows

        return SparseRows(X, None, None, NO_TARGETS)
    return _in_memory(Block(_inputs(X, like)), NO_TARGETS, index_of(X))


def targets_of(X: Any, y: Any) -> tuple[Any, list[str]]:
    """The targets, and their names if y only names columns of X."""
    if isinstance(y, str):
        return column_of(X, "y", y), [y]
    if isinstance(y, list) and y and all(isinstance(name, str) for name in y):
        labels = labels_of(X)
        if labels.keys() >= set(y):
            picked = [labels[name] for name in y]
            return X.select(picked) if hasattr(type(X), "column_names") else X[picked], y
    return y, []


def training_rows(
    X: Any, y: Any, sample_weight: Any = None, *, like: Expansion | None = None, beside: Sequence[Any] = ()
) -> Rows:
    """Rows with targets, and perhaps weights. Values are checked later, by the pass that reads them.

    The targets and the weights may name columns of X. Those are reserved, as is any that an argument `beside` names.
    """
    if sample_weight is None and are_plain(X, y):
        return BlockRows(Block(Columns(X), Columns([y])), None, FLAT_TARGET)
    y, target_names = targets_of(X, y)
    if like is not None and target_names:
        like = like.beside(*target_names)
    rows = _training_rows(X, y, column_of(X, "sample_weight", sample_weight), like)
    if target_names and rows.targets.names is None:  # a column of an Arrow table does not know its name
        rows.targets = dataclasses.replace(rows.targets, names=tuple(target_names))
    if rows.names and (taken := {each for each in (*target_names, sample_weight, *beside) if isinstance(each, str)}):
        rows.reserved = frozenset(position for position, name in enumerate(rows.names) if name in taken)
    return rows


def _training_rows(X: Any, y: Any, sample_weight: Any = None, like: Expansion | None = None) -> Rows:
    if is_lazy(X):
        return _dask_rows(_training_rows, like, X, y, sample_weight)
    index = shared_index(index_of(X), y=y, sample_weight=sample_weight)
    if hasattr(type(X), "tocsr"):
        from .sparse import SparseRows

        return SparseRows(X, *_outcomes(y, sample_weight, X.shape[0]))
    inputs = _inputs(X, like)
    outcomes, weights, targets = _outcomes(y, sample_weight, inputs.n_rows)
    return _in_memory(Block(inputs, outcomes, weights), targets, index)
