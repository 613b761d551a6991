"""`LevelGram`: the Gram of `[Z X y]` in blocks, where Z has a few columns for each level of some factors.

The largest factor is block diagonal, and so are those that it is nested in, one around the other. They are eliminated
level by level. Any other factor is crossed with them and fills in, so it joins X and y in a dense matrix.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.solve import levels
from ..._kernels.solve.levels import Pattern, Span
from ..._kernels.solve.triangles import mirror_upper
from ..data.spans import spans

MOST_CROSSED = 10_000  # columns of crossed factors: their dense factor then takes a minute and several gigabytes


class LevelSums(NamedTuple):
    """The weighted sums of one factor's columns, in each level, times its own and times the dense columns."""

    name: str
    own: np.ndarray  # (levels, width, width)
    dense: np.ndarray  # (levels, width, dense columns)


class PairSums(NamedTuple):
    """The same, times the columns of another factor, for each pair of levels that occurs."""

    first: np.ndarray
    second: np.ndarray
    values: np.ndarray  # (pairs, the first's width, the second's)

    def swapped(self) -> "PairSums":
        return PairSums(self.second, self.first, self.values.transpose(0, 2, 1))


def require_few_crossed(size: int, name: str, other: str) -> None:
    """Refuse a factor that has at least `size` effects and is crossed with a larger one, if those are too many."""
    if size > MOST_CROSSED:
        raise ValueError(
            f"{name} is crossed with {other}, so its effects need a dense factor. It has at least {size:,}, and the "
            f"limit is {MOST_CROSSED:,}. Absorb such factors as fixed effects instead, with gramfit.ols."
        )


def nested_chain(
    names: Sequence[str], sizes: Sequence[int], counts: Sequence[int], n_pairs: Mapping[tuple[int, int], int]
) -> list[int]:
    """The factors to eliminate level by level, given each one's columns and levels. Too many others are refused."""
    chain: list[int] = []
    for factor in sorted(range(len(sizes)), key=lambda k: -sizes[k]):
        for place in range(len(chain), -1, -1):  # it goes where it holds the one before, and lies within the one after
            order = [*chain[:place], factor, *chain[place:]]
            if all(n_pairs[min(a, b), max(a, b)] == counts[a] for a, b in itertools.pairwise(order)):
                chain = order
                break
    crossed = [k for k in range(len(sizes)) if k not in chain]
    require_few_crossed(sum(sizes[k] for k in crossed), " and ".join(names[k] for k in crossed), names[chain[0]])
    return chain


