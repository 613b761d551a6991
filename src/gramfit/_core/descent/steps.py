"""Gradient descent on a `DescentObjective`: the loops, the automatic rate and the tests for stopping."""

import dataclasses
import math

import numpy as np

from ..._errors import DivergenceError
from ..._immutable import immutable
from ..._kernels.codegen.simd import ROW_STEP
from ..._kernels.solve.descent import shuffle, step_batches, step_full_batch
from ..data.block import Block
from ..linalg.rounding import TINY
from ..passes import streaming
from ..passes.schedule import new_tile
from .objective import DescentObjective

_CALL_WORK = 2**27  # multiply-adds between returns to Python, which let Ctrl-C through
_DRAWS = 2**14  # random numbers drawn at a time
_BLOWN_UP = 1e12  # times the loss at the start: where a run that is let diverge stops
_EXPLODED = 1e3  # times the untrained loss: no noise of mini-batches reaches it, so the run has diverged
_PATIENCE = 10  # epochs without a better loss, after which a fixed rate has reached its noise floor
_FULL_BATCH_FLAT = 1e-12  # the residual's correlation with a feature at which descent stops: near float64's limit
_MINI_BATCH_FLAT = 1e-10  # the same for mini-batches, whose steps round more
_LEAST_RATE = 1e-30  # of the first rate: one that must be cut further will never be stable


@immutable
class Run:
    path: np.ndarray  # the parameters after each step or epoch, the start first
    losses: np.ndarray
    rate: float
    has_converged: bool
    divergence: DivergenceError | None = None  # for the caller to raise, or to warn of


def _divergence(rate: float, stable: float) -> DivergenceError:
    return DivergenceError(
        f"Gradient descent diverges at learning_rate={rate:g}. The largest stable rate for these data is {stable:.6g}. "
        'Lower the rate, or use learning_rate="auto" with scale="standard".'
    )


def _instability(objective: DescentObjective, rate: float, goes_on: bool) -> DivergenceError | None:
    if rate * objective.trace > 2 and rate > (stable := 2 / objective.curvature_range[1]):
        if not goes_on:
            raise _divergence(rate, stable)
        return _divergence(rate, stable)
    return None


def _is_flat(slope: np.ndarray, thresholds: np.ndarray) -> bool:
    return bool((np.abs(slope - thresholds[0] * slope[0]) <= thresholds[1]).all())


