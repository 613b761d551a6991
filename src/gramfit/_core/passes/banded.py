"""Passes over many indicators or splines that touch only what is not zero, so the levels' number costs nothing."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._kernels.codegen.quads import QUAD
from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.codegen.trace import LANES
from ..._kernels.gram.banded import sum_banded_gram
from ..._kernels.gram.extended import PLANES, with_bare
from ..._kernels.gram.narrow import entry_count, entry_numbers
from ..._kernels.gram.records import RecordSums, spread_records, sum_records
from ..._kernels.gram.sparse import mirror
from ..._kernels.rows.entries import Entries, predict_banded, sum_banded_residuals
from ..._kernels.rows.partials import fold
from ..._kernels.rows.tile import Plan, read_tile
from ..._kernels.rows.weights import TALLIES
from ..._sizes import SIZES
from ..._tasks import each_task, share_steps
from ..._threads import share, thread_count
from ..basis.bands import Bands, bands_of
from ..basis.layout import Layout
from ..basis.scaling import Scaling
from ..data.block import Block
from ..data.double_double import DoubleDouble
from .gram import Precision
from .records import record_layout
from .schedule import aligned_zeros, new_tile, tile_height

_PIECE_CELLS = 2**19
# With more, the solve is most of a fit, and only that of double-double sums uses the zeros among indicators.
_MOST_FLOAT64_COLUMNS = 640
_MOST_CHUNKS = 8
_CHUNKS_BYTES = 2**25
_RECORD_BYTES = 3 * 8 * QUAD  # of a quad's run and total

# What a thread does with some rows: it is given their chunk, plan and entries, their first row among those entries and
# in the block, and the rows themselves.
Step = Callable[[int, Plan, Entries, int, int, Block], None]


def sums_in_float64(bands: Bands, precision: Precision, n_rows: int) -> bool:
    """Whether float64 is asked for and pays. Double-double costs little for few rows, and less memory for many keys."""
    if precision is not Precision.FLOAT64 or n_rows < SIZES.float64_band_rows or bands.size > _MOST_FLOAT64_COLUMNS:
        return False
    n_quads = record_layout(bands).n_quads
    return n_quads * _RECORD_BYTES <= _CHUNKS_BYTES and n_quads <= n_rows * SIZES.record_share


def bands_for_gram(layout: Layout, precision: Precision, n_rows: int = 0) -> Bands | None:
    """The layout's bands, if they are the quicker way. The costs are relative, as measured."""
    bands = bands_of(layout)
    if bands is None:
        return None
    dense, entries = bands.dense.width, bands.count
    if sums_in_float64(bands, precision, n_rows):
        banded = 40 + dense * (dense / 10 + 4) + 8 * record_layout(bands).row_quads
    else:
        banded = 220 + dense * (30 + dense) + (entries - 1) * (12 * dense + 5 * entries)
    plain = layout.width * (layout.width / 14 + 4) * (1 if precision is Precision.FLOAT64 else 3)
    return bands if banded < plain + 57 * (layout.n_derived - bands.dense.n_derived) else None


def bands_for_rows(layout: Layout) -> Bands | None:
    """The same for the passes whose cost is linear in the design columns."""
    bands = bands_of(layout)
    return bands if bands and layout.width > bands.dense.width + 3 * bands.count + 8 else None