class LevelGram:
    """`pairs` has an entry for each two factors, the earlier first, and `dense` is the Gram of X and y.

    A vector has the columns of the `chain`, then those of the `crossed` factors, then X and y. `places` says where
    each factor's lie.
    """

    def __init__(self, sums: Sequence[LevelSums], pairs: Mapping[tuple[int, int], PairSums], dense: np.ndarray) -> None:
        self.counts, self.widths = ([own.own.shape[axis] for own in sums] for axis in (0, 1))
        sizes = [count * width for count, width in zip(self.counts, self.widths, strict=True)]
        n_pairs = {key: len(own.first) for key, own in pairs.items()}
        self.chain = nested_chain([own.name for own in sums], sizes, self.counts, n_pairs)
        self.crossed = [k for k in range(len(sums)) if k not in self.chain]
        order = self.chain + self.crossed
        self.places = dict(zip(order, spans(sizes[k] for k in order), strict=True))
        self.n_sparse, self.n_random = self.places[self.chain[-1]].stop, sum(sizes)
        self.size, self.y_square = self.n_random + len(dense), float(dense[-1, -1])
        later = {
            a: [(b, pairs[a, b] if a < b else pairs[b, a].swapped()) for b in order[number + 1 :]]
            for number, a in enumerate(order)
        }
        self._lay_out_chain(sums, later)
        self._lay_out_dense(sums, later, dense)

    def _columns(self, factor: int, codes: np.ndarray) -> np.ndarray:
        """The columns of some levels, `(levels, width)`."""
        return (
            self.places[factor].start + codes[:, None] * np.int64(self.widths[factor]) + np.arange(self.widths[factor])
        )

    def _lay_out_chain(self, sums: Sequence[LevelSums], later: Mapping[int, list[tuple[int, PairSums]]]) -> None:
        n_dense = self.size - self.n_random
        met = {k: [np.bincount(pair.first, minlength=self.counts[k]) for _, pair in later[k]] for k in self.chain}
        lengths = [
            sum(
                (own * self.widths[b] for (b, _), own in zip(later[k], met[k], strict=True)),
                np.full(self.counts[k], self.widths[k] + n_dense),
            )
            for k in self.chain
        ]
        starts = np.cumsum(np.concatenate([[0], *lengths]))
        if self.size >= 2**31:
            raise ValueError(f"There are {self.n_random:,} random effects, and the limit is {2**31:,}.")
        columns = np.empty(starts[-1], np.int32)
        self._values = np.zeros((starts[-1], max(self.widths[k] for k in self.chain)))
        bounds = spans(self.counts[k] for k in self.chain)
        self._spans = [Span(own.start, own.stop, self.widths[k]) for own, k in zip(bounds, self.chain, strict=True)]

        def put(at: np.ndarray, own_columns: np.ndarray, values: np.ndarray) -> None:
            for k in range(values.shape[2]):
                columns[at + k], self._values[at + k, : values.shape[1]] = own_columns[..., k], values[:, :, k]

        for k, span in zip(self.chain, self._spans, strict=True):
            at = starts[span.first : span.stop]
            put(at, self._columns(k, np.arange(self.counts[k])), sums[k].own)
            at = at + span.width
            for (b, pair), counts in zip(later[k], met[k], strict=True):
                order = np.argsort(pair.first.astype(np.int64) * self.counts[b] + pair.second)
                owners = pair.first[order]
                ranks = np.arange(len(order)) - (counts.cumsum() - counts)[owners]
                put(at[owners] + ranks * self.widths[b], self._columns(b, pair.second[order]), pair.values[order])
                at = at + counts * self.widths[b]
            put(at, np.arange(self.n_random, self.size), sums[k].dense)
        owners = np.concatenate([np.repeat(np.arange(s.first, s.stop, dtype=np.int32), s.width) for s in self._spans])
        self._pattern = Pattern(starts, columns, owners)
        self._longest = int(np.diff(starts).max())

    def _lay_out_dense(
        self, sums: Sequence[LevelSums], later: Mapping[int, list[tuple[int, PairSums]]], dense: np.ndarray
    ) -> None:
        first = self.n_random - self.n_sparse
        self._dense = matrix = np.zeros((first + len(dense),) * 2)
        matrix[first:, first:] = dense
        for k in self.crossed:
            own = self._columns(k, np.arange(self.counts[k])) - self.n_sparse
            matrix[own[:, :, None], own[:, None]] = sums[k].own
            matrix[own, first:] = sums[k].dense
            matrix[first:, own.ravel()] = matrix[own.ravel(), first:].T
            for b, pair in later[k]:
                rows, columns = (self._columns(*each) - self.n_sparse for each in ((k, pair.first), (b, pair.second)))
                matrix[rows[:, :, None], columns[:, None]] = matrix[columns[:, None], rows[:, :, None]] = pair.values

    def by_level(self, factor: int, vectors: np.ndarray) -> np.ndarray:
        """A factor's part of some vectors, as a view `(..., levels, width)`."""
        return vectors[..., self.places[factor]].reshape(*vectors.shape[:-1], self.counts[factor], self.widths[factor])

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """The Gram times each row of `vectors`."""
        out = np.zeros(vectors.shape)
        out[:, self.n_sparse :] = vectors[:, self.n_sparse :] @ self._dense
        for span in self._spans:
            levels.add_products(self._pattern, span, self._values, vectors, out)
        return out


