"""Pictures of what a least-squares fit has found: coefficients, event studies, diagnostics and effects."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._api import checks, files
from .._api.ols.shared import FormulaFit
from .._api.ols.table import summaries_of, titled_summaries
from .._core.analysis import margins, residuals
from .._core.analysis.analysis import Analysis
from .._core.basis.terms.periods import Periods
from .._core.inference.distributions import critical_value
from .._core.inference.model_table import chosen
from .._core.inference.summary import Summary, summary_of
from ._canvas import MOST_LEGEND_ENTRIES, axes, listed, panel_axes, points, require_no_targets, require_one_target, text

_MOST_LABELS = 60
_QUANTILES = 400  # in a normal plot, beside the most extreme rows
_EXTREMES = 200
_CURVE_POINTS = 48
_PERIOD = re.compile(r"(.+?)::(.+?)(:[^\d].*)?")  # a column, its level, and whatever multiplies it


def _intervals(summary: Summary, level: float) -> np.ndarray:
    """How far each coefficient's interval reaches below it and above, as `errorbar` takes them."""
    checks.tail_probability(level)
    return np.abs(summary_of(summary._estimate, level, summary._uses_t).conf_int - summary.coef[:, None]).T


def _titled(fits: Any, purpose: str) -> tuple[list[str], list[Summary]]:
    return titled_summaries(fits if isinstance(fits, Mapping) else listed(fits), purpose)


def _offsets(count: int) -> np.ndarray:
    """Where each of some fits is drawn, beside a tick whose neighbours are 1 away."""
    return (np.arange(count) - (count - 1) / 2) * min(0.2, 0.7 / count)


def coefficients(fits: Any, keep: str | Sequence[str] | None = None, *, level: float = 0.95, ax: Any = None) -> Any:
    """The coefficients of one fit or several, with their confidence intervals.

    Parameters
    ----------
    fits : a fit, or a list or dict of them
        Fits by `ols`, summaries or fitted `LinearRegression`s. A dict's keys label them.
    keep : list of str, optional
        The coefficients to show, as in `gramfit.table`. By default all but the intercept.
    level : float, default=0.95
        The confidence level.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes.
    """
    titles, summaries = _titled(fits, "plot.coefficients")
    names = list(dict.fromkeys(name for summary in summaries for name in summary.names))
    if keep is not None:
        names = chosen(names, files.names_in("keep", keep), "keep")
    elif len(names) > 1:
        names = [name for name in names if name != "intercept"]
    reaches = [_intervals(summary, level) for summary in summaries]
    places = {name: k for k, name in enumerate(names)}
    is_labelled = len(names) <= _MOST_LABELS
    ax = axes(ax)
    for title, summary, reach, offset in zip(titles, summaries, reaches, _offsets(len(titles)), strict=True):
        shown = [k for k, name in enumerate(summary.names) if name in places]
        heights = [places[summary.names[k]] + offset for k in shown]
        style = {"markersize": 5, "linewidth": 1.5} if is_labelled else {"markersize": 1.5, "linewidth": 0.3}
        ax.errorbar(summary.coef[shown], heights, xerr=reach[:, shown], fmt="o", label=text(title), **style)
    ax.axvline(0, color="0.4", linewidth=0.8, zorder=0)
    if is_labelled:
        ax.set_yticks(range(len(names)), list(map(text, names)), fontsize=min(10.0, 280 / len(names)))
    ax.set(xlabel=f"coefficient, with its {100 * level:g}% interval", ylim=(len(names) - 0.5, -0.5))
    if len(titles) > 1:
        ax.legend()
    return ax


def _references(model: Any, column: str) -> list[str]:
    """The levels that a model's `i()` of a column leaves out. A summary does not know them."""
    fitted = getattr(model, "_fitted", None)
    if fitted is None:
        return []
    expansion = (fitted.predictor if isinstance(model, FormulaFit) else fitted.solution).expansion
    terms = [term for term in expansion.indicators if isinstance(term, Periods)]
    return [
        str(term.levels[k])
        for term in terms
        if expansion.column_labels[term.columns[0]] == column
        for k in term.dropped
    ]