def descend(
    objective: DescentObjective, start: np.ndarray, rate: float | None, steps: int, tol: float | None, goes_on: bool
) -> Run:
    """Full-batch steps. A rate of None is taken from the curvature. One that is too large raises, unless `goes_on`."""
    if rate is None:
        smallest, largest = objective.curvature_range
        rate = min(2 / (smallest + largest), 1.8 / largest)  # the optimum, kept clear of the edge of stability
    divergence = _instability(objective, rate, goes_on) if objective.has_gram else None
    loss, slope = objective.evaluate(start)
    paths = [start[None]]
    losses = [np.array([loss])]
    has_converged = False
    per_call = max(1, min(4096, _CALL_WORK // len(start) ** 2)) if objective.has_gram and not divergence else 1
    while steps and not has_converged and not (divergence and loss > _BLOWN_UP * losses[0][0]):
        values = np.empty(1 + min(steps, per_call))
        path = np.empty((len(values), len(start)))
        path[0] = paths[-1][-1]
        values[0] = loss
        thresholds = objective.flatness(path[0], _FULL_BATCH_FLAT) if tol is None else np.zeros((0, 0))
        if objective.has_gram:
            taken = step_full_batch(objective.curvature, rate, slope, thresholds, tol or 0.0, path, values)
        else:
            path[1] = path[0] - rate * slope
            taken = 1
        loss, slope = objective.evaluate(path[taken])
        if not loss <= values[0]:  # from the rows the curvature costs many passes, so it waits for this sign
            divergence = _instability(objective, rate, goes_on)
        if divergence and not math.isfinite(loss):
            break
        values[taken] = loss
        paths.append(path[1 : taken + 1].copy())
        losses.append(values[1 : taken + 1].copy())
        steps -= taken
        if tol is None:
            has_converged = _is_flat(slope, objective.flatness(path[taken], _FULL_BATCH_FLAT))
        else:
            has_converged = abs(loss - values[taken - 1]) < tol
    return Run(np.concatenate(paths), np.concatenate(losses), rate, has_converged, divergence)


class Batches:
    """Epochs of mini-batch steps over a block, each in a new random order."""

    def __init__(self, objective: DescentObjective, block: Block, size: int, random: np.random.Generator) -> None:
        self.objective, self.size, self._random = objective, size, random
        order = np.arange(block.n_rows) if block.weights is None else np.flatnonzero(block.weights.column(0))
        self._order = order.astype(np.int64, copy=False)
        self._block, self.n_rows = dataclasses.replace(block, order=self._order), len(order)
        self._scaling = np.zeros((2, objective.layout.width))
        self._scaling[:, objective.expansion.design_columns] = objective.offset, objective.multiplier
        self._scaling[1, -1] = 1.0

    def epoch(self, parameters: np.ndarray, rate: float, slope: np.ndarray | None = None) -> np.ndarray:
        """The parameters after one epoch.

        Given the full `slope` at the start, each batch only estimates how the slope has changed since (SVRG). That
        estimate's noise vanishes at the minimum, so a constant rate converges to it.
        """
        layout, design_columns = self.objective.layout, self.objective.expansion.design_columns
        state = np.zeros((4, layout.width))
        if slope is None:
            state[0, design_columns], state[0, -1] = parameters, -1.0
        else:
            state[1, design_columns] = slope
        for first in range(0, self.n_rows, _DRAWS):
            shuffle(self._order, first, self._random.random(min(_DRAWS, self.n_rows - first)))
        tile = new_tile(layout.n_slots, ROW_STEP)
        mean_weight, per_call = self.objective.profile.weight / self.n_rows, max(1, _CALL_WORK // (16 * layout.width))
        done = 0
        for plan, piece in layout.plans(self._block, layout.unscaled):
            for start in range(0, piece.n_rows, per_call):
                stop, pending = min(start + per_call, piece.n_rows), (done + start) % self.size
                step_batches(tile, plan, start, stop, self._scaling, self.size, pending, rate, mean_weight, state)
            done += piece.n_rows
        if left := done % self.size:
            state[0] -= rate * (state[2] / left if slope is None else (state[2] + left * state[1]) / self.size)
        return state[0, design_columns] if slope is None else parameters + state[0, design_columns]

    def stable_rate(self, row_norm: float) -> float:
        """The largest rate at which batches of rows with this squared norm do not blow up on average."""
        largest = self.objective.curvature_range[1]
        return 2 / (largest + max(row_norm - largest, 0.0) / self.size)

    def largest_row_norm(self) -> float:
        layout, largest = self.objective.layout, 0.0
        for design_columns, weights in streaming.design_blocks(layout, self._block, layout.unscaled):
            norms = (((design_columns.T - self._scaling[0]) * self._scaling[1])[:, :-1] ** 2).sum(axis=1)
            scale = 1.0 if weights is None else weights * self.n_rows / self.objective.profile.weight
            largest = max(largest, float((norms * scale).max()))
        return largest


def descend_at_rate(
    batches: Batches, start: np.ndarray, rate: float, epochs: int, tol: float | None, goes_on: bool
) -> Run:
    """Textbook mini-batch steps at a fixed rate."""
    objective = batches.objective
    divergence = _instability(objective, rate, goes_on)
    path = [start]
    losses = [objective.evaluate(start)[0]]
    has_converged = False
    untrained, best = max(losses[0], objective.evaluate(0 * start)[0]), 0
    while len(path) <= epochs and not has_converged:
        with np.errstate(over="ignore", invalid="ignore"):
            path.append(batches.epoch(path[-1], rate))
            loss, slope = objective.evaluate(path[-1])
        if not loss <= _EXPLODED * untrained:
            divergence = divergence or _divergence(rate, batches.stable_rate(batches.largest_row_norm()))
            if math.isfinite(loss):
                losses.append(loss)
            return Run(np.array(path[: len(losses)]), np.array(losses), rate, False, divergence)
        best = len(losses) if loss < losses[best] else best
        if tol is None:
            has_converged = len(losses) - best >= _PATIENCE or _is_flat(
                slope, objective.flatness(path[-1], _MINI_BATCH_FLAT)
            )
        else:
            has_converged = abs(loss - losses[-1]) < tol
        losses.append(loss)
    # Just past the stable rate the loss lurches instead of exploding, and the run may stop far above where it began.
    if losses[-1] > 2 * untrained and rate > (stable := batches.stable_rate(batches.largest_row_norm())):
        divergence = _divergence(rate, stable)
    return Run(np.array(path), np.array(losses), rate, has_converged, divergence)


def descend_automatically(batches: Batches, start: np.ndarray, epochs: int, tol: float | None) -> Run:
    """Variance-reduced mini-batch steps. An epoch that raises the loss is taken again at half the rate."""
    objective = batches.objective
    # On many rows a small rate still crosses the flattest direction several times an epoch, and adds little noise.
    unhurried = 8 * batches.size / (batches.n_rows * objective.curvature_range[0] or TINY)
    rate = most = min(batches.stable_rate(2 * objective.trace) / 2, unhurried)
    loss, slope = objective.evaluate(start)
    path, losses, has_converged = [start], [loss], False
    while len(path) <= epochs and not has_converged:
        with np.errstate(over="ignore", invalid="ignore"):
            parameters = batches.epoch(path[-1], rate, slope)
            loss, new_slope = objective.evaluate(parameters)
            change = (parameters - path[-1]) @ (slope + new_slope) / 2  # exact, where two losses would cancel
        if not (change <= 0 and math.isfinite(loss)):
            if rate < _LEAST_RATE * most:
                break
            rate /= 2
            continue
        path.append(parameters)
        losses.append(loss)
        slope, rate = new_slope, min(most, 1.25 * rate)
        has_converged = (
            _is_flat(slope, objective.flatness(parameters, _MINI_BATCH_FLAT)) if tol is None else -change < tol
        )
    return Run(np.array(path), np.array(losses), rate, has_converged)
