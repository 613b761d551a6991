"""A fit for the window that ends at each row. Targets that lack the same rows share the work on the features."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._kernels.codegen.trace import LANES
from ..._kernels.many.batch import ILL_CONDITIONED, SOLVED
from ..._kernels.many.stretch import Reader
from ..._kernels.many.timeline import MOST_HALVINGS, Timeline, find_starts
from ..._kernels.many.windows import CHECKPOINTS, Slider, fit_some_windows
from ..._machine import memory_bytes
from ..._tasks import each_task
from ..._threads import thread_count
from ..basis.expansion import Expansion
from ..basis.faults import raise_on_bad_value
from ..basis.scaling import Scaling
from ..data.block import Block, Columns
from ..data.grouping import Grouping
from ..data.labels import gaps_in
from .local import LocalModels
from .program import Regression
from .running import Program, Results, Step, Stretches, numbers, warn_of_inexact_fits
from .shape import Method, entries_of, new_mover

_BUNDLE = 20  # targets at once: a batch must stay in the second-level cache
_FASTEST_DECAY = 1100.0  # halvings in one tick: they leave nothing of a float64
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Windows:
    """Which rows each window holds. Lengths are in rows, or in ticks of `times`, which follow the grouping's order."""

    grouping: Grouping
    length: int | None = None
    half_life: float | None = None
    times: np.ndarray | None = None
    is_length_timed: bool = False
    is_half_life_timed: bool = False
    min_periods: int | None = None

    @functools.cached_property
    def _longest(self) -> int:
        return int(np.diff(self.grouping.bounds).max())

    @property
    def wait(self) -> int:
        """The rows at the start of each series that get no fit."""
        waits = self.length and self.min_periods is None and not self.is_length_timed
        return min((self.length or 0) - 1, self._longest) if waits else 0

    @functools.cached_property
    def _cut(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The window in rows or each row's start, and the blocks: their start, their stop and their series' start."""
        bounds = self.grouping.bounds
        if self.is_length_timed:
            starts, blocks = np.empty(bounds[-1], np.int64), np.empty((bounds[-1], 3), np.int64)
            return 0, starts, blocks[: find_starts(bounds, self.times, self.length, starts, blocks)]  # type: ignore[arg-type]
        length = min(self.length or self._longest, self._longest)
        counts = -(-np.diff(bounds) // length)
        series = np.repeat(bounds[:-1], counts)
        firsts = series + length * (np.arange(len(series)) - np.repeat(counts.cumsum() - counts, counts))
        return length, _NONE, np.column_stack([firsts, np.append(firsts[1:], bounds[-1]), series])

    @property
    def blocks(self) -> np.ndarray:
        return self._cut[2]

    @functools.cached_property
    def is_tied(self) -> np.ndarray:
        """Whether each row has the time of the row before it in its series."""
        is_tied = np.zeros(self.grouping.bounds[-1], bool)
        if self.times is not None:
            is_tied[1:] = self.times[1:] == self.times[:-1]
            is_tied[self.grouping.bounds[:-1]] = False
        return is_tied

    @functools.cached_property
    def forecasters(self) -> np.ndarray:
        """For each row, the last row of its series that has an earlier time, or -1."""
        firsts = np.maximum.accumulate(np.where(self.is_tied, 0, np.arange(len(self.is_tied))))
        is_start = np.zeros(len(firsts), bool)
        is_start[self.grouping.bounds[:-1]] = True
        return np.where(is_start[firsts], -1, firsts - 1)

    def timeline(self, chunk: int) -> Timeline:
        clock = self.times if self.is_half_life_timed and self.times is not None else _NONE
        return Timeline(
            *self._cut[:2], min(1 / self.half_life, _FASTEST_DECAY) if self.half_life else 0.0, clock, chunk
        )

    def most_checkpoints(self, line: Timeline) -> int:
        """A bound on the chunks in a block. One ends when it is full, or its starts or weights are far apart."""
        first, stop, _ = self.blocks[self.blocks[:, 0] > self.blocks[:, 2]].T
        ticks = line.clock[stop - 1] - line.clock[first] if len(line.clock) else stop - first
        rows = stop - first + (first - line.starts[first] if len(line.starts) else 0)
        return int(np.minimum(stop - first, rows / line.chunk + ticks * line.rate / MOST_HALVINGS + 2).max(initial=0))


@dataclass(frozen=True, eq=False)
class WindowTable:
    """The results of all windows. An array's first axis runs over the targets, and its last over the rows."""

    coefficients: np.ndarray  # with the intercept first
    forecasts: np.ndarray
    ok: np.ndarray
    statistics: tuple[np.ndarray, ...]  # standard errors, R², the residuals' deviation and the counts, if asked for


def _refuse_all_but_nan(block: Block, expansion: Expansion) -> None:
    """Raise for infinity or a negative weight. NaN or a null level only marks a missing value."""
    assert block.targets is not None
    weights = [] if block.weights is None else [block.weights.column(0)]
    inputs = [block.inputs.column(position) for term in expansion.terms for position in term.columns]
    is_missing = np.zeros(block.n_rows, bool)
    for column in [*inputs, block.targets.column(0), *weights]:  # the other targets lack the same rows
        if isinstance(column, np.ndarray) and column.dtype.kind == "f":
            is_missing |= np.isnan(column)
    for position in expansion.level_columns:
        if (gaps := gaps_in(block.inputs.column(position))) is not None:
            is_missing |= gaps
    raise_on_bad_value(dataclasses.replace(block, order=np.flatnonzero(~is_missing)), expansion)


class _Fitter:
    def __init__(self, block: Block, expansion: Expansion, method: Method, windows: Windows, statistics: bool) -> None:
        assert block.targets is not None
        self._block, self._targets, self._expansion = block, block.targets, expansion
        self._method, self._windows, self._statistics = method, windows, statistics
        self._needs_all_rows = not (method.drops and windows.min_periods)
        self._least_count = max(method.least_count(expansion) if self._needs_all_rows else 1, windows.min_periods or 0)
        self._solvers: dict[tuple[Scaling, bool, bool], Program] = {}
        self._level_columns = method.required_levels(expansion)
        self.height = (2 * len(expansion.design_columns) + 3) if statistics else len(expansion.design_columns) + 1
        self.model_height = 2 * expansion.layout(0).size + len(self._level_columns)

    def _solver(self, stretches: Stretches, is_extended: bool, with_models: bool) -> Program:
        key = stretches.scaling, is_extended, with_models
        if key not in self._solvers:
            program = Regression(
                self._expansion,
                stretches.scaling,
                stretches.input_precision,
                self._method,
                is_extended,
                is_faded=bool(self._windows.half_life),
                needs_all_rows=self._needs_all_rows,
            )
            outputs = []
            for target in range(stretches.layout.width - stretches.layout.size):
                program.aim(target, self._statistics)
                outputs += [program.forecast(), *program.coefficients()]
                if self._statistics:
                    outputs += [*program.standard_errors(), program.r2(), program.residual_std()]
                if with_models:
                    outputs += program.local_model()
            self._solvers[key] = Program(program, outputs, self._least_count)
        return self._solvers[key]

    def _block_of(self, targets: Sequence[int]) -> Block:
        data, count = self._targets.data, self._targets.n_columns
        if len(targets) == count:
            return self._block
        is_run = isinstance(data, np.ndarray) and isinstance(targets, range)
        columns = Columns(data[:, targets[0] : targets[-1] + 1] if is_run else list(map(self._targets.column, targets)))  # type: ignore[call-overload]
        return dataclasses.replace(self._block, targets=columns)

    def _slide(
        self, stretches: Stretches, solver: Program, results: Results, units: np.ndarray, n_threads: int
    ) -> None:
        layout, windows, chunk, is_extended = stretches.layout, self._windows, stretches.chunk, solver.is_extended
        entries = entries_of(layout.size, layout.width, self._statistics and bool(windows.half_life))
        entries = stretches.suited(entries)
        line = windows.timeline(chunk)
        n_checkpoints = windows.most_checkpoints(line)

        def prepare() -> tuple[Step, Reader]:
            old, new = (stretches.new_reader(entries, is_extended) for _ in range(2))
            sums, marks = np.zeros((CHECKPOINTS + n_checkpoints, 2, len(entries))), np.zeros(n_checkpoints, np.int64)
            state = np.zeros((3, layout.width)), np.zeros(2, np.int64)
            scratch = np.ones(chunk + LANES), np.zeros(chunk + LANES, np.int64), numbers(1, chunk, is_extended)
            slider = Slider(line, windows.wait, new_mover(layout, entries), sums, marks, *state, *scratch)
            batch = solver.new_batch(results, chunk)
            return lambda at, todo, budget: fit_some_windows(at, todo, budget, old, new, batch, slider), new

        stretches.run(units, prepare, n_threads)

    def _together(self, targets: Sequence[int], table: np.ndarray, n_threads: int) -> tuple[Results, bool]:
        """Fill the table of targets that lack the same rows. Returns the results, and whether any row was left out."""
        order, fades = self._windows.grouping.order, bool(self._windows.half_life)
        stretches = Stretches(self._block_of(targets), order, self._expansion, self._method, fades)
        n_rows, units = stretches.n_rows, self._windows.blocks
        counts = np.zeros(n_rows * self._statistics, np.int64)
        # The kernel forecasts the next row, in float64. That is not enough for ties, or for long integers.
        has_long_integers = bool(stretches.remainders[: stretches.layout.size].any())
        with_models = has_long_integers or bool(self._windows.is_tied.any())
        whole = np.empty((len(table), self.height + self.model_height, n_rows)) if with_models else table
        results = Results(whole.reshape(-1, n_rows), np.zeros(n_rows, np.uint8), counts)
        for is_extended in (False, True):
            self._slide(stretches, self._solver(stretches, is_extended, with_models), results, units, n_threads)
            doubtful = np.flatnonzero(results.status == ILL_CONDITIONED)
            if not len(doubtful):
                break
            units = units[np.searchsorted(doubtful, units[:, 0]) < np.searchsorted(doubtful, units[:, 1])]
        if with_models:
            table[:] = whole[:, : self.height]
        for target, forecasts in enumerate(table[:, 0]):
            forecasts[1:] = forecasts[:-1]
            forecasts[self._windows.grouping.bounds[:-1]] = np.nan
            if with_models:
                rows = np.arange(n_rows) if has_long_integers else np.flatnonzero(self._windows.is_tied)
                forecasts[rows] = self._forecasts(stretches, target, whole[target, self.height :], rows)
        return results, stretches.has_skipped

    def _forecasts(self, stretches: Stretches, target: int, models: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The prediction of each of these rows, in the grouping's order, by the last fit of an earlier time."""
        size, order = stretches.layout.size, self._windows.grouping.order
        forecasters = self._windows.forecasters[rows]
        local = LocalModels.of(
            self._expansion, stretches.scaling.take([*range(size), size + target]), self._level_columns, models
        )
        block = dataclasses.replace(self._block, order=rows if order is None else order[rows])
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(forecasters < 0, np.nan, local.predict(block, forecasters, allows_gaps=True))

    def _by_gaps(self, targets: range) -> list[list[int]]:
        kinds: dict[bytes, list[int]] = {}
        for target in targets:
            kinds.setdefault(np.packbits(np.isnan(self._targets.column(target))).tobytes(), []).append(target)
        return list(kinds.values())

    def fit(self, targets: range, table: np.ndarray, status: np.ndarray, counts: np.ndarray, n_threads: int) -> None:
        """Fill these targets' parts of the arrays."""
        own = slice(targets.start, targets.stop)
        results, has_skipped = self._together(targets, table[own], n_threads)
        status[own], counts[own] = results.status, results.counts
        kinds = self._by_gaps(targets) if has_skipped else []
        for kind in kinds:
            try:
                _refuse_all_but_nan(self._block_of(kind), self._expansion)
            except ValueError:
                self._refuse_in_place(kind)
                raise
            if len(kinds) > 1:
                part = np.empty((len(kind), *table.shape[1:]))
                results, _ = self._together(kind, part, n_threads)
                table[kind], status[kind], counts[kind] = part, results.status, results.counts

    def _refuse_in_place(self, kind: list[int]) -> None:
        """Raise for an infinite target among these, by its own number or name."""
        for target in kind:
            for row in (
                np.flatnonzero(np.isinf(self._targets.column(target)))[:1] if self._targets.n_columns > 1 else ()
            ):
                column = repr(self._targets.names[target]) if self._targets.names else target
                raise ValueError(f"y contains infinity at row {row}, column {column}.") from None


def _require_memory(fitter: _Fitter, n_targets: int, windows: Windows, n_threads: int) -> None:
    n_rows = int(windows.grouping.bounds[-1])
    copies = 1 if windows.grouping.order is None else 2
    cells = copies * n_targets * (fitter.height + 1)
    if windows.is_tied.any():
        cells += min(n_targets, n_threads * _BUNDLE) * (fitter.height + fitter.model_height)
    if (size := 8 * n_rows * cells) > memory_bytes():
        raise ValueError(
            f"The rolling fits of {n_rows:,} rows and {n_targets:,} target(s) need {size / 2**30:,.1f} GB, and this "
            f"process may use {memory_bytes() / 2**30:,.1f} GB. Fit fewer targets, groups or features at a time."
        )


def fit_windows(
    block: Block, expansion: Expansion, method: Method, windows: Windows, statistics: bool, n_threads: int | None
) -> WindowTable:
    assert block.targets is not None
    fitter = _Fitter(block, expansion, method, windows, statistics)
    count = block.targets.n_columns
    grouping = windows.grouping
    _require_memory(fitter, count, windows, thread_count(n_threads))
    table, status = np.empty((count, fitter.height, block.n_rows)), np.empty((count, block.n_rows), np.uint8)
    counts = np.empty((count, block.n_rows * statistics), np.int64)
    bundles = [range(first, min(first + _BUNDLE, count)) for first in range(0, count, _BUNDLE)]
    workers = thread_count(n_threads)

    def task(number: int) -> None:
        fitter.fit(bundles[number], table, status, counts, max(1, workers // len(bundles)))

    each_task(task, len(bundles), workers)
    warn_of_inexact_fits(status, "window(s)")
    table, shown = grouping.unsorted(table), len(expansion.design_columns)
    extras = (
        (table[:, 1 + shown : -2], np.minimum(table[:, -2], 1.0), table[:, -1], grouping.unsorted(counts))
        if statistics
        else ()
    )
    return WindowTable(table[:, 1 : 1 + shown], table[:, 0], grouping.unsorted(status >= SOLVED), extras)
