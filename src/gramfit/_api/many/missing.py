"""Leave out the rows in memory that have a missing value."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from ..._core.data.block import Block
from ..._core.data.labels import Column, gaps_in
from ..._core.passes.rows import BlockRows, Rows
from ..._errors import warn_of_dropped_rows
from ..binding import BasisLike, Inputs, require_basis


def complete_rows(
    rows: Rows, block: Block, basis: BasisLike | None, keys: Sequence[Column], key_names: tuple[str, ...] | None
) -> np.ndarray | None:
    """The positions of the rows without a gap in any used column, after a warning. None if no row has one."""
    assert block.targets is not None
    used = set(range(rows.n_inputs)) - rows.reserved
    if basis is not None:
        inputs = Inputs(rows.names, rows.n_inputs, rows.reserved, frozenset(rows.label_columns()))
        used = set.union(*require_basis(basis)._columns_used(inputs))
    columns = [(rows.names[k] if rows.names else f"x{k}", block.inputs.column(k)) for k in sorted(used)]
    columns.append(((block.targets.names or ("y",))[0], block.targets.column(0)))
    if block.weights is not None:
        columns.append(((block.weights.names or ("sample_weight",))[0], block.weights.column(0)))
    columns += zip(itertools.cycle(key_names or ["groups"]), keys)
    is_missing = np.zeros(block.n_rows, bool)
    counts = collections.Counter[str]()
    for name, column in columns:
        if (gaps := gaps_in(column)) is not None:
            is_missing |= gaps
            counts[name] = int(gaps.sum())
    if is_missing.all():
        raise ValueError("There are no rows to fit: each has a missing value.")
    warn_of_dropped_rows(int(is_missing.sum()), block.n_rows, counts)
    return np.flatnonzero(~is_missing) if counts else None


def rows_among(rows: Rows, block: Block, positions: np.ndarray) -> Rows:
    """The rows at some positions. Messages still number them among all the rows."""
    kept = BlockRows(dataclasses.replace(block, order=positions), rows.names, rows.targets)
    kept.reserved, kept.is_numbered = rows.reserved, rows.is_numbered
    return kept
