"""Sum a block's Gram with the kernel that suits its width, and merge the chunks in order."""

from typing import Any

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.codegen.trace import LANES
from ..._kernels.gram import blocked, extended, narrow, wide
from ..._kernels.rows.partials import fold, unpack
from ..._kernels.rows.weights import TALLIES
from ..basis.layout import Layout
from ..data.block import Block
from ..data.pair import Pair
from .schedule import (
    READ,
    aligned_zeros,
    chunk_bounds,
    chunks_per_round,
    new_tile,
    on_tiles,
    rounds,
    tile_height,
    triangle_bands,
    worker_count,
)

_NARROW = 44  # slots up to which a vector of sums per entry stays in the first-level cache
_WIDE = 256  # slots from which outer products beat dot products


def _gram_bounds(n_rows: int, height: int, width: int, row_work: float) -> np.ndarray:
    return chunk_bounds(n_rows, height, row_work, least_tiles=min(16, 4 + width // 8))


def _sum_narrow_gram(
    layout: Layout, block: Block, frame: np.ndarray, n_threads: int | None
) -> tuple[Pair, float, float]:
    width = layout.width
    row_work, entries = width * (0.5 * width + READ), -(-width * (width + 1) // 2 // LANES) * LANES
    total = np.zeros((2, entries + TALLIES))

    def scratch() -> Any:
        sums = aligned_zeros(entries * LANES).reshape(entries, LANES)
        return new_tile(layout.n_slots, ROW_STEP), sums, np.empty((entries, 2), np.int64)

    for plan, piece in layout.plans(block, frame):
        bounds = _gram_bounds(piece.n_rows, narrow.SPAN, width, row_work)
        workers = worker_count(n_threads, len(bounds) - 1, row_work * piece.n_rows)
        per_round = chunks_per_round(bounds, row_work, workers, 8 * entries)
        tiles, partial = [scratch() for _ in range(workers)], np.zeros((per_round, 1, total.shape[1]))
        for chunks in rounds(bounds, per_round):
            on_tiles(narrow.sum_narrow_gram, tiles, plan, chunks, partial)
            fold(partial[: len(chunks) - 1], total)
    return Pair(total.take(narrow.entry_numbers(width), axis=1)), total[0, -2], total[0, -1]


def sum_gram(
    layout: Layout, block: Block, frame: np.ndarray, is_extended: bool, n_threads: int | None
) -> tuple[Pair, float, float]:
    """The Gram of `[1, features, targets]` in the frame, the number of rows with weight, and their log weights' sum."""
    if layout.width <= _NARROW and not is_extended:
        return _sum_narrow_gram(layout, block, frame, n_threads)
    width, parts, is_wide = layout.width, 1 + is_extended, layout.width >= _WIDE and not is_extended
    module: Any = extended if is_extended else wide if is_wide else blocked
    kernel: Any = extended.sum_extended_gram if is_extended else wide.sum_wide_gram if is_wide else blocked.sum_gram
    panel, pitch, rows = module.BLOCK, module.PITCH, 128 if is_extended else 256
    row_work = width * (6.0 * width + 2 * READ if is_extended else 0.5 * width + READ)

    def scratch(height: int) -> Any:
        if is_wide:
            packed = aligned_zeros(panels * height * panel).reshape(panels, height, panel)
            return new_tile(layout.n_slots + panel, ROW_STEP), packed
        return new_tile(layout.n_slots * (extended.PLANES if is_extended else 1), height)

    panels = -(-width // panel)
    size = panels * (panels + 1) // 2 * pitch + TALLIES
    total = np.zeros((2, size))
    for plan, piece in layout.plans(block, frame):
        height = tile_height(piece.n_rows, rows)
        bounds = _gram_bounds(piece.n_rows, height, width, row_work)
        bands = triangle_bands(panels, row_work * bounds[1])
        workers = worker_count(n_threads, (len(bounds) - 1) * (len(bands) - 1), row_work * piece.n_rows)
        per_round = 1 if len(bands) > 2 else chunks_per_round(bounds, row_work, workers, 8 * parts * size)
        tiles = [scratch(height) for _ in range(workers)]
        partial = np.zeros((per_round, parts, size))
        for chunks in rounds(bounds, per_round):
            for some_bands in rounds(bands, workers):
                on_tiles(kernel, tiles, plan, chunks, some_bands, partial)
            fold(partial[: len(chunks) - 1], total)
    result = np.empty((2, width, width))
    unpack(total, panel, pitch, module is blocked, result)
    return Pair(result), total[0, -2], total[0, -1]
