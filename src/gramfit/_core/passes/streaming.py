"""The passes over a block whose cost per row is linear in the features: scalings, residuals and predictions."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.codegen.trace import LANES
from ..._kernels.gram import refining
from ..._kernels.gram.extended import PLANES, with_bare
from ..._kernels.native.checked import address_of
from ..._kernels.rows import apply
from ..._kernels.rows.in_place import SPAN
from ..._kernels.rows.read import TYPE_CODES
from ..._kernels.rows.survey import GROUPS, choose_scaling
from ..._kernels.rows.tile import Plan, read_tile
from ..._kernels.solve.small import predict_small
from ..basis.layout import Layout, LocatedBlock
from ..basis.scaling import Scaling
from ..data.block import Block
from ..data.double_double import DoubleDouble
from . import banded
from .schedule import READ, Job, aligned_zeros, new_tile, streaming_height, sweep, tile_height

_NO_ROOT = np.zeros((0, 0))
_NO_SOURCES = np.zeros(0, np.int64)
_LEAST_IN_PLACE = 2**12  # rows: fewer save less than it costs to find out
_MOST_IN_PLACE = 2  # rows of factors: more would each scale every input again
_EXACT_ROWS = 128  # of a tile in double-double
_MOST_SPARE_SLOTS = 256  # of a tile that is kept between passes
_MOST_VECTORS = 128  # of sums, that stay in the first-level cache beside a tile


def sample_scaling(layout: Layout, block: Block) -> Scaling:
    """A scaling that centres and scales the block, judged from a sample of its rows that have weight."""
    size = GROUPS * LANES * (1 if block.n_rows < 4096 else 32 // LANES if not len(layout.products) else 32)
    if layout.derived and type(block) is not LocatedBlock and block.n_rows > size:
        block = block.sample(size)
    for plan, piece in layout.plans(block, layout.unscaled):
        table = layout.unscaled.table.copy()
        choose_scaling(plan, piece.n_rows, np.empty(size, np.int64), np.empty(size), layout.is_scaled, table)
        return Scaling(table)
    return layout.unscaled


def _may_read_in_place(block: Block, factors: np.ndarray) -> bool:
    return block.n_rows >= _LEAST_IN_PLACE and len(factors) <= _MOST_IN_PLACE


def _strip_job(
    layout: Layout, step: Callable[..., None], scratch: Callable[[int], Any], row_work: float, size: int = 0
) -> Job:
    """The job of a kernel whose scratch serves any number of rows, and is left ready for the next pass."""
    spare: list[Any] | None = [] if layout.n_slots <= _MOST_SPARE_SLOTS else None
    return Job(step, scratch, streaming_height(row_work), row_work, size, spare=spare)


@functools.lru_cache(maxsize=64)
def _residual_job(layout: Layout, count: int, n_products: int, in_place: bool) -> Job:
    size = count * (n_products // LANES + 2) * LANES

    def step(counter: Any, own: Any, plan: Plan, chunks: Any, bands: Any, partial: Any, row: int, factors: Any) -> None:
        sources = np.empty(layout.width, np.int64) if in_place else _NO_SOURCES
        apply.sum_residuals(counter, own, plan, sources, chunks, factors, n_products, partial)

    def scratch(n_rows: int) -> Any:
        sums = aligned_zeros(size if size <= _MOST_VECTORS else 0, LANES)
        return new_tile(layout.n_slots + LANES, ROW_STEP), sums, new_tile(1, SPAN) if in_place else _NO_ROOT

    return _strip_job(layout, step, scratch, layout.width * (READ + 4.0 * count), size)


def sum_residuals(
    layout: Layout, block: Block, scaling: Scaling, factors: np.ndarray, with_products: bool, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `factors` and its residual `r = factors @ columns`: `Σ w r²`, and `Σ w r columns` if asked."""
    factors = np.ascontiguousarray(factors, np.float64)
    if banding := banded.bands_for_rows(layout):
        return banded.sum_residuals(banding, block, scaling, factors, with_products, n_threads)
    n_products = layout.width if with_products else 0
    job = _residual_job(layout, len(factors), n_products, _may_read_in_place(block, factors))
    sums = sweep(job, layout, block, scaling, n_threads, factors).reshape(2, len(factors), -1)
    return sums[0, :, 0], sums[0, :, 1 : 1 + n_products]


