"""Sum a block's Gram with the kernel that suits its width, and merge the chunks in order."""

import functools
from typing import Any

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.codegen.trace import LANES
from ..._kernels.gram import blocked, extended, narrow, wide
from ..._kernels.rows.partials import unpack
from ..._kernels.rows.tile import Plan
from ..._kernels.rows.weights import TALLIES
from ..basis.layout import Layout
from ..data.block import Block
from ..data.pair import Pair
from .schedule import READ, Job, aligned_zeros, chunk_bounds, new_tile, sweep, tile_height

_NARROW = 44  # slots up to which a vector of sums per entry stays in the first-level cache
_WIDE = 256  # slots from which outer products beat dot products


def _bounds(height: int, width: int, row_work: float, n_rows: int) -> np.ndarray:
    return chunk_bounds(n_rows, height, row_work, least_tiles=min(16, 4 + width // 8))


def _narrow_job(layout: Layout) -> Job:
    width = layout.width
    row_work, entries = width * (0.5 * width + READ), -(-width * (width + 1) // 2 // LANES) * LANES

    def scratch(n_rows: int) -> Any:
        sums = aligned_zeros(entries * LANES).reshape(entries, LANES)
        return new_tile(layout.n_slots, ROW_STEP), sums, np.empty((entries, 2), np.int64)

    def step(counter: Any, own: Any, plan: Plan, chunks: Any, bands: Any, partial: Any, first_row: int) -> None:
        narrow.sum_narrow_gram(counter, own, plan, chunks, partial)

    return Job(step, scratch, functools.partial(_bounds, narrow.SPAN, width, row_work), row_work, entries + TALLIES)


def _blocked_job(layout: Layout, module: Any) -> Job:
    """For the kernels that cut the triangle into blocks."""
    width, panels, rows = layout.width, -(-layout.width // module.BLOCK), 128 if module is extended else 256
    row_work = width * (6.0 * width + 2 * READ if module is extended else 0.5 * width + READ)
    kernel: Any = {extended: extended.sum_extended_gram, wide: wide.sum_wide_gram, blocked: blocked.sum_gram}[module]

    def scratch(n_rows: int) -> Any:
        height = tile_height(n_rows, rows)
        if module is wide:
            packed = aligned_zeros(panels * height * wide.BLOCK).reshape(panels, height, wide.BLOCK)
            return new_tile(layout.n_slots + wide.BLOCK, ROW_STEP), packed
        return new_tile(layout.n_slots * (extended.PLANES if module is extended else 1), height)

    def bounds(n_rows: int) -> np.ndarray:
        return _bounds(tile_height(n_rows, rows), width, row_work, n_rows)

    size = panels * (panels + 1) // 2 * module.PITCH + TALLIES
    return Job(lambda *given: kernel(*given[:-1]), scratch, bounds, row_work, size, 1 + (module is extended), panels)


def sum_gram(
    layout: Layout, block: Block, frame: np.ndarray, is_extended: bool, n_threads: int | None
) -> tuple[Pair, float, float]:
    """The Gram of `[1, features, targets]` in the frame, the number of rows with weight, and their log weights' sum."""
    width = layout.width
    if width <= _NARROW and not is_extended:
        total = sweep(_narrow_job(layout), layout, block, frame, n_threads)
        gram = total.take(narrow.entry_numbers(width), axis=1)
    else:
        module: Any = extended if is_extended else wide if width >= _WIDE else blocked
        total = sweep(_blocked_job(layout, module), layout, block, frame, n_threads)
        gram = np.empty((2, width, width))
        unpack(total, module.BLOCK, module.PITCH, module is blocked, gram)
    return Pair(gram), total[0, -2], total[0, -1]
