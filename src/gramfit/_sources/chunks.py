"""Columns that lie in several pieces of memory, as Arrow's and Polars's may."""

import itertools
import sys
from collections.abc import Iterator

import numpy as np

from .._core.data.block import Block
from .._core.passes.rows import BlockRows, Rows

_LEAST_ROWS = 2**14  # shorter chunks are joined: a copy then costs less than a merge of their sums


class Chunked:
    """A column of numbers. A run of rows within one chunk is a view of it, and any other run is a copy."""

    def __init__(self, chunks: list[np.ndarray]) -> None:
        self.chunks = chunks
        self.bounds = np.cumsum([0, *map(len, chunks)])

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def __getitem__(self, rows: slice) -> np.ndarray:
        first = np.searchsorted(self.bounds, rows.start, "right") - 1
        stop = np.searchsorted(self.bounds, rows.stop)
        parts = [
            self.chunks[k][max(0, rows.start - self.bounds[k]) : rows.stop - self.bounds[k]] for k in range(first, stop)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _chunked_columns(block: Block) -> list[Chunked]:
    lists = [part.data for part in (block.inputs, block.targets, block.weights) if part is not None]
    return [column for data in lists if isinstance(data, list) for column in data if isinstance(column, Chunked)]


def has_chunks(block: Block) -> bool:
    return bool(_chunked_columns(block))


class ChunkedRows(BlockRows):
    """A block for each run of rows that no column's chunks divide."""

    reduce = Rows.reduce

    def blocks(self) -> Iterator[Block]:
        bounds = np.unique(np.concatenate([column.bounds for column in _chunked_columns(self.block)])).tolist()
        cuts = [0]
        for bound, following in itertools.pairwise([*bounds[1:], sys.maxsize]):
            if max(bound - cuts[-1], following - bound) >= _LEAST_ROWS:  # so a long run is never part of a copy
                cuts.append(bound)
        return (self.block[start:stop] for start, stop in itertools.pairwise(cuts))

    def whole_block(self, purpose: str = "", remedy: str = "") -> Block:
        return self.block[0 : self.n_rows]