def sum_exact_residuals(
    layout: Layout, block: Block, scaling: Scaling, factors: np.ndarray, n_threads: int | None
) -> DoubleDouble:
    """For each row of `factors` and its float64 residual r: `Σ w r design_columns`, in double-double."""
    factors = np.ascontiguousarray(factors, np.float64)

    def step(counter: Any, own: Any, plan: Plan, chunks: Any, bands: Any, partial: Any, first_row: int) -> None:
        refining.sum_exact_residuals(counter, own, with_bare(plan), chunks, factors, partial)

    def scratch(n_rows: int) -> Any:
        sums = aligned_zeros(factors.size, 2, LANES)
        return new_tile(layout.n_slots * PLANES, _EXACT_ROWS), sums

    row_work = layout.width * (2 * READ + 12.0 * len(factors))
    job = Job(step, scratch, streaming_height(row_work), row_work, factors.size, parts=2)
    return DoubleDouble(sweep(job, layout, block, scaling, n_threads).reshape(2, *factors.shape))


def triangular_root(root: np.ndarray) -> np.ndarray:
    """The form of a root `(design columns, any)` that `predict` takes: a padded triangle R with RᵀR = root rootᵀ."""
    count = min(root.shape)
    result = np.zeros(((count // apply.ROOTS + 1) * apply.ROOTS, len(root)))
    packed = np.linalg.qr(root.T, mode="raw")[0]  # the other modes spend longer on clearing a small triangle
    places = np.arange(len(root))
    np.copyto(result[:count], packed.T[:count], where=places >= places[:count, None])
    return result


@functools.lru_cache(maxsize=64)
def _prediction_job(layout: Layout, count: int, n_roots: int, in_place: bool) -> Job:
    def step(counter: Any, tile: Any, plan: Plan, chunks: Any, bands: Any, partial: Any, row: int, *given: Any) -> None:
        factors, root, floor, out, checks = given
        sources = np.empty(layout.width, np.int64) if in_place else _NO_SOURCES
        checks.append(apply.predict_rows(counter, tile, plan, sources, chunks, factors, root, floor, out, row))

    row_work = layout.width * (READ + 2.0 * count + 0.5 * n_roots)
    return _strip_job(layout, step, lambda _: new_tile(layout.n_slots, ROW_STEP), row_work)


def predict(
    layout: Layout,
    block: Block,
    scaling: Scaling,
    factors: np.ndarray,
    out: np.ndarray,
    n_threads: int | None,
    root: np.ndarray = _NO_ROOT,
    floor: float = 0.0,
) -> bool:
    """Write `factors @ design_columns` to `out`, then `sqrt(floor + |root @ design_columns|²)`.

    True if all are finite.
    """
    data: Any = block.inputs.data
    if block.n_rows <= ROW_STEP and root is _NO_ROOT and block.order is None and layout.reads_whole(data):
        stride, across = data.strides
        return predict_small(address_of(data), stride, across, TYPE_CODES[data.dtype], scaling.table, factors, out) == 0
    if root is _NO_ROOT and (banding := banded.bands_for_rows(layout)):
        return banded.predict(banding, block, scaling, factors, out, n_threads)
    checks: list[float] = []
    job = _prediction_job(layout, len(factors), len(root), _may_read_in_place(block, factors))
    sweep(job, layout, block, scaling, n_threads, factors, root, floor, out, checks)
    return sum(checks) == 0


def design_blocks(
    layout: Layout, block: Block, scaling: Scaling, cells: int = 2**17
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The unweighted design columns `(width, rows)` and the weights, a few rows at a time, in a buffer that is reused.

    For work that NumPy does well enough. Nothing here checks that the values are finite.
    """
    height = tile_height(block.n_rows, cells // layout.n_slots)
    tile = new_tile(layout.n_slots, height)
    for plan, piece in layout.plans(block, scaling):
        for start in range(0, piece.n_rows, height):
            count = min(height, piece.n_rows - start)
            read_tile(plan, start, count, tile)
            yield tile[: layout.width, :count], tile[plan.weight_slot, :count] if plan.weight_slot else None
