"""Find the value that spoiled a pass. Kernels only notice that there is one, so good data pays nothing for this."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.block import Block, Columns
from ..data.labels import Labels, as_level, coding_of
from .expansion import Expansion
from .terms import Indicators, Mapped

_STEP = 2**16


def _word(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity" if value > 0 else "negative infinity"


def _column(columns: Columns, position: int) -> str:
    if columns.names:
        return f", column {columns.names[position]!r}"
    return f", column {position}" if columns.n_columns > 1 else ""


def _null_hint(value: float, is_named: bool) -> str:
    return " A null or missing value counts as NaN: drop or fill it." if is_named and np.isnan(value) else ""


def _faults(block: Block, expansion: Expansion) -> Iterator[tuple[int, str]]:
    """The first bad row of each column, with a message that has `{row}` left to fill."""
    counts: Any = True
    if block.weights is not None:
        weights = block.weights.column(0)
        for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
            kind = f"a negative weight, {weights[row]}," if np.isfinite(weights[row]) else _word(weights[row])
            yield row, f"sample_weight contains {kind} at row {{row}}{_column(block.weights, 0)}."
        counts = weights != 0

    def first(is_bad: np.ndarray) -> np.ndarray:
        return np.flatnonzero(is_bad & counts)[:1]

    for term in expansion.terms:
        for position in term.columns:
            column = block.inputs.column(position)
            place = (
                f"row {{row}}, column {repr(expansion.input_names[position]) if expansion.input_names else position}"
            )
            if isinstance(term, Indicators):
                for row in first(np.isnan(term.derive(column))):
                    (code,), labels = coding_of(column[row : row + 1])
                    level = None if code < 0 else as_level(labels[code])
                    what = "a missing value (null or NaN)" if level is None else f"the unseen level {level!r}"
                    yield row, f"X has {what} at {place}."
                continue
            if isinstance(column, Labels):
                raise column.refusal()
            for row in first(~np.isfinite(column)):
                hint = _null_hint(column[row], expansion.input_names is not None)
                yield row, f"X contains {_word(column[row])} at {place}.{hint}"
            if isinstance(term, Mapped):
                values = term.derive(column)
                for row in first(~np.isfinite(values)):
                    yield row, f"Function {term.name!r} gives {_word(values[row])} for {column[row]} at {place}."
    if block.targets is not None:
        for position in range(block.targets.n_columns):
            column = block.targets.column(position)
            for row in first(~np.isfinite(column)):
                hint = _null_hint(column[row], block.targets.names is not None)
                yield row, f"y contains {_word(column[row])} at row {{row}}{_column(block.targets, position)}.{hint}"


def raise_on_bad_value(block: Block, expansion: Expansion) -> None:
    """Raise a ValueError that names the first value that is not a finite number, if there is one."""
    for start in range(0, block.n_rows, _STEP):
        piece = block[start : start + _STEP]
        fault = min(_faults(piece.gathered(), expansion), key=lambda each: each[0], default=None)
        if fault is not None:
            row = piece.first_row + (fault[0] if piece.order is None else piece.order[fault[0]])
            raise ValueError(fault[1].replace("{row}", str(row), 1))


def raise_on_only_nulls(block: Block, expansion: Expansion) -> None:
    """A categorical column without levels has no indicator in which a kernel would notice its nulls."""
    if not all(term.levels for term in expansion.indicators):
        raise_on_bad_value(block, expansion)


def overflow(what: str) -> ValueError:
    return ValueError(f"{what} overflowed float64, though every input is finite. Rescale the largest columns.")


def no_weight() -> ValueError:
    return ValueError("There is nothing to fit: every sample_weight is zero.")
