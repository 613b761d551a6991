"""Where a basis puts things in a tile, as the tables that kernels read."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.rows.survey import copy_scaling
from ..._kernels.rows.tile import ADDRESS, GAIN, OFFSET, RUN_ADDRESS, RUN_BEFORE, SHIFT, SPARE_SLOTS, Plan
from ..._sizes import SIZES
from ..data.block import Block, Columns, Form, column_table
from .closure import Closure
from .scaling import Scaling
from .terms import Monomials, Term
from .terms.base import Tables, spans_of

_DERIVED_CELLS = 2**19  # Python derives columns for this many cells at a time
_CELLS_AHEAD = 2**13  # prefetched but not yet read: a small share of a second-level cache
_CACHED_ROWS = 2**12  # so few rows are read from cache, in any order
_MOST_READINGS = 8
_ALL_ROWS = np.zeros(0, np.int64)


def _table(rows: Sequence[tuple[int, ...]], width: int) -> np.ndarray:
    return np.array(rows, np.int64).reshape(len(rows), width)


def _zigzag(n_columns: int) -> np.ndarray:
    """An order to read columns in, with no step repeated. The last stays last, as weights must.

    Equal steps between the columns of one array lead AMD's prefetcher on past the end, which can double a pass's time.
    """
    places = np.arange(n_columns - 1)
    return np.append(np.where(places % 2, n_columns - 2 - places // 2, places // 2), n_columns - 1)


class _Reading(NamedTuple):
    """All of a plan that follows from the form of a block's columns, and not from where they are."""

    columns: np.ndarray  # as if every array were at address 0
    arrays: np.ndarray  # for each of those numbers, the array whose address it lacks, counted from 1
    slots: np.ndarray
    lead: int


class LocatedBlock(Block):
    """A block that one layout has planned. No other layout may read it."""

    __slots__ = "derived", "plan"

    plan: Plan
    derived: Columns | None  # held so that the plan's addresses stay good


