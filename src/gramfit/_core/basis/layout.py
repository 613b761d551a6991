"""Where a basis puts things in a tile, as the tables that kernels read."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..._kernels.rows.tile import FIELDS, GAIN, OFFSET, SHIFT, SPARE_SLOTS, Plan
from ..data.block import Block, Columns
from .terms import Bumps, Indicators, Mapped, Monomials, Term

_DERIVED_CELLS = 2**19  # Python derives columns for this many cells at a time
_CELLS_AHEAD = 2**13  # prefetched but not yet read: a small share of a second-level cache
_ALL_ROWS = np.zeros(0, np.int64)


def _table(rows: Sequence[tuple[int, ...]], width: int) -> np.ndarray:
    return np.array(rows, np.int64).reshape(len(rows), width)


class Layout:
    """The slots `[1, features, targets]` of some terms, and how each is filled.

    A frame for this layout is a `(2, width)` array of shifts and power-of-two gains. It applies to the `framed` slots,
    which are loaded from a column; the others have shift 0 and gain 1.
    """

    def __init__(self, terms: tuple[Term, ...], n_targets: int) -> None:
        self.size = 1 + sum(term.size for term in terms)  # the constant and the features
        self.width = self.size + n_targets
        self.inputs: list[int] = []  # the input columns that kernels read
        self.derived: list[tuple[Mapped | Indicators, int]] = []  # the columns that Python makes first
        self._terms = terms
        self._is_plain = terms == (Monomials(tuple(range(self.size - 1))),)
        self._input_slots: list[int] = []
        self._derived_slots: list[int] = []
        self._scratch_shifts: list[float] = []
        products, bumps, centers, indicators = [], [], [], []

        first = 1
        for term in terms:
            slots = range(first, first + term.size)
            if isinstance(term, Monomials):
                self.inputs += term.columns
                self._input_slots += slots[: len(term.columns)]
                if term.degree > 1:
                    slot_of = dict(zip(term.factors(), slots, strict=True))
                    halves = [(slot, f[: len(f) // 2], f[len(f) // 2 :]) for f, slot in slot_of.items() if len(f) > 1]
                    products += [(slot, slot_of[left], slot_of[right]) for slot, left, right in halves]
            elif isinstance(term, Bumps):
                origin = term.centers[0]  # so that 64-bit integers are shifted before they are rounded
                scratch = [self._scratch_slot(shift) for shift in origin]
                self.inputs += term.columns
                self._input_slots += scratch
                bumps += [(slot, scratch[0], len(scratch)) for slot in slots]
                centers += [(0.5 / term.length_scale**2, *np.subtract(center, origin)) for center in term.centers]
            elif isinstance(term, Mapped):
                self.derived += [(term, column) for column in term.columns]
                self._derived_slots += slots
            else:
                codes = self._scratch_slot(0.0)
                self.derived.append((term, term.columns[0]))
                self._derived_slots.append(codes)
                indicators += [(slot, codes, level) for level, slot in enumerate(slots)]
            first += term.size

        self.weight_slot = self._scratch_slot(0.0)
        self.n_slots = self.weight_slot + 2  # the last slot is for a kernel's own use
        self.products = _table(products, 3)
        self._bumps, self._indicators = _table(bumps, 3), _table(indicators, 3)
        self._centers = np.zeros((len(centers), max(map(len, centers), default=1)))
        for row, center in zip(self._centers, centers, strict=True):
            row[: len(center)] = center
        targets = range(self.size, self.width)
        self._slots = np.array([*self._input_slots, *self._derived_slots, *targets, self.weight_slot], np.int64)
        self.framed = np.zeros(self.width, bool)
        self.framed[self._slots[self._slots < self.width]] = True
        self._raw = np.zeros((3, self.n_slots))
        self._raw[GAIN] = 1.0
        self._raw[SHIFT, self.width + SPARE_SLOTS : self.weight_slot + 1] = self._scratch_shifts
        self.raw_frame = self._raw[:2, : self.width].copy()  # the caller's own units

    def reads_whole(self, data: object) -> bool:
        """Whether `data` is one array whose columns, in order, are the features."""
        return self._is_plain and isinstance(data, np.ndarray) and data.shape[1] == self.size - 1

    def _scratch_slot(self, shift: float) -> int:
        self._scratch_shifts.append(shift)
        return self.width + SPARE_SLOTS + len(self._scratch_shifts) - 1

    @functools.cached_property
    def frame_entries(self) -> np.ndarray:
        """The structure of the map between two frames: (slot, divisor, quotient, binomial) per entry."""
        entries = [(0, 0, 0, 1)]
        for slot in np.setdiff1d(np.arange(1, self.width), self.products[:, 0]).tolist():
            entries += (slot, slot, 0, 1), (slot, 0, slot, 1)
        first = 1
        for term in self._terms:
            if isinstance(term, Monomials) and term.degree > 1:
                slot_of = {each: first + k for k, each in enumerate(term.factors())} | {(): 0}
                for each in term.factors()[len(term.columns) :]:
                    powers = {variable: each.count(variable) for variable in each}
                    for kept in itertools.product(*(range(power + 1) for power in powers.values())):
                        shares = list(zip(powers.items(), kept, strict=True))
                        divisor = tuple(v for (v, _), k in shares for _ in range(k))
                        quotient = tuple(v for (v, power), k in shares for _ in range(power - k))
                        binomial = math.prod(math.comb(power, k) for (_, power), k in shares)
                        entries.append((slot_of[each], slot_of[divisor], slot_of[quotient], binomial))
            first += term.size
        return _table(entries, 4)

    def precision(self, block: Block) -> np.ndarray:
        """Each feature's relative rounding in the input. Products inherit theirs, so they have 0."""
        result = np.zeros(self.width)
        if len(self._bumps):
            result[self._bumps[:, 0]] = 2.0**-51
        for column, slot in zip(self.inputs, self._input_slots, strict=True):
            if slot < self.size:
                result[slot] = block.inputs.precision(column)
        for (term, column), slot in zip(self.derived, self._derived_slots, strict=True):
            if isinstance(term, Mapped):
                result[slot] = max(block.inputs.precision(column), 2.0**-52)
        return result

    def plans(self, block: Block, frame: np.ndarray) -> Iterator[tuple[Plan, Block]]:
        """The kernels' plan for each piece of a block. A plan holds raw addresses: use it before taking the next."""
        full_frame = self._raw.copy()
        full_frame[:2, : self.width] = frame
        full_frame[OFFSET] = -(full_frame[SHIFT] * full_frame[GAIN])
        if not self.derived:
            yield self._plan(block, None, full_frame), block
            return
        step = max(4096, _DERIVED_CELLS // len(self.derived))
        for start in range(0, block.n_rows, step):
            piece = block[start : start + step].gathered()
            derived = Columns([term.derive(piece.inputs.column(column)) for term, column in self.derived])
            yield self._plan(piece, derived, full_frame), piece

    def _plan(self, block: Block, derived: Columns | None, frame: np.ndarray) -> Plan:
        table = block.inputs.describe(self.inputs)
        if derived is not None:
            table += derived.describe()
        if block.targets is not None and self.width > self.size:
            table += block.targets.describe()
        if block.weights is not None:
            table += block.weights.describe()
        columns = np.array(table, np.int64).reshape(-1, FIELDS)
        order = _ALL_ROWS if block.order is None else block.order
        weight_slot = 0 if block.weights is None else self.weight_slot
        slots = self._slots[: len(columns)]
        return Plan(
            columns, slots, frame, self.products, self._bumps, self._centers, self._indicators, order, self.width,
            weight_slot, max(64, min(512, _CELLS_AHEAD // max(1, len(columns)))),
        )  # fmt: skip


@functools.lru_cache(maxsize=64)
def layout_of(terms: tuple[Term, ...], n_targets: int) -> Layout:
    return Layout(terms, n_targets)
