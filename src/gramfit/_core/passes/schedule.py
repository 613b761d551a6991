"""Cut a block into chunks, and share them among threads that each have a tile.

The chunks depend on the block's shape alone, so `n_threads` never changes a bit. Kernels return to Python after each
round of chunks, which bounds the memory and lets Ctrl-C through.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.codegen.trace import LANES
from ..._kernels.native.checked import address_of
from ..._kernels.rows.partials import fold
from ..._kernels.rows.tile import Plan
from ..._sizes import SIZES
from ..._threads import share, thread_count
from ..basis.layout import Layout
from ..basis.scaling import Scaling
from ..data.block import Block

# Work is counted in multiply-adds, of which a core does about 2e10 a second. Reading a cell costs about READ of them.
READ = 20
_ROUND_BYTES = 2**23
_LEAST_CHUNKS = 32  # enough to share out evenly. Beyond that longer is better, as no prefetch reaches a chunk's start
_MOST_TILES_PER_CHUNK = 64  # a chunk is summed in float64, so this bounds its rounding


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    memory = np.zeros(math.prod(shape) + 8)
    return np.ndarray(shape, memory.dtype, memory, -address_of(memory) % 64)


def new_tile(n_slots: int, height: int) -> np.ndarray:
    """A tile of zeros, aligned to a cache line. A spare vector in each slot keeps slots from sharing cache sets."""
    return aligned_zeros(n_slots, height + LANES)


def tile_height(n_rows: int, rows: int) -> int:
    """`rows`, or fewer for short data, as a height that a tile can have."""
    return max(ROW_STEP, min(rows // ROW_STEP, -(-n_rows // ROW_STEP)) * ROW_STEP)


@functools.lru_cache(maxsize=256)
def _whole(count: int) -> np.ndarray:
    """The bounds of one chunk or band that holds everything."""
    return np.array([0, count], np.int64)


def chunk_bounds(n_rows: int, height: int, row_work: float, least_tiles: int = 1) -> np.ndarray:
    ample = min(n_rows // _LEAST_CHUNKS, int(SIZES.task_work / row_work)) // height
    tiles = min(_MOST_TILES_PER_CHUNK, max(least_tiles, int(SIZES.chunk_work / (row_work * height)), ample))
    if n_rows <= tiles * height:
        return _whole(n_rows)
    n_chunks = -(-n_rows // (tiles * height))
    n_chunks += n_chunks % 2 if n_chunks < 16 else 0  # few, long chunks should come out even
    bounds = np.arange(n_chunks + 1, dtype=np.int64) * -(-n_rows // height) // n_chunks * height
    bounds[-1] = n_rows
    return bounds


def _rounds(bounds: np.ndarray, per_round: int) -> list[np.ndarray]:
    return [bounds[first : first + per_round + 1] for first in range(0, len(bounds) - 1, per_round)]


def _chunks_per_round(bounds: np.ndarray, row_work: float, workers: int, chunk_bytes: int) -> int:
    if len(bounds) == 2:
        return 1
    most = min(_ROUND_BYTES / chunk_bytes / workers, SIZES.task_work / (row_work * max(1, bounds[1])))
    return min(len(bounds) - 1, workers * max(1, int(most)))


def _triangle_bands(panels: int, work: float, n_chunks: int, threads: int) -> np.ndarray:
    """Cut a chunk's triangle of blocks into bands of equal area, if one task would take too long or be the only one.

    Each block is summed by itself, so the cuts change no bit.
    """
    if work <= (SIZES.task_work if n_chunks > 1 else 8 * SIZES.chunk_work):
        return _whole(panels)
    threads = min(threads, int(work / (4 * SIZES.chunk_work)))
    shares = np.sqrt(np.linspace(0, 1, threads * math.ceil(work / SIZES.task_work / threads) + 1))
    return np.unique(np.rint(panels * shares).astype(np.int64))


def streaming_height(row_work: float) -> int:
    """The rows that the chunks of a pass without a tall tile are multiples of."""
    return 512 if row_work * 512 <= SIZES.chunk_work else int(SIZES.chunk_work / row_work)


@dataclass(slots=True)
class Job:
    """A pass as `sweep` runs it. It holds no data, so it can be made once for a layout.

    `step(counter, scratch, plan, chunks, bands, partial, first_row, *arguments)` calls its kernel.
    """

    step: Callable[..., Any]
    scratch: Callable[[int], Any]  # one thread's, for a piece of so many rows
    height: int  # of a tile. Chunks are made of whole ones
    row_work: float
    size: int = 0  # of a chunk's partial sums
    parts: int = 1  # 2 if those are pairs
    panels: int = 0  # of a triangle of sums, which may be cut into bands
    least_tiles: int = 1  # in a chunk
    spare: list[Any] | None = None  # if given, passes take their scratch from it and leave it there

    def take_scratch(self, n_rows: int) -> Any:
        """One thread's scratch: a spare one if there is any, and otherwise a new one."""
        if self.spare:
            try:
                return self.spare.pop()
            except IndexError:  # another thread took the last
                pass
        return self.scratch(n_rows)


