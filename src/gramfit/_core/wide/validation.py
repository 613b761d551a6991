"""Ridge's held-out errors from the decomposition of the rows, with first-order bounds on what rounding has added."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..data.block import Block
from ..passes.clean import clean_design_blocks
from ..passes.folds import Part, blocks_of
from ..passes.rows import Rows
from ..selection.folds import HeldOutErrors
from ..solve.penalty import Penalty
from ..survey.spread import Spread
from .declined import Declined
from .dual import ROUNDING, Dual

_LEAST_SHARE = 1e-16  # of a row, that the unpenalised features must leave


def _disturbance(dual: Dual, alphas: np.ndarray) -> tuple[float, np.ndarray]:
    """The norm of what rounding does to the rows, and the least eigenvalue of their Gram at each penalty."""
    size, least, rounding = dual.extremes()
    if len(dual.expansion.layout(0).products):  # they are rounded before they are centred
        size = max(size, np.linalg.norm(dual.sizes * dual.inverse_roots) * np.sqrt(dual.weight))
    return rounding * size, least**2 + alphas[:, None]


def _bounded(errors: np.ndarray, noises: np.ndarray, change: np.ndarray | float = 0.0) -> HeldOutErrors:
    """Mean squared `errors`, given as (penalties, targets), with their bounds.

    Rounding has added terms of mean square `noises` to the residuals, and has scaled them by up to `1 + change`.
    """
    return HeldOutErrors(errors.T, (2 * (np.sqrt(errors) * np.sqrt(noises) + change * errors) + noises).T)


@np.errstate(over="ignore", divide="ignore", invalid="ignore")
def leave_one_out(dual: Dual, alphas: np.ndarray) -> tuple[HeldOutErrors, np.ndarray]:
    """The errors of each row's prediction by the others, and its residuals as (penalties, rows, targets).

    Each residual is times the root of its row's weight. All are summed over the directions that the fit leaves, so
    none cancels.
    """
    space, vectors, outcomes = dual.row_space
    vectors = np.column_stack([vectors, np.linalg.qr(vectors, mode="complete")[0][:, vectors.shape[1] :]])
    values, rows, shares = dual.spectrum.values, space @ vectors, vectors.T @ outcomes
    if not (rows**2).sum(axis=1).min() > _LEAST_SHARE or not alphas.all():
        raise Declined(
            "Leave-one-out on wide data needs penalties above 0, and no row that alone decides an unpenalised "
            "coefficient. Pass an integer cv instead."
        )
    kept = np.ones((len(alphas), len(vectors)))
    kept[:, : len(values)] = alphas[:, None] / (values**2 + alphas[:, None])
    slack = kept @ rows.T**2  # 1 - leverage
    residuals = rows @ (kept[:, :, None] * shares) / slack[:, :, None]
    disturbance, smallest = _disturbance(dual, alphas)
    change = ROUNDING / np.linalg.norm(space, axis=1).min() + disturbance / np.sqrt(smallest)  # of the Gram's inverse
    from_targets = ROUNDING**2 * (outcomes**2).sum(axis=0) * alphas[:, None] / smallest
    noises = (change**2 * (kept @ shares**2) + from_targets) * (1 / slack).sum(axis=1)[:, None]
    return _bounded((residuals**2).sum(axis=1) / dual.weight, noises / dual.weight, change), residuals


def fold_errors(
    rows: Rows,
    whole: Dual,
    fit_intercept: bool,
    penalty: Penalty,
    pairs: Iterable[tuple[Part, Part]],
    alphas: np.ndarray,
) -> Iterator[tuple[HeldOutErrors, np.ndarray]]:
    """For each split in which both sides have weight, the errors on its test rows and the targets' variances there."""
    for pair in pairs:
        train, test = (list(blocks_of(rows.blocks(), part)) for part in pair)
        if all(any(block.sample(1).n_rows for block in blocks) for blocks in (train, test)):
            count, model = sum(block.n_rows for block in train), (whole.expansion, rows.targets, fit_intercept, penalty)
            dual = Dual(train, count, *model, is_exact=bool(alphas.all()))
            errors, variances, weight = _held_out(dual, alphas, test)
            with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
                found = _bounded(errors.T, _noises(dual, whole, fit_intercept, alphas) * (1 / weight + 1 / dual.weight))
            yield found, variances


def _noises(dual: Dual, whole: Dual, fit_intercept: bool, alphas: np.ndarray) -> np.ndarray:
    """The most that rounding adds to a fold's predictions, squared and summed over all rows: (penalties, targets)."""
    spectrum, outcomes = dual.spectrum, dual.row_space[2]
    disturbance, smallest = _disturbance(dual, alphas)
    gains = 1 / (spectrum.values**2 + alphas[:, None]) ** 2
    # The squared norms of the coefficients, of the rows' dual weights, and of the error in the coefficients.
    slopes = gains * spectrum.values**2 @ spectrum.shares**2
    multipliers = gains @ spectrum.shares**2 + spectrum.rest / smallest**2
    moves = disturbance**2 * (multipliers + slopes / smallest) + ROUNDING**2 * (outcomes**2).sum(axis=0) / smallest
    is_shifted = fit_intercept and not len(dual.expansion.layout(0).products)
    spread = (((whole.std if is_shifted else whole.sizes) * dual.inverse_roots) ** 2).sum()
    from_targets = len(whole.std) * (ROUNDING / 4 * whole.target_sizes) ** 2
    return (spread * (moves + ROUNDING**2 * slopes) + from_targets) * whole.weight


def _held_out(dual: Dual, alphas: np.ndarray, blocks: Iterable[Block]) -> tuple[np.ndarray, np.ndarray, float]:
    """On some other rows: the mean squared errors (targets, penalties), the targets' variances, and the weight."""
    base = dual.level.rounded  # predictions about it keep their digits, however far y is from 0
    solutions = [dual.solution(alpha, base=base) for alpha in alphas]
    layout = dual.expansion.layout(dual.targets.count)
    factors = np.array([each.factors for each in solutions])
    scaling = layout.unscaled.changed(np.s_[layout.size :], shift=base)
    scaling = scaling.changed(np.s_[: layout.size], shift=solutions[0].scaling.shift, gain=solutions[0].scaling.gain)
    squares = np.zeros((dual.targets.count, len(alphas)))
    spread = Spread()
    for block in blocks:
        for design_columns, weights, _ in clean_design_blocks(block, dual.expansion, dual.targets.count, scaling):
            targets = design_columns[layout.size :]
            squares += ((factors @ design_columns[: layout.size] - targets) ** 2 @ weights).T
            spread = spread.joined(Spread.of(targets, weights))
    return squares / spread.weight, spread.squares / spread.weight, spread.weight
