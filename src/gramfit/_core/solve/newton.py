"""Newton's method for minus twice a log-likelihood, safe far from the optimum and where that lies at infinity."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from ..linalg.rounding import TINY

_MOST_STEPS = 200
_ROUGH_STEPS = 7  # with an approximate Hessian, which is cheap but converges only linearly
_GOAL = 1e-11  # of the decrement, which is the square of the distance to the optimum in standard errors
_ENOUGH = 1e-6  # the same, where rounding stops the steps short of the goal
_DIFFERENCE = 1e-6  # of a parameter's scale: the gradient's rounding and its curvature then cost six digits alike
_HALVINGS = 25
_SADDLE = 1e-4  # a curvature below minus this, over a step of the parameters' scales, is not rounding


class SearchPoint(Protocol):
    parameters: np.ndarray
    value: float  # infinite if it cannot be computed, and then nothing else is read
    rounding: float  # of the value

    @property
    def gradient(self) -> np.ndarray: ...

    @property
    def hessian(self) -> np.ndarray: ...

    @property
    def scales(self) -> np.ndarray:
        """For each parameter, the longest step that a quadratic model can be trusted for."""


P = TypeVar("P", bound=SearchPoint)


class Objective(Protocol[P]):
    @property
    def has_exact_hessian(self) -> bool: ...

    def at(self, parameters: np.ndarray) -> P: ...

    def moved(self, point: P, step: np.ndarray) -> P:
        """The point after a step, with its parameters in their usual form."""


class Minimum(NamedTuple, Generic[P]):
    point: P
    has_converged: bool


def neighbour(objective: Objective[P], point: P, number: int) -> tuple[P, float] | None:
    """The point a small step away in one parameter, and that step. It is None if the point cannot be computed."""
    parameters, step = point.parameters.copy(), _DIFFERENCE * point.scales[number]
    parameters[number] += step
    near = objective.at(parameters)
    return (near, step) if math.isfinite(near.value) else None


def _hessian_by_differences(objective: Objective[P], point: P) -> np.ndarray | None:
    hessian = np.empty((len(point.parameters),) * 2)
    for number in range(len(hessian)):
        if (found := neighbour(objective, point, number)) is None:
            return None
        near, step = found
        hessian[number] = (near.gradient - point.gradient) / step
    return (hessian + hessian.T) / 2


def _step(gradient: np.ndarray, hessian: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, float]:
    """A step downhill, at most one scale long in each principal direction, and the gain that it promises."""
    curvatures, directions = np.linalg.eigh(hessian * scales * scales[:, None])
    slopes = gradient * scales @ directions
    lengths = -slopes / np.maximum(np.maximum(np.abs(curvatures), np.abs(slopes)), TINY)
    gain = float(-slopes @ lengths)
    if curvatures[0] < -_SADDLE and gain < -curvatures[0] / 4:
        lengths[0], gain = (-0.5 if slopes[0] > 0 else 0.5), gain - curvatures[0] / 4
    return directions @ lengths * scales, gain


def minimize(
    objective: Objective[P], point: P, on_step: Callable[[int], None] = lambda _: None, goal: float = _GOAL
) -> Minimum[P]:
    """A local minimum from this start. It has converged if the gradient vanishes and no direction curves downwards."""
    count, gain = len(point.parameters), 0.0
    for number in range(_MOST_STEPS if count else 0):
        is_rough = number < _ROUGH_STEPS or objective.has_exact_hessian
        hessian = point.hessian if is_rough else _hessian_by_differences(objective, point)
        if hessian is None:  # rounding decides what can be computed here, so it would decide the optimum too
            return Minimum(point, False)
        step, gain = _step(point.gradient, hessian, point.scales)
        if gain < goal:
            break
        for _ in range(_HALVINGS):
            if (trial := objective.moved(point, step)).value <= point.value + point.rounding:
                break
            step /= 2
        else:
            break
        is_stuck = trial.value > point.value - point.rounding and number > 2 * _ROUGH_STEPS and gain < _ENOUGH
        point = trial
        on_step(number + 1)
        if is_stuck:
            break
    return Minimum(point, gain < _ENOUGH)
