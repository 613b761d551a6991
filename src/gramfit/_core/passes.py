"""Drive the kernels over a block: cut it into chunks, share them among threads and merge the results in order.

The chunks depend on the block's shape alone, so `n_threads` never changes a bit. Kernels return to Python after each
round of chunks, which bounds the memory and lets Ctrl-C through.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._kernels import apply, extended, gram, narrow, wide
from .._kernels.partials import fold, unpack
from .._kernels.read import TYPE_CODES
from .._kernels.simd import ROW_STEP
from .._kernels.small import predict_small
from .._kernels.survey import GROUPS, choose_frame
from .._kernels.tile import read_tile
from .._kernels.trace import LANES
from .._kernels.weights import TALLIES
from .._threads import share, thread_count
from .block import Block
from .layout import Layout
from .pair import Pair

# Work is counted in multiply-adds, of which a core does about 2e10 a second. Reading a cell costs about READ of them.
READ = 20
_CHUNK_WORK = 4e6  # handing less to another thread costs more than it saves
_TASK_WORK = 3e9
_ROUND_BYTES = 2**23
_LEAST_CHUNKS = 32  # enough to share out evenly. Beyond that longer is better, as no prefetch reaches a chunk's start
_MOST_TILES_PER_CHUNK = 64  # a chunk is summed in float64, so this bounds its rounding
_NARROW = 44  # slots up to which a vector of sums per entry stays in the first-level cache
_WIDE = 256  # slots from which outer products beat dot products
_NO_ROOT = np.zeros((0, 0))


def _aligned_zeros(size: int) -> np.ndarray:
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size]


def new_tile(n_slots: int, height: int) -> np.ndarray:
    """Zeros aligned to a cache line. The spare vector in each slot keeps slots from sharing cache sets."""
    return _aligned_zeros(n_slots * (height + LANES)).reshape(n_slots, height + LANES)


def tile_height(n_rows: int, rows: int) -> int:
    """`rows`, or fewer for short data, as a height that a tile can have."""
    return max(ROW_STEP, min(rows // ROW_STEP, -(-n_rows // ROW_STEP)) * ROW_STEP)


def _chunk_bounds(n_rows: int, height: int, row_work: float, least_tiles: int = 1) -> np.ndarray:
    ample = min(n_rows // _LEAST_CHUNKS, int(_TASK_WORK / row_work)) // height
    tiles = min(_MOST_TILES_PER_CHUNK, max(least_tiles, int(_CHUNK_WORK / (row_work * height)), ample))
    if n_rows <= tiles * height:
        return np.array([0, n_rows], np.int64)
    n_chunks = -(-n_rows // (tiles * height))
    n_chunks += n_chunks % 2 if n_chunks < 16 else 0  # few, long chunks should come out even
    bounds = np.arange(n_chunks + 1, dtype=np.int64) * -(-n_rows // height) // n_chunks * height
    bounds[-1] = n_rows
    return bounds


def _workers(n_threads: int | None, n_tasks: int, work: float) -> int:
    return 1 if n_tasks == 1 or work < 2 * _CHUNK_WORK else min(thread_count(n_threads), n_tasks)


def _rounds(bounds: np.ndarray, per_round: int) -> Iterator[np.ndarray]:
    return (bounds[first : first + per_round + 1] for first in range(0, len(bounds) - 1, per_round))


def _chunks_per_round(bounds: np.ndarray, row_work: float, workers: int, chunk_bytes: int = 1) -> int:
    if len(bounds) == 2:
        return 1
    most = min(_ROUND_BYTES / chunk_bytes / workers, _TASK_WORK / (row_work * max(1, bounds[1])))
    return min(len(bounds) - 1, workers * max(1, int(most)))


def _on_tiles(kernel: Callable[..., Any], tiles: list[np.ndarray], *arguments: Any) -> list[Any]:
    free = iter(tiles)
    return share(lambda counter: kernel(counter, next(free), *arguments), len(tiles))


def _bands(panels: int, work: float) -> np.ndarray:
    """Cut a chunk's triangle of blocks into bands of equal area, if one task would take too long."""
    if work <= _TASK_WORK:
        return np.array([0, panels], np.int64)
    shares = np.sqrt(np.linspace(0, 1, math.ceil(work / _TASK_WORK) + 1))
    return np.unique(np.rint(panels * shares).astype(np.int64))


