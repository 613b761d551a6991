"""CSV files, cut into cells by DuckDB's reader."""

import contextlib
import csv
import glob
import itertools
import re
import tempfile
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from ...._errors import warn
from ..paths import COMPRESSIONS
from ..tables import Reading, Table, regrouped
from .cells import NumberColumn, labels
from .header import Header, find_header, is_blank
from .options import CsvOptions

_MOST_ROWS_RECOUNTED = 2_000_000  # to name a line in a message: a few seconds
_TEXT_BULK = 4  # a number takes about this many times the memory as text
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}
_SOURCE = """getvariable('path'), delim=getvariable('separator'), skip=getvariable('skip'), quote='"', header=false,
             comment='', hive_partitioning=false"""


class _Unreadable(Exception):
    """DuckDB refuses the file, or starts at another line than the header's, as after a title with an open quote."""


@contextlib.contextmanager
def _connected(n_threads: int) -> Iterator[Any]:
    try:
        with duckdb.connect(config={**_SETTINGS, "threads": n_threads}) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except (duckdb.Error, RuntimeError, OSError, pa.ArrowInvalid) as error:  # the last two come through Arrow
        if re.match(r"Query interrupted|INTERRUPT Error", str(error)):  # what DuckDB makes of Ctrl-C
            raise KeyboardInterrupt from None
        raise _Unreadable(str(error)) from None


