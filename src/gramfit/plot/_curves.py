"""Pictures of models and bases against their data."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.animation import FuncAnimation

from .._api import checks
from .._api.binding import expansion_of
from .._api.ols.shared import FormulaFit
from .._bases.base import Basis
from .._core.analysis import residuals as residual_analysis
from .._core.basis.expansion import Expansion
from .._core.data.block import Block, Columns
from .._core.data.double_double import DoubleDouble
from .._core.data.equality import as_level
from .._core.data.labels import Labels, coding_of
from .._core.fits.predicting import predict
from .._core.passes.clean import clean_design_blocks
from .._core.passes.rows import BlockRows, Rows
from .._core.solve.posterior import DensePosterior
from .._core.solve.solution import Solution
from .._models.linear import LinearRegression
from .._sources import query_rows, targets_of
from ._canvas import MOST_LEGEND_ENTRIES, axes, fitted, points, require_no_targets, require_one_target, text

_GRID = 400


class _Sweep:
    """One column from its minimum to its maximum, with the others at a typical value."""

    def __init__(self, X: Any, column: Any, expansion: Expansion, ends: Any = None) -> None:
        rows = X if isinstance(X, Rows) else query_rows(X)
        if column is None and expansion.needed_names and len(expansion.needed_names) == 1 and rows.names:
            [column] = expansion.needed_names
        if column is None and rows.n_inputs > 1:
            raise ValueError(f"X has {rows.n_inputs} columns: pick the one for the horizontal axis with column=.")
        [position] = checks.positions("column", [column or 0], rows.names, rows.n_inputs)
        self.label = text(rows.names[position] if rows.names else f"x{position}" if rows.n_inputs > 1 else "x")
        blocks = [block.inputs for block in rows.blocks() if block.n_rows]
        if not blocks:
            raise ValueError("There are no rows to plot.")
        for block in blocks:
            if isinstance(labels := block.column(position), Labels):
                refusal = labels.refusal()
                raise type(refusal)(f"column= needs numbers for the horizontal axis. {refusal}")
        self.x = np.concatenate([checks.finite_array(f"Column {self.label}", b.column(position)) for b in blocks])
        low, high = (self.x.min(), self.x.max()) if ends is None else ends
        self.grid = np.linspace(low, high, _GRID)
        columns = [np.zeros(_GRID)] * expansion.n_inputs
        for k in expansion.used_columns:
            own = rows.names.index(expansion.column_labels[k]) if rows.names and expansion.needed_names else k
            typical = _commonest if k in expansion.label_columns else _median
            columns[k] = self.grid if own == position else typical([block.column(own) for block in blocks])
        self.rows = BlockRows(Block(Columns(columns)), expansion.input_names)

    def curves(self, solution: Solution, factors: np.ndarray) -> np.ndarray:
        return predict(self.rows, dataclasses.replace(solution, factors=np.ascontiguousarray(factors)), 1)

    def curves_of(self, solution: Solution, coefficients: np.ndarray) -> np.ndarray:
        """A curve per row of the caller's `[intercept, coefficients]`."""
        targets = dataclasses.replace(solution.targets, count=len(coefficients))
        many = Solution.from_coefficients(
            solution.expansion, targets, solution.scaling, DoubleDouble.of(coefficients.T)
        )
        return predict(self.rows, many, 1)


