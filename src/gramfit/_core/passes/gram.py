"""`Gram`: the value behind `Moments`. Everything that a linear model needs to know about any number of rows."""

import dataclasses
import enum
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._errors import listing
from ..._immutable import cached, immutable
from ..._kernels.gram.statistics import (
    INPUT_ROUNDING,
    MEAN,
    MEAN_LOW,
    NORM,
    SPREAD,
    STD,
    describe_columns,
    measure_columns,
)
from ..basis.expansion import Expansion
from ..basis.layout import Layout
from ..basis.scaling import Scaling
from ..data.double_double import DoubleDouble

# The error of a Gram entry relative to the root of its two diagonals. Measured errors are several times smaller.
FAST_ERROR = 2.0**-50
EXTENDED_ERROR = 2.0**-102
FREE_EXTENDED_WORK = 2**18  # rows × columns²: below it the extended pass takes some tens of microseconds
LEAST_WEIGHT = 1e-250  # below it, the low parts of the sums would underflow: nothing is left of such rows
LIGHT = 1e-3  # of the largest weight: lighter rows may lie far from the mean, so they have no say in a shift
_BATCH = 96  # targets: fewer would cost more calls, and more would cost their square


class Precision(enum.Enum):
    """A way to sum, by its error."""

    FLOAT64 = FAST_ERROR
    COMPENSATED = 2.0**-94
    EXTENDED = EXTENDED_ERROR


def running_error(n_rows: Any) -> Any:
    """`EXTENDED_ERROR` for sums that run over all the rows, and not a tile at a time. Equal rows round alike."""
    return EXTENDED_ERROR * np.maximum(1.0, n_rows / 64)


@dataclass(frozen=True)
class Targets:
    count: int
    is_flat: bool  # y had one dimension, so predictions have too
    names: tuple[str, ...] | None = None

    def picked(self, positions: Sequence[int] | np.ndarray) -> "Targets":
        return Targets(len(positions), False, self.names and tuple(self.names[k] for k in positions))

    def shaped(self, per_target: np.ndarray) -> np.ndarray:
        """An array with one entry or row per target, without that axis if y was flat."""
        return per_target[0] if self.is_flat else per_target


FLAT_TARGET = Targets(1, is_flat=True)


class Decay(NamedTuple):
    """Sums over the rows of the factors by which `decayed` has multiplied them."""

    total: float
    squares: float


