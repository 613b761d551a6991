"""`ChunkReader`: the columns of a chunk of rows, by pyarrow's typed read."""

import functools
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from ..tables import Reading
from .cells import Examples, NotANumber, NumberColumn, may_be_rounded
from .grammar import Grammar
from .options import CsvOptions

_TYPES = {"number": pa.float64(), "label": pa.dictionary(pa.int32(), pa.string()), "text": pa.string()}


class Ragged(Exception):
    """A row has too few or too many fields."""

    def __init__(self, row: int, n_fields: int) -> None:
        self.row, self.n_fields = row, n_fields


class Parsed(NamedTuple):
    columns: list[pa.Array]  # those of the reading. Labels are still text
    examples: dict[int, Examples]


@functools.lru_cache(8)  # making them takes as long as reading a tiny file
def _arrow_options(
    separator: str, width: int, kinds: tuple[tuple[int, str], ...], marks: tuple[str, ...]
) -> tuple[pyarrow.csv.ReadOptions, pyarrow.csv.ParseOptions, pyarrow.csv.ConvertOptions]:
    types = {str(position): _TYPES[kind] for position, kind in kinds}
    return (
        pyarrow.csv.ReadOptions(use_threads=False, block_size=2**26, column_names=list(map(str, range(width)))),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=width > 1),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=types, include_columns=list(types), null_values=marks
        ),
    )


class ChunkReader:
    def __init__(self, names: list[str], grammar: Grammar, options: CsvOptions, reading: Reading) -> None:
        self._grammar, self._marks, self._reading = grammar, options.marks, reading
        self.numbers = {
            position: NumberColumn(names[position], options, grammar.separator)
            for position, is_labels in reading.columns.items()
            if not is_labels
        }

    def parse(self, chunk: bytes) -> Parsed:
        """The columns of a chunk. It may run on any thread.

        It raises `Ragged` or `NotANumber`, whose rows are counted without blank ones.
        """
        try:
            parsed = self._parsed(chunk)
        except (pa.ArrowInvalid, NotANumber):
            return self._parsed(self._mended(chunk))
        used = zip(self._reading.columns, parsed.columns, strict=False)
        numbers = (array for position, array in used if position in self.numbers)
        if all(array.null_count for array in numbers) and self._grammar.may_have_blank_rows(chunk):
            return self._parsed(self._mended(chunk))
        return parsed

    def _mended(self, chunk: bytes) -> bytes:
        """The chunk without blank rows, and without empty fields beyond the header's."""
        rows: list[bytes] = []
        width, separator = self._grammar.width, self._grammar.separator.encode()
        for number, (row, _) in enumerate(self._grammar.rows(chunk)):
            cells = self._grammar.cells(row[1])
            if len(cells) < width or any(cell.strip(b' "') for cell in cells[width:]):
                if rows:
                    self._parsed(b"".join(rows))  # an earlier fault comes first
                raise Ragged(number, len(cells))
            rows.append(separator.join(cells[:width]) + b"\n")
        return b"".join(rows)

    def _read(self, chunk: bytes, kinds: dict[int, str]) -> dict[int, pa.Array]:
        if not chunk:
            return {position: pa.nulls(0, _TYPES[kind]) for position, kind in kinds.items()}
        options = _arrow_options(self._grammar.separator, self._grammar.width, tuple(kinds.items()), self._marks)
        table = pyarrow.csv.open_csv(pa.BufferReader(chunk), *options).read_all()  # read_csv starts a thread each time
        arrays = (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns)
        return dict(zip(kinds, arrays, strict=True))

    def _parsed(self, chunk: bytes) -> Parsed:
        kinds = dict.fromkeys(self._reading.columns, "label")
        kinds |= {position: "text" if column.needs_text else "number" for position, column in self.numbers.items()}
        kinds |= dict.fromkeys(self._reading.kept, "text")
        typed = [position for position, kind in kinds.items() if kind == "number"]
        try:
            cells = self._read(chunk, kinds)
            is_exact = not any(may_be_rounded(cells[position]) for position in typed)
        except pa.ArrowInvalid:
            is_exact = False
        if not is_exact:
            cells = self._read(chunk, kinds | dict.fromkeys(typed, "text"))
        used = {position: cells[position] for position in self._reading.columns}
        examples = {}
        for position, column in self.numbers.items():
            if cells[position].type == _TYPES["number"]:
                used[position] = column.unmarked(cells[position])
            else:
                used[position], examples[position] = column.parse(cells[position], b"," in chunk)
                column.needs_text |= not is_exact  # it would be read twice in the next chunk too
        return Parsed([*used.values(), *(cells[position] for position in self._reading.kept)], examples)
