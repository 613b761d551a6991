"""Turn one block of rows into `Gram`."""

import math

import numpy as np

from ..._kernels.gram.statistics import bound_rounding
from ..._tasks import mapped
from ..._threads import thread_count
from ..basis.bands import bands_of
from ..basis.expansion import Expansion
from ..basis.faults import overflow, raise_on_bad_value, raise_on_only_nulls
from ..basis.layout import Layout
from ..basis.scaling import Scaling
from ..data.block import Block
from ..data.double_double import DoubleDouble
from . import banded, dense, streaming
from .gram import FAST_ERROR, Gram, Precision, Targets, is_many, packed, running_error, table_of, target_batches

_MOST_SQUARE = 1e290
_MOST_CROSSED = 96  # design columns. Beside more, the square Grams of batches of targets waste little
_SHORT_ROWS = 2**14  # so few are not worth sharing, so threads take a batch of targets each
_OFF_CENTER = 2**-10  # of a column's norm about its shift: with a smaller spread, six digits of its sums cancel
_RESOLVED = 4.0  # times the sums' rounding: a smaller spread is no guide to a gain
_MOST_RECENTERINGS = 20  # each gains about 15 digits of the mean, so these span the range of float64


def design_ranges(layout: Layout, block: Block) -> np.ndarray:
    """Each design column's minimum and maximum, in the caller's units, over the rows that have weight."""
    low, high = np.full(layout.width, np.inf), np.full(layout.width, -np.inf)
    for design_columns, weights in streaming.design_blocks(layout, block, layout.unscaled):
        values = design_columns if weights is None else design_columns[:, weights != 0]
        low = np.minimum(low, values.min(axis=1, initial=np.inf))
        high = np.maximum(high, values.max(axis=1, initial=-np.inf))
    return np.array([low, high])


def recentered(block: Block, gram: Gram) -> Scaling | None:
    """A scaling about the block's mean, if its Gram was summed far from there. Otherwise None.

    That takes weights: the sample that chooses a scaling ignores their sizes, so an outlier of little weight moves it.
    """
    if block.weights is None or not gram.n_samples:
        return None
    scaling, spread = gram.scaling, gram.scaled_spread
    is_far = gram.layout.is_scaled & (spread < _OFF_CENTER * gram.norms)
    if gram.is_extended:
        is_far &= scaling.shift != 0  # the compensated pass leaves small shifts out
    if not np.count_nonzero(is_far):
        return None
    mean = scaling.shift + gram.table.rounded[0] / gram.weight / scaling.gain
    is_resolved = spread > _RESOLVED * gram.rounding
    scaling = scaling.around(mean, 2 * spread / gram.norms[0] / scaling.gain, is_far & is_resolved)
    return scaling.changed(is_far & ~is_resolved, shift=mean[is_far & ~is_resolved])


def sum_block(
    block: Block,
    expansion: Expansion,
    targets: Targets,
    precision: Precision,
    n_threads: int | None,
    scaling: Scaling | None = None,
) -> Gram:
    """The sums of a block, in the given scaling or in one chosen from a sample of its rows."""
    gram = _sum_once(block, expansion, targets, precision, n_threads, scaling)
    for _ in range(_MOST_RECENTERINGS if scaling is None else 0):
        if (better := recentered(block, gram)) is None:
            break
        gram = _sum_once(block, expansion, targets, precision, n_threads, better)
    return gram