def _median(parts: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate(parts)
    return np.full(_GRID, np.partition(values, len(values) // 2)[len(values) // 2])


def _commonest(parts: list[Any]) -> Any:
    """A column that repeats the level with the most rows."""
    counts, examples = collections.Counter[Any](), {}
    for part in parts:
        codes, values = coding_of(part)
        for code, row, count in zip(*np.unique(codes, return_index=True, return_counts=True), strict=True):
            counts[as_level(values[code])] += count
            examples[as_level(values[code])] = part, row
    part, row = examples[counts.most_common(1)[0][0]]
    return part[np.full(_GRID, row)]


def _target(model: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, str]:
    """The observed and predicted targets, and their label."""
    names = model._later_rows(X, y, None).targets.names or model._fitted.solution.targets.names
    y = targets_of(X, y)[0]
    observed, predicted = checks.finite_array("y", y).ravel(), np.asarray(model.predict(X)).ravel()
    if len(observed) != len(predicted) or not len(observed):
        raise ValueError(f"y must be one target with at least one row; got shape {np.shape(y)}.")
    return observed, predicted, text(names[0] if names else "y")


class _Shown(NamedTuple):
    """A model of one target beside some rows."""

    expansion: Expansion
    X: Any
    observed: np.ndarray
    predicted: np.ndarray
    target: str
    curve: Callable[[BlockRows], np.ndarray]
    band: Callable[[BlockRows], Any]  # the ends of the mean's 95% interval, or None if there is none


def _shown_ols(fit: FormulaFit, data: Any) -> _Shown:
    require_one_target(len(fit.targets))
    analysis, source = fit._analysis(data, None)
    predictor = fit._fitted.predictor
    panel = source.solved.panel
    observed = residual_analysis.targets(analysis, 0)
    predicted = observed - residual_analysis.residuals(analysis)
    slopes = predictor.without_effects()
    no_levels = np.zeros((0, 0), int)  # the rows' levels in each absorbed factor, of which `slopes` has none
    # Absorbed effects are held at their mean, which makes the mean prediction that of the target.
    effect = 0.0
    if predictor.effects:
        without_effects = np.concatenate([slopes.at_places(own, no_levels)[0] for own in panel.blocks()])
        effect = predicted.mean() - without_effects.mean()

    def curve(rows: BlockRows) -> np.ndarray:
        return slopes.at_places(rows.block, no_levels)[0] + effect

    def band(rows: BlockRows) -> Any:
        if predictor.whitening is None:
            return None
        [half] = fit._half_widths(slopes.deviations(rows.block, no_levels, fit._error_roots("A band")), 0.025, np.inf)
        return curve(rows) - half, curve(rows) + half

    return _Shown(predictor.expansion, panel, observed, predicted, text(fit.targets[0]), curve, band)


def _shown(model: Any, X: Any, y: Any) -> _Shown:
    if isinstance(model, FormulaFit):
        require_no_targets(y)
        return _shown_ols(model, X)
    solution = fitted(model).solution
    if X is None or y is None:
        raise TypeError(f"A {type(model).__name__} keeps no rows, so this plot needs X and y.")

    def band(rows: BlockRows) -> Any:
        if not isinstance(model, LinearRegression):
            return None
        try:
            return np.reshape(model.predict_interval(rows, kind="mean"), (2, -1))
        except ValueError:  # constraints, or no rows to spare for the noise
            return None

    return _Shown(solution.expansion, X, *_target(model, X, y), lambda rows: predict(rows, solution, 1)[0], band)


def _draws(model: Any, sweep: _Sweep, count: int, random_state: Any) -> np.ndarray:
    solution, posterior = model._fitted.solution, model._fitted.posterior
    if not isinstance(posterior, DensePosterior):
        return sweep.curves_of(solution, model.sample_posterior(count, random_state))
    # The draws stay in the scaling, since rounded coefficients of offset powers could not give these curves.
    noise = checks.random_source(random_state).standard_normal((count, len(posterior.scaled_root)))
    return sweep.curves(solution, solution.factors + noise @ posterior.scaled_root / model.noise_precision_**0.5)


def fit(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    column: Any = None,
    draws: int = 0,
    random_state: Any = None,
    label: str | None = None,
    color: Any = None,
    xlim: Any = None,
    ax: Any = None,
) -> Any:
    """The data and the fitted curve, with its 95% band for least squares, or a Bayesian model's at 1, 2 and 3 std.

    With several columns and no `column`, the observed against the predicted target.

    Parameters
    ----------
    model : estimator, or a fit by `ols`
        A fitted model of one target.
    X, y : arrays or data frames
        The rows to show. Many rows are drawn as a density. A fit by `ols` has its own, unless it was loaded.
    column : int or str, optional
        The column for the horizontal axis. The others are held at their medians or commonest levels, and
        the points are then partial residuals: the curve plus each row's residual.
    draws : int, default=0
        How many curves to draw from a Bayesian model's posterior.
    random_state : int or Generator, optional
        The source of the draws.
    label : str, optional
        The fit's name in the legend.
    color : Matplotlib colour, optional
        That of the curve, its bands and its draws. Fits of the same rows on one axes share their points.
    xlim : (float, float), optional
        The range over which to draw the fit. By default that of the data.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes.
    """
    checks.integer("draws", draws, least=0)
    if xlim is not None and not ((xlim := checks.finite_array("xlim", xlim)).shape == (2,) and xlim[0] < xlim[1]):
        raise ValueError(f"xlim must be two numbers, the lower first; got {xlim}.")
    expansion, X, observed, predicted, target, curve_at, band_at = _shown(model, X, y)
    is_bayesian = getattr(model._fitted, "posterior", None) is not None
    has_others = (len(expansion.used_columns) if expansion.needed_names else expansion.n_inputs) > 1
    is_absorbed = isinstance(model, FormulaFit) and bool(model._fitted.predictor.key_names)
    line, band = ("C3", "C0") if color is None else (color, color)
    if draws and not is_bayesian:
        raise ValueError(f"draws needs a posterior, and a {type(model).__name__} has none.")
    if column is None and has_others and not draws:
        ax = axes(ax)
        points(ax, predicted, observed)
        ends = [predicted.min(), predicted.max()] if xlim is None else xlim
        ax.plot(ends, ends, color=line, label=text(label or "perfect fit"))
        ax.set(xlabel=f"predicted {target}", ylabel=target, **({} if xlim is None else {"xlim": xlim}))
        ax.legend(loc="upper left")
        return ax

    sweep = _Sweep(X, column, expansion, xlim)
    mean = curve_at(sweep.rows)
    if has_others or is_absorbed:
        own = sweep if xlim is None else _Sweep(X, column, expansion)
        observed = observed - predicted + np.interp(own.x, own.grid, curve_at(own.rows))
        target = f"partial residual of {target}"
    ax = axes(ax)
    if is_bayesian:
        std = model._mean_and_std(sweep.rows)[1]
        for multiple in (3, 2, 1):
            name = "±1, 2, 3 std" if multiple == 1 and label is None else None
            low, high = mean - multiple * std, mean + multiple * std
            ax.fill_between(sweep.grid, low, high, color=band, alpha=0.16, lw=0, label=name)
    points(ax, sweep.x, observed)
    if (ends := band_at(sweep.rows)) is not None:
        name = None if label else "95% band of the mean"
        ax.fill_between(sweep.grid, *ends, color=band, alpha=0.25, lw=0, label=name, zorder=0.5)
    for k, curve in enumerate(_draws(model, sweep, draws, random_state) if draws else ()):
        name = None if k or label is not None else "posterior draws"
        ax.plot(sweep.grid, curve, color=band, linewidth=0.7, alpha=0.7, label=name)
    ax.plot(sweep.grid, mean, color=line, label=text(label or "fit"))
    ax.set(xlabel=sweep.label, ylabel=target, **({} if xlim is None else {"xlim": xlim}))
    ax.legend(loc="upper left" if mean[: _GRID // 2].max() < mean[_GRID // 2 :].max() else "upper right")
    return ax


def residuals(model: Any, X: Any = None, y: Any = None, *, column: Any = None, ax: Any = None) -> Any:
    """The residuals against the predictions, or against one column.

    Parameters
    ----------
    model, X, y : as in `fit`
        A fitted model of one target, and the rows to show.
    column : int or str, optional
        The column for the horizontal axis.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes.
    """
    expansion, X, observed, predicted, label, _, _ = _shown(model, X, y)
    sweep = None if column is None else _Sweep(X, column, expansion)
    ax = axes(ax)
    points(ax, predicted if sweep is None else sweep.x, observed - predicted)
    ax.axhline(0, color="C3", linewidth=1)
    ax.set(xlabel=f"predicted {label}" if sweep is None else sweep.label, ylabel=f"residual of {label}")
    return ax


def descent(
    model: Any, X: Any, y: Any, *, steps: Any = None, column: Any = None, animate: bool = False, ax: Any = None
) -> Any:
    """The fitted line at successive steps of gradient descent, as a still or an animation.

    Parameters
    ----------
    model : GradientDescentRegressor
        A fitted model.
    X, y : arrays or data frames
        The rows to show.
    steps : sequence of int, optional
        The steps to show. By default a spread from the start to the end, denser early on.
    column : int or str, optional
        The column for the horizontal axis, if there are several. The others are held at their medians.
    animate : bool, default=False
        Show one step per frame. The animation is then `ax.animation`: `ax.animation.save("descent.gif")` writes it.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes.
    """
    solution = fitted(model, "coef_history_", "a GradientDescentRegressor").solution
    observed, _, label = _target(model, X, y)
    if steps is None:
        steps = np.unique(np.rint(np.geomspace(1, model.n_iter_ + 1, 40 if animate else 8)).astype(int)) - 1
    steps = checks.positions("steps", steps, None, model.n_iter_ + 1)
    model._query_rows(X)
    sweep = _Sweep(X, column, solution.expansion)
    curves = sweep.curves_of(solution, np.column_stack([model.intercept_history_[steps], model.coef_history_[steps]]))
    ax = axes(ax)
    points(ax, sweep.x, observed)
    ax.set(xlabel=sweep.label, ylabel=label)
    if not animate:
        for step, curve, color in zip(
            steps, curves, colormaps["viridis"](np.linspace(0.9, 0, len(steps))), strict=True
        ):
            ax.plot(sweep.grid, curve, color=color, label=f"step {step:,}")
        ax.legend(fontsize="small", ncols=2)
        return ax

    [line] = ax.plot(sweep.grid, curves[0], color="C3")
    ax.update_datalim([(sweep.grid[0], curves.min()), (sweep.grid[0], curves.max())])
    ax.autoscale_view()

    def show(frame: int) -> list[Any]:
        line.set_ydata(curves[frame])
        return [line, ax.set_title(f"step {steps[frame]:,}: loss {model.loss_history_[steps[frame]]:.4g}")]

    ax.animation = FuncAnimation(ax.figure, show, frames=len(steps), interval=200)
    return ax


def basis(basis: Any, X: Any, *, column: Any = None, ax: Any = None) -> Any:
    """Each feature of a basis over the range of one column.

    Parameters
    ----------
    basis : basis or estimator
        A basis, or a fitted model whose basis to show.
    X : array or data frame
        Rows that give the range, and the centres if the basis has yet to learn them.
    column : int or str, optional
        The column for the horizontal axis, if there are several. The others are held at their medians.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes.
    """
    if isinstance(basis, Basis):
        expansion = expansion_of(basis, query_rows(X))
    else:
        expansion = fitted(basis, kind="a basis or a gramfit model").solution.expansion
        basis._query_rows(X)
    sweep = _Sweep(X, column, expansion)
    pieces = clean_design_blocks(sweep.rows.whole_block(), expansion, 0, expansion.layout(0).unscaled)
    features = np.concatenate([values[expansion.design_columns[1:]] for values, _, _ in pieces], axis=1)
    ax = axes(ax)
    for name, values in zip(expansion.feature_names, features, strict=True):
        if np.ptp(values):  # the others do not depend on this column
            ax.plot(sweep.grid, values, label=text(name))
    ax.set(xlabel=sweep.label, ylabel="feature value")
    if 0 < len(ax.lines) <= MOST_LEGEND_ENTRIES:
        ax.legend(fontsize="small")
    return ax
