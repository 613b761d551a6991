"""The Gram of some columns once the absorbed effects are taken out of each.

Errors in the effects are orthogonal to the true remainders, so they spoil the Gram only by their square. Each pass
measures them from the remainders' level sums, and another layer of effects follows until they no longer matter.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._kernels.absorb.quads import in_quads
from ..basis.faults import overflow
from ..data.pair import Pair
from .levels import LevelSystem
from .ordered import Ordered
from .passes import Columns

_ENOUGH = 1e-17  # of a column's margin: robust errors, which feel the root of it, then have eight digits
_PROMISED = 1e-11  # the same for the coefficients, with any energy that weak links may hide
_MOST_LAYERS = 5


@dataclass(frozen=True, eq=False)
class Within:
    gram: Pair
    floors: np.ndarray  # the norm of each column's rounding in the input
    error: float = 0.0  # what the effects' errors may do to the standardised coefficients
    system: LevelSystem | None = None
    squares: np.ndarray | None = None  # each column's sum of squares about its mean, before the effects


def _first_pass(columns: Columns, sizes: list[int], is_centered: np.ndarray) -> tuple[Pair, list[np.ndarray]]:
    """It also sets the frame. Gains take two more passes, so only extreme units get them."""
    columns.to_center = is_centered
    gram, sums = columns.sums(sizes, only_diagonal=bool(sizes))
    squares = gram.rounded.diagonal()
    if ((squares > 1e-60) & (squares < 1e60)).all():
        return gram, sums
    largest = columns.largest()
    if not np.isfinite(largest).all():
        raise overflow("A feature")
    if not largest[~((squares > 1e-60) & (squares < 1e60))].any():
        return gram, sums
    columns.frame[1] = np.ldexp(1.0, np.clip(-np.frexp(largest)[1], -1000, 1000))
    return columns.sums(sizes, only_diagonal=bool(sizes))


def _floors(columns: Columns, squares: np.ndarray) -> np.ndarray:
    weight = columns.weights.sum() if len(columns.weights) else columns.codes.shape[1]
    return columns.precision * (np.sqrt(squares) + abs(columns.frame[0] * columns.frame[1]) * np.sqrt(weight))


def plain(columns: Columns, has_intercept: bool) -> Within:
    """With no factors. Column 0 is the constant."""
    gram, _ = _first_pass(columns, [], has_intercept & (np.arange(columns.count) > 0))
    return Within(gram, _floors(columns, gram.rounded.diagonal()))


def absorbed(
    columns: Columns, sizes: list[int], features: list[int], targets: list[int], on_step: Callable[[int], None]
) -> Within:
    """It leaves the effects in `columns.layers`."""
    system, count = LevelSystem(columns.codes, sizes, columns.weights, columns.n_threads), columns.count
    gram, sums = _first_pass(columns, sizes, np.ones(count, bool))
    squares = gram.rounded.diagonal().copy()
    floors = _floors(columns, squares) + 2e-15 * np.sqrt(squares)
    goal, fewest = np.ones(in_quads(count)), int(np.argmin(sizes))
    goal[:count] = 1e-20 * squares
    squares = np.maximum(squares - sums[fewest].sum(axis=0)[:count] ** 2 / system.totals[fewest].sum(), 0.0)
    # A link of strength s between two sets of levels shows only s of its energy, which is at most s of the column's.
    weakest = min(1.0, columns.weights.min(initial=1.0)) / columns.codes.shape[1]
    for _ in range(_MOST_LAYERS):
        goal[:count] += 1e-290  # a constant column has none
        left = np.pad(gram.rounded.diagonal(), (0, len(goal) - count))
        columns.layers.append(system.solve(sums, goal, left, on_step))
        del sums
        gram, sums = columns.sums(sizes)
        ordered, energy = Ordered(gram, floors, features), system.energy(sums)[:count]
        margins, least = ordered.margins(targets), 1e-28 * gram.rounded.diagonal()  # the sums' own rounding
        with np.errstate(over="ignore"):
            hidden = np.maximum(weakest * _PROMISED * margins, (_PROMISED * margins) ** 2 / (squares + 1e-290))
        enough = np.minimum(_ENOUGH * margins, hidden)
        if not system.has_converged or (energy <= np.maximum(enough, least)).all():
            break
        goal[:count] = np.maximum(1e-3 * enough, np.maximum(least / 10, 1e-20 * energy))
    margins, left = ordered.margins(), gram.rounded.diagonal()
    margins[targets] = np.where(left > floors**2, left, np.inf)[targets]
    most = np.minimum(energy / max(weakest, 1e-100), np.sqrt(energy * np.maximum(squares, left)))
    return Within(gram, floors, float((most / margins).max()), system, squares)
