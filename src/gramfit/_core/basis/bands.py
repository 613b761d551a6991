"""A layout by its few design columns that are not zero in a row. Indicators and splines make all the others zero."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.rows.entries import Entries
from ..data.block import Columns
from .layout import Layout
from .terms import Term
from .terms.base import Atoms


@dataclass(frozen=True, eq=False)
class _Block:
    """The products of one dense column with every combination of the design columns of some banded terms."""

    leaves: tuple[int, ...]
    multiplier: int  # among the dense columns
    design_columns: np.ndarray  # with an axis for each leaf


class Group(NamedTuple):
    """The entries that come from the same banded terms. One key for each row says where they all lie."""

    terms: tuple[Term, ...]
    n_keys: int
    entries: range
    sources: range  # their rows among the values, which dense columns have not multiplied yet


class Bands:
    """A layout whose row is its `dense` design columns and `count` entries, each a column with a value.

    A dense column multiplies each entry's value.
    """

    def __init__(self, layout: Layout, dense: np.ndarray, blocks: list[_Block]) -> None:
        self.dense = Layout(layout.terms, layout.width - layout.size, dense)
        self.dense_columns = np.r_[dense, layout.size : layout.width].astype(np.int64)
        self.size = layout.size
        self.groups: list[Group] = []
        table: list[tuple[int, int, int, int]] = []
        columns: list[int] = []
        self._n_sources = 0
        for leaves in dict.fromkeys(block.leaves for block in blocks):
            terms, first = tuple(layout.closure.leaves[leaf] for leaf in leaves), len(table)
            shape, band = [term.size for term in terms], [term.band for term in terms]
            steps = np.arange(math.prod(shape)).reshape(shape)[tuple(map(slice, band))].ravel().tolist()
            sources = range(self._n_sources, self._n_sources + len(steps))
            for block in blocks:
                if block.leaves == leaves:
                    own = zip(steps, sources, strict=True)
                    table += [(len(self.groups), len(columns) + step, source, block.multiplier) for step, source in own]
                    columns += block.design_columns.ravel().tolist()
            self.groups.append(Group(terms, math.prod(shape) - steps[-1], range(first, len(table)), sources))
            self._n_sources = sources.stop
        self._table, self._columns = np.array(table, np.int64), np.array(columns, np.int64)
        self.count = len(table)

    def new_entries(self, n_rows: int) -> Entries:
        """Room for the entries of up to so many rows."""
        keys = np.zeros((len(self.groups), n_rows + ROW_STEP), np.int64)
        values = np.zeros((self._n_sources, n_rows + ROW_STEP))
        return Entries(self._table, self._columns, self.dense_columns, self.dense.n_slots, keys, values)

    def fill(self, entries: Entries, inputs: Columns) -> None:
        """Write the keys and values of these rows."""
        found: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for group, keys in zip(self.groups, entries.keys, strict=True):
            values = entries.values[group.sources.start : group.sources.stop]
            for term in group.terms:
                if id(term) not in found:
                    is_alone = len(group.terms) == 1
                    room = (keys, values) if is_alone else (np.zeros_like(keys), np.zeros((term.band, len(keys))))
                    term.write_bands(inputs, *room)
                    found[id(term)] = room
            firsts, parts = zip(*(found[id(term)] for term in group.terms), strict=True)
            if firsts[0] is not keys:
                keys[:] = np.ravel_multi_index(firsts, [term.size for term in group.terms])
                with np.errstate(all="ignore"):  # a bad value is reported later, with its row
                    for own, factors in zip(values, itertools.product(*parts), strict=True):
                        own[:] = functools.reduce(np.multiply, factors)


@functools.lru_cache(maxsize=64)
def bands_of(layout: Layout) -> Bands | None:
    """The banded view of a layout, or None if it has no banded term.

    It is None too in the rare layouts where a design column comes twice, or a banded term is squared.
    """
    if not any(leaf.band for term in layout.terms for leaf in term.leaves):
        return None
    closure, dense = layout.closure, list[int]()
    found: dict[tuple[tuple[int, ...], Atoms], list[tuple[int, ...]]] = {}
    is_banded = [bool(leaf.band) for leaf in closure.leaves]
    for design_column, atoms in enumerate(closure.atoms):
        if banded := [atom for atom in atoms if is_banded[atom[0]]]:
            leaves, places = zip(*banded, strict=True)
            found.setdefault((leaves, tuple(atom for atom in atoms if atom not in banded)), []).append(
                (design_column, *places)
            )
        else:
            dense.append(design_column)
    blocks = []
    for (leaves, rest), members in found.items():
        table = np.zeros([closure.leaves[leaf].size for leaf in leaves], np.int64)
        if len(set(leaves)) < len(leaves) or len(members) != table.size:
            return None
        design_columns, *indices = np.transpose(members)
        table[tuple(indices)] = design_columns
        blocks.append(_Block(leaves, dense.index(closure.column_of[rest]), table))
    return Bands(layout, np.array(dense), blocks) if blocks else None
