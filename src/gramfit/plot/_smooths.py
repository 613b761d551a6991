"""Pictures of smooths and of random effects."""

import math
from typing import Any

import numpy as np

from .._api import checks
from .._api.mixed.result import MixedFit
from .._core.basis.expansion import Expansion
from .._core.basis.terms.expression import FIRST_COLUMN
from .._core.basis.terms.smooth import SmoothMargin
from .._core.basis.terms.splines import Splines
from .._core.data.block import Block, Columns
from .._core.data.double_double import DoubleDouble
from .._core.inference.distributions import critical_value
from .._core.smooth.blocks import SmoothBlock, smooth_blocks
from ._canvas import panel_axes, text

_GRID, _SURFACE_GRID = 200, 60
_RUG = 2_000  # rows
_MOST_LABELS = 40
_MOST_LEVELS = 2_000


def _posterior(model: Any) -> tuple[Expansion, np.ndarray, np.ndarray]:
    """A model's expansion, and by design column its coefficients and the root of their covariance."""
    if isinstance(model, MixedFit):
        predictor = model._fitted.predictor
        both = DoubleDouble.join([predictor.factors.T, predictor.whitening], axis=1)
        raw = predictor.scaling.unscale_coefficients(predictor.expansion.layout(0), both).rounded
        return predictor.expansion, raw[:, 0], raw[:, 1:]
    if not hasattr(type(model), "smooths_"):
        raise TypeError(f"This plot needs a fit by gam, or an AdditiveRegression; got {type(model).__name__}.")
    solution, root = model._fitted.solution, model._fitted.posterior.root / model.noise_precision_**0.5
    raw = np.zeros((solution.expansion.layout(0).size, 1 + root.shape[1]))
    raw[solution.expansion.design_columns] = np.column_stack([solution.coefficients[0], root])
    return solution.expansion, raw[:, 0], raw[:, 1:]


def _b_splines(margin: SmoothMargin, values: np.ndarray) -> np.ndarray:
    return Splines((0,), FIRST_COLUMN, None, margin.knots).derive(Columns([values]))


def _grid(margin: SmoothMargin, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Even steps over a margin's knots, and its B-splines there."""
    steps = np.linspace(margin.knots[0], margin.knots[-1], count)
    return steps + (margin.origin or 0.0), _b_splines(margin, steps)


def _sample(model: Any) -> list[Block]:
    """Some of the fitted rows, if the model has them."""
    if getattr(model, "_source", None) is None:
        return []
    panel = model._rows(None)[0].solved.panel
    step = math.ceil(panel.n_rows / _RUG)
    picks = (Block(block.inputs, None, None, 0, np.arange(0, block.n_rows, step)) for block in panel.blocks())
    return [block.gathered() for block in picks]


def _marks(block: SmoothBlock, sample: list[Block]) -> list[np.ndarray]:
    """Each margin's values at the rows of the sample. Without a sample, the knots of a smooth of one column."""
    if not sample:
        first = block.margins[0]
        return [np.array(first.knots) + (first.origin or 0.0)] if len(block.margins) == 1 else []
    return [np.concatenate([own.values(rows.inputs) for rows in sample]) + (own.origin or 0.0) for own in block.margins]


def smooths(fit: Any, *, level: float = 0.95, ax: Any = None) -> Any:
    """Each smooth of one column with its band and a rug, and each of two columns as contours.

    Parameters
    ----------
    fit : a fit by `gam`, or an AdditiveRegression
        If it has no rows, the rug shows the knots, which are quantiles of them. Further margins are held at their
        middle knot.
    level : float, default=0.95
        The probability of the bands.
    ax : Axes, one for each smooth, optional
        Where to draw. By default a new figure.

    Returns
    -------
    ndarray of Axes
        One for each smooth.
    """
    multiple = critical_value(checks.tail_probability(level))
    expansion, coefficients, root = _posterior(fit)
    blocks = smooth_blocks(expansion)
    sample = _sample(fit)
    figures = fit.smooths if isinstance(fit, MixedFit) else fit.smooths_
    panels = panel_axes(len(blocks), ax)
    for block, panel in zip(blocks, panels, strict=True):
        labels = [text(margin.subject_among(expansion.column_labels)) for margin in block.margins]
        title = text(f"{block.name}, edf {figures[block.name].edf:.1f}")
        marks = _marks(block, sample)
        if len(block.margins) == 1:
            x, design = _grid(block.margins[0], _GRID)
            curve = coefficients[block.columns] @ design
            half = multiple * np.linalg.norm(root[block.columns].T @ design, axis=0)
            panel.plot(x, curve, color="C0")
            panel.fill_between(x, curve - half, curve + half, color="C0", alpha=0.2, linewidth=0)
            heights = np.full(len(marks[0]), 0.02)
            panel.plot(marks[0], heights, "|", color="0.3", alpha=0.4, transform=panel.get_xaxis_transform())
            panel.set(xlabel=labels[0], ylabel=title)
            continue
        table = coefficients[block.columns].reshape([margin.size for margin in block.margins])
        for margin in block.margins[:1:-1]:
            middle = np.array([margin.knots[len(margin.knots) // 2]])
            table = table @ _b_splines(margin, middle)[:, 0]
        (x, across), (y, up) = (_grid(margin, _SURFACE_GRID) for margin in block.margins[:2])
        panel.clabel(panel.contour(x, y, up.T @ table.T @ across, 12, cmap="viridis", linewidths=1), fontsize="x-small")
        if marks:
            panel.plot(marks[0], marks[1], ".", color="0.3", markersize=1.5, alpha=0.5)
        panel.set(xlabel=labels[0], ylabel=labels[1], title=title)
    return panels


def random_effects(fit: Any, factor: str | None = None, *, level: float = 0.95, ax: Any = None) -> Any:
    """The predicted effects of a random factor's levels, sorted by the first of them, with their intervals.

    Parameters
    ----------
    fit : a fit by `lmm`
        Of more than 2,000 levels, that many at even ranks are shown.
    factor : str, optional
        Which factor. By default the first.
    level : float, default=0.95
        The probability of the intervals.
    ax : Axes, one for each of the factor's effects, optional
        Where to draw. By default a new figure.

    Returns
    -------
    ndarray of Axes
        One for each effect, such as the intercept and a slope.
    """
    if not isinstance(fit, MixedFit) or not fit.random:
        raise TypeError("This plot needs a fit with random effects.")
    name = next(iter(fit.random)) if factor is None else factor
    multiple = critical_value(checks.tail_probability(level))
    own = fit.random[name]
    keys = list(own.effects)
    effects = np.array(list(own.effects.values()))
    errors = np.array(list(own.std_err.values()))
    order = np.argsort(effects[:, 0])[np.linspace(0, len(keys) - 1, min(len(keys), _MOST_LEVELS)).round().astype(int)]
    is_labelled = len(order) <= _MOST_LABELS
    style = {"markersize": 4, "linewidth": 1} if is_labelled else {"markersize": 1, "linewidth": 0.2, "ecolor": "0.7"}
    panels = panel_axes(len(own.names), ax)
    for k, panel in enumerate(panels):
        panel.errorbar(effects[order, k], range(len(order)), xerr=multiple * errors[order, k], fmt="o", **style)
        panel.axvline(0, color="0.4", linewidth=0.8)
        labels = [text(keys[each]) for each in order] if is_labelled and not k else []
        panel.set_yticks(range(len(labels)), labels, fontsize=min(9.0, 190 / len(order)))
        panel.set(xlabel=text(f"effect on {own.names[k]}"), ylabel="" if k else text(name))
    return panels