def _chunk_count(n_rows: int, chunk_bytes: int) -> int:
    """Each chunk has sums of its own, so large sums have only one chunk."""
    count = max(1, min(_MOST_CHUNKS, _CHUNKS_BYTES // chunk_bytes, n_rows // max(2**15, chunk_bytes // 8)))
    return count - count % 2 if count > 1 else 1


def _sweep(
    new_step: Callable[[], Step], bands: Bands, block: Block, scaling: Scaling, n_chunks: int, n_threads: int | None
) -> None:
    """Share a block's chunks among threads. Each makes a step with its own scratch, and reads a chunk in order."""
    cuts = [k * block.n_rows // n_chunks for k in range(n_chunks + 1)]
    row_cells = bands.count + len(bands.groups) + (0 if block.order is None else bands.dense.width)
    height = min(max(1024, _PIECE_CELLS // row_cells), block.n_rows // n_chunks + 1)
    scaling = scaling.take(bands.dense_columns)

    def work(chunks: Iterator[int]) -> Iterator[None]:
        step = new_step()
        entries = bands.new_entries(height)
        for chunk in chunks:
            for start in range(cuts[chunk], cuts[chunk + 1], height):
                piece, first = block[start : min(start + height, cuts[chunk + 1])].gathered(), 0
                bands.fill(entries, piece.inputs)
                for plan, part in bands.dense.plans(piece, scaling):
                    step(chunk, plan, entries, first, start + first, part)
                    first += part.n_rows
                yield None

    share_steps(work, n_chunks, thread_count(n_threads) if n_chunks > 1 else 1)


def _strip_tile(bands: Bands) -> np.ndarray:
    return new_tile(bands.dense.n_slots + bands.count + QUAD, ROW_STEP)


def sum_float64_gram(
    bands: Bands, block: Block, scaling: Scaling, n_threads: int | None
) -> tuple[DoubleDouble, float, float]:
    """The block's Gram from short runs in float64, its count of rows and its sum of log weights."""
    records, n_quads, _ = record_layout(bands)
    width, dense = bands.dense.width, bands.dense_columns
    n_vectors = entry_count(width)
    chunks = [
        RecordSums(
            np.zeros(n_quads, np.uint8),
            aligned_zeros(n_quads * QUAD).reshape(-1, QUAD),
            aligned_zeros(n_quads * 2 * QUAD).reshape(-1, 2 * QUAD),
            np.zeros((2, n_vectors + TALLIES)),
        )
        for _ in range(_chunk_count(block.n_rows, n_quads * _RECORD_BYTES))
    ]

    def new_step() -> Step:
        lines = aligned_zeros(len(records.lines) * ROW_STEP * QUAD).reshape(-1, QUAD)
        scratch = _strip_tile(bands), lines, np.empty(ROW_STEP, np.int64)
        vectors = aligned_zeros(n_vectors * LANES).reshape(-1, LANES)
        narrow = vectors, np.empty((n_vectors, 2), np.int64), np.zeros((1, 1, n_vectors + TALLIES))

        def step(chunk: int, plan: Plan, entries: Entries, first: int, start: int, part: Block) -> None:
            sum_records(plan, scratch, entries, first, part.n_rows, narrow, records, chunks[chunk])

        return step

    _sweep(new_step, bands, block, scaling, len(chunks), n_threads)
    gram = DoubleDouble.zeros(len(scaling), len(scaling))
    total = np.zeros_like(chunks[0].dense)
    tables = bands.new_entries(0)
    for sums in chunks:
        spread_records(tables, records, sums, gram.parts)
        fold(sums.dense[None], total)
    gram.parts[:, dense[:, None], dense] = total.take(entry_numbers(width), axis=1)
    return gram, total[0, -2], total[0, -1]


def sum_extended_gram(
    bands: Bands, block: Block, scaling: Scaling, n_threads: int | None
) -> tuple[DoubleDouble, float, float]:
    """The block's Gram in double-double, its count of rows and its sum of log weights."""
    width = len(scaling)
    dense = bands.dense_columns
    padded = -(-bands.dense.width // LANES) * LANES
    across = width if bands.count > 1 else 1  # one entry a row meets only itself
    triangle = np.tril_indices(len(dense))
    n_chunks = _chunk_count(block.n_rows, 16 * width * (across + padded))
    grams, crosses = np.zeros((n_chunks, 2, width, across)), np.zeros((n_chunks, width, 2, padded))
    squares, tallies = np.zeros((n_chunks, 2, len(triangle[0]), LANES)), np.zeros((n_chunks, 2))

    def new_step() -> Step:
        tile = new_tile(bands.dense.n_slots * PLANES, 64)
        lines = aligned_zeros(64 * 2 * padded).reshape(64, 2, padded)
        scratch = lines, np.empty((bands.count, 2)), np.empty(bands.count, np.int64)

        def step(chunk: int, plan: Plan, entries: Entries, first: int, start: int, part: Block) -> None:
            sums = squares[chunk], crosses[chunk], grams[chunk]
            sum_banded_gram(with_bare(plan), tile, entries, first, part.n_rows, *scratch, *sums)
            tallies[chunk] += _tallies(part)

        return step

    _sweep(new_step, bands, block, scaling, n_chunks, n_threads)
    gram, cross = (
        functools.reduce(DoubleDouble.__add__, map(DoubleDouble, each)) for each in (grams, crosses.swapaxes(1, 2))
    )
    own = DoubleDouble(squares.transpose(1, 0, 3, 2).reshape(2, n_chunks * LANES, -1)).column_sums()
    cross[dense[triangle[0]], triangle[1]] = cross[dense[triangle[1]], triangle[0]] = own
    count, log_weight = tallies.sum(axis=0).tolist()
    return _whole(gram, cross[:, : len(dense)], dense, thread_count(n_threads)), count, log_weight


def _whole(gram: DoubleDouble, cross: DoubleDouble, dense: np.ndarray, threads: int) -> DoubleDouble:
    """The symmetric Gram, from the entries' triangle or diagonal and all the products with dense columns."""
    width = gram.shape[0]
    workers = min(threads, 1 + width // 500)
    if gram.shape[1] == width:
        share(lambda counter: mirror(counter, gram.parts), workers)
    else:
        diagonals, gram = gram.parts[:, :, 0], DoubleDouble.zeros(width, width)
        # The system's time to supply new pages is most of this.
        each_task(lambda part: np.copyto(gram.parts[part].reshape(-1)[:: width + 1], diagonals[part]), 2, workers)
    gram[dense], gram[:, dense] = cross.T, cross
    return gram


def _tallies(piece: Block) -> tuple[int, float]:
    if piece.weights is None:
        return piece.n_rows, 0.0
    weights = piece.weights.column(0)
    weights = weights[weights != 0].astype(np.float64)
    return len(weights), float(np.log(weights).sum()) if (weights > 0).all() else math.nan


@dataclass(frozen=True, eq=False)
class BandedRows:
    """Some rows, unweighted. Nothing has checked that their values are finite."""

    dense_columns: np.ndarray
    dense: np.ndarray  # (dense columns, rows)
    design_columns: np.ndarray  # (entries, rows)
    values: np.ndarray

    def times(self, factors: np.ndarray) -> np.ndarray:
        """`factors @ design_columns`. The constant comes last: it may dwarf the other terms."""
        result = np.einsum("kj,jr->kr", factors[:, self.dense_columns[1:]], self.dense[1:])
        for design_columns, values in zip(self.design_columns, self.values, strict=True):
            result += factors.take(design_columns, axis=1) * values
        return result + factors[:, :1]

    def matrix(self, size: int) -> Any:
        """The first `size` design columns as a SciPy CSR matrix, a row for each row."""
        from scipy.sparse import csr_array

        count, n_rows = int((self.dense_columns < size).sum()), self.dense.shape[1]
        design_columns = np.vstack(
            [np.broadcast_to(self.dense_columns[:count, None], (count, n_rows)), self.design_columns]
        )
        values = np.vstack([self.dense[:count], self.values])
        return csr_array(
            (values.T.ravel(), design_columns.T.ravel(), np.arange(n_rows + 1) * len(design_columns)), (n_rows, size)
        )


def banded_rows(bands: Bands, block: Block, scaling: Scaling) -> Iterator[BandedRows]:
    layout = bands.dense
    for plan, part in layout.plans(block.gathered(), scaling.take(bands.dense_columns)):
        tile = new_tile(layout.n_slots, tile_height(part.n_rows, 2**30))
        entries = bands.new_entries(part.n_rows)
        read_tile(plan, 0, part.n_rows, tile)
        bands.fill(entries, part.inputs)
        groups, offsets, sources, multipliers = entries.table.T
        rows = slice(part.n_rows)
        design_columns = entries.columns[offsets[:, None] + entries.keys[groups, rows]]
        with np.errstate(all="ignore"):
            values = entries.values[sources, rows] * tile[multipliers, rows]
        yield BandedRows(bands.dense_columns, tile[: layout.width, rows], design_columns, values)


def predict(
    bands: Bands, block: Block, scaling: Scaling, factors: np.ndarray, out: np.ndarray, n_threads: int | None
) -> bool:
    """Write `factors @ design_columns` to `out`. True if all are finite."""
    checks: list[float] = []

    def new_step() -> Step:
        tile = _strip_tile(bands)

        def step(chunk: int, plan: Plan, entries: Entries, first: int, start: int, part: Block) -> None:
            checks.append(predict_banded(plan, tile, entries, first, part.n_rows, factors, out, start))

        return step

    _sweep(new_step, bands, block, scaling, _chunk_count(block.n_rows, 1), n_threads)
    return sum(checks) == 0


def sum_residuals(
    bands: Bands, block: Block, scaling: Scaling, factors: np.ndarray, with_products: bool, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `factors` and its residual r: `Σ w r²`, and `Σ w r design_columns` if asked."""
    size = 1 + len(scaling) * with_products
    shape = len(factors), size, 2
    chunks = [
        aligned_zeros(math.prod(shape)).reshape(shape) for _ in range(_chunk_count(block.n_rows, 8 * math.prod(shape)))
    ]

    def new_step() -> Step:
        tile = _strip_tile(bands)

        def step(chunk: int, plan: Plan, entries: Entries, first: int, start: int, part: Block) -> None:
            sum_banded_residuals(plan, tile, entries, first, part.n_rows, factors, chunks[chunk])

        return step

    _sweep(new_step, bands, block, scaling, len(chunks), n_threads)
    with np.errstate(all="ignore"):  # the caller looks for the cause
        sums = np.sum(chunks, axis=(0, 3))
    return sums[:, 0], sums[:, 1:]
