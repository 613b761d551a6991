"""The distinct values of a column or an expression, from which a smooth takes its knots."""

import functools
from dataclasses import dataclass

import numpy as np

from ..._sizes import SIZES
from ..basis.expansion import Expansion
from ..basis.terms.computed import Computed
from ..basis.terms.smooth import SmoothMargin
from ..data.block import Block
from ..passes.rows import Rows
from .column import finite_values, nothing_to_learn

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_THINNING = 4  # bits of the hash that are added each time


def _sampled(values: np.ndarray, bits: int) -> np.ndarray:
    """The values whose hash starts with so many zeros. A value is then in the sample wherever it occurs, or nowhere."""
    mixed = (values + 0.0).view(np.uint64) * _MIXER
    return values[((mixed ^ mixed >> np.uint64(32)) * _MIXER) >> np.uint64(64 - bits) == 0]


def _union(runs: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate([np.zeros(0), *runs])
    values.sort()
    is_new = np.append(True, values[1:] != values[:-1])
    return values if not len(values) or is_new.all() else values[is_new]


@dataclass(frozen=True, eq=False)
class _Distinct:
    """Some values, which may repeat, or if they are too many a sample of them."""

    runs: list[np.ndarray]
    bits: int = 0
    ends: tuple[float, ...] = ()  # of what was sampled

    @staticmethod
    def of(expansion: Expansion, term: Computed, is_lasting: bool, block: Block) -> "_Distinct":
        """The values of a block. They are used in place if the block `is_lasting`, unlike a file's buffer."""
        runs = (run if is_lasting else run.copy() for run in finite_values(expansion, term, block))
        return functools.reduce(_Distinct.joined, (_Distinct([run]) for run in runs), _Distinct([]))

    def _thinned(self, bits: int) -> "_Distinct":
        if bits == self.bits:
            return self
        ends = [*self.ends, *(end for run in self.runs if len(run) for end in (run.min(), run.max()))]
        return _Distinct([_sampled(run, bits) for run in self.runs], bits, (min(ends), max(ends)) if ends else ())

    def joined(self, other: "_Distinct") -> "_Distinct":
        bits = max(self.bits, other.bits)
        mine, theirs = self._thinned(bits), other._thinned(bits)
        ends = mine.ends + theirs.ends
        both = _Distinct(mine.runs + theirs.runs, bits, (min(ends), max(ends)) if ends else ())
        if sum(map(len, both.runs)) > SIZES.ranked_values // 2:
            both = _Distinct([_union(both.runs)], bits, both.ends)
            while len(both.runs[0]) > SIZES.ranked_values // 4:
                both = both._thinned(both.bits + _THINNING)
        return both


def distinct_values(rows: Rows, term: Computed) -> np.ndarray:
    """A term's sorted distinct values. Beyond two million, they may be a sample that has the least and the greatest."""
    expansion, is_lasting = Expansion((term,), rows.n_inputs, rows.names), rows.is_lasting
    found = rows.reduce(functools.partial(_Distinct.of, expansion, term, is_lasting), _Distinct.joined)
    if not len(values := _union([*found.runs, np.array(found.ends)])):
        raise nothing_to_learn(term)
    return values


def learned_margin(
    source: Computed, values: np.ndarray, count: int, period: tuple[float, float] | bool | None, subject: str
) -> SmoothMargin:
    """The margin whose knots are at even quantiles of some distinct values, or at even steps over a given `period`.

    A `period` of True is the values' range.
    """
    low, high = (values[0], values[-1]) if isinstance(period, bool | None) else period
    if values[0] < low or values[-1] > high:
        raise ValueError(
            f"The cycle of {subject} runs from {low:g} to {high:g}, but it has values from {values[0]:g} to "
            f"{values[-1]:g}."
        )
    if len(values) < count:
        advice = f"Use k={len(values)} or less" if len(values) >= 3 + bool(period) else "Fit it without a smooth"
        raise ValueError(f"{subject} has only {len(values)} distinct value(s), too few for k={count}. {advice}.")
    below, rest = np.divmod(np.arange(count) * (len(values) - 1), count - 1)
    knots = values[below] + (values[below + (rest > 0)] - values[below]) * (rest / (count - 1))
    if not period:
        return SmoothMargin(source.columns, source.expression, source.label, tuple(knots.tolist()))
    knots = knots if period is True else np.linspace(low, high, count)
    wrapped = "remainder", ("subtract", source.expression, ("number", float(low))), ("number", float(high - low))
    return SmoothMargin(source.columns, wrapped, source.label, tuple((knots - low).tolist()), origin=float(low))
