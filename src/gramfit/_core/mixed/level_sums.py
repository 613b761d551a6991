"""The one pass that random effects need: sums for each level, and for each pair of levels that occurs."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..data.double_double import DoubleDouble
from ..data.key_table import PairTable
from ..data.levels import Encoder, Levels
from ..data.spans import spans
from ..inference.cluster_sums import ClusterProducts
from ..inference.fit_rows import FitRows, RowBatch
from ..inference.target_fit import TargetFit
from ..linalg.elimination import unit_scales
from ..solve.combinations import products
from .level_gram import LevelSums, PairSums, require_few_crossed


@dataclass(frozen=True, eq=False)
class RandomFactor:
    """The columns that vary with one key. `columns` are `raw @ whitening`, and are orthogonal within each block."""

    key: tuple[str, ...]
    names: tuple[str, ...]
    columns: DoubleDouble
    whitening: np.ndarray
    blocks: list[slice]

    @property
    def name(self) -> str:
        return ":".join(self.key)


class LevelCodes:
    """Numbers the levels of some factors, and their pairs, as blocks arrive. `widths` has each key's columns."""

    def __init__(self, column_names: Sequence[str], widths: Mapping[tuple[str, ...], int]) -> None:
        self._column_names, self._widths = column_names, widths
        self.encoders = [Encoder(len(key), key) for key in widths]
        self.tables = {pair: PairTable() for pair in itertools.combinations(range(len(widths)), 2)}

    def encode(self, block: Block) -> tuple[list[np.ndarray], dict[tuple[int, int], np.ndarray]]:
        """Each row's levels and pairs. Two crossed factors are refused as soon as both are too large."""
        names = itertools.chain(*self._widths)
        columns = {name: block.picked(block.inputs.column(self._column_names.index(name))) for name in names}
        keyed = zip(self.encoders, self._widths, strict=True)
        codes = [encoder.encode([columns[name] for name in key]) for encoder, key in keyed]
        pair_codes = {(a, b): table.encode(codes[a], codes[b]) for (a, b), table in self.tables.items()}
        counts = [len(encoder) for encoder in self.encoders]
        sizes = [
            (count * width, ":".join(key)) for count, (key, width) in zip(counts, self._widths.items(), strict=True)
        ]
        for (a, b), table in self.tables.items():
            if len(table) > max(counts[a], counts[b]):  # neither is nested in the other
                smaller, larger = sorted([sizes[a], sizes[b]])
                require_few_crossed(*smaller, larger[1])
        return codes, pair_codes


def _nested_orders(counts: Sequence[int], pairs: Mapping[tuple[int, int], PairSums]) -> dict[int, np.ndarray]:
    """An order for each factor's levels in which those of one parent are neighbours, so that it stays in cache."""
    orders: dict[int, np.ndarray] = {}
    for inner in np.argsort(counts, kind="stable").tolist():
        order = np.arange(counts[inner])
        for outer in reversed(orders):
            pair = pairs[inner, outer] if inner < outer else pairs[outer, inner].swapped()
            if len(pair.first) == counts[inner]:
                order = pair.first[np.argsort(_ranks(orders[outer])[pair.second] * counts[inner] + pair.first)]
                break
        orders[inner] = order
    return orders


def _ranks(order: np.ndarray) -> np.ndarray:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks


def _in_units(sums: ClusterProducts, of_multiples: np.ndarray, of_columns: np.ndarray) -> np.ndarray:
    """Some sums as `(levels, multiples, columns)`, times the unit of each multiple and of each column."""
    return sums.totals().transpose(1, 0, 2) * np.outer(of_multiples, of_columns)


class LevelPass:
    """Sums the factors' columns against the `dense` ones and each other's. Only the levels and pairs take memory."""

    def __init__(self, rows: FitRows, dense: DoubleDouble, factors: Sequence[RandomFactor], coder: LevelCodes) -> None:
        self._rows, self._dense, self._factors, self._coder = rows, dense, factors, coder
        widths = [len(factor.names) for factor in factors]
        self._own = [ClusterProducts(width) for width in widths]  # times the dense columns, and then the factor's
        self._paired = {(a, b): ClusterProducts(widths[a]) for a, b in coder.tables}
        self._lines = spans(widths, dense.shape[1])

    def _blocks(self) -> Iterator[Block]:
        self._first_row = 0
        for block in self._rows.blocks():
            self._codes, self._pair_codes = self._coder.encode(block)
            yield block
            self._first_row += block.n_rows

    def _take(self, batches: list[RowBatch]) -> None:
        design, weights, positions = batches[0].design, batches[0].weights, batches[0].positions
        first = self._first_row
        rows = (
            slice(positions.start - first, positions.stop - first)
            if isinstance(positions, slice)
            else positions - first
        )
        multiples = [
            design[line] * weights if isinstance(weights, np.ndarray) else design[line] for line in self._lines
        ]
        for k, line in enumerate(self._lines):
            codes, size = self._codes[k][rows], len(self._coder.encoders[k])
            self._own[k].add(codes, size, np.vstack([design[: self._dense.shape[1]], design[line]]), multiples[k])
        for (a, b), sums in self._paired.items():
            sums.add(self._pair_codes[a, b][rows], len(self._coder.tables[a, b]), design[self._lines[b]], multiples[a])

    def run(self, fit: TargetFit) -> tuple[list[Levels], list[LevelSums], dict[tuple[int, int], PairSums]]:
        """Read the rows, of which `fit` is any fit. Returns each factor's levels and sums, and those of their pairs."""
        gram = self._rows.gram
        columns = DoubleDouble.join([self._dense, *(own.columns for own in self._factors)], axis=1)
        # FitRows judges the digits that columns need by a norm of 1.
        scales = unit_scales(np.sqrt(np.abs(products(gram, columns, columns).rounded.diagonal())))
        regressors = dataclasses.replace(fit.regressors, basis=columns * scales, whitened=columns * scales)
        rows = dataclasses.replace(self._rows, blocks=self._blocks)
        rows.visit([dataclasses.replace(fit, regressors=regressors)], self._take)
        of_dense, of_own = 1 / scales[: self._dense.shape[1]], [1 / scales[line] for line in self._lines]
        pairs = {
            (a, b): PairSums(*table.pairs, _in_units(self._paired[a, b], of_own[a], of_own[b]))
            for (a, b), table in self._coder.tables.items()
        }
        orders = _nested_orders([len(encoder) for encoder in self._coder.encoders], pairs)
        levels, sums = [], []
        for k, (factor, units) in enumerate(zip(self._factors, of_own, strict=True)):
            totals = _in_units(self._own[k], units, np.append(of_dense, units))[orders[k]]
            levels.append(self._coder.encoders[k].levels().taken(orders[k]))
            sums.append(LevelSums(factor.name, totals[:, :, len(of_dense) :], totals[:, :, : len(of_dense)]))
        for (a, b), pair in pairs.items():
            pairs[a, b] = PairSums(_ranks(orders[a])[pair.first], _ranks(orders[b])[pair.second], pair.values)
        return levels, sums, pairs
