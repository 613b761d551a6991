"""Write predictions as they come."""

import contextlib
import lzma
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .._atomic import replacing
from .._sources.files.paths import CODECS, OTHER_FORMATS, PARQUET_SUFFIXES, format_suffix

Write = Callable[[np.ndarray], object]  # takes a row for each column


def _text_writer(put: Callable[[bytes], object], names: list[str], separator: str) -> Write:
    quoted = [name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in names]
    header = [f"{separator.join(quoted)}\n".encode()]  # it waits for the first rows, so an early error prints nothing
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)

    def write(columns: np.ndarray) -> None:
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(list(columns), names), text, options)
        put(b"".join([*header, text.getvalue()]))
        header.clear()

    return write


@contextlib.contextmanager
def writer(name: str | None, names: list[str]) -> Iterator[Write]:
    """To standard output, or to a file in the format that its name asks for. The file appears only when complete."""
    if name is None:
        yield _text_writer(lambda text: sys.stdout.write(text.decode()), names, ",")
        return
    kind, suffix = format_suffix(Path(name)), Path(name).suffix.lower()
    if kind in OTHER_FORMATS or (kind in PARQUET_SUFFIXES and kind != suffix):
        raise ValueError(f"--out cannot write {name}. Use .csv, .tsv, .csv.gz or .parquet.")
    with replacing(name) as temporary, temporary.open("wb") as file:
        if kind in PARQUET_SUFFIXES:
            schema = pa.schema(dict.fromkeys(names, pa.float64()))
            with pyarrow.parquet.ParquetWriter(file, schema, use_dictionary=False) as parquet:
                yield lambda columns: parquet.write_table(pa.table(list(columns), names))
        else:
            stream: Any
            with lzma.LZMAFile(file, "w") if suffix == ".xz" else pa.output_stream(file, CODECS.get(suffix)) as stream:
                yield _text_writer(stream.write, names, "\t" if kind == ".tsv" else ",")
