"""Sum a block's Gram with the kernel that suits its width, and merge the chunks in order."""

import functools
from typing import Any

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.codegen.trace import LANES
from ..._kernels.gram import blocked, compensated, crosses, extended, narrow, wide
from ..._kernels.rows.partials import unpack
from ..._kernels.rows.tile import Plan
from ..._kernels.rows.weights import TALLIES
from ..basis.layout import Layout
from ..basis.scaling import Scaling
from ..data.block import Block
from ..data.double_double import DoubleDouble
from .gram import Precision
from .schedule import READ, Job, aligned_zeros, new_tile, sweep, tile_height

NARROW = 27  # design columns up to which a vector of sums per entry stays in the first-level cache beside the rows
_CROSS_ROWS = 256  # of a tile of many targets
_WIDE = 256  # design columns from which outer products beat dot products


def _least_tiles(width: int) -> int:
    return min(16, 4 + width // 8)


def narrow_scratch(width: int, n_slots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tile of one strip, and what the narrow kernel sums so many of its slots in."""
    entries = narrow.entry_count(width)
    sums = aligned_zeros(entries, LANES)
    return new_tile(n_slots, ROW_STEP), sums, np.empty((entries, 2), np.int64)


def scaled_gram(columns: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The float64 Gram of `(columns, rows)`, with each row times its factor. BLAS is slow for a few columns."""
    width = len(columns)
    if not 0 < width <= NARROW:
        scaled = columns * factors
        return scaled @ scaled.T
    partial = np.zeros((1, 1, narrow.entry_count(width)))
    narrow.sum_scaled_gram(np.ascontiguousarray(columns), factors, narrow_scratch(width, width), partial)
    return partial[0, 0].take(narrow.entry_numbers(width))


@functools.lru_cache(maxsize=64)
def _narrow_job(layout: Layout) -> Job:
    width = layout.width
    row_work, entries = width * (0.5 * width + READ), narrow.entry_count(width)

    def scratch(n_rows: int) -> Any:
        return narrow_scratch(width, layout.n_slots)

    def step(counter: Any, own: Any, plan: Plan, chunks: Any, bands: Any, partial: Any, first_row: int) -> None:
        narrow.sum_narrow_gram(counter, own, plan, chunks, partial)

    return Job(step, scratch, narrow.SPAN, row_work, entries + TALLIES, least_tiles=_least_tiles(width), spare=[])


def _blocked_job(layout: Layout, module: Any, rows: int, row_work: float, step: Any, scratch: Any) -> Job:
    """The job for a kernel that cuts the triangle into blocks. `scratch` takes a tile's height."""
    panels = -(-layout.width // module.BLOCK)
    size, parts = panels * (panels + 1) // 2 * module.PITCH + TALLIES, 1 + (module is extended)
    least = _least_tiles(layout.width)
    return Job(step, lambda n_rows: scratch(tile_height(n_rows, rows)), rows, row_work, size, parts, panels, least)


@functools.lru_cache(maxsize=64)
def _float64_job(layout: Layout, module: Any) -> Job:
    kernel: Any = wide.sum_wide_gram if module is wide else blocked.sum_gram

    def scratch(height: int) -> Any:
        if module is blocked:
            strips, n_slots = height // ROW_STEP, layout.n_slots | 1  # odd, or the strips would share cache sets
            return new_tile(strips * n_slots, ROW_STEP).reshape(strips, n_slots, -1)
        packed = aligned_zeros(-(-layout.width // wide.BLOCK), height, wide.BLOCK)
        return new_tile(layout.n_slots + wide.BLOCK, ROW_STEP), packed

    row_work = layout.width * (0.5 * layout.width + READ)
    rows = 128 if layout.width < 100 else 256
    return _blocked_job(layout, module, rows, row_work, lambda *given: kernel(*given[:-1]), scratch)


@functools.lru_cache(maxsize=64)
def _pair_job(layout: Layout, precision: Precision) -> Job:
    is_quick = precision is Precision.COMPENSATED
    kernel: Any = compensated.sum_compensated_gram if is_quick else extended.sum_extended_gram

    def step(counter: Any, own: Any, plan: Plan, chunks: Any, bands: Any, partial: Any, first_row: int) -> None:
        kernel(counter, own, extended.with_bare(plan), chunks, bands, partial)

    def scratch(height: int) -> Any:
        tile = new_tile(layout.n_slots * extended.PLANES, height)
        return (tile, np.zeros((2, layout.n_slots))) if is_quick else tile

    row_work = layout.width * ((1.5 if is_quick else 6.0) * layout.width + 2 * READ)
    return _blocked_job(layout, extended, 512 if is_quick and layout.width < 100 else 128, row_work, step, scratch)


def sum_gram(
    layout: Layout, block: Block, scaling: Scaling, precision: Precision, n_threads: int | None
) -> tuple[DoubleDouble, float, float]:
    """The scaled Gram of `[1, features, targets]`, the number of rows with weight, and their sum of log weights."""
    width = layout.width
    if width <= NARROW and precision is Precision.FLOAT64:
        total = sweep(_narrow_job(layout), layout, block, scaling, n_threads)
        gram = total.take(narrow.entry_numbers(width), axis=1)
    else:
        module: Any = extended if precision is not Precision.FLOAT64 else wide if width >= _WIDE else blocked
        job = _pair_job(layout, precision) if module is extended else _float64_job(layout, module)
        total = sweep(job, layout, block, scaling, n_threads)
        gram = np.empty((2, width, width))
        unpack(total, module.BLOCK, module.PITCH, module is blocked, gram)
    return DoubleDouble(gram), total.item(0, -2), total.item(0, -1)


def sum_crosses(layout: Layout, block: Block, scaling: Scaling, n_threads: int | None) -> DoubleDouble:
    """In float64, a column for each target: its products with the design columns, and then its own square."""
    size, count = layout.size, layout.width - layout.size
    n_groups, n_slots = -(-count // crosses.TARGETS), (-(-size // crosses.SLOTS) + 1) * crosses.SLOTS

    def step(counter: Any, tile: Any, plan: Plan, chunks: Any, bands: Any, partial: Any, first_row: int) -> None:
        crosses.sum_crosses(counter, tile, plan, chunks, size, partial)

    def scratch(n_rows: int) -> Any:
        return new_tile(layout.n_slots, tile_height(n_rows, _CROSS_ROWS))

    job = Job(step, scratch, _CROSS_ROWS, layout.width * (size + READ), n_groups * n_slots * crosses.TARGETS)
    total = sweep(job, layout, block, scaling, n_threads).reshape(2, n_groups, n_slots, crosses.TARGETS)
    return DoubleDouble(total.swapaxes(1, 2).reshape(2, n_slots, -1)[:, [*range(size), -crosses.SLOTS], :count])
