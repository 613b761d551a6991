"""CSV files: their chunks are parsed side by side, and a fault is traced back to its line."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...._errors import Message, Option, warn
from ..advice import CHOOSE_COLUMNS
from ..ahead import worked_ahead
from ..tables import Reading, Table, regrouped
from .cells import NotANumber, labels
from .chunks import ChunkReader, Parsed, Ragged
from .grammar import Grammar
from .header import Header, find_header
from .lines import Unreadable, below, count_lines, line_blocks, shown
from .options import USUAL_MARKS, CsvOptions

MOST_COLUMNS = 10_000
_MOST_THREADS = 8  # each holds a chunk, and one thread reads for them all
_BATCH_SHARE = 4  # of a typed file's batch, to leave room for the text


class _Whereabouts(NamedTuple):
    line: int
    text: bytes
    follows_blank: bool


def _parsed_ahead(
    chunks: Iterator[bytes], parse: Callable[[bytes], Parsed], n_threads: int
) -> Generator[tuple[bytes, Callable[[], Parsed]], None, None]:
    """Each chunk, and a call that gives its result. The first two start no thread, since most files end there."""
    for chunk in itertools.islice(chunks, 2 if n_threads > 1 else None):
        yield chunk, functools.partial(parse, chunk)
    yield from worked_ahead(parse, chunks, n_threads, 2 * n_threads)


class CsvTable(Table):
    is_text = True

    def __init__(self, path: Path, wanted: Sequence[str], options: CsvOptions) -> None:
        self.path = path
        self.label = str(path)
        self._options = options
        self._header = find_header(path, wanted, options) or Header(0, 0, [], Grammar(",", 0, False), [])
        self.names, self.hint = self._header.names, self._header.hint
        self._counts: list[int] = []  # of the rows in each chunk so far
        self._reported: set[tuple[int, bool]] = set()  # the columns warned of, and whether they were read as labels

    def default_columns(self) -> list[str]:
        for position in self._header.unnamed:
            warn(f"Column {position + 1} of {self.label} has no name, so it is not a feature.", UserWarning)
        return self.own_columns()

    def own_columns(self) -> list[str]:
        return [name for name in self.names if name]

    def place(self, row: int) -> str:
        return f"row {row} (line {self._find(row).line}) of {self.label}"

    def batches(self, reading: Reading) -> Iterator[list[pa.Array]]:
        if len(reading.columns) > MOST_COLUMNS:
            fault = f"{len(reading.columns):,} columns of {self.label} are needed, and the limit is {MOST_COLUMNS:,}."
            raise ValueError(Message(fault, CHOOSE_COLUMNS))
        with contextlib.closing(self._parsed(reading)) as parsed:
            for columns in regrouped(parsed, reading.batch_rows // _BATCH_SHARE):
                for k, (position, is_labels) in enumerate(reading.columns.items()):
                    if is_labels:
                        columns[k], mark = labels(columns[k], self._options.marks)
                        if mark and not reading.is_glance:
                            self._warn_of_mark(position, mark)
                yield columns

    def _warn_of_mark(self, position: int, mark: str) -> None:
        """Warn once that a mark such as `NA`, which may be North America, was read as missing among words.

        Whoever gives `na_values` has said what it is.
        """
        if self._options.marks is USUAL_MARKS and (position, True) not in self._reported:
            self._reported.add((position, True))
            hint = f"Column {self.names[position]!r} of {self.label} has {mark!r} among its levels, read as missing."
            advice = " If it is a level, pass ", Option("na_values", ""), "; if not, ", Option("na_values", mark)
            warn(Message(hint, *advice, " says so."), UserWarning)

    def _chunks(self) -> Generator[bytes, None, None]:
        with contextlib.closing(line_blocks(self.path, self._options.encoding)) as blocks:
            yield from self._header.grammar.chunks(below(blocks, self._header.end))

    def _parsed(self, reading: Reading) -> Generator[list[pa.Array], None, None]:
        reader = ChunkReader(self.names, self._header.grammar, self._options, reading)
        count = 0
        self._counts = []
        results = _parsed_ahead(self._chunks(), reader.parse, min(reading.n_threads, _MOST_THREADS))
        with contextlib.closing(results):
            try:
                for chunk, result in results:
                    parsed = self._within_n_rows(chunk, result, reader, count)
                    self._counts.append(len(parsed.columns[0]))
                    for position, examples in parsed.examples.items():
                        reader.numbers[position].note(examples, count, self.place)
                    yield parsed.columns
                    count += self._counts[-1]
                    if count == self._options.n_rows:
                        break
            except NotANumber as fault:
                row = count + fault.row
                ending = self._ending(row) if self._find(row).follows_blank else ""
                raise fault.column.refusal(fault, self.place(row), not count, ending) from None
            except Ragged as fault:
                raise self._ragged(count + fault.row, fault.n_fields) from None
            except Unreadable as fault:
                raise ValueError(fault.at(self._lines_before(len(self._counts))[0] + 1, self.path)) from None
        has_commas = any("comma" in column.examples for column in reader.numbers.values())
        for position, column in reader.numbers.items():
            if (position, False) not in self._reported:
                self._reported.add((position, False))
                column.warn_of_ambiguity(has_commas, self.place)

    def _within_n_rows(self, chunk: bytes, result: Callable[[], Parsed], reader: ChunkReader, count: int) -> Parsed:
        """The chunk's rows up to the last one wanted. What lies below that may be anything."""
        if self._options.n_rows is None:
            return result()
        with contextlib.suppress(NotANumber, Ragged):
            if count + len((parsed := result()).columns[0]) <= self._options.n_rows:
                return parsed
        rows = itertools.islice(self._header.grammar.rows(chunk), self._options.n_rows - count)
        return reader.parse(b"".join(row[0] for row, _ in rows))

    def _lines_before(self, number: int) -> tuple[int, Iterator[bytes]]:
        """The lines before a chunk, and the chunks from there. Lines are counted only for a message."""
        chunks = self._chunks()
        return self._header.end + sum(map(count_lines, itertools.islice(chunks, number))), chunks

    def _find(self, row: int) -> _Whereabouts:
        ends = [0, *itertools.accumulate(self._counts)]
        number = sum(end <= row for end in ends) - 1
        n_lines, chunks = self._lines_before(number)
        rows = self._header.grammar.rows(next(chunks, b""))
        for found, follows_blank in itertools.islice(rows, row - ends[number], None):
            return _Whereabouts(n_lines + count_lines(found.string[: found.start()]) + 1, found[1], follows_blank)
        raise ValueError(f"{self.label} changed while it was being read.")

    def _ending(self, row: int) -> str:
        return Message(" If the table ends above it, pass ", Option("n_rows", row), ".") if row else ""

    def _ragged(self, row: int, n_fields: int) -> ValueError:
        found, width = self._find(row), len(self.names)
        source = f"the header on line {self._header.line + 1}" if self._options.names is None else "the names given"
        fault = (
            f"Line {found.line} of {self.label}, {shown(found.text)}, has {'more' if n_fields > width else 'fewer'} "
            f"fields than the {width} of {source}. Correct or remove it."
        )
        elsewhere = Message(" If the header is on another line, pass ", Option("skip_rows"), ".")
        return ValueError(Message(fault, self._ending(row) or elsewhere))
