"""Cross-validated ridge errors for far more features than rows, from the rows themselves."""

from collections.abc import Iterable

import numpy as np

from ..data.block import Block
from ..passes.streaming import slot_blocks
from .dual import Dual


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


def leave_one_out(dual: Dual, alphas: np.ndarray) -> np.ndarray:
    """The weighted mean squared error of each row's prediction by the others, (targets, penalties).

    Residuals and `1 - leverage` are both summed over the directions that the fit leaves, so neither cancels.
    """
    space, vectors, outcomes = dual.row_space
    vectors = np.column_stack([vectors, np.linalg.qr(vectors, mode="complete")[0][:, vectors.shape[1] :]])
    values = dual.spectrum.values
    kept = np.ones((len(alphas), len(vectors)))
    kept[:, : len(values)] = alphas[:, None] / (values**2 + alphas[:, None])
    rows = space @ vectors
    residuals = rows @ (kept[:, :, None] * (vectors.T @ outcomes))
    slack = kept @ rows.T**2
    if not (rows**2).sum(axis=1).min() > 1e-16 or not alphas.all():
        raise ValueError(
            "Leave-one-out on wide data needs penalties above 0, and no row that alone decides an unpenalised "
            "coefficient. Pass an integer cv instead."
        )
    return ((residuals / slack[:, :, None]) ** 2).sum(axis=1).T / dual.weight