class Elimination:
    """A `LevelGram` without its chain, given the symmetric root of each factor's covariance. `rest` is what is left."""

    def __init__(self, gram: LevelGram, roots: Sequence[np.ndarray]) -> None:
        self._gram, self._pattern, self._spans, width = gram, gram._pattern, gram._spans, gram._values.shape[1]
        self._values = gram._values.copy() if gram.chain[1:] else gram._values
        self._kept = np.empty((self._spans[-1].stop, width, width))
        self._scratch = np.empty((4, width, width)), np.empty((gram._longest, width))
        self.rest = gram._dense.copy()
        self.logdet = sum(
            levels.eliminate(self._pattern, span, roots[k], self._values, self.rest, self._kept, *self._scratch)
            for k, span in zip(gram.chain, self._spans, strict=True)
        )
        mirror_upper(self.rest)

    def _substitute(self, is_forward: bool, vectors: np.ndarray, out: np.ndarray) -> np.ndarray:
        for span in self._spans[:: 1 if is_forward else -1]:
            levels.substitute(self._pattern, span, is_forward, self._values, self._kept, vectors, out, self._scratch[0])
        return out

    def reduced(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For right-hand sides, which are used up: their products by the chain's inverse, and their dense parts."""
        n_sparse = self._gram.n_sparse
        solved = self._substitute(True, vectors, np.empty((len(vectors), n_sparse)))
        return vectors[:, :n_sparse] @ solved.T, vectors[:, n_sparse:]

    def completed(self, dense: np.ndarray) -> np.ndarray:
        """Whole vectors with these dense parts, whose effects in the chain make their penalised norm least."""
        out = np.zeros((len(dense), self._gram.size))
        out[:, self._gram.n_sparse :] = dense
        return self._substitute(False, np.zeros((len(dense), self._gram.n_sparse)), out)

    def inverted(self, dense_inverse: np.ndarray) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """The derivative of the log-determinant in each covariance of the chain, and the inverse on the pattern."""
        inverse, traces = np.empty_like(self._values), {}
        for k, span in zip(self._gram.chain[::-1], self._spans[::-1], strict=True):
            traces[k] = np.zeros((span.width, span.width))
            levels.invert(
                self._pattern, span, self._values, self._kept, inverse, dense_inverse, traces[k], *self._scratch
            )
        return traces, inverse

    @functools.cached_property
    def _entry_keys(self) -> np.ndarray:
        """A rising number for each entry of the pattern, made of its level and its column."""
        starts, columns, _ = self._pattern
        return np.repeat(np.arange(len(starts) - 1) * self._gram.size, np.diff(starts)) + columns

    def blocks(self, inverses: tuple[np.ndarray, np.ndarray], a: int, b: int, codes: Any) -> np.ndarray:
        """The blocks of an inverse, given on the pattern and on the dense columns, for two factors' levels.

        `codes[a]` and `codes[b]` are pairs that occur in the rows. The result is `(pairs, a's width, b's)`.
        """
        gram = self._gram
        on_pattern, dense = inverses
        if gram.places[a].start > gram.places[b].start:
            return self.blocks(inverses, b, a, codes).transpose(0, 2, 1)
        rows, columns = gram._columns(a, codes[a]), gram._columns(b, codes[b])
        if a in gram.crossed:
            return dense[rows[:, :, None] - gram.n_sparse, columns[:, None] - gram.n_sparse]
        owners = self._pattern.owners[rows[:, 0]].astype(np.int64)
        if a == b:
            entries = self._pattern.starts[owners]
        else:
            entries = np.searchsorted(self._entry_keys, owners * gram.size + columns[:, 0])
        return on_pattern[entries[:, None] + np.arange(gram.widths[b]), : gram.widths[a]].transpose(0, 2, 1)
