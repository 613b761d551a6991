"""Write columns as they come."""

import contextlib
import lzma
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .._atomic import replacing
from .._errors import Message, Option, warn
from .._sources.arrow import as_text
from .._sources.buffers import from_words
from .._sources.files.paths import CODECS, OTHER_FORMATS, PARQUET_SUFFIXES, format_suffix

Write = Callable[[list[pa.Array]], object]
Types = Sequence[Sequence[pa.DataType | None]]  # of the first columns, in each file that says

_FORMULA = r"(?s)^(=|[-+@].*[(|!])"  # a signed number, a telephone number and a handle call nothing


def _text(table: pa.Table, separator: str, quoting: str) -> bytes:
    text = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    pyarrow.csv.write_csv(table, text, options)
    return text.getvalue().to_pybytes()


def _escaped(column: pa.Array) -> tuple[pa.Array, int]:
    """The column with an apostrophe before any text that a spreadsheet would run, and the number of such cells."""
    if pa.types.is_primitive(column.type):
        return column, 0
    text = column.cast(pa.large_string()) if column.type != pa.string() else column
    count = pc.sum(pc.match_substring_regex(text, _FORMULA)).as_py() or 0
    return (pc.replace_substring_regex(text, _FORMULA, r"'\1", max_replacements=1) if count else column), count


@contextlib.contextmanager
def _text_writer(put: Callable[[bytes], object], names: list[str], separator: str) -> Iterator[Write]:
    cells, n_escaped = _escaped(from_words(names))
    quoted = [name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in cells.to_pylist()]
    header = [f"{separator.join(quoted)}\n".encode()]  # it waits for the first rows, so an early error prints nothing

    def write(columns: list[pa.Array]) -> None:
        nonlocal n_escaped
        columns = list(map(as_text, columns))
        for name, column in zip(names, columns, strict=True):
            if pa.types.is_nested(column.type):
                raise TypeError(f"Column {name!r} holds {column.type}, which CSV cannot. Write a .parquet file.")
        escaped, counts = zip(*map(_escaped, columns), strict=True)
        n_escaped += sum(counts)
        table = pa.Table.from_arrays(escaped, names)
        try:
            text = _text(table, separator, "none")
        except pa.ArrowInvalid:  # pyarrow quotes all text or none
            text = _text(table, separator, "needed")
        if len(columns) == 1 and columns[0].null_count:
            text = re.sub(rb"(?m)^\n", b'""\n', text)  # readers skip a blank line
        put(b"".join([*header, text]))
        header.clear()

    yield write
    if n_escaped:
        done = f"Put an apostrophe before {n_escaped:,} cell(s) that a spreadsheet would run as a formula."
        warn(f"{done} A .parquet file keeps them as they are.", UserWarning)


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    """Text, unless one type holds all the values as they are."""
    kinds = kinds - {pa.null()} or kinds
    if len(kinds) > 1:
        kinds = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds}
    is_widened = all(map(pa.types.is_floating, kinds)) or (
        all(map(pa.types.is_integer, kinds)) and pa.uint64() not in kinds
    )
    if len(kinds) > 1 and not is_widened:
        return pa.large_string()
    return pa.unify_schemas([pa.schema([("", kind)]) for kind in kinds], promote_options="permissive").types[0]


@contextlib.contextmanager
def _parquet_writer(file: BinaryIO, names: list[str], types: Types) -> Iterator[Write]:
    import pyarrow.parquet

    with contextlib.ExitStack() as stack:
        parquet = None

        def write(columns: list[pa.Array]) -> None:
            nonlocal parquet
            if parquet is None:
                kinds = [column.type for column in columns]
                kinds[: len(types)] = [_common_type({each or kinds[k] for each in own}) for k, own in enumerate(types)]
                schema = pa.schema(zip(names, kinds, strict=True))
                parquet = stack.enter_context(
                    pyarrow.parquet.ParquetWriter(file, schema, use_dictionary=names[: len(types)])
                )
            parquet.write_table(pa.Table.from_arrays(columns, names).cast(parquet.schema))

        yield write


def _print(text: bytes) -> None:
    if hasattr(sys.stdout, "buffer"):  # kept text must not be changed to suit a terminal
        sys.stdout.buffer.write(text)
    else:
        sys.stdout.write(text.decode())


@contextlib.contextmanager
def writer(name: str | os.PathLike[str] | None, names: list[str], types: Types) -> Iterator[Write]:
    """A function that writes columns: to standard output, or to a file in the format that its name asks for.

    The file appears only when it is complete.
    """
    if name is None:
        with _text_writer(_print, names, ",") as write:
            yield write
        return
    kind = format_suffix(Path(name))
    suffix = Path(name).suffix.lower()
    if kind in OTHER_FORMATS or (kind in PARQUET_SUFFIXES and kind != suffix):
        fault = f" cannot write {name}. Use .csv, .tsv, .csv.gz or .parquet."
        raise ValueError(Message(Option("out", words="out"), fault))
    with replacing(name) as temporary, temporary.open("wb") as file:
        if kind in PARQUET_SUFFIXES:
            with _parquet_writer(file, names, types) as write:
                yield write
        else:
            stream: Any
            with (
                lzma.LZMAFile(file, "w") if suffix == ".xz" else pa.output_stream(file, CODECS.get(suffix)) as stream,
                _text_writer(stream.write, names, "\t" if kind == ".tsv" else ",") as write,
            ):
                yield write
