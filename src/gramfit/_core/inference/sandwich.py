"""The rows of a least-squares fit again, as robust covariances need them."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..data.block import Block
from ..passes.clean import clean_slots
from ..passes.sums import Sums
from ..solve.solution import Solution
from .middles import Piece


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
