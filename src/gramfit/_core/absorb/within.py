"""The sums of a fit's design columns once the absorbed effects are subtracted from each: the within transformation.

An error in the effects is orthogonal to what the true effects leave, so it spoils the sums only by its square, which
is called its energy. Each pass measures that from the level sums of what is left, and another layer of effects follows
until it no longer matters. docs/numerics.md derives the tolerances.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._immutable import immutable
from ..._kernels.absorb.tiles import LevelEffects, add_by_level
from ..._kernels.codegen.quads import in_quads
from ..basis.expansion import Expansion, plain_expansion
from ..basis.layout import Layout
from ..basis.scaling import Scaling
from ..data.block import Block, Columns
from ..data.double_double import DoubleDouble
from ..data.factors import Factor
from ..passes.block_gram import sum_block
from ..passes.dense import sum_gram
from ..passes.gram import Gram, Precision, common_scaling, packed
from ..passes.pieces import each_piece
from ..passes.rows import Rows
from ..passes.schedule import aligned_zeros
from ..passes.streaming import design_blocks
from ..solve.solver import NormalEquations
from .levels import LevelSystem
from .rows import exact_rows
from .slopes import Slope

_LAYER_GAIN = 1e-20  # of the energy that a layer is to remove, the share that it may leave: ten digits of float64's 16
_LEVEL_SUM_ERROR = 1e-28  # of a column's square norm: the energy that rounding of its float64 level sums may show
_ROBUST_GOAL = 1e-17  # of a design column's margin. Robust errors feel the root of it, so they keep eight digits
_COEFFICIENT_GOAL = 1e-11  # the same for the coefficients, which feel it directly, and with what weak links may hide
_OVERSHOOT = 1e-3  # a further layer aims this far below the goal, since a pass costs more than some steps
_RESOLUTION = 2e-15  # of a design column's norm: double-double sums cannot tell a smaller remainder from nothing
_MOST_GROWTH = 1e5  # of a design column, through a shift that is left out: its square costs 10 of the 32 digits
_MOST_SCALING_ERROR = 1e7  # the same, through a scaling that the first block chose badly. Past it, a pass is repeated
_MOST_LAYERS = 5  # each gains ten digits, so more cannot help
_LEAST_LINK = 1e-100  # it keeps the bound on hidden energy finite
_TINY = 1e-290  # an energy for a design column that has none, which is safe to divide by


@immutable
class WithinGram(Gram):
    """The sums of what absorbed effects leave. Design columns that no feature needs are 0."""

    rounding_before: np.ndarray = dataclasses.field(kw_only=True)

    @property
    def input_rounding(self) -> np.ndarray:
        """The rounding of the input, which absorbing does not shrink along with the design columns."""
        return self.rounding_before


@dataclass(frozen=True, eq=False)
class Within:
    """The result of absorbing some factors."""

    gram: Gram
    total: Gram  # before absorbing, in the same scaling
    effects: LevelEffects
    error: float  # how far the effects' errors may move the standardised coefficients
    base: int  # the factor with most levels
    components: list[tuple[np.ndarray, np.ndarray]]  # as `LevelSystem.components` gives them


def _growth(layout: Layout, old: Scaling, new: Scaling) -> float:
    """The most by which the terms of a design column grow, when it is written in the scaling `new`."""
    return float(old.move_bound(layout, new, np.ones(layout.width)).max())


def _with_fewer_shifts(layout: Layout, scaling: Scaling) -> Scaling:
    """The scaling without shifts for the factors of products, if the digits allow. Their parts then need no effects."""
    unshifted = scaling.changed(layout.products[:, 1:].ravel(), shift=0.0)
    return unshifted if _growth(layout, scaling, unshifted) <= _MOST_GROWTH else scaling


def _needed_columns(expansion: Expansion, layout: Layout, scaling: Scaling) -> np.ndarray:
    """The design columns, bar the constant, that the features and the targets are made of in this scaling."""
    is_wanted = np.zeros((layout.width, 1))
    is_wanted[expansion.design_columns] = is_wanted[layout.size :] = 1.0
    pattern = Scaling.of(scaling.shift != 0, np.ones(layout.width))
    return 1 + np.flatnonzero(pattern.unscale_coefficient_bound(layout, is_wanted)[1:, 0])


class _Absorber:
    """The passes of `absorb`. Each leaves the sums of the design columns within every level in `_level_sums`."""

    def __init__(
        self,
        rows: Rows,
        expansion: Expansion,
        codes: np.ndarray,
        factors: Sequence[Factor],
        slopes: Sequence[Slope],
        weights: np.ndarray,
        n_threads: int,
    ) -> None:
        self._rows, self._expansion, self._n_threads = rows, expansion, n_threads
        self._layout = expansion.layout(rows.targets.count)
        self._codes = np.vstack([codes, *(slope.factor.codes for slope in slopes)]) if slopes else codes
        self._loadings = np.array([slope.loading for slope in slopes]).reshape(len(slopes), codes.shape[1])
        self._weights, every = weights, [*factors, *(slope.factor for slope in slopes)]
        sizes, owners = [own.size for own in every], [factors.index(own) if own in factors else -1 for own in every]
        self._starts = np.cumsum([0, *sizes])
        self._level_sums: list[np.ndarray] = []
        self.system = LevelSystem(self._codes, sizes, self._loadings, owners, weights, n_threads)

    def _by_factor(self, per_level: np.ndarray) -> list[np.ndarray]:
        return [per_level[start:stop] for start, stop in itertools.pairwise(self._starts)]

    def _clear_level_sums(self) -> None:
        width = self.effects.layers.shape[2]
        self._level_sums = []  # free the old ones first
        self._level_sums = self._by_factor(aligned_zeros(self._starts[-1] * width).reshape(-1, width))

    def _add_level_sums(self, rows: slice, columns: np.ndarray) -> None:
        weights, loadings = self._weights[rows], self._loadings[:, rows]
        multiples = [weights] * (len(self._codes) - len(loadings)) + list(
            loadings * weights if len(weights) else loadings
        )
        for codes, own, totals in zip(self._codes, multiples, self._level_sums, strict=True):
            add_by_level(codes[rows], columns, own, totals)

    def _start(self, scaling: Scaling) -> None:
        design_columns = _needed_columns(self._expansion, self._layout, scaling)
        layers = np.empty((0, self._starts[-1], in_quads(len(design_columns))))
        self.scaling = scaling
        self.effects = LevelEffects(design_columns, self._codes, self._starts, layers, self._loadings)
        self._clear_level_sums()

    def _read(self, piece: Block, rows: slice) -> tuple[slice, np.ndarray]:
        parts = [
            design_columns[self.effects.slots] for design_columns, _ in design_blocks(self._layout, piece, self.scaling)
        ]
        return rows, np.ascontiguousarray(parts[0] if len(parts) == 1 else np.hstack(parts))

    def sum_total(self, scaling: Scaling | None = None) -> Gram:
        """The first pass, for the ordinary sums. It is repeated if its first block gave a poor scaling for the rest."""
        layout, targets = self._layout, self._rows.targets
        total, target_precision = Gram.empty(self._expansion, targets), np.zeros(targets.count)

        def summed_blocks() -> Iterator[Block]:
            nonlocal total
            for number, block in enumerate(self._rows.blocks()):
                assert block.targets is not None
                total = total.merged(sum_block(block, self._expansion, targets, Precision.FLOAT64, self._n_threads))
                own = [block.targets.input_precision(k) for k in range(targets.count)]
                np.maximum(target_precision, own, out=target_precision)
                if not number:
                    self._start(_with_fewer_shifts(layout, total.scaling) if scaling is None else scaling)
                yield block

        each_piece(self._read, self._add_level_sums, summed_blocks(), layout.n_slots, self._n_threads)
        best = common_scaling([total])
        growths = _growth(layout, best, self.scaling), _growth(layout, self.scaling, best)
        if scaling is None and not max(growths) <= _MOST_SCALING_ERROR:
            return self.sum_total(_with_fewer_shifts(layout, best))
        # The effects may explain a target too, so its rounding counts.
        input_precision = np.append(total.input_precision[: layout.size], target_precision)
        return dataclasses.replace(total.rescaled(self.scaling), input_precision=input_precision)

    def add_layer(self, goal: np.ndarray, squares: np.ndarray, on_step: Callable[[int], None]) -> None:
        """Solve for effects that leave each design column, which has these `squares`, at most the energy `goal`."""
        layers = self.effects.layers
        layers.resize((len(layers) + 1, *layers.shape[1:]), refcheck=False)  # in place, since it may be large
        spare = (0, layers.shape[2] - len(goal))
        goal = np.pad(goal, spare) + _TINY
        squares = np.pad(squares, spare)
        self.system.solve(self._level_sums, goal, squares, on_step, self._by_factor(layers[-1]))

    def sum_within(self, precision: Precision) -> tuple[DoubleDouble, np.ndarray]:
        """One pass for the Gram of the design columns less their effects, and for the energy that each still shows."""
        design_columns = self.effects.slots
        plain = plain_expansion(len(design_columns), None).layout(0)
        identity = DoubleDouble.of(np.eye(len(design_columns)))
        gram = DoubleDouble.zeros(plain.width, plain.width)

        def sum_piece(piece: Block, rows: slice) -> tuple[DoubleDouble, slice, np.ndarray]:
            values = exact_rows(self._layout, self.scaling, self.effects, identity, piece, rows.start)
            high, low = values.parts[:, :, : piece.n_rows]
            weights = self._weights[rows]
            block = Block(Columns(high.T), None, Columns([weights]) if len(weights) else None)
            own = sum_gram(plain, block, plain.unscaled, precision, 1)[0]
            with_low = high @ (low * weights if len(weights) else low).T  # so small that float64 will do
            own.parts[1, 1:, 1:] += with_low + with_low.T
            return own, rows, values.rounded

        def add(own: DoubleDouble, rows: slice, columns: np.ndarray) -> None:
            nonlocal gram
            gram += own
            self._add_level_sums(rows, columns)

        self._clear_level_sums()
        each_piece(sum_piece, add, self._rows.blocks(), plain.width, self._n_threads)
        whole = DoubleDouble.zeros(self._layout.width, self._layout.width)
        whole[np.ix_([0, *design_columns], [0, *design_columns])] = gram
        return whole, self.system.energy(self._level_sums)[: len(design_columns)]


def _margins(equations: NormalEquations) -> tuple[np.ndarray, np.ndarray]:
    """Each design column's margin: the square norm of an error in it that would rival a feature or a residual.

    The first array is for the features alone, and the second for the residuals too.
    """
    gram, residuals = equations.gram, np.abs(equations.residuals().rounded)
    norms = np.maximum(
        equations.residual_norms * gram.scaling.gain[gram.layout.size :], gram.input_rounding @ residuals
    )
    with np.errstate(divide="ignore", over="ignore"):
        of_features = np.abs(equations.inverse_root().rounded).max(axis=1) ** -2.0
        of_residuals = (np.maximum(norms, _TINY) / residuals).min(axis=1) ** 2
    return of_features, np.minimum(of_features, of_residuals)


def _least_contrast(factors: Sequence[Factor], slopes: Sequence[Slope]) -> float:
    """The least share of a loading that is not a constant, among the slopes of factors that have no intercepts."""
    bare = [slope for slope in slopes if slope.factor not in factors and len(slope.loading)]
    return min([1.0, *(float(slope.loading.var()) for slope in bare)])


def absorb(
    rows: Rows,
    expansion: Expansion,
    codes: np.ndarray,
    factors: Sequence[Factor],
    slopes: Sequence[Slope],
    weights: np.ndarray,
    solve: Callable[[Gram], NormalEquations],
    n_threads: int,
    on_step: Callable[[int], None],
) -> Within:
    """Absorb factors and slopes, until the equations that `solve` makes of the sums do not feel the effects' errors.

    `codes` has a line for each factor, with every row's level. `weights` is empty if all are 1, and is used up.
    """
    scale = float(np.ldexp(1.0, np.frexp(weights.max())[1] - 1)) if len(weights) else 1.0
    weights /= scale  # their scale changes no effect, so it is taken out of the way of overflow
    absorber = _Absorber(rows, expansion, codes, factors, slopes, weights, n_threads)
    total = absorber.sum_total()
    design_columns, size = absorber.effects.slots, total.layout.size
    floors = total.input_rounding + _RESOLUTION * total.norms
    left, spreads = total.norms[design_columns] ** 2 / scale, total.scaled_spread[design_columns] ** 2 / scale
    goal = np.maximum(_LAYER_GAIN * spreads, _LEVEL_SUM_ERROR * left)
    # A link of strength s between two sets of levels shows only s of its energy, which is at most s of the design
    # column's.
    weakest = max(weights.min(initial=1.0) / codes.shape[1] * _least_contrast(factors, slopes), _LEAST_LINK)
    precision = Precision.COMPENSATED
    for _ in range(_MOST_LAYERS):
        absorber.add_layer(goal, left, on_step)
        matrix, energy = absorber.sum_within(precision)
        left, matrix = matrix.rounded.diagonal()[design_columns], matrix * scale
        gram = WithinGram(
            expansion, total.targets, total.scaling, packed(matrix, size), total.n_samples, total.log_weight, True,
            np.sqrt(precision.value) * np.sqrt(np.abs(matrix.rounded.diagonal())), total.input_precision,
            rounding_before=floors,
        )  # fmt: skip
        equations = solve(gram)
        with np.errstate(over="ignore"):
            feature_margins, margins = (each[design_columns] / scale for each in _margins(equations))
            allowed = _COEFFICIENT_GOAL * margins
            enough = np.minimum(_ROBUST_GOAL * margins, np.maximum(weakest * allowed, allowed**2 / (spreads + _TINY)))
        least = _LEVEL_SUM_ERROR * left
        quality = equations.quality(residual=True, covariance=True, is_last=False)
        is_summed_well = precision is Precision.EXTENDED or quality.meets_goal
        if not absorber.system.has_converged or (is_summed_well and (energy <= np.maximum(enough, least)).all()):
            break
        if not is_summed_well:
            precision = Precision.EXTENDED
        goal = np.maximum(_OVERSHOOT * enough, np.maximum(least / 10, _LAYER_GAIN * energy))
    is_open_target = (design_columns >= size) & (gram.norms > floors)[design_columns]
    hidden_energy = np.minimum(energy / weakest, np.sqrt(energy * np.maximum(spreads, left)))
    error = float((hidden_energy / np.where(is_open_target, left, feature_margins)).max())
    if slopes:  # an error in a loading is one in what the effects explain, which spoils the sums in proportion
        growth = np.sqrt(spreads / np.maximum(np.where(is_open_target, left, feature_margins), _TINY)).max()
        error += max(slope.error for slope in slopes) * float(growth)
    return Within(gram, total, absorber.effects, error, absorber.system.first, absorber.system.components())
