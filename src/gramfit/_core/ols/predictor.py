"""`Predictor`: a fit's slopes and the effect of each level, and predictions from them."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..absorb.rows import exact_rows, no_effects
from ..absorb.within import Within
from ..basis.expansion import Expansion
from ..basis.faults import raise_on_bad_value
from ..basis.scaling import Scaling
from ..basis.terms import Monomials
from ..basis.terms.base import numbers_of
from ..data.block import Block
from ..data.double_double import DoubleDouble
from ..data.equality import as_level
from ..data.factors import Factor
from ..data.labels import Labels, gaps_in, in_zone
from ..data.levels import Levels
from ..inference.target_fit import TargetFit
from ..linalg import symmetric
from ..passes import streaming
from ..passes.gram import Gram
from ..passes.pieces import each_piece
from ..solve.redundancies import Redundancies
from .panel import Panel

_MOST_CANCELLATION = 1e4  # of a prediction's terms over its size, up to which float64 gives it twelve digits
_EFFECT_NOISE = 1e-9  # of the terms of a relation among columns: a smaller effect on it is the solver's error
_CANCELLED = 1e-12  # of the terms of an intercept that is moved to where its slopes' covariates are 0


@dataclass(frozen=True, eq=False)
class Effects:
    """The effects of one absorbed factor."""

    levels: Levels
    values: np.ndarray  # (levels, targets)
    # The connected set of each level of the base factor, and of each of these. None if there is only one.
    sets: tuple[np.ndarray, np.ndarray] | None = None
    low: np.ndarray | None = None  # what float64 loses of the values, where they nearly cancel against the features
    # If they are slopes: their covariate among the inputs, and the value in each level that they are taken about.
    column: int | None = None
    centers: np.ndarray | None = None
    # What `mapping` adds, where `Redundancies` moved a share to the coefficients. Predictions use neither.
    offsets: np.ndarray | None = None

    def at(self, block: Block, places: np.ndarray, is_exact: bool) -> Any:
        """Their part of the predictions, `(targets, rows)`, as an array or a `DoubleDouble`."""
        values: Any = (self.exact if is_exact else self.values)[places].T
        if self.column is None or self.centers is None:
            return values
        covariate = block.picked(numbers_of(block.inputs, self.column))
        return values * (covariate - self.centers[places])

    @property
    def names(self) -> tuple[str, ...]:
        return self.levels.names or ()

    @functools.cached_property
    def exact(self) -> DoubleDouble:
        return DoubleDouble.of(self.values) if self.low is None else DoubleDouble(np.array([self.values, self.low]))


def keys_in_order(levels: Levels) -> tuple[list[Any], np.ndarray]:
    """The sorted keys of some levels, as a caller's mapping has them, and their positions."""
    order = levels.order()
    columns = (in_zone(column[order], levels.zone(k)) for k, column in enumerate(levels.columns))
    keys = [column.tolist() if column.dtype.kind in "iu" else list(map(as_level, column)) for column in columns]
    return keys[0] if len(keys) == 1 else list(zip(*keys, strict=True)), order


def _effects(factor: Factor, values: Any, **others: Any) -> Effects:
    high, low = values.parts if isinstance(values, DoubleDouble) else (values, None)
    assert factor.levels is not None
    return Effects(factor.levels, high, low=low, **others)


def _with_slopes(panel: Panel, values: list[Any]) -> tuple[list[Any], list[Effects]]:
    """Each factor's intercepts, and the effects that are slopes, given those of the orthogonal loadings."""
    intercepts, loaded, slopes = values[: len(panel.absorbed)], values[len(panel.absorbed) :], []
    for _, group in itertools.groupby(zip(panel.slopes, loaded, strict=True), lambda pair: pair[0].factor):
        own = list(group)
        factor = own[0][0].factor
        parts = (
            functools.reduce(operator.add, (found * slope.mix[k][:, None] for slope, found in own))
            for k in itertools.count()
        )
        constant = next(parts)
        if factor in panel.absorbed:
            intercepts[panel.absorbed.index(factor)] += constant
        slopes += [_effects(factor, next(parts), column=slope.column, centers=slope.centers) for slope, _ in own]
    return intercepts, slopes


