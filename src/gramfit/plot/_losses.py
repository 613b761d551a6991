"""Pictures of losses: against the step, the parameters and the penalty."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._api import checks
from .._core.descent.objective import DescentObjective, Profile
from ._canvas import MOST_LEGEND_ENTRIES, axes, fitted, listed, text

_GRID = 121
_MOST_MARKERS = 200


def loss(models: Any, *, ax: Any = None) -> Any:
    """The loss against the step, for one run of gradient descent or several.

    Parameters
    ----------
    models : GradientDescentRegressor, or a list or dict of them
        Fitted models. A dict's keys label the runs; otherwise their learning rates do.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes.
    """
    labels = list(models) if isinstance(models, Mapping) else None
    runs = listed(models)
    if not runs:
        raise ValueError("There are no runs to plot.")
    for run in runs:
        fitted(run, "loss_history_", "a GradientDescentRegressor")
    ax = axes(ax)
    for k, run in enumerate(runs):
        label = text(labels[k]) if labels else f"learning rate {run.learning_rate_:.3g}"
        ax.plot(run.loss_history_, marker="." if run.n_iter_ < 30 else "", label=label)
    if any(run.loss_history_.any() for run in runs):
        ax.set_yscale("log", nonpositive="mask")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="step" if all(run.batch_size is None for run in runs) else "epoch", ylabel="loss J")
    ax.legend(loc="upper right")
    return ax


def loss_surface(model: Any, parameters: Any = None, *, kind: str = "contour", ax: Any = None) -> Any:
    """The loss `J` against one or two parameters, with the path of gradient descent if the model has one.

    The other parameters stay at their fitted values. The grid comes from the moments, so no row is read.

    Parameters
    ----------
    model : estimator
        A fitted model of one target.
    parameters : str, int or a pair of them, optional
        `"intercept"` or a feature's name; as positions, 0 is the intercept. By default the first two.
    kind : {"contour", "surface"}, default="contour"
        How to draw two parameters. `"surface"` needs 3-D axes.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes.
    """
    solution = fitted(model).solution
    checks.choice("kind", kind, ("contour", "surface"))
    gram = model._fitted.gram_for("loss_surface")
    names = ["intercept", *solution.expansion.feature_names]
    if parameters is None:
        first = 0 if model.fit_intercept and solution.expansion.allows_intercept else 1
        parameters = list(range(first, len(names)))[:2]
    chosen = checks.positions("parameters", parameters, names, len(names))
    if len(chosen) > 2 or (kind == "surface" and len(chosen) < 2):
        raise ValueError(f"parameters must be one or two, and two for a surface; got {len(chosen)}.")
    if kind == "surface" and ax is not None and ax.name != "3d":
        raise ValueError('kind="surface" needs axes made with projection="3d".')

    objective = DescentObjective(solution.expansion, Profile.of_gram(gram), None, True, gram)
    end = solution.coefficients[0]
    level, slope = objective.evaluate(end)
    curvature = objective.curvature[np.ix_(chosen, chosen)]
    end, slope = end[chosen], slope[chosen]

    def loss_at(values: np.ndarray) -> np.ndarray:
        moves = values - end
        return np.maximum(level + moves @ slope + ((moves @ curvature) * moves).sum(axis=-1) / 2, 0.0)

    has_path = hasattr(model, "coef_history_")
    steps = np.column_stack([model.intercept_history_, model.coef_history_])[:, chosen] if has_path else end[None]
    usual = (gram.std[-1] or 1.0) / np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1.0))
    reach = np.maximum(1.25 * np.abs(steps - end).max(axis=0), usual)
    grid = np.stack(np.meshgrid(*np.linspace(end - reach, end + reach, _GRID).T), axis=-1)
    losses = loss_at(grid)

    ax = axes(ax, "3d" if kind == "surface" else None)
    labels = [text(names[k] if k == 0 else f"coefficient of {names[k]}") for k in chosen]
    ax.set(xlabel=labels[0], ylabel=labels[1] if len(chosen) == 2 else "loss J")
    if len(chosen) == 1:
        ax.plot(grid[:, 0], losses, color="C0", label="loss")
    elif kind == "surface":
        ax.plot_surface(grid[..., 0], grid[..., 1], losses, cmap="viridis", alpha=0.55, linewidth=0)
        ax.set_zlabel("loss J")
        ax.set_box_aspect(None, zoom=0.85)
        ax.locator_params(nbins=5)
    else:
        levels = losses.min() + np.ptp(losses) * np.linspace(0.03, 1, 14) ** 3
        contours = ax.contour(grid[..., 0], grid[..., 1], losses, levels, cmap="viridis", linewidths=0.9)
        ax.clabel(contours, levels[3::3], fmt="%.3g", fontsize="x-small")
    track = list(steps.T)
    if len(chosen) == 1 or kind == "surface":
        track.append(loss_at(steps))
    if has_path:
        markers = list(range(min(len(steps), _MOST_MARKERS)))
        ax.plot(*track, color="C3", marker=".", markevery=markers, linewidth=1, zorder=5, label="descent")
    ax.plot(*(values[-1:] for values in track), "k*", markersize=10, zorder=6, label="fit")
    ax.legend(loc="upper right")
    return ax


def path(model: Any, *, ax: Any = None) -> Any:
    """The coefficients, and on a second axis the cross-validated error, against the penalty.

    Parameters
    ----------
    model : RidgeCV, LassoCV or ElasticNetCV
        A fitted model of one target.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes of the coefficients.
    """
    names = fitted(model, "coef_path_", "a RidgeCV, LassoCV or ElasticNetCV").solution.expansion.feature_names
    order = np.argsort(model.alphas_)
    alphas, coefficients = model.alphas_[order], model.coef_path_.reshape(len(order), -1)[order]
    ax = axes(ax)
    largest = np.argsort(-np.abs(coefficients).max(axis=0))[:MOST_LEGEND_ENTRIES]
    lines = [
        ax.plot(alphas, values, label=text(name), **({} if k in largest else {"color": "0.75", "zorder": 1}))[0]
        for k, (name, values) in enumerate(zip(names, coefficients.T, strict=True))
    ]
    chosen = ax.axvline(model.alpha_, color="0.4", linestyle=":", label=f"alpha = {model.alpha_:.3g}")
    ax.set(xscale="log", xlabel="alpha", ylabel="coefficient")
    errors = ax.twinx()
    [error] = errors.plot(alphas, model.mse_path_.mean(axis=1)[order], "k--", label="cross-validated MSE")
    errors.set_ylabel("cross-validated MSE")
    handles = [*(lines[k] for k in sorted(largest)), error, chosen]
    errors.legend(handles=handles, fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=4)
    return ax
