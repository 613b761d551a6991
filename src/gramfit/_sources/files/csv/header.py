"""Find a CSV file's header and separator.

A guess by counts of fields takes `1,5;2,5` for three of them, and every row before a longer one for a title. The names
that the caller asks for leave no such doubt.
"""

import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...._errors import Message, Option, warn
from ..names import folded
from .grammar import Grammar
from .lines import Unreadable, line_blocks, shown, undecodable
from .options import BLANKS, CsvOptions

SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100
_MOST_HEAD_BYTES = 2**19
_NUMBER = re.compile(r"[-+]?[0-9.,]*[0-9]\.?([eE][-+]?[0-9]+)?")
_NAME_THEM = Message(" If the file has no header, name its columns with ", Option("names"), ".")


class Header(NamedTuple):
    line: int  # how many lines come before it
    end: int  # how many come before the rows
    names: list[str]
    grammar: Grammar
    unnamed: list[int]  # the columns that have values but no name
    hint: str = ""  # advice for when a column is not found


def _is_blank(line: str) -> bool:
    return not line.strip(f' \r\n\xa0"{SEPARATORS}')


def _row(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """The first row's cells, and how many lines it takes."""
    text = (line.replace("\t", " ").strip() if separator == BLANKS else line.rstrip("\r\n") for line in lines)
    reader = csv.reader((f"{line}\n" for line in text), delimiter=separator, skipinitialspace=True)
    try:
        return [cell.strip() for cell in next(reader)], reader.line_num
    except csv.Error:
        return [], 1


@functools.lru_cache(16)  # the files of a folder mostly share one header
def _score(lines: tuple[str, ...], separator: str, wanted: frozenset[str]) -> tuple[int, bool, int]:
    cells = [cell for cell in _row(lines, separator)[0] if cell]
    found = len(wanted.intersection(map(folded, cells)))
    return found, len(cells) > 1, len(cells) if found else sum(any(map(str.isalpha, cell)) for cell in cells)


def _best_line(lines: list[str], n_candidates: int, wanted: frozenset[str], separators: str) -> tuple[int, int, str]:
    """The most wanted names on a line, the first such line, and the separator that cuts it into the most cells."""
    best, choice = (-1, False, 0), (0, "")
    for line, text in enumerate(lines[:n_candidates]):
        if _is_blank(text):
            continue
        for separator in separators:
            score = _score(tuple(lines[line : line + (20 if text.count('"') % 2 else 1)]), separator, wanted)
            if score[:2] > best[:2] if line > choice[0] and score[0] else score > best:
                best, choice = score, (line, separator)
        if wanted and best[:2] == (len(wanted), True):
            break
    return best[0], *choice


def _head(path: Path, options: CsvOptions) -> tuple[int, list[str]]:
    """How many lines are skipped or blank at the top, and some that follow."""
    skipped, size, had_text = 0, 0, False
    lines: list[str] = []
    with contextlib.closing(line_blocks(path, options.encoding)) as blocks:
        try:
            for raw in itertools.chain.from_iterable(block.splitlines(keepends=True) for block in blocks):
                line = raw.decode()
                if lines or (skipped >= (options.skip_rows or 0) and not _is_blank(line)):
                    lines.append(line)
                    size += len(raw)
                    if len(lines) == 2 * _MOST_TITLE_LINES or size > _MOST_HEAD_BYTES:
                        break
                else:
                    skipped, had_text = skipped + 1, had_text or not _is_blank(line)
        except Unreadable as fault:
            if not lines:  # otherwise it is met again among the rows, unless they end before it
                raise ValueError(fault.at(skipped + 1, path)) from None
    if had_text and not lines:
        raise ValueError(Message(Option("skip_rows", options.skip_rows), f" leaves nothing of {path}."))
    if lines and "\0" in lines[0]:
        raise undecodable(path, options.encoding)
    return skipped, lines


def _pass_title(path: Path, title: list[str], separator: str, width: int, header_line: int) -> None:
    start = shown(title[0].encode())
    option = Option("skip_rows", header_line)
    rows = (_row([line], separator)[0] for line in title)
    if separator != BLANKS and any(len(cells) == width and sum(map(bool, cells)) > max(1, width / 2) for cells in rows):
        fault = f"The columns asked for are on line {header_line + 1} of {path}, below lines that look like rows"
        raise ValueError(Message(f"{fault}, from {start}. If those are a title, pass ", option, "."))
    done = f"Skipped {header_line} line(s) above the header of {path}, from {start}."
    warn(Message(done, " Pass ", option, " to confirm it."), UserWarning)


def _separated_by_whitespace(path: Path, line: str) -> ValueError:
    fault = f"The columns of {path} seem to be separated by whitespace, as in {shown(line.encode())}."
    return ValueError(Message(fault, " Pass ", Option("separator", BLANKS), "."))


def _given_header(path: Path, skipped: int, lines: list[str], names: list[str], separators: str) -> Header:
    rows = {separator: _row(lines, separator)[0] for separator in separators}
    for separator, cells in rows.items():
        if len(cells) >= len(names) and not any(cells[len(names) :]):
            return Header(skipped, skipped, names, Grammar.of(lines, separator, len(names)), [])
    if len(_row(lines, BLANKS)[0]) == len(names):
        raise _separated_by_whitespace(path, lines[0])
    line = f"line {skipped + 1} of {path}, {shown(lines[0].encode())}, has {max(map(len, rows.values()))} field(s)"
    advice = Message(" Name every column, and pass over any title with ", Option("skip_rows"), ".")
    raise ValueError(Message(Option("names"), f" has {len(names)} name(s), but {line}.", advice))


def find_header(path: Path, wanted: Sequence[str], options: CsvOptions) -> Header | None:
    """The header of a CSV file, or None if the file has nothing in it."""
    skipped, lines = _head(path, options)
    if not lines:
        return None
    separators = options.separator or (SEPARATORS[1:] + "," if options.decimal == "," else SEPARATORS)  # first wins
    if options.names is not None:
        return _given_header(path, skipped, lines, list(options.names), separators)
    sought = frozenset(map(folded, wanted))
    n_candidates = _MOST_TITLE_LINES if options.skip_rows is None else 1
    n_found, first, separator = _best_line(lines, n_candidates, sought, separators)
    if n_found < len(sought) and options.separator is None:
        n_words, line, _ = _best_line(lines, n_candidates, sought, BLANKS)
        if n_words > n_found and not any(mark in lines[line] for mark in ",;|"):
            raise _separated_by_whitespace(path, lines[line])
    names, n_lines = _row(lines[first:], separator)
    if not n_found and not any(map(str.isalpha, "".join(names))):
        fault = f"Line {skipped + first + 1} of {path} should name the columns, not be {shown(lines[first].encode())}."
        raise ValueError(Message(fault, _NAME_THEM))
    rows = [line for line in lines[first + n_lines :][: options.n_rows] if not _is_blank(line)]
    is_plain = all(names) and not (rows and len(_row(rows, separator)[0]) > len(names))
    sample = [] if is_plain else [_row([line], separator)[0] for line in rows]
    while sample and len(names) > len(sample[0]) and not names[-1]:  # only the header ends with a separator
        names.pop()
    labels = {row[0] for row in sample if len(row) == len(names) + 1}  # R's write.table gives row labels no name
    if 1 < len(labels) == len(sample) and any(row[-1] for row in sample):
        names.insert(0, "")
        if not rows[0].startswith('"'):  # R quotes them, and without quotes a cell may have been cut in two
            warn(f"The header of {path} is one name short, so the first column is read as row labels.", UserWarning)
    title = [line for line in lines[:first] if not _is_blank(line) and line.strip() != f"sep={separator}"]
    if title and (n_found or not sought):
        _pass_title(path, title, separator, len(names), skipped + first)
    unnamed = [k for k, name in enumerate(names) if not name and any(any(row[k : k + 1]) for row in sample)]
    hint = _NAME_THEM if not n_found and any(map(_NUMBER.fullmatch, names)) else ""
    if not (n_found or hint) and len(names) == 1:
        hint = Message(" If another character separates the columns, name it with ", Option("separator"), ".")
    grammar = Grammar.of(lines[first:], separator, len(names))
    return Header(skipped + first, skipped + first + n_lines, names, grammar, unnamed, hint)