def sample_frame(layout: Layout, block: Block) -> np.ndarray:
    """A frame that centres and scales the block, judged from a sample of its rows that have weight."""
    size = GROUPS * LANES * (1 if block.n_rows < 4096 else 32 // LANES if not len(layout.products) else 32)
    if layout.derived and block.n_rows > size:
        block = block.sample(size)
    for plan, piece in layout.plans(block, layout.raw_frame):
        choose_frame(plan, piece.n_rows, np.empty(size, np.int64), np.empty(size), layout.framed)
        return plan.frame[:2, : layout.width].copy()
    return layout.raw_frame


def _gram_bounds(n_rows: int, height: int, width: int, row_work: float) -> np.ndarray:
    return _chunk_bounds(n_rows, height, row_work, least_tiles=min(16, 4 + width // 8))


def _sum_narrow_gram(
    layout: Layout, block: Block, frame: np.ndarray, n_threads: int | None
) -> tuple[Pair, float, float]:
    width = layout.width
    row_work, entries = width * (0.5 * width + READ), -(-width * (width + 1) // 2 // LANES) * LANES
    total = np.zeros((2, entries + TALLIES))

    def scratch() -> Any:
        sums = _aligned_zeros(entries * LANES).reshape(entries, LANES)
        return new_tile(layout.n_slots, ROW_STEP), sums, np.empty((entries, 2), np.int64)

    for plan, piece in layout.plans(block, frame):
        bounds = _gram_bounds(piece.n_rows, narrow.SPAN, width, row_work)
        workers = _workers(n_threads, len(bounds) - 1, row_work * piece.n_rows)
        per_round = _chunks_per_round(bounds, row_work, workers, 8 * entries)
        tiles, partial = [scratch() for _ in range(workers)], np.zeros((per_round, 1, total.shape[1]))
        for chunks in _rounds(bounds, per_round):
            _on_tiles(narrow.sum_narrow_gram, tiles, plan, chunks, partial)
            fold(partial[: len(chunks) - 1], total)
    return Pair(total.take(narrow.entry_numbers(width), axis=1)), total[0, -2], total[0, -1]


def sum_gram(
    layout: Layout, block: Block, frame: np.ndarray, is_extended: bool, n_threads: int | None
) -> tuple[Pair, float, float]:
    """The Gram of `[1, features, targets]` in the frame, the number of rows with weight, and their log weights' sum."""
    if layout.width <= _NARROW and not is_extended:
        return _sum_narrow_gram(layout, block, frame, n_threads)
    width, parts, is_wide = layout.width, 1 + is_extended, layout.width >= _WIDE and not is_extended
    module: Any = extended if is_extended else wide if is_wide else gram
    kernel: Any = extended.sum_extended_gram if is_extended else wide.sum_wide_gram if is_wide else gram.sum_gram
    panel, pitch, rows = module.BLOCK, module.PITCH, 128 if is_extended else 256
    row_work = width * (6.0 * width + 2 * READ if is_extended else 0.5 * width + READ)

    def scratch(height: int) -> Any:
        if is_wide:
            packed = _aligned_zeros(panels * height * panel).reshape(panels, height, panel)
            return new_tile(layout.n_slots + panel, ROW_STEP), packed
        return new_tile(layout.n_slots * (extended.PLANES if is_extended else 1), height)

    panels = -(-width // panel)
    size = panels * (panels + 1) // 2 * pitch + TALLIES
    total = np.zeros((2, size))
    for plan, piece in layout.plans(block, frame):
        height = tile_height(piece.n_rows, rows)
        bounds = _gram_bounds(piece.n_rows, height, width, row_work)
        bands = _bands(panels, row_work * bounds[1])
        workers = _workers(n_threads, (len(bounds) - 1) * (len(bands) - 1), row_work * piece.n_rows)
        per_round = 1 if len(bands) > 2 else _chunks_per_round(bounds, row_work, workers, 8 * parts * size)
        tiles = [scratch(height) for _ in range(workers)]
        partial = np.zeros((per_round, parts, size))
        for chunks in _rounds(bounds, per_round):
            for some_bands in _rounds(bands, workers):
                _on_tiles(kernel, tiles, plan, chunks, some_bands, partial)
            fold(partial[: len(chunks) - 1], total)
    result = np.empty((2, width, width))
    unpack(total, panel, pitch, module is gram, result)
    return Pair(result), total[0, -2], total[0, -1]


def _streaming_bounds(n_rows: int, row_work: float) -> np.ndarray:
    return _chunk_bounds(n_rows, tile_height(n_rows, int(min(512, _CHUNK_WORK / row_work))), row_work)


def sum_residuals(
    layout: Layout, block: Block, frame: np.ndarray, factors: np.ndarray, with_products: bool, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `factors` and its residual `r = factors @ slots`: `Σ w r²`, and `Σ w r slots` if asked."""
    slots = layout.width if with_products else 0
    size = len(factors) * (slots + 1 + LANES)
    row_work = layout.width * (READ + 4.0 * len(factors))
    total = np.zeros((2, size))
    factors = np.array(factors, np.float64, order="C")
    for plan, piece in layout.plans(block, frame):
        bounds = _streaming_bounds(piece.n_rows, row_work)
        workers = _workers(n_threads, len(bounds) - 1, row_work * piece.n_rows)
        per_round = _chunks_per_round(bounds, row_work, workers, 8 * size)
        tiles = [new_tile(layout.n_slots + LANES, ROW_STEP) for _ in range(workers)]
        partial = np.zeros((per_round, 1, size))
        for chunks in _rounds(bounds, per_round):
            _on_tiles(apply.sum_residuals, tiles, plan, chunks, factors, slots, partial)
            fold(partial[: len(chunks) - 1], total)
    sums = total[0].reshape(len(factors), -1)
    return sums[:, 0], sums[:, 1 : 1 + slots]


def triangular_root(root: np.ndarray) -> np.ndarray:
    """The form of `root` (slots × any) that `predict` takes: R, upper triangular and padded, with RᵀR = root rootᵀ."""
    upper = np.linalg.qr(root.T, mode="r")
    result = np.zeros(((len(upper) // apply.ROOTS + 1) * apply.ROOTS, len(root)))
    result[: len(upper)] = upper
    return result


def predict(
    layout: Layout,
    block: Block,
    frame: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
    n_threads: int | None,
    root: np.ndarray = _NO_ROOT,
    floor: float = 0.0,
) -> bool:
    """Write `factors @ slots` to `out`, then `sqrt(floor + |root @ slots|²)`. True if all are finite."""
    data: Any = block.inputs.data
    if block.n_rows <= ROW_STEP and root is _NO_ROOT and block.order is None and layout.reads_whole(data):
        stride, step = data.strides
        return predict_small(data.ctypes.data, stride, step, TYPE_CODES[data.dtype], frame, factors, out) == 0
    row_work = layout.width * (READ + 2.0 * len(factors) + 0.5 * len(root))
    check, offset = 0.0, 0
    for plan, piece in layout.plans(block, frame):
        bounds = _streaming_bounds(piece.n_rows, row_work)
        workers = _workers(n_threads, len(bounds) - 1, row_work * piece.n_rows)
        tiles = [new_tile(layout.n_slots, ROW_STEP) for _ in range(workers)]
        for chunks in _rounds(bounds, _chunks_per_round(bounds, row_work, workers)):
            check += sum(_on_tiles(apply.predict_rows, tiles, plan, chunks, factors, root, floor, out, offset))
        offset += piece.n_rows
    return check == 0


def slot_blocks(
    layout: Layout, block: Block, frame: np.ndarray, cells: int = 2**17
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The unweighted slots `(width, rows)` and the weights, a few rows at a time, in a buffer that is reused.

    For work that NumPy does well enough. Nothing here checks that the values are finite.
    """
    height = tile_height(block.n_rows, cells // layout.n_slots)
    tile = new_tile(layout.n_slots, height)
    for plan, piece in layout.plans(block, frame):
        for start in range(0, piece.n_rows, height):
            count = min(height, piece.n_rows - start)
            read_tile(plan, start, count, tile)
            yield tile[: layout.width, :count], tile[plan.weight_slot, :count] if plan.weight_slot else None
