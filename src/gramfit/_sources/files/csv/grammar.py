"""Where the rows of a CSV file end.

pyarrow parses a stream on one thread, and lets an open quote swallow the rows after it. So a file is cut into chunks
of whole rows here, where its quotes are checked too, and pyarrow parses the chunks side by side.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .lines import MOST_ROW_BYTES, TOO_LONG, Unreadable
from .options import BLANKS

_BAD_QUOTE = "has a quote that is not closed, or not doubled."


def _repeated(pattern: str) -> str:
    """The pattern any number of times, without backtracking.

    The alternative that never matches is for Python 3.11.2 and the like, which keep part of a failed repetition.
    """
    return f"(?:{pattern}|(?!))*+"


def _line_start(text: bytes, position: int) -> int:
    return max(text.rfind(b"\n", 0, position), text.rfind(b"\r", 0, position)) + 1


class Grammar:
    """The rows of `width` cells. A quote opens a cell only at its start, or after one space there."""

    def __init__(self, separator: str, width: int, has_backslashes: bool) -> None:
        self.separator, self.width, self._has_backslashes = separator, width, has_backslashes
        self._mark = re.escape(separator)
        edge = r" \t\r\n" if separator == BLANKS else rf"{self._mark}\r\n"
        self._opening = rf'"(?:(?<![^{edge}]")|(?<= ")(?<![^{edge}] "))'
        self._body = _repeated(r'[^"\\]++|\\[\s\S]|""') if has_backslashes else '[^"]*+' + _repeated('""[^"]*+')
        self._quoted: str = rf'{self._opening}{self._body}"(?= *(?:[{edge}]|\Z))'
        self._quoted_in_chunks = Grammar(separator, width, False)._quoted if has_backslashes else self._quoted
        self._padding = rf'(?:[ \t{self._mark}]|\xc2\xa0|" *")'

    @staticmethod
    def of(rows: Sequence[str], separator: str, width: int) -> "Grammar":
        """The grammar of a file that starts with these rows. A backslash escapes a quote only if they need that."""
        text = "".join(rows).encode()
        plain = Grammar(separator, width, False)
        return Grammar(separator, width, True) if b'\\"' in text and plain._whole_rows(text)[1] else plain

    def chunks(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Whole rows in the form that pyarrow reads, on the lines where they were."""
        rest = b""
        for block in blocks:
            text = rest + block
            cut, is_broken = self._whole_rows(text)
            if self.width == 1 and not is_broken:  # a blank line is a missing value, unless nothing follows it
                filled = len(text[:cut].rstrip())
                cut = filled and _compiled(r"[^\r\n]*(?:\r\n?|\n|\Z)").match(text, filled).end()
            if cut:
                yield self._respelled(text[:cut])
            rest = text[cut:]
            if is_broken:
                raise Unreadable(_BAD_QUOTE, rest)
            if len(rest) > MOST_ROW_BYTES:
                raise Unreadable(f"has a quote that is not closed, or {TOO_LONG}", rest)
        if rest.strip():
            raise Unreadable(_BAD_QUOTE, rest.lstrip())

    def _whole_rows(self, text: bytes) -> tuple[int, bool]:
        """The end of the text's whole rows, and whether the next row has a quote that no more text could mend."""
        if b'"' not in text:
            return len(text), False
        sound = _repeated(rf'{self._quoted}[^"]*+|(?!{self._opening})"[^"]*+')
        stop = _compiled(f'[^"]*+{sound}').match(text).end()
        if stop == len(text):
            return stop, False
        cut = _line_start(text, stop)
        for cell in reversed(list(_compiled(self._quoted).finditer(text, 0, stop))):
            if cell.end() <= cut:
                break
            if cell.start() < cut:
                cut = _line_start(text, cell.start())
        return cut, bool(_compiled(f'"{self._body}"').match(text, stop))

    def _respelled(self, text: bytes) -> bytes:
        is_padded = b'"' in text and b' "' in text
        if not (is_padded or self._has_backslashes or self.separator == BLANKS):
            return text
        parts = _compiled(f"({self._quoted})").split(text)  # unquoted and quoted by turns
        if self.separator == BLANKS:
            parts[0] = parts[0].lstrip(b" \t")
            parts[-1] = parts[-1].rstrip(b" \t")
            parts[::2] = map(_squeezed, parts[::2])
        else:
            parts[:-1:2] = [part.removesuffix(b" ") for part in parts[:-1:2]]
        if self._has_backslashes:
            escape = _compiled(r'\\(["\\])')
            parts[1::2] = [escape.sub(lambda m: b'""' if m[1] == b'"' else m[1], part) for part in parts[1::2]]
        return b"".join(parts)

    def rows(self, chunk: bytes) -> Iterator[tuple[re.Match[bytes], bool]]:
        """Each row of a chunk that is not blank, and whether a blank one comes just before it. This is slow."""
        cells = _repeated(rf'[^"\r\n]++|{self._quoted_in_chunks}|"')
        row = _compiled(rf"(?!\Z)({cells})(?:\r\n?|\n|\Z)")
        blank, follows_blank = _compiled(_repeated(self._padding)), False
        for found in row.finditer(chunk):
            is_blank = self.width > 1 and bool(blank.fullmatch(found[1]))
            if not is_blank:
                yield found, follows_blank
            follows_blank = is_blank

    def may_have_blank_rows(self, chunk: bytes) -> bool:
        blank_row = _compiled(rf"[\r\n]{self._padding}{_repeated(self._padding)}[\r\n]")
        return self.width > 1 and bool(blank_row.search(b"\n%b\n" % chunk))

    def cells(self, row: bytes) -> list[bytes]:
        """A row's cells as they are written, with their quotes."""
        if b'"' not in row:
            return row.split(self.separator.encode())
        cell = rf"(?:\A|{self._mark})((?:{self._quoted_in_chunks})?[^{self._mark}]*)"
        return _compiled(cell).findall(b" " + row if row.startswith(self.separator.encode()) else row)


def _squeezed(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b" \n", b"\n").replace(b"\n ", b"\n").replace(b" \r", b"\r").replace(b"\r ", b"\r")


def _compiled(pattern: str) -> Any:
    return re.compile(pattern.encode())
