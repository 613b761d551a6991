"""Folders such as `day=2024-05-01`, as columns that hold one value throughout a file."""

import dataclasses
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..buffers import from_numbers, from_words
from .csv.cells import NotANumber, NumberColumn, labels
from .csv.options import CsvOptions
from .names import folded
from .tables import Reading, Table

_NULLS = "__HIVE_DEFAULT_PARTITION__", ""


def partitions_of(path: Path) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in path.parts[:-1] if "=" in folder[1:])
    return {urllib.parse.unquote(name): urllib.parse.unquote(value) for name, _, value in pairs}


class PartitionedTable(Table):
    """A file, and after its own columns those that its folders name. Their values are text, like a CSV file's."""

    def __init__(self, file: Table, partitions: dict[str, str]) -> None:
        own = set(map(folded, file.names))
        extra = {name: value for name, value in partitions.items() if folded(name) not in own}
        self._file = file
        self._values = dict(enumerate(extra.values(), len(file.names)))
        self.label, self.n_rows, self.index, self.hint = file.label, file.n_rows, file.index, file.hint
        self.names = [*file.names, *extra]
        self.types = {**file.types, **dict.fromkeys(extra, pa.string())}
        self.is_text = file.is_text

    def own_columns(self) -> list[str]:
        return self._file.own_columns()

    def default_columns(self) -> list[str]:
        return self._file.default_columns()

    def place(self, row: int) -> str:
        return self._file.place(row)

    def batches(self, reading: Reading) -> Iterator[list[pa.Array]]:
        columns = {position: use for position, use in reading.columns.items() if position not in self._values}
        kept = tuple(position for position in reading.kept if position not in self._values)
        uses = [*reading.columns.items(), *((position, None) for position in reading.kept)]
        cells = [self._cell(position, use) if position in self._values else None for position, use in uses]
        inner = dataclasses.replace(reading, columns=columns, kept=kept if columns or kept else (0,))  # to count rows
        for arrays in self._file.batches(inner):
            own = iter(arrays)
            zeros = from_numbers(np.zeros(len(arrays[0]), np.int32))
            yield [next(own) if cell is None else cell.take(zeros) for cell in cells]

    def _cell(self, position: int, is_labels: bool | None) -> pa.Array:
        """A partition's value as labels or as a number, or as it is if `is_labels` is None."""
        value = self._values[position]
        text = pa.nulls(1, pa.string()) if value in _NULLS else from_words([value])
        if is_labels is None:
            return text
        if is_labels:
            return labels(text, ())[0]
        try:
            return NumberColumn(self.names[position], CsvOptions(), ",").parse(text, False)[0]
        except NotANumber:
            return text  # refused as any column of text is
