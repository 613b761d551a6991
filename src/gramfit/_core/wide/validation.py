"""Cross-validated ridge errors for far more features than rows, from the rows themselves."""

from collections.abc import Iterable

import numpy as np

from ..data.block import Block
from ..passes.rows import Rows
from ..passes.streaming import slot_blocks
from ..passes.sums import Sums
from ..solve.prior import Prior
from .dual import GRAM_CONDITION, Dual, can_stand_in

_ROUNDING = 2.0**-50  # of a decomposition, against the size of what it decomposes
_LEAST_SHARE = 1e-16  # of a row, that the unpenalised features must leave


def held_out_errors(dual: Dual, alphas: np.ndarray, blocks: Iterable[Block]) -> np.ndarray:
    """The weighted mean squared error on some other rows, (targets, penalties)."""
    solutions = [dual.solution(alpha) for alpha in alphas]
    layout = dual.expansion.layout(dual.targets.count)
    factors, frame = np.array([each.factors for each in solutions]), layout.raw_frame.copy()
    frame[:, : layout.size] = solutions[0].frame
    squares, total = np.zeros((dual.targets.count, len(alphas))), 0.0
    for block in blocks:
        for slots, weights in slot_blocks(layout, block, frame):
            weights = np.ones(slots.shape[1]) if weights is None else weights
            slots, weights = slots[:, weights != 0], weights[weights != 0]
            squares += ((factors @ slots[: layout.size] - slots[layout.size :]) ** 2 @ weights).T
            total += weights.sum()
    return squares / total


def _left_out(dual: Dual, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """For each penalty: each row's residuals and `1 - leverage`, and each target's penalised sum of squares.

    All are summed over the directions that the fit leaves, so none cancels. None if a row is left nothing.
    """
    space, vectors, outcomes = dual.row_space
    vectors = np.column_stack([vectors, np.linalg.qr(vectors, mode="complete")[0][:, vectors.shape[1] :]])
    values, rows, shares = dual.spectrum.values, space @ vectors, vectors.T @ outcomes
    if not (rows**2).sum(axis=1).min() > _LEAST_SHARE or not alphas.all():
        return None
    kept = np.ones((len(alphas), len(vectors)))
    kept[:, : len(values)] = alphas[:, None] / (values**2 + alphas[:, None])
    return rows @ (kept[:, :, None] * shares), kept @ rows.T**2, kept @ shares**2


def leave_one_out(dual: Dual, alphas: np.ndarray) -> np.ndarray:
    """The weighted mean squared error of each row's prediction by the others, (targets, penalties)."""
    if (found := _left_out(dual, alphas)) is None:
        raise ValueError(
            "Leave-one-out on wide data needs penalties above 0, and no row that alone decides an unpenalised "
            "coefficient. Pass an integer cv instead."
        )
    residuals, slack, _ = found
    return ((residuals / slack[:, :, None]) ** 2).sum(axis=1).T / dual.weight


def bounded_leave_one_out(
    rows: Rows, sums: Sums, fit_intercept: bool, prior: Prior, alphas: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """`leave_one_out`, and what rounding may have added to it. None where that is not known."""
    roots, slots = prior.roots(sums)[1:], sums.expansion.slots[1:]
    if not (roots.all() and can_stand_in(rows, sums)) or prior.factor[0] or prior.mean.any():
        return None
    dual = Dual(rows.blocks(), rows.n_rows, sums.expansion, rows.targets, fit_intercept, prior, is_exact=True)
    if (found := _left_out(dual, alphas)) is None:
        return None
    (residuals, slack, losses), values, (space, _, outcomes) = found, dual.spectrum.values, dual.row_space
    size, least = values.max(initial=0.0), values.min() if 0 < len(values) == space.shape[1] else 0.0
    squaring = size / least if size < GRAM_CONDITION * least else 1.0
    if len(sums.layout.products):  # they are rounded before they are centred
        size = max(size, np.linalg.norm(sums.mean.rounded[slots] / roots) * np.sqrt(sums.weight))
    with np.errstate(all="ignore"):
        smallest, least_share = least**2 + alphas[:, None], (space**2).sum(axis=1).min()
        change = _ROUNDING * (least_share**-0.5 + squaring * size / np.sqrt(smallest))  # of the inverse, in its norm
        from_targets = _ROUNDING**2 * (outcomes**2).sum(axis=0) * alphas[:, None] / smallest
        noises = (change**2 * losses + from_targets) * (1 / slack).sum(axis=1)[:, None]
        squares = ((residuals / slack[:, :, None]) ** 2).sum(axis=1)
        doubts = 2 * (np.sqrt(squares) * np.sqrt(noises) + change * squares) + noises
    return squares.T / dual.weight, doubts.T / dual.weight
