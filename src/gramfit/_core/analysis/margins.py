"""Marginal means and average slopes: a fit's design, averaged over its rows with some of their inputs changed."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._errors import listing, suggestion
from ..basis.faults import overflow
from ..basis.terms import Monomials, Term
from ..data.block import Block, Columns
from ..data.double_double import DoubleDouble
from ..data.equality import as_level
from ..data.factors import Factor
from ..data.labels import Column, Labels
from ..inference.covariance import variances
from ..inference.fit_rows import FitRows, RowBatch
from ..inference.summary import Summary
from ..inference.target_fit import TargetFit
from ..passes.streaming import design_blocks
from .analysis import Analysis

MOST_COMBINATIONS = 1_000  # in one table
_ROWS = 2**16  # changed at a time
_STEP = 2.0**-17  # of a column's spread, for a central difference: truncation and rounding are then both 1e-11
_LEAST_STEP = 2.0**-46  # of a value, so that the step survives its rounding

Setting = Mapping[int, Any]  # a value for some of the inputs


def _column_of(analysis: Analysis, name: str) -> int:
    expansion = analysis.predictors
    used = {expansion.column_labels[position]: position for position in expansion.used_columns}
    slopes = () if analysis.options.effects is None else analysis.options.effects.slopes
    if any(name in factor.names for factor in analysis.absorbed) or any(
        name in (own.name, *own.factor.names) for own in slopes
    ):
        raise ValueError(f"{name!r} is absorbed, so its effects have no standard errors. Fit them as features instead.")
    if name in used:
        return used[name]
    hint = suggestion(name, list(used), "Its columns")
    raise ValueError(f"No feature of the model uses a column {name!r}. {hint}")


def levels_of(analysis: Analysis, column: int) -> Sequence[Any] | None:
    """The levels of an input that the model reads as a category, or None."""
    return next((term.levels for term in analysis.predictors.indicators if term.columns[0] == column), None)


def _constant(analysis: Analysis, column: int, value: Any, n_rows: int) -> Column:
    name = analysis.predictors.column_labels[column]
    for term in analysis.predictors.indicators:
        if term.columns[0] == column and math.isnan(term.positions([value])[0]):
            raise ValueError(f"Column {name!r} has no level {value!r}. Its levels are {listing(term.levels)}.")
    if isinstance(value, int | float | np.number | np.bool_) and math.isfinite(value):
        return np.broadcast_to(value, n_rows)
    refusal = TypeError(f"The value for {name!r} must be a finite number; got {value!r}.")
    return Labels(n_rows, lambda: (np.zeros(n_rows, np.int32), [value]), lambda: refusal)


def _pieces(analysis: Analysis) -> Iterator[tuple[slice, list[Column], np.ndarray]]:
    """Some rows at a time: their positions, their inputs and their weights."""
    assert analysis.rows is not None
    first = 0
    for block in analysis.rows.blocks():
        for start in range(0, block.n_rows, _ROWS):
            piece = block[start : start + _ROWS].gathered()
            yield slice(first, first + piece.n_rows), piece.inputs.listed(), piece.row_weights()
            first += piece.n_rows


def _design(analysis: Analysis, inputs: list[Column], changes: Mapping[int, Column]) -> np.ndarray:
    """The scaled design columns, `(columns, rows)`, of rows with some inputs changed. They may not be finite."""
    gram = analysis.fit.regressors.gram
    layout = gram.expansion.layout(0)
    block = Block(Columns([changes.get(k, own) for k, own in enumerate(inputs)]))
    return np.hstack([own.copy() for own, _ in design_blocks(layout, block, gram.scaling.take(slice(layout.size)))])


def _totals(design: np.ndarray, weights: np.ndarray, codes: np.ndarray | None, size: int) -> np.ndarray:
    """The weighted sum of the design columns in each of `size` groups."""
    design = design if weights.all() else np.where(weights > 0, design, 0.0)
    if codes is None:
        return (design @ weights)[None]
    return np.column_stack([np.bincount(codes, column * weights, size) for column in design])


def _set_design(analysis: Analysis, inputs: list[Column], setting: Setting) -> np.ndarray:
    changes = {column: _constant(analysis, column, value, len(inputs[0])) for column, value in setting.items()}
    return _design(analysis, inputs, changes)


def _table(
    analysis: Analysis, names: Sequence[str], rows: np.ndarray, title: str, level: float, mean: float | None = None
) -> Summary:
    """The table of predictions at some rows of the scaled design. A `mean` stands for the constant's part."""
    fit, gram = analysis.fit, analysis.fit.regressors.gram
    if not np.isfinite(rows).all():
        raise ValueError(f"{title} cannot be computed: a feature is not finite there, as a logarithm is not below 0.")
    padded = DoubleDouble.of(np.pad(rows, ((0, 0), (0, gram.layout.width - rows.shape[1]))))
    first = 0 if mean is None else 1
    values = (mean or 0.0) + (padded[:, first:] @ (fit.target - fit.residual)[first:]).rounded[:, 0] / fit.gain
    if not np.isfinite(values).all():
        raise overflow("A prediction")
    return analysis.combinations(names, values, (padded @ fit.regressors.basis).rounded, title, level)


