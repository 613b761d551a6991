"""The log evidence of a Gaussian linear model, and the precisions that maximise it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..basis.faults import require_in_range
from .fit import Deferred
from .newton import minimize
from .spectrum import Spectrum

_GRID_STEP = 0.25  # in the log of the ratio; the evidence has no feature narrower than about 1
_BEYOND = 28.0  # this far past the largest value, in the log, a penalty leaves nothing of the coefficients
_LEAST_SHARE = 2.0**-106  # of the total sum of squares: the rounding of a float64 target leaves as much
_LEAST_RSS = 1e-200  # it keeps the noise precision of a constant target finite
_LEAST_DF = 1e-9  # residual degrees of freedom: fewer are the rounding of the weights' sum
_MOST_LOG = 600.0  # of the ratio of the precisions, whose exponential must stay finite
_FLAT = 1e-13  # a slope of the log evidence that is only rounding, and brackets no peak
_GOAL = 1e-15  # of Newton's decrement: one more step then places the peak as closely as float64 slopes can
_NEARBY = np.array([0.0, -1e-4, 1e-4])  # in the log of the ratio: slopes there give the curvature to eight digits


@dataclass(frozen=True)
class Precisions:
    prior: float
    noise: float
    log_evidence: float | Deferred

    @property
    def alpha(self) -> float:
        """The ridge penalty whose fit is the posterior mean."""
        return self.prior / self.noise

    def results(self) -> dict[str, Any]:
        return {"prior_precision": self.prior, "noise_precision": self.noise, "log_evidence": self.log_evidence}


class _Point(NamedTuple):
    parameters: np.ndarray
    value: float
    rounding: float
    gradient: np.ndarray
    hessian: np.ndarray
    scales: np.ndarray


@dataclass(frozen=True)
class _OneBlock:
    """The marginal likelihood of one penalty, which its spectrum gives without a factorisation, for `minimize`."""

    profile: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

    has_exact_hessian = True

    def at(self, parameters: np.ndarray) -> Any:
        values, slopes, _ = self.profile(parameters + _NEARBY)
        curvature = np.array([[2 * (slopes[1] - slopes[2]) / (_NEARBY[2] - _NEARBY[1])]])
        rounding = _FLAT * (1 + abs(values[0]))
        return _Point(parameters, -2 * values[0], rounding, -2 * slopes[:1], curvature, np.array([_GRID_STEP]))

    def moved(self, point: Any, step: np.ndarray) -> Any:
        return self.at(point.parameters + step)


def maximize_evidence(
    spectrum: Spectrum, weight: float, n_samples: int, prior: float | None, noise: float | None
) -> Precisions:
    """Learn the precisions that are None. Free coefficients have a flat prior of density 1.

    The evidence is then a function of `prior / noise` alone. It has a peak per scale of column, so the search covers
    the whole range before it polishes the best one.
    """
    with np.errstate(over="ignore"):
        squares, shares = spectrum.values**2, spectrum.shares[:, 0] ** 2
        total = float(spectrum.rest[0] + shares.sum())
    require_in_range("The evidence", squares, total)
    rest = max(float(spectrum.rest[0]), _LEAST_SHARE * total, _LEAST_RSS)  # an exact fit has no finite optimum
    df_resid = weight - spectrum.n_free
    if noise is None and df_resid <= _LEAST_DF:
        if n_samples > max(spectrum.n_free, 1):
            raise ValueError(
                f"The weights add up to {weight:.3g}, too little to learn the noise from. A weight counts its row "
                "that many times: scale them up, or pass noise_precision."
            )
        noise = 1.0  # the free coefficients fit these rows whatever the noise is

    def profile(log_ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log evidence, its slope and the noise precision."""
        ratio = np.exp(log_ratio)
        odds = squares / ratio[:, None]
        shrunk = 1 / (1 + odds)
        misfit = rest + shrunk @ shares
        beta = np.full_like(ratio, noise) if noise else prior / ratio if prior else df_resid / misfit
        value = df_resid * np.log(beta / (2 * math.pi)) - beta * misfit - np.log1p(odds).sum(axis=1)
        slope = (odds * shrunk).sum(axis=1) - beta * ((odds * shrunk**2) @ shares)
        if noise is None and prior is not None:
            slope += beta * misfit - df_resid
        return (value - spectrum.free_log_det) / 2, slope / 2, beta

    if prior is not None and noise is not None:
        best = math.log(prior) - math.log(noise)
    else:
        if prior is not None:
            low, high = (math.log(prior) + math.log(misfit / df_resid) for misfit in (rest, rest + total))
            low, high = low - 1, high + _BEYOND
        else:
            logs = np.log(squares[squares > 0]) if squares.any() else np.zeros(1)
            signal = (rest + total) * (max(df_resid, 1) / rest if noise is None else noise)
            low, high = logs.min() - math.log(max(signal, 1.0)) - 1, logs.max() + _BEYOND
        require_in_range("The evidence", low, high)
        grid = np.arange(max(low, -_MOST_LOG), min(high, _MOST_LOG), _GRID_STEP)
        with np.errstate(over="ignore", invalid="ignore"):
            values, slopes, _ = profile(grid)
        require_in_range("The evidence", np.fmax.reduce(values, initial=-np.inf))
        peak = int(np.nanargmax(values))
        best, before = grid[peak], peak - (slopes[peak] < 0)
        if 0 <= before < len(grid) - 1 and slopes[before] > _FLAT and slopes[before + 1] < -_FLAT:
            one_block = _OneBlock(profile)
            last = minimize(one_block, one_block.at(np.array([best])), goal=_GOAL).point
            best = np.clip(last.parameters[0] - last.gradient[0] / last.hessian[0, 0], grid[before], grid[before + 1])
    (value,), _, (beta,) = profile(np.array([best]))
    require_in_range("The evidence", value, beta)
    return Precisions(float(beta * math.exp(best) if prior is None else prior), float(beta), float(value))
