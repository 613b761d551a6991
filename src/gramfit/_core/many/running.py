"""Drive the kernels that fit many small regressions: their rows, their batches and their threads."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..._errors import AccuracyWarning, warn
from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.many.batch import INEXACT, SCALE, Batch
from ..._kernels.many.entries import LEFT, RIGHT, A, B
from ..._kernels.many.grouped import LAST_UNIT, UNIT
from ..._kernels.many.stretch import SKIPPED, Reader
from ..._kernels.rows.tile import Plan
from ..._tasks import share_steps
from ..._threads import thread_count
from ..basis.expansion import Expansion
from ..basis.layout import layout_of
from ..basis.terms import Monomials
from ..data.block import Block, Columns
from ..passes.schedule import new_tile
from ..passes.streaming import design_blocks
from .program import MOST_CONDITION, SURE_CONDITION, Regression
from .remainders import SplitRows, split_long_integers
from .shape import MOST_FEATURES, Method, scaling_of

_TASK_WORK = 2e6  # rows times the sums of each: a few milliseconds

Step = Callable[[np.ndarray, np.ndarray, int], None]  # a kernel, given its cursor, units and budget


def numbers(n_rows: int, length: int, is_extended: bool) -> np.ndarray:
    return new_tile(2 * n_rows, length).reshape(2, n_rows, -1) if is_extended else new_tile(n_rows, length)


@dataclass(frozen=True, eq=False)
class Results:
    """The outputs of many regressions, with a column for each."""

    table: np.ndarray
    status: np.ndarray
    counts: np.ndarray  # empty if they are not wanted


def warn_of_inexact_fits(status: np.ndarray, what: str) -> None:
    if count := np.count_nonzero(status == INEXACT):
        warn(
            f"The coefficients of {count:,} {what} may have fewer than ten correct digits, since the features are "
            "nearly dependent or an outlier has next to no weight. If a column is far from zero, fit an intercept, or "
            "subtract an offset from it.",
            AccuracyWarning,
        )


class Program:
    """A program, and the rows of its work that make a table's."""

    def __init__(self, program: Regression, outputs: list[int], least_count: int) -> None:
        self._program = program
        self._least_count = float(least_count)
        self.is_extended = program.is_extended
        self._instructions, self._outputs = np.array(program.instructions, np.int64), np.array(outputs, np.int64)

    def new_batch(self, results: Results, lanes: int) -> Batch:
        program = self._program
        work = numbers(program.n_rows, lanes, self.is_extended)
        high = work[0] if self.is_extended else work
        high[list(program.constants.values())] = np.array(list(program.constants))[:, None]
        high[SCALE] = 1.0
        places = np.empty(lanes, np.int64)
        limits = self._least_count, SURE_CONDITION[self.is_extended], MOST_CONDITION[self.is_extended]
        return Batch(
            self._instructions, work, places, self._outputs, results.table, results.status, results.counts, *limits
        )


class Stretches:
    """A block's rows, to be read in `order`. `has_skipped` says afterwards whether any had a bad value."""

    def __init__(
        self, block: Block, order: np.ndarray | None, expansion: Expansion, method: Method, fades: bool = False
    ) -> None:
        assert block.targets is not None
        expansion.require_at_most(MOST_FEATURES, "for many fits at once")
        self.layout = layout = expansion.layout(block.targets.n_columns)
        self.n_rows = block.n_rows if order is None else len(order)
        self.input_precision = layout.input_precision(block)
        self._is_anchored = method.is_anchored(expansion)
        self.chunk = 256 if layout.size < 12 else 64
        self.has_skipped = False

        block = dataclasses.replace(block, order=order)
        self.scaling = scaling_of(layout, block)
        rows = split_long_integers(layout, block, self.scaling)
        self.remainders = rows.remainders
        self._block, self._plan = self._planned(rows)
        self._is_plain = not fades and not self._plan.weight_slot and not rows.remainders.any()

    def suited(self, entries: np.ndarray) -> np.ndarray:
        """The entries, over the local rows that this block's readers fill."""
        entries = entries.copy()
        if self._is_plain:
            entries[:, [LEFT, RIGHT]] = entries[:, [A, B]]
        return entries

    def _planned(self, rows: SplitRows) -> tuple[Block, Plan]:
        """One plan for all the rows, and the block whose memory it points to."""
        layout, block, scaling, size = rows.layout, rows.block, rows.scaling, self.layout.size
        if layout.derived:  # Python derives columns a piece at a time, so they are collected first
            values, start = np.empty((layout.width + 1, block.n_rows)), 0
            for slots, weights in design_blocks(layout, block, scaling):
                values[:-1, start : start + slots.shape[1]] = slots
                values[-1, start : start + slots.shape[1]] = 1.0 if weights is None else weights
                start += slots.shape[1]
            values[layout.products[:, 0]] = 0.0
            block = Block(Columns(values[1:size].T), Columns(values[size:-1].T), Columns([values[-1]]))
            layout = layout_of((Monomials(tuple(range(size - 1))),), layout.width - size)
            scaling = layout.unscaled
        plan, _ = next(layout.plans(block, scaling))
        self._n_slots = layout.n_slots
        return block, plan._replace(products=plan.products[:0])

    def new_reader(self, entries: np.ndarray, is_extended: bool) -> Reader:
        layout = self.layout
        tile = new_tile(self._n_slots, self.chunk + ROW_STEP)
        held = np.zeros(3, np.int64)
        local = numbers(2 * layout.width + 2, self.chunk, is_extended)
        sizes = (self.n_rows, layout.size - 1)
        totals = np.zeros((2, len(entries) + ROW_STEP))
        flags = self._is_anchored, self._is_plain
        return Reader(self._plan, layout.products, self.remainders, entries, *sizes, *flags, tile, held, local, totals)

    def run(self, units: np.ndarray, prepare: Callable[[], tuple[Step, Reader]], n_threads: int | None) -> None:
        """Share the units among threads. Each prepares its own arrays, and returns to Python every few milliseconds."""
        width = self.layout.width
        budget = max(self.chunk, int(_TASK_WORK / width / (self.layout.size + 1)))
        ends = np.cumsum(units[:, 1] - units[:, 0] + width)
        tasks = np.unique(np.r_[0, np.searchsorted(ends, np.arange(budget, ends[-1], budget)), len(units)]).tolist()

        def work(numbers: Iterator[int]) -> Iterator[None]:
            step, reader = prepare()
            for task in numbers:
                cursor = np.array([tasks[task], tasks[task + 1], 0], np.int64)
                while cursor[UNIT] < cursor[LAST_UNIT]:
                    yield step(cursor, units, 2 * budget)
            if reader.held[SKIPPED]:
                self.has_skipped = True

        share_steps(work, len(tasks) - 1, thread_count(n_threads))