def _periods(summary: Summary) -> tuple[str, dict[str, int]]:
    """The column of a fit's first `i()`, and the position of each of its levels' coefficients."""
    matches = [(k, match) for k, name in enumerate(summary.names) if (match := _PERIOD.fullmatch(name))]
    if not matches:
        raise ValueError("An event study needs a term such as i(period, treated, ref=-1), and this fit has none.")
    first = matches[0][1].group(1, 3)
    return first[0], {match[2]: k for k, match in matches if match.group(1, 3) == first}


def _places(levels: list[str]) -> dict[str, float] | None:
    """The number that each level is, or None unless all are numbers."""
    try:
        return {level: float(level) for level in levels}
    except ValueError:
        return None


def event_study(fits: Any, *, level: float = 0.95, ax: Any = None) -> Any:
    """The coefficients of a fit's first `i()` against the period, with their intervals, and the references at 0.

    Parameters
    ----------
    fits : a fit, or a list or dict of them
        As in `coefficients`.
    level : float, default=0.95
        The confidence level.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes.
    """
    titles, summaries = _titled(fits, "plot.event_study")
    found = list(map(_periods, summaries))
    reaches = [_intervals(summary, level) for summary in summaries]
    column = found[0][0]
    levels = list(dict.fromkeys(each for _, own in found for each in own))
    left_out = dict.fromkeys(each for model in listed(fits) for each in _references(model, column))
    references = [each for each in left_out if each not in levels]
    ax = axes(ax)
    places = _places(levels + references)
    if places is None:
        places = {each: float(k) for k, each in enumerate(sorted(levels + references))}
        ax.set_xticks(list(places.values()), list(map(text, places)))
    elif all(place.is_integer() for place in places.values()):
        ax.xaxis.get_major_locator().set_params(integer=True)
    shown = np.sort([places[each] for each in levels])
    step = np.diff(shown).min() if len(shown) > 1 else 1.0
    for title, summary, (_, own), reach, offset in zip(
        titles, summaries, found, reaches, _offsets(len(titles)), strict=True
    ):
        x = np.array([places[each] for each in own])
        rows = list(own.values())
        ax.errorbar(x + step * offset, summary.coef[rows], reach[:, rows], fmt="o", markersize=5, label=text(title))
    # A level far from the others, such as -1000, stands for units that are never treated.
    near = [places[each] for each in references if shown[0] - 2 * step <= places[each] <= shown[-1] + 2 * step]
    ax.plot(near, np.zeros(len(near)), "o", color="0.3", markerfacecolor="white", markersize=5, gid="references")
    ax.axhline(0, color="0.4", linewidth=0.8, zorder=0)
    target = summaries[0]._estimate.target
    ax.set(xlabel=text(column), ylabel=text(f"effect on {target}, with its {100 * level:g}% interval"))
    if len(titles) > 1:
        ax.legend()
    return ax


def _analysis(fit: Any, X: Any, y: Any, sample_weight: Any, purpose: str) -> Analysis:
    require_one_target(len(summaries_of(fit, purpose)))
    if isinstance(fit, FormulaFit):
        require_no_targets(y, sample_weight)
        return fit._analysis(X, None)[0]
    if X is None or y is None or isinstance(fit, Summary):
        raise TypeError(f"{purpose} needs a fit by ols, or a LinearRegression with its X and y.")
    return fit._analysis(purpose, (X, y, sample_weight))


def _normal_plot(ax: Any, values: np.ndarray) -> None:
    count, ends = len(values), np.arange(min(_EXTREMES, len(values)))
    ranks = np.unique(np.r_[ends, count - 1 - ends, np.linspace(0, count - 1, _QUANTILES).astype(int)])
    expected = -critical_value((ranks + 0.5) / count)
    points(ax, expected, np.sort(values)[ranks])
    ax.plot(expected[[0, -1]], expected[[0, -1]], color="C3", linewidth=1)


