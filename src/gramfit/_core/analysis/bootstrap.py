"""The wild cluster bootstrap of one hypothesis, with the null imposed, from sums for each cluster.

A draw gives each cluster's residuals a sign. Its t statistic is a linear function of the hypothesised value over the
root of a quadratic one, so five numbers for each draw give the p-value of every hypothesis, and so the interval.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..inference.cluster_moments import ClusterMoments
from ..inference.covariance.clustered import CANCELLED
from .analysis import Analysis

MOST_DRAWS = 10**7
_CELLS = 2**18  # of signs, at a time
_TIE = 1e-9  # of the statistic: a draw this close repeats it, as the one that changes no sign does
_MOST_DOUBLINGS = 40  # of the distance to an end of the interval, past which it has none
_HALVINGS = 40


@dataclass(frozen=True, repr=False)
class Bootstrap:
    """A wild cluster bootstrap test of one hypothesis.

    Attributes
    ----------
    estimate : float
        The fitted value of the hypothesis's combination of coefficients.
    t : float
        Its t statistic, with clustered errors.
    p_value : float
        The share of the draws whose statistic is at least as far from 0.
    conf_int : (float, float)
        The values that the test does not reject. An end is infinite if too few clusters can reject nothing there.
    draws : int
        The number of draws. It is `2 ** clusters` if every choice of signs was tried.
    """

    estimate: float
    t: float
    p_value: float
    conf_int: tuple[float, float]
    draws: int

    def __repr__(self) -> str:
        return (
            f"Wild cluster bootstrap of {self.draws:,} draws: estimate {self.estimate:.6g}, t = {self.t:.4g}, "
            f"p = {self.p_value:.3g}, interval [{self.conf_int[0]:.6g}, {self.conf_int[1]:.6g}]"
        )


def _signs(n_clusters: int, draws: int, source: np.random.Generator) -> Iterator[np.ndarray]:
    """Rows of signs: every choice, if there are no more of those than `draws`."""
    is_whole = n_clusters < draws.bit_length()
    step = max(1, _CELLS // n_clusters)
    count = 2**n_clusters if is_whole else draws
    for start in range(0, count, step):
        numbers = np.arange(start, min(start + step, count))
        if is_whole:
            yield 2.0 * (numbers[:, None] >> np.arange(n_clusters) & 1) - 1.0
        else:
            yield 2.0 * (source.random((len(numbers), n_clusters)) < 0.5) - 1.0


def _coefficients(scores: np.ndarray, slopes: np.ndarray, direction: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """For each draw, the coefficients of its statistic's numerator and squared denominator, lowest power first.

    Where the hypothesis lies a distance d below the estimate, a cluster's score under it is `scores + d * slopes`.
    """
    moves = [signs @ own for own in (scores, slopes)]
    fixed, moving = (
        signs * (own @ direction) - move @ slopes.T for own, move in zip((scores, slopes), moves, strict=True)
    )
    squares = [
        np.einsum("bg,bg->b", left, right) for left, right in ((fixed, fixed), (fixed, moving), (moving, moving))
    ]
    return np.array([moves[0] @ direction, moves[1] @ direction, squares[0], 2 * squares[1], squares[2]])


def _edge(accepts: Callable[[float], bool], step: float) -> float:
    """How far from 0, in the direction of `step`, values are accepted."""
    inside, outside = 0.0, step
    for _ in range(_MOST_DOUBLINGS):
        if not accepts(outside):
            break
        inside, outside = outside, 2 * outside
    else:
        return math.copysign(math.inf, step)
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if accepts(middle) else (inside, middle)
    return inside


def bootstrap(
    analysis: Analysis, row: np.ndarray, value: float, draws: int, level: float, source: np.random.Generator
) -> Bootstrap:
    """The test of `row @ coef = value`, by the clusters of the analysis."""
    fit, clustering = analysis.fit, analysis.options.clustering
    if analysis.estimate.is_penalized:
        raise ValueError("The wild cluster bootstrap is for least squares, and this fit has smooths or random effects.")
    if clustering is None:
        raise ValueError("The bootstrap needs clusters. Fit with clustered errors, or name the clusters in this call.")
    if analysis.instruments is not None:
        raise ValueError("The wild cluster bootstrap is for least squares, and this fit has instruments.")
    analysis.estimate.require_identified(row[None])
    direction = row @ fit.regressors.root
    length = float(np.hypot.reduce(direction))
    direction, unit = direction / length, length / fit.gain  # a whitened unit, in those of the hypothesis
    clusters = clustering.only_dimension("The bootstrap")
    moments = ClusterMoments(clusters, analysis.options.effects, fit.regressors.rank, 2, "The bootstrap")
    analysis.visit(lambda batch: moments.add(batch, np.array([batch.residuals, direction @ batch.design])))
    totals = moments.totals()
    scores, slopes = totals[:, totals[1].any(axis=1) | totals[0].any(axis=1)]
    direction = np.pad(direction, (0, scores.shape[1] - len(direction)))
    error = float(np.hypot.reduce(scores @ direction))
    if not error**2 > CANCELLED * fit.noise_variance:
        raise ValueError("The hypothesis has no clustered variance, since too few clusters inform it.")
    pieces = [_coefficients(scores / error, slopes, direction, signs) for signs in _signs(len(scores), draws, source)]
    terms = np.concatenate(pieces, axis=1)

    def p_value(t: float) -> float:  # at the hypothesis whose statistic is t, without the small-sample factor
        squares = terms[2] + t * (terms[3] + t * terms[4])
        return float(np.mean((terms[0] + t * terms[1]) ** 2 >= (1 - _TIE) * t * t * squares))

    estimate, count = float(row @ analysis.estimate.coef), len(scores)
    t = (estimate - value) / (error * unit)
    low, high = (estimate - _edge(lambda t: p_value(t) > 1 - level, step) * error * unit for step in (1.0, -1.0))
    factor = count / (count - 1) * (fit.count - 1) / (fit.df_resid + fit.n_nested)
    return Bootstrap(estimate, t / math.sqrt(factor), p_value(t), (low, high), terms.shape[1])
