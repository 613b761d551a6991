"""Drive the kernels that fit many small regressions: in float64, and again in double-double where digits were lost."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.codegen.trace import LANES
from ..._kernels.many.batch import DOUBTFUL, PENALTY, SOLVED, Batch
from ..._kernels.many.grouped import LAST_UNIT, UNIT, fit_some_groups
from ..._kernels.many.stretch import SKIPPED, Reader
from ..._kernels.many.windows import CHECKPOINTS, Slider, fit_some_windows
from ..._kernels.rows.tile import SHIFT, Plan
from ..._threads import thread_count
from ..basis.expansion import Expansion
from ..basis.layout import layout_of
from ..basis.terms import Monomials
from ..data.block import Block, Columns
from ..data.tasks import share_steps
from ..passes.clean import clean_slots
from ..passes.schedule import new_tile
from ..passes.streaming import sample_frame, slot_blocks
from .program import Regression

MOST_FEATURES = 500
_MOST_DOUBT = {False: 1e5, True: 1e23}  # times the rounding of float64 and of double-double: under 1e-9
_TASK_WORK = 2e6  # rows times the squared width: a few milliseconds

Step = Callable[[np.ndarray, np.ndarray, int], None]  # a kernel, given its cursor, units and budget


@dataclass(frozen=True, eq=False)
class LocalModels:
    """Linear functions, each about its own anchor."""

    expansion: Expansion
    frame: np.ndarray  # (2, width)
    anchors: np.ndarray  # (width - 1, models): every slot but the constant, in the frame
    factors: np.ndarray  # (size, models)

    def predict(self, block: Block, models: np.ndarray) -> np.ndarray:
        """Each row by the model given for it."""
        layout, out, start = self.expansion.layout(0), np.empty(block.n_rows), 0
        for slots, _, _ in clean_slots(block, self.expansion, 0, self.frame[:, :-1]):
            own = models[start : start + slots.shape[1]]
            anchors = self.anchors[:, own]
            slots[1:] -= anchors[:-1]
            for slot, left, right in layout.products.tolist():
                slots[slot] = slots[left] * slots[right]
            out[start : start + len(own)] = np.einsum("jk,jk->k", slots, self.factors[:, own]) + anchors[-1]
            start += len(own)
        return out / self.frame[1, -1]


class ManyFits:
    """One target's rows, to be read in `order`. `has_skipped` says afterwards whether any had a bad value."""

    def __init__(
        self,
        block: Block,
        order: np.ndarray | None,
        expansion: Expansion,
        fit_intercept: bool,
        alpha: float,
        n_threads: int | None,
    ) -> None:
        expansion.require_at_most(MOST_FEATURES, "for many fits at once")
        self._expansion, self._layout = expansion, expansion.layout(1)
        layout, self._n_rows, self._n_threads = self._layout, block.n_rows, n_threads
        self._fit_intercept, self._alpha, self._precision = fit_intercept, alpha, layout.precision(block)
        # A shift would change what the penalty on a polynomial's coefficients means.
        self._is_anchored = bool(fit_intercept) and not (alpha and len(layout.products))
        self._hidden = np.setdiff1d(np.arange(layout.size), expansion.slots)  # dropped levels
        self._least_count = 1 if alpha else expansion.n_features + fit_intercept
        self._chunk = 256 if layout.width <= 12 else 64
        self.has_skipped = False

        # Only integers are shifted, since that is exact and 64-bit ones do not fit in float64.
        self._frame = sample_frame(layout, block)
        self._frame[SHIFT, (self._precision > 0) | (not self._is_anchored)] = self._frame[SHIFT, -1] = 0.0
        self._block, self._plan = self._planned(dataclasses.replace(block, order=order))

    def _planned(self, block: Block) -> tuple[Block, Plan]:
        """One plan for all the rows, and the block whose memory it points to."""
        layout, frame = self._layout, self._frame
        if layout.derived:  # Python derives columns a piece at a time, so they are collected first
            values, start = np.empty((layout.width + 1, block.n_rows)), 0
            for slots, weights in slot_blocks(layout, block, frame):
                values[:-1, start : start + slots.shape[1]] = slots
                values[-1, start : start + slots.shape[1]] = 1.0 if weights is None else weights
                start += slots.shape[1]
            values[-2] += 0 * values[self._hidden].sum(axis=0)  # a null may show only in the level that is dropped
            values[layout.products[:, 0]] = values[self._hidden] = 0.0
            block = Block(Columns(values[1:-2].T), Columns([values[-2]]), Columns([values[-1]]))
            layout = layout_of((Monomials(tuple(range(layout.size - 1))),), 1)
            frame = layout.raw_frame
        plan, _ = next(layout.plans(block, frame))
        self._n_slots = layout.n_slots
        return block, plan._replace(products=plan.products[:0])

    def _program(self) -> Regression:
        return Regression(self._layout, self._frame, self._precision, self._hidden, self._fit_intercept, self._alpha)

    def _reader(self, is_extended: bool) -> Reader:
        tile, held = new_tile(self._n_slots, self._chunk + ROW_STEP), np.zeros(3, np.int64)
        local = _numbers(2 * self._layout.width + 1, self._chunk, is_extended)
        return Reader(self._plan, self._layout.products, self._n_rows, self._is_anchored, tile, held, local)

    def _run(self, units: np.ndarray, prepare: Callable[[], tuple[Step, Reader]]) -> None:
        """Share the units among threads. Each prepares its own arrays, and returns to Python every few milliseconds."""
        width = self._layout.width
        budget = max(self._chunk, int(_TASK_WORK / width**2))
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

        share_steps(work, len(tasks) - 1, thread_count(self._n_threads))

    def groups(self, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, LocalModels]:
        """The coefficients and standard errors, `(size, groups)`, which were solved, their counts and their models."""
        size, width, n_groups = self._layout.size, self._layout.width, len(bounds) - 1
        table, status = np.empty((4 * size, n_groups)), np.zeros(n_groups, np.uint8)
        counts, units = np.zeros(n_groups, np.int64), np.column_stack([bounds[:-1], bounds[1:], np.arange(n_groups)])
        for is_extended in (False, True):
            program = self._program()
            outputs = program.coefficients(self._is_anchored)
            outputs += (
                [program.constant(math.nan)] * size
                if self._alpha
                else program.standard_errors(is_doubted=not is_extended)
            )
            outputs += [*program.anchor[1:], *program.solution]
            new_batch = _batches(program, outputs, table, status, 2 * ROW_STEP, self._least_count, is_extended)

            def prepare(
                new_batch: Callable[[], Batch] = new_batch, is_extended: bool = is_extended
            ) -> tuple[Step, Reader]:
                reader = self._reader(is_extended)
                arrays = new_batch(), np.ones(self._chunk), np.zeros(width), np.zeros((2, width, width)), counts
                return lambda at, todo, budget: fit_some_groups(at, todo, budget, reader, *arrays), reader

            self._run(units, prepare)
            units = units[status[units[:, 2]] == DOUBTFUL]
            if not len(units):
                break
        coefficients, errors, anchors, factors = np.split(table, 4)
        errors[np.isinf(errors)] = math.nan  # no degrees of freedom are left
        models = LocalModels(self._expansion, self._frame, anchors, factors)
        return self._shown(coefficients), self._shown(errors), status == SOLVED, counts, models

    def windows(
        self, bounds: np.ndarray, window: int | None, half_life: float | None, min_periods: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the window that ends at each row: its coefficients and forecast of the next, and if it was solved."""
        layout, longest = self._layout, int(np.diff(bounds).max())
        wait = min(window - 1, longest) if window and min_periods is None else 0
        window = min(window or longest, longest)
        # Within a chunk weights grow by at most 2⁸, so its anchor never counts for next to nothing.
        chunk = min(self._chunk, window, max(1, int(8 * min(half_life or window, window))))
        rate = min(1 / half_life, 1100.0) if half_life else 0.0
        growth = 2.0 ** (rate * np.minimum(np.arange(chunk + LANES), chunk - 1))
        n_sums = CHECKPOINTS + (-(-window // chunk) if window < longest else 0)
        table, status = np.empty((layout.size + 1, self._n_rows)), np.zeros(self._n_rows, np.uint8)
        program, units = self._program(), _blocks(bounds, window)
        outputs = [*program.coefficients(self._is_anchored), program.forecast()]
        least_count = max(self._least_count, min_periods or 0)
        for is_extended in (False, True):
            new_batch = _batches(program, outputs, table, status, self._chunk, least_count, is_extended)

            def prepare(
                new_batch: Callable[[], Batch] = new_batch, is_extended: bool = is_extended
            ) -> tuple[Step, Reader]:
                old, new, batch = self._reader(is_extended), self._reader(is_extended), new_batch()
                sums, frames = np.zeros((n_sums, 2, layout.width, layout.width)), np.zeros((3, 2, layout.width))
                frames[:, 1] = 1.0
                state = sums, np.zeros(n_sums), frames, np.empty((3, layout.width))
                slider = Slider(window, chunk, wait, rate, growth, layout.frame_entries, *state)
                return lambda at, todo, budget: fit_some_windows(at, todo, budget, old, new, batch, slider), new

            self._run(units, prepare)
            doubtful = np.flatnonzero(status == DOUBTFUL)
            if not len(doubtful):
                break
            units = units[np.searchsorted(doubtful, units[:, 0]) < np.searchsorted(doubtful, units[:, 1])]
        is_solved = status == SOLVED
        if wait:
            table[:, np.flatnonzero(~is_solved)] = math.nan
        return self._shown(table), is_solved

    def _shown(self, table: np.ndarray) -> np.ndarray:
        return np.delete(table, self._hidden, axis=0) if len(self._hidden) else table


def _numbers(n_rows: int, length: int, is_extended: bool) -> np.ndarray:
    return new_tile(2 * n_rows, length).reshape(2, n_rows, -1) if is_extended else new_tile(n_rows, length)


def _batches(
    program: Regression,
    outputs: list[int],
    table: np.ndarray,
    status: np.ndarray,
    lanes: int,
    least_count: int,
    is_extended: bool,
) -> Callable[[], Batch]:
    """What makes each thread's batch."""
    instructions, rows = np.array(program.instructions, np.int64), np.array(outputs, np.int64)

    def new_batch() -> Batch:
        work = _numbers(program.n_rows, lanes, is_extended)
        high = work[0] if is_extended else work
        high[list(program.constants.values())] = np.array(list(program.constants))[:, None]
        high[PENALTY] = 1.0
        places = np.empty(lanes, np.int64)
        return Batch(instructions, work, places, rows, table, status, float(least_count), _MOST_DOUBT[is_extended])

    return new_batch


def _blocks(bounds: np.ndarray, window: int) -> np.ndarray:
    """Each series cut into blocks of `window` rows: their start, their stop and the series' start."""
    counts = -(-np.diff(bounds) // window)
    series = np.repeat(bounds[:-1], counts)
    starts = series + window * (np.arange(len(series)) - np.repeat(counts.cumsum() - counts, counts))
    return np.column_stack([starts, np.append(starts[1:], bounds[-1]), series])
