"""A fit for each group, from rows or from sums: in float64, and again in double-double where digits were lost."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.many.batch import ILL_CONDITIONED, SOLVED
from ..._kernels.many.grouped import fit_some_groups, fit_summed_groups
from ..._kernels.many.stretch import Reader
from ..._tasks import each_task
from ..._threads import thread_count
from ..basis.expansion import Expansion
from ..basis.faults import overflow, raise_on_bad_value
from ..basis.scaling import Scaling
from ..data.block import Block
from ..data.grouping import Grouping
from ..passes.gram import EXTENDED_ERROR, running_error
from .keyed import KeyedGrams
from .local import LocalModels
from .program import SURE_CONDITION, Regression
from .running import Program, Results, Step, Stretches, warn_of_inexact_fits
from .shape import Method, entries_of

_LANES = 2 * ROW_STEP
_TASK_ENTRIES = 2**17

Pass = Callable[[Program, Results, np.ndarray], None]  # fits the groups with these numbers


@dataclass(frozen=True, eq=False)
class GroupTable:
    """The results of all groups. The last axis runs over the groups, and the intercept is the first row."""

    method: Method
    models: LocalModels
    coefficients: np.ndarray
    errors: np.ndarray
    r2: np.ndarray
    counts: np.ndarray
    ok: np.ndarray
    explained: np.ndarray  # whether each one is left out: earlier features explain it, or its level is not used
    common: np.ndarray | None = None  # with pooling, the coefficients that the groups' own are shrunk towards
    covariance: np.ndarray | None = None  # and how the groups' coefficients vary about those


def _fitted(
    expansion: Expansion,
    scaling: Scaling,
    input_precision: np.ndarray,
    method: Method,
    n_groups: int,
    run: Pass,
    is_faded: bool = False,
) -> GroupTable:
    shown, size = len(expansion.design_columns), expansion.layout(0).size
    level_columns = method.required_levels(expansion)
    least_count = 1 if method.drops else method.least_count(expansion)

    def solved(method: Method, with_all: bool, groups: np.ndarray) -> Results:
        height = 2 * (shown + size) + len(level_columns) + 1 if with_all else shown
        results = Results(np.empty((height, n_groups)), np.zeros(n_groups, np.uint8), np.zeros(n_groups, np.int64))
        for is_extended in (False, True):
            program = Regression(
                expansion,
                scaling,
                input_precision,
                method,
                is_extended,
                is_faded=is_faded,
                needs_all_rows=not method.drops,
            )
            program.aim(0, with_all)
            outputs = program.coefficients()
            if with_all:
                outputs += [*program.standard_errors(), program.r2(), *program.local_model()]
            run(Program(program, outputs, least_count), results, groups)
            groups = groups[results.status[groups] == ILL_CONDITIONED]
            if not len(groups):
                break
        return results

    results = solved(method, True, np.arange(n_groups))
    coefficients, errors, (r2,), local = np.split(results.table, np.cumsum([shown, shown, 1]))
    warn_of_inexact_fits(results.status, "group(s)")
    ok = results.status >= SOLVED
    explained = np.isnan(coefficients) & ok
    if len(singular := np.flatnonzero(~ok & (results.counts >= least_count))) and not method.drops:
        dropping = solved(dataclasses.replace(method, drops=True), False, singular)
        explained[:, singular] = np.isnan(dropping.table[:, singular]) & (dropping.status[singular] >= SOLVED)
    models = LocalModels.of(expansion, scaling, level_columns, local)
    return GroupTable(method, models, coefficients, errors, np.minimum(r2, 1.0), results.counts, ok, explained)


def fit_rows(
    block: Block, grouping: Grouping, expansion: Expansion, method: Method, n_threads: int | None
) -> GroupTable:
    method = method.suited_to(expansion)
    stretches = Stretches(block, grouping.order, expansion, method)
    bounds = grouping.bounds
    width = stretches.layout.width
    entries = stretches.suited(entries_of(width - 1, width))

    def run(solver: Program, results: Results, groups: np.ndarray) -> None:
        def prepare() -> tuple[Step, Reader]:
            reader = stretches.new_reader(entries, solver.is_extended)
            batch = solver.new_batch(results, _LANES)
            arrays = np.ones(stretches.chunk), np.zeros(width), np.zeros((2, len(entries)))
            return lambda at, todo, budget: fit_some_groups(at, todo, budget, reader, batch, *arrays), reader

        stretches.run(np.column_stack([bounds[groups], bounds[1:][groups], groups]), prepare, n_threads)
        if stretches.has_skipped:
            rows = None if grouping.order is None else np.sort(grouping.order)
            raise_on_bad_value(dataclasses.replace(block, order=rows), expansion)
            raise overflow("A feature")

    return _fitted(expansion, stretches.scaling, stretches.input_precision, method, len(bounds) - 1, run)


def fit_grams(keyed: KeyedGrams, method: Method, n_threads: int | None) -> GroupTable:
    expansion = keyed.expansion
    entries = keyed.entries
    method = method.suited_to(keyed.expansion)
    cancelled = np.zeros((len(keyed.anchors), 0))
    if not method.is_anchored(expansion):
        squares = keyed.squares
        keyed = keyed.about(np.zeros_like(keyed.anchors))
        cancelled = np.maximum(squares - keyed.squares, 0.0, order="C")
        cancelled *= running_error(keyed.n_samples[:, None]) / EXTENDED_ERROR
    anchors = keyed.anchors
    scaling = Scaling.of(np.zeros_like(keyed.gains), keyed.gains)
    decays = keyed.decay_sums

    def run(solver: Program, results: Results, groups: np.ndarray) -> None:
        tasks = np.array_split(groups, min(len(groups), 1 + len(groups) * len(entries) // _TASK_ENTRIES))
        # The squares cancelled in double-double, so a float64 solve feels less of them.
        felt = cancelled * (SURE_CONDITION[solver.is_extended] / SURE_CONDITION[True])

        def task(number: int) -> None:
            batch = solver.new_batch(results, _LANES)
            fit_summed_groups(tasks[number], entries, anchors, keyed.sums, felt, decays, batch)

        each_task(task, len(tasks), thread_count(n_threads))

    return _fitted(expansion, scaling, keyed.input_precision, method, len(anchors), run, keyed.decays is not None)
