"""`KeyedGrams`: the value behind `GroupMoments`. Each key's Gram is double-double, about one of its own rows."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._errors import listing
from ..._kernels.many.entries import LEFT, RIGHT, A, B
from ..._kernels.many.keyed import (
    STRIP,
    add_keyed_rows,
    add_keyed_sums,
    anchor_on_heaviest,
    count_partitions,
    partition_rows,
)
from ..._kernels.rows.tile import read_tile
from ..._machine import memory_bytes
from ..._sizes import SIZES
from ..._tasks import share_steps
from ..._threads import thread_count
from ..basis.expansion import Expansion
from ..basis.faults import overflow, raise_on_bad_value, raise_on_only_nulls
from ..basis.layout import Layout
from ..basis.scaling import Scaling
from ..data.block import Block
from ..data.double_double import DoubleDouble
from ..data.labels import Column
from ..data.levels import Encoder, Levels
from ..passes.gram import (
    EXTENDED_ERROR,
    LEAST_WEIGHT,
    LIGHT,
    Decay,
    Gram,
    Targets,
    common_scaling,
    packed,
    running_error,
)
from ..passes.schedule import aligned_zeros, new_tile, tile_height
from .remainders import SplitRows, split_long_integers
from .running import numbers
from .shape import MOST_FEATURES, entries_of, new_mover, scaling_of

_WIDEST_VECTOR = 8
_TILE_CELLS = 2**16
_STEP_ENTRIES = 2**23  # added between two returns to Python
_MOST_PARTITIONS = 128


def zero_sums(n_keys: int, width: int) -> np.ndarray:
    """A zeroed array for the sums of some keys, padded to whole vectors on any CPU."""
    length = -(-(width * (width + 1) // 2 + 1) // _WIDEST_VECTOR) * _WIDEST_VECTOR
    if (size := 16 * n_keys * length) > memory_bytes() / 2:
        raise ValueError(
            f"{n_keys:,} keys with {width - 1} columns each need {size / 2**30:,.0f} GB, and the limit is half of this "
            "machine's memory. Use fewer features, or take the keys in several parts."
        )
    return aligned_zeros(2 * n_keys * length).reshape(n_keys, 2, length)


@dataclass(frozen=True, eq=False)
class KeyedGrams:
    """The sums of each key's rows, which never change once made.

    The arrays are those that `_kernels/many/keyed.py` describes, in the units that `gains` give.
    """

    expansion: Expansion
    targets: Targets
    keys: Levels
    gains: np.ndarray
    input_precision: np.ndarray
    anchors: np.ndarray
    sums: np.ndarray
    log_weights: np.ndarray  # for each key, as `Gram` has them
    decays: np.ndarray | None = None  # (keys, 2): a `Decay` for each, or None if no row has decayed

    @staticmethod
    def empty(expansion: Expansion, targets: Targets, keys: Levels) -> "KeyedGrams":
        expansion.require_at_most(MOST_FEATURES, "for many fits at once")
        width, count = expansion.layout(targets.count).width, len(keys)
        arrays = np.ones(width), np.zeros(width), np.zeros((count, width)), zero_sums(count, width), np.zeros(count)
        return KeyedGrams(expansion, targets, keys, *arrays)

    @property
    def layout(self) -> Layout:
        return self.expansion.layout(self.targets.count)

    @property
    def entries(self) -> np.ndarray:
        return entries_of(self.layout.width - 1, self.layout.width)

    @cached_property
    def n_samples(self) -> np.ndarray:
        return self.sums[:, 0, len(self.entries) - 1].astype(np.int64)

    @property
    def squares(self) -> np.ndarray:
        """`(keys, width)`: each column's sum of squares about the key's anchor."""
        entries = self.entries[:-1]
        return self.sums[:, 0, np.flatnonzero(entries[:, A] == entries[:, B])]

    @property
    def decay_sums(self) -> np.ndarray:
        """For each key, the sum of its rows' decay factors and of their squares."""
        return np.outer(self.n_samples, np.ones(2)) if self.decays is None else self.decays

    def _add_to(self, anchors: np.ndarray, sums: np.ndarray, places: np.ndarray, factor: float = 1.0) -> None:
        add_keyed_sums(new_mover(self.layout, self.entries), self.anchors, self.sums, factor, places, anchors, sums)

    def about(self, anchors: np.ndarray, factor: float = 1.0) -> "KeyedGrams":
        """The sums, times `factor`, about other anchors."""
        anchors[:, 0], sums = self.anchors[:, 0], zero_sums(*anchors.shape)
        self._add_to(anchors, sums, np.arange(len(anchors)), factor)
        return dataclasses.replace(self, anchors=anchors, sums=sums)

    def taken(self, rows: np.ndarray) -> "KeyedGrams":
        sums = zero_sums(len(rows), self.layout.width)
        self.sums.take(rows, axis=0, out=sums, mode="clip")
        arrays = self.anchors[rows], sums, self.log_weights[rows], None if self.decays is None else self.decays[rows]
        return KeyedGrams(
            self.expansion, self.targets, self.keys.taken(rows), self.gains, self.input_precision, *arrays
        )

    def widened(self, expansion: Expansion) -> "KeyedGrams":
        """The same rows under an expansion with more levels. No anchor moves an indicator, so the new sums are 0."""
        if expansion is self.expansion:
            return self
        expansion.require_at_most(MOST_FEATURES, "for many fits at once")
        layout, count = expansion.layout(self.targets.count), len(self.anchors)
        slots = np.r_[self.expansion.places_in(expansion), layout.size : layout.width]
        gains = np.ones(layout.width)
        input_precision = np.zeros(layout.width)
        anchors = np.zeros((count, layout.width))
        gains[slots], input_precision[slots], anchors[:, slots] = self.gains, self.input_precision, self.anchors
        old, new = self.entries, entries_of(layout.width - 1, layout.width)
        index = np.zeros((layout.width, layout.width), np.intp)
        sums = zero_sums(count, layout.width)
        index[new[:-1, A], new[:-1, B]] = index[new[:-1, B], new[:-1, A]] = np.arange(len(new) - 1)
        sums[:, :, np.r_[index[slots[old[:-1, A]], slots[old[:-1, B]]], len(new) - 1]] = self.sums[:, :, : len(old)]
        return dataclasses.replace(
            self, expansion=expansion, gains=gains, input_precision=input_precision, anchors=anchors, sums=sums
        )

    def with_gains(self, gains: np.ndarray) -> "KeyedGrams":
        if np.array_equal(gains, self.gains):
            return self
        anchors = self.anchors * (gains / self.gains)
        ratios = self.layout.unscaled.changed(gain=gains / self.gains).whole_gains(self.layout)
        factors = np.zeros(self.sums.shape[2])
        factors[: len(self.entries)] = ratios[self.entries[:, A]] * ratios[self.entries[:, B]]
        return dataclasses.replace(self, gains=gains, anchors=anchors, sums=self.sums * factors)

    def merged(self, other: "KeyedGrams") -> "KeyedGrams":
        """The sums of both sets of rows, over the keys and the levels of both."""
        if other.keys.width != self.keys.width or len({self.keys.names, other.keys.names} - {None}) > 1:
            mine, theirs = (listing(each.names or [f"{each.width} column(s)"]) for each in (self.keys, other.keys))
            raise ValueError(f"These moments cannot be merged: their keys differ: {mine} against {theirs}.")
        blank = Gram.empty(self.expansion, self.targets).merged(Gram.empty(other.expansion, other.targets))  # it checks
        theirs_matched = other.expansion.matched_to(self.expansion)
        a = self.widened(blank.expansion)
        b = dataclasses.replace(other, expansion=theirs_matched).widened(theirs_matched.with_levels_of(blank.expansion))
        gains = np.min([each.gains for each in (a, b) if each.anchors[:, 0].any()] or [a.gains], axis=0)
        keys, *places = a.keys.union(b.keys)
        total = KeyedGrams.empty(a.expansion, a.targets if a.targets.names else b.targets, keys)
        decays = np.zeros((len(keys), 2))
        a, b = a.with_gains(gains), b.with_gains(gains)
        # A key keeps the first part's anchor, unless that part is so light that it may lie anywhere.
        weights = np.bincount(places[0], a.sums[:, 0, 0], len(keys))[places[1]]
        is_light = (weights > 0) & (weights < LIGHT * b.sums[:, 0, 0])
        total.anchors[places[1][is_light]] = b.anchors[is_light]
        for part, own in zip((a, b), places, strict=True):
            part._add_to(total.anchors, total.sums, own)
            np.add.at(total.log_weights, own, part.log_weights)
            np.add.at(decays, own, part.decay_sums)
        input_precision = np.maximum(a.input_precision, b.input_precision)
        has_decayed = a.decays is not None or b.decays is not None
        return dataclasses.replace(
            total, gains=gains, input_precision=input_precision, decays=decays if has_decayed else None
        )

    def decayed(self, factor: float) -> "KeyedGrams":
        """The sums with every row counting `factor` times as much, without the keys of which nothing is left.

        An anchor that the rows have drifted far from moves to their mean.
        """
        width = self.layout.width
        weights = self.sums[:, 0, :1]
        with np.errstate(invalid="ignore"):
            means = self.sums[:, 0, :width] / weights
            squares = self.squares / weights
        moved = self.about(
            np.where(self.layout.is_scaled & (means**2 > 0.99 * squares), self.anchors + means, self.anchors), factor
        )
        decays = self.decay_sums * [factor, factor**2]
        moved = dataclasses.replace(moved, log_weights=self.log_weights * factor, decays=decays)
        is_left = moved.sums[:, 0, 0] > LEAST_WEIGHT
        return moved if is_left.all() else moved.taken(np.flatnonzero(is_left))

    def products(self, columns: DoubleDouble) -> np.ndarray:
        """Each key's Gram of some combinations of its design columns, `(keys, combinations, combinations)`."""
        entries = self.entries[:-1]
        width, count = columns.shape
        index = np.empty((width, width), np.intp)
        index[entries[:, A], entries[:, B]] = index[entries[:, B], entries[:, A]] = np.arange(len(entries))
        out = np.empty((len(self.sums), count, count))
        step = max(1, _TILE_CELLS // width**2)
        for start in range(0, len(out), step):
            grams = self.sums[start : start + step].swapaxes(0, 1).take(index, axis=2)
            half = (DoubleDouble(grams.reshape(2, -1, width)) @ columns).parts.reshape(2, -1, width, count)
            whole = DoubleDouble(half.swapaxes(2, 3).reshape(2, -1, width)) @ columns
            out[start : start + step] = whole.rounded.reshape(-1, count, count)
        return out

    def target_squares(self, is_centered: bool) -> np.ndarray:
        """Each key's sum of squares of the last target, about its mean or about 0."""
        weights, sums, squares = (self.sums[:, 0, k] for k in (0, self.layout.width - 1, len(self.entries) - 2))
        if is_centered:
            return squares - sums * np.divide(sums, weights, out=np.zeros(len(sums)), where=weights > 0)
        return squares + self.anchors[:, -1] * (2 * sums + self.anchors[:, -1] * weights)

    def total(self) -> Gram:
        """The sums of all the keys' rows together."""
        if not self.n_samples.any():
            return Gram.empty(self.expansion, self.targets)
        layout, entries = self.layout, self.entries[:-1]
        anchor = self.anchors[[self.sums[:, 0, 0].argmax()]]
        sums = zero_sums(1, layout.width)
        self._add_to(anchor, sums, np.zeros(len(self.anchors), np.int64))
        gram = DoubleDouble.zeros(layout.width, layout.width)
        gram[entries[:, A], entries[:, B]] = gram[entries[:, B], entries[:, A]] = DoubleDouble(
            sums[0, :, : len(entries)]
        )
        scaling = Scaling.of(anchor[0] / self.gains * layout.is_scaled, self.gains)
        count = int(self.n_samples.sum())
        squares = np.maximum(gram.rounded.diagonal(), self.squares.sum(axis=0))  # a far anchor's rounding stays
        rounding = np.sqrt(max(running_error(count), EXTENDED_ERROR * math.sqrt(count)) * squares)
        decay = None if self.decays is None else Decay(*self.decays.sum(axis=0).tolist())
        rest = count, float(self.log_weights.sum()), True, rounding, self.input_precision, None, decay
        total = Gram(self.expansion, self.targets, scaling, packed(gram, layout.size), *rest)
        return total.rescaled(common_scaling([total]))


class Collector:
    """Sums blocks as they come. Keys are numbered as they appear, in arrays that have room for more."""

    def __init__(
        self, expansion: Expansion, targets: Targets, width: int, names: tuple[str, ...] | None, n_threads: int | None
    ) -> None:
        """Start with no rows, for keys of `width` columns."""
        self._n_threads = n_threads
        self._encoder = Encoder(width, names)
        self._partitioner: _Partitioner | None = None
        self._state = KeyedGrams.empty(expansion, targets, self._encoder.levels())
        self._has_gains = False

    def add(self, expansion: Expansion, block: Block, columns: Sequence[Column]) -> None:
        """Add a block, given the columns of its keys. The expansion may have more levels than before."""
        state = self._state.widened(expansion)
        if not block.n_rows:
            return
        codes = self._encoder.encode(columns)
        state = _with_room(state, len(self._encoder))
        raise_on_only_nulls(block, expansion)
        layout = state.layout
        weights = None if block.weights is None else block.picked(block.weights.column(0))
        scaling = scaling_of(layout, block)
        input_precision = layout.input_precision(block)
        if not self._has_gains:
            self._has_gains = weights is None or bool(weights.any())
            state = dataclasses.replace(state, gains=scaling.gain)
        scaling = scaling.changed(gain=state.gains)
        rows, partitioner = split_long_integers(layout, block, scaling), self._partitioner
        if partitioner is None or partitioner.layout is not rows.layout or 2 * partitioner.height < block.n_rows:
            partitioner = self._partitioner = _Partitioner(rows.layout, weights is not None, block.n_rows)
        for start in range(0, block.n_rows, partitioner.height):
            own = slice(start, start + partitioner.height)
            if not partitioner.add(state, rows._replace(block=rows.block[own]), codes[own], self._n_threads):
                raise_on_bad_value(block, expansion)
                raise overflow("A feature")
        if weights is not None:
            logs = np.log(weights, out=np.zeros(len(weights)), where=weights > 0, dtype=np.float64)
            state.log_weights[:] += np.bincount(codes, logs, len(state.log_weights))
        self._state = dataclasses.replace(state, input_precision=np.maximum(state.input_precision, input_precision))

    def result(self) -> KeyedGrams:
        self._partitioner = None
        keys = self._encoder.levels()
        keyed = dataclasses.replace(self._state, keys=keys).taken(keys.order())
        keyed.anchors[:, 0] = keyed.anchors[:, 0] > 0
        return keyed


def _with_room(state: KeyedGrams, n_keys: int) -> KeyedGrams:
    count, width = state.anchors.shape
    if n_keys <= count:
        return state
    room = max(n_keys, count * 3 // 2)
    anchors = np.zeros((room, width))
    sums = zero_sums(room, width)
    logs = np.zeros(room)
    anchors[:count], sums[:count], logs[:count] = state.anchors, state.sums, state.log_weights
    return dataclasses.replace(state, anchors=anchors, sums=sums, log_weights=logs)


class _Partitioner:
    """Adds rows to their keys' sums.

    It first sorts the rows into partitions by ranges of keys. No two partitions share a key, so threads can take one
    each.
    """

    def __init__(self, layout: Layout, is_weighted: bool, n_rows: int) -> None:
        self.layout = layout
        self._is_weighted = is_weighted
        self.height = min(n_rows, max(SIZES.keyed_cells // layout.width, 4096))
        self._rows = new_tile(layout.width, self.height)
        self._codes = np.empty(self.height, np.int64)
        self._rows[0] = 1.0
        pairs = [(slot, slot) for slot in np.setdiff1d(np.arange(1, layout.width), layout.products[:, 0])]
        self._slots = np.array(pairs + ([(layout.weight_slot, 0)] if is_weighted else []), np.int64)

    def _place(self, block: Block, scaling: Scaling, codes: np.ndarray, n_keys: int) -> list[int]:
        """Copy the rows so that each partition's lie together. Returns the partitions' bounds."""
        bits = (n_keys // min(_MOST_PARTITIONS, 1 + block.n_rows // 4096)).bit_length()
        counts = np.zeros((n_keys >> bits) + 1, np.int64)
        layout = self.layout
        done = 0
        count_partitions(codes, bits, counts)
        nexts = counts.cumsum() - counts
        height = tile_height(block.n_rows, _TILE_CELLS // layout.n_slots)
        tile = new_tile(layout.n_slots, height)
        places = np.empty(height, np.int64)
        for plan, piece in layout.plans(block, scaling):
            for start in range(0, piece.n_rows, height):
                count = min(height, piece.n_rows - start)
                read_tile(plan, start, count, tile)
                partition_rows(
                    tile, self._slots, codes[done : done + count], bits, nexts, places, self._rows, self._codes
                )
                done += count
        return np.unique(np.append(0, nexts)).tolist()

    def add(self, state: KeyedGrams, rows: SplitRows, codes: np.ndarray, n_threads: int | None) -> bool:
        """Add the rows to the sums of the keys with these codes. Returns False after a bad value."""
        layout = state.layout
        bounds = self._place(rows.block, rows.scaling, codes, len(state.anchors))
        is_sound = True
        sides = np.full((state.sums.shape[2], 2), 2 * layout.width)  # a local row of zeros
        sides[: len(state.entries)] = state.entries[:, [LEFT, RIGHT]]
        sides[len(state.entries) - 1] = 0  # the constant is 1 in the rows that count
        tables = rows.remainders, layout.is_scaled, layout.products

        def work(partitions: Iterator[int]) -> Iterator[None]:
            nonlocal is_sound
            local = numbers(2 * layout.width + 1, STRIP, True)
            scratch = np.empty((2, 2 * STRIP), np.int64)
            rest = *tables, sides.ravel() * local.strides[1], local, scratch, state.anchors, state.sums
            room = new_mover(layout, state.entries), np.empty(layout.width), np.empty(state.sums.shape[1:])
            anchoring = layout.is_scaled, LIGHT, *room, state.anchors, state.sums
            step = max(STRIP, _STEP_ENTRIES // len(sides))
            for partition in partitions:
                first, stop = bounds[partition : partition + 2]
                if self._is_weighted:
                    anchor_on_heaviest(self._rows, self._codes, first, stop, *anchoring)
                for start in range(first, stop, step):
                    if not add_keyed_rows(self._rows, self._codes, start, min(start + step, stop), *rest):
                        is_sound = False
                    yield

        share_steps(work, len(bounds) - 1, thread_count(n_threads))
        return is_sound
