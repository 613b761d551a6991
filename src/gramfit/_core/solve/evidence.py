"""The log evidence of a Gaussian linear model, and the precisions that maximise it."""

import math
from dataclasses import dataclass

import numpy as np

from ..basis.faults import require_in_range
from .spectrum import Spectrum

_GRID_STEP = 0.25  # in the log of the ratio; the evidence has no feature narrower than about 1
_BEYOND = 28.0  # this far past the largest value, in the log, a penalty leaves nothing of the coefficients


@dataclass(frozen=True)
class Precisions:
    prior: float
    noise: float
    log_evidence: float


def maximize_evidence(
    spectrum: Spectrum, weight: float, n_samples: int, prior: float | None, noise: float | None
) -> Precisions:
    """Learn the precisions that are None. Free coefficients have a flat prior of density 1.

    The evidence is then a function of `prior / noise` alone. It has a peak per scale of column, so the search covers
    the whole range before it polishes the best one.
    """
    from scipy.optimize import brentq

    with np.errstate(over="ignore"):
        squares, shares = spectrum.values**2, spectrum.shares[:, 0] ** 2
        total = float(spectrum.rest[0] + shares.sum())
    require_in_range("The evidence", squares, total)
    rest = max(float(spectrum.rest[0]), 2.0**-106 * total, 1e-200)  # an exact fit has no finite optimum
    freedom = weight - spectrum.n_free
    if noise is None and freedom <= 1e-9:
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
        beta = np.full_like(ratio, noise) if noise else prior / ratio if prior else freedom / misfit
        value = freedom * np.log(beta / (2 * math.pi)) - beta * misfit - np.log1p(odds).sum(axis=1)
        slope = (odds * shrunk).sum(axis=1) - beta * ((odds * shrunk**2) @ shares)
        if noise is None and prior is not None:
            slope += beta * misfit - freedom
        return (value - spectrum.free_log_det) / 2, slope / 2, beta

    if prior is not None and noise is not None:
        best = math.log(prior) - math.log(noise)
    else:
        if prior is not None:
            low, high = (math.log(prior) + math.log(misfit / freedom) for misfit in (rest, rest + total))
            low, high = low - 1, high + _BEYOND
        else:
            logs = np.log(squares[squares > 0]) if squares.any() else np.zeros(1)
            signal = (rest + total) * (max(freedom, 1) / rest if noise is None else noise)
            low, high = logs.min() - math.log(max(signal, 1.0)) - 1, logs.max() + _BEYOND
        require_in_range("The evidence", low, high)
        grid = np.arange(max(low, -600.0), min(high, 600.0), _GRID_STEP)
        with np.errstate(over="ignore", invalid="ignore"):
            values, slopes, _ = profile(grid)
        require_in_range("The evidence", np.fmax.reduce(values, initial=-np.inf))
        peak = int(np.nanargmax(values))
        best, before = grid[peak], peak - (slopes[peak] < 0)
        if 0 <= before < len(grid) - 1 and slopes[before] > 1e-13 and slopes[before + 1] < -1e-13:
            best = brentq(lambda at: profile(np.array([at]))[1][0], grid[before], grid[before + 1], xtol=1e-14)
    (value,), _, (beta,) = profile(np.array([best]))
    require_in_range("The evidence", value, beta)
    return Precisions(float(beta * math.exp(best) if prior is None else prior), float(beta), float(value))