def _settings(analysis: Analysis, name: str | None, at: Mapping[str, Any]) -> tuple[list[Setting], list[str]]:
    """Every combination of the values to set, and a name for each."""
    grids = {key: list(value) if np.ndim(value) else [value] for key, value in at.items()}
    if name is not None and name not in grids:
        if (levels := levels_of(analysis, _column_of(analysis, name))) is None:
            raise ValueError(f"{name!r} holds numbers, so give the values to average at: at={{{name!r}: [...]}}.")
        grids[name] = list(levels)
    order = sorted(grids, key=lambda key: key != name)
    if not 0 < math.prod(map(len, grids.values())) <= MOST_COMBINATIONS:
        raise ValueError(f"The values to average at must make 1 to {MOST_COMBINATIONS:,} combinations.")
    columns = [_column_of(analysis, key) for key in order]
    varying = [k for k in order if k == name or len(grids[k]) > 1]
    settings, names = list[Setting](), list[str]()
    for values in itertools.product(*(grids[key] for key in order)):
        settings.append(dict(zip(columns, values, strict=True)))
        parts = [(key, as_level(value)) for key, value in zip(order, values, strict=True) if key in varying]
        names.append(", ".join(str(value) if key == name else f"{key}={value}" for key, value in parts) or "mean")
    return settings, names


def _mixing(analysis: Analysis) -> list[Term]:
    """The terms whose features may each depend on several columns."""
    return [term for term in analysis.predictors.terms if not (isinstance(term, Monomials) and term.degree == 1)]


def means(analysis: Analysis, name: str | None, at: Mapping[str, Any], pairwise: bool, level: float) -> Summary:
    """The mean prediction with every row set to each level of a column and to the values `at`, or their differences."""
    settings, names = _settings(analysis, name, at)
    gram = analysis.fit.regressors.gram
    analysis.visit(lambda _: None)  # which shows that the rows are the fitted ones
    changed = settings[0].keys()
    is_additive = all(changed.isdisjoint(term.columns) or changed >= set(term.columns) for term in _mixing(analysis))
    rows, observed = np.zeros((len(settings), gram.layout.size)), np.zeros(gram.layout.size)
    for _, inputs, weights in _pieces(analysis):
        for row, setting in zip(rows, settings[:1] if is_additive else settings, strict=False):
            row += _totals(_set_design(analysis, inputs, setting), weights, None, 1)[0]
        if weights.any():
            example = [column[weights.argmax() :][:1] for column in inputs]
        if analysis.absorbed:
            observed += _totals(_design(analysis, inputs, {}), weights, None, 1)[0]
    rows /= gram.weight
    if is_additive:  # every row's design then changes alike from one setting to the next
        designs = np.array([_set_design(analysis, example, setting)[:, 0] for setting in settings])
        rows = rows[0] + (designs - designs[0])
    if pairwise:
        if len(rows) * (len(rows) - 1) // 2 > MOST_COMBINATIONS or len(rows) < 2:
            raise ValueError(f"pairwise needs 1 to {MOST_COMBINATIONS:,} pairs, and there are {len(rows):,} means.")
        first, second = np.triu_indices(len(rows), 1)
        pairs = [f"{names[b]} - {names[a]}" for a, b in zip(first, second, strict=True)]
        return _table(analysis, pairs, rows[second] - rows[first], "Differences of marginal means", level)
    if not analysis.absorbed:
        return _table(analysis, names, rows, "Marginal means", level)
    # The effects make the mean prediction that of the target, so only the change of the design is left to predict.
    rows[:, 1:] -= observed[1:] / gram.weight
    [variance] = variances([analysis.fit], analysis.options, _RowsWithConstant(**vars(analysis.rows)))
    analysis = dataclasses.replace(analysis, variance=variance)
    return _table(analysis, names, rows, "Marginal means", level, analysis.target_mean)


