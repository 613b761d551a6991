"""What a formula or a spline learns of one column, or of an expression: in one pass, over the rows that have weight."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._kernels.rows.survey import count_bins, find_extremes, pick_bins
from ..._sizes import SIZES
from ..._tasks import mapped
from ..._threads import thread_count
from ..basis.expansion import Expansion
from ..basis.faults import raise_on_bad_value
from ..basis.terms.computed import Computed
from ..basis.terms.expression import FIRST_COLUMN
from ..data.block import Block
from ..linalg.rounding import TINY
from ..passes.rows import Rows
from .spread import Spread

_STEP = 2**17
_BINS = 2**13
_BATCH = 64  # values whose bins are found together


def finite_values(expansion: Expansion, term: Computed, block: Block) -> Iterator[np.ndarray]:
    for start in range(0, block.n_rows, _STEP):
        piece = block[start : start + _STEP].gathered()
        values = term.values(piece.inputs)
        values = values if piece.weights is None else values[piece.weights.column(0) != 0]
        if not np.isfinite(values).all():
            raise_on_bad_value(block, expansion)
        if len(values):
            yield values


def _block_spread(expansion: Expansion, term: Computed, block: Block) -> Spread:
    return functools.reduce(Spread.joined, map(Spread.of, finite_values(expansion, term, block)), Spread())


def _parts(runs: list[np.ndarray], threads: int) -> list[np.ndarray]:
    """The runs, with the long ones cut for threads to share."""
    return [part for run in runs for part in np.array_split(run, max(1, min(threads, len(run) // _STEP)))]


def _extremes(values: np.ndarray) -> np.ndarray:
    """The least and the greatest value, or NaN unless all are finite."""
    ends = np.empty(2)
    return ends if find_extremes(values, ends) else ends * np.nan


@dataclass(frozen=True, eq=False)
class _Ranks:
    """A sample for quantiles: all the values, or if they are too many, every `step`-th of each sorted run."""

    runs: list[np.ndarray]
    step: int = 1
    low: float = np.inf
    high: float = -np.inf

    @staticmethod
    def of(expansion: Expansion, term: Computed, is_lasting: bool, threads: int, block: Block) -> "_Ranks":
        """The ranks of a block. A plain column is used in place if the block `is_lasting`, unlike a file's buffer."""
        ranks = _Ranks([])
        for start in range(0, block.n_rows, SIZES.ranked_values):
            piece = block[start : start + SIZES.ranked_values]
            if piece.n_rows and piece.order is None and piece.weights is None and term.expression == FIRST_COLUMN:
                run = np.require(term.values(piece.inputs), requirements=["C", "A"])
                run = run if is_lasting else run.copy()
            else:
                run = np.concatenate([np.zeros(0), *finite_values(expansion, term, piece)])
            if len(run):
                ends = np.array(mapped(_extremes, _parts([run], threads), threads))
                if not np.isfinite(ends).all():
                    raise_on_bad_value(block, expansion)
                ranks = ranks.joined(_Ranks([run], 1, ends.min(), ends.max()))
        return ranks

    def _thinned(self, step: int) -> list[np.ndarray]:
        ratio = step // self.step
        return self.runs if ratio == 1 else [np.sort(run)[ratio // 2 :: ratio].copy() for run in self.runs]

    def at(self, ranks: np.ndarray, threads: int) -> np.ndarray:
        """The values of these ranks. A histogram finds their bins, so that only what is in those is sorted."""
        scale = min((_BINS - 1) / max(float(self.high / 2 - self.low / 2), TINY), 1 / TINY)
        parts = _parts(self.runs, threads)
        groups = [parts[k::threads] for k in range(min(threads, len(parts)))]  # one for each thread

        def counted(group: list[np.ndarray]) -> np.ndarray:
            counts = np.zeros(_BINS, np.int64)
            for part in group:
                count_bins(part, self.low, scale, np.empty(_BATCH, np.int32), counts)
            return counts

        def picked(number: int) -> np.ndarray:
            values, count = np.empty(histograms[number][is_wanted].sum()), 0
            for part in groups[number]:
                count = pick_bins(part, self.low, scale, np.empty(_BATCH, np.int32), is_wanted, values, count)
            return values

        histograms = mapped(counted, groups, threads)
        counts = np.sum(histograms, axis=0)
        own = np.searchsorted(counts.cumsum(), ranks, "right")
        is_wanted = np.zeros(_BINS, bool)
        is_wanted[own] = True
        values = np.concatenate(mapped(picked, range(len(groups)), threads))
        values.sort()
        return values[ranks - (counts * ~is_wanted).cumsum()[own]]

    def joined(self, other: "_Ranks") -> "_Ranks":
        step = max(self.step, other.step)
        if sum(len(run) * each.step for each in (self, other) for run in each.runs) > step * SIZES.ranked_values:
            step *= 16
        runs = self._thinned(step) + other._thinned(step)
        return _Ranks(runs, step, min(self.low, other.low), max(self.high, other.high))


def nothing_to_learn(term: Computed) -> ValueError:
    return ValueError(f"{term.label} cannot be learned from zero rows, or rows of zero weight.")


def spread_of(rows: Rows, term: Computed) -> Spread:
    expansion = Expansion((term,), rows.n_inputs, rows.names)
    spread = rows.reduce(functools.partial(_block_spread, expansion, term), Spread.joined)
    if not spread.weight:
        raise nothing_to_learn(term)
    return spread


def quantiles_of(rows: Rows, term: Computed, count: int) -> np.ndarray:
    """`count` quantiles of a term, at even steps from the minimum to the maximum, as NumPy interpolates them."""
    expansion = Expansion((term,), rows.n_inputs, rows.names)
    threads = thread_count(rows.threads(rows.survey_threads))
    ranks = rows.reduce(functools.partial(_Ranks.of, expansion, term, rows.is_lasting, threads), _Ranks.joined)
    if ranks.low > ranks.high:
        raise nothing_to_learn(term)
    below, rest = np.divmod(np.arange(1, count - 1) * (sum(map(len, ranks.runs)) - 1), count - 1)
    lower, upper = ranks.at(np.array([below, below + (rest > 0)]), threads)
    inner = lower + (upper - lower) * (rest / (count - 1))
    return np.array([ranks.low, *inner, ranks.high])