def _normalized(
    factors: Sequence[Factor], values: list[Any], base: int, components: list[tuple[np.ndarray, np.ndarray]]
) -> list[Effects]:
    """The effects, with 0 for each factor's first level in each connected set. The base factor makes up for those.

    `values` has an array for each factor, or a `DoubleDouble` for each.
    """
    result, base_values = [], values[base]
    others = [k for k in range(len(factors)) if k != base]
    for k, (theirs, sets) in zip(others, components, strict=True):
        order, shifts = factors[k].levels.order(), values[k] * 0.0  # type: ignore[union-attr]
        labels, firsts = np.unique(sets[order], return_index=True)
        shifts[labels] = values[k][order[firsts]]
        base_values = base_values + shifts[theirs]
        result.append(_effects(factors[k], values[k] - shifts[sets], sets=(theirs, sets) if sets.any() else None))
    result.insert(base, _effects(factors[base], base_values))
    return result


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fit's predictions: `factors @ design_columns` in the scaling, plus an effect of each absorbed factor."""

    expansion: Expansion
    scaling: Scaling
    factors: DoubleDouble  # (targets, design columns)
    is_exact: bool  # whether the terms cancel so nearly that they are added in double-double
    effects: list[Effects]
    base: int  # the factor with most levels
    # `(design columns, rank)`: takes a row to its whitened coordinates. None with effects, or from a file of format 2.
    whitening: np.ndarray | None = None
    gains: np.ndarray | None = None  # with that, the power of two that each target's variance has

    @property
    def _levels(self) -> list[Levels]:
        """Those of each factor that has effects."""
        return [each.levels for each in self.effects]

    @property
    def key_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for levels in self._levels for name in levels.names or ()))

    @property
    def covariates(self) -> set[int]:
        """The inputs that have absorbed slopes."""
        return {each.column for each in self.effects if each.column is not None}

    def without_effects(self) -> "Predictor":
        """The predictor of the features alone."""
        return dataclasses.replace(self, effects=[])

    def label(self, factor: int) -> str:
        """The name of some effects, as the formula has it."""
        effects = self.effects[factor]
        slope = "" if effects.column is None else f"[[{self.expansion.column_labels[effects.column]}]]"
        return ":".join(effects.names) + slope

    def mapping(self, factor: int) -> dict[Any, Any]:
        """A mapping from a factor's levels to their effects. The base factor's include the intercept."""
        effects = self.effects[factor]
        keys, order = keys_in_order(effects.levels)
        exact = effects.exact
        if effects.column is None and factor == self.base:
            exact = exact + self.scaling.unscale_coefficients(self.expansion.layout(0), self.factors.T)[:1]
        for slope in self.effects if effects.column is None else ():
            if slope.centers is not None and slope.names == effects.names:  # the intercept is where its covariate is 0
                exact = exact - slope.exact * slope.centers[:, None]
        values = (exact if effects.offsets is None else exact + effects.offsets).rounded
        found = values[order, 0].tolist() if values.shape[1] == 1 else list(values[order])
        return dict(zip(keys, found, strict=True))

    def places(self, keys: list[np.ndarray | Labels]) -> np.ndarray:
        """`(factors, rows)`: each row's levels, or -1, given a column without gaps for each of the `key_names`."""
        columns = dict(zip(self.key_names, keys, strict=True))
        return np.array([levels.find([columns[name] for name in levels.names or ()]) for levels in self._levels])

    def at_places(self, block: Block, places: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """The predictions, `(targets, rows)`, for rows without gaps whose levels are at these `places`."""
        layout = self.expansion.layout(0)
        found = np.empty((self.factors.shape[0], block.n_rows))

        def add_exactly(piece: Block, rows: slice) -> tuple[tuple[slice, slice], np.ndarray]:
            total = exact_rows(layout, self.scaling, no_effects(layout.size), self.factors, piece, 0)[:, : piece.n_rows]
            for effects, own in zip(self.effects, places, strict=True):
                total += effects.at(piece, own[rows], True)
            return np.s_[:, rows], total.rounded

        if self.is_exact:
            each_piece(add_exactly, found.__setitem__, [block], layout.size, n_threads)
        else:
            streaming.predict(layout, block, self.scaling, self.factors.rounded.copy(), found, n_threads)
            for effects, own in zip(self.effects, places, strict=True):
                found += effects.at(block, own, False)
        if not np.isfinite(found).all():
            raise_on_bad_value(block, self.expansion)
            for column in self.covariates:
                raise_on_bad_value(
                    block, Expansion((Monomials((column,)),), block.inputs.n_columns, self.expansion.input_names)
                )
        for effects, own in zip(self.effects, places, strict=True):
            found[:, own < 0] = np.nan
            if effects.sets is not None:  # no chain of rows compares levels of different sets
                found[:, effects.sets[0][places[self.base]] != effects.sets[1][own]] = np.nan
        return found

    def deviations(
        self, block: Block, places: np.ndarray, roots: Sequence[np.ndarray], n_threads: int = 1
    ) -> np.ndarray:
        """The standard error of each prediction at rows without gaps, given each target's `error_root`."""
        layout = self.expansion.layout(0)
        out = np.empty((len(roots), 2, block.n_rows))
        for root, own in zip(roots, out, strict=True):
            streaming.predict(layout, block, self.scaling, np.zeros((1, layout.size)), own, n_threads, root, 0.0)
        return out[:, 1]

    def error_root(self, target: int, variance: np.ndarray) -> np.ndarray:
        """The root of the factors' covariance, given a target's variance in whitened coordinates."""
        assert self.whitening is not None and self.gains is not None
        return streaming.triangular_root(self.whitening @ (symmetric.root(variance) / self.gains[target]))

    def predict(self, block: Block, n_threads: int, roots: Sequence[np.ndarray] = ()) -> np.ndarray:
        """The predictions, with NaN for a row that lacks a value or has an unseen level of an absorbed factor.

        With `roots`, their `deviations` follow.
        """
        out = np.full((self.factors.shape[0] + len(roots), block.n_rows), np.nan)
        is_complete = np.ones(block.n_rows, bool)
        keys = [self.expansion.column_labels.index(name) for name in self.key_names]
        for position in {*keys, *self.covariates, *self.expansion.used_columns}:
            if (gaps := gaps_in(block.inputs.column(position))) is not None:
                is_complete &= ~gaps
        if is_complete.any():
            order = None if is_complete.all() else np.flatnonzero(is_complete)
            complete = Block(block.inputs, None, None, block.first_row, order)
            places = self.places([complete.picked(block.inputs.column(k)) for k in keys])
            out[: self.factors.shape[0], is_complete] = self.at_places(complete, places, n_threads)
            out[self.factors.shape[0] :, is_complete] = self.deviations(complete, places, roots, n_threads)
        return out


def _level_values(within: Within, residuals: DoubleDouble, is_exact: bool) -> list[Any]:
    """Each factor's effects on some combinations of the design columns, as `(levels, combinations)`."""
    design_columns, _, starts, layers, _ = within.effects
    factors = residuals[design_columns]

    def combined(layer: np.ndarray) -> Any:
        own = layer[:, : len(design_columns)]
        return (factors.T @ own.T).T if is_exact else np.einsum("ls,st->lt", own, factors.rounded)

    by_factor = (layers[:, start:stop] for start, stop in itertools.pairwise(starts))
    return [functools.reduce(operator.add, map(combined, own)) for own in by_factor]


def _offsets(panel: Panel, within: Within, redundancies: Redundancies, fitted: DoubleDouble) -> list[np.ndarray]:
    """The `offsets` of each factor and slope, given the fitted combinations of the design columns."""
    gram, relations = within.total, redundancies.relations.copy()
    shares = gram.scaling.unscale_coefficients(gram.layout, fitted).rounded[redundancies.design_columns]
    relations[0] = 0.0
    columns = gram.scaling.scale_coefficients(gram.layout, relations)
    noise = _EFFECT_NOISE * gram.norms[1:] @ np.abs(columns.rounded[1:]) / gram.norms[0]

    # A huge share will multiply these, so an effect that is only noise must be exactly 0.
    values = [np.where(np.abs(own) > noise, own, 0.0) for own in _level_values(within, columns, False)]
    values, slopes = _with_slopes(panel, values)
    intercepts = _normalized(panel.absorbed, values, within.base, within.components) if panel.absorbed[0].names else []
    parts = []
    for k, own in enumerate(intercepts):
        terms = [own.values, columns.rounded[0] * (k == within.base)]
        terms += [-slope.values * np.c_[slope.centers] for slope in slopes if slope.names == own.names]
        parts.append(np.where(np.abs(sum(terms)) > noise + _CANCELLED * sum(map(np.abs, terms)), sum(terms), 0.0))
    return [own @ shares for own in (*parts, *(slope.values for slope in slopes))]


def do_terms_cancel(gram: Gram, residuals: DoubleDouble) -> bool:
    """Whether the terms of some target's prediction are so large beside it that they need double-double."""
    terms = gram.norms[1:] @ np.abs(residuals.rounded[1:])
    return bool((terms > _MOST_CANCELLATION * gram.norms[gram.layout.size :]).any())


def predictor_of(fits: Sequence[TargetFit], expansion: Expansion, panel: Panel, within: Within | None) -> Predictor:
    """The predictor of some fits. `expansion` has their first terms, without any instruments."""
    gram = fits[0].regressors.gram if within is None else within.total
    whole = gram.layout
    own = expansion.layout(0)
    n_features = sum(term.size for term in expansion.terms)
    design_columns = [
        design_column if design_column <= n_features else whole.closure.column_of[own.closure.atoms[design_column]]
        for design_column in range(own.size)
    ]
    gains = np.array([fit.gain for fit in fits])
    targets = DoubleDouble.join([fit.target for fit in fits], axis=1)
    residuals = DoubleDouble.join([fit.residual for fit in fits], axis=1)
    is_exact = do_terms_cancel(gram, residuals)
    effects, base = list[Effects](), 0
    fitted = ((targets - residuals) / gains)[design_columns].T.copy()
    if within is not None:
        values, effects = _with_slopes(panel, _level_values(within, residuals / gains, is_exact))
        if panel.absorbed[0].names:
            effects, base = _normalized(panel.absorbed, values, within.base, within.components) + effects, within.base
        else:  # the one intercept of all the rows
            fitted[:, 0] = fitted[:, 0] + values[0][0]
        if (redundancies := fits[0].regressors.redundancies) is not None:
            offsets = _offsets(panel, within, redundancies, (targets - residuals) / gains)
            effects = [dataclasses.replace(own, offsets=more) for own, more in zip(effects, offsets, strict=True)]
    whitening = fits[0].regressors.basis.rounded[design_columns] if within is None else None
    return Predictor(expansion, gram.scaling.take(design_columns), fitted, is_exact, effects, base, whitening, gains)