class _RowsWithConstant(FitRows):
    """Rows that keep the constant, which absorbed effects take away. Its coefficient is the mean of the target."""

    def visit(self, fits: Sequence[TargetFit], take: Callable[[list[RowBatch]], None], *_: Any, **__: Any) -> None:
        def with_constant(batches: list[RowBatch]) -> None:
            batches[0].design[0] = self.gram.weight**-0.5
            take(batches)

        super().visit(fits, with_constant)


def _derivatives(analysis: Analysis, inputs: list[Column], column: int, setting: Setting, spread: float) -> np.ndarray:
    """The derivative of each design column at each row, by a central difference that steps over no jump."""
    changes = {k: _constant(analysis, k, value, len(inputs[0])) for k, value in setting.items()}
    values = np.asarray(changes.get(column, inputs[column]), np.float64)
    reach = np.where(values == 0, spread, np.minimum(np.abs(values), spread))
    steps = np.ldexp(1.0, np.frexp(np.maximum(reach * _STEP, np.abs(values) * _LEAST_STEP))[1])
    below, here, above = (_design(analysis, inputs, changes | {column: values + k * steps}) for k in (-1, 0, 1))
    with np.errstate(invalid="ignore"):
        forward, backward = (above - here) / steps, (here - below) / steps
        is_smooth = np.abs(forward - backward) <= np.maximum(np.abs(forward), np.abs(backward)) / 2
        gentler = np.where(
            np.abs(forward) <= np.abs(backward), forward, np.where(np.isnan(backward), forward, backward)
        )
        is_turning = forward * backward < 0
    return np.where(is_smooth | is_turning, (forward + backward) / 2, gentler)


def _range(analysis: Analysis, column: int) -> tuple[float, float]:
    """The least and the greatest value of a column, over the rows with weight."""
    low, high = math.inf, -math.inf
    for _, inputs, weights in _pieces(analysis):
        if isinstance(values := inputs[column], Labels):
            raise values.refusal()
        if len(values := values[weights > 0]):
            low, high = min(low, float(values.min())), max(high, float(values.max()))
    return low, high


def values_across(analysis: Analysis, name: str, count: int) -> tuple[list[Any], bool]:
    """The levels of a column, or else `count` even steps over its range, and whether they are levels."""
    column = _column_of(analysis, name)
    if (levels := levels_of(analysis, column)) is not None:
        return list(levels), True
    low, high = _range(analysis, column)
    return ([0, 1] if (low, high, count) == (0, 1, 3) else np.linspace(low, high, count).tolist()), False


def slopes(analysis: Analysis, name: str, by: Factor | None, at: Mapping[str, Any], level: float) -> Summary:
    """The mean derivative of the prediction in a column, over all rows or in each level of `by`.

    For a category, it is the mean change from its first level to each other.
    """
    column, gram = _column_of(analysis, name), analysis.fit.regressors.gram
    if any(np.ndim(value) for value in at.values()):
        raise ValueError("at must give one value for each column. To compare several, call slopes for each.")
    setting = {_column_of(analysis, key): value for key, value in at.items()}
    levels, size = levels_of(analysis, column), 1 if by is None else by.size
    kinds = [name] if levels is None else [f"{other} - {levels[0]}" for other in levels[1:]]
    if size * len(kinds) > MOST_COMBINATIONS:
        raise ValueError(f"That makes {size * len(kinds):,} slopes, and the limit is {MOST_COMBINATIONS:,}.")
    analysis.visit(lambda _: None)  # which shows that the rows are the fitted ones
    spread = (float(np.ptp(_range(analysis, column))) / 4 or 1.0) if levels is None else math.nan
    rows, totals = np.zeros((len(kinds), size, gram.layout.size)), np.zeros(size)
    for positions, inputs, weights in _pieces(analysis):
        codes = None if by is None else by.codes[positions]
        totals += _totals(np.ones((1, len(weights))), weights, codes, size)[:, 0]
        if levels is None:
            rows[0] += _totals(_derivatives(analysis, inputs, column, setting, spread), weights, codes, size)
            continue
        first, *others = (
            _totals(_set_design(analysis, inputs, {**setting, column: own}), weights, codes, size) for own in levels
        )
        rows += np.array(others).reshape(rows.shape) - first
    order, groups = np.zeros(1, np.intp), [""]
    if by is not None and by.levels is not None:
        order = by.levels.order()
        order = order[totals[order] > 0]
        groups = [str(as_level(key)) for key in by.levels.array[order]]
    names = [
        ", ".join(filter(None, [kind if levels or by is None else "", group])) for kind in kinds for group in groups
    ]
    averages = (rows[:, order] / totals[order, None]).reshape(len(names), -1)
    return _table(analysis, names, averages, f"Average slopes in {name}", level)
