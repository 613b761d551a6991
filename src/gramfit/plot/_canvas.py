"""What the pictures share: axes, labels and points."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps, colors, pyplot

MOST_POINTS = 20_000  # beyond this, points become a density
MOST_LEGEND_ENTRIES = 10
_LEAST_WIDTH = 1e-6  # of a constant's size: an axis this wide about it still has distinct bins
_MOST_PANELS = 60
_BINS = 200
_STEP = 2**18  # rows that are binned at a time


def axes(ax: Any, projection: str | None = None) -> Any:
    return pyplot.figure(layout="constrained").add_subplot(projection=projection) if ax is None else ax


def panel_axes(count: int, ax: Any) -> np.ndarray:
    """The axes for a picture of several panels: the caller's, or a grid in a new figure."""
    if not 0 < count <= _MOST_PANELS:
        raise ValueError(f"This plot has 1 to {_MOST_PANELS} panels, and the fit would give it {count}.")
    if ax is not None:
        if np.size(ax) != count:
            raise ValueError(f"ax must be {count} axes, one for each panel; got {np.size(ax)}.")
        return np.ravel(ax)
    across = count if count <= 3 else math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    figure = pyplot.figure(figsize=(4.2 * across, 3.4 * down), layout="constrained")
    return np.array([figure.add_subplot(down, across, k + 1) for k in range(count)])


def listed(models: Any) -> list[Any]:
    """One model, or a list or dict of them, as a list."""
    if isinstance(models, Mapping):
        return list(models.values())
    return list(models) if isinstance(models, list | tuple) else [models]


def text(name: object) -> str:
    """A name that matplotlib shows as it is: dollar signs start a formula, and a leading _ hides a legend entry."""
    label = str(name).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def require_one_target(count: int) -> None:
    if count > 1:
        raise ValueError(f"This plot shows one target, and the model has {count}.")


def require_no_targets(*given: Any) -> None:
    """Refuse a y or weights beside the fit of a formula, which would not be the ones that are drawn."""
    if any(each is not None for each in given):
        raise TypeError("The fit of a formula takes its target and weights from its data. Pass only that, as X.")


def fitted(model: Any, attribute: str = "_fitted", kind: str = "a gramfit model") -> Any:
    """The model's `Fit`, after checking that it is the kind of model that has `attribute`."""
    fit: Any = model._fitted if hasattr(type(model), "_fitted") else None  # which refuses a model that is not fitted
    if fit is None or not hasattr(model, attribute):
        raise TypeError(f"This plot needs {kind}; got {type(model).__name__}.")
    require_one_target(fit.solution.targets.count)
    return fit


def _edges(values: np.ndarray) -> np.ndarray:
    low, high = float(values.min()), float(values.max())
    margin = 0.0 if high > low else max(abs(low) * _LEAST_WIDTH, 0.5)
    return np.linspace(low - margin, high + margin, _BINS + 1)


def points(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    """Scatter the points, or draw how many fall in each cell if there are too many to tell apart."""
    mark = f"points {len(x)} {x.sum()} {y.sum()} {x @ y}"
    if any(each.get_gid() == mark for each in ax.collections):  # another fit of the same rows has drawn them
        return
    if len(x) <= MOST_POINTS:
        few = len(x) <= 500
        ax.scatter(
            x, y, s=14 if few else 4, color="0.25", alpha=0.9 if few else 0.4, linewidths=0, label="data", gid=mark
        )
        return
    edges = (_edges(x), _edges(y))
    counts = np.zeros(_BINS**2, np.int64)
    for start in range(0, len(x), _STEP):
        across, up = (
            np.minimum(((values[start : start + _STEP] - e[0]) * (_BINS / (e[-1] - e[0]))).astype(int), _BINS - 1)
            for values, e in zip((x, y), edges, strict=True)
        )
        counts += np.bincount(up * _BINS + across, minlength=_BINS**2)
    greys = colors.ListedColormap(colormaps["Greys"](np.linspace(0.2, 0.85, 64)))
    cells = np.ma.masked_equal(counts.reshape(_BINS, _BINS), 0)
    mesh = ax.pcolormesh(*edges, cells, cmap=greys, norm=colors.LogNorm(), rasterized=True, zorder=0, gid=mark)
    ax.figure.colorbar(mesh, ax=ax, label="rows per cell")