@immutable
class Gram:
    """The weighted sums of products of the scaled columns `x = [1, features]` and the targets `y`.

    It holds `xx`, `xy` and each target's own square, `yy`. No model reads the product of one target with another, so
    time and memory are linear in their number. It never changes once made.
    """

    expansion: Expansion
    targets: Targets
    scaling: Scaling
    table: DoubleDouble  # as `table_of` lays them out
    n_samples: int  # rows with weight
    log_weight: float  # the sum of their log weights, each times its decay, for likelihoods
    is_extended: bool
    rounding: np.ndarray  # entry (i, j) is wrong by less than about rounding[i] * rounding[j]
    input_precision: np.ndarray  # each column's relative rounding in the input, which decides what is dependent
    ranges: np.ndarray | None = None  # (2, size): each feature column's minimum and maximum in the caller's units
    decay: Decay | None = None  # None if no row has decayed

    @staticmethod
    def empty(expansion: Expansion, targets: Targets) -> "Gram":
        expansion.require_room_for_moments()
        layout = expansion.layout(targets.count)
        zeros, table = np.zeros(layout.width), DoubleDouble.zeros(min(layout.size + 1, layout.width), layout.width)
        return Gram(expansion, targets, layout.unscaled, table, 0, 0.0, True, zeros, zeros)

    @staticmethod
    def joined(batches: Iterable["Gram"], targets: Targets) -> "Gram":
        """The sums of all the targets, from those of the same rows and features with a batch of targets each."""
        parts = list(batches)
        first, size = parts[0], parts[0].layout.size
        features = first.scaling.take(slice(size))
        own = slice(size, None)
        parts = [part.rescaled(Scaling.joined([features, part.scaling.take(own)])) for part in parts]
        return dataclasses.replace(
            first,
            targets=targets,
            scaling=Scaling.joined([features, *(part.scaling.take(own) for part in parts)]),
            table=table_of(
                DoubleDouble.join([first.xx, *(part.xy for part in parts)], 1),
                DoubleDouble.join([part.yy for part in parts], 0),
            ),
            rounding=np.concatenate([first.rounding[:size], *(part.rounding[own] for part in parts)]),
            input_precision=np.concatenate(
                [first.input_precision[:size], *(part.input_precision[own] for part in parts)]
            ),
        )

    @cached
    def layout(self) -> Layout:
        return self.expansion.layout(self.targets.count)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # nothing cached

    def __setstate__(self, state: dict[str, object]) -> None:
        # joblib may hand back read-only memory maps, for which kernels would be compiled again.
        self.__dict__.update({k: np.array(v) if isinstance(v, np.ndarray) else v for k, v in state.items()})

    @property
    def xx(self) -> DoubleDouble:
        return self.table[: self.layout.size, : self.layout.size]

    @property
    def xy(self) -> DoubleDouble:
        return self.table[: self.layout.size, self.layout.size :]

    @property
    def yy(self) -> DoubleDouble:
        return self.table[-1, self.layout.size :]

    @cached
    def diagonal(self) -> DoubleDouble:
        """Each design column's and target's sum of squares."""
        parts, size = self.table.parts, self.layout.size
        return DoubleDouble(np.concatenate([parts.diagonal(0, 1, 2)[:, :size], parts[:, -1, size:]], axis=1))

    @cached
    def augmented(self) -> DoubleDouble:
        """The square matrix of `[x, y]`, with 0 between two targets. Take many targets in `batches` for that."""
        return self.table if self.targets.count <= 1 else self.cells(np.arange(self.layout.width))

    @property
    def has_many_targets(self) -> bool:
        return is_many(self.layout)

    @property
    def weight(self) -> float:
        return float(self.table.parts[0, 0, 0])

    @property
    def count(self) -> float:
        """The number of rows, each times its decay."""
        return self.n_samples if self.decay is None else self.decay.total

    @property
    def mean_decay(self) -> float:
        """`Σ d² / Σ d`. Divided by it, the sums tell as much about the noise as `count / mean_decay` whole rows do."""
        return self.decay.squares / self.decay.total if self.decay and self.decay.squares else 1.0

    @property
    def _decay_sums(self) -> np.ndarray:
        return np.array(self.decay or (self.n_samples, self.n_samples), np.float64)

    @cached
    def _measures(self) -> np.ndarray:
        layout = self.layout
        out = np.empty((3, layout.width))
        measure_columns(
            self.table.packed(), layout.size, self.scaling.table, self.input_precision, layout.products, out
        )
        return out

    @cached
    def _description(self) -> np.ndarray:
        layout = self.layout
        scalings = self.scaling.table, layout.unscaled.table
        floors = self.input_rounding, self.rounding
        scratch, out = np.empty((4, layout.width)), np.empty((3, layout.width))
        describe_columns(
            self.table.packed(), layout.size, scalings, layout.scaling_entries, layout.products, floors, scratch, out
        )
        return out

    @property
    def norms(self) -> np.ndarray:
        """Each design column's norm in the scaling."""
        return self._measures[NORM]

    @property
    def input_rounding(self) -> np.ndarray:
        """The norm of what rounding to the input's dtype may have added to each design column, in the scaling."""
        return self._measures[INPUT_ROUNDING]

    @property
    def scaled_spread(self) -> np.ndarray:
        """Each design column's norm about its mean, in the scaling, to float64 accuracy."""
        return self._measures[SPREAD]

    @property
    def mean(self) -> DoubleDouble:
        """Each design column's mean in the caller's units."""
        return DoubleDouble(self._description[MEAN : MEAN_LOW + 1])

    @property
    def std(self) -> np.ndarray:
        """Each design column's standard deviation in the caller's units, and exactly 0 if it is only rounding."""
        return self._description[STD]

    def covariance(self) -> DoubleDouble:
        """The design columns' covariance in the caller's units, divided by the total weight."""
        layout, mean = self.expansion.layout(0), self.xx[:, :1] / self.table[0, 0]
        centered = self.xx / self.table[0, 0] - mean @ mean.T
        centered[0] = centered[:, 0] = 0.0
        return self.scaling.take(slice(layout.size)).move_gram(layout, layout.unscaled, centered)

    def cells(self, design_columns: np.ndarray) -> DoubleDouble:
        """The square matrix of some design columns, of which the targets come last. It has 0 between two targets."""
        size = self.layout.size
        count = int((design_columns < size).sum())
        if self.targets.count <= 1 or count == len(design_columns):
            return DoubleDouble(self.table.parts.take(design_columns, axis=1).take(design_columns, axis=2))
        cells = np.zeros((2, len(design_columns), len(design_columns)))
        own = np.arange(count, len(design_columns))
        cells[:, :count] = self.table.parts.take(design_columns, axis=2)[:, design_columns[:count]]
        cells[:, count:, :count] = cells[:, :count, count:].swapaxes(1, 2)
        cells[:, own, own] = self.table.parts[:, size, design_columns[count:]]
        return DoubleDouble(cells)

    def taken(self, expansion: Expansion, features: np.ndarray, targets: np.ndarray | None = None) -> "Gram":
        """The sums of the design columns `features`, which are those of `expansion`, and of some targets or all."""
        positions = np.arange(self.targets.count) if targets is None else targets
        design_columns = np.concatenate([features, self.layout.size + positions])
        return dataclasses.replace(
            self,
            expansion=expansion,
            targets=self.targets if targets is None else self.targets.picked(targets),
            scaling=self.scaling.take(design_columns),
            table=table_of(
                DoubleDouble(self.table.parts.take(design_columns, axis=2).take(features, axis=1)), self.yy[positions]
            ),
            rounding=self.rounding[design_columns],
            input_precision=self.input_precision[design_columns],
            ranges=None if self.ranges is None else self.ranges[:, features],
        )

    def leading(self, expansion: Expansion) -> "Gram":
        """The sums of an expansion whose features are the first of these."""
        return self.taken(expansion, np.arange(expansion.layout(0).size))

    def of_targets(self, positions: np.ndarray) -> "Gram":
        return self.taken(self.expansion, np.arange(self.layout.size), positions)

    def batches(self) -> Iterator[tuple[np.ndarray, "Gram"]]:
        """The sums of few enough targets at a time for a square matrix, with their positions."""
        if not self.has_many_targets:
            yield np.arange(self.targets.count), self
            return
        for positions in target_batches(self.layout):
            yield positions, self.of_targets(positions)

    def rescaled(self, scaling: Scaling) -> "Gram":
        """The same sums in another scaling."""
        if scaling == self.scaling:
            return self
        old, layout, size = self.scaling, self.layout, self.layout.size
        features, own = slice(size), slice(size, None)
        half = old.move_features(layout, scaling, self.table[:size].T)  # the new columns against the old
        top = old.take(features).move_features(self.expansion.layout(0), scaling.take(features), half.T)
        square = top.parts[:, :, :size]
        np.copyto(square, square.swapaxes(1, 2), where=np.tri(size, k=-1, dtype=bool))  # symmetric to the bit
        ratios = scaling.gain[own] / old.gain[own]
        gaps = (DoubleDouble.of(old.shift[own]) - scaling.shift[own]) * scaling.gain[own]
        squares = (self.yy * ratios + gaps * self.xy[0]) * ratios + gaps * half[own, 0]
        rounding = old.move_bound(layout, scaling, self.rounding)
        return dataclasses.replace(self, scaling=scaling, table=table_of(top, squares), rounding=rounding)

    def widened(self, expansion: Expansion) -> "Gram":
        """The same rows under an expansion with more levels. No scaling moves an indicator, so the new sums are 0."""
        if expansion is self.expansion:
            return self
        blank = Gram.empty(expansion, self.targets)
        if not self.n_samples:
            return blank
        features = self.expansion.places_in(expansion)
        design_columns = np.concatenate([features, np.arange(blank.layout.size, blank.layout.width)])
        scaling = blank.scaling.changed(design_columns, shift=self.scaling.shift, gain=self.scaling.gain)
        table = blank.table
        rounding = blank.rounding.copy()
        input_precision = blank.input_precision.copy()
        table[np.ix_(design_columns[: self.table.shape[0]], design_columns)] = self.table
        rounding[design_columns], input_precision[design_columns] = self.rounding, self.input_precision
        ranges = None
        if self.ranges is not None:
            ranges = np.zeros((2, blank.layout.size))
            ranges[:, features] = self.ranges
        return dataclasses.replace(
            self,
            expansion=expansion,
            scaling=scaling,
            table=table,
            rounding=rounding,
            input_precision=input_precision,
            ranges=ranges,
        )

    def merged(self, other: "Gram") -> "Gram":
        """The sums of both sets of rows, over the levels of both."""
        if self.expansion.input_names != other.expansion.input_names:
            other = dataclasses.replace(other, expansion=other.expansion.matched_to(self.expansion))
        if self.expansion.indicators:
            mine, theirs = self.expansion, other.expansion
            self, other = self.widened(mine.with_levels_of(theirs)), other.widened(theirs.with_levels_of(mine))
        difference = self.expansion.difference(other.expansion) or _target_difference(self.targets, other.targets)
        if difference:
            raise ValueError(f"These moments cannot be merged: {difference}.")
        if not self.n_samples or not other.n_samples:
            return other if other.n_samples else self
        scaling = self.scaling if self.scaling == other.scaling else common_scaling([self, other])
        a, b = self.rescaled(scaling), other.rescaled(scaling)
        ranges = None if a.ranges is None or b.ranges is None else joined_ranges(a.ranges, b.ranges)
        return Gram(
            a.expansion,
            a.targets if a.targets.names else dataclasses.replace(a.targets, names=b.targets.names),
            scaling,
            a.table + b.table,
            a.n_samples + b.n_samples,
            a.log_weight + b.log_weight,
            a.is_extended and b.is_extended,
            np.hypot(a.rounding, b.rounding),
            np.maximum(a.input_precision, b.input_precision),
            ranges,
            None if a.decay is b.decay is None else Decay(*(a._decay_sums + b._decay_sums).tolist()),
        )

    def decayed(self, factor: float) -> "Gram":
        """The sums with every row counting `factor` times as much, and as precise as it was."""
        table = self.table * factor
        if not table.rounded[0, 0] > LEAST_WEIGHT:
            return Gram.empty(self.expansion, self.targets)
        log_weight, rounding = self.log_weight * factor, self.rounding * math.sqrt(factor)
        decay = Decay(*(self._decay_sums * [factor, factor**2]).tolist())
        return dataclasses.replace(self, table=table, log_weight=log_weight, rounding=rounding, decay=decay)

    def as_whole_rows(self) -> "Gram":
        """The sums of the whole rows that these are worth, to learn the noise from: decay makes no row noisier."""
        return self.decayed(1 / self.mean_decay) if self.decay else self

    def narrowed(self, features: list[int]) -> "Gram":
        """The sums of only these of the caller's features, in this order."""
        expansion = self.expansion.narrowed(features)
        if not self.expansion.is_plain:
            return dataclasses.replace(self, expansion=expansion)
        return self.taken(expansion, self.expansion.design_columns[[0, *(1 + k for k in features)]])


