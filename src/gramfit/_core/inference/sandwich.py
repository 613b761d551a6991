"""The middle of robust covariances, summed over the rows in coordinates where the features' Gram is the identity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..passes.clean import clean_slots
from ..passes.sums import Sums
from ..solve.solution import Solution


@dataclass(frozen=True)
class Piece:
    """Some consecutive rows that have weight."""

    positions: np.ndarray
    features: np.ndarray  # (rank, rows), whitened
    residuals: np.ndarray
    weights: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.features * (self.weights * self.residuals)


class Pieces:
    """One pass over a fit's rows. It also tallies what shows whether they are the rows that were fitted."""

    def __init__(self, blocks: Iterable[Block], sums: Sums, solution: Solution, root: np.ndarray, target: int) -> None:
        self._blocks, self._sums, self._solution, self._root, self._target = blocks, sums, solution, root, target
        self.n_samples, self.weight, self.rss = 0, 0.0, 0.0

    def __iter__(self) -> Iterator[Piece]:
        sums, size = self._sums, self._sums.layout.size
        shift, gain = sums.frame[:, size + self._target]
        factors = self._solution.factors[self._target].copy()
        factors[0] -= shift
        # The constant's factor was rounded together with y's offset; the residuals' own mean restores its digits.
        means = sums.gram.rounded[0] / sums.weight
        drift = means[size + self._target] / gain - factors @ means[:size]
        factors[0] += drift if abs(drift) <= 2.0**-52 * abs(shift) else 0.0
        for block in self._blocks:
            for slots, weights, positions in clean_slots(block, sums.expansion, sums.targets.count, sums.frame):
                residuals = slots[size + self._target] / gain - factors @ slots[:size]
                self.n_samples, self.weight = self.n_samples + len(weights), self.weight + float(weights.sum())
                self.rss += float(weights @ residuals**2)
                yield Piece(block.first_row + positions, self._root.T @ slots[:size], residuals, weights)


def independent_rows(pieces: Iterable[Piece], rank: int, leverage_power: int, are_counts: bool) -> np.ndarray:
    """HC0, or with each squared residual divided by `(1 - leverage) ** leverage_power`, HC2 and HC3."""
    middle = np.zeros((rank, rank))
    for piece in pieces:
        precisions = 1.0 if are_counts else piece.weights
        squares = piece.weights * precisions * piece.residuals**2
        if leverage_power:
            slack = 1 - precisions * (piece.features**2).sum(axis=0)
            if (slack < 1e-12).any():
                raise ValueError(
                    f"Row {piece.positions[slack.argmin()]} has leverage 1 (it alone sets a coefficient), so HC2 and "
                    'HC3 are undefined. Use cov="HC1".'
                )
            squares /= slack**leverage_power
        middle += (piece.features * squares) @ piece.features.T
    return middle


def clustered(pieces: Iterable[Piece], rank: int, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The middle for clusters numbered from 0, that for a cluster per row, and how many clusters have any weight."""
    apart = np.zeros((rank, rank))
    totals, is_present = np.zeros((rank, codes.max() + 1)), np.zeros(codes.max() + 1, bool)
    for piece in pieces:
        own, all_scores = codes[piece.positions], piece.scores
        apart += all_scores @ all_scores.T
        is_present[own] = True
        for total, scores in zip(totals, all_scores, strict=True):
            np.add.at(total, own, scores)
    return totals @ totals.T, apart, int(is_present.sum())


def newey_west(pieces: Iterable[Piece], rank: int, lags: int) -> np.ndarray:
    """The middle with Bartlett weights, for rows in time order."""
    half, earlier = np.zeros((rank, rank)), np.zeros((rank, lags))
    for piece in pieces:
        scores = np.concatenate([earlier, piece.scores], axis=1)
        count = scores.shape[1] - lags
        lagged = scores[:, lags:] / 2
        for lag in range(1, lags + 1):
            lagged += (1 - lag / (lags + 1)) * scores[:, lags - lag : lags - lag + count]
        half += scores[:, lags:] @ lagged.T
        earlier = scores[:, count:]
    return half + half.T