class Layout:
    """The slots `[1, features, targets]` of some terms, and how each is filled.

    A `Scaling` applies to the `is_scaled` slots, which are loaded from a column; the others have shift 0 and gain 1.
    """

    def __init__(self, terms: tuple[Term, ...], n_targets: int, kept: np.ndarray | None = None) -> None:
        """Lay out the terms and the targets. If `kept` lists only some slots, the layout serves only to fill tiles."""
        self.terms = terms
        self._is_plain = len(terms) == 1 and terms[0] == Monomials.leading(terms[0].size)
        closure = self.closure if any(term.is_product for term in terms) else None
        filled = [*terms, *(closure.hidden_terms if closure else ())]
        self.size = len(closure.atoms) if closure else 1 + sum(term.size for term in terms)  # with any hidden parts
        self._term_slots = [(term, range(span.start, span.stop)) for term, span in spans_of(filled, 1)]
        formed = closure.products() if closure else []
        if kept is not None:
            new = {slot: place for place, slot in enumerate(kept.tolist())}
            leaves = ((term, own) for term, own in self._term_slots if not term.is_product and own and own[0] in new)
            self._term_slots = [(term, range(new[own[0]], new[own[-1]] + 1)) for term, own in leaves]
            formed = [(new[a], new[b], new[c]) for a, b, c in formed if a in new]
            self.size = len(kept)
        self.width = self.size + n_targets
        self.has_interactions = closure is not None
        tables = Tables(self.width + SPARE_SLOTS)
        for term, slots in self._term_slots:
            term.place(tables, slots)
        tables.products += formed

        self.inputs = tuple(column for column, _ in tables.loaded)  # the input columns that kernels read
        self.input_slots = [slot for _, slot in tables.loaded]
        self.derived = [derive for derive, _ in tables.derived]  # what makes the columns that Python makes first
        self.n_derived = sum(len(slots) for _, slots in tables.derived)
        self.weight_slot = tables.scratch()
        self.n_slots = self.weight_slot + 2  # the last slot is for a kernel's own use
        self.products, centers = _table(tables.products, 3), tables.centers
        self._bumps, self._indicators = _table(tables.bumps, 3), _table(tables.indicators, 3)
        self._centers = np.zeros((len(centers), max(map(len, centers), default=1)))
        for row, center in zip(self._centers, centers, strict=True):
            row[: len(center)] = center
        loaded = self.input_slots + [slot for _, slots in tables.derived for slot in slots]
        self._slots = np.array([*loaded, *range(self.size, self.width), self.weight_slot], np.int64)
        self.is_scaled = np.zeros(self.width, bool)
        self.is_scaled[self._slots[self._slots < self.width]] = True
        self.is_scaled[tables.never_scaled] = False
        self._raw = np.zeros((3, self.n_slots))
        self._raw[GAIN] = 1.0
        self._raw[SHIFT, self.width + SPARE_SLOTS : self.weight_slot + 1] = tables.scratch_shifts
        self._raw[OFFSET] = -self._raw[SHIFT]
        self.unscaled = Scaling.identity(self.width)  # the caller's own units
        self._targets = range(n_targets)
        cells = _DERIVED_CELLS // max(1, self.n_derived)
        self._piece_rows = max(512, cells, min(4096, 8 * cells))
        self._precisions: dict[np.dtype, np.ndarray] = {}
        self._readings: dict[tuple[Any, ...], _Reading] = {}
        self._last_plan: tuple[Any, Any, Any] = None, None, None  # loops and later passes read the same arrays again

    @functools.cached_property
    def closure(self) -> Closure:
        return Closure(self.terms)

    def reads_whole(self, data: object) -> bool:
        """Whether `data` is one array whose columns, in order, are the features."""
        return (
            self._is_plain
            and self.width == self.size
            and isinstance(data, np.ndarray)
            and data.shape[1] == self.size - 1
        )

    @functools.cached_property
    def scaling_entries(self) -> np.ndarray:
        """The structure of the map between two scalings: (slot, divisor, quotient, binomial) per entry."""
        entries = [(0, 0, 0, 1)]
        for slot in np.setdiff1d(np.arange(1, self.width), self.products[:, 0]).tolist():
            entries += (slot, slot, 0, 1), (slot, 0, slot, 1)
        for term, slots in self._term_slots:
            own = [0, *slots]
            entries += [(own[a], own[b], own[c], binomial) for a, b, c, binomial in term.scaling_entries()]
        return _table([*entries, *(self.closure.scaling_entries() if self.has_interactions else ())], 4)

    @functools.cached_property
    def mixing_entries(self) -> np.ndarray:
        """`scaling_entries` without those that are always 0, since no scaling shifts their quotient."""
        is_shifted = self.is_scaled.copy()
        is_shifted[0] = True
        for slot, left, right in self.products.tolist():
            is_shifted[slot] = is_shifted[left] and is_shifted[right]
        return self.scaling_entries[is_shifted[self.scaling_entries[:, 2]]]

    @functools.cached_property
    def mixed_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The slots and the divisors of those `mixing_entries` that lie off the diagonal."""
        slots, divisors = self.mixing_entries[self.mixing_entries[:, 0] != self.mixing_entries[:, 1], :2].T
        return slots, divisors

    def input_precision(self, block: Block) -> np.ndarray:
        """Each feature's relative rounding in the input. Products inherit theirs, so they have 0."""
        dtype = getattr(block.inputs.data, "dtype", None)  # of all the columns, if they are one array
        if dtype is None or dtype not in self._precisions:
            result = np.zeros(self.width)
            for term, slots in self._term_slots:
                result[slots.start : slots.stop] = term.input_precision(block.inputs)
            if dtype is None:
                return result
            self._precisions[dtype] = result
        return self._precisions[dtype]

    def located(self, block: Block) -> Block:
        """The block with its plan, if it is one piece. This layout's passes then neither find nor derive it again."""
        if self.derived and (block.order is not None or block.n_rows > self._piece_rows):
            return block
        located = LocatedBlock(block.inputs, block.targets, block.weights, block.first_row, block.order)
        located.derived = self._derive(block) if self.derived else None
        located.plan = self._plan(block, located.derived)
        return located

    def _derive(self, block: Block) -> Columns:
        columns: list[np.ndarray] = []
        for derive in self.derived:
            made = derive(block.inputs)
            columns += [made] if made.ndim == 1 else list(made)
        return Columns(columns)

    def plans(self, block: Block, scaling: Scaling) -> Iterator[tuple[Plan, Block]]:
        """The kernels' plan for each piece of a block. A plan holds raw addresses: use it before taking the next."""
        if type(block) is LocatedBlock:
            yield self._in_scaling(block.plan, scaling), block
        elif not self.derived:
            yield self._in_scaling(self._plan(block, None), scaling), block
        else:
            step = self._piece_rows
            for start in range(0, block.n_rows, step):
                piece = (block[start : start + step] if block.n_rows > step else block).gathered()
                derived = self._derive(piece)
                yield self._in_scaling(self._plan(piece, derived), scaling), piece

    def _in_scaling(self, plan: Plan, scaling: Scaling) -> Plan:
        if scaling is self.unscaled:
            return plan
        if scaling.table.shape[1] != self.width:
            raise ValueError(f"A scaling of {len(scaling)} columns does not fit a layout of {self.width}.")
        table = self._raw.copy()
        copy_scaling(scaling.table, table)
        return Plan._make((plan.columns, plan.slots, table, *plan[3:]))

    def _plan(self, block: Block, derived: Columns | None) -> Plan:
        """The plan in the caller's units."""
        addresses, targets, weights = [0], block.targets, block.weights
        forms = (
            block.inputs.locate(self.inputs, addresses),
            () if derived is None else derived.locate(range(self.n_derived), addresses),
            targets.locate(self._targets, addresses) if targets is not None and self._targets else (),
            () if weights is None else weights.locate((0,), addresses),
        )
        key = forms, block.n_rows > _CACHED_ROWS
        last_addresses, last_key, plan = self._last_plan
        if addresses != last_addresses or key != last_key:
            if (reading := self._readings.get(key)) is None:
                if len(self._readings) >= _MOST_READINGS:
                    self._readings.clear()
                reading = self._readings[key] = self._reading(*key)
            columns = np.array(addresses, np.int64)[reading.arrays]  # `take` would hand the GIL to another thread
            columns += reading.columns
            plan = Plan(
                columns, reading.slots, self._raw, self.products, self._bumps, self._centers, self._indicators,
                _ALL_ROWS, self.width, 0 if weights is None else self.weight_slot, reading.lead, SIZES.prefetches_to_l1,
            )  # fmt: skip
            self._last_plan = addresses, key, plan
        return plan if block.order is None else plan._replace(order=block.order)

    def _reading(self, forms: tuple[Form, ...], is_long: bool) -> _Reading:
        tables, numbers, first = [], [], 1
        positions = self.inputs, range(self.n_derived), self._targets, (0,)
        for form, own in zip(forms, positions, strict=True):
            table, sources = column_table(form, own)
            tables.append(table)
            numbers.append(first + sources)
            first += len(form) // 2  # it has two items for each array
        columns = np.concatenate(tables)
        arrays, slots = np.zeros(columns.shape, np.intp), self._slots[: len(columns)]
        arrays[:, ADDRESS] = arrays[:, RUN_ADDRESS] = np.concatenate(numbers)
        if is_long and len(columns) and not columns[:, RUN_BEFORE].any():
            order = _zigzag(len(columns))
            columns, arrays, slots = columns[order], arrays[order], slots[order]
        most = 128 if SIZES.prefetches_to_l1 else 512
        lead = max(64, min(most, _CELLS_AHEAD // max(1, len(columns)))) & -ROW_STEP
        return _Reading(columns, arrays, slots, lead)


@functools.lru_cache(maxsize=64)
def layout_of(terms: tuple[Term, ...], n_targets: int) -> Layout:
    return Layout(terms, n_targets)