@functools.lru_cache(maxsize=64)
def _tasks(
    n_rows: int, threads: int, shape: tuple[Any, ...], sizes: tuple[float, ...]
) -> tuple[int, list[np.ndarray], list[np.ndarray]]:
    """The number of workers, and the bounds of the chunks and of the bands in each round."""
    height, row_work, least_tiles, panels, chunk_bytes = shape
    bounds = chunk_bounds(n_rows, tile_height(n_rows, height), row_work, least_tiles)
    bands = _triangle_bands(panels, row_work * bounds[1], len(bounds) - 1, threads) if panels else _whole(1)
    workers = 1 if row_work * n_rows < SIZES.chunk_work else min(threads, (len(bounds) - 1) * (len(bands) - 1))
    per_round = 1 if len(bands) > 2 else _chunks_per_round(bounds, row_work, workers, chunk_bytes)
    return workers, _rounds(bounds, per_round), _rounds(bands, workers)


def _run_on_threads(
    job: Job,
    plan: Plan,
    n_rows: int,
    first_row: int,
    total: np.ndarray,
    n_threads: int | None,
    arguments: tuple[Any, ...],
) -> None:
    shape = job.height, job.row_work, job.least_tiles, job.panels, 8 * job.parts * job.size + 1
    sizes = SIZES.chunk_work, SIZES.task_work  # tests change them, so they are part of the cache's key
    workers, chunk_rounds, band_rounds = _tasks(n_rows, thread_count(n_threads), shape, sizes)
    scratches = [job.take_scratch(n_rows) for _ in range(workers)]
    partial = np.zeros((len(chunk_rounds[0]) - 1, job.parts, job.size))

    def work(free: Iterator[Any], chunks: np.ndarray, some_bands: np.ndarray, counter: np.ndarray) -> None:
        job.step(counter, next(free), plan, chunks, some_bands, partial, first_row, *arguments)

    for chunks in chunk_rounds:
        for some_bands in band_rounds:
            share(functools.partial(work, iter(scratches), chunks, some_bands), workers)
        if job.size:
            fold(partial[: len(chunks) - 1], total)
    if job.spare is not None:
        job.spare += scratches


def sweep(
    job: Job, layout: Layout, block: Block, scaling: Scaling, n_threads: int | None, *arguments: Any
) -> np.ndarray:
    """Run a job over a block. Returns its chunks' sums, added in order, as a pair."""
    total, first_row = np.zeros((2, job.size)), 0
    for plan, piece in layout.plans(block, scaling):
        n_rows = piece.n_rows
        if n_rows * job.row_work > SIZES.chunk_work or n_rows > _MOST_TILES_PER_CHUNK * job.height:
            _run_on_threads(job, plan, n_rows, first_row, total, n_threads, arguments)
        else:  # one task, whose sums are the total if it is the first
            bounds, bands = _whole(n_rows), _whole(job.panels or 1)
            partial = np.zeros((1, job.parts, job.size)) if first_row else total[None, : job.parts]
            scratch = job.take_scratch(n_rows)
            job.step(np.zeros(1, np.int64), scratch, plan, bounds, bands, partial, first_row, *arguments)
            if job.spare is not None:
                job.spare.append(scratch)
            if first_row:
                fold(partial, total)
        first_row += n_rows
    return total