class CsvTable(Table):
    def __init__(self, path: Path, wanted: Sequence[str], options: CsvOptions) -> None:
        self.path, self.label, self._options = path, str(path), options
        self._header = find_header(path, wanted, options) or Header(0, ",", [], [], False)
        self.names = self._header.names
        self._needs_copy = not options.is_utf8 or path.suffix.lower() in set(COMPRESSIONS) - {".gz"}
        self._is_first_reading = True

    def default_columns(self) -> list[str]:
        for position, name in enumerate(self.names):
            if not name and any(any(row[position : position + 1]) for row in self._header.sample):
                warn(f"Column {position + 1} of {self.label} has no name, so it is not a feature.", UserWarning)
        return [name for name in self.names if name]

    def place(self, row: int) -> str:
        if row <= _MOST_ROWS_RECOUNTED:
            with contextlib.suppress(csv.Error, ValueError), self._options.open(self.path) as text:
                reader = csv.reader(itertools.islice(text, self._header.line, None), delimiter=self._header.separator)
                lines = (reader.line_num for cells in reader if len(self.names) == 1 or "".join(cells).strip())
                for line in itertools.islice(lines, row + 1, None):
                    return f"row {row} (line {self._header.line + line}) of {self.label}"
        return super().place(row)

    def batches(self, reading: Reading) -> Iterator[list[pa.Array]]:
        parsers = [
            None if is_labels else NumberColumn(self.names[position], self._options, self.place)
            for position, is_labels in reading.columns.items()
        ]

        def parse(parser: NumberColumn | None, text: pa.Array) -> pa.Array:
            return parser.parse(text, first_row) if parser else labels(text, self._options)

        first_row = 0
        with contextlib.closing(self._text(reading)) as text, ThreadPoolExecutor(reading.n_threads) as pool:
            batches = text if len(self.names) > 1 else _without_blank_end(text)
            for columns in regrouped(batches, reading.batch_rows // _TEXT_BULK):
                yield list(pool.map(parse, parsers, columns))
                first_row += len(columns[0])
        if self._is_first_reading:
            self._is_first_reading = False
            for parser in filter(None, parsers):
                parser.finish()

    def _text(self, reading: Reading) -> Generator[pa.RecordBatch, None, None]:
        """Batches of text: from the file itself for as long as DuckDB can read it, and then from a tidy copy."""
        done = 0
        if not self._needs_copy:
            try:
                for batch in self._query(self.path, reading, 0):
                    done += batch.num_rows
                    yield batch
                self._check_archive()
                return
            except _Unreadable as error:
                line = re.search(r"Original Line: ?(.*)\n+Expected Number", str(error))
                if line and not is_blank(line[1]) and "\r" not in line[1]:
                    raise self._refusal(error) from None
                self._needs_copy = True
        with tempfile.TemporaryDirectory(prefix="gramfit-") as folder:
            try:
                yield from self._query(self._tidy_copy(Path(folder)), reading, done)
            except _Unreadable as error:
                raise self._refusal(error) from None

    def _check_archive(self) -> None:
        """DuckDB does not look at gzip's checksum, and a flipped bit may still leave a number."""
        if self.path.suffix.lower() == ".gz" and self._is_first_reading:
            with self._options.open(self.path) as text:
                while text.buffer.read(2**22):
                    pass

    def _tidy_copy(self, folder: Path) -> Path:
        """The same lines in UTF-8, with one kind of line end, and nothing on blank lines or in the title."""
        path, padding = folder / "rows.csv", f" \t\n\xa0{self._header.separator}"
        with self._options.open(self.path) as text, path.open("w", encoding="utf-8", newline="\n") as copy:
            copy.writelines("\n" for _ in itertools.islice(text, self._header.line))
            copy.writelines(line if line.strip(padding) else "\n" for line in text)
        return path

    def _query(self, path: Path, reading: Reading, offset: int) -> Iterator[pa.RecordBatch]:
        cells = [f"c{k}" for k in range(len(self.names))]  # no text of the user's is part of the query
        filled = " OR ".join(f"trim({cell}, ' \t\xa0') <> ''" for cell in cells) if len(cells) > 1 else "true"
        # Without strict mode, a row's extra fields vanish, and an open quote swallows the rows after it.
        query = f"""
            SELECT {", ".join(cells[position] for position in reading.columns)}
            FROM read_csv({_SOURCE}, escape=getvariable('escape'), auto_detect=false, strict_mode=true,
                          buffer_size=8000000,
                          columns={{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}})
            WHERE {filled}
        """
        with _connected(reading.n_threads) as connection:
            # Variables, because a query with parameters is not streamed.
            connection.execute("SET VARIABLE path = ?", [glob.escape(str(path.absolute()))])
            connection.execute("SET VARIABLE separator = ?", [self._header.separator])
            connection.execute("SET VARIABLE skip = ?", [self._header.line])
            connection.execute("SET VARIABLE escape = ?", [self._escape(connection)])
            batches = iter(connection.sql(query).to_arrow_reader(reading.batch_rows // _TEXT_BULK))
            first: Any = next(batches, None)
            self._require_header(first, reading)
            offset += 1  # the header
            for batch in itertools.chain([first], batches):
                yield batch.slice(min(offset, batch.num_rows))
                offset = max(0, offset - batch.num_rows)

    def _escape(self, connection: Any) -> str:
        if self._header.has_backslashed_quotes:
            with contextlib.suppress(duckdb.Error):
                if connection.execute(f"SELECT Escape FROM sniff_csv({_SOURCE})").fetchone()[0] == "\\":
                    return "\\"
        return '"'

    def _require_header(self, batch: pa.RecordBatch | None, reading: Reading) -> None:
        found = [] if batch is None else [column[0].as_py() or "" for column in batch.columns]
        if [re.sub(r"\W", "", cell) for cell in found] != [re.sub(r"\W", "", self.names[k]) for k in reading.columns]:
            raise _Unreadable(f"line {self._header.line + 1} was taken for the header, but it is not a whole row")

    def _refusal(self, error: Exception) -> ValueError:
        text = str(error)
        line = re.search(r"Error on Line: (\d+)\s+Original Line: ?(.*)", text)
        if not line:
            return ValueError(f"{self.label} cannot be read as CSV: {text.splitlines()[0]}")
        where = f"Line {line[1]} of {self.label}, {line[2].strip()[:80]!r},"
        if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", text):
            amount = "more" if int(counts[2]) > int(counts[1]) else "fewer"
            return ValueError(
                f"{where} has {amount} fields than the {len(self.names)} of the header on line "
                f"{self._header.line + 1}. Correct or remove it. If the header is on another line, pass skip_rows=."
            )
        if "unterminated quote" in text:
            return ValueError(f"{where} has a quote that is not closed, or not doubled.")
        return ValueError(f"{where} cannot be read: {text[line.end() :].strip().splitlines()[0]}")


def _without_blank_end(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """In a file of one column a blank line is a missing value, unless nothing follows it."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        filled = pc.indices_nonzero(pc.not_equal(pc.utf8_trim_whitespace(batch.column(0)), ""))
        stop = filled[-1].as_py() + 1 if len(filled) else 0
        if stop:
            yield from (*held, batch.slice(0, stop))
            held = []
        held.append(batch.slice(stop))