def table_of(top: DoubleDouble, yy: DoubleDouble) -> DoubleDouble:
    """`top = [xx, xy]`, above a row of the first target's `xy` and all of `yy`. One target makes it square."""
    size = top.shape[0]
    if not yy.shape[0]:
        return top
    return DoubleDouble.join([top, DoubleDouble.join([top[:, size], yy], 0)[None]], 0)


def packed(square: DoubleDouble, size: int) -> DoubleDouble:
    """The `table_of` a square matrix of `size` design columns and then the targets."""
    if square.shape[0] <= size + 1:
        return square
    own = np.arange(size, square.shape[0])
    return table_of(square[:size], square[own, own])


def is_many(layout: Layout) -> bool:
    """Whether the targets' products with each other would be most of the Gram."""
    return layout.width - layout.size > 2 * max(_BATCH, layout.size)


def target_batches(layout: Layout) -> list[np.ndarray]:
    count = layout.width - layout.size
    n_batches = -(-count // max(_BATCH, layout.size))
    return [np.arange(k * count // n_batches, (k + 1) * count // n_batches) for k in range(n_batches)]


def joined_ranges(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])])


def _target_difference(a: Targets, b: Targets) -> str | None:
    if a.count != b.count:
        return f"one has {a.count} targets and the other {b.count}"
    if a.names and b.names and a.names != b.names:
        return f"their targets differ: {listing(a.names)} against {listing(b.names)}"
    return None


def common_scaling(parts: Sequence[Gram]) -> Scaling:
    """A scaling centred on all the parts' rows. It is the heaviest part's, where that is not too far off."""
    scaling = max(parts, key=lambda part: part.weight).scaling
    total = sum(part.weight for part in parts)
    shares = np.array([[part.weight / total] for part in parts])
    means = np.array(
        [(p.scaling.shift - scaling.shift) + p.table.rounded[0] / p.weight / p.scaling.gain for p in parts]
    )
    spreads = np.array([part.scaled_spread / part.norms[0] / part.scaling.gain for part in parts])
    offset = (shares * means).sum(axis=0)
    spread = np.hypot.reduce(np.sqrt(shares) * np.hypot(spreads, means - offset), axis=0)
    spread = np.where(spread > 0, spread, np.abs(offset))
    with np.errstate(over="ignore"):
        size = spread * scaling.gain
    is_off = (np.abs(offset) > spread / 4) | (size > 4) | (size < 1 / 64)
    return scaling.around(scaling.shift + offset, 2 * spread, parts[0].layout.is_scaled & is_off & (spread > 0))
