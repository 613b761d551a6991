"""`Table`: one file or stream of named columns, read as Arrow batches."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

_BATCH_CELLS = 2**22  # 32 MB of doubles: each batch costs about a millisecond of Python


@dataclass(frozen=True)
class Reading:
    """What to read of a table."""

    columns: Mapping[int, bool]  # by position, in the order wanted: whether it is used only as labels
    n_threads: int

    @property
    def batch_rows(self) -> int:
        return max(_BATCH_CELLS // len(self.columns), 1024)


class Table:
    label: str  # what it is, for messages
    names: list[str]  # none if it is an empty file
    n_rows: int | None = None  # if known without reading
    is_repeatable = True

    def batches(self, reading: Reading) -> Iterator[list[pa.Array]]:
        """The columns asked for, at most `reading.batch_rows` rows at a time."""
        raise NotImplementedError

    def default_columns(self) -> list[str]:
        """The columns that are features when the caller names none."""
        return [name for name in self.names if not name.startswith("__index_level_")]  # pandas's row labels

    def place(self, row: int) -> str:
        return f"row {row} of {self.label}"


def regrouped(batches: Iterable[pa.RecordBatch], n_rows: int) -> Iterator[list[pa.Array]]:
    """The columns of every `n_rows` rows, so that neither speed nor rounding depends on how a producer cuts them."""
    held: list[pa.RecordBatch] = []
    count = 0
    for batch in batches:
        while batch.num_rows:
            held.append(batch.slice(0, n_rows - count))
            batch, count = batch.slice(held[-1].num_rows), count + held[-1].num_rows
            if count == n_rows:
                yield _joined(held)
                held, count = [], 0
    if held:
        yield _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.Array]:
    columns = zip(*(map(_without_views, batch.columns) for batch in batches), strict=True)
    return [parts[0] if len(parts) == 1 else pa.concat_arrays(parts) for parts in columns]


def _without_views(array: pa.Array) -> pa.Array:
    """Few of Arrow's functions take string views, which Polars exports."""
    if pa.types.is_dictionary(array.type) and pa.types.is_string_view(array.type.value_type):
        return pa.DictionaryArray.from_arrays(array.indices, _without_views(array.dictionary))
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array
