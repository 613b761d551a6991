"""Find the value that spoiled a pass. Kernels only notice that there is one, so good data pays nothing for this."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.block import Block, Columns
from .expansion import Expansion
from .terms.base import not_finite, word_for

_STEP = 2**16


def _column(columns: Columns, position: int) -> str:
    if columns.names:
        return f", column {columns.names[position]!r}"
    return f", column {position}" if columns.n_columns > 1 else ""


def _faults(block: Block, expansion: Expansion) -> Iterator[tuple[int, str]]:
    """The first bad row of each column, with a message that has `{row}` left to fill."""
    counts: Any = True
    if block.weights is not None:
        weights = block.weights.column(0)
        for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
            kind = f"a negative weight, {weights[row]}," if np.isfinite(weights[row]) else word_for(weights[row])
            yield row, f"sample_weight contains {kind} at row {{row}}{_column(block.weights, 0)}."
        counts = weights != 0

    def first(is_bad: np.ndarray) -> np.ndarray:
        return np.flatnonzero(is_bad & counts)[:1]

    names = expansion.input_names
    for term in expansion.terms:
        for position, is_bad, message in term.faults(block.inputs, names is not None):
            for row in first(is_bad):
                yield row, message(row, f"row {{row}}, column {repr(names[position]) if names else position}")
    if block.targets is not None:
        for position in range(block.targets.n_columns):
            column = block.targets.column(position)
            place = f"row {{row}}{_column(block.targets, position)}"
            for row in first(~np.isfinite(column)):
                yield row, not_finite("y", column, block.targets.names is not None, row, place)


def raise_on_bad_value(block: Block, expansion: Expansion) -> None:
    """Raise a ValueError that names the first value that is not a finite number, if there is one."""
    for start in range(0, block.n_rows, _STEP):
        piece = block[start : start + _STEP]
        fault = min(_faults(piece.gathered(), expansion), key=lambda each: each[0], default=None)
        if fault is not None:
            row = piece.first_row + (fault[0] if piece.order is None else piece.order[fault[0]])
            raise ValueError(fault[1].replace("{row}", str(row), 1))


def forgiving(expansion: Expansion, block: Block) -> tuple[Expansion, np.ndarray | None]:
    """The expansion with zeros for the unseen levels that should give NaN, and the rows that have such levels."""
    lenient = [term for term in expansion.indicators if term.unknown == "nan"]
    if not lenient:
        return expansion, None
    is_unseen = np.logical_or.reduce([term.is_unseen(block.gathered().inputs) for term in lenient])
    return expansion.with_leaves(lambda t: dataclasses.replace(t, unknown="zero") if t in lenient else t), is_unseen


def raise_on_only_nulls(block: Block, expansion: Expansion) -> None:
    """Raise for the nulls of a category without levels, which has no indicator for a kernel to notice them in."""
    for term in expansion.indicators:
        if not term.levels:
            raise_on_bad_value(block, expansion)


def overflow(what: str) -> ValueError:
    return ValueError(f"{what} overflowed float64, though every input is finite. Rescale the largest columns.")


def all_finite(values: np.ndarray) -> bool:
    return np.count_nonzero(np.isfinite(values)) == values.size  # on a few values, twice as quick as `all`


def require_in_range(what: str, *values: Any) -> None:
    if not all(math.isfinite(each) if isinstance(each, float) else all_finite(np.asarray(each)) for each in values):
        raise ValueError(f"{what} left the range of float64. Rescale the columns and y, so that they are nearer to 1.")


def no_weight() -> ValueError:
    return ValueError("There is nothing to fit: every sample_weight is zero.")


def no_rows() -> ValueError:
    return ValueError("There are no rows to fit: X has 0 sample(s) while a minimum of 1 is required.")