def _trend(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    """The mean of y in bins of x that have about equally many rows."""
    edges = np.unique(np.quantile(x, np.linspace(0, 1, min(30, 2 + math.isqrt(len(x)) // 2))[1:-1]))
    bins = np.searchsorted(edges, x)
    counts, across, up = (np.bincount(bins, own) for own in (None, x, y))
    ax.plot(across[counts > 0] / counts[counts > 0], up[counts > 0] / counts[counts > 0], color="C3", linewidth=1)


def diagnostics(fit: Any, X: Any = None, y: Any = None, sample_weight: Any = None, *, ax: Any = None) -> Any:
    """Four pictures of the residuals: against the fitted values, the normal distribution, their size, and leverage.

    Parameters
    ----------
    fit : a fit by `ols`, or a LinearRegression
        It must have one target. If it has no leverage, as with instruments, the last picture is a histogram.
    X, y, sample_weight : optional
        An estimator's training rows. For a fit by `ols` that was loaded, X is its data.
    ax : four Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    ndarray of shape (2, 2)
        The axes.
    """
    analysis = _analysis(fit, X, y, sample_weight, "plot.diagnostics")
    if not analysis.fit.rss:
        raise ValueError("The fit is exact, so it has no residuals to show.")
    raw, scaled, leverage = residuals.standardized(analysis)
    is_shown = np.isfinite(scaled)
    predicted = (residuals.targets(analysis, 0) - raw)[is_shown]
    raw, scaled = raw[is_shown], scaled[is_shown]
    ax = panel_axes(4, ax).reshape(2, 2)
    (trend, normal), (spread, last) = ax
    label = text(f"fitted {analysis.estimate.target}")
    sizes = np.sqrt(np.abs(scaled))
    for own, values, name in ((trend, raw, "residual"), (spread, sizes, "root of |standardised residual|")):
        points(own, predicted, values)
        _trend(own, predicted, values)
        own.set(xlabel=label, ylabel=name)
    trend.axhline(0, color="0.4", linewidth=0.8, zorder=0)
    _normal_plot(normal, scaled)
    normal.set(xlabel="normal quantile", ylabel="standardised residual")
    if leverage is None:
        last.hist(scaled, min(100, 1 + math.isqrt(len(scaled))), color="0.5")
        last.set(xlabel="standardised residual", ylabel="rows")
    else:
        points(last, leverage[is_shown], scaled)
        last.set(xlabel="leverage", ylabel="standardised residual")
    return ax


def effect(
    fit: Any,
    column: str,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    by: str | None = None,
    level: float = 0.95,
    ax: Any = None,
) -> Any:
    """The mean prediction against one column, with every row set to each of its values, and its confidence band.

    Parameters
    ----------
    fit : a fit by `ols`, or a LinearRegression
        It must have one target.
    column : str
        The column for the horizontal axis: numbers, or a category.
    X, y, sample_weight : optional
        As in `diagnostics`.
    by : str, optional
        Another of the model's columns. There is a curve for each of its levels, or for its ends and its middle.
    level : float, default=0.95
        The confidence level.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes.
    """
    checks.tail_probability(level)
    analysis = _analysis(fit, X, y, sample_weight, "plot.effect")
    values, is_category = margins.values_across(analysis, column, _CURVE_POINTS)
    groups = [None] if by is None else margins.values_across(analysis, by, 3)[0]
    if by == column or len(groups) > MOST_LEGEND_ENTRIES:
        raise ValueError(f"by must be another column, with at most {MOST_LEGEND_ENTRIES} levels.")
    means = margins.means(analysis, None, ({} if by is None else {by: groups}) | {column: values}, False, level)
    curves = np.column_stack([means.coef, means.conf_int]).reshape(len(groups), len(values), 3)
    ax = axes(ax)
    for group, curve, offset in zip(groups, curves, _offsets(len(groups)), strict=True):
        mean, low, high = curve.T
        label = text(f"{group:.4g}" if isinstance(group, float) else group)
        if is_category:
            ax.errorbar(np.arange(len(values)) + offset, mean, [mean - low, high - mean], fmt="o", label=label)
        else:
            [line] = ax.plot(values, mean, label=label)
            ax.fill_between(values, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    if is_category and len(values) <= _MOST_LABELS:
        ax.set_xticks(range(len(values)), list(map(text, values)), rotation=90 if len(values) > 8 else 0)
    target = analysis.estimate.target
    ax.set(xlabel=text(column), ylabel=text(f"mean {target}, with its {100 * level:g}% interval"))
    if by is not None:
        ax.legend(title=text(by))
    return ax