def _sum_once(
    block: Block,
    expansion: Expansion,
    targets: Targets,
    precision: Precision,
    n_threads: int | None,
    scaling: Scaling | None,
) -> Gram:
    expansion.require_room_for_moments()
    if not block.n_rows:
        return Gram.empty(expansion, targets)
    raise_on_only_nulls(block, expansion)
    layout = expansion.layout(targets.count)
    bands = banded.bands_for_gram(layout, precision, block.n_rows)
    has_many_targets = is_many(layout)
    if bands is None and not has_many_targets:
        block = layout.located(block)
    scaling = streaming.sample_scaling(layout, block) if scaling is None else scaling
    if has_many_targets:
        is_narrow = precision is Precision.FLOAT64 and layout.size <= _MOST_CROSSED and not bands_of(layout)
        crossed = _sum_crosses(block, expansion, targets, n_threads, scaling) if is_narrow else None
        return crossed or _sum_batches(block, expansion, targets, precision, n_threads, scaling)
    if precision is Precision.COMPENSATED and not len(layout.products):
        # A small shift gains few digits, and its rounding doubles the arithmetic.
        scaling = scaling.changed(np.abs(scaling.shift * scaling.gain) < 8, shift=0.0)
    is_running = bands is not None and not banded.sums_in_float64(bands, precision, block.n_rows)
    rounding = np.empty(layout.width)
    for is_retry in (False, True):
        if bands is None:
            gram, count, log_weight = dense.sum_gram(layout, block, scaling, precision, n_threads)
        else:
            sum_banded = banded.sum_extended_gram if is_running else banded.sum_float64_gram
            gram, count, log_weight = sum_banded(bands, block, scaling, n_threads)
        error = running_error(count) if is_running else precision.value
        if bound_rounding(gram.packed(), error, rounding) < _MOST_SQUARE and math.isfinite(log_weight):
            break
        if is_retry:
            raise overflow("A sum of squares")
        raise_on_bad_value(block, expansion)
        # The sample missed a huge value.
        reach = np.abs(design_ranges(layout, block) / 2 - scaling.shift / 2).max(axis=0)
        scaling = scaling.around(scaling.shift, reach, layout.is_scaled & (reach > 0))
    if not count:
        return Gram.empty(expansion, targets)
    is_extended = precision is not Precision.FLOAT64 or is_running
    input_precision = layout.input_precision(block)
    table = packed(gram, layout.size)
    return Gram(
        expansion, targets, scaling, table, int(count), float(log_weight), is_extended, rounding, input_precision
    )


def _sum_crosses(
    block: Block, expansion: Expansion, targets: Targets, n_threads: int | None, scaling: Scaling
) -> Gram | None:
    """The float64 sums of many targets, without their products with each other. None if a value is bad or huge."""
    layout = expansion.layout(targets.count)
    size, features = layout.size, scaling.take(slice(layout.size))
    square, count, log_weight = dense.sum_gram(expansion.layout(0), block, features, Precision.FLOAT64, n_threads)
    is_short = block.n_rows <= _SHORT_ROWS

    def summed(own: np.ndarray) -> DoubleDouble:
        part = scaling.take(np.concatenate([np.arange(size), size + own]))
        return dense.sum_crosses(expansion.layout(len(own)), block.of_targets(own), part, 1 if is_short else n_threads)

    sums = DoubleDouble.join(mapped(summed, target_batches(layout), thread_count(n_threads) if is_short else 1), axis=1)
    diagonal = np.concatenate([square.rounded.diagonal(), sums.rounded[size]])
    if not (count and diagonal.max() < _MOST_SQUARE and math.isfinite(log_weight)):
        return None
    table = table_of(DoubleDouble.join([square, sums[:size]], axis=1), sums[size])
    rounding = np.sqrt(diagonal * FAST_ERROR)
    input_precision = layout.input_precision(block)
    return Gram(expansion, targets, scaling, table, int(count), float(log_weight), False, rounding, input_precision)


def _sum_batches(
    block: Block, expansion: Expansion, targets: Targets, precision: Precision, n_threads: int | None, scaling: Scaling
) -> Gram:
    layout = expansion.layout(targets.count)

    def summed(own: np.ndarray) -> Gram:
        design_columns = np.r_[: layout.size, layout.size + own]
        return sum_block(
            block.of_targets(own), expansion, targets.picked(own), precision, n_threads, scaling.take(design_columns)
        )

    try:
        return Gram.joined(map(summed, target_batches(layout)), targets)
    except ValueError:
        raise_on_bad_value(block, expansion)  # a batch would name the target by its own count
        raise
