"""`CsvOptions`: what cannot be told from a file."""

import codecs
import contextlib
import io
import lzma
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import pyarrow as pa

from ...._errors import Message, Option
from ..paths import CODECS

USUAL_MARKS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


def _decompressed(file: BinaryIO, suffix: str) -> Any:
    return lzma.LZMAFile(file) if suffix == ".xz" else pa.input_stream(file, CODECS.get(suffix))


@dataclass(frozen=True)
class CsvOptions:
    decimal: str = "."
    encoding: str = "utf-8"
    marks: tuple[str, ...] = USUAL_MARKS  # of a missing value
    skip_rows: int | None = None

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    def undecodable(self, path: Path) -> ValueError:
        return ValueError(
            Message(
                f"{path} is not {self.encoding} text. Name its encoding, such as ",
                Option("encoding", "cp1252"),
                " for a Western Windows file or ",
                Option("encoding", "utf-16"),
                ".",
            )
        )

    @contextlib.contextmanager
    def open(self, path: Path) -> Iterator[TextIO]:
        """The file's text, with every kind of line end as a line feed."""
        with path.open("rb") as file:
            raw = _decompressed(file, path.suffix.lower())
            try:
                with io.TextIOWrapper(raw, "utf-8-sig" if self.is_utf8 else self.encoding) as text:
                    yield text
            except UnicodeError:
                raise self.undecodable(path) from None
            except (OSError, EOFError, lzma.LZMAError) as error:
                if getattr(error, "errno", None):  # the system's error, not the decompressor's
                    raise
                raise ValueError(f"{path} is damaged or cut short: {error}") from None
